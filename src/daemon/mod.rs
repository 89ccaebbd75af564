//! The daemon: sources feed the intake, the appender logs and hands out batches, one writer per cluster drives its
//! engine, and readers get published views.

mod api_servers;
mod appender;
mod checkpoint;
mod clocks;
mod cluster;
mod clusters;
mod handover;
mod health;
mod intake;
mod kafka_lag;
mod overflow;
mod published;
mod questions;
mod recovery;
mod room;
mod start;
mod supervisor;
mod views;
mod waiting;
mod watchdog;
mod writer;

use std::sync::{Arc, Mutex, RwLock, atomic::AtomicBool};

use hdrhistogram::Histogram;
pub use health::{Health, SourceKind, SourceProblem};
pub use intake::{Intake, NotTaken};
pub use recovery::DAMAGE_ALERT;
pub use start::{Started, start};
use tokio::sync::Semaphore;
pub use views::{ClusterView, Overview, Patience};
pub use writer::{Measures, WASTE_PERIODS};

pub use crate::store::Batch;
use crate::{config::Config, notify::Notifier, query::usage::UsageConfig, store::Store, telemetry::ReasonCounts};

const STOPPING: &str = "the daemon is stopping";

/// What the daemon's threads and tasks share.
pub struct Daemon {
    /// As it was at the start. What a reload changes is kept where it is used.
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub notifier: Notifier,
    pub sources: health::Sources,
    pub kafka_lag: kafka_lag::KafkaLag,
    pub counters: Counters,
    pub supervisor: supervisor::Supervisor,
    clusters: clusters::Clusters,
    appender: crossbeam_channel::Sender<appender::AppenderTask>,
    watchdog: watchdog::Watchdog,
    /// A permit for each observation that may wait to be logged.
    appender_room: Arc<Semaphore>,
    overflow: overflow::Overflow,
    usage_config: Mutex<UsageConfig>,
    /// Held for writing while timeline records and usage move into the store, so that a reader sees each of them once.
    storing_timelines: RwLock<()>,
}

/// What the metrics count outside the clusters.
pub struct Counters {
    /// Records and observations, by reason.
    pub dropped: ReasonCounts,
    /// In microseconds.
    pub acknowledgement: Mutex<Histogram<u64>>,
    pub reload_failed: AtomicBool,
    /// The store was found damaged at the start.
    pub found_damage: bool,
}

impl Daemon {
    /// Applies the parts of a reloaded configuration that concern the engines, the sources' health and prices.
    pub fn reconfigure(&self, config: &Config) {
        self.clusters.reconfigure(start::settings(config));
        self.sources.reconfigure(config.monitor.clone());
        *self.usage_config.lock().unwrap() = config.usage.clone();
    }

    pub fn has_clusters(&self) -> bool {
        !self.clusters.all().is_empty()
    }
}
