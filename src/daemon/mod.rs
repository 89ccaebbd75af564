//! The daemon: sources feed the intake, the journal logs and hands out batches, one writer per cluster drives its
//! engine, and readers get published views.

mod checkpoint;
mod clusters;
mod handover;
mod health;
mod intake;
mod journal;
mod kafka_lag;
mod recovery;
mod start;
mod supervisor;
mod views;
mod writer;

use std::sync::{Arc, Mutex, RwLock, atomic::AtomicBool};

pub use clusters::PublishedView;
use hdrhistogram::Histogram;
pub use health::{Health, SourceKind, SourceProblem};
pub use intake::{Intake, NotTaken};
pub use start::{Started, start};
use tokio::sync::Semaphore;
pub use views::{ClusterView, Overview};
pub use writer::Measures;

pub use crate::store::Batch;
use crate::{config::Config, notify::Notifier, store::Store, telemetry::ReasonCounts};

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
    journal: crossbeam_channel::Sender<journal::Job>,
    /// A permit for each observation that may wait for a writer.
    room: Arc<Semaphore>,
    /// Held for writing while timeline records are on their way from the engines to the store.
    handover: RwLock<()>,
}

/// What the metrics count outside the clusters.
pub struct Counters {
    /// Records and observations, by reason.
    pub dropped: ReasonCounts,
    /// Requests and connections, by reason.
    pub refused: ReasonCounts,
    /// In microseconds.
    pub acknowledgement: Mutex<Histogram<u64>>,
    pub reload_failed: AtomicBool,
    /// The store was found damaged at the start.
    pub set_aside: bool,
}

impl Daemon {
    /// Applies the parts of a reloaded configuration that concern the engines and the sources' health.
    pub fn reconfigure(&self, config: &Config) {
        self.clusters.reconfigure(start::settings(config));
        self.sources.reconfigure(config.monitor.clone());
    }

    pub fn has_clusters(&self) -> bool {
        !self.clusters.all().is_empty()
    }

    /// Raises and clears the alerts about the sources. Call it every second or so.
    pub fn check_sources(&self) {
        self.sources.drop_wrong_presumptions(|cluster| self.clusters.get(cluster).is_none());
        self.sources.check();
    }
}
