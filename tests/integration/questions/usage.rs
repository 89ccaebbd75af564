//! `usage`, from files and from a daemon.

use serde_json::json;

use super::*;
use crate::detection::lab::Lab;

fn gpu_hours(usage: &Value, state: &str) -> f64 {
    let rows = items(&usage["rows"]).iter().filter(|row| row["resource"] == GPU);
    rows.map(|row| row["seconds"][state].as_f64().unwrap()).sum::<f64>() / 3600.0
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= expected * share, "{value} is not within {share} of {expected}");
}

#[test]
fn the_shared_cohort_held_46_gpu_hours_however_it_is_grouped_and_whatever_the_thresholds() {
    let usage = json(&["usage", "--by=cluster", &log()]);
    assert_near(gpu_hours(&usage, "held"), 46.2, 0.03);
    assert_near(gpu_hours(&usage, "running"), 33.45, 0.03);
    let states = ["running", "checks", "noPod", "pending", "failing", "stopping", "unknown"];
    assert_near(states.iter().map(|state| gpu_hours(&usage, state)).sum(), gpu_hours(&usage, "held"), 1e-6);

    let config = file("detection: {noPods: 1s, podsNotRunning: 1s, ownerFinished: 9h, evictionRounds: 1}");
    assert_eq!(json(&["usage", "--by=cluster", "--config", path(&config), &log()])["rows"], usage["rows"]);
    let split = json(&["usage", "--by=day,cohort,queue,flavor,owner,submitter", &log()]);
    for state in ["held", "discarded", "waited", "idle"] {
        assert_near(gpu_hours(&split, state), gpu_hours(&usage, state), 1e-6);
    }
    insta::assert_snapshot!(text(&["usage", "--resource", GPU, &log()]));
}

#[test]
fn a_daemon_gives_the_same_across_restarts() {
    let (lines, expected) = (recordings::lines(COHORT), json(&["usage", "--by=owner", &log()]));
    let mut daemon = Daemon::launch().durable().start();
    for (index, part) in lines.chunks(lines.len().div_ceil(4)).enumerate() {
        daemon.post_lines("/audit", part);
        if index % 2 == 0 {
            daemon.kill()
        } else {
            assert!(daemon.stop().success())
        }
        daemon.restart();
    }
    for by in ["--by=cluster", "--by=owner"] {
        let served = json(&["usage", by, "--since=2026-12-25", "--server", &daemon.url]);
        for state in ["held", "running", "pending", "discarded"] {
            // The daemon's clock runs on after the last record.
            assert_near(gpu_hours(&served, state), gpu_hours(&expected, state), 0.01);
        }
    }
}

#[test]
fn a_team_is_the_owners_label_or_else_the_namespaces_and_prices_give_money() {
    let mut lab = Lab::new();
    lab.create(
        "admin",
        "v1",
        "Namespace",
        "team",
        json!({"metadata": {"namespace": null, "labels": {"example.com/team": "platform"}}}),
    );
    for (name, labels, pods) in [("own", json!({"example.com/team": "search"}), 2), ("plain", json!({}), 1)] {
        let job = lab.owner("batch/v1", "Job", name, json!({"metadata": {"labels": labels}}));
        let workload = lab.workload(job, pods, json!({}));
        lab.admit(workload);
    }
    lab.wait(3600);
    let log = file(&lab.log());
    let config =
        file("usage: {teamLabel: example.com/team, currency: EUR, prices: [{resource: nvidia.com/gpu, perHour: 3}]}");
    let usage = json(&["usage", "--by=team", "--config", path(&config), path(&log)]);
    for (row, (team, cost)) in items(&usage["rows"])[..2].iter().zip([("search", 6.0), ("platform", 3.0)]) {
        assert_eq!(row["team"], team);
        assert_near(row["cost"].as_f64().unwrap(), cost, 0.01);
    }
    let (status, _, errors) = run(&["usage", "--by=team", path(&log)]);
    assert!(status == 2 && errors.contains("usage.teamLabel"), "{errors}");
}

#[test]
fn without_pods_in_the_log_the_time_is_unknown_and_not_zero() {
    let lines: Vec<_> =
        recordings::lines(COHORT).into_iter().filter(|line| !line.contains(r#""resource":"pods""#)).collect();
    let log = file(&lines.join("\n"));
    let usage = json(&["usage", path(&log)]);
    assert_near(gpu_hours(&usage, "unknown"), 46.2, 0.03);
    assert!(!items(&usage["blindSpots"]).is_empty());
    let table = text(&["usage", "--by=cluster", "--resource", GPU, path(&log)]);
    assert_eq!(table.lines().last().unwrap().split_whitespace().nth(2), Some("unknown"), "{table}");
}

#[test]
fn a_list_of_objects_is_not_taken_for_a_time_without_usage() {
    let snapshot = recordings::path(COHORT, "snapshot.json.zst");
    for command in ["usage", "waste", "top"] {
        let (status, _, errors) = run(&[command, &at("17:32:25"), snapshot.to_str().unwrap()]);
        assert!(status == 0 && errors.contains("A list of objects has no history"), "{errors}");
    }
}

#[test]
fn waste_reads_files_too() {
    let (waste, report) = (json(&["waste", "--by=cluster", &log()]), json(&["analyze", &log()]));
    let wasted = items(&report["findings"]).iter().filter_map(|found| found["wastedSeconds"][GPU].as_f64()).sum();
    assert_near(waste["rows"][0]["seconds"].as_f64().unwrap(), wasted, 1e-3);
}
