//! The few numbers that hold for the whole database.

use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};

use super::{Result, checksum, database::Bytes};

const COUNTERS: TableDefinition<&str, Bytes> = TableDefinition::new("counters");

#[derive(Clone, Copy)]
pub struct Counter(&'static str);

/// The first log segment that the stored checkpoint does not cover.
pub const FIRST_SEGMENT: Counter = Counter("firstSegment");

/// The room that timelines take.
pub const TIMELINE_BYTES: Counter = Counter("timelineBytes");

impl Counter {
    pub fn read(self, transaction: &ReadTransaction) -> Result<Option<u64>> {
        self.read_from(&transaction.open_table(COUNTERS)?)
    }

    pub fn get(self, transaction: &WriteTransaction) -> Result<Option<u64>> {
        self.read_from(&transaction.open_table(COUNTERS)?)
    }

    fn read_from(self, table: &impl ReadableTable<&'static str, Bytes>) -> Result<Option<u64>> {
        table.get(self.0)?.map(|bytes| checksum::decode(self.0.as_bytes(), bytes.value())).transpose()
    }

    pub fn set(self, transaction: &WriteTransaction, value: u64) -> Result<()> {
        transaction.open_table(COUNTERS)?.insert(self.0, checksum::encode(self.0.as_bytes(), &value).as_slice())?;
        Ok(())
    }
}
