//! Healthy behaviour that looks like a fault. Paths are in Kueue's source.

use serde_json::json;

use super::lab::*;

/// `pkg/controller/admissionchecks/multikueue/workload.go`, and `startJob` in `jobframework/reconciler.go`.
#[test]
fn a_multikueue_manager_admits_workloads_whose_pods_run_elsewhere() {
    let mut lab = Lab::new();
    let controller = json!({"metadata": {"namespace": null}, "spec": {"controllerName": "kueue.x-k8s.io/multikueue"}});
    lab.create(USER, KUEUE_API, "AdmissionCheck", "dispatch", controller);
    let managed = json!({"spec": {"suspend": true, "managedBy": "kueue.x-k8s.io/multikueue"}});
    let job = lab.owner("batch/v1", "Job", "train", managed.clone());
    let (_, replica_set) = lab.deployment("serve", 1);
    let pod = lab.pod(replica_set, Lab::managed_pod(&[]));
    for owner in [job, pod] {
        let workload = lab.workload(owner, 1, json!({}));
        lab.reserve(workload, "dispatch");
        lab.admit_with(
            workload,
            json!({"clusterName": "worker-1", "admissionChecks": [{"name": "dispatch", "state": "Ready"}]}),
        );
    }
    lab.patch(KUEUE, job, json!({"spec": {"suspend": false}}));
    let unplaced = lab.owner("batch/v1", "Job", "waits-for-a-worker", managed);
    let workload = lab.workload(unplaced, 1, json!({}));
    lab.reserve(workload, "dispatch");
    lab.expect_healthy(3);
}

/// `cloneForCreate` in `pkg/controller/admissionchecks/multikueue/workload.go`.
#[test]
fn a_multikueue_worker_gets_ownerless_copies_that_the_manager_deletes() {
    let mut lab = Lab::new();
    let copy = json!({"metadata": {"finalizers": null, "labels": kueue_keys(&[("multikueue-origin", "manager")])}});
    for _lost_to_another_worker in 0..4 {
        let workload = lab.bare_workload(OPERATOR, "job-train-1a2b3", 1, copy.clone());
        lab.admit(workload);
        lab.wait(20);
        lab.delete(OPERATOR, workload);
    }
    let workload = lab.bare_workload(OPERATOR, "job-train-1a2b3", 1, copy);
    lab.admit(workload);
    lab.wait(600);
    let prebuilt = kueue_keys(&[("prebuilt-workload-name", "job-train-1a2b3")]);
    let job =
        lab.owner("batch/v1", "Job", "train", json!({"metadata": {"labels": prebuilt}, "spec": {"suspend": true}}));
    lab.patch(KUEUE, workload, lab.under(job));
    lab.patch(KUEUE, job, json!({"spec": {"suspend": false}}));
    lab.running_pod(job, "main");
    lab.expect_healthy(1);
}

/// `pkg/controller/concurrentadmission/controller.go`.
#[test]
fn concurrent_admission_charges_only_the_variant_and_migrates_between_them() {
    let mut lab = Lab::new();
    let job = lab.owner("batch/v1", "Job", "train", json!({"spec": {"suspend": true}}));
    let parent =
        lab.workload(job, 2, json!({"metadata": {"labels": kueue_keys(&[("concurrent-admission-parent", "true")])}}));
    let [spot, reserved, _never_admitted] = ["spot", "reserved", "on-demand"]
        .map(|flavor| lab.bare_workload(KUEUE, &format!("job-train-variant-{flavor}-0a1b2"), 2, lab.under(parent)));
    for (winner, loser) in [(spot, None), (reserved, Some(spot))].into_iter().cycle().take(12) {
        if let Some(loser) = loser {
            lab.evict(loser, "FlavorMigration");
            lab.release(loser);
        }
        lab.admit(winner);
        lab.admit(parent);
        lab.wait(20);
    }
    lab.patch(KUEUE, spot, json!({"spec": {"active": false}}));
    lab.patch(KUEUE, job, json!({"spec": {"suspend": false}}));
    lab.running_pod(job, "main");
    lab.expect_healthy(2);
}

