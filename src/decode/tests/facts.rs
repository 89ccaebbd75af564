//! The reasons, counts and names that are read from statuses and messages.

use super::{
    objects::{body, owner, workload},
    *,
};

fn pod(object: Value) -> (Phase, PodFacts) {
    let Detail::Pod(pod) = body("", "Pod", object).detail else { panic!("not a pod") };
    (pod.phase, pod.facts.unwrap())
}

fn trouble(status: Value) -> Option<Trouble> {
    let (phase, facts) = pod(json!({"status": status}));
    facts.status.trouble(phase)
}

#[test]
fn a_pod_that_does_not_work_has_a_typed_reason() {
    let message = "0/10 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 2 Insufficient \
                   nvidia.com/gpu. preemption: 0/10 nodes are available: 2 Insufficient memory.";
    let unplaced = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    let causes = vec![SchedulingCause::Resources, SchedulingCause::NodeAffinity];
    let why = Box::new(Unschedulable { causes, insufficient: vec!["nvidia.com/gpu".into()] });
    assert_eq!(trouble(json!({"conditions": [unplaced]})), Some(Trouble::Unschedulable(why)));

    let waits = |reason| json!([{"state": {"waiting": {"reason": reason, "message": CANARY}}}]);
    assert_eq!(
        trouble(json!({"initContainerStatuses": waits("ErrImagePull"), "containerStatuses": waits("PodInitializing")})),
        Some(Trouble::Container { fault: ContainerFault::ImagePull, init: true })
    );
    assert_eq!(trouble(json!({"containerStatuses": waits("ContainerCreating")})), None);
    assert_eq!(trouble(json!({"phase": "Failed", "reason": "OutOfnvidia.com/gpu"})), Some(Trouble::Rejected));

    let unready = |containers| {
        let conditions =
            json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": containers}]);
        trouble(json!({"phase": "Running", "conditions": conditions}))
    };
    assert_eq!((unready("True"), unready("False")), (Some(Trouble::NodeLost), None));
}

