//! `quota-leak`.

use serde_json::{Value, json};

use super::lab::*;

#[test]
fn every_owner_kind_ends_in_its_own_way() {
    let condition = |name: &str| json!({"conditions": [{"type": name, "status": "True"}]});
    let spark = |state: &str| json!({"currentState": {"currentStateSummary": state}});
    let kubeflow = ["PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"];
    let mut cases: Vec<(&str, &str, Value, bool)> = vec![
        ("batch/v1", "Job", condition("Failed"), true),
        ("batch/v1", "Job", condition("FailureTarget"), false),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", condition("Completed"), true),
        ("trainer.kubeflow.org/v1alpha1", "TrainJob", condition("Complete"), true),
        ("ray.io/v1", "RayJob", json!({"jobDeploymentStatus": "ValidationFailed"}), true),
        ("ray.io/v1", "RayJob", json!({"jobStatus": "FAILED", "jobDeploymentStatus": "Running"}), false),
        ("ray.io/v1", "RayCluster", condition("Failed"), false),
        ("ray.io/v1", "RayService", condition("Failed"), false),
        ("workload.codeflare.dev/v1beta2", "AppWrapper", json!({"phase": "Failed"}), true),
        (
            "workload.codeflare.dev/v1beta2",
            "AppWrapper",
            json!({"phase": "Failed", "conditions": condition("ResourcesDeployed")["conditions"]}),
            false,
        ),
        (
            "sparkoperator.k8s.io/v1beta2",
            "SparkApplication",
            json!({"applicationState": {"state": "SUBMISSION_FAILED"}}),
            true,
        ),
        ("spark.apache.org/v1", "SparkApplication", spark("ResourceReleased"), true),
        ("spark.apache.org/v1", "SparkApplication", spark("Failed"), false),
        ("spark.apache.org/v1", "SparkCluster", spark("ResourceReleased"), false),
        ("ml.example.com/v1", "Experiment", json!({"phase": "Succeeded"}), true),
        ("ml.example.com/v1", "Experiment", condition("Complete"), true),
        ("ml.example.com/v1", "Experiment", json!({"phase": "Running"}), false),
    ];
    cases.extend(kubeflow.map(|kind| ("kubeflow.org/v1", kind, condition("Succeeded"), true)));
    let (mut lab, mut due) = (Lab::new(), vec![]);
    for (index, (api, kind, status, ends)) in cases.into_iter().enumerate() {
        let owner = lab.owner(api, kind, &format!("n{index}"), json!({}));
        let workload = lab.workload(owner, 1, json!({}));
        lab.admit(workload);
        lab.patch(OPERATOR, owner, json!({"status": status}));
        due.extend(ends.then(|| format!("quota-leak/owner-finished {kind}/n{index}")));
    }
    lab.wait(130);
    due.sort();
    assert_eq!(gist(&lab.report()), due);
}

#[test]
fn the_configuration_adds_owner_kinds_and_changes_times() {
    let mut lab = Lab::new();
    let owner = lab.owner("ml.example.com/v1", "Experiment", "sweep", json!({}));
    let workload = lab.workload(owner, 1, json!({}));
    lab.admit(workload);
    lab.patch(OPERATOR, owner, json!({"status": {"state": "Done"}}));
    lab.wait(40);
    let with = |detection: &str| {
        let kinds =
            "ownerKinds: [{group: ml.example.com, kind: Experiment, ended: [{field: status.state, values: [Done]}]}]";
        gist(&lab.analyze(&[lab.log()], &format!("{kinds}\ndetection: {detection}"))).len()
    };
    assert_eq!(with("{}"), 0);
    assert_eq!(with("{ownerFinished: 30s}"), 1);
    assert_eq!(with("{overrides: [{namespace: 'te*', ownerFinished: 30s}]}"), 1);
    assert_eq!(with("{overrides: [{namespace: other, ownerFinished: 30s}]}"), 0);
    assert_eq!(with("{ownerFinished: 30s, overrides: [{clusterQueue: gpu, ownerFinished: 1h}]}"), 0);
}

#[test]
fn only_the_pod_set_that_does_not_run_is_waste() {
    for never_made in [false, true] {
        let mut lab = Lab::new();
        let job = lab.owner("kubeflow.org/v1", "PyTorchJob", "train", json!({}));
        let workload = lab.workload(job, 0, json!({"spec": {"podSets": [pod_set("master", 1), pod_set("worker", 3)]}}));
        lab.admit(workload);
        lab.running_pod(job, "master");
        let worker = json!({"metadata": {"labels": kueue_keys(&[("podset", "worker")])}});
        let pending = (!never_made).then(|| lab.pod(job, worker));
        let found = lab.expect_after(1200, "quota-leak/pods-not-running PyTorchJob/train");
        assert_eq!(found["held"], json!({"nvidia.com/gpu": 3.0}));
        assert!(!found["remedy"].as_str().unwrap().contains("/workloads/"));
        match pending {
            Some(pod) => lab.phase(pod, "Running"),
            None => _ = lab.running_pod(job, "worker"),
        }
        lab.expect(&["quota-leak/pods-not-running PyTorchJob/train recovered"]);
    }
}

