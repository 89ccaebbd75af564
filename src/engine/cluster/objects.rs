//! The remembered objects: which one a name means, and who owns whom.

use std::time::Duration;

use super::{Background, MOMENT, NameId, Object, ObjectId, REACTION, Sighting, Workload};
use crate::{
    engine::undo::{Shared, Table, Timers, tables},
    model::{ActorClass, Id, Kind, ObjectRef, OwnerLink, OwnerTable, Role, Sym, Time, Trait},
};

/// How long a deleted object is remembered, so that its late versions are known for what they are.
pub(super) const TOMBSTONE: Duration = Duration::from_secs(30 * 60);
/// Owner references are followed no further than this.
const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub struct Objects {
    rows: Table<ObjectId, Object>,
    /// The present bearer of each name that several objects have had.
    bearers: Table<NameId, ObjectId>,
    /// When to see whether an object can be forgotten.
    pub(super) reviews: Timers<ObjectId>,
    backgrounds: Shared<Background>,
    pub(super) kinds: OwnerTable,
    pub(super) now: Time,
}

tables!(Objects { stored { "objects" rows, "name-bearers" bearers, "object-reviews" reviews } });

impl Objects {
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.rows.get(&id)
    }

    pub fn workload(&self, id: ObjectId) -> Option<Workload<'_>> {
        let object = self.get(id)?;
        Some(Workload { id, object, facts: object.workload()? })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The objects come in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        self.rows.iter().map(|(id, object)| (*id, object))
    }

    pub fn kinds(&self) -> &OwnerTable {
        &self.kinds
    }

    /// Whether the owner table gives the object's kind this trait.
    pub fn has_trait(&self, object: &Object, wanted: Trait) -> bool {
        self.kinds.has(&object.kind, wanted)
    }

    /// The object that has this name now, or had it last.
    pub(super) fn bearer(&self, name: NameId) -> Option<(ObjectId, &Object)> {
        let id = self.bearers.get(&name).copied().unwrap_or(ObjectId::first(name));
        Some((id, self.get(id)?))
    }

    /// The object with this name and UID. If either its UID or the one asked for is unknown, the name decides.
    pub fn find(&self, name: NameId, uid: Option<&Id>) -> Option<ObjectId> {
        let bearer = self.bearer(name);
        let Some(uid) = uid else { return bearer.map(|(id, _)| id) };
        let has_uid = |id: &ObjectId| self.get(*id).is_some_and(|object| object.uid.as_ref() == Some(uid));
        match bearer {
            Some((id, object)) if object.uid.as_ref() == Some(uid) => Some(id),
            _ => [ObjectId::later(name, uid), ObjectId::first(name)]
                .into_iter()
                .find(has_uid)
                .or(bearer.filter(|(_, object)| object.uid.is_none()).map(|(id, _)| id)),
        }
    }

    pub fn find_object(&self, object: &ObjectRef) -> Option<ObjectId> {
        self.find(NameId::of(object), object.uid.as_ref())
    }

    /// The object, its controller, and so on up.
    pub fn lineage(&self, id: ObjectId) -> impl Iterator<Item = (ObjectId, &Object)> {
        let get = |id: ObjectId| Some((id, self.get(id)?));
        std::iter::successors(get(id), move |(_, object)| get(object.controller?)).take(MAX_DEPTH)
    }

    /// What the user submitted. A pod's controller counts whatever its kind. Above that, only kinds in the owner table
    /// do, so that a CronJob's Jobs stay apart.
    pub fn owner_of(&self, id: ObjectId) -> ObjectId {
        let (mut owner, mut any_kind_counts) = (id, true);
        for (ancestor, object) in self.lineage(id) {
            if !any_kind_counts && self.kinds.get(&object.kind).is_none() {
                break;
            }
            (owner, any_kind_counts) = (ancestor, object.role() == Role::Pod);
        }
        owner
    }

    /// The nearest of the object and its ancestors that has a Workload of its own.
    pub fn nearest_with_workload(&self, id: ObjectId) -> Option<ObjectId> {
        self.lineage(id).find(|(_, object)| object.has_workload).map(|(id, _)| id)
    }

    /// The name of the first of these pods, if all of them are gone.
    pub fn first_if_all_gone(&self, pods: &[ObjectId]) -> Option<Sym> {
        let gone = |id: &ObjectId| self.get(*id).filter(|pod| pod.is_gone());
        let first = gone(pods.first()?)?;
        pods.iter().all(|id| gone(id).is_some()).then(|| first.name.clone())
    }

    /// The vanished pod for whose sake the garbage collector deleted this Workload.
    pub fn collected_for(&self, workload: Workload<'_>) -> Option<Sym> {
        let deletion = workload.object.deletion.as_ref()?;
        deletion.by.as_ref().filter(|by| by.class == ActorClass::GarbageCollector)?;
        let lately =
            workload.vanished_pod.as_deref().cloned().filter(|(_, seen)| deletion.requested.since(*seen) <= REACTION);
        self.first_if_all_gone(&workload.owning_pods).or(lately.map(|(pod, _)| pod))
    }

    pub(super) fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.rows.get_mut(&id)
    }

    pub(super) fn edit_background(&mut self, id: ObjectId, edit: impl FnOnce(&mut Background)) {
        let Some(mut background) = self.get(id).map(|object| Background::clone(object)) else { return };
        edit(&mut background);
        let background = self.backgrounds.share(&background);
        self.get_mut(id).into_iter().for_each(|object| object.background = background.clone());
    }

    pub(super) fn add(&mut self, object: &ObjectRef, seen: Time) -> ObjectId {
        let name = NameId::of(object);
        let mut id = match (self.bearer(name), &object.uid) {
            (None, _) => ObjectId::first(name),
            (Some(_), Some(uid)) => ObjectId::later(name, uid),
            (Some(_), None) => ObjectId::first(name).varied(self.now.micros() as u64),
        };
        while self.rows.contains(&id) {
            id = id.varied(0);
        }
        let ObjectRef { kind, namespace, name, uid } = object.clone();
        let background = self.backgrounds.share(&Background { kind, namespace, ..Background::default() });
        self.rows.insert(id, Object { background, name, uid, seen, ..Object::default() });
        id
    }

    /// Makes sure that a plain pod group has an object to stand in for it.
    pub(super) fn add_pod_group(&mut self, id: ObjectId, namespace: &Sym, name: &Sym) {
        if !self.rows.contains(&id) {
            let background = self.backgrounds.share(&Background {
                kind: Kind::pod(),
                namespace: namespace.clone(),
                ..Background::default()
            });
            self.rows.insert(
                id,
                Object { background, name: name.clone(), sighting: Sighting::PodGroup, ..Object::default() },
            );
        }
    }

    pub(super) fn give_name_to(&mut self, name: NameId, id: ObjectId) {
        self.bearers.insert(name, id);
    }

    /// Learns the UID, and the kind's proper name, of an object that was known by less.
    pub(super) fn complete(&mut self, id: ObjectId, known: &ObjectRef) {
        let names_kind = known.kind.name() != known.kind.resource();
        let lacks = |object: &Object| {
            names_kind && object.kind.name() == object.kind.resource() || object.uid.is_none() && known.uid.is_some()
        };
        if self.get(id).is_some_and(lacks)
            && let Some(object) = self.get_mut(id)
        {
            object.uid = object.uid.take().or_else(|| known.uid.clone());
            if names_kind {
                self.edit_background(id, |background| background.kind = known.kind.clone());
            }
        }
    }

    /// The object that a reference means. If it is unknown, it is made up from the reference, as last seen at `seen`.
    pub(super) fn refer(&mut self, namespace: &Sym, link: &OwnerLink, seen: Time) -> ObjectId {
        let OwnerLink { kind, name, uid, .. } = link.clone();
        let object = ObjectRef { kind, namespace: namespace.clone(), name, uid };
        let name = NameId::of(&object);
        if let Some(id) = self.find(name, object.uid.as_ref()) {
            self.complete(id, &object);
            return id;
        }
        let is_vacant = self.bearer(name).is_some_and(|(_, bearer)| bearer.is_gone());
        let id = self.add(&object, seen);
        if is_vacant {
            self.give_name_to(name, id);
        }
        self.review_after(TOMBSTONE, id);
        id
    }

    pub(super) fn review_after(&mut self, delay: Duration, id: ObjectId) {
        self.reviews.set(self.now + delay, id);
    }

    /// Notes that something points to the object, which keeps it from being forgotten.
    pub(super) fn retain(&mut self, id: ObjectId) {
        if let Some(object) = self.get_mut(id) {
            object.references += 1;
        }
    }

    pub(super) fn release(&mut self, id: ObjectId) {
        let Some(object) = self.get_mut(id) else { return };
        object.references = object.references.saturating_sub(1);
        if object.references == 0 && (object.is_gone() || !object.was_read()) {
            self.review_after(MOMENT, id);
        }
    }

    /// Gives the object another controller, unless that would make a cycle. Gives whether anything changed.
    pub(super) fn set_controller(&mut self, id: ObjectId, controller: ObjectId) -> bool {
        let old = self.get(id).and_then(|object| object.controller);
        if old == Some(controller) || self.lineage(controller).any(|(ancestor, _)| ancestor == id) {
            return false;
        }
        self.retain(controller);
        if let Some(object) = self.get_mut(id) {
            object.controller = Some(controller);
        }
        if let Some(old) = old {
            self.release(old);
        }
        true
    }

    pub(super) fn remove(&mut self, id: ObjectId) -> Option<Object> {
        let object = self.rows.remove(&id)?;
        let name = NameId::new(&object.kind, &object.namespace, &object.name);
        if self.bearers.get(&name) == Some(&id) {
            self.bearers.remove(&name);
        }
        if let Some(controller) = object.controller {
            self.release(controller);
        }
        Some(object)
    }
}
