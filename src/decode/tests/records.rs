//! What audit records and Events say.

use super::*;
use crate::decode::{Limits, Rejection, forwarded};

fn target(group: &str, resource: &str, subresource: &str) -> Value {
    json!({"apiGroup": group, "resource": resource, "subresource": subresource, "namespace": "team", "name": "w"})
}

#[test]
fn reads_failures_dry_runs_and_other_kinds_give_only_the_time() {
    let secret = json!({"kind": "Secret", "metadata": {"name": "w"}, "data": {"key": CANARY}});
    for fields in [
        json!({"verb": "get"}),
        json!({"stage": "RequestReceived"}),
        json!({"responseStatus": {"code": 409}}),
        json!({"responseStatus": {"code": 200, "message": "Connection closed early"}}),
        json!({"requestURI": "/apis/x?fieldManager=m&dryRun=All"}),
        json!({"verb": "delete", "requestObject": {"dryRun": ["All"]}}),
        json!({"objectRef": target("scheduling.k8s.io", "workloads", "")}),
        json!({"objectRef": target("", "secrets", ""), "responseObject": secret}),
        json!({"verb": "create", "objectRef": target("", "pods", "binding")}),
        json!({"objectRef": {"apiGroup": "example.com", "resource": "clusterwide", "name": "w"}}),
        json!({"objectRef": target("batch", "jobs", ""), "responseStatus": {"code": 422}}),
        json!({"responseStatus": {"code": 403, "details": {"causes": [{"reason": "NamespaceTerminating"}]}}}),
    ] {
        assert_eq!(what(fields.clone()), What::Tick, "{fields}");
    }
}

#[test]
fn each_kind_of_write_has_its_verb() {
    let scale = json!({"kind": "Scale", "metadata": {"name": "w"}, "spec": {}});
    for (fields, verb) in [
        (json!({"verb": "patch", "responseStatus": {"code": 201}}), Verb::Create),
        (json!({"objectRef": target("sparkoperator.k8s.io", "sparkapplications", "status")}), Verb::Status),
        (json!({"verb": "delete"}), Verb::Delete),
        (json!({"verb": "create", "objectRef": target("", "pods", "eviction")}), Verb::Delete),
        (json!({"verb": "deletecollection"}), Verb::DeleteCollection { all: true, selection: Some(Box::default()) }),
        (
            json!({"verb": "deletecollection", "requestURI": "/x?labelSelector=a"}),
            Verb::DeleteCollection {
                all: false,
                selection: Some(Box::new(Selection { narrower: true, ..Selection::default() })),
            },
        ),
        (
            json!({"objectRef": target("apps", "statefulsets", "scale"), "responseObject": scale}),
            Verb::Scale { replicas: Some(0) },
        ),
    ] {
        assert_eq!(change(fields.clone()).verb, verb, "{fields}");
    }
}

#[test]
fn a_uid_comes_from_the_response_or_an_update_but_never_from_a_create() {
    let named = json!({"apiGroup": KUEUE_GROUP, "resource": "workloads", "namespace": "team", "name": "w", "uid": "u"});
    assert_eq!(change(json!({"objectRef": named})).object.uid, Some(Id::new("u")));
    assert_eq!(change(json!({"objectRef": named, "verb": "create"})).object.uid, None);
    let gone = change(
        json!({"verb": "delete", "responseStatus": {"code": 200, "status": "Success", "details": {"uid": "u"}}}),
    );
    assert_eq!((gone.verb, gone.object.uid), (Verb::Remove, Some(Id::new("u"))));
}

#[test]
fn partial_bodies_say_only_what_they_hold() {
    let partial = json!({"kind": "PartialObjectMetadata", "metadata": {"name": "w", "resourceVersion": "7"}});
    let body = change(json!({"responseObject": partial})).body.unwrap();
    assert_eq!((body.detail, body.meta.unwrap().version), (Detail::Unchanged, Some(7)));

    assert_eq!(change(json!({"responseObject": {"kind": "Workload", "spec": {}, "status": {}}})).body, None);
    assert_eq!(change(json!({"requestObject": {"metadata": {"name": "w"}, "spec": {}}})).body, None);

    let patch = json!({"verb": "patch", "objectRef": target("", "pods", "status"), "requestObject": {"status": {"phase": "Failed"}}});
    assert_eq!(
        change(patch).body,
        Some(Body { meta: None, detail: Detail::PodStatusPatch(Some(Phase::Failed), Some(Box::default())) })
    );
}

