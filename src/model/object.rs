//! What an observation keeps of an object's body. Label and annotation keys below have the prefix `kueue.x-k8s.io/`.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Id, Kind, Sym, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    /// `None` if only a patch was logged.
    pub meta: Option<Meta>,
    pub detail: Detail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// `resourceVersion`, if it is a number.
    pub version: Option<u64>,
    pub generation: u64,
    pub created: Option<Time>,
    /// `deletionTimestamp`, which for a pod is the end of its grace period.
    pub deletion: Option<Time>,
    /// `deletionGracePeriodSeconds`.
    pub grace_seconds: u32,
    pub finalizers: SmallVec<[Sym; 2]>,
    /// The owner references. For a pod with none, the Job that its `batch.kubernetes.io/` labels name.
    pub owners: SmallVec<[OwnerLink; 1]>,
    /// The label `queue-name`; empty if absent.
    pub queue: Sym,
    /// For `Origin::List` only: the latest past time that the object names, in its creation, deletion request,
    /// conditions, containers' states, state transitions or `managedFields`.
    pub last_named: Option<Time>,
    /// Workloads and owners only: a digest of `spec` and `status`. Zero if they were not in the body.
    pub digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerLink {
    pub kind: Kind,
    pub name: Sym,
    pub uid: Option<Id>,
    pub controller: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    /// Only metadata was in the body, as in `PartialObjectMetadata`. The rest is as it was.
    #[default]
    Unchanged,
    /// A Request-level patch of a pod's status, with the phase if it sets one.
    PodStatusPatch(Option<Phase>),
    Workload(Box<WorkloadBody>),
    Pod(PodBody),
    Owner(OwnerBody),
    ClusterQueue(Box<ClusterQueueBody>),
    LocalQueue {
        cluster_queue: Sym,
        stopped: bool,
    },
    /// `constrained` if the flavor has node labels, taints or a topology.
    Flavor {
        constrained: bool,
    },
    /// `multikueue` if its controller is `kueue.x-k8s.io/multikueue`.
    AdmissionCheck {
        multikueue: bool,
    },
    Cohort {
        parent: Sym,
    },
}

/// An amount as Kueue counts it: thousandths for `cpu`, whole units rounded up for all else.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Amount {
    /// Empty in a request, which has no flavor yet.
    pub flavor: Sym,
    pub resource: Sym,
    pub value: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadBody {
    pub local_queue: Sym,
    /// `status.admission.clusterQueue`; empty without an admission.
    pub cluster_queue: Sym,
    /// `spec.active` is false.
    pub inactive: bool,
    pub pod_sets: Vec<PodSet>,
    /// Each is the condition if it is true.
    pub quota_reserved: Option<Condition>,
    pub admitted: Option<Condition>,
    pub evicted: Option<Condition>,
    pub finished: Option<Condition>,
    pub pods_ready: bool,
    pub wait: Wait,
    /// The admission checks whose state is Pending.
    pub pending_checks: Vec<Sym>,
    /// The label `job-uid`.
    pub job_uid: Option<Id>,
    /// The annotations `job-owner-gvk` and `job-owner-name`.
    pub named_owner: Option<OwnerLink>,
    /// The annotation `is-group-workload`.
    pub group: bool,
    /// The annotation `elastic-job` or `workload-slice-replacement-for`.
    pub elastic: bool,
    /// The label `concurrent-admission-parent`.
    pub variant_parent: bool,
    /// The label `multikueue-origin`: a copy on a MultiKueue worker.
    pub multikueue_copy: bool,
    /// `status.clusterName` or `nominatedClusterNames` is set: its pods run in another cluster.
    pub dispatched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// `lastTransitionTime`.
    pub since: Option<Time>,
    /// Empty unless it is one word of letters and digits.
    pub reason: Sym,
}

/// Why a Workload has no quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// Kueue has not said, or has said only that it was evicted and is requeued.
    #[default]
    Unexplained,
    /// Every reason in the `QuotaReserved` message is too little unused quota.
    Quota,
    /// Admission is blocked until admitted pods are ready (reason `Waiting` or `WaitingForPodsReady`).
    PodsReady,
    /// It does not compete for quota now: `OnHold`, `Inadmissible`, `AdmissionGated`, the annotation
    /// `admission-gated-by`, `Requeued` false, or `requeueState.requeueAt` set.
    Held,
    /// Any other reason, preemption gates too.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodSet {
    pub name: Sym,
    /// `spec.podSets[].count`.
    pub count: u32,
    /// `status.reclaimablePods[].count`.
    pub reclaimable: u32,
    /// The assignment's `count`, which defaults to the spec's. `None` without an assignment.
    pub assigned: Option<u32>,
    /// With an assignment, its `resourceUsage` and flavors. Without, the request for all `count` pods:
    /// `status.resourceRequests` if present, else the template's. Sorted by resource.
    pub amounts: Vec<Amount>,
    /// Without an assignment only: it has a node selector, affinity, resource claims, or a required or preferred
    /// topology.
    pub constrained: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    /// Also the phase `Unknown`.
    Running,
    Succeeded,
    Failed,
}

bitflags::bitflags! {
    /// A pod's scheduling gates.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Gates: u8 {
        const ADMISSION = 1;
        const TOPOLOGY = 2;
        const ELASTIC = 4;
        /// Any gate that is not Kueue's.
        const FOREIGN = 8;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodBody {
    pub phase: Phase,
    pub gates: Gates,
    /// The label `managed` or the annotation `pod-suspending-parent`: Kueue's pod integration handles it.
    pub managed: bool,
    /// The label `podset`, else `spark-role`.
    pub pod_set: Sym,
    /// The annotation `workload`, else the annotation or label `prebuilt-workload-name`.
    pub workload: Sym,
    /// The annotation or label `pod-group-name`.
    pub group: Sym,
    /// The pods that the group needs before it gets a Workload: `pod-group-total-count`, or 1 with
    /// `pod-group-fast-admission`.
    pub group_size: u32,
    /// The label `ray.io/node-type` is `redis-cleanup`.
    pub redis_cleanup: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerBody {
    /// By its row of the owner table.
    pub ended: bool,
    pub attempt_ended: bool,
    pub suspended: bool,
    /// The condition type or field value that made it `ended` or `attempt_ended`.
    pub state: Sym,
    /// `spec.replicas`.
    pub replicas: Option<u32>,
    /// A Job's `status.failed` is above zero.
    pub has_failed_pods: bool,
    /// `spec.managedBy` or `spec.runPolicy.managedBy` is `kueue.x-k8s.io/multikueue`.
    pub multikueue: bool,
    /// The annotation `elastic-job`.
    pub elastic: bool,
    /// A StatefulSet's `currentRevision` and `updateRevision` differ.
    pub rolling: bool,
    /// A PodSet may be empty by design: Ray's `enableInTreeAutoscaling` (also under `rayClusterSpec` or
    /// `rayClusterConfig`), Spark's dynamic allocation, a JobSet's `dependsOn` or `InOrder` start.
    pub scales_to_zero: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterQueueBody {
    /// `spec.cohortName`, or `spec.cohort` in v1beta1.
    pub cohort: Sym,
    /// In the order of the spec.
    pub nominal: Vec<Amount>,
    /// `status.flavorsReservation`: Kueue's own total. `None` if absent.
    pub reserved: Option<Vec<Amount>>,
    /// Free quota may rightly stay unused: StrictFIFO, a stop policy, `Active` false, admission checks, a namespace
    /// selector that is absent or not empty, or a concurrent admission policy.
    pub restricted: bool,
}
