//! `analyze` as a gate in CI.

use super::*;
use crate::detection::lab::Lab;

/// A log that ends this long after each of these Jobs has begun to leak.
fn leaks(names: &[&str], seconds: i64) -> tempfile::NamedTempFile {
    let mut lab = Lab::new();
    for name in names {
        let (job, _, pod) = lab.running_job(name);
        lab.complete(job, pod);
    }
    lab.wait(seconds);
    file(&lab.log())
}

fn status(log: &tempfile::NamedTempFile, flags: &[&str]) -> i32 {
    run(&[&["analyze", path(log)], flags].concat()).0
}

#[test]
fn it_fails_on_a_severity_on_what_is_pending_and_on_blindness_only_when_asked() {
    let (fired, pending) = (leaks(&["etl"], 200), leaks(&["etl"], 30));
    assert_eq!([&[][..], &["--fail-on=info"], &["--fail-on=critical"]].map(|flags| status(&fired, flags)), [1, 1, 0]);
    assert_eq!([&[][..], &["--fail-on=pending"]].map(|flags| status(&pending, flags)), [0, 1]);
    assert!(text(&["analyze", path(&pending)]).contains("pending[quota-leak/owner-finished]: Job team/etl"));

    let no_kueue: Vec<_> =
        recordings::lines(COHORT).into_iter().filter(|line| !line.contains("kueue")).take(500).collect();
    let blind = file(&no_kueue.join("\n"));
    assert_eq!([&[][..], &["--fail-on=blind"]].map(|flags| status(&blind, flags)), [0, 1]);
    assert_eq!(status(&pending, &["--fail-on=blind"]), 0);
}

#[test]
fn ignore_rules_count_only_on_request() {
    let (log, config) = (leaks(&["etl"], 200), file("alerts: {ignore: [{owner: Job/etl}]}"));
    assert_eq!(status(&log, &["--config", path(&config)]), 1);
    assert_eq!(status(&log, &["--config", path(&config), "--apply-ignore-rules"]), 0);
}

#[test]
fn a_baseline_leaves_what_is_new_although_the_uids_differ() {
    let report = |log: &tempfile::NamedTempFile| file(&json(&["analyze", path(log)]).to_string());
    let (baseline, log) = (report(&leaks(&["gone", "etl"], 200)), leaks(&["etl", "new"], 200));
    let (code, out, errors) = run(&["analyze", "--baseline", path(&baseline), path(&log)]);
    assert!(code == 1 && out.contains("team/new") && !out.contains("team/etl"), "{out}");
    assert!(errors.contains("has 1 of the findings, which are left out, and 1 that"), "{errors}");
    assert_eq!(status(&log, &["--baseline", path(&report(&log))]), 0);
    assert_eq!(status(&log, &["--baseline", path(&report(&leaks(&["etl", "new"], 30)))]), 1);
    assert_eq!(status(&log, &["--baseline", path(&file("{}"))]), 2);
}

#[test]
fn junit_has_a_failure_for_each_finding_and_keeps_names_as_text() {
    let xml = text(&["analyze", "--format=junit", path(&leaks(&["etl", "<b>\"&\u{1}"], 200))]);
    assert!(xml.contains(r#"failures="2""#) && xml.matches("<failure ").count() == 2, "{xml}");
    assert!(xml.contains(r#"name="Job team/etl""#) && !xml.contains("<b>") && !xml.contains('\u{1}'), "{xml}");
}

#[test]
fn thresholds_follow_the_owner_kind_and_the_priority_class_and_a_cause_can_be_off() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("etl");
    lab.patch("admin", workload, serde_json::json!({"spec": {"priorityClassRef": {"name": "scavenger"}}}));
    lab.complete(job, pod);
    lab.wait(200);
    let log = file(&lab.log());
    for (detection, expected) in [
        ("overrides: [{ownerKind: Job, ownerFinished: 1h}]", 0),
        ("overrides: [{ownerKind: RayJob, ownerFinished: 1h}]", 1),
        ("overrides: [{priorityClass: scav*, ownerFinished: 1h}]", 0),
        ("overrides: [{priorityClass: scav*, namespace: other, ownerFinished: 1h}]", 1),
        ("disabled: [owner-finished]", 0),
        ("disabled: [owner-finished], overrides: [{ownerKind: Job, disabled: []}]", 1),
        ("disabled: [owner-finish]", 2),
    ] {
        let config = file(&format!("detection: {{{detection}}}"));
        assert_eq!(status(&log, &["--config", path(&config)]), expected, "{detection}");
    }
    let (churn, config) =
        (["analyze", "-n", "vision", &super::log()].map(String::from), file("detection: {disabled: [recreated]}"));
    let churn: Vec<_> = churn.iter().map(String::as_str).collect();
    assert!(text(&churn).contains("[churn/recreated]"));
    assert!(!text(&[&churn[..], &["--config", path(&config)]].concat()).contains("[churn/recreated]"));
}
