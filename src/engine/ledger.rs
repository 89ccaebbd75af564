//! The quota ledger, summed from Workloads, and the queues and cohorts that it is measured against.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    graph::MOMENT,
    node::{Is, Node, WorkloadFacts},
    state::{Key, NodeId, State, Timer},
};
use crate::model::{Amount, ClusterQueueBody, KUEUE_GROUP, Kind, PodSet, Quantities, Sym, Time, Wait};

pub type Amounts = SmallVec<[Amount; 4]>;

/// How long a queue is left to settle after a change before its waiting Workloads and leaks are looked at.
const REVIEW_DELAY: Duration = Duration::from_secs(2);
/// How many of a queue's waiting Workloads are looked at, so that a long backlog costs no more than a short one.
pub const WAITERS: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub held: Amounts,
    /// The most that was held since the last review.
    pub peak: Amounts,
    /// When `held` or the spec last changed, and when `held` last rose.
    pub changed: Time,
    pub rose: Time,
    pub spec: Option<Arc<ClusterQueueBody>>,
    pub version: u64,
    pub created: Option<Time>,
    /// When the ClusterQueue, and with it Kueue's own total, was last seen.
    pub seen: Time,
    pub leaks: u32,
    pub review_due: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LocalQueue {
    pub cluster_queue: Sym,
    /// The LocalQueue itself was seen, and not only a Workload that went through it.
    pub exists: bool,
    pub stopped: bool,
    pub waiting: u32,
}

pub fn local_queue_key(namespace: &str, name: &str) -> Key {
    Key::new(3).text(namespace).text(name)
}

/// Adds or subtracts, keeping the list sorted and free of zeros.
pub fn add(sum: &mut Amounts, amounts: &[Amount], sign: i64) {
    for amount in amounts {
        let value = amount.value.wrapping_mul(sign);
        match sum.iter().position(|have| have.resource == amount.resource && have.flavor == amount.flavor) {
            Some(index) => sum[index].value = sum[index].value.wrapping_add(value),
            None => {
                let index =
                    sum.partition_point(|have| (&have.flavor, &have.resource) < (&amount.flavor, &amount.resource));
                sum.insert(index, Amount { value, ..amount.clone() });
            }
        }
    }
    sum.retain(|amount| amount.value != 0);
}

pub fn value_of(amounts: &[Amount], of: &Amount) -> i64 {
    amounts.iter().find(|have| have.resource == of.resource && have.flavor == of.flavor).map_or(0, |have| have.value)
}

/// Whether `a` has more than `b` of anything.
pub fn exceeds(a: &[Amount], b: &[Amount]) -> bool {
    a.iter().any(|amount| amount.value > value_of(b, amount))
}

pub fn base_units(amount: &Amount) -> f64 {
    amount.value as f64 / if amount.resource == "cpu" { 1000.0 } else { 1.0 }
}

pub fn quantities<'a>(amounts: impl IntoIterator<Item = &'a Amount>) -> Quantities {
    let mut sums = Quantities::new();
    for amount in amounts {
        *sums.entry(amount.resource.clone()).or_default() += base_units(amount);
    }
    sums
}

/// The pods that a PodSet's quota is for now.
pub fn pods_charged(pod_set: &PodSet) -> u32 {
    pod_set.assigned.unwrap_or(pod_set.count).min(pod_set.count.saturating_sub(pod_set.reclaimable))
}

/// What the PodSets hold, or ask for. As in Kueue, a share is divided per pod before it is multiplied.
pub fn charge<'a>(pod_sets: impl IntoIterator<Item = &'a PodSet>) -> Amounts {
    let mut sum = Amounts::new();
    for pod_set in pod_sets {
        let (all, charged) = (i64::from(pod_set.assigned.unwrap_or(pod_set.count)), i64::from(pods_charged(pod_set)));
        let share = |amount: &Amount| Amount { value: amount.value / all * charged, ..amount.clone() };
        if charged < all {
            add(&mut sum, &pod_set.amounts.iter().map(share).collect::<Amounts>(), 1);
        } else {
            add(&mut sum, &pod_set.amounts, 1);
        }
    }
    sum
}

/// Lets Workloads of the same shape share one copy of their PodSets.
pub struct Shapes(Vec<Arc<[PodSet]>>);

impl Default for Shapes {
    fn default() -> Self {
        Self(vec![Arc::default(); 1024])
    }
}

