//! `POST /audit` and `POST /events`.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{Duration, SubsecRound, Utc};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::*;
use crate::support::{
    daemon::{Daemon, event_list},
    eventually,
    receiver::Receiver,
};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_recording_in_repeated_and_late_batches_gives_the_findings_of_analyze() {
    for name in recordings::names() {
        let (lines, expected, mut random) = (recordings::lines(&name), analyzed(&name), fastrand::Rng::with_seed(2));
        let mut posts = vec![];
        for batch in lines.chunks(100) {
            let sent = time_of(batch.last().unwrap());
            let late = sent + Duration::minutes(2);
            match random.u8(..8) {
                0 => posts.push((late, batch)),
                1 => posts.extend([(sent, batch), (sent, batch)]),
                2 => posts.extend([(sent, batch), (late, batch)]),
                _ => posts.push((sent, batch)),
            }
        }
        posts.sort_by_key(|(arrival, _)| *arrival);

        let daemon = Daemon::start(&[]);
        posts.iter().for_each(|(_, batch)| daemon.post_lines("/audit?timeout=30s", batch));
        let report = daemon.report();
        assert_same_findings(&report, &expected, &name);
        assert_eq!(report["queues"], expected["queues"], "{name}");
    }
}

#[test]
fn a_broken_item_is_skipped_and_its_batch_acknowledged() {
    let daemon = Daemon::start(&[]);
    let broken = r#"{"auditID":"x","stage":"ResponseComplete","verb":"delete","stageTimestamp":"yesterday"}"#;
    let mut lines = recordings::lines(RACE);
    lines.insert(2, broken.into());

    let response = daemon.post("/audit", event_list(&lines));
    assert_eq!(response.status(), 200);
    let reply: Value = response.json().unwrap();
    assert_eq!((&reply["records"], &reply["unreadable"]), (&json!(lines.len() - 1), &json!(1)));
    assert!(reply["problems"][0].as_str().unwrap().contains("item 3"), "{reply}");
    assert_eq!(daemon.post("/audit", event_list(&[broken])).status(), 200);

    let report = daemon.report();
    assert_same_findings(&report, &analyzed(RACE), "with a broken item");
    assert_eq!((&report["input"]["records"], &report["input"]["unreadable"]), (&json!(lines.len() - 1), &json!(2)));
    assert_eq!(daemon.metric("kueuewatch_source_unreadable_records_total", &[]), 2.0);
    crate::support::eventually("the line in the log", || daemon.logs().contains("item 3").then_some(()));
}

#[test]
fn a_body_that_is_no_batch_is_refused_with_the_reason() {
    let daemon = Daemon::start(&[]);
    let response = daemon.post("/audit", "<html>Bad gateway</html>");
    assert_eq!(response.status(), 400);
    assert!(response.text().unwrap().contains("no audit record"));
    assert_eq!(daemon.post("/audit", event_list(&[""; 0])).status(), 200);
    assert_eq!(daemon.post("/audit/no%20spaces", event_list(&[read_at(Utc::now())])).status(), 400);
}

#[test]
fn compressed_bodies_are_read_and_an_unknown_encoding_is_named() {
    let daemon = Daemon::start(&[]);
    let body = event_list(&[read_at(Utc::now())]);
    let post = |encoding: &str, body: Vec<u8>| {
        let request = daemon.client.post(format!("{}/audit", daemon.url)).header("content-encoding", encoding);
        request.body(body).send().unwrap().status()
    };
    assert_eq!(post("gzip", gzip(&body)), 200);
    assert_eq!(post("zstd", zstd::encode_all(body.as_bytes(), 1).unwrap()), 200);
    assert_eq!(post("br", body.into()), 415);
    assert_eq!(daemon.report()["input"]["records"], 2);
}

