//! Each recording, in each view that users have of a cluster, against its `expected.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json, value::RawValue};
use wildmatch::WildMatch;

use crate::support::{CANARY, recordings};

/// An audit record whose bodies stay unparsed.
type Record<'a> = BTreeMap<&'a str, &'a RawValue>;

struct Line<'a> {
    text: &'a str,
    record: Record<'a>,
    object: Value,
}

impl Line<'_> {
    fn without(&self, bodies: &[&str], level: &str) -> String {
        let level = RawValue::from_string(json!(level).to_string()).unwrap();
        let mut record: Record<'_> = self.record.clone();
        record.retain(|key, _| !bodies.contains(key));
        record.insert("level", &level);
        serde_json::to_string(&record).unwrap()
    }

    fn at_metadata_level(&self) -> String {
        self.without(&["requestObject", "responseObject"], "Metadata")
    }

    /// As EKS and AKS log it.
    fn on_a_managed_cluster(&self) -> Option<String> {
        let (group, user) = (self.object["apiGroup"].as_str().unwrap_or(""), self.record["user"].get());
        let from_kubelet = user.contains("system:node:") && self.object["subresource"] == "status";
        match group {
            "" if self.object["resource"] == "events" => None,
            _ if self.record["level"].get() == r#""Metadata""# => Some(self.text.into()),
            "" | "apps" | "batch" if from_kubelet || user.contains(":namespace-controller") => {
                Some(self.without(&["responseObject"], "Request"))
            }
            "" | "apps" | "batch" => Some(self.text.into()),
            _ => Some(self.at_metadata_level()),
        }
    }

    /// A queue's status holds the totals that the ledger has to work out for itself.
    fn without_totals(&self) -> String {
        if !text(&self.object["resource"]).ends_with("queues") {
            return self.text.into();
        }
        let mut record: Value = serde_json::from_str(self.text).unwrap();
        for body in ["requestObject", "responseObject"] {
            if let Some(Value::Object(status)) = record.pointer_mut(&format!("/{body}/status")) {
                status.retain(|key, _| !key.starts_with("flavor"));
            }
        }
        record.to_string()
    }
}

fn same_amounts(a: &Value, b: &Value) -> bool {
    let positive = |amounts: &Value| -> Vec<_> {
        let all =
            amounts.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.as_f64().unwrap()));
        all.filter(|(_, value)| *value > 0.0).collect()
    };
    positive(a) == positive(b)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether the finding is of this kind, and its owner matches the pattern.
fn is_about(found: &Value, kind: &str, owner: &str) -> bool {
    let name = format!("{}/{}", text(&found["owner"]["kind"]), text(&found["owner"]["name"]));
    found["kind"] == kind && WildMatch::new_case_insensitive(owner).matches(&name)
}

fn is_match(found: &Value, want: &Value, complete: bool) -> bool {
    let time = |value: &Value| chrono::DateTime::parse_from_rfc3339(text(value)).unwrap();
    let unless_absent = |key: &str, test: &dyn Fn(&Value) -> bool| want.get(key).is_none_or(test);
    let blocks = |part: &Value| list(&found["blocked"]).iter().any(|name| text(name).contains(text(part)));
    let in_full = || {
        list(&want["cause"]).contains(&found["cause"])
            && found["confidence"] == "confirmed"
            && ["summary", "remedy"].iter().all(|key| !text(&found[key]).is_empty())
            && found["evidence"] != json!([])
            && ["outcome", "severity"].iter().all(|key| unless_absent(key, &|value| found[key] == *value))
            && (want["kind"] == "churn" || [text(&found["state"]), "pending", "any"].contains(&text(&want["state"])))
            && unless_absent("firedBy", &|limit| time(&found["firedAt"]) <= time(limit))
    };
    is_about(found, text(&want["kind"]), text(&want["owner"]))
        && (found["state"] != "pending" || want["state"] == "pending")
        && text(&found["actor"]).contains(text(&want["actor"]))
        && unless_absent("held", &|held| same_amounts(&found["held"], held))
        && unless_absent("blocks", &|count| list(&found["blocked"]).len() == *count)
        && !list(&want["notBlocked"]).iter().any(blocks)
        && (!complete || in_full())
}

/// Whether the case expects or allows the finding. Without bodies the top of an owner chain may be hidden.
fn is_fair(found: &Value, case: &Value, complete: bool) -> bool {
    let due =
        list(&case["must"]).iter().map(|want| (text(&want["kind"]), if complete { text(&want["owner"]) } else { "*" }));
    let allowed = list(&case["may"]).iter().map(|entry| text(entry).split_once(' ').unwrap_or((text(entry), "*")));
    due.chain(allowed).any(|(kind, owner)| is_about(found, kind, owner))
}

