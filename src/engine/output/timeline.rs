//! Writes each transition into the timeline of the owner that it concerns.

use crate::{
    engine::{
        cluster::{
            Act, Cluster, DeletionStep, JobId, KUEUE_GATES, Object, ObjectId, OwnerChange, PodChange, Shape,
            TrackedWorkload, Transition, WorkloadChange,
        },
        findings::story,
        undo::{Outbox, tables},
    },
    model::{Entry, LaneRole, LaneState, Phase, RequestKind, Role, TimelineRecord, Weight, WriteTrace},
};

#[derive(Default)]
pub struct TimelineWriter {
    records: Outbox<TimelineRecord>,
}

tables!(TimelineWriter { derived { records } });

fn workload_state(facts: &TrackedWorkload) -> LaneState {
    match () {
        () if facts.finished.is_some() => LaneState::Finished,
        () if facts.evicted.is_some() && facts.reserved.is_some() => LaneState::Evicted,
        () if facts.inactive => LaneState::Suspended,
        () if facts.admitted.is_some() => LaneState::Admitted,
        () if facts.reserved.is_some() => LaneState::Reserved,
        () => LaneState::Pending,
    }
}

/// The state in which a change leaves a Workload. One write may bring several changes, one after the other.
fn state_after(object: &Object, change: &WorkloadChange) -> Option<LaneState> {
    Some(match change {
        WorkloadChange::Created if object.was_read() => LaneState::Pending,
        WorkloadChange::Created => LaneState::Unknown,
        WorkloadChange::QuotaReserved => LaneState::Reserved,
        WorkloadChange::Admitted { .. } => LaneState::Admitted,
        WorkloadChange::Deletion(_) if object.is_gone() => LaneState::Gone,
        WorkloadChange::Deletion(_) => LaneState::Deleting,
        WorkloadChange::OwnedByVanishedPod(_) | WorkloadChange::Orphaned | WorkloadChange::KueueFinalizerRemoved => {
            return None;
        }
        _ => workload_state(object.workload()?),
    })
}

fn pod_state(object: &Object) -> Option<LaneState> {
    let pod = object.pod()?;
    Some(match pod.phase {
        _ if object.is_gone() => LaneState::Gone,
        Phase::Succeeded => LaneState::Finished,
        Phase::Failed => LaneState::Failed,
        _ if object.is_deleted() => LaneState::Deleting,
        Phase::Pending if !pod.gates.is_empty() => LaneState::Gated,
        Phase::Pending => LaneState::Pending,
        Phase::Running => LaneState::Running,
    })
}

fn owner_state(cluster: &Cluster, object: &Object) -> Option<LaneState> {
    let body = &object.owner()?.body;
    Some(match () {
        () if object.is_gone() => LaneState::Gone,
        () if object.is_deleted() => LaneState::Deleting,
        () if !object.is_current() => LaneState::Unknown,
        () if body.ended && cluster.objects().kinds().rule(&object.kind).is_failure(&body.state) => LaneState::Failed,
        () if body.ended => LaneState::Finished,
        () if body.suspended || body.attempt_ended => LaneState::Suspended,
        () => LaneState::Running,
    })
}

/// The owner in whose timeline an object appears, unless Kueue has nothing to do with the object.
fn owner_of<'a>(
    cluster: &'a Cluster,
    id: ObjectId,
    object: &Object,
    job: Option<JobId>,
) -> Option<(ObjectId, &'a Object)> {
    let job = job.or_else(|| cluster.job_of(id)).and_then(|job| cluster.jobs().get(job));
    let owner_id = cluster.objects().owner_of(job.map_or(id, |job| job.workload_owner));
    let owner = cluster.objects().get(owner_id)?;
    let is_kueues = |object: &Object| object.queued || object.has_workload;
    // Without its body, there is no telling whether it has a queue label.
    let may_be_kueues = owner_id == id && !owner.was_read() && cluster.objects().kinds().get(&owner.kind).is_some();
    let is_relevant = job.is_some_and(|job| job.shape != Shape::Unattached)
        || is_kueues(owner)
        || is_kueues(object)
        || may_be_kueues
        || object.pod().is_some_and(|pod| pod.gates.intersects(KUEUE_GATES));
    is_relevant.then_some((owner_id, owner))
}

