//! Timeline records, in compressed blocks that are written once and dropped oldest first, with an index by owner.

use redb::{ReadTransaction, ReadableTable, Table, TableDefinition, WriteTransaction};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Error, Result, Store, checksum,
    counters::TIMELINE_BYTES,
    database::{Bytes, Database, salvage_table},
    split_damage,
};
use crate::{
    model::{OwnerName, Time, TimelineRecord},
    stored::{self, Stored, record},
};

/// Blocks by number, which rises with time.
const BLOCKS: TableDefinition<u64, Bytes> = TableDefinition::new("timelines");
/// An owner's hash and a block that has its records.
const INDEX: TableDefinition<(u64, u64), ()> = TableDefinition::new("timelinesByOwner");

const BLOCK_RECORDS: usize = 256;
const INDEX_BYTES_PER_OWNER: usize = 32;

/// How many of an owner's latest records are read.
const MOST_RECORDS: usize = 50_000;

pub struct TimelineBlock {
    /// By the wall clock.
    written: Time,
    /// The hashes of the owners whose records it has.
    owners: Vec<u64>,
    /// A list of records, compressed.
    packed: ByteBuf,
}

record!(TimelineBlock as TimelineBlockForm {
    "written" written: Time,
    "owners" owners: Vec<u64>,
    "packed" packed: ByteBuf,
});

impl TimelineBlock {
    pub fn pack(epoch: u64, records: &[TimelineRecord]) -> Vec<Self> {
        // Side by side, an owner's records compress better and need fewer index entries.
        let mut sorted: Vec<_> = records.iter().collect();
        sorted.sort_by_cached_key(|record| hash_of(epoch, record));
        let block =
            |chunk: &[&TimelineRecord]| Self::of_owners(epoch, Time::wall(), &chunk.iter().copied().cloned().collect());
        sorted.chunks(BLOCK_RECORDS).map(block).collect()
    }

    pub(super) fn of_owners(epoch: u64, written: Time, records: &Vec<TimelineRecord>) -> Self {
        let mut owners: Vec<_> = records.iter().map(|record| hash_of(epoch, record)).collect();
        owners.dedup();
        Self::new(written, owners, records)
    }

    pub(super) fn new<T: Stored>(written: Time, owners: Vec<u64>, records: &Vec<T>) -> Self {
        let packed = zstd::bulk::compress(&stored::encode(records), 1).expect("compressing to memory");
        // The copy leaves behind the spare room of the compressor's buffer.
        Self { written, owners, packed: packed.as_slice().to_vec().into() }
    }

    fn decode(number: u64, bytes: &[u8]) -> Result<Self> {
        checksum::decode(&number.to_le_bytes(), bytes)
    }

    fn records<T: Stored>(&self) -> Result<Vec<T>> {
        stored::decode(&zstd::decode_all(self.packed.as_slice()).map_err(Error::damaged)?).map_err(Error::damaged)
    }

    /// The room that it takes, with its entries in the index.
    fn size(&self) -> u64 {
        (self.owners.len() * INDEX_BYTES_PER_OWNER + self.packed.len()) as u64
    }
}

/// The part of an owner's hash that its namespace and kind give. The rest is of its name, so that it is found by that alone.
const QUALIFIERS: u64 = (1 << 24) - 1;

fn hash(epoch: u64, namespace: &str, kind: &str, name: &str) -> u64 {
    let kind = kind.bytes().fold(0u64, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.to_ascii_lowercase().into()));
    xxh3_64_with_seed(name.as_bytes(), epoch) & !QUALIFIERS | xxh3_64_with_seed(namespace.as_bytes(), kind) & QUALIFIERS
}

fn hash_of(epoch: u64, record: &TimelineRecord) -> u64 {
    hash(epoch, &record.namespace, &record.owner.kind, &record.owner.name)
}

