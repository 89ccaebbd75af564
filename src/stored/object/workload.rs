//! The forms of a Workload's body.

use crate::{
    model::*,
    stored::{choice, record},
};

record!(WorkloadBody as WorkloadBodyForm {
    "localQueue" local_queue: Sym,
    "clusterQueue" cluster_queue: Sym,
    "inactive" inactive: bool,
    "podSets" pod_sets: Vec<PodSet>,
    "quotaReserved" quota_reserved: Option<Condition>,
    "admitted" admitted: Option<Condition>,
    "evicted" evicted: Option<Condition>,
    "finished" finished: Option<Condition>,
    "podsReady" pods_ready: bool,
    "wait" wait: Wait,
    "pendingChecks" pending_checks: Vec<Sym>,
    "jobUid" job_uid: Option<Id>,
    "namedOwner" named_owner: Option<OwnerLink>,
    "group" group: bool,
    "elastic" elastic: bool,
    "variantParent" variant_parent: bool,
    "multikueueCopy" multikueue_copy: bool,
    "dispatched" dispatched: bool,
    "facts" facts: Option<WorkloadFacts>,
});

record!(WorkloadFacts as WorkloadFactsForm {
    "priority" priority: i32,
    "priorityClass" priority_class: Sym,
    "preemption" preemption: Option<Box<Preemption>>,
    "evictions" evictions: Vec<EvictionCount>,
    "deactivation" deactivation: Sym,
    "requeues" requeues: u32,
    "requeueAt" requeue_at: Option<Time>,
    "notRequeued" not_requeued: Option<Condition>,
    "checks" checks: Vec<AdmissionCheckState>,
    "readiness" readiness: Option<Condition>,
    "awaitsReplacements" awaits_replacements: Option<Condition>,
    "statement" statement: Option<Box<Statement>>,
    "admissionGated" admission_gated: bool,
    "preemptionGated" preemption_gated: bool,
    "replaces" replaces: Sym,
    "allowedFlavors" allowed_flavors: Vec<Sym>,
});

record!(Preemption as PreemptionForm {
    "workload" workload: Option<Id>,
    "job" job: Option<Id>,
    "reason" reason: PreemptionReason,
    "time" time: Option<Time>,
});

choice!(PreemptionReason as PreemptionReasonForm {
    "inClusterQueue" InClusterQueue,
    "inCohortReclamation" InCohortReclamation,
    "inCohortFairSharing" InCohortFairSharing,
    "inCohortReclaimWhileBorrowing" InCohortReclaimWhileBorrowing,
    "flavorMigration" FlavorMigration,
    "unknown" Unknown,
});

record!(EvictionCount as EvictionCountForm { "reason" reason: Sym, "cause" cause: Sym, "count" count: u32 });

record!(AdmissionCheckState as AdmissionCheckStateForm {
    "name" name: Sym,
    "state" state: CheckState,
    "since" since: Option<Time>,
    "retries" retries: u32,
});

choice!(CheckState as CheckStateForm { "pending" Pending, "ready" Ready, "retry" Retry, "rejected" Rejected });

record!(Condition as ConditionForm { "since" since: Option<Time>, "reason" reason: Sym });

choice!(Wait as WaitForm {
    "unexplained" Unexplained,
    "quota" Quota,
    "podsReady" PodsReady,
    "held" Held,
    "other" Other,
});

record!(PodSet as PodSetForm {
    "name" name: Sym,
    "count" count: u32,
    "reclaimable" reclaimable: u32,
    "assigned" assigned: Option<u32>,
    "amounts" amounts: Vec<Amount>,
    "constrained" constrained: bool,
    "needs" needs: Option<Box<Needs>>,
});

record!(Needs as NeedsForm {
    "stated" stated: bool,
    "written" written: Vec<Amount>,
    "minCount" min_count: Option<u32>,
    "tolerations" tolerations: Vec<Toleration>,
    "nodeSelector" node_selector: Vec<Label>,
    "affinity" affinity: Vec<Vec<Requirement>>,
    "topology" topology: bool,
    "indirectRequests" indirect_requests: bool,
});

record!(Statement as StatementForm {
    "since" since: Option<Time>,
    "verdict" verdict: Verdict,
    "objections" objections: Vec<Objection>,
});

choice!(Verdict as WaitVerdictForm {
    "untried" Untried,
    "noFit" NoFit,
    "preempting" Preempting,
    "overtaken" Overtaken,
    "lacksQuota" LacksQuota,
    "exceedsMaximum" ExceedsMaximum,
    "noMatchingFlavor" NoMatchingFlavor,
    "noTopologyFit" NoTopologyFit,
    "localQueueMissing" LocalQueueMissing,
    "localQueueStopped" LocalQueueStopped,
    "clusterQueueMissing" ClusterQueueMissing,
    "clusterQueueInactive" ClusterQueueInactive,
    "namespaceMismatch" NamespaceMismatch,
    "limitRange" LimitRange,
    "invalidRequests" InvalidRequests,
    "invalidClaims" InvalidClaims,
    "admissionGated" AdmissionGated,
    "preemptionGated" PreemptionGated,
    "failedChecks" FailedChecks,
    "onHold" OnHold,
    "awaitsPodsReady" AwaitsPodsReady,
    "unrecognised" Unrecognised,
});

record!(Objection as ObjectionForm {
    "podSet" pod_set: Sym,
    "flavor" flavor: Sym,
    "resource" resource: Sym,
    "obstacle" obstacle: Obstacle,
});

choice!(Obstacle as ObstacleForm {
    "short" Short(value: i64),
    "aboveMaximum" AboveMaximum(value: i64),
    "untoleratedTaint" UntoleratedTaint,
    "nodeAffinity" NodeAffinity,
    "notCovered" NotCovered,
    "unsuitable" Unsuitable,
    "topology" Topology,
    "unrecognised" Unrecognised,
});
