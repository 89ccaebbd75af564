//! Pods: which job each belongs to, the state that it is counted in, and what it adds to its job's history.

use std::time::Duration;

use super::Write;
use crate::{
    engine::cluster::{
        Act, Cluster, HELPERS, Hindrance, JobId, KUEUE_GATES, NameId, Object, ObjectId, PodChange, PodState,
        TrackedPod, Transition, jobs::Counted,
    },
    model::{ActorClass, Detail, Kind, Phase, PodBody, Role, Time, Trait},
};

/// Kubernetes' default `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

/// A pod stops counting as live this long after its deletion deadline, as when its node is lost.
const OVERDUE: Duration = Duration::from_secs(60);

/// `is_spawned` says that another pod is its controller.
fn read_body(pod: &mut TrackedPod, body: &PodBody, is_spawned: bool, time: Time) {
    (pod.phase, pod.gates, pod.managed, pod.redis_cleanup) = (body.phase, body.gates, body.managed, body.redis_cleanup);
    let implied = body.facts.as_ref().map(|facts| &facts.implied_pod_set);
    pod.pod_set = match body.pod_set.non_empty().or_else(|| implied?.non_empty()) {
        _ if body.redis_cleanup => HELPERS.into(),
        None if is_spawned && !body.managed => HELPERS.into(),
        name => name.unwrap_or_default(),
    };
    if let Some(facts) = &body.facts {
        pod.set_status(&facts.status, time);
        if pod.devices.as_deref().unwrap_or_default() != facts.extended {
            pod.devices = Some(facts.extended.as_slice().into());
        }
    }
}

fn was_ungated(old: &TrackedPod, new: &TrackedPod) -> bool {
    old.job.is_some() && (old.gates - new.gates).intersects(KUEUE_GATES)
}

