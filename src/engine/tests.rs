//! Properties of the engine, on the recordings and on random clusters.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock, time::Duration};

use fastrand::Rng;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{decode::Decoder, model::*, source::files};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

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

const fn at(seconds: i64) -> Time {
    Time::from_micros(1_800_000_000_000_000 + seconds * 1_000_000)
}

fn link(kind: &Kind, name: &str, uid: u32) -> OwnerLink {
    OwnerLink {
        kind: kind.clone(),
        name: name.into(),
        uid: Some(Id::new(&format!("{}-{name}-{uid}", kind.name()))),
        controller: true,
    }
}

fn change(time: Time, object: OwnerLink, verb: Verb, origin: Origin, body: Option<Body>) -> Observation {
    let object = ObjectRef { kind: object.kind, namespace: "team".into(), name: object.name, uid: object.uid };
    Observation::new(time, What::Change(Box::new(Change { object, verb, origin, body, write: None })))
}

fn one_gpu() -> Vec<PodSet> {
    let amounts = vec![Amount { flavor: "default".into(), resource: "nvidia.com/gpu".into(), value: 1 }];
    vec![PodSet { name: "main".into(), count: 1, assigned: Some(1), amounts, ..PodSet::default() }]
}

/// Writes that follow no controller's logic, to a few names that keep coming back. Everything is deleted in the end.
fn chaos(rng: &mut Rng) -> Vec<Observation> {
    let kinds = [Kind::new("batch", "Job"), Kind::new("example.com", "Run"), Kind::workload(), Kind::pod()];
    let (mut alive, mut all, mut time) = (BTreeMap::<(usize, String), u32>::new(), vec![], at(0));
    let bodiless = rng.u8(..3) == 0;
    for version in 1..400 {
        time = time + Duration::from_millis(if rng.u8(..12) == 0 { rng.u64(..200_000) } else { rng.u64(1..500) });
        let key = (rng.usize(..4), format!("n{}", rng.u8(..3)));
        let (kind, is_new) = (&kinds[key.0], !alive.contains_key(&key));
        let uid = *alive.entry(key.clone()).or_insert(version);
        let owner = rng
            .choice(alive.iter())
            .filter(|_| rng.u8(..6) > 0)
            .map(|((kind, name), uid)| link(&kinds[*kind], name, *uid));
        let mut maybe = |one_in: u8, reason: &str| {
            (rng.u8(..one_in) == 0).then(|| Condition { since: None, reason: reason.into() })
        };
        let (reserved, evicted, finished) = (maybe(2, ""), maybe(5, "PodsReadyTimeout"), maybe(6, "Succeeded"));
        let detail = match kind.role() {
            Role::Workload => Detail::Workload(Box::new(WorkloadBody {
                cluster_queue: "gpu".into(),
                pod_sets: one_gpu(),
                admitted: reserved.clone(),
                quota_reserved: reserved,
                evicted,
                finished,
                group: rng.u8(..5) == 0,
                ..WorkloadBody::default()
            })),
            Role::Pod => Detail::Pod(PodBody {
                phase: rng.choice([Phase::Pending, Phase::Running, Phase::Failed]).unwrap(),
                gates: Gates::from_bits_truncate(rng.u8(..16) * rng.u8(..2)),
                managed: rng.u8(..3) == 0,
                group: rng.choice(["", "", "n1"]).unwrap().into(),
                workload: rng.choice(["", "n0"]).unwrap().into(),
                ..PodBody::default()
            }),
            _ => Detail::Owner(OwnerBody { ended: rng.u8(..4) == 0, suspended: rng.bool(), ..OwnerBody::default() }),
        };
        let meta = Meta {
            version: Some(version.into()),
            generation: version.into(),
            owners: owner.into_iter().collect(),
            queue: "main".into(),
            ..Meta::default()
        };
        let actor = rng.choice([Actor::new("kueue", "kueue/v0.19.2"), Actor::new("pruner", "gitops")]).unwrap();
        let origin = Origin::Audit { id: Some(Id::new(&version.to_string())), actor, kueue: None };
        let body = Some(Body { meta: Some(meta), detail }).filter(|_| !bodiless || rng.u8(..8) > 0);
        all.push(match rng.u8(..6) {
            _ if is_new => change(time, link(kind, &key.1, uid), Verb::Create, origin, body),
            0 => change(time, link(kind, &key.1, alive.remove(&key).unwrap()), Verb::Remove, origin, None),
            _ => change(time, link(kind, &key.1, uid), Verb::Update, origin, body),
        });
    }
    for ((kind, name), uid) in alive {
        time = time + Duration::from_secs(1);
        all.push(change(time, link(&kinds[kind], &name, uid), Verb::Remove, Origin::Watch, None));
    }
    all
}

