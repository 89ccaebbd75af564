//! A single value that can be undone and saved. Reading it needs no lookup.

use super::{Journaled, Rows, Saved, decode, encode_rows, journal::Journal};
use crate::stored::Stored;

pub struct Cell<V> {
    value: V,
    journal: Journal<(), V>,
}

/// A cell always has its row, so the first checkpoint stores it even if it has not changed.
impl<V: Clone + Default> Default for Cell<V> {
    fn default() -> Self {
        Self { value: V::default(), journal: Journal::with_unsaved(()) }
    }
}

impl<V: Clone> Cell<V> {
    pub fn get_mut(&mut self) -> &mut V {
        self.journal.record(&(), || self.value.clone());
        &mut self.value
    }
}

impl<V> std::ops::Deref for Cell<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V: Clone> Journaled for Cell<V> {
    fn begin(&mut self, step: u64) {
        self.journal.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        while let Some(((), old)) = self.journal.pop_since(step) {
            self.value = old;
        }
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.journal.settle(step, durable);
    }

    /// A cell cannot grow, so it counts as having no rows.
    #[cfg(test)]
    fn row_count(&self) -> usize {
        0
    }
}

impl<V: Stored + Clone + Send + 'static> Saved for Cell<V> {
    fn save(&mut self, table: &'static str) -> Rows {
        let rows = self.journal.take_unsaved(|()| self.value.clone());
        encode_rows(table, rows.into_iter().map(|(key, value)| (key, Some(value))).collect())
    }

    fn load(&mut self, _: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.value = decode(value)?;
        Ok(())
    }

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String {
        V::describe(schema)
    }
}
