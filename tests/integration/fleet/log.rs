//! An audit log to send, and the comparison of a daemon's findings with those of `analyze` on it.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{daemon::Daemon, recordings};

pub struct Log {
    pub lines: Vec<String>,
}

impl Log {
    /// The recording, moved to 2020-01-01 so that it is in the past wherever the tests run.
    pub fn of(recording: &str) -> Self {
        let text = recordings::unpack(recording, "audit.jsonl.zst");
        let text = text.replace(&time_of(&text)[..11], "2020-01-01T");
        Self { lines: text.lines().map(str::to_owned).collect() }
    }

    /// Every `parts`th line, from line `part` on.
    pub fn share(&self, part: usize, parts: usize) -> Vec<&str> {
        self.lines.iter().skip(part).step_by(parts).map(String::as_str).collect()
    }

    /// What `analyze` finds, if the log is of this cluster.
    pub fn findings(&self, cluster: &str) -> Vec<Value> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.lines.join("\n")).unwrap();
        recordings::fired(&recordings::analyze(["--cluster", cluster, file.path().to_str().unwrap()]))
    }

    /// Waits until the daemon has the findings of `analyze` for the cluster, and gives them.
    #[track_caller]
    pub fn expect_in(&self, daemon: &Daemon, cluster: &str) -> Vec<Value> {
        let expected = self.findings(cluster);
        let end = self.lines.iter().map(|line| time_of(line)).max().unwrap();
        let start = Instant::now();
        loop {
            let report = daemon.report();
            // Once the input is silent the daemon's clock moves on, and what fires then is not in the log.
            let mut found = recordings::fired(&report);
            found.retain(|finding| finding["cluster"] == cluster && finding["firedAt"].as_str() <= Some(end));
            let status = daemon.json("/api/v1/status");
            let mut clusters = status["clusters"].as_array().unwrap().iter();
            let arrived = clusters.any(|entry| entry["name"] == cluster && entry["clock"].as_str() >= Some(end));
            if (arrived && found == expected) || start.elapsed() > Duration::from_secs(180) {
                assert!(arrived, "{cluster} did not reach {end}: {status:#}");
                assert_eq!(format!("{:#}", Value::from(found)), format!("{:#}", Value::from(&*expected)), "{cluster}");
                return expected;
            }
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}

/// The first `stageTimestamp` in the text. These sort as text.
pub fn time_of(line: &str) -> &str {
    line.split_once(r#""stageTimestamp":""#).unwrap().1.split('"').next().unwrap()
}

/// Whether the alert is about a cluster's objects, and not about the daemon's sources.
#[cfg(feature = "kafka")]
pub fn is_finding(alert: &Value) -> bool {
    ["churn", "quota-leak", "stuck-gate", "unadmitted", "stalled"].iter().any(|kind| alert["labels"]["kind"] == *kind)
}

/// Five of Kueue's Events, a second apart, as lines.
pub fn events_from(start: chrono::DateTime<chrono::Utc>) -> String {
    let event = |number: i64| {
        let event = serde_json::json!({
            "metadata": {"name": "e", "namespace": "ml", "uid": number.to_string()},
            "reason": "CreatedWorkload", "message": "Created Workload: ml/job-a-12345",
            "involvedObject": {"apiVersion": "batch/v1", "kind": "Job", "namespace": "ml", "name": "a"},
            "lastTimestamp": start + chrono::Duration::seconds(number),
        });
        format!("{event}\n")
    };
    (0..5).map(event).collect()
}
