//! The numbers behind the metrics.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

use super::Reader;
use crate::{
    engine::{
        cluster::{Act, Cluster, DeletionStep, PodChange, Transition, WorkloadChange, quota::base_units},
        undo::{Outbox, tables},
    },
    model::{Actor, ActorClass, QueueWait, Sym, Time},
};

/// Once the Workload counters have this many label sets, further owner kinds are counted as `other`.
const MAX_LABEL_SETS: usize = 512;

/// Queues past this many, and a queue's reasons for eviction past that many, are counted as [`OTHER_NAMES`].
const MAX_QUEUES: usize = 1000;
const MAX_EVICTION_REASONS: usize = 16;

/// Stands for the names that a metric has no room for. No Kubernetes name has brackets.
pub const OTHER_NAMES: &str = "(other)";

/// The upper bounds of the buckets of a queue's times to admit, in seconds.
pub const ADMISSION_BOUNDS: [f64; 10] = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 10_800.0, 21_600.0, 86_400.0];

/// What happened in one ClusterQueue.
#[derive(Clone, Debug, Default)]
pub struct QueueCounts {
    /// How many fell in each bucket. The last is for the waits beyond all bounds.
    pub admissions: [u64; ADMISSION_BOUNDS.len() + 1],
    pub seconds_to_admit: f64,
    /// By Kueue's reason.
    pub evictions: BTreeMap<Sym, u64>,
    /// How many victims its Workloads had.
    pub preemptions: u64,
}

fn bounded_entry<'a, T: Default>(map: &'a mut BTreeMap<Sym, T>, name: &Sym, most: usize) -> &'a mut T {
    let has_room = map.len() < most || map.contains_key(name);
    map.entry(if has_room { name.clone() } else { OTHER_NAMES.into() }).or_default()
}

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
    pub queues: BTreeMap<Sym, QueueCounts>,
    pub quota: Vec<QuotaRow>,
    /// The waits for ClusterQueues that the report does not list.
    pub stray_waits: Vec<(Sym, QueueWait)>,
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
            queues: BTreeMap::new(),
            quota: vec![],
            stray_waits: vec![],
            objects: 0,
            dropped: BTreeMap::new(),
        }
    }
}

enum Sample {
    Workload(Milestone, Sym, ActorClass),
    /// These three begin with the ClusterQueue.
    TimeToAdmit(Sym, Duration),
    Eviction(Sym, Sym),
    Preemption(Sym),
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
            Sample::TimeToAdmit(queue, duration) => {
                let (counts, seconds) = (bounded_entry(&mut self.queues, queue, MAX_QUEUES), duration.as_secs_f64());
                counts.admissions[ADMISSION_BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
                counts.seconds_to_admit += seconds;
                (&mut self.time_to_admit, duration)
            }
            Sample::Eviction(queue, reason) => {
                let counts = bounded_entry(&mut self.queues, queue, MAX_QUEUES);
                return *bounded_entry(&mut counts.evictions, reason, MAX_EVICTION_REASONS) += 1;
            }
            Sample::Preemption(queue) => return bounded_entry(&mut self.queues, queue, MAX_QUEUES).preemptions += 1,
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
    /// What happened up to this time was counted by the process that saved the state.
    counted_until: Option<Time>,
}

tables!(Counter { derived { recent } });

impl Counter {
    /// Starts again from zero. Restoring applies the latest steps once more, and Prometheus would count them twice.
    pub fn start_after(&mut self, clock: Option<Time>) {
        self.recent.take_before(u64::MAX).for_each(drop);
        (self.settled, self.counted_until) = (Stats::default(), clock);
    }

    pub fn observe(&mut self, cluster: &Cluster, act: Act<'_>, transition: &Transition) -> Option<()> {
        if Some(cluster.now()) <= self.counted_until {
            return None;
        }
        let queue_of = |id| cluster.objects().workload(id).map(|it| cluster.quota().queue_of(it)).unwrap_or_default();
        let (id, job, change) = match transition {
            Transition::Preemption { preemptor, .. } if act.is_witnessed() => {
                self.recent.push(Sample::Preemption(queue_of(*preemptor)));
                return Some(());
            }
            Transition::Workload { id, job, change } => (*id, *job, change),
            Transition::Pod { change: PodChange::Gates { waited }, .. } if act.is_witnessed() => {
                self.recent.push(Sample::TimeToUngate((*waited)?));
                return Some(());
            }
            _ => return None,
        };
        let (milestone, actor, detail): (_, Option<&Actor>, _) = match change {
            WorkloadChange::Deletion(step) if *step != DeletionStep::Requested => {
                let object = cluster.objects().get(id)?;
                let lived = object.created.filter(|_| act.is_witnessed()).map(|created| act.time.since(created));
                (Milestone::Deleted, object.deleter(), lived.map(Sample::Lifetime))
            }
            _ if !act.is_witnessed() => return None,
            WorkloadChange::Created => (Milestone::Created, act.actor(), None),
            WorkloadChange::Admitted { waited } => {
                (Milestone::Admitted, act.actor(), waited.map(|waited| Sample::TimeToAdmit(queue_of(id), waited)))
            }
            WorkloadChange::Evicted { reason, .. } => {
                (Milestone::Evicted, act.actor(), Some(Sample::Eviction(queue_of(id), reason.clone())))
            }
            _ => return None,
        };
        let owner = cluster.owner_of_job(job).and_then(|owner| cluster.objects().get(owner));
        let kind = owner.map(|owner| owner.kind.name().clone()).unwrap_or_default();
        self.recent.push(Sample::Workload(milestone, kind, actor.map(|actor| actor.class).unwrap_or_default()));
        detail.into_iter().for_each(|detail| self.recent.push(detail));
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
        let (stray_waits, objects) = (reader.stray_waits(), reader.cx.cluster.objects().len());
        Stats { quota: quota_rows(reader), stray_waits, objects, ..stats }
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
