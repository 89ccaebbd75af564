//! The tracked jobs, and the indexes that lead to them.

mod attach;
mod members;

use std::time::Duration;

use smallvec::SmallVec;

pub(super) use self::members::Counted;
use super::{JobId, NameId, ObjectId, Objects, Shape, TrackedJob};
use crate::{
    engine::undo::{Cell, Set, Table, tables},
    model::{Sym, Time},
};

/// A round judges this many jobs at a time, with this pause in between.
const JOBS_AT_A_TIME: usize = 2048;
const ROUND_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Jobs {
    rows: Table<JobId, TrackedJob>,
    /// Each job under the objects in its `depends_on`.
    dependents: Set<(ObjectId, JobId)>,
    /// Each unattached job under the Workload that its pods name.
    by_named_workload: Set<(NameId, JobId)>,
    /// Each job's gated pods, oldest first.
    gated_pods: Set<(JobId, (Time, ObjectId))>,
    /// Each job's pods that are past their gates and do not work, by since when.
    idle_pods: Set<(JobId, (Time, ObjectId))>,
    /// Each job's suspended Jobs, oldest first. The job's own owner is left out, to save an entry for each that waits.
    suspended_jobs: Set<(JobId, (Time, ObjectId))>,
    /// Each namespace's unattached jobs that have live pods.
    unattached: Set<(Sym, JobId)>,
    /// Each job's Finished Workloads that a finalizer keeps, beyond the few that it lists.
    unlisted: Set<(JobId, ObjectId)>,
    /// The jobs that are due to be judged.
    touched: Vec<JobId>,
    /// When the round over all jobs goes on, and the last job that it has reached.
    round: Cell<Option<(Time, JobId)>>,
}

tables!(Jobs { stored { "jobs" rows, "job-round" round } derived { dependents, by_named_workload, gated_pods, idle_pods, suspended_jobs, unattached, unlisted } });

impl Jobs {
    pub fn get(&self, id: JobId) -> Option<&TrackedJob> {
        self.rows.get(&id)
    }

    /// The jobs come in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (JobId, &TrackedJob)> {
        self.rows.iter().map(|(id, job)| (*id, job))
    }

    /// The job that `id` is now part of.
    pub fn resolve(&self, mut id: JobId) -> JobId {
        while let Some(next) = self.get(id).and_then(|job| job.merged_into) {
            id = next;
        }
        id
    }

    /// The jobs whose verdict an owner's state can change.
    pub fn under(&self, owner: ObjectId) -> SmallVec<[JobId; 2]> {
        let own = [JobId::owned_by(owner), JobId::unattached(owner)].into_iter().filter(|id| self.rows.contains(id));
        own.chain(self.dependents.under(&owner).copied()).collect()
    }

    /// The job's gated pods with their creation times, oldest first.
    pub fn gated_pods(&self, id: JobId) -> impl Iterator<Item = (Time, ObjectId)> {
        self.gated_pods.under(&id).copied()
    }

    /// The job's pods that are past their gates and do not work, with the time since when. The longest idle come first.
    pub fn idle_pods(&self, id: JobId) -> impl Iterator<Item = (Time, ObjectId)> {
        self.idle_pods.under(&id).copied()
    }

    pub fn oldest_suspended_job(&self, objects: &Objects, id: JobId) -> Option<ObjectId> {
        let own = objects.get(id.owner()).filter(|own| own.is_owner_that(|own| own.suspended_in == Some(id)));
        let own = own.map(|own| (own.created.unwrap_or_default(), id.owner()));
        self.suspended_jobs.under(&id).next().copied().into_iter().chain(own).min().map(|(_, job)| job)
    }

    /// The namespace's unattached jobs that have live pods.
    pub fn unattached_in(&self, namespace: &Sym) -> impl Iterator<Item = &TrackedJob> {
        self.unattached.under(namespace).filter_map(|id| self.get(*id))
    }

    pub(super) fn get_mut(&mut self, id: JobId) -> Option<&mut TrackedJob> {
        self.rows.get_mut(&id)
    }

    /// Has the job judged again.
    pub(super) fn touch(&mut self, id: JobId) {
        if !self.touched.iter().rev().take(4).any(|recent| *recent == id) {
            self.touched.push(id);
        }
    }

    pub(super) fn touch_all(&mut self) {
        self.touched = self.rows.iter().map(|(id, _)| *id).collect();
        self.touched.sort_unstable();
    }

    /// Has the next of the jobs that follow `after` judged again. Judging all at once would hold up a large cluster's records.
    pub(super) fn advance_round(&mut self, now: Time, after: Option<JobId>) {
        let mut jobs: Vec<_> = self.rows.iter().map(|(id, _)| *id).filter(|id| Some(*id) > after).collect();
        let last = (jobs.len() > JOBS_AT_A_TIME).then(|| *jobs.select_nth_unstable(JOBS_AT_A_TIME - 1).1);
        *self.round.get_mut() = last.map(|last| (now + ROUND_PAUSE, last));
        jobs.truncate(JOBS_AT_A_TIME);
        jobs.sort_unstable();
        self.touched.extend(jobs);
    }

    /// When the round goes on, and after which job.
    pub(super) fn round(&self) -> Option<(Time, JobId)> {
        *self.round
    }

    pub(super) fn take_touched(&mut self, into: &mut Vec<JobId>) {
        into.append(&mut self.touched);
        self.touched.shrink_to(64);
    }

    /// Notes that something that the rules read has changed, and when.
    pub(super) fn note_change(&mut self, id: JobId, at: Time) {
        let id = self.resolve(id);
        if let Some(job) = self.get_mut(id) {
            job.changed = job.changed.max(at);
            self.touch(id);
        }
    }

    /// Removes a job that has no members.
    pub(super) fn remove(&mut self, objects: &mut Objects, id: JobId) {
        self.end_dependencies(id);
        let Some(job) = self.rows.remove(&id) else { return };
        objects.release(job.workload_owner);
        if let Some(target) = job.merged_into {
            self.leave(target);
        }
    }

    /// Lists an unattached job under its namespace for as long as it has live pods.
    fn index_if_unattached(&mut self, objects: &Objects, id: JobId) {
        let Some(job) = self.get(id).filter(|job| job.shape == Shape::Unattached) else { return };
        let namespace = objects.get(job.workload_owner).map(|object| object.namespace.clone()).unwrap_or_default();
        self.unattached.set((namespace, id), job.pods().live() > 0);
    }

    /// Builds the pod counts and the indexes from the loaded rows.
    pub(super) fn rebuild(&mut self, objects: &Objects) {
        for (id, job) in self.rows.iter() {
            job.depends_on.iter().for_each(|object| self.dependents.insert((*object, *id)));
            job.named_workload.into_iter().for_each(|name| self.by_named_workload.insert((name, *id)));
        }
        for (id, object) in objects.iter() {
            if let Some(counted) = object.pod().and_then(Counted::of) {
                self.count_pod(objects, id, &counted, 1);
            }
            if let Some(job) = object.workload().filter(|it| it.finished.is_some()).and_then(|it| it.job)
                && object.is_deleted()
                && !object.is_gone()
                && self.get(job).is_some_and(|job| !job.workloads.contains(&id))
            {
                self.unlisted.insert((job, id));
            }
            if let Some(job) = object.owner().and_then(|owner| owner.suspended_in).filter(|job| job.owner() != id) {
                self.suspended_jobs.insert((self.resolve(job), (object.created.unwrap_or_default(), id)));
            }
        }
        self.touched.clear();
    }
}
