//! What the remedies offer for the recorded faults. `crate::remedies` runs the commands.

use serde_json::Value;

use crate::support::recordings;

fn findings(recording: &str) -> Vec<Value> {
    let report = recordings::analyze([recordings::path(recording, "audit.jsonl.zst")]);
    report["findings"].as_array().unwrap().clone()
}

fn commands<'a>(finding: &'a Value, kind: &str) -> Vec<&'a str> {
    let steps = finding["steps"].as_array().unwrap().iter();
    steps.filter(|step| step["kind"] == kind).filter_map(|step| step["command"].as_str()).collect()
}

#[test]
fn a_paste_only_reads_and_only_a_finding_that_needs_one_offers_an_action() {
    let all: Vec<_> = recordings::names().iter().flat_map(|name| findings(name)).collect();
    assert!(all.iter().any(|finding| !commands(finding, "action").is_empty()));
    for finding in &all {
        let remedy = finding["remedy"].as_str().unwrap();
        let pasted: Vec<_> = remedy.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(pasted, commands(finding, "check"));
        // An interactive zsh takes `#` for a command that it cannot find, and reads the rest of the line.
        for comment in remedy.lines().filter(|line| line.starts_with('#') && !line.contains("kubectl")) {
            assert!(!comment.contains(['\'', '"', '`', '$', ';', '&', '|', '<', '>', '(']), "{comment}");
        }
        for check in pasted {
            let verb = check.split(' ').skip(1).find(|word| !word.starts_with("--")).unwrap();
            assert!(["get", "describe", "logs"].contains(&verb), "{remedy}");
        }
        let ended_well = ["recovered", "removed", "retracted"].iter().any(|outcome| finding["outcome"] == *outcome);
        let is_unsure =
            finding["state"] == "pending" || finding["confidence"] == "suspected" && finding["state"] == "firing";
        for action in commands(finding, "action") {
            assert!(!ended_well && !is_unsure, "{remedy}");
            assert!(action.contains("uid"), "{remedy}");
        }
    }
}

/// A namespace, a cause, part of each action's command, and the number of the known bug.
type Expectation = (&'static str, &'static str, &'static [&'static str], Option<u32>);

#[track_caller]
fn expect(recording: &str, expectations: &[Expectation]) {
    let findings = findings(recording);
    for (namespace, cause, parts, bug) in expectations {
        let found = findings.iter().find(|found| found["namespace"] == *namespace && found["cause"] == *cause);
        let found = found.unwrap_or_else(|| panic!("no {cause} in {namespace}"));
        let actions = commands(found, "action");
        let is_right =
            actions.len() == parts.len() && actions.iter().zip(*parts).all(|(action, part)| action.contains(part));
        assert!(is_right, "{namespace}: {}", found["remedy"].as_str().unwrap());
        let number = found["knownIssue"]["url"].as_str().map(|url| url.rsplit('/').next().unwrap().parse().unwrap());
        assert_eq!(number, *bug, "{namespace}");
    }
}

const DEACTIVATE: &str = r#""active":false"#;
const REACTIVATE: &str = r#""active":true"#;

#[test]
fn the_action_and_the_known_bug_follow_from_the_reason_and_the_owners_kind() {
    expect(
        "kueue-0.18-operators",
        &[
            ("crash-loop", "pods-not-running", &[], None),
            ("preemptor-starved", "starved", &[r#""Hold""#, r#""None""#, DEACTIVATE, REACTIVATE], Some(13662)),
            ("preemptor-starved-2", "evicted-repeatedly", &[], None),
            ("ray-first-slice-gone", "not-removed", &["schedulingGates"], Some(14129)),
            ("ray-scales-past-quota", "beyond-quota", &[], Some(11977)),
            ("raycluster-cleanup", "suspended", &[], Some(8443)),
            ("rayjob-invalid", "owner-finished", &["/workloads/", "finalizers"], Some(13413)),
            ("serving-group-sts", "no-pods", &["/workloads/", "finalizers"], Some(13830)),
        ],
    );
    expect(
        "kueue-0.18-timeouts",
        &[
            ("group-not-replaced", "evicted-repeatedly", &[], Some(12656)),
            ("jobset-eviction-wedged", "eviction-stuck", &[r#""active":false}}' && kubectl"#], Some(14811)),
            ("requeue-limit", "evicted-repeatedly", &["/workloads/"], Some(15255)),
        ],
    );
}
