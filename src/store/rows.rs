//! The tables that hold a cluster's engine rows.
//!
//! The rows' keys are hashes, so writing them to redb one by one would cost a page for each. They are spread over
//! shards instead, and a checkpoint adds one compressed block of changes to each shard. It also merges the blocks of a
//! few shards, in turn, so that replaced rows never take more than about twice the room of live ones.

use std::io;

use redb::{ReadTransaction, ReadableTable, Table, TableDefinition, TableHandle, WriteTransaction};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    ClusterRecord, Error, Result, RowChange, checksum,
    database::{Bytes, Database, salvage_table},
    split_damage,
};
use crate::stored::record;

pub(super) const SHARDS: u16 = 256;

/// A shard's rows are compressed once they take this much, so that a checkpoint never holds all of them plain.
const FRAME_BYTES: usize = 12 << 10;

/// A shard, and the log segment of the checkpoint that wrote the block.
pub(super) type BlockKey = (u16, u64);

/// The key after all blocks.
const HEAD: BlockKey = (SHARDS, 0);

/// Each cluster has one table for each group, so that either outlasts damage to the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowGroup {
    /// Objects, timers and findings. These rows refer to each other, and a part of them would give false alarms.
    Tracking,
    /// The daily totals of waste, which nothing could rebuild.
    Waste,
}

impl RowGroup {
    pub const ALL: [Self; 2] = [Self::Tracking, Self::Waste];

    fn prefix(self) -> &'static str {
        match self {
            Self::Tracking => "tracking-",
            Self::Waste => "waste-",
        }
    }

    pub(super) fn table_name(self, epoch: u64) -> String {
        format!("{}{epoch:016x}", self.prefix())
    }
}

/// The epoch of the cluster that a table belongs to, if it belongs to one.
pub(super) fn epoch_of(table: &impl TableHandle) -> Option<u64> {
    let digits = RowGroup::ALL.iter().find_map(|group| table.name().strip_prefix(group.prefix()))?;
    u64::from_str_radix(digits, 16).ok()
}

pub(super) fn definition(name: &str) -> TableDefinition<'_, BlockKey, Bytes> {
    TableDefinition::new(name)
}

/// What a table says about itself.
#[derive(Default)]
pub(super) struct Head {
    pub cluster: ClusterRecord,
    /// The sum of the blocks' checksums, which shows a missing block as well as a changed one.
    checksums: u64,
    /// The shard whose turn it is to be merged.
    next_shard: u16,
}

record!(Head as RowTableHeadForm {
    "cluster" cluster: ClusterRecord,
    "checksums" checksums: u64,
    "nextShard" next_shard: u16,
});

impl Head {
    pub fn read(table: &impl ReadableTable<BlockKey, Bytes>, name: &str) -> Result<Self> {
        let bytes = table.get(HEAD)?.ok_or_else(|| Error::damaged("a table's head is missing"))?;
        checksum::decode(name.as_bytes(), bytes.value())
    }
}

fn block_checksum((shard, segment): BlockKey, block: &[u8]) -> u64 {
    checksum::of(&[&shard.to_le_bytes()[..], &segment.to_le_bytes()].concat(), block)
}

fn shard_range(shard: u16) -> std::ops::RangeInclusive<BlockKey> {
    (shard, 0)..=(shard, u64::MAX)
}

/// A block is a run of MessagePack pairs: a key, and its value or nil.
fn append_row(block: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    let row = (serde_bytes::Bytes::new(key), value.map(serde_bytes::Bytes::new));
    rmp_serde::encode::write(block, &row).expect("writing to memory");
}

/// One checkpoint's changes to a cluster: for each group, a compressed block for each shard that has any.
#[derive(Default)]
pub struct PackedRows([Vec<(u16, Vec<u8>)>; 2]);

impl PackedRows {
    pub fn pack(changes: impl Iterator<Item = RowChange>, is_waste: fn(&[u8]) -> bool) -> io::Result<Self> {
        // Each shard's compressed frames, and the rows that are yet to join them.
        let mut groups = RowGroup::ALL.map(|_| vec![(vec![], vec![]); SHARDS.into()]);
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        let mut flush = |(frames, plain): &mut (Vec<u8>, Vec<u8>)| {
            let frame = compressor.compress(&std::mem::take(plain))?;
            frames.reserve_exact(frame.len());
            frames.extend_from_slice(&frame);
            io::Result::Ok(())
        };
        for (key, value) in changes {
            let group = if is_waste(&key) { RowGroup::Waste } else { RowGroup::Tracking };
            let shard = &mut groups[group as usize][xxh3_64(&key) as usize % usize::from(SHARDS)];
            append_row(&mut shard.1, &key, value.as_deref());
            if shard.1.len() >= FRAME_BYTES {
                flush(shard)?;
            }
        }
        let mut packed = Self::default();
        for (blocks, shards) in packed.0.iter_mut().zip(groups) {
            for (number, mut shard) in (0..).zip(shards) {
                if !shard.1.is_empty() {
                    flush(&mut shard)?;
                }
                blocks.extend((!shard.0.is_empty()).then_some((number, shard.0)));
            }
        }
        Ok(packed)
    }

