//! A pod's status, and why the pod does not work.

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::model::{Sym, Time};

/// A pod's status, or a patch of it. What the status or the patch does not mention is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub readiness: Option<Readiness>,
    /// When the condition `Ready` last changed.
    pub readiness_since: Option<Time>,
    /// The condition `ContainersReady`.
    pub containers_ready: Option<bool>,
    pub scheduling: Option<Scheduling>,
    pub disruption: Option<Disruption>,
    pub init_containers: Option<Containers>,
    pub containers: Option<Containers>,
    /// `status.reason` as one word. Every `OutOf<resource>` is `OutOfResource`.
    pub reason: Sym,
    /// The reason of Kueue's condition `TerminationTarget`, which it sets before it deletes a pod.
    pub stopped_by_kueue: Sym,
}

/// The condition `Ready`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    Ready,
    NotReady,
    /// Only a readiness gate keeps it from being ready.
    Gated,
}

/// The condition `PodScheduled`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheduling {
    Scheduled,
    Gated,
    Unschedulable(Box<Unschedulable>),
}

/// Why the scheduler found no node. Different nodes may have been ruled out for different causes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unschedulable {
    pub causes: Vec<SchedulingCause>,
    /// The resources of which some node had too little.
    pub insufficient: Vec<Sym>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SchedulingCause {
    Resources,
    /// The pod's node selector or node affinity.
    NodeAffinity,
    Taint,
    /// Affinity or anti-affinity between pods, or a topology spread constraint.
    PodAffinity,
    Volume,
    Ports,
    Cordoned,
    NoNodes,
    ResourceClaims,
}

/// The condition `DisruptionTarget`, by its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disruption {
    /// The condition is false: the disruption was called off.
    Cancelled,
    /// The node is gone, or has a taint that evicts the pod, as an unreachable node does.
    NodeLost,
    /// The scheduler preempts it for a pod of higher priority.
    Preempted,
    /// The eviction API, as when a node is drained.
    Drained,
    /// The kubelet ends it, under pressure or because the node shuts down.
    Kubelet,
    Other,
}

/// The statuses of a pod's containers, or of its init containers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Containers {
    /// That of the first container that has one.
    pub fault: Option<ContainerFault>,
    /// The sum of their restart counts.
    pub restarts: u32,
    /// The latest start among the running containers that have restarted.
    pub restarted_at: Option<Time>,
    /// A container that has restarted has failed again, or waits. A crash loop looks so between its back-offs.
    pub down_again: bool,
    /// The reason of the first container that has ended with an error, such as `OOMKilled`.
    pub exit_reason: Sym,
}

/// Why a container waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerFault {
    ImagePull,
    /// A Secret, ConfigMap or key that it refers to is missing, or its security context cannot be met.
    Configuration,
    /// The runtime cannot create or start it.
    Start,
    CrashLoop,
}

/// Why a pod does not work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trouble {
    Unschedulable(Box<Unschedulable>),
    Container {
        fault: ContainerFault,
        init: bool,
    },
    NodeLost,
    /// The kubelet did not admit it. `PodStatus::failure` has its reason.
    Rejected,
}

/// The reasons with which a kubelet fails a pod instead of starting it.
const REJECTIONS: [&str; 8] = [
    "OutOfResource",
    "UnexpectedAdmissionError",
    "NodeAffinity",
    "NodePorts",
    "NodeShutdown",
    "TopologyAffinityError",
    "SMTAlignmentError",
    "PodOSNotSupported",
];

impl PodStatus {
    /// Lays a patch over this status. Conditions are patched one by one, and a list of containers as a whole.
    pub fn patch(&mut self, patch: &Self) {
        self.readiness = patch.readiness.or(self.readiness);
        self.readiness_since = patch.readiness_since.or(self.readiness_since);
        self.containers_ready = patch.containers_ready.or(self.containers_ready);
        self.scheduling = patch.scheduling.clone().or(self.scheduling.take());
        self.disruption = patch.disruption.or(self.disruption);
        self.init_containers = patch.init_containers.clone().or(self.init_containers.take());
        self.containers = patch.containers.clone().or(self.containers.take());
        for (own, new) in [(&mut self.reason, &patch.reason), (&mut self.stopped_by_kueue, &patch.stopped_by_kueue)] {
            if !new.is_empty() {
                own.clone_from(new);
            }
        }
    }

    fn all_containers(&self) -> impl Iterator<Item = &Containers> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The sum of the restarts of all its containers, init containers included.
    pub fn restarts(&self) -> u32 {
        self.all_containers().fold(0, |sum, containers| sum.saturating_add(containers.restarts))
    }

    /// The latest start among its running containers that have restarted.
    pub fn restarted_at(&self) -> Option<Time> {
        self.all_containers().filter_map(|containers| containers.restarted_at).max()
    }

    /// Why a Failed pod failed, as one word: the pod's own reason, else a container's.
    pub fn failure(&self) -> Option<Sym> {
        self.reason.non_empty().or_else(|| self.all_containers().find_map(|all| all.exit_reason.non_empty()))
    }

    pub fn trouble(&self, phase: Phase) -> Option<Trouble> {
        // A kubelet changes both conditions together. The node controller, when a node falls silent, changes one.
        let node_is_silent = phase == Phase::Running
            && self.readiness == Some(Readiness::NotReady)
            && self.containers_ready == Some(true);
        if node_is_silent || self.disruption == Some(Disruption::NodeLost) || self.reason == "NodeLost" {
            return Some(Trouble::NodeLost);
        }
        let fault = |containers: &Option<Containers>, init| {
            containers.as_ref()?.fault.map(|fault| Trouble::Container { fault, init })
        };
        match (phase, &self.scheduling) {
            (Phase::Succeeded, _) => None,
            (Phase::Failed, _) => REJECTIONS.contains(&self.reason.as_str()).then_some(Trouble::Rejected),
            // A binding changes the condition without a patch, but only a scheduled pod has containers.
            (Phase::Pending, Some(Scheduling::Unschedulable(why))) if self.all_containers().next().is_none() => {
                Some(Trouble::Unschedulable(why.clone()))
            }
            (Phase::Pending | Phase::Running, _) => {
                fault(&self.init_containers, true).or_else(|| fault(&self.containers, false))
            }
        }
    }
}
