//! What applying an observation has changed. The rules, the evidence, the timelines and the statistics all read these.

use std::{sync::Arc, time::Duration};

use super::{JobId, NameId, ObjectId};
use crate::model::{Actor, Id, ObjectRef, Origin, PodSet, Refusal, Sym, Time, WaitReason, WriteKind};

/// When something happened and who did it, as far as an observation tells.
#[derive(Clone, Copy)]
pub struct Act<'a> {
    /// For a list, this is the latest time that the object names.
    pub time: Time,
    pub origin: &'a Origin,
}

impl<'a> Act<'a> {
    /// Something that is known to have happened at `time`, though no source saw it happen.
    pub fn unwitnessed(time: Time) -> Self {
        Self { time, origin: &Origin::List }
    }

    pub fn actor(&self) -> Option<&'a Actor> {
        match self.origin {
            Origin::Audit { actor, .. } => Some(actor),
            Origin::Watch | Origin::List => None,
        }
    }

    pub fn audit_id(&self) -> Option<&'a Id> {
        match self.origin {
            Origin::Audit { id, .. } => id.as_ref(),
            Origin::Watch | Origin::List => None,
        }
    }

    /// Whether a source saw it happen, and did not merely find that it had.
    pub fn is_witnessed(&self) -> bool {
        !matches!(self.origin, Origin::List)
    }

    /// Dates what a list shows by the time that the object itself gives, if it gives one.
    pub(super) fn dated(self, named: Option<Time>) -> Self {
        Self { time: named.filter(|_| !self.is_witnessed()).unwrap_or(self.time), ..self }
    }
}

/// The transitions of one observation or deadline, in order.
#[derive(Default)]
pub struct Transitions(Vec<(Time, bool, Transition)>);

impl Transitions {
    pub(super) fn push(&mut self, act: Act<'_>, transition: Transition) {
        self.0.push((act.time, act.is_witnessed(), transition));
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes each transition with its act. `origin` is that of the observation that brought them about.
    pub fn drain<'a>(&mut self, origin: &'a Origin) -> impl Iterator<Item = (Act<'a>, Transition)> {
        self.0.shrink_to(64);
        self.0.drain(..).map(move |(time, witnessed, transition)| {
            (if witnessed { Act { time, origin } } else { Act::unwitnessed(time) }, transition)
        })
    }
}

/// One change. When it is read, the cluster is as the whole observation has left it.
pub enum Transition {
    Workload {
        id: ObjectId,
        job: JobId,
        change: WorkloadChange,
    },
    Pod {
        id: ObjectId,
        job: JobId,
        change: PodChange,
    },
    Owner {
        id: ObjectId,
        change: OwnerChange,
    },
    /// A Workload waits for another reason than before.
    Wait {
        id: ObjectId,
        job: JobId,
        reason: WaitReason,
    },
    /// One Workload was evicted to make room for another. The victim has its `Evicted` change too.
    Preemption {
        preemptor: ObjectId,
        victim: ObjectId,
    },
    /// An object was written. This follows the transitions that the write brought about, if it brought any.
    Written {
        id: ObjectId,
        write: Written,
    },
    /// A write succeeded, whether or not its object is tracked.
    Accepted {
        name: NameId,
        to_status: bool,
        write: Option<WriteKind>,
    },
    Refused(Box<Refused>),
    /// An Event's count has risen.
    Event {
        id: ObjectId,
        reason: Sym,
        note: Sym,
        count: u32,
    },
    /// An Event tells of something that happened to a Workload, and no better source shows Workloads. `id` is the
    /// Workload, or its owner if the Workload is unknown.
    Reported {
        id: ObjectId,
        workload: Sym,
        report: EventNews,
    },
    /// The objects of the job's read request were read and applied.
    Verified(JobId),
    Forgotten(ObjectId),
    Retired(JobId),
}

/// How far a deletion has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionStep {
    /// It was asked for, and the object stays for now.
    Requested,
    /// It was asked for, and the object went at once.
    Deleted,
    /// The object has gone, some time after the request.
    Removed,
    /// A list did not have the object, or another has taken its name.
    FoundGone,
}

/// Quota that a Workload held for a stretch of time.
#[derive(Clone)]
pub struct Reservation {
    pub queue: Sym,
    pub pod_sets: Arc<[PodSet]>,
    pub since: Time,
}

pub enum WorkloadChange {
    Created,
    /// The audit log has named the creator of a Workload that was known already.
    CreatorNamed,
    /// Only pods own it, and they are all gone.
    OwnedByVanishedPod(Sym),
    Orphaned,
    KueueFinalizerRemoved,
    Moved {
        from: Sym,
        to: Sym,
    },
    QuotaReserved,
    /// `waited` runs from its creation, or from its last eviction.
    Admitted {
        waited: Option<Duration>,
    },
    Evicted {
        reason: Sym,
        ended: Option<Reservation>,
    },
    QuotaReleased,
    Deactivated,
    Reactivated,
    Finished {
        reason: Sym,
    },
    PodsReady,
    /// This is the first sign of a request to delete it. `protected` says that it still had Kueue's finalizer.
    DeletionAsked {
        protected: bool,
    },
    Deletion(DeletionStep),
    /// The audit log has named the deleter of a Workload whose deletion was known already.
    DeleterNamed {
        protected: bool,
    },
}

pub enum PodChange {
    Created,
    /// It has a new phase, or was seen for the first time.
    Phase,
    /// Its status gives a new reason why it does not work.
    Hindered,
    /// Some of its gates were lifted. `waited` runs from its Workload's admission, if this was the last of Kueue's.
    Gates {
        waited: Option<Duration>,
    },
    Deletion(DeletionStep),
    /// It has ended, and its job has no live pod left.
    LastToEnd,
}

pub enum OwnerChange {
    Created,
    /// It has ended for good, in the state with this name.
    Ended(Sym),
    AttemptEnded(Sym),
    StartedAgain,
    QueueChanged {
        from: Sym,
        to: Sym,
    },
    Suspended,
    Resumed,
    Scaled(u32),
    Edited,
    Deletion(DeletionStep),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteVerb {
    Create,
    Update,
    Status,
    Delete,
    Other,
}

#[derive(Clone, Copy)]
pub struct Written {
    pub kind: WriteVerb,
    pub has_body: bool,
    /// A digest of the object's state after the write, leaving out its labels and annotations.
    pub state: Option<u32>,
    /// It is the first record about the object.
    pub first: bool,
    /// Another transition tells what the write changed.
    pub told: bool,
}

pub struct Refused {
    pub object: ObjectRef,
    pub refusal: Refusal,
    pub write: Option<WriteKind>,
    /// The object, if it is tracked.
    pub id: Option<ObjectId>,
    /// The object, or the owner of a Workload that could not even be created.
    pub concerns: Option<ObjectId>,
}

pub enum EventNews {
    Created,
    Evicted { reason: Sym },
}
