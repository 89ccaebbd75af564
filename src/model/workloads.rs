//! The list of unfinished Workloads, as `workloads` and `/api/v1/workloads` give it. Fields may only be added.

use serde::{Deserialize, Serialize};

use super::{BlindSpot, Owner, Quantities, Sym, Time, cause::named};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadList {
    pub version: u32,
    /// The latest of the clusters' clocks.
    pub at: Option<Time>,
    pub workloads: Vec<WorkloadRow>,
    /// How many Workloads are selected, on all pages.
    pub total: usize,
    /// Asks for the next page. `None` on the last.
    pub r#continue: Option<String>,
    pub blind_spots: Vec<BlindSpot>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadRow {
    pub cluster: Sym,
    pub namespace: Sym,
    pub name: Sym,
    pub owner: Option<Owner>,
    pub submitter: Option<Sym>,
    pub local_queue: Option<Sym>,
    pub cluster_queue: Option<Sym>,
    pub priority: Option<i32>,
    pub state: WorkloadState,
    /// When it came into this state.
    pub since: Option<Time>,
    pub created: Option<Time>,
    pub requests: Quantities,
    pub held: Quantities,
    /// The ResourceFlavors of what it holds.
    pub flavors: Vec<Sym>,
    /// `None` where its pods cannot be seen.
    pub pods: Option<PodTally>,
    /// The admission check that it waits for.
    pub pending_check: Option<Sym>,
    /// `None` where its body was not seen.
    pub evictions: Option<u32>,
    /// The IDs of its owner's firing findings.
    pub findings: Vec<String>,
    /// Its latest preemption.
    pub preempted_by: Option<PreemptedBy>,
    /// `None` unless it is waiting.
    pub wait: Option<WaitReport>,
}

named!(WorkloadState {
    /// Its body was not seen.
    #[default]
    Unknown = "unknown",
    /// It has no quota.
    Waiting = "waiting",
    /// It holds quota, and waits for admission checks.
    Reserved = "reserved",
    /// It is admitted, and none of its pods is known to work.
    Admitted = "admitted",
    Running = "running",
    /// It was evicted, and has not released its quota yet.
    Evicted = "evicted",
});

/// A job's live pods, and how many its quota is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTally {
    pub wanted: u32,
    pub running: u32,
    pub pending: u32,
    pub failing: u32,
    pub gated: u32,
    pub stopping: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreemptedBy {
    /// As `namespace/name`. `None` if the preemptor was not seen, or the reader may not see it.
    pub workload: Option<String>,
    pub owner: Option<Owner>,
    /// Kueue's own word, such as `InClusterQueue`.
    pub reason: Sym,
    pub time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitReport {
    pub reason: WaitReason,
    /// How much more it needs, for each flavor that it may use.
    pub short: Vec<FlavorAmount>,
    /// Its place among its ClusterQueue's waiting Workloads, from 1.
    pub position: Option<u32>,
    /// The largest holders of what it is short of, each as `namespace/name`.
    pub held_by: Vec<String>,
}

/// An amount in base units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlavorAmount {
    pub flavor: Sym,
    pub resource: Sym,
    pub amount: f64,
}

named!(
    /// Why a Workload has no quota.
    WaitReason {
        Quota = "quota",
        Order = "order",
        Preempting = "preempting",
        Topology = "topology",
        TooBig = "too-big",
        NoFlavor = "no-flavor",
        NoQueue = "no-queue",
        QueueInactive = "queue-inactive",
        Namespace = "namespace",
        Invalid = "invalid",
        Gated = "gated",
        BackOff = "back-off",
        PodsMissing = "pods-missing",
        OnHold = "on-hold",
        Deactivated = "deactivated",
        Blocked = "blocked",
        #[default]
        Unknown = "unknown",
    }
);
