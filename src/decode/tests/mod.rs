//! What the decoder's tests share.

mod envelopes;
mod facts;
mod framing;
mod objects;
mod properties;
mod records;

use serde_json::{Value, json};

use super::{Decoded, Decoder};
use crate::model::*;

const CANARY: &str = "canary-must-never-be-shown";

/// A successful write of a Workload at the Metadata level, with these fields laid over it.
fn record(fields: Value) -> Value {
    let mut record = json!({
        "auditID": "a1",
        "stage": "ResponseComplete",
        "requestURI": "/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads/w",
        "verb": "update",
        "user": {"username": "system:serviceaccount:kueue-system:kueue-controller-manager"},
        "userAgent": "kueue/v0.19.2 (linux/amd64) 1a2b3c4",
        "objectRef": {"resource": "workloads", "namespace": "team", "name": "w", "apiGroup": KUEUE_GROUP},
        "responseStatus": {"code": 200},
        "stageTimestamp": "2026-01-31T08:00:00.000001Z",
    });
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn decode(bytes: impl AsRef<[u8]>) -> Decoded {
    Decoder::default().body(bytes.as_ref()).unwrap()
}

fn observed(batch: Decoded) -> Vec<What> {
    batch.groups.into_iter().flat_map(|group| group.observations).map(|observation| observation.what).collect()
}

/// The one thing that `record(fields)` says.
#[track_caller]
fn what(fields: Value) -> What {
    let batch = decode(record(fields).to_string());
    assert_eq!(batch.problems, []);
    let [what] = observed(batch).try_into().unwrap();
    what
}

#[track_caller]
fn change(fields: Value) -> Change {
    match what(fields) {
        What::Change(change) => *change,
        other => panic!("not a change: {other:?}"),
    }
}
