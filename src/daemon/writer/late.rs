//! Gathers late audit batches, so that the engine replays its recent work once for many of them.
//!
//! A watch keeps the cluster's clock in the present, so every audit batch beside it is late. If each were applied as it
//! came, a stream of small batches would cost many times what the two sources cost apart.

use std::time::{Duration, Instant};

use crate::{engine::Engine, model::Observation};

/// A replay of fewer observations than this is not worth any wait.
const SMALL_REPLAY: usize = 512;

/// Batches wait until the replay is at most this many times their size.
const REPLAYS_PER_OBSERVATION: usize = 4;

/// Less than the margin by which a timed finding's alert waits for late records, so no alert overtakes what waits here.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LateBatches {
    observations: Vec<Observation>,
    since: Option<Instant>,
}

impl LateBatches {
    /// Moves a batch to `ready`, or keeps it. Audit batches stay in the order of their arrival.
    pub fn sort_in(&mut self, batch: Vec<Observation>, ready: &mut Vec<Observation>) {
        if batch.iter().any(|observation| observation.what.is_audited()) {
            self.since.get_or_insert_with(Instant::now);
            self.observations.extend(batch);
        } else {
            ready.extend(batch);
        }
    }

    /// Whether nothing is gained, or too much is risked, by waiting for more.
    pub fn is_due(&self, engine: &Engine) -> bool {
        let earliest = self.observations.iter().map(|observation| observation.time).min();
        let is_costly = |replay| replay > SMALL_REPLAY.max(REPLAYS_PER_OBSERVATION * self.observations.len());
        let may_wait = self.since.is_some_and(|since| since.elapsed() < LONGEST_WAIT);
        !(may_wait && earliest.and_then(|time| engine.replay_size(time)).is_some_and(is_costly))
    }

    pub fn is_empty(&self) -> bool {
        self.observations.is_empty()
    }

    pub fn take(&mut self) -> Vec<Observation> {
        std::mem::take(self).observations
    }
}

#[cfg(test)]
mod tests {
    use std::{ops::Range, sync::Arc};

    use super::*;
    use crate::{
        engine::Options,
        model::{Time, What},
    };

    /// One observation for each of these milliseconds.
    fn batch(what: &What, milliseconds: Range<i64>) -> Vec<Observation> {
        milliseconds.map(|at| Observation::new(Time::from_micros(at * 1000), what.clone())).collect()
    }

    #[test]
    fn only_a_small_audit_batch_that_is_far_behind_waits_and_not_until_it_is_too_late() {
        let mut engine = Engine::new("test".into(), Arc::default(), Options::default());
        engine.handle(batch(&What::WatchTick, 0..10_000));
        let (mut late, mut ready) = (LateBatches::default(), vec![]);
        late.sort_in(batch(&What::WatchTick, 0..7), &mut ready);
        late.sort_in(batch(&What::Tick, 9_900..9_910), &mut ready);
        assert!(late.is_due(&engine) && late.take().len() == 10 && ready.len() == 7);

        late.sort_in(batch(&What::Tick, 2_000..2_100), &mut ready);
        assert!(!late.is_due(&engine));
        late.sort_in(batch(&What::Tick, 2_100..4_100), &mut ready);
        assert!(late.is_due(&engine) && late.take().len() == 2_100);

        late.sort_in(batch(&What::Tick, 2_000..2_100), &mut ready);
        engine.handle(batch(&What::WatchTick, 10_000..21_000));
        assert!(late.is_due(&engine));
    }
}
