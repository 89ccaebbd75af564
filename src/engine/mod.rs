//! One cluster's state and rules. It does no I/O and reads no clock: observations go in, findings come out.
//!
//! `window` orders observations, `apply` folds them into the `state`, `judge` and `rules` find faults in it, `case`
//! keeps the findings, and `render` and `alerts` hand them out.

mod alerts;
mod apply;
mod blind;
mod case;
mod graph;
mod judge;
mod known;
mod ledger;
mod node;
mod prefetch;
mod render;
mod rules;
mod screen;
mod settings;
mod sight;
mod state;
mod stats;
mod story;
mod table;
#[cfg(test)]
mod tests;
mod unit;
mod waste;
mod window;
mod wording;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Context;
use foldhash::HashMap;
pub use screen::SHORT_LEAP;
pub use settings::{DetectionConfig, Settings};
pub use stats::{Stats, Transition};

use self::{
    alerts::Alerts,
    judge::READ_PATIENCE,
    node::Is,
    state::{State, UnitId},
    table::{Row, Rows},
    window::Window,
};
use crate::model::{
    Finding, FindingKind, InputSummary, Keyed, ObjectRef, Observation, OwnerName, Report, Sym, Time, TimelineRecord,
    WasteRow,
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The caller feeds observations in `sort_key` order, so nothing is kept for reordering. Such an engine only
    /// reports: it gives no alerts, statistics or checkpoints.
    pub sorted: bool,
    /// Changes are tracked for `checkpoint`.
    pub durable: bool,
    /// A leak waits for its `ReadRequest` to be answered before it fires as confirmed.
    pub verify: bool,
    pub timelines: Timelines,
}

/// Which owners get timeline records.
#[derive(Clone, Debug, Default)]
pub enum Timelines {
    #[default]
    None,
    Namespace(Sym),
    All,
}

/// Objects to read from the API server. Feed what is found (`Origin::List`; `Verb::Remove` with the UID for what is
/// not), then `What::Verified` with the token. If reading fails, feed nothing: the request is repeated.
#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub token: u64,
    pub objects: Vec<ObjectRef>,
}

/// The rows that changed since the last checkpoint. Taking one is cheap; `rows` does the encoding, on any thread.
pub struct Checkpoint(Vec<Rows>);

impl Checkpoint {
    /// Keys with their new values, or `None` for those to delete.
    pub fn rows(self) -> impl Iterator<Item = Row> {
        self.0.into_iter().flatten()
    }
}

pub struct Engine {
    state: State,
    window: Window,
    alerts: Alerts,
    /// What the settled steps have counted.
    stats: Stats,
    /// When each unit's objects were last asked for.
    asked: HashMap<UnitId, Time>,
}

/// Tells `alerts` which findings a run of steps has changed.
fn noting(alerts: &mut Alerts) -> impl FnMut(&State, u64) {
    |state, step| alerts.touch(state.cases.changed_since(step).copied())
}

impl Engine {
    pub fn new(cluster: Sym, settings: Arc<Settings>, options: Options) -> Self {
        let state = State::new(cluster, settings, options);
        Self {
            state,
            window: Window::default(),
            alerts: Alerts::default(),
            stats: Stats::default(),
            asked: HashMap::default(),
        }
    }

