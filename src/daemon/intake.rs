//! How sources feed the daemon.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    engine::ReadRequest,
    model::{Observation, Sym, Time},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    Audit,
    Events,
    Tail,
    Watch,
    Kafka,
    Replay,
}

/// What a source has read for one cluster. Any part may be empty.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub cluster: Sym,
    pub observations: Vec<Observation>,
    /// The records that were read, relevant or not, without the unreadable ones.
    pub records: u64,
    pub unreadable: u64,
    /// Where the source stands after this batch. Stored with the observations, all or nothing.
    pub positions: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Connected, and up to date or with nothing to read.
    #[default]
    Healthy,
    /// Reading a backlog.
    Behind,
    /// Cannot read. The reason is logged and shown on the API, so it must hold no secret.
    Failing(String),
    /// Has no more to read, and never will.
    Finished,
}

/// The daemon is stopping, and the batch may not have been stored.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the daemon is stopping")
    }
}

impl std::error::Error for Stopped {}

/// One source's door to the daemon.
#[derive(Clone)]
pub struct Intake {
    config: Arc<Config>,
    cluster: Sym,
    shutdown: CancellationToken,
}

#[allow(unused_variables)]
impl Intake {
    /// The configuration that the daemon started with.
    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// The cluster of the watch, the tail and of records that name none.
    pub fn cluster(&self) -> &Sym {
        &self.cluster
    }

    /// Cancelled when the daemon stops. A source then returns promptly.
    pub fn shutdown(&self) -> &CancellationToken {
        &self.shutdown
    }

    /// Stores the batches in one transaction, and returns once they are durable. It waits while the daemon is
    /// overloaded or the disk is full. A batch for a cluster with a bad name, or one too many, is dropped and counted.
    pub async fn submit(&self, batches: Vec<Batch>) -> Result<(), Stopped> {
        Ok(())
    }

    /// `submit`, for a thread outside the runtime or in `spawn_blocking`.
    pub fn submit_blocking(&self, batches: Vec<Batch>) -> Result<(), Stopped> {
        Ok(())
    }

    /// The latest positions that were submitted, by cluster and key; with a state folder, also before a restart.
    pub fn positions(&self) -> BTreeMap<Sym, BTreeMap<String, Vec<u8>>> {
        BTreeMap::new()
    }

    pub fn position(&self, cluster: &str, key: &str) -> Option<Vec<u8>> {
        self.positions().remove(cluster)?.remove(key)
    }

    pub fn set_health(&self, health: Health) {}

    /// Sets the backlog of one Kafka partition, in messages. `None` forgets the partition.
    pub fn set_lag(&self, topic: &str, partition: i32, messages: Option<u64>) {}

    /// Until `caught_up`, the cluster's clock does not coast and its alerts are held back. A restored cluster that has
    /// a position under `kafka/` starts so.
    pub fn catching_up(&self, cluster: &Sym) {}

    /// Once all that was submitted is applied, announces what still fires, and resolves what was announced and no
    /// longer fires. Findings that resolved after `resolved_after` are resolved at the receivers even if this process
    /// never announced them, since another analyzer may have.
    pub fn caught_up(&self, cluster: &Sym, resolved_after: Option<Time>) {}

    /// Forgets the cluster's state and positions, and stops alerting for it without sending resolutions.
    pub async fn release(&self, cluster: &Sym) -> Result<(), Stopped> {
        Ok(())
    }

    /// The engine's read requests for `cluster()`. Only the watch calls this, once.
    pub fn read_requests(&self) -> mpsc::Receiver<ReadRequest> {
        mpsc::channel(1).1
    }
}
