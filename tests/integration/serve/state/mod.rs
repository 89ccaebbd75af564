//! `--state-dir`: crashes, damage, a full disk, and the folders of earlier versions.

mod damage;
mod fixture;
mod script;
mod versions;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use nix::sys::signal::{Signal, kill};

use super::*;
use crate::support::{
    CANARY,
    daemon::{Daemon, Launch, event_list},
    eventually,
    receiver::Receiver,
};

fn alerting(receiver: &Receiver) -> Daemon {
    Daemon::launch().durable().args(["--alert-webhook", &receiver.url()]).start()
}

fn on(folder: &Path) -> Launch {
    Daemon::launch().env("KUEUEWATCH_STATE_DIR", folder)
}

/// Timeline records go to the store once they are too old to be reordered.
fn twenty_minutes_after(end: DateTime<Utc>) -> Vec<String> {
    (1..=40).map(|step| read_at(end + chrono::Duration::seconds(30 * step))).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn fifty_kills_change_no_finding_and_lose_no_alert() {
    let lines = recordings::lines("kueue-0.19-main");
    let batches: Vec<_> = lines.chunks(lines.len().div_ceil(64)).map(event_list).collect();
    let (unbroken, start) = (Daemon::start(&[]), Instant::now());
    batches.iter().for_each(|batch| assert_eq!(unbroken.post("/audit", batch.clone()).status(), 200));
    let (usual, expected, waste) = (start.elapsed() / 64, unbroken.report(), unbroken.json("/api/v1/waste"));
    drop(unbroken);

    let (receiver, mut random) = (Receiver::start(), fastrand::Rng::with_seed(4));
    let mut daemon = alerting(&receiver);
    let fatal: BTreeSet<_> = random.choose_multiple(0..batches.len(), 50).into_iter().collect();
    for (index, batch) in batches.iter().enumerate() {
        let post = |daemon: &Daemon| {
            let request = daemon.client.post(format!("{}/audit", daemon.url)).body(batch.clone());
            request.send().is_ok_and(|response| response.status() == 200)
        };
        let mut acknowledged = false;
        if fatal.contains(&index) {
            // Before, during or after the request, and so also in the checkpoint that follows each recovery.
            let (pid, delay) = (daemon.pid(), usual.mul_f64(random.f64() * 3.0));
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(delay);
                    kill(pid, Signal::SIGKILL).unwrap();
                });
                acknowledged = post(&daemon);
            });
            daemon.restart();
        }
        eventually("an acknowledgement", || (acknowledged || post(&daemon)).then_some(()));
    }
    let report = daemon.report();
    assert_same_findings(&report, &expected, "after 50 kills");
    assert_eq!(report["queues"], expected["queues"]);
    assert_eq!(daemon.json("/api/v1/waste")["rows"].as_array().unwrap().len(), waste["rows"].as_array().unwrap().len());
    assert!(!daemon.logs().contains("corrupt"));

    let due = |found: &&Value| {
        found["confidence"] == "confirmed" && found["severity"] != "info" && found["explainedBy"].is_null()
    };
    let findings = recordings::fired(&expected);
    assert!(findings.iter().filter(due).count() >= 10);
    for found in findings.iter().filter(due) {
        receiver.wait_for(found["state"].as_str().unwrap(), &[("id", found["id"].as_str().unwrap())]);
    }
    for alert in receiver.alerts() {
        assert!(findings.iter().any(|found| found["id"] == alert["labels"]["id"]), "an ID of its own: {alert}");
    }
}

#[test]
fn a_leak_keeps_its_onset_and_timeline_and_is_announced_once() {
    let (receiver, expected) = (Receiver::start(), analyzed(RACE));
    let (mut daemon, (start, rest)) = (alerting(&receiver), race_until_pending());
    daemon.post_lines("/audit", &start);
    assert!(daemon.stop().success());
    daemon.restart();
    daemon.post_lines("/audit", &rest);
    assert_same_findings(&daemon.report(), &expected, "after a stop while the leak was pending");
    receiver.wait_for("firing", &[("cause", "no-pods")]);
    let entries = daemon.json(RACE_TIMELINE)["entries"].clone();

    assert!(daemon.stop().success());
    daemon.restart();
    assert_eq!(daemon.json(RACE_TIMELINE)["entries"], entries);
    // A repeat would be on its way before the alerts of a cluster that comes later.
    daemon.post_lines("/audit/later", &recordings::lines(RACE));
    receiver.wait_for("firing", &[("cause", "no-pods"), ("cluster", "later")]);
    let mut announced = BTreeMap::new();
    for alert in receiver.alerts().iter().filter(|alert| alert["labels"]["cluster"] == "default") {
        *announced.entry(alert["labels"]["cause"].to_string()).or_insert(0) += 1;
    }
    assert_eq!(announced["\"no-pods\""], 1, "{announced:?}");
}

