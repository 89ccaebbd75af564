//! Past a limit: a clear refusal and a counter, and the daemon goes on.

use std::{
    io::{Cursor, Read, Write},
    net::TcpStream,
    time::Duration,
};

use reqwest::blocking::{Body, Response};

use super::*;
use crate::support::{
    daemon::{Daemon, event_list},
    eventually, http_client,
};

fn limited(limits: &str) -> Daemon {
    Daemon::launch().config(&format!("limits: {{{limits}}}")).start()
}

fn refused(daemon: &Daemon, reason: &str) -> f64 {
    daemon.metric("kueuewatch_requests_refused_total", &[reason])
}

#[track_caller]
fn assert_refusal(response: Response, status: u16, word: &str) {
    let (found, text) = (response.status(), response.text().unwrap());
    assert!(found == status && text.contains(word), "{found} {text}");
}

fn connect(daemon: &Daemon, first_bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.write_all(first_bytes.as_bytes()).unwrap();
    stream
}

/// A request that stops short of the end of its body.
fn stall(daemon: &Daemon, sent: usize) -> TcpStream {
    connect(
        daemon,
        &format!("POST /audit HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n{}", sent + 1, " ".repeat(sent)),
    )
}

fn until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_body_that_is_too_large_is_refused_however_it_comes() {
    let daemon = limited("requestSize: 100KiB");
    let body = event_list(&vec![read_at(Utc::now()); 1000]);
    assert_refusal(daemon.post("/audit", body.clone()), 413, "limits.requestSize");
    assert_refusal(daemon.post("/audit", Body::new(Cursor::new(body.clone()))), 413, "limits.requestSize");
    assert_refusal(daemon.post("/audit", zstd::encode_all(body.as_bytes(), 1).unwrap()), 413, "decompression");
    assert_eq!((refused(&daemon, "too-large"), daemon.metric("kueuewatch_in_flight_bytes", &[])), (3.0, 0.0));
    assert_eq!(daemon.report()["input"]["records"], 0);
}

#[test]
fn a_record_past_a_limit_is_skipped_only_if_it_matters() {
    let daemon = limited("recordSize: 64KiB, nesting: 32");
    let is_workload =
        |line: &&String| line.contains(r#""resource":"workloads""#) && line.contains(r#""verb":"create""#);
    let lines = recordings::lines(RACE);
    let workload = lines.iter().find(is_workload).unwrap();
    let with = |record: &str, value: &str| format!(r#"{{"extra":{value},{}"#, &record[1..]);
    let (long, deep) = (format!("{:?}", "x".repeat(100_000)), "[".repeat(40) + &"]".repeat(40));
    let batch = [with(workload, &long), with(workload, &deep), with(&read_at(Utc::now()), &long), workload.clone()];
    daemon.post_lines("/audit", &batch);
    let input = &daemon.report()["input"];
    assert_eq!((&input["records"], &input["unreadable"]), (&json!(2), &json!(2)));
    assert_eq!(daemon.metric("kueuewatch_dropped_total", &["record-too-large"]), 2.0);
}

#[test]
fn with_too_many_bytes_in_flight_a_sender_is_told_to_come_back() {
    let daemon = limited("inFlightSize: 100KiB");
    let body = event_list(&vec![read_at(Utc::now()); 100]);
    let slow = stall(&daemon, 90_000);
    let in_flight = |bytes| (daemon.metric("kueuewatch_in_flight_bytes", &[]) == bytes).then_some(());
    eventually("the slow body to arrive", || in_flight(90_000.0));
    let response = daemon.post("/audit", body.clone());
    assert_eq!((response.status().as_u16(), response.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert_eq!(refused(&daemon, "overloaded"), 1.0);

    drop(slow);
    eventually("the slow body to be dropped", || in_flight(0.0));
    assert_eq!(daemon.post("/audit", body).status(), 200);
}

#[test]
fn slow_senders_are_cut_off() {
    let daemon = limited("readTime: 2s");
    let (mute, in_headers, in_body) =
        (connect(&daemon, ""), connect(&daemon, "POST /audit HTTP/1.1\r\nho"), stall(&daemon, 5));
    assert_eq!([until_closed(mute), until_closed(in_headers)], ["", ""]);
    let reply = until_closed(in_body);
    assert!(reply.starts_with("HTTP/1.1 408") && reply.contains("limits.readTime"), "{reply}");
    assert!(refused(&daemon, "timeout") >= 1.0);
}

#[test]
fn while_every_connection_is_busy_only_probes_and_metrics_are_answered() {
    let mut daemon = limited("connections: 2, readTime: 10m");
    daemon.client = http_client().pool_max_idle_per_host(0).build().unwrap();
    let busy = [stall(&daemon, 5), stall(&daemon, 5)];
    eventually("both requests to begin", || (daemon.metric("kueuewatch_in_flight_bytes", &[]) == 10.0).then_some(()));
    let body = event_list(&[read_at(Utc::now())]);
    let refusal = daemon.post("/audit", body.clone());
    assert_eq!(refusal.headers()["retry-after"], "1");
    assert_refusal(refusal, 429, "limits.connections");
    assert_eq!([daemon.text("/healthz"), daemon.text("/readyz")], ["ok\n"; 2]);
    assert!(refused(&daemon, "too-many-connections") >= 1.0);
    drop(busy);
    daemon.post_lines("/audit", &[read_at(Utc::now())]);
}

#[test]
fn idle_connections_keep_out_neither_probes_nor_senders() {
    let daemon = limited("connections: 20, readTime: 10m");
    let _idle: Vec<_> = (0..120).map(|_| connect(&daemon, "")).collect();
    assert_eq!(daemon.text("/healthz"), "ok\n");
    daemon.post_lines("/audit", &[read_at(Utc::now())]);
    assert!(refused(&daemon, "too-many-connections") >= 1.0);
}

#[test]
fn a_cluster_too_many_is_refused_and_the_others_go_on() {
    let daemon = limited("clusters: 2");
    let body = event_list(&[read_at(Utc::now())]);
    let statuses = ["a", "b", "c", "a"].map(|name| daemon.post(&format!("/audit/{name}"), body.clone()).status());
    assert_eq!(statuses, [200, 200, 403, 200]);
    assert_refusal(daemon.post("/events/c", body), 403, "limits.clusters");
    assert_eq!(refused(&daemon, "too-many-clusters"), 2.0);
}

#[test]
fn objects_past_the_limit_are_dropped_and_counted() {
    let daemon = limited("objects: 5");
    daemon.post_lines("/audit", &recordings::lines(RACE));
    assert!(daemon.metric("kueuewatch_tracked_objects", &[]) <= 5.0);
    assert!(daemon.metric("kueuewatch_dropped_total", &["object"]) > 0.0);
    let report = daemon.report();
    assert!(report["blindSpots"].to_string().contains("limit"), "{}", report["blindSpots"]);
}
