//! Gathers late audit batches, so that the engine replays its recent work once for many of them.
//!
//! A watch keeps the cluster's clock in the present, so every audit batch beside it is late. If each were applied as it
//! came, a stream of small batches would cost many times what the two sources cost apart.

use std::time::{Duration, Instant};

use crate::{
    engine::Engine,
    model::{ActorClass, Observation, Origin, Role, Time, Verb, What},
};

/// A replay of fewer observations than this is not worth any wait.
const SMALL_REPLAY: usize = 512;

/// Batches wait until the replay is at most this many times their size.
const REPLAYS_PER_OBSERVATION: usize = 2;

/// The same, for urgent batches: those that may raise an alert at once.
const REPLAYS_WHEN_URGENT: usize = 5;

/// An urgent batch waits no longer than the rest after the last replay. A rest lasts this many times as long as its replay.
const REST_AFTER_REPLAY: u32 = 9;

/// An API server sends what it has gathered as several requests, each as soon as the one before is answered.
const BURST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_millis(400);

/// Less than the margin by which a timed finding's alert waits for late records, so no alert overtakes what waits here.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LateBatches {
    observations: Vec<Observation>,
    /// `None` if no batch waits.
    arrivals: Option<Arrivals>,
    /// When the rest after the last replay ends.
    rested: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Arrivals {
    first: Instant,
    last: Instant,
    /// The time of the earliest record.
    earliest: Time,
    /// When the first came that has a third party's deletion.
    outside_deletion: Option<Instant>,
}

/// A third party's deletion of a Workload alerts at once, and a watch does not show who deleted.
fn is_outside_deletion(observation: &Observation) -> bool {
    let What::Change(change) = &observation.what else { return false };
    let Origin::Audit { actor, .. } = &change.origin else { return false };
    matches!(change.verb, Verb::Delete | Verb::Remove | Verb::DeleteCollection { .. })
        && change.object.kind.role() == Role::Workload
        && !matches!(actor.class, ActorClass::Kueue | ActorClass::GarbageCollector)
}

impl LateBatches {
    /// Moves a batch to `ready`, or keeps it. Audit batches stay in the order of their arrival.
    pub fn sort_in(&mut self, batch: Vec<Observation>, now: Instant, ready: &mut Vec<Observation>) {
        if !batch.iter().any(|observation| observation.what.is_audited()) {
            return ready.extend(batch);
        }
        let none = Arrivals { first: now, last: now, earliest: Time::MAX, outside_deletion: None };
        let arrivals = self.arrivals.get_or_insert(none);
        arrivals.last = now;
        arrivals.earliest = batch.iter().map(|observation| observation.time).fold(arrivals.earliest, Time::min);
        arrivals.outside_deletion = arrivals.outside_deletion.or(batch.iter().any(is_outside_deletion).then_some(now));
        self.observations.extend(batch);
    }

    /// From when on nothing is gained, or too much is risked, by waiting for more. `None` if no batch waits.
    /// The engine is about to be given `coming`.
    pub fn due(&self, engine: &Engine, coming: &[Observation]) -> Option<Instant> {
        let Arrivals { first, last, earliest, outside_deletion } = self.arrivals?;
        let held = self.observations.len();
        let Some(replay) = engine.replay_size(earliest, coming).filter(|replay| *replay > SMALL_REPLAY.max(held))
        else {
            return Some(first);
        };
        let (burst_ends, latest) = (last + BURST_PAUSE, first + LONGEST_WAIT);
        let due = match if engine.watches_workloads() { outside_deletion } else { Some(first) } {
            Some(urgent_since) => {
                let rested = self.rested.filter(|_| replay > REPLAYS_WHEN_URGENT * held).unwrap_or(first);
                burst_ends.min(urgent_since + LONGEST_BURST).max(rested)
            }
            None if replay > REPLAYS_PER_OBSERVATION * held => latest,
            None => burst_ends,
        };
        Some(due.min(latest))
    }

    /// The engine has applied what `take` gave, and began to at `start`.
    pub fn note_replay(&mut self, start: Instant) {
        self.rested = Some(Instant::now() + start.elapsed() * REST_AFTER_REPLAY);
    }

    pub fn held(&self) -> &[Observation] {
        &self.observations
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
        model::{Actor, Change, Kind, ObjectRef},
    };

