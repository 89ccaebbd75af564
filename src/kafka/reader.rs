//! One partition that we hold: where reading stands, and the pieces that wait for their turn.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use rdkafka::{Message, error::KafkaError};

use super::{
    group::{Partition, Queue},
    message::{self, Piece, Unpacker},
};
use crate::model::Time;

/// Compaction and aborted transactions leave offsets that never arrive. If the client reports the partition's end and
/// nothing comes for this long, the offsets that are left are taken to be of that sort.
const MISSING_OFFSETS_PATIENCE: Duration = Duration::from_secs(20);
const BEHIND_AFTER: Duration = Duration::from_secs(30);
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(30);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);
/// How many messages one call passes over before the others get their turn.
const SKIP_LIMIT: usize = 10_000;

/// Where reading starts.
#[derive(Debug, PartialEq)]
pub struct Start {
    pub offset: i64,
    pub end: i64,
    /// Messages before this are outside the look-back. Not every broker can find its offset by time.
    pub skip_before: Option<Time>,
    /// Messages that we had not read are gone.
    pub gap: bool,
    /// The group's offset, if another process has read further than our store.
    pub inherited: Option<i64>,
}

/// What our store, the group and the brokers know of a partition.
#[derive(Clone, Copy, Default)]
pub struct KnownOffsets {
    pub stored: Option<i64>,
    pub committed: Option<i64>,
    pub at_look_back: Option<i64>,
    pub beginning: i64,
    pub end: i64,
}

impl KnownOffsets {
    /// Reading never starts at the group's offset, because the state up to there may be in another analyzer's store.
    pub fn start(self, look_back: Time) -> Start {
        // An offset past the end is from a topic that was since made anew.
        let stored = self.stored.filter(|stored| *stored <= self.end);
        Start {
            offset: stored.or(self.at_look_back).unwrap_or(self.beginning).max(self.beginning),
            end: self.end,
            skip_before: stored.is_none().then_some(look_back),
            gap: self.stored.is_some_and(|stored| !(self.beginning..=self.end).contains(&stored)),
            inherited: self.committed.filter(|committed| Some(*committed) > stored),
        }
    }
}

pub struct PartitionReader {
    pub partition: Partition,
    /// Takes no part in the merge, since its clusters are in no other partition.
    pub independent: bool,
    /// The end of the partition at the latest survey.
    pub end: i64,
    /// Until this offset is reached, the reader is catching up.
    pub target: Option<i64>,
    pub inherited: Option<i64>,
    queue: Queue,
    pieces: VecDeque<Piece>,
    /// The offset after the last message that was decoded.
    next: i64,
    /// The offset that the next message has if none is missing. Unlike `next`, only a message moves it.
    expected: i64,
    /// The first offset that never arrived, until a piece passes that on.
    skipped_from: Option<i64>,
    skip_before: Option<Time>,
    at_eof: bool,
    /// The offset that was waiting when the latest survey began.
    waiting: Option<i64>,
    /// The broker reported an end that lies before a message that it had already sent. Its figure is then ignored, and
    /// reading goes on until the client reports the end.
    overrun: bool,
    progressed: Instant,
    complained: Option<Instant>,
    committed: Option<(i64, Instant)>,
    /// When it last had no backlog.
    caught_up: Instant,
}

impl PartitionReader {
    pub fn new(partition: Partition, queue: Queue, start: &Start) -> Self {
        Self {
            partition,
            independent: false,
            end: start.end,
            target: Some(start.end),
            inherited: start.inherited,
            queue,
            pieces: VecDeque::new(),
            next: start.offset,
            expected: start.offset,
            skipped_from: None,
            skip_before: start.skip_before,
            at_eof: false,
            waiting: None,
            overrun: false,
            progressed: Instant::now(),
            complained: None,
            committed: None,
            caught_up: Instant::now(),
        }
    }

    /// The first offset of which something has not been taken.
    pub fn offset(&self) -> i64 {
        self.pieces.front().map_or(self.next, |piece| piece.offset)
    }

    pub fn lag(&self) -> u64 {
        (self.end - self.offset()).max(0) as u64
    }

    pub fn behind(&self) -> bool {
        self.target.is_some() || (self.lag() > 0 && self.caught_up.elapsed() > BEHIND_AFTER)
    }

    /// Whether a message waits that came after the latest survey.
    pub fn overtook_survey(&self) -> bool {
        !self.independent && self.pieces.front().is_some_and(|piece| piece.offset >= self.end)
    }

