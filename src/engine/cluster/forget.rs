//! Decides when an object is forgotten.

use std::time::Duration;

use super::{Act, Cluster, Object, ObjectId, Transition, objects::TOMBSTONE};
use crate::model::{Role, Time};

/// How long an object whose deletion might go unseen is kept after its last write.
const IDLE: Duration = Duration::from_secs(24 * 3600);

impl Cluster {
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