impl Shapes {
    pub fn share(&mut self, pod_sets: &[PodSet]) -> Arc<[PodSet]> {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        pod_sets.iter().for_each(|pod_set| (pod_set.count, &pod_set.amounts).hash(&mut hasher));
        let index = hasher.finish() as usize % self.0.len();
        if *self.0[index] != *pod_sets {
            self.0[index] = pod_sets.into();
        }
        self.0[index].clone()
    }
}

/// What one Workload adds to the ledger and the waiting lists.
#[derive(Default, PartialEq)]
pub struct Booking {
    held: Option<(Sym, Arc<[PodSet]>)>,
    waits: Option<(Key, Time)>,
    blocks_admission: bool,
}

impl Booking {
    pub fn of(node: &Node) -> Self {
        let Some(facts) = node.workload().filter(|_| node.is.contains(Is::KNOWN) && !node.gone()) else {
            return Self::default();
        };
        let waits = facts.waits() && !node.deleted();
        Self {
            held: facts.holds().then(|| (facts.cluster_queue.clone(), facts.pod_sets.clone())),
            waits: waits
                .then(|| (local_queue_key(&node.namespace, &facts.local_queue), node.created.unwrap_or_default())),
            blocks_admission: waits && facts.wait == Wait::PodsReady,
        }
    }
}

/// A Workload that waits for quota.
pub struct Waiter<'a> {
    pub node: &'a Node,
    pub facts: &'a WorkloadFacts,
}

impl Waiter<'_> {
    pub fn label(&self) -> String {
        format!("{}/{}", self.node.namespace, self.node.name)
    }
}

impl State {
    pub fn rebook(&mut self, id: NodeId, namespace: &Sym, old: &Booking, new: &Booking, at: Time) {
        if old.held != new.held {
            for (held, sign) in [(&old.held, -1), (&new.held, 1)] {
                if let Some((queue, pod_sets)) = held {
                    self.book(queue, namespace, &charge(pod_sets.iter()), sign, at);
                }
            }
        }
        if old.waits != new.waits {
            if let Some((key, since)) = old.waits {
                self.waiting.remove(&(key, (since, id)));
                self.edit_local_queue(key, |queue| queue.waiting = queue.waiting.saturating_sub(1));
            }
            if let Some((key, since)) = new.waits {
                self.waiting.insert((key, (since, id)));
                self.edit_local_queue(key, |queue| queue.waiting += 1);
            }
        }
        if old.blocks_admission != new.blocks_admission {
            let count = &mut self.kueue.get_mut().blocked_admissions;
            *count = if new.blocks_admission { *count + 1 } else { count.saturating_sub(1) };
        }
    }

    fn book(&mut self, name: &Sym, namespace: &Sym, amounts: &[Amount], sign: i64, at: Time) {
        let queue = self.queues.entry(name);
        add(&mut queue.held, amounts, sign);
        queue.changed = queue.changed.max(at);
        if sign > 0 {
            queue.rose = self.now;
            let rise =
                |held: &Amount| Amount { value: (held.value - value_of(&queue.peak, held)).max(0), ..held.clone() };
            let rises: Amounts = queue.held.iter().map(rise).collect();
            add(&mut queue.peak, &rises, 1);
        }
        let key = (name.clone(), namespace.clone());
        let usage = self.usage.entry(&key);
        add(usage, amounts, sign);
        if usage.is_empty() {
            self.usage.remove(&key);
        }
        self.schedule_review(name);
    }

    pub fn edit_local_queue(&mut self, key: Key, edit: impl FnOnce(&mut LocalQueue)) {
        let queue = self.local_queues.entry(&key);
        let old = queue.cluster_queue.clone();
        edit(queue);
        let new = queue.cluster_queue.clone();
        if new.is_empty() && queue.waiting == 0 {
            self.local_queues.remove(&key);
        }
        if old != new {
            self.feeders.remove(&(old, key));
            if !new.is_empty() {
                self.feeders.insert((new.clone(), key));
            }
        }
        if !new.is_empty() {
            self.schedule_review(&new);
        }
    }

    /// The ClusterQueue that a Workload is in, or is bound for; empty if unknown.
    pub fn queue_of(&self, namespace: &str, facts: &WorkloadFacts) -> Sym {
        facts.cluster_queue.non_empty().unwrap_or_else(|| {
            let local = self.local_queues.get(&local_queue_key(namespace, &facts.local_queue));
            local.map(|local| local.cluster_queue.clone()).unwrap_or_default()
        })
    }

    pub fn schedule_review(&mut self, name: &Sym) {
        if self.queues.get(name).is_none_or(|queue| !queue.review_due) {
            let queue = self.queues.entry(name);
            queue.review_due = true;
            let delay = REVIEW_DELAY + Duration::from_millis(5) * queue.leaks;
            self.set_timer(self.now + delay, Timer::Queue(name.clone()));
        }
    }

