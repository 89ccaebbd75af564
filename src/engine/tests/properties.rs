//! What holds for any input, tried on the recordings and on random clusters.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Duration,
};

use fastrand::Rng;
use proptest::prelude::*;

use super::{chaos::chaos, engine, seeded};
use crate::{
    decode::Decoder,
    engine::{
        Engine, Options, Settings,
        undo::{Part, Tables},
    },
    model::*,
    source::files,
};

fn recording(name: &str) -> Vec<Observation> {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("fixtures/recordings").join(name).join("audit.jsonl.zst");
    let mut all = vec![];
    files::stream(&[path], &Decoder::default(), |batch| {
        all.extend(batch.groups.into_iter().flat_map(|group| group.observations));
        std::ops::ControlFlow::Continue(())
    })
    .unwrap();
    all.sort_by_key(Observation::sort_key);
    all
}

static RECORDINGS: LazyLock<[Vec<Observation>; 3]> =
    LazyLock::new(|| ["kueue-0.14-race", "kueue-0.19-outage", "kueue-0.14-waiting"].map(recording));

fn stream(rng: &mut Rng) -> Vec<Observation> {
    RECORDINGS.get(rng.usize(..16)).cloned().unwrap_or_else(|| chaos(rng))
}

/// Batches in the order of their arrival: some up to two minutes late, and some twice.
fn disorder(rng: &mut Rng, mut rest: &[Observation]) -> Vec<Vec<Observation>> {
    let mut batches = vec![];
    while !rest.is_empty() {
        let size =
            rest.iter().take(rng.usize(1..80)).take_while(|next| next.time.since(rest[0].time).as_secs() < 30).count();
        let batch = rest.split_off(..size).unwrap();
        for _ in 0..1 + u8::from(rng.u8(..4) == 0) {
            let delay = Duration::from_secs(if rng.u8(..6) == 0 { rng.u64(..=120) } else { 0 });
            batches.push((batch[size - 1].time + delay, batch.to_vec()));
        }
    }
    batches.sort_by_key(|(arrival, _)| *arrival);
    batches.into_iter().map(|(_, batch)| batch).collect()
}

fn outcome(engine: &mut Engine) -> (Vec<Finding>, Vec<QueueReport>, Vec<WasteRow>) {
    engine.finish(None);
    let report = engine.report();
    (report.findings, report.queues, engine.waste())
}

/// What a receiver believes to be firing, after the alerts that it was given.
#[derive(Debug, Default, PartialEq)]
struct Receiver(BTreeMap<String, (Cause, Severity, Confidence, u32)>);

impl Receiver {
    fn hear(&mut self, alerts: Vec<Finding>) {
        for alert in alerts {
            match alert.state {
                State::Firing => self.0.insert(alert.id, (alert.cause, alert.severity, alert.confidence, alert.count)),
                State::Resolved | State::Pending => self.0.remove(&alert.id),
            };
        }
    }

    fn hear_the_rest(&mut self, engine: &mut Engine) {
        engine.stop_waiting();
        self.hear(engine.poll_alerts());
    }

    fn of(findings: &[Finding]) -> Self {
        let mut receiver = Self::default();
        receiver.hear(findings.to_vec());
        receiver
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn duplicates_disorder_and_silences_change_nothing(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let observations = stream(&mut rng);
        let (mut sorted, mut live) = (engine(Options { sorted: true, ..Options::default() }), engine(Options::default()));
        let mut receiver = Receiver::default();
        for batch in disorder(&mut rng, &observations) {
            live.coast(Duration::from_secs(rng.u64(..400)));
            receiver.hear(live.poll_alerts());
            live.handle(batch);
            receiver.hear(live.poll_alerts());
        }
        sorted.handle(observations);
        let expected = outcome(&mut sorted);
        prop_assert_eq!(&outcome(&mut live), &expected);
        prop_assert_eq!(live.poll_timeline(), sorted.poll_timeline());
        receiver.hear_the_rest(&mut live);
        prop_assert_eq!(receiver, Receiver::of(&expected.0));
    }

    #[test]
    fn a_restored_engine_goes_on_as_if_nothing_had_happened(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let observations = stream(&mut rng);
        let start = || {
            let mut engine = engine(Options { durable: true, ..Options::default() });
            let mut settings = Settings::default();
            settings.reorder_records = 150;
            engine.reconfigure(Arc::new(settings));
            engine
        };
        let (mut unbroken, mut restored, mut rows, mut timeline) = (start(), start(), BTreeMap::new(), vec![]);
        let (mut told_once, mut told_again) = (Receiver::default(), Receiver::default());
        for batch in disorder(&mut rng, &observations) {
            unbroken.handle(batch.clone());
            let is_restored = rng.u8(..8) == 0;
            let held = if is_restored && rng.bool() { batch } else { restored.handle(batch); vec![] };
            told_once.hear(unbroken.poll_alerts());
            told_again.hear(restored.poll_alerts());
            if is_restored {
                timeline.extend(restored.poll_timeline());
                restored.checkpoint(held).rows().for_each(|(key, value)| _ = rows.insert(key, value));
                restored = start();
                for (key, value) in rows.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
                    restored.restore(key, value).unwrap();
                }
                restored.resume(Time::MAX);
                // A restored engine gives every finding again, so a receiver that knew nothing ends up complete.
                told_again = Receiver::default();
            }
        }
        prop_assert_eq!(outcome(&mut restored), outcome(&mut unbroken));
        timeline.extend(restored.poll_timeline());
        prop_assert_eq!(timeline, unbroken.poll_timeline());
        told_once.hear_the_rest(&mut unbroken);
        told_again.hear_the_rest(&mut restored);
        prop_assert_eq!(told_again, told_once);
    }
}

/// The stored tables that rightly keep rows when the cluster is empty. A LocalQueue that is known only from the
/// Workloads that went through it was never seen to be deleted.
const LASTING: [&str; 5] = ["kinds", "findings", "waste", "unnamed-writes", "local-queues"];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn when_all_is_deleted_the_ledger_is_zero_and_all_is_forgotten(seed: u64) {
        let mut engine = engine(Options { sorted: true, ..Options::default() });
        engine.handle(chaos(&mut Rng::with_seed(seed)));
        engine.finish(None);
        prop_assert_eq!(engine.stats().quota, vec![]);

        engine.finish(engine.clock().map(|end| end + Duration::from_secs(3 * 86_400)));
        let is_open = |finding: &Finding| finding.outcome.is_none() && finding.cause != Cause::Controller;
        let open: Vec<_> = engine.report().findings.into_iter().filter(is_open).map(|finding| finding.summary).collect();
        prop_assert_eq!(open, [""; 0]);
        let mut left = vec![];
        engine.layers.each_table(&mut |part| match part {
            Part::Stored(name, table) if !LASTING.contains(&name) && table.row_count() > 0 => left.push(name),
            Part::Stored(..) | Part::Derived(_) => {}
        });
        engine.layers.cluster.each_table(&mut |part| match part {
            Part::Derived(index) if index.row_count() > 0 => left.push("an index"),
            Part::Stored(..) | Part::Derived(_) => {}
        });
        prop_assert_eq!(left, [""; 0]);
    }
}