    pub(super) fn write(&self, transaction: &WriteTransaction, cluster: &ClusterRecord, segment: u64) -> Result<()> {
        RowGroup::ALL.into_iter().zip(&self.0).try_for_each(|(group, blocks)| {
            let mut writer = TableWriter::open(transaction, cluster, group)?;
            blocks.iter().try_for_each(|(shard, block)| writer.insert((*shard, segment), block))?;
            writer.merge_shards(blocks.iter().map(|(_, block)| block.len()).sum::<usize>() * 3 / 2, segment)?;
            writer.finish()
        })
    }
}

/// Empties one of a cluster's tables.
pub(super) fn clear(transaction: &WriteTransaction, cluster: &ClusterRecord, group: RowGroup) -> Result<()> {
    transaction.delete_table(definition(&group.table_name(cluster.epoch)))?;
    TableWriter::open(transaction, cluster, group)?.finish()
}

/// Keeps a table's head in step with its blocks.
struct TableWriter<'a> {
    table: Table<'a, BlockKey, Bytes>,
    head: Head,
}

impl<'a> TableWriter<'a> {
    fn open(transaction: &'a WriteTransaction, cluster: &ClusterRecord, group: RowGroup) -> Result<Self> {
        let name = group.table_name(cluster.epoch);
        let table = transaction.open_table(definition(&name))?;
        let head = if table.first()?.is_some() { Head::read(&table, &name)? } else { Head::default() };
        Ok(Self { table, head: Head { cluster: cluster.clone(), ..head } })
    }

    fn insert(&mut self, key: BlockKey, block: &[u8]) -> Result<()> {
        self.table.insert(key, block)?;
        self.head.checksums = self.head.checksums.wrapping_add(block_checksum(key, block));
        Ok(())
    }

    /// Merges shards until it has read about `budget` bytes of blocks.
    fn merge_shards(&mut self, mut budget: usize, segment: u64) -> Result<()> {
        for _ in 0..SHARDS {
            if budget == 0 {
                break;
            }
            let shard = self.head.next_shard;
            self.head.next_shard = (shard + 1) % SHARDS;
            budget = budget.saturating_sub(self.merge_shard(shard, segment)?);
        }
        Ok(())
    }

    /// Replaces a shard's blocks with one that has only the live rows, and gives the bytes that were replaced.
    fn merge_shard(&mut self, shard: u16, segment: u64) -> Result<usize> {
        let mut merged = vec![];
        let read = read_shard(&self.table, shard, |key, value| {
            append_row(&mut merged, key, Some(value));
            Ok(())
        });
        if let Err(why) = split_damage(read)? {
            // To fail here would stop the checkpoints of every cluster. The next start finds the damage.
            tracing::error!(cluster = self.head.cluster.name.as_str(), "stored rows are damaged: {why}");
            return Ok(0);
        }
        let (mut replaced, checksums) = (0, &mut self.head.checksums);
        self.table.retain_in(shard_range(shard), |key, block| {
            *checksums = checksums.wrapping_sub(block_checksum(key, block));
            replaced += block.len();
            false
        })?;
        if !merged.is_empty() {
            self.insert((shard, segment), &zstd::bulk::compress(&merged, 1)?)?;
        }
        Ok(replaced)
    }

    fn finish(mut self) -> Result<()> {
        let bytes = checksum::encode(self.table.name().as_bytes(), &self.head);
        Ok(self.table.insert(HEAD, bytes.as_slice()).map(drop)?)
    }
}

