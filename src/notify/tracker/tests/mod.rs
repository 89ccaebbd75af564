//! Steps the tracker through stories with a made-up clock, and reads what each receiver is sent.

mod delivery;
mod floods;
mod rules;

use std::{collections::BTreeMap, time::Duration};

use tempfile::NamedTempFile;

use super::{Timeliness, Tracker};
use crate::{
    model::{Cause, Confidence, Finding, FindingKind, Outcome, Owner, Reason, Severity, State, Time},
    notify::{AlertArgs, Fault, Plan, alert::Alert, post::Failure, receivers::Message},
};

const HOOK: &str = "{name: hook, webhook: {url: 'http://127.0.0.1/'}}";
const CHAT: &str = "{name: chat, slack: {url: 'http://127.0.0.1/'}}";
const PAGER: &str = "{name: pager, pagerduty: {url: 'http://127.0.0.1/', routingKeyFile: KEY}}";
const MANAGER: &str = "{name: manager, alertmanager: {urls: ['http://127.0.0.1/']}}";
const NOTHING: [&str; 0] = [];

fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

fn plan(yaml: &str) -> Plan {
    crate::access::crypto::install();
    let key = NamedTempFile::new().unwrap();
    std::fs::write(&key, "k".repeat(32)).unwrap();
    let config = serde_saphyr::from_str(&yaml.replace("KEY", key.path().to_str().unwrap())).unwrap();
    Plan::new(&config, &AlertArgs::default()).unwrap()
}

fn leak(id: &str) -> Finding {
    Finding {
        id: id.into(),
        kind: FindingKind::QuotaLeak,
        cause: Cause::NoPods,
        state: State::Firing,
        confidence: Confidence::Confirmed,
        cluster: "prod".into(),
        namespace: Some("data".into()),
        cluster_queue: Some("gpu".into()),
        owner: Owner { kind: "Job".into(), name: id.into(), ..Owner::default() },
        count: 1,
        ..Finding::default()
    }
}

fn critical(id: &str) -> Finding {
    Finding { severity: Severity::Critical, ..leak(id) }
}

fn resolved(finding: Finding, at: Time) -> Finding {
    Finding { state: State::Resolved, outcome: Some(Outcome::Recovered), resolved_at: Some(at), ..finding }
}

struct Story {
    tracker: Tracker,
    yaml: String,
    disk: BTreeMap<Vec<u8>, Vec<u8>>,
    now: Time,
}

impl Story {
    fn new(receivers: &[&str], settings: &str) -> Self {
        let yaml = format!("receivers: [{}]\n{settings}", receivers.join(","));
        let now = "2027-01-10T12:00:00Z".parse().unwrap();
        let mut tracker = Tracker::new(plan(&yaml), now);
        tracker.resume(now);
        Self { tracker, yaml, disk: BTreeMap::new(), now }
    }

    fn live(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.behind(Duration::ZERO, findings);
    }

    fn behind(&mut self, lag: Duration, findings: impl IntoIterator<Item = Finding>) {
        self.tracker.submit("prod", Some(self.now - lag), Timeliness::Live, findings.into_iter().collect(), self.now);
    }

    fn resolve(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let now = self.now;
        self.live(findings.into_iter().map(|finding| resolved(finding, now)));
    }

    fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.tracker.tick(self.now);
    }

    fn save(&mut self) {
        for (key, value) in self.tracker.take_rows().1 {
            match value {
                Some(value) => self.disk.insert(key, value),
                None => self.disk.remove(&key),
            };
        }
    }

    /// Loses whatever was not saved, then gives the cluster's findings as the daemon does.
    fn crash(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.tracker = Tracker::new(plan(&self.yaml), self.now);
        self.disk.iter().for_each(|(key, value)| self.tracker.restore(key, value).unwrap());
        self.tracker.resume(self.now);
        self.tracker.sync("prod", findings.into_iter().collect(), None, self.now);
        self.live([]);
    }

    fn key(&self, name: &str) -> String {
        self.tracker.plan.receivers.iter().find(|receiver| receiver.name == name).unwrap().key.clone()
    }

    /// Starts a request, and leaves it unanswered.
    fn begin(&mut self, name: &str) -> Vec<Message> {
        let messages = self.tracker.next(&self.key(name), self.now);
        self.save();
        messages
    }

    fn attempt(&mut self, name: &str, result: Result<(), Failure>) -> Vec<Message> {
        let messages = self.begin(name);
        if !messages.is_empty() {
            self.tracker.finish(&self.key(name), &messages, &result, self.now);
            self.save();
        }
        messages
    }

    /// Accepts all that is due, and gives each request as `firing a warning, resolved b`.
    fn sent(&mut self, name: &str) -> Vec<String> {
        let tell = |Message { alert, .. }: &Message| {
            let what = match (alert.shape.members, alert.owner.is_empty()) {
                (0, false) => alert.id.clone(),
                (0, true) => alert.shape.cause.clone(),
                (members, _) if alert.is_firing() => format!("summary of {members}"),
                _ => "summary".into(),
            };
            if alert.is_firing() {
                format!("firing {what} {}", alert.shape.severity)
            } else {
                format!("resolved {what}")
            }
        };
        let requests = std::iter::repeat_with(|| self.attempt(name, Ok(()))).take_while(|request| !request.is_empty());
        requests.map(|request| request.iter().map(tell).collect::<Vec<_>>().join(", ")).collect()
    }
}
