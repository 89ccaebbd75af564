//! What only a large or a very busy cluster meets.

use std::sync::Arc;

use super::scene::{Scene, pod_set};
use crate::{
    engine::{Engine, Options, Settings},
    model::*,
};

#[test]
fn beside_a_watch_a_full_window_grows_for_a_batch_that_is_a_few_seconds_late() {
    for (overtaken_by, is_in_time) in [(1_800, true), (2_400, false)] {
        let mut scene = Scene::new();
        scene.push(What::Listed { kind: Kind::workload(), namespaces: None, watched: true });
        let renewal = scene.push(What::KueueLease(None)).observations.pop().unwrap();
        (0..overtaken_by).for_each(|_| _ = scene.push(What::WatchTick));
        let mut settings = Settings::default();
        settings.reorder_records = 1_000;
        let mut engine = Engine::new("test".into(), Arc::new(settings), Options::default());
        engine.handle(scene.observations);
        engine.handle(vec![renewal]);
        assert_eq!(engine.layers.cluster.kueue().has_audited_lease, is_in_time);
    }
}

#[test]
fn once_the_log_shows_statuses_every_job_is_judged_again_in_a_round() {
    const JOBS: usize = 5_000;
    let mut scene = Scene::new();
    scene.observations.retain(|observation| observation.what == What::Tick);
    for number in 0..JOBS {
        let [job, workload] = ["job", "wl"].map(|kind| format!("{kind}-{number}"));
        scene.job(&job).workload(&workload, &job, &[pod_set("main", 1)]).admit(&workload);
    }
    let mut engine = super::engine(Options::default());
    let unknown =
        |engine: &Engine| engine.report().queues[0].quota[0].states.get("unknown").copied().unwrap_or(0.0) as usize;
    engine.handle(scene.observations.clone());
    assert_eq!(unknown(&engine), JOBS);
    let count = scene.observations.len();
    engine.handle(scene.running_pod("pod", "job-0").observations[count..].to_vec());
    assert!((JOBS / 2..JOBS - 1).contains(&unknown(&engine)));
    assert_eq!(unknown(&scene.engine()), 0, "the end of the input finishes the round");
    engine.handle(scene.wait(10).observations[count + 2..].to_vec());
    assert_eq!(unknown(&engine), 0);
}
