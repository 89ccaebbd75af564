//! Works out which object a record or a reference is about, when names come back and UIDs may be missing.

use super::meta_of;
use crate::{
    engine::cluster::{Cluster, MOMENT, NameId, ObjectId, objects::TOMBSTONE},
    model::{Change, Origin, OwnerLink, Role, Sym, Time, Verb},
};

impl Cluster {
    pub(super) fn has_room(&self) -> bool {
        self.objects.len() < self.max_objects
    }

    /// The object that another refers to, made up from the reference if need be.
    pub(super) fn refer(&mut self, namespace: &Sym, link: &OwnerLink) -> ObjectId {
        // A reference in a list does not show that its target still exists.
        let seen = if self.coverage.is_listing() { Time::MIN } else { self.now };
        self.objects.refer(namespace, link, seen)
    }

    /// The object that a change is about. A new object ends the one that had its name.
    pub(super) fn identify(&mut self, name: NameId, change: &Change) -> Option<ObjectId> {
        let object = &change.object;
        let found = self.objects.find(name, object.uid.as_ref()).filter(|id| !self.is_about_a_successor(*id, change));
        if found.is_none() && !self.has_room() {
            self.coverage.note_overflow();
            return None;
        }
        let version = meta_of(change).and_then(|meta| meta.version);
        let bearer = self.objects.bearer(name);
        let predecessor = bearer.filter(|(_, bearer)| version.is_none_or(|version| version >= bearer.version));
        let predecessor = predecessor.map(|(id, _)| id);
        let id = found.unwrap_or_else(|| self.objects.add(object, self.now));
        self.objects.complete(id, object);
        if self.objects.get(id)?.was_seen() {
            return Some(id);
        }
        if let Some(predecessor) = predecessor.filter(|other| *other != id && change.verb != Verb::Remove) {
            self.objects.give_name_to(name, id);
            self.infer_gone(predecessor);
        }
        let is_foreign = object.kind.role() == Role::Owner && self.objects.kinds.get(&object.kind).is_none();
        if found.is_none() && (change.body.is_none() || is_foreign) {
            self.objects.review_after(TOMBSTONE, id);
        }
        Some(id)
    }

    /// Whether a change that matches an object by name alone is about a later object of that name.
    fn is_about_a_successor(&self, id: ObjectId, change: &Change) -> bool {
        let Some(object) = self.objects.get(id) else { return true };
        if object.uid.is_some() && change.object.uid.is_some() {
            return false;
        }
        match (&change.verb, &change.origin) {
            // The watch has shown this creation already, with its UID.
            (Verb::Create, Origin::Audit { .. }) if !object.is_gone() && self.coverage.is_watched(&object.kind) => {
                false
            }
            (Verb::Create, Origin::Audit { .. }) => {
                let existed_before =
                    self.now.since(object.seen) > MOMENT && (object.was_seen() || object.uid.is_some());
                object.deletion.is_some() || object.creation_audited || existed_before
            }
            (Verb::Remove, _) | (_, Origin::Audit { .. }) => false,
            (_, Origin::Watch | Origin::List) => object.is_gone(),
        }
    }

    /// Follows an object's controller reference, or its only reference.
    pub(super) fn follow_controller(&mut self, id: ObjectId, owners: &[OwnerLink]) {
        let link = owners.iter().find(|link| link.controller).or(owners.first().filter(|_| owners.len() == 1));
        let Some((link, object)) = link.zip(self.objects.get(id)) else { return };
        let old = object.controller.and_then(|old| self.objects.get(old));
        if old.is_some_and(|old| old.uid.is_some() && old.uid == link.uid) {
            return;
        }
        let controller = self.refer(&object.namespace.clone(), link);
        if self.objects.set_controller(id, controller) {
            self.jobs.attach_under(&mut self.objects, id);
        }
    }
}