#[test]
fn a_logged_collection_is_deleted_item_by_item() {
    let items = ["a", "b"].map(|name| json!({"metadata": {"name": name, "namespace": "team"}, "spec": {}}));
    let record =
        record(json!({"verb": "deletecollection", "responseObject": {"kind": "WorkloadList", "items": items}}));
    let deleted = observed(decode(record.to_string())).into_iter().map(|what| match what {
        What::Change(change) if change.verb == Verb::Delete => change.object.name,
        other => panic!("{other:?}"),
    });
    assert_eq!(deleted.collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn the_actor_is_the_impersonated_user() {
    let change = change(json!({"impersonatedUser": {"username": "alice"}, "userAgent": "kubectl/v1.34.3"}));
    let actor = Actor { name: "alice".into(), class: ActorClass::User };
    assert_eq!(change.origin, Origin::Audit { id: Some(Id::new("a1")), actor, kueue: None });
}

#[test]
fn two_leases_are_signs_of_life() {
    let lease = |namespace, name| {
        what(
            json!({"objectRef": {"apiGroup": "coordination.k8s.io", "resource": "leases", "namespace": namespace, "name": name}}),
        )
    };
    assert_eq!(lease("kube-system", "apiserver-abc"), What::Heartbeat { lease: "apiserver-abc".into() });
    assert_eq!(
        lease("kueue-system", "c1f6bfd2.kueue.x-k8s.io"),
        What::KueueLease(Some(Box::new(Lease { namespace: "kueue-system".into(), ..Lease::default() })))
    );
    assert_eq!(lease("kube-node-lease", "apiserver-abc"), What::Tick);
}

#[test]
fn ticks_are_thinned_but_keep_the_earliest_and_the_latest() {
    let at = |time: &str| format!("2026-01-31T08:00:{time}Z");
    let lines = ["00.5", "00.2", "00.7", "01.1", "01.9", "01.3"]
        .map(|time| record(json!({"verb": "get", "stageTimestamp": at(time)})).to_string());
    let batch = decode(lines.join("\n"));
    let times: Vec<_> = batch.groups[0].observations.iter().map(|tick| tick.time).collect();
    assert_eq!(times, ["00.5", "01.1", "00.2", "01.9"].map(|time| at(time).parse().unwrap()));
    assert_eq!(batch.records(), 6);
}

#[test]
fn both_event_apis_read_alike() {
    let about = json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": "team", "name": "j", "uid": "u"});
    let (first, last, text) = ("2026-01-31T08:00:00Z", "2026-01-31T08:05:00Z", "Created Workload: team/job-j-1a2b3");
    let core = json!({"metadata": {"uid": "e"}, "involvedObject": about, "reason": "CreatedWorkload", "message": text,
        "source": {"component": "batch/job-kueue-controller"}, "count": 3, "firstTimestamp": first, "lastTimestamp": last, "eventTime": null});
    let new = json!({"metadata": {"uid": "e"}, "regarding": about, "reason": "CreatedWorkload", "note": text,
        "reportingController": "batch/job-kueue-controller", "eventTime": first, "series": {"count": 3, "lastObservedTime": last}});
    let batch = decode(core.to_string());
    assert_eq!(batch, decode(new.to_string()));
    let Observation { time, what: What::Event(event) } = &batch.groups[0].observations[0] else { panic!("{batch:?}") };
    assert_eq!((*time, event.first, event.count), (last.parse().unwrap(), first.parse().ok(), 3));
    assert_eq!(event.workload, "job-j-1a2b3");

    let routine =
        json!({"involvedObject": about, "reason": "SuccessfulCreate", "type": "Normal", "lastTimestamp": last});
    assert_eq!(observed(decode(routine.to_string())), []);
}

#[test]
fn limits_apply_to_what_matters() {
    let decoder = Decoder::new(OwnerTable::default(), Limits { record_bytes: 1000, nesting: 8, body_bytes: 5000 });
    let counts = |fields: Value| {
        let batch = decoder.body(json!({"items": [record(fields), record(json!({}))]}).to_string().as_bytes()).unwrap();
        (batch.records(), batch.unreadable(), batch.over_limit)
    };
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(counts(json!({"requestObject": "x".repeat(1000)})), (1, 1, 1));
    assert_eq!(
        counts(json!({"requestObject": "x".repeat(1000), "objectRef": target("", "configmaps", "")})),
        (2, 0, 0)
    );
    assert_eq!(counts(json!({"requestObject": nested(7)})), (2, 0, 0));
    assert_eq!(counts(json!({"requestObject": nested(8)})), (1, 1, 1));
    assert_eq!(decoder.body(&zstd::encode_all(&[b' '; 5001][..], 1).unwrap()), Err(Rejection::TooLarge(5000)));
}

#[test]
fn a_forwarded_message_gives_what_was_put_in_unless_it_is_newer() {
    let mut batch = decode(format!("{}\nnoise", record(json!({}))));
    let group = &mut batch.groups[0];
    group.cluster = Some("east".into());
    let message = forwarded::encode(Some("east"), group.records, group.unreadable, &group.observations);
    assert_eq!(decode(message).groups, batch.groups);
    assert_eq!(Decoder::default().body(br#"{"kueuewatch":3,"other":[]}"#), Err(Rejection::Newer(3)));
}

#[test]
fn firehose_gets_its_request_id_back_even_for_a_probe() {
    use base64::{Engine, engine::general_purpose::STANDARD};
    let probe = json!({"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "CWL CONTROL MESSAGE"}]});
    let batch =
        decode(json!({"requestId": "r-1", "records": [{"data": STANDARD.encode(probe.to_string())}]}).to_string());
    assert_eq!(batch, Decoded { request_id: Some("r-1".into()), ..Decoded::default() });
}