/// Gives each live row of a shard to `visit`.
pub(super) fn read_shard(
    table: &impl ReadableTable<BlockKey, Bytes>,
    shard: u16,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut seen = foldhash::HashSet::<Vec<u8>>::default();
    let (mut context, mut plain) = (zstd::zstd_safe::DCtx::create(), vec![]);
    // The newest block comes first, so the first value that is met for a key is its present one.
    for entry in table.range(shard_range(shard))?.rev() {
        plain.clear();
        io::copy(&mut zstd::Decoder::with_context(entry?.1.value(), &mut context), &mut plain)
            .map_err(Error::damaged)?;
        let mut reader = rmp_serde::Deserializer::new(plain.as_slice());
        while !reader.get_ref().is_empty() {
            let row = <(serde_bytes::ByteBuf, Option<serde_bytes::ByteBuf>)>::deserialize(&mut reader);
            let (key, value) = row.map_err(Error::damaged)?;
            if let Some(value) = value.filter(|_| !seen.contains(key.as_slice())) {
                visit(&key, &value)?;
            }
            seen.insert(key.into_vec());
        }
    }
    Ok(())
}

/// Gives each live row of a table to `visit`, or none if the table is damaged.
pub(super) fn read(
    transaction: &ReadTransaction,
    name: &str,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let table = transaction.open_table(definition(name))?;
    let mut checksums = 0u64;
    for entry in table.range(..HEAD)? {
        let (key, block) = entry?;
        checksums = checksums.wrapping_add(block_checksum(key.value(), block.value()));
    }
    if checksums != Head::read(&table, name)?.checksums {
        return Err(Error::damaged("a block of rows is changed or missing"));
    }
    (0..SHARDS).try_for_each(|shard| read_shard(&table, shard, &mut visit))
}

/// Copies what can be read of each cluster's tables. [`read`] then finds those that are not whole.
pub(super) fn salvage(damaged: &ReadTransaction, new: &Database) -> Result<()> {
    for table in damaged.list_tables()?.filter(|table| epoch_of(table).is_some()) {
        new.write(|transaction| {
            let mut copy = transaction.open_table(definition(table.name()))?;
            salvage_table(
                || Ok(damaged.open_table(definition(table.name()))?),
                |key, block| Ok(copy.insert(key, block).map(drop)?),
            )
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::store::Store;

    fn rows_of(store: &Store, group: RowGroup) -> Result<BTreeMap<Vec<u8>, Option<Vec<u8>>>> {
        let mut found = BTreeMap::new();
        store.rows(0, group, |key, value| {
            assert_eq!(found.insert(key.to_vec(), Some(value.to_vec())), None);
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn the_latest_value_of_each_key_is_read_back_and_old_ones_do_not_pile_up() {
        let store = Store::in_memory().unwrap();
        let (mut rng, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        for segment in 0..60 {
            let mut row = || {
                let key = rng.u16(..1000).to_be_bytes().to_vec();
                (key, (rng.u8(..4) > 0).then(|| (0..200).map(|_| rng.u8(..)).collect()))
            };
            let rows: BTreeMap<Vec<u8>, Option<Vec<u8>>> = (0..300).map(|_| row()).collect();
            expected.extend(rows.clone());
            let packed = PackedRows::pack(rows.into_iter(), |_| false).unwrap();
            store.database.write(|transaction| packed.write(transaction, &ClusterRecord::default(), segment)).unwrap();
        }
        expected.retain(|_, value| value.is_some());
        assert_eq!(rows_of(&store, RowGroup::Tracking).unwrap(), expected);
        let stored = store.database.read(|transaction| {
            let table = transaction.open_table(definition(&RowGroup::Tracking.table_name(0)))?;
            Ok(table.iter()?.map(|entry| entry.unwrap().1.value().len()).sum::<usize>())
        });
        assert!(stored.unwrap() < 4 * 200 * expected.len());
    }

    #[test]
    fn a_block_that_is_missing_or_ends_inside_a_row_is_damage() {
        let mut cut_off = vec![];
        append_row(&mut cut_off, b"key", Some(b"value"));
        cut_off.push(0x92);
        for replacement in [None, Some(zstd::bulk::compress(&cut_off, 1).unwrap())] {
            let (store, cluster) = (Store::in_memory().unwrap(), ClusterRecord::default());
            let rows = [b"a", b"w"].map(|key| (key.to_vec(), Some(vec![1])));
            let packed = PackedRows::pack(rows.into_iter(), |key| key == b"w").unwrap();
            let damage = |transaction: &WriteTransaction| {
                packed.write(transaction, &cluster, 1)?;
                let mut writer = TableWriter::open(transaction, &cluster, RowGroup::Tracking)?;
                match &replacement {
                    Some(block) => writer.insert((0, 2), block)?,
                    None => drop(writer.table.pop_first()?),
                }
                writer.finish()
            };
            store.database.write(damage).unwrap();
            assert!(matches!(rows_of(&store, RowGroup::Tracking), Err(Error::Damaged(_))));
            assert_eq!(rows_of(&store, RowGroup::Waste).unwrap().len(), 1);
        }
    }
}
