//! `why`, `workloads`, `top` and `usage`, the selection that all readers share, and the gate for CI.

mod gate;
mod lists;
mod privacy;
mod usage;
mod why;

use serde_json::Value;

use crate::support::{daemon::Daemon, kueuewatch, recordings};

const COHORT: &str = "kueue-0.19-shared-cohort";
const GPU: &str = "nvidia.com/gpu";

fn log() -> String {
    recordings::path(COHORT, "audit.jsonl.zst").to_str().unwrap().to_owned()
}

/// A time on the day of the recording.
fn at(time: &str) -> String {
    format!("--at=2026-12-25T{time}Z")
}

/// The exit status, standard output and standard error.
fn run(args: &[&str]) -> (i32, String, String) {
    let output = kueuewatch().args(args).env("KUEUEWATCH_REDACT_KEY", "the key of the tests").output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, errors)
}

#[track_caller]
fn text(args: &[&str]) -> String {
    let (status, out, errors) = run(args);
    assert!(status < 2, "{errors}");
    out
}

#[track_caller]
fn json(args: &[&str]) -> Value {
    serde_json::from_str(&text(&[args, &["--format=json"]].concat())).unwrap()
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn path(file: &tempfile::NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn daemon_after_recording() -> Daemon {
    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &recordings::lines(COHORT));
    daemon
}
