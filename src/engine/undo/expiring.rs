//! A map whose rows go away by themselves.

use std::hash::Hash;

use super::{Journaled, Rows, Saved, Table, Timers, decode};
use crate::{model::Time, stored::Stored};

pub struct Expiring<K, V> {
    /// Each row with the time at which it expires.
    rows: Table<K, (Time, V)>,
    /// Renewing a row leaves its timer where it is. The timer is set again when it comes too early.
    timers: Timers<K>,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { rows: Table::default(), timers: Timers::default() }
    }
}

impl<K: Clone + Ord + Hash, V: Clone + Default> Expiring<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.rows.get_mut(key).map(|(_, value)| value)
    }

    /// The row, which starts at its default if it is missing, and is kept until `until` at least.
    pub fn renew(&mut self, key: &K, until: Time) -> &mut V {
        if !self.rows.contains(key) {
            self.timers.set(until, key.clone());
        }
        let (expires, value) = self.rows.entry(key);
        *expires = until.max(*expires);
        value
    }

    pub fn remove(&mut self, key: &K) {
        self.rows.remove(key);
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows come in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, (_, value))| (key, value))
    }

    pub fn expire(&mut self, now: Time) {
        while let Some(key) = self.timers.pop_due(now) {
            match self.rows.get(&key) {
                Some((until, _)) if *until > now => self.timers.set(*until, key),
                _ => self.remove(&key),
            }
        }
    }
}

impl<K: Clone + Ord + Hash, V: Clone> Journaled for Expiring<K, V> {
    fn begin(&mut self, step: u64) {
        self.rows.begin(step);
        self.timers.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        self.rows.roll_back(step);
        self.timers.roll_back(step);
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.rows.settle(step, durable);
        self.timers.settle(step, false);
    }

    #[cfg(test)]
    fn row_count(&self) -> usize {
        self.rows.len().max(self.timers.row_count())
    }
}

impl<K: Stored + Clone + Ord + Hash + Send + 'static, V: Stored + Clone + Send + 'static> Saved for Expiring<K, V> {
    fn save(&mut self, table: &'static str) -> Rows {
        self.rows.save(table)
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let (key, row): (K, (Time, V)) = (decode(key)?, decode(value)?);
        self.timers.set(row.0, key.clone());
        self.rows.insert(key, row);
        Ok(())
    }

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String {
        self.rows.describe(schema)
    }
}
