//! The writes that the recordings show Kueue, a job's controller and the kubelet making.

use std::process::Command;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::support::{
    CANARY,
    control_plane::{ADMIN, ALICE, ControlPlane, KUBERNETES, KUEUE, User, WATCHER},
    eventually,
};

/// An owner with its Workload and its running pod.
pub struct Run {
    pub owner: Value,
    pub workload: Value,
    pub pod: Value,
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn condition(kind: &str, reason: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": now()})
}

fn pod_spec() -> Value {
    let resources = json!({"limits": {"nvidia.com/gpu": "1"}, "requests": {"nvidia.com/gpu": "1"}});
    let env = json!([{"name": "PASSWORD", "value": CANARY}]);
    json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "trainer", "env": env, "resources": resources}]})
}

/// The metadata of an object that `owner` controls.
fn owned_by(owner: &Value, name: &str) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    json!({"namespace": "default", "name": name, "ownerReferences": [reference]})
}

impl Run {
    pub fn job(plane: &ControlPlane, name: &str) -> Self {
        Self::start(plane, "batch/v1", "Job", name)
    }

    pub fn start(plane: &ControlPlane, api_version: &str, kind: &str, name: &str) -> Self {
        let metadata = json!({"namespace": "default", "name": name, "labels": {"kueue.x-k8s.io/queue-name": "main"}});
        let spec = json!({"suspend": true, "template": {"spec": pod_spec()}});
        let owner = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        let owner = plane.create(ALICE, &owner);
        let workload = admit(plane, &owner);
        let owner = plane.patch(KUEUE, &owner, &json!({"spec": {"suspend": false}}));

        let mut metadata = owned_by(&owner, &format!("{name}-0"));
        metadata["labels"] = json!({"kueue.x-k8s.io/podset": "main"});
        metadata["annotations"] = json!({"kueue.x-k8s.io/workload": workload["metadata"]["name"]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()});
        let pod = plane.set_status(KUBERNETES, &plane.create(KUBERNETES, &pod), json!({"phase": "Running"}));
        Self { owner, workload, pod }
    }

    /// The user deletes the Workload; Kueue lets it go, and makes and admits another of the same name.
    pub fn recreate(&mut self, plane: &ControlPlane, deleter: User) {
        plane.delete(deleter, &self.workload);
        plane.patch(KUEUE, &self.workload, &json!({"metadata": {"finalizers": null}}));
        self.workload = admit(plane, &self.owner);
    }

    /// The pod and the owner succeed. The quota leaks until `release`.
    pub fn complete(&self, plane: &ControlPlane) {
        plane.set_status(KUBERNETES, &self.pod, json!({"phase": "Succeeded"}));
        let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| condition(kind, "CompletionsReached"));
        let time = now();
        let status = json!({"conditions": conditions, "succeeded": 1, "startTime": time, "completionTime": time});
        plane.set_status(KUBERNETES, &self.owner, status);
    }

    pub fn release(&self, plane: &ControlPlane) {
        let mut conditions = self.workload["status"]["conditions"].as_array().unwrap().clone();
        conditions.push(condition("Finished", "Succeeded"));
        plane.set_status(KUEUE, &self.workload, json!({"conditions": conditions}));
    }
}

fn admit(plane: &ControlPlane, owner: &Value) -> Value {
    let [kind, name] = [&owner["kind"], &owner["metadata"]["name"]].map(|text| text.as_str().unwrap());
    let mut metadata = owned_by(owner, &format!("{}-{name}-1a2b3", kind.to_lowercase()));
    metadata["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
    metadata["labels"] = json!({"kueue.x-k8s.io/job-uid": owner["metadata"]["uid"]});
    let pod_sets = json!([{"name": "main", "count": 1, "template": {"spec": pod_spec()}}]);
    let workload = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata,
        "spec": {"active": true, "queueName": "main", "podSets": pod_sets},
    });
    let workload = plane.create(KUEUE, &workload);
    let assignment = json!({
        "name": "main", "count": 1, "flavors": {"nvidia.com/gpu": "default"}, "resourceUsage": {"nvidia.com/gpu": "1"},
    });
    let status = json!({
        "admission": {"clusterQueue": "gpu", "podSetAssignments": [assignment]},
        "conditions": [condition("QuotaReserved", "QuotaReserved"), condition("Admitted", "Admitted")],
    });
    plane.set_status(KUEUE, &workload, status)
}

/// Applies the output of `setup rbac` with kubectl, as the manual says to.
pub fn grant_role(plane: &ControlPlane, args: &[&str]) {
    plane.request(
        ADMIN,
        "POST",
        "/api/v1/namespaces",
        Some(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueuewatch"}})),
    );
    std::fs::write(plane.path("rbac.yaml"), super::setup(&[&["rbac"], args].concat())).unwrap();
    let mut kubectl = Command::new("kubectl");
    kubectl.env("KUBECONFIG", plane.kubeconfig(ADMIN)).env("HOME", plane.path("home"));
    let output = kubectl.args(["apply", "-f"]).arg(plane.path("rbac.yaml")).output().expect("kubectl is on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    eventually("the role to take effect", || {
        (plane.request(WATCHER, "GET", "/api/v1/pods", None).0 == 200).then_some(())
    });
}
