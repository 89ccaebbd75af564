//! One analyzer that reads Kafka.

use serde_json::{Value, json};

use super::{
    broker::{Mark, Topic},
    log::{Log, is_finding, time_of},
    sidecar::{Sidecar, forward_in_thirds},
};
use crate::support::{
    daemon::{Daemon, event_list},
    eventually,
    receiver::Receiver,
    recordings,
};

const RECORDS: &str = "kueuewatch_source_records_total";

fn wait_for_metric(daemon: &Daemon, name: &str, labels: &[&str], value: usize) {
    let reached = || Some(daemon.metric(name, labels) as usize).filter(|seen| *seen >= value);
    assert_eq!(eventually(&format!("{name}{labels:?} to reach {value}"), reached), value);
}

fn source_state(daemon: &Daemon) -> Vec<Value> {
    let status = daemon.json("/api/v1/status");
    status["sources"].as_array().unwrap().iter().map(|source| source["state"].clone()).collect()
}

#[test]
fn each_recording_spread_over_six_partitions_gives_the_findings_of_analyze() {
    let topic = Topic::new(6);
    let logs: Vec<_> = recordings::names().into_iter().map(|name| (Log::of(&name), name)).collect();
    // Partition 5 stays empty. Partition 4 is written after all the others, and is slow to read.
    for partition in 0..5 {
        for (log, name) in &logs {
            topic.send(Mark { partition, header: Some(name), ..Mark::default() }, &log.share(partition as usize, 5));
        }
    }
    topic.slow_down(4);
    let daemon = topic.analyzer("").start();
    let total: usize = logs.iter().map(|(log, _)| log.lines.len()).sum();
    for (log, name) in &logs {
        wait_for_metric(&daemon, RECORDS, &[&format!("cluster=\"{name}\"")], log.lines.len());
        log.expect_in(&daemon, name);
    }
    eventually("the offsets to be committed", || (topic.committed() as usize == total).then_some(()));
    assert_eq!(daemon.text("/metrics").matches("\nkueuewatch_kafka_lag_messages{").count(), 6);
    assert_eq!(daemon.metric("kueuewatch_kafka_lag_messages", &[]), 0.0);
}

