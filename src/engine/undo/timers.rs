//! Deadlines, each for a key.

use std::hash::Hash;

use super::{Journaled, Rows, Saved, Set};
use crate::{model::Time, stored::Stored};

pub struct Timers<K> {
    deadlines: Set<(Time, K)>,
    /// The earliest deadline. It is asked for with every observation.
    next: Option<Time>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { deadlines: Set::default(), next: None }
    }
}

impl<K: Clone + Ord + Hash> Timers<K> {
    pub fn next(&self) -> Option<Time> {
        self.next
    }

    pub fn set(&mut self, at: Time, key: K) {
        self.deadlines.insert((at, key));
        self.next = Some(self.next.map_or(at, |next| next.min(at)));
    }

    /// Replaces the deadline `old` of a key that has only one at a time.
    pub fn replace(&mut self, old: Option<Time>, new: Option<Time>, key: K) {
        if old == new {
            return;
        }
        if let Some(at) = old {
            self.deadlines.remove(&(at, key.clone()));
            self.find_next();
        }
        if let Some(at) = new {
            self.set(at, key);
        }
    }

    /// Takes the earliest deadline's key, if that deadline is no later than `now`.
    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        self.next.filter(|next| *next <= now)?;
        let due = self.deadlines.first()?.clone();
        self.deadlines.remove(&due);
        self.find_next();
        Some(due.1)
    }

    /// The keys in the order of their deadlines.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.deadlines.iter().map(|(_, key)| key)
    }

    fn find_next(&mut self) {
        self.next = self.deadlines.first().map(|(at, _)| *at);
    }
}

impl<K: Clone + Ord + Hash> Journaled for Timers<K> {
    fn begin(&mut self, step: u64) {
        self.deadlines.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        self.deadlines.roll_back(step);
        self.find_next();
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.deadlines.settle(step, durable);
    }

    #[cfg(test)]
    fn row_count(&self) -> usize {
        self.deadlines.row_count()
    }
}

impl<K: Stored + Clone + Ord + Hash + Send + 'static> Saved for Timers<K> {
    fn save(&mut self, table: &'static str) -> Rows {
        self.deadlines.save(table)
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.deadlines.load(key, value)?;
        self.find_next();
        Ok(())
    }

    #[cfg(test)]
    fn describe(&self, schema: &mut crate::stored::Schema) -> String {
        self.deadlines.describe(schema)
    }
}
