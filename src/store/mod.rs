//! What the daemon keeps: a log of what it has acknowledged, a database of checkpoints and timelines, and one of alerts.
//!
//! The log is not in a database because redb has one writer at a time, and a checkpoint must not hold up an
//! acknowledgement.

mod alerts;
mod checksum;
mod counters;
mod database;
mod error;
mod folder;
mod incident;
mod log;
mod open;
mod records;
mod rows;
#[cfg(test)]
pub mod tests;
mod timelines;
mod usage;
mod v1;

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

pub use alerts::AlertRows;
use counters::FIRST_SEGMENT;
use database::{Contents, Database};
pub use error::{Error, Result, split_damage, without_crashing};
pub use folder::Folder;
pub use incident::Incident;
pub use log::{Log, LogFrame};
pub use open::{Opened, open};
pub use records::{Batch, ClusterRecord, LogEntry};
pub use rows::{PackedRows, RowGroup};
pub use timelines::TimelineBlock;
pub use usage::UsageDay;
pub use v1::Migration;

use crate::{config::Retention, model::Time};

/// A key and its value, as the engine or the notifier encodes them.
pub type Row = (Vec<u8>, Vec<u8>);

/// A key with its new value, or `None` to delete it.
pub type RowChange = (Vec<u8>, Option<Vec<u8>>);

const CONTENTS: Contents = Contents {
    total_loss: "Every cluster's earlier findings, usage, waste and timelines are lost.",
    prepare: |transaction| timelines::prepare(transaction).and_then(|()| usage::prepare(transaction)),
    salvage: open::salvage,
};

/// The changes that bring the database up to the start of a log segment.
pub struct Checkpoint {
    pub segment: u64,
    /// Every cluster, with its engine's changed rows. Those that are missing are deleted.
    pub clusters: Vec<(ClusterRecord, PackedRows)>,
    pub timelines: Vec<TimelineBlock>,
    pub usage: Vec<UsageDay>,
}

/// The database of checkpoints and timelines.
pub struct Store {
    /// `None` for a store in memory.
    folder: Option<Folder>,
    database: Database,
    /// The size that was left when all timelines were dropped, if that was over the limit. Otherwise zero.
    smallest_size: AtomicU64,
    /// Why each `Medium` cannot be written.
    failures: Mutex<[Option<String>; 2]>,
}

#[derive(Clone, Copy)]
pub enum Medium {
    Log,
    Database,
}

impl Store {
    pub fn in_memory() -> Result<Self> {
        Ok(Self::new(None, Database::in_memory(&CONTENTS)?))
    }

    /// Makes an empty database, which the log follows from `first_segment` on.
    fn create(folder: &Folder, first_segment: u64) -> Result<Self> {
        let database = Database::open(&folder.database(), &CONTENTS)?;
        database.write(|transaction| FIRST_SEGMENT.set(transaction, first_segment))?;
        Ok(Self::new(Some(folder.clone()), database))
    }

    fn new(folder: Option<Folder>, database: Database) -> Self {
        Self { folder, database, smallest_size: AtomicU64::new(0), failures: Mutex::default() }
    }

    pub fn is_durable(&self) -> bool {
        self.folder.is_some()
    }

    /// The space taken on disk.
    pub fn size(&self) -> u64 {
        self.folder.as_ref().map_or(0, Folder::size)
    }

    /// Why nothing can be stored at present.
    pub fn failure(&self) -> Option<String> {
        self.failures.lock().unwrap().iter().flatten().next().cloned()
    }

    pub fn failure_of(&self, medium: Medium) -> Option<String> {
        self.failures.lock().unwrap()[medium as usize].clone()
    }

    /// Notes how the latest write to a medium went, and logs a change.
    pub fn note_write(&self, medium: Medium, error: Option<&impl ToString>) {
        let mut failures = self.failures.lock().unwrap();
        let was_failing = failures.iter().any(Option::is_some);
        failures[medium as usize] = error.map(ToString::to_string);
        match failures.iter().flatten().next() {
            Some(error) if !was_failing => tracing::error!("cannot write to the state folder: {error}"),
            None if was_failing => tracing::info!("the state folder can be written again"),
            _ => {}
        }
    }

