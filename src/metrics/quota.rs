//! The metrics of queues: their quota, who waits, what was wasted, and how admissions went.

use std::collections::BTreeMap;

use super::{catalog::*, samples::Samples};
use crate::{
    daemon::{ClusterView, Measures, WASTE_PERIODS},
    model::{CohortReport, QueueReport, QueueWait, QuotaRow, Sym},
};

/// The reasons for eviction whose series exist from the start, so that `increase()` sees the first one.
const USUAL_EVICTIONS: [&str; 2] = ["Preempted", "PodsReadyTimeout"];

pub fn add(samples: &mut Samples, cluster: &ClusterView, measures: &Measures) {
    let ClusterView { name, view, .. } = cluster;
    for row in &view.stats.quota {
        let labels: [&str; 5] = [name, &row.queue, &row.namespace, &row.flavor, &row.resource];
        samples.add(&QUOTA_HELD, &labels, row.held);
        samples.add(&QUOTA_LEAKED, &labels, row.leaked);
    }
    let cohorts: BTreeMap<_, _> = view.report.cohorts.iter().map(|cohort| (&cohort.name, cohort)).collect();
    for cohort in cohorts.values() {
        for QuotaRow { flavor, resource, nominal, .. } in &cohort.quota {
            if let Some(own) = nominal.filter(|own| *own > 0.0) {
                samples.add(&FLAVOR_NOMINAL, &[name, root(&cohorts, &cohort.name), "", flavor, resource], own);
            }
        }
    }
    for queue in &view.report.queues {
        flavors(samples, queue, queue.cohort.as_ref().map_or("", |cohort| root(&cohorts, cohort)));
        samples.add(&WAITING, &[name, &queue.name], 0);
        queue.waits.iter().for_each(|wait| waits(samples, cluster, &queue.name, wait));
    }
    for (queue, wait) in &view.stats.stray_waits {
        waits(samples, cluster, queue, wait);
    }
    admissions(samples, cluster);
    waste(samples, name, measures);
}

/// The cohort at the top of the tree, within which quota is shared.
fn root<'a>(cohorts: &BTreeMap<&Sym, &'a CohortReport>, cohort: &'a Sym) -> &'a str {
    let parent = |name: &&'a Sym| cohorts.get(*name).copied().filter(|it| !it.cycle)?.parent.as_ref();
    std::iter::successors(Some(cohort), parent).take(cohorts.len() + 1).last().unwrap_or(cohort)
}

fn flavors(samples: &mut Samples, queue: &QueueReport, cohort: &str) {
    for (resource, amount) in queue.nominal.iter().flatten() {
        samples.add(&QUOTA_NOMINAL, &[&queue.cluster, &queue.name, resource], *amount);
    }
    for row in &queue.quota {
        let labels: [&str; 5] = [&queue.cluster, cohort, &queue.name, &row.flavor, &row.resource];
        let amounts = [
            (&FLAVOR_NOMINAL, row.nominal),
            (&FLAVOR_HELD, Some(row.held)),
            (&FLAVOR_BORROWED, row.borrowed),
            (&FLAVOR_LENT, row.lent),
        ];
        for (metric, amount) in amounts {
            amount.into_iter().for_each(|amount| samples.add(metric, &labels, amount));
        }
        for (state, amount) in &row.states {
            samples.add(&FLAVOR_USAGE, &[&labels[..], &[state]].concat(), *amount);
        }
    }
}

fn waits(samples: &mut Samples, ClusterView { name, view, .. }: &ClusterView, queue: &str, wait: &QueueWait) {
    let labels: [&str; 3] = [name, queue, wait.reason.as_str()];
    samples.add(&WAITING, &labels[..2], wait.count);
    samples.add(&WAITS, &labels, wait.count);
    samples.raise(&OLDEST_WAIT, &labels, view.clock.unwrap_or(wait.since).since(wait.since).as_secs_f64());
    for (resource, amount) in &wait.requests {
        samples.add(&WAITING_REQUESTS, &[&labels[..], &[resource]].concat(), *amount);
    }
}

fn admissions(samples: &mut Samples, ClusterView { name, view, .. }: &ClusterView) {
    for (queue, counts) in &view.stats.queues {
        samples.add(&QUEUE_PREEMPTIONS, &[name, queue], counts.preemptions as f64);
        samples.add_buckets(&QUEUE_TIME_TO_ADMIT, &[name, queue], &counts.admissions, counts.seconds_to_admit);
        for (reason, count) in &counts.evictions {
            samples.add(&QUEUE_EVICTIONS, &[name, queue, reason], *count as f64);
        }
    }
    for queue in &view.report.queues {
        samples.add(&QUEUE_PREEMPTIONS, &[name, &queue.name], 0);
        samples.add_buckets(&QUEUE_TIME_TO_ADMIT, &[name, &queue.name], &[], 0.0);
        for reason in USUAL_EVICTIONS {
            samples.add(&QUEUE_EVICTIONS, &[name, &queue.name, reason], 0);
        }
    }
}

fn waste(samples: &mut Samples, cluster: &str, measures: &Measures) {
    for (([queue, namespace, flavor, resource], cause), wasted) in &measures.wasted {
        samples.add(&WASTED, &[cluster, queue, namespace, flavor, resource, cause.as_str()], *wasted);
    }
    for (([queue, namespace, _, resource], cause), totals) in &measures.recent_waste {
        for (days, seconds) in WASTE_PERIODS.iter().zip(totals).filter(|(_, seconds)| **seconds > 0.0) {
            let period = format!("{days}d");
            samples.add(&RECENT_WASTE, &[cluster, queue, namespace, resource, cause.as_str(), &period], *seconds);
        }
    }
}
