//! The ledger: what each ClusterQueue's Workloads hold, and which of them wait. It is summed from the Workloads, and
//! never taken from a queue's status.

use std::sync::Arc;

use super::{Amounts, LocalQueueId, Quota, add, charge, value_of};
use crate::{
    engine::cluster::{Object, ObjectId},
    model::{Amount, PodSet, Sym, Time, Wait},
};

/// What one Workload adds to the ledger and to the waiting lists.
#[derive(Default, PartialEq)]
pub struct Booking {
    held: Option<(Sym, Arc<[PodSet]>)>,
    waits: Option<(LocalQueueId, Time)>,
    waits_for_ready_pods: bool,
}

impl Booking {
    pub fn of(object: &Object) -> Self {
        let Some(facts) = object.workload().filter(|_| object.was_read() && !object.is_gone()) else {
            return Self::default();
        };
        let waits = facts.waits() && !object.is_deleted();
        let place = || (LocalQueueId::new(&object.namespace, &facts.local_queue), object.created.unwrap_or_default());
        Self {
            held: facts.holds().then(|| (facts.cluster_queue.clone(), facts.pod_sets.clone())),
            waits: waits.then(place),
            waits_for_ready_pods: waits && facts.wait == Wait::PodsReady,
        }
    }
}

impl Quota {
    /// Replaces a Workload's `old` booking with its present one, and gives whether they differ.
    pub(in crate::engine::cluster) fn rebook(
        &mut self,
        id: ObjectId,
        object: &Object,
        old: &Booking,
        at: Time,
    ) -> bool {
        let new = Booking::of(object);
        if old.held != new.held {
            for (held, sign) in [(&old.held, -1), (&new.held, 1)] {
                if let Some((queue, pod_sets)) = held {
                    self.book(queue, &object.namespace, &charge(pod_sets.iter()), sign);
                    self.note_booking(queue, sign > 0, at);
                }
            }
        }
        if old.waits != new.waits {
            if let Some((queue, since)) = old.waits {
                self.waiting.remove(&(queue, (since, id)));
                self.edit_local_queue(queue, |queue| queue.waiting = queue.waiting.saturating_sub(1));
            }
            if let Some((queue, since)) = new.waits {
                self.waiting.insert((queue, (since, id)));
                self.edit_local_queue(queue, |queue| queue.waiting += 1);
            }
        }
        if old.waits_for_ready_pods != new.waits_for_ready_pods {
            let count = self.waiting_for_ready_pods.get_mut();
            *count = count.saturating_add_signed(if new.waits_for_ready_pods { 1 } else { -1 });
        }
        *old != new
    }

    /// Books a loaded Workload, leaving the queues' times and timers as they were stored.
    pub(super) fn book_loaded(&mut self, id: ObjectId, object: &Object) {
        let booking = Booking::of(object);
        if let Some((queue, pod_sets)) = &booking.held {
            self.book(queue, &object.namespace, &charge(pod_sets.iter()), 1);
        }
        if let Some((queue, since)) = booking.waits {
            self.waiting.insert((queue, (since, id)));
            self.local_queues.entry(&queue).waiting += 1;
        }
        *self.waiting_for_ready_pods.get_mut() += u32::from(booking.waits_for_ready_pods);
    }

    fn book(&mut self, queue: &Sym, namespace: &Sym, amounts: &[Amount], sign: i64) {
        if amounts.is_empty() {
            return;
        }
        add(&mut self.queues.entry(queue).held, amounts, sign);
        let key = (queue.clone(), namespace.clone());
        let held = self.held_by_namespace.entry(&key);
        add(held, amounts, sign);
        if held.is_empty() {
            self.held_by_namespace.remove(&key);
        }
    }

    fn note_booking(&mut self, name: &Sym, rose: bool, at: Time) {
        let queue = self.queues.entry(name);
        queue.changed = queue.changed.max(at);
        if rose {
            queue.rose = self.now;
            let rise =
                |held: &Amount| Amount { value: (held.value - value_of(&queue.peak, held)).max(0), ..held.clone() };
            let rises: Amounts = queue.held.iter().map(rise).collect();
            add(&mut queue.peak, &rises, 1);
        }
        self.schedule_review(name);
    }
}
