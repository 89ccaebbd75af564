//! The input from which the state fixtures are written. It must leave rows in every table of the store and the engine.

use chrono::Duration;

use super::*;
use crate::detection::lab::{GITOPS, KUBERNETES, KUEUE, KUEUE_API, Lab, OPERATOR, Obj, USER, gated};

/// One cluster's audit log, in two parts.
pub struct Script {
    /// What goes into the fixture.
    pub stored: Vec<String>,
    /// What follows, and lets the stored timers and counts run out.
    pub later: Vec<String>,
}

pub fn take(lab: &mut Lab) -> Vec<String> {
    lab.records.drain(..).map(|record| record.to_string()).collect()
}

fn now(lab: &Lab) -> DateTime<Utc> {
    time_at(&lab.records.last().unwrap()["stageTimestamp"])
}

fn suspended_job(lab: &mut Lab, name: &str) -> Obj {
    lab.owner("batch/v1", "Job", name, json!({"spec": {"suspend": true}}))
}

fn evict_and_readmit(lab: &mut Lab, workload: Obj) {
    lab.evict(workload, "Preempted");
    lab.release(workload);
    lab.admit(workload);
}

fn event(lab: &mut Lab, about: Obj, reason: &str, fields: Value) {
    let (mut involved, time) = (lab.reference(about, false), now(lab).to_rfc3339_opts(SecondsFormat::Secs, true));
    involved["namespace"] = json!("team");
    let mut event = json!({
        "involvedObject": involved, "reason": reason, "type": "Normal", "source": {"component": "kueue-admission"},
        "count": 1, "firstTimestamp": time, "lastTimestamp": time});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    lab.create(KUEUE, "v1", "Event", &format!("{}.1", reason.to_lowercase()), event);
}

/// One leak that has ended, and one that goes on.
pub fn two_leaks() -> Vec<String> {
    let mut lab = Lab::new();
    lab.running_job("healthy");
    let [(_, ended), _] = ["ended", "open"].map(|name| lab.started_job(name, 1));
    lab.wait(400);
    lab.finish(ended, "Failed");
    lab.wait(60);
    take(&mut lab)
}

/// A leak that is pending at the end of the first part.
pub fn pending_leak() -> Script {
    let mut lab = Lab::new();
    lab.running_job("healthy");
    lab.started_job("pending", 2);
    lab.wait(100);
    let stored = take(&mut lab);
    lab.wait(300);
    Script { stored, later: take(&mut lab) }
}

/// Kueue stops while a Workload is due to be finished, and stays down.
pub fn outage() -> Vec<String> {
    let mut lab = Lab::new();
    let (job, _, pod) = lab.running_job("train");
    lab.kueue_runs = false;
    lab.complete(job, pod);
    lab.wait(1500);
    take(&mut lab)
}

/// A preemption whose victim backs off, and other things that only the quota's tables keep.
fn contest(lab: &mut Lab) {
    lab.create(USER, "v1", "Namespace", "team", json!({"metadata": {"namespace": null, "labels": {"tier": "gold"}}}));
    let spare = lab.create(USER, KUEUE_API, "LocalQueue", "spare", json!({"spec": {"clusterQueue": "gpu"}}));
    lab.delete(USER, spare);
    let ((_, victim), job) = (lab.started_job("victim", 1), suspended_job(lab, "preemptor"));
    let stated = json!([{"name": "main", "resources": {"nvidia.com/gpu": "8", "cpu": "1"}}]);
    let preemptor = lab.workload(job, 8, json!({"status": {"resourceRequests": stated}}));
    let uid = lab.get(preemptor)["metadata"]["uid"].as_str().unwrap();
    let message = format!("Preempted to accommodate a workload (UID: {uid}) due to prioritization in the ClusterQueue");
    let [time, end] = [0, 7200].map(|seconds| (now(lab) + Duration::seconds(seconds)).to_rfc3339());
    let preempted = json!({"type": "Preempted", "status": "True", "message": message, "lastTransitionTime": time});
    let status = json!({"admission": null, "conditions": [preempted], "requeueState": {"requeueAt": end}});
    lab.patch(KUEUE, victim, json!({"status": status}));
}

/// A Workload is replaced by one whose creation is missing from the log.
fn replace_unseen(lab: &mut Lab) {
    let (job, workload, _) = lab.running_job("replaced");
    lab.discard(GITOPS, workload);
    let logged = lab.records.len();
    let successor = lab.workload(job, 1, json!({}));
    lab.records.truncate(logged);
    lab.admit(successor);
}

/// A burst that ends 15 minutes before the log does, so that the deadlines of a few seconds are stored too.
pub fn burst() -> Vec<String> {
    let mut lab = Lab::new();
    lab.heartbeat = false;
    replace_unseen(&mut lab);
    contest(&mut lab);
    (0..130).for_each(|_| lab.patch(USER, lab.named("ClusterQueue", "gpu"), json!({"spec": {"stopPolicy": "None"}})));
    lab.wait(1000);
    lab.running_job("later");
    take(&mut lab)
}

