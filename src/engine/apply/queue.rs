//! Kueue's queueing objects: queues, cohorts, flavors and admission checks.

use crate::{
    engine::{ledger::local_queue_key, state::State, story::Act},
    model::{Change, Detail, Meta, Role, Verb},
};

impl State {
    pub(super) fn apply_queueing(&mut self, change: &Change, act: Act<'_>) {
        let name = &change.object.name;
        let meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let deleted = |meta: &Meta| meta.deletion.is_some() || change.verb == Verb::Delete;
        if change.verb == Verb::Remove || meta.is_some_and(|meta| deleted(meta) && meta.finalizers.is_empty()) {
            return self.remove_queueing(change, act);
        }
        let (Some(meta), Some(body)) = (meta, &change.body) else { return };
        match &body.detail {
            Detail::ClusterQueue(spec) => {
                let queue = self.queues.entry(name);
                if meta.version.is_some_and(|version| version < queue.version) {
                    return;
                }
                queue.version = meta.version.unwrap_or(queue.version);
                queue.created =
                    if change.verb == Verb::Create { Some(act.time) } else { queue.created.max(meta.created) };
                self.set_queue_spec(name, Some(spec), act.time);
            }
            Detail::LocalQueue { cluster_queue, stopped } => {
                let key = local_queue_key(&change.object.namespace, name);
                let known = self.local_queues.get(&key);
                if !known
                    .is_some_and(|old| old.exists && old.cluster_queue == *cluster_queue && old.stopped == *stopped)
                {
                    self.edit_local_queue(key, |queue| {
                        (queue.cluster_queue, queue.stopped, queue.exists) = (cluster_queue.clone(), *stopped, true);
                    });
                }
            }
            Detail::Flavor { constrained, .. } => self.flavors.insert(name.clone(), *constrained),
            Detail::AdmissionCheck { multikueue } => self.checks.insert(name.clone(), *multikueue),
            Detail::Cohort { parent, .. } if parent.is_empty() => drop(self.cohort_parents.remove(name)),
            Detail::Cohort { parent, .. } => self.cohort_parents.insert(name.clone(), parent.clone()),
            _ => {}
        }
    }

    fn remove_queueing(&mut self, change: &Change, act: Act<'_>) {
        let name = &change.object.name;
        match change.object.kind.role() {
            Role::ClusterQueue => self.set_queue_spec(name, None, act.time),
            Role::LocalQueue => self.edit_local_queue(local_queue_key(&change.object.namespace, name), |queue| {
                (queue.cluster_queue, queue.exists) = Default::default();
            }),
            Role::Flavor => drop(self.flavors.remove(name)),
            Role::AdmissionCheck => drop(self.checks.remove(name)),
            _ => drop(self.cohort_parents.remove(name)),
        }
    }
}