    /// One observation for each of these milliseconds.
    fn batch(what: &What, milliseconds: Range<i64>) -> Vec<Observation> {
        milliseconds.map(|at| Observation::new(Time::from_micros(at * 1000), what.clone())).collect()
    }

    /// An engine that has watched the Workloads for ten seconds.
    fn watching() -> Engine {
        let mut engine = Engine::new("test".into(), Arc::default(), Options::default());
        engine.handle(batch(&What::Listed { kind: Kind::workload(), namespaces: None, watched: true }, 1..2));
        engine.handle(batch(&What::WatchTick, 2..10_000));
        engine
    }

    fn deletion_by(user: &str) -> What {
        let object = ObjectRef { kind: Kind::workload(), name: "wl".into(), ..ObjectRef::default() };
        let origin = Origin::Audit { id: None, actor: Actor::new(user, "client"), kueue: None };
        What::Change(Box::new(Change { object, verb: Verb::Delete, origin, ..Change::default() }))
    }

    #[test]
    fn only_a_small_audit_batch_that_is_far_behind_waits_and_not_until_it_is_too_late() {
        let (mut engine, mut late, mut ready, now) = (watching(), LateBatches::default(), vec![], Instant::now());
        late.sort_in(batch(&What::WatchTick, 0..7), now, &mut ready);
        late.sort_in(batch(&What::Tick, 9_900..9_910), now, &mut ready);
        assert!(late.due(&engine, &[]) == Some(now) && late.take().len() == 10 && ready.len() == 7);

        late.sort_in(batch(&What::Tick, 2_000..2_100), now, &mut ready);
        assert_eq!(late.due(&engine, &[]), Some(now + LONGEST_WAIT));
        late.sort_in(batch(&What::Tick, 2_100..7_000), now, &mut ready);
        assert!(late.due(&engine, &[]) == Some(now + BURST_PAUSE) && late.take().len() == 5_000);

        late.sort_in(batch(&What::Tick, 2_000..2_100), now, &mut ready);
        let coming = batch(&What::WatchTick, 10_000..21_000);
        assert_eq!(late.due(&engine, &coming), Some(now));
        engine.handle(coming);
        assert_eq!(late.due(&engine, &[]), Some(now));
    }

    #[test]
    fn a_third_partys_deletion_waits_only_for_its_burst_and_for_the_rest_after_a_replay() {
        let (engine, mut late, now) = (watching(), LateBatches::default(), Instant::now());
        late.sort_in(batch(&deletion_by("system:generic-garbage-collector"), 2_000..2_001), now, &mut vec![]);
        assert_eq!(late.due(&engine, &[]), Some(now + LONGEST_WAIT));
        let later = now + Duration::from_secs(1);
        late.sort_in(batch(&deletion_by("janitor"), 3_000..3_001), later, &mut vec![]);
        assert_eq!(late.due(&engine, &[]), Some(later + BURST_PAUSE));
        late.sort_in(batch(&What::Tick, 3_001..3_002), later + 2 * LONGEST_BURST, &mut vec![]);
        assert_eq!(late.due(&engine, &[]), Some(later + LONGEST_BURST));
        late.rested = Some(later + 3 * LONGEST_BURST);
        assert_eq!(late.due(&engine, &[]), late.rested);
    }

    #[test]
    fn a_steady_stream_of_late_batches_has_each_watched_change_applied_only_a_few_times() {
        let (mut engine, mut late, start, mut replayed) = (watching(), LateBatches::default(), Instant::now(), 0);
        // The watch gives 1,000 observations a second. Four times a second a batch comes, five seconds late.
        for at in (10_000..40_000).step_by(250) {
            let now = start + Duration::from_millis(at as u64);
            engine.handle(batch(&What::WatchTick, at..at + 250));
            if late.due(&engine, &[]).is_some_and(|due| due <= now) {
                replayed += engine.replay_size(late.held()[0].time, &[]).unwrap();
                engine.handle(late.take());
            }
            late.sort_in(batch(&What::Tick, at - 5_000..at - 4_750), now, &mut vec![]);
        }
        assert!((30_000..=2 * 30_000).contains(&replayed), "{replayed}");
    }
}
