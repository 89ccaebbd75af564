//! Kueue's queueing objects: queues, Cohorts, flavors and admission checks.

use super::meta_of;
use crate::{
    engine::cluster::{Act, Cluster},
    model::{Change, Detail, Meta, Role, Verb},
};

impl Cluster {
    pub(super) fn apply_queueing(&mut self, change: &Change, act: Act<'_>) {
        let (namespace, name, quota) = (&change.object.namespace, &change.object.name, &mut self.quota);
        let is_gone =
            |meta: &Meta| (meta.deletion.is_some() || change.verb == Verb::Delete) && meta.finalizers.is_empty();
        if change.verb == Verb::Remove || meta_of(change).is_some_and(is_gone) {
            return match change.object.kind.role() {
                Role::ClusterQueue => quota.set_queue_spec(name, None, act.time),
                Role::LocalQueue => quota.set_local_queue(namespace, name, None),
                Role::Flavor => quota.set_flavor(name, None),
                Role::AdmissionCheck => quota.set_check(name, None),
                Role::Cohort => quota.set_cohort_parent(name, None),
                _ => {}
            };
        }
        let (Some(meta), Some(body)) = (meta_of(change), &change.body) else { return };
        match &body.detail {
            Detail::ClusterQueue(spec) => {
                let created = if change.verb == Verb::Create { Some(act.time) } else { meta.created };
                quota.set_queue(name, spec, (meta.version, created), act.time);
            }
            Detail::LocalQueue { cluster_queue, stopped, .. } => {
                quota.set_local_queue(namespace, name, Some((cluster_queue, *stopped)));
            }
            Detail::Flavor { constrained, .. } => quota.set_flavor(name, Some(*constrained)),
            Detail::AdmissionCheck { multikueue, .. } => quota.set_check(name, Some(*multikueue)),
            Detail::Cohort { parent, .. } => quota.set_cohort_parent(name, parent.non_empty()),
            _ => {}
        }
    }
}
