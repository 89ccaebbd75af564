//! Collects what the readers find into a batch. A record's observations count only once all of it has proved sound.

use super::{
    Decoded, Decoder, FilePart, Group, Rejection, SkippedRecord, Snapshot,
    decoded::PROBLEMS_KEPT,
    json::{self, Index, Json},
};
use crate::model::{Observation, OwnerTable, Sym, Time, What};

/// The most clusters that the envelopes of one body may name.
const MOST_CLUSTERS: usize = 1024;

/// A body with more unreadable records than this is refused without reading the rest. A block of a followed file has
/// too few lines to reach it.
const MOST_UNREADABLE: u64 = 300_000;

/// Why a record is unreadable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Broken,
    NotJson,
    Unknown,
    TooLarge,
    TooDeep,
    Invalid(&'static str),
}

/// Where in the input the readers are, and what the envelopes around them have said.
#[derive(Clone, Default)]
pub struct Context {
    pub item: Option<u64>,
    pub cluster: Option<Sym>,
    /// The envelope carries other logs too, so a line that is no audit record is no fault.
    pub mixed: bool,
    /// When the log service received the record. It dates a record that lost its own time by being cut off.
    pub logged_at: Option<Time>,
    /// The number of envelopes.
    pub depth: u8,
}

pub struct Sink<'d> {
    pub decoder: &'d Decoder,
    pub context: Context,
    pub line: u64,
    /// The observations of the record that is being read.
    pub pending: Vec<Observation>,
    /// Collects a file's objects. A request has none, so objects in it are unreadable: nothing says when they were listed.
    pub snapshot: Option<Snapshot>,
    /// The bytes that may still be unpacked.
    pub budget: u64,
    pub rejection: Option<Rejection>,
    pub batch: Decoded,
    pub flaws: u64,
    pub spare_indexes: Vec<Index>,
    pending_tick: Option<Time>,
    /// One for each of the batch's groups.
    ticks: Vec<Ticks>,
    foreign: u64,
}

/// Thins the ticks to one a second, and remembers the earliest and the latest.
#[derive(Default)]
struct Ticks {
    second: Option<i64>,
    /// Each with whether its tick was kept.
    earliest: Option<(Time, bool)>,
    latest: Option<(Time, bool)>,
}

impl Ticks {
    fn passes(&mut self, time: Time) -> bool {
        let second = time.micros() / 1_000_000;
        let passes = self.second.replace(second) != Some(second);
        if self.earliest.is_none_or(|(earliest, _)| time < earliest) {
            self.earliest = Some((time, passes));
        }
        if self.latest.is_none_or(|(latest, _)| time > latest) {
            self.latest = Some((time, passes));
        }
        passes
    }
}

impl<'d> Sink<'d> {
    pub fn new(decoder: &'d Decoder, snapshot: Option<Snapshot>) -> Self {
        Self {
            decoder,
            context: Context::default(),
            line: 1,
            pending: vec![],
            snapshot,
            budget: decoder.limits.body_bytes,
            rejection: None,
            batch: Decoded::default(),
            flaws: 0,
            spare_indexes: vec![],
            pending_tick: None,
            ticks: vec![],
            foreign: 0,
        }
    }

