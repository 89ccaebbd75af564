//! What always holds between quota and pods, tried on jobs whose pods do anything that pods can.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use proptest::prelude::*;

use super::{chaos::chaos, engine, scene::*, seeded};
use crate::{
    engine::{
        Options,
        cluster::{Charged, quota::pods_charged},
        rules::JobView,
    },
    model::*,
};

const LIMIT: Duration = Duration::from_secs(20 * 60 + 1);

/// Sets a pod to one of the ways of working or not working. Gives whether it works.
fn mutate(scene: &mut Scene, rng: &mut Rng, name: &str, has_started: &mut bool) -> bool {
    let mut status = PodStatus::default();
    let faulty = |fault| Some(Containers { fault: Some(fault), ..Containers::default() });
    let way = rng.u8(..6);
    *has_started |= way >= 3;
    match way {
        0 if !*has_started => {}
        1 if !*has_started => status.scheduling = Some(Scheduling::Unschedulable(Box::default())),
        0..=2 => status.containers = faulty(ContainerFault::ImagePull),
        3 => status.disruption = Some(Disruption::NodeLost),
        _ => {}
    }
    let phase = if *has_started { Phase::Running } else { Phase::Pending };
    scene.edit_pod(name, |pod| (pod.phase, pod.facts) = (phase, Some(PodFacts { status, ..PodFacts::default() })));
    way > 3
}

/// One admitted job, with the stretches in which one of its pods existed and did not work.
fn restless_job(rng: &mut Rng) -> (Scene, Vec<(Time, Time)>) {
    let pod_sets: Vec<_> =
        ["a", "b", "c"][..rng.usize(1..=3)].iter().map(|name| pod_set(name, rng.u32(1..4))).collect();
    let slots: Vec<Sym> = pod_sets.iter().flat_map(|it| (0..it.count).map(|_| it.name.clone())).collect();
    let (mut scene, is_labelled) = (Scene::new(), rng.u8(..4) > 0);
    scene.owner(("kubeflow.org", "PyTorchJob"), "train", "").workload("wl", "train", &pod_sets).admit("wl");
    // By slot: whether its pod has started, and since when it has not worked.
    let (mut pods, mut stretches) = (BTreeMap::<usize, (bool, Option<Time>)>::new(), vec![]);
    for _ in 0..30 {
        let slot = rng.usize(..slots.len());
        let name = format!("pod-{slot}");
        match pods.get_mut(&slot) {
            None => {
                scene
                    .pod(&name, "train", |pod| pod.pod_set = if is_labelled { slots[slot].clone() } else { "".into() });
                pods.insert(slot, (false, Some(scene.now)));
            }
            Some((_, idle)) if rng.u8(..6) == 0 => {
                stretches.extend(idle.map(|since| (since, scene.now)));
                scene.remove(&name);
                pods.remove(&slot);
            }
            Some((has_started, idle)) => {
                let before = scene.now;
                match mutate(&mut scene, rng, &name, has_started) {
                    true => stretches.extend(idle.take().map(|since| (since, before))),
                    false => *idle = idle.or(Some(scene.now)),
                }
            }
        }
        scene.wait(if rng.bool() { rng.u64(..400) } else { 1 });
    }
    stretches.extend(pods.into_values().filter_map(|(_, idle)| Some((idle?, scene.now))));
    (scene, stretches)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn quota_whose_pods_exist_and_do_not_work_for_twenty_minutes_has_a_finding(seed: u64) {
        let (scene, stretches) = restless_job(&mut Rng::with_seed(seed));
        let mut engine = engine(Options { sorted: true, ..Options::default() });
        for observation in scene.observations {
            let now = observation.time;
            engine.handle(vec![observation]);
            if stretches.iter().any(|(from, to)| *from + LIMIT <= now && now <= *to) {
                let leaks: Vec<_> = engine.layers.findings.firing_leaks().map(|leak| leak.confirmed).collect();
                prop_assert_eq!(leaks, [true], "at {}", now);
            }
        }
    }

    #[test]
    fn a_jobs_states_add_up_to_what_it_holds(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let observations = if rng.bool() { chaos(&mut rng) } else { restless_job(&mut rng).0.observations };
        let mut engine = engine(Options { sorted: true, ..Options::default() });
        let (mut ledger_seconds, mut held_gpus, mut clock) = (0.0, 0.0, None);
        for observation in observations {
            engine.handle(vec![observation]);
            ledger_seconds += held_gpus * engine.clock().zip(clock).map_or(0.0, |(now, then)| now.since(then).as_secs_f64());
            (held_gpus, clock) = (engine.stats().quota.iter().map(|row| row.held).sum(), engine.clock());
            let cx = engine.layers.reader().cx;
            for job in cx.cluster.jobs().iter().filter_map(|(id, _)| JobView::new(cx, id)) {
                for (line, sees_pods) in job.account().lines.iter().flat_map(|line| [(line, true), (line, false)]) {
                    let Charged { running, checks, no_pod, pending, failing, stopping, unknown } = line.states(sees_pods);
                    let sum = running + checks + no_pod + pending + failing + stopping + unknown;
                    prop_assert_eq!(sum, pods_charged(line.pod_set));
                }
            }
        }
        engine.finish(None);
        let mut used = UsageSeconds::default();
        engine.poll_usage().into_iter().for_each(|increment| used += increment.seconds);
        let states = used.running + used.checks + used.no_pod + used.pending + used.failing + used.stopping + used.unknown;
        prop_assert!((states - used.held).abs() < 1e-3, "{used:?}");
        // The rules, and with them usage, wait for the end of a list, which takes a second or two.
        prop_assert!((used.held - ledger_seconds).abs() < 10.0, "{} and {ledger_seconds}", used.held);
    }
}
