//! The Workloads, pods and suspended Jobs that come into a job and leave it.

use std::sync::Arc;

use super::Jobs;
use crate::{
    engine::cluster::{JobId, ObjectId, Objects, PodState, TrackedPod},
    model::{Amount, Sym, Time},
};

/// How many Finished Workloads that are being deleted a job lists.
const LISTED_DELETED: usize = 4;

/// Where and how a pod is counted.
#[derive(Clone, PartialEq)]
pub struct Counted {
    pub job: JobId,
    pub pod_set: Sym,
    pub state: PodState,
    pub idle_since: Option<Time>,
    pub devices: Option<Arc<[Amount]>>,
}

impl Counted {
    pub fn of(pod: &TrackedPod) -> Option<Self> {
        let (pod_set, devices) = (pod.pod_set.clone(), pod.devices.clone());
        Some(Self { job: pod.job?, pod_set, state: pod.state, idle_since: pod.idle_since, devices })
    }
}

impl Jobs {
    pub(in crate::engine::cluster) fn join(&mut self, id: JobId) {
        if let Some(job) = self.get_mut(id) {
            job.members += 1;
        }
    }

    pub(in crate::engine::cluster) fn leave(&mut self, id: JobId) {
        if let Some(job) = self.get_mut(id) {
            job.members = job.members.saturating_sub(1);
            self.touch(id);
        }
    }

    fn move_member(&mut self, old: Option<JobId>, new: Option<JobId>) {
        if old != new {
            new.into_iter().for_each(|job| self.join(job));
            old.into_iter().for_each(|job| self.leave(job));
        }
    }

    pub(in crate::engine::cluster) fn drop_workload(&mut self, id: JobId, workload: ObjectId) {
        self.unlisted.remove(&(id, workload));
        if self.get(id).is_some_and(|job| job.workloads.contains(&workload)) {
            self.rows.entry(&id).workloads.retain(|other| *other != workload);
            self.touch(id);
        }
    }

    /// Takes the Finished Workloads other than the newest off a job's list, so that they cost nothing. A few of those
    /// that are being deleted stay, since a finalizer may keep them, and the others take their places when they go.
    pub(in crate::engine::cluster) fn drop_finished_workloads(&mut self, objects: &Objects, id: JobId) {
        let Some(job) = self.get(id) else { return };
        let (mut spent, mut deleted) = (vec![], 0);
        if job.workloads.len() > 2 {
            let listed = || job.workloads.iter().filter_map(|id| objects.workload(*id));
            let newest = listed().max_by_key(|workload| workload.object.created).map(|workload| workload.id);
            for workload in listed().filter(|it| it.finished.is_some() && Some(it.id) != newest) {
                let is_deleted = workload.object.is_deleted();
                deleted += usize::from(is_deleted);
                spent.extend((!is_deleted || deleted > LISTED_DELETED).then_some((workload.id, is_deleted)));
            }
        }
        for (workload, is_deleted) in spent {
            self.drop_workload(id, workload);
            self.unlisted.set((id, workload), is_deleted);
        }
        let next = self.unlisted.under(&id).next().copied();
        if let Some(next) = next.filter(|_| deleted < LISTED_DELETED) {
            self.unlisted.remove(&(id, next));
            let workloads = &mut self.rows.entry(&id).workloads;
            if !workloads.contains(&next) {
                workloads.insert(0, next);
            }
        }
    }

    /// Moves a pod from the counts that it was in to those that it is in now.
    pub(in crate::engine::cluster) fn recount_pod(
        &mut self,
        objects: &Objects,
        pod: ObjectId,
        old: Option<&Counted>,
        new: Option<&Counted>,
    ) {
        if old != new {
            old.into_iter().for_each(|counted| self.count_pod(objects, pod, counted, -1));
            new.into_iter().for_each(|counted| self.count_pod(objects, pod, counted, 1));
            self.move_member(old.map(|counted| counted.job), new.map(|counted| counted.job));
        }
    }

    pub(super) fn count_pod(&mut self, objects: &Objects, pod: ObjectId, counted: &Counted, change: i32) {
        let id = self.resolve(counted.job);
        let Some(job) = self.get_mut(id) else { return };
        if counted.state.is_live() {
            job.pod_set_mut(&counted.pod_set).counts.add(counted.state, change);
        }
        if let Some(devices) = counted.devices.as_ref().filter(|_| counted.state.is_started()) {
            job.add_devices(devices, change.into());
        }
        let since = || counted.idle_since.or_else(|| objects.get(pod)?.created).unwrap_or_default();
        let entry = || (id, (since(), pod));
        if counted.state == PodState::Gated {
            self.gated_pods.set(entry(), change > 0);
        } else if counted.state.is_idle() {
            self.idle_pods.set(entry(), change > 0);
        }
        self.index_if_unattached(objects, id);
        self.touch(id);
    }

    /// Moves a suspended Job from the job that it was counted in to the one that it is counted in now.
    pub(in crate::engine::cluster) fn recount_suspended(
        &mut self,
        objects: &Objects,
        member: ObjectId,
        old: Option<JobId>,
        new: Option<JobId>,
    ) {
        let entry = (objects.get(member).and_then(|object| object.created).unwrap_or_default(), member);
        for (id, is_in) in [(old, false), (new, new != Some(JobId::owned_by(member)))] {
            if let Some(id) = id.map(|id| self.resolve(id)) {
                self.suspended_jobs.set((id, entry), is_in);
                self.touch(id);
            }
        }
        self.move_member(old, new);
    }
}
