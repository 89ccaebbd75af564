//! Owners, and the objects between them and their pods.

use super::Write;
use crate::{
    engine::{
        cluster::{Cluster, JobId, ObjectId, OwnerChange, TrackedOwner, Transition},
        undo::Shared,
    },
    model::{ActorClass, Detail, OwnerBody, Role, Time, Trait, Verb},
};

/// Updates the facts from a write. Gives whether someone other than Kueue changed the spec.
fn read(facts: &mut TrackedOwner, write: &Write<'_>, is_deleted: bool, bodies: &mut Shared<OwnerBody>) -> bool {
    let class = write.act.actor().map(|actor| actor.class);
    let by_outsider = class.is_some_and(|class| !matches!(class, ActorClass::Kueue | ActorClass::GarbageCollector));
    let outsider_updated = by_outsider && *write.verb == Verb::Update;
    let spec_edited = match (write.meta, write.detail, write.verb) {
        (Some(meta), Some(Detail::Owner(body)), _) => {
            let old_generation = facts.generation.replace(meta.generation as u32);
            let flipped = old_generation.is_some() && facts.body.suspended != body.suspended;
            facts.paused = body.suspended && (facts.paused || flipped && by_outsider);
            (facts.body, facts.replicas, facts.queue) = (bodies.share(body), body.replicas, meta.queue.clone());
            let has_new_spec = !write.created && !is_deleted && old_generation != facts.generation;
            // Without an actor, a change that comes with a suspension or a start is taken for Kueue's.
            has_new_spec && (outsider_updated || class.is_none() && old_generation.is_some() && !flipped)
        }
        (_, _, Verb::Scale { replicas }) => {
            facts.replicas = replicas.or(facts.replicas);
            true
        }
        // Without a body, any update may have changed the spec. A watch tells whether it did.
        (None, _, Verb::Update) => by_outsider && !write.watched,
        _ => false,
    };
    if spec_edited || outsider_updated && !is_deleted {
        facts.edited = facts.edited.max(Some(write.act.time));
    }
    if spec_edited {
        facts.spec_edited = facts.spec_edited.max(Some(write.act.time));
    }
    spec_edited
}

/// The one change that tells most about a write.
fn main_change(write: &Write<'_>, old: &TrackedOwner, new: &TrackedOwner, spec_edited: bool) -> Option<OwnerChange> {
    let (was, is) = (&old.body, &new.body);
    // Only kinds with replicas may change their queue after they start.
    let requeued = new.replicas.is_some() && !old.queue.is_empty() && old.queue != new.queue;
    let scaled = new.replicas.filter(|_| old.replicas.is_some() && old.replicas != new.replicas);
    Some(match write.deletion_step() {
        Some(step) => OwnerChange::Deletion(step),
        None if is.ended && !was.ended => OwnerChange::Ended(is.state.clone()),
        None if is.attempt_ended && !was.attempt_ended => OwnerChange::AttemptEnded(is.state.clone()),
        None if write.introduces() => OwnerChange::Created,
        None if requeued => OwnerChange::QueueChanged { from: old.queue.clone(), to: new.queue.clone() },
        None if is.suspended && !was.suspended => OwnerChange::Suspended,
        None if was.suspended && !is.suspended => OwnerChange::Resumed,
        None if (was.ended, was.attempt_ended) != (is.ended, is.attempt_ended) => OwnerChange::StartedAgain,
        None if let Some(replicas) = scaled => OwnerChange::Scaled(replicas),
        None if spec_edited => OwnerChange::Edited,
        None => return None,
    })
}

/// The flags that decide whether a claim holds. When one changes, the time of a new claim starts then.
fn judged(facts: &TrackedOwner) -> [bool; 9] {
    let OwnerBody { ended, attempt_ended, suspended, has_failed_pods, multikueue, elastic, rolling, .. } = *facts.body;
    [
        ended,
        attempt_ended,
        suspended,
        has_failed_pods,
        multikueue,
        elastic,
        rolling,
        facts.body.scales_to_zero,
        facts.paused,
    ]
}

