//! ClusterQueues, LocalQueues, Cohorts, flavors and admission checks, as their objects describe them.

use std::sync::Arc;

use super::{Amounts, Quota};
use crate::{
    engine::cluster::{Coverage, Key, identifier},
    model::{ClusterQueueBody, KUEUE_GROUP, Kind, Sym, Time},
    stored::record,
};

#[derive(Clone, Default)]
pub struct Queue {
    /// The sum of what its Workloads hold.
    pub held: Amounts,
    /// The most that was held since the last review.
    pub peak: Amounts,
    /// When `held` or the spec last changed.
    pub changed: Time,
    /// When `held` last rose.
    pub rose: Time,
    /// `None` if the ClusterQueue itself was not seen, or is gone.
    pub spec: Option<Arc<ClusterQueueBody>>,
    pub version: u64,
    pub created: Option<Time>,
    /// When the ClusterQueue, and with it Kueue's own total, was last seen.
    pub seen: Time,
    pub review_due: bool,
}

record!(Queue as QueueForm {
    "peak" peak: Amounts,
    "changed" changed: Time,
    "rose" rose: Time,
    "spec" spec: Option<Arc<ClusterQueueBody>>,
    "version" version: u64,
    "created" created: Option<Time>,
    "seen" seen: Time,
    "reviewDue" review_due: bool,
} unstored { held });

identifier! {
    /// A LocalQueue's namespace and name.
    LocalQueueId
}

impl LocalQueueId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(Key::new(3).text(namespace).text(name))
    }
}

#[derive(Clone, Default)]
pub struct LocalQueue {
    pub cluster_queue: Sym,
    /// The LocalQueue itself was seen, and not only a Workload that went through it.
    pub exists: bool,
    pub stopped: bool,
    pub waiting: u32,
}

record!(LocalQueue as LocalQueueForm {
    "clusterQueue" cluster_queue: Sym, "exists" exists: bool, "stopped" stopped: bool,
} unstored { waiting });

impl Quota {
    pub(in crate::engine::cluster) fn set_queue(
        &mut self,
        name: &Sym,
        spec: &ClusterQueueBody,
        (version, created): (Option<u64>, Option<Time>),
        at: Time,
    ) {
        let queue = self.queues.entry(name);
        if version.is_none_or(|version| version >= queue.version) {
            (queue.version, queue.created) = (version.unwrap_or(queue.version), queue.created.max(created));
            self.set_queue_spec(name, Some(spec), at);
        }
    }

    pub(in crate::engine::cluster) fn set_queue_spec(&mut self, name: &Sym, spec: Option<&ClusterQueueBody>, at: Time) {
        let queue = self.queues.entry(name);
        let old = std::mem::replace(&mut queue.spec, spec.cloned().map(Arc::new));
        queue.seen = self.now;
        fn terms(spec: &ClusterQueueBody) -> impl PartialEq {
            (&spec.cohort, spec.restricted, &spec.nominal)
        }
        if old.as_deref().map(terms) != spec.map(terms) {
            queue.changed = queue.changed.max(at);
            if let Some(old) = &old {
                self.cohort_members.remove(&(old.cohort.clone(), name.clone()));
            }
            if let Some(cohort) = spec.and_then(|spec| spec.cohort.non_empty()) {
                self.cohort_members.insert((cohort, name.clone()));
            }
        }
        self.schedule_review(name);
    }

    /// Sets a LocalQueue's ClusterQueue and whether it is stopped, or notes that it is gone.
    pub(in crate::engine::cluster) fn set_local_queue(
        &mut self,
        namespace: &str,
        name: &str,
        spec: Option<(&Sym, bool)>,
    ) {
        let id = LocalQueueId::new(namespace, name);
        let old = self.local_queues.get(&id).filter(|old| old.exists).map(|old| (&old.cluster_queue, old.stopped));
        if spec.is_none() || old != spec {
            self.edit_local_queue(id, |queue| {
                queue.exists = spec.is_some();
                (queue.cluster_queue, queue.stopped) =
                    spec.map(|(to, stopped)| (to.clone(), stopped)).unwrap_or_default();
            });
        }
    }

    /// Learns where a LocalQueue leads from a Workload that went through it.
    pub(in crate::engine::cluster) fn note_route(&mut self, namespace: &str, local_queue: &str, cluster_queue: &Sym) {
        let id = LocalQueueId::new(namespace, local_queue);
        if self.local_queues.get(&id).is_none_or(|local| local.cluster_queue.is_empty()) {
            self.edit_local_queue(id, |local| local.cluster_queue = cluster_queue.clone());
        }
    }

    pub(super) fn edit_local_queue(&mut self, id: LocalQueueId, edit: impl FnOnce(&mut LocalQueue)) {
        let queue = self.local_queues.entry(&id);
        let old = queue.cluster_queue.clone();
        edit(queue);
        let new = queue.cluster_queue.clone();
        if new.is_empty() && queue.waiting == 0 {
            self.local_queues.remove(&id);
        }
        if old != new {
            self.feeders.remove(&(old, id));
            self.feeders.set((new.clone(), id), !new.is_empty());
        }
        if !new.is_empty() {
            self.schedule_review(&new);
        }
    }

    pub(in crate::engine::cluster) fn set_flavor(&mut self, name: &Sym, constrained: Option<bool>) {
        match constrained {
            Some(constrained) => self.flavors.insert(name.clone(), constrained),
            None => drop(self.flavors.remove(name)),
        }
    }

    pub(in crate::engine::cluster) fn set_check(&mut self, name: &Sym, multikueue: Option<bool>) {
        match multikueue {
            Some(multikueue) => self.checks.insert(name.clone(), multikueue),
            None => drop(self.checks.remove(name)),
        }
    }

    pub(in crate::engine::cluster) fn set_cohort_parent(&mut self, name: &Sym, parent: Option<Sym>) {
        match parent {
            Some(parent) => self.cohort_parents.insert(name.clone(), parent),
            None => drop(self.cohort_parents.remove(name)),
        }
    }

    /// Forgets the spec of each ClusterQueue that the list just ended did not have.
    pub(in crate::engine::cluster) fn sweep(&mut self, coverage: &Coverage) {
        let kind = Kind::new(KUEUE_GROUP, "ClusterQueue");
        let missing =
            self.queues().filter(|(_, queue)| queue.spec.is_some() && coverage.list_missed(&kind, "", queue.seen));
        for name in missing.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.set_queue_spec(&name, None, self.now);
        }
    }
}