    /// Whether to commit `offset` now. An unchanged one is repeated, since a commit may have failed.
    pub fn commit_due(&mut self) -> bool {
        let due = self.committed.is_none_or(|(at, when)| at != self.offset() || when.elapsed() > RECOMMIT_INTERVAL);
        if due {
            self.committed = Some((self.offset(), Instant::now()));
        }
        due
    }

    /// Decodes messages until a piece is at hand or none is left. A reader that is ahead is not read any further, so
    /// its queue fills, and the client stops fetching for it.
    pub fn peek(&mut self, unpacker: &Unpacker) -> Option<&Piece> {
        for _ in 0..SKIP_LIMIT {
            if !self.pieces.is_empty() {
                break;
            }
            let message = match self.queue.poll(Duration::ZERO)? {
                Ok(message) => message,
                // The client has logged other errors, and retries by itself.
                Err(error) => {
                    self.at_eof = matches!(error, KafkaError::PartitionEOF(_));
                    if self.at_eof && std::mem::take(&mut self.overrun) {
                        self.end = self.next;
                    }
                    continue;
                }
            };
            (self.next, self.at_eof, self.progressed) = (message.offset() + 1, false, Instant::now());
            let expected = std::mem::replace(&mut self.expected, self.next);
            if message.offset() != expected {
                self.skipped_from.get_or_insert(expected);
            }
            if self.overrun {
                self.end = self.next + 1;
            }
            if self.skip_before.zip(message::timestamp(&message)).is_some_and(|(limit, time)| time < limit) {
                continue;
            }
            self.skip_before = None;
            let (pieces, problem) = unpacker.unpack(&message);
            if let Some(problem) = problem
                && self.complained.is_none_or(|when| when.elapsed() > COMPLAINT_INTERVAL)
            {
                self.complained = Some(Instant::now());
                tracing::warn!("Kafka: skipped input in {} at offset {}: {problem}", self.partition, message.offset());
            }
            self.pieces = pieces.into();
            if let Some(first) = self.pieces.front_mut() {
                first.skipped_from = self.skipped_from.take();
            }
        }
        self.pieces.front()
    }

    pub fn take(&mut self) -> Option<Piece> {
        self.progressed = Instant::now();
        self.pieces.pop_front()
    }

    /// How long it has had a backlog of which nothing arrives.
    pub fn stalled_for(&self) -> Duration {
        if self.pieces.is_empty() && self.next < self.end { self.progressed.elapsed() } else { Duration::ZERO }
    }

    pub fn survey_begins(&mut self) {
        self.waiting = self.pieces.front().map(|piece| piece.offset);
    }

    /// Notes the partition's end, and the client's `position` in it.
    pub fn surveyed(&mut self, end: i64, position: Option<i64>) {
        self.next = self.next.max(position.unwrap_or_default());
        if self.at_eof && self.stalled_for() > MISSING_OFFSETS_PATIENCE {
            self.next = self.end;
        }
        if self.next >= self.end {
            self.progressed = Instant::now();
        }
        if self.lag() == 0 {
            self.caught_up = Instant::now();
        }
        self.overrun |= self.waiting.is_some_and(|waiting| waiting >= end && waiting == self.offset());
        self.end = if self.overrun { self.next + 1 } else { end };
        // A log can shrink, after an unclean election.
        self.target = self.target.map(|target| target.min(end));
    }

    /// While the brokers do not answer, silence does not mean that offsets are missing.
    pub fn unreachable(&mut self) {
        self.progressed = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_store_wins_over_the_look_back_and_the_group_never_decides() {
        let look_back = Time::from_micros(7);
        let known = KnownOffsets { committed: Some(80), at_look_back: Some(30), beginning: 10, end: 100, stored: None };
        let start = |known: KnownOffsets| {
            let start = known.start(look_back);
            (start.offset, start.skip_before.is_some(), start.gap, start.inherited)
        };
        assert_eq!(start(known), (30, true, false, Some(80)));
        assert_eq!(start(KnownOffsets { at_look_back: None, ..known }), (10, true, false, Some(80)));
        assert_eq!(start(KnownOffsets { stored: Some(20), ..known }), (20, false, false, Some(80)));
        assert_eq!(start(KnownOffsets { stored: Some(90), ..known }), (90, false, false, None));
        assert_eq!(start(KnownOffsets { stored: Some(5), ..known }), (10, false, true, Some(80)), "past retention");
        assert_eq!(start(KnownOffsets { stored: Some(500), ..known }), (30, true, true, Some(80)), "a new topic");
    }
}