#[test]
fn firehose_gets_its_request_id_back_also_with_a_refusal() {
    let daemon = Daemon::start(&[]);
    let events: Vec<_> =
        recordings::lines(RACE).iter().map(|line| json!({"id": "1", "timestamp": 1, "message": line})).collect();
    let logs = json!({
        "messageType": "DATA_MESSAGE", "logGroup": "/aws/eks/prod/cluster", "logStream": "kube-apiserver-audit-1",
        "logEvents": events,
    });
    let data = BASE64_STANDARD.encode(gzip(&logs.to_string()));
    let post = |path: &str| {
        let request = daemon.client.post(format!("{}{path}", daemon.url)).header("x-amz-firehose-request-id", "r-1");
        let response =
            request.json(&json!({"requestId": "r-1", "timestamp": 1, "records": [{"data": data}]})).send().unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        let (status, reply) = (response.status(), response.json::<Value>().unwrap());
        assert!(reply["requestId"] == "r-1" && reply["timestamp"].is_i64(), "{reply}");
        (status, reply)
    };
    assert_eq!(post("/audit").0, 200);
    assert_eq!(finding(&daemon.report(), "churn").unwrap()["cluster"], "prod");
    assert_eq!(post("/audit/mine").0, 200);
    assert_eq!(finding(&daemon.json("/api/v1/findings?cluster=mine"), "churn").unwrap()["cluster"], "mine");
    let (status, reply) = post("/audit/-");
    assert!(status == 400 && reply["errorMessage"].is_string());
}

fn eviction_at(time: DateTime<Utc>, round: i64) -> String {
    let time = time.to_rfc3339_opts(SecondsFormat::Secs, true);
    let event = json!({
        "metadata": {"name": format!("job-train-1a2b3.{round}"), "namespace": "ml", "uid": format!("event-{round}")},
        "reason": "EvictedDueToPreempted", "message": "Preempted", "type": "Normal", "count": 1,
        "source": {"component": "kueue-admission"}, "firstTimestamp": time, "lastTimestamp": time,
        "involvedObject": {
            "apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload", "namespace": "ml",
            "name": "job-train-1a2b3", "uid": "workload-1",
        },
    });
    event.to_string()
}

#[test]
fn events_posted_one_by_one_give_repeated_evictions() {
    let daemon = Daemon::start(&[]);
    for round in 0..5 {
        let event = eviction_at(Utc::now() - Duration::minutes(10 - round), round);
        assert_eq!(daemon.post("/events/lab", event).status(), 200);
    }
    let report = daemon.report();
    let found = finding(&report, "churn").unwrap();
    assert_eq!([&found["cause"], &found["cluster"], &found["owner"]["name"]], ["evicted-repeatedly", "lab", "train"]);
}

#[test]
fn events_from_a_host_whose_clock_is_ahead_count_but_move_no_clock() {
    let (daemon, ahead) = (Daemon::start(&[]), Utc::now() + Duration::hours(8));
    for round in 0..5 {
        assert_eq!(daemon.post("/events", eviction_at(ahead + Duration::minutes(round), round)).status(), 200);
    }
    let report = daemon.report();
    assert_eq!(report["input"]["used"], 5);
    assert!(time_at(&report["input"]["to"]) <= Utc::now());
}

#[test]
fn a_lone_record_hours_ahead_moves_no_clock_even_without_heartbeats_and_across_a_crash() {
    let (mut daemon, now) = (Daemon::launch().durable().start(), Utc::now().trunc_subsecs(0));
    let clock = |daemon: &Daemon| time_at(&daemon.report()["input"]["to"]);
    daemon.post_lines("/audit", &[read_at(now - Duration::hours(2)), read_at(now - Duration::hours(1))]);
    // A quiet cluster's record is believed at once.
    daemon.post_lines("/audit", &[read_at(now)]);
    assert_eq!(clock(&daemon), now);

    daemon.post_lines("/audit", &[read_at(now + Duration::hours(8))]);
    assert_eq!(clock(&daemon), now);
    daemon.kill();
    daemon.restart();
    daemon.post_lines("/audit", &[read_at(now + Duration::seconds(1))]);
    assert_eq!(clock(&daemon), now + Duration::seconds(1));
    assert_eq!(daemon.metric("kueuewatch_dropped_total", &["absurd-time"]), 1.0);
}

