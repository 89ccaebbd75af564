//! Timeline records, in compressed blocks that are written once and dropped oldest first, with an index by owner.

use std::io;

use redb::{ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Bytes, COUNTERS, Store, damaged, records};
use crate::model::{OwnerName, Time, TimelineRecord};

/// When a block was written, its owners' hashes, and its records.
const BLOCKS: TableDefinition<u64, (i64, Vec<u64>, Bytes)> = TableDefinition::new("blocks");
/// An owner's hash and a block that has its records.
const INDEX: TableDefinition<(u64, u64), ()> = TableDefinition::new("blocksByOwner");
const HISTORY_BYTES: &str = "historyBytes";

const BLOCK_RECORDS: usize = 256;
const INDEX_BYTES_PER_OWNER: usize = 32;

/// How many of an owner's latest records are read.
const MOST_RECORDS: usize = 50_000;

pub struct Block {
    owners: Vec<u64>,
    packed: Vec<u8>,
}

impl Block {
    pub fn pack(epoch: u64, records: &[TimelineRecord]) -> Vec<Self> {
        let hash = |record: &TimelineRecord| hash(epoch, &record.namespace, &record.owner.kind, &record.owner.name);
        // Side by side, an owner's records compress better and need fewer index entries.
        let mut sorted: Vec<_> = records.iter().map(|record| (hash(record), record)).collect();
        sorted.sort_by_key(|(owner, _)| *owner);
        let block = |chunk: &[(u64, &TimelineRecord)]| {
            let (mut owners, records): (Vec<_>, Vec<_>) = chunk.iter().copied().unzip();
            owners.dedup();
            let packed = zstd::bulk::compress(&records::encode(&records), 1).expect("compressing to memory");
            Self { owners, packed }
        };
        sorted.chunks(BLOCK_RECORDS).map(block).collect()
    }
}

fn hash(epoch: u64, namespace: &str, kind: &str, name: &str) -> u64 {
    let parts = [namespace, &kind.to_ascii_lowercase(), name];
    parts.iter().fold(epoch, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
}

fn weight(owners: &[u64], packed: &[u8]) -> u64 {
    (owners.len() * INDEX_BYTES_PER_OWNER + packed.len()) as u64
}

impl Store {
    /// The owner's latest stored records, in the order in which they were given.
    pub fn timeline(&self, epoch: u64, name: &OwnerName) -> io::Result<Vec<TimelineRecord>> {
        let owner = hash(epoch, &name.namespace, &name.kind, &name.name);
        self.access(|database| {
            let transaction = database.begin_read()?;
            let (index, blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
            let mut found = vec![];
            for entry in index.range((owner, 0)..=(owner, u64::MAX))?.rev() {
                let block = blocks.get(entry?.0.value().1)?.ok_or_else(|| damaged("a timeline block is missing"))?;
                let records: Vec<TimelineRecord> = records::decode(&zstd::decode_all(block.value().2)?)?;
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

pub(super) fn create(transaction: &WriteTransaction) -> Result<(), redb::Error> {
    transaction.open_table(BLOCKS)?;
    transaction.open_table(INDEX)?;
    Ok(())
}

pub(super) fn append(transaction: &WriteTransaction, new: &[Block], now: Time) -> Result<(), redb::Error> {
    let (mut index, mut blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
    let mut counters = transaction.open_table(COUNTERS)?;
    let mut bytes = counters.get(HISTORY_BYTES)?.map_or(0, |value| value.value());
    let next = blocks.last()?.map_or(0, |(id, _)| id.value() + 1);
    for (id, Block { owners, packed }) in (next..).zip(new) {
        blocks.insert(id, (now.micros(), owners.clone(), packed.as_slice()))?;
        for &owner in owners {
            index.insert((owner, id), ())?;
        }
        bytes += weight(owners, packed);
    }
    counters.insert(HISTORY_BYTES, bytes)?;
    Ok(())
}

/// The bytes of all blocks, and when the oldest was written.
pub(super) fn extent(transaction: &ReadTransaction) -> Result<(u64, Option<Time>), redb::Error> {
    let bytes = transaction.open_table(COUNTERS)?.get(HISTORY_BYTES)?.map_or(0, |value| value.value());
    let oldest = transaction.open_table(BLOCKS)?.first()?.map(|(_, block)| Time::from_micros(block.value().0));
    Ok((bytes, oldest))
}

/// Drops blocks until none is from before `since` and at most `keep` bytes are left, and gives what is left.
pub(super) fn trim(transaction: &WriteTransaction, since: Time, keep: u64) -> Result<u64, redb::Error> {
    let (mut index, mut blocks) = (transaction.open_table(INDEX)?, transaction.open_table(BLOCKS)?);
    let mut counters = transaction.open_table(COUNTERS)?;
    let mut bytes = counters.get(HISTORY_BYTES)?.map_or(0, |value| value.value());
    loop {
        let Some((id, block)) = blocks.first()? else {
            bytes = 0;
            break;
        };
        let (written, owners, packed) = block.value();
        if written >= since.micros() && bytes <= keep {
            break;
        }
        bytes = bytes.saturating_sub(weight(&owners, packed));
        for owner in owners {
            index.remove((owner, id.value()))?;
        }
        drop((id, block));
        blocks.pop_first()?;
    }
    counters.insert(HISTORY_BYTES, bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        config::Retention,
        model::{Entry, Id, Owner},
        store::{Checkpoint, ClusterRecord, Folder},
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
        let clusters =
            vec![(cluster, crate::store::Changes::pack([(name.into(), Some(b"live".into()))].into_iter()).unwrap())];
        store.save(&Checkpoint { segment, clusters, blocks: Block::pack(7, &records) }).unwrap();
        store.trim(retention).unwrap();
    }

    fn live_rows(store: &Store) -> usize {
        let mut count = 0;
        let counted = store.rows(7, |_, _| {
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
            store.save(&Checkpoint { segment: 0, clusters: vec![], blocks: Block::pack(7, part) }).unwrap();
        }
        assert_eq!(lanes(&store, 7, "b"), (1..900).step_by(3).collect::<Vec<_>>());
        assert!(lanes(&store, 8, "b").is_empty());
    }

    #[test]
    fn size_and_age_drop_the_oldest_timelines_and_no_live_row() {
        let directory = tempfile::tempdir().unwrap();
        let folder = Folder::claim(directory.path()).unwrap();
        folder.prepare().unwrap();
        let store = Store::open(&folder).unwrap();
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
