//! What a Kueue outage explains, and who pays for it.

use super::{engine, scene::Scene};
use crate::{engine::Options, model::*};

fn with_kueue_running(scene: &mut Scene, seconds: u64) {
    for _ in 0..seconds / 10 {
        scene.wait(10).push(What::KueueLease(None));
    }
}

/// The Job ends `lead` seconds before Kueue's last sign of life, and Kueue stays down for ten minutes.
fn leak_in_an_outage(lead: u64) -> Scene {
    let mut scene = Scene::admitted_job(1);
    scene.running_pod("pod", "train");
    with_kueue_running(&mut scene, 30);
    scene.set_phase("pod", Phase::Succeeded).edit_owner("train", |job| job.ended = true);
    // A renewal that is left out would be a lost batch, and the leak would be only suspected.
    with_kueue_running(&mut scene, lead);
    scene.wait(lead % 10).push(What::KueueLease(None)).wait(600);
    scene
}

/// Minutes by namespace and cause.
fn waste(scene: &Scene) -> Vec<(String, Cause, u64)> {
    let row = |row: WasteRow| (row.namespace.to_string(), row.cause, (row.seconds / 60.0).round() as u64);
    scene.engine().waste().into_iter().map(row).collect()
}

#[test]
fn a_team_pays_only_for_what_a_leak_wastes_once_kueue_has_had_time_to_catch_up() {
    for lead in [0, 20] {
        let mut scene = leak_in_an_outage(lead);
        assert_eq!(waste(&scene), [(String::new(), Cause::Controller, 10)]);
        with_kueue_running(&mut scene, 430);
        let expected = [(String::new(), Cause::Controller, 12 + lead / 20), ("team".into(), Cause::OwnerFinished, 5)];
        assert_eq!(waste(&scene), expected);
        scene.remove("wl").wait(600);
        assert_eq!(waste(&scene), expected);
    }
}

#[test]
fn a_leak_from_well_before_the_outage_stays_the_teams() {
    assert_eq!(waste(&leak_in_an_outage(100)), [("team".into(), Cause::OwnerFinished, 12)]);
}

#[test]
fn an_outage_is_announced_before_a_finding_that_it_explains_though_that_fired_first() {
    let mut scene = leak_in_an_outage(5);
    scene.observations.extend((0..600).map(|second| Observation::new(super::scene::at(second), What::Tick)));
    scene.observations.sort_by_key(Observation::sort_key);
    let (mut engine, mut alerts) = (engine(Options::default()), vec![]);
    for observation in scene.observations {
        engine.handle(vec![observation]);
        alerts.extend(engine.poll_alerts().into_iter().map(|alert| (alert.cause, alert.explained_by.is_some())));
    }
    assert_eq!(alerts, [(Cause::Controller, false), (Cause::OwnerFinished, true)]);
}
