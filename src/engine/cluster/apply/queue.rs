//! The objects that define quota: queues, Cohorts, flavors, admission checks and Namespaces.

use super::meta_of;
use crate::{
    engine::cluster::{
        Act, Cluster,
        quota::{Cohort, DefinitionId, Flavor, LocalQueue, News},
    },
    model::{Change, Detail, ObjectRef, Role, Verb},
};

impl Cluster {
    pub(super) fn apply_queueing(&mut self, change: &Change, act: Act<'_>) {
        let (object, id) = (&change.object, DefinitionId::of(&change.object));
        if object.kind.role() == Role::Lease {
            return;
        }
        if self.quota.versions.get(id).is_none() && self.quota.versions.len() >= self.max_objects {
            return self.coverage.note_overflow();
        }
        match self.quota.versions.read(id, change, self.coverage.is_watched(&object.kind), self.now) {
            News::None => {}
            News::Gone => self.undefine(id, object),
            News::Version => {
                if self.define(id, change, act) == Some(true) {
                    self.quota.versions.note_change(id, act.time);
                }
            }
        }
    }

    /// Gives whether the terms of admission have changed.
    fn define(&mut self, id: DefinitionId, change: &Change, act: Act<'_>) -> Option<bool> {
        let (name, meta, quota) = (&change.object.name, meta_of(change)?, &mut self.quota);
        Some(match &change.body.as_ref()?.detail {
            Detail::ClusterQueue(spec) => {
                let created = if change.verb == Verb::Create { Some(act.time) } else { meta.created };
                quota.set_queue(name, Some(spec), (created, meta.deletion), act.time)
            }
            Detail::LocalQueue { cluster_queue, stopped, .. } => quota.set_local_queue(
                id,
                Some(LocalQueue { cluster_queue: cluster_queue.clone(), exists: true, stopped: *stopped }),
            ),
            Detail::Flavor { constrained, facts } => {
                quota.set_flavor(name, Some(Flavor { constrained: *constrained, facts: facts.clone() }))
            }
            Detail::Cohort { parent, groups } => quota
                .set_cohort(name, Some(Cohort { parent: parent.clone(), groups: groups.clone().unwrap_or_default() })),
            Detail::AdmissionCheck { multikueue, .. } => quota.set_check(name, Some(*multikueue)),
            Detail::Namespace { labels } => quota.set_namespace(name, Some(labels.clone())),
            _ => false,
        })
    }

    fn undefine(&mut self, id: DefinitionId, object: &ObjectRef) {
        let (name, quota) = (&object.name, &mut self.quota);
        match object.kind.role() {
            Role::ClusterQueue => quota.set_queue(name, None, (None, None), self.now),
            Role::LocalQueue => quota.set_local_queue(id, None),
            Role::Flavor => quota.set_flavor(name, None),
            Role::Cohort => quota.set_cohort(name, None),
            Role::AdmissionCheck => quota.set_check(name, None),
            Role::Namespace => quota.set_namespace(name, None),
            _ => false,
        };
    }

    /// Forgets the objects that the lists just ended did not have, and looks at every waiting Workload.
    pub(super) fn sweep_queueing(&mut self) {
        for (id, object) in self.quota.versions.sweep(&self.coverage, self.now) {
            self.undefine(id, &object);
        }
        self.note_all_waits(false);
    }
}
