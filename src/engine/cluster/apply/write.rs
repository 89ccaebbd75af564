//! What all kinds share: versions, creation and deletion.

use std::time::Duration;

use super::meta_of;
use crate::{
    engine::cluster::{
        Act, Cluster, Deletion, DeletionStep, MOMENT, Object, ObjectId, SILENCE, Sighting, quota::Booking,
    },
    model::{Change, Detail, Meta, Origin, Phase, Role, Time, Verb},
};

/// A deletion is put down to a bodiless delete for this long after it.
pub(super) const ATTRIBUTION: Duration = Duration::from_secs(60);

/// A write as the code for its kind gets it. What all kinds share is in the object already.
pub(super) struct Write<'a> {
    pub id: ObjectId,
    pub act: Act<'a>,
    pub verb: &'a Verb,
    /// The body, unless it is older than what is known.
    pub meta: Option<&'a Meta>,
    pub detail: Option<&'a Detail>,
    /// It is the first record about the object.
    pub first: bool,
    /// It shows the object being created.
    pub created: bool,
    /// It is the first sign of a request to delete the object.
    pub deletion_asked: bool,
    /// It is the first to make the deletion certain.
    pub deleted: bool,
    /// It is the first to show that the object is gone.
    pub gone: bool,
    /// It names the deleter of an object whose deletion was known.
    pub deleter_named: bool,
    /// A watch reports this kind, so a record without a body adds only its actor.
    pub watched: bool,
}

impl Write<'_> {
    /// Whether it shows the creation, or is a list's first sight of the object.
    pub fn introduces(&self) -> bool {
        self.created || self.first && !self.act.is_witnessed()
    }

    pub fn deletion_step(&self) -> Option<DeletionStep> {
        match (self.deleted, self.gone) {
            (_, true) if !self.act.is_witnessed() => Some(DeletionStep::FoundGone),
            (true, true) => Some(DeletionStep::Deleted),
            (true, false) => Some(DeletionStep::Requested),
            (false, true) => Some(DeletionStep::Removed),
            (false, false) => (self.deletion_asked && !self.watched).then_some(DeletionStep::Requested),
        }
    }
}

/// How far a record says that a deletion has come.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// A delete was accepted, but it may have been a dry run.
    Perhaps,
    Deleting,
    Gone,
}

fn deletion_progress(object: &Object, change: &Change, watched: bool) -> Option<Progress> {
    let gone_unless = |is_kept: bool| Some(if is_kept { Progress::Deleting } else { Progress::Gone });
    match (&change.verb, meta_of(change)) {
        // At Metadata level a dry run can look the same, so where there is a watch, it has the last word.
        (Verb::Remove, _) if watched && matches!(change.origin, Origin::Audit { .. }) => Some(Progress::Perhaps),
        (Verb::Remove, _) => Some(Progress::Gone),
        (_, Some(meta)) if meta.deletion.is_some() => {
            gone_unless(!meta.finalizers.is_empty() || object.role() == Role::Pod && meta.grace_seconds > 0)
        }
        // The items that a `deletecollection` returns are as they were before it.
        (Verb::Delete, Some(meta)) => {
            let runs = object.pod().is_some_and(|pod| pod.phase == Phase::Running && pod.gates.is_empty());
            gone_unless(!meta.finalizers.is_empty() || runs)
        }
        (Verb::Delete, None) => Some(Progress::Perhaps),
        _ => None,
    }
}

/// Whether a record shows an object alive that was taken for deleted.
fn disproves_deletion(object: &Object, change: &Change, now: Time) -> bool {
    let (Some(deletion), Some(meta)) = (&object.deletion, meta_of(change)) else { return false };
    let is_alive = meta.deletion.is_none() && !matches!(change.verb, Verb::Delete | Verb::Remove);
    let is_newer = meta.version.is_some_and(|version| version > object.version);
    // A write that raced with the deletion can be logged just after it.
    let is_long_after = deletion.gone.is_some_and(|gone| now.since(gone) > MOMENT);
    is_alive && if deletion.inferred { is_newer || change.origin == Origin::List } else { is_newer && is_long_after }
}

