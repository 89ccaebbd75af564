//! A recording gives the same findings in each envelope.

use serde_json::json;

use super::{wrappers::*, *};

/// The recording with the bodies removed from the records that `strip` selects.
fn without_bodies(strip: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut records = RECORDS.clone();
    for record in records.iter_mut().filter(|record| strip(record)) {
        record.as_object_mut().unwrap().retain(|key, _| !key.ends_with("Object"));
    }
    records
}

fn managed() -> Vec<Value> {
    without_bodies(|record| record["objectRef"]["apiGroup"].as_str().is_some_and(|group| group.contains('.')))
}

/// What does not depend on the UIDs, which some envelopes lose.
fn stories(report: &Value) -> Vec<Value> {
    let story = |found: &Value| {
        json!([
            found["cause"],
            found["namespace"],
            found["owner"]["name"],
            found["actor"],
            found["confidence"],
            found["firedAt"]
        ])
    };
    let mut stories: Vec<_> = recordings::fired(report).iter().map(story).collect();
    stories.sort_by_key(Value::to_string);
    stories
}

#[test]
fn each_envelope_gives_the_findings_of_the_bare_log() {
    for (form, wrap) in LOSSLESS {
        let run = analyze(wrap(&RECORDS));
        let report = run.report();
        assert_same_findings(&report, &CLEAN, form);
        assert_eq!(report["input"]["records"], LINES.len(), "{form}");
        assert_eq!(report["input"]["unreadable"], 0, "{form}: {}", run.err);
    }
}

#[test]
fn gke_entries_give_the_findings_of_the_bare_log_at_the_same_level() {
    let managed = managed();
    let expected = stories(&analyze(joined(&managed)).report());
    assert!(!expected.is_empty());
    for (form, wrap) in GKE {
        assert_same_findings(&analyze(wrap(&RECORDS)).report(), &CLEAN, form);
        assert_eq!(stories(&analyze(wrap(&managed)).report()), expected, "{form}");
    }
}

#[test]
fn bodies_without_metadata_count_as_no_bodies() {
    // Events and patches of a pod's status need no metadata to be understood.
    let usable =
        |record: &Value| record["objectRef"]["resource"] == "events" || record["objectRef"]["resource"] == "pods";
    let mut bare = without_bodies(|record| !usable(record));
    for record in bare.iter_mut().filter(|record| record["objectRef"]["resource"] == "pods") {
        record["responseObject"] = Value::Null;
    }
    let report = analyze(elastic(&RECORDS)).report();
    assert_eq!(stories(&report), stories(&analyze(joined(bare)).report()));
    assert_eq!(report["input"]["records"], LINES.len());
    assert_ne!(report["blindSpots"], json!([]));
}

fn clusters(report: &Value) -> Vec<&str> {
    let mut names: Vec<_> =
        report["queues"].as_array().unwrap().iter().map(|queue| queue["cluster"].as_str().unwrap()).collect();
    names.dedup();
    names
}

#[test]
fn an_envelope_names_the_cluster_of_the_files_beside_it_too() {
    let folder = Folder::new();
    folder.file("snapshot", recordings::unpack(RECORDING, "snapshot.json.zst"));
    for (form, wrap) in LOSSLESS[..NAMING].iter().chain(&GKE) {
        folder.file("log", wrap(&RECORDS[..20]));
        assert_eq!(clusters(&folder.analyze(&["--format=json", "snapshot", "log"], b"").report()), ["east"], "{form}");
    }
}

#[test]
fn two_clusters_are_kept_apart() {
    let east = String::from_utf8(GKE[1].1(&RECORDS)).unwrap();
    let report = analyze(east.replace(r#""cluster_name":"east""#, r#""cluster_name":"west""#) + &east).report();
    assert_eq!(clusters(&report), ["east", "west"]);
    assert_eq!(recordings::fired(&report).len(), 2 * recordings::fired(&CLEAN).len());
}

#[test]
fn an_envelope_of_other_logs_is_no_error_but_is_not_called_healthy() {
    let run = analyze(LOSSLESS[1].1(&[]));
    assert_eq!(run.status, 0);
    assert!(run.err.contains("none of the 1 log line(s) in the input is an audit record"), "{}", run.err);
    assert_ne!(run.report()["blindSpots"], json!([]));
}

#[test]
fn a_must_gather_folder_is_read_whole() {
    let folder = Folder::new();
    for node in 0..3 {
        let own = joined(LINES.iter().skip(node).step_by(3));
        folder.file(&format!("audit_logs/kube-apiserver/master-{node}-audit.log.gz"), gzip(own));
    }
    folder.file("audit_logs/kube-apiserver.audit_logs_listing", "master-0 audit.log\n");
    folder.file("audit_logs/etcd/master-0-etcd.log.gz", gzip(r#"{"level":"info","msg":"compacted"}"#));
    folder.file(".git/config", "[core]\n");
    let run = folder.analyze(&["--format=json", "."], b"");
    assert_same_findings(&run.report(), &CLEAN, "must-gather");
    assert_eq!(run.report()["input"]["unreadable"], 0);
    assert_eq!(run.err, "warning: passed over 2 file(s) in the folders that hold no record\n");
}

#[test]
fn a_partial_answer_gives_a_warning_and_a_blind_spot_up_to_its_latest_record() {
    // Newest first, and long enough to be read in several parts.
    let rows = LINES
        .iter()
        .rev()
        .map(|line| json!([{"field": "@message", "value": line}, {"field": "pad", "value": "x".repeat(4000)}]));
    let run = analyze(json!({"results": rows.collect::<Vec<_>>(), "status": "Timeout"}).to_string());
    assert!(run.err.starts_with("warning: input: Logs Insights marks this answer as partial"), "{}", run.err);
    let report = run.report();
    let latest = &CLEAN["input"]["to"].as_str().unwrap()[..19];
    assert!(report["blindSpots"].to_string().contains(&format!("before {latest}")), "{}", report["blindSpots"]);
    assert_eq!(report["input"]["records"], LINES.len());
}
