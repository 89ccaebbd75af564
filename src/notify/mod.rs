//! Alert delivery.

use std::{sync::Arc, time::Duration};

use crate::model::{Finding, Sym, Time};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AlertsConfig {}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AlertArgs {
    /// Post each firing and resolved finding to this URL, in the shape of Alertmanager's webhook
    #[arg(long, value_name = "URL", env = "KUEUEWATCH_ALERT_WEBHOOK", hide_env_values = true)]
    alert_webhook: Vec<String>,
}

/// A key with its new value, or `None` to delete it.
pub type Row = (Vec<u8>, Option<Vec<u8>>);

/// A durable table of the notifier's own. Both calls may block.
pub trait Storage: Send + Sync {
    fn load(&self) -> anyhow::Result<Vec<(Vec<u8>, Vec<u8>)>>;
    /// Returns once all rows are on disk, or none.
    fn write(&self, rows: &[Row]) -> anyhow::Result<()>;
}

/// What a cluster's sources know about their distance from the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Records are handled as they come. The clock shows whether they are old.
    Live,
    /// A source knows that it has more to read.
    Backlog,
    /// A log is played at a chosen speed, and its time stands for the present.
    Replay,
}

/// A fault of the daemon's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    SourceSilent,
    SourceBehind,
    SourceUnreadable,
    StoreCorrupt,
    ReceiverFailing,
}

/// One receiver's health. The counters start at zero with the process.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceiverStatus {
    pub name: String,
    pub delivered: u64,
    /// Attempts that failed and are repeated.
    pub failed: u64,
    /// Messages that the receiver refused for good, or that waited too long.
    pub dropped: u64,
    pub pending: usize,
    pub failing: bool,
    pub last_error: Option<String>,
}

pub struct Plan;

impl Plan {
    pub fn new(_config: &AlertsConfig, _args: &AlertArgs) -> anyhow::Result<Self> {
        Ok(Self)
    }
}

#[derive(Clone)]
pub struct Notifier;

impl Notifier {
    pub fn start(_plan: Plan, _storage: Option<Arc<dyn Storage>>) -> anyhow::Result<Self> {
        Ok(Self)
    }
    pub fn submit(&self, _cluster: &Sym, _clock: Option<Time>, _pace: Pace, _findings: Vec<Finding>) {}
    pub fn raise(&self, _problem: Problem, _cluster: &str, _subject: &str, _summary: String) {}
    pub fn clear(&self, _problem: Problem, _cluster: &str, _subject: &str) {}
    pub fn sync(&self, _cluster: &Sym, _findings: Vec<Finding>, _resolved_after: Option<Time>) {}
    pub fn forget(&self, _cluster: &str) {}
    pub fn reload(&self, _plan: Plan) {}
    pub fn status(&self) -> Vec<ReceiverStatus> {
        vec![]
    }
    pub async fn shutdown(&self, _patience: Duration) {}
}
