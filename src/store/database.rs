//! One redb database, in a file or in memory, and the salvage of a damaged one.

use std::{
    path::{Path, PathBuf},
    sync::RwLock,
};

use redb::{
    Key, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, WriteTransaction, backends::InMemoryBackend,
};

use super::{Error, Incident, Result, split_damage, without_crashing};

/// Small, since the engines hold the live state and the kernel caches the file.
const CACHE_BYTES: usize = 4 << 20;

pub type Bytes = &'static [u8];

/// What one of the database files holds.
pub struct Contents {
    /// A sentence on what is lost if the whole file is.
    pub total_loss: &'static str,
    /// Creates the tables that are missing.
    pub prepare: fn(&WriteTransaction) -> Result<()>,
    /// Copies what can be read of a damaged file, and notes what cannot.
    pub salvage: fn(&ReadTransaction, &Database, &mut Incident) -> Result<()>,
}

pub struct Database {
    /// `None` for one in memory.
    path: Option<PathBuf>,
    /// `None` after an I/O error, which redb only gets over by opening the file again.
    open: RwLock<Option<redb::Database>>,
}

/// Opens a file after checking all of it, or creates it.
fn open_checked(path: &Path) -> Result<redb::Database> {
    Ok(redb::Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).create(path)?)
}

impl Database {
    pub fn in_memory(contents: &Contents) -> Result<Self> {
        let open =
            redb::Database::builder().set_cache_size(CACHE_BYTES / 4).create_with_backend(InMemoryBackend::new())?;
        Self { path: None, open: RwLock::new(Some(open)) }.prepared(contents)
    }

    /// Opens or creates the file, and adds no table to it.
    pub fn open_as_it_is(path: &Path) -> Result<Self> {
        without_crashing(|| Ok(Self { path: Some(path.into()), open: RwLock::new(Some(open_checked(path)?)) }))
    }

    pub fn open(path: &Path, contents: &Contents) -> Result<Self> {
        Self::open_as_it_is(path)?.prepared(contents)
    }

    fn prepared(self, contents: &Contents) -> Result<Self> {
        self.write(contents.prepare).map(|()| self)
    }

    /// Opens a file that should exist. A damaged one is set aside, and a new one gets what can be read of it.
    pub fn open_or_salvage(path: &Path, contents: &Contents, incident: &mut Incident) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().display();
        if !has_contents(path)? {
            incident.note(format!("The file {name} is missing or empty. {}", contents.total_loss))?;
        }
        let why = match split_damage(Self::open(path, contents))? {
            Ok(database) => return Ok(database),
            Err(why) => why,
        };
        // It is moved first, so that the next start gets past it even if reading it ends this process.
        let aside = incident.move_aside(path)?;
        incident.note(format!("The file {name} is damaged ({why})."))?;
        let database = Self::open(path, contents)?;
        let salvaged = without_crashing(|| {
            let damaged = redb::Database::builder().set_cache_size(CACHE_BYTES).open(&aside)?;
            let copied = without_crashing(|| (contents.salvage)(&damaged.begin_read()?, &database, incident));
            // Closing it may fail too, which costs nothing now.
            let _ = without_crashing(|| Ok(damaged.close()?));
            copied
        });
        if split_damage(salvaged)?.is_err() {
            incident.note(format!("Nothing in {name} can be read. {}", contents.total_loss))?;
        }
        Ok(database)
    }

    pub fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T>) -> Result<T> {
        self.access(|database| read(&database.begin_read()?))
    }

    /// Stores all of the change or none.
    pub fn write<T>(&self, change: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        self.access(|database| {
            let mut transaction = database.begin_write()?;
            // Otherwise redb must check all of the file to open it after a crash, and one bad page forbids a salvage.
            transaction.set_quick_repair(self.path.is_some());
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// Gives unused room back to the file system.
    pub fn compact(&self) -> Result<()> {
        if let Some(database) = self.open.write().unwrap().as_mut() {
            database.compact(redb::CompactionMode::Balanced)?;
        }
        Ok(())
    }

    fn access<T>(&self, work: impl FnOnce(&redb::Database) -> Result<T>) -> Result<T> {
        let result = loop {
            if let Some(database) = self.open.read().unwrap().as_ref() {
                break work(database);
            }
            if let (closed @ None, Some(path)) = (&mut *self.open.write().unwrap(), &self.path) {
                *closed = Some(open_checked(path)?);
            }
        };
        if self.path.is_some() && matches!(result, Err(Error::Io(_))) {
            *self.open.write().unwrap() = None;
        }
        result
    }
}

pub fn has_contents(path: &Path) -> Result<bool> {
    Ok(path.try_exists()? && path.metadata()?.len() > 0)
}

/// Gives `copy` the entries of a damaged table, and says whether it took them all. It may refuse one as damaged.
/// Where a page cannot be read, the rest is approached from the table's end, so an entry may come twice.
pub fn salvage_table<K: Key + 'static>(
    open: impl Fn() -> Result<ReadOnlyTable<K, Bytes>>,
    mut copy: impl FnMut(K::SelfType<'_>, &[u8]) -> Result<()>,
) -> Result<bool> {
    let mut refused = false;
    let mut walk = |forwards: bool| {
        let table = open()?;
        let mut entries = table.iter()?;
        while let Some(entry) = if forwards { entries.next() } else { entries.next_back() } {
            let (key, value) = entry?;
            refused |= split_damage(copy(key.value(), value.value()))?.is_err();
        }
        Ok(())
    };
    let reached_the_end = split_damage(without_crashing(|| walk(true)))?.is_ok();
    if !reached_the_end {
        let _ = split_damage(without_crashing(|| walk(false)))?;
    }
    Ok(reached_the_end && !refused)
}
