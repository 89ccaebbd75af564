//! A scripted cluster, for behaviour that no recording has. Its writes have the shapes of Kueue 0.19's source; each
//! test names the file that its sequence follows.

use std::collections::HashMap;

use chrono::{DateTime, Duration, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::support::{CANARY, recordings};

pub const KUEUE: &str = "system:serviceaccount:kueue-system:kueue-controller-manager";
pub const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
pub const KUBERNETES: &str = "system:kube-controller-manager";
pub const OPERATOR: &str = "system:serviceaccount:operators:operator";
pub const GITOPS: &str = "system:serviceaccount:gitops:pruner";
pub const USER: &str = "researcher";
pub const KUEUE_API: &str = "kueue.x-k8s.io/v1beta2";

/// Stands for an object; it is the object's UID.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Obj(u32);

pub struct Lab {
    pub records: Vec<Value>,
    objects: HashMap<Obj, Value>,
    now: DateTime<Utc>,
    serial: u32,
    /// Whether the API server, and Kueue, renew their leases as time passes.
    pub heartbeat: bool,
    pub kueue_runs: bool,
}

/// A JSON merge patch.
pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().remove(&key)),
            value => merge(&mut target[&key], value),
        }
    }
}

pub fn kueue_keys(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| (format!("kueue.x-k8s.io/{key}"), json!(value))).collect()
}

pub fn pod_set(name: &str, count: u32) -> Value {
    let container = json!({"name": "main", "env": [{"name": "KEY", "value": CANARY}], "resources": {"requests": {"nvidia.com/gpu": "1"}}});
    json!({"name": name, "count": count, "template": {"spec": {"containers": [container]}}})
}

pub fn gated(gate: &str) -> Value {
    json!({"spec": {"schedulingGates": [{"name": gate}]}})
}

/// `kind/cause owner`, with `?` if suspected, and the outcome if resolved, for each finding that has fired.
pub fn gist(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let gist = |found: &Value| {
        let doubt = if found["confidence"] == "suspected" { "?" } else { "" };
        let (kind, cause, owner) = (text(&found["kind"]), text(&found["cause"]), &found["owner"]);
        let line = format!(
            "{kind}/{cause}{doubt} {}/{} {}",
            text(&owner["kind"]),
            text(&owner["name"]),
            text(&found["outcome"])
        );
        line.trim_end().to_owned()
    };
    assert!(!report.to_string().contains(CANARY));
    let mut all: Vec<_> = recordings::fired(report).iter().map(gist).collect();
    all.sort();
    all
}

impl Lab {
    /// A cluster with the ClusterQueue `gpu` of eight GPUs, the LocalQueue `main`, and a pod that is not Kueue's.
    pub fn new() -> Self {
        Self::starting_at("2026-01-05T08:00:00Z".parse().unwrap())
    }

    pub fn starting_at(now: DateTime<Utc>) -> Self {
        let mut lab =
            Self { records: vec![], objects: HashMap::new(), now, serial: 0, heartbeat: true, kueue_runs: true };
        lab.wait(30);
        lab.create(USER, KUEUE_API, "ResourceFlavor", "default", json!({"metadata": {"namespace": null}}));
        lab.cluster_queue("gpu", json!({}));
        lab.create(USER, KUEUE_API, "LocalQueue", "main", json!({"spec": {"clusterQueue": "gpu"}}));
        let bystander = lab.create(USER, "v1", "Pod", "bystander", json!({}));
        lab.phase(bystander, "Running");
        lab
    }