/// A watch does not say which kind of request made a change, but most changes can come from only one.
fn narrowed(write: WriteTrace, transition: &Transition) -> WriteTrace {
    use {OwnerChange as O, PodChange as P, WorkloadChange as W};
    let request = match transition {
        Transition::Workload { change: W::Deletion(step), .. }
        | Transition::Pod { change: P::Deletion(step), .. }
        | Transition::Owner { change: O::Deletion(step), .. } => {
            matches!(step, DeletionStep::Requested | DeletionStep::Deleted).then_some(RequestKind::Delete)
        }
        Transition::Workload {
            change: W::QuotaReserved | W::Admitted { .. } | W::Evicted { .. } | W::QuotaReleased | W::Finished { .. },
            ..
        }
        | Transition::Pod { change: P::Phase, .. } => Some(RequestKind::Status),
        Transition::Workload {
            change: W::Orphaned | W::KueueFinalizerRemoved | W::Moved { .. } | W::Deactivated | W::Reactivated,
            ..
        }
        | Transition::Pod { change: P::Gates { .. }, .. }
        | Transition::Owner {
            change: O::QueueChanged { .. } | O::Suspended | O::Resumed | O::Scaled(_) | O::Edited,
            ..
        } => Some(RequestKind::Update),
        _ => None,
    };
    WriteTrace { request: write.request.or(request), ..write }
}

impl TimelineWriter {
    pub fn observe(
        &mut self,
        cluster: &Cluster,
        act: Act<'_>,
        write: Option<WriteTrace>,
        transition: &Transition,
    ) -> Option<()> {
        let (id, job, weight) = match transition {
            Transition::Pod { change: PodChange::LastToEnd, .. } => return None,
            Transition::Workload { id, job, .. } | Transition::Pod { id, job, .. } => (*id, Some(*job), Weight::Change),
            Transition::Wait { id, job, .. } => (*id, Some(*job), Weight::Change),
            Transition::Owner { id, .. } | Transition::Preemption { preemptor: id, .. } => (*id, None, Weight::Change),
            Transition::Refused(refused) => (refused.id?, None, Weight::Change),
            Transition::Event { id, .. } => (*id, None, Weight::Event),
            Transition::Written { id, write } if !write.told && act.is_witnessed() => (*id, None, Weight::Routine),
            _ => return None,
        };
        let object = cluster.objects().get(id).filter(|object| cluster.timelines().include(&object.namespace))?;
        let (owner_id, owner) = owner_of(cluster, id, object, job)?;
        let entry = Entry {
            time: act.time,
            lane: id.number() as u32,
            role: match object.role() {
                Role::Workload => LaneRole::Workload,
                Role::Pod => LaneRole::Pod,
                _ if id == owner_id => LaneRole::Owner,
                _ => LaneRole::Child,
            },
            kind: object.kind.name().clone(),
            name: object.name.clone(),
            what: story::words(cluster, transition)?,
            state: match transition {
                Transition::Workload { change, .. } => state_after(object, change),
                Transition::Pod { .. } => pod_state(object),
                Transition::Owner { .. } => owner_state(cluster, object),
                _ => None,
            },
            weight,
            actor: act.actor().and_then(|actor| actor.name.non_empty()),
            actor_class: act.actor().map(|actor| actor.class).unwrap_or_default(),
            audit_id: act.audit_id().cloned(),
            write: write.filter(|_| act.is_witnessed()).map(|write| narrowed(write, transition)),
        };
        self.records.push(TimelineRecord { namespace: object.namespace.clone(), owner: owner.as_owner(), entry });
        Some(())
    }

    /// Takes the records of the steps before `step`.
    pub fn take_before(&mut self, step: u64) -> Vec<TimelineRecord> {
        self.records.take_before(step).collect()
    }

    /// The records that have not been taken yet.
    pub fn recent(&self) -> impl Iterator<Item = &TimelineRecord> {
        self.records.iter()
    }
}
