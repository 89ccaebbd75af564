//! The steps that can still be undone, and the merging of late observations into them.

use std::{collections::VecDeque, ops::Range, time::Duration};

use super::{
    Replay,
    clock_filter::{ClockFilter, Clocks, Counts, bears_delay, stands_alone},
    step::{Placed, STEP, Step},
};
use crate::{
    engine::undo::{Row, Rows, decode, encode_row, encode_rows},
    model::{Keyed, Observation, SortKey, Time},
    stored::record,
};

pub const HEAD_TABLE: &str = "window";
const STEPS_TABLE: &str = "window-steps";
const HELD_TABLE: &str = "window-held";

/// Steps can be undone for this long.
const SPAN: Duration = Duration::from_secs(15 * 60);
/// Beside a watch, every audit batch is late. Steps younger than this are then kept up to twice the capacity.
const LEAST_SPAN: Duration = Duration::from_secs(10);
/// An audit record that is later than this is dropped, since its object's deletion may have been forgotten.
const LATEST_USABLE: Duration = Duration::from_secs(30 * 60);
/// An API server may send a record this late. A large list or a burst can push its place out of the window sooner.
const USUAL_DELAY: Duration = Duration::from_secs(130);
/// For this long after late records, the steps that they reached are kept decoded.
const REACH_MEMORY: Duration = Duration::from_secs(30);

/// A step as it is stored.
pub fn step_row(number: u64, observations: Vec<Placed>) -> Row {
    let mut step = Step::default();
    observations.into_iter().for_each(|placed| step.push(placed, None, false));
    encode_row(STEPS_TABLE, &number, Some(&step))
}

/// The part of the window that is stored as one row.
#[derive(Clone, Default)]
pub struct Head {
    /// The number of the first step that can be undone.
    pub first_step: u64,
    /// The last place before that step.
    pub settled: Option<SortKey>,
    pub filter: ClockFilter,
}

record!(Head as WindowHeadForm { "firstStep" first_step: u64, "settled" settled: Option<SortKey>, "filter" filter: ClockFilter });

#[derive(Default)]
pub struct Window {
    head: Head,
    steps: VecDeque<Step>,
    /// How many observations stay open to reordering.
    capacity: usize,
    /// How far back the latest late records reached, and the clock when they came. The next ones will be as late.
    reach: (Duration, Time),
    /// The steps that have rows in the store.
    stored: Range<u64>,
    /// The first step that has changed since the last checkpoint.
    unsaved_from: u64,
    /// Steps that were loaded and are yet to be applied.
    loaded: Vec<(u64, Vec<Placed>)>,
    /// Loaded observations that had no place yet.
    held: Vec<Observation>,
}

impl Window {
    pub fn set_capacity(&mut self, observations: usize) {
        self.capacity = observations;
    }

    pub fn first_step(&self) -> u64 {
        self.head.first_step
    }

    /// The step after the last observation's. The clock runs on in it during a silence.
    pub fn next_step(&self) -> u64 {
        self.head.first_step + self.steps.len() as u64
    }

    /// The time of the last observation.
    pub fn clock(&self) -> Option<Time> {
        self.steps.back().map(Step::last).or(self.head.settled).map(|key| key.time)
    }

    pub fn counts(&self) -> Counts {
        self.head.filter.counts
    }

    /// The index of the first step that has a place at or after this one.
    fn step_at(&self, place: SortKey) -> usize {
        self.steps.partition_point(|step| step.last() < place)
    }

    /// About how many observations one of this time would make the window apply again. `None` if it would soon be too
    /// late for its place, once those that are `coming` have overtaken it too.
    pub fn replay_size(&self, state: &impl Replay, time: Time, coming: &[Observation]) -> Option<usize> {
        let size = (self.steps.len() - self.step_at(SortKey { time, ..SortKey::default() })) * STEP;
        let age = coming.iter().map(|observation| observation.time).fold(self.clock()?, Time::max).since(time);
        // An eighth of each limit is kept in hand.
        let most = self.capacity_for(state, age / 7 * 8) / 8 * 7;
        (size + coming.len() < most && age < SPAN / 4 * 3).then_some(size)
    }

    /// How many observations may follow one of this age before it loses its place.
    fn capacity_for(&self, state: &impl Replay, age: Duration) -> usize {
        if age < LEAST_SPAN && state.has_watch() && state.has_audit_log() { 2 * self.capacity } else { self.capacity }
    }

