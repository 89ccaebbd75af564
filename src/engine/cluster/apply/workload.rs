//! Workloads: what their metadata and conditions say.

use thin_vec::ThinVec;

use super::Write;
use crate::{
    engine::cluster::{
        Act, Cluster, Finish, JobId, NameId, Object, ObjectId, REACTION, Reservation, Shape, TrackedWorkload,
        Transition, WorkloadChange, has_kueue_finalizer, quota::Booking,
    },
    model::{ActorClass, Condition, Detail, Meta, Origin, OwnerLink, Role, Sym, Time, Verb, WorkloadBody},
};

/// A group with more owning pods than this is not checked for having only vanished ones.
const MAX_OWNING_PODS: usize = 8;

/// When a condition became true. Its own time is in whole seconds, so for a change that was witnessed, the record's
/// time is better.
fn began(condition: &Condition, act: Act<'_>) -> Time {
    condition.since.filter(|_| !act.is_witnessed()).unwrap_or(act.time).min(act.time)
}

/// Since when a condition is true. `old` stands, unless the condition says that it was false in between.
fn true_since(old: Option<Time>, condition: Option<&Condition>, act: Act<'_>) -> Option<Time> {
    let condition = condition?;
    let is_renewed = |old: &Time| condition.since.is_some_and(|since| since.since(*old).as_secs() > 1);
    Some(old.filter(|old| !is_renewed(old)).unwrap_or_else(|| began(condition, act)))
}

/// The changes between two states of a Workload, each with its time.
fn changes(
    (old, new): (&TrackedWorkload, &TrackedWorkload),
    body: &WorkloadBody,
    created: Option<Time>,
    act: Act<'_>,
    mut add: impl FnMut(Time, WorkloadChange),
) {
    if old.read && old.local_queue != new.local_queue {
        add(act.time, WorkloadChange::Moved { from: old.local_queue.clone(), to: new.local_queue.clone() });
    }
    if let Some(admitted) = new.admitted.filter(|_| new.admitted != old.admitted) {
        let queued = old.evicted.as_deref().map(|(time, _)| *time).or(created);
        add(admitted, WorkloadChange::Admitted { waited: queued.map(|queued| admitted.since(queued)) });
    } else if let Some(reserved) = new.reserved.filter(|_| new.reserved != old.reserved) {
        add(reserved, WorkloadChange::QuotaReserved);
    }
    // Two cycles of the scheduler can each write the same eviction, and a write that races with them can clear it in between.
    let is_restated = |reason: &Sym| {
        let is_same_attempt = old.reserved.is_some() && (new.reserved.is_none() || new.reserved == old.reserved);
        let was_just_cleared = old.cleared_eviction.is_some_and(|at| act.time.since(at) <= REACTION);
        is_same_attempt && old.evicted.as_deref().map_or(was_just_cleared, |(_, old)| old == reason)
    };
    if let Some((time, reason)) =
        new.evicted.as_deref().filter(|(_, reason)| new.evicted != old.evicted && !is_restated(reason))
    {
        let reservation =
            |since| Reservation { queue: old.cluster_queue.clone(), pod_sets: old.pod_sets.clone(), since };
        let time = if act.is_witnessed() { act.time } else { *time };
        add(time, WorkloadChange::Evicted { reason: reason.clone(), ended: old.reserved.map(reservation) });
    }
    if new.reserved.is_none() && old.reserved.is_some() {
        add(act.time, WorkloadChange::QuotaReleased);
    }
    if new.inactive != old.inactive {
        add(act.time, if new.inactive { WorkloadChange::Deactivated } else { WorkloadChange::Reactivated });
    }
    if let Some(finished) = body.finished.as_ref().filter(|_| old.finished.is_none()) {
        add(began(finished, act), WorkloadChange::Finished { reason: finished.reason.clone() });
    }
}

