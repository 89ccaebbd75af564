//! The sidecar's input from files. Nobody would send these records again, so a failed batch is retried until it passes.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Forwarder;
use crate::{
    decode::{Decoded, Group},
    model::{Observation, What},
    source::{
        replay::{self, Playback},
        tail::{self, Position, Tail},
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Follows an audit log until `stop`. It blocks, on a thread of the runtime's.
pub fn tail(forwarder: &Forwarder, path: &Path, position_file: Option<&Path>, stop: &CancellationToken) -> Result<()> {
    let mut tail = Tail::open(path, position_file.map(Position::load).transpose()?.flatten())?;
    position_file.map(|file| tail.position().save(file)).transpose()?;
    let (mut gap, mut complaint) = (false, None);
    while !stop.is_cancelled() {
        let block = match tail.poll() {
            Ok(Some(block)) => block,
            nothing => {
                let problem = nothing.err().map(|error| format!("{error:#}"));
                if let Some(problem) = problem.as_ref().filter(|_| problem != complaint) {
                    tracing::warn!("{problem}");
                }
                complaint = problem;
                std::thread::sleep(tail::POLL);
                continue;
            }
        };
        forwarder.metrics.received_bytes.inc_by(block.bytes.len() as u64);
        let mut batch = forwarder.decoder.body(&block.bytes).unwrap_or_else(|rejection| {
            tracing::warn!("skipped from {}:{}: {rejection}", block.file.display(), block.first_line);
            Decoded { groups: vec![Group { unreadable: 1, ..Group::default() }], ..Decoded::default() }
        });
        for problem in &batch.problems {
            let line = block.first_line + problem.line.saturating_sub(1);
            tracing::warn!("skipped {}:{line}: {}", block.file.display(), problem.cause);
        }
        gap |= block.gap;
        gap = gap && !mark_gap(&mut batch);
        if deliver(forwarder, &batch, stop).is_break() {
            break;
        }
        // While a gap is untold, the old position stays, so that a restart finds the gap again.
        if let Some(file) = position_file.filter(|_| !gap) {
            block.end.save(file)?;
        }
    }
    Ok(())
}

/// Tells the analyzer that records before these may be lost. Gives whether the batch had a time to say it with.
fn mark_gap(batch: &mut Decoded) -> bool {
    let mut marked = false;
    for group in &mut batch.groups {
        if let Some(time) = group.observations.iter().map(|observation| observation.time).min() {
            group.observations.insert(0, Observation::new(time, What::Gap));
            marked = true;
        }
    }
    marked
}

/// Sends a recorded log at its pace. It blocks, on a thread of the runtime's.
pub fn replay(forwarder: &Forwarder, paths: &[PathBuf], pace: Playback, stop: &CancellationToken) -> Result<()> {
    replay::play(paths, &forwarder.decoder, pace, stop, |batch| deliver(forwarder, &batch, stop))?;
    let records = forwarder.metrics.records.get();
    ensure!(records > 0 || stop.is_cancelled(), "the replay holds no record");
    tracing::info!("forwarded {records} records in {} bytes", forwarder.metrics.sent_bytes.get());
    Ok(())
}

/// Breaks if `stop` came before the acknowledgement.
fn deliver(forwarder: &Forwarder, batch: &Decoded, stop: &CancellationToken) -> ControlFlow<()> {
    let persist = async {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = forwarder.send(batch).await {
            tracing::warn!("cannot forward, and will try again: {error:#}");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    Handle::current().block_on(stop.run_until_cancelled(persist)).map_or(ControlFlow::Break(()), ControlFlow::Continue)
}