/// `pkg/controller/jobs/leaderworkerset/leaderworkerset_reconciler.go`.
#[test]
fn a_leader_worker_set_has_a_workload_for_each_group_and_surges() {
    let mut lab = Lab::new();
    let set = lab.owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", json!({"spec": {"replicas": 2}}));
    let leaders = lab.create(OPERATOR, "apps/v1", "StatefulSet", "llm", lab.under(set));
    let start_pods = |lab: &mut Lab, group: &str, index: u32| {
        let unlabelled = json!({"metadata": {"annotations": kueue_keys(&[("pod-suspending-parent", "leaderworkerset")])},
            "spec": gated("kueue.x-k8s.io/admission")["spec"]});
        let leader = lab.pod(leaders, unlabelled.clone());
        let workers = lab.create(OPERATOR, "apps/v1", "StatefulSet", &format!("llm-{index}"), lab.under(leader));
        let worker = lab.pod(workers, unlabelled);
        for pod in [leader, worker] {
            lab.patch(KUEUE, pod, Lab::managed_pod(&[("pod-group-name", group), ("pod-group-total-count", "2")]));
            lab.ungate_and_run(pod);
        }
        [leader, workers, worker]
    };
    let start_group = |lab: &mut Lab, index: u32| {
        let name = format!("leaderworkerset-llm-{index}-0c0de");
        let annotations = kueue_keys(&[
            ("is-group-workload", "true"),
            ("job-owner-name", "llm"),
            ("job-owner-gvk", "leaderworkerset.x-k8s.io/v1, Kind=LeaderWorkerSet"),
        ]);
        let meta = json!({"metadata": {"annotations": annotations, "ownerReferences": [lab.reference(set, false)]}});
        let workload = lab.bare_workload(KUEUE, &name, 2, meta);
        lab.admit(workload);
        (workload, start_pods(lab, &name, index))
    };
    let (_, mut first) = start_group(&mut lab, 0);
    start_group(&mut lab, 1);
    for rollout in 0..4 {
        lab.wait(30);
        lab.patch(USER, set, json!({"spec": {"revision": rollout}}));
        let (surge, objects) = start_group(&mut lab, 2);
        first.into_iter().for_each(|object| lab.delete(KUBERNETES, object));
        first = start_pods(&mut lab, "leaderworkerset-llm-0-0c0de", 0);
        lab.wait(30);
        lab.discard(KUEUE, surge);
        objects.into_iter().for_each(|object| lab.delete(KUBERNETES, object));
    }
    lab.expect_healthy(4);
}

/// `validatePodGroupMetadata` in `pkg/controller/jobs/pod/pod_controller.go`.
#[test]
fn an_incomplete_pod_group_waits_gated_with_no_workload() {
    let mut lab = Lab::new();
    lab.running_job("other");
    let member = Lab::managed_pod(&[("pod-group-name", "ranks"), ("pod-group-total-count", "3")]);
    lab.create(USER, "v1", "Pod", "rank-0", member.clone());
    lab.create(USER, "v1", "Pod", "rank-1", member.clone());
    lab.expect_healthy(1);
    lab.create(USER, "v1", "Pod", "rank-2", member);
    lab.expect_after(120, "stuck-gate/no-workload Pod/ranks");
}

/// `totalRequestsFromAdmission` in `pkg/workload/workload.go`.
#[test]
fn partial_admission_runs_and_charges_fewer_pods() {
    let mut lab = Lab::new();
    let job = lab.owner("batch/v1", "Job", "sweep", json!({"spec": {"suspend": true, "parallelism": 20}}));
    let workload = lab.workload(job, 20, json!({}));
    lab.admit_with(workload, lab.admission(workload, 3));
    lab.patch(KUEUE, job, json!({"spec": {"suspend": false, "parallelism": 3}}));
    (0..3).for_each(|_| _ = lab.running_pod(job, "main"));
    lab.expect_healthy(3);
}

