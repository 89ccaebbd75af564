//! What the daemon keeps: a log of what it has acknowledged, and a database of checkpoints, timelines and alerts.
//!
//! The two are apart because redb has one writer at a time, and a checkpoint must not hold up an acknowledgement.
//! An error that does not come from the operating system means that the data is damaged.

mod folder;
mod history;
mod log;
mod records;
mod rows;

use std::{
    io,
    sync::{Mutex, RwLock, atomic::AtomicU64},
    time::Duration,
};

pub use folder::Folder;
pub use history::Block;
pub use log::{Frame, Log};
pub use records::{Batch, ClusterRecord, Entry};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle, WriteTransaction};
pub use rows::Changes;

use crate::{config::Retention, model::Time, notify};

/// Small, since the engines hold the live state and the kernel caches the file.
const CACHE_BYTES: usize = 4 << 20;

type Bytes = &'static [u8];
const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
const CLUSTERS: TableDefinition<u64, Bytes> = TableDefinition::new("clusters");
const ALERTS: TableDefinition<Bytes, Bytes> = TableDefinition::new("alerts");
const FIRST_SEGMENT: &str = "firstSegment";

/// A key with its new value, or `None` to delete it.
pub type Row = (Vec<u8>, Option<Vec<u8>>);

/// The changes that bring the database up to the start of a log segment.
pub struct Checkpoint {
    pub segment: u64,
    /// Every cluster, with its engine's changed rows. Those that are missing are deleted.
    pub clusters: Vec<(ClusterRecord, Changes)>,
    pub blocks: Vec<Block>,
}

pub struct Store {
    /// `None` for a store in memory.
    folder: Option<Folder>,
    /// `None` after an I/O error, which redb only gets over by opening the file again.
    database: RwLock<Option<Database>>,
    /// The size at which the last attempt to get under the limit ended, if it failed.
    irreducible: AtomicU64,
    /// Why the log and the database, in that order, cannot be written.
    failures: Mutex<[Option<String>; 2]>,
}

#[derive(Clone, Copy)]
pub enum Part {
    Log,
    Database,
}

impl Store {
    pub fn in_memory() -> io::Result<Self> {
        let backend = redb::backends::InMemoryBackend::new();
        let database = Database::builder().set_cache_size(CACHE_BYTES / 4).create_with_backend(backend);
        Self::with(None, database.map_err(to_io)?)
    }

    pub fn open(folder: &Folder) -> io::Result<Self> {
        Self::with(Some(folder.clone()), open_database(folder)?)
    }

