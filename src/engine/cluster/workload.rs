//! What is remembered of a Workload.

use std::sync::Arc;

use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::{JobId, Object, ObjectId, quota::Queueing};
use crate::{
    model::{PodSet, Sym, Time, Wait},
    stored::{choice, record},
};

const KUEUE_FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";

pub type Finalizers = SmallVec<[Sym; 2]>;

/// A Workload's place and, once its body was read, its state.
#[derive(Clone, Default)]
pub struct TrackedWorkload {
    pub job: Option<JobId>,
    pub link: OwnerEvidence,
    /// Its owner references were removed.
    pub orphaned: bool,
    /// A transition has said so already.
    pub orphaning_noted: bool,
    /// Its spec and conditions were read at least once.
    pub read: bool,
    pub local_queue: Sym,
    /// Empty without an admission.
    pub cluster_queue: Sym,
    pub pod_sets: Arc<[PodSet]>,
    /// Since when `QuotaReserved` is true.
    pub reserved: Option<Time>,
    /// Since when `Admitted` is true.
    pub admitted: Option<Time>,
    pub ever_reserved: bool,
    /// Since when `Evicted` is true, and why.
    pub evicted: Option<Box<(Time, Sym)>>,
    /// When it was evicted under its present reservation, if `Evicted` is no longer true.
    pub cleared_eviction: Option<Time>,
    pub finished: Option<Finish>,
    /// `spec.active` is false.
    pub inactive: bool,
    /// Kueue has given up on it, and not a person.
    pub deactivated_by_kueue: bool,
    pub pods_ready: bool,
    pub wait: Wait,
    pub queueing: Queueing,
    /// An admission check that is Pending and is not MultiKueue's. Empty if there is none.
    pub pending_check: Sym,
    /// It is a slice of an elastic job.
    pub elastic: bool,
    /// It is the parent in a concurrent admission. It mirrors its variant's admission, and is not charged.
    pub variant_parent: bool,
    pub variant: bool,
    /// Its pods run in another cluster.
    pub remote: bool,
    /// A MultiKueue manager put it here.
    pub multikueue_copy: bool,
    pub finalizers: Arc<Finalizers>,
    /// Someone other than Kueue created it.
    pub foreign_creator: bool,
    /// The pods that own it, if only a few pods do.
    pub owning_pods: ThinVec<ObjectId>,
    /// A pod that was gone while only such pods owned the Workload, and when that was seen.
    pub vanished_pod: Option<Box<(Sym, Time)>>,
}

record!(TrackedWorkload as TrackedWorkloadForm {
    "job" job: Option<JobId>,
    "link" link: OwnerEvidence,
    "orphaned" orphaned: bool,
    "orphaningNoted" orphaning_noted: bool,
    "read" read: bool,
    "localQueue" local_queue: Sym,
    "clusterQueue" cluster_queue: Sym,
    "podSets" pod_sets: Arc<[PodSet]>,
    "reserved" reserved: Option<Time>,
    "admitted" admitted: Option<Time>,
    "everReserved" ever_reserved: bool,
    "evicted" evicted: Option<Box<(Time, Sym)>>,
    "clearedEviction" cleared_eviction: Option<Time>,
    "finished" finished: Option<Finish>,
    "inactive" inactive: bool,
    "deactivatedByKueue" deactivated_by_kueue: bool,
    "podsReady" pods_ready: bool,
    "wait" wait: Wait,
    "queueing" queueing: Queueing,
    "pendingCheck" pending_check: Sym,
    "elastic" elastic: bool,
    "variantParent" variant_parent: bool,
    "variant" variant: bool,
    "remote" remote: bool,
    "multikueueCopy" multikueue_copy: bool,
    "finalizers" finalizers: Arc<Finalizers>,
    "foreignCreator" foreign_creator: bool,
    "owningPods" owning_pods: ThinVec<ObjectId>,
    "vanishedPod" vanished_pod: Option<Box<(Sym, Time)>>,
});

/// What ties a Workload to its owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OwnerEvidence {
    /// Only a guess from its name or annotations.
    #[default]
    Guess,
    /// It has no reference, and is named as operators name their own Workloads: `<kind>-<name>`.
    OperatorName,
    /// An owner reference, or the `job-uid` label.
    Reference,
}

choice!(OwnerEvidence as OwnerEvidenceForm { "guess" Guess, "operatorName" OperatorName, "reference" Reference });

/// Why a Workload is Finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// Its owner succeeded or failed.
    OwnerEnded,
    /// Kueue found its owner missing, or all of the pods that owned it.
    OwnerNotFound,
    Other,
}

choice!(Finish as FinishForm { "ownerEnded" OwnerEnded, "ownerNotFound" OwnerNotFound, "other" Other });

impl TrackedWorkload {
    fn takes_part(&self) -> bool {
        self.finished.is_none() && !self.inactive && !self.variant_parent
    }

    /// Whether it holds quota, provided that it exists.
    pub fn holds(&self) -> bool {
        self.reserved.is_some() && self.takes_part()
    }

    /// Whether it competes for quota, provided that it exists.
    pub fn waits(&self) -> bool {
        self.reserved.is_none() && self.wait != Wait::Held && self.takes_part()
    }

    pub fn has_kueue_finalizer(&self) -> bool {
        has_kueue_finalizer(&self.finalizers)
    }
}

pub fn has_kueue_finalizer(finalizers: &[Sym]) -> bool {
    finalizers.iter().any(|name| name == KUEUE_FINALIZER)
}

/// A Workload with all that is known of it. It reads as its facts.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub id: ObjectId,
    pub object: &'a Object,
    pub facts: &'a TrackedWorkload,
}

impl Workload<'_> {
    /// `namespace/name`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.object.namespace, self.object.name)
    }
}

impl std::ops::Deref for Workload<'_> {
    type Target = TrackedWorkload;

    fn deref(&self) -> &TrackedWorkload {
        self.facts
    }
}
