//! The counters that a writer keeps for the metrics, beside its engine's own.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use chrono::NaiveDate;
use hdrhistogram::Histogram;

use crate::{
    engine::Engine,
    model::{Cause, Finding, FindingKind, Sym, Time},
    telemetry,
};

const DAY: Duration = Duration::from_secs(86_400);

const MOST_WASTE_SERIES: usize = 10_000;

/// How many days back the stored waste is totalled.
pub const WASTE_PERIODS: [u32; 3] = [1, 7, 30];

/// The queue, namespace, flavor and resource, and the cause.
pub type WasteSeries = ([Sym; 4], Cause);

/// All but `recent_waste` starts at zero with the process.
#[derive(Clone)]
pub struct Measures {
    pub fired: BTreeMap<(FindingKind, Cause), u64>,
    /// In milliseconds.
    pub detection_delay: Histogram<u64>,
    pub wasted: BTreeMap<WasteSeries, f64>,
    /// The total of each of the [`WASTE_PERIODS`].
    pub recent_waste: BTreeMap<WasteSeries, [f64; WASTE_PERIODS.len()]>,
}

pub struct Meter {
    pub measures: Measures,
    /// The most that each recent day's total has been. A total falls when a finding is retracted; a counter must not.
    peaks: HashMap<(NaiveDate, WasteSeries), f64>,
}

impl Meter {
    /// Leaves out the waste that a restored engine already has.
    pub fn starting_from(engine: &Engine) -> Self {
        let measures = Measures {
            fired: [].into(),
            detection_delay: telemetry::histogram(),
            wasted: [].into(),
            recent_waste: [].into(),
        };
        let mut meter = Self { measures, peaks: HashMap::new() };
        meter.skip_waste(engine);
        meter
    }

    /// Counts a new finding, and its detection delay if `now` is given.
    pub fn count_finding(&mut self, finding: &Finding, now: Option<Time>) {
        *self.measures.fired.entry((finding.kind, finding.cause)).or_default() += 1;
        if let Some((now, due)) = now.zip(finding.fired_at) {
            // This fails only for a value that is too large to hold, and no two times are that far apart.
            let _ = self.measures.detection_delay.record(now.since(due).as_millis() as u64);
        }
    }

    pub fn count_waste(&mut self, engine: &Engine) {
        self.follow_waste(engine, 1.0);
    }

    /// Totals the same whole days as the `waste` command does.
    pub fn total_recent_waste(&mut self, engine: &Engine) {
        let first_days = WASTE_PERIODS.map(|days| (Time::wall() - DAY * days).utc().date_naive());
        self.measures.recent_waste.clear();
        for row in engine.waste().into_iter().filter(|row| first_days.iter().any(|first| row.day >= *first)) {
            let series = ([row.queue, row.namespace, row.flavor, row.resource], row.cause);
            let totals = self.measures.recent_waste.entry(series).or_default().iter_mut().zip(first_days);
            totals.filter(|(_, first)| row.day >= *first).for_each(|(total, _)| *total += row.seconds);
        }
    }

    pub fn skip_waste(&mut self, engine: &Engine) {
        self.follow_waste(engine, 0.0);
    }

    fn follow_waste(&mut self, engine: &Engine, share: f64) {
        let Some(clock) = engine.clock() else { return };
        let yesterday = (clock - DAY).utc().date_naive();
        // A day more is kept than is read, since a clock that has coasted can step back over midnight.
        self.peaks.retain(|(day, _), _| day.succ_opt().is_none_or(|next| next >= yesterday));
        let wasted = &mut self.measures.wasted;
        for row in engine.waste().into_iter().filter(|row| row.day >= yesterday) {
            let series = ([row.queue, row.namespace, row.flavor, row.resource], row.cause);
            let peak = self.peaks.entry((row.day, series.clone())).or_default();
            if wasted.len() < MOST_WASTE_SERIES || wasted.contains_key(&series) {
                *wasted.entry(series).or_default() += (row.seconds - *peak).max(0.0) * share;
            }
            *peak = peak.max(row.seconds);
        }
        if wasted.len() >= MOST_WASTE_SERIES {
            let recent: HashSet<_> = self.peaks.keys().map(|(_, series)| series).collect();
            wasted.retain(|series, _| recent.contains(series));
        }
    }
}
