//! The quota that nobody held, for each tree of cohorts and each ClusterQueue that is in none.

use std::{collections::BTreeMap, time::Duration};

use super::usage::{Entry, Rate};
use crate::{
    engine::{
        cluster::{
            Cluster,
            quota::{Amounts, Node, add},
        },
        undo::{Cell, Outbox, Table, tables},
    },
    model::{Amount, Sym, Time, UsageIncrement, UsageKey, WaitReason},
};

/// Summing a tree costs as much as it has queues, so it is done this often, and not for every change.
const SAMPLING: Duration = Duration::from_secs(10);

/// A tree's root cohort, or else its one ClusterQueue.
type Root = (Sym, Sym);

#[derive(Default)]
pub struct IdleQuota {
    /// Each tree's idle quota, and since when it has been so.
    meters: Table<Root, (Time, Rate)>,
    next_sample: Cell<Time>,
    entries: Outbox<Entry>,
}

tables!(IdleQuota { stored { "idle-quota" meters, "idle-quota-sample" next_sample } derived { entries } });

#[derive(Default)]
struct Sum {
    unheld: Amounts,
    has_waiters: bool,
    is_unknown: bool,
}

fn idle_now(cluster: &Cluster) -> BTreeMap<Root, Rate> {
    let (quota, mut sums) = (cluster.quota(), BTreeMap::<Root, Sum>::new());
    let queues = quota.queues().filter(|(_, queue)| queue.spec.is_some()).map(|(name, _)| Node::Queue(name.clone()));
    for node in queues.chain(quota.tree().cohorts().map(|(_, branch)| branch.node.clone())) {
        let sum = sums.entry(match quota.tree().root(&node) {
            Node::Cohort(name) => (name, Sym::default()),
            Node::Queue(name) => (Sym::default(), name),
        });
        let sum = sum.or_default();
        for account in quota.tree().path(&node).accounts() {
            let (flavor, resource) = (account.flavor.clone(), account.resource.clone());
            add(&mut sum.unheld, &[Amount { flavor, resource, value: account.nominal.unwrap_or(0) }], 1);
        }
        if let Node::Queue(name) = &node {
            quota.queue(name).into_iter().for_each(|queue| add(&mut sum.unheld, &queue.held, -1));
            sum.is_unknown |= !cluster.knows_use_of(name);
            let mut waits = quota.lines().of_queue(name).filter_map(|line| quota.lines().first(line));
            // The others would wait however much quota there was.
            use WaitReason::{Order, Preempting, Quota, Topology, Unknown};
            sum.has_waiters |=
                waits.any(|(_, wait)| matches!(wait.reason, Quota | Order | Preempting | Topology | Unknown));
        }
    }
    sums.values_mut().for_each(|sum| sum.unheld.retain(|amount| amount.value > 0));
    let known = sums.into_iter().filter(|(_, sum)| !sum.is_unknown && !sum.unheld.is_empty());
    known.map(|(root, sum)| (root, Rate::idle(&sum.unheld, sum.has_waiters))).collect()
}

/// Leaves out the time that no source covered, since the quota may have been held then.
fn entries(cluster: &Cluster, (cohort, queue): &Root, (since, rate): &(Time, Rate), to: Time) -> Vec<Entry> {
    let key = UsageKey { cohort: cohort.clone(), queue: queue.clone(), ..UsageKey::default() };
    cluster
        .coverage()
        .seen_parts(*since, to)
        .map(|(from, to)| Entry::new(key.clone(), rate.clone(), from, to))
        .collect()
}

impl IdleQuota {
    /// Call this before the clock moves on to `to`. The cluster stays as it is until then.
    pub fn sample(&mut self, cluster: &Cluster, to: Time) {
        if *self.next_sample <= to && !cluster.coverage().is_listing() {
            let at = cluster.now().max(*self.next_sample);
            // The samples fall on fixed times, so that no threshold moves them.
            let past = to.micros().rem_euclid(SAMPLING.as_micros() as i64);
            *self.next_sample.get_mut() = Time::from_micros(to.micros() - past) + SAMPLING;
            self.set(cluster, idle_now(cluster), at);
        }
    }

    fn set(&mut self, cluster: &Cluster, mut rates: BTreeMap<Root, Rate>, at: Time) {
        let is_changed = |(root, (_, old)): &(&Root, &(Time, Rate))| rates.get(*root) != Some(old);
        let mut changed: Vec<_> = self.meters.iter().filter(is_changed).map(|(root, _)| root.clone()).collect();
        changed.sort();
        for root in changed {
            let ended = self.meters.remove(&root).into_iter().flat_map(|meter| entries(cluster, &root, &meter, at));
            ended.for_each(|entry| self.entries.push(entry));
        }
        rates.retain(|root, _| !self.meters.contains(root));
        rates.into_iter().for_each(|(root, rate)| self.meters.insert(root, (at, rate)));
    }

    /// Hands out all that was idle up to now.
    pub fn flush(&mut self, cluster: &Cluster) {
        self.set(cluster, BTreeMap::new(), cluster.now());
    }

    /// Takes the usage of the steps before `step`.
    pub fn take_before(&mut self, step: u64, visit: &mut dyn FnMut(&UsageIncrement)) {
        self.entries.take_before(step).for_each(|entry| entry.expand(visit));
    }

    /// Visits the usage up to `to` that has not been taken yet.
    pub fn recent(&self, cluster: &Cluster, to: Time, visit: &mut dyn FnMut(&UsageIncrement)) {
        self.entries.iter().for_each(|entry| entry.expand(visit));
        let open = self.meters.iter().flat_map(|(root, meter)| entries(cluster, root, meter, to));
        open.for_each(|entry| entry.expand(visit));
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn quota_that_nobody_holds_is_idle() {
        let mut scene = Scene::new();
        let nominal = vec![Amount { flavor: "default".into(), resource: GPU.into(), value: 8 }];
        let queue = Detail::ClusterQueue(Box::new(ClusterQueueBody { nominal, ..ClusterQueueBody::default() }));
        scene.create(Kind::new(KUEUE_GROUP, "ClusterQueue"), "gpu", "", queue).wait(1000);
        scene.job("train").workload("wl", "train", &[pod_set("main", 6)]).admit("wl").wait(1000);
        let idle: f64 = scene.engine().poll_usage().iter().map(|it| it.seconds.idle).sum();
        assert!((idle - 10_000.0).abs() < 100.0, "{idle}");
    }
}
