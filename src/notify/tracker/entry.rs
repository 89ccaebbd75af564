//! What is known about one alert and what each receiver was told of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::Time,
    notify::alert::{Alert, AlertShape, MONITOR},
};

#[derive(Clone, Debug, Default)]
pub(super) struct TrackedAlert {
    pub alert: Alert,
    /// The wall time at which it last began to fire or resolved.
    pub changed_at: Time,
    /// What is remembered of the time that it fired before, if it did.
    pub before: Option<Closed>,
    /// By the receiver's key. A receiver that is listed here is due the resolution.
    pub standings: BTreeMap<String, ReceiverStanding>,
    pub summary: Option<FloodSummary>,
    /// It was read from the store, and has not been mentioned since.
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
#[derive(Clone, Debug, Default)]
pub(super) struct ReceiverStanding {
    /// The firing alert that it has accepted last, and when.
    pub heard: Option<(AlertShape, Time)>,
    /// The shapes in which it may hold the alert. One is stored here before it is sent, so that a crash during the
    /// request cannot leave an alert that nobody resolves.
    pub may_hold: Vec<AlertShape>,
    /// The alert resolved before its announcement was accepted, which goes first.
    pub owed: bool,
    /// It has accepted the resolution, which is only repeated now.
    pub resolution_accepted: bool,
    /// The key of the summary that stands for the alert.
    pub summary: Option<String>,
    /// How many firing messages it has accepted.
    pub accepted: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct FloodSummary {
    /// The key of the one receiver that it is for.
    pub receiver: String,
    /// The keys of the members that still fire.
    pub members: BTreeSet<String>,
}

/// What remains of a resolved alert: enough to stay quiet when a restart brings its finding again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Closed {
    pub count: u32,
    pub episodes: u32,
    pub at: Time,
}
