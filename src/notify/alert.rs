//! What receivers are told: a finding, a fault of the daemon's, or a summary of many.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Cause, Confidence, Finding, Outcome, Severity, State, SweepKey, Time};

/// The kind of the alerts about the daemon itself.
pub(super) const MONITOR: &str = "monitor";

/// A fault of the daemon's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    SourceSilent,
    SourceBehind,
    SourceUnreadable,
    ApiServerSilent,
    ClockWrong,
    ClusterBehind,
    StoreCorrupt,
    StoreFailing,
    ReceiverFailing,
    ReceiverBehind,
}

impl Fault {
    fn cause(self) -> &'static str {
        match self {
            Self::SourceSilent => "source-silent",
            Self::SourceBehind => "source-behind",
            Self::SourceUnreadable => "source-unreadable",
            Self::StoreCorrupt => "store-corrupt",
            Self::StoreFailing => "store-failing",
            Self::ReceiverFailing => "receiver-failing",
            Self::ReceiverBehind => "receiver-behind",
            Self::ApiServerSilent => "api-server-silent",
            Self::ClockWrong => "clock-wrong",
            Self::ClusterBehind => "cluster-behind",
        }
    }

    /// Critical where findings are certainly being missed.
    fn severity(self) -> Severity {
        match self {
            Self::SourceSilent
            | Self::ClusterBehind
            | Self::SourceUnreadable
            | Self::StoreCorrupt
            | Self::StoreFailing => Severity::Critical,
            Self::SourceBehind
            | Self::ApiServerSilent
            | Self::ClockWrong
            | Self::ReceiverBehind
            | Self::ReceiverFailing => Severity::Warning,
        }
    }
}

/// The part of an alert whose change can be worth another message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AlertShape {
    pub cause: String,
    pub severity: Severity,
    pub confidence: Confidence,
    /// The number of alerts that a summary stands for; zero for any other alert.
    pub members: usize,
}

/// Text that does not apply is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Alert {
    pub id: String,
    pub kind: String,
    pub shape: AlertShape,
    pub cluster: String,
    pub namespace: String,
    pub queue: String,
    pub owner_kind: String,
    pub owner: String,
    /// The source, API server or receiver that a fault of the daemon's is about.
    pub subject: String,
    pub actor: String,
    pub count: u32,
    pub explained: bool,
    pub summary: String,
    /// A summary's worst members, one on a line.
    pub examples: String,
    pub remedy: String,
    pub known_issue: String,
    pub facts: AlertFacts,
    pub since: Time,
    pub fired_at: Time,
    pub resolved_at: Option<Time>,
    pub outcome: Option<Outcome>,
}

/// What the first minute on call needs beside the summary, in words. What is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AlertFacts {
    pub reason: String,
    pub flavor: String,
    pub submitter: String,
    pub cost: String,
    pub blocked: String,
    pub preemptor: String,
    /// The same for all findings of one cause that one third party brought about in one cluster.
    pub incident: String,
}

impl AlertFacts {
    /// How many Workloads or owners one fact names.
    const NAMED: usize = 5;

    fn of(finding: &Finding) -> Self {
        let incident = |key: SweepKey| digest(&[key.cluster, key.kind.as_str(), key.cause.as_str(), key.actor]);
        Self {
            reason: printable(finding.reason.as_ref().map_or("", |reason| &reason.text)),
            flavor: printable(&finding.flavors_in_words()),
            submitter: printable(finding.submitter.as_deref().unwrap_or_default()),
            cost: finding.waste_in_words(),
            blocked: printable(&finding.blocked_in_words(Self::NAMED)),
            preemptor: printable(&finding.preemptors[..Self::NAMED.min(finding.preemptors.len())].join(", ")),
            incident: finding.sweep_key().map(incident).unwrap_or_default(),
        }
    }
}

impl From<Finding> for Alert {
    fn from(finding: Finding) -> Self {
        let fired_at = finding.fired_at.unwrap_or(finding.since);
        Self {
            facts: AlertFacts::of(&finding),
            id: finding.id,
            kind: finding.kind.to_string(),
            shape: AlertShape {
                cause: finding.cause.to_string(),
                severity: finding.severity,
                confidence: finding.confidence,
                members: 0,
            },
            cluster: printable(&finding.cluster),
            namespace: printable(&finding.namespace.unwrap_or_default()),
            queue: printable(&finding.cluster_queue.unwrap_or_default()),
            owner_kind: printable(&finding.owner.kind),
            owner: printable(&finding.owner.name),
            actor: printable(&finding.actor.unwrap_or_default()),
            count: finding.count,
            explained: finding.explained_by.is_some(),
            summary: printable(&finding.summary),
            remedy: finding.remedy.lines().map(printable).collect::<Vec<_>>().join("\n"),
            known_issue: finding.known_issue.map(|issue| issue.url).unwrap_or_default(),
            since: finding.since,
            fired_at,
            resolved_at: (finding.state == State::Resolved).then(|| finding.resolved_at.unwrap_or(fired_at)),
            outcome: finding.outcome,
            ..Self::default()
        }
    }
}

