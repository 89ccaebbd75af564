//! What is known about one alert and what each receiver was told of it, and the rows that store this.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Ledger, Row};
use crate::{
    model::Time,
    notify::alert::{Alert, MONITOR, Shape},
};

const OPEN: &str = "open/";
const CLOSED: &str = "closed/";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TrackedAlert {
    pub alert: Alert,
    /// The wall time at which it last began to fire or resolved.
    pub changed_at: Time,
    /// What is remembered of the time that it fired before, if it did.
    pub before: Option<Closed>,
    /// By the receiver's key. A receiver that is listed here is due the resolution.
    pub standings: BTreeMap<String, Standing>,
    pub summary: Option<Summary>,
    /// It was read from the store, and has not been mentioned since.
    #[serde(skip)]
    pub restored: bool,
}

impl TrackedAlert {
    pub fn is_fault(&self) -> bool {
        self.alert.kind == MONITOR
    }

    /// How many times it fired and resolved before.
    pub fn episode(&self) -> u32 {
        self.before.map_or(0, |closed| closed.episodes)
    }
}

/// One receiver's knowledge of one alert.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Standing {
    /// The firing alert that it has accepted last, and when.
    pub heard: Option<(Shape, Time)>,
    /// The shapes in which it may hold the alert. One is stored here before it is sent, so that a crash during the
    /// request cannot leave an alert that nobody resolves.
    pub may_hold: Vec<Shape>,
    /// The alert resolved before its announcement was accepted, which goes first.
    pub owed: bool,
    /// It has accepted the resolution, which is only repeated now.
    pub settled: bool,
    /// The key of the summary that stands for the alert.
    pub summary: Option<String>,
    /// How many firing messages it has accepted.
    pub accepted: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    /// The key of the one receiver that it is for.
    pub receiver: String,
    /// The keys of the members that still fire.
    pub members: BTreeSet<String>,
}

/// What remains of a resolved alert: enough to stay quiet when a restart brings its finding again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Closed {
    pub count: u32,
    pub episodes: u32,
    pub at: Time,
}

impl Ledger {
    /// Puts back one stored row. Call `resume` after the last.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let key = str::from_utf8(key)?;
        if let Some(key) = key.strip_prefix(OPEN) {
            self.entries.insert(key.into(), TrackedAlert { restored: true, ..serde_json::from_slice(value)? });
        } else if let Some(key) = key.strip_prefix(CLOSED) {
            self.closed.insert(key.into(), serde_json::from_slice(value)?);
        }
        Ok(())
    }

    /// The keys that changed since the last call, and their rows. If storing fails, pass the keys to `unsaved`.
    pub fn take_rows(&mut self) -> (BTreeSet<String>, Vec<Row>) {
        fn row(prefix: &str, key: &str, value: Option<&impl Serialize>) -> Row {
            let encode = |value| serde_json::to_vec(value).expect("the stored types have only text keys");
            (format!("{prefix}{key}").into_bytes(), value.map(encode))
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