#[test]
fn a_timeline_is_the_same_whether_it_is_stored_or_not() {
    let (mut daemon, mut lines) = (Daemon::launch().durable().start(), recordings::lines(RACE));
    daemon.post_lines("/audit", &lines);
    let entries = daemon.json(RACE_TIMELINE)["entries"].clone();
    let end = time_of(&lines.pop().unwrap());
    daemon.post_lines("/audit", &twenty_minutes_after(end));
    for clean in [false, true, false] {
        assert!(!clean || daemon.stop().success());
        daemon.restart();
        assert_eq!(daemon.json(RACE_TIMELINE)["entries"], entries);
    }
}

#[test]
fn retention_drops_a_timeline_and_keeps_what_is_live() {
    let (mut daemon, lines) =
        (Daemon::launch().durable().config("retention: {age: 1us}").start(), recordings::lines(RACE));
    daemon.post_lines("/audit", &lines);
    daemon.post_lines("/audit", &twenty_minutes_after(time_of(lines.last().unwrap())));
    let queues = daemon.report()["queues"].clone();
    daemon.stop();
    daemon.restart();
    let timeline = daemon.json(RACE_TIMELINE);
    assert_eq!(timeline["entries"], json!([]));
    assert_eq!(finding(&timeline, "quota-leak").unwrap()["state"], "firing");
    assert_eq!(daemon.report()["queues"], queues);
}

#[test]
fn an_alert_that_was_not_delivered_outlasts_a_crash() {
    let (open, opened) = std::sync::mpsc::channel();
    let mut status = http::StatusCode::SERVICE_UNAVAILABLE;
    let receiver = Receiver::answering(move |_| {
        status = opened.try_recv().unwrap_or(status);
        status
    });
    let mut daemon = alerting(&receiver);
    daemon.post_lines("/audit", &recordings::lines(RACE));
    eventually("a first attempt", || receiver.requests().pop());
    daemon.kill();
    open.send(http::StatusCode::OK).unwrap();
    daemon.restart();
    receiver.wait_for("firing", &[("cause", "no-pods")]);
}

#[test]
fn a_forgotten_cluster_is_resolved_and_stays_gone() {
    let receiver = Receiver::start();
    let mut first = alerting(&receiver);
    first.post_lines("/audit/gone", &recordings::lines(RACE));
    first.post_lines("/audit/kept", &[read_at(Utc::now())]);
    receiver.wait_for("firing", &[("cause", "no-pods")]);
    first.stop();

    let mut second =
        on(&first.state_dir()).args(["--forget-cluster", "gone", "--alert-webhook", &receiver.url()]).start();
    receiver.wait_for("resolved", &[("cause", "no-pods"), ("cluster", "gone")]);
    second.stop();
    first.restart();
    let clusters = first.json("/api/v1/status")["clusters"].clone();
    assert_eq!(clusters.as_array().unwrap().iter().map(|cluster| &cluster["name"]).collect::<Vec<_>>(), ["kept"]);
}

#[test]
fn a_second_process_on_the_folder_is_refused() {
    let first = Daemon::launch().durable().start();
    let (status, logs) = on(&first.state_dir()).try_start().err().unwrap();
    assert!(status.code() == Some(2) && logs.contains("in use by another kueuewatch"), "{logs}");
    first.post_lines("/audit", &[read_at(Utc::now())]);
}

#[test]
fn a_newer_folder_is_refused_and_left_alone() {
    let mut daemon = Daemon::launch().durable().start();
    daemon.stop();
    fs::write(daemon.state_dir().join("version"), "999\n").unwrap();
    let contents = |folder: &Path| files(folder).iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
    let (folder, before) = (daemon.state_dir(), contents(&daemon.state_dir()));
    let (status, logs) = daemon.try_restart().unwrap_err();
    assert!(status.code() == Some(2) && logs.contains("version 999") && logs.contains("upgrade"), "{logs}");
    assert!(contents(&folder) == before);
}