fn stream(rng: &mut Rng) -> Vec<Observation> {
    RECORDINGS.get(rng.usize(..12)).cloned().unwrap_or_else(|| chaos(rng))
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

fn engine(options: Options) -> Engine {
    Engine::new("test".into(), Arc::default(), Options { timelines: Timelines::All, ..options })
}

fn outcome(engine: &mut Engine) -> (Vec<Finding>, Vec<QueueReport>, Vec<WasteRow>) {
    engine.finish(None);
    let report = engine.report();
    (report.findings, report.queues, engine.waste())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn duplicates_disorder_and_silences_change_nothing(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let observations = stream(&mut rng);
        let (mut sorted, mut live) = (engine(Options { sorted: true, ..Options::default() }), engine(Options::default()));
        for batch in disorder(&mut rng, &observations) {
            live.coast(Duration::from_secs(rng.u64(..400)));
            live.handle(batch);
        }
        sorted.handle(observations);
        prop_assert_eq!(outcome(&mut live), outcome(&mut sorted));
        prop_assert_eq!(live.poll_timeline(), sorted.poll_timeline());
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
        for batch in disorder(&mut rng, &observations) {
            unbroken.handle(batch.clone());
            restored.handle(batch);
            if rng.u8(..8) == 0 {
                timeline.extend(restored.poll_timeline());
                restored.checkpoint().rows().for_each(|(key, value)| _ = rows.insert(key, value));
                restored = start();
                for (key, value) in rows.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
                    restored.restore(key, value).unwrap();
                }
                restored.resume();
            }
        }
        prop_assert_eq!(outcome(&mut restored), outcome(&mut unbroken));
        timeline.extend(restored.poll_timeline());
        prop_assert_eq!(timeline, unbroken.poll_timeline());
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn when_all_is_deleted_the_ledger_is_zero_and_all_is_forgotten(seed: u64) {
        let mut engine = engine(Options { sorted: true, ..Options::default() });
        engine.handle(chaos(&mut Rng::with_seed(seed)));
        engine.finish(None);
        prop_assert_eq!(engine.stats().quota, vec![]);
        engine.finish(engine.clock().map(|end| end + Duration::from_secs(3 * 86_400)));
        let state = &engine.state;
        let open: Vec<_> = engine.report().findings.into_iter().filter(|finding| finding.outcome.is_none()).map(|finding| finding.summary).collect();
        prop_assert_eq!(open, [""; 0]);
        let left = [state.nodes.len(), state.units.len(), state.holders.len(), state.cycles.len(), state.rounds.len(), state.local_queues.len().saturating_sub(1)];
        let names: Vec<_> = state.nodes.iter().map(|(id, node)| (id, node.reference(), node.refs, node.parent, node.gone())).collect();
        prop_assert_eq!(left, [0; 6], "{:?}", names);
        let indexed = [state.dependents.range(..).count(), state.held_back.range(..).count(), state.waiting.range(..).count(), state.leaks.range(..).count(), state.loose.range(..).count()];
        prop_assert_eq!(indexed, [0; 5]);
    }
}

/// A Job that has ended and its admitted Workload, and that Workload as it finishes a second later.
fn leak(origin: &Origin) -> (Vec<Observation>, Observation) {
    let job = link(&Kind::new("batch", "Job"), "train", 1);
    let body = |version, owners, detail| {
        Some(Body {
            meta: Some(Meta { version: Some(version), owners, last_named: Some(at(0)), ..Meta::default() }),
            detail,
        })
    };
    let workload = |time, version, finished| {
        let held = Some(Condition::default());
        let status = WorkloadBody {
            cluster_queue: "gpu".into(),
            pod_sets: one_gpu(),
            quota_reserved: held.clone(),
            admitted: held,
            finished,
            ..WorkloadBody::default()
        };
        let body = body(version, [job.clone()].into(), Detail::Workload(Box::new(status)));
        change(time, link(&Kind::workload(), "job-train-0a1b2", 1), Verb::Update, origin.clone(), body)
    };
    let ended = body(1, Default::default(), Detail::Owner(OwnerBody { ended: true, ..OwnerBody::default() }));
    let start = vec![change(at(0), job.clone(), Verb::Update, origin.clone(), ended), workload(at(0), 2, None)];
    (start, workload(at(1), 3, Some(Condition::default())))
}

fn alerts(
    engine: &mut Engine,
    observations: impl IntoIterator<Item = (i64, What)>,
) -> Vec<(Confidence, Option<Outcome>)> {
    engine.handle(observations.into_iter().map(|(seconds, what)| Observation::new(at(seconds), what)).collect());
    engine.poll_alerts().into_iter().map(|finding| (finding.confidence, finding.outcome)).collect()
}

fn audited() -> Origin {
    Origin::Audit { id: None, actor: Actor::default(), kueue: None }
}

#[test]
fn a_record_two_minutes_late_pages_nobody_and_a_later_one_retracts_the_page() {
    for (arrival, paged) in [(121, false), (140, true)] {
        let (mut engine, (start, finish)) = (engine(Options::default()), leak(&audited()));
        engine.handle(start);
        assert_eq!(alerts(&mut engine, [(arrival, What::Tick)]).len(), usize::from(paged));
        assert_eq!(engine.report().findings[0].state, crate::model::State::Firing);
        let retraction = paged.then_some((Confidence::Confirmed, Some(Outcome::Retracted)));
        assert_eq!(alerts(&mut engine, [(1, finish.what)]), Vec::from_iter(retraction));
        assert_eq!(engine.report().findings, []);
    }
}

#[test]
fn a_sender_that_catches_up_in_pieces_pages_nobody() {
    let (mut engine, (start, finish)) = (engine(Options::default()), leak(&audited()));
    assert_eq!(alerts(&mut engine, (-1..600).map(|second| (second, What::Tick))), []);
    engine.handle(start);
    assert_eq!(engine.report().findings[0].state, crate::model::State::Firing);
    assert_eq!(alerts(&mut engine, [(601, What::Tick)]), []);
    assert_eq!(alerts(&mut engine, [(1, finish.what), (900, What::Tick)]), []);
}

#[test]
fn an_alert_does_not_wait_for_records_after_the_last() {
    let mut engine = engine(Options::default());
    engine.handle(leak(&audited()).0);
    assert_eq!(alerts(&mut engine, [(121, What::Tick)]), []);
    engine.stop_waiting();
    assert_eq!(engine.poll_alerts().len(), 1);
}

#[test]
fn what_fires_in_silence_is_suspected_until_records_bear_it_out() {
    let mut engine = engine(Options::default());
    engine.handle(leak(&audited()).0);
    engine.coast(Duration::from_secs(200));
    let suspected = engine.poll_alerts().remove(0);
    assert_eq!(suspected.confidence, Confidence::Suspected);
    assert_eq!(alerts(&mut engine, [(200, What::Tick)]), [(Confidence::Confirmed, None)]);
    assert_eq!(engine.report().findings[0].id, suspected.id);
}

#[test]
fn with_api_access_a_leak_is_confirmed_only_by_reading_its_objects() {
    for answered_at in [121, 200] {
        let mut engine = engine(Options { verify: true, ..Options::default() });
        let kinds = [Kind::workload(), Kind::pod(), Kind::new("batch", "Job")];
        let signals = kinds.into_iter().flat_map(|kind| {
            [What::Listing { kind: kind.clone() }, What::Listed { kind, namespaces: None, watched: true }]
        });
        engine.handle(signals.map(|what| Observation::new(at(0), what)).chain(leak(&Origin::List).0).collect());
        let early = alerts(&mut engine, (1..=answered_at).map(|second| (second, What::WatchTick)));
        assert_eq!(early, Vec::from_iter((answered_at > 150).then_some((Confidence::Suspected, None))));
        let [request] = engine.poll_reads().try_into().unwrap();
        assert_eq!(request.objects.len(), 2);
        let answer = [(answered_at + 1, What::Verified { token: request.token }), (answered_at + 15, What::WatchTick)];
        assert_eq!(alerts(&mut engine, answer), [(Confidence::Confirmed, None)]);
    }
}

#[test]
fn the_runbook_has_an_entry_for_every_cause() {
    let runbook = include_str!("../../docs/findings.md");
    assert!(CAUSES.iter().all(|(kind, cause)| runbook.contains(&format!("\n### {kind}/{cause}\n"))));
}
