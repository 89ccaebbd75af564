//! Puts observations in order.
//!
//! The rules are written for observations in order. When one comes late, the steps from its place on are undone and
//! applied again, so the outcome is the same as if it had come on time. The window holds the steps that can still be
//! undone.

use std::{collections::VecDeque, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    graph::TOMBSTONE,
    prefetch,
    screen::{Door, stands_alone},
    sight::from_audit,
    state::State,
    table::{Rows, encode},
};
use crate::model::{Keyed, Observation, SortKey, Time};

pub const HEAD_TAG: u8 = 254;
pub const STEPS_TAG: u8 = 255;

const SPAN: Duration = Duration::from_secs(15 * 60);
/// Observations in a step. A row that several of them change is copied once.
const STEP: usize = 64;

/// An observation and its place: its own key, unless it came too late for that.
type Entry = (SortKey, Observation);

/// Observations that are undone together, packed to a quarter of their size.
#[derive(Clone, Default)]
struct Step {
    places: Vec<SortKey>,
    packed: Vec<u8>,
}

impl Step {
    fn push(&mut self, (place, observation): &Entry) {
        self.places.push(*place);
        self.packed =
            postcard::to_extend(observation, std::mem::take(&mut self.packed)).expect("plain data always encodes");
        if self.places.len() == STEP {
            self.packed = self.packed.as_slice().into();
        }
    }

    fn unpack(self) -> Vec<Entry> {
        let mut reader = postcard::Deserializer::from_bytes(&self.packed);
        self.places
            .into_iter()
            .map(|place| (place, Observation::deserialize(&mut reader).expect("packed by `push`")))
            .collect()
    }

    fn last(&self) -> SortKey {
        self.places.last().copied().unwrap_or_default()
    }

    /// The packed form has no field names, so it is not the one that is stored.
    fn stored(self) -> serde_bytes::ByteBuf {
        let named = rmp_serde::to_vec_named(&self.unpack()).expect("plain data always encodes");
        zstd::bulk::compress(&named, 1).expect("compressing in memory cannot fail").into()
    }
}

/// The part of the window that is stored as one row.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// The number of the first step that can be undone, and the last place before it.
    pub first_step: u64,
    settled: Option<SortKey>,
    pub door: Door,
}

#[derive(Default)]
pub struct Window {
    pub head: Head,
    steps: VecDeque<Step>,
    /// The steps that have rows in the store, and the first that has changed since.
    stored: Range<u64>,
    unsaved_from: u64,
    /// Steps that were loaded and are yet to be applied.
    loaded: Vec<(u64, Vec<Entry>)>,
    /// How late the latest-coming observation of the last call was.
    pub lateness: Duration,
}

impl Window {
    /// The step after the last observation's, in which the clock coasts.
    pub fn next_step(&self) -> u64 {
        self.head.first_step + self.steps.len() as u64
    }

    pub fn clock(&self) -> Option<Time> {
        self.steps.back().map(Step::last).or(self.head.settled).map(|key| key.time)
    }

    /// The index of the first step that has a place at or after this one.
    fn step_at(&self, place: SortKey) -> usize {
        self.steps.partition_point(|step| step.last() < place)
    }

    /// Applies a batch that follows all that came before. Nothing is kept for undoing.
    pub fn apply_sorted(&mut self, state: &mut State, batch: Vec<Keyed>, last: bool) {
        let (clock, head) = (self.clock(), &mut self.head);
        let mut entries = head.door.screen(state, clock, batch, last).into_iter();
        while let Some((key, observation)) = entries.next() {
            prefetch::upcoming(entries.as_slice());
            if head.settled == Some(key) {
                head.door.duplicates += u64::from(observation.matters());
                continue;
            }
            head.door.used += u64::from(observation.matters());
            head.settled = head.settled.max(Some(key));
            state.step(key.time.max(state.now), &observation);
        }
    }

    /// The part of a batch that is new, in order and with its places.
    fn admit(&mut self, state: &State, batch: Vec<Keyed>, last: bool) -> Vec<Entry> {
        let (start, mut fresh, mut stragglers) = (self.clock(), vec![], vec![]);
        let clock = start.unwrap_or_default();
        self.lateness = Duration::ZERO;
        for (place, observation) in self.head.door.screen(state, start, batch, last) {
            let (matters, audited) = (u64::from(observation.matters()), from_audit(&observation.what));
            let is_in = |step: &Step| step.places.binary_search(&place).is_ok();
            if self.head.settled.is_some_and(|settled| place <= settled) {
                if stands_alone(&observation) && (!audited || clock.since(place.time) < TOMBSTONE) {
                    stragglers.push(observation);
                } else {
                    self.head.door.too_late += matters;
                }
            } else if place.time <= clock && self.steps.get(self.step_at(place)).is_some_and(is_in) {
                self.head.door.duplicates += matters;
            } else {
                if matters > 0 && audited {
                    self.lateness = self.lateness.max(clock.since(place.time));
                }
                fresh.push((place, observation));
            }
        }
        // What missed its place goes at the end, where versions keep it from undoing anything newer.
        let mut time = fresh.last().map_or(clock, |(place, _)| place.time.max(clock));
        for observation in stragglers {
            time = time + Duration::from_micros(1);
            let mut place = observation.sort_key();
            place.time = time;
            fresh.push((place, observation));
        }
        self.head.door.used += fresh.iter().filter(|(_, observation)| observation.matters()).count() as u64;
        fresh
    }

