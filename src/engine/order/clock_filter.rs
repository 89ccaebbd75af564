//! Sorts each batch, and keeps duplicates and absurd times out.

use std::time::Duration;

use crate::{
    model::{Keyed, Observation, Time, Verb, What},
    stored::record,
};

/// A record this far ahead of the clock moves it only if another record bears it out.
const LEAP: Duration = Duration::from_secs(24 * 3600);
/// The limit where heartbeats come, and for a record that is as far ahead of the wall clock too.
pub const SHORT_LEAP: Duration = Duration::from_secs(120);
const MAX_PARKED: usize = 64;

/// What became of the observations so far.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub used: u64,
    pub duplicates: u64,
    pub too_late: u64,
    /// The clock when the last of those came.
    pub last_too_late: Option<Time>,
    pub absurd: u64,
}

record!(Counts as CountsForm { "used" used: u64, "duplicates" duplicates: u64, "tooLate" too_late: u64, "lastTooLate" last_too_late: Option<Time>, "absurd" absurd: u64 });

#[derive(Clone, Default)]
pub struct ClockFilter {
    /// Observations that are far ahead of the clock, and wait for another to bear them out.
    pub parked: Vec<Observation>,
    pub counts: Counts,
}

record!(ClockFilter as ClockFilterForm { "parked" parked: Vec<Observation>, "counts" counts: Counts });

/// What a batch's times are measured against.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    /// The time of the latest observation that was applied.
    pub cluster: Option<Time>,
    /// What the caller's own clock showed when the batch came.
    pub wall: Option<Time>,
    pub has_heartbeats: bool,
}

/// Whether an observation says something that is safe to apply out of order.
pub(super) fn stands_alone(observation: &Observation) -> bool {
    match &observation.what {
        What::Change(change) => {
            let versioned =
                change.body.as_ref().is_some_and(|body| body.meta.as_ref().is_some_and(|meta| meta.version.is_some()));
            versioned || change.verb == Verb::Remove && change.object.uid.is_some()
        }
        what => !what.is_audited(),
    }
}

/// Whether an audit record with no version can be applied a little out of order. Without a watch, a creation or a
/// deletion cannot: it would be taken for that of the next object of the name.
pub(super) fn bears_delay(observation: &Observation, has_watch: bool) -> bool {
    match &observation.what {
        What::Change(change) => {
            has_watch
                || !matches!(change.verb, Verb::Create | Verb::Delete | Verb::Remove | Verb::DeleteCollection { .. })
        }
        what => matches!(what, What::KueueUnreachable { .. }),
    }
}

/// Whether a time that is far ahead of the clock is believed.
fn is_borne_out(observation: &Observation, later: &[Keyed]) -> bool {
    // Lists and watches are dated by our own clock.
    let is_ours = !observation.what.is_audited() && !matches!(observation.what, What::Event(_));
    let near = |(key, _): &Keyed| key.time.since(observation.time) <= LEAP;
    // One record can give a tick beside its own observation, and that is no second witness.
    let is_another = |next: &Observation| next.time > observation.time || next.matters() && observation.matters();
    is_ours || later.iter().take(3).any(|next| near(next) && is_another(&next.1))
}

impl ClockFilter {
    /// Sorts a batch, and holds back what would make the clock leap until a second record bears it out.
    pub(super) fn screen(&mut self, clocks: Clocks, mut batch: Vec<Keyed>, last: bool) -> Vec<Keyed> {
        let had_parked = !self.parked.is_empty();
        batch.splice(..0, self.parked.drain(..).map(Observation::keyed));
        if !batch.is_sorted_by_key(|(key, _)| *key) {
            batch.sort_by_cached_key(|(key, _)| *key);
        }
        batch.dedup_by(|(key, observation), (earlier, _)| {
            self.counts.duplicates += u64::from(key == earlier && observation.matters());
            key == earlier
        });
        let (clock, lone) = find_lone_times(clocks, &batch);
        let Some(clock) = clock.or(batch.first().filter(|_| last).map(|(key, _)| key.time)) else {
            self.parked = batch.into_iter().take(MAX_PARKED).map(|(_, observation)| observation).collect();
            return vec![];
        };
        // Once the clock has gone on without a parked record, its time is known to be wrong. What it says may be right.
        let disproved = last || had_parked && clocks.cluster.is_some_and(|start| clock > start);
        let mut redated = vec![];
        for index in lone.into_iter().rev() {
            let (_, mut observation) = batch.remove(index);
            if observation.time > clock && !disproved && self.parked.len() < MAX_PARKED {
                self.parked.push(observation);
                continue;
            }
            self.counts.absurd += u64::from(observation.time != clock);
            if stands_alone(&observation) || observation.time == clock {
                observation.time = clock;
                redated.push(observation.keyed());
            }
        }
        if !redated.is_empty() {
            batch.append(&mut redated);
            batch.sort_by_key(|(key, _)| *key);
        }
        batch
    }
}

/// Gives the clock after a sorted batch, and the indexes of the observations whose time nothing bears out.
fn find_lone_times(clocks: Clocks, batch: &[Keyed]) -> (Option<Time>, Vec<usize>) {
    let beats = batch.iter().any(|(_, observation)| matches!(observation.what, What::Heartbeat { .. }));
    let leap = if beats || clocks.has_heartbeats { SHORT_LEAP } else { LEAP };
    let is_near = |time: Time, clock: Time| {
        time.since(clock) <= leap && clocks.wall.is_none_or(|wall| time.since(clock.max(wall)) <= SHORT_LEAP)
    };
    let (mut clock, mut before_any, mut ahead) = (clocks.cluster, vec![], vec![]);
    for (index, (key, observation)) in batch.iter().enumerate() {
        if clock.is_some_and(|clock| is_near(key.time, clock)) || is_borne_out(observation, &batch[index + 1..]) {
            // Lone records between two believed times were right after all: the log is merely sparse there.
            ahead.clear();
            clock = clock.max(Some(key.time));
        } else if clock.is_none() {
            before_any.push(index);
        } else {
            ahead.push(index);
        }
    }
    before_any.append(&mut ahead);
    (clock, before_any)
}