#[test]
fn a_record_from_the_future_is_dropped_and_moves_no_clock() {
    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &[read_at(Utc::now() + Duration::days(2))]);
    assert_eq!(daemon.metric("kueuewatch_dropped_total", &["future"]), 1.0);
    assert_eq!(daemon.json("/api/v1/status")["clusters"][0]["clock"], Value::Null);
}

#[test]
fn clusters_with_equal_names_and_uids_stay_apart() {
    let receiver = Receiver::start();
    let daemon = Daemon::start(&["--alert-webhook", &receiver.url()]);
    let (start, _) = race_until_pending();
    daemon.post_lines("/audit/east", &recordings::lines(RACE));
    daemon.post_lines("/audit/west", &start);

    let [east, west] = ["east", "west"].map(|name| daemon.json(&format!("/api/v1/findings?cluster={name}")));
    assert_eq!(finding(&east, "quota-leak").unwrap()["state"], "firing");
    assert_eq!(finding(&west, "quota-leak").unwrap()["state"], "pending");
    assert_ne!(finding(&east, "churn").unwrap()["id"], finding(&west, "churn").unwrap()["id"]);
    assert_eq!(west["input"]["records"], start.len());
    for (cluster, leaks) in [("east", 1.0), ("west", 0.0)] {
        assert_eq!(daemon.metric("kueuewatch_findings", &[cluster, "quota-leak", "firing"]), leaks);
        assert_eq!(daemon.json(&format!("{RACE_TIMELINE}&cluster={cluster}"))["cluster"], cluster);
        receiver.wait_for("firing", &[("cause", "recreated"), ("cluster", cluster)]);
    }
    let ambiguous = daemon.get(RACE_TIMELINE);
    assert_eq!(ambiguous.status(), 409);
    assert!(ambiguous.text().unwrap().contains("east, west"));
}

#[test]
fn in_silence_the_clock_moves_on_and_what_fires_is_suspected() {
    let daemon = Daemon::launch().config("detection: {noPods: 15s}").start();
    let (start, rest) = race_until_pending();
    daemon.post_lines("/audit", &start);
    let firing = || finding(&daemon.report(), "quota-leak").filter(|leak| leak["state"] == "firing").cloned();
    assert_eq!(eventually("the leak to fire", firing)["confidence"], "suspected");
    let clock = time_at(&daemon.json("/api/v1/status")["clusters"][0]["clock"]);
    assert!(clock < time_of(rest.last().unwrap()), "the clock has jumped to {clock}");

    daemon.post_lines("/audit", &rest);
    assert_eq!(firing().unwrap()["confidence"], "confirmed");
}

#[test]
fn the_path_that_a_shipper_appends_is_no_part_of_the_clusters_name() {
    let daemon = Daemon::start(&[]);
    let records = [json!({"body": {"stringValue": read_at(Utc::now())}})];
    let body = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string();
    for path in ["/audit/v1/logs", "/audit/east/v1/logs", "/audit/east/loki/api/v1/push", "/audit/dev1/logs"] {
        assert_eq!(daemon.post(path, body.clone()).status(), 200, "{path}");
    }
    assert_eq!(daemon.post("/audit/west/v1/metrics", body.clone()).status(), 404);
    let protobuf = daemon.client.post(format!("{}/audit/west/v1/logs", daemon.url)).body(body);
    assert_eq!(protobuf.header("content-type", "application/x-protobuf").send().unwrap().status(), 415);

    let status = daemon.json("/api/v1/status");
    let names: Vec<_> = status["clusters"].as_array().unwrap().iter().map(|cluster| &cluster["name"]).collect();
    assert_eq!(names, ["default", "dev1/logs", "east"]);
}
