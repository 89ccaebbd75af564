//! `--redact` on the recordings.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;
use tempfile::TempDir;

use super::{COLLECTOR, RACE};
use crate::support::{kueuewatch, recordings};

const KEY: (&str, &str) = ("KUEUEWATCH_REDACT_KEY", "the key of the tests");

fn run(args: &[&str], input: &Path, (variable, value): (&str, &str)) -> String {
    let output = kueuewatch().args(args).arg(input).env(variable, value).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The data in an HTML report: the report, the timelines and the waste.
fn saved(html: &str) -> Value {
    let json = html.split_once(r#"id="embedded">"#).unwrap().1.split_once("</script>").unwrap().0;
    serde_json::from_str::<Value>(json).unwrap()["saved"].take()
}

fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, found)),
        _ => {}
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-')
}

/// The namespaces, names and users in a log, less those that every cluster has.
fn names_in(recording: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in recordings::lines(recording) {
        let record: Value = serde_json::from_str(&line).unwrap();
        let (object, user) = (&record["objectRef"], record["user"]["username"].as_str().unwrap());
        let is_public = user.contains("kube-") || user.contains("kueue-system") || user == "system:apiserver";
        names.extend(user.rsplit(':').next().filter(|_| !is_public).map(String::from));
        if record["verb"] != "get" && object["namespace"] != "kube-system" && object["resource"] != "serviceaccounts" {
            let created = &record["responseObject"]["metadata"]["name"];
            names.extend(
                [&object["namespace"], &object["name"], created]
                    .iter()
                    .filter_map(|name| name.as_str())
                    .map(String::from),
            );
        }
    }
    // Some names are also the report's own words: in accounts, as a class of actor, a command, a reason or in prose.
    let own_words = ["system", "kubernetes", "serve", "too-big", "first", "next"];
    for public in ["default", "kueue-system", "kube-system", "kueue-controller-manager"].into_iter().chain(own_words) {
        names.remove(public);
    }
    names
}

#[test]
fn no_name_survives() {
    for recording in ["kueue-0.14-main", "kueue-0.19-frameworks", "kueue-0.19-outage"] {
        let (names, folder) = (names_in(recording), TempDir::new().unwrap());
        let log = recordings::path(recording, "audit.jsonl.zst");
        let config = folder.path().join("config.yaml");
        fs::write(&config, "contexts: {secretcluster: secretcontext}").unwrap();
        let args =
            ["analyze", "--format=html", "--cluster=secretcluster", "--redact", "--config", config.to_str().unwrap()];
        let data = saved(&run(&args, &log, KEY));
        assert!(data["timelines"][0]["entries"][0].is_object() && data.to_string().contains("--context="));
        let mut texts = vec![];
        strings(&data, &mut texts);
        let lines: BTreeSet<_> =
            texts.iter().flat_map(|text| text.lines()).filter(|line| !line.starts_with("# ")).collect();
        let survives = |word: &str| names.contains(word) || word.contains("secret");
        let leaks: Vec<_> = lines
            .iter()
            .flat_map(|line| words(line).filter(|word| survives(word)).map(move |word| (word, line)))
            .collect();
        assert!(leaks.is_empty(), "{recording}: {leaks:#?}");
    }
}

#[test]
fn pseudonyms_agree_between_commands_and_keep_the_story() {
    let log = recordings::path(RACE, "audit.jsonl.zst");
    let report: Value = serde_json::from_str(&run(&["analyze", "--format=json", "--redact"], &log, KEY)).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let [churn, leak] =
        ["recreated", "no-pods"].map(|cause| findings.iter().find(|found| found["cause"] == cause).unwrap());
    assert_eq!(churn["actor"], COLLECTOR);
    assert!(churn["related"].as_array().unwrap().contains(&leak["id"]));
    let owner = format!("{}/{}", churn["namespace"].as_str().unwrap(), churn["owner"]["name"].as_str().unwrap());
    assert!(leak["summary"].as_str().unwrap().starts_with(&format!("StatefulSet {owner} had no pod")), "{leak}");

    for command in [&["explain", "StatefulSet/db", "-n", "sts-race-lost"][..], &["analyze"]] {
        let text = run(&[command, &["--redact"]].concat(), &log, KEY);
        assert!(text.contains(&owner) && text.contains("534 ms"), "{text}");
        let names = ["db", "db-0", "statefulset-db-ae577", "sts-race-lost", "dev-user", "main", "node-1"];
        assert!(!words(&text).any(|word| names.contains(&word)), "{text}");
    }
}

#[test]
fn a_users_pseudonyms_are_stable_and_nobody_elses() {
    let (log, ours, theirs) =
        (recordings::path(RACE, "audit.jsonl.zst"), TempDir::new().unwrap(), TempDir::new().unwrap());
    let report = |home: &Path| run(&["analyze", "--redact"], &log, ("XDG_STATE_HOME", home.to_str().unwrap()));
    let first = report(ours.path());
    assert_eq!(report(ours.path()), first);
    assert_ne!(report(theirs.path()), first);
    let key = ours.path().join("kueuewatch/redact.key");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o077, 0);
    // With a file where the folder should be, no key can be kept, and the report is redacted all the same.
    assert!(!report(&key).contains("sts-race"));
}
