//! Pauses and lapses of the watch, blind spots that end, objects that went unseen, and IDs.

use std::{sync::Arc, time::Duration};

use super::{
    engine,
    scene::{Scene, pod_set},
};
use crate::{
    engine::{Engine, Options, Settings},
    model::*,
};

const HOUR: u64 = 3600;

fn after(scene: &Scene) -> Engine {
    let mut engine = engine(Options::default());
    engine.handle(scene.observations.clone());
    engine
}

fn admitted_job(scene: &mut Scene, name: &str) {
    let workload = format!("{name}-workload");
    scene.job(name).workload(&workload, name, &[pod_set("main", 1)]).admit(&workload);
}

fn list(scene: &mut Scene, kind: Kind) {
    scene.push(What::Listing { kind: kind.clone() }).push(What::Listed { kind, namespaces: None, watched: true });
}

fn tick(scene: &mut Scene, seconds: u64) {
    for _ in 0..seconds {
        scene.now = scene.now + Duration::from_secs(1);
        scene.push(What::WatchTick);
    }
}

/// An admitted Job with no pod yet, on a cluster that is watched.
fn watched() -> Scene {
    let mut scene = Scene::new();
    [Kind::workload(), Kind::pod(), Kind::new("batch", "Job")].into_iter().for_each(|kind| list(&mut scene, kind));
    admitted_job(&mut scene, "train");
    scene
}

/// The findings and the waste, as they are when the scene's writes come from the watch and not from the audit log.
fn as_watched(scene: &mut Scene) -> (Vec<(Confidence, Option<Outcome>)>, f64) {
    scene.observations.retain(|observation| observation.what != What::Tick);
    for observation in &mut scene.observations {
        if let What::Change(change) = &mut observation.what {
            change.origin = Origin::Watch;
        }
    }
    let engine = after(scene);
    let fired = engine.report().findings.into_iter().filter(|finding| finding.fired_at.is_some());
    let waste = engine.waste().iter().fold(0.0, |sum, row| sum + row.seconds);
    (fired.map(|finding| (finding.confidence, finding.outcome)).collect(), waste)
}

#[test]
fn what_falls_due_in_a_pause_waits_for_the_watch_to_catch_up() {
    for is_healthy in [true, false] {
        let mut scene = watched();
        tick(&mut scene, 250);
        scene.now = scene.now + Duration::from_secs(HOUR);
        tick(&mut scene, 2);
        assert_eq!(as_watched(&mut scene), (vec![], 0.0));
        if is_healthy {
            scene.running_pod("train-0", "train");
        }
        tick(&mut scene, 48);
        let (findings, waste) = as_watched(&mut scene);
        assert_eq!(findings, Vec::from_iter((!is_healthy).then_some((Confidence::Confirmed, None))));
        assert!((waste - if is_healthy { 0.0 } else { 300.0 }).abs() < 3.0, "{waste}");
    }
}

#[test]
fn what_fires_while_a_watch_has_lapsed_is_retracted_and_wastes_nothing() {
    let mut scene = watched();
    scene.push(What::Lapsed { kind: Kind::pod(), why: "503".into() });
    tick(&mut scene, 600);
    assert_eq!(as_watched(&mut scene), (vec![(Confidence::Suspected, None)], 0.0));
    scene.push(What::Listing { kind: Kind::pod() }).running_pod("train-0", "train");
    scene.push(What::Listed { kind: Kind::pod(), namespaces: None, watched: true });
    assert_eq!(as_watched(&mut scene), (vec![(Confidence::Suspected, Some(Outcome::Retracted))], 0.0));
}

#[test]
fn a_slow_list_of_another_kind_holds_back_no_finding() {
    let mut scene = watched();
    list(&mut scene, Kind::new("apps", "Deployment"));
    tick(&mut scene, 280);
    scene.push(What::Listing { kind: Kind::new("apps", "Deployment") });
    tick(&mut scene, 25);
    assert_eq!(as_watched(&mut scene).0, [(Confidence::Confirmed, None)]);
}

