//! Unknown is not absent: lost, truncated and missing records, Events alone, and wrong times.

use serde_json::{Value, json};

use super::lab::*;
use crate::support::recordings;

fn total(lab: &mut Lab, gpus: u32) {
    let total = json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "total": gpus.to_string()}]}]);
    lab.patch(KUEUE, lab.named("ClusterQueue", "gpu"), json!({"status": {"flavorsReservation": total}}));
}

fn truncate_last(lab: &mut Lab) {
    merge(
        lab.records.last_mut().unwrap(),
        json!({"responseObject": null, "annotations": {"audit.k8s.io/truncated": "true"}}),
    );
}

fn blind_to(report: &Value, cause: &str, why: &str) -> bool {
    let says = |spot: &Value| {
        spot["causes"].as_array().unwrap().contains(&json!(cause)) && spot["why"].as_str().unwrap().contains(why)
    };
    report["blindSpots"].as_array().unwrap().iter().any(says)
}

#[test]
fn a_leak_across_missed_heartbeats_is_suspected_and_kueues_total_retracts_it() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("train");
    lab.complete(job, pod);
    lab.unlogged(|lab| {
        lab.finish(workload, "Succeeded");
        lab.wait(40);
    });
    lab.wait(100);
    assert!(blind_to(&lab.expect(&["quota-leak/owner-finished? Job/train"]), "owner-finished", "may have been lost"));
    total(&mut lab, 0);
    lab.wait(10);
    let report = lab.expect(&["quota-leak/owner-finished? Job/train retracted"]);
    assert_eq!(report["findings"][0]["wastedSeconds"], json!({}));
}

#[test]
fn a_leak_is_suspected_while_kueues_total_is_below_the_ledger() {
    let mut lab = Lab::new();
    let (_, other, _) = lab.running_job("other");
    let (job, _, pod) = lab.running_job("train");
    lab.complete(job, pod);
    lab.unlogged(|lab| lab.finish(other, "Succeeded"));
    total(&mut lab, 1);
    lab.expect_after(120, "quota-leak/owner-finished? Job/train");
    lab.drop_finalizers(other);
    lab.wait(10);
    lab.expect(&["quota-leak/owner-finished Job/train"]);
}

#[test]
fn a_snapshot_after_a_gap_confirms_a_leak() {
    let mut lab = Lab::new();
    lab.started_job("train", 1);
    lab.unlogged(|lab| lab.wait(60));
    lab.wait(300);
    lab.expect(&["quota-leak/no-pods? Job/train"]);
    assert_eq!(gist(&lab.analyze(&[lab.log(), lab.snapshot()], "{}")), ["quota-leak/no-pods Job/train"]);
}

#[test]
fn a_truncated_record_may_have_said_anything() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("finishes");
    lab.complete(job, pod);
    lab.conditions(KUEUE, workload, &[("Finished", true, "Succeeded")], json!({}));
    truncate_last(&mut lab);
    let (job, _) = lab.started_job("large-pods", 1);
    lab.pod(job, json!({}));
    truncate_last(&mut lab);
    lab.records.last_mut().unwrap()["objectRef"]["name"] = json!(null);
    lab.wait(3600);
    assert!(blind_to(&lab.expect(&[]), "no-pods", "truncated"));
}

#[test]
fn pods_from_before_the_log_are_not_absent() {
    let mut lab = Lab::new();
    let (_, workload, _) = lab.running_job("train");
    lab.wait(60);
    lab.records.clear();
    lab.wait(30);
    lab.running_job("other");
    lab.patch(OPERATOR, workload, json!({"metadata": {"labels": {"seen": "yes"}}}));
    lab.wait(3600);
    assert!(blind_to(&lab.expect(&[]), "no-pods", "The log starts at"));
}

#[test]
fn a_policy_without_pods_is_a_blind_spot_and_not_a_leak() {
    let mut lab = Lab::new();
    lab.running_job("train");
    lab.records.retain(|record| record["objectRef"]["resource"] != "pods");
    lab.wait(3600);
    assert!(blind_to(&lab.expect(&[]), "no-pods", "no pod"));
}

#[test]
fn without_bodies_only_a_third_party_counts_at_once() {
    let cycles = |deleter: &str, creator: &str, times: u32| {
        let mut lab = Lab::new();
        let app = lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
        for _ in 0..=times {
            let workload = lab.bare_workload(creator, "sparkapplication-etl", 1, lab.under(app));
            lab.wait(30);
            lab.discard(deleter, workload);
        }
        lab.records.iter_mut().for_each(|record| merge(record, json!({"responseObject": null, "level": "Metadata"})));
        gist(&lab.report())
    };
    assert_eq!(cycles(GITOPS, OPERATOR, 1), ["churn/recreated SparkApplication/etl"]);
    assert_eq!(cycles(OPERATOR, OPERATOR, 5), [""; 0]);
    assert_eq!(cycles(KUEUE, KUEUE, 2), [""; 0]);
    assert_eq!(cycles(KUEUE, KUEUE, 3), ["churn/recreated? SparkApplication/etl"]);
}

