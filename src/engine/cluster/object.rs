//! What is remembered of one object, whatever its kind.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use super::{ObjectId, TrackedOwner, TrackedPod, TrackedWorkload};
use crate::{
    model::{Actor, Id, Kind, ObjectRef, Owner, Phase, Role, Sym, Time},
    stored::{choice, record},
};

/// What many objects have in common, and therefore share.
#[derive(Clone, Default)]
pub struct Background {
    pub kind: Kind,
    pub namespace: Sym,
    /// The value of its team label. Empty if it has none.
    pub team: Sym,
    /// The user who created it. Empty if that was not seen.
    pub creator: Sym,
}

impl Background {
    /// A kind that is known only by its resource equals the kind itself, and must not take its place.
    fn identity(&self) -> impl Eq + Hash {
        let Self { kind, namespace, team, creator } = self;
        (kind.key(), kind.name(), namespace, team, creator)
    }
}

impl PartialEq for Background {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Background {}

impl Hash for Background {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

record!(Background as BackgroundForm { "kind" kind: Kind, "namespace" namespace: Sym, "team" team: Sym, "creator" creator: Sym });

/// It reads as its background too.
#[derive(Clone, Default)]
pub struct Object {
    pub background: Arc<Background>,
    pub name: Sym,
    pub uid: Option<Id>,
    /// The newest `resourceVersion` that was applied.
    pub version: u64,
    /// Its controller, which is remembered after the owner reference is stripped.
    pub controller: Option<ObjectId>,
    pub created: Option<Time>,
    /// When it was last written or listed. It is `Time::MIN` if only a list has ever referred to it.
    pub seen: Time,
    pub deletion: Option<Box<Deletion>>,
    /// How many objects and jobs point to it. It is not forgotten while any does.
    pub references: u32,
    pub sighting: Sighting,
    /// It has, or has had, a Workload of its own.
    pub has_workload: bool,
    /// It has Kueue's queue label.
    pub queued: bool,
    /// The audit log showed its creation.
    pub creation_audited: bool,
    pub facts: Facts,
}

record!(Object as ObjectForm {
    "background" background: Arc<Background>,
    "name" name: Sym,
    "uid" uid: Option<Id>,
    "version" version: u64,
    "controller" controller: Option<ObjectId>,
    "created" created: Option<Time>,
    "seen" seen: Time,
    "deletion" deletion: Option<Box<Deletion>>,
    "references" references: u32,
    "sighting" sighting: Sighting,
    "hasWorkload" has_workload: bool,
    "queued" queued: bool,
    "creationAudited" creation_audited: bool,
    "facts" facts: Facts,
});

impl std::ops::Deref for Object {
    type Target = Background;

    fn deref(&self) -> &Background {
        &self.background
    }
}

/// How much has been seen of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sighting {
    /// Other objects or Events have referred to it, and no record was about it.
    #[default]
    Referred,
    /// Records were about it, but none had its whole body.
    Named,
    /// Its last body is its present state.
    Current,
    /// Its body was seen, and it was written since with no body logged.
    Outdated,
    /// It stands in for a plain pod group, which has no object.
    PodGroup,
}

choice!(Sighting as SightingForm {
    "referred" Referred, "named" Named, "current" Current, "outdated" Outdated, "podGroup" PodGroup,
});

#[derive(Clone, Default)]
pub struct Deletion {
    pub requested: Time,
    pub by: Option<Actor>,
    /// When the object was gone. Finalizers and grace periods keep it for a while.
    pub gone: Option<Time>,
    /// False after a delete with no body, which may have been a dry run.
    pub certain: bool,
    /// No deletion was seen: the object was missing from a list, or another took its name.
    pub inferred: bool,
    /// An owner's finalizers, as its last body had them.
    pub finalizers: Box<[Sym]>,
}

record!(Deletion as DeletionForm {
    "requested" requested: Time,
    "by" by: Option<Actor>,
    "gone" gone: Option<Time>,
    "certain" certain: bool,
    "inferred" inferred: bool,
    "finalizers" finalizers: Box<[Sym]>,
});

/// What is particular to the object's kind.
#[derive(Clone, Default)]
pub enum Facts {
    #[default]
    None,
    Pod(Box<TrackedPod>),
    Owner(Box<TrackedOwner>),
    Workload(Box<TrackedWorkload>),
}

choice!(Facts as FactsForm {
    "none" None,
    "pod" Pod(facts: Box<TrackedPod>),
    "owner" Owner(facts: Box<TrackedOwner>),
    "workload" Workload(facts: Box<TrackedWorkload>),
});

impl Object {
    pub fn role(&self) -> Role {
        self.kind.role()
    }

    /// Whether a record was about it, and did not merely refer to it.
    pub fn was_seen(&self) -> bool {
        matches!(self.sighting, Sighting::Named | Sighting::Current | Sighting::Outdated)
    }

    /// Whether its whole body was seen at some time.
    pub fn was_read(&self) -> bool {
        matches!(self.sighting, Sighting::Current | Sighting::Outdated)
    }

    pub fn is_current(&self) -> bool {
        self.sighting == Sighting::Current
    }

    pub fn is_pod_group(&self) -> bool {
        self.sighting == Sighting::PodGroup
    }

    pub fn gone_at(&self) -> Option<Time> {
        self.deletion.as_ref()?.gone
    }

    pub fn is_gone(&self) -> bool {
        self.gone_at().is_some()
    }

    /// Whether it is being deleted, or is gone.
    pub fn is_deleted(&self) -> bool {
        self.deletion.as_ref().is_some_and(|deletion| deletion.certain)
    }

    pub fn deleter(&self) -> Option<&Actor> {
        self.deletion.as_ref()?.by.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        match &self.facts {
            Facts::Owner(owner) => owner.body.ended,
            Facts::Pod(pod) => matches!(pod.phase, Phase::Succeeded | Phase::Failed),
            Facts::Workload(_) | Facts::None => false,
        }
    }

    /// Whether it is an owner of which `test` holds.
    pub fn is_owner_that(&self, test: impl FnOnce(&TrackedOwner) -> bool) -> bool {
        self.owner().is_some_and(test)
    }

    /// Whether it is an owner that needs no Workload just now.
    pub fn is_resting(&self) -> bool {
        self.is_owner_that(TrackedOwner::is_resting)
    }

    pub fn reference(&self) -> ObjectRef {
        let (kind, namespace, name) = (self.kind.clone(), self.namespace.clone(), self.name.clone());
        ObjectRef { kind, namespace, name, uid: self.uid.clone() }
    }

    pub fn as_owner(&self) -> Owner {
        let (api_group, kind) = (self.kind.group().clone(), self.kind.name().clone());
        Owner { api_group, kind, name: self.name.clone(), uid: self.uid.clone() }
    }
}

/// Defines the accessors of one kind's facts. The mutable one starts them if the object has none of that kind.
macro_rules! accessors {
    ($($read:ident, $write:ident: $variant:ident => $type:ty);+) => {
        impl Object {$(
            pub fn $read(&self) -> Option<&$type> {
                match &self.facts {
                    Facts::$variant(facts) => Some(facts),
                    _ => None,
                }
            }

            pub(super) fn $write(&mut self) -> &mut $type {
                if self.$read().is_none() {
                    self.facts = Facts::$variant(Box::default());
                }
                match &mut self.facts {
                    Facts::$variant(facts) => facts,
                    _ => unreachable!("set just above"),
                }
            }
        )+}
    };
}

accessors!(pod, pod_mut: Pod => TrackedPod; owner, owner_mut: Owner => TrackedOwner; workload, workload_mut: Workload => TrackedWorkload);
