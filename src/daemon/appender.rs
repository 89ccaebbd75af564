//! The thread that gives all batches one order: it logs what has queued up with one sync, hands it to the writers, and
//! then acknowledges it. Checkpoints cut that order at one point for all clusters.

use std::{io, sync::Arc, time::Duration};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{Daemon, SourceKind, published::History};
use crate::{
    engine,
    model::{Observation, Sym},
    store::{ClusterRecord, Log, LogEntry, LogFrame, Medium},
};

/// A checkpoint is asked for after this many observations, which bounds both the log and what waits in memory.
const CHECKPOINT_AFTER: usize = 8_000;

/// Past this many, checkpoints are not keeping up. Each observation then delays the next batch a little, so that no one
/// batch has to wait for a whole checkpoint.
const SLOWED_FROM: usize = 9_000;
const DELAY_PER_OBSERVATION: Duration = Duration::from_micros(100);
const LONGEST_DELAY: Duration = Duration::from_millis(100);

/// Past this many, the intake runs out of room before the process does.
const MOST_UNSAVED: usize = 13_000;

const PROBE_EVERY: Duration = Duration::from_secs(1);

/// An entry that is ready to be logged.
pub struct Parcel {
    source: SourceKind,
    entry: LogEntry,
    frame: Option<LogFrame>,
    sync: bool,
    pub observations: usize,
    /// The clusters for which no room was reserved.
    pub overflowing: Vec<Sym>,
}

impl Parcel {
    /// Encodes the entry if there is a log, so that the appender's one thread need not.
    pub fn new(source: SourceKind, entry: LogEntry, logged: bool) -> Self {
        let (sync, observations) = match &entry {
            LogEntry::Batches(batches) => {
                let mut all = batches.iter().flat_map(|batch| &batch.observations);
                (all.any(Observation::matters), batches.iter().map(|batch| batch.observations.len()).sum())
            }
            LogEntry::Release(_) | LogEntry::Lost => (true, 0),
        };
        Self { source, frame: logged.then(|| LogFrame::new(&entry)), entry, sync, observations, overflowing: vec![] }
    }
}

pub struct Append {
    pub parcel: Parcel,
    pub permit: OwnedSemaphorePermit,
    /// A parcel that could not be logged comes back, with the reason.
    pub reply: oneshot::Sender<Result<(), (Parcel, String)>>,
}

pub type Changes = (Option<engine::ChangedRows>, Arc<History>);

/// Every cluster as it stands after all that was logged before `segment`.
pub struct Cut {
    pub segment: u64,
    pub clusters: Vec<(ClusterRecord, oneshot::Receiver<Changes>)>,
}

pub enum AppenderTask {
    Append(Append),
    /// Answered with `None` if nothing has come since the last.
    Cut(oneshot::Sender<io::Result<Option<Cut>>>),
}

pub struct Appender {
    pub daemon: Arc<Daemon>,
    pub log: Option<Log>,
    /// Entries and observations since the last cut.
    pub unsaved: usize,
    /// The room of what came past `MOST_UNSAVED`, until the next cut.
    pub withheld: Vec<OwnedSemaphorePermit>,
    pub checkpoint_now: Sender<()>,
}

impl Appender {
    pub fn run(mut self, jobs: &Receiver<AppenderTask>) {
        loop {
            // Holding back every cluster's records would not make one slow engine faster.
            if !self.withheld.is_empty() && self.daemon.clusters.hold_up_checkpoint() {
                self.withheld.clear();
            }
            let first = match jobs.recv_timeout(PROBE_EVERY) {
                Ok(job) => job,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.probe();
                    continue;
                }
            };
            let (mut group, mut cut) = (vec![], None);
            for job in [first].into_iter().chain(jobs.try_iter()) {
                match job {
                    AppenderTask::Append(append) => group.push(append),
                    AppenderTask::Cut(reply) => cut = Some(reply),
                }
            }
            let count: usize = group.iter().map(|append| append.parcel.observations).sum();
            self.commit(group);
            if let Some(reply) = cut {
                let _ = reply.send(self.cut());
            } else if self.unsaved >= CHECKPOINT_AFTER {
                let _ = self.checkpoint_now.try_send(());
                if self.unsaved.saturating_sub(count) >= SLOWED_FROM && !self.daemon.clusters.hold_up_checkpoint() {
                    std::thread::sleep(LONGEST_DELAY.min(DELAY_PER_OBSERVATION * count as u32));
                }
            }
        }
    }

    /// A daemon that is not ready gets no batches, and has to find out by itself that the disk has room again.
    fn probe(&mut self) {
        if self.daemon.store.failure_of(Medium::Log).is_some() {
            let _ = self.write(&[&LogFrame::new(&LogEntry::Batches(vec![]))], true);
        }
    }

    fn write(&mut self, frames: &[&LogFrame], sync: bool) -> Result<(), String> {
        let Some(log) = self.log.as_mut().filter(|_| !frames.is_empty()) else { return Ok(()) };
        // Without checkpoints, the log and the engines' unsaved changes would grow without bound.
        if let Some(failure) = self.daemon.store.failure_of(Medium::Database) {
            return Err(failure);
        }
        let written = log.append(frames.iter().copied(), sync);
        self.daemon.store.note_write(Medium::Log, written.as_ref().err());
        written.map_err(|error| error.to_string())
    }

    fn commit(&mut self, group: Vec<Append>) {
        let frames: Vec<_> = group.iter().filter_map(|append| append.parcel.frame.as_ref()).collect();
        let written = self.write(&frames, group.iter().any(|append| append.parcel.sync));
        for Append { parcel, permit, reply } in group {
            let _ = reply.send(match &written {
                Ok(()) => {
                    self.hand_out(parcel, permit);
                    Ok(())
                }
                Err(failure) => Err((parcel, failure.clone())),
            });
        }
    }

    fn hand_out(&mut self, parcel: Parcel, permit: OwnedSemaphorePermit) {
        self.unsaved += 1 + parcel.observations;
        if self.unsaved > MOST_UNSAVED {
            self.withheld.push(permit);
        }
        let Daemon { clusters, sources, counters, overflow, .. } = &*self.daemon;
        match parcel.entry {
            LogEntry::Batches(batches) => {
                for batch in batches {
                    // The intake has admitted it, but it may have been released since.
                    match clusters.admit(&batch.cluster) {
                        Some(cluster) => {
                            sources.heard(parcel.source, &batch);
                            let overflows = parcel.overflowing.contains(&batch.cluster);
                            cluster.apply(batch, overflows.then_some(overflow));
                        }
                        None => counters.dropped.add("too-many-clusters", batch.records),
                    }
                }
            }
            LogEntry::Release(name) => {
                clusters.remove(&name);
                sources.forget(&name);
            }
            // Only the reading of a damaged log gives this.
            LogEntry::Lost => {}
        }
    }

    fn cut(&mut self) -> io::Result<Option<Cut>> {
        if self.unsaved == 0 {
            return Ok(None);
        }
        let segment = self.log.as_mut().map_or(Ok(0), Log::rotate)?;
        self.unsaved = 0;
        self.withheld.clear();
        let durable = self.log.is_some();
        let clusters = self.daemon.clusters.all().into_iter().map(|cluster| {
            let record = cluster.record.lock().unwrap().clone();
            let changes = cluster.ask_for_checkpoint(move |writer| {
                let history = writer.take_history();
                (durable.then(|| writer.changed_rows()), history)
            });
            (record, changes)
        });
        Ok(Some(Cut { segment, clusters: clusters.collect() }))
    }
}
