//! The clusters that the page is tried on.

use std::{fs, path::Path};

use chrono::{Duration, Utc};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::browser::Browser;
use crate::{
    detection::lab::{KUBERNETES, Lab, USER},
    support::{daemon::Daemon, kueuewatch, recordings},
};

pub const SEEING: &str = "arn:aws:eks:us-east-1:123456789012:cluster/training";
pub const BLIND: &str = "arn:aws:eks:us-west-2:123456789012:cluster/training";

pub fn post(daemon: &Daemon, cluster: &str, records: &[Value]) {
    let cluster: String = url::form_urlencoded::byte_serialize(cluster.as_bytes()).collect();
    daemon.post_lines(&format!("/audit/{cluster}"), &records.iter().map(Value::to_string).collect::<Vec<_>>());
}

pub fn records_of(recording: &str) -> Vec<Value> {
    recordings::lines(recording).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A time of day at which the shared cohort has leaks, borrowing, waiting Workloads and a fresh preemption.
pub const BUSY: &str = "17:05:50";

/// Three teams in one cohort, up to a time of day. The day is yesterday, so that the last 30 days always include it.
pub fn shared_cohort(until: &str) -> Vec<Value> {
    let yesterday = (Utc::now() - Duration::days(1)).date_naive();
    let moved = |line: String| serde_json::from_str(&line.replace("2026-12-25T", &format!("{yesterday}T"))).unwrap();
    let records = recordings::lines("kueue-0.19-shared-cohort").into_iter().map(moved);
    records.filter(|record: &Value| &record["stageTimestamp"].as_str().unwrap()[11..] < until).collect()
}

/// One recording as two clusters. The log of [`BLIND`] has no bodies.
pub fn two_clusters(recording: &str) -> Daemon {
    let (daemon, mut records) = (Daemon::start(&[]), records_of(recording));
    post(&daemon, SEEING, &records);
    for record in &mut records {
        record["level"] = json!("Metadata");
        record.as_object_mut().unwrap().retain(|field, _| field != "requestObject" && field != "responseObject");
    }
    post(&daemon, BLIND, &records);
    daemon
}

/// Up to today, the Job `nightly` is submitted each day, holds two GPUs with no pod for ten minutes, and is deleted.
/// Every other day its GPUs are of another make.
pub fn nightly_leaks(days: i64) -> Lab {
    let first = (Utc::now() - Duration::days(days - 1)).date_naive().and_hms_opt(0, 0, 0).unwrap().and_utc();
    // Just after midnight, today's run would lie in the future.
    let mut lab = Lab::starting_at(first.min(Utc::now() - Duration::days(days - 1) - Duration::minutes(15)));
    for day in 0..days {
        if day > 0 {
            lab.heartbeat = false;
            lab.wait(86_400 - 680);
            lab.heartbeat = true;
        }
        lab.wait(60);
        let start = lab.records.len();
        let (job, workload) = lab.started_job("nightly", 2);
        // After a gap in the log, a Job with no status would mean that its pods' records were lost too.
        let started = lab.records.last().unwrap()["stageTimestamp"].clone();
        lab.patch(KUBERNETES, job, json!({"status": {"active": 0, "ready": 0, "startTime": started}}));
        lab.wait(600);
        lab.delete(USER, job);
        lab.discard(KUBERNETES, workload);
        lab.wait(20);
        for record in lab.records[start..].iter_mut().filter(|_| day % 2 == 1) {
            *record = serde_json::from_str(&record.to_string().replace("nvidia.com/gpu", "amd.com/gpu")).unwrap();
        }
    }
    lab
}

/// Two queues of 8 GPUs in one cohort. `borrower` runs on 12 of them, so `lender` has lent 4.
/// A third queue is stopped, and a Workload waits in it.
pub fn a_loan_and_a_stop() -> Vec<Value> {
    let mut lab = Lab::starting_at(Utc::now() - Duration::seconds(640));
    for name in ["borrower", "lender"] {
        lab.cluster_queue(name, json!({"cohortName": "pair"}));
    }
    let job = lab.owner("batch/v1", "Job", "train", json!({}));
    let workload = lab.workload(job, 12, json!({}));
    let mut status = lab.admission(workload, u64::MAX);
    status["admission"]["clusterQueue"] = json!("borrower");
    lab.admit_with(workload, status);
    for _ in 0..12 {
        lab.running_pod(job, "main");
    }
    lab.patch(USER, lab.named("ClusterQueue", "gpu"), json!({"spec": {"stopPolicy": "Hold"}}));
    let stopped = lab.owner("batch/v1", "Job", "stopped", json!({"spec": {"suspend": true}}));
    lab.workload(stopped, 2, json!({}));
    lab.wait(600);
    lab.records
}

/// Opens what `analyze --format html` makes of a log. The folder holds the report.
pub fn saved_report(log: &Path, args: &[&str]) -> (Browser, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut analyze = kueuewatch();
    analyze.args(["analyze", "--format", "html"]).args(args).arg(log).env("XDG_STATE_HOME", folder.path());
    let path = folder.path().join("report.html");
    fs::write(&path, analyze.output().unwrap().stdout).unwrap();
    (Browser::open(&format!("file://{}", path.display())), folder)
}
