//! `stuck-gate`, `unadmitted` and `stalled`.

use serde_json::json;

use super::lab::*;

fn elastic_job(lab: &mut Lab, pods: u32) -> Obj {
    let elastic = json!({"metadata": {"annotations": kueue_keys(&[("elastic-job", "true")])}});
    let job = lab.owner("batch/v1", "Job", "sweep", elastic.clone());
    let workload = lab.workload(job, pods, elastic);
    lab.admit(workload);
    job
}

/// `pkg/controller/elasticjobs`: pods are ungated up to the admitted count.
#[test]
fn a_gate_is_stuck_two_minutes_after_the_last_ungate_if_there_is_room() {
    let mut lab = Lab::new();
    let job = elastic_job(&mut lab, 3);
    let pods = [(); 4].map(|()| lab.pod(job, gated("kueue.x-k8s.io/elastic-job")));
    for pod in &pods[..2] {
        lab.wait(100);
        lab.ungate_and_run(*pod);
    }
    lab.expect_after(120, "stuck-gate/not-removed Job/sweep");
    lab.ungate_and_run(pods[2]);
    lab.wait(600);
    lab.expect(&["stuck-gate/not-removed Job/sweep recovered"]);
}

/// `pkg/controller/tas/topology_ungater.go`.
#[test]
fn a_topology_gate_that_stays_is_stuck_and_its_death_is_a_failure() {
    let mut lab = Lab::new();
    let (job, _) = lab.started_job("train", 1);
    let pod = lab.pod(job, gated("kueue.x-k8s.io/topology"));
    lab.expect_after(120, "stuck-gate/not-removed Job/train");
    lab.delete(KUBERNETES, pod);
    lab.expect(&["stuck-gate/not-removed Job/train killed-while-stuck"]);
}

#[test]
fn a_refused_ungate_is_churn_beside_the_stuck_gate() {
    let mut lab = Lab::new();
    let (_, replica_set) = lab.deployment("serve", 1);
    let pod = lab.pod(replica_set, Lab::managed_pod(&[]));
    let workload = lab.workload(pod, 1, json!({}));
    lab.admit(workload);
    for _ in 0..5 {
        lab.refuse(
            KUEUE,
            pod,
            422,
            r#"Pod "serve" is invalid: spec.tolerations: Forbidden: existing toleration can not be modified"#,
        );
        lab.wait(40);
    }
    let report = lab.expect(&["churn/writes-refused Deployment/serve", "stuck-gate/not-removed Deployment/serve"]);
    assert_eq!(report["findings"][0]["related"], json!([report["findings"][1]["id"]]));
}

#[test]
fn a_gated_pod_that_gets_no_workload_is_stuck() {
    let mut lab = Lab::new();
    lab.running_job("other");
    let pod = lab.create(USER, "v1", "Pod", "notebook", Lab::managed_pod(&[]));
    lab.expect_after(120, "stuck-gate/no-workload Pod/notebook");
    lab.delete(USER, pod);
    lab.expect(&["stuck-gate/no-workload Pod/notebook removed"]);
}

#[test]
fn a_gate_copied_into_a_helper_job_is_inherited() {
    let mut lab = Lab::new();
    let cluster = lab.owner("ray.io/v1", "RayCluster", "serve", json!({}));
    let workload = lab.workload(cluster, 1, json!({}));
    lab.admit(workload);
    lab.running_pod(cluster, "main");
    let helper = lab.create(OPERATOR, "batch/v1", "Job", "helper", lab.under(cluster));
    lab.pod(helper, gated("kueue.x-k8s.io/elastic-job"));
    lab.expect_after(120, "stuck-gate/inherited RayCluster/serve");
}

#[test]
fn pods_that_run_on_after_their_workload_is_deleted_are_unadmitted() {
    let mut lab = Lab::new();
    let app = lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
    let workload = lab.bare_workload(OPERATOR, "sparkapplication-etl", 1, lab.under(app));
    lab.admit(workload);
    lab.running_pod(app, "main");
    lab.discard(USER, workload);
    lab.expect_after(120, "unadmitted/no-workload SparkApplication/etl");
}

#[test]
fn a_queued_job_that_never_gets_a_workload_is_stalled() {
    let mut lab = Lab::new();
    lab.running_job("other");
    lab.create(USER, "batch/v1", "Job", "not-kueues", json!({"spec": {"suspend": true}}));
    lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
    lab.expect_after(300, "stalled/suspended Job/train");
}

