//! When a finding is passed on, given late records, silences and reads.

use std::time::Duration;

use super::{
    engine,
    scene::{at, condition, pod_set},
};
use crate::{
    engine::{Engine, Options},
    model::*,
};

fn link(kind: &Kind, name: &str) -> OwnerLink {
    OwnerLink { kind: kind.clone(), name: name.into(), uid: Some(Id::new(name)), controller: true }
}

fn change(time: Time, object: OwnerLink, verb: Verb, origin: Origin, body: Option<Body>) -> Observation {
    let object = ObjectRef { kind: object.kind, namespace: "team".into(), name: object.name, uid: object.uid };
    Observation::new(time, What::Change(Box::new(Change { object, verb, origin, body, write: None })))
}

/// A Job that has ended and its admitted Workload, and that Workload as it finishes a second later.
fn leak(origin: &Origin) -> (Vec<Observation>, Observation) {
    let job = link(&Kind::new("batch", "Job"), "train");
    let body = |version, owners, detail| {
        Some(Body {
            meta: Some(Meta { version: Some(version), owners, last_named: Some(at(0)), ..Meta::default() }),
            detail,
        })
    };
    let workload = |time, version, finished| {
        let held = condition("");
        let status = WorkloadBody {
            cluster_queue: "gpu".into(),
            pod_sets: vec![pod_set("main", 1)],
            quota_reserved: held.clone(),
            admitted: held,
            finished,
            ..WorkloadBody::default()
        };
        let body = body(version, [job.clone()].into(), Detail::Workload(Box::new(status)));
        change(time, link(&Kind::workload(), "job-train-0a1b2"), Verb::Update, origin.clone(), body)
    };
    let ended = body(1, Default::default(), Detail::Owner(OwnerBody { ended: true, ..OwnerBody::default() }));
    let start = vec![change(at(0), job.clone(), Verb::Update, origin.clone(), ended), workload(at(0), 2, None)];
    (start, workload(at(1), 3, condition("")))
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
        assert_eq!(engine.report().findings[0].state, State::Firing);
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
    assert_eq!(engine.report().findings[0].state, State::Firing);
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
fn a_restored_finding_is_given_again_at_once_although_late_records_follow() {
    let start = || engine(Options { durable: true, ..Options::default() });
    let (mut first, mut restored) = (start(), start());
    first.handle(leak(&audited()).0);
    assert_eq!(alerts(&mut first, (1..=30).map(|tick| (10 * tick, What::Tick))).len(), 1);
    let late = Observation::new(at(275), What::KueueUnreachable { webhook: "vjob.kb.io".into() });
    for (key, value) in first.checkpoint(vec![late]).rows().filter_map(|(key, value)| Some((key, value?))) {
        restored.restore(&key, &value).unwrap();
    }
    restored.resume(at(300));
    assert_eq!(restored.poll_alerts().len(), 1);
    assert!(restored.layers.cluster.kueue().failed_calls.is_some());
}