fn problems(view: &str, report: &Value, expected: &Value) -> Vec<String> {
    let complete = matches!(view, "full" | "disordered");
    let (cases, findings, mut problems) = (expected["cases"].as_object().unwrap(), list(&report["findings"]), vec![]);
    let queue_of = |name: &String| cases[name]["queue"].as_str().unwrap_or(name).to_owned();
    // A finding belongs to its namespace's case, one about a queue to that queue's, and any other to `cluster`.
    let case_of = |found: &Value| match text(&found["owner"]["kind"]) {
        "ClusterQueue" => {
            cases.keys().find(|name| found["owner"]["name"] == queue_of(name)).cloned().unwrap_or_default()
        }
        _ => found["namespace"].as_str().unwrap_or("cluster").to_owned(),
    };
    let mut seen = BTreeSet::new();
    for found in findings.iter().filter(|found| found["state"] != "pending") {
        let cause = if found["kind"] == "quota-leak" { &found["kind"] } else { &found["cause"] };
        let is_first =
            seen.insert(json!([found["namespace"], found["kind"], cause, found["owner"]["name"]]).to_string());
        let is_the_outage = found["cause"] == "controller" && cases.contains_key("kueue-outage");
        if !(is_first && cases.get(&case_of(found)).map_or(is_the_outage, |case| is_fair(found, case, complete))) {
            problems.push(format!("false alarm: {}", found["summary"]));
        }
    }
    for (name, case) in cases {
        for want in list(&case["must"]).iter().filter(|want| complete || list(&want["seen"]).contains(&json!(view))) {
            if !findings.iter().any(|found| case_of(found) == *name && is_match(found, want, complete)) {
                problems.push(format!("missed in {name}: {want}"));
            }
        }
        let queue = list(&report["queues"]).iter().find(|queue| queue["name"] == queue_of(name));
        let held = queue.map_or(&Value::Null, |queue| &queue["held"]);
        let total = case.get("queueHeld").filter(|_| complete || view.ends_with("snapshot"));
        if let Some(total) = total.filter(|total| !same_amounts(held, total)) {
            problems.push(format!("{name} holds {held}, and Kueue says {total}"));
        }
    }
    if matches!(view, "managed" | "metadata") && report["blindSpots"] == json!([]) {
        problems.push("no blind spot".into());
    }
    if report.to_string().contains(CANARY) {
        problems.push("the report shows a secret".into());
    }
    problems.into_iter().map(|problem| format!("[{view}] {problem}")).collect()
}

fn check(recording: &str) {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(recordings::path(recording, "expected.json")).unwrap()).unwrap();
    let log = recordings::unpack(recording, "audit.jsonl.zst");
    let parse = |text| {
        let record: Record<'_> = serde_json::from_str(text).unwrap();
        Line { text, object: serde_json::from_str(record["objectRef"].get()).unwrap(), record }
    };
    let lines: Vec<_> = log.lines().map(parse).collect();
    let blind: Vec<_> = lines.iter().map(Line::without_totals).collect();
    let mut batches: Vec<_> = blind.chunks(100).chain(blind.chunks(100).step_by(3)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut batches);

    let folder = tempfile::tempdir().unwrap();
    let (file, snapshot) = (folder.path().join("audit.jsonl"), recordings::path(recording, "snapshot.json.zst"));
    let mut found = vec![];
    let mut view = |view: &str, lines: Vec<String>| {
        std::fs::write(&file, lines.join("\n") + "\n").unwrap();
        let mut arguments = if lines.is_empty() { vec![] } else { vec![file.to_str().unwrap()] };
        if view.ends_with("snapshot") {
            arguments.extend([snapshot.to_str().unwrap(), "--at", expected["endsAt"].as_str().unwrap()]);
        }
        found.extend(problems(view, &recordings::analyze(arguments), &expected));
    };
    view("full", blind.clone());
    view("disordered", batches.concat());
    for percent in [15, 30, 45, 60] {
        view("late-start", lines[lines.len() * percent / 100..].iter().map(|line| line.text.into()).collect());
    }
    view("managed", lines.iter().filter_map(Line::on_a_managed_cluster).collect());
    view("metadata", lines.iter().map(Line::at_metadata_level).collect());
    view("managed+snapshot", lines.iter().filter_map(Line::on_a_managed_cluster).collect());
    view("snapshot", vec![]);
    assert!(found.is_empty(), "{recording}:\n{}", found.join("\n"));
}

#[test]
fn the_recordings_of_kueue_0_14_give_their_findings_in_every_view() {
    let names: Vec<_> = recordings::names().into_iter().filter(|name| name.contains("0.14")).collect();
    assert!(!names.is_empty());
    names.iter().for_each(|name| check(name));
}

#[test]
fn all_later_recordings_give_their_findings_in_every_view() {
    let names: Vec<_> = recordings::names().into_iter().filter(|name| !name.contains("0.14")).collect();
    assert!(!names.is_empty());
    names.iter().for_each(|name| check(name));
}