#[test]
fn a_check_that_stays_pending_is_named() {
    let mut lab = Lab::new();
    let job = lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
    let workload = lab.workload(job, 2, json!({}));
    lab.reserve(workload, "provision");
    let found = lab.expect_after(7200, "stalled/admission-check Job/train");
    assert!(found["summary"].as_str().unwrap().contains("provision"));
}

#[test]
fn a_workload_that_fits_is_stalled_unless_something_makes_the_fit_uncertain() {
    let waits = |prepare: &dyn Fn(&mut Lab, Obj, Obj)| {
        let mut lab = Lab::new();
        let job = lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
        let (workload, queue) = (lab.workload(job, 2, json!({})), lab.named("ClusterQueue", "gpu"));
        prepare(&mut lab, workload, queue);
        lab.wait(320);
        gist(&lab.report())
    };
    assert_eq!(waits(&|_, _, _| {}), ["stalled/admission Job/train"]);
    let silent = |prepare: &dyn Fn(&mut Lab, Obj, Obj)| assert_eq!(waits(prepare), [""; 0]);
    for spec in [json!({"stopPolicy": "Hold"}), json!({"namespaceSelector": {"matchLabels": {"a": "b"}}})] {
        silent(&|lab, _, queue| lab.patch(USER, queue, json!({"spec": spec})));
    }
    let inadmissible =
        |prepare: &dyn Fn(&mut Lab, Obj, Obj)| assert_eq!(waits(prepare), ["stalled/inadmissible Job/train"]);
    let tainted = json!({"spec": {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}});
    inadmissible(&|lab, _, _| lab.patch(USER, lab.named("ResourceFlavor", "default"), tainted.clone()));
    silent(&|lab, _, _| lab.patch(USER, lab.named("LocalQueue", "main"), json!({"spec": {"stopPolicy": "Hold"}})));
    silent(&|lab, workload, _| lab.patch(USER, workload, json!({"spec": {"active": false}})));
    inadmissible(&|lab, workload, _| lab.patch(USER, workload, json!({"spec": {"podSets": [pod_set("main", 9)]}})));
    silent(&|lab, workload, _| lab.conditions(KUEUE, workload, &[("QuotaReserved", false, "Waiting")], json!({})));
    silent(&|lab, workload, _| lab.conditions(KUEUE, workload, &[("Requeued", false, "PodsReadyTimeout")], json!({})));
    silent(&|lab, _, queue| {
        let total = json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "total": "8"}]}]);
        lab.patch(KUEUE, queue, json!({"status": {"flavorsReservation": total}}));
    });
    silent(&|lab, _, queue| {
        lab.patch(USER, queue, json!({"spec": {"cohortName": "all"}}));
        lab.cluster_queue("borrower", json!({"cohortName": "all"}));
        let job = lab.owner("batch/v1", "Job", "borrows", json!({}));
        let workload = lab.workload(job, 16, json!({}));
        let mut status = lab.admission(workload, 16);
        status["admission"]["clusterQueue"] = json!("borrower");
        lab.admit_with(workload, status);
        lab.running_pod(job, "main");
    });
}

#[test]
fn a_kueue_outage_explains_what_it_leaves_undone_until_kueue_has_caught_up() {
    let mut lab = Lab::new();
    let (job, _, pod) = lab.running_job("train");
    lab.kueue_runs = false;
    lab.wait(600);
    lab.expect(&[]);
    lab.complete(job, pod);
    lab.wait(130);
    let report = lab.expect(&["quota-leak/owner-finished Job/train", "stalled/controller Controller/kueue"]);
    let (outage, leak) = (&report["findings"][0], &report["findings"][1]);
    assert_eq!(
        (&leak["explainedBy"], &outage["related"], &outage["namespace"]),
        (&outage["id"], &json!([leak["id"]]), &json!(null))
    );
    lab.kueue_runs = true;
    lab.wait(140);
    let report = lab.expect(&["quota-leak/owner-finished Job/train", "stalled/controller Controller/kueue recovered"]);
    assert_eq!(report["findings"][0]["explainedBy"], json!(null));
}

#[test]
fn an_unknown_kind_may_leave_pods_behind_but_not_start_new_ones() {
    let mut lab = Lab::new();
    let run = lab.owner("ml.example.com/v1", "Experiment", "sweep", json!({}));
    let workload = lab.workload(run, 1, json!({}));
    lab.admit(workload);
    lab.running_pod(run, "main");
    lab.wait(5);
    lab.finish(workload, "Failed");
    lab.expect_healthy(0);
    lab.running_pod(run, "main");
    lab.expect_after(120, "unadmitted/finished-workload Experiment/sweep");
    assert_eq!(gist(&lab.analyze(&[lab.snapshot()], "{}")), ["unadmitted/finished-workload Experiment/sweep"]);
}