#[test]
fn a_job_that_backs_off_gets_eleven_minutes() {
    let mut lab = Lab::new();
    let (_, _, pod) = lab.running_job("flaky");
    lab.phase(pod, "Failed");
    lab.expect_after(660, "quota-leak/no-pods Job/flaky");

    let mut lab = Lab::new();
    let owner = lab.owner("kubeflow.org/v1", "PyTorchJob", "flaky", json!({}));
    let workload = lab.workload(owner, 1, json!({}));
    lab.admit(workload);
    let pod = lab.running_pod(owner, "main");
    lab.phase(pod, "Failed");
    lab.expect_after(300, "quota-leak/no-pods PyTorchJob/flaky");
}

#[test]
fn pods_that_outstay_their_grace_period_make_an_eviction_stuck() {
    let mut lab = Lab::new();
    let (_, workload, pod) = lab.running_job("train");
    lab.evict(workload, "Preempted");
    lab.delete_within(KUBERNETES, pod, 300);
    lab.expect_after(480, "quota-leak/eviction-stuck Job/train");
}

#[test]
fn a_leak_stays_one_finding_through_a_new_cause_and_a_relapse() {
    let mut lab = Lab::new();
    let (job, workload) = lab.started_job("train", 2);
    let first = lab.expect_after(300, "quota-leak/no-pods Job/train");
    let pod = lab.running_pod(job, "main");
    lab.expect(&["quota-leak/no-pods Job/train recovered"]);
    lab.wait(60);
    lab.phase(pod, "Succeeded");
    lab.wait(310);
    lab.delete(USER, job);
    lab.wait(130);
    let found = &lab.expect(&["quota-leak/owner-gone Job/train"])["findings"][0];
    assert_eq!((&found["id"], &found["count"]), (&first["id"], &json!(2)));
    let wasted = found["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap();
    assert!((wasted - 2.0 * (305.0 + 440.0)).abs() < 2.0, "{wasted}");
    lab.discard(USER, workload);
    lab.expect(&["quota-leak/owner-gone Job/train removed"]);
}

#[test]
fn a_leak_turns_critical_at_eight_gpu_hours() {
    let mut lab = Lab::new();
    lab.started_job("train", 8);
    lab.wait(3590);
    assert_eq!(lab.report()["findings"][0]["severity"], "warning");
    lab.wait(20);
    assert_eq!(lab.report()["findings"][0]["severity"], "critical");
}

#[test]
fn a_leak_is_critical_only_if_freeing_it_lets_a_waiting_workload_fit() {
    let mut lab = Lab::new();
    let (busy, _) = lab.started_job("busy", 6);
    lab.running_pod(busy, "main");
    lab.started_job("leaks", 2);
    for (name, pods, severity, blocked) in [("large", 3, "warning", 1), ("small", 2, "critical", 2)] {
        let job = lab.owner("batch/v1", "Job", name, json!({"spec": {"suspend": true}}));
        lab.workload(job, pods, json!({}));
        lab.wait(310);
        let found = &lab.expect(&["quota-leak/no-pods Job/leaks"])["findings"][0];
        assert_eq!((&found["severity"], found["blocked"].as_array().unwrap().len()), (&json!(severity), blocked));
    }
}

#[test]
fn the_leaked_workloads_of_a_deployment_are_one_finding() {
    let mut lab = Lab::new();
    let (_, replica_set) = lab.deployment("serve", 1);
    for _ in 0..3 {
        let (pod, _) = lab.served_pod(replica_set);
        lab.delete(KUBERNETES, pod);
    }
    lab.served_pod(replica_set);
    let found = lab.expect_after(120, "quota-leak/owner-gone Deployment/serve");
    assert_eq!((&found["held"]["nvidia.com/gpu"], found["workloads"].as_array().unwrap().len()), (&json!(3.0), 3));
    assert_eq!(lab.report()["queues"][0]["leaked"]["nvidia.com/gpu"], 3.0);
}

#[test]
fn a_deleted_workload_that_keeps_its_finalizer_keeps_its_quota() {
    let mut lab = Lab::new();
    let (_, workload, pod) = lab.running_job("train");
    lab.delete(USER, workload);
    lab.wait(600);
    lab.delete(KUBERNETES, pod);
    let found = lab.expect_after(120, "quota-leak/owner-gone Job/train");
    assert!(found["remedy"].as_str().unwrap().contains("resource-in-use"));
}

#[test]
fn the_configuration_adds_accelerators() {
    let mut lab = Lab::new();
    lab.started_job("train", 8);
    lab.wait(3700);
    let log = [lab.log().replace("nvidia.com/gpu", "example.com/npu-2")];
    assert_eq!(lab.analyze(&log, "{}")["findings"][0]["severity"], "warning");
    assert_eq!(lab.analyze(&log, "accelerators: ['example.com/npu-*']")["findings"][0]["severity"], "critical");
}