#[test]
fn a_status_patch_changes_only_what_it_mentions() {
    let looping = json!([{"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let mut status = pod(json!({"status": {"containerStatuses": looping}})).1.status;
    let mut patch = |fields: Value| {
        let target = json!({"resource": "pods", "namespace": "team", "name": "p", "subresource": "status"});
        let body = change(json!({"verb": "patch", "objectRef": target, "requestObject": {"status": fields}})).body;
        let Detail::PodStatusPatch(_, Some(patch)) = body.unwrap().detail else { panic!("not a patch") };
        status.patch(&patch);
        (status.trouble(Phase::Running).is_some(), status.restarts(), status.restarted_at())
    };
    assert_eq!(patch(json!({"conditions": [{"type": "Ready", "status": "False"}]})), (true, 3, None));
    let started = "2026-01-31T07:59:00Z";
    let running = json!([{"restartCount": 4, "state": {"running": {"startedAt": started}}}]);
    assert_eq!(patch(json!({"containerStatuses": running})), (false, 4, started.parse().ok()));
}

#[test]
fn a_pod_has_its_extended_resources_and_the_pod_set_that_its_operator_names() {
    let container = json!({"resources": {"limits": {"cpu": "4", "google.com/tpu": "4", "example.com/none": "0"}}});
    let labels = json!({"ray.io/node-type": "worker", "ray.io/group": "Big"});
    let (_, facts) = pod(json!({"metadata": {"labels": labels}, "spec": {"containers": [container, container]}}));
    assert_eq!(facts.extended, [Amount { resource: "google.com/tpu".into(), value: 8, ..Amount::default() }]);
    assert_eq!(facts.implied_pod_set, "big");
}

#[test]
fn owners_give_their_own_count() {
    let job = |status| owner("batch", "Job", json!({"status": status})).facts.unwrap();
    let running = job(json!({"active": 3, "ready": 2}));
    assert_eq!(
        (running.census, running.started),
        (Some(Census { of: Counted::Pods, active: 3, ready: Some(2) }), true)
    );
    assert_eq!((job(json!({})).census, job(json!({})).started), (None, false));

    let spec = json!({"replicas": 2, "rolloutStrategy": {"rollingUpdateConfiguration": {"maxSurge": "50%"}}});
    let set = owner("leaderworkerset.x-k8s.io", "LeaderWorkerSet", json!({"spec": spec, "status": {"replicas": 3}}));
    assert_eq!(set.facts.unwrap().surge, 1);
}

fn statement(reason: &str, message: &str) -> Statement {
    let unreserved = json!({"type": "QuotaReserved", "status": "False", "reason": reason, "message": message});
    *workload(json!({"status": {"conditions": [unreserved]}})).facts.unwrap().statement.unwrap()
}

#[test]
fn the_schedulers_objections_keep_their_names_and_amounts() {
    let said = statement(
        "Pending",
        "couldn't assign flavors to pod set head: flavor a doesn't match node affinity, insufficient quota for cpu in \
         flavor b, previously considered podsets requests (0) + current podset request (10) > maximum capacity (5), \
         untolerated taint {k v NoSchedule <nil>} in flavor c; couldn't assign flavors to pod set rest: insufficient \
         unused quota for memory in flavor b, 1Gi more needed. Pending the preemption of 1 workload(s)",
    );
    let read: Vec<_> =
        said.objections.iter().map(|each| (&*each.pod_set, &*each.flavor, &*each.resource, each.obstacle)).collect();
    let expected = [
        ("head", "a", "", Obstacle::NodeAffinity),
        ("head", "b", "cpu", Obstacle::AboveMaximum(5000)),
        ("head", "c", "", Obstacle::UntoleratedTaint),
        ("rest", "b", "memory", Obstacle::Short(1 << 30)),
    ];
    assert_eq!((said.verdict, &read[..]), (Verdict::Preempting, &expected[..]));
    for (reason, message, verdict) in [
        ("Inadmissible", "LocalQueue gpuu doesn't exist", Verdict::LocalQueueMissing),
        ("Inadmissible", "ClusterQueue gpu is inactive", Verdict::ClusterQueueInactive),
        ("Pending", "workload namespace doesn't match ClusterQueue selector", Verdict::NamespaceMismatch),
        ("ExceedsMaxQuota", "Bypassed scheduling evaluation", Verdict::ExceedsMaximum),
        ("Pending", "words that a later Kueue may choose", Verdict::Unrecognised),
    ] {
        assert_eq!(statement(reason, message).verdict, verdict, "{message}");
    }
}

#[test]
fn a_preemptor_is_known_after_its_victim_is_admitted_again() {
    let message = "Previously: Preempted to accommodate a workload (UID: ab-12, JobUID: UNKNOWN) due to reclamation \
                   within the cohort; preemptor path: /all/a; preemptee path: /all/b";
    let condition = json!({"type": "Preempted", "status": "False", "message": message});
    let preemption = workload(json!({"status": {"conditions": [condition]}})).facts.unwrap().preemption.unwrap();
    let reason = PreemptionReason::InCohortReclamation;
    assert_eq!(*preemption, Preemption { workload: Some(Id::new("ab-12")), job: None, reason, time: None });

    let message = "Evicted to accommodate a workload (UID: cd-34) due to migration to more favorable resource flavor";
    let condition = json!({"type": "Evicted", "status": "True", "reason": "FlavorMigration", "message": message});
    let migration = workload(json!({"status": {"conditions": [condition]}})).facts.unwrap().preemption.unwrap();
    assert_eq!((migration.workload, migration.reason), (Some(Id::new("cd-34")), PreemptionReason::FlavorMigration));
}

#[test]
fn a_failed_create_names_what_refused_it() {
    let forbidden = "Error creating: pods \"a-1\" is forbidden:";
    for (message, failure) in [
        (
            format!("{forbidden} exceeded quota: team.gpus, requested: x=1"),
            CreateFailure::ResourceQuota("team.gpus".into()),
        ),
        (
            format!("{forbidden} no PriorityClass with name hihg was found"),
            CreateFailure::PriorityClassMissing("hihg".into()),
        ),
        (
            format!("Error creating: admission webhook \"v.example.com\" denied the request: exceeded quota: {CANARY}"),
            CreateFailure::WebhookDenied("v.example.com".into()),
        ),
        (CANARY.into(), CreateFailure::Other),
    ] {
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": "team", "name": "a"});
        let event = json!({"involvedObject": job, "type": "Warning", "reason": "FailedCreate", "message": message});
        let What::Event(event) = what(json!({"objectRef": {"resource": "events"}, "responseObject": event})) else {
            panic!("not an Event")
        };
        assert_eq!(event.report, Some(EventReport::CreateFailed(failure)));
    }
}

#[test]
fn writes_differ_by_their_field_manager() {
    let write =
        |manager: &str| change(json!({"verb": "patch", "requestURI": format!("/w?fieldManager={manager}")})).write;
    assert_eq!(write("kueue-admission"), write("kueue-admission&force=true"));
    assert_ne!(write("kueue-admission"), write("kueue-reclaimable-pods"));
}

#[test]
fn selectors_and_tolerations_keep_none_of_a_users_words() {
    let uri = format!("/w?labelSelector=ray.io%2Fcluster%3Dserve%2Cteam%3D{CANARY}");
    let selection = Selection { owner_name: "serve".into(), narrower: true, ..Selection::default() };
    let verb = change(json!({"verb": "deletecollection", "requestURI": uri})).verb;
    assert_eq!(verb, Verb::DeleteCollection { all: false, selection: Some(Box::new(selection)) });

    let spec = json!({"nodeSelector": {CANARY: CANARY}, "tolerations": [{"key": CANARY, "value": CANARY}]});
    let read = workload(json!({"spec": {"podSets": [{"template": {"spec": spec}}]}}));
    assert_eq!(read.pod_sets[0].needs.as_ref().unwrap().node_selector, [Label::new(CANARY, CANARY)]);
    assert!(!format!("{read:?}").contains(CANARY));
}

#[test]
fn the_leases_holder_names_kueues_deployment() {
    let deployment = |holder: &str| {
        let lease = body("coordination.k8s.io", "Lease", json!({"spec": {"holderIdentity": holder}})).detail;
        let Detail::Lease(lease) = lease else { panic!("not a lease") };
        lease.deployment().map(str::to_owned)
    };
    assert_eq!(
        deployment("batch-kueue-controller-manager-5d69f86674-x2bcd_0058-cee1").unwrap(),
        "batch-kueue-controller-manager"
    );
    assert_eq!(deployment("my-build-agent_0058-cee1"), None);
}
