//! The counters that a writer keeps for the metrics, beside its engine's own.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use chrono::NaiveDate;
use hdrhistogram::Histogram;

use crate::{
    engine::Engine,
    model::{Cause, Finding, FindingKind, State, Sym, Time},
    telemetry,
};

const DAY: Duration = Duration::from_secs(86_400);

/// Longer than a finding stays open to late records and relapses.
const REMEMBERED: Duration = Duration::from_secs(3600);

const MOST_WASTE_SERIES: usize = 10_000;

/// The queue, namespace, flavor and resource, and the cause.
pub type WasteSeries = ([Sym; 4], Cause);

/// All of it starts at zero with the process.
#[derive(Clone)]
pub struct Measures {
    pub fired: BTreeMap<(FindingKind, Cause), u64>,
    /// In milliseconds.
    pub detection_delay: Histogram<u64>,
    pub wasted: BTreeMap<WasteSeries, f64>,
}

pub struct Meter {
    pub measures: Measures,
    /// The findings that were counted, with when they resolved.
    known: HashMap<String, Option<Time>>,
    pruned: Time,
    /// The most that each recent day's total has been. A total falls when a finding is retracted; a counter must not.
    peaks: HashMap<(NaiveDate, WasteSeries), f64>,
}

impl Meter {
    /// Counts nothing of what a restored engine already has.
    pub fn starting_from(engine: &mut Engine) -> Self {
        let known = engine.poll_alerts().into_iter().map(|finding| (finding.id, finding.resolved_at)).collect();
        let measures = Measures { fired: [].into(), detection_delay: telemetry::histogram(), wasted: [].into() };
        let mut meter = Self { measures, known, pruned: Time::MIN, peaks: HashMap::new() };
        meter.skip_waste(engine);
        meter
    }

    /// Counts a changed finding, with its delay if `now` is given, and tells whether its state is new.
    pub fn note(&mut self, finding: &Finding, now: Option<Time>) -> bool {
        let resolved = (finding.state == State::Resolved).then(|| finding.resolved_at.unwrap_or(finding.since));
        let before = self.known.insert(finding.id.clone(), resolved);
        if before.is_none() {
            *self.measures.fired.entry((finding.kind, finding.cause)).or_default() += 1;
            if let Some((now, due)) = now.zip(finding.fired_at) {
                // This fails only for a value that is too large to hold, and no two times are that far apart.
                let _ = self.measures.detection_delay.record(now.since(due).as_millis() as u64);
            }
        }
        before.is_none_or(|before| before.is_some() != resolved.is_some())
    }

    /// Whether the engine last gave this finding as firing.
    pub fn is_firing(&self, id: &str) -> bool {
        self.known.get(id).is_some_and(Option::is_none)
    }

    pub fn forget_old(&mut self, clock: Option<Time>) {
        if let Some(clock) = clock.filter(|clock| clock.since(self.pruned) > REMEMBERED) {
            self.known.retain(|_, resolved| resolved.is_none_or(|resolved| clock.since(resolved) < REMEMBERED));
            self.pruned = clock;
        }
    }

    pub fn count_waste(&mut self, engine: &Engine) {
        self.follow_waste(engine, 1.0);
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
