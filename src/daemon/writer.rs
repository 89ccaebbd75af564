//! The one thread that drives a cluster's engine, and passes its changes on.

mod late;
mod measures;
mod released;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use late::LateBatches;
use measures::Meter;
pub use measures::{Measures, WASTE_PERIODS};
use released::{Novelty, Released};
use tokio::sync::mpsc;

use super::{
    overflow::OverflowBatch,
    published::{History, Published, PublishedView},
    room::RoomShare,
    waiting::{Ticket, Waiting},
};
use crate::{
    engine::{ChangedRows, Engine, ReadRequest, Settings},
    model::{Finding, Observation, OwnerName, State, Sym, Time, TimelineRecord},
    notify::{Notifier, Timeliness},
};

/// The silence after which the clock moves on by itself.
const COAST_AFTER: Duration = Duration::from_secs(5);
const COAST_STEP: Duration = Duration::from_secs(1);

/// How often the notifier gets the present text of the firing findings. With very many of them it is less often, so that
/// this takes at most one part in `REFRESH_SHARE` of the writer's time.
const REFRESH_EVERY: Duration = Duration::from_secs(5);
const REFRESH_SHARE: u32 = 20;

pub type Work = Box<dyn FnOnce(&mut Writer) + Send>;

pub enum Command {
    Apply(Vec<Observation>, RoomShare, Ticket),
    Unpack(OverflowBatch, Ticket),
    Run(Work, Ticket),
    Checkpoint(Work, Ticket),
}

pub struct Writer {
    name: Sym,
    pub engine: Engine,
    notifier: Notifier,
    reads: Option<mpsc::Sender<ReadRequest>>,
    pub published: Arc<Published>,
    late: LateBatches,
    meter: Meter,
    released: Released,
    timeliness: Timeliness,
    /// When to move the clock next, and the start of the silence. `None` while the clock stands.
    coasting: Option<(Instant, Instant)>,
    refresh_at: Instant,
}

impl Writer {
    pub fn new(name: Sym, mut engine: Engine, notifier: Notifier, reads: Option<mpsc::Sender<ReadRequest>>) -> Self {
        // A restored engine releases all of its findings again, and they are no news.
        let mut released = Released::default();
        for finding in engine.poll_alerts() {
            released.note(&finding);
        }
        let meter = Meter::starting_from(&engine);
        let published =
            Arc::new(Published::new(view_of(&engine, &notifier, 0, Timeliness::Live), meter.measures.clone()));
        Self {
            name,
            engine,
            notifier,
            reads,
            published,
            late: LateBatches::default(),
            meter,
            released,
            timeliness: Timeliness::Live,
            coasting: None,
            refresh_at: Instant::now() + REFRESH_EVERY,
        }
    }

