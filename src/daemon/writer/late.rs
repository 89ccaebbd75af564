//! Gathers late audit batches, so that the engine replays its recent work once for many of them.
//!
//! A watch keeps the cluster's clock in the present, so every audit batch beside it is late. If each were applied as it
//! came, a stream of small batches would cost many times what the two sources cost apart.

use std::time::{Duration, Instant};

use crate::{engine::Engine, model::Observation};

/// A replay of fewer observations than this is not worth any wait.
const SMALL_REPLAY: usize = 512;

/// Batches wait until the replay is at most this many times their size.
const REPLAYS_PER_OBSERVATION: usize = 5;

/// Or they wait this many times as long as the last replay took.
const REST_AFTER_REPLAY: u32 = 9;

/// An API server sends what it has gathered as several requests, each as soon as the one before is answered.
const BURST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_millis(400);

/// Less than the margin by which a timed finding's alert waits for late records, so no alert overtakes what waits here.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LateBatches {
    observations: Vec<Observation>,
    /// When the first of them came, and the last.
    arrivals: Option<(Instant, Instant)>,
    /// When the rest after the last replay ends.
    rested: Option<Instant>,
}

impl LateBatches {
    /// Moves a batch to `ready`, or keeps it. Audit batches stay in the order of their arrival.
    pub fn sort_in(&mut self, batch: Vec<Observation>, ready: &mut Vec<Observation>) {
        if batch.iter().any(|observation| observation.what.is_audited()) {
            let now = Instant::now();
            self.arrivals = Some((self.arrivals.map_or(now, |(first, _)| first), now));
            self.observations.extend(batch);
        } else {
            ready.extend(batch);
        }
    }

    /// From when on nothing is gained, or too much is risked, by waiting for more. `None` if no batch waits.
    pub fn due(&self, engine: &Engine) -> Option<Instant> {
        let (first, last) = self.arrivals?;
        let (held, earliest) = (self.observations.len(), self.observations.iter().map(|seen| seen.time).min()?);
        let Some(replay) = engine.replay_size(earliest).filter(|replay| *replay > SMALL_REPLAY.max(held)) else {
            return Some(first);
        };
        let burst_ends = (last + BURST_PAUSE).min(first + LONGEST_BURST);
        let rested = self.rested.filter(|_| replay > REPLAYS_PER_OBSERVATION * held);
        Some(rested.map_or(burst_ends, |rested| rested.clamp(burst_ends, first + LONGEST_WAIT)))
    }

    /// The engine has applied what `take` gave, and began to at `start`.
    pub fn note_replay(&mut self, start: Instant) {
        self.rested = Some(Instant::now() + start.elapsed() * REST_AFTER_REPLAY);
    }

    pub fn is_empty(&self) -> bool {
        self.observations.is_empty()
    }

    pub fn take(&mut self) -> Vec<Observation> {
        self.arrivals = None;
        std::mem::take(&mut self.observations)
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
        let wait = |late: &LateBatches, engine: &Engine| late.due(engine).unwrap() - late.arrivals.unwrap().0;
        assert!(wait(&late, &engine).is_zero() && late.take().len() == 10 && ready.len() == 7);

        late.rested = Some(Instant::now() + Duration::from_secs(3600));
        late.sort_in(batch(&What::Tick, 2_000..2_100), &mut ready);
        assert_eq!(wait(&late, &engine), LONGEST_WAIT);
        late.sort_in(batch(&What::Tick, 2_100..4_100), &mut ready);
        assert!((BURST_PAUSE..=LONGEST_BURST).contains(&wait(&late, &engine)) && late.take().len() == 2_100);

        late.sort_in(batch(&What::Tick, 2_000..2_100), &mut ready);
        engine.handle(batch(&What::WatchTick, 10_000..21_000));
        assert!(wait(&late, &engine).is_zero());
    }
}
