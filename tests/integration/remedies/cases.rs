//! One fault for each remedy that changes something.

use serde_json::json;

use super::{
    Case, Effect,
    objects::{condition, pod_spec, queued},
};
use crate::{
    detection::lab::{KUEUE_API, gated, kueue_keys},
    support::{
        control_plane::{ADMIN, KUBERNETES, KUEUE},
        eventually,
    },
};

const ELASTIC_GATE: &str = "kueue.x-k8s.io/elastic-job";
const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";
const INACTIVE: Option<(&str, &str, &str)> = Some(("workloads", "/spec/active", "false"));
const DEACTIVATES: Effect = Effect { destroys: &[], leaves: INACTIVE };
const REACTIVATES: Effect = Effect { destroys: &[], leaves: Some(("workloads", "/spec/active", "true")) };
const DELETES: &[Effect] = &[
    Effect { destroys: &[], leaves: Some(("workloads", "/metadata/deletionGracePeriodSeconds", "0")) },
    Effect { destroys: &[("workloads", "Workload")], leaves: None },
];
const UNGATES: &[Effect] = &[Effect { destroys: &[], leaves: Some(("pods", "/spec/schedulingGates", "null")) }];

pub(super) const ALL: &[Case] = &[
    Case {
        namespace: "ended",
        cause: "owner-finished",
        stage: |stage| {
            let owner = stage.training();
            stage.admit(&stage.workload(&owner, json!({})), &[]);
            stage.plane.set_status(KUBERNETES, &stage.pod(&owner, json!({})), json!({"phase": "Succeeded"}));
            stage.plane.set_status(ADMIN, &owner, json!({"phase": "Succeeded"}));
        },
        actions: DELETES,
    },
    Case {
        namespace: "podless",
        cause: "no-pods",
        stage: |stage| stage.admit(&stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({})), &[]),
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "evicted-job",
        cause: "eviction-stuck",
        stage: |stage| {
            let workload = stage.workload(&stage.job(json!({}), json!({})), json!({}));
            stage.plane.set_status(KUBERNETES, &stage.one("pods"), json!({"phase": "Running"}));
            stage.admit(&workload, &[condition("Evicted", "Preempted")]);
        },
        actions: &[Effect { destroys: &[("pods", "pods")], leaves: INACTIVE }],
    },
    Case {
        namespace: "evicted-idle",
        cause: "eviction-stuck",
        stage: |stage| {
            let workload = stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
            stage.admit(&workload, &[condition("Evicted", "Preempted")]);
        },
        actions: DELETES,
    },
    Case {
        namespace: "evicted-prebuilt",
        cause: "eviction-stuck",
        stage: |stage| {
            let labels = json!({"labels": kueue_keys(&[("prebuilt-workload-name", "job-train-1a2b3")])});
            let workload = stage.workload(&stage.job(labels, json!({"suspend": true})), json!({}));
            stage.admit(&workload, &[condition("Evicted", "Preempted")]);
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "pending-group",
        cause: "pods-not-running",
        stage: |stage| drop(stage.admitted_group()),
        actions: &[DEACTIVATES],
    },
    Case {
        namespace: "failed-group",
        cause: "no-pods",
        stage: |stage| drop(stage.plane.set_status(KUBERNETES, &stage.admitted_group(), json!({"phase": "Failed"}))),
        actions: DELETES,
    },
    Case {
        namespace: "kept-by-kueue",
        cause: "finalizer",
        stage: |stage| stage.plane.delete(ADMIN, &stage.workload(&stage.training(), json!({}))),
        actions: &[Effect { destroys: &[("workloads", "Workload")], leaves: None }],
    },
    Case {
        namespace: "given-up-training",
        cause: "evicted-repeatedly",
        stage: |stage| stage.give_up(&stage.training()),
        actions: &[REACTIVATES],
    },
    Case {
        namespace: "clean-up-second",
        cause: "suspended",
        stage: |stage| stage.deleted_ray_cluster(&["example.com/keep", REDIS_FINALIZER]),
        actions: &[Effect {
            destroys: &[],
            leaves: Some(("rayclusters", "/metadata/finalizers", r#"["example.com/keep"]"#)),
        }],
    },
    Case {
        namespace: "evicted-training",
        cause: "eviction-stuck",
        stage: |stage| {
            let owner = stage.training();
            let workload = stage.workload(&owner, json!({}));
            stage.plane.set_status(KUBERNETES, &stage.pod(&owner, json!({})), json!({"phase": "Running"}));
            stage.admit(&workload, &[condition("Evicted", "Preempted")]);
        },
        actions: &[Effect { destroys: &[("trainings", "job"), ("pods", "pods")], leaves: INACTIVE }],
    },
    Case {
        namespace: "pending-pod",
        cause: "pods-not-running",
        stage: |stage| {
            let labels = kueue_keys(&[("managed", "true"), ("queue-name", "main")]);
            let pod =
                stage.create("v1", "Pod", "train", json!({"metadata": {"labels": labels}, "spec": pod_spec("Never")}));
            stage.admit(&stage.workload(&pod, json!({"metadata": {"finalizers": null}})), &[]);
        },
        actions: &[Effect { destroys: &[("pods", "pod"), ("workloads", "Workload")], leaves: None }],
    },
    Case {
        namespace: "pending-server",
        cause: "pods-not-running",
        stage: |stage| {
            let mut labels = kueue_keys(&[("managed", "true"), ("pod-group-name", "statefulset-train-1a2b3")]);
            labels["app"] = json!("train");
            let annotations = kueue_keys(&[("pod-group-total-count", "1"), ("workload", "statefulset-train-1a2b3")]);
            let template =
                json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod_spec("Always")});
            let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "train"}}, "template": template});
            let owner = stage.create("apps/v1", "StatefulSet", "train", json!({"metadata": queued(), "spec": spec}));
            let annotations = kueue_keys(&[
                ("is-group-workload", "true"),
                ("job-owner-gvk", "apps/v1, Kind=StatefulSet"),
                ("job-owner-name", "train"),
            ]);
            stage.admit(&stage.workload(&owner, json!({"metadata": {"annotations": annotations}})), &[]);
            stage.one("pods");
        },
        actions: &[Effect { destroys: &[("pods", "pods")], leaves: Some(("statefulsets", "/spec/replicas", "0")) }],
    },
    Case {
        namespace: "copied-gate",
        cause: "inherited",
        stage: |stage| {
            stage.plain_job("train", json!({}), json!({"template": gated(ELASTIC_GATE)}));
            stage.one("pods");
        },
        actions: UNGATES,
    },
    Case {
        namespace: "forgotten-gate",
        cause: "not-removed",
        stage: |stage| {
            let elastic = json!({"annotations": kueue_keys(&[("elastic-job", "true")])});
            let job = stage.job(elastic.clone(), json!({"template": gated(ELASTIC_GATE)}));
            stage.admit(&stage.workload(&job, json!({"metadata": elastic})), &[]);
            stage.one("pods");
        },
        actions: UNGATES,
    },
    Case {
        namespace: "kept",
        cause: "finalizer",
        stage: |stage| {
            let workload =
                stage.workload(&stage.training(), json!({"metadata": {"finalizers": ["example.com/archive"]}}));
            stage.plane.delete(ADMIN, &workload);
        },
        actions: &[Effect { destroys: &[("workloads", "Workload")], leaves: None }],
    },
    Case {
        namespace: "suspended",
        cause: "suspended",
        stage: |stage| drop(stage.job(json!({}), json!({"suspend": true}))),
        actions: &[Effect { destroys: &[("jobs", "Job")], leaves: None }],
    },
    Case {
        namespace: "clean-up",
        cause: "suspended",
        stage: |stage| stage.deleted_ray_cluster(&[REDIS_FINALIZER]),
        actions: &[Effect { destroys: &[("rayclusters", "RayCluster"), ("jobs", "Job")], leaves: None }],
    },
    Case {
        namespace: "gone",
        cause: "owner-gone",
        stage: |stage| {
            let owner = stage.create(
                "example.com/v1",
                "Training",
                "train",
                json!({"metadata": {"finalizers": ["example.com/keep"]}}),
            );
            stage.admit(&stage.workload(&owner, json!({})), &[]);
            stage.plane.delete(ADMIN, &owner);
        },
        actions: DELETES,
    },
    Case {
        namespace: "finished-too-soon",
        cause: "suspended",
        stage: |stage| {
            let job = stage.job(json!({}), json!({"suspend": true}));
            let workload = stage.workload(&job, json!({"metadata": {"finalizers": null}}));
            stage.plane.set_status(KUEUE, &workload, json!({"conditions": [condition("Finished", "OwnerNotFound")]}));
        },
        actions: &[Effect { destroys: &[("workloads", "Workload")], leaves: Some(("jobs", "/spec/suspend", "true")) }],
    },
    Case {
        namespace: "half",
        cause: "partly-running",
        stage: |stage| {
            let job = stage.job(json!({}), json!({"parallelism": 2}));
            let pod_sets = json!([{"name": "main", "count": 2, "template": {"spec": pod_spec("Never")}}]);
            stage.admit(&stage.workload(&job, json!({"spec": {"podSets": pod_sets}})), &[]);
            eventually("both pods", || (stage.list("pods").len() == 2).then_some(()));
            stage.plane.set_status(KUBERNETES, &stage.one("pods"), json!({"phase": "Running"}));
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "failing",
        cause: "restarted-repeatedly",
        stage: |stage| {
            stage.admit(&stage.workload(&stage.job(json!({}), json!({"backoffLimit": 6})), json!({})), &[]);
            stage.plane.set_status(KUBERNETES, &stage.one("pods"), json!({"phase": "Failed"}));
            eventually("a replacement pod", || (stage.list("pods").len() == 2).then_some(()));
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "never-ready",
        cause: "evicted-repeatedly",
        stage: |stage| {
            let workload = stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
            stage.admit(&workload, &[]);
            stage.admit(&workload, &[condition("Evicted", "PodsReadyTimeout")]);
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "given-up",
        cause: "evicted-repeatedly",
        stage: |stage| stage.give_up(&stage.job(json!({}), json!({"suspend": true}))),
        actions: &[Effect { destroys: &[("workloads", "Workload")], leaves: Some(("jobs", "/spec/suspend", "true")) }],
    },
    Case {
        namespace: "unchecked",
        cause: "admission-check",
        stage: |stage| {
            stage.define("AdmissionCheck", "nodes", json!({"controllerName": "example.com/nodes"}));
            let workload = stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
            let (checks, reserved) =
                (json!([{"name": "nodes", "state": "Pending"}]), condition("QuotaReserved", "QuotaReserved"));
            stage.reserve(&workload, json!({"admissionChecks": checks, "conditions": [reserved]}));
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "too-big",
        cause: "inadmissible",
        stage: |stage| {
            stage.queue(0, "StrictFIFO");
            stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
        },
        actions: &[DEACTIVATES, REACTIVATES],
    },
    Case {
        namespace: "starved",
        cause: "starved",
        stage: |stage| {
            stage.create(KUEUE_API, "LocalQueue", "low", json!({"spec": {"clusterQueue": "gpu"}}));
            let victim = stage.workload(&stage.training(), json!({"spec": {"queueName": "low"}}));
            stage.admit(&victim, &[]);
            let preemptor = stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
            let mut conditions = [condition("Evicted", "Preempted"), condition("Preempted", "InClusterQueue")];
            for condition in &mut conditions {
                let uid = preemptor["metadata"]["uid"].as_str().unwrap();
                condition["message"] = json!(format!(
                    "Preempted to accommodate a workload (UID: {uid}, JobUID: UNKNOWN) due to prioritization in the ClusterQueue"
                ));
            }
            stage.admit(&victim, &conditions);
        },
        actions: &[
            Effect { destroys: &[], leaves: Some(("localqueues", "/spec/stopPolicy", r#""Hold""#)) },
            Effect { destroys: &[], leaves: Some(("localqueues", "/spec/stopPolicy", r#""None""#)) },
            DEACTIVATES,
            REACTIVATES,
        ],
    },
    Case {
        namespace: "kueue-system",
        cause: "admission",
        stage: |stage| {
            let template = json!({"metadata": {"labels": {"app": "kueue"}}, "spec": pod_spec("Always")});
            let strategy = json!({"type": "Recreate"});
            let spec =
                json!({"selector": {"matchLabels": {"app": "kueue"}}, "strategy": strategy, "template": template});
            stage.create("apps/v1", "Deployment", "kueue-controller-manager", json!({"spec": spec}));
            stage.one("pods");
            stage.queue(100, "BestEffortFIFO");
            stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
        },
        actions: &[Effect { destroys: &[("pods", "pods of Kueue")], leaves: None }],
    },
];
