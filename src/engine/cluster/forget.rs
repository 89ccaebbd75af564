//! Decides when an object is forgotten.

use std::time::Duration;

use super::{Act, Cluster, Object, ObjectId, OwnerEvidence, Transition, objects::TOMBSTONE};
use crate::model::{Role, Time};

/// How long an object whose deletion might go unseen is kept after its last write.
const IDLE: Duration = Duration::from_secs(24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// Why an idle object whose deletion was not seen is given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Parting {
    /// It went in a `deletecollection`, or with its owner in records that were lost.
    Deleted,
    /// Its job is over, so it no longer matters whether it exists.
    Spent,
}

impl Cluster {
    /// Without a watch, a deletion can go unseen. Once an hour, this gives up the objects that would otherwise pile up.
    pub(super) fn sweep_idle_objects(&mut self) {
        if self.now < *self.next_idle_sweep {
            return;
        }
        *self.next_idle_sweep.get_mut() = self.now + SWEEP_EVERY;
        let mut parted: Vec<_> =
            self.objects.iter().filter_map(|(id, object)| Some((id, self.parting(id, object)?))).collect();
        parted.sort_unstable();
        for (id, parting) in parted {
            let told = self.transitions.len();
            self.infer_gone(id);
            if parting == Parting::Spent {
                // It may well exist, so no timeline is told that it went.
                self.transitions.truncate(told);
            }
        }
    }

    fn parting(&self, id: ObjectId, object: &Object) -> Option<Parting> {
        let is_watched = || self.coverage.of_kind(&object.kind).is_some_and(|coverage| coverage.feed.follows_list());
        if self.now.since(object.seen) < IDLE || !object.was_read() || object.is_gone() || is_watched() {
            return None;
        }
        if self.coverage.was_emptied(object) {
            return Some(Parting::Deleted);
        }
        let job = self.job_of(id);
        let has_quota = job.is_some_and(|job| self.workloads_of(job).any(|workload| workload.finished.is_none()));
        let tracked = job.and_then(|job| self.jobs.get(job));
        let is_over = !has_quota && tracked.is_none_or(|job| job.pods().live() == 0);
        match object.workload() {
            Some(workload) if workload.finished.is_some() => {
                (is_over && !object.is_deleted()).then_some(Parting::Spent)
            }
            Some(workload) => {
                let is_collected = workload.link == OwnerEvidence::Reference && !workload.orphaned;
                (is_collected && self.went_unseen_with(object, tracked?.workload_owner)).then_some(Parting::Deleted)
            }
            None if object.has_ended() => is_over.then_some(Parting::Spent),
            // An orphaned pod outlives its controller too, and must go on counting while it may use quota.
            None => (!has_quota && self.went_unseen_with(object, object.controller?)).then_some(Parting::Spent),
        }
    }

    /// Whether the garbage collector must have deleted an object after its owner, in records that were lost.
    fn went_unseen_with(&self, object: &Object, owner: ObjectId) -> bool {
        let deletion = self.objects.get(owner).and_then(|owner| owner.deletion.as_ref());
        let gone = deletion.filter(|deletion| !deletion.inferred).and_then(|deletion| deletion.gone);
        let is_lost = |gone: Time| gone > object.seen && self.coverage.sources().gap > Some(gone);
        !object.is_deleted() && gone.is_some_and(|gone| is_lost(gone) && self.now.since(gone) >= IDLE)
    }

    /// Until when an object that nothing points to is kept. `None` keeps it until its deletion is seen.
    fn kept_until(&self, object: &Object) -> Option<Time> {
        let matters = object.role() != Role::Owner
            || object.has_workload
            || object.queued
            || self.objects.kinds.get(&object.kind).is_some()
            || self.coverage.of_kind(&object.kind).is_some_and(|coverage| coverage.listed.is_some());
        match object.gone_at() {
            Some(gone) => Some(gone + TOMBSTONE),
            None if matters && object.was_read() => None,
            None if matters && object.was_seen() && object.deletion.is_none() => Some(object.seen + IDLE),
            None => Some(object.seen + TOMBSTONE),
        }
    }

    pub(super) fn forget_if_unneeded(&mut self, id: ObjectId) {
        let Some(object) = self.objects.get(id) else { return };
        let job = object.workload().and_then(|workload| workload.job);
        if object.references > 0 {
            // A Workload with no known owner stands in as its own job's owner. Each then keeps the other, so the
            // cycle is broken here.
            let expired = object.gone_at().is_some_and(|gone| gone + TOMBSTONE <= self.now);
            if let Some((job, object)) = job.filter(|_| expired).and_then(|job| Some((job, self.objects.get_mut(id)?)))
            {
                object.workload_mut().job = None;
                self.jobs.leave(job);
            }
            return;
        }
        match self.kept_until(object) {
            None => {}
            Some(until) if until > self.now => self.objects.reviews.set(until, id),
            Some(_) => {
                self.objects.remove(id);
                self.jobs.forget_object(id);
                if let Some(job) = job {
                    self.jobs.drop_workload(job, id);
                    self.jobs.leave(job);
                }
                self.transitions.push(Act::unwitnessed(self.now), Transition::Forgotten(id));
            }
        }
    }
}
