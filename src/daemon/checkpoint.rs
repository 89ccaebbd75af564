//! The thread that moves the engines' changes into the store, and applies the retention.

use std::{io, sync::Arc, time::Duration};

use crossbeam_channel::{Receiver, select};
use tokio::sync::oneshot;

use super::{Daemon, appender::AppenderTask};
use crate::{
    engine::Engine,
    store::{self, Checkpoint, Medium, PackedRows, TimelineBlock, UsageDay},
};

const EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Makes a checkpoint now and then, when `asked`, and a last one when `finish` is closed.
pub fn run(daemon: &Arc<Daemon>, asked: &Receiver<()>, finish: &Receiver<()>) {
    // The engines give each change once, so a checkpoint that could not be stored is kept until it is.
    let mut unsaved = None;
    loop {
        let pause = if daemon.store.failure_of(Medium::Database).is_some() { RETRY_AFTER } else { EVERY };
        let last = select! {
            recv(finish) -> _ => true,
            recv(asked) -> result => result.is_err(),
            default(pause) => false,
        };
        if last {
            // Asking makes a writer apply its late batches, so that their alerts go out before the daemon stops.
            let answers: Vec<_> = daemon.clusters.all().iter().map(|cluster| cluster.ask(|_| ())).collect();
            answers.into_iter().for_each(|answer| _ = answer.blocking_recv());
        }
        let result = save(daemon, &mut unsaved).and_then(|()| daemon.store.trim(&daemon.config.retention));
        daemon.store.note_write(Medium::Database, result.as_ref().err());
        // The allocator would keep what this thread has freed, on top of the next checkpoint's memory.
        mimalloc::collect(true);
        if last {
            return;
        }
    }
}

fn save(daemon: &Daemon, unsaved: &mut Option<Checkpoint>) -> store::Result<()> {
    if unsaved.is_none() {
        *unsaved = take(daemon)?;
    }
    if let Some(checkpoint) = unsaved {
        let _storing = daemon.storing_timelines.write().unwrap();
        daemon.store.save(checkpoint)?;
        daemon.clusters.timelines_stored();
        tracing::debug!(segment = checkpoint.segment, "saved a checkpoint");
    }
    *unsaved = None;
    Ok(())
}

fn take(daemon: &Daemon) -> io::Result<Option<Checkpoint>> {
    let crashed = |_| io::Error::other("a thread has crashed");
    let (reply, answer) = oneshot::channel();
    let _ = daemon.appender.send(AppenderTask::Cut(reply));
    let Some(cut) = answer.blocking_recv().map_err(crashed)?? else { return Ok(None) };
    let mut checkpoint = Checkpoint { segment: cut.segment, clusters: vec![], timelines: vec![], usage: vec![] };
    for (record, changes) in cut.clusters {
        let (rows, history) = changes.blocking_recv().map_err(crashed)?;
        checkpoint.timelines.extend(TimelineBlock::pack(record.epoch, &history.timeline));
        let (days, blocks) = UsageDay::pack(record.epoch, &history.usage, &history.deeds);
        checkpoint.usage.extend(days);
        checkpoint.timelines.extend(blocks);
        let rows = PackedRows::pack(rows.into_iter().flat_map(|rows| rows.rows()), Engine::is_waste_row)?;
        checkpoint.clusters.push((record, rows));
    }
    Ok(Some(checkpoint))
}