#[test]
fn one_record_with_an_absurd_time_does_not_move_the_clock() {
    for time in ["2099-01-01T00:00:00Z", "2026-01-05T13:00:00Z", "1971-01-01T00:00:00Z"] {
        let mut lab = Lab::new();
        lab.started_job("train", 1);
        lab.wait(60);
        merge(lab.records.last_mut().unwrap(), json!({"stageTimestamp": time, "requestReceivedTimestamp": time}));
        lab.wait(20);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lab.log()).unwrap();
        let report = recordings::analyze([file.path()]);
        assert_eq!(gist(&report), [""; 0]);
        for end in ["from", "to"] {
            assert!(report["input"][end].as_str().unwrap().starts_with("2026-01-05T08:0"), "{}", report["input"]);
        }
    }
}

#[test]
fn events_alone_show_eviction_loops_and_suspected_recreations() {
    let from_events = |recording: &str| {
        let mut snapshot: Value = serde_json::from_str(&recordings::unpack(recording, "snapshot.json.zst")).unwrap();
        let items = snapshot["items"].as_array_mut().unwrap();
        items.retain(|item| item["kind"] == "Event");
        // The same Events twice, as from a watch and a list, must count once.
        items.extend(items.clone());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, snapshot.to_string()).unwrap();
        let report = recordings::analyze([file.path()]);
        assert!(blind_to(&report, "owner-finished", "no Workload"));
        gist(&report)
    };
    for version in ["0.14", "0.19"] {
        assert_eq!(from_events(&format!("kueue-{version}-readiness")), ["churn/evicted-repeatedly Job/train"]);
        assert_eq!(from_events(&format!("kueue-{version}-main")), ["churn/recreated? Job/train"]);
    }
}

#[test]
fn pods_under_a_kind_that_is_not_logged_may_be_anyones() {
    let mut lab = Lab::new();
    let run = lab.owner("ml.example.com/v1", "Experiment", "sweep", json!({}));
    let workload = lab.workload(run, 1, json!({}));
    lab.admit(workload);
    let group =
        lab.unlogged(|lab| lab.create(OPERATOR, "other.example.com/v1", "WorkerGroup", "sweep", lab.under(run)));
    lab.running_pod(group, "main");
    lab.wait(3600);
    lab.expect(&[]);
}

#[test]
fn an_operators_new_workload_may_be_for_pods_from_before_the_log() {
    let mut lab = Lab::new();
    let app = lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
    lab.running_pod(app, "main");
    lab.wait(60);
    lab.records.clear();
    lab.running_job("other");
    let workload = lab.bare_workload(OPERATOR, "sparkapplication-etl", 1, lab.under(app));
    lab.admit(workload);
    lab.wait(3600);
    lab.expect(&[]);
}

#[test]
fn a_snapshot_finds_the_owner_of_a_workload_by_its_name() {
    let mut lab = Lab::new();
    let ended = json!({"status": {"currentState": {"currentStateSummary": "ResourceReleased"}}});
    lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
    lab.owner("spark.apache.org/v1", "SparkApplication", "etl-20261", ended);
    for name in ["sparkapplication-etl-20261", "sparkapplication-deleted"] {
        lab.wait(10);
        let workload = lab.bare_workload(OPERATOR, name, 1, json!({}));
        lab.admit(workload);
    }
    lab.wait(130);
    let due =
        ["quota-leak/owner-finished SparkApplication/etl-20261", "quota-leak/owner-gone SparkApplication/deleted"];
    assert_eq!(gist(&lab.analyze(&[lab.snapshot()], "{}")), due);
}

#[test]
fn a_snapshot_dates_a_state_by_the_youngest_object_involved() {
    let mut lab = Lab::new();
    let set = lab.owner("jobset.x-k8s.io/v1alpha2", "JobSet", "llm", json!({}));
    let workload = lab.workload(set, 1, json!({}));
    lab.admit(workload);
    lab.wait(3600);
    lab.create(OPERATOR, "batch/v1", "Job", "llm-workers-0", lab.under(set));
    for (seconds, findings) in [(2, &[][..]), (300, &["quota-leak/no-pods JobSet/llm"])] {
        lab.wait(seconds);
        assert_eq!(gist(&lab.analyze(&[lab.snapshot()], "{}")), findings);
    }
}

#[test]
fn a_leak_is_suspected_while_one_api_server_is_unheard_until_kueues_total_agrees() {
    let mut lab = Lab::new();
    let mut second = lab.records.iter().rfind(|record| record["objectRef"]["name"] == "apiserver-a").unwrap().clone();
    merge(&mut second, json!({"auditID": "b", "objectRef": {"name": "apiserver-b"}}));
    lab.records.push(second);
    let (job, _, pod) = lab.running_job("train");
    lab.complete(job, pod);
    lab.wait(200);
    assert!(blind_to(&lab.expect(&["quota-leak/owner-finished? Job/train"]), "owner-finished", "apiserver-b"));
    total(&mut lab, 1);
    lab.wait(10);
    lab.expect(&["quota-leak/owner-finished Job/train"]);
}
