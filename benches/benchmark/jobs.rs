//! Synthetic audit records of Jobs, their Workloads and their pods. They are small, so that the engine's share shows.

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::api_server::Store;

pub const KUEUE: (&str, &str) = ("system:serviceaccount:kueue-system:kueue-controller-manager", "kueue/v0.19.2");
pub const JOB_CONTROLLER: (&str, &str) =
    ("system:serviceaccount:kube-system:job-controller", "kube-controller-manager/v1.34.3");
pub const KUBELET: (&str, &str) = ("system:node:node-1", "kubelet/v1.34.3");
pub const USER: (&str, &str) = ("alice", "kubectl/v1.34.3");

pub const JOBS: Resource = Resource { group: "batch", version: "batch/v1", kind: "Job", plural: "jobs" };
pub const WORKLOADS: Resource =
    Resource { group: "kueue.x-k8s.io", version: "kueue.x-k8s.io/v1beta2", kind: "Workload", plural: "workloads" };
pub const PODS: Resource = Resource { group: "", version: "v1", kind: "Pod", plural: "pods" };

pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

/// Its namespace and its ClusterQueue are both `team-N`.
#[derive(Clone, Copy)]
pub struct Job {
    pub number: u64,
    pub team: u64,
    pub pods: u64,
}

pub struct Object {
    pub resource: &'static Resource,
    /// Empty if it has none.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// If it matters. Otherwise the log makes one up.
    pub created: Option<DateTime<Utc>>,
    /// What follows the name, namespace, UID and version in its JSON.
    pub rest: String,
}

