//! ClusterQueues, Cohorts and ResourceFlavors.

use serde::{Deserialize, Serialize};

use super::{Amount, Requirement, TaintEffect, Toleration};
use crate::model::{Sym, Time};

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
    pub facts: Option<QueueFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueFacts {
    pub groups: Vec<ResourceGroup>,
    pub strict_fifo: bool,
    /// It has a stop policy.
    pub stopped: bool,
    /// The condition `Active`; `None` until Kueue has written it.
    pub activity: Option<Activity>,
    /// A namespace must satisfy all of these. `None` selects no namespace.
    pub namespace_selector: Option<Vec<Requirement>>,
    /// `preemption.withinClusterQueue` and `preemption.reclaimWithinCohort` are other than `Never`.
    pub preempts_within: bool,
    pub reclaims: bool,
    /// Its status has a share, so fair sharing orders the queues of its cohort.
    pub fair_sharing: bool,
    /// Its `admissionScope` orders Workloads by what their LocalQueues have used.
    pub usage_ordered: bool,
    pub concurrent_admission: bool,
    /// The names of its admission checks.
    pub checks: Vec<Sym>,
}

/// Resources that a PodSet must take from one flavor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceGroup {
    /// One for each flavor and resource, with the flavors in the order in which Kueue tries them.
    pub quotas: Vec<FlavorQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlavorQuota {
    pub flavor: Sym,
    pub resource: Sym,
    pub nominal: i64,
    pub borrowing_limit: Option<i64>,
    pub lending_limit: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub active: bool,
    /// One word, such as `FlavorNotFound`.
    pub reason: Sym,
    pub since: Option<Time>,
    /// The flavors, admission checks or Topologies that the message gives for that reason.
    pub names: Vec<Sym>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlavorFacts {
    /// `nodeLabels`, as keys and values.
    pub labels: Vec<(Sym, Sym)>,
    pub taints: Vec<Taint>,
    /// Kueue adds these to the pods that use the flavor.
    pub tolerations: Vec<Toleration>,
    /// `topologyName`.
    pub topology: Sym,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Sym,
    pub value: Sym,
    pub effect: TaintEffect,
}
