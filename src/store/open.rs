//! Opens a state folder, whether it is new, of an earlier format, or damaged.

use std::collections::BTreeSet;

use redb::ReadTransaction;

use super::{
    AlertRows, CONTENTS, ClusterRecord, Folder, Incident, Log, Migration, Result, RowGroup, Store,
    counters::FIRST_SEGMENT,
    database::Database,
    rows::{self, Head},
    split_damage, timelines, v1, without_crashing,
};
use crate::stored::VERSION;

pub struct Opened {
    pub store: Store,
    pub alerts: AlertRows,
    /// Some of what the receivers were told may have been lost.
    pub lost_alerts: bool,
    /// Those of the last checkpoint.
    pub clusters: Vec<ClusterRecord>,
    /// The log segment that follows the last checkpoint, unless damage has lost its number.
    pub first_segment: Option<u64>,
    pub incident: Incident,
}

pub fn open(folder: &Folder, migration: &Migration) -> Result<Opened> {
    let mut incident = folder.incident();
    match folder.version()? {
        None => write_draft(folder, migration, |draft| {
            Store::create(draft, 0)?;
            AlertRows::create(draft)?;
            Ok(Log::create(draft, 0).map(drop)?)
        })?,
        Some(1) if has_present_tables(folder) => {
            tracing::warn!("the state folder's file `version` did not match its other files, and is written again");
            folder.write_version(VERSION)?;
        }
        Some(1) => write_draft(folder, migration, |draft| v1::migrate(folder, draft, migration, &mut incident))?,
        Some(_) => {}
    }
    folder.install_draft(migration.after_step)?;

    let (alerts, lost_alerts) = AlertRows::open(folder, &mut incident)?;
    let database = Database::open_or_salvage(&folder.database(), &CONTENTS, &mut incident)?;
    let first_segment = database.read(|transaction| FIRST_SEGMENT.read(transaction))?;
    let mut clusters = vec![];
    for cluster in database.read(stored_clusters)? {
        match cluster {
            Some(cluster) => clusters.push(cluster),
            None => {
                incident.note("All that was stored of one cluster is lost, even its name.".into())?;
                incident.keep_copy(&folder.database())?;
            }
        }
    }
    Ok(Opened {
        store: Store::new(Some(folder.clone()), database),
        alerts,
        lost_alerts,
        clusters,
        first_segment,
        incident,
    })
}

fn has_present_tables(folder: &Folder) -> bool {
    let has_table = |database: Database| database.read(super::usage::exists);
    folder.alerts().exists()
        && folder.database().exists()
        && Database::open_as_it_is(&folder.database()).and_then(has_table).unwrap_or(false)
}

/// Has `write` make all files of the present format. If it fails or is killed, the folder is still what it was.
fn write_draft(folder: &Folder, migration: &Migration, write: impl FnOnce(&Folder) -> Result<()>) -> Result<()> {
    // A draft that filled the disk must not leave it full.
    write(&folder.begin_draft()?).inspect_err(|_| drop(folder.discard_draft()))?;
    (migration.after_step)();
    folder.commit_draft()?;
    (migration.after_step)();
    Ok(())
}

/// Each cluster's record, from whichever of its tables still has it.
fn stored_clusters(transaction: &ReadTransaction) -> Result<Vec<Option<ClusterRecord>>> {
    let epochs: BTreeSet<_> = transaction.list_tables()?.filter_map(|table| rows::epoch_of(&table)).collect();
    let head = |name: &str| Head::read(&transaction.open_table(rows::definition(name))?, name);
    let record = |epoch| {
        for group in RowGroup::ALL {
            if let Ok(head) = split_damage(head(&group.table_name(epoch)))? {
                return Ok(Some(head.cluster));
            }
        }
        Ok(None)
    };
    epochs.into_iter().map(record).collect()
}

pub(super) fn salvage(damaged: &ReadTransaction, new: &Database, incident: &mut Incident) -> Result<()> {
    rows::salvage(damaged, new)?;
    if let Ok(Some(segment)) = split_damage(without_crashing(|| FIRST_SEGMENT.read(damaged)))? {
        new.write(|transaction| FIRST_SEGMENT.set(transaction, segment))?;
    }
    if !super::usage::salvage(damaged, new)? {
        incident.note("The usage of some days is lost.".into())?;
    }
    if !timelines::salvage(damaged, new)? {
        incident.note("Some timeline entries are lost.".into())?;
    }
    Ok(())
}
