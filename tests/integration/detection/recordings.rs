//! Each recording, in each view that users have of a cluster, against its `expected.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json, value::RawValue};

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
    fn gives_away_totals(&self) -> bool {
        self.object["resource"].as_str().is_some_and(|name| name.ends_with("queues"))
            && self.object["subresource"] == "status"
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

fn is_match(found: &Value, want: &Value, complete: bool) -> bool {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let time = |value: &Value| chrono::DateTime::parse_from_rfc3339(&text(value)).unwrap();
    let unless_absent = |key: &str, test: &dyn Fn(&Value) -> bool| want.get(key).is_none_or(test);
    let in_full = || {
        want["cause"].as_array().unwrap().contains(&found["cause"])
            && found["confidence"] == "confirmed"
            && ["summary", "remedy"].iter().all(|key| !text(&found[key]).is_empty())
            && found["evidence"] != json!([])
            && unless_absent("outcome", &|outcome| found["outcome"] == *outcome)
            && (want["kind"] == "churn" || found["state"] == want["state"])
            && time(&found["firedAt"]) <= time(&want["firedBy"])
    };
    found["kind"] == want["kind"]
        && format!("{}/{}", text(&found["owner"]["kind"]), text(&found["owner"]["name"])) == text(&want["owner"])
        && text(&found["actor"]).contains(&text(&want["actor"]))
        && unless_absent("held", &|held| same_amounts(&found["held"], held))
        && unless_absent("blocks", &|count| found["blocked"].as_array().unwrap().len() == *count)
        && (!complete || in_full())
}

fn problems(view: &str, report: &Value, expected: &Value) -> Vec<String> {
    let complete = matches!(view, "full" | "disordered");
    let fired: Vec<_> =
        report["findings"].as_array().unwrap().iter().filter(|found| found["state"] != "pending").collect();
    let (cases, mut problems) = (expected["cases"].as_object().unwrap(), vec![]);
    let mut seen = BTreeSet::new();
    for found in &fired {
        let case = found["namespace"].as_str().and_then(|name| cases.get(name));
        let allows = |case: &Value| {
            let must = case["must"].as_array().unwrap().iter().map(|want| &want["kind"]);
            must.chain(case["may"].as_array().unwrap()).any(|kind| *kind == found["kind"])
        };
        let cause = if found["kind"] == "quota-leak" { &found["kind"] } else { &found["cause"] };
        let is_first =
            seen.insert(json!([found["namespace"], found["kind"], cause, found["owner"]["name"]]).to_string());
        if !(is_first && case.map_or(found["cause"] == "controller" && cases.contains_key("kueue-outage"), allows)) {
            problems.push(format!("false alarm: {}", found["summary"]));
        }
    }
    for (name, case) in cases {
        for want in case["must"].as_array().unwrap() {
            let due = complete || want["seen"].as_array().unwrap().contains(&json!(view));
            if due && !fired.iter().any(|found| found["namespace"] == *name && is_match(found, want, complete)) {
                problems.push(format!("missed in {name}: {want}"));
            }
        }
        let queue = report["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == *name);
        let held = queue.map_or(&Value::Null, |queue| &queue["held"]);
        if (complete || view.ends_with("snapshot")) && !same_amounts(held, &case["queueHeld"]) {
            problems.push(format!("{name} holds {held}, and Kueue says {}", case["queueHeld"]));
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
    let blind: Vec<_> = lines.iter().filter(|line| !line.gives_away_totals()).collect();
    let texts = |lines: &[&Line<'_>]| lines.iter().map(|line| line.text.to_owned()).collect::<Vec<_>>();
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
    view("full", texts(&blind));
    view("disordered", texts(&batches.concat()));
    for percent in [15, 30, 45, 60] {
        view("late-start", lines[lines.len() * percent / 100..].iter().map(|line| line.text.into()).collect());
    }
    view("managed", lines.iter().filter_map(Line::on_a_managed_cluster).collect());
    view("metadata", lines.iter().map(Line::at_metadata_level).collect());
    view("managed+snapshot", blind.iter().filter_map(|line| line.on_a_managed_cluster()).collect());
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
