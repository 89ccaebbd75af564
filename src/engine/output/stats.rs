//! The numbers behind the metrics.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

use super::Reader;
use crate::{
    engine::{
        cluster::{Act, Cluster, DeletionStep, PodChange, Transition, WorkloadChange, quota::base_units},
        undo::{Outbox, tables},
    },
    model::{Actor, ActorClass, Sym},
};

/// Once the Workload counters have this many label sets, further owner kinds are counted as `other`.
const MAX_LABEL_SETS: usize = 512;

/// A step in a Workload's life that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Created,
    Admitted,
    Evicted,
    Deleted,
}

/// Counters and histograms (in milliseconds) start at zero with the process.
#[derive(Clone, Debug)]
pub struct Stats {
    /// By milestone, owner kind and class of actor.
    pub workloads: BTreeMap<(Milestone, Sym, ActorClass), u64>,
    pub time_to_admit: Histogram<u64>,
    pub lifetime: Histogram<u64>,
    pub time_to_ungate: Histogram<u64>,
    pub quota: Vec<QuotaRow>,
    pub objects: usize,
    /// Observations that were not used, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
}

/// Quota in base units.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaRow {
    pub queue: Sym,
    pub namespace: Sym,
    pub flavor: Sym,
    pub resource: Sym,
    pub held: f64,
    pub leaked: f64,
}

impl Default for Stats {
    fn default() -> Self {
        let histogram = || Histogram::new(2).expect("two significant digits are allowed");
        Self {
            workloads: BTreeMap::new(),
            time_to_admit: histogram(),
            lifetime: histogram(),
            time_to_ungate: histogram(),
            quota: vec![],
            objects: 0,
            dropped: BTreeMap::new(),
        }
    }
}

enum Sample {
    Workload(Milestone, Sym, ActorClass),
    TimeToAdmit(Duration),
    Lifetime(Duration),
    TimeToUngate(Duration),
}

impl Stats {
    fn add(&mut self, sample: &Sample) {
        let (histogram, duration) = match sample {
            Sample::Workload(milestone, kind, class) => {
                let mut key = (*milestone, kind.clone(), *class);
                if self.workloads.len() >= MAX_LABEL_SETS && !self.workloads.contains_key(&key) {
                    key.1 = "other".into();
                }
                return *self.workloads.entry(key).or_default() += 1;
            }
            Sample::TimeToAdmit(duration) => (&mut self.time_to_admit, duration),
            Sample::Lifetime(duration) => (&mut self.lifetime, duration),
            Sample::TimeToUngate(duration) => (&mut self.time_to_ungate, duration),
        };
        // The histogram grows to fit, and times are bounded, so recording cannot fail.
        let _ = histogram.record(duration.as_millis() as u64);
    }
}

/// Counts transitions. Those of steps that may still be undone are kept apart from the totals.
#[derive(Default)]
pub struct Counter {
    settled: Stats,
    recent: Outbox<Sample>,
}

tables!(Counter { derived { recent } });

impl Counter {
    pub fn observe(&mut self, cluster: &Cluster, act: Act<'_>, transition: &Transition) -> Option<()> {
        let (id, job, change) = match transition {
            Transition::Workload { id, job, change } => (*id, *job, change),
            Transition::Pod { change: PodChange::Gates { waited }, .. } if act.is_witnessed() => {
                self.recent.push(Sample::TimeToUngate((*waited)?));
                return Some(());
            }
            _ => return None,
        };
        let (milestone, actor, duration): (_, Option<&Actor>, _) = match change {
            WorkloadChange::Deletion(step) if *step != DeletionStep::Requested => {
                let object = cluster.objects().get(id)?;
                let lived = object.created.filter(|_| act.is_witnessed()).map(|created| act.time.since(created));
                (Milestone::Deleted, object.deleter(), lived.map(Sample::Lifetime))
            }
            _ if !act.is_witnessed() => return None,
            WorkloadChange::Created => (Milestone::Created, act.actor(), None),
            WorkloadChange::Admitted { waited } => (Milestone::Admitted, act.actor(), waited.map(Sample::TimeToAdmit)),
            WorkloadChange::Evicted { .. } => (Milestone::Evicted, act.actor(), None),
            _ => return None,
        };
        let owner = cluster.owner_of_job(job).and_then(|owner| cluster.objects().get(owner));
        let kind = owner.map(|owner| owner.kind.name().clone()).unwrap_or_default();
        self.recent.push(Sample::Workload(milestone, kind, actor.map(|actor| actor.class).unwrap_or_default()));
        duration.into_iter().for_each(|duration| self.recent.push(duration));
        Some(())
    }

    /// Adds what the steps before `step` have counted to the totals.
    pub fn settle(&mut self, step: u64) {
        self.recent.take_before(step).for_each(|sample| self.settled.add(&sample));
    }

    /// The statistics, except for what was dropped.
    pub fn stats(&self, reader: Reader<'_>) -> Stats {
        let mut stats = self.settled.clone();
        self.recent.iter().for_each(|sample| stats.add(sample));
        Stats { quota: quota_rows(reader), objects: reader.cx.cluster.objects().len(), ..stats }
    }
}

fn quota_rows(reader: Reader<'_>) -> Vec<QuotaRow> {
    let mut rows = BTreeMap::<_, (f64, f64)>::new();
    for ((queue, namespace), amounts) in reader.cx.cluster.quota().held_by_namespace() {
        for amount in amounts {
            rows.entry((queue, namespace, &amount.flavor, &amount.resource)).or_default().0 = base_units(amount);
        }
    }
    for leak in reader.findings.firing_leaks() {
        for amount in &leak.held {
            rows.entry((&leak.queue, &leak.namespace, &amount.flavor, &amount.resource)).or_default().1 +=
                base_units(amount);
        }
    }
    let row = |((queue, namespace, flavor, resource), (held, leaked)): ((&Sym, &Sym, &Sym, &Sym), _)| QuotaRow {
        queue: queue.clone(),
        namespace: namespace.clone(),
        flavor: flavor.clone(),
        resource: resource.clone(),
        held,
        leaked,
    };
    rows.into_iter().map(row).collect()
}
