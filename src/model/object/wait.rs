//! What Kueue says about a Workload that has no quota.

use serde::{Deserialize, Serialize};

use crate::model::{Sym, Time};

/// The reason and message of a false `QuotaReserved` condition. It was true when written, and may be stale now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Statement {
    /// When the condition became false. A new message does not change this time.
    pub since: Option<Time>,
    pub verdict: Verdict,
    /// What the scheduler has against each flavor, where it gave details.
    pub objections: Vec<Objection>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verdict {
    /// The scheduler has not tried the Workload since it was created, evicted or released from a hold.
    Untried,
    /// The scheduler found no flavors for it, for the reasons in the objections.
    NoFit,
    /// The scheduler is evicting other Workloads to make room for it.
    Preempting,
    /// It fitted, but the scheduler gave the quota or the victims to another Workload in the same cycle.
    Overtaken,
    /// These four are Kueue's own summary, given without details for a Workload shaped like one that did not fit.
    LacksQuota,
    ExceedsMaximum,
    NoMatchingFlavor,
    NoTopologyFit,
    LocalQueueMissing,
    LocalQueueStopped,
    ClusterQueueMissing,
    /// The ClusterQueue is stopped, or cannot admit for another reason.
    ClusterQueueInactive,
    NamespaceMismatch,
    /// Its requests break a LimitRange.
    LimitRange,
    /// Its requests are above its limits, or otherwise not valid.
    InvalidRequests,
    /// Kueue cannot account for its resource claims.
    InvalidClaims,
    AdmissionGated,
    PreemptionGated,
    /// An admission check asked for a retry, or rejected it.
    FailedChecks,
    OnHold,
    /// Admission is blocked until the pods of admitted Workloads are ready.
    AwaitsPodsReady,
    #[default]
    Unrecognised,
}

/// One reason why the scheduler could not give a flavor to a PodSet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Objection {
    pub pod_set: Sym,
    /// Each is empty if the reason does not name one.
    pub flavor: Sym,
    pub resource: Sym,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Obstacle {
    /// This much more unused quota is needed.
    Short(i64),
    /// The request is above this maximum.
    AboveMaximum(i64),
    UntoleratedTaint,
    NodeAffinity,
    /// No resource group covers the resource.
    NotCovered,
    /// The flavor does not exist, or is ruled out by its topology, by an earlier slice or for this variant.
    Unsuitable,
    /// The nodes cannot hold the pods as they ask.
    Topology,
    #[default]
    Unrecognised,
}
