//! Several analyzers in one consumer group.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    broker::{Mark, Topic},
    log::{Log, is_finding, time_of},
};
use crate::support::{
    daemon::{Daemon, event_list},
    eventually,
    receiver::Receiver,
};

fn clusters_of(daemon: &Daemon) -> BTreeSet<String> {
    let status = daemon.json("/api/v1/status");
    status["clusters"].as_array().unwrap().iter().map(|cluster| cluster["name"].as_str().unwrap().into()).collect()
}

fn finding(daemon: &Daemon, cluster: &str, cause: &Value) -> Option<Value> {
    let report = daemon.report();
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|found| found["cluster"] == cluster && found["cause"] == *cause).cloned()
}

/// A cluster whose log is cut in two at a moment in the life of one finding.
struct Story {
    cluster: String,
    partition: i32,
    log: Log,
    finding: Value,
    cut: usize,
}

impl Story {
    /// The cut is midway between two of the finding's times.
    fn new(number: i32, recording: &str, cause: &str, between: [&str; 2]) -> Self {
        let (cluster, log) = (format!("cluster-{number}"), Log::of(recording));
        let finding = log.findings(&cluster).into_iter().find(|found| found["cause"] == cause).unwrap();
        let parse = |text: &str| chrono::DateTime::parse_from_rfc3339(text).unwrap();
        let [from, to] = between.map(|field| parse(finding[field].as_str().unwrap()));
        let cut = log.lines.iter().position(|line| parse(time_of(line)) > from + (to - from) / 2).unwrap();
        Self { cluster, partition: number % 4, log, finding, cut }
    }

    fn send(&self, topic: &Topic, lines: &[String]) {
        let batches: Vec<_> = lines.chunks(100).map(event_list).collect();
        topic.send(Mark { partition: self.partition, key: Some(&self.cluster), ..Mark::default() }, &batches);
    }

    fn id(&self) -> &str {
        self.finding["id"].as_str().unwrap()
    }
}

#[test]
fn when_an_analyzer_is_killed_the_other_takes_over_and_every_alert_arrives() {
    // Each partition has a cluster with a leak that is pending at the cut, and one with a finding that resolves after.
    let pending = (0..4).map(|n| Story::new(n, "kueue-0.14-race", "no-pods", ["since", "firedAt"]));
    let resolving = (4..8).map(|n| Story::new(n, "kueue-0.19-outage", "controller", ["firedAt", "resolvedAt"]));
    let stories: Vec<_> = pending.chain(resolving).collect();
    let (topic, receiver) = (Topic::new(4), Receiver::start());
    let mut daemons = [(); 2].map(|()| topic.analyzer("").durable().args(["--alert-webhook", &receiver.url()]).start());
    stories.iter().for_each(|story| story.send(&topic, &story.log.lines[..story.cut]));
    eventually("each to hold four clusters", || {
        let [first, second] = daemons.each_ref().map(clusters_of);
        (first.len() == 4 && second.len() == 4 && first.is_disjoint(&second)).then_some(())
    });
    let [doomed, survivor] = &mut daemons;
    for story in &stories[4..] {
        receiver.wait_for("firing", &[("id", story.id())]);
    }
    let doomed_clusters = clusters_of(doomed);
    for story in stories[..4].iter().filter(|story| doomed_clusters.contains(&story.cluster)) {
        let pending = eventually("a pending leak", || finding(doomed, &story.cluster, &story.finding["cause"]));
        assert_eq!((&pending["state"], &pending["since"]), (&"pending".into(), &story.finding["since"]));
    }

    doomed.kill();
    let before = receiver.alerts().len();
    stories.iter().for_each(|story| story.send(&topic, &story.log.lines[story.cut..]));
    let mut expected = vec![];
    for story in &stories {
        expected.extend(story.log.expect_in(survivor, &story.cluster));
        receiver.wait_for(story.finding["state"].as_str().unwrap(), &[("id", story.id())]);
    }
    for found in expected.iter().filter(|found| found["state"] == "firing" && found["explainedBy"].is_null()) {
        receiver.wait_for("firing", &[("id", found["id"].as_str().unwrap())]);
    }
    for (index, alert) in receiver.alerts().iter().enumerate().filter(|(_, alert)| is_finding(alert)) {
        let found = expected.iter().find(|found| found["id"] == alert["labels"]["id"]);
        let found = found.unwrap_or_else(|| panic!("a false alarm: {alert:#}"));
        if index >= before && doomed_clusters.contains(found["cluster"].as_str().unwrap()) {
            assert!(alert["status"] == "resolved" || found["state"] == "firing", "a page for what has resolved");
        }
    }
}

#[test]
fn an_analyzer_that_loses_a_partition_gives_up_its_cluster_and_resolves_nothing() {
    let (topic, receiver) = (Topic::new(2), Receiver::start());
    let log = Log::of("kueue-0.14-race");
    for (partition, cluster) in [(0, "east"), (1, "west")] {
        topic.send(Mark { partition, key: Some(cluster), ..Mark::default() }, &log.lines);
    }
    let first = topic.analyzer("").args(["--alert-webhook", &receiver.url()]).start();
    for cluster in ["east", "west"] {
        receiver.wait_for("firing", &[("cluster", cluster), ("cause", "no-pods")]);
    }
    let second = topic.analyzer("").args(["--alert-webhook", &receiver.url()]).start();
    let moved = eventually("a cluster to move", || clusters_of(&second).pop_first());
    log.expect_in(&second, &moved);
    eventually("the first to let go", || (!clusters_of(&first).contains(&moved)).then_some(()));
    assert_eq!(clusters_of(&first).len(), 1);
    assert!(!first.text("/metrics").contains(&format!("cluster=\"{moved}\"")));
    let announced = || receiver.alerts().into_iter().filter(|alert| alert["labels"]["cause"] == "no-pods");
    eventually("the new holder's alert", || (announced().count() > 2).then_some(()));
    assert!(announced().all(|alert| alert["status"] == "firing"));
}

#[test]
fn a_second_analyzer_on_a_spread_cluster_is_refused_and_the_first_goes_on() {
    let topic = Topic::new(2);
    let log = Log::of("kueue-0.14-race");
    let send = |from: usize, to: usize| {
        for partition in 0..2 {
            let share = log.share(partition as usize, 2);
            topic.send(Mark { partition, ..Mark::default() }, &share[from..to.min(share.len())]);
        }
    };
    send(0, 400);
    let first = topic.analyzer("").start();
    first.wait_for_log("caught up");

    let mut second = topic.analyzer("").start();
    assert_eq!(second.wait().code(), Some(2));
    crate::support::eventually("the line in the log", || {
        second
            .logs()
            .contains("Run one analyzer, or read one topic whose messages are keyed by the cluster")
            .then_some(())
    });
    send(400, usize::MAX);
    assert!(!log.expect_in(&first, "default").is_empty());
}
