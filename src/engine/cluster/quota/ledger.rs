//! The ledger: what each ClusterQueue's Workloads hold. It is summed from the Workloads, and never taken from a
//! queue's status.

use std::{sync::Arc, time::Duration};

use super::{
    Amounts, Node, Place, Quota, Use, add, charge, excess, queueing::template, value_of, versions::kueue_kind,
};
use crate::{
    engine::cluster::{Cluster, Key, Object, ObjectId, Objects, Workload},
    model::{Amount, Kind, PodSet, Sym, Time, Verdict, Wait},
};

/// Released quota counts as claimed for one to two times this long. A busy cohort always has some quota that Kueue is
/// about to hand on, and a Workload that fits only into that has not been overlooked.
const HANDOVER: Duration = Duration::from_secs(15);

/// What one Workload adds to the ledger and to the indexes.
#[derive(Default, PartialEq)]
pub struct Booking {
    held: Option<(Sym, Arc<[PodSet]>)>,
    uid: Option<u64>,
    preemptor: Option<u64>,
    /// Its template, if Kueue has found no room for it.
    tried: Option<Key>,
    waits: bool,
    waits_for_ready_pods: bool,
}

impl Booking {
    pub fn of(object: &Object) -> Self {
        let Some(facts) = object.workload().filter(|_| object.was_read() && !object.is_gone()) else {
            return Self::default();
        };
        let waits = facts.awaits_quota() && !object.is_deleted();
        let edge = facts.queueing.preempted.as_ref().filter(|_| facts.finished.is_none());
        let is_tried = waits && facts.queueing.verdict() == Verdict::NoFit;
        Self {
            held: facts.holds().then(|| (facts.cluster_queue.clone(), facts.pod_sets.clone())),
            uid: object.uid.as_ref().map(|uid| uid.digest()),
            preemptor: edge.and_then(|edge| edge.uid),
            tried: is_tried.then(|| template(&object.namespace, facts)),
            waits,
            waits_for_ready_pods: waits && facts.wait == Wait::PodsReady,
        }
    }
}

impl Quota {
    /// Replaces a Workload's `old` booking with its present one. Gives whether it holds or waits otherwise than before.
    pub(in crate::engine::cluster) fn rebook(&mut self, workload: Workload<'_>, old: &Booking, at: Time) -> bool {
        let new = Booking::of(workload.object);
        self.index(workload.id, old, &new);
        if old.held != new.held {
            let charged = |held: &Option<(Sym, Arc<[PodSet]>)>, queue: &Sym| match held {
                Some((holder, pod_sets)) if holder == queue => charge(pod_sets.iter()),
                _ => Amounts::new(),
            };
            let [from, to] = [&old.held, &new.held].map(|held| held.as_ref().map(|(queue, _)| queue));
            for name in from.into_iter().chain(to.filter(|_| to != from)) {
                let (before, after) = (charged(&old.held, name), charged(&new.held, name));
                let (taken, released) = (excess(&after, &before), excess(&before, &after));
                self.book(name, &workload.object.namespace, &taken, 1);
                self.book(name, &workload.object.namespace, &released, -1);
                self.note_release(name, &released);
                let queue = self.queues.entry(name);
                queue.changed = queue.changed.max(at);
                if !taken.is_empty() {
                    let place = self.lines.get(workload.id).map(|wait| wait.place);
                    (queue.rose, queue.last_served) = (self.now, place.or(Some(Place::of(workload))));
                }
                self.note_use(name);
            }
        }
        old.held != new.held || old.waits != new.waits
    }

