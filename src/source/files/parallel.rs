//! Decodes files on all cores, and hands the results to the calling thread in the files' order.
//!
//! The caller's thread is one of the decoders whenever it has nothing to take. So there are no more threads than
//! cores, and none sleeps and is woken for each chunk.

use std::{
    collections::BTreeMap,
    mem,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Mutex,
    thread,
};

use indicatif::ProgressBar;

use super::{
    Input, Summary,
    assembler::Assembler,
    chunks::{Chunk, Chunks},
};
use crate::{
    decode::{Decoded, Decoder, FilePart},
    model::{Keyed, Observation, Sym, Time},
};

/// One reader and one engine cannot keep more decoders busy.
const MOST_THREADS: usize = 8;

/// How many chunks may have been begun and not yet given to the caller. One slow read then holds up the others.
const CHUNKS_AHEAD: usize = 32;

/// One cluster's observations from one part of a file, in order. It is never empty.
pub struct Run {
    /// The name that an envelope gave.
    pub cluster: Option<Sym>,
    pub observations: Vec<Keyed>,
}

fn take_runs(batch: &mut Decoded) -> impl Iterator<Item = Run> {
    batch.groups.iter_mut().filter(|group| !group.observations.is_empty()).map(|group| {
        let mut observations: Vec<_> = mem::take(&mut group.observations).into_iter().map(Observation::keyed).collect();
        observations.sort_by_key(|(key, _)| *key);
        Run { cluster: group.cluster.clone(), observations }
    })
}

/// Gives the runs until `each` breaks. `at` dates snapshots.
pub fn read<B>(
    inputs: &[Input],
    decoder: &Decoder,
    at: Option<Time>,
    progress: &ProgressBar,
    mut each: impl FnMut(Run) -> ControlFlow<B>,
) -> ControlFlow<B, Summary> {
    let chunks = &Mutex::new(Chunks::new(inputs, progress));
    let decode_next = |text: &mut Vec<u8>| -> Option<(Chunk, FilePart, Vec<Run>)> {
        let mut chunk = chunks.lock().ok()?.next(text)?;
        let mut piece = chunk.decode(decoder, text);
        let runs = take_runs(&mut piece.batch).collect();
        Some((chunk, piece, runs))
    };
    thread::scope(|scope| {
        let (sender, decoded) = crossbeam_channel::unbounded();
        // A chunk takes a slot before it is begun, and frees it when it is given to the caller.
        let (book, booked) = crossbeam_channel::bounded(CHUNKS_AHEAD);
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) {
            let (sender, book) = (sender.clone(), book.clone());
            scope.spawn(move || {
                let mut text = vec![];
                // A panic is passed on, or the caller would wait for its chunk for ever.
                let mut attempt = || catch_unwind(AssertUnwindSafe(|| decode_next(&mut text))).transpose();
                while book.send(()).is_ok() && attempt().is_some_and(|part| sender.send(part).is_ok()) {}
            });
        }
        drop(sender);
        let (mut assembler, mut early, mut next, mut text) = (Assembler::new(inputs, at), BTreeMap::new(), 0, vec![]);
        let mut is_all_begun = false;
        loop {
            let own = || {
                (!is_all_begun && book.try_send(()).is_ok()).then_some(())?;
                let part = decode_next(&mut text);
                is_all_begun = part.is_none();
                part.map(Ok)
            };
            let Some(part) = decoded.try_recv().ok().or_else(own).or_else(|| decoded.recv().ok()) else { break };
            let part = part.unwrap_or_else(|panic| resume_unwind(panic));
            early.insert(part.0.serial, part);
            while let Some((chunk, piece, runs)) = early.remove(&next) {
                next += 1;
                let _ = booked.try_recv();
                if assembler.is_past(&chunk) {
                    continue;
                }
                let mut snapshot = assembler.add(chunk, piece);
                runs.into_iter().chain(take_runs(&mut snapshot)).try_for_each(&mut each)?;
            }
        }
        ControlFlow::Continue(assembler.finish())
    })
}
