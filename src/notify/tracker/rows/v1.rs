//! The tracker's rows in format 1, which were JSON. The definitions are frozen; only the conversions follow the tracker.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Alert, AlertShape, CLOSED, Closed, FloodSummary, ReceiverStanding, TrackedAlert};
use crate::stored::{self, v1};

/// Converts one row. Its key stays the same.
pub fn migrate_from_format_1((key, value): (Vec<u8>, Vec<u8>)) -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
    let value = if key.starts_with(CLOSED.as_bytes()) {
        stored::encode(&Closed::from(serde_json::from_slice::<OldClosed>(&value)?))
    } else {
        stored::encode(&TrackedAlert::from(serde_json::from_slice::<OldEntry>(&value)?))
    };
    Ok((key, value))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldEntry {
    alert: OldAlert,
    changed_at: v1::Time,
    before: Option<OldClosed>,
    standings: BTreeMap<String, OldStanding>,
    summary: Option<OldSummary>,
}

impl From<OldEntry> for TrackedAlert {
    fn from(old: OldEntry) -> Self {
        Self {
            alert: old.alert.into(),
            changed_at: old.changed_at.into(),
            before: old.before.map(Into::into),
            standings: old.standings.into_iter().map(|(receiver, standing)| (receiver, standing.into())).collect(),
            summary: old.summary.map(|OldSummary { receiver, members }| FloodSummary { receiver, members }),
            restored: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldAlert {
    id: String,
    kind: String,
    shape: OldShape,
    cluster: String,
    namespace: String,
    queue: String,
    owner_kind: String,
    owner: String,
    subject: String,
    actor: String,
    count: u32,
    explained: bool,
    summary: String,
    examples: String,
    remedy: String,
    known_issue: String,
    since: v1::Time,
    fired_at: v1::Time,
    resolved_at: Option<v1::Time>,
    outcome: Option<v1::Outcome>,
}

impl From<OldAlert> for Alert {
    fn from(old: OldAlert) -> Self {
        Self {
            id: old.id,
            kind: old.kind,
            shape: old.shape.into(),
            cluster: old.cluster,
            namespace: old.namespace,
            queue: old.queue,
            owner_kind: old.owner_kind,
            owner: old.owner,
            subject: old.subject,
            actor: old.actor,
            count: old.count,
            explained: old.explained,
            summary: old.summary,
            facts: Default::default(),
            examples: old.examples,
            remedy: old.remedy,
            known_issue: old.known_issue,
            since: old.since.into(),
            fired_at: old.fired_at.into(),
            resolved_at: old.resolved_at.map(Into::into),
            outcome: old.outcome.map(Into::into),
        }
    }
}

#[derive(Deserialize)]
struct OldShape {
    cause: String,
    severity: v1::Severity,
    confidence: v1::Confidence,
    members: usize,
}

impl From<OldShape> for AlertShape {
    fn from(old: OldShape) -> Self {
        Self {
            cause: old.cause,
            severity: old.severity.into(),
            confidence: old.confidence.into(),
            members: old.members,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldStanding {
    heard: Option<(OldShape, v1::Time)>,
    may_hold: Vec<OldShape>,
    owed: bool,
    settled: bool,
    summary: Option<String>,
    accepted: u32,
}

impl From<OldStanding> for ReceiverStanding {
    fn from(old: OldStanding) -> Self {
        Self {
            heard: old.heard.map(|(shape, at)| (shape.into(), at.into())),
            may_hold: v1::each(old.may_hold),
            owed: old.owed,
            resolution_accepted: old.settled,
            summary: old.summary,
            accepted: old.accepted,
        }
    }
}

#[derive(Deserialize)]
struct OldSummary {
    receiver: String,
    members: BTreeSet<String>,
}

#[derive(Deserialize)]
struct OldClosed {
    count: u32,
    episodes: u32,
    at: v1::Time,
}

impl From<OldClosed> for Closed {
    fn from(old: OldClosed) -> Self {
        Self { count: old.count, episodes: old.episodes, at: old.at.into() }
    }
}
