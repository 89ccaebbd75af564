//! An engine's rows in the database.
//!
//! Their keys are hashes, so writing them one by one would cost a page for each. They are spread over shards instead,
//! and a checkpoint adds one compressed block of changes to each shard. It also folds a few shards' blocks into one,
//! in turn, so that replaced rows never take more than about twice the room of live ones.

use std::io;

use redb::{ReadableTable, TableDefinition, WriteTransaction};
use serde_bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::{Row, records};

pub const PREFIX: &str = "rows-";
const SHARDS: u16 = 256;
/// Where the number of the next shard to fold is kept.
const CURSOR: (u16, u64) = (SHARDS, 0);

/// Blocks by shard and by the log segment of their checkpoint.
pub type Definition<'a> = TableDefinition<'a, (u16, u64), &'static [u8]>;

pub fn table_name(epoch: u64) -> String {
    format!("{PREFIX}{epoch:016x}")
}

/// One checkpoint's changes: a block for each shard that has any.
pub struct Changes(Vec<(u16, Vec<u8>)>);

fn append(plain: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    records::encode_into(plain, &(Bytes::new(key), value.map(Bytes::new)));
}

impl Changes {
    pub fn pack(rows: impl Iterator<Item = Row>) -> io::Result<Self> {
        let mut shards = vec![vec![]; SHARDS.into()];
        for (key, value) in rows {
            append(&mut shards[xxh3_64(&key) as usize % usize::from(SHARDS)], &key, value.as_deref());
        }
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        let changed = (0..).zip(shards).filter(|(_, plain)| !plain.is_empty());
        changed
            .map(|(shard, plain)| Ok((shard, compressor.compress(&plain)?.as_slice().to_vec())))
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub fn write(&self, transaction: &WriteTransaction, name: &str, segment: u64) -> Result<(), redb::Error> {
        let mut table = transaction.open_table(Definition::new(name))?;
        if self.0.is_empty() {
            return Ok(());
        }
        for (shard, block) in &self.0 {
            table.insert((*shard, segment), block.as_slice())?;
        }
        let mut budget = self.0.iter().map(|(_, block)| block.len()).sum::<usize>() * 3 / 2;
        let first = table.get(CURSOR)?.and_then(|cursor| cursor.value().first().copied()).map_or(0, u16::from);
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        for shard in (first..first + SHARDS).map(|shard| shard % SHARDS) {
            if budget == 0 {
                table.insert(CURSOR, [shard as u8].as_slice())?;
                break;
            }
            let mut plain = vec![];
            let read = fold(&table, shard, |key, value| {
                append(&mut plain, key, Some(value));
                Ok(())
            })?;
            budget = budget.saturating_sub(read);
            table.retain_in((shard, 0)..=(shard, u64::MAX), |_, _| false)?;
            if !plain.is_empty() {
                table.insert((shard, segment), compressor.compress(&plain)?.as_slice())?;
            }
        }
        Ok(())
    }
}

fn corrupted(error: impl ToString) -> redb::Error {
    redb::Error::Corrupted(error.to_string())
}

/// Gives each live row of a shard to `visit`, and then the size of the shard's blocks.
fn fold(
    table: &impl ReadableTable<(u16, u64), &'static [u8]>,
    shard: u16,
    mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
) -> Result<usize, redb::Error> {
    let (mut seen, mut read) = (foldhash::HashSet::<Vec<u8>>::default(), 0);
    let (mut context, mut plain) = (zstd::zstd_safe::DCtx::create(), vec![]);
    // Newest first, so that the first word on a key is the last.
    for entry in table.range((shard, 0)..=(shard, u64::MAX))?.rev() {
        let block = entry?.1;
        read += block.value().len();
        plain.clear();
        io::copy(&mut zstd::Decoder::with_context(block.value(), &mut context), &mut plain).map_err(corrupted)?;
        let mut reader = rmp_serde::Deserializer::from_read_ref(&plain);
        loop {
            match <(&Bytes, Option<&Bytes>) as serde::Deserialize>::deserialize(&mut reader) {
                Ok((key, value)) => {
                    if let Some(value) = value.filter(|_| !seen.contains(&key[..])) {
                        visit(key, value)?;
                    }
                    seen.insert(key.to_vec());
                }
                Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => break,
                Err(error) => return Err(corrupted(error)),
            }
        }
    }
    Ok(read)
}

/// Gives each live row to `visit`.
pub fn read(
    table: &impl ReadableTable<(u16, u64), &'static [u8]>,
    mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
) -> Result<(), redb::Error> {
    (0..SHARDS).try_for_each(|shard| fold(table, shard, &mut visit).map(drop))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use redb::{Database, ReadableDatabase};

    use super::*;

    #[test]
    fn the_last_word_on_each_key_is_read_back_and_old_ones_do_not_pile_up() {
        let database = Database::builder().create_with_backend(redb::backends::InMemoryBackend::new()).unwrap();
        let (mut rng, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        for segment in 0..60 {
            let mut row = || {
                (
                    rng.u16(..1000).to_be_bytes().to_vec(),
                    (rng.u8(..4) > 0).then(|| (0..200).map(|_| rng.u8(..)).collect()),
                )
            };
            let rows: BTreeMap<Vec<u8>, Option<Vec<u8>>> = (0..300).map(|_| row()).collect();
            expected.extend(rows.clone());
            let transaction = database.begin_write().unwrap();
            Changes::pack(rows.into_iter()).unwrap().write(&transaction, "rows", segment).unwrap();
            transaction.commit().unwrap();
        }
        expected.retain(|_, value| value.is_some());
        let (table, mut found) =
            (database.begin_read().unwrap().open_table(Definition::new("rows")).unwrap(), BTreeMap::new());
        read(&table, |key, value| {
            assert_eq!(found.insert(key.to_vec(), Some(value.to_vec())), None);
            Ok(())
        })
        .unwrap();
        assert_eq!(found, expected);
        let stored: usize = table.iter().unwrap().map(|entry| entry.unwrap().1.value().len()).sum();
        assert!(stored < 4 * 200 * expected.len(), "{stored}");
    }
}