    /// Merges a batch into the window. `changed` is told of each run of steps, by its first, before it is undone or
    /// settled.
    pub fn merge(&mut self, state: &mut State, batch: Vec<Keyed>, last: bool, changed: &mut impl FnMut(&State, u64)) {
        let fresh = self.admit(state, batch, last);
        if fresh.is_empty() && !last {
            return;
        }
        let index = fresh.first().map_or(self.steps.len(), |(place, _)| self.step_at(*place));
        let mut again = self.steps.split_off(index).into_iter().flat_map(Step::unpack).peekable();
        changed(state, self.next_step());
        state.roll_back(self.next_step());
        (state.coasting, state.now) = (false, self.clock().unwrap_or_default());

        let is_open = self.steps.back().is_some_and(|step| step.places.len() < STEP);
        let (mut fresh, mut noted) = (fresh.into_iter().peekable(), self.next_step() - u64::from(is_open));
        self.unsaved_from = self.unsaved_from.min(noted);
        state.begin(noted);
        while let Some(entry) = match (again.peek(), fresh.peek()) {
            (Some((old, _)), Some((new, _))) if new < old => fresh.next(),
            _ => again.next().or_else(|| fresh.next()),
        } {
            self.apply(state, &entry);
            if self.steps.len() * STEP >= state.settings.reorder_records + 16 * STEP {
                changed(state, std::mem::replace(&mut noted, self.next_step() - 1));
                self.settle(state, false);
            }
        }
        changed(state, noted);
        self.settle(state, false);
    }

    fn apply(&mut self, state: &mut State, entry: &Entry) {
        if self.steps.back().is_none_or(|step| step.places.len() == STEP) {
            state.begin(self.next_step());
            self.steps.push_back(Step::default());
        }
        state.step(entry.0.time, &entry.1);
        self.steps.back_mut().into_iter().for_each(|step| step.push(entry));
    }

    /// Gives up undoing the steps that are too old or too many, or all of them.
    pub fn settle(&mut self, state: &mut State, all: bool) {
        let oldest = self.clock().unwrap_or_default() - SPAN;
        let keep = if all { 0 } else { state.settings.reorder_records.div_ceil(STEP) + 1 };
        while self.steps.len() > keep || self.steps.front().is_some_and(|step| step.last().time < oldest) {
            self.head.settled = self.steps.pop_front().map(|step| step.last());
            self.head.first_step += 1;
        }
        let (step, durable) = (self.head.first_step, state.options.durable);
        state.each_table(|_, table| table.settle(step, durable));
    }

    pub fn save(&mut self) -> [Rows; 3] {
        let present = self.head.first_step..self.next_step();
        let expired = self.stored.clone().filter(|number| !present.contains(number)).map(|number| (number, None::<()>));
        let expired = encode(STEPS_TAG, expired.collect::<Vec<_>>());
        let unsaved = present.clone().zip(&self.steps).filter(|(number, _)| *number >= self.unsaved_from);
        let unsaved: Vec<_> = unsaved.map(|(number, step)| (number, step.clone())).collect();
        let unsaved = encode(STEPS_TAG, unsaved.into_iter().map(|(number, step)| (number, Some(step.stored()))));
        (self.unsaved_from, self.stored) = (present.end, present);
        [expired, unsaved, encode(HEAD_TAG, [((), Some(self.head.clone()))])]
    }

    pub fn load(&mut self, tag: u8, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        if tag == HEAD_TAG {
            self.head = rmp_serde::from_slice(value)?;
        } else {
            let named = zstd::decode_all(rmp_serde::from_slice::<serde_bytes::ByteBuf>(value)?.as_slice())?;
            self.loaded.push((rmp_serde::from_slice(key)?, rmp_serde::from_slice(&named)?));
        }
        Ok(())
    }

    /// Applies the loaded steps to the loaded state, which is as it was before the first of them.
    pub fn resume(&mut self, state: &mut State) {
        let mut loaded = std::mem::take(&mut self.loaded);
        loaded.sort_by_key(|(number, _)| *number);
        self.stored = self.head.first_step..self.head.first_step + loaded.len() as u64;
        state.now = self.clock().unwrap_or_default();
        loaded.into_iter().flat_map(|(_, entries)| entries).for_each(|entry| self.apply(state, &entry));
    }
}