impl Alert {
    pub fn of_fault(fault: Fault, cluster: &str, subject: &str, summary: &str, now: Time) -> Self {
        Self {
            cluster: printable(cluster),
            subject: printable(subject),
            ..Self::own(digest(&[fault.cause(), cluster, subject]), fault.cause(), fault.severity(), summary, now)
        }
    }

    pub fn test(now: Time) -> Self {
        let summary = "This is a test alert from `kueuewatch check`. Nothing is wrong, and it resolves at once.";
        Self::own(digest(&["test", &now.to_string()]), "test", Severity::Warning, summary, now)
    }

    fn own(id: String, cause: &str, severity: Severity, summary: &str, now: Time) -> Self {
        Self {
            id,
            kind: MONITOR.into(),
            shape: AlertShape { cause: cause.into(), severity, confidence: Confidence::Confirmed, members: 0 },
            summary: printable(summary),
            since: now,
            fired_at: now,
            ..Self::default()
        }
    }

    pub fn is_firing(&self) -> bool {
        self.resolved_at.is_none()
    }

    /// Whether it is about Kueue itself being down.
    pub fn is_outage(&self) -> bool {
        self.shape.cause == Cause::Controller.as_str() && self.shape.members == 0
    }

    pub fn status(&self) -> &'static str {
        if self.is_firing() { "firing" } else { "resolved" }
    }

    /// `KueuewatchQuotaLeak` for a finding of that kind, `KueuewatchSourceSilent` for that fault.
    pub fn name(&self) -> String {
        let words = if self.kind == MONITOR { &self.shape.cause } else { &self.kind }.split('-');
        let capitalised = words.flat_map(|word| {
            word.chars().enumerate().map(|(index, c)| if index == 0 { c.to_ascii_uppercase() } else { c })
        });
        "Kueuewatch".chars().chain(capitalised).collect()
    }

    /// What the alert is about, in a few words.
    pub fn topic(&self) -> String {
        match (self.owner.is_empty(), self.namespace.is_empty()) {
            (true, _) => format!("{} {}", self.cluster, self.subject).trim().to_owned(),
            (false, true) => format!("{} {}", self.owner_kind, self.owner),
            (false, false) => format!("{} {}/{}", self.owner_kind, self.namespace, self.owner),
        }
    }

    /// The place on the web page at `base`, which ends in a slash.
    pub fn link(&self, base: &str) -> String {
        if self.kind == MONITOR || self.shape.members > 0 {
            return base.to_owned();
        }
        format!("{base}#/finding/{}", url::form_urlencoded::byte_serialize(self.id.as_bytes()).collect::<String>())
    }

    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        present([
            ("alertname", self.name()),
            ("id", self.id.clone()),
            ("kind", self.kind.clone()),
            ("cause", self.shape.cause.clone()),
            ("severity", self.shape.severity.to_string()),
            ("confidence", self.shape.confidence.to_string()),
            ("cluster", self.cluster.clone()),
            ("namespace", self.namespace.clone()),
            ("queue", self.queue.clone()),
            ("owner_kind", self.owner_kind.clone()),
            ("owner", self.owner.clone()),
            ("subject", self.subject.clone()),
        ])
    }

    pub fn annotations(&self) -> BTreeMap<&'static str, String> {
        present([
            ("summary", self.summary.clone()),
            ("reason", self.facts.reason.clone()),
            ("flavor", self.facts.flavor.clone()),
            ("submitter", self.facts.submitter.clone()),
            ("cost", self.facts.cost.clone()),
            ("blocked", self.facts.blocked.clone()),
            ("preemptor", self.facts.preemptor.clone()),
            ("incident", self.facts.incident.clone()),
            ("examples", self.examples.clone()),
            ("remedy", self.remedy.clone()),
            ("actor", self.actor.clone()),
            ("count", if self.count == 0 { String::new() } else { self.count.to_string() }),
            ("since", self.since.to_string()),
            ("outcome", self.outcome.map(|outcome| outcome.to_string()).unwrap_or_default()),
            ("known_issue", self.known_issue.clone()),
        ])
    }
}

fn present(pairs: impl IntoIterator<Item = (&'static str, String)>) -> BTreeMap<&'static str, String> {
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

/// An identifier that is the same in every process and release.
pub(super) fn digest(parts: &[&str]) -> String {
    format!("{:016x}", xxh3_64(parts.join("\0").as_bytes()))
}

/// One line of bounded length, without the characters that steer a terminal or reverse the text around them.
fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    shorten(text, 4000).chars().map(|c| if steers(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// At most `limit` bytes, and so at most that many characters however a receiver counts them.
pub(super) fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
}
