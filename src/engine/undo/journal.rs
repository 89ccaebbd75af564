//! The old values that a collection needs to undo its steps.

use std::{collections::VecDeque, hash::Hash};

use foldhash::HashSet;

use super::push_sparingly;

pub(super) struct Journal<K, Old> {
    /// `None` until the first step begins. Input that is already sorted never begins one, and so keeps no journal.
    step: Option<u64>,
    undo: VecDeque<(u64, K, Old)>,
    /// The keys whose old value this step has kept already.
    recorded: HashSet<K>,
    unsaved: HashSet<K>,
}

impl<K, Old> Default for Journal<K, Old> {
    fn default() -> Self {
        Self { step: None, undo: VecDeque::new(), recorded: HashSet::default(), unsaved: HashSet::default() }
    }
}

impl<K: Clone + Eq + Hash, Old: Clone> Journal<K, Old> {
    pub fn with_unsaved(key: K) -> Self {
        Self { unsaved: HashSet::from_iter([key]), ..Self::default() }
    }

    pub fn begin(&mut self, step: u64) {
        self.step = Some(step);
        self.recorded.clear();
        self.recorded.shrink_to(256);
    }

    pub fn record(&mut self, key: &K, old: impl FnOnce() -> Old) {
        let Some(step) = self.step else { return };
        if self.recorded.insert(key.clone()) {
            push_sparingly(&mut self.undo, (step, key.clone(), old()));
        }
    }

    pub fn pop_since(&mut self, step: u64) -> Option<(K, Old)> {
        self.undo.pop_back_if(|(at, ..)| *at >= step).map(|(_, key, old)| (key, old))
    }

    pub fn changed_since(&self, step: u64) -> impl Iterator<Item = &K> {
        self.undo.iter().rev().take_while(move |(at, ..)| *at >= step).map(|(_, key, _)| key)
    }

    pub fn settle(&mut self, step: u64, durable: bool) {
        while let Some((_, key, _)) = self.undo.pop_front_if(|(at, ..)| *at < step) {
            if durable {
                self.unsaved.insert(key);
            }
        }
        if self.undo.capacity() > 4 * self.undo.len().max(256) {
            self.undo.shrink_to(2 * self.undo.len());
        }
    }

    /// The unsaved keys with their settled values: the oldest that could be restored, or else the present one.
    pub fn take_unsaved(&mut self, present: impl Fn(&K) -> Old) -> Vec<(K, Old)> {
        let mut keys = std::mem::take(&mut self.unsaved);
        let mut rows: Vec<_> =
            self.undo.iter().filter_map(|(_, key, old)| keys.take(key).map(|key| (key, old.clone()))).collect();
        rows.extend(keys.into_iter().map(|key| {
            let value = present(&key);
            (key, value)
        }));
        rows
    }
}
