//! The one thread that drives a cluster's engine, and passes its changes on.

mod measures;
mod released;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError};
pub use measures::Measures;
use measures::Meter;
use released::{Novelty, Released};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::clusters::{Published, PublishedView};
use crate::{
    engine::{Engine, ReadRequest, Settings},
    model::{Finding, Observation, State, Sym, Time},
    notify::{Notifier, Timeliness},
};

/// The silence after which the clock moves on by itself.
const COAST_AFTER: Duration = Duration::from_secs(5);
const COAST_STEP: Duration = Duration::from_secs(1);

pub enum Command {
    /// The permit stands for the memory of the observations, and is given back once they are applied.
    Apply(Vec<Observation>, Arc<OwnedSemaphorePermit>),
    Run(Box<dyn FnOnce(&mut Writer) + Send>),
}

pub struct Writer {
    name: Sym,
    pub engine: Engine,
    notifier: Notifier,
    reads: Option<mpsc::Sender<ReadRequest>>,
    published: Arc<Published>,
    meter: Meter,
    released: Released,
    timeliness: Timeliness,
    /// Catching up: no alert is sent.
    held: bool,
    /// When to move the clock next, and the start of the silence. `None` while the clock stands.
    coasting: Option<(Instant, Instant)>,
}

impl Writer {
    pub fn new(
        name: Sym,
        mut engine: Engine,
        notifier: Notifier,
        reads: Option<mpsc::Sender<ReadRequest>>,
        published: Arc<Published>,
    ) -> Self {
        // A restored engine releases all of its findings again, and they are no news.
        let mut released = Released::default();
        for finding in engine.poll_alerts() {
            released.note(&finding);
        }
        let meter = Meter::starting_from(&engine);
        Self {
            name,
            engine,
            notifier,
            reads,
            published,
            meter,
            released,
            timeliness: Timeliness::Live,
            held: false,
            coasting: None,
        }
    }

    pub fn run(mut self, commands: &Receiver<Command>) {
        loop {
            let first = match commands.recv_timeout(COAST_STEP) {
                Ok(command) => Some(command),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // Batches that have queued up go in as one, since the engine may redo recent work for each call.
            let (mut observations, mut permits, mut work) = (vec![], vec![], None);
            for command in first.into_iter().chain(commands.try_iter()) {
                match command {
                    Command::Apply(more, permit) => {
                        observations.extend(more);
                        permits.push(permit);
                    }
                    Command::Run(next) => {
                        work = Some(next);
                        break;
                    }
                }
            }
            if !observations.is_empty() {
                match self.timeliness {
                    // A fast replay outruns the wall clock.
                    Timeliness::Replay => self.engine.handle(observations),
                    Timeliness::Live | Timeliness::Backlog => self.engine.handle_at(observations, Time::wall()),
                }
                self.pass_on();
                self.begin_silence();
            }
            drop(permits);
            if let Some(work) = work {
                work(&mut self);
            }
            if commands.is_empty() {
                self.coast();
            }
        }
    }

    fn begin_silence(&mut self) {
        let now = Instant::now();
        self.coasting = Some((now + COAST_AFTER, now));
    }

    fn coast(&mut self) {
        let Some((due, silent_since)) = self.coasting else { return };
        if due <= Instant::now() && !self.held && self.timeliness == Timeliness::Live {
            self.engine.coast(silent_since.elapsed());
            self.published.outdate();
            self.pass_on();
            self.coasting = Some((Instant::now() + COAST_STEP / 2, silent_since));
        }
    }

    fn pass_on(&mut self) {
        let (changed, clock) = (self.engine.poll_alerts(), self.engine.clock());
        let now = match self.timeliness {
            _ if self.held => None,
            Timeliness::Live => Some(Time::wall()),
            Timeliness::Replay | Timeliness::Backlog => clock,
        };
        for finding in &changed {
            let novelty = self.released.note(finding);
            if novelty == Novelty::NewFinding {
                self.meter.count_finding(finding, now);
            }
            if novelty != Novelty::SameState && !self.held {
                log(finding);
            }
        }
        self.released.forget_old(clock);
        if !self.held {
            self.notifier.submit(&self.name, clock, self.timeliness, changed);
        }
        for request in self.engine.poll_reads() {
            // The engine asks again for what is not answered.
            let _ = self.reads.as_ref().map(|reads| reads.try_send(request));
        }
    }

    pub fn publish(&self, version: u64) -> Arc<PublishedView> {
        self.published.at_least(version).unwrap_or_else(|| {
            let (report, stats, clock) = (self.engine.report(), self.engine.stats(), self.engine.clock());
            self.published.replace(PublishedView { version, report, stats, clock, catching_up: self.held })
        })
    }

    pub fn measures(&mut self) -> Measures {
        if !self.held {
            self.meter.count_waste(&self.engine);
        }
        self.meter.measures.clone()
    }

    pub fn reconfigure(&mut self, settings: Arc<Settings>) {
        self.engine.reconfigure(settings);
        self.pass_on();
    }

    pub fn set_timeliness(&mut self, timeliness: Timeliness) {
        self.timeliness = timeliness;
        self.pass_on();
    }

    /// Keeps the clock at the last record until another comes.
    pub fn stop_clock(&mut self) {
        self.coasting = None;
        self.engine.stop_waiting();
        self.pass_on();
    }

    pub fn hold(&mut self) {
        self.held = true;
    }

    /// Ends holding, and brings the receivers in line with the findings as they are now.
    pub fn announce(&mut self, resolved_after: Option<Time>) {
        if resolved_after.is_some() {
            // The analyzer that had the cluster before has counted what was wasted until now.
            self.meter.skip_waste(&self.engine);
        }
        let mut findings = self.engine.report().findings;
        // A firing finding that is not released yet must wait: if a late record disproved it, the engine would send no
        // retraction.
        findings.retain(|finding| finding.state == State::Resolved || self.released.is_firing(&finding.id));
        self.held = false;
        self.notifier.sync(&self.name, findings, resolved_after);
        self.pass_on();
        self.begin_silence();
    }

    pub fn retire(&mut self) {
        self.hold();
        self.notifier.forget(&self.name);
    }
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
