//! The notifier's rows. They have a file of their own, so that what was announced outlasts the loss of all findings.
//! Nothing could rebuild them, so a second file has a copy.

use std::{
    fs::{self, File},
    path::Path,
};

use redb::{ReadTransaction, ReadableTable, TableDefinition};

use super::{
    Folder, Incident, Result, Row, RowChange, checksum,
    database::{Bytes, Contents, Database, has_contents, salvage_table},
    split_damage,
};

const ALERTS: TableDefinition<Bytes, Bytes> = TableDefinition::new("alerts");

const CONTENTS: Contents = Contents {
    total_loss: "Alerts that still fire are sent again, and so are the last hour's resolutions. Others may stay open at their receivers.",
    prepare: |transaction| Ok(transaction.open_table(ALERTS).map(drop)?),
    salvage,
};

pub struct AlertRows {
    database: Database,
    /// It is written second, and made anew at each start.
    copy: Option<Database>,
}

/// `None` if the file is missing, or any of it is damaged.
fn rows_of_whole(path: &Path) -> Result<Option<Vec<Row>>> {
    let read = || load(&Database::open_as_it_is(path)?);
    if has_contents(path)? { Ok(split_damage(read())?.ok()) } else { Ok(None) }
}

/// Replaces the file only once the new one is whole.
fn write_anew(path: &Path, rows: &[Row]) -> Result<()> {
    let draft = path.with_extension("new");
    File::create(&draft)?;
    let changes: Vec<_> = rows.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    write(&Database::open(&draft, &CONTENTS)?, &changes)?;
    Ok(fs::rename(draft, path)?)
}

impl AlertRows {
    pub(super) fn create(folder: &Folder) -> Result<Self> {
        Ok(Self { database: Database::open(&folder.alerts(), &CONTENTS)?, copy: None })
    }

    /// Also gives whether rows may have been lost.
    pub(super) fn open(folder: &Folder, incident: &mut Incident) -> Result<(Self, bool)> {
        let (path, copy) = (folder.alerts(), folder.alerts_copy());
        let mut is_whole = rows_of_whole(&path)?.is_some();
        if !is_whole && let Some(rows) = rows_of_whole(&copy)? {
            if has_contents(&path)? {
                incident.keep_copy(&path)?;
            }
            incident.note("The file alerts.redb is missing or damaged. Its copy takes its place.".into())?;
            write_anew(&path, &rows)?;
            is_whole = true;
        }
        let database = Database::open_or_salvage(&path, &CONTENTS, incident)?;
        write_anew(&copy, &load(&database)?)?;
        Ok((Self { database, copy: Some(Database::open(&copy, &CONTENTS)?) }, !is_whole))
    }

    pub fn load(&self) -> Result<Vec<Row>> {
        load(&self.database)
    }

    pub fn write(&self, changes: &[RowChange]) -> Result<()> {
        [&self.database].into_iter().chain(&self.copy).try_for_each(|database| write(database, changes))
    }
}

fn load(database: &Database) -> Result<Vec<Row>> {
    database.read(|transaction| {
        let mut rows = vec![];
        for entry in transaction.open_table(ALERTS)?.iter()? {
            let (key, value) = entry?;
            rows.push((key.value().into(), checksum::verify(key.value(), value.value())?.into()));
        }
        Ok(rows)
    })
}

fn write(database: &Database, changes: &[RowChange]) -> Result<()> {
    database.write(|transaction| {
        let mut table = transaction.open_table(ALERTS)?;
        for (key, value) in changes {
            match value {
                Some(value) => table.insert(key.as_slice(), checksum::prepend(key, value).as_slice())?,
                None => table.remove(key.as_slice())?,
            };
        }
        Ok(())
    })
}

fn salvage(damaged: &ReadTransaction, new: &Database, incident: &mut Incident) -> Result<()> {
    let whole = new.write(|transaction| {
        let mut table = transaction.open_table(ALERTS)?;
        salvage_table(
            || Ok(damaged.open_table(ALERTS)?),
            |key, value| {
                checksum::verify(key, value)?;
                Ok(table.insert(key, value).map(drop)?)
            },
        )
    })?;
    if !whole {
        incident
            .note("The record of some alerts is lost. They may be sent again, or stay open at a receiver.".into())?;
    }
    Ok(())
}
