//! The notifier's rows. They have a file of their own, so that what was announced outlasts the loss of all findings.

use redb::{ReadTransaction, ReadableTable, TableDefinition};

use super::{
    Folder, Incident, Result, Row, RowChange, checksum,
    database::{Bytes, Contents, Database, salvage_table},
};

const ALERTS: TableDefinition<Bytes, Bytes> = TableDefinition::new("alerts");

const CONTENTS: Contents = Contents {
    total_loss: "Alerts that still fire are sent again, and so are the last hour's resolutions. Others may stay open at their receivers.",
    prepare: |transaction| Ok(transaction.open_table(ALERTS).map(drop)?),
    salvage,
};

pub struct AlertRows(Database);

impl AlertRows {
    pub(super) fn create(folder: &Folder) -> Result<Self> {
        Database::open(&folder.alerts(), &CONTENTS).map(Self)
    }

    pub(super) fn open(folder: &Folder, incident: &mut Incident) -> Result<Self> {
        Database::open_or_salvage(&folder.alerts(), &CONTENTS, incident).map(Self)
    }

    pub fn load(&self) -> Result<Vec<Row>> {
        self.0.read(|transaction| {
            let mut rows = vec![];
            for entry in transaction.open_table(ALERTS)?.iter()? {
                let (key, value) = entry?;
                rows.push((key.value().into(), checksum::verify(key.value(), value.value())?.into()));
            }
            Ok(rows)
        })
    }

    pub fn write(&self, changes: &[RowChange]) -> Result<()> {
        self.0.write(|transaction| {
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
