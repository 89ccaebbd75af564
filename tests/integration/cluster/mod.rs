//! `setup`, and each source against a real control plane.

mod audit;
mod connection;
mod kueue;
mod questions;
mod setup;
mod snapshot;
mod watch;

use serde_json::Value;

use crate::support::kueuewatch;

/// What `setup` prints.
#[track_caller]
fn setup(args: &[&str]) -> String {
    let output = kueuewatch().arg("setup").args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The findings that have fired, each as `cause owner state confidence`.
fn fired(report: &Value) -> Vec<String> {
    let describe = |found: &Value| {
        let words = [&found["cause"], &found["owner"]["name"], &found["state"], &found["confidence"]];
        words.map(|word| word.as_str().unwrap_or("-")).join(" ")
    };
    let mut findings: Vec<_> = crate::support::recordings::fired(report).iter().map(describe).collect();
    findings.sort();
    findings
}

/// Whether a blind spot gives this text as its reason.
fn is_blind(report: &Value, text: &str) -> bool {
    report["blindSpots"].as_array().unwrap().iter().any(|spot| spot["why"].as_str().unwrap().contains(text))
}
