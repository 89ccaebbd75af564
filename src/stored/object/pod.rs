//! The forms of a pod's body.

use crate::{
    model::*,
    stored::{choice, record},
};

choice!(Phase as PhaseForm { "pending" Pending, "running" Running, "succeeded" Succeeded, "failed" Failed });

record!(PodBody as PodBodyForm {
    "phase" phase: Phase,
    "gates" gates: Gates,
    "managed" managed: bool,
    "podSet" pod_set: Sym,
    "workload" workload: Sym,
    "group" group: Sym,
    "groupSize" group_size: u32,
    "redisCleanup" redis_cleanup: bool,
    "facts" facts: Option<PodFacts>,
});

record!(PodFacts as PodFactsForm {
    "node" node: Sym,
    "extended" extended: Vec<Amount>,
    "helper" helper: Option<Helper>,
    "impliedPodSet" implied_pod_set: Sym,
    "status" status: PodStatus,
});

choice!(Helper as HelperForm { "redisCleanup" RedisCleanup, "raySubmitter" RaySubmitter });

record!(PodStatus as PodStatusForm {
    "readiness" readiness: Option<Readiness>,
    "readinessSince" readiness_since: Option<Time>,
    "containersReady" containers_ready: Option<bool>,
    "scheduling" scheduling: Option<Scheduling>,
    "disruption" disruption: Option<Disruption>,
    "initContainers" init_containers: Option<Containers>,
    "containers" containers: Option<Containers>,
    "reason" reason: Sym,
    "stoppedByKueue" stopped_by_kueue: Sym,
});

choice!(Readiness as ReadinessForm { "ready" Ready, "notReady" NotReady, "gated" Gated });

choice!(Scheduling as SchedulingForm {
    "scheduled" Scheduled,
    "gated" Gated,
    "unschedulable" Unschedulable(value: Box<Unschedulable>),
});

record!(Unschedulable as UnschedulableForm {
    "causes" causes: Vec<SchedulingCause>,
    "insufficient" insufficient: Vec<Sym>,
});

choice!(SchedulingCause as SchedulingCauseForm {
    "resources" Resources,
    "nodeAffinity" NodeAffinity,
    "taint" Taint,
    "podAffinity" PodAffinity,
    "volume" Volume,
    "ports" Ports,
    "cordoned" Cordoned,
    "noNodes" NoNodes,
    "resourceClaims" ResourceClaims,
});

choice!(Disruption as DisruptionForm {
    "cancelled" Cancelled,
    "nodeLost" NodeLost,
    "preempted" Preempted,
    "drained" Drained,
    "kubelet" Kubelet,
    "other" Other,
});

record!(Containers as ContainersForm {
    "fault" fault: Option<ContainerFault>,
    "restarts" restarts: u32,
    "restartedAt" restarted_at: Option<Time>,
    "downAgain" down_again: bool,
    "exitReason" exit_reason: Sym,
});

choice!(ContainerFault as ContainerFaultForm {
    "imagePull" ImagePull,
    "configuration" Configuration,
    "start" Start,
    "crashLoop" CrashLoop,
});

choice!(Trouble as TroubleForm {
    "unschedulable" Unschedulable(value: Box<Unschedulable>),
    "container" Container { "fault" fault: ContainerFault, "init" init: bool },
    "nodeLost" NodeLost,
    "rejected" Rejected,
});