impl Store {
    /// A record of each owner that has this name, whatever its namespace and kind.
    pub fn owners_named(&self, epoch: u64, name: &str) -> Result<Vec<TimelineRecord>> {
        let first = hash(epoch, "", "", name) & !QUALIFIERS;
        self.database.read(|transaction| {
            let (index, blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
            let (mut found, mut last) = (vec![], None);
            for entry in index.range((first, 0)..=(first | QUALIFIERS, u64::MAX))? {
                let (owner, number) = entry?.0.value();
                if last.replace(owner) == Some(owner) {
                    continue;
                }
                let bytes = blocks.get(number)?.ok_or_else(|| Error::damaged("a timeline block is missing"))?;
                let block = TimelineBlock::decode(number, bytes.value())?;
                // A block of usage can be under such a hash by chance, and its records are not of this type.
                let records = block.records::<TimelineRecord>().unwrap_or_default();
                found.extend(records.into_iter().find(|it| hash_of(epoch, it) == owner && it.owner.name == name));
            }
            Ok(found)
        })
    }

    /// The owner's latest stored records, in the order in which they were given.
    pub fn timeline(&self, epoch: u64, name: &OwnerName) -> Result<Vec<TimelineRecord>> {
        let owner = hash(epoch, &name.namespace, &name.kind, &name.name);
        self.database.read(|transaction| {
            let (index, blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
            let mut found = vec![];
            for entry in index.range((owner, 0)..=(owner, u64::MAX))?.rev() {
                let (_, number) = entry?.0.value();
                let bytes = blocks.get(number)?.ok_or_else(|| Error::damaged("a timeline block is missing"))?;
                let records = TimelineBlock::decode(number, bytes.value())?.records::<TimelineRecord>()?;
                found.extend(records.into_iter().rev().filter(|record| name.matches(&record.namespace, &record.owner)));
                if found.len() >= MOST_RECORDS {
                    break;
                }
            }
            found.reverse();
            Ok(found)
        })
    }
}

/// Gives the records of the blocks that the index has under a hash which stands for no owner, the oldest first.
pub(super) fn each_indexed<T: Stored>(
    transaction: &ReadTransaction,
    hash: u64,
    mut visit: impl FnMut(T),
) -> Result<()> {
    let (index, blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
    for entry in index.range((hash, 0)..=(hash, u64::MAX))? {
        let (_, number) = entry?.0.value();
        let bytes = blocks.get(number)?.ok_or_else(|| Error::damaged("a timeline block is missing"))?;
        TimelineBlock::decode(number, bytes.value())?.records()?.into_iter().for_each(&mut visit);
    }
    Ok(())
}

/// The blocks, their index and their total size, while they are being changed.
struct Tables<'a> {
    blocks: Table<'a, u64, Bytes>,
    index: Table<'a, (u64, u64), ()>,
    bytes: u64,
}

impl Tables<'_> {
    fn change<T>(transaction: &WriteTransaction, change: impl FnOnce(&mut Tables) -> Result<T>) -> Result<T> {
        let (blocks, index) = (transaction.open_table(BLOCKS)?, transaction.open_table(INDEX)?);
        let bytes = if blocks.first()?.is_some() { total(TIMELINE_BYTES.get(transaction)?)? } else { 0 };
        let mut tables = Tables { blocks, index, bytes };
        let result = change(&mut tables)?;
        TIMELINE_BYTES.set(transaction, tables.bytes).map(|()| result)
    }

    fn insert(&mut self, number: u64, block: &TimelineBlock) -> Result<()> {
        if self.blocks.insert(number, checksum::encode(&number.to_le_bytes(), block).as_slice())?.is_none() {
            self.bytes += block.size();
        }
        block.owners.iter().try_for_each(|owner| Ok(self.index.insert((*owner, number), ()).map(drop)?))
    }

    /// Drops the oldest block if it is from before `since`, or more than `keep` bytes are left. Says whether it did.
    fn drop_oldest(&mut self, since: Time, keep: u64) -> Result<bool> {
        let oldest = self.blocks.first()?.map(|(number, bytes)| (number.value(), bytes.value().to_vec()));
        let Some((number, bytes)) = oldest else {
            self.bytes = 0;
            return Ok(false);
        };
        match split_damage(TimelineBlock::decode(number, &bytes))? {
            Ok(block) if block.written >= since && self.bytes <= keep => return Ok(false),
            Ok(block) => {
                self.bytes = self.bytes.saturating_sub(block.size());
                block.owners.iter().try_for_each(|owner| self.index.remove((*owner, number)).map(drop))?;
            }
            Err(why) => {
                tracing::error!("dropped the oldest block of timelines, which is damaged: {why}");
                self.index.retain(|(_, indexed), ()| indexed != number)?;
            }
        }
        self.blocks.remove(number)?;
        Ok(true)
    }
}

fn total(counter: Option<u64>) -> Result<u64> {
    counter.ok_or_else(|| Error::damaged("the size of the timelines is missing"))
}

pub(super) fn prepare(transaction: &WriteTransaction) -> Result<()> {
    Tables::change(transaction, |_| Ok(()))
}

pub(super) fn append(transaction: &WriteTransaction, new: &[TimelineBlock]) -> Result<()> {
    Tables::change(transaction, |tables| {
        let next = tables.blocks.last()?.map_or(0, |(number, _)| number.value() + 1);
        (next..).zip(new).try_for_each(|(number, block)| tables.insert(number, block))
    })
}

/// The bytes of all blocks, and whether the oldest is known to be from `since` or later.
pub(super) fn extent(transaction: &ReadTransaction, since: Time) -> Result<(u64, bool)> {
    let blocks = transaction.open_table(BLOCKS)?;
    let Some((number, bytes)) = blocks.first()? else { return Ok((0, true)) };
    let is_recent = TimelineBlock::decode(number.value(), bytes.value()).is_ok_and(|block| block.written >= since);
    Ok((total(TIMELINE_BYTES.read(transaction)?)?, is_recent))
}

/// Drops blocks until none is from before `since` and at most `keep` bytes are left, and gives what is left.
pub(super) fn trim(transaction: &WriteTransaction, since: Time, keep: u64) -> Result<u64> {
    Tables::change(transaction, |tables| {
        while tables.drop_oldest(since, keep)? {}
        Ok(tables.bytes)
    })
}

/// Copies the blocks that are sound and indexes them afresh. Says whether all were.
pub(super) fn salvage(damaged: &ReadTransaction, new: &Database) -> Result<bool> {
    new.write(|transaction| {
        Tables::change(transaction, |tables| {
            salvage_table(
                || Ok(damaged.open_table(BLOCKS)?),
                |number, bytes| tables.insert(number, &TimelineBlock::decode(number, bytes)?),
            )
        })
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        config::Retention,
        model::{Entry, Id, Owner},
        store::{Checkpoint, ClusterRecord, Folder, PackedRows, RowGroup},
    };

    fn record(name: &str, lane: u32) -> TimelineRecord {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(200).collect();
        let owner = Owner { kind: "Job".into(), name: name.into(), ..Owner::default() };
        let entry = Entry { lane, audit_id: Some(Id::new(&noise)), ..Entry::default() };
        TimelineRecord { namespace: "team".into(), owner, entry }
    }

    fn lanes(store: &Store, epoch: u64, name: &str) -> Vec<u32> {
        let records = store.timeline(epoch, &OwnerName::new("team", "JOB", name)).unwrap();
        records.iter().map(|record| record.entry.lane).collect()
    }

    /// Saves a checkpoint with 1,000 records of `name` and a live row, and applies the retention.
    fn save(store: &Store, segment: u64, name: &str, retention: &Retention) {
        let records: Vec<_> = (0..1000).map(|lane| record(name, lane)).collect();
        let cluster = ClusterRecord { epoch: 7, ..ClusterRecord::default() };
        let rows = PackedRows::pack([(name.into(), Some(b"live".into()))].into_iter(), |_| false).unwrap();
        let clusters = vec![(cluster, rows)];
        store
            .save(&Checkpoint { segment, clusters, timelines: TimelineBlock::pack(7, &records), usage: vec![] })
            .unwrap();
        store.trim(retention).unwrap();
    }

    fn live_rows(store: &Store) -> usize {
        let mut count = 0;
        let counted = store.rows(7, RowGroup::Tracking, |_, _| {
            count += 1;
            Ok(())
        });
        counted.map(|()| count).unwrap()
    }

    #[test]
    fn an_owner_gets_its_own_records_in_order() {
        let store = Store::in_memory().unwrap();
        let records: Vec<_> = (0..900).map(|lane| record(["a", "b", "c"][lane as usize % 3], lane)).collect();
        for part in records.chunks(500) {
            store
                .save(&Checkpoint {
                    segment: 0,
                    clusters: vec![],
                    timelines: TimelineBlock::pack(7, part),
                    usage: vec![],
                })
                .unwrap();
        }
        assert_eq!(lanes(&store, 7, "b"), (1..900).step_by(3).collect::<Vec<_>>());
        assert!(lanes(&store, 8, "b").is_empty());
    }

    #[test]
    fn size_and_age_drop_the_oldest_timelines_and_no_live_row() {
        let directory = tempfile::tempdir().unwrap();
        let folder = Folder::claim(directory.path()).unwrap();
        let store = Store::create(&folder.begin_draft().unwrap(), 0).unwrap();
        let retention = Retention { size: 2 << 20, ..Retention::default() };
        for segment in 1..=30 {
            save(&store, segment, &format!("job-{segment}"), &retention);
            assert!(store.size() <= 2 << 20, "{} bytes", store.size());
        }
        assert_eq!((lanes(&store, 7, "job-1").len(), lanes(&store, 7, "job-30").len()), (0, 1000));

        store.trim(&Retention { age: Duration::ZERO, ..retention }).unwrap();
        assert_eq!((lanes(&store, 7, "job-30").len(), live_rows(&store)), (0, 30));
    }

    #[test]
    fn timelines_in_memory_are_bounded() {
        let store = Store::in_memory().unwrap();
        for segment in 1..=10 {
            save(&store, segment, &format!("job-{segment}"), &Retention { size: 500_000, ..Retention::default() });
        }
        assert_eq!((lanes(&store, 7, "job-1").len(), lanes(&store, 7, "job-10").len()), (0, 1000));
    }
}
