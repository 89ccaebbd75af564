//! Owners: Jobs, and whatever else can own a Workload or a pod.

use serde::{Deserialize, Serialize};

use super::Helper;
use crate::model::{Sym, Version};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub facts: Option<OwnerFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerFacts {
    /// What its status says that it runs. `None` for a kind whose status does not say, and before it has a status.
    pub census: Option<Census>,
    /// A Job's status shows that it has run: it has a start time, counts a pod, or has been resumed. Kueue clears
    /// the start time when it stops a Job, so false does not prove the opposite.
    pub started: bool,
    /// The groups that a LeaderWorkerSet has beyond `spec.replicas` while a rollout with `maxSurge` is under way.
    pub surge: u32,
    /// A LeaderWorkerSet's `maxSurge` is above zero.
    pub may_surge: bool,
    /// A LeaderWorkerSet has groups that are not updated yet.
    pub updating: bool,
    /// A JobSet's `status.restarts`.
    pub restarts: u32,
    /// It is a Job that an operator runs as a helper.
    pub helper: Option<Helper>,
    /// The label `ray.io/cluster`: the RayCluster that a helper serves.
    pub ray_cluster: Sym,
    /// The label `priority-class`: the WorkloadPriorityClass that it asks for.
    pub priority_class: Sym,
    /// The label or annotation `prebuilt-workload-name`: Kueue never makes a Workload for it.
    pub prebuilt: bool,
    /// It is a Deployment that runs Kueue's image, with this version as its tag.
    pub runs_kueue: Option<Version>,
}

/// An owner's own count of what it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Census {
    pub of: Counted,
    pub active: u32,
    /// `None` if the kind does not count these.
    pub ready: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Counted {
    #[default]
    Pods,
    /// A Ray cluster's running workers, without its head.
    Workers,
    /// A JobSet's or TrainJob's Jobs, each of which has at least one pod if it is active.
    Jobs,
    /// A LeaderWorkerSet's groups.
    Groups,
}
