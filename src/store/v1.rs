//! Migrates a state folder of format 1, which had its alerts in `state.redb` and no checksums but the log's.
//!
//! The old files are only read, and the new ones are written to a draft, so a migration can be killed at any point.

use std::collections::BTreeMap;

use redb::{ReadTransaction, ReadableTable, TableDefinition};
use serde::Deserialize;

use super::{
    AlertRows, Batch, ClusterRecord, Error, Folder, Incident, Log, LogEntry, LogFrame, PackedRows, Result, Row,
    RowGroup, Store, TimelineBlock,
    database::{Bytes, Database, has_contents},
    log, lost_rows, rows, split_damage, timelines, without_crashing,
};
use crate::{
    model::{Sym, Time, TimelineRecord},
    stored::v1,
};

const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
const CLUSTERS: TableDefinition<u64, Bytes> = TableDefinition::new("clusters");
const ALERTS: TableDefinition<Bytes, Bytes> = TableDefinition::new("alerts");
/// When a block of timelines was written, its owners' hashes, and its records.
const BLOCKS: TableDefinition<u64, (i64, Vec<u64>, Bytes)> = TableDefinition::new("blocks");

/// How many blocks of timelines are converted at a time.
const BLOCKS_AT_ONCE: usize = 1024;

/// How to convert the rows whose meaning the store does not know.
pub struct Migration<'a> {
    /// Takes all of one cluster's rows.
    pub engine_rows: fn(Vec<Row>) -> anyhow::Result<Vec<Row>>,
    /// Takes a key of the present format.
    pub is_waste_row: fn(&[u8]) -> bool,
    pub alert_row: fn(Row) -> anyhow::Result<Row>,
    /// Called whenever files have changed, so that a test can take the folder as a crash would leave it.
    pub after_step: &'a dyn Fn(),
}

#[derive(Deserialize)]
struct OldCluster {
    name: Sym,
    epoch: u64,
    records: u64,
    unreadable: u64,
    positions: BTreeMap<String, Vec<u8>>,
}

#[derive(Deserialize)]
struct OldBatch {
    cluster: Sym,
    observations: Vec<v1::Observation>,
    records: u64,
    unreadable: u64,
    positions: Vec<(String, Vec<u8>)>,
}

#[derive(Deserialize)]
enum OldEntry {
    Batches(Vec<OldBatch>),
    Release(Sym),
}

impl From<OldCluster> for ClusterRecord {
    fn from(OldCluster { name, epoch, records, unreadable, positions }: OldCluster) -> Self {
        Self { name, epoch, records, unreadable, positions, after_loss: false }
    }
}

impl From<OldBatch> for Batch {
    fn from(OldBatch { cluster, observations, records, unreadable, positions }: OldBatch) -> Self {
        Self { cluster, observations: v1::each(observations), records, unreadable, positions }
    }
}

fn decode_entry(bytes: &[u8]) -> anyhow::Result<LogEntry> {
    Ok(match v1::decode(bytes)? {
        OldEntry::Batches(batches) => LogEntry::Batches(v1::each(batches)),
        OldEntry::Release(cluster) => LogEntry::Release(cluster),
    })
}

pub(super) fn migrate(old: &Folder, draft: &Folder, migration: &Migration, incident: &mut Incident) -> Result<()> {
    tracing::info!("migrating the state folder from format 1, which needs as much free room as it takes now");
    let (store, alerts) = (Store::create(draft, 0)?, AlertRows::create(draft)?);
    (migration.after_step)();
    let converted = without_crashing(|| {
        if !has_contents(&old.database())? {
            return Err(Error::damaged("it is missing or empty"));
        }
        Database::open_as_it_is(&old.database())?.read(|transaction| {
            convert_alerts(transaction, &alerts, migration, incident)?;
            convert_clusters(transaction, &store, migration, incident)?;
            convert_timelines(transaction, &store, migration, incident)?;
            // The counter was first written by the first checkpoint.
            Ok(transaction.open_table(COUNTERS)?.get("firstSegment")?.map_or(0, |segment| segment.value()))
        })
    });
    let converted = split_damage(converted)?;
    if let Err(why) = &converted {
        incident.note(format!("The file state.redb of format 1 cannot be read ({why}). What it held is lost."))?;
    }
    if incident.happened() && old.database().try_exists()? {
        incident.keep_copy(&old.database())?;
    }

    // The whole old log becomes the new one's first segment.
    let mut log = Log::create(draft, 0)?;
    let mut append = |entry, _: &mut Incident| Ok(log.append([&LogFrame::new(&entry)], false)?);
    log::replay(&old.log(), converted.ok(), None, decode_entry, incident, &mut append)?;
    (migration.after_step)();
    Ok(log.append([], true)?)
}