/// `pkg/controller/core/workload_controller.go`, and `handleWorkloadAfterDeactivatedPolicy` in the job framework.
#[test]
fn retention_deletes_finished_workloads_and_deactivated_owners() {
    let mut lab = Lab::new();
    for _submitted_again in 0..4 {
        let (job, workload, pod) = lab.running_job("done");
        lab.complete(job, pod);
        lab.finish(workload, "Succeeded");
        lab.wait(30);
        lab.delete(KUEUE, workload);
        lab.delete(USER, job);

        let (job, workload, pod) = lab.running_job("too-slow");
        lab.patch(KUEUE, workload, json!({"spec": {"active": false}}));
        lab.evict(workload, "DeactivatedDueToMaximumExecutionTimeExceeded");
        lab.patch(KUEUE, job, json!({"spec": {"suspend": true}}));
        lab.delete(KUBERNETES, pod);
        lab.release(workload);
        lab.wait(30);
        lab.delete(KUEUE, job);
        lab.discard(COLLECTOR, workload);
    }
    let (job, workload, pod) = lab.running_job("kept");
    lab.complete(job, pod);
    lab.finish(workload, "Succeeded");
    lab.delete(KUEUE, workload);
    lab.expect_healthy(0);
}

/// `ensureOneWorkload` in `pkg/controller/jobframework/reconciler.go`.
#[test]
fn a_prebuilt_workload_waits_for_its_owner() {
    let mut lab = Lab::new();
    for name in ["reservation", "job-later-0abc1"] {
        let workload = lab.bare_workload(USER, name, 2, json!({}));
        lab.admit(workload);
    }
    lab.expect_healthy(4);
}

#[test]
fn evicted_pods_may_take_their_whole_grace_period() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("train");
    lab.evict(workload, "Preempted");
    lab.patch(KUEUE, job, json!({"spec": {"suspend": true}}));
    lab.delete_within(KUBERNETES, pod, 900);
    lab.wait(890);
    lab.delete(KUBERNETES, pod);
    lab.wait(5);
    lab.release(workload);
    lab.delete(USER, job);
    lab.discard(COLLECTOR, workload);
    lab.expect_healthy(0);
}

#[test]
fn a_gate_that_is_not_kueues_is_not_our_business() {
    let mut lab = Lab::new();
    let (job, _) = lab.started_job("train", 1);
    lab.pod(job, gated("example.com/approval"));
    lab.expect_healthy(1);
}

#[test]
fn a_pod_set_may_scale_to_zero_or_have_done_its_work() {
    let mut lab = Lab::new();
    let pod_sets = json!({"spec": {"podSets": [pod_set("head", 1), pod_set("workers", 2)]}});
    let autoscaled = lab.owner("ray.io/v1", "RayCluster", "idle", json!({"spec": {"enableInTreeAutoscaling": true}}));
    let staged = lab.owner("jobset.x-k8s.io/v1alpha2", "JobSet", "staged", json!({}));
    for owner in [autoscaled, staged] {
        let workload = lab.workload(owner, 0, pod_sets.clone());
        lab.admit(workload);
        lab.running_pod(owner, "head");
    }
    let done = lab.running_pod(staged, "workers");
    lab.phase(done, "Succeeded");
    lab.delete(KUBERNETES, done);
    lab.expect_healthy(6);
}

#[test]
fn pods_are_traced_through_kinds_that_nobody_has_heard_of() {
    let mut lab = Lab::new();
    let run = lab.owner("ml.example.com/v1", "Experiment", "sweep", json!({}));
    let trial = lab.create(OPERATOR, "ml.example.com/v1", "Trial", "sweep-1", lab.under(run));
    let job = lab.create(OPERATOR, "batch/v1", "Job", "sweep-1", lab.under(trial));
    lab.running_pod(job, "main");
    let workload = lab.workload(run, 1, json!({}));
    lab.admit(workload);
    lab.expect_healthy(1);
}

