//! Collections that can undo their recent changes and say which rows need saving.
//!
//! Every change belongs to a numbered step. Steps can be rolled back until they are settled, and a checkpoint holds
//! the rows as they were after the last settled step. Nothing here knows about Kueue.

mod cell;
mod dense;
mod expiring;
mod journal;
mod outbox;
mod set;
mod shared;
mod table;
mod timers;

use std::collections::VecDeque;

pub use cell::Cell;
pub use expiring::Expiring;
pub use outbox::Outbox;
pub use set::Set;
pub use shared::Shared;
pub use table::Table;
pub use timers::Timers;

pub use crate::stored::decode;
use crate::stored::{Stored, encode, encode_into};

/// A stored key and its value, or `None` to delete it.
pub type Row = (Vec<u8>, Option<Vec<u8>>);
pub type Rows = Box<dyn Iterator<Item = Row> + Send>;

pub trait Journaled {
    fn begin(&mut self, step: u64);

    /// Undoes `step` and all after it.
    fn roll_back(&mut self, step: u64);

    /// Gives up undoing the steps before `step`. If `durable`, the rows that they changed are due to be saved.
    fn settle(&mut self, step: u64, durable: bool);

    #[cfg(test)]
    fn row_count(&self) -> usize;
}

/// A collection whose rows are part of a checkpoint.
pub trait Saved: Journaled {
    fn save(&mut self, table: &'static str) -> Rows;

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()>;

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String;
}

pub enum Part<'a> {
    Stored(&'static str, &'a mut dyn Saved),
    /// An index or an outbox, which is rebuilt after loading.
    Derived(&'a mut dyn Journaled),
}

impl Part<'_> {
    pub fn is_stored(&self) -> bool {
        matches!(self, Self::Stored(..))
    }

    pub fn journaled(&mut self) -> &mut dyn Journaled {
        match self {
            Self::Stored(_, table) => *table,
            Self::Derived(table) => *table,
        }
    }
}

/// Something that is made of journaled collections. [`tables!`] implements it.
pub trait Tables {
    fn each_table(&mut self, visit: &mut dyn FnMut(Part<'_>));
}

/// Lists a type's collections: the stored ones with their names on disk, the derived ones, and its parts that have
/// collections of their own. A collection that is left out is neither undone nor saved.
macro_rules! tables {
    ($type:ty {
        $(stored { $($name:literal $stored:ident),+ $(,)? })?
        $(derived { $($derived:ident),+ $(,)? })?
        $(parts { $($part:ident),+ $(,)? })?
    }) => {
        impl $crate::engine::undo::Tables for $type {
            #[allow(unused_variables, reason = "a rule may have no state")]
            fn each_table(&mut self, visit: &mut dyn FnMut($crate::engine::undo::Part<'_>)) {
                $($(visit($crate::engine::undo::Part::Stored($name, &mut self.$stored));)+)?
                $($(visit($crate::engine::undo::Part::Derived(&mut self.$derived));)+)?
                $($($crate::engine::undo::Tables::each_table(&mut self.$part, visit);)+)?
            }
        }
    };
}
pub(crate) use tables;

/// Grows a full queue by an eighth, not to twice its size: a ring buffer keeps all of its room in memory.
fn push_sparingly<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == queue.capacity() {
        queue.reserve_exact(queue.len() / 8 + 16);
    }
    queue.push_back(item);
}

/// A row's key is its table's name, a zero byte, and its own key. Both key and value are MessagePack.
pub fn encode_row<K: Stored, V: Stored>(table: &str, key: &K, value: Option<&V>) -> Row {
    let mut bytes = Vec::with_capacity(table.len() + 16);
    bytes.extend_from_slice(table.as_bytes());
    bytes.push(0);
    encode_into(&mut bytes, key);
    (bytes, value.map(encode))
}

/// Encodes each row only when it is taken, which may be on another thread.
pub fn encode_rows<K: Stored + Send + 'static, V: Stored + Send + 'static>(
    table: &'static str,
    rows: Vec<(K, Option<V>)>,
) -> Rows {
    Box::new(rows.into_iter().map(move |(key, value)| encode_row(table, &key, value.as_ref())))
}

/// Splits a row's key into the name of its table and its own key.
pub fn split_key(key: &[u8]) -> Option<(&str, &[u8])> {
    let end = key.iter().position(|byte| *byte == 0)?;
    Some((std::str::from_utf8(&key[..end]).ok()?, &key[end + 1..]))
}
