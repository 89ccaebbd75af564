//! Writes the audit records of a few Jobs that leak or churn, at a chosen time.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{CANARY, control_plane::KUEUE, daemon::Daemon};

pub struct Audit {
    clock: DateTime<Utc>,
    version: u64,
    lines: Vec<String>,
}

impl Audit {
    pub fn starting(minutes_ago: i64) -> Self {
        let mut audit = Self { clock: Utc::now() - TimeDelta::minutes(minutes_ago), version: 0, lines: vec![] };
        audit.heartbeat();
        audit
    }

    /// Gives the records that were written since the last call.
    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.lines)
    }

    pub fn post(&mut self, daemon: &Daemon) {
        daemon.post_lines("/audit", &self.take());
    }

    /// Lets time pass, with Kueue alive.
    pub fn pass(&mut self, seconds: i64) -> &mut Self {
        for _ in 0..seconds / 10 {
            self.clock += TimeDelta::seconds(10);
            self.heartbeat();
        }
        self
    }

    /// A Job that ends and keeps its quota. It fires after two minutes, and is critical past 8 GPU-hours.
    pub fn leak(&mut self, name: &str, gpus: u32) -> &mut Self {
        self.write("dev", "create", self.job(name));
        self.admit(name, 0, gpus);
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": self.metadata(name, "pod", Some(name)),
            "spec": {"nodeName": "node"}, "status": {"phase": "Running"},
        });
        self.write("system:serviceaccount:kube-system:job-controller", "create", pod.clone());
        pod["status"]["phase"] = json!("Succeeded");
        self.write("system:node:node", "update", pod);
        let mut job = self.job(name);
        job["status"] = json!({"conditions": [self.condition("Complete")]});
        self.write("system:serviceaccount:kube-system:job-controller", "update", job)
    }

    /// Ends the leak.
    pub fn free(&mut self, name: &str) -> &mut Self {
        self.write("admin", "delete", self.workload(name, 0, 1))
    }

    /// A Job whose admitted Workload the user deletes, and Kueue makes again.
    pub fn churn(&mut self, name: &str, user: &str) -> &mut Self {
        self.write("dev", "create", self.job(name));
        self.admit(name, 0, 1);
        self.write(user, "delete", self.workload(name, 0, 1));
        self.admit(name, 1, 1)
    }

    fn admit(&mut self, name: &str, attempt: u32, gpus: u32) -> &mut Self {
        let mut workload = self.workload(name, attempt, gpus);
        self.write(KUEUE.name, "create", workload.clone());
        let usage = json!({"nvidia.com/gpu": gpus.to_string()});
        workload["status"] = json!({
            "conditions": [self.condition("QuotaReserved"), self.condition("Admitted")],
            "admission": {"clusterQueue": "gpu", "podSetAssignments": [
                {"name": "main", "count": 1, "flavors": {"nvidia.com/gpu": "default"}, "resourceUsage": usage},
            ]},
        });
        self.write(KUEUE.name, "update", workload)
    }

    fn job(&self, name: &str) -> Value {
        let mut metadata = self.metadata(name, "job", None);
        metadata["labels"] = json!({"kueue.x-k8s.io/queue-name": "main"});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": false}})
    }

    fn workload(&self, name: &str, attempt: u32, gpus: u32) -> Value {
        let mut metadata = self.metadata(name, &format!("workload-{attempt}"), Some(name));
        metadata["name"] = json!(format!("job-{name}-abcde"));
        let container = json!({
            "name": "main", "env": [{"name": "PASSWORD", "value": CANARY}],
            "resources": {"requests": {"nvidia.com/gpu": gpus.to_string()}},
        });
        let sets = json!([{"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}]);
        json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata,
            "spec": {"active": true, "queueName": "main", "podSets": sets},
        })
    }

    fn metadata(&self, name: &str, role: &str, job: Option<&str>) -> Value {
        let owner = |job| json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": format!("job-{job}"), "controller": true});
        json!({
            "name": name, "namespace": "data", "uid": format!("{role}-{name}"), "generation": 1,
            "ownerReferences": Vec::from_iter(job.map(owner)),
        })
    }

    fn condition(&self, kind: &str) -> Value {
        json!({"type": kind, "status": "True", "reason": kind, "message": CANARY, "lastTransitionTime": self.time()})
    }

    fn heartbeat(&mut self) {
        let metadata = json!({"name": "c1f6bfd2.kueue.x-k8s.io", "namespace": "kueue-system", "uid": "lease"});
        self.write(
            KUEUE.name,
            "update",
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}),
        );
    }

    fn time(&self) -> String {
        self.clock.to_rfc3339_opts(SecondsFormat::Micros, true)
    }

    fn write(&mut self, user: &str, verb: &str, mut object: Value) -> &mut Self {
        self.clock += TimeDelta::milliseconds(1);
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        if verb == "create" {
            object["metadata"]["creationTimestamp"] = json!(self.time());
        }
        let (api, metadata) = (object["apiVersion"].as_str().unwrap(), &object["metadata"]);
        let (group, version) = api.split_once('/').unwrap_or(("", api));
        let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
        let details = json!({"name": metadata["name"], "group": group, "kind": resource, "uid": metadata["uid"]});
        let gone = json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "details": details});
        let record = json!({
            "level": "RequestResponse", "auditID": format!("request-{}", self.version), "stage": "ResponseComplete",
            "requestURI": format!("/apis/{api}/{resource}"), "verb": verb, "user": {"username": user},
            "userAgent": if user == KUEUE.name { "kueue/v0.19.2 (linux/amd64) 0000000" } else { "kubectl/v1.34.3" },
            "objectRef": {
                "resource": resource, "namespace": metadata["namespace"], "name": metadata["name"],
                "apiGroup": group, "apiVersion": version,
            },
            "responseStatus": {"code": if verb == "create" { 201 } else { 200 }},
            "responseObject": if verb == "delete" { &gone } else { &object },
            "requestReceivedTimestamp": self.time(), "stageTimestamp": self.time(),
        });
        self.lines.push(record.to_string());
        self
    }
}