    pub fn cluster_queue(&mut self, name: &str, spec: Value) -> Obj {
        let flavors = json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": "8"}]}]);
        let mut queue = json!({"metadata": {"namespace": null}, "spec": {
            "namespaceSelector": {}, "queueingStrategy": "BestEffortFIFO",
            "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]}});
        merge(&mut queue["spec"], spec);
        self.create(USER, KUEUE_API, "ClusterQueue", name, queue)
    }

    pub fn named(&self, kind: &str, name: &str) -> Obj {
        let is_it = |object: &Value| object["kind"] == kind && object["metadata"]["name"] == name;
        *self.objects.iter().find(|(_, object)| is_it(object)).unwrap().0
    }

    pub fn get(&self, object: Obj) -> &Value {
        &self.objects[&object]
    }

    fn second(&self, offset: i64) -> String {
        (self.now + Duration::seconds(offset)).to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    fn record(&mut self, actor: &str, verb: &str, object: &Value, subresource: &str, status: Value, response: Value) {
        self.now += Duration::milliseconds(10);
        self.serial += 1;
        let agent = match actor {
            KUEUE => "kueue/v0.19.2 (linux/amd64) 8eab687",
            USER => "kubectl/v1.34.3",
            COLLECTOR | KUBERNETES => "kube-controller-manager/v1.34.3",
            _ => "manager/v0.0.0",
        };
        let group = object["apiVersion"].as_str().unwrap().rsplit_once('/').map_or("", |(group, _)| group);
        let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
        let (meta, time) = (&object["metadata"], self.now.to_rfc3339_opts(SecondsFormat::Micros, true));
        let mut record = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse", "stage": "ResponseComplete",
            "auditID": format!("request-{}", self.serial), "verb": verb, "requestURI": "/apis",
            "user": {"username": actor}, "userAgent": agent, "responseStatus": status,
            "objectRef": {"apiGroup": group, "resource": resource, "name": meta["name"], "namespace": meta["namespace"]},
            "requestReceivedTimestamp": time, "stageTimestamp": time, "responseObject": response});
        if !subresource.is_empty() {
            record["objectRef"]["subresource"] = json!(subresource);
        }
        self.records.push(record);
    }

    fn write(&mut self, actor: &str, verb: &str, id: Obj, subresource: &str) {
        let object = self.objects.get_mut(&id).unwrap();
        object["metadata"]["resourceVersion"] = json!((self.serial + 1).to_string());
        let object = object.clone();
        self.record(
            actor,
            verb,
            &object,
            subresource,
            json!({"code": if verb == "create" { 201 } else { 200 }}),
            object.clone(),
        );
        let meta = &object["metadata"];
        let unprotected = meta["finalizers"].as_array().is_none_or(Vec::is_empty);
        if meta.get("deletionTimestamp").is_some() && unprotected && meta["deletionGracePeriodSeconds"] == 0 {
            self.objects.remove(&id);
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        let until = self.now + Duration::seconds(seconds);
        let lease = |namespace: &str, name: &str| json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": namespace, "name": name}});
        loop {
            let beat = DateTime::from_timestamp(self.now.timestamp() / 10 * 10 + 10, 0).unwrap();
            if beat > until {
                break;
            }
            self.now = beat;
            if self.heartbeat {
                self.record(
                    "system:apiserver",
                    "update",
                    &lease("kube-system", "apiserver-a"),
                    "",
                    json!({"code": 200}),
                    json!(null),
                );
            }
            if self.heartbeat && self.kueue_runs {
                self.record(
                    KUEUE,
                    "update",
                    &lease("kueue-system", "c1f6bfd2.kueue.x-k8s.io"),
                    "",
                    json!({"code": 200}),
                    json!(null),
                );
            }
        }
        self.now = self.now.max(until);
    }

    /// Loses the records of whatever `script` does.
    pub fn unlogged<T>(&mut self, script: impl FnOnce(&mut Self) -> T) -> T {
        let logged = self.records.len();
        let result = script(self);
        self.records.truncate(logged);
        result
    }

    pub fn create(&mut self, actor: &str, api: &str, kind: &str, name: &str, rest: Value) -> Obj {
        let id = Obj(self.serial + 1);
        let mut object = json!({"apiVersion": api, "kind": kind, "spec": {}, "status": {}, "metadata": {
            "namespace": "team", "name": name, "uid": format!("uid-{}", id.0), "generation": 1, "creationTimestamp": self.second(0)}});
        merge(&mut object, rest);
        self.objects.insert(id, object);
        self.write(actor, "create", id, "");
        id
    }

    pub fn patch(&mut self, actor: &str, id: Obj, patch: Value) {
        let object = self.objects.get_mut(&id).unwrap();
        let (spec, is_status) = (object["spec"].clone(), patch.get("status").is_some());
        merge(object, patch);
        if object["spec"] != spec {
            object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_u64().unwrap() + 1);
        }
        self.write(actor, "patch", id, if is_status { "status" } else { "" });
    }

    pub fn refuse(&mut self, actor: &str, id: Obj, code: u16, message: &str) {
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": message});
        self.record(actor, "patch", &self.get(id).clone(), "", status.clone(), status);
    }

    pub fn delete(&mut self, actor: &str, id: Obj) {
        self.delete_within(actor, id, 0);
    }

    pub fn delete_within(&mut self, actor: &str, id: Obj, grace: i64) {
        let (object, deadline) = (self.get(id).clone(), self.second(grace));
        if object["kind"] == "Pod" || object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty()) {
            let meta = json!({"metadata": {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}});
            merge(self.objects.get_mut(&id).unwrap(), meta);
            return self.write(actor, "delete", id, "");
        }
        let details = json!({"name": object["metadata"]["name"], "uid": object["metadata"]["uid"]});
        let status =
            json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "code": 200, "details": details});
        self.record(actor, "delete", &object, "", status.clone(), status);
        self.objects.remove(&id);
    }

    pub fn drop_finalizers(&mut self, id: Obj) {
        self.patch(KUEUE, id, json!({"metadata": {"finalizers": null}}));
    }

    /// Deletes a Workload as Kueue does: the finalizer goes first.
    pub fn discard(&mut self, actor: &str, workload: Obj) {
        self.drop_finalizers(workload);
        self.delete(actor, workload);
    }

    pub fn reference(&self, id: Obj, controller: bool) -> Value {
        let (object, meta) = (self.get(id), &self.get(id)["metadata"]);
        json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": meta["name"], "uid": meta["uid"], "controller": controller})
    }

    /// The part of an object that makes `owner` its controller.
    pub fn under(&self, owner: Obj) -> Value {
        json!({"metadata": {"ownerReferences": [self.reference(owner, true)]}})
    }

    /// Sets conditions, given as type, truth and reason, along with the rest of `status`.
    pub fn conditions(&mut self, actor: &str, id: Obj, set: &[(&str, bool, &str)], mut status: Value) {
        let mut all = self.get(id)["status"]["conditions"].as_array().cloned().unwrap_or_default();
        for (name, truth, reason) in set {
            all.retain(|condition| condition["type"] != *name);
            let truth = if *truth { "True" } else { "False" };
            all.push(json!({"type": name, "status": truth, "reason": reason, "message": CANARY, "lastTransitionTime": self.second(0)}));
        }
        status["conditions"] = json!(all);
        self.patch(actor, id, json!({"status": status}));
    }

    pub fn owner(&mut self, api: &str, kind: &str, name: &str, mut rest: Value) -> Obj {
        merge(&mut rest, json!({"metadata": {"labels": kueue_keys(&[("queue-name", "main")])}}));
        self.create(USER, api, kind, name, rest)
    }

    pub fn bare_workload(&mut self, actor: &str, name: &str, pods: u32, rest: Value) -> Obj {
        let mut workload = json!({
            "metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]},
            "spec": {"queueName": "main", "active": true, "podSets": [pod_set("main", pods)]}});
        merge(&mut workload, rest);
        self.create(actor, KUEUE_API, "Workload", name, workload)
    }

    /// The Workload that Kueue makes for an owner, with one GPU for each pod.
    pub fn workload(&mut self, owner: Obj, pods: u32, rest: Value) -> Obj {
        let (object, mut workload) = (self.get(owner), self.under(owner));
        let (kind, name) =
            (object["kind"].as_str().unwrap().to_lowercase(), object["metadata"]["name"].as_str().unwrap());
        let name = format!("{kind}-{name}-{:05x}", owner.0);
        workload["metadata"]["labels"] = kueue_keys(&[("job-uid", object["metadata"]["uid"].as_str().unwrap())]);
        merge(&mut workload, rest);
        self.bare_workload(KUEUE, &name, pods, workload)
    }

    /// `status.admission` for all of a Workload's pods, or for at most `most` of each PodSet.
    pub fn admission(&self, workload: Obj, most: u64) -> Value {
        let assign = |pod_set: &Value| {
            let count = pod_set["count"].as_u64().unwrap().min(most);
            json!({"name": pod_set["name"], "count": count, "flavors": {"nvidia.com/gpu": "default"}, "resourceUsage": {"nvidia.com/gpu": count.to_string()}})
        };
        let assignments: Vec<_> =
            self.get(workload)["spec"]["podSets"].as_array().unwrap().iter().map(assign).collect();
        json!({"admission": {"clusterQueue": "gpu", "podSetAssignments": assignments}})
    }

    pub fn admit_with(&mut self, workload: Obj, status: Value) {
        let set = [
            ("QuotaReserved", true, "QuotaReserved"),
            ("Admitted", true, "Admitted"),
            ("Evicted", false, "QuotaReserved"),
        ];
        self.conditions(KUEUE, workload, &set, status);
    }

    pub fn admit(&mut self, workload: Obj) {
        self.admit_with(workload, self.admission(workload, u64::MAX));
    }

    pub fn reserve(&mut self, workload: Obj, pending_check: &str) {
        let mut status = self.admission(workload, u64::MAX);
        status["admissionChecks"] = json!([{"name": pending_check, "state": "Pending"}]);
        self.conditions(KUEUE, workload, &[("QuotaReserved", true, "QuotaReserved")], status);
    }

    pub fn evict(&mut self, workload: Obj, reason: &str) {
        self.conditions(KUEUE, workload, &[("Evicted", true, reason)], json!({}));
    }

    pub fn release(&mut self, workload: Obj) {
        let set = [("QuotaReserved", false, "Pending"), ("Admitted", false, "NoReservation")];
        self.conditions(KUEUE, workload, &set, json!({"admission": null}));
    }

    pub fn finish(&mut self, workload: Obj, reason: &str) {
        self.conditions(KUEUE, workload, &[("Finished", true, reason)], json!({}));
        self.drop_finalizers(workload);
    }

    pub fn pod(&mut self, owner: Obj, rest: Value) -> Obj {
        let name = format!("{}-{}", self.get(owner)["metadata"]["name"].as_str().unwrap(), self.serial);
        let mut pod = self.under(owner);
        merge(&mut pod, json!({"status": {"phase": "Pending"}}));
        merge(&mut pod, rest);
        self.create(KUBERNETES, "v1", "Pod", &name, pod)
    }

    pub fn phase(&mut self, pod: Obj, phase: &str) {
        self.patch("system:node:a", pod, json!({"status": {"phase": phase}}));
    }

    pub fn running_pod(&mut self, owner: Obj, pod_set: &str) -> Obj {
        let pod = self.pod(owner, json!({"metadata": {"labels": kueue_keys(&[("podset", pod_set)])}}));
        self.phase(pod, "Running");
        pod
    }

    pub fn ungate_and_run(&mut self, pod: Obj) {
        self.patch(KUEUE, pod, json!({"spec": {"schedulingGates": null}}));
        self.phase(pod, "Running");
    }

    /// A Job that is admitted and resumed, and its Workload.
    pub fn started_job(&mut self, name: &str, pods: u32) -> (Obj, Obj) {
        let job = self.owner("batch/v1", "Job", name, json!({"spec": {"suspend": true}}));
        let workload = self.workload(job, pods, json!({}));
        self.admit(workload);
        self.patch(KUEUE, job, json!({"spec": {"suspend": false}}));
        (job, workload)
    }

    /// A Job, its Workload and its one running pod.
    pub fn running_job(&mut self, name: &str) -> (Obj, Obj, Obj) {
        let (job, workload) = self.started_job(name, 1);
        (job, workload, self.running_pod(job, "main"))
    }

    pub fn complete(&mut self, job: Obj, pod: Obj) {
        self.phase(pod, "Succeeded");
        self.conditions(KUBERNETES, job, &[("Complete", true, "CompletionsReached")], json!({}));
    }

    /// A Deployment and its ReplicaSet.
    pub fn deployment(&mut self, name: &str, replicas: u32) -> (Obj, Obj) {
        let deployment = self.owner("apps/v1", "Deployment", name, json!({"spec": {"replicas": replicas}}));
        (deployment, self.create(KUBERNETES, "apps/v1", "ReplicaSet", &format!("{name}-6d4f"), self.under(deployment)))
    }

    /// A pod as Kueue's pod webhook leaves it.
    pub fn managed_pod(annotations: &[(&str, &str)]) -> Value {
        let mut pod = gated("kueue.x-k8s.io/admission");
        pod["metadata"] = json!({"labels": kueue_keys(&[("managed", "true"), ("queue-name", "main")]), "annotations": kueue_keys(annotations)});
        pod
    }

    /// A running pod with an admitted Workload of its own.
    pub fn served_pod(&mut self, controller: Obj) -> (Obj, Obj) {
        let pod = self.pod(controller, Self::managed_pod(&[]));
        let workload = self.workload(pod, 1, json!({}));
        self.admit(workload);
        self.ungate_and_run(pod);
        (pod, workload)
    }

    pub fn log(&self) -> String {
        self.records.iter().map(|record| format!("{record}\n")).collect()
    }

    /// The objects as kubectl would list them now.
    pub fn snapshot(&self) -> String {
        json!({"apiVersion": "v1", "kind": "List", "items": self.objects.values().collect::<Vec<_>>()}).to_string()
    }

    /// The report on these files, with the clock ending now.
    pub fn analyze(&self, files: &[String], config: &str) -> Value {
        let folder = tempfile::tempdir().unwrap();
        let save = |name: String, text: &str| {
            std::fs::write(folder.path().join(&name), text).unwrap();
            folder.path().join(name).to_str().unwrap().to_owned()
        };
        let mut arguments =
            vec!["--at".into(), self.now.to_rfc3339(), "--config".into(), save("config.yaml".into(), config)];
        arguments.extend(files.iter().enumerate().map(|(index, text)| save(format!("{index}.json"), text)));
        recordings::analyze(arguments)
    }

    pub fn report(&self) -> Value {
        self.analyze(&[self.log()], "{}")
    }

    #[track_caller]
    pub fn expect(&self, findings: &[&str]) -> Value {
        let report = self.report();
        assert_eq!(gist(&report), findings, "{:#}", report["findings"]);
        report
    }

    /// The finding has not fired some seconds before `seconds` have passed, and has some seconds after.
    #[track_caller]
    pub fn expect_after(&mut self, seconds: i64, finding: &str) -> Value {
        self.wait(seconds - 5);
        self.expect(&[]);
        self.wait(10);
        self.expect(&[finding])["findings"][0].clone()
    }

    /// Nothing fires in a long while, from the log or from a snapshot, and the queue holds this many GPUs.
    #[track_caller]
    pub fn expect_healthy(&mut self, gpus: u32) {
        self.wait(3 * 3600);
        for report in [self.expect(&[]), self.analyze(&[self.snapshot()], "{}")] {
            assert_eq!(gist(&report), [""; 0], "{:#}", report["findings"]);
            let queue = report["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == "gpu").unwrap();
            assert_eq!(queue["held"]["nvidia.com/gpu"].as_f64().unwrap_or(0.0), f64::from(gpus));
        }
    }
}
