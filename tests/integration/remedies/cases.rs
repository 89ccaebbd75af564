//! One fault for each shape of action.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::{Case, Effect, Stage};
use crate::{
    detection::lab::{KUEUE_API, gated, kueue_keys, merge},
    support::{
        control_plane::{ADMIN, KUBERNETES, KUEUE},
        eventually,
    },
};

const ELASTIC_GATE: &str = "kueue.x-k8s.io/elastic-job";
const INACTIVE: Option<(&str, &str, &str)> = Some(("workloads", "/spec/active", "false"));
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
        actions: &[
            Effect { destroys: &[], leaves: Some(("workloads", "/metadata/deletionGracePeriodSeconds", "0")) },
            Effect { destroys: &[("workloads", "Workload")], leaves: None },
        ],
    },
    Case {
        namespace: "podless",
        cause: "no-pods",
        stage: |stage| stage.admit(&stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({})), &[]),
        actions: &[
            Effect { destroys: &[], leaves: INACTIVE },
            Effect { destroys: &[], leaves: Some(("workloads", "/spec/active", "true")) },
        ],
    },
    Case {
        namespace: "evicted-job",
        cause: "eviction-stuck",
        stage: |stage| {
            let workload = stage.workload(&stage.job(json!({}), json!({})), json!({}));
            stage.plane.set_status(KUBERNETES, &stage.one("pods"), json!({"phase": "Running"}));
            stage.admit(&workload, &[("Evicted", "Preempted")]);
        },
        actions: &[Effect { destroys: &[("pods", "pods")], leaves: INACTIVE }],
    },
    Case {
        namespace: "evicted-training",
        cause: "eviction-stuck",
        stage: |stage| {
            let owner = stage.training();
            let workload = stage.workload(&owner, json!({}));
            stage.plane.set_status(KUBERNETES, &stage.pod(&owner, json!({})), json!({"phase": "Running"}));
            stage.admit(&workload, &[("Evicted", "Preempted")]);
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
        stage: |stage| {
            let mut metadata = queued();
            metadata["finalizers"] = json!(["ray.io/gcs-ft-redis-cleanup-finalizer"]);
            let cluster = stage.create("ray.io/v1", "RayCluster", "ray", json!({"metadata": metadata, "spec": {}}));
            stage.plane.delete(ADMIN, &cluster);
            let mut metadata = owned_by(&cluster);
            metadata["labels"] = json!({"ray.io/cluster": "ray", "ray.io/node-type": "redis-cleanup"});
            stage.plain_job("ray-redis-cleanup", metadata, json!({"suspend": true}));
        },
        actions: &[Effect { destroys: &[("rayclusters", "RayCluster"), ("jobs", "Job")], leaves: None }],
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
            let flavors =
                json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": "100"}]}]);
            let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]);
            let spec = json!({"namespaceSelector": {}, "queueingStrategy": "BestEffortFIFO", "resourceGroups": groups});
            let everywhere = json!({"namespace": null});
            stage.create(KUEUE_API, "ResourceFlavor", "default", json!({"metadata": everywhere, "spec": {}}));
            stage.create(KUEUE_API, "ClusterQueue", "idle", json!({"metadata": everywhere, "spec": spec}));
            stage.create(KUEUE_API, "LocalQueue", "main", json!({"spec": {"clusterQueue": "idle"}}));
            stage.workload(&stage.job(json!({}), json!({"suspend": true})), json!({}));
        },
        actions: &[Effect { destroys: &[("pods", "pods of Kueue")], leaves: None }],
    },
];

fn queued() -> Value {
    json!({"labels": kueue_keys(&[("queue-name", "main")])})
}

fn pod_spec(restart: &str) -> Value {
    let gpu = json!({"nvidia.com/gpu": "1"});
    json!({"restartPolicy": restart, "containers": [{"name": "main", "image": "trainer", "resources": {"limits": gpu, "requests": gpu}}]})
}

fn owned_by(owner: &Value) -> Value {
    let (api, kind, meta) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    json!({"ownerReferences": [{"apiVersion": api, "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true}]})
}

impl Stage<'_> {
    fn create(&self, api: &str, kind: &str, name: &str, rest: Value) -> Value {
        let mut object =
            json!({"apiVersion": api, "kind": kind, "metadata": {"namespace": self.namespace, "name": name}});
        merge(&mut object, rest);
        self.plane.create(if kind == "Workload" { KUEUE } else { ADMIN }, &object)
    }

    /// Waits for a controller to make an object.
    pub(super) fn one(&self, resource: &str) -> Value {
        eventually(&format!("{resource} in {}", self.namespace), || self.list(resource).pop())
    }

    pub(super) fn plain_job(&self, name: &str, metadata: Value, more: Value) -> Value {
        let mut spec = json!({"backoffLimit": 0, "template": {"spec": pod_spec("Never")}});
        merge(&mut spec, more);
        self.create("batch/v1", "Job", name, json!({"metadata": metadata, "spec": spec}))
    }

    fn job(&self, mut metadata: Value, spec: Value) -> Value {
        merge(&mut metadata, queued());
        self.plain_job("train", metadata, spec)
    }

    /// An owner of a kind that the program does not know.
    fn training(&self) -> Value {
        self.create("example.com/v1", "Training", "train", json!({"metadata": queued(), "spec": {}}))
    }

    fn pod(&self, owner: &Value, mut rest: Value) -> Value {
        merge(&mut rest, json!({"metadata": owned_by(owner), "spec": pod_spec("Never")}));
        self.create("v1", "Pod", "train-0", rest)
    }

    fn workload(&self, owner: &Value, rest: Value) -> Value {
        let pod_sets = json!([{"name": "main", "count": 1, "template": {"spec": pod_spec("Never")}}]);
        let mut workload =
            json!({"metadata": owned_by(owner), "spec": {"active": true, "queueName": "main", "podSets": pod_sets}});
        workload["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
        merge(&mut workload, rest);
        self.create(
            KUEUE_API,
            "Workload",
            &format!("{}-train-1a2b3", owner["kind"].as_str().unwrap().to_lowercase()),
            workload,
        )
    }

    /// `more` are further true conditions, with their reasons.
    fn admit(&self, workload: &Value, more: &[(&str, &str)]) {
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let condition = |(kind, reason): &(&str, &str)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now});
        let conditions: Vec<_> =
            [("QuotaReserved", "QuotaReserved"), ("Admitted", "Admitted")].iter().chain(more).map(condition).collect();
        let assignment = json!({"name": "main", "count": 1, "flavors": {"nvidia.com/gpu": "default"}, "resourceUsage": {"nvidia.com/gpu": "1"}});
        let admission = json!({"clusterQueue": "gpu", "podSetAssignments": [assignment]});
        self.plane.set_status(KUEUE, workload, json!({"admission": admission, "conditions": conditions}));
    }
}