    /// Puts back one stored row. Call it on a new engine for every row, in any order, and then `resume`.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let (&tag, key) = key.split_first().context("a row has no key")?;
        let mut loaded = None;
        if [window::HEAD_TAG, window::STEPS_TAG].contains(&tag) {
            loaded = Some(self.window.load(tag, key, value));
        }
        self.state.each_table(|own, table| {
            if own == tag {
                loaded = Some(table.load(key, value));
            }
        });
        loaded.context("no such table").flatten().with_context(|| format!("cannot read a row of table {tag}"))
    }

    /// Ends restoring. The next `poll_alerts` gives every finding again.
    pub fn resume(&mut self) {
        self.window.resume(&mut self.state);
        self.alerts.touch(self.state.cases.iter().map(|(id, _)| *id));
    }

    /// Applies observations. Unless `Options::sorted`, they may come in any order, twice, and up to 15 minutes (or
    /// `Settings::reorder_records`) late, with the same result. Each call may replay what follows its earliest
    /// observation, so pass all that is at hand in one call.
    pub fn handle(&mut self, observations: Vec<Observation>) {
        self.handle_keyed(observations.into_iter().map(Observation::keyed).collect());
    }

    /// Like `handle`, for a caller whose own clock shows `wall`. A lone record that is ahead of that is doubted sooner.
    pub fn handle_at(&mut self, observations: Vec<Observation>, wall: Time) {
        self.window.head.door.wall = Some(wall);
        self.handle(observations);
        self.window.head.door.wall = None;
    }

    pub fn handle_keyed(&mut self, observations: Vec<Keyed>) {
        self.feed(observations, false);
    }

    fn feed(&mut self, observations: Vec<Keyed>, last: bool) {
        if self.state.options.sorted {
            return self.window.apply_sorted(&mut self.state, observations, last);
        }
        self.window.merge(&mut self.state, observations, last, &mut noting(&mut self.alerts));
        self.alerts.note_lateness(self.window.lateness, self.state.now);
        self.state.facts.take_before(self.window.head.first_step).for_each(|fact| self.stats.add(&fact));
    }

    /// Moves the clock to `silence` past the last observation. What fires is suspected; the next `handle` undoes it.
    pub fn coast(&mut self, silence: Duration) {
        let Some(until) = self.window.clock().map(|clock| clock + silence).filter(|until| *until > self.state.now)
        else {
            return;
        };
        let step = self.window.next_step();
        self.state.begin(step);
        self.state.coasting = true;
        let before = self.state.timers.first().cloned();
        self.state.advance(until);
        if self.state.timers.first() != before.as_ref() {
            noting(&mut self.alerts)(&self.state, step);
        }
    }

    /// Ends a file's input, at `at` if that is given, and settles all timeline records.
    pub fn finish(&mut self, at: Option<Time>) {
        self.feed(vec![], true);
        self.window.settle(&mut self.state, true);
        if let Some(at) = at.filter(|at| *at > self.state.now) {
            self.state.advance(at);
        }
    }

    /// Takes new thresholds. They apply to each job from its next change or deadline.
    pub fn reconfigure(&mut self, settings: Arc<Settings>) {
        self.state.settings = settings;
    }

    pub fn clock(&self) -> Option<Time> {
        self.window.clock().map(|clock| clock.max(self.state.now))
    }

    /// The firing and resolved findings whose state, cause, severity, confidence, count, actor or `explained_by`
    /// changed. One that a late record disproved comes once more, as `retracted`. A finding can come as resolved
    /// without having come as firing.
    pub fn poll_alerts(&mut self) -> Vec<Finding> {
        self.alerts.poll(&self.state)
    }

    /// Lets the next `poll_alerts` give the findings that wait for late records, since none is to come.
    pub fn stop_waiting(&mut self) {
        self.alerts.ended = true;
    }

    pub fn poll_reads(&mut self) -> Vec<ReadRequest> {
        let (units, state) = (std::mem::take(&mut self.state.reads), &self.state);
        let mut deferred = BTreeSet::new();
        self.asked.retain(|_, asked| state.now.since(*asked) < READ_PATIENCE / 2);
        let request = |id: UnitId| {
            let unit = state.units.get(&id).filter(|unit| {
                unit.watches.iter().any(|watch| watch.kind == FindingKind::QuotaLeak && !watch.verified)
            })?;
            let anchor = state.nodes.get(&unit.anchor).filter(|node| node.is.contains(Is::KNOWN) && !node.gone());
            let workloads = state.workloads_of(id).filter(|(.., facts)| facts.holds()).map(|(_, node, _)| node);
            let objects = anchor.into_iter().chain(workloads).map(|node| node.reference()).collect();
            // A replay asks again for what was just asked. If that read fails, this one follows.
            if self.asked.contains_key(&id) {
                deferred.insert(id);
                return None;
            }
            self.asked.insert(id, state.now);
            Some(ReadRequest { token: id.get(), objects })
        };
        let requests = units.into_iter().filter_map(request).collect();
        self.state.reads.extend(deferred);
        requests
    }

    /// Takes the timeline records that reordering can no longer change. Store them with the next checkpoint: a
    /// restored engine gives again exactly those that were taken after it.
    pub fn poll_timeline(&mut self) -> Vec<TimelineRecord> {
        let settled = if self.state.options.sorted { u64::MAX } else { self.window.head.first_step };
        self.state.timeline.take_before(settled).collect()
    }

    /// The owner's records that `poll_timeline` has not given yet.
    pub fn recent_timeline(&self, owner: &OwnerName) -> Vec<TimelineRecord> {
        self.state.timeline.iter().filter(|record| owner.matches(&record.namespace, &record.owner)).cloned().collect()
    }

    /// Costs time by findings and queues, not by objects. The caller fills in `input.records` and `input.unreadable`.
    pub fn report(&self) -> Report {
        let (state, counts) = (&self.state, &self.window.head.door);
        let (from, to) = (state.pulse.first, self.window.clock());
        let mut report = Report {
            findings: state.findings(),
            queues: state.queue_reports(),
            blind_spots: state.blind_spots(counts.too_late),
            input: InputSummary {
                used: counts.used,
                duplicates: counts.duplicates,
                from,
                to,
                ..InputSummary::default()
            },
            ..Report::default()
        };
        report.sort();
        report
    }

    pub fn stats(&self) -> Stats {
        let (mut stats, counts) = (self.stats.clone(), &self.window.head.door);
        self.state.facts.iter().for_each(|fact| stats.add(fact));
        let dropped = [
            ("duplicate", counts.duplicates),
            ("too-late", counts.too_late),
            ("absurd-time", counts.absurd),
            ("too-many-objects", self.state.pulse.untracked),
        ];
        Stats { quota: self.state.quota_rows(), objects: self.state.nodes.len(), dropped: dropped.into(), ..stats }
    }

    /// Daily totals of the last 400 days, open findings included.
    pub fn waste(&self) -> Vec<WasteRow> {
        self.state.waste_rows()
    }

    /// Once its rows are stored, they stand for everything that `handle` was given so far.
    pub fn checkpoint(&mut self) -> Checkpoint {
        let mut rows = Vec::from(self.window.save());
        self.state.each_table(|tag, table| rows.push(table.save(tag)));
        Checkpoint(rows)
    }
}
