//! Resource time lost to leaks and churn, by finding and by day.

use std::collections::BTreeMap;

use super::{FindingRecord, Findings, JobShare};
use crate::{
    engine::cluster::{
        Cluster,
        quota::{add, base_units},
    },
    model::{Amount, Cause, FindingKind, Outcome, Quantities, Sym, Time},
    stored::record,
};

pub(super) const DAY_MICROS: i64 = 86_400_000_000;
const DAYS_KEPT: i64 = 400;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WasteKey {
    /// Days since 1970.
    pub day: i64,
    pub namespace: Sym,
    pub queue: Sym,
    pub flavor: Sym,
    pub resource: Sym,
    pub cause: Cause,
}

record!(WasteKey as WasteKeyForm {
    "day" day: i64,
    "namespace" namespace: Sym,
    "queue" queue: Sym,
    "flavor" flavor: Sym,
    "resource" resource: Sym,
    "cause" cause: Cause,
});

impl WasteKey {
    pub fn start(&self) -> Time {
        Time::from_micros(self.day.saturating_mul(DAY_MICROS))
    }

    pub fn expires(&self) -> Time {
        Time::from_micros(self.day.saturating_add(DAYS_KEPT + 1).saturating_mul(DAY_MICROS))
    }
}

/// One finding's waste, in base units times seconds.
#[derive(Clone, Default, PartialEq)]
pub struct Spending {
    /// What a leak holds has been counted up to here.
    pub until: Time,
    pub totals: Quantities,
    /// The part that is not in the daily table yet, by day, flavor and resource.
    pub unbooked: BTreeMap<(i64, Sym, Sym), f64>,
    /// The same for the time during which a Kueue outage explained the finding, once none does.
    pub unbooked_for_outage: BTreeMap<(i64, Sym, Sym), f64>,
}

record!(Spending as SpendingForm {
    "until" until: Time,
    "totals" totals: Quantities,
    "unbooked" unbooked: BTreeMap<(i64, Sym, Sym), f64>,
    "unbookedForOutage" unbooked_for_outage: BTreeMap<(i64, Sym, Sym), f64>,
});

impl Spending {
    /// Counts `amounts` as wasted from `from` until now, leaving out the time that no source covered.
    fn add_seen(&mut self, cluster: &Cluster, amounts: &[Amount], from: Time) {
        cluster.coverage().seen_parts(from, cluster.now()).for_each(|(from, to)| self.add(amounts, from, to));
    }

    /// Counts `amounts` as wasted from `from` to `to`.
    pub(super) fn add(&mut self, amounts: &[Amount], from: Time, to: Time) {
        let (from, to) = (from.micros(), to.micros());
        for amount in amounts.iter().filter(|_| from < to) {
            let spent = |from: i64, to: i64| base_units(amount) * (to - from) as f64 / 1e6;
            *self.totals.entry(amount.resource.clone()).or_default() += spent(from, to);
            for day in (from / DAY_MICROS).max(to / DAY_MICROS - DAYS_KEPT)..=(to - 1) / DAY_MICROS {
                let key = (day, amount.flavor.clone(), amount.resource.clone());
                *self.unbooked.entry(key).or_default() +=
                    spent(from.max(day * DAY_MICROS), to.min((day + 1) * DAY_MICROS));
            }
        }
    }
}

impl FindingRecord {
    /// Counts what a firing leak has held since it was last counted.
    pub(super) fn accrue(&mut self, cluster: &Cluster) {
        if self.is_firing_leak() {
            self.spending.add_seen(cluster, &self.wasting, self.spending.until);
        }
        self.spending.until = cluster.now();
    }

    /// Takes in a change to one job's share. A share that has only now been witnessed has wasted since its `onset`.
    pub(super) fn replace_share(
        &mut self,
        cluster: &Cluster,
        old: Option<&JobShare>,
        new: Option<&JobShare>,
        onset: Time,
    ) {
        self.accrue(cluster);
        let (old, new) = (old.filter(|share| share.witnessed), new.filter(|share| share.witnessed));
        self.witnessed |= new.is_some();
        if self.kind != FindingKind::QuotaLeak {
            return;
        }
        match (old, new) {
            (Some(old), _) => add(&mut self.wasting, &old.held, -1),
            (None, Some(new)) => self.spending.add_seen(cluster, &new.held, onset),
            (None, None) => {}
        }
        new.into_iter().for_each(|new| add(&mut self.wasting, &new.held, 1));
    }

    /// Its waste up to now.
    pub fn wasted(&self, cluster: &Cluster) -> Quantities {
        let mut totals = self.spending.totals.clone();
        let seen = cluster.coverage().seen_parts(self.spending.until, cluster.now());
        let seconds: f64 = seen.fold(0.0, |sum, (from, to)| sum + to.since(from).as_secs_f64());
        for amount in self.wasting.iter().filter(|_| self.is_firing_leak()) {
            *totals.entry(amount.resource.clone()).or_default() += base_units(amount) * seconds;
        }
        totals
    }

    /// Charges what has been counted so far to the outage that explains the finding, if one does.
    pub(super) fn charge_outage(&mut self) {
        if self.explained_by.is_some() {
            for (key, seconds) in std::mem::take(&mut self.spending.unbooked) {
                *self.spending.unbooked_for_outage.entry(key).or_default() += seconds;
            }
        }
    }

    /// An outage's waste stays with the queue, but belongs to no namespace: no team could have prevented it.
    fn take_unbooked(&mut self) -> impl Iterator<Item = (WasteKey, f64)> + use<> {
        self.charge_outage();
        let rows = |unbooked: &mut BTreeMap<_, _>, namespace: Sym, cause| {
            let queue = self.queue.clone();
            std::mem::take(unbooked).into_iter().map(move |((day, flavor, resource), seconds)| {
                (WasteKey { day, namespace: namespace.clone(), queue: queue.clone(), flavor, resource, cause }, seconds)
            })
        };
        let own = rows(&mut self.spending.unbooked, self.namespace.clone(), self.cause);
        own.chain(rows(&mut self.spending.unbooked_for_outage, Sym::default(), Cause::Controller))
    }
}

impl Findings {
    /// Moves a finding's waste into the daily table, unless the finding was retracted.
    pub(super) fn book_waste(&mut self, record: &mut FindingRecord) {
        let unbooked = record.take_unbooked();
        if record.outcome() == Some(Outcome::Retracted) {
            return record.spending.totals.clear();
        }
        unbooked.for_each(|(key, seconds)| *self.waste.renew(&key, key.expires()) += seconds);
    }

    /// The daily totals up to now, firing leaks included.
    pub fn waste(&self, cluster: &Cluster) -> BTreeMap<WasteKey, f64> {
        let mut sums: BTreeMap<_, _> = self.waste.iter().map(|(key, seconds)| (key.clone(), *seconds)).collect();
        // Sums of fractions depend on their order.
        let mut leaks: Vec<_> = self.iter().filter(|(_, record)| record.is_firing_leak()).collect();
        leaks.sort_by_key(|(id, _)| *id);
        for mut leak in leaks.into_iter().map(|(_, leak)| leak.clone()) {
            leak.accrue(cluster);
            leak.take_unbooked().for_each(|(key, seconds)| *sums.entry(key).or_default() += seconds);
        }
        sums
    }
}
