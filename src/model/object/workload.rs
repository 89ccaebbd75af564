//! Workloads.

use serde::{Deserialize, Serialize};

use super::{Amount, Label, OwnerLink, Requirement, Statement, Toleration};
use crate::model::{Id, Sym, Time};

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
    pub facts: Option<WorkloadFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadFacts {
    /// `spec.priority`, plus the annotation `priority-boost`.
    pub priority: i32,
    /// The name of its WorkloadPriorityClass or PriorityClass.
    pub priority_class: Sym,
    /// The latest preemption. Kueue keeps it in the `Preempted` condition after the Workload is admitted again.
    pub preemption: Option<Box<Preemption>>,
    /// `status.schedulingStats.evictions`, which count over the Workload's whole life.
    pub evictions: Vec<EvictionCount>,
    /// Why Kueue deactivates it, such as `RequeuingLimitExceeded`. Empty if it is active, or a user deactivated it.
    pub deactivation: Sym,
    /// `status.requeueState.count`.
    pub requeues: u32,
    /// `status.requeueState.requeueAt`: the end of its back-off.
    pub requeue_at: Option<Time>,
    /// The condition `Requeued`, if it is false: the Workload is not back in its queue after an eviction.
    pub not_requeued: Option<Condition>,
    pub checks: Vec<AdmissionCheckState>,
    /// The condition `PodsReady`, true or false. `WorkloadBody::pods_ready` says which.
    pub readiness: Option<Condition>,
    /// The condition `WaitingForReplacementPods`, if it is true.
    pub awaits_replacements: Option<Condition>,
    /// What the condition `QuotaReserved` says, if it is false.
    pub statement: Option<Box<Statement>>,
    /// The annotation `admission-gated-by`.
    pub admission_gated: bool,
    /// The condition `BlockedOnPreemptionGates` is true.
    pub preemption_gated: bool,
    /// The name of the slice that this one replaces, from the annotation `workload-slice-replacement-for`.
    pub replaces: Sym,
    /// The only flavors that a variant may use under concurrent admission. Empty for any other Workload.
    pub allowed_flavors: Vec<Sym>,
}

/// The Workload for which another one was preempted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preemption {
    /// The UIDs of the preemptor and of its job.
    pub workload: Option<Id>,
    pub job: Option<Id>,
    pub reason: PreemptionReason,
    /// When it happened. `None` once the victim has been admitted again, since Kueue then overwrites the time.
    pub time: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptionReason {
    InClusterQueue,
    InCohortReclamation,
    InCohortFairSharing,
    InCohortReclaimWhileBorrowing,
    /// Another variant of the same job got a flavor that it prefers.
    FlavorMigration,
    #[default]
    Unknown,
}

impl PreemptionReason {
    /// Kueue's own word.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InClusterQueue => "InClusterQueue",
            Self::InCohortReclamation => "InCohortReclamation",
            Self::InCohortFairSharing => "InCohortFairSharing",
            Self::InCohortReclaimWhileBorrowing => "InCohortReclaimWhileBorrowing",
            Self::FlavorMigration => "FlavorMigration",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EvictionCount {
    /// `reason` and `underlyingCause`, each one word.
    pub reason: Sym,
    pub cause: Sym,
    pub count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AdmissionCheckState {
    pub name: Sym,
    pub state: CheckState,
    pub since: Option<Time>,
    /// `retryCount`, which Kueue 0.14 does not have.
    pub retries: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckState {
    #[default]
    Pending,
    Ready,
    Retry,
    Rejected,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// What it asks of a flavor. `None` with an assignment, and where the Workload has no `facts`.
    pub needs: Option<Box<Needs>>,
}

/// What a PodSet without an assignment asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// `amounts` is from `status.resourceRequests`: it is net of reclaimable pods, and Kueue has applied LimitRanges,
    /// RuntimeClasses, resource claims and its configured transformations.
    pub stated: bool,
    /// The requests of one pod as the template has them, sorted by resource.
    pub written: Vec<Amount>,
    /// `minCount`: Kueue may admit as few pods as this.
    pub min_count: Option<u32>,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Vec<Label>,
    /// The terms of the required node affinity. A node must satisfy all the requirements of one term.
    pub affinity: Vec<Vec<Requirement>>,
    /// It asks for topology-aware scheduling.
    pub topology: bool,
    /// It has resource claims or a RuntimeClass, so Kueue may charge more than the template says.
    pub indirect_requests: bool,
}