/// A limit on the size of its files makes the daemon's writes fail as a full disk does, and needs no privilege.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_gives_503_and_loses_nothing_that_was_acknowledged() {
    let limit = |daemon: &Daemon, bytes: &str| {
        let args = [format!("--pid={}", daemon.pid()), format!("--fsize={bytes}:")];
        assert!(std::process::Command::new("prlimit").args(args).status().expect("util-linux's prlimit").success());
    };
    let (expected, (start, rest)) = (analyzed(RACE), race_until_pending());
    let receiver = Receiver::start();
    let mut daemon = alerting(&receiver);
    daemon.post_lines("/audit", &start);

    limit(&daemon, "4096");
    let response = daemon.post("/audit", event_list(&rest));
    assert!(response.status() == 503 && response.headers().contains_key("retry-after"));
    assert_eq!(daemon.get("/readyz").status(), 503);
    assert_eq!(daemon.metric("kueuewatch_store_failing", &[]), 1.0);
    assert_eq!(daemon.report()["input"]["records"], start.len());
    let segments = || files(&daemon.state_dir().join("log")).len();
    eventually("a checkpoint to be tried", || (segments() > 1).then_some(()));
    receiver.wait_for("firing", &[("cause", "store-failing")]);
    assert_eq!(daemon.post("/audit", event_list(&rest)).status(), 503);

    limit(&daemon, "unlimited");
    eventually("readiness", || (daemon.get("/readyz").status() == 200).then_some(()));
    daemon.post_lines("/audit", &rest);
    daemon.restart();
    assert_same_findings(&daemon.report(), &expected, "after a full disk");
    assert_eq!(daemon.report()["input"]["records"], expected["input"]["records"]);
}

#[test]
fn the_canary_is_in_no_reply_log_alert_or_state_file() {
    let mut lines = recordings::lines(RACE);
    let mut added = vec![];
    for line in &mut lines {
        // Every Event's and condition's message, and a denial of each write to a Workload.
        *line = line.replace(r#""message":""#, &format!(r#""message":"{CANARY} "#));
        let mut record: Value = serde_json::from_str(line).unwrap();
        if record["objectRef"]["resource"] == "workloads" && record["verb"] != "create" {
            let message = format!(
                "admission webhook \"vworkload.kb.io\" denied the request: spec.podSets[0]: Invalid value: \
                 {{\"env\":[{{\"value\":\"{CANARY}\"}}]}}: field is immutable"
            );
            record["auditID"] = json!(format!("denied-{}", added.len()));
            record["responseStatus"] = json!({"status": "Failure", "code": 403, "message": message});
            record["responseObject"] = json!({"kind": "Status", "status": "Failure", "code": 403, "message": message});
            added.push(record.to_string());
        }
    }
    let end = time_of(lines.last().unwrap());
    added.push(format!(r#"{{"auditID":"x","verb":"delete","stage":"ResponseComplete","stageTimestamp":"{CANARY}"}}"#));

    let receiver = Receiver::start();
    let mut daemon =
        Daemon::launch().durable().args(["--log-level", "debug", "--alert-webhook", &receiver.url()]).start();
    let mut shown = vec![daemon.post("/audit", format!("{CANARY}\n")).text().unwrap().into_bytes()];
    shown.push(daemon.post("/audit", event_list(&[lines, added].concat())).text().unwrap().into());
    let state = |daemon: &Daemon| files(&daemon.state_dir()).into_iter().filter_map(|path| fs::read(path).ok());
    shown.extend(state(&daemon));
    receiver.wait_for("firing", &[("cause", "no-pods")]);
    // Stored timelines are compressed, so they are read back through the API.
    daemon.post_lines("/audit", &twenty_minutes_after(end));
    daemon.stop();
    daemon.restart();
    let routes = ["/api/v1/findings", "/api/v1/queues", "/api/v1/waste", "/api/v1/status", "/metrics", RACE_TIMELINE];
    assert!(daemon.text(RACE_TIMELINE).contains("vworkload.kb.io"));
    shown.extend(routes.map(|route| daemon.text(route).into_bytes()));
    daemon.stop();
    shown.extend(state(&daemon).chain(receiver.requests().into_iter().map(|request| request.body)));
    shown.push(daemon.logs().into());
    assert!(shown.iter().all(|bytes| memchr::memmem::find(bytes, CANARY.as_bytes()).is_none()));
}