    /// Gives each of a cluster's rows in one group to `restore`, whose errors count as damage.
    pub fn rows(
        &self,
        epoch: u64,
        group: RowGroup,
        mut restore: impl FnMut(&[u8], &[u8]) -> anyhow::Result<()>,
    ) -> Result<()> {
        self.database.read(|transaction| {
            rows::read(transaction, &group.table_name(epoch), |key, value| restore(key, value).map_err(Error::damaged))
        })
    }

    /// Gives up a cluster's rows in one group. The incident keeps a copy of the database that had them.
    pub fn discard(&self, cluster: &ClusterRecord, group: RowGroup, why: &str, incident: &mut Incident) -> Result<()> {
        incident.note(lost_rows(&cluster.name, group, why))?;
        self.folder.iter().try_for_each(|folder| incident.keep_copy(&folder.database()))?;
        self.database.write(|transaction| rows::clear(transaction, cluster, group))
    }

    /// Stores all of a checkpoint or none, and then deletes the log that it covers.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.database.write(|transaction| {
            // A commit that reported an error may have reached the disk, and its timelines must not be added twice.
            if self.is_durable() && FIRST_SEGMENT.get(transaction)? == Some(checkpoint.segment) {
                return Ok(());
            }
            FIRST_SEGMENT.set(transaction, checkpoint.segment)?;
            for (cluster, rows) in &checkpoint.clusters {
                rows.write(transaction, cluster, checkpoint.segment)?;
            }
            let kept: BTreeSet<_> = checkpoint.clusters.iter().map(|(cluster, _)| cluster.epoch).collect();
            for table in transaction.list_tables()?.collect::<Vec<_>>() {
                if rows::epoch_of(&table).is_some_and(|epoch| !kept.contains(&epoch)) {
                    transaction.delete_table(table)?;
                }
            }
            usage::add(transaction, &checkpoint.usage, &kept)?;
            timelines::append(transaction, &checkpoint.timelines)
        })?;
        Ok(self.folder.iter().try_for_each(|folder| log::delete_before(folder, checkpoint.segment))?)
    }

    /// Drops timelines, oldest first, that are past the age or the size. The engines' rows are never dropped.
    pub fn trim(&self, retention: &Retention) -> Result<()> {
        /// Compressed timelines, without a state folder.
        const IN_MEMORY_BYTES: u64 = 8 << 20;

        let limit = retention.size as u64;
        let Some(folder) = &self.folder else {
            return self.drop_timelines(retention.age, |_| limit.min(IN_MEMORY_BYTES)).map(drop);
        };
        self.drop_timelines(retention.age, |_| u64::MAX)?;
        // A database that could not get under the limit is compacted again only when it has grown by a quarter.
        if folder.database_size() <= limit.max(self.smallest_size.load(Relaxed) / 4 * 5) {
            return Ok(());
        }
        // Going well under the limit keeps compactions rare.
        loop {
            let left = self.drop_timelines(retention.age, |bytes| bytes / 4 * 3)?;
            self.database.compact()?;
            let size = folder.database_size();
            if size <= limit / 10 * 9 || left == 0 {
                self.smallest_size.store(if size > limit { size } else { 0 }, Relaxed);
                if size > limit {
                    tracing::warn!(
                        size,
                        limit,
                        "live state alone is larger than retention.size: timelines are dropped"
                    );
                }
                return Ok(());
            }
        }
    }

    /// `keep` says how many bytes of timelines may stay, given how many there are. Gives the bytes that are left.
    fn drop_timelines(&self, age: Duration, keep: impl Fn(u64) -> u64) -> Result<u64> {
        let since = Time::wall() - age;
        let (bytes, all_recent) = self.database.read(|transaction| timelines::extent(transaction, since))?;
        if bytes <= keep(bytes) && all_recent {
            return Ok(bytes);
        }
        self.database.write(|transaction| timelines::trim(transaction, since, keep(bytes)))
    }
}

fn lost_rows(cluster: &str, group: RowGroup, why: &str) -> String {
    match group {
        RowGroup::Tracking => format!("The objects and findings of cluster {cluster} are lost ({why})."),
        RowGroup::Waste => format!("The waste totals of cluster {cluster} are lost ({why})."),
    }
}