    pub fn run(mut self, commands: &Receiver<Command>, waiting: &Waiting) {
        loop {
            let first = match commands
                .recv_deadline(self.late.due(&self.engine, &[]).unwrap_or_else(|| Instant::now() + COAST_STEP))
            {
                Ok(command) => Some(command),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // Batches that have queued up go in as one, since the engine may redo recent work for each call.
            let (mut observations, mut receipts, mut work, mut must_see_all) = (vec![], vec![], None, false);
            for command in first.into_iter().chain(commands.try_iter()) {
                match command {
                    Command::Apply(more, share, ticket) => {
                        self.late.sort_in(more, Instant::now(), &mut observations);
                        receipts.push((Some(share), ticket));
                    }
                    Command::Unpack(batch, ticket) => {
                        self.late.sort_in(batch.unpack(), Instant::now(), &mut observations);
                        receipts.push((None, ticket));
                        break;
                    }
                    Command::Run(next, ticket) => {
                        (work, must_see_all) = (Some((next, ticket)), true);
                        break;
                    }
                    Command::Checkpoint(next, ticket) => {
                        work = Some((next, ticket));
                        break;
                    }
                }
            }
            // A reader must see all that was acknowledged before it. A checkpoint stores the late batches as they are.
            let start = Instant::now();
            let takes_late = self.late.due(&self.engine, &observations).is_some_and(|due| must_see_all || due <= start);
            if takes_late {
                observations.extend(self.late.take());
            }
            if !observations.is_empty() {
                match self.timeliness {
                    // A fast replay outruns the wall clock.
                    Timeliness::Replay => self.engine.handle(observations),
                    Timeliness::Live | Timeliness::Backlog | Timeliness::Handover => {
                        self.engine.handle_at(observations, Time::wall())
                    }
                }
                self.pass_on();
                self.begin_silence();
            }
            if takes_late {
                self.late.note_replay(start);
            }
            drop(receipts);
            if let Some((work, _ticket)) = work {
                work(&mut self);
            }
            let _ticket = waiting.ticket();
            if commands.is_empty() && self.late.held().is_empty() {
                self.coast();
            }
            self.refresh_alerts();
        }
    }

    fn begin_silence(&mut self) {
        let now = Instant::now();
        self.coasting = Some((now + COAST_AFTER, now));
    }

    fn coast(&mut self) {
        let Some((due, silent_since)) = self.coasting else { return };
        if due <= Instant::now() && self.timeliness == Timeliness::Live {
            self.engine.coast(silent_since.elapsed());
            self.published.outdate();
            self.pass_on();
            self.coasting = Some((Instant::now() + COAST_STEP / 2, silent_since));
        }
    }

    fn pass_on(&mut self) {
        let (changed, clock) = (self.engine.poll_alerts(), self.engine.clock());
        let now = match self.timeliness {
            Timeliness::Handover => None,
            Timeliness::Live => Some(Time::wall()),
            Timeliness::Replay | Timeliness::Backlog => clock,
        };
        for finding in &changed {
            let novelty = self.released.note(finding);
            if novelty == Novelty::NewFinding {
                self.meter.count_finding(finding, now);
            }
            if novelty != Novelty::SameState && !self.is_in_handover() {
                log(finding);
            }
        }
        self.released.forget_old(clock);
        if !self.is_in_handover() {
            self.notifier.submit(&self.name, clock, self.timeliness, changed);
        }
        for request in self.engine.poll_reads() {
            // The engine asks again for what is not answered.
            let _ = self.reads.as_ref().map(|reads| reads.try_send(request));
        }
    }

    /// The engine releases a finding only when it changes in a way that receivers care about. Its age and its cost
    /// change all the time, and an alert that is repeated or has waited should tell them as they are now.
    fn refresh_alerts(&mut self) {
        let start = Instant::now();
        if start < self.refresh_at || self.is_in_handover() {
            return;
        }
        if self.notifier.has_firing_findings(&self.name) {
            self.pass_on();
            self.notifier.refresh(&self.name, self.engine.report().findings);
        }
        self.refresh_at = start + REFRESH_EVERY.max(start.elapsed() * REFRESH_SHARE);
    }

    pub fn publish(&self, version: u64) {
        if self.published.view().version < version {
            self.published.set_view(view_of(&self.engine, &self.notifier, version, self.timeliness));
        }
    }

    pub fn publish_measures(&mut self) {
        if !self.is_in_handover() {
            self.meter.count_waste(&self.engine);
        }
        self.meter.total_recent_waste(&self.engine);
        self.published.set_measures(self.meter.measures.clone());
    }

    /// Takes the engine's settled history for a checkpoint. Readers still see it until it is stored.
    pub fn take_history(&mut self) -> Arc<History> {
        let engine = &mut self.engine;
        let history = Arc::new(History {
            timeline: engine.poll_timeline(),
            deeds: engine.poll_deeds(),
            usage: engine.poll_usage(),
        });
        self.published.set_unstored(history.clone());
        history
    }

    /// The rows that stand for all that the writer was given so far.
    pub fn changed_rows(&mut self) -> ChangedRows {
        self.engine.checkpoint(self.late.held().to_vec())
    }

    /// The owner's timeline records that are not in the store.
    pub fn recent_timeline(&self, owner: &OwnerName) -> Vec<TimelineRecord> {
        let unstored = self.published.unstored();
        let records = unstored.timeline.iter().chain(self.engine.recent_records());
        records.filter(|record| owner.matches(&record.namespace, &record.owner)).cloned().collect()
    }

    pub fn reconfigure(&mut self, settings: Arc<Settings>) {
        self.engine.reconfigure(settings);
        self.pass_on();
    }

    pub fn set_timeliness(&mut self, timeliness: Timeliness) {
        // Only `announce` ends a handover.
        if !self.is_in_handover() {
            self.timeliness = timeliness;
            self.pass_on();
        }
    }

    fn is_in_handover(&self) -> bool {
        self.timeliness == Timeliness::Handover
    }

    /// Keeps the clock at the last record until another comes.
    pub fn stop_clock(&mut self) {
        self.coasting = None;
        self.engine.stop_waiting();
        self.pass_on();
    }

    pub fn begin_handover(&mut self) {
        self.timeliness = Timeliness::Handover;
    }

    /// Ends a handover, and brings the receivers in line with the findings as they are now.
    pub fn announce(&mut self, resolved_after: Option<Time>) {
        if resolved_after.is_some() {
            // The analyzer that had the cluster before has counted what was wasted until now.
            self.meter.skip_waste(&self.engine);
        }
        let mut findings = self.engine.report().findings;
        // A firing finding that is not released yet must wait: if a late record disproved it, the engine would send no
        // retraction.
        findings.retain(|finding| finding.state == State::Resolved || self.released.is_firing(&finding.id));
        if self.is_in_handover() {
            self.timeliness = Timeliness::Live;
        }
        self.notifier.sync(&self.name, findings, resolved_after);
        self.pass_on();
        self.begin_silence();
    }

    pub fn retire(&mut self) {
        self.begin_handover();
        self.notifier.forget(&self.name);
    }
}

fn view_of(engine: &Engine, notifier: &Notifier, version: u64, timeliness: Timeliness) -> PublishedView {
    let catching_up = matches!(timeliness, Timeliness::Backlog | Timeliness::Handover);
    let mut report = engine.report();
    notifier.mark_ignored(&mut report.findings);
    let expires = report.findings.iter().filter_map(|finding| finding.ignored?.until).min();
    PublishedView { version, report, stats: engine.stats(), clock: engine.clock(), catching_up, expires }
}

fn log(finding: &Finding) {
    tracing::info!(
        cluster = finding.cluster.as_str(),
        id = finding.id,
        kind = finding.kind.as_str(),
        cause = finding.cause.as_str(),
        confidence = finding.confidence.as_str(),
        summary = finding.summary,
        "finding {}",
        finding.state
    );
}