    fn screen(&mut self, state: &impl Replay, batch: Vec<Keyed>, wall: Option<Time>, last: bool) -> Vec<Keyed> {
        let clocks = Clocks { cluster: self.clock(), wall, has_heartbeats: state.has_heartbeats() };
        self.head.filter.screen(clocks, batch, last)
    }

    /// Applies a batch that follows all that came before. Nothing is kept for undoing, and what was applied is given back.
    pub fn apply_sorted(&mut self, state: &mut impl Replay, batch: Vec<Keyed>, last: bool) -> Vec<Keyed> {
        let batch = self.screen(state, batch, None, last);
        for &(key, ref observation) in &batch {
            let head = &mut self.head;
            if head.settled == Some(key) {
                head.filter.counts.duplicates += u64::from(observation.matters());
                continue;
            }
            head.filter.counts.used += u64::from(observation.matters());
            let place = head.settled.map_or(key, |settled| settled.max(key));
            head.settled = Some(place);
            state.apply(place.time, observation);
        }
        batch
    }

    /// Gives the part of a screened batch that is new, in order and with its places, and how late it is at worst.
    fn place(&mut self, batch: Vec<Keyed>, has_watch: bool) -> (Vec<Placed>, Duration) {
        let clock = self.clock().unwrap_or_default();
        let (mut fresh, mut stragglers, mut lateness) = (vec![], vec![], Duration::ZERO);
        for (place, observation) in batch {
            let (matters, audited) = (u64::from(observation.matters()), observation.what.is_audited());
            let is_in = |step: &Step| step.places.binary_search(&place).is_ok();
            if self.head.settled.is_some_and(|settled| place <= settled) {
                let delay = clock.since(place.time);
                if stands_alone(&observation) && (!audited || delay < LATEST_USABLE)
                    || bears_delay(&observation, has_watch) && delay <= USUAL_DELAY
                {
                    stragglers.push(observation);
                } else if matters > 0 {
                    let counts = &mut self.head.filter.counts;
                    (counts.too_late, counts.last_too_late) = (counts.too_late + 1, Some(clock));
                }
            } else if place.time <= clock && self.steps.get(self.step_at(place)).is_some_and(is_in) {
                self.head.filter.counts.duplicates += matters;
            } else {
                if matters > 0 && audited {
                    lateness = lateness.max(clock.since(place.time));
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
        self.head.filter.counts.used += fresh.iter().filter(|(_, observation)| observation.matters()).count() as u64;
        (fresh, lateness)
    }

    /// Merges a batch into the window, and gives how late the latest of its audit records was.
    pub fn merge(&mut self, state: &mut impl Replay, batch: Vec<Keyed>, wall: Option<Time>, last: bool) -> Duration {
        let batch = self.screen(state, batch, wall, last);
        let (fresh, lateness) = self.place(batch, state.has_watch());
        if fresh.is_empty() && !last {
            return lateness;
        }
        self.note_reach(lateness);
        let index = fresh.first().map_or(self.steps.len(), |(place, _)| self.step_at(*place));
        let again = self.steps.split_off(index);
        state.note_changes_since(self.next_step());
        state.roll_back(self.next_step(), self.clock().unwrap_or_default());

        let is_open = self.steps.back().is_some_and(|step| !step.is_full());
        let (mut fresh, mut unnoted) = (fresh.into_iter().peekable(), self.next_step() - u64::from(is_open));
        self.unsaved_from = self.unsaved_from.min(unnoted);
        state.begin(unnoted);
        let mut apply = |placed, encoded: Option<&[u8]>| {
            self.apply(state, placed, encoded);
            // A very large batch is settled as it goes, so that the journals stay bounded.
            if self.next_step() > unnoted + 16 && self.steps.len() * STEP > self.capacity {
                state.note_changes_since(std::mem::replace(&mut unnoted, self.next_step() - 1));
                self.settle_old(state);
            }
        };
        for step in again {
            let merged = step.unpack(|old, encoded| {
                while let Some(new) = fresh.next_if(|(place, _)| *place < old.0) {
                    apply(new, None);
                }
                apply(old, Some(encoded));
            });
            merged.expect("this process has packed the step");
        }
        fresh.for_each(|placed| apply(placed, None));
        state.note_changes_since(unnoted);
        self.settle_old(state);
        lateness
    }

    fn note_reach(&mut self, lateness: Duration) {
        let clock = self.clock().unwrap_or_default();
        if lateness >= self.reach.0 || clock.since(self.reach.1) > REACH_MEMORY {
            self.reach = (lateness, clock);
        }
    }

    fn apply(&mut self, state: &mut impl Replay, placed: Placed, encoded: Option<&[u8]>) {
        if self.steps.back().is_none_or(Step::is_full) {
            state.begin(self.next_step());
            self.steps.push_back(Step::default());
        }
        state.apply(placed.0.time, &placed.1);
        if let Some(step) = self.steps.back_mut() {
            step.push(placed, encoded, !self.reach.0.is_zero());
        }
    }

    /// Gives up undoing the steps that are too old or too many.
    fn settle_old(&mut self, state: &mut impl Replay) {
        let clock = self.clock().unwrap_or_default();
        let is_over = |(index, step): &(usize, &Step)| {
            let age = clock.since(step.last().time);
            age > SPAN || self.steps.len() - index > self.capacity_for(state, age).div_ceil(STEP) + 1
        };
        self.settle(state, self.steps.iter().enumerate().take_while(is_over).count());
        let reached = clock - self.reach.0;
        self.steps.iter_mut().take_while(|step| step.last().time <= reached).for_each(Step::drop_decoded);
    }

    pub fn settle_all(&mut self, state: &mut impl Replay) {
        self.settle(state, self.steps.len());
    }

    /// Gives up undoing this many steps.
    fn settle(&mut self, state: &mut impl Replay, count: usize) {
        self.head.settled = self.steps.drain(..count).next_back().map(|step| step.last()).or(self.head.settled);
        self.head.first_step += count as u64;
        state.settle(self.head.first_step);
    }

    /// `held` is stored with the steps, and `resume` gives it back.
    pub fn save(&mut self, held: Vec<Observation>) -> [Rows; 4] {
        let present = self.head.first_step..self.next_step();
        let expired = self.stored.clone().filter(|number| !present.contains(number)).map(|number| (number, None::<()>));
        let expired = encode_rows(STEPS_TABLE, expired.collect());
        let unsaved = present.clone().zip(&self.steps).filter(|(number, _)| *number >= self.unsaved_from);
        let unsaved =
            encode_rows(STEPS_TABLE, unsaved.map(|(number, step)| (number, Some(step.to_stored()))).collect());
        (self.unsaved_from, self.stored) = (present.end, present);
        let held = encode_rows(HELD_TABLE, vec![((), Some(held))]);
        [expired, unsaved, held, encode_rows(HEAD_TABLE, vec![((), Some(self.head.clone()))])]
    }

    /// Puts back a row, and gives whether it was one of the window's.
    pub fn load(&mut self, table: &str, key: &[u8], value: &[u8]) -> anyhow::Result<bool> {
        match table {
            HEAD_TABLE => self.head = decode(value)?,
            HELD_TABLE => self.held = decode(value)?,
            STEPS_TABLE => {
                let mut observations = vec![];
                decode::<Step>(value)?.unpack(|placed, _| observations.push(placed))?;
                self.loaded.push((decode(key)?, observations));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies the loaded steps to the loaded state, which is as it was before the first of them. Gives the
    /// observations that are still to be merged.
    pub fn resume(&mut self, state: &mut impl Replay) -> Vec<Observation> {
        let mut loaded = std::mem::take(&mut self.loaded);
        loaded.sort_by_key(|(number, _)| *number);
        self.stored = self.head.first_step..self.head.first_step + loaded.len() as u64;
        state.roll_back(self.head.first_step, self.clock().unwrap_or_default());
        loaded
            .into_iter()
            .flat_map(|(_, observations)| observations)
            .for_each(|placed| self.apply(state, placed, None));
        std::mem::take(&mut self.held)
    }

    #[cfg(test)]
    pub fn describe(schema: &mut crate::stored::Schema) -> [(&'static str, String); 3] {
        use crate::stored::Stored;
        let steps = format!("u64 => {} of {}", Step::describe(schema), Observation::describe(schema));
        [(HEAD_TABLE, Head::describe(schema)), (STEPS_TABLE, steps), (HELD_TABLE, Vec::<Observation>::describe(schema))]
    }
}
