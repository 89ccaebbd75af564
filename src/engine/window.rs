//! Puts observations in order.
//!
//! The rules are written for observations in order. When one comes late, the steps after its place are undone and
//! applied again, so the outcome is the same as if it had come on time. The window holds the steps that can still be
//! undone.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    graph::TOMBSTONE,
    sight::from_audit,
    state::State,
    table::{Rows, encode},
};
use crate::model::{Observation, Origin, SortKey, Time, Verb, What};

pub const COUNTS_TAG: u8 = 254;
pub const ENTRIES_TAG: u8 = 255;

const SPAN: Duration = Duration::from_secs(15 * 60);
/// A record this far ahead of the clock moves it only if another bears it out. Where heartbeats come, less is enough.
const LEAP: Duration = Duration::from_secs(24 * 3600);
const LEAP_AMID_HEARTBEATS: Duration = Duration::from_secs(3600);
const MAX_PARKED: usize = 64;

struct Entry {
    /// Its own key, unless it came too late for its place or had an absurd time.
    place: SortKey,
    observation: Observation,
    saved: bool,
}

/// The part of the window that is stored as one row.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// The last step that can no longer be undone.
    settled: Option<SortKey>,
    /// Observations that are far ahead of the clock.
    parked: Vec<Observation>,
    pub used: u64,
    pub duplicates: u64,
    pub too_late: u64,
    pub absurd: u64,
}

#[derive(Default)]
pub struct Window {
    entries: VecDeque<Entry>,
    /// The number of the first entry's step.
    first_step: u64,
    /// Entries that were saved and have settled since.
    expired: Vec<SortKey>,
    pub counts: Counts,
    /// How late the latest-coming observation of the last call was.
    pub lateness: Duration,
}

/// Whether an observation says something that is safe to apply out of order.
fn stands_alone(observation: &Observation) -> bool {
    match &observation.what {
        What::Change(change) => {
            let versioned =
                change.body.as_ref().is_some_and(|body| body.meta.as_ref().is_some_and(|meta| meta.version.is_some()));
            versioned || change.verb == Verb::Remove && change.object.uid.is_some()
        }
        what => !from_audit(what),
    }
}

/// Whether a time that is far ahead of the clock is believed. One record can give a tick as well, which is
/// no second witness. Lists and watches are dated by our own clock.
fn is_borne_out(observation: &Observation, later: &[(SortKey, Observation)]) -> bool {
    let near = |(key, _): &(SortKey, Observation)| key.time.since(observation.time) <= LEAP;
    let is_ours = !from_audit(&observation.what) && !matches!(observation.what, What::Event(_));
    let is_another = |next: &Observation| next.time > observation.time || next.matters() && observation.matters();
    is_ours || later.iter().take(3).any(|next| near(next) && is_another(&next.1))
}

impl Window {
    pub fn settled_step(&self) -> u64 {
        self.first_step
    }

    /// The step after the last observation's, in which the clock coasts.
    pub fn next_step(&self) -> u64 {
        self.first_step + self.entries.len() as u64
    }

    pub fn clock(&self) -> Option<Time> {
        self.entries.back().map(|entry| entry.place).or(self.counts.settled).map(|key| key.time)
    }

    /// Sorts a batch, and holds back what would make the clock leap until a second record bears it out.
    fn screen(&mut self, state: &State, mut batch: Vec<Observation>, last: bool) -> Vec<(SortKey, Observation)> {
        let was_parked = self.counts.parked.len();
        batch.splice(..0, self.counts.parked.drain(..));
        let mut keyed: Vec<_> = batch.into_iter().map(|observation| (observation.sort_key(), observation)).collect();
        if !keyed.is_sorted_by_key(|(key, _)| *key) {
            keyed.sort_by_cached_key(|(key, _)| *key);
        }
        keyed.dedup_by(|(key, observation), (earlier, _)| {
            self.counts.duplicates += u64::from(key == earlier && observation.matters());
            key == earlier
        });
        let beats = keyed.iter().any(|(_, observation)| matches!(observation.what, What::Heartbeat { .. }));
        let leap = if beats || state.pulse.beat_last.is_some() { LEAP_AMID_HEARTBEATS } else { LEAP };
        let (mut clock, mut lonely) = (self.clock(), vec![]);
        let start = clock;
        for (index, (key, observation)) in keyed.iter().enumerate() {
            if clock.is_some_and(|clock| key.time.since(clock) <= leap)
                || is_borne_out(observation, &keyed[index + 1..])
            {
                // What lay between is only sparse. What lay before the first sound record stays in doubt.
                lonely.retain(|(_, first): &(usize, bool)| *first);
                clock = clock.max(Some(key.time));
            } else {
                lonely.push((index, clock.is_none()));
            }
        }
        let Some(clock) = clock.or(keyed.first().filter(|_| last).map(|(key, _)| key.time)) else {
            self.counts.parked = keyed.into_iter().take(MAX_PARKED).map(|(_, observation)| observation).collect();
            return vec![];
        };
        // Once the clock has gone on without it, a parked record's time is known to be wrong. What it says may not be.
        let disproved = last || was_parked > 0 && start.is_some_and(|start| clock > start);
        let mut misdated = vec![];
        for (index, _) in lonely.into_iter().rev() {
            let (_, mut observation) = keyed.remove(index);
            if observation.time > clock && !disproved && self.counts.parked.len() < MAX_PARKED {
                self.counts.parked.push(observation);
                continue;
            }
            self.counts.absurd += u64::from(observation.time != clock);
            if stands_alone(&observation) || observation.time == clock {
                observation.time = clock;
                misdated.push((observation.sort_key(), observation));
            }
        }
        if !misdated.is_empty() {
            keyed.append(&mut misdated);
            keyed.sort_by_key(|(key, _)| *key);
        }
        keyed
    }

