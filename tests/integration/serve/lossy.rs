//! The benchmark's day of lost batches, a wrong clock, pauses and restarts, at a small size.

#[path = "../../../benches/benchmark/simulation.rs"]
mod simulation;

use nix::sys::signal::Signal;
use simulation::{Plan, Simulation, Step, score};

use crate::support::{daemon::Daemon, eventually, receiver::Receiver};

/// At least `leaks` of the planted ones must alert.
fn live_through(plan: Plan, leaks: u64) {
    let (receiver, (server, lead)) = (Receiver::start(), plan.wrong_clock);
    let mut daemon = Daemon::launch().durable().args(["--alert-webhook", &receiver.url()]).start();
    let mut day = Simulation::new(plan);
    for step in day.by_ref().flatten() {
        match step {
            Step::Batch(batch) => {
                eventually("room for a batch", || (daemon.post("/audit", batch.clone()).status() == 200).then_some(()));
            }
            Step::Pause => {
                daemon.signal(Signal::SIGSTOP);
                // After five seconds of silence, the cluster's clock moves on by itself.
                std::thread::sleep(std::time::Duration::from_secs(6));
                daemon.signal(Signal::SIGCONT);
            }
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
        (owners.iter().filter(|owner| owner.starts_with("planted-")).count() as u64 >= leaks).then_some(owners)
    });
    assert!(paged.iter().all(|owner| owner.starts_with("planted-")), "{paged:?}");

    let (waste, report) = (daemon.json("/api/v1/waste"), daemon.report());
    let score = score(&daemon.logs(), &waste, &report);
    assert_eq!((score.false_alerts, score.false_waste), (vec![], 0.0));
    assert!(score.leaks_alerted >= leaks);
    // The day must have been hard enough to mislead.
    assert!(day.jobs > 900 && day.lost_batches > 25 && report["findings"].as_array().unwrap().len() > 6);
}

#[test]
fn a_lossy_day_with_a_clock_that_is_ahead_pages_only_for_its_leaks() {
    live_through(Plan { seed: 1, hours: 2, queues: 4, leaks: 6, wrong_clock: (0, 300), longest_outage: 90 }, 6);
}

#[test]
fn a_lossy_day_with_a_clock_that_is_behind_pages_only_for_its_leaks() {
    live_through(Plan { seed: 2, hours: 2, queues: 4, leaks: 6, wrong_clock: (1, -300), longest_outage: 90 }, 6);
}

/// A leak whose every witness fell into a hole cannot be told from a healthy Job whose end did.
#[test]
fn holes_in_the_log_page_for_no_healthy_job_and_hide_few_leaks() {
    live_through(Plan { seed: 1, hours: 2, queues: 4, leaks: 6, wrong_clock: (0, 300), longest_outage: 600 }, 5);
}
