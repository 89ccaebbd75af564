//! The order of the versions of queues, Cohorts, flavors, admission checks and Namespaces.
//!
//! An older version never replaces a newer one, a deleted object leaves a tombstone, and what a list lacks is gone.

use std::time::Duration;

use crate::{
    engine::{
        cluster::{Coverage, Key, identifier},
        undo::{Expiring, Set, Table, tables},
    },
    model::{Change, Id, KUEUE_GROUP, KUEUE_KINDS, Kind, Meta, ObjectRef, Origin, Role, Sym, Time, Verb},
    stored::record,
};

const TOMBSTONE: Duration = Duration::from_secs(24 * 3600);

identifier! {
    /// The kind and the name of such an object, and for a LocalQueue its namespace.
    DefinitionId
}

impl DefinitionId {
    pub fn of_local_queue(namespace: &str, name: &str) -> Self {
        Self(Key::new(3).text(namespace).text(name))
    }

    /// The ID of an object of any kind but LocalQueue.
    pub fn new(role: Role, name: &str) -> Self {
        let kind = KUEUE_KINDS.iter().find(|(_, of)| *of == role).map_or("Namespace", |(kind, _)| kind);
        Self(Key::new(5).text(kind).text(name))
    }

    pub fn of(object: &ObjectRef) -> Self {
        match object.kind.role() {
            Role::LocalQueue => Self::of_local_queue(&object.namespace, &object.name),
            role => Self::new(role, &object.name),
        }
    }
}

/// Which version of an object is known.
#[derive(Clone, Default)]
pub struct Stamp {
    pub object: ObjectRef,
    pub version: u64,
    /// When it was last written or listed.
    pub seen: Time,
    /// When its spec last changed. After a list, it is the latest time that the object names.
    pub changed: Time,
    /// It was written since, with no body logged.
    pub outdated: bool,
}

record!(Stamp as StampForm {
    "object" object: ObjectRef, "version" version: u64, "seen" seen: Time, "changed" changed: Time, "outdated" outdated: bool,
});

/// What a record says that is new.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    None,
    Version,
    Gone,
}

#[derive(Default)]
pub struct Versions {
    stamps: Table<DefinitionId, Stamp>,
    /// The last version of each object that is gone, and its UID if its deletion was seen.
    tombstones: Expiring<DefinitionId, (u64, Option<Id>)>,
    /// The names of each namespace's LocalQueues.
    local_queues: Set<(Sym, Sym)>,
}

tables!(Versions { stored { "definitions" stamps, "definition-tombstones" tombstones } derived { local_queues } });

pub(super) fn kueue_kind(name: &str) -> Kind {
    Kind::new(KUEUE_GROUP, name)
}

fn index(local_queues: &mut Set<(Sym, Sym)>, object: &ObjectRef, exists: bool) {
    if object.kind.role() == Role::LocalQueue {
        local_queues.set((object.namespace.clone(), object.name.clone()), exists);
    }
}

impl Versions {
    /// Each LocalQueue with its namespace.
    pub(super) fn local_queues(&self) -> impl Iterator<Item = (DefinitionId, &Sym)> {
        let stamps = self.stamps.iter().filter(|(_, stamp)| stamp.object.kind.role() == Role::LocalQueue);
        stamps.map(|(id, stamp)| (*id, &stamp.object.namespace))
    }

    pub fn get(&self, id: DefinitionId) -> Option<&Stamp> {
        self.stamps.get(&id)
    }

    pub fn len(&self) -> usize {
        self.stamps.len()
    }

    pub(super) fn changed(&self, role: Role, name: &str) -> Time {
        self.get(DefinitionId::new(role, name)).map(|stamp| stamp.changed).unwrap_or_default()
    }

    pub(super) fn is_outdated(&self, id: DefinitionId) -> bool {
        self.get(id).is_some_and(|stamp| stamp.outdated)
    }

