//! `churn`.

use serde_json::json;

use super::lab::*;

fn evict_and_readmit(lab: &mut Lab, workload: Obj, reason: &str) {
    lab.evict(workload, reason);
    lab.release(workload);
    lab.admit(workload);
}

#[test]
fn a_waiting_workload_counts_at_its_third_recreation() {
    let mut lab = Lab::new();
    lab.running_job("ahead");
    let job = lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
    let mut workload = lab.workload(job, 8, json!({}));
    for _ in 0..3 {
        lab.expect(&[]);
        lab.wait(60);
        lab.discard(GITOPS, workload);
        workload = lab.workload(job, 8, json!({}));
    }
    let found = &lab.expect(&["churn/recreated Job/train"])["findings"][0];
    assert_eq!((&found["count"], &found["severity"], &found["actor"]), (&json!(3), &json!("critical"), &json!(GITOPS)));
    lab.wait(910);
    lab.expect(&["churn/recreated Job/train recovered"]);
}

#[test]
fn kueue_may_replace_a_workload_once_for_each_edit() {
    let mut lab = Lab::new();
    let (job, mut workload, _) = lab.running_job("train");
    lab.wait(10);
    lab.patch(USER, job, json!({"spec": {"parallelism": 2}}));
    for findings in [&[][..], &["churn/recreated Job/train"]] {
        lab.wait(30);
        lab.discard(KUEUE, workload);
        workload = lab.workload(job, 2, json!({}));
        lab.admit(workload);
        lab.expect(findings);
    }
    let wasted = lab.report()["findings"][0]["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap();
    assert!((wasted - 60.0).abs() < 1.0, "{wasted}");
}

#[test]
fn deleting_a_leaking_workload_is_a_remedy_and_no_recreation() {
    let mut lab = Lab::new();
    let (job, workload) = lab.started_job("train", 1);
    lab.wait(310);
    lab.discard(USER, workload);
    lab.workload(job, 1, json!({}));
    lab.expect(&["quota-leak/no-pods Job/train removed"]);
}

#[test]
fn pruning_the_workload_of_a_deployments_pod_is_a_recreation() {
    let mut lab = Lab::new();
    let (_, replica_set) = lab.deployment("serve", 1);
    let (pod, workload) = lab.served_pod(replica_set);
    lab.delete(GITOPS, workload);
    lab.delete(KUEUE, pod);
    lab.drop_finalizers(workload);
    lab.served_pod(replica_set);
    lab.expect(&["churn/recreated Deployment/serve"]);
}

#[test]
fn five_rounds_of_eviction_in_an_hour_are_churn() {
    for (reason, pause, findings) in [
        ("Preempted", 600, &["churn/evicted-repeatedly Job/train"][..]),
        ("NodeFailures", 60, &["churn/evicted-repeatedly Job/train"]),
        ("Preempted", 1000, &[]),
        ("Preempted", 1, &[]),
        ("AdmissionCheck", 60, &["churn/evicted-repeatedly Job/train"]),
        ("ClusterQueueStopped", 60, &[]),
    ] {
        let mut lab = Lab::new();
        let (_, workload, _) = lab.running_job("train");
        for _ in 0..5 {
            lab.wait(pause);
            evict_and_readmit(&mut lab, workload, reason);
        }
        lab.expect(findings);
    }
}

#[test]
fn a_readiness_loop_counts_however_slow_and_ends_only_when_ready() {
    let mut lab = Lab::new();
    let (_, workload, _) = lab.running_job("train");
    for _ in 0..3 {
        lab.expect(&[]);
        lab.wait(4000);
        evict_and_readmit(&mut lab, workload, "PodsReadyTimeout");
    }
    lab.wait(2000);
    assert_eq!(lab.expect(&["churn/evicted-repeatedly Job/train"])["findings"][0]["count"], 3);
    lab.conditions(KUEUE, workload, &[("PodsReady", true, "Started")], json!({}));
    lab.expect(&["churn/evicted-repeatedly Job/train recovered"]);
}

#[test]
fn a_round_must_take_half_of_a_deployment() {
    for (evicted, findings) in [(2, &[][..]), (3, &["churn/evicted-repeatedly Deployment/serve"])] {
        let mut lab = Lab::new();
        let (_, replica_set) = lab.deployment("serve", 6);
        let workloads = [(); 6].map(|()| lab.served_pod(replica_set).1);
        for _ in 0..5 {
            lab.wait(60);
            workloads[..evicted].iter().for_each(|workload| evict_and_readmit(&mut lab, *workload, "Preempted"));
        }
        lab.expect(findings);
    }
}

#[test]
fn idle_writes_to_an_owner_are_a_storm_and_real_progress_is_not() {
    let storm = |writes: u32, patch: &dyn Fn(u32) -> serde_json::Value| {
        let mut lab = Lab::new();
        let (job, ..) = lab.running_job("train");
        (0..writes).for_each(|turn| lab.patch(KUEUE, job, patch(turn)));
        gist(&lab.report()).len()
    };
    let annotate = |turn: u32| json!({"metadata": {"annotations": {"generation": turn.to_string()}}});
    assert_eq!((storm(119, &annotate), storm(120, &annotate)), (0, 1));
    assert_eq!(storm(150, &|turn| json!({"status": {"active": turn % 3}})), 1);
    assert_eq!(storm(300, &|turn| json!({"status": {"succeeded": turn}})), 0);
}

#[test]
fn refusals_count_only_in_a_row_over_two_minutes_and_from_a_controller() {
    let refused = |actor: &str, pause: i64, code: u16, succeeds: bool| {
        let mut lab = Lab::new();
        let (_, workload, _) = lab.running_job("train");
        for turn in 0..6 {
            lab.refuse(actor, workload, code, "no");
            if succeeds && turn == 2 {
                lab.patch(actor, workload, json!({}));
            }
            lab.wait(pause);
        }
        gist(&lab.report()).len()
    };
    assert_eq!(refused(OPERATOR, 40, 403, false), 1);
    let quiet = [
        refused(OPERATOR, 10, 403, false),
        refused(OPERATOR, 40, 409, false),
        refused(OPERATOR, 40, 403, true),
        refused(USER, 40, 403, false),
    ];
    assert_eq!(quiet, [0; 4]);
}

#[test]
fn a_delete_that_is_logged_after_the_create_that_followed_it_still_counts() {
    let mut lab = Lab::new();
    let (job, workload, _) = lab.running_job("train");
    lab.discard(GITOPS, workload);
    lab.workload(job, 1, json!({}));
    let [.., delete, create] = &mut lab.records[..] else { unreachable!() };
    std::mem::swap(&mut delete["stageTimestamp"], &mut create["stageTimestamp"]);
    assert_eq!(lab.expect(&["churn/recreated Job/train"])["findings"][0]["actor"], GITOPS);
}

#[test]
fn an_operator_that_replaces_its_own_workload_for_no_reason_is_churn() {
    let mut lab = Lab::new();
    let app = lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
    for _ in 0..2 {
        let workload = lab.bare_workload(OPERATOR, "sparkapplication-etl", 1, lab.under(app));
        lab.admit(workload);
        lab.wait(10);
        lab.discard(OPERATOR, workload);
    }
    lab.expect(&["churn/recreated SparkApplication/etl"]);
}
