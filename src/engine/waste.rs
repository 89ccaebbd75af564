//! Resource time lost to leaks and churn, by finding and by day.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    case::Case,
    ledger::base_units,
    state::{State, Timer},
};
use crate::model::{Amount, Cause, FindingKind, Outcome, Quantities, Sym, Time, WasteRow};

const DAY_MICROS: i64 = 86_400_000_000;
const DAYS_KEPT: i64 = 400;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WasteKey {
    /// Days since 1970.
    day: i64,
    namespace: Sym,
    queue: Sym,
    flavor: Sym,
    resource: Sym,
    cause: Cause,
}

/// One finding's waste.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// What is held has been counted up to here.
    pub until: Time,
    totals: Quantities,
    /// The part that is not in the daily table yet, since a leak may still be retracted: day, flavor and resource.
    unbooked: BTreeMap<(i64, Sym, Sym), f64>,
}

impl Spending {
    /// Counts `amounts` as wasted from `from` to `to`. Only leaks and churn waste quota.
    pub fn add(&mut self, amounts: &[Amount], from: Time, to: Time, kind: FindingKind) {
        if !matches!(kind, FindingKind::QuotaLeak | FindingKind::Churn) {
            return;
        }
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

    /// Counts what a leak has held since it was last counted.
    pub fn accrue(&mut self, held: &[Amount], now: Time, kind: FindingKind) {
        if kind == FindingKind::QuotaLeak {
            self.add(held, self.until, now, kind);
        }
        self.until = now;
    }

    /// The total so far, with `held` counted up to `now`.
    pub fn total(&self, held: &[Amount], now: Time) -> Quantities {
        let mut totals = self.totals.clone();
        for amount in held {
            *totals.entry(amount.resource.clone()).or_default() +=
                base_units(amount) * now.since(self.until).as_secs_f64();
        }
        totals
    }
}

fn rows(case: &Case, unbooked: BTreeMap<(i64, Sym, Sym), f64>) -> impl Iterator<Item = (WasteKey, f64)> + use<> {
    let (namespace, queue, cause) = (case.namespace.clone(), case.queue.clone(), case.cause);
    unbooked.into_iter().map(move |((day, flavor, resource), seconds)| {
        (WasteKey { day, namespace: namespace.clone(), queue: queue.clone(), flavor, resource, cause }, seconds)
    })
}

impl State {
    /// Moves a finding's waste into the daily table, unless it was retracted.
    pub fn book_waste(&mut self, case: &mut Case) {
        let unbooked = std::mem::take(&mut case.spending.unbooked);
        if case.resolved.is_some_and(|(_, outcome)| outcome == Outcome::Retracted) {
            return case.spending.totals.clear();
        }
        for (key, seconds) in rows(case, unbooked) {
            if self.waste.get(&key).is_none() {
                let expiry =
                    Time::from_micros(key.day * DAY_MICROS) + Duration::from_secs(86_400 * (DAYS_KEPT as u64 + 1));
                self.set_timer(expiry, Timer::Waste(key.clone()));
            }
            *self.waste.entry(&key) += seconds;
        }
    }

    pub fn waste_rows(&self) -> Vec<WasteRow> {
        let mut sums: BTreeMap<WasteKey, f64> =
            self.waste.iter().map(|(key, seconds)| (key.clone(), *seconds)).collect();
        for (_, case) in self.cases.iter().filter(|(_, case)| case.resolved.is_none()) {
            let mut spending = case.spending.clone();
            spending.accrue(&case.held, self.now, case.kind);
            rows(case, spending.unbooked).for_each(|(key, seconds)| *sums.entry(key).or_default() += seconds);
        }
        let row = |(WasteKey { day, namespace, queue, flavor, resource, cause }, seconds)| {
            let day = Time::from_micros(day * DAY_MICROS).utc().date_naive();
            WasteRow { day, cluster: self.cluster.clone(), namespace, queue, flavor, cause, resource, seconds }
        };
        sums.into_iter().map(row).collect()
    }
}