pub fn rfc3339(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// A log in which each record comes `step` after the one before.
pub struct Log {
    pub now: DateTime<Utc>,
    pub step: TimeDelta,
    pub records: Vec<Vec<u8>>,
    /// Gets the same writes, for a watch.
    pub store: Option<Arc<Store>>,
    serial: u64,
    start: DateTime<Utc>,
}

impl Job {
    pub fn namespace(&self) -> String {
        format!("team-{}", self.team)
    }

    pub fn uid(&self, part: u64) -> String {
        format!("{part:08x}-0000-4000-8000-{:012x}", self.number)
    }

    pub fn owned(&self) -> String {
        let (number, uid) = (self.number, self.uid(0));
        format!(
            r#""ownerReferences":[{{"apiVersion":"batch/v1","kind":"Job","name":"train-{number}","uid":"{uid}","controller":true}}]"#
        )
    }

    fn job(&self, complete: bool) -> Object {
        let status = if complete { r#""conditions":[{"type":"Complete","status":"True"}]"# } else { r#""active":1"# };
        let rest = format!(
            r#""generation":1,"labels":{{"kueue.x-k8s.io/queue-name":"main"}}}},"spec":{{"suspend":false}},"status":{{{status}}}}}"#
        );
        Object {
            resource: &JOBS,
            namespace: self.namespace(),
            created: None,
            name: format!("train-{}", self.number),
            uid: self.uid(0),
            rest,
        }
    }

    fn workload(&self, incarnation: u64, conditions: &[&str]) -> Object {
        let Self { team, pods, .. } = self;
        let conditions: Vec<_> =
            conditions.iter().map(|name| format!(r#"{{"type":"{name}","status":"True","reason":"{name}"}}"#)).collect();
        let assignment = format!(
            r#"{{"name":"main","count":{pods},"flavors":{{"cpu":"default","memory":"default"}},"resourceUsage":{{"cpu":"{pods}","memory":"{pods}Gi"}}}}"#
        );
        let admission = format!(
            r#""admission":{{"clusterQueue":"team-{team}","podSetAssignments":[{assignment}]}},"conditions":[{}]"#,
            conditions.join(",")
        );
        let status = if conditions.is_empty() { "" } else { &admission };
        let spec = format!(r#""queueName":"main","podSets":[{{"name":"main","count":{pods}}}]"#);
        let rest = format!(r#"{}}},"spec":{{{spec}}},"status":{{{status}}}}}"#, self.owned());
        Object {
            resource: &WORKLOADS,
            namespace: self.namespace(),
            created: None,
            name: format!("job-train-{}-1a2b3", self.number),
            uid: self.uid(1 + incarnation),
            rest,
        }
    }

    pub fn pod(&self, index: u64, phase: &str) -> Object {
        let rest = format!(
            r#"{},"labels":{{"kueue.x-k8s.io/podset":"main"}}}},"spec":{{}},"status":{{"phase":"{phase}"}}}}"#,
            self.owned()
        );
        Object {
            resource: &PODS,
            namespace: self.namespace(),
            created: None,
            name: format!("train-{}-{index}", self.number),
            uid: self.uid(16 + index),
            rest,
        }
    }
}

const ADMITTED: [&str; 2] = ["QuotaReserved", "Admitted"];

impl Log {
    pub fn new(now: DateTime<Utc>, step: TimeDelta) -> Self {
        Self { now, step, records: vec![], store: None, serial: 0, start: now }
    }

    /// `request` is a verb, or `status` for a patch of that.
    pub fn write(&mut self, actor: (&str, &str), request: &str, object: Object) {
        let Object { resource, namespace, name, uid, created, rest } = object;
        let Resource { version, kind, .. } = resource;
        let serial = self.serial + 1;
        let created = rfc3339(created.unwrap_or(if request == "create" { self.now + self.step } else { self.start }));
        let stored = format!(
            r#"{{"apiVersion":"{version}","kind":"{kind}","metadata":{{"name":"{name}","namespace":"{namespace}","uid":"{uid}","resourceVersion":"{serial}","creationTimestamp":"{created}",{rest}"#
        );
        let response = match request {
            "delete" => &format!(r#"{{"kind":"Status","status":"Success","details":{{"uid":"{uid}"}}}}"#),
            _ => &stored,
        };
        self.record(actor, request, resource, (&namespace, &name), response);
        if let Some(store) = &self.store {
            store.write(resource, (namespace, name), request, serial, stored);
        }
    }

    pub fn read_job(&mut self, job: Job) {
        self.record(USER, "get", &JOBS, (&job.namespace(), &format!("train-{}", job.number)), "null");
    }

    fn record(
        &mut self,
        actor: (&str, &str),
        request: &str,
        resource: &Resource,
        object: (&str, &str),
        response: &str,
    ) {
        self.serial += 1;
        self.now += self.step;
        let ((user, agent), Resource { group, plural, .. }, (namespace, name)) = (actor, resource, object);
        let (serial, time) = (self.serial, rfc3339(self.now));
        let (verb, subresource) = if request == "status" { ("patch", request) } else { (request, "") };
        let target = format!(
            r#""resource":"{plural}","namespace":"{namespace}","name":"{name}","apiGroup":"{group}","subresource":"{subresource}""#
        );
        let head = format!(
            r#""level":"RequestResponse","auditID":"ffffffff-0000-4000-8000-{serial:012x}","stage":"ResponseComplete","verb":"{verb}""#
        );
        let code = if verb == "create" { 201 } else { 200 };
        let record = format!(
            r#"{{{head},"user":{{"username":"{user}"}},"userAgent":"{agent}","objectRef":{{{target}}},"responseStatus":{{"code":{code}}},"responseObject":{response},"stageTimestamp":"{time}"}}"#
        );
        self.records.push(record.into_bytes());
    }

    pub fn start(&mut self, job: Job) {
        self.write(USER, "create", job.job(false));
        self.write(KUEUE, "create", job.workload(0, &[]));
        self.write(KUEUE, "status", job.workload(0, &ADMITTED));
        (0..job.pods).for_each(|index| self.write(JOB_CONTROLLER, "create", job.pod(index, "Running")));
    }

    pub fn touch_pod(&mut self, job: Job, index: u64) {
        self.write(KUBELET, "status", job.pod(index, "Running"));
    }

    pub fn touch_workload(&mut self, job: Job) {
        self.write(KUEUE, "status", job.workload(0, &["QuotaReserved", "Admitted", "PodsReady"]));
    }

    /// The Job completes, and all its objects are deleted.
    pub fn end(&mut self, job: Job) {
        (0..job.pods).for_each(|index| self.write(KUBELET, "status", job.pod(index, "Succeeded")));
        self.write(JOB_CONTROLLER, "status", job.job(true));
        self.write(KUEUE, "status", job.workload(0, &["QuotaReserved", "Admitted", "Finished"]));
        self.write(USER, "delete", job.job(true));
        self.write(JOB_CONTROLLER, "delete", job.workload(0, &[]));
        (0..job.pods).for_each(|index| self.write(JOB_CONTROLLER, "delete", job.pod(index, "Succeeded")));
    }

    /// A user deletes the admitted Workload and Kueue makes another, which is churn.
    pub fn recreate(&mut self, job: Job) {
        self.write(USER, "delete", job.workload(0, &[]));
        self.write(KUEUE, "create", job.workload(1, &[]));
    }
}
