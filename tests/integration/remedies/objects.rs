//! The objects that the faults are made of.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::Stage;
use crate::{
    detection::lab::{KUEUE_API, kueue_keys, merge},
    support::{
        control_plane::{ADMIN, KUEUE},
        eventually,
    },
};

pub(super) fn queued() -> Value {
    json!({"labels": kueue_keys(&[("queue-name", "main")])})
}

pub(super) fn pod_spec(restart: &str) -> Value {
    let gpu = json!({"nvidia.com/gpu": "1"});
    json!({"restartPolicy": restart, "containers": [{"name": "main", "image": "trainer", "resources": {"limits": gpu, "requests": gpu}}]})
}

pub(super) fn owned_by(owner: &Value) -> Value {
    let (api, kind, meta) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    json!({"ownerReferences": [{"apiVersion": api, "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true}]})
}

impl Stage<'_> {
    pub(super) fn create(&self, api: &str, kind: &str, name: &str, rest: Value) -> Value {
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

    pub(super) fn job(&self, mut metadata: Value, spec: Value) -> Value {
        merge(&mut metadata, queued());
        self.plain_job("train", metadata, spec)
    }

    /// An owner of a kind that the program does not know.
    pub(super) fn training(&self) -> Value {
        self.create("example.com/v1", "Training", "train", json!({"metadata": queued(), "spec": {}}))
    }

    pub(super) fn pod(&self, owner: &Value, mut rest: Value) -> Value {
        merge(&mut rest, json!({"metadata": owned_by(owner), "spec": pod_spec("Never")}));
        self.create("v1", "Pod", "train-0", rest)
    }

    pub(super) fn workload(&self, owner: &Value, rest: Value) -> Value {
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

    /// A plain group of one pod, which it gives.
    pub(super) fn admitted_group(&self) -> Value {
        let labels = kueue_keys(&[("managed", "true"), ("queue-name", "main"), ("pod-group-name", "pod-train-1a2b3")]);
        let metadata = json!({"labels": labels, "annotations": kueue_keys(&[("pod-group-total-count", "1")])});
        let pod = self.create("v1", "Pod", "train-0", json!({"metadata": metadata, "spec": pod_spec("Never")}));
        let mut metadata = owned_by(&pod);
        metadata["ownerReferences"][0]["controller"] = json!(false);
        metadata["annotations"] = kueue_keys(&[("is-group-workload", "true")]);
        self.admit(&self.workload(&pod, json!({"metadata": metadata})), &[]);
        pod
    }

    /// Kueue deactivates the owner's Workload after too many timeouts.
    pub(super) fn give_up(&self, owner: &Value) {
        let workload = self.workload(owner, json!({"metadata": {"finalizers": null}}));
        self.admit(&workload, &[]);
        self.admit(&workload, &[condition("Evicted", "PodsReadyTimeout")]);
        self.admit(&workload, &[condition("DeactivationTarget", "RequeuingLimitExceeded")]);
        self.plane.patch(KUEUE, &workload, &json!({"spec": {"active": false}}));
    }

    /// Its clean-up Job is suspended.
    pub(super) fn deleted_ray_cluster(&self, finalizers: &[&str]) {
        let mut metadata = queued();
        metadata["finalizers"] = json!(finalizers);
        let cluster = self.create("ray.io/v1", "RayCluster", "ray", json!({"metadata": metadata, "spec": {}}));
        self.plane.delete(ADMIN, &cluster);
        let mut metadata = owned_by(&cluster);
        metadata["labels"] = json!({"ray.io/cluster": "ray", "ray.io/node-type": "redis-cleanup"});
        self.plain_job("ray-redis-cleanup", metadata, json!({"suspend": true}));
    }

    /// Makes one of Kueue's objects that have no namespace, unless it is there already.
    pub(super) fn define(&self, kind: &str, name: &str, spec: Value) {
        let object = json!({"apiVersion": KUEUE_API, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let path = format!("/apis/{KUEUE_API}/{}s", kind.to_lowercase());
        let (status, reply) = self.plane.request(ADMIN, "POST", &path, Some(&object));
        assert!([201, 409].contains(&status), "{reply}");
    }

    /// Makes a ClusterQueue that is named after the namespace, and the LocalQueue `main`.
    pub(super) fn queue(&self, gpus: u32, strategy: &str) {
        let quota = json!({"name": "nvidia.com/gpu", "nominalQuota": gpus.to_string()});
        let flavors = json!([{"name": "default", "resources": [quota]}]);
        let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]);
        let spec = json!({"namespaceSelector": {}, "queueingStrategy": strategy, "resourceGroups": groups});
        self.define("ResourceFlavor", "default", json!({}));
        self.define("ClusterQueue", self.namespace, spec);
        self.create(KUEUE_API, "LocalQueue", "main", json!({"spec": {"clusterQueue": self.namespace}}));
    }

    /// `more` are further true conditions.
    pub(super) fn admit(&self, workload: &Value, more: &[Value]) {
        let mut conditions = vec![condition("QuotaReserved", "QuotaReserved"), condition("Admitted", "Admitted")];
        conditions.extend_from_slice(more);
        self.reserve(workload, json!({"conditions": conditions}));
    }

    pub(super) fn reserve(&self, workload: &Value, mut status: Value) {
        let count = &workload["spec"]["podSets"][0]["count"];
        let (flavors, usage) = (json!({"nvidia.com/gpu": "default"}), json!({"nvidia.com/gpu": count.to_string()}));
        let assignment = json!({"name": "main", "count": count, "flavors": flavors, "resourceUsage": usage});
        status["admission"] = json!({"clusterQueue": "gpu", "podSetAssignments": [assignment]});
        self.plane.set_status(KUEUE, workload, status);
    }
}

pub(super) fn condition(kind: &str, reason: &str) -> Value {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
    json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now})
}
