//! Decides which file a free thread reads from, and holds decoded chunks until their turn comes.
//!
//! Only one thread at a time can unpack a file. A thread that finds the earliest file taken goes on to the next, so
//! rotated logs are unpacked side by side.

use std::collections::BTreeMap;

use indicatif::ProgressBar;

use super::{
    Input,
    chunks::{Chunk, Chunks},
};

/// How far a file may be read past the chunk whose turn it is. One slow read then holds up the others.
const CHUNKS_AHEAD: u64 = 32;

/// Later files are read only while fewer observations than this wait for their turn. They take about 25 MiB.
const MOST_HELD: usize = 50_000;

/// Holding a chunk costs about as much as this many observations more.
const EMPTY_CHUNK: usize = 4;

pub struct Schedule<'a, T> {
    inputs: &'a [Input],
    progress: &'a ProgressBar,
    /// How many of the inputs have been begun.
    begun: usize,
    /// The begun files that have more to read and that no thread has borrowed, by their place among the inputs.
    free: BTreeMap<usize, Chunks<'a>>,
    borrowed: usize,
    /// By input and serial. Each has what was decoded from it, and its weight in observations.
    held: BTreeMap<(usize, u64), (Chunk, T, usize)>,
    weight: usize,
    /// The input and serial of the chunk whose turn it is.
    turn: (usize, u64),
    is_stopped: bool,
}

impl<'a, T> Schedule<'a, T> {
    pub fn new(inputs: &'a [Input], progress: &'a ProgressBar) -> Self {
        let (free, held) = Default::default();
        Self { inputs, progress, begun: 0, free, borrowed: 0, held, weight: 0, turn: (0, 0), is_stopped: false }
    }

    /// The file to read one chunk from, if any may be read now.
    pub fn borrow_file(&mut self) -> Option<Chunks<'a>> {
        let (input, serial) = self.free.first_key_value().map_or((self.begun, 0), |(n, file)| (*n, file.serial()));
        // A pipe waits for the files before it, since they may be the same pipe or have the same writer.
        let must_wait = self.inputs.get(input)?.size.is_none() && input == self.begun && self.borrowed > 0;
        let has_room = if input == self.turn.0 { serial < self.turn.1 + CHUNKS_AHEAD } else { self.weight < MOST_HELD };
        if must_wait || !has_room {
            return None;
        }
        self.borrowed += 1;
        self.begun = self.begun.max(input + 1);
        Some(self.free.remove(&input).unwrap_or_else(|| Chunks::new(self.inputs, input, self.progress)))
    }

    pub fn return_file(&mut self, file: Chunks<'a>) {
        self.borrowed -= 1;
        if !file.has_ended() {
            self.free.insert(file.input(), file);
        }
    }

    pub fn hold(&mut self, chunk: Chunk, decoded: T, observations: usize) {
        self.weight += observations + EMPTY_CHUNK;
        self.held.insert((chunk.input, chunk.serial), (chunk, decoded, observations + EMPTY_CHUNK));
    }

    /// The chunk whose turn it is, if it has been decoded.
    pub fn take_next(&mut self) -> Option<(Chunk, T)> {
        let (chunk, decoded, weight) = self.held.remove(&self.turn)?;
        self.weight -= weight;
        self.turn = if chunk.is_last { (chunk.input + 1, 0) } else { (chunk.input, chunk.serial + 1) };
        Some((chunk, decoded))
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub fn is_over(&self) -> bool {
        self.is_stopped || self.turn.0 == self.inputs.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::files::expand;

    #[test]
    fn a_later_file_is_read_while_the_first_is_taken_and_there_is_room() {
        let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/recordings/kueue-0.14-race/audit.jsonl.zst");
        let (inputs, progress) = (expand(&[recording, recording, "/dev/null"].map(Into::into)), ProgressBar::hidden());
        let inputs = inputs.unwrap();
        let mut schedule = Schedule::new(&inputs, &progress);
        let (mut first, mut second) = (schedule.borrow_file().unwrap(), schedule.borrow_file().unwrap());
        assert_eq!((first.input(), second.input()), (0, 1));
        assert!(schedule.borrow_file().is_none(), "a pipe is not opened early");

        schedule.hold(second.read(&mut vec![]), "second", MOST_HELD);
        schedule.return_file(second);
        assert!(schedule.take_next().is_none() && schedule.borrow_file().is_none());

        schedule.hold(first.read(&mut vec![]), "first", 0);
        schedule.return_file(first);
        assert_eq!(schedule.take_next().unwrap().1, "first");
        assert_eq!(schedule.borrow_file().unwrap().input(), 0, "the file whose turn it is needs no room");
    }
}
