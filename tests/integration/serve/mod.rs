//! `serve`: its routes, its state folder, its limits and its watch over itself.

mod api;
mod configuration;
mod intake;
mod limits;
mod lossy;
mod metrics;
mod monitor;
mod sources;
mod state;

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::support::recordings;

/// One recreation and one leak, both of StatefulSet `sts-race-lost/db`.
const RACE: &str = "kueue-0.14-race";
const RACE_TIMELINE: &str = "/api/v1/timeline?namespace=sts-race-lost&kind=statefulset&name=db";

/// What `analyze` finds in a recording's log.
fn analyzed(recording: &str) -> Value {
    recordings::analyze([recordings::path(recording, "audit.jsonl.zst")])
}

fn time_of(line: &str) -> DateTime<Utc> {
    let (_, rest) = line.rsplit_once(r#""stageTimestamp":""#).unwrap();
    rest.split('"').next().unwrap().parse().unwrap()
}

fn time_at(value: &Value) -> DateTime<Utc> {
    value.as_str().unwrap().parse().unwrap()
}

/// An audit record of a read, which does nothing but move the clock.
fn read_at(time: DateTime<Utc>) -> String {
    let time = time.to_rfc3339_opts(SecondsFormat::Micros, true);
    let record = json!({
        "level": "Metadata", "auditID": format!("read-{time}"), "stage": "ResponseComplete", "verb": "get",
        "requestURI": "/api/v1/namespaces/default", "user": {"username": "alice"}, "responseStatus": {"code": 200},
        "objectRef": {"resource": "namespaces", "name": "default", "apiVersion": "v1"},
        "requestReceivedTimestamp": time, "stageTimestamp": time,
    });
    record.to_string()
}

fn finding<'a>(report: &'a Value, kind: &str) -> Option<&'a Value> {
    report["findings"].as_array().unwrap().iter().find(|found| found["kind"] == kind)
}

/// The race's log, cut ten seconds after its leak began.
fn race_until_pending() -> (Vec<String>, Vec<String>) {
    let cut = time_at(&finding(&analyzed(RACE), "quota-leak").unwrap()["since"]) + chrono::Duration::seconds(10);
    recordings::lines(RACE).into_iter().partition(|line| time_of(line) < cut)
}

/// Fails with the first finding that differs, since whole reports are too long to read.
#[track_caller]
fn assert_same_findings(found: &Value, expected: &Value, context: &str) {
    let (found, expected) = (recordings::fired(found), recordings::fired(expected));
    let names = |all: &[Value]| -> Vec<_> {
        all.iter().map(|one| format!("{} {} {} {}", one["id"], one["namespace"], one["cause"], one["state"])).collect()
    };
    assert_eq!(names(&found), names(&expected), "{context}");
    for (found, expected) in found.iter().zip(&expected) {
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&found[field], value, "{context}: {field} of {} {}", found["namespace"], found["cause"]);
        }
    }
}
