//! Pods.

use serde::{Deserialize, Serialize};

use super::{Amount, PodStatus};
use crate::model::Sym;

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
    pub facts: Option<PodFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodFacts {
    /// `spec.nodeName`; empty until the pod is scheduled.
    pub node: Sym,
    /// Its requests of extended resources, such as GPUs, sorted by resource.
    pub extended: Vec<Amount>,
    pub helper: Option<Helper>,
    /// The PodSet that its operator's labels or its `role-hash` imply. Kueue sets its own label `podset` only in some
    /// configurations. A plain pod has a hash here although its PodSet is `main`, so check the name against the
    /// Workload.
    pub implied_pod_set: Sym,
    pub status: PodStatus,
}

/// A pod or Job that an operator runs beside a job's own pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Helper {
    /// KubeRay's clean-up of Redis. It copies the head's labels, `podset` among them, but no PodSet stands for it.
    RedisCleanup,
    /// It submits a RayJob to its cluster. A PodSet stands for it only if the Workload has one named `submitter`.
    RaySubmitter,
}
