//! The door to the engine: sorts each batch, and keeps duplicates and absurd times out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{sight::from_audit, state::State};
use crate::model::{Keyed, Observation, Time, Verb, What};

/// A record this far ahead of the clock moves it only if another bears it out. Less is enough where heartbeats come,
/// and for a record that is as far ahead of the wall clock too.
const LEAP: Duration = Duration::from_secs(24 * 3600);
pub const SHORT_LEAP: Duration = Duration::from_secs(120);
const MAX_PARKED: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Door {
    /// Observations that are far ahead of the clock.
    parked: Vec<Observation>,
    /// What the caller's own clock showed when the batch came.
    #[serde(skip)]
    pub wall: Option<Time>,
    pub used: u64,
    pub duplicates: u64,
    pub too_late: u64,
    pub absurd: u64,
}

/// Whether an observation says something that is safe to apply out of order.
pub fn stands_alone(observation: &Observation) -> bool {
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
fn is_borne_out(observation: &Observation, later: &[Keyed]) -> bool {
    let near = |(key, _): &Keyed| key.time.since(observation.time) <= LEAP;
    let is_ours = !from_audit(&observation.what) && !matches!(observation.what, What::Event(_));
    let is_another = |next: &Observation| next.time > observation.time || next.matters() && observation.matters();
    is_ours || later.iter().take(3).any(|next| near(next) && is_another(&next.1))
}

impl Door {
    /// Sorts a batch, and holds back what would make the clock leap until a second record bears it out.
    pub fn screen(&mut self, state: &State, clock: Option<Time>, mut keyed: Vec<Keyed>, last: bool) -> Vec<Keyed> {
        let was_parked = self.parked.len();
        keyed.splice(..0, self.parked.drain(..).map(Observation::keyed));
        if !keyed.is_sorted_by_key(|(key, _)| *key) {
            keyed.sort_by_cached_key(|(key, _)| *key);
        }
        keyed.dedup_by(|(key, observation), (earlier, _)| {
            self.duplicates += u64::from(key == earlier && observation.matters());
            key == earlier
        });
        let beats = keyed.iter().any(|(_, observation)| matches!(observation.what, What::Heartbeat { .. }));
        let leap = if beats || state.pulse.beat_last.is_some() { SHORT_LEAP } else { LEAP };
        let is_near = |time: Time, clock: Time| {
            time.since(clock) <= leap && self.wall.is_none_or(|wall| time.since(clock.max(wall)) <= SHORT_LEAP)
        };
        let (mut clock, mut lonely) = (clock, vec![]);
        let start = clock;
        for (index, (key, observation)) in keyed.iter().enumerate() {
            if clock.is_some_and(|clock| is_near(key.time, clock)) || is_borne_out(observation, &keyed[index + 1..]) {
                // What lay between is only sparse. What lay before the first sound record stays in doubt.
                lonely.retain(|(_, first): &(usize, bool)| *first);
                clock = clock.max(Some(key.time));
            } else {
                lonely.push((index, clock.is_none()));
            }
        }
        let Some(clock) = clock.or(keyed.first().filter(|_| last).map(|(key, _)| key.time)) else {
            self.parked = keyed.into_iter().take(MAX_PARKED).map(|(_, observation)| observation).collect();
            return vec![];
        };
        // Once the clock has gone on without it, a parked record's time is known to be wrong. What it says may not be.
        let disproved = last || was_parked > 0 && start.is_some_and(|start| clock > start);
        let mut misdated = vec![];
        for (index, _) in lonely.into_iter().rev() {
            let (_, mut observation) = keyed.remove(index);
            if observation.time > clock && !disproved && self.parked.len() < MAX_PARKED {
                self.parked.push(observation);
                continue;
            }
            self.absurd += u64::from(observation.time != clock);
            if stands_alone(&observation) || observation.time == clock {
                observation.time = clock;
                misdated.push(observation.keyed());
            }
        }
        if !misdated.is_empty() {
            keyed.append(&mut misdated);
            keyed.sort_by_key(|(key, _)| *key);
        }
        keyed
    }
}
