//! Quota: the queues and cohorts that offer it, and the ledger of who holds it and who waits for it.

mod amounts;
mod fit;
mod ledger;
mod queues;
mod shapes;

use std::{sync::Arc, time::Duration};

pub(super) use self::ledger::Booking;
use self::shapes::Shapes;
pub use self::{
    amounts::*,
    fit::fits,
    queues::{LocalQueue, LocalQueueId, Queue},
};
use super::{MOMENT, ObjectId, Objects, Workload};
use crate::{
    engine::undo::{Cell, Set, Table, Timers, tables},
    model::{PodSet, Sym, Time},
};

/// How long a queue is left to settle after a change before its waiting Workloads and leaks are looked at.
const REVIEW_DELAY: Duration = Duration::from_secs(2);
/// How many of a queue's waiting Workloads are looked at, so that a long backlog costs no more than a short one.
const WAITERS: usize = 64;

#[derive(Default)]
pub struct Quota {
    queues: Table<Sym, Queue>,
    local_queues: Table<LocalQueueId, LocalQueue>,
    cohort_parents: Table<Sym, Sym>,
    /// Whether each flavor is constrained.
    flavors: Table<Sym, bool>,
    /// Whether each admission check is MultiKueue's.
    checks: Table<Sym, bool>,
    reviews: Timers<Sym>,
    /// Each ClusterQueue's LocalQueues.
    feeders: Set<(Sym, LocalQueueId)>,
    /// Each LocalQueue's Workloads that wait for quota, oldest first.
    waiting: Set<(LocalQueueId, (Time, ObjectId))>,
    /// The ledger by ClusterQueue and namespace.
    held_by_namespace: Table<(Sym, Sym), Amounts>,
    /// Each cohort's ClusterQueues.
    cohort_members: Set<(Sym, Sym)>,
    /// How many Workloads wait because admission is blocked until others' pods are ready.
    waiting_for_ready_pods: Cell<u32>,
    shapes: Shapes,
    pub(super) now: Time,
}

tables!(Quota {
    stored {
        "queues" queues,
        "local-queues" local_queues,
        "cohort-parents" cohort_parents,
        "flavors" flavors,
        "admission-checks" checks,
        "queue-reviews" reviews,
    }
    derived { feeders, waiting, held_by_namespace, cohort_members, waiting_for_ready_pods }
});

impl Quota {
    pub fn queue(&self, name: &Sym) -> Option<&Queue> {
        self.queues.get(name)
    }

    /// The queues come in no particular order.
    pub fn queues(&self) -> impl Iterator<Item = (&Sym, &Queue)> {
        self.queues.iter()
    }

    pub fn local_queue_of(&self, workload: Workload<'_>) -> Option<&LocalQueue> {
        self.local_queues.get(&LocalQueueId::new(&workload.object.namespace, &workload.local_queue))
    }

    /// The ClusterQueue that a Workload is in, or is bound for. It is empty if that is unknown.
    pub fn queue_of(&self, workload: Workload<'_>) -> Sym {
        let bound_for = || self.local_queue_of(workload).map(|local| local.cluster_queue.clone());
        workload.cluster_queue.non_empty().or_else(bound_for).unwrap_or_default()
    }

    /// What is held, by ClusterQueue and namespace, in no particular order.
    pub fn held_by_namespace(&self) -> impl Iterator<Item = (&(Sym, Sym), &Amounts)> {
        self.held_by_namespace.iter()
    }

    /// Whether the flavor is known to suit every pod.
    pub fn is_unconstrained(&self, flavor: &Sym) -> bool {
        self.flavors.get(flavor) == Some(&false)
    }

    /// Whether admission is blocked until admitted pods are ready.
    pub fn is_admission_blocked(&self) -> bool {
        *self.waiting_for_ready_pods > 0
    }

    /// The queue and those that it can share quota with.
    pub fn peers(&self, name: &Sym) -> Vec<Sym> {
        let Some(cohort) = self.queues.get(name).and_then(|queue| queue.spec.as_ref()?.cohort.non_empty()) else {
            return vec![name.clone()];
        };
        let top = |cohort: &Sym| {
            std::iter::successors(Some(cohort), |cohort| self.cohort_parents.get(cohort)).take(16).last().cloned()
        };
        let root = top(&cohort);
        let below = self.cohort_parents.iter().map(|(child, _)| child).filter(|child| top(child) == root);
        let mut peers: Vec<_> =
            below.chain(&root).flat_map(|cohort| self.cohort_members.under(cohort)).cloned().collect();
        peers.sort();
        peers.dedup();
        peers
    }

    pub fn waiting_count(&self, queue: &Sym) -> u32 {
        self.feeders.under(queue).filter_map(|id| self.local_queues.get(id)).map(|local| local.waiting).sum()
    }

    pub fn next_review(&self) -> Option<Time> {
        self.reviews.next()
    }

    pub(super) fn longest_waiting(&self, queue: &Sym) -> Vec<ObjectId> {
        let lines = self.feeders.under(queue).flat_map(|local| self.waiting.under(local).take(WAITERS));
        let mut oldest: Vec<_> = lines.take(WAITERS * 16).collect();
        oldest.sort_unstable();
        oldest.into_iter().take(WAITERS).map(|(_, id)| *id).collect()
    }

    /// Without the AdmissionCheck itself, its name is all there is to go by.
    pub(super) fn is_multikueue_check(&self, check: &Sym) -> bool {
        self.checks.get(check).copied().unwrap_or_else(|| check.contains("multikueue"))
    }

    pub(super) fn share(&mut self, pod_sets: &[PodSet]) -> Arc<[PodSet]> {
        self.shapes.share(pod_sets)
    }

    fn schedule_review(&mut self, name: &Sym) {
        if self.queues.get(name).is_none_or(|queue| !queue.review_due) {
            self.queues.entry(name).review_due = true;
            self.reviews.set(self.now + REVIEW_DELAY, name.clone());
        }
    }

    pub(super) fn begin_review(&mut self) -> Option<Sym> {
        self.reviews.pop_due(self.now)
    }

    pub(super) fn end_review(&mut self, name: &Sym, has_leaks: bool) {
        let queue = self.queues.entry(name);
        queue.review_due = false;
        // Kueue's total for a queue is believed only after a moment, and a leak must then be weighed against it.
        let total_is_new = has_leaks && self.now.since(queue.seen.max(queue.changed)) <= MOMENT;
        if queue.peak != queue.held || total_is_new {
            queue.peak = queue.held.clone();
            self.schedule_review(name);
        } else if queue.spec.is_none() && queue.held.is_empty() {
            self.queues.remove(name);
        }
    }

    /// Builds the ledger and the indexes from the loaded rows.
    pub(super) fn rebuild(&mut self, objects: &Objects) {
        for (id, local) in self.local_queues.iter() {
            self.feeders.set((local.cluster_queue.clone(), *id), !local.cluster_queue.is_empty());
        }
        for (name, queue) in self.queues.iter() {
            if let Some(cohort) = queue.spec.as_ref().and_then(|spec| spec.cohort.non_empty()) {
                self.cohort_members.insert((cohort, name.clone()));
            }
        }
        objects.iter().for_each(|(id, object)| self.book_loaded(id, object));
    }
}
