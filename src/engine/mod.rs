//! One cluster's state and rules. It does no I/O and reads no clock: observations go in, and findings come out.
//!
//! Each folder is a layer that uses only those before it in this list: `undo`, `order`, `cluster`, `rules`, `findings`,
//! `output`. `layers` passes observations through them, and `format_1` reads what an earlier release stored.

#![deny(clippy::disallowed_methods)]

mod cluster;
mod findings;
mod format_1;
mod layers;
mod order;
mod output;
mod rules;
#[cfg(test)]
mod tests;
mod undo;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use foldhash::HashMap;

use self::{
    cluster::JobId,
    findings::READ_PATIENCE,
    layers::Layers,
    order::{Replay, Window},
    undo::{Part, Row, Rows, Tables},
};
pub use self::{
    cluster::Timelines,
    layers::Options,
    order::{SHORT_LEAP, ServerClocks, WrongClock},
    output::{ADMISSION_BOUNDS, Milestone, OTHER_NAMES, Stats},
    rules::{DetectionConfig, Settings},
};
use crate::model::{
    Answer, DeedRecord, Filter, Finding, InputSummary, JobName, Keyed, Kind, NameMatch, ObjectRef, Observation, Report,
    Sym, Time, TimelineRecord, UsageIncrement, UsageKey, UsageSeconds, WasteRow, WorkloadPage, WorkloadQuery,
};

/// Objects to read from the API server. Feed what is found (`Origin::List`; `Verb::Remove` with the UID for what is
/// not), then `What::Verified` with the token. If reading fails, feed nothing: the request is repeated.
#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub token: u64,
    pub objects: Vec<ObjectRef>,
}

/// The rows that changed since the last checkpoint. Taking one is cheap; `rows` does the encoding, on any thread.
pub struct ChangedRows(Vec<Rows>);

impl ChangedRows {
    /// Keys with their new values, or `None` for those to delete.
    pub fn rows(self) -> impl Iterator<Item = Row> {
        self.0.into_iter().flatten()
    }
}

/// The calls come in this order:
///
/// 1. [`new`](Self::new). To go on from stored rows, [`restore`](Self::restore) each, and then [`resume`](Self::resume).
/// 2. [`handle`](Self::handle) whenever observations arrive, or [`coast`](Self::coast) while none do.
/// 3. After either, [`poll_alerts`](Self::poll_alerts) and [`poll_reads`](Self::poll_reads).
/// 4. Now and then, [`poll_timeline`](Self::poll_timeline) and [`checkpoint`](Self::checkpoint), stored together.
/// 5. At the end of a file, [`finish`](Self::finish).
///
/// The methods that take `&self` may be called at any point.
pub struct Engine {
    layers: Layers,
    window: Window,
    /// When each job's objects were last asked for.
    asked: HashMap<JobId, Time>,
    /// The jobs whose objects are to be asked for again, once the last request has had its time.
    to_ask_again: BTreeSet<JobId>,
}

impl Engine {
    pub fn new(cluster: Sym, settings: Arc<Settings>, options: Options) -> Self {
        let layers = Layers::new(cluster, settings.clone(), options);
        let mut engine =
            Self { layers, window: Window::default(), asked: HashMap::default(), to_ask_again: BTreeSet::new() };
        engine.reconfigure(settings);
        engine
    }

    /// Takes new thresholds. They apply to each job from its next change or deadline.
    pub fn reconfigure(&mut self, settings: Arc<Settings>) {
        self.window.set_capacity(settings.reorder_records);
        self.layers.cluster.configure(settings.owners.clone(), settings.max_objects);
        self.layers.settings = settings;
    }