impl Cluster {
    pub(super) fn apply_workload(&mut self, write: &Write<'_>, booked: &Booking) -> bool {
        let (id, act) = (write.id, write.act);
        let body = match write.detail {
            Some(Detail::Workload(body)) => Some(&**body),
            _ => None,
        };
        // It was only ever referred to, or it has been gone for long.
        let has_no_job =
            |object: &Object| object.is_gone() && object.workload().is_none_or(|facts| facts.job.is_none());
        if !write.first && self.objects.get(id).is_some_and(has_no_job) {
            return true;
        }
        let Some(job) = self.place_workload(write, body) else { return false };
        let Some(object) = self.objects.get_mut(id) else { return false };
        let (is_gone, was_read, created) = (object.is_gone(), object.was_read(), object.created);
        let facts = object.workload_mut();
        let (protected, was_ready) = (facts.has_kueue_finalizer(), facts.pods_ready);
        if let Some(actor) = act.actor().filter(|_| *write.verb == Verb::Create) {
            facts.foreign_creator = actor.class != ActorClass::Kueue;
        }
        if !is_gone {
            self.list_in_job(job, write);
        }

        let before = self.transitions.len();
        if write.introduces() {
            self.tell(job, id, act.dated(created), WorkloadChange::Created);
        }
        write.meta.into_iter().for_each(|meta| self.read_metadata(job, id, act, meta));
        body.into_iter().for_each(|body| self.read_status(job, write, body));
        if let Some(step) = write.deletion_step() {
            self.tell(job, id, act, WorkloadChange::Deletion(step));
        }
        let told = self.transitions.len() > before;

        // The rest are no part of the Workload's story, but rules need them.
        let is_ready = self.objects.workload(id).is_some_and(|workload| workload.pods_ready);
        let others = [
            (*write.verb == Verb::Create && !write.introduces()).then_some(WorkloadChange::CreatorNamed),
            (is_ready && !was_ready).then_some(WorkloadChange::PodsReady),
            write.deletion_asked.then_some(WorkloadChange::DeletionAsked { protected }),
            write.deleter_named.then_some(WorkloadChange::DeleterNamed { protected }),
        ];
        others.into_iter().flatten().for_each(|change| self.tell(job, id, act, change));
        if write.gone {
            self.jobs.drop_workload(job, id);
        }
        self.jobs.drop_finished_workloads(&self.objects, job);
        let is_rebooked =
            self.objects.workload(id).is_some_and(|workload| self.quota.rebook(workload, booked, act.time));
        self.note_own_wait(id, act);
        if was_read && (told || is_rebooked || !act.is_witnessed()) {
            self.jobs.note_change(job, act.time);
        } else {
            self.jobs.touch(job);
        }
        told
    }

    fn tell(&mut self, job: JobId, id: ObjectId, act: Act<'_>, change: WorkloadChange) {
        self.transitions.push(act, Transition::Workload { id, job, change });
    }

    /// Makes sure that the job lists the Workload. A new Workload starts a new attempt.
    fn list_in_job(&mut self, id: JobId, write: &Write<'_>) {
        if self.jobs.get(id).is_some_and(|job| !job.workloads.contains(&write.id))
            && let Some(job) = self.jobs.get_mut(id)
        {
            let created = |id: &ObjectId| self.objects.get(*id).and_then(|object| object.created);
            let is_newer = |other: &&ObjectId| !write.created && created(other) > created(&write.id);
            let newer = job.workloads.iter().rev().take_while(is_newer).count();
            job.workloads.insert(job.workloads.len() - newer, write.id);
            let history = &mut job.history;
            history.had_workload = true;
            if write.created {
                history.creation_witnessed = true;
                (history.pod_started, history.pod_crashed, history.ended_by_kueue) = (false, false, None);
            }
            self.jobs.note_change(id, write.act.time);
        }
    }

    /// The pods that own a group's Workload, if only a few pods do and all of them are known.
    fn owning_pods(&self, job: JobId, namespace: &Sym, references: &[OwnerLink]) -> ThinVec<ObjectId> {
        let is_group = self.jobs.get(job).is_some_and(|job| job.shape == Shape::Group);
        let pod = |link: &OwnerLink| {
            let name = (link.kind.role() == Role::Pod).then(|| NameId::new(&link.kind, namespace, &link.name))?;
            self.objects.find(name, link.uid.as_ref())
        };
        let is_few = is_group && references.len() <= MAX_OWNING_PODS;
        is_few.then(|| references.iter().map(pod).collect::<Option<_>>()).flatten().unwrap_or_default()
    }