    /// Judges again the Workloads whose verdict depends on a queue that has changed.
    pub fn review_queue(&mut self, name: &Sym) {
        let peers = self.peers(name);
        let waiting = self.waiters(name).into_iter().filter_map(|waiter| waiter.facts.unit);
        let leaking = peers.iter().flat_map(|peer| self.leaks.under(peer).copied());
        self.touched = waiting.chain(leaking).collect();
        self.judge_touched();
        let queue = self.queues.entry(name);
        queue.review_due = false;
        if queue.peak != queue.held || queue.leaks > 0 && self.now.since(queue.seen.max(queue.changed)) <= MOMENT {
            queue.peak = queue.held.clone();
            self.schedule_review(name);
        } else if queue.spec.is_none() && queue.held.is_empty() && queue.leaks == 0 {
            self.queues.remove(name);
        }
    }

    /// Forgets the spec of each ClusterQueue that the list just ended did not have.
    pub fn sweep_queues(&mut self) {
        let sight = self.sights.get(&Kind::new(KUEUE_GROUP, "ClusterQueue").key());
        let Some(began) = sight.and_then(|sight| sight.unswept) else { return };
        let missing = self.queues.iter().filter(|(_, queue)| queue.spec.is_some() && queue.seen < began);
        for name in missing.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.set_queue_spec(&name, None, self.now);
        }
    }

    pub fn set_queue_spec(&mut self, name: &Sym, spec: Option<&ClusterQueueBody>, at: Time) {
        let queue = self.queues.entry(name);
        let old = std::mem::replace(&mut queue.spec, spec.cloned().map(Arc::new));
        queue.seen = self.now;
        let terms = |spec: &ClusterQueueBody| (spec.cohort.clone(), spec.restricted);
        if old.as_deref().map(terms) != spec.map(terms)
            || old.as_ref().map(|old| &old.nominal) != spec.map(|new| &new.nominal)
        {
            queue.changed = queue.changed.max(at);
            if let Some(old) = old {
                self.cohort_members.remove(&(old.cohort.clone(), name.clone()));
            }
            if let Some(cohort) = spec.and_then(|spec| spec.cohort.non_empty()) {
                self.cohort_members.insert((cohort, name.clone()));
            }
        }
        self.schedule_review(name);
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

    /// The Workloads that have waited longest for a queue.
    pub fn waiters(&self, queue: &Sym) -> Vec<Waiter<'_>> {
        let lines = self.feeders.under(queue).flat_map(|local| self.waiting.under(local).take(WAITERS));
        let mut oldest: Vec<_> = lines.take(WAITERS * 16).collect();
        oldest.sort_unstable();
        let waiter = |(_, id): &(Time, NodeId)| {
            let node = self.nodes.get(id)?;
            Some(Waiter { node, facts: node.workload()? })
        };
        oldest.into_iter().take(WAITERS).filter_map(waiter).collect()
    }

    pub fn waiting_count(&self, queue: &Sym) -> u32 {
        self.feeders.under(queue).filter_map(|key| self.local_queues.get(key)).map(|local| local.waiting).sum()
    }
}

/// Whether every PodSet finds a flavor for each of its resources in `free`, which is in the queue's order.
pub fn fits(pod_sets: &[PodSet], free: &[Amount]) -> bool {
    let mut free: Vec<Amount> = free.to_vec();
    pod_sets.iter().all(|pod_set| {
        let mut request = charge([pod_set]);
        if free.iter().any(|quota| quota.resource == "pods") && request.iter().all(|amount| amount.resource != "pods") {
            request.push(Amount { resource: "pods".into(), value: pods_charged(pod_set).into(), ..Amount::default() });
        }
        // The resources of one resource group must come from one flavor.
        while let Some(first) = request.first() {
            let serves = |flavor: &Sym| {
                let mut offered = free.iter().filter(|quota| quota.flavor == *flavor);
                offered.all(|quota| {
                    request.iter().all(|want| want.resource != quota.resource || want.value <= quota.value)
                })
            };
            let offers = free.iter().filter(|quota| quota.resource == first.resource);
            let Some(flavor) = offers.map(|quota| &quota.flavor).find(|flavor| serves(flavor)).cloned() else {
                return false;
            };
            for quota in free.iter_mut().filter(|quota| quota.flavor == flavor) {
                if let Some(index) = request.iter().position(|want| want.resource == quota.resource) {
                    quota.value -= request.remove(index).value;
                }
            }
        }
        true
    })
}