    /// Turns all of one cluster's rows of format 1 into rows of the present format.
    pub fn migrate_from_format_1(rows: Vec<(Vec<u8>, Vec<u8>)>) -> anyhow::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        format_1::migrate(&rows)
    }

    /// Puts back one stored row. Call it on a new engine for every row, in any order, and then `resume`.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let (table, key) = undo::split_key(key).context("a row names no table")?;
        let mut is_loaded = self.window.load(table, key, value);
        self.layers.each_table(&mut |part| match part {
            Part::Stored(name, rows) if name == table => is_loaded = rows.load(key, value).map(|()| true),
            Part::Stored(..) | Part::Derived(_) => {}
        });
        let is_loaded = is_loaded.with_context(|| format!("cannot read a row of the table {table:?}"))?;
        anyhow::ensure!(is_loaded, "there is no table {table:?}");
        Ok(())
    }

    /// Whether a row holds a total of waste. The store keeps these apart from the other rows, so that damage to one
    /// group spares the other. `restore` and `resume` must therefore work with either group alone.
    pub fn is_waste_row(key: &[u8]) -> bool {
        Self::table_of_row(key) == Some("waste")
    }

    pub fn table_of_row(key: &[u8]) -> Option<&str> {
        undo::split_key(key).map(|(table, _)| table)
    }

    /// Ends restoring. The next `poll_alerts` gives every finding again. `wall` is as for `handle_at`.
    pub fn resume(&mut self, wall: Time) {
        self.layers.cluster.rebuild();
        self.layers.findings.rebuild();
        self.layers.usage.rebuild();
        let cx = rules::Context { cluster: &self.layers.cluster, settings: &self.layers.settings };
        self.layers.findings.find_unbooked(cx);
        let held = self.window.resume(&mut self.layers);
        self.layers.counter.start_after(self.window.clock());
        self.layers.alerts.restore(self.layers.findings.iter().map(|(id, _)| id));
        if !held.is_empty() {
            self.handle_at(held, wall);
        }
    }

    /// Applies observations. Unless `Options::sorted`, they may come in any order, twice, and up to 15 minutes late,
    /// with the same result. `Settings::reorder_records` can shorten that time. Each call may replay what follows its
    /// earliest observation, so pass all that is at hand in one call.
    pub fn handle(&mut self, observations: Vec<Observation>) {
        self.feed(observations.into_iter().map(Observation::keyed).collect(), None, false);
    }

    /// Like `handle`, for a caller whose own clock shows `wall`. A lone record that is ahead of that is doubted sooner.
    pub fn handle_at(&mut self, observations: Vec<Observation>, wall: Time) {
        self.feed(observations.into_iter().map(Observation::keyed).collect(), Some(wall), false);
    }

    /// Like `handle`, for an engine that is `Options::sorted`. It gives the observations back, for any thread to free.
    pub fn handle_sorted(&mut self, observations: Vec<Keyed>) -> Vec<Keyed> {
        self.window.apply_sorted(&mut self.layers, observations, false)
    }

    /// About how many observations `handle` would replay for one of this time. `None` if that one will soon be too late,
    /// once those that are `coming` have overtaken it too.
    pub fn replay_size(&self, time: Time, coming: &[Observation]) -> Option<usize> {
        self.window.replay_size(&self.layers, time, coming)
    }

    /// Whether a watch shows each change of a Workload as it happens.
    pub fn watches_workloads(&self) -> bool {
        self.layers.cluster.coverage().is_watched(&Kind::workload())
    }

    fn feed(&mut self, observations: Vec<Keyed>, wall: Option<Time>, last: bool) {
        if self.layers.options.sorted {
            return drop(self.window.apply_sorted(&mut self.layers, observations, last));
        }
        let lateness = self.window.merge(&mut self.layers, observations, wall, last);
        self.layers.alerts.note_lateness(lateness, self.layers.cluster.now());
    }

    /// Moves the clock to `silence` past the last observation. What fires is suspected; the next `handle` undoes it.
    pub fn coast(&mut self, silence: Duration) {
        let until = self.window.clock().map(|clock| clock + silence).filter(|until| *until > self.layers.cluster.now());
        let Some(until) = until else { return };
        let step = self.window.next_step();
        let has_deadline = self.layers.findings.next_job_deadline().is_some_and(|due| due <= until);
        self.layers.begin(step);
        self.layers.cluster.set_coasting(true);
        self.layers.cluster.note_silence(until);
        self.layers.advance(until);
        if has_deadline {
            self.layers.note_changes_since(step);
        }
    }

    /// Ends a file's input, at `at` if that is given, and settles all timeline records and usage.
    pub fn finish(&mut self, at: Option<Time>) {
        self.feed(vec![], None, true);
        self.layers.finish_round();
        self.window.settle_all(&mut self.layers);
        if let Some(at) = at.filter(|at| *at > self.layers.cluster.now()) {
            self.layers.advance(at);
        }
        self.layers.usage.flush_all(&self.layers.cluster);
        self.layers.idle_quota.flush(&self.layers.cluster);
    }

    pub fn clock(&self) -> Option<Time> {
        self.window.clock().map(|clock| clock.max(self.layers.cluster.now()))
    }

    /// The firing and resolved findings whose state, cause, severity, confidence, count, actor or `explained_by`
    /// changed. One that a late record disproved comes once more, as `retracted`. A finding can come as resolved
    /// without having come as firing.
    pub fn poll_alerts(&mut self) -> Vec<Finding> {
        let mut alerts = std::mem::take(&mut self.layers.alerts);
        let reader = self.layers.reader();
        let changed = alerts.poll(reader.findings, reader.cx.cluster.now(), |id, record| reader.finding(id, record));
        self.layers.alerts = alerts;
        changed
    }

    /// Lets the next `poll_alerts` give the findings that wait for late records, since none is to come.
    pub fn stop_waiting(&mut self) {
        self.layers.alerts.stop_waiting();
    }

    pub fn poll_reads(&mut self) -> Vec<ReadRequest> {
        let mut jobs = std::mem::take(&mut self.to_ask_again);
        jobs.extend(self.layers.findings.take_reads());
        jobs.retain(|job| self.layers.findings.awaits_read(*job));
        let cluster = &self.layers.cluster;
        self.asked.retain(|_, asked| cluster.now().since(*asked) < READ_PATIENCE / 2);
        let mut requests = vec![];
        for job in jobs {
            // A replay asks again for what was just asked. If that read fails, this one follows.
            if self.asked.contains_key(&job) {
                self.to_ask_again.insert(job);
                continue;
            }
            self.asked.insert(job, cluster.now());
            let subject = cluster.jobs().get(job).and_then(|job| cluster.objects().get(job.workload_owner));
            let workloads =
                cluster.workloads_of(job).filter(|workload| workload.holds()).map(|workload| workload.object);
            let objects =
                subject.filter(|subject| subject.was_read() && !subject.is_gone()).into_iter().chain(workloads);
            requests
                .push(ReadRequest { token: job.number(), objects: objects.map(|object| object.reference()).collect() });
        }
        requests
    }

    /// Takes the timeline records that reordering can no longer change. Store them with the next checkpoint: a
    /// restored engine gives again exactly those that were taken after it.
    pub fn poll_timeline(&mut self) -> Vec<TimelineRecord> {
        self.layers.timelines.take_before(self.first_open_step())
    }

    fn first_open_step(&self) -> u64 {
        if self.layers.options.sorted { u64::MAX } else { self.window.first_step() }
    }

    /// Takes the usage that reordering can no longer change. Store it with the next checkpoint, like the timelines.
    pub fn poll_usage(&mut self) -> Vec<UsageIncrement> {
        let (step, mut sums) = (self.first_open_step(), BTreeMap::<UsageKey, UsageSeconds>::new());
        let mut add = |increment: &UsageIncrement| *sums.entry(increment.key.clone()).or_default() += increment.seconds;
        self.layers.usage.take_before(step, &mut add);
        self.layers.idle_quota.take_before(step, &mut add);
        sums.into_iter().map(|(key, seconds)| UsageIncrement { key, seconds }).collect()
    }

    /// Visits the usage up to the last observation that `poll_usage` has not given yet.
    pub fn recent_usage(&self, mut visit: impl FnMut(&UsageIncrement)) {
        let (cluster, to) = (&self.layers.cluster, self.window.clock().unwrap_or_default());
        self.layers.usage.recent(cluster, to, &mut visit);
        self.layers.idle_quota.recent(cluster, to, &mut visit);
    }

    /// The records that `poll_timeline` has not given yet.
    pub fn recent_records(&self) -> impl Iterator<Item = &TimelineRecord> {
        self.layers.timelines.recent()
    }

    /// Like `poll_timeline`, for what `top` counts.
    pub fn poll_deeds(&mut self) -> Vec<DeedRecord> {
        self.layers.deeds.take_before(self.first_open_step())
    }

    /// What `poll_deeds` has not given yet.
    pub fn recent_deeds(&self) -> Vec<DeedRecord> {
        self.layers.deeds.recent().cloned().collect()
    }

    /// Whether changes were seen as they happened, and not only in a list of objects.
    pub fn has_history(&self) -> bool {
        let sources = self.layers.cluster.coverage().sources();
        sources.audit_first.is_some() || sources.watch_last.is_some()
    }

    /// This, `why` and `search` look at every object once.
    pub fn workloads(&self, query: &WorkloadQuery) -> WorkloadPage {
        output::workloads(self.layers.reader(), query)
    }

    /// The facts about each owner that the name means. They are not put into words yet.
    pub fn why(&self, name: &JobName, filter: &Filter) -> Vec<Answer> {
        output::why(self.layers.reader(), &self.layers.past_waits, name, filter)
    }

    pub fn search(&self, name: &JobName, filter: &Filter, limit: usize) -> Vec<NameMatch> {
        output::search(&self.layers.cluster, name, filter, limit)
    }

    /// Costs time by findings and queues, not by objects. The caller fills in `input.records` and `input.unreadable`.
    pub fn report(&self) -> Report {
        let (reader, counts) = (self.layers.reader(), self.window.counts());
        let (from, to) = (self.layers.cluster.coverage().sources().first, self.window.clock());
        let (queues, cohorts) = reader.queues();
        let mut report = Report {
            findings: reader.findings(),
            queues,
            cohorts,
            kueue: reader.kueue().into_iter().collect(),
            blind_spots: output::blind_spots(reader, counts, !self.layers.options.sorted),
            input: InputSummary {
                used: counts.used,
                duplicates: counts.duplicates,
                from,
                to,
                ..InputSummary::default()
            },
            ..Report::default()
        };
        let present =
            (!self.layers.options.usage).then(|| output::UsageLedger::of_the_present(reader.cx, reader.findings));
        let usage = present.as_ref().unwrap_or(&self.layers.usage);
        report.queues.iter_mut().for_each(|queue| usage.describe(queue));
        report.sort();
        report
    }

    pub fn stats(&self) -> Stats {
        let counts = self.window.counts();
        let dropped = [
            ("duplicate", counts.duplicates),
            ("too-late", counts.too_late),
            ("absurd-time", counts.absurd),
            ("too-many-objects", self.layers.cluster.coverage().overflow().count),
        ];
        Stats { dropped: dropped.into(), ..self.layers.counter.stats(self.layers.reader()) }
    }

    /// Daily totals of the last 400 days, open findings included.
    pub fn waste(&self) -> Vec<WasteRow> {
        self.layers.reader().waste()
    }

    /// Once its rows are stored, they stand for everything that `handle` was given so far, and for `held`, which the
    /// caller has yet to give it.
    pub fn checkpoint(&mut self, held: Vec<Observation>) -> ChangedRows {
        let mut rows = Vec::from(self.window.save(held));
        self.layers.each_table(&mut |part| {
            if let Part::Stored(name, table) = part {
                rows.push(table.save(name));
            }
        });
        ChangedRows(rows)
    }

    /// Adds the engine's tables, and the forms of their rows, to the description of the stored format. Gives their names.
    #[cfg(test)]
    pub fn describe_rows(schema: &mut crate::stored::Schema) -> Vec<&'static str> {
        let mut tables = Vec::from(Window::describe(schema));
        Layers::new(Sym::default(), Arc::default(), Options::default()).each_table(&mut |part| {
            if let Part::Stored(name, table) = part {
                tables.push((name, table.describe(schema)));
            }
        });
        let define = |(name, rows)| {
            crate::stored::define(schema, name, rows);
            name
        };
        tables.into_iter().map(define).collect()
    }
}
