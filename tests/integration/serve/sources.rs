//! `--replay`, and how `--tail` is joined to the store and the watch.

use std::{fs::File, io::Write};

use super::*;
use crate::support::{
    control_plane::{ADMIN, ControlPlane, Options},
    daemon::Daemon,
    eventually,
    receiver::Receiver,
};

fn replay(args: &[&str]) -> Daemon {
    let daemon =
        Daemon::launch().args(args).env("KUEUEWATCH_REPLAY", recordings::path(RACE, "audit.jsonl.zst")).start();
    daemon.wait_for_log("the replay has ended");
    daemon
}

#[test]
fn a_replay_alerts_and_ends_in_the_findings_of_analyze() {
    let (receiver, expected) = (Receiver::start(), analyzed(RACE));
    let daemon = replay(&["--replay-speed", "200", "--alert-webhook", &receiver.url()]);
    for cause in ["recreated", "no-pods"] {
        receiver.wait_for("firing", &[("cause", cause)]);
    }
    let report = daemon.report();
    assert_same_findings(&report, &expected, "replayed");
    assert_eq!(report["input"]["records"], expected["input"]["records"]);
    assert_eq!(daemon.json("/api/v1/status")["sources"][0]["state"], "finished");
}

#[test]
fn a_replay_at_the_present_time_ends_now_and_keeps_its_intervals() {
    let (expected, before) = (analyzed(RACE), Utc::now());
    let report = replay(&["--replay-speed", "max", "--replay-now"]).report();
    let end = time_at(&report["input"]["to"]);
    assert!(before - chrono::Duration::seconds(1) <= end && end <= Utc::now(), "{end}");
    let shift = end - time_at(&expected["input"]["to"]);
    for (kind, field) in [("churn", "firedAt"), ("quota-leak", "since"), ("quota-leak", "firedAt")] {
        let at = |report| time_at(&finding(report, kind).unwrap()[field]);
        assert_eq!(at(&report), at(&expected) + shift, "{kind} {field}");
    }
}

#[test]
fn a_replay_of_something_else_is_an_error() {
    for (path, why) in [("Cargo.toml", "no audit record"), ("missing.jsonl", "cannot replay missing.jsonl")] {
        let (status, logs) = match Daemon::launch().args(["--replay", path]).try_start() {
            Ok(mut daemon) => (daemon.wait(), daemon.logs()),
            Err(ended) => ended,
        };
        assert!(status.code() == Some(2) && logs.contains(why), "{logs}");
    }
}

#[test]
fn a_tail_goes_on_after_a_crash_where_it_was_and_names_a_broken_line() {
    let folder = tempfile::tempdir().unwrap();
    let (path, lines, expected) = (folder.path().join("audit.log"), recordings::lines(RACE), analyzed(RACE));
    let (mut log, half) = (File::create(&path).unwrap(), lines.len() / 2);
    let mut daemon = Daemon::launch().durable().args(["--tail", path.to_str().unwrap()]).start();
    let read = |daemon: &Daemon, count: usize| {
        let enough = |report: &Value| report["input"]["records"].as_u64() >= Some(count as u64);
        eventually("the lines to be read", || Some(daemon.report()).filter(enough))
    };
    writeln!(log, "{}", lines[..half].join("\n")).unwrap();
    read(&daemon, half);
    daemon.kill();
    writeln!(log, "{}\n{}", &lines[half][..200], lines[half..].join("\n")).unwrap();
    daemon.restart();

    let report = read(&daemon, lines.len());
    assert_eq!((&report["input"]["records"], &report["input"]["unreadable"]), (&json!(lines.len()), &json!(1)));
    assert_same_findings(&report, &expected, "tailed");
    crate::support::eventually("the line in the log", || {
        daemon.logs().contains(&format!("audit.log:{}:", half + 1)).then_some(())
    });
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn the_watch_does_not_overtake_the_backlog_of_a_tail() {
    let plane = ControlPlane::start(Options::default());
    let (path, recording) = (plane.path("backlog.log"), "kueue-0.19-main");
    std::fs::write(&path, recordings::unpack(recording, "audit.jsonl.zst")).unwrap();
    let launch = Daemon::launch().args(["--watch", "--tail", path.to_str().unwrap()]);
    let daemon = launch.env("KUEUEWATCH_KUBECONFIG", plane.kubeconfig(ADMIN)).start();
    let watching = || daemon.metric("kueuewatch_source_last_record_timestamp_seconds", &[r#"source="watch""#]) > 0.0;
    eventually("the watch to deliver", || watching().then_some(()));
    assert_eq!(daemon.metric("kueuewatch_source_records_total", &["tail"]), recordings::lines(recording).len() as f64);
    assert_eq!(daemon.metric("kueuewatch_dropped_total", &["too-late"]), 0.0);
}

#[test]
fn a_tail_that_stops_before_its_first_line_still_reads_what_is_rotated_meanwhile() {
    let (folder, lines) = (tempfile::tempdir().unwrap(), recordings::lines(RACE));
    let path = folder.path().join("audit.log");
    std::fs::write(&path, "").unwrap();
    let mut daemon = Daemon::launch().durable().args(["--tail"]).args([&path]).start();
    eventually("the cluster", || daemon.json("/api/v1/status")["clusters"].get(0).cloned());
    assert!(daemon.stop().success());

    std::fs::write(folder.path().join("audit.log.1"), lines[..100].join("\n") + "\n").unwrap();
    std::fs::write(&path, lines[100..150].join("\n") + "\n").unwrap();
    daemon.restart();
    eventually("both files", || (daemon.report()["input"]["records"] == 150).then_some(()));
}

#[test]
fn the_demonstration_needs_no_file_and_leaves_the_real_daemons_state_alone() {
    let folder = tempfile::tempdir().unwrap();
    let launch = Daemon::launch().command("demo").args(["--speed=max"]);
    let mut daemon =
        launch.env("KUEUEWATCH_STATE_DIR", folder.path().join("state")).env("TMPDIR", folder.path()).start();
    let recorded = recordings::analyze([recordings::path("kueue-0.14-main", "audit.jsonl.zst")]);
    let count = |report: &serde_json::Value| recordings::fired(report).len();
    eventually("the findings", || (count(&daemon.report()) == count(&recorded)).then_some(()));
    assert!(count(&recorded) > 0 && daemon.stop().success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it has left a file behind");
}
