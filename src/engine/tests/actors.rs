//! Who is named for a change that both a watch and the audit log show.

use std::time::Duration;

use super::scene::{Scene, at, condition, pod_set};
use crate::model::*;

/// As Kueue names it, since a record without a body tells the owner only by this name.
const WORKLOAD: &str = "job-train-1a2b3";

/// Adds what a watch would deliver of each logged write, so many milliseconds after the write's record.
fn add_watch(scene: &mut Scene, delay: i64) {
    for logged in scene.observations.clone() {
        let What::Change(mut change) = logged.what else { continue };
        change.origin = Origin::Watch;
        if matches!(change.verb, Verb::Status | Verb::Delete) {
            change.verb = Verb::Update;
        }
        let time = Time::from_micros(logged.time.micros() + delay * 1000);
        scene.observations.push(Observation::new(time, What::Change(change)));
    }
    scene.observations.retain(|observation| !matches!(observation.what, What::Listing { .. } | What::Listed { .. }));
    for kind in [Kind::workload(), Kind::pod(), Kind::new("batch", "Job")] {
        let signals = [What::Listing { kind: kind.clone() }, What::Listed { kind, namespaces: None, watched: true }];
        scene.observations.extend(signals.map(|what| Observation::new(at(-10), what)));
    }
}

fn audited(scene: &mut Scene) -> impl Iterator<Item = &mut Change> {
    scene.observations.iter_mut().filter_map(|observation| match &mut observation.what {
        What::Change(change) if matches!(change.origin, Origin::Audit { .. }) => Some(&mut **change),
        _ => None,
    })
}

fn lose_records_of(scene: &mut Scene, user: &str) {
    scene.observations.retain(|observation| match &observation.what {
        What::Change(change) => !matches!(&change.origin, Origin::Audit { actor, .. } if actor.name == user),
        _ => true,
    });
}

/// The actor of each change of the Workload, or `-`.
fn actors(scene: &Scene) -> String {
    let name = OwnerName::new("team", "Job", "train");
    let timeline = Timeline::assemble(&"test".into(), &name, scene.engine().poll_timeline(), &[], None).unwrap();
    let changes = timeline.entries.iter().filter(|entry| entry.name == WORKLOAD && entry.weight == Weight::Change);
    changes.map(|entry| entry.actor.as_deref().unwrap_or("-")).collect::<Vec<_>>().join(" ")
}

type Step = fn(&mut Scene) -> &mut Scene;

/// Five users write to a Workload, 50 milliseconds apart. The fourth makes two changes at once.
fn busy_workload() -> Scene {
    let mut scene = Scene::new();
    let steps: [(&str, Step); 5] = [
        ("creator", |scene| scene.workload(WORKLOAD, "train", &[pod_set("main", 1)])),
        ("admitter", |scene| scene.admit(WORKLOAD)),
        ("stopper", |scene| {
            scene.write(WORKLOAD, Verb::Update, |_, detail| {
                if let Detail::Workload(body) = detail {
                    body.inactive = true;
                }
            })
        }),
        ("evictor", |scene| {
            scene.edit_workload(WORKLOAD, |body| {
                (body.quota_reserved, body.admitted, body.evicted) = (None, None, condition("Stopped"));
            })
        }),
        ("deleter", |scene| scene.remove(WORKLOAD)),
    ];
    scene.job("train");
    for (user, step) in steps {
        scene.now = scene.now + Duration::from_millis(49);
        step(scene.by(user, "client"));
    }
    scene
}

#[test]
fn with_bodies_each_change_gains_its_own_actor_whichever_source_is_first() {
    for delay in [-3000, -70, -40, -1, 1, 70, 3000] {
        let mut scene = busy_workload();
        add_watch(&mut scene, delay);
        assert_eq!(actors(&scene), "creator admitter stopper evictor evictor deleter", "{delay}");
    }
}

#[test]
fn without_bodies_a_change_gains_an_actor_only_if_no_other_could_have_made_it() {
    for delay in [-70, -1, 1, 70] {
        let mut scene = busy_workload();
        add_watch(&mut scene, delay);
        audited(&mut scene).for_each(|change| change.body = None);
        assert_eq!(actors(&scene), "creator - stopper - - deleter", "{delay}");
        lose_records_of(&mut scene, "admitter");
        assert_eq!(actors(&scene), "creator - - - - deleter", "{delay}");
    }
}

#[test]
fn a_change_whose_record_is_lost_is_not_put_down_to_the_next_request() {
    for (delay, expected) in
        [(-1, "creator - stopper evictor evictor deleter"), (70, "creator - - evictor evictor deleter")]
    {
        let mut scene = busy_workload();
        add_watch(&mut scene, delay);
        lose_records_of(&mut scene, "admitter");
        assert_eq!(actors(&scene), expected, "{delay}");
    }
}

#[test]
fn evidence_gains_the_actor_of_the_request_that_gave_its_version() {
    let mut scene = Scene::admitted_job(1);
    scene.wait(5).by("evictor", "client").evict("wl", "Preempted").wait(200);
    add_watch(&mut scene, -1);
    let evidence = scene.findings().remove(0).evidence;
    let eviction = evidence.iter().find(|evidence| evidence.what.starts_with("evicted")).unwrap();
    assert_eq!(eviction.actor.as_deref(), Some("evictor"));
}