    /// Applies a batch that follows all that came before. Nothing is kept for undoing.
    pub fn apply_sorted(&mut self, state: &mut State, batch: Vec<Observation>, last: bool) {
        for (key, observation) in self.screen(state, batch, last) {
            if self.counts.settled == Some(key) {
                self.counts.duplicates += u64::from(observation.matters());
                continue;
            }
            self.counts.used += u64::from(observation.matters());
            self.counts.settled = self.counts.settled.max(Some(key));
            state.step(key.time.max(state.now), &observation);
        }
    }

    /// Merges a batch into the window. `changed` is told of each run of steps, by its first, before it is undone or
    /// settled.
    pub fn merge(
        &mut self,
        state: &mut State,
        batch: Vec<Observation>,
        last: bool,
        changed: &mut impl FnMut(&State, u64),
    ) {
        let clock = self.clock().unwrap_or_default();
        let (mut fresh, mut stragglers) = (vec![], vec![]);
        self.lateness = Duration::ZERO;
        for (place, observation) in self.screen(state, batch, last) {
            let matters = u64::from(observation.matters());
            if self.counts.settled.is_some_and(|settled| place <= settled) {
                let is_audit =
                    matches!(&observation.what, What::Change(change) if matches!(change.origin, Origin::Audit { .. }));
                if stands_alone(&observation) && (!is_audit || clock.since(place.time) < TOMBSTONE) {
                    stragglers.push(observation);
                } else {
                    self.counts.too_late += matters;
                }
            } else if self.entries.binary_search_by_key(&place, |entry| entry.place).is_ok() {
                self.counts.duplicates += matters;
            } else {
                if matters > 0 && from_audit(&observation.what) {
                    self.lateness = self.lateness.max(clock.since(place.time));
                }
                self.counts.used += matters;
                fresh.push(Entry { place, observation, saved: false });
            }
        }
        // What missed its place goes at the end, where versions keep it from undoing anything newer.
        let mut time = fresh.last().map_or(clock, |entry| entry.place.time.max(clock));
        for observation in stragglers {
            time = time + Duration::from_micros(1);
            self.counts.used += u64::from(observation.matters());
            let mut place = observation.sort_key();
            place.time = time;
            fresh.push(Entry { place, observation, saved: false });
        }
        let Some(earliest) = fresh.first().map(|entry| entry.place) else {
            return if last {
                self.undo_from(state, changed)
            };
        };

        let index = self.entries.partition_point(|entry| entry.place < earliest);
        let mut again = self.entries.split_off(index).into_iter().peekable();
        self.undo_from(state, changed);
        let (mut fresh, mut noted) = (fresh.into_iter().peekable(), self.next_step());
        while let Some(entry) = match (again.peek(), fresh.peek()) {
            (Some(old), Some(new)) if new.place < old.place => fresh.next(),
            _ => again.next().or_else(|| fresh.next()),
        } {
            self.apply(state, entry);
            if self.entries.len() >= state.settings.reorder_records + 1024 {
                changed(state, std::mem::replace(&mut noted, self.next_step()));
                self.settle(state, false);
            }
        }
        changed(state, noted);
        self.settle(state, false);
    }

    fn apply(&mut self, state: &mut State, entry: Entry) {
        state.begin(self.next_step());
        state.step(entry.place.time, &entry.observation);
        self.entries.push_back(entry);
    }

    /// Undoes the steps for which the window has no entry: those just taken out of it, and the coasting.
    pub fn undo_from(&self, state: &mut State, changed: &mut impl FnMut(&State, u64)) {
        changed(state, self.next_step());
        state.roll_back(self.next_step());
        (state.coasting, state.now) = (false, self.clock().unwrap_or_default());
    }

    /// Gives up undoing the steps that are too old or too many, or all of them.
    pub fn settle(&mut self, state: &mut State, all: bool) {
        let oldest = self.clock().unwrap_or_default() - SPAN;
        let keep = if all { 0 } else { state.settings.reorder_records };
        while self.entries.len() > keep || self.entries.front().is_some_and(|entry| entry.place.time < oldest) {
            let Some(entry) = self.entries.pop_front() else { break };
            self.first_step += 1;
            self.counts.settled = Some(entry.place);
            if entry.saved {
                self.expired.push(entry.place);
            }
        }
        let (step, durable) = (self.first_step, state.options.durable);
        state.each_table(|_, table| table.settle(step, durable));
    }

    pub fn save(&mut self) -> [Rows; 2] {
        let mut rows: Vec<_> = self.expired.drain(..).map(|place| (place, None)).collect();
        for entry in self.entries.iter_mut().filter(|entry| !entry.saved) {
            entry.saved = true;
            rows.push((entry.place, Some(entry.observation.clone())));
        }
        [encode(ENTRIES_TAG, rows), encode(COUNTS_TAG, vec![((), Some(self.counts.clone()))])]
    }

    pub fn load(&mut self, tag: u8, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        if tag == COUNTS_TAG {
            self.counts = rmp_serde::from_slice(value)?;
        } else {
            let (place, observation) = (rmp_serde::from_slice(key)?, rmp_serde::from_slice(value)?);
            self.entries.push_back(Entry { place, observation, saved: true });
        }
        Ok(())
    }

    /// Applies the loaded entries to the loaded state, which is as it was before the first of them.
    pub fn resume(&mut self, state: &mut State) {
        let mut entries: Vec<_> = std::mem::take(&mut self.entries).into();
        entries.sort_by_key(|entry| entry.place);
        state.now = self.clock().unwrap_or_default();
        entries.into_iter().for_each(|entry| self.apply(state, entry));
    }
}
