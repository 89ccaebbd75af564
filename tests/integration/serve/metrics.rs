//! `/metrics`.

use std::process::{Command, Stdio};

use super::*;
use crate::support::{daemon::Daemon, receiver::Receiver};

#[test]
fn the_metrics_agree_with_the_report() {
    let (mut daemon, lines) = (Daemon::launch().durable().start(), recordings::lines(RACE));
    daemon.post_lines("/audit", &lines);
    let report = daemon.report();
    let leak = finding(&report, "quota-leak").unwrap();
    let cpu = [r#"namespace="sts-race-lost""#, r#"resource="cpu""#];
    for (name, labels, expected) in [
        ("findings", &[cpu[0], r#"cause="no-pods""#, r#"state="firing""#][..], 1.0),
        ("findings_fired_total", &[r#"cause="recreated""#], 1.0),
        ("finding_info", &[leak["id"].as_str().unwrap(), r#"owner_kind="StatefulSet""#, r#"owner_name="db""#], 1.0),
        ("quota_held", &[cpu[1]], 6.0),
        ("quota_leaked", &[cpu[1]], 3.0),
        ("quota_leaked", &cpu, 3.0),
        ("workloads_deleted_total", &[r#"owner_kind="StatefulSet""#, r#"actor_class="garbage-collector""#], 1.0),
        ("source_records_total", &[r#"source="audit""#], lines.len() as f64),
        ("acknowledgement_seconds_count", &[], lines.chunks(400).len() as f64),
    ] {
        assert_eq!(daemon.metric(&format!("kueuewatch_{name}"), labels), expected, "{name} {labels:?}");
    }
    for name in ["time_to_admit", "workload_lifetime", "time_to_ungate", "detection_delay"] {
        assert!(daemon.metric(&format!("kueuewatch_{name}_seconds_count"), &[]) > 0.0, "{name}");
    }
    let wasted = |daemon: &Daemon| daemon.metric("kueuewatch_wasted_resource_seconds_total", &cpu);
    let before = wasted(&daemon);
    assert!(before >= leak["wastedSeconds"]["cpu"].as_f64().unwrap() - 1.0, "{before}");

    // A counter that went on from its stored total would be read as a reset, and its total as new waste.
    daemon.restart();
    assert!(wasted(&daemon) < before / 2.0);
    assert_eq!(daemon.metric("kueuewatch_findings_fired_total", &[]), 0.0);
    assert_eq!(daemon.metric("kueuewatch_quota_leaked", &cpu), 3.0);
}

#[test]
fn the_series_of_single_findings_are_capped() {
    let daemon = Daemon::launch().config("limits: {findingSeries: 1}").start();
    daemon.post_lines("/audit", &recordings::lines(RACE));
    let firing = daemon.metric("kueuewatch_findings", &[r#"state="firing""#]);
    assert!(firing >= 2.0);
    assert_eq!(daemon.metric("kueuewatch_finding_info", &[]), 1.0);
    assert_eq!(daemon.metric("kueuewatch_finding_series_omitted", &[]), firing - 1.0);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault() {
    let receiver = Receiver::start();
    let daemon = Daemon::start(&["--alert-webhook", &receiver.url()]);
    daemon.post_lines("/audit", &recordings::lines(RACE));
    let path = daemon.folder().join("metrics");
    std::fs::write(&path, daemon.text("/metrics")).unwrap();
    let scrape = Stdio::from(std::fs::File::open(path).unwrap());
    let output = Command::new("promtool").args(["check", "metrics"]).stdin(scrape).output().expect("promtool on PATH");
    assert!(output.status.success(), "{output:?}");
}
