//! What `why` and `/api/v1/why` say about one job. Fields may only be added.

use serde::{Deserialize, Serialize};

use super::{BlindSpot, Finding, FlavorAmount, Owner, Quantities, Sym, Time, WaitReason, WorkloadRow, cause::named};

/// All that a name leads to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answers {
    pub version: u32,
    /// One for each owner that the name can mean.
    pub answers: Vec<Answer>,
    /// Without an answer: the nearest names.
    pub near: Vec<NameMatch>,
    pub blind_spots: Vec<BlindSpot>,
}

/// An owner, or an object that belongs to one, whose name is like the one that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NameMatch {
    pub cluster: Sym,
    pub namespace: Sym,
    pub kind: Sym,
    pub name: Sym,
    pub owner: Owner,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answer {
    pub cluster: Sym,
    pub namespace: Sym,
    pub owner: Owner,
    /// The cluster's clock.
    pub at: Time,
    /// The answer in words. They are made from the other fields alone.
    pub sentences: Vec<String>,
    pub standing: Standing,
    /// When the owner came into its standing, if it has no unfinished Workload.
    pub since: Option<Time>,
    /// The Workload that was named, or else the owner's that has the most to explain.
    pub workload: Option<WorkloadRow>,
    /// How many unfinished Workloads the owner has, and how many of those wait.
    pub workload_count: u32,
    pub waiting_count: u32,
    /// Why Kueue last evicted the Workload or deactivated it, in Kueue's own word.
    pub eviction_reason: Option<Sym>,
    /// The first of the owners that it has preempted, and that still wait.
    pub preempted: Vec<Rival>,
    /// `None` unless the Workload waits.
    pub queue: Option<Surroundings>,
    /// The owner's findings that fire or are pending, and those that ended in a failure.
    pub findings: Vec<Finding>,
    /// What this answer lacks.
    pub unseen: Vec<Unseen>,
}

named!(
    /// How an owner stands with Kueue.
    Standing {
        /// It has an unfinished Workload.
        #[default]
        Queued = "queued",
        Ended = "ended",
        Deleted = "deleted",
        /// Its user has suspended it, or scaled it to zero.
        Paused = "paused",
        /// It has a queue label, but no unfinished Workload.
        NoWorkload = "no-workload",
        /// It has no queue label, and has had no Workload.
        NotQueued = "not-queued",
        /// Only its timeline is left, and that does not show its end.
        Forgotten = "forgotten",
    }
);

named!(Unseen {
    #[default]
    Workloads = "workloads",
    Pods = "pods",
    LocalQueues = "local-queues",
    ClusterQueues = "cluster-queues",
    OtherNamespaces = "other-namespaces",
});

/// A waiting Workload's surroundings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Surroundings {
    /// How many Workloads wait in its ClusterQueue.
    pub waiting: u32,
    pub strict_fifo: bool,
    /// The first of those ahead of it.
    pub ahead: Vec<Rival>,
    /// The largest of the `holder_count` owners that hold what it is short of.
    pub holders: Vec<Rival>,
    pub holder_count: u32,
    /// The part of what they hold that has leaked.
    pub leaked: Quantities,
    /// The most that its ClusterQueue could ever give, of what it asks too much of.
    pub maximum: Vec<FlavorAmount>,
    /// The LocalQueues of its namespace, where its own is missing or does not admit it.
    pub local_queues: Vec<Sym>,
    /// What stands in its way, where the reason alone does not say.
    pub obstacle: Option<QueueObstacle>,
    /// The flavors, admission checks or resources that the obstacle concerns.
    pub obstacle_names: Vec<Sym>,
    /// Why its ClusterQueue is inactive, in Kueue's own word.
    pub inactive_reason: Option<Sym>,
    /// When its back-off ends.
    pub requeue_at: Option<Time>,
    pub expected_wait: Option<ExpectedWait>,
}

named!(QueueObstacle {
    #[default]
    LocalQueueMissing = "local-queue-missing",
    ClusterQueueMissing = "cluster-queue-missing",
    LocalQueueStopped = "local-queue-stopped",
    ClusterQueueStopped = "cluster-queue-stopped",
    /// Its ClusterQueue names a flavor, admission check or Topology that is missing or inactive.
    ClusterQueueBroken = "cluster-queue-broken",
    /// Its ClusterQueue is being deleted.
    ClusterQueueTerminating = "cluster-queue-terminating",
    /// The Cohorts above its ClusterQueue form a cycle.
    CohortCycle = "cohort-cycle",
    ResourceNotCovered = "resource-not-covered",
    LimitRange = "limit-range",
    ResourceClaims = "resource-claims",
});

/// Another job that is ahead in the queue, holds quota, or was preempted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rival {
    /// These three are `None` if the reader may not see them.
    pub namespace: Option<Sym>,
    pub owner: Option<Owner>,
    pub cluster_queue: Option<Sym>,
    /// What it asks for or holds.
    pub amounts: Quantities,
    /// A firing leak covers some of what it holds.
    pub leaks: bool,
    /// Why it waits, if it is ahead in the queue.
    pub waits_for: Option<WaitReason>,
}

impl Rival {
    /// Whether it stands in the queue although no amount of free quota would get it admitted.
    pub fn is_hopeless(&self) -> bool {
        matches!(self.waits_for, Some(WaitReason::TooBig | WaitReason::NoFlavor | WaitReason::Invalid))
    }
}

/// How much longer similar Workloads waited in the same ClusterQueue, once they had waited as long as this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExpectedWait {
    pub samples: u32,
    pub median_seconds: f64,
    pub longest_seconds: f64,
}