/// In Kueue 0.14 only pods own a StatefulSet's Workload (`pkg/controller/jobs/statefulset`).
#[test]
fn a_workload_may_go_with_the_only_pod_of_a_stateful_set() {
    let mut lab = Lab::new();
    let set = lab.owner("apps/v1", "StatefulSet", "db", json!({"spec": {"replicas": 1}}));
    let member = Lab::managed_pod(&[("pod-group-name", "statefulset-db-ae577"), ("pod-group-total-count", "1")]);
    let mut pod = lab.pod(set, member.clone());
    for drained in [true, true, false] {
        let meta = json!({"metadata": {"annotations": kueue_keys(&[("is-group-workload", "true")]), "ownerReferences": [lab.reference(pod, false)]}});
        let workload = lab.bare_workload(KUEUE, "statefulset-db-ae577", 1, meta);
        lab.admit(workload);
        lab.ungate_and_run(pod);
        lab.wait(60);
        if drained {
            lab.delete(USER, pod);
            pod = lab.pod(set, member.clone());
            lab.discard(COLLECTOR, workload);
        }
    }
    lab.expect_healthy(1);
}

#[test]
fn a_job_that_its_user_suspends_may_lose_its_workload() {
    let mut lab = Lab::new();
    let app = lab.owner("spark.apache.org/v1", "SparkApplication", "etl", json!({}));
    for _ in 0..4 {
        let workload = lab.bare_workload(OPERATOR, "sparkapplication-etl", 1, lab.under(app));
        lab.admit(workload);
        let driver = lab.running_pod(app, "main");
        lab.wait(30);
        lab.patch(USER, app, json!({"spec": {"suspend": true}}));
        lab.discard(OPERATOR, workload);
        lab.delete(OPERATOR, driver);
        lab.wait(30);
        lab.patch(USER, app, json!({"spec": {"suspend": false}}));
    }
    lab.expect_healthy(0);
}

#[test]
fn kubernetes_has_workloads_of_its_own() {
    let mut lab = Lab::new();
    let (job, ..) = lab.running_job("train");
    for _ in 0..4 {
        let gang = lab.create(KUBERNETES, "scheduling.k8s.io/v1alpha1", "Workload", "job-train-00000", lab.under(job));
        lab.delete(GITOPS, gang);
    }
    lab.expect_healthy(1);
}

/// `Stop` and `IsActive` in `pkg/controller/jobs/pod/pod_controller.go`.
#[test]
fn a_gated_replacement_does_not_make_a_slow_eviction_stuck() {
    let mut lab = Lab::new();
    let (job, workload, pod) = lab.running_job("train");
    lab.evict(workload, "Preempted");
    lab.delete_within(KUBERNETES, pod, 600);
    lab.pod(job, gated("kueue.x-k8s.io/topology"));
    lab.wait(590);
    lab.expect(&[]);
}

#[test]
fn an_operator_may_restart_after_a_failure_and_pause_for_its_user() {
    let mut lab = Lab::new();
    let run = lab.owner("ml.example.com/v1", "Experiment", "sweep", json!({}));
    let job = lab.create(OPERATOR, "batch/v1", "Job", "sweep", lab.under(run));
    for fails in [true, true, true, false] {
        let workload = lab.bare_workload(OPERATOR, "experiment-sweep", 2, lab.under(run));
        lab.admit(workload);
        let pods = [(); 2].map(|()| lab.running_pod(job, "main"));
        lab.wait(30);
        if fails {
            lab.phase(pods[0], "Failed");
        } else {
            lab.patch(USER, run, json!({"spec": {"suspend": true}}));
            lab.patch(OPERATOR, job, json!({"spec": {"suspend": true}}));
        }
        lab.discard(OPERATOR, workload);
        pods.into_iter().for_each(|pod| lab.delete(OPERATOR, pod));
    }
    lab.expect_healthy(0);
}
