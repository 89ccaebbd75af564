//! What an observation keeps of an object's body. Kueue's label and annotation keys are given without their prefix,
//! `kueue.x-k8s.io/`.
//!
//! A field named `facts` is `None` only in what the first release's forwarder sent or its daemon stored. Those facts
//! are then unknown, which is not the same as absent.

mod labels;
mod owner;
mod pod;
mod pod_status;
mod queue;
mod wait;
mod workload;

pub use labels::*;
pub use owner::*;
pub use pod::*;
pub use pod_status::*;
pub use queue::*;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
pub use wait::*;
pub use workload::*;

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
    /// The value of the label that the configuration names as the team's; empty if absent. A Workload has its first
    /// pod template's, unless it has its own.
    pub team: Sym,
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
    PodStatusPatch(Option<Phase>, Option<Box<PodStatus>>),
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
        #[serde(default)]
        facts: Option<Box<FlavorFacts>>,
    },
    /// `multikueue` if its controller is `kueue.x-k8s.io/multikueue`.
    AdmissionCheck {
        multikueue: bool,
    },
    Cohort {
        parent: Sym,
        /// The quota of the Cohort itself.
        #[serde(default)]
        groups: Option<Vec<ResourceGroup>>,
    },
    Namespace {
        labels: Vec<Label>,
    },
    /// Kueue's leader lease. No other lease is observed as an object.
    Lease(Box<Lease>),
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

/// The lease by which Kueue's replicas elect their leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub namespace: Sym,
    /// The leader's host name, which is its pod's name. Empty if nobody holds the lease, or its body was not logged.
    pub holder: Sym,
    pub duration_seconds: Option<u32>,
    /// `renewTime`, by the leader's clock.
    pub renewed: Option<Time>,
}

impl Lease {
    /// The name of Kueue's lease, unless its configuration changes it.
    pub const DEFAULT_NAME: &str = "c1f6bfd2.kueue.x-k8s.io";

    /// Whether a lease of this name is Kueue's. Its configuration can change the name, but rarely the suffix.
    pub fn is_kueues(name: &str) -> bool {
        name.ends_with(".kueue.x-k8s.io")
    }

    /// The Deployment of the leader, if its pod is named as a Deployment's are: `<name>-<hash>-<five characters>`.
    pub fn deployment(&self) -> Option<&str> {
        let (replica_set, suffix) = self.holder.rsplit_once('-')?;
        let (deployment, hash) = replica_set.rsplit_once('-')?;
        // Kubernetes generates both parts from an alphabet without vowels.
        let generated = |part: &str| part.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte));
        (suffix.len() == 5 && (5..=10).contains(&hash.len()) && generated(suffix) && generated(hash))
            .then_some(deployment)
    }
}