    /// Reads the finalizers and the owner references.
    fn read_metadata(&mut self, job: JobId, id: ObjectId, act: Act<'_>, meta: &Meta) {
        let Some(old) = self.objects.workload(id) else { return };
        let owning_pods = self.owning_pods(job, &old.object.namespace, &meta.owners);
        let vanished =
            self.objects.first_if_all_gone(&old.owning_pods).or_else(|| self.objects.first_if_all_gone(&owning_pods));
        let vanished = vanished.filter(|pod| old.vanished_pod.as_deref().is_none_or(|(known, _)| known != pod));
        let unprotected =
            old.has_kueue_finalizer() && !has_kueue_finalizer(&meta.finalizers) && !old.object.is_deleted();
        let newly_orphaned = old.orphaned && !old.orphaning_noted && act.is_witnessed();

        let Some(facts) = self.objects.get_mut(id).map(Object::workload_mut) else { return };
        if !facts.read || *facts.finalizers != meta.finalizers {
            facts.finalizers = self.finalizers.share(&meta.finalizers);
        }
        facts.owning_pods = owning_pods;
        facts.orphaning_noted |= newly_orphaned;
        if let Some(pod) = &vanished {
            facts.vanished_pod = Some(Box::new((pod.clone(), act.time)));
        }
        let change = match vanished {
            _ if newly_orphaned => WorkloadChange::Orphaned,
            Some(pod) => WorkloadChange::OwnedByVanishedPod(pod),
            None if unprotected => WorkloadChange::KueueFinalizerRemoved,
            None => return,
        };
        self.tell(job, id, act, change);
    }

    /// Reads the spec and the conditions.
    fn read_status(&mut self, job: JobId, write: &Write<'_>, body: &WorkloadBody) {
        let id = write.id;
        let Some(object) = self.objects.get_mut(id) else { return };
        let (namespace, created) = (object.namespace.clone(), object.created);
        let facts = object.workload_mut();
        let old = facts.clone();
        // The first body of an older Workload shows its conditions, but not their changing.
        let act = if write.created || old.read { write.act } else { Act::unwitnessed(write.act.time) };

        facts.reserved = true_since(old.reserved, body.quota_reserved.as_ref(), act);
        facts.admitted = true_since(old.admitted, body.admitted.as_ref(), act);
        facts.evicted = true_since(old.evicted.as_deref().map(|(time, _)| *time), body.evicted.as_ref(), act)
            .zip(body.evicted.as_ref().map(|condition| condition.reason.clone()))
            .map(Box::new);
        let is_cleared = facts.reserved.is_some() && facts.reserved == old.reserved && facts.evicted.is_none();
        // Release 0.1.0 counted a cleared eviction again. Its records have no facts, and must give the totals it stored.
        let is_cleared = is_cleared && body.facts.is_some();
        facts.cleared_eviction =
            old.evicted.as_deref().map(|(at, _)| *at).or(old.cleared_eviction).filter(|_| is_cleared);
        facts.finished = body.finished.as_ref().map(|finished| match finished.reason.as_str() {
            "Succeeded" | "Failed" => Finish::OwnerEnded,
            "OwnerNotFound" => Finish::OwnerNotFound,
            _ => Finish::Other,
        });
        (facts.local_queue, facts.cluster_queue) = (body.local_queue.clone(), body.cluster_queue.clone());
        if *facts.pod_sets != *body.pod_sets {
            facts.pod_sets = self.quota.share(&body.pod_sets);
        }
        let is_multikueue = |check: &&Sym| self.quota.is_multikueue_check(check);
        facts.remote = body.dispatched || body.pending_checks.iter().any(|check| is_multikueue(&check));
        facts.pending_check =
            body.pending_checks.iter().find(|check| !is_multikueue(check)).cloned().unwrap_or_default();
        (facts.read, facts.wait, facts.inactive, facts.pods_ready) = (true, body.wait, body.inactive, body.pods_ready);
        (facts.elastic, facts.variant_parent) = (body.elastic, body.variant_parent);
        facts.multikueue_copy = body.multikueue_copy;
        let names_reason = body.facts.as_ref().is_some_and(|facts| !facts.deactivation.is_empty());
        facts.deactivated_by_kueue = body.inactive && (names_reason || facts.deactivated_by_kueue);
        facts.ever_reserved |= facts.reserved.is_some();

        changes((&old, facts), body, created, act, |time, change| {
            let history = self.jobs.get_mut(job).map(|job| &mut job.history);
            match (&change, history) {
                (WorkloadChange::Admitted { .. }, Some(history)) if act.is_witnessed() => history.pod_failed = None,
                (WorkloadChange::Finished { .. }, Some(history)) if facts.finished == Some(Finish::OwnerEnded) => {
                    history.ended_by_kueue = Some(time);
                }
                _ => {}
            }
            self.transitions.push(Act { time, ..act }, Transition::Workload { id, job, change });
        });
        if facts.reserved.is_some() && old.reserved.is_none() {
            if *act.origin == Origin::Watch && self.kueue.renewed.is_some() {
                self.kueue.get_mut().note_admission(self.now);
            }
            self.quota.note_route(&namespace, &body.local_queue, &body.cluster_queue);
        }
        self.read_queueing(id, body, act);
    }
}
