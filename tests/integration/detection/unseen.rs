//! Lost batches and the witnesses against them, holes in the log, and what must not depend on the log's length.

use serde_json::{Value, json};

use super::lab::*;

fn count(lab: &mut Lab, job: Obj, active: u32, ready: u32) {
    let start = lab.get(job)["metadata"]["creationTimestamp"].clone();
    lab.patch(KUBERNETES, job, json!({"status": {"active": active, "ready": ready, "startTime": start}}));
}

fn total(lab: &mut Lab, gpus: u32) {
    let total = json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "total": gpus.to_string()}]}]);
    lab.patch(KUEUE, lab.named("ClusterQueue", "gpu"), json!({"status": {"flavorsReservation": total}}));
}

fn wasted(report: &Value) -> f64 {
    report["findings"][0]["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap_or(0.0)
}

#[test]
fn one_missed_heartbeat_is_a_gap_and_what_rested_on_it_is_retracted_without_waste() {
    let mut lab = Lab::new();
    let (job, _) = lab.started_job("train", 1);
    let pod = lab.unlogged(|lab| {
        lab.wait(10);
        lab.running_pod(job, "main")
    });
    lab.wait(400);
    assert_eq!(wasted(&lab.expect(&["quota-leak/no-pods? Job/train"])), 0.0);
    lab.phase(pod, "Running");
    assert_eq!(wasted(&lab.expect(&["quota-leak/no-pods? Job/train retracted"])), 0.0);
}

#[test]
fn the_owners_count_and_pods_ready_each_speak_against_a_leak_whose_pod_was_lost() {
    for by_kueue in [false, true] {
        let mut lab = Lab::new();
        let (job, workload) = lab.started_job("train", 1);
        lab.unlogged(|lab| lab.running_pod(job, "main"));
        match by_kueue {
            true => lab.conditions(KUEUE, workload, &[("PodsReady", true, "Started")], json!({})),
            false => count(&mut lab, job, 1, 1),
        }
        lab.wait(400);
        lab.expect(&["quota-leak/no-pods? Job/train"]);
    }
}

#[test]
fn a_job_whose_status_is_still_that_of_a_suspended_one_has_lost_a_batch_though_no_heartbeat_is_missing() {
    for (is_lost, expected) in [(true, "quota-leak/no-pods? Job/train"), (false, "quota-leak/no-pods Job/train")] {
        let mut lab = Lab::new();
        let job = lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
        lab.conditions(KUBERNETES, job, &[("Suspended", true, "JobSuspended")], json!({"ready": 0}));
        let workload = lab.workload(job, 1, json!({}));
        lab.admit(workload);
        lab.patch(KUEUE, job, json!({"spec": {"suspend": false}}));
        if is_lost {
            lab.unlogged(|lab| {
                lab.running_pod(job, "main");
                count(lab, job, 1, 1);
            });
        } else {
            count(&mut lab, job, 0, 0);
        }
        lab.wait(400);
        lab.expect(&[expected]);
    }
}

#[test]
fn the_owners_count_after_a_gap_confirms_a_leak_from_its_onset() {
    let mut lab = Lab::new();
    let (job, _) = lab.started_job("train", 1);
    lab.unlogged(|lab| lab.wait(10));
    lab.wait(390);
    lab.expect(&["quota-leak/no-pods? Job/train"]);
    count(&mut lab, job, 0, 0);
    assert!((wasted(&lab.expect(&["quota-leak/no-pods Job/train"])) - 400.0).abs() < 2.0);
}

#[test]
fn a_missed_renewal_of_kueues_lease_is_a_gap_until_the_workload_is_seen_again() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("train");
    lab.complete(job, pod);
    lab.kueue_runs = false;
    lab.wait(10);
    lab.kueue_runs = true;
    lab.wait(200);
    lab.expect(&["quota-leak/owner-finished? Job/train"]);
    lab.patch(OPERATOR, workload, json!({"metadata": {"labels": {"seen": "yes"}}}));
    lab.expect(&["quota-leak/owner-finished Job/train"]);
}

#[test]
fn a_total_that_agrees_only_because_an_admission_was_lost_too_confirms_nothing() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("ends");
    lab.complete(job, pod);
    let next = lab.unlogged(|lab| {
        lab.finish(workload, "Succeeded");
        lab.wait(10);
        lab.started_job("follows", 1).0
    });
    lab.wait(20);
    lab.running_pod(next, "main");
    count(&mut lab, next, 1, 1);
    total(&mut lab, 1);
    lab.wait(200);
    lab.expect(&["quota-leak/owner-finished? Job/ends"]);
}

#[test]
fn a_total_confirms_nothing_after_a_hole_in_which_a_whole_job_may_have_started() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("ends");
    lab.complete(job, pod);
    lab.unlogged(|lab| {
        lab.finish(workload, "Succeeded");
        lab.running_job("follows");
        lab.wait(300);
    });
    lab.wait(20);
    total(&mut lab, 1);
    lab.wait(200);
    lab.expect(&["quota-leak/owner-finished? Job/ends"]);
}

#[test]
fn an_admission_that_was_lost_in_another_queue_does_not_keep_a_total_from_confirming() {
    let mut lab = Lab::new();
    lab.cluster_queue("other", json!({}));
    lab.create(USER, KUEUE_API, "LocalQueue", "other", json!({"spec": {"clusterQueue": "other"}}));
    let (job, _, pod) = lab.running_job("leaks");
    lab.complete(job, pod);
    // Only heartbeats are lost, and none of Kueue's records.
    let before = lab.records.len();
    lab.wait(20);
    let since = lab.records.split_off(before);
    lab.records.extend(since.into_iter().filter(|record| record["objectRef"]["namespace"] != "kube-system"));
    lab.wait(20);
    let labelled = json!({"metadata": {"labels": kueue_keys(&[("queue-name", "other")])}});
    let elsewhere = lab.create(USER, "batch/v1", "Job", "elsewhere", labelled);
    lab.running_pod(elsewhere, "main");
    total(&mut lab, 1);
    lab.wait(200);
    lab.expect(&["quota-leak/owner-finished Job/leaks"]);
}

#[test]
fn a_hole_in_the_log_is_left_out_of_a_leaks_waste() {
    let mut lab = Lab::new();
    lab.started_job("train", 1);
    lab.wait(400);
    lab.unlogged(|lab| lab.wait(36_000));
    lab.wait(100);
    let report = lab.expect(&["quota-leak/no-pods Job/train"]);
    assert!((480.0..=500.0).contains(&wasted(&report)), "{}", wasted(&report));
    assert_eq!(report["findings"][0]["severity"], "warning");
}

#[test]
fn records_from_clocks_that_differ_confirm_nothing_and_say_why() {
    let mut lab = Lab::new();
    let (job, _) = lab.started_job("train", 1);
    count(&mut lab, job, 0, 0);
    let mut early = lab.records.pop().unwrap();
    count(&mut lab, job, 0, 0);
    lab.wait(100);
    let now = lab.records.last().unwrap()["stageTimestamp"].clone();
    merge(&mut early, json!({"stageTimestamp": now}));
    lab.records.push(early);
    lab.wait(400);
    let beats: Vec<_> =
        lab.records.iter().filter(|record| record["objectRef"]["name"] == "apiserver-a").cloned().collect();
    for mut beat in beats {
        beat["objectRef"]["name"] = json!("apiserver-b");
        lab.records.push(beat);
    }
    assert!(lab.expect(&["quota-leak/no-pods? Job/train"])["blindSpots"].to_string().contains("clocks differ"));
}