/// Notes a deletion's progress. Gives whether it is the first sign of the request, and whether it names the deleter.
fn note_deletion(object: &mut Object, change: &Change, act: Act<'_>, progress: Progress, now: Time) -> (bool, bool) {
    let deleter = act.actor().filter(|_| matches!(change.verb, Verb::Delete | Verb::Remove));
    let had_none = object.deletion.is_none();
    let deletion = object.deletion.get_or_insert_default();
    let is_recent = now.since(deletion.requested) <= ATTRIBUTION;
    // An uncertain delete that nothing followed was a dry run, and this is another request.
    let is_new = had_none || !deletion.certain && (deleter.is_some() || !is_recent);
    let names_deleter = !is_new && deletion.by.is_none() && deleter.is_some() && is_recent;
    if is_new {
        let asked =
            meta_of(change).and_then(|meta| Some(meta.deletion? - Duration::from_secs(meta.grace_seconds.into())));
        **deletion = Deletion { requested: act.dated(asked).time, ..Deletion::default() };
    }
    if is_new || names_deleter {
        deletion.by = deleter.cloned();
    }
    deletion.certain |= progress != Progress::Perhaps;
    if progress == Progress::Gone {
        deletion.gone.get_or_insert(now);
    }
    (is_new, names_deleter)
}

impl Cluster {
    /// Updates what all objects have. Versions give the order: an older body never replaces a newer one.
    pub(super) fn apply_metadata<'a>(&mut self, id: ObjectId, change: &'a Change, act: Act<'a>) -> Option<Write<'a>> {
        let (watched, now) = (self.coverage.is_watched(&change.object.kind), self.now);
        let object = self.objects.get_mut(id)?;
        if disproves_deletion(object, change, now) {
            object.deletion = None;
        }
        let version = meta_of(change).and_then(|meta| meta.version);
        let is_current = !object.is_gone() && version.is_none_or(|version| version >= object.version);
        let is_inverted = !is_current && !object.is_gone() && act.time.since(object.seen) > SILENCE;
        if is_inverted && act.actor().is_some() {
            self.coverage.note_inversion(&change.object.kind);
        }
        let body = change.body.as_ref().filter(|_| is_current);
        let meta = body.and_then(|body| body.meta.as_ref());
        let first = !object.was_seen();
        let created = change.verb == Verb::Create && first;
        object.seen = now;
        let creator = act.actor().filter(|_| change.verb == Verb::Create).map(|actor| &actor.name);
        let team = meta.map(|meta| &meta.team).filter(|team| **team != object.team);
        object.creation_audited |= creator.is_some();
        if first {
            object.sighting = Sighting::Named;
            object.created = if created { Some(act.time) } else { meta_of(change).and_then(|meta| meta.created) };
        }
        if let Some(meta) = meta {
            object.version = meta.version.unwrap_or(object.version);
            object.queued = !meta.queue.is_empty();
            if body.is_some_and(|body| body.detail != Detail::Unchanged) {
                if !object.was_read() {
                    object.created = object.created.or(meta.created);
                }
                object.sighting = Sighting::Current;
            }
        }
        let is_blind = change.body.is_none() && !watched;
        if is_blind && object.is_current() && matches!(change.verb, Verb::Update | Verb::Status | Verb::Delete) {
            object.sighting = Sighting::Outdated;
        }

        let (was_deleted, was_gone) = (object.is_deleted(), object.is_gone());
        let progress = deletion_progress(object, change, watched);
        let noted = progress.map(|progress| note_deletion(object, change, act, progress, now));
        let (deletion_asked, deleter_named) = noted.unwrap_or_default();
        let (deleted, gone) = (object.is_deleted() && !was_deleted, object.is_gone() && !was_gone);
        if creator.or(team).is_some() {
            self.objects.edit_background(id, |background| {
                background.creator = creator.unwrap_or(&background.creator).clone();
                background.team = team.unwrap_or(&background.team).clone();
            });
        }
        Some(Write {
            id,
            act,
            verb: &change.verb,
            meta,
            detail: body.map(|body| &body.detail),
            first,
            created,
            deletion_asked,
            deleted,
            gone,
            deleter_named,
            watched,
        })
    }

    /// Ends an object that a list did not have, or whose name another has taken.
    pub(in crate::engine::cluster) fn infer_gone(&mut self, id: ObjectId) {
        let now = self.now;
        let Some(object) = self.objects.get_mut(id).filter(|object| !object.is_gone()) else { return };
        let (role, booked, was_deleted) = (object.role(), Booking::of(object), object.is_deleted());
        // An object whose body was never seen says nothing about when things changed.
        let time = if object.was_read() { now } else { object.seen };
        let inferred = || Box::new(Deletion { requested: time, inferred: true, ..Deletion::default() });
        let deletion = object.deletion.get_or_insert_with(inferred);
        (deletion.certain, deletion.gone) = (true, Some(now));
        let write = Write {
            id,
            act: Act::unwitnessed(time),
            verb: &Verb::Remove,
            meta: None,
            detail: None,
            first: false,
            created: false,
            deletion_asked: false,
            deleted: !was_deleted,
            gone: true,
            deleter_named: false,
            watched: false,
        };
        self.apply_by_role(role, &write, &booked);
    }
}
