//! Keeps finding out where the partitions end, without holding up reading.

use std::{
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::{
    group::{Member, Offsets},
    reader::PartitionReader,
};

/// The pause between surveys while the merge waits for one, and otherwise.
const URGENT: Duration = Duration::from_millis(100);
const ROUTINE: Duration = Duration::from_secs(2);

pub struct Surveyor {
    member: Member,
    running: Option<JoinHandle<Result<Offsets>>>,
    started: Option<Instant>,
    /// Since when surveys fail, and why.
    failing: Option<(Instant, String)>,
}

impl Surveyor {
    pub fn new(member: Member) -> Self {
        Self { member, running: None, started: None, failing: None }
    }

    pub fn failure(&self) -> Option<&str> {
        self.failing.as_ref().map(|(_, why)| why.as_str())
    }

    /// Drops the survey that is under way, since it is of other partitions than we now hold.
    pub fn forget(&mut self) {
        (self.running, self.started) = (None, None);
    }

    /// Applies a finished survey, or starts one if it is time. Gives the length of an outage that has just ended.
    pub fn step(&mut self, readers: &mut [PartitionReader]) -> Option<Duration> {
        if let Some(finished) = self.running.take_if(|running| running.is_finished()) {
            return self.apply(finished.join().unwrap_or_else(|_| Err(anyhow!("the survey panicked"))), readers);
        }
        let urgent = readers.iter().any(PartitionReader::overtook_survey) && self.failing.is_none();
        let pause = if urgent { URGENT } else { ROUTINE };
        if self.running.is_none() && self.started.is_none_or(|started| started.elapsed() > pause) {
            let member = self.member.clone();
            let partitions: Vec<_> = readers.iter().map(|reader| reader.partition.clone()).collect();
            readers.iter_mut().for_each(PartitionReader::survey_begins);
            self.started = Some(Instant::now());
            self.running = Some(thread::spawn(move || member.survey(&partitions)));
        }
        None
    }

    fn apply(&mut self, result: Result<Offsets>, readers: &mut [PartitionReader]) -> Option<Duration> {
        match result {
            Ok(ends) => {
                let positions = self.member.positions();
                for reader in readers {
                    if let Some(end) = ends.get(&reader.partition) {
                        reader.surveyed(*end, positions.get(&reader.partition).copied());
                    }
                }
                self.failing.take().map(|(since, _)| since.elapsed())
            }
            Err(error) => {
                readers.iter_mut().for_each(PartitionReader::unreachable);
                // The first reason is kept, so that an outage is one change of health and not many.
                self.failing.get_or_insert_with(|| (Instant::now(), self.member.errors().with_reason(error)));
                None
            }
        }
    }
}
