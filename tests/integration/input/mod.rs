//! `analyze` on every form of input: envelopes, files as people save them, snapshots and damage.

mod command;
mod damage;
mod envelopes;
mod saved;
mod snapshots;
mod wrappers;

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Output, Stdio},
    sync::LazyLock,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{kueuewatch, recordings};

const RECORDING: &str = "kueue-0.14-race";

static LINES: LazyLock<Vec<String>> = LazyLock::new(|| recordings::lines(RECORDING));
static RECORDS: LazyLock<Vec<Value>> =
    LazyLock::new(|| LINES.iter().map(|line| serde_json::from_str(line).unwrap()).collect());

/// The report on the recording as it is.
static CLEAN: LazyLock<Value> = LazyLock::new(|| {
    let report = recordings::analyze([recordings::path(RECORDING, "audit.jsonl.zst")]);
    assert!(!recordings::fired(&report).is_empty());
    report
});

fn log() -> String {
    joined(LINES.iter())
}

fn joined(lines: impl IntoIterator<Item = impl ToString>) -> String {
    lines.into_iter().map(|line| line.to_string() + "\n").collect()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Runs `analyze` here, with this on standard input.
    fn analyze(&self, args: &[&str], input: &[u8]) -> Run {
        let mut command = kueuewatch();
        command.current_dir(self.0.path()).arg("analyze").args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Run {
            status: status.code().unwrap(),
            out: String::from_utf8(stdout).unwrap(),
            err: String::from_utf8(stderr).unwrap(),
        }
    }
}

#[derive(Debug)]
struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Run {
    #[track_caller]
    fn report(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no report: {}", self.err))
    }
}

/// Runs `analyze` for a JSON report on one file, named `input`, of the cluster `default`.
fn analyze(content: impl AsRef<[u8]>) -> Run {
    let folder = Folder::new();
    folder.file("input", content);
    folder.analyze(&["--format=json", "--cluster=default", "input"], b"")
}

#[track_caller]
fn assert_same_findings(report: &Value, expected: &Value, form: &str) {
    assert_eq!(report["findings"], expected["findings"], "{form}");
    assert_eq!(report["queues"], expected["queues"], "{form}");
}
