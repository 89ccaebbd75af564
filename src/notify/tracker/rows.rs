//! The rows that store the tracker: one for each alert that is open, and a small one for each that is closed.

mod v1;

use std::collections::{BTreeMap, BTreeSet};

pub use v1::migrate_from_format_1;

use super::{
    Row, Tracker,
    entry::{Closed, FloodSummary, ReceiverStanding, TrackedAlert},
};
use crate::{
    model::{Confidence, Outcome, Severity, Time},
    notify::alert::{Alert, AlertFacts, AlertShape},
    stored::{self, Stored, record},
};

const OPEN: &str = "open/";
const CLOSED: &str = "closed/";

record!(TrackedAlert as TrackedAlertForm {
    "alert" alert: Alert,
    "changedAt" changed_at: Time,
    "before" before: Option<Closed>,
    "standings" standings: BTreeMap<String, ReceiverStanding>,
    "summary" summary: Option<FloodSummary>,
} unstored { restored });

record!(Alert as AlertForm {
    "id" id: String,
    "kind" kind: String,
    "shape" shape: AlertShape,
    "cluster" cluster: String,
    "namespace" namespace: String,
    "queue" queue: String,
    "ownerKind" owner_kind: String,
    "owner" owner: String,
    "subject" subject: String,
    "actor" actor: String,
    "count" count: u32,
    "explained" explained: bool,
    "summary" summary: String,
    "facts" facts: AlertFacts,
    "examples" examples: String,
    "remedy" remedy: String,
    "knownIssue" known_issue: String,
    "since" since: Time,
    "firedAt" fired_at: Time,
    "resolvedAt" resolved_at: Option<Time>,
    "outcome" outcome: Option<Outcome>,
});

record!(AlertFacts as AlertFactsForm {
    "reason" reason: String,
    "flavor" flavor: String,
    "submitter" submitter: String,
    "cost" cost: String,
    "blocked" blocked: String,
    "preemptor" preemptor: String,
    "incident" incident: String,
});

record!(AlertShape as AlertShapeForm {
    "cause" cause: String,
    "severity" severity: Severity,
    "confidence" confidence: Confidence,
    "members" members: usize,
});

record!(ReceiverStanding as AlertStandingForm {
    "heard" heard: Option<(AlertShape, Time)>,
    "mayHold" may_hold: Vec<AlertShape>,
    "owed" owed: bool,
    "settled" resolution_accepted: bool,
    "summary" summary: Option<String>,
    "accepted" accepted: u32,
});

record!(FloodSummary as AlertSummaryForm { "receiver" receiver: String, "members" members: BTreeSet<String> });

record!(Closed as ClosedAlertForm { "count" count: u32, "episodes" episodes: u32, "at" at: Time });

/// Adds the rows' forms to the schema.
#[cfg(test)]
pub fn describe_rows(schema: &mut stored::Schema) {
    let (open, closed) = (TrackedAlert::describe(schema), Closed::describe(schema));
    stored::define(schema, "in alerts.redb", format!("{OPEN} {open} | {CLOSED} {closed}"));
}

impl Tracker {
    /// Puts back one stored row. Call `resume` after the last.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let key = str::from_utf8(key)?;
        if let Some(key) = key.strip_prefix(OPEN) {
            self.entries.insert(key.into(), TrackedAlert { restored: true, ..stored::decode(value)? });
        } else if let Some(key) = key.strip_prefix(CLOSED) {
            self.closed.insert(key.into(), stored::decode(value)?);
        } else {
            anyhow::bail!("its key is of no known kind");
        }
        Ok(())
    }

    /// The keys that changed since the last call, and their rows. If storing fails, pass the keys to `unsaved`.
    pub fn take_rows(&mut self) -> (BTreeSet<String>, Vec<Row>) {
        fn row(prefix: &str, key: &str, value: Option<&impl Stored>) -> Row {
            (format!("{prefix}{key}").into_bytes(), value.map(stored::encode))
        }
        let keys = std::mem::take(&mut self.unsaved);
        let rows =
            keys.iter().flat_map(|key| [row(OPEN, key, self.entries.get(key)), row(CLOSED, key, self.closed.get(key))]);
        let rows = rows.collect();
        (keys, rows)
    }

    /// Takes the place of `take_rows` where there is no store.
    pub fn discard_rows(&mut self) {
        self.unsaved.clear();
    }

    pub fn unsaved(&mut self, keys: BTreeSet<String>) {
        self.unsaved.extend(keys);
    }
}
