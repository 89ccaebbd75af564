//! The handle through which one cluster's writer is reached.

use std::{
    sync::{Arc, Mutex, atomic::Ordering},
    time::{Duration, Instant},
};

use anyhow::Context;
use crossbeam_channel::Sender;
use tokio::sync::oneshot;

use super::{
    STOPPING,
    clocks::Clocks,
    overflow::Overflow,
    published::Published,
    room::Room,
    waiting::{Ticket, Waiting},
    writer::{Command, Work, Writer},
};
use crate::{
    model::Sym,
    store::{Batch, ClusterRecord},
};

/// Its writer ends when this is dropped.
pub struct Cluster {
    pub name: Sym,
    pub epoch: u64,
    pub record: Mutex<ClusterRecord>,
    pub published: Arc<Published>,
    /// All that the writer has yet to do.
    pub waiting: Waiting,
    pub(super) clocks: Mutex<Clocks>,
    pub(super) inbox: Sender<Command>,
    pub(super) room: Room,
    /// The part of `waiting` that a checkpoint needs.
    pub(super) owed_to_checkpoint: Waiting,
    /// Held by the reader whose scan is under way. It says when the next may begin.
    pub(super) scans: Arc<tokio::sync::Mutex<Instant>>,
}

impl Cluster {
    /// With `overflow`, the batch waits there and takes no room.
    pub fn apply(&self, batch: Batch, overflow: Option<&Overflow>) {
        let observations = self.record.lock().unwrap().absorb(batch);
        if let Some(overflow) = overflow.filter(|_| !observations.is_empty()) {
            let _ = self.inbox.send(Command::Unpack(overflow.pack(&observations), self.waiting.ticket()));
        } else if !observations.is_empty() {
            let share = self.room.take(&self.name, observations.len());
            // A writer that has crashed is stopping the daemon, and the log has the batch.
            let _ = self.inbox.send(Command::Apply(observations, share, self.waiting.ticket()));
        }
        self.published.outdate();
    }

    /// Has the writer do `work` after all that it was given before. The answer may be ignored.
    pub fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Writer) -> T + Send + 'static) -> oneshot::Receiver<T> {
        self.send(Command::Run, work)
    }

    fn send<T: Send + 'static>(
        &self,
        command: fn(Work, Ticket) -> Command,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let work = Box::new(|writer: &mut Writer| drop(reply.send(work(writer))));
        let _ = self.inbox.send(command(work, self.waiting.ticket()));
        answer
    }

    /// Like `ask`, for work that changes the view.
    pub fn tell(&self, work: impl FnOnce(&mut Writer) + Send + 'static) {
        drop(self.ask(work));
        self.published.outdate();
    }

    /// Like `ask`, for the cluster's part of a checkpoint.
    pub fn ask_for_checkpoint<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let ticket = self.owed_to_checkpoint.ticket();
        self.send(Command::Checkpoint, move |writer| (work(writer), ticket).0)
    }

    /// Like `ask`, for a reader. Gives `None` as soon as the writer is `patience` behind.
    pub async fn ask_within<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> anyhow::Result<Option<T>> {
        if self.waiting.longest() >= patience {
            self.renew_in_background();
            return Ok(None);
        }
        tokio::select! {
            answer = self.ask(work) => answer.map(Some).context(STOPPING),
            () = self.waiting.overdue(patience) => Ok(None),
        }
    }

    /// Lets the readers of a slow cluster see its progress, without filling its queue with their requests.
    fn renew_in_background(&self) {
        let published = self.published.clone();
        if !published.renewal_queued.swap(true, Ordering::SeqCst) {
            let version = published.due_version();
            drop(self.ask(move |writer| {
                writer.publish(version);
                writer.publish_measures();
                published.renewal_queued.store(false, Ordering::SeqCst);
            }));
        }
    }

    /// Makes the published view show every batch that was acknowledged so far. Gives false if the writer is too far
    /// behind for that.
    pub async fn renew_view(&self, patience: Duration) -> anyhow::Result<bool> {
        let version = self.published.due_version();
        let is_current = self.published.view().version >= version;
        Ok(is_current || self.ask_within(patience, move |writer| writer.publish(version)).await?.is_some())
    }
}