impl Cluster {
    pub(super) fn apply_owner(&mut self, write: &Write<'_>) -> bool {
        let (id, act) = (write.id, write.act);
        let Some(object) = self.objects.get_mut(id) else { return false };
        let (is_deleted, created) = (object.is_deleted(), object.created);
        if let Some(Detail::Owner(body)) = write.detail.filter(|_| !is_deleted)
            && let Some(version) = body.facts.as_ref().and_then(|facts| facts.runs_kueue)
        {
            self.kueue.get_mut().note_deployment(&object.namespace, &object.name, version);
        }
        if let Some((deletion, meta)) = object.deletion.as_mut().zip(write.meta) {
            deletion.finalizers = meta.finalizers.as_slice().into();
        }
        let facts = object.owner_mut();
        let old = facts.clone();
        let spec_edited = read(facts, write, is_deleted, &mut self.owner_bodies);
        if old.is_resting() != facts.is_resting() {
            facts.rest_changed = Some(act.time);
        }
        let change = main_change(write, &old, facts, spec_edited);
        // Its count of pods is a witness, and in a log with gaps so is saying the same again.
        let testifies = old.body.facts != facts.body.facts || self.coverage.sources().gap.is_some();
        let concerns_jobs = change.is_some() || write.first || judged(&old) != judged(facts);

        self.count_if_suspended(id, act.time);
        if !act.is_witnessed() && write.meta.is_some() {
            self.note_listed_change(id, act.time);
        }
        if concerns_jobs {
            self.jobs.under(id).into_iter().for_each(|job| self.jobs.note_change(job, act.time));
        } else if testifies && self.objects.get(id).is_some_and(|owner| owner.has_workload) {
            self.jobs.touch(JobId::owned_by(id));
        }
        let Some(change) = change else { return false };
        let act = if matches!(change, OwnerChange::Created) { act.dated(created) } else { act };
        self.transitions.push(act, Transition::Owner { id, change });
        true
    }

    /// Notes when a listed object last changed. What a list shows of its owners has lasted no longer than that.
    fn note_listed_change(&mut self, id: ObjectId, at: Time) {
        let owners = self.objects.lineage(id).filter(|(_, object)| object.role() == Role::Owner).map(|(id, _)| id);
        for owner in owners.collect::<Vec<_>>() {
            if let Some(facts) = self.objects.get_mut(owner).map(|object| object.owner_mut()) {
                facts.listed_change = facts.listed_change.max(at);
            }
            self.jobs.under(owner).into_iter().for_each(|job| self.jobs.note_change(job, at));
        }
    }

    /// Counts a suspended Job, or a suspended owner of another kind, in the tracked job whose Workload could resume it.
    fn count_if_suspended(&mut self, id: ObjectId, at: Time) {
        let Some((object, facts)) = self.objects.get(id).and_then(|object| Some((object, object.owner()?))) else {
            return;
        };
        let waits = facts.body.suspended && object.is_current() && !object.has_ended() && !object.is_deleted();
        let on_its_own = object.controller.is_none() && object.queued;
        let is_resumed_by_kueue = self.objects.kinds().get(&object.kind).is_some_and(|kind| {
            let is_kueues = !kind.has(Trait::CannotSuspend) && !kind.has(Trait::WritesOwnWorkload);
            kind.has(Trait::BatchJob) || is_kueues && on_its_own && !facts.paused
        });
        let (old, waits) = (facts.suspended_in, waits && is_resumed_by_kueue);
        if waits == old.is_some() {
            return;
        }
        // A person who deletes the Job has removed it. A controller that does has given up on it.
        let by_controller = object.deleter().map_or(object.controller.is_some(), |by| by.class != ActorClass::User);
        // Kueue may suspend a helper just after its first pod was created, which then never runs.
        let has_run = facts.body.facts.as_ref().is_some_and(|facts| facts.started && facts.helper.is_none());
        let died = object.is_deleted() && by_controller && !has_run;
        let new = waits.then(|| match on_its_own {
            true => self.jobs.own_job(&mut self.objects, id),
            false => self.jobs.job_under(&mut self.objects, id, None),
        });
        if let Some(object) = self.objects.get_mut(id) {
            object.owner_mut().suspended_in = new;
        }
        if let Some(job) = old.map(|job| self.jobs.resolve(job)).and_then(|job| self.jobs.get_mut(job)) {
            job.history.job_died_suspended = died;
        }
        self.jobs.recount_suspended(&self.objects, id, old, new);
        new.or(old).into_iter().for_each(|job| self.jobs.note_change(job, at));
    }
}
