//! Pods: which job each belongs to, the state that it is counted in, and what it adds to its job's history.

use std::time::Duration;

use super::Write;
use crate::{
    engine::cluster::{
        Cluster, JobId, KUEUE_GATES, NameId, Object, ObjectId, PodChange, PodState, TrackedPod, Transition,
        jobs::Counted,
    },
    model::{ActorClass, Detail, Kind, Phase, PodBody, Trait},
};

/// Kubernetes' default `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

impl Cluster {
    fn find_job_of_pod(&mut self, id: ObjectId, body: &PodBody) -> Option<JobId> {
        let object = self.objects.get(id)?;
        let (namespace, controller) = (object.namespace.clone(), object.controller);
        if body.managed && !body.group.is_empty() {
            let owner = controller.map(|_| self.objects.owner_of(id));
            let job = self.jobs.group_job(&mut self.objects, (&namespace, &body.group), owner, false);
            self.jobs.get_mut(job)?.group_size = body.group_size;
            return Some(job);
        }
        if body.managed || object.has_workload {
            return Some(self.jobs.own_job(&mut self.objects, id));
        }
        let named_workload = body.workload.non_empty().map(|name| NameId::new(&Kind::workload(), &namespace, &name));
        Some(self.jobs.job_under(&mut self.objects, controller.unwrap_or(id), named_workload))
    }

    /// If the object is a pod, counts it in the job of a Workload that has turned out to be its own.
    pub(super) fn move_pod(&mut self, id: ObjectId, job: JobId) {
        let old = self.objects.get(id).and_then(Object::pod).and_then(Counted::of);
        if let Some(old) = old.filter(|old| old.job != job)
            && let Some(object) = self.objects.get_mut(id)
        {
            object.pod_mut().job = Some(job);
            self.jobs.recount_pod(&self.objects, id, Some(&old), Some(&Counted { job, ..old.clone() }));
        }
    }

    pub(super) fn apply_pod(&mut self, write: &Write<'_>) -> bool {
        let id = write.id;
        let Some(object) = self.objects.get_mut(id) else { return false };
        let pod = object.pod_mut();
        let old = pod.clone();
        let mut job = old.job;
        match write.detail {
            Some(Detail::Pod(body)) => {
                (pod.phase, pod.gates, pod.pod_set) = (body.phase, body.gates, body.pod_set.clone());
                (pod.managed, pod.redis_cleanup) = (body.managed, body.redis_cleanup);
                // Kueue 0.19 names a StatefulSet pod's group only after the pod is created.
                let joins_group =
                    !body.group.is_empty() && job != Some(JobId::of_group(&object.namespace, &body.group));
                if job.is_none() || body.managed && (joins_group || !old.managed) {
                    job = self.find_job_of_pod(id, body);
                }
            }
            Some(Detail::PodStatusPatch(Some(phase), _)) if !write.watched => pod.phase = *phase,
            _ => {}
        }
        let Some(job) = job else {
            // Its body was never seen, but it may have a Workload of its own.
            if write.gone {
                self.jobs.note_change(JobId::owned_by(id), write.act.time);
            }
            return false;
        };
        let Some(object) = self.objects.get_mut(id) else { return false };
        let (state, is_gone) = (PodState::of(object), object.is_gone());
        let pod = object.pod_mut();
        (pod.job, pod.state) = (Some(job), state);
        let new = pod.clone();
        if is_gone {
            pod.job = None;
        }
        self.jobs.recount_pod(&self.objects, id, Counted::of(&old).as_ref(), Counted::of(&new).as_ref());

        let resolved = self.jobs.resolve(job);
        let was_ungated = old.job.is_some() && (old.gates - new.gates).intersects(KUEUE_GATES);
        if (old.job, old.state) != (new.job, new.state) || was_ungated || write.gone {
            self.note_in_history(resolved, write, &old, &new);
        }
        if is_gone {
            self.jobs.leave(job);
        }
        let change = match write.deletion_step() {
            Some(step) => PodChange::Deletion(step),
            None if write.created => PodChange::Created,
            None if old.job.is_none() || new.phase != old.phase => PodChange::Phase,
            None if new.gates != old.gates => {
                let is_through = was_ungated && !new.gates.intersects(KUEUE_GATES);
                PodChange::Gates { waited: is_through.then(|| self.gate_wait(resolved, write)).flatten() }
            }
            None => return false,
        };
        self.transitions.push(write.act, Transition::Pod { id, job: resolved, change });
        true
    }

    /// How long a pod has stayed gated although its Workload was admitted.
    fn gate_wait(&self, job: JobId, write: &Write<'_>) -> Option<Duration> {
        let admitted = self.workloads_of(job).find_map(|workload| workload.admitted)?;
        Some(write.act.time.since(admitted.max(self.objects.get(write.id)?.created.unwrap_or_default())))
    }

    fn note_in_history(&mut self, id: JobId, write: &Write<'_>, old: &TrackedPod, new: &TrackedPod) {
        let time = write.act.time;
        self.jobs.note_change(id, time);
        let (Some(object), Some(job)) = (self.objects.get(write.id), self.jobs.get_mut(id)) else { return };
        let (was, is) = (old.state, new.state);
        let has_run = matches!(is, PodState::Running | PodState::Unknown) || new.phase == Phase::Succeeded;
        job.pod_set_mut(&new.pod_set).ran |= has_run || is == PodState::Stopping && new.phase == Phase::Running;
        let pods = job.pods();
        let history = &mut job.history;
        history.had_pod = true;
        history.newest_pod = history.newest_pod.max(object.created.unwrap_or_default());
        history.pod_started |= is.is_staying() && !was.is_staying();
        history.pod_crashed |= new.phase == Phase::Failed && was.is_staying();

        let has_just_ended = was.is_live() && !is.is_live();
        let failed =
            (has_just_ended || old.job.is_none() && new.phase == Phase::Failed) && new.phase != Phase::Succeeded;
        let controller = object.controller.and_then(|controller| self.objects.get(controller));
        if failed && controller.is_some_and(|controller| self.objects.has_trait(controller, Trait::BatchJob)) {
            history.pod_failed = history.pod_failed.max(Some(time));
        }
        if was == PodState::Gated && is != PodState::Gated {
            // A person who deletes a gated pod has removed it. Its own controller has given up on it.
            let by_its_controller = object.deleter().is_none_or(|deleter| deleter.class == ActorClass::Kubernetes);
            history.pod_died_gated = new.gates.intersects(KUEUE_GATES) && by_its_controller;
        }
        if old.job.is_some() && (old.gates - new.gates).intersects(KUEUE_GATES) && pods.gated > 0 {
            history.last_ungate = time;
        }
        if is.is_terminating() && !was.is_terminating() {
            let deadline = write.meta.and_then(|meta| meta.deletion).unwrap_or(time + DEFAULT_GRACE);
            history.grace_ends = history.grace_ends.max(deadline);
        }
        if has_just_ended && pods.live() == 0 && history.had_workload {
            self.transitions.push(write.act, Transition::Pod { id: write.id, job: id, change: PodChange::LastToEnd });
        }
    }
}
