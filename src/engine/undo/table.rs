//! A map that can be undone and saved.

use std::hash::Hash;

use super::{Journaled, Rows, Saved, decode, dense::DenseMap, encode_rows, journal::Journal};
use crate::stored::Stored;

pub struct Table<K, V> {
    rows: DenseMap<K, V>,
    journal: Journal<K, Option<Box<V>>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: DenseMap::default(), journal: Journal::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Table<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key)
    }

    pub fn contains(&self, key: &K) -> bool {
        self.rows.get(key).is_some()
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let value = self.rows.get_mut(key)?;
        self.journal.record(key, || Some(Box::new(value.clone())));
        Some(value)
    }

    /// The row, which starts at its default if it is missing.
    pub fn entry(&mut self, key: &K) -> &mut V
    where
        V: Default,
    {
        self.journal.record(key, || self.rows.get(key).cloned().map(Box::new));
        self.rows.get_or_default(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let old = self.rows.insert(key.clone(), value);
        self.journal.record(&key, || old.map(Box::new));
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let old = self.rows.remove(key)?;
        self.journal.record(key, || Some(Box::new(old.clone())));
        Some(old)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows come in no particular order, so sort them before acting on them.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, value)| (key, value))
    }

    /// The keys that `step` and later ones changed.
    pub fn changed_since(&self, step: u64) -> impl Iterator<Item = &K> {
        self.journal.changed_since(step)
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Journaled for Table<K, V> {
    fn begin(&mut self, step: u64) {
        self.journal.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        while let Some((key, old)) = self.journal.pop_since(step) {
            match old {
                Some(value) => self.rows.insert(key, *value),
                None => self.rows.remove(&key),
            };
        }
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.journal.settle(step, durable);
    }

    #[cfg(test)]
    fn row_count(&self) -> usize {
        self.len()
    }
}

impl<K: Stored + Clone + Eq + Hash + Send + 'static, V: Stored + Clone + Send + 'static> Saved for Table<K, V> {
    fn save(&mut self, table: &'static str) -> Rows {
        encode_rows(table, self.journal.take_unsaved(|key| self.rows.get(key).cloned().map(Box::new)))
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.rows.insert(decode(key)?, decode(value)?);
        Ok(())
    }

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String {
        format!("{} => {}", K::describe(schema), V::describe(schema))
    }
}