impl Cluster {
    fn find_job_of_pod(&mut self, id: ObjectId, body: &PodBody) -> Option<JobId> {
        let object = self.objects.get(id)?;
        let (namespace, controller) = (object.namespace.clone(), object.controller);
        if body.managed && !body.group.is_empty() {
            let owner = controller.map(|_| self.objects.owner_of(id));
            let job = self.jobs.group_job(&mut self.objects, (&namespace, &body.group), owner, false);
            self.jobs.get_mut(job)?.group_size = body.group_size;
            let creator = self.objects.get(id)?.creator.clone();
            let group = ObjectId::of_group(job);
            if !creator.is_empty() && self.objects.get(group).is_some_and(|group| group.creator.is_empty()) {
                self.objects.edit_background(group, |group| group.creator = creator);
            }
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
        let is_spawned = self.objects.lineage(id).nth(1).is_some_and(|(_, controller)| controller.role() == Role::Pod);
        let Some(object) = self.objects.get_mut(id) else { return false };
        let pod = object.pod_mut();
        let old = pod.clone();
        let mut job = old.job;
        if let Some(deadline) = write.meta.and_then(|meta| meta.deletion) {
            pod.overdue_at = Some(deadline + OVERDUE);
        }
        match write.detail {
            Some(Detail::Pod(body)) => {
                read_body(pod, body, is_spawned, write.act.time);
                // Kueue 0.19 names a StatefulSet pod's group only after the pod is created.
                let joins_group =
                    !body.group.is_empty() && job != Some(JobId::of_group(&object.namespace, &body.group));
                if job.is_none() || body.managed && (joins_group || !old.managed) {
                    job = self.find_job_of_pod(id, body);
                }
            }
            Some(Detail::PodStatusPatch(phase, patch)) if !write.watched => {
                pod.phase = phase.unwrap_or(pod.phase);
                if let Some(patch) = patch {
                    let mut status = pod.status.as_deref().cloned().unwrap_or_default();
                    status.patch(patch);
                    pod.set_status(&status, write.act.time);
                }
            }
            _ => {}
        }
        let Some(job) = job else {
            // Its body was never seen, but it may have a Workload of its own.
            if write.gone {
                self.jobs.note_change(JobId::owned_by(id), write.act.time);
            }
            return false;
        };
        let Some(new) = self.recount(id, job, write.act, &old) else { return false };
        let resolved = self.jobs.resolve(job);
        let was_ungated = was_ungated(&old, &new);
        let change = match write.deletion_step() {
            Some(step) => PodChange::Deletion(step),
            None if write.created => PodChange::Created,
            None if old.job.is_none() || new.phase != old.phase => PodChange::Phase,
            None if new.trouble().is_some_and(|trouble| Some(trouble) != old.trouble()) => PodChange::Hindered,
            None if new.gates != old.gates => {
                let is_through = was_ungated && !new.gates.intersects(KUEUE_GATES);
                PodChange::Gates { waited: is_through.then(|| self.gate_wait(resolved, write)).flatten() }
            }
            None => return false,
        };
        self.transitions.push(write.act, Transition::Pod { id, job: resolved, change });
        true
    }

    /// Counts a pod in the state that it is in now, and gives its facts. `old` is how it was counted before.
    fn recount(&mut self, id: ObjectId, job: JobId, act: Act<'_>, old: &TrackedPod) -> Option<TrackedPod> {
        let object = self.objects.get_mut(id)?;
        if object.pod()?.recovers_at.is_some_and(|at| at <= self.now) {
            let pod = object.pod_mut();
            (pod.crash_loops, pod.recovers_at) = (false, None);
        }
        let (state, is_gone) = (PodState::of(object, self.now), object.is_gone());
        let pod = object.pod_mut();
        (pod.job, pod.state) = (Some(job), state);
        if state.is_idle() != old.state.is_idle() {
            let is_idle_since_creation = old.job.is_none() && pod.phase == Phase::Pending;
            pod.idle_since = (state.is_idle() && !is_idle_since_creation).then_some(act.time);
        }
        let new = pod.clone();
        if is_gone {
            (pod.job, pod.devices) = (None, None);
        }
        for (old, new) in [(old.recovers_at, new.recovers_at), (old.overdue_at, new.overdue_at)] {
            if let Some(at) = new.filter(|at| new != old && state.is_live() && *at > self.now) {
                self.objects.reviews.set(at, id);
            }
        }
        self.jobs.recount_pod(&self.objects, id, Counted::of(old).as_ref(), Counted::of(&new).as_ref());
        let resolved = self.jobs.resolve(job);
        if (old.job, old.state) != (new.job, new.state) || was_ungated(old, &new) || is_gone {
            self.note_in_history(resolved, (id, act), old, &new);
        } else if new.trouble() != old.trouble() {
            self.jobs.touch(resolved);
        }
        if old.job.is_some()
            && new.restarts > old.restarts
            && let Some(job) = self.jobs.get_mut(resolved)
        {
            job.history.container_restarted = Some(act.time);
        }
        if is_gone {
            self.jobs.leave(job);
        }
        Some(new)
    }

    /// If the object is a pod whose state has changed by time alone, counts it again.
    pub(in crate::engine::cluster) fn review_pod(&mut self, id: ObjectId) -> Option<()> {
        let pod = self.objects.get(id)?.pod().filter(|pod| pod.state.is_live())?;
        let is_due = [pod.recovers_at, pod.overdue_at].into_iter().flatten().any(|at| at <= self.now);
        let (job, old) = (pod.job.filter(|_| is_due)?, pod.clone());
        self.recount(id, job, Act::unwitnessed(self.now), &old).map(drop)
    }

    /// How long a pod has stayed gated although its Workload was admitted.
    fn gate_wait(&self, job: JobId, write: &Write<'_>) -> Option<Duration> {
        let admitted = self.workloads_of(job).find_map(|workload| workload.admitted)?;
        Some(write.act.time.since(admitted.max(self.objects.get(write.id)?.created.unwrap_or_default())))
    }

    fn note_in_history(&mut self, id: JobId, (pod, act): (ObjectId, Act<'_>), old: &TrackedPod, new: &TrackedPod) {
        let time = act.time;
        self.jobs.note_change(id, time);
        let (Some(object), Some(job)) = (self.objects.get(pod), self.jobs.get_mut(id)) else { return };
        let (was, is) = (old.state, new.state);
        let has_run = matches!(is, PodState::Running | PodState::Unknown) || new.phase == Phase::Succeeded;
        let pod_set = job.pod_set_mut(&new.pod_set);
        pod_set.ran |= has_run || is == PodState::Stopping && new.phase == Phase::Running;
        if old.job.is_none() {
            pod_set.unreplaced = pod_set.unreplaced.saturating_sub(1);
        } else if was.is_staying() && new.phase == Phase::Failed && !object.is_deleted() {
            pod_set.unreplaced += 1;
        }
        if is == PodState::Running {
            job.last_hindrance = None;
        } else if let Some(hindrance) = Hindrance::of_pod(object).filter(|_| !is.is_live()) {
            job.last_hindrance = Some(Box::new(hindrance));
        }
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
        if was_ungated(old, new) && pods.gated > 0 {
            history.last_ungate = time;
        }
        if is.is_terminating() && !was.is_terminating() {
            let deadline = new.overdue_at.map_or(time + DEFAULT_GRACE, |overdue| overdue - OVERDUE);
            history.grace_ends = history.grace_ends.max(deadline);
        }
        if has_just_ended && pods.live() == 0 && history.had_workload {
            self.transitions.push(act, Transition::Pod { id: pod, job: id, change: PodChange::LastToEnd });
        }
    }
}
