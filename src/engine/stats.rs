//! The numbers behind the metrics.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

use super::{
    ledger::base_units,
    state::{State, UnitId},
    story::Act,
};
use crate::model::{ActorClass, FindingKind, Sym};

/// Owner kinds past this many are counted as `other`, to bound a metric's labels.
const MAX_KINDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transition {
    Created,
    Admitted,
    Evicted,
    Deleted,
}

pub enum Fact {
    Workload(Transition, Sym, ActorClass),
    Admitted(Duration),
    Lived(Duration),
    Ungated(Duration),
}

/// Counters and histograms (in milliseconds) start at zero with the process.
#[derive(Clone, Debug)]
pub struct Stats {
    /// By transition, owner kind and class of actor.
    pub workloads: BTreeMap<(Transition, Sym, ActorClass), u64>,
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

impl Stats {
    pub(super) fn add(&mut self, fact: &Fact) {
        let (histogram, duration) = match fact {
            Fact::Workload(transition, kind, class) => {
                let mut key = (*transition, kind.clone(), *class);
                if self.workloads.len() >= MAX_KINDS * 8 && !self.workloads.contains_key(&key) {
                    key.1 = "other".into();
                }
                return *self.workloads.entry(key).or_default() += 1;
            }
            Fact::Admitted(duration) => (&mut self.time_to_admit, duration),
            Fact::Lived(duration) => (&mut self.lifetime, duration),
            Fact::Ungated(duration) => (&mut self.time_to_ungate, duration),
        };
        // The histogram grows to fit, and times are bounded, so recording cannot fail.
        let _ = histogram.record(duration.as_millis() as u64);
    }
}

impl State {
    pub fn record(&mut self, fact: Fact) {
        if !self.options.sorted {
            self.facts.push(fact);
        }
    }

    pub fn owner_kind(&self, unit: UnitId) -> Sym {
        let root = self.units.get(&unit).and_then(|unit| self.nodes.get(&self.root(unit.anchor)));
        root.map(|root| root.kind.name().clone()).unwrap_or_default()
    }

    pub fn count_transition(&mut self, unit: UnitId, transition: Transition, act: Act<'_>) {
        if !self.options.sorted {
            let class = act.actor().map(|actor| actor.class).unwrap_or_default();
            self.record(Fact::Workload(transition, self.owner_kind(unit), class));
        }
    }

    pub fn quota_rows(&self) -> Vec<QuotaRow> {
        let mut rows = BTreeMap::<_, (f64, f64)>::new();
        for ((queue, namespace), amounts) in self.usage.iter() {
            for amount in amounts {
                rows.entry((queue, namespace, &amount.flavor, &amount.resource)).or_default().0 = base_units(amount);
            }
        }
        for (_, case) in
            self.cases.iter().filter(|(_, case)| case.kind == FindingKind::QuotaLeak && case.resolved.is_none())
        {
            for amount in &case.held {
                let key = (&case.queue, &case.namespace, &amount.flavor, &amount.resource);
                rows.entry(key).or_default().1 += base_units(amount);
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
}