    fn index(&mut self, id: ObjectId, old: &Booking, new: &Booking) {
        let [from, to] = [old, new].map(|booking| booking.held.as_ref().map(|(queue, _)| queue));
        if from != to {
            from.into_iter().for_each(|queue| self.holders.remove(&(queue.clone(), id)));
            to.into_iter().for_each(|queue| self.holders.insert((queue.clone(), id)));
        }
        if old.uid != new.uid {
            old.uid.into_iter().for_each(|uid| _ = self.by_uid.remove(&uid));
            new.uid.into_iter().for_each(|uid| self.by_uid.insert(uid, id));
        }
        if old.preemptor != new.preemptor {
            old.preemptor.into_iter().for_each(|uid| self.victims.remove(&(uid, id)));
            new.preemptor.into_iter().for_each(|uid| self.victims.insert((uid, id)));
        }
        if old.tried != new.tried {
            old.tried.into_iter().for_each(|template| self.tried.remove(&(template, id)));
            new.tried.into_iter().for_each(|template| self.tried.insert((template, id)));
        }
        if old.waits_for_ready_pods != new.waits_for_ready_pods {
            let count = self.waiting_for_ready_pods.get_mut();
            *count = count.saturating_add_signed(if new.waits_for_ready_pods { 1 } else { -1 });
        }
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

    fn note_release(&mut self, name: &Sym, amounts: &[Amount]) {
        if amounts.is_empty() {
            return;
        }
        let period = HANDOVER.as_micros() as i64;
        let until = Time::from_micros((self.now.micros() / period + 2) * period);
        let key = (name.clone(), until);
        add(self.releases.entry(&key), amounts, 1);
        self.release_timers.set(until, key);
        let queue = self.queues.entry(name);
        add(&mut queue.released, amounts, 1);
        queue.attested = excess(&queue.attested, amounts);
    }

    /// Stops counting one release whose time has come.
    pub(super) fn end_handover(&mut self) {
        let Some(key) = self.release_timers.pop_due(self.now) else { return };
        let amounts = self.releases.remove(&key).unwrap_or_default();
        add(&mut self.queues.entry(&key.0).released, &amounts, -1);
        self.note_use(&key.0);
    }

    /// Passes a queue's use on to the tree, and has those whom that concerns looked at.
    pub(super) fn note_use(&mut self, name: &Sym) {
        self.update_tree(name);
        self.review_queue(name);
        self.review_use(&Node::Queue(name.clone()));
    }

    fn update_tree(&mut self, name: &Sym) {
        let Some(queue) = self.queues.get(name) else { return };
        let mut claimed = excess(&queue.attested, &queue.held);
        add(&mut claimed, &queue.held, 1);
        add(&mut claimed, &queue.released, 1);
        self.tree.set_use(name, &queue.held, &claimed);
    }

    /// Books the loaded Workloads, leaving the queues' times and timers as they were stored.
    pub(super) fn rebuild_ledger(&mut self, objects: &Objects) {
        for (id, object) in objects.iter() {
            let booking = Booking::of(object);
            self.index(id, &Booking::default(), &booking);
            if let Some((queue, pod_sets)) = &booking.held {
                self.book(queue, &object.namespace, &charge(pod_sets.iter()), 1);
            }
        }
        for (key, amounts) in self.releases.iter() {
            self.release_timers.set(key.1, key.clone());
            add(&mut self.queues.entry(&key.0).released, amounts, 1);
        }
        let names: Vec<_> = self.queues.iter().map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.update_tree(name));
    }
}

impl Cluster {
    /// Whether the ledger has all the Workloads of a ClusterQueue, and the tree all the queues that could use its quota.
    pub fn knows_use_of(&self, name: &Sym) -> bool {
        let Some(queue) = self.quota.queue(name) else { return false };
        let knows = |kind: &Kind| self.coverage.knowledge(kind, "", queue.created).is_complete();
        knows(&Kind::workload())
            && queue.spec.as_ref().is_some_and(|spec| spec.cohort.is_empty() || knows(&kueue_kind("ClusterQueue")))
    }

    /// The ClusterQueues whose use of the amount's flavor and resource leaves less for this one, which is among them.
    pub fn queues_within_reach(&self, queue: &Sym, of: &Amount) -> Vec<Sym> {
        let sources = self.quota.path(queue).sources(of);
        let is_within_reach = |other: &Sym| {
            let freed = self.quota.path(other).freeing(&[Amount { value: 1, ..of.clone() }], Use::Held);
            freed.falls().iter().any(|(node, _)| sources.contains(node))
        };
        self.quota.queues_under(&self.quota.root(queue)).filter(is_within_reach).collect()
    }

    /// Who holds the amount's flavor and resource in one ClusterQueue, and how much. The largest come first.
    pub fn holders(&self, queue: &Sym, of: &Amount) -> Vec<(Workload<'_>, i64)> {
        let workloads = self.quota.holders.under(queue).filter_map(|id| self.objects.workload(*id));
        let mut holders: Vec<_> = workloads.map(|held| (held, value_of(&charge(held.pod_sets.iter()), of))).collect();
        holders.retain(|(_, value)| *value > 0);
        holders.sort_by_key(|(held, value)| (std::cmp::Reverse(*value), &held.object.namespace, &held.object.name));
        holders
    }
}
