//! The benchmark's day of lost batches, a wrong clock, pauses and restarts, at a small size.

#[path = "../../../benches/benchmark/simulation.rs"]
mod simulation;

use nix::sys::signal::Signal;
use simulation::{Plan, Simulation, Step, score};

use crate::support::{daemon::Daemon, eventually, receiver::Receiver};

fn live_through(plan: Plan) {
    let (receiver, leaks, (server, lead)) = (Receiver::start(), plan.leaks, plan.wrong_clock);
    let mut daemon = Daemon::launch().durable().args(["--alert-webhook", &receiver.url()]).start();
    let mut day = Simulation::new(plan);
    for step in day.by_ref().flatten() {
        match step {
            Step::Batch(batch) => {
                eventually("room for a batch", || (daemon.post("/audit", batch.clone()).status() == 200).then_some(()));
            }
            Step::Pause => [Signal::SIGSTOP, Signal::SIGCONT].into_iter().for_each(|signal| daemon.signal(signal)),
            Step::Restart => daemon.restart(),
        }
    }
    // This waits until the engine has applied all of it.
    daemon.report();
    let clock = receiver.wait_for("firing", &[("cause", "clock-wrong"), ("subject", &format!("apiserver-{server}"))]);
    assert!(clock["annotations"].to_string().contains(if lead > 0 { "ahead of" } else { "behind" }), "{clock}");
    let paged = eventually("an alert for each planted leak", || {
        let mut owners: Vec<_> =
            receiver.alerts().iter().filter_map(|alert| alert["labels"]["owner"].as_str().map(String::from)).collect();
        owners.sort();
        owners.dedup();
        (owners.iter().filter(|owner| owner.starts_with("planted-")).count() as u64 == leaks).then_some(owners)
    });
    assert_eq!(paged.len() as u64, leaks, "{paged:?}");

    let (waste, report) = (daemon.json("/api/v1/waste"), daemon.report());
    let score = score(&daemon.logs(), &waste, &report);
    assert_eq!((score.false_alerts, score.false_waste, score.leaks_alerted), (vec![], 0.0, leaks));
    // The day must have been hard enough to mislead.
    assert!(day.jobs > 900 && day.lost_batches > 40 && report["findings"].as_array().unwrap().len() as u64 > leaks);
}

#[test]
fn a_lossy_day_with_a_clock_that_is_ahead_pages_only_for_its_leaks() {
    live_through(Plan { seed: 1, hours: 2, queues: 4, leaks: 6, wrong_clock: (0, 300) });
}

#[test]
fn a_lossy_day_with_a_clock_that_is_behind_pages_only_for_its_leaks() {
    live_through(Plan { seed: 2, hours: 2, queues: 4, leaks: 6, wrong_clock: (1, -300) });
}
