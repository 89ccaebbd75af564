//! The daemon: sources feed the intake, the journal logs and hands out batches, one writer per cluster drives its
//! engine, and readers get published views.

mod checkpoint;
mod clusters;
mod feeds;
mod health;
mod intake;
mod journal;
mod life;
pub mod logging;
mod recovery;
mod run;
pub mod signals;
mod views;
mod writer;

use std::sync::{Arc, Mutex, RwLock, atomic::AtomicBool};

pub use clusters::View;
pub use feeds::Replay;
use hdrhistogram::Histogram;
pub use health::{Health, Problem, SourceKind};
pub use intake::{Intake, NotTaken};
pub use run::{Options, run};
use tokio::sync::Semaphore;
pub use views::{ClusterView, Overview};
pub use writer::Measures;

pub use crate::store::Batch;
use crate::{config::Config, metrics::Tally, notify::Notifier, store::Store};

/// What the daemon's threads and tasks share.
pub struct Daemon {
    /// As it was at the start. What a reload changes is kept where it is used.
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub notifier: Notifier,
    pub sources: health::Sources,
    pub counters: Counters,
    clusters: clusters::Clusters,
    life: life::Life,
    journal: crossbeam_channel::Sender<journal::Job>,
    /// A permit for each observation that may wait for a writer.
    room: Arc<Semaphore>,
    /// Held for writing while timeline records are on their way from the engines to the store.
    handover: RwLock<()>,
}

/// What the metrics count outside the clusters.
pub struct Counters {
    /// Records and observations, by reason.
    pub dropped: Tally,
    /// Requests and connections, by reason.
    pub refused: Tally,
    /// In microseconds.
    pub acknowledgement: Mutex<Histogram<u64>>,
    pub reload_failed: AtomicBool,
    /// The store was found damaged at the start.
    pub set_aside: bool,
}