fn convert_alerts(
    old: &ReadTransaction,
    new: &AlertRows,
    migration: &Migration,
    incident: &mut Incident,
) -> Result<()> {
    let mut rows = vec![];
    for entry in old.open_table(ALERTS)?.iter()? {
        let (key, value) = entry?;
        match (migration.alert_row)((key.value().into(), value.value().into())) {
            Ok((key, value)) => rows.push((key, Some(value))),
            Err(error) => incident.note(format!("The record of an alert is lost ({error:#})."))?,
        }
    }
    new.write(&rows).inspect(|()| (migration.after_step)())
}

fn convert_clusters(old: &ReadTransaction, new: &Store, migration: &Migration, incident: &mut Incident) -> Result<()> {
    for entry in old.open_table(CLUSTERS)?.iter()? {
        let cluster: ClusterRecord = match v1::decode::<OldCluster>(entry?.1.value()) {
            Ok(cluster) => cluster.into(),
            Err(error) => {
                incident.note(format!("All that was stored of one cluster is lost ({error:#})."))?;
                continue;
            }
        };
        let converted =
            without_crashing(|| (migration.engine_rows)(engine_rows(old, cluster.epoch)?).map_err(Error::damaged));
        let converted = split_damage(converted)?;
        if let Err(why) = &converted {
            RowGroup::ALL.into_iter().try_for_each(|group| incident.note(lost_rows(&cluster.name, group, why)))?;
        }
        let changes = converted.into_iter().flatten().map(|(key, value)| (key, Some(value)));
        let packed = PackedRows::pack(changes, migration.is_waste_row)?;
        new.database.write(|transaction| packed.write(transaction, &cluster, 0))?;
        (migration.after_step)();
    }
    Ok(())
}

/// Format 1 had one table for each cluster, with the same shards and blocks as today's.
pub(super) fn engine_rows(old: &ReadTransaction, epoch: u64) -> Result<Vec<Row>> {
    let (table, mut found) = (old.open_table(rows::definition(&format!("rows-{epoch:016x}")))?, vec![]);
    for shard in 0..rows::SHARDS {
        rows::read_shard(&table, shard, |key, value| {
            found.push((key.to_vec(), value.to_vec()));
            Ok(())
        })?;
    }
    Ok(found)
}

/// How format 1 named a record's owner in its index.
fn old_hash(epoch: u64, TimelineRecord { namespace, owner, .. }: &TimelineRecord) -> u64 {
    let parts = [namespace.as_str(), &owner.kind.to_ascii_lowercase(), &owner.name];
    parts.iter().fold(epoch, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed))
}

fn convert_timelines(old: &ReadTransaction, new: &Store, migration: &Migration, incident: &mut Incident) -> Result<()> {
    let table = old.open_table(BLOCKS)?;
    let epochs: Vec<_> = old.open_table(CLUSTERS)?.iter()?.map(|entry| Ok(entry?.0.value())).collect::<Result<_>>()?;
    let (mut entries, mut unreadable) = (table.iter()?.peekable(), None);
    while entries.peek().is_some() {
        let mut blocks = vec![];
        for entry in entries.by_ref().take(BLOCKS_AT_ONCE) {
            let (_, block) = entry?;
            let (written, owners, packed) = block.value();
            let plain = zstd::decode_all(packed).map_err(anyhow::Error::from);
            match plain.and_then(|plain| v1::decode::<Vec<v1::TimelineRecord>>(&plain)) {
                Ok(records) => {
                    let records: Vec<TimelineRecord> = v1::each(records);
                    let is_theirs =
                        |epoch: &&u64| records.first().is_some_and(|it| owners.contains(&old_hash(**epoch, it)));
                    // The block of a cluster that was forgotten could not be read by anyone.
                    let epoch = epochs.iter().find(is_theirs);
                    blocks.extend(
                        epoch.map(|epoch| TimelineBlock::of_owners(*epoch, Time::from_micros(written), &records)),
                    );
                }
                Err(error) => unreadable = Some(error),
            }
        }
        new.database.write(|transaction| timelines::append(transaction, &blocks))?;
        (migration.after_step)();
    }
    unreadable
        .into_iter()
        .try_for_each(|error| Ok(incident.note(format!("Some timeline entries are lost ({error:#})."))?))
}
