//! What `setup` and `generate` print and refuse, with no server.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::setup;
use crate::support::{CANARY, kueuewatch};

pub const COMPLIANCE: &str = r#"
apiVersion: audit.k8s.io/v1
kind: Policy
metadata: {name: compliance}
rules:
  # Too many to keep.
  - level: None
    verbs: [get, list, watch]
  - level: None
    users: ["system:apiserver"]
    namespaces:
    resources: [{group: coordination.k8s.io}]
  - level: Metadata
    resources:
      - resources: [secrets, configmaps]
  - level: RequestResponse
    resources:
      - group: batch
  - level: Metadata
"#;

/// Standard output and error, and the exit status.
fn run(args: &[&str], input: impl Into<Vec<u8>>) -> (String, String, i32) {
    let output = assert_cmd::Command::from_std(kueuewatch()).args(args).write_stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr), output.status.code().unwrap())
}

const MERGE: &[&str] = &["setup", "audit-policy", "--merge", "-"];

#[test]
fn a_merge_names_the_bodies_that_it_adds_and_is_done_once() {
    let (merged, warning, _) = run(MERGE, COMPLIANCE);
    assert!(warning.contains("\n  pods\n") && warning.contains("\n  workloads.kueue.x-k8s.io\n"), "{warning}");
    assert!(!warning.contains("jobs.batch") && !warning.contains("secrets"), "{warning}");
    let parsed = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    assert_eq!(parsed(&merged)["metadata"]["name"], "compliance");
    let (again, warning, _) = run(MERGE, &*merged);
    assert_eq!((parsed(&again), warning), (parsed(&merged), String::new()));

    let powershell = format!("\u{feff}{}", COMPLIANCE.replace('\n', "\r\n"));
    assert_eq!(run(MERGE, powershell.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).0, merged);
}

#[test]
fn a_policy_that_is_not_understood_is_not_merged() {
    let cases = [
        (COMPLIANCE.replace("users:", "user:"), "line 10"),
        (COMPLIANCE.replace("level: None", "level: Nothing"), "Nothing"),
        (COMPLIANCE.replace("/v1", "/v1beta1"), "must be a Policy of audit.k8s.io/v1"),
        (format!("apiVersion: v1\nkind: Config\nusers: [{{token: {CANARY}}}]"), "users"),
        (String::new(), "cannot read the audit policy"),
    ];
    for (policy, message) in cases {
        let (output, errors, code) = run(MERGE, policy);
        assert!(output.is_empty() && code == 2 && errors.contains(message) && !errors.contains(CANARY), "{errors}");
    }
}

#[test]
fn configured_and_named_owner_kinds_are_logged_and_read() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.yaml");
    fs::write(&config, "ownerKinds: [{group: example.com, kind: Analysis, resource: analyses}]").unwrap();
    for what in ["audit-policy", "rbac", "snapshot"] {
        let output = setup(&[what, "--config", config.to_str().unwrap(), "--owner-kind", "Workflow.argoproj.io"]);
        for resource in ["analyses", "workflows", "rayjobs", "workloads", "clusterqueues", "pods", "events"] {
            assert!(output.contains(resource), "{what} lacks {resource}");
        }
        assert!(!output.contains("secrets") && !output.contains("configmaps"));
        for kind in ["Secret", "workflows.argoproj.io", "Job.batch/v1", "Job.$(id)"] {
            assert_eq!(run(&["setup", what, "--owner-kind", kind], "").2, 2, "{kind}");
        }
    }
}

#[test]
fn the_role_only_reads() {
    let documents: Vec<Value> = serde_saphyr::from_multiple(&setup(&["rbac", "-n", "no", "--name", "123"])).unwrap();
    let rules = documents[0]["rules"].as_array().unwrap();
    assert!(rules.len() > 1 && rules.iter().all(|rule| rule["verbs"] == json!(["get", "list", "watch"])));
    assert_eq!(documents[1]["subjects"], json!([{"kind": "ServiceAccount", "namespace": "no", "name": "123"}]));
}

#[test]
fn the_webhook_address_is_completed() {
    let cases: [(&[&str], &str); 4] = [
        (&[], "http://127.0.0.1:9797/audit"),
        (&["--url", "https://[::1]:8443/watch/", "--cluster", "eu-1"], "https://[::1]:8443/watch/audit/eu-1"),
        (&["--url", "https://watch.example/audit"], "https://watch.example/audit"),
        (&["--url", "https://watch.example/audit/eu-1"], "https://watch.example/audit/eu-1"),
    ];
    for (args, server) in cases {
        let config: Value = serde_saphyr::from_str(&setup(&[&["webhook-config"], args].concat())).unwrap();
        assert_eq!(config["clusters"][0]["cluster"]["server"], server);
    }
    assert!(run(&["setup", "webhook-config", "--url", "http://watch.example"], "").1.contains("unencrypted"));
}

#[test]
fn a_webhook_configuration_that_would_not_work_is_refused() {
    let cases: [(&[&str], &str); 7] = [
        (&["--token-file", "token"], "need an https URL"),
        (&["--cert-file", "a.crt", "--key-file", "a.key"], "need an https URL"),
        (&["--url", "https://watch.example", "--cert-file", "a.crt"], "--key-file"),
        (&["--url", "https://user:password@watch.example"], "--token-file"),
        (&["--url", "watch.example:9797"], "must be like"),
        (&["--url", "https://watch.example/audit/a", "--cluster", "b"], "names a cluster already"),
        (&["--cluster", "a b"], "--cluster"),
    ];
    for (args, message) in cases {
        let (output, errors, code) = run(&[&["setup", "webhook-config"], args].concat(), "");
        assert!(output.is_empty() && code == 2 && errors.contains(message), "{args:?}: {errors}");
    }
}

#[test]
fn the_snapshot_command_keeps_a_context_as_one_word() {
    let context = "it's $(not) a \"command\"";
    let kubectl = r#"kubectl() { printf '%s\n' "$1" >&2; return 1; }"#;
    let script = format!("{kubectl}\n{}", setup(&["snapshot", "--context", context]));
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("--context={context}\n"));
    assert_eq!((output.status.code(), output.stdout), (Some(1), vec![]));
}

#[test]
fn completions_and_man_pages_cover_the_subcommands() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(&["generate", folder.path().join("new").to_str().unwrap()], "").2, 0);
    let files = [
        "completions/kueuewatch.bash",
        "completions/_kueuewatch",
        "completions/kueuewatch.fish",
        "man/kueuewatch-setup.1",
    ];
    for file in files {
        let text = fs::read_to_string(folder.path().join("new").join(file)).unwrap();
        assert!(text.contains("rbac"), "{file}");
    }
}
