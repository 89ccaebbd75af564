//! The routes that are read, and starting and stopping.

use serde_json::Value;

use super::*;
use crate::support::daemon::Daemon;

#[test]
fn a_daemon_with_no_input_is_ready_and_says_that_it_is_blind() {
    let daemon = Daemon::start(&[]);
    assert_eq!([daemon.text("/healthz"), daemon.text("/readyz")], ["ok\n", "ok\n"]);
    assert!(daemon.text("/").contains("<html"));
    for path in ["/api/v1/findings", "/api/v1/findings?cluster=unheard-of"] {
        let report = daemon.json(path);
        assert_eq!(report["findings"], json!([]));
        assert!(report["blindSpots"][0]["causes"].as_array().unwrap().contains(&json!("recreated")), "{report}");
    }
    assert_eq!(daemon.metric("kueuewatch_blind_causes", &["no-pods"]), 1.0);
    assert_eq!(daemon.get("/api/v2/findings").status(), 404);
}

#[test]
fn queues_timeline_waste_and_status_show_a_recording() {
    let (daemon, lines, expected) = (Daemon::start(&[]), recordings::lines(RACE), analyzed(RACE));
    daemon.post_lines("/audit", &lines);
    assert_eq!(daemon.json("/api/v1/queues")["queues"], expected["queues"]);

    let timeline = daemon.json(RACE_TIMELINE);
    let by_collector = |entry: &&Value| entry["role"] == "workload" && entry["actorClass"] == "garbage-collector";
    assert!(timeline["entries"].as_array().unwrap().iter().any(|entry| by_collector(&entry)), "{timeline}");
    assert!(finding(&timeline, "churn").is_some());
    let unknown = daemon.get("/api/v1/timeline?namespace=sts-race-lost&kind=Job&name=db");
    assert_eq!(unknown.status(), 404);
    assert!(unknown.text().unwrap().contains("Job/db"));
    assert_eq!(daemon.get("/api/v1/timeline?name=db").status(), 400);

    let day = time_of(&lines[0]).date_naive();
    let rows = |since: &str| daemon.json(&format!("/api/v1/waste?since={since}"))["rows"].as_array().unwrap().clone();
    assert!(rows("").iter().any(|row| row["cause"] == "no-pods" && row["seconds"].as_f64().unwrap() > 900.0));
    assert_eq!([rows(&day.to_string()).len(), rows("90y").len()], [rows("").len(); 2]);
    assert!(rows(&day.succ_opt().unwrap().to_string()).is_empty());
    assert_eq!(daemon.get("/api/v1/waste?since=lately").status(), 400);

    let source = &daemon.json("/api/v1/status")["sources"][0];
    assert_eq!([&source["cluster"], &source["source"], &source["state"]], ["default", "audit", "healthy"]);
    assert_eq!(source["records"], lines.len());
}

#[test]
fn the_etag_changes_with_the_findings_and_not_otherwise() {
    let daemon = Daemon::start(&[]);
    let tag = daemon.get("/api/v1/findings").headers()["etag"].clone();
    let again =
        || daemon.client.get(format!("{}/api/v1/findings", daemon.url)).header("if-none-match", &tag).send().unwrap();
    assert_eq!(again().status(), 304);
    daemon.post_lines("/audit", &recordings::lines(RACE));
    assert!(finding(&again().json().unwrap(), "churn").is_some());
}

#[test]
fn it_logs_json_and_stops_cleanly_on_sigterm() {
    let mut daemon = Daemon::start(&["--log-format", "json"]);
    daemon.post_lines("/audit", &recordings::lines(RACE));
    daemon.wait_for_log("finding firing");
    assert_eq!(daemon.stop().code(), Some(0));
    let lines: Vec<Value> = daemon.logs().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["cause"] == "recreated" && line["level"] == "INFO"));
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[test]
fn an_address_in_use_is_an_error_that_names_it() {
    let first = Daemon::start(&[]);
    let address = first.url.trim_start_matches("http://");
    let (status, logs) = Daemon::launch().args(["--listen", address]).try_start().err().unwrap();
    assert!(status.code() == Some(2) && logs.contains(&format!("cannot listen on {address}")), "{logs}");
}
