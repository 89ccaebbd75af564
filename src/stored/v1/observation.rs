//! An observation in format 1.

use serde::Deserialize;

use super::{Actor, Body, Id, Kind, Time};
use crate::model::{self, Sym};

#[derive(Clone, Debug, Deserialize)]
pub struct Observation {
    pub time: Time,
    pub what: What,
}

impl From<Observation> for model::Observation {
    fn from(old: Observation) -> Self {
        Self { time: old.time.into(), what: old.what.into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub enum What {
    Tick,
    Heartbeat { lease: Sym },
    KueueLease,
    KueueUnreachable { webhook: Sym },
    Change(Box<Change>),
    Event(Box<Event>),
    Listing { kind: Kind },
    Listed { kind: Kind, namespaces: Option<Vec<Sym>>, watched: bool },
    Lapsed { kind: Kind, why: Sym },
    WatchTick,
    Verified { token: u64 },
    Gap,
}

impl From<What> for model::What {
    fn from(old: What) -> Self {
        match old {
            What::Tick => Self::Tick,
            What::Heartbeat { lease } => Self::Heartbeat { lease },
            What::KueueLease => Self::KueueLease(None),
            What::KueueUnreachable { webhook } => Self::KueueUnreachable { webhook },
            What::Change(change) => Self::Change(Box::new((*change).into())),
            What::Event(event) => Self::Event(Box::new((*event).into())),
            What::Listing { kind } => Self::Listing { kind: kind.into() },
            What::Listed { kind, namespaces, watched } => Self::Listed { kind: kind.into(), namespaces, watched },
            What::Lapsed { kind, why } => Self::Lapsed { kind: kind.into(), why },
            What::WatchTick => Self::WatchTick,
            What::Verified { token } => Self::Verified { token },
            What::Gap => Self::Gap,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: Sym,
    pub name: Sym,
    pub uid: Option<Id>,
}

impl From<ObjectRef> for model::ObjectRef {
    fn from(old: ObjectRef) -> Self {
        Self { kind: old.kind.into(), namespace: old.namespace, name: old.name, uid: old.uid.map(Into::into) }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Change {
    pub object: ObjectRef,
    pub verb: Verb,
    pub origin: Origin,
    pub body: Option<Body>,
}

impl From<Change> for model::Change {
    fn from(old: Change) -> Self {
        Self {
            object: old.object.into(),
            verb: old.verb.into(),
            origin: old.origin.into(),
            body: old.body.map(Into::into),
            write: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub enum Verb {
    Create,
    Update,
    Status,
    Scale { replicas: Option<u32> },
    Delete,
    Remove,
    DeleteCollection { all: bool },
    Refused(Refusal),
}

impl From<Verb> for model::Verb {
    fn from(old: Verb) -> Self {
        match old {
            Verb::Create => Self::Create,
            Verb::Update => Self::Update,
            Verb::Status => Self::Status,
            Verb::Scale { replicas } => Self::Scale { replicas },
            Verb::Delete => Self::Delete,
            Verb::Remove => Self::Remove,
            Verb::DeleteCollection { all } => Self::DeleteCollection { all, selection: None },
            Verb::Refused(refusal) => Self::Refused(Box::new(refusal.into())),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Refusal {
    pub code: u16,
    pub status: bool,
    pub why: Sym,
}

impl From<Refusal> for model::Refusal {
    fn from(old: Refusal) -> Self {
        Self { code: old.code, status: old.status, why: old.why }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub enum Origin {
    Audit { id: Option<Id>, actor: Actor, kueue: Option<[u16; 3]> },
    Watch,
    List,
}

impl From<Origin> for model::Origin {
    fn from(old: Origin) -> Self {
        match old {
            Origin::Audit { id, actor, kueue } => Self::Audit { id: id.map(Into::into), actor: actor.into(), kueue },
            Origin::Watch => Self::Watch,
            Origin::List => Self::List,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Event {
    pub id: Option<Id>,
    pub regarding: ObjectRef,
    pub reason: Sym,
    pub count: u32,
    pub first: Option<Time>,
    pub workload: Sym,
    pub note: Sym,
}

impl From<Event> for model::Event {
    fn from(old: Event) -> Self {
        Self {
            id: old.id.map(Into::into),
            regarding: old.regarding.into(),
            reason: old.reason,
            count: old.count,
            first: old.first.map(Into::into),
            workload: old.workload,
            note: old.note,
            report: None,
        }
    }
}