#[test]
fn a_backlog_of_a_day_fires_no_false_leak_when_the_writes_that_free_quota_lag() {
    let mut log = Log::of("kueue-0.19-frameworks");
    let read = log.lines.iter().find(|line| line.contains(r#""verb":"list""#)).unwrap().clone();
    let start: chrono::DateTime<chrono::Utc> = time_of(log.lines.last().unwrap()).parse().unwrap();
    log.lines.extend((1..=24 * 60).map(|minute| {
        let time = (start + chrono::Duration::minutes(minute)).to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
        read.replace(time_of(&read), &time)
    }));
    let (workloads, others): (Vec<_>, Vec<_>) =
        log.lines.iter().partition(|line| line.contains(r#""resource":"workloads""#));
    let topic = Topic::new(3);
    topic.send(Mark::default(), &others);
    workloads.chunks(50).for_each(|batch| topic.send(Mark { partition: 1, ..Mark::default() }, batch));
    topic.slow_down(1);

    let receiver = Receiver::start();
    let daemon = topic.analyzer("").args(["--alert-webhook", &receiver.url()]).start();
    let expected = log.expect_in(&daemon, "default");
    receiver.wait_for("firing", &[("kind", "quota-leak")]);
    for alert in receiver.alerts().iter().filter(|alert| is_finding(alert)) {
        let finding = expected.iter().find(|finding| finding["id"] == alert["labels"]["id"]);
        assert_eq!(finding.map(|finding| &finding["state"]), Some(&alert["status"]), "{alert:#}");
    }
}

#[test]
fn three_forwarders_give_the_findings_of_analyze_through_kafka() {
    let topic = Topic::new(6);
    let daemon = topic.analyzer("").start();
    daemon.wait_for_log("holding 6 of 6 partitions");
    for (cluster, recording) in [("east", "kueue-0.14-race"), ("west", "kueue-0.19-outage")] {
        let log = Log::of(recording);
        forward_in_thirds(
            &log,
            &["--kafka-brokers", &topic.brokers, "--kafka-topic", &topic.name, "--cluster", cluster],
        );
        assert!(!log.expect_in(&daemon, cluster).is_empty());
    }
}

#[test]
fn clusters_are_named_by_header_key_or_envelope_and_bad_messages_are_counted_and_passed() {
    let topic = Topic::new(1);
    let line = Log::of("kueue-0.14-race").lines.swap_remove(0);
    let event = json!({
        "clusterName": "from-envelope", "metadata": {"name": "e", "namespace": "ml", "uid": "1"}, "count": 1,
        "reason": "CreatedWorkload", "message": "Created Workload: ml/job-a-12345", "type": "Normal",
        "involvedObject": {"apiVersion": "batch/v1", "kind": "Job", "namespace": "ml", "name": "a"},
        "source": {"component": "batch/job-kueue-controller"}, "lastTimestamp": "2020-01-01T08:00:00Z",
    });
    let uid = Some("0b2f1d52-6f0c-4a53-9d55-2f6f3c1e7a10");
    topic.send(Mark { header: Some("from-header"), key: Some("ignored"), ..Mark::default() }, &[&line]);
    let newer = br#"{"kueuewatch":99,"records":1,"observations":[]}"#;
    topic.send(Mark { key: Some("junk"), ..Mark::default() }, &[&b"{broken"[..], b"\xff\xfe\x00\x01", b"", newer]);
    topic.send(Mark { key: Some("from-key"), ..Mark::default() }, &[event_list(&[&line, &line])]);
    topic.send(Mark { key: uid, ..Mark::default() }, &[event.to_string(), line]);

    let clusters = |daemon: &Daemon| {
        wait_for_metric(daemon, RECORDS, &[], 5);
        wait_for_metric(daemon, "kueuewatch_source_unreadable_records_total", &[], 3);
        let status = daemon.json("/api/v1/status");
        let names = status["clusters"].as_array().unwrap().iter().map(|cluster| cluster["name"].as_str().unwrap());
        names.map(str::to_owned).collect::<Vec<_>>()
    };
    let mut daemon = topic.analyzer("").start();
    assert_eq!(clusters(&daemon), ["default", "from-envelope", "from-header", "from-key"]);
    crate::support::eventually("the line in the log", || {
        daemon.logs().contains(&format!("{}/0 at offset 1", topic.name)).then_some(())
    });
    assert!(daemon.stop().success());
    assert_eq!(clusters(&topic.analyzer("clusterFrom: [topic]").start()), [topic.name.as_str()]);
}

#[test]
fn a_restart_goes_on_from_the_stores_offset_wherever_the_groups_is() {
    let topic = Topic::new(2);
    let log = Log::of("kueue-0.14-race");
    let mark = Mark { key: Some("east"), ..Mark::default() };
    topic.send(mark, &log.lines[..700]);
    let mut daemon = topic.analyzer("").durable().start();
    eventually("the first commit", || (topic.committed() == 700).then_some(()));
    daemon.kill();

    topic.send(mark, &log.lines[700..]);
    let mut other = topic.analyzer("").start();
    eventually("the group to be ahead", || (topic.committed() as usize == log.lines.len()).then_some(()));
    assert!(other.stop().success());

    daemon.restart();
    daemon.wait_for_log(&format!("{}/0 from offset 700", topic.name));
    assert!(!log.expect_in(&daemon, "east").is_empty());
}

#[test]
fn messages_older_than_the_look_back_are_not_read() {
    let topic = Topic::new(1);
    let log = Log::of("kueue-0.14-race");
    let hours_ago = |hours| Some((chrono::Utc::now() - chrono::Duration::hours(hours)).timestamp_millis());
    topic.send(Mark { timestamp: hours_ago(3), ..Mark::default() }, &log.lines[..1000]);
    topic.send(Mark { timestamp: hours_ago(1), ..Mark::default() }, &log.lines[1000..]);
    let daemon = topic.analyzer("lookBack: 2h").start();
    eventually("the end", || (topic.committed() as usize == log.lines.len()).then_some(()));
    wait_for_metric(&daemon, RECORDS, &[], log.lines.len() - 1000);
    assert_ne!(daemon.report()["blindSpots"], json!([]));
}

#[test]
fn an_outage_is_reported_and_waited_out_by_analyzer_and_forwarder() {
    let topic = Topic::mocked(2);
    let log = Log::of("kueue-0.14-race");
    let lines = log.share(0, 1);
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "kafka: {properties: {message.timeout.ms: 3000}}").unwrap();
    let args = ["--kafka-brokers", &topic.brokers, "--kafka-topic", &topic.name, "--config"];
    let sidecar = Sidecar::start(&[&args[..], &[config.path().to_str().unwrap()]].concat());
    let deliver =
        |lines: &[&str]| eventually("a 200", || (sidecar.post("/audit", event_list(lines)) == 200).then_some(()));
    let mut daemon = topic.analyzer("").start();
    deliver(&lines[..700]);
    eventually("the first records", || (daemon.metric(RECORDS, &[]) > 0.0).then_some(()));

    topic.set_broker_up(false);
    assert_eq!(sidecar.post("/audit", event_list(&lines[700..])), 503);
    eventually("the source to fail", || source_state(&daemon).contains(&json!("failing")).then_some(()));
    topic.set_broker_up(true);
    deliver(&lines[700..]);
    assert!(!log.expect_in(&daemon, "default").is_empty());
    eventually("the source to recover", || (!source_state(&daemon).contains(&json!("failing"))).then_some(()));

    topic.set_broker_up(false);
    assert!(daemon.stop().success() && !daemon.logs().contains("did not stop in time"));
}

#[test]
fn retention_that_overtakes_a_running_analyzer_is_a_gap() {
    let (topic, log) = (Topic::mocked(1), Log::of("kueue-0.14-race"));
    let daemon = topic.analyzer_with("").start();
    topic.send(Mark::default(), &log.lines[..300]);
    wait_for_metric(&daemon, RECORDS, &[], 300);
    let has_gap = || daemon.report()["blindSpots"].to_string().contains("may have been lost");
    assert!(!has_gap());

    // The mock keeps only the last 5 MiB, and these do not compress.
    daemon.signal(nix::sys::signal::Signal::SIGSTOP);
    for _ in 0..24 {
        topic
            .send(Mark::default(), &[std::iter::repeat_with(fastrand::alphanumeric).take(500_000).collect::<String>()]);
    }
    topic.send(Mark::default(), &log.lines[300..400]);
    daemon.signal(nix::sys::signal::Signal::SIGCONT);
    wait_for_metric(&daemon, RECORDS, &[], 400);
    crate::support::eventually("the line in the log", || daemon.logs().contains("were deleted unread").then_some(()));
    eventually("a blind spot", || has_gap().then_some(()));
}

#[test]
fn the_newer_consumer_protocol_works() {
    let (topic, log) = (Topic::mocked(2), Log::of("kueue-0.14-race"));
    topic.send(Mark::default(), &log.lines);
    let daemon = topic.analyzer_with("properties: {group.protocol: consumer}").start();
    assert!(!log.expect_in(&daemon, "default").is_empty());
    eventually("the offsets to be committed", || (topic.committed() as usize == log.lines.len()).then_some(()));
}

#[test]
fn an_event_from_after_its_message_was_written_takes_the_messages_time() {
    let (topic, written) = (Topic::new(1), chrono::Utc::now() - chrono::Duration::hours(9));
    let mark = Mark { timestamp: Some(written.timestamp_millis()), ..Mark::default() };
    topic.send(mark, &[super::log::events_from(written + chrono::Duration::hours(8))]);
    let daemon = topic.analyzer("").start();
    let input = eventually("the Events", || Some(daemon.report()["input"].take()).filter(|input| input["used"] == 5));
    let start: chrono::DateTime<chrono::Utc> = input["from"].as_str().unwrap().parse().unwrap();
    assert_eq!(start.timestamp_millis(), written.timestamp_millis());
}