    pub(super) fn is_gone(&self, id: DefinitionId) -> bool {
        self.get(id).is_none() && self.tombstones.get(&id).is_some()
    }

    pub(super) fn local_queues_in<'a>(&'a self, namespace: &Sym) -> impl Iterator<Item = &'a Sym> + use<'a> {
        self.local_queues.under(namespace)
    }

    /// Takes in a record. `watched` says that a watch reports the object's kind.
    pub fn read(&mut self, id: DefinitionId, change: &Change, watched: bool, now: Time) -> News {
        let meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let (version, uid) = (meta.and_then(|meta| meta.version), &change.object.uid);
        let is_audited = matches!(change.origin, Origin::Audit { .. });
        // Without a body, a dry run can look like the real thing, so a watch has the last word.
        if meta.is_none() && watched && is_audited || self.is_buried(id, change, version) {
            return News::None;
        }
        if let Some(stamp) = self.stamps.get_mut(&id) {
            stamp.seen = now;
            stamp.outdated |= meta.is_none() && matches!(change.verb, Verb::Update | Verb::Delete);
            let is_another = uid.is_some() && stamp.object.uid.is_some() && *uid != stamp.object.uid;
            if version.map_or(is_another && change.verb == Verb::Remove, |version| version < stamp.version) {
                return News::None;
            }
        }
        let has_ended =
            |meta: &Meta| (meta.deletion.is_some() || change.verb == Verb::Delete) && meta.finalizers.is_empty();
        if change.verb == Verb::Remove || meta.is_some_and(has_ended) {
            let last = self.stamps.remove(&id).unwrap_or_default();
            index(&mut self.local_queues, &last.object, false);
            let tombstone = (version.unwrap_or(last.version), uid.clone().or(last.object.uid));
            *self.tombstones.renew(&id, now + TOMBSTONE) = tombstone;
            return News::Gone;
        }
        if meta.is_none() {
            return News::None;
        }
        index(&mut self.local_queues, &change.object, true);
        let stamp = self.stamps.entry(&id);
        (stamp.object, stamp.version) = (change.object.clone(), version.unwrap_or(stamp.version));
        (stamp.seen, stamp.outdated) = (now, false);
        News::Version
    }

    fn is_buried(&self, id: DefinitionId, change: &Change, version: Option<u64>) -> bool {
        let Some((last, uid)) = self.tombstones.get(&id) else { return false };
        match uid {
            Some(_) if change.object.uid.is_some() && *uid == change.object.uid => true,
            // What one list lacked, the next may have.
            None if change.origin == Origin::List => false,
            _ => version.is_some_and(|version| version <= *last),
        }
    }

    pub fn note_change(&mut self, id: DefinitionId, at: Time) {
        if let Some(stamp) = self.stamps.get_mut(&id) {
            stamp.changed = stamp.changed.max(at);
        }
    }

    /// Takes out the objects that the lists just ended did not have.
    pub fn sweep(&mut self, coverage: &Coverage, now: Time) -> Vec<(DefinitionId, ObjectRef)> {
        let is_missing = |stamp: &Stamp| coverage.list_missed(&stamp.object.kind, &stamp.object.namespace, stamp.seen);
        let mut missing: Vec<_> = self
            .stamps
            .iter()
            .filter(|(_, stamp)| is_missing(stamp))
            .map(|(id, stamp)| (*id, stamp.object.clone()))
            .collect();
        missing.sort_by_key(|(id, _)| *id);
        for (id, _) in &missing {
            let last = self.stamps.remove(id).unwrap_or_default();
            index(&mut self.local_queues, &last.object, false);
            *self.tombstones.renew(id, now + TOMBSTONE) = (last.version, None);
        }
        missing
    }

    pub(super) fn rebuild(&mut self) {
        self.stamps.iter().for_each(|(_, stamp)| index(&mut self.local_queues, &stamp.object, true));
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.tombstones.expire(now);
    }
}