#[test]
fn a_list_that_ends_after_the_engine_has_gone_on_removes_only_what_it_lacks() {
    let mut scene = watched();
    scene.running_pod("train-0", "train");
    admitted_job(&mut scene, "podless");
    scene.running_pod("podless-0", "podless").push(What::Listing { kind: Kind::pod() });
    scene.set_phase("train-0", Phase::Running);
    tick(&mut scene, 1000);
    scene.push(What::Listed { kind: Kind::pod(), namespaces: None, watched: true });
    // A Job gets eleven minutes to replace a pod.
    tick(&mut scene, 700);
    assert_eq!(as_watched(&mut scene).0, [(Confidence::Confirmed, None)]);
    assert_eq!(after(&scene).report().findings[0].owner.name, "podless");
}

#[test]
fn a_record_that_a_burst_has_overtaken_is_used_and_one_that_is_not_blinds_only_for_a_time() {
    for (delay, is_used) in [(2, true), (HOUR, false)] {
        let mut scene = Scene::new();
        admitted_job(&mut scene, "train");
        let held_back = scene.request("train-workload", Verb::Status, false).observations.pop().unwrap();
        (0..200).for_each(|_| _ = scene.push(What::Tick));
        scene.wait(delay);
        let mut settings = Settings::default();
        settings.reorder_records = 64;
        let mut engine = Engine::new("test".into(), Arc::new(settings), Options::default());
        engine.handle(std::mem::take(&mut scene.observations));
        engine.handle(vec![held_back]);
        let is_blind = |engine: &Engine| engine.report().blind_spots.iter().any(|spot| spot.why.contains("too late"));
        assert_eq!((engine.stats().dropped["too-late"] == 0, is_blind(&engine)), (is_used, !is_used));
        engine.handle(std::mem::take(&mut scene.wait(HOUR + 10).observations));
        assert!(!is_blind(&engine));
    }
}

#[test]
fn objects_whose_deletion_went_unseen_are_forgotten_and_a_leak_is_not() {
    let mut scene = Scene::new();
    admitted_job(&mut scene, "leaks");
    scene.edit_owner("leaks", |job| job.ended = true);
    scene.owner(("apps", "Deployment"), "purged", "");
    let object = ObjectRef { name: Sym::default(), uid: None, ..scene.reference("purged") };
    let (verb, origin) = (
        Verb::DeleteCollection { all: true, selection: None },
        Origin::Audit { id: None, actor: Actor::default(), kueue: None },
    );
    scene.push(What::Change(Box::new(Change { object, verb, origin, ..Change::default() })));
    admitted_job(&mut scene, "done");
    scene.pod("done-0", "done", |pod| pod.phase = Phase::Succeeded).edit_owner("done", |job| job.ended = true);
    scene.edit_workload("done-workload", |workload| workload.finished = super::scene::condition("Succeeded"));
    assert_eq!(after(scene.wait(23 * HOUR)).stats().objects, 6);
    let engine = after(scene.wait(4 * HOUR));
    assert_eq!(engine.stats().objects, 2);
    assert_eq!(Vec::from_iter(engine.report().findings.iter().map(|leak| leak.state)), [State::Firing]);
}

#[test]
fn a_findings_id_does_not_depend_on_the_look_back() {
    let mut scene = Scene::new();
    scene.job("train");
    let mut starts = vec![];
    for name in ["first", "second", "third"] {
        starts.push(scene.observations.len());
        scene.workload(name, "train", &[pod_set("main", 1)]).admit(name).wait(400);
        if name != "third" {
            scene.remove(name).wait(24 * HOUR);
        }
    }
    let ids = |scene: &Scene| {
        let mut findings = after(scene).report().findings;
        findings.sort_by_key(|finding| finding.since);
        Vec::from_iter(findings.into_iter().map(|finding| finding.id))
    };
    let all = ids(&scene);
    scene.observations.drain(starts[0]..starts[1]);
    assert_eq!((all.len(), &all[1..]), (3, &ids(&scene)[..]));
}
