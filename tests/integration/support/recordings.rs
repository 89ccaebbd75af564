//! The recordings in `fixtures/`, and `analyze` on them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::kueuewatch;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/recordings")
}

pub fn names() -> Vec<String> {
    let folders = std::fs::read_dir(root()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The path of a recording's file, such as `audit.jsonl.zst`.
pub fn path(recording: &str, file: &str) -> PathBuf {
    root().join(recording).join(file)
}

pub fn unpack(recording: &str, file: &str) -> String {
    String::from_utf8(zstd::decode_all(std::fs::File::open(path(recording, file)).unwrap()).unwrap()).unwrap()
}

/// The audit log's lines.
pub fn lines(recording: &str) -> Vec<String> {
    unpack(recording, "audit.jsonl.zst").lines().map(str::to_owned).collect()
}

/// The JSON report of `analyze` with these arguments.
#[track_caller]
pub fn analyze(args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Value {
    let output = kueuewatch().args(["analyze", "--format", "json"]).args(args).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The findings that have fired, by ID, without what depends on when the report was made.
pub fn fired(report: &Value) -> Vec<Value> {
    let mut findings: Vec<_> =
        report["findings"].as_array().unwrap().iter().filter(|found| found["state"] != "pending").cloned().collect();
    for found in &mut findings {
        found["summary"] = json!(null);
        found["wastedSeconds"] = json!(null);
    }
    findings.sort_by_key(|found| found["id"].to_string());
    findings
}