    pub fn owners(&self) -> &'d OwnerTable {
        &self.decoder.owners
    }

    pub fn observe(&mut self, time: Time, what: What) {
        self.pending.push(Observation::new(time, what));
    }

    pub fn tick(&mut self, time: Time) {
        self.pending_tick = Some(time);
    }

    pub fn check_size(&self, record: Json) -> Result<(), Flaw> {
        if record.raw().len() > self.decoder.limits.record_bytes { Err(Flaw::TooLarge) } else { Ok(()) }
    }

    /// Reads one record. Its observations are kept only if all of it was sound, and the result says whether they were.
    #[inline(always)]
    pub fn record(&mut self, json: Json, read: impl FnOnce(&mut Self) -> Result<(), Flaw>) -> bool {
        let result = if json.is_deeper_than(self.decoder.limits.nesting) { Err(Flaw::TooDeep) } else { read(self) };
        let result = if json.take_broken() { Err(Flaw::Broken) } else { result };
        self.conclude(result)
    }

    /// Counts a record that matters only for its time.
    pub fn bystander(&mut self, time: Time) {
        self.tick(time);
        self.conclude(Ok(()));
    }

    #[inline(always)]
    fn conclude(&mut self, result: Result<(), Flaw>) -> bool {
        let tick = self.pending_tick.take();
        match result.and_then(|()| self.group().ok_or(Flaw::Invalid("too many clusters in one body"))) {
            Ok(n) => {
                let group = &mut self.batch.groups[n];
                group.records += 1;
                group.observations.append(&mut self.pending);
                if let Some(time) = tick.filter(|time| self.ticks[n].passes(*time)) {
                    group.observations.push(Observation::new(time, What::Tick));
                }
                true
            }
            Err(flaw) => {
                self.pending.clear();
                self.flaw(flaw);
                false
            }
        }
    }

    /// The place in the batch of the current cluster's group.
    pub fn group(&mut self) -> Option<usize> {
        let groups = &mut self.batch.groups;
        groups.iter().position(|group| group.cluster == self.context.cluster).or_else(|| {
            (groups.len() < MOST_CLUSTERS).then(|| {
                groups.push(Group { cluster: self.context.cluster.clone(), ..Group::default() });
                self.ticks.push(Ticks::default());
                groups.len() - 1
            })
        })
    }

    pub fn name_cluster(&mut self, name: &str) {
        if !name.is_empty() {
            self.context.cluster = Some(json::name(name));
        }
    }

    /// Notes that a log store says that its answer lacks records.
    pub fn partial_answer(&mut self, store: &'static str) {
        self.batch.partial_from = Some(store);
    }

    /// Whether the rest of the input should be left unread. A file is always read to its end.
    pub fn has_given_up(&self) -> bool {
        self.flaws > MOST_UNREADABLE && self.snapshot.is_none()
    }

    /// Counts a line of some other log that shares an envelope with the audit log.
    pub fn foreign(&mut self) {
        self.foreign += 1;
    }

    #[cold]
    pub fn flaw(&mut self, flaw: Flaw) {
        if self.context.mixed && matches!(flaw, Flaw::NotJson | Flaw::Unknown) {
            return self.foreign();
        }
        let n = self.group().unwrap_or(0);
        self.batch.groups[n].unreadable += 1;
        self.flaws += 1;
        self.batch.over_limit += u64::from(matches!(flaw, Flaw::TooLarge | Flaw::TooDeep));
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.damaged |= flaw == Flaw::Broken || self.context.item.is_some();
        }
        if self.batch.problems.len() < PROBLEMS_KEPT {
            let limits = self.decoder.limits;
            let cause = match flaw {
                Flaw::Broken => "JSON that is broken or cut off".into(),
                Flaw::NotJson => "text that is not a JSON record".into(),
                Flaw::Unknown => "not an audit record, Event, Kubernetes object or known log envelope".into(),
                Flaw::TooLarge => format!("a record of more than the limit of {} bytes", limits.record_bytes),
                Flaw::TooDeep => format!("a record nested deeper than the limit of {}", limits.nesting),
                Flaw::Invalid(cause) => cause.into(),
            };
            self.batch.problems.push(SkippedRecord { line: self.line, item: self.context.item, cause });
        }
    }

    pub fn finish(mut self) -> FilePart {
        if self.has_given_up() {
            self.rejection.get_or_insert(Rejection::Unreadable(MOST_UNREADABLE));
        }
        for (group, ticks) in self.batch.groups.iter_mut().zip(self.ticks) {
            let withheld = [ticks.earliest, ticks.latest].into_iter().flatten().filter(|(_, passed)| !passed);
            group.observations.extend(withheld.map(|(time, _)| Observation::new(time, What::Tick)));
        }
        FilePart {
            batch: self.batch,
            snapshot: self.snapshot.unwrap_or_default(),
            foreign: self.foreign,
            lines: self.line - 1,
            rejection: self.rejection,
        }
    }
}