    fn with(folder: Option<Folder>, database: Database) -> io::Result<Self> {
        let database = RwLock::new(Some(database));
        let store = Self { folder, database, irreducible: AtomicU64::new(0), failures: Mutex::default() };
        store.write(|transaction| {
            transaction.open_table(COUNTERS)?;
            transaction.open_table(CLUSTERS)?;
            transaction.open_table(ALERTS)?;
            history::create(transaction)
        })?;
        Ok(store)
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

    pub fn failure_of(&self, part: Part) -> Option<String> {
        self.failures.lock().unwrap()[part as usize].clone()
    }

    /// Notes how the latest write to a part went, and logs a change.
    pub fn note(&self, part: Part, error: Option<&io::Error>) {
        let mut failures = self.failures.lock().unwrap();
        let was_failing = failures.iter().any(Option::is_some);
        failures[part as usize] = error.map(io::Error::to_string);
        match failures.iter().flatten().next() {
            Some(error) if !was_failing => tracing::error!("cannot write to the state folder: {error}"),
            None if was_failing => tracing::info!("the state folder can be written again"),
            _ => {}
        }
    }

    /// The first log segment that the stored checkpoint does not cover, and that checkpoint's clusters.
    pub fn load(&self) -> io::Result<(u64, Vec<ClusterRecord>)> {
        self.access(|database| {
            let transaction = database.begin_read()?;
            let segment = transaction.open_table(COUNTERS)?.get(FIRST_SEGMENT)?.map_or(0, |value| value.value());
            let mut clusters = vec![];
            for entry in transaction.open_table(CLUSTERS)?.iter()? {
                clusters.push(records::decode(entry?.1.value())?);
            }
            Ok((segment, clusters))
        })
    }

    /// Gives each of a cluster's engine rows to `restore`.
    pub fn rows(&self, epoch: u64, mut restore: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
        self.access(|database| {
            let table = database.begin_read()?.open_table(rows::Definition::new(&rows::table_name(epoch)))?;
            rows::read(&table, &mut restore)
        })
    }

    /// Stores all of a checkpoint or none, and then deletes the log that it covers.
    pub fn save(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        self.write(|transaction| {
            let mut counters = transaction.open_table(COUNTERS)?;
            // A commit that reported an error may have reached the disk, and its timelines must not be added twice.
            let stored = counters.insert(FIRST_SEGMENT, checkpoint.segment)?.map(|value| value.value());
            drop(counters);
            if self.is_durable() && stored == Some(checkpoint.segment) {
                return Ok(());
            }
            let mut clusters = transaction.open_table(CLUSTERS)?;
            clusters.retain(|_, _| false)?;
            let mut kept = vec![];
            for (record, changes) in &checkpoint.clusters {
                clusters.insert(record.epoch, records::encode(record).as_slice())?;
                let name = rows::table_name(record.epoch);
                changes.write(transaction, &name, checkpoint.segment)?;
                kept.push(name);
            }
            for table in transaction.list_tables()?.collect::<Vec<_>>() {
                if table.name().starts_with(rows::PREFIX) && !kept.iter().any(|name| name == table.name()) {
                    transaction.delete_table(table)?;
                }
            }
            history::append(transaction, &checkpoint.blocks, Time::wall())
        })?;
        self.folder.as_ref().map_or(Ok(()), |folder| log::delete_before(&folder.log(), checkpoint.segment))
    }

    /// Drops timelines, oldest first, that are past the age or the size. The engines' rows are never dropped.
    pub fn trim(&self, retention: &Retention) -> io::Result<()> {
        use std::sync::atomic::Ordering::Relaxed;
        /// Compressed timelines, without a state folder.
        const IN_MEMORY_BYTES: u64 = 8 << 20;

        let limit = retention.size as u64;
        let Some(folder) = &self.folder else {
            return self.drop_history(retention.age, |_| limit.min(IN_MEMORY_BYTES)).map(drop);
        };
        self.drop_history(retention.age, |_| u64::MAX)?;
        if folder.database_size() <= limit.max(self.irreducible.load(Relaxed) / 4 * 5) {
            return Ok(());
        }
        // Going well under the limit keeps compactions rare.
        loop {
            let left = self.drop_history(retention.age, |bytes| bytes / 4 * 3)?;
            if let Some(database) = self.database.write().unwrap().as_mut() {
                database.compact(redb::CompactionMode::Balanced).map_err(to_io)?;
            }
            let size = folder.database_size();
            if size <= limit / 10 * 9 || left == 0 {
                self.irreducible.store(if size > limit { size } else { 0 }, Relaxed);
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

    /// Gives the bytes of timelines that are left.
    fn drop_history(&self, age: Duration, keep: impl Fn(u64) -> u64) -> io::Result<u64> {
        let since = Time::wall() - age;
        let (bytes, oldest) = self.access(|database| history::extent(&database.begin_read()?))?;
        if bytes <= keep(bytes) && oldest.is_none_or(|oldest| oldest >= since) {
            return Ok(bytes);
        }
        self.write(|transaction| history::trim(transaction, since, keep(bytes)))
    }

    fn write<T>(&self, change: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error>) -> io::Result<T> {
        self.access(|database| {
            let transaction = database.begin_write()?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    fn access<T>(&self, work: impl FnOnce(&Database) -> Result<T, redb::Error>) -> io::Result<T> {
        let result = loop {
            if let Some(database) = self.database.read().unwrap().as_ref() {
                break work(database);
            }
            if let (closed @ None, Some(folder)) = (&mut *self.database.write().unwrap(), &self.folder) {
                *closed = Some(open_database(folder)?);
            }
        };
        if self.is_durable() && matches!(result, Err(redb::Error::Io(_) | redb::Error::PreviousIo)) {
            *self.database.write().unwrap() = None;
        }
        result.map_err(to_io)
    }
}

impl notify::Storage for Store {
    fn load(&self) -> anyhow::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        Ok(self.access(|database| {
            let table = database.begin_read()?.open_table(ALERTS)?;
            let rows = table.iter()?.map(|entry| entry.map(|(key, value)| (key.value().into(), value.value().into())));
            Ok(rows.collect::<Result<_, _>>()?)
        })?)
    }

    fn write(&self, rows: &[Row]) -> anyhow::Result<()> {
        Ok(Store::write(self, |transaction| apply(transaction, ALERTS, rows))?)
    }
}

fn open_database(folder: &Folder) -> io::Result<Database> {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).create(folder.database()).map_err(to_io)
}

fn apply(
    transaction: &WriteTransaction,
    table: TableDefinition<Bytes, Bytes>,
    rows: &[Row],
) -> Result<(), redb::Error> {
    let mut table = transaction.open_table(table)?;
    for (key, value) in rows {
        match value {
            Some(value) => table.insert(key.as_slice(), value.as_slice())?,
            None => table.remove(key.as_slice())?,
        };
    }
    Ok(())
}

fn to_io(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        other => damaged(other),
    }
}

pub fn damaged(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// Whether the data is at fault, and not the disk or the permissions.
pub fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}
