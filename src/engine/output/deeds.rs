//! Notes who creates, evicts and deletes Workloads, who preempts, and whose writes are refused.

use crate::{
    engine::{
        cluster::{Act, Cluster, DeletionStep, EventNews, ObjectId, Transition, WorkloadChange},
        undo::{Outbox, tables},
    },
    model::{Deed, DeedRecord, Role},
};

#[derive(Default)]
pub struct DeedWriter {
    records: Outbox<DeedRecord>,
}

tables!(DeedWriter { derived { records } });

/// The deed, and the object whose owner it counts for.
fn deed(cluster: &Cluster, act: Act<'_>, transition: &Transition) -> Option<(Deed, ObjectId)> {
    Some(match transition {
        // A deletion is counted when it is over, since by then the audit log has had time to name the deleter.
        Transition::Workload { id, change: WorkloadChange::Deletion(step), .. } if *step != DeletionStep::Requested => {
            (Deed::Delete, *id)
        }
        _ if !act.is_witnessed() => return None,
        Transition::Workload { id, change: WorkloadChange::Created, .. }
        | Transition::Reported { id, report: EventNews::Created, .. } => (Deed::Create, *id),
        Transition::Workload { id, change: WorkloadChange::Evicted { .. }, .. }
        | Transition::Reported { id, report: EventNews::Evicted { .. }, .. } => (Deed::Eviction, *id),
        Transition::Preemption { preemptor, .. } => (Deed::Preemption, *preemptor),
        Transition::Refused(refused) => {
            let is_kueues =
                |id: &ObjectId| refused.object.kind.role() == Role::Workload || cluster.job_of(*id).is_some();
            (Deed::Refusal, refused.concerns.filter(is_kueues)?)
        }
        _ => return None,
    })
}

impl DeedWriter {
    pub fn observe(&mut self, cluster: &Cluster, act: Act<'_>, transition: &Transition) -> Option<()> {
        let (deed, id) = deed(cluster, act, transition)?;
        let objects = cluster.objects();
        let job = match transition {
            Transition::Workload { job, .. } => Some(*job),
            _ => cluster.job_of(id),
        };
        let owner =
            objects.get(job.and_then(|job| cluster.owner_of_job(job)).unwrap_or_else(|| objects.owner_of(id)))?;
        let workload = objects.workload(id).or_else(|| cluster.workloads_of(job?).next_back());
        let actor = if deed == Deed::Delete { objects.get(id)?.deleter() } else { act.actor() };
        self.records.push(DeedRecord {
            time: act.time,
            deed,
            namespace: owner.namespace.clone(),
            queue: workload.map(|workload| cluster.quota().queue_of(workload)).unwrap_or_default(),
            owner_kind: owner.kind.name().clone(),
            owner: owner.name.clone(),
            actor: actor.map(|actor| actor.name.clone()).unwrap_or_default(),
        });
        Some(())
    }

    /// Takes the records of the steps before `step`.
    pub fn take_before(&mut self, step: u64) -> Vec<DeedRecord> {
        self.records.take_before(step).collect()
    }

    /// The records that have not been taken yet.
    pub fn recent(&self) -> impl Iterator<Item = &DeedRecord> {
        self.records.iter()
    }
}
