//! An ordered set that can be undone and saved. A set of pairs serves as an index.

use std::{collections::BTreeSet, hash::Hash};

use super::{Journaled, Rows, Saved, decode, encode_rows, journal::Journal};
use crate::stored::Stored;

pub struct Set<K> {
    keys: BTreeSet<K>,
    journal: Journal<K, bool>,
}

impl<K> Default for Set<K> {
    fn default() -> Self {
        Self { keys: BTreeSet::new(), journal: Journal::default() }
    }
}

impl<K: Clone + Ord + Hash> Set<K> {
    pub fn insert(&mut self, key: K) {
        if self.keys.insert(key.clone()) {
            self.journal.record(&key, || false);
        }
    }

    pub fn remove(&mut self, key: &K) {
        if self.keys.remove(key) {
            self.journal.record(key, || true);
        }
    }

    /// Inserts the key if `is_in`, and removes it otherwise.
    pub fn set(&mut self, key: K, is_in: bool) {
        if is_in { self.insert(key) } else { self.remove(&key) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &K> {
        self.keys.iter()
    }

    pub(super) fn first(&self) -> Option<&K> {
        self.keys.first()
    }
}

impl<A: Clone + Ord + Hash, B: Clone + Ord + Hash + Default> Set<(A, B)> {
    /// The second halves of the pairs that start with `first`, in order. `B::default()` must be the least value.
    pub fn under<'a>(&'a self, first: &A) -> impl Iterator<Item = &'a B> + use<'a, A, B> {
        let first = first.clone();
        self.keys.range((first.clone(), B::default())..).take_while(move |(a, _)| *a == first).map(|(_, b)| b)
    }
}

impl<K: Clone + Ord + Hash> Journaled for Set<K> {
    fn begin(&mut self, step: u64) {
        self.journal.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        while let Some((key, was_in)) = self.journal.pop_since(step) {
            if was_in {
                self.keys.insert(key);
            } else {
                self.keys.remove(&key);
            }
        }
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.journal.settle(step, durable);
    }

    #[cfg(test)]
    fn row_count(&self) -> usize {
        self.keys.len()
    }
}

impl<K: Stored + Clone + Ord + Hash + Send + 'static> Saved for Set<K> {
    fn save(&mut self, table: &'static str) -> Rows {
        let rows = self.journal.take_unsaved(|key| self.keys.contains(key));
        encode_rows(table, rows.into_iter().map(|(key, is_in)| (key, is_in.then_some(()))).collect())
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        decode::<()>(value)?;
        self.keys.insert(decode(key)?);
        Ok(())
    }

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String {
        format!("set of {}", K::describe(schema))
    }
}
