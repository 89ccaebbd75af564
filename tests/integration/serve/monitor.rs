//! A source that is silent, behind or mostly unreadable raises an alert, a metric and a blind spot.

use super::*;
use crate::support::{daemon::Daemon, eventually, receiver::Receiver};

fn monitored(monitor: &str) -> (Daemon, Receiver) {
    let receiver = Receiver::start();
    let launch = Daemon::launch().config(&format!("monitor: {{{monitor}}}"));
    (launch.args(["--alert-webhook", &receiver.url()]).start(), receiver)
}

/// Posts what `batch` gives until the problem's alert has this status.
#[track_caller]
fn feed_until(daemon: &Daemon, receiver: &Receiver, status: &str, problem: &str, batch: impl Fn() -> Vec<String>) {
    eventually(&format!("a {status} alert for {problem}"), || {
        daemon.post_lines("/audit", &batch());
        let fits = |alert: &Value| alert["status"] == status && alert["labels"]["cause"] == format!("source-{problem}");
        receiver.alerts().iter().any(fits).then_some(())
    });
}

#[track_caller]
fn assert_shown(daemon: &Daemon, problem: &str, why: &str) {
    assert_eq!(daemon.metric("kueuewatch_source_problem", &[&format!("problem=\"{problem}\"")]), 1.0);
    assert_eq!(daemon.json("/api/v1/status")["sources"][0]["state"], problem);
    assert!(daemon.report()["blindSpots"].to_string().contains(why));
}

fn present() -> Vec<String> {
    vec![read_at(Utc::now()); 50]
}

#[test]
fn a_daemon_that_nothing_reaches_says_so() {
    let (daemon, receiver) = monitored("silentAfter: 2s");
    receiver.wait_for("firing", &[("cause", "source-silent")]);
    assert_shown(&daemon, "silent", "delivered nothing");
    feed_until(&daemon, &receiver, "resolved", "silent", present);
}

#[test]
fn only_the_cluster_that_fell_silent_is_reported() {
    let (daemon, receiver) = monitored("silentAfter: 3s");
    daemon.post_lines("/audit/east", &present());
    daemon.post_lines("/events/quiet", &present());
    receiver.wait_for("firing", &[("cause", "source-silent"), ("cluster", "east")]);
    assert_eq!(daemon.metric("kueuewatch_source_problem", &[]), 1.0);
}

#[test]
fn a_source_that_stays_behind_is_reported() {
    let (daemon, receiver) = monitored("behindAfter: 3s");
    feed_until(&daemon, &receiver, "firing", "behind", || vec![read_at(Utc::now() - chrono::Duration::minutes(1))]);
    assert_shown(&daemon, "behind", "behind");
    assert!(daemon.metric("kueuewatch_source_lag_seconds", &[]) >= 60.0);
    feed_until(&daemon, &receiver, "resolved", "behind", present);
}

#[test]
fn a_source_that_is_mostly_unreadable_is_reported() {
    let (daemon, receiver) = monitored("");
    let broken = read_at(Utc::now()).replace("stageTimestamp\":\"", "stageTimestamp\":\"x").replace("\"get\"", "7");
    daemon.post_lines("/audit", &[vec![broken; 60], present()].concat());
    receiver.wait_for("firing", &[("cause", "source-unreadable")]);
    assert_shown(&daemon, "unreadable", "mostly unreadable");
    feed_until(&daemon, &receiver, "resolved", "unreadable", present);
}

#[test]
fn an_api_server_that_falls_silent_beside_another_is_named() {
    let (daemon, receiver) = monitored("silentAfter: 3s");
    let beat = |lease: &&str| {
        let mut record: Value = serde_json::from_str(&read_at(Utc::now())).unwrap();
        (record["verb"], record["user"]["username"]) = (json!("update"), json!("system:apiserver"));
        record["objectRef"] =
            json!({"apiGroup": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system", "name": lease});
        record.to_string()
    };
    let beat_until = |leases: &[&str], status: &str| {
        eventually(&format!("a {status} alert"), || {
            daemon.post_lines("/audit", &leases.iter().map(beat).collect::<Vec<_>>());
            let fits = |alert: &Value| alert["status"] == status && alert["labels"]["cause"] == "api-server-silent";
            receiver.alerts().into_iter().find(fits)
        })
    };
    let both = ["apiserver-a", "apiserver-b"];
    daemon.post_lines("/audit", &both.each_ref().map(beat));
    assert_eq!(beat_until(&both[..1], "firing")["labels"]["subject"], "apiserver-b");
    assert_eq!(daemon.metric("kueuewatch_api_server_silent", &["apiserver-b"]), 1.0);
    assert_eq!(daemon.json("/api/v1/status")["apiServers"][0]["silent"], false);
    beat_until(&both, "resolved");
}