/// A cluster with something of everything. An engine stores its tables as they were 15 minutes before its clock, so
/// all of it happens before that, and only a few changes after.
pub fn everything() -> Script {
    let mut lab = Lab::new();
    let cluster_wide = |spec: Value| json!({"metadata": {"namespace": null}, "spec": spec});
    lab.create(USER, KUEUE_API, "Cohort", "research", cluster_wide(json!({"parentName": "company"})));
    lab.create(
        USER,
        KUEUE_API,
        "AdmissionCheck",
        "provision",
        cluster_wide(json!({"controllerName": "example.com/a"})),
    );
    let flavors = json!([{"name": "default", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": "32"}]}]);
    let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]);
    let queue = lab.named("ClusterQueue", "gpu");
    lab.patch(USER, queue, json!({"spec": {"cohortName": "research", "resourceGroups": groups}}));
    lab.cluster_queue("spare", json!({"cohortName": "research"}));

    // Healthy: a Job, a Deployment and a workflow under Kueue, a Deployment that is not,
    // a Job that waits, and one that waits for a check.
    let (busy, busy_workload, _) = lab.running_job("busy");
    event(&mut lab, busy_workload, "Admitted", json!({}));
    let (_, replica_set) = lab.deployment("serve", 1);
    lab.served_pod(replica_set);
    let workflow = lab.owner("argoproj.io/v1alpha1", "Workflow", "flow", json!({}));
    lab.served_pod(workflow);
    let web = lab.create(USER, "apps/v1", "Deployment", "web", json!({"spec": {"replicas": 1}}));
    let replica_set = lab.create(KUBERNETES, "apps/v1", "ReplicaSet", "web-6d4f", lab.under(web));
    lab.running_pod(replica_set, "main");
    let large = suspended_job(&mut lab, "large");
    lab.workload(large, 100, json!({}));
    let checked = suspended_job(&mut lab, "checked");
    let workload = lab.workload(checked, 1, json!({}));
    lab.reserve(workload, "provision");

    // A pod's creation that was logged without its body.
    lab.create(USER, "v1", "Pod", "unseen", json!({"metadata": {"namespace": "other"}}));
    let record = lab.records.last_mut().unwrap();
    record["level"] = json!("Metadata");
    record.as_object_mut().unwrap().remove("responseObject");

    // Three leaks, of which one ends, and a stuck gate.
    let [(_, ended), (_, open), _] = ["ended", "open", "forgotten"].map(|name| lab.started_job(name, 2));
    let (job, _) = lab.started_job("gated", 1);
    lab.pod(job, gated("kueue.x-k8s.io/topology"));

    // Churn: a Workload that is pruned, one that is one eviction short of a finding, and one whose writes are refused.
    let (pruned, workload, _) = lab.running_job("pruned");
    let (_, preempted, _) = lab.running_job("preempted");
    let (_, refused, _) = lab.running_job("refused");
    let patient = suspended_job(&mut lab, "patient");
    let waiting = lab.workload(patient, 1, json!({}));
    lab.wait(30);
    lab.admit(waiting);
    lab.running_pod(patient, "main");
    lab.discard(GITOPS, workload);
    let workload = lab.workload(pruned, 1, json!({}));
    lab.admit(workload);
    for _ in 0..4 {
        evict_and_readmit(&mut lab, preempted);
        for _ in 0..2 {
            lab.refuse(OPERATOR, refused, 403, "admission webhook \"vworkload.kb.io\" denied the request");
            lab.wait(45);
        }
    }
    lab.finish(ended, "Failed");

    // A pod that fails once, and whose replacement is refused at first.
    let (job, _, pod) = lab.running_job("unlucky");
    lab.patch(KUBERNETES, pod, json!({"status": {"phase": "Failed"}}));
    let warning =
        json!({"type": "Warning", "message": "exceeded quota: gpus,", "source": {"component": "job-controller"}});
    event(&mut lab, job, "FailedCreate", warning);
    lab.running_pod(job, "main");

    // Writes that change nothing, too seldom to be a storm.
    for _ in 0..60 {
        lab.patch(KUEUE, busy, json!({}));
        lab.wait(20);
    }
    lab.started_job("pending", 1);
    lab.wait(100);
    let stored = take(&mut lab);

    evict_and_readmit(&mut lab, preempted);
    lab.wait(30);
    lab.finish(open, "Failed");
    lab.wait(400);
    Script { stored, later: take(&mut lab) }
}

/// A message of version 1 with the observations that no audit record gives: those of a watch, and a gap.
pub fn watch_message(start: DateTime<Utc>) -> String {
    let (pods, workloads) = (json!(["", "Pod"]), json!(["kueue.x-k8s.io", "Workload"]));
    let gone = json!({"kind": pods, "namespace": "team", "name": "gone", "uid": "uid-gone"});
    let all = [
        json!("Gap"),
        json!({"Listing": {"kind": pods}}),
        json!({"Listed": {"kind": pods, "namespaces": ["team"], "watched": true}}),
        json!({"Lapsed": {"kind": workloads, "why": "forbidden"}}),
        json!({"Change": {"object": gone, "verb": "Remove", "origin": "Watch", "body": null}}),
        json!({"Verified": {"token": 7}}),
        json!({"KueueUnreachable": {"webhook": "mjob.kb.io"}}),
        json!("WatchTick"),
    ];
    let dated = |(what, second)| json!({"time": (start + Duration::seconds(second)).to_rfc3339(), "what": what});
    let observations: Vec<_> = all.into_iter().zip(0..).map(dated).collect();
    json!({"kueuewatch": 1, "cluster": null, "records": 1, "unreadable": 1, "observations": observations}).to_string()
}
