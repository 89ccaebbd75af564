//! Collections that can undo their recent changes and say which rows need saving.
//!
//! Every change belongs to a numbered step. Steps can be rolled back until they are settled, and a checkpoint holds
//! the rows as they were after the last settled step.

use std::{
    collections::{BTreeSet, VecDeque},
    hash::Hash,
    ops::RangeBounds,
};

use foldhash::{HashMap, HashSet};
use serde::{Serialize, de::DeserializeOwned};

/// A stored key and its value, or `None` to delete it.
pub type Row = (Vec<u8>, Option<Vec<u8>>);
pub type Rows = Box<dyn Iterator<Item = Row> + Send>;

pub trait Stored: Clone + Send + Serialize + DeserializeOwned + 'static {}
impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Stored for T {}

/// Encodes each row only when it is taken.
pub fn encode<K: Stored, V: Stored>(
    tag: u8,
    rows: impl IntoIterator<Item = (K, Option<V>), IntoIter: Send + 'static>,
) -> Rows {
    const INFALLIBLE: &str = "plain data always encodes";
    Box::new(rows.into_iter().map(move |(key, value)| {
        let mut bytes = vec![tag];
        rmp_serde::encode::write(&mut bytes, &key).expect(INFALLIBLE);
        let named = |value: V| {
            let mut bytes = Vec::with_capacity(1024);
            rmp_serde::encode::write_named(&mut bytes, &value).expect(INFALLIBLE);
            bytes
        };
        (bytes, value.map(named))
    }))
}

pub trait Journaled {
    fn begin(&mut self, step: u64);
    /// Undoes `step` and all after it.
    fn roll_back(&mut self, step: u64);
    /// Gives up undoing the steps before `step`.
    fn settle(&mut self, step: u64, durable: bool);
    fn save(&mut self, tag: u8) -> Rows;
    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()>;
}

struct Journal<K, Old> {
    /// `None` until the first step begins; input that is already sorted never begins one.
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
    fn begin(&mut self, step: u64) {
        self.step = Some(step);
        self.recorded.clear();
        self.recorded.shrink_to(256);
    }

    fn record(&mut self, key: &K, old: impl FnOnce() -> Old) {
        let Some(step) = self.step else { return };
        if self.recorded.insert(key.clone()) {
            self.undo.push_back((step, key.clone(), old()));
        }
    }

    fn pop_since(&mut self, step: u64) -> Option<(K, Old)> {
        self.undo.pop_back_if(|(at, ..)| *at >= step).map(|(_, key, old)| (key, old))
    }

    fn settle(&mut self, step: u64, durable: bool) {
        while let Some((_, key, _)) = self.undo.pop_front_if(|(at, ..)| *at < step) {
            if durable {
                self.unsaved.insert(key);
            }
        }
        if self.undo.capacity() > 4 * self.undo.len().max(256) {
            self.undo.shrink_to(2 * self.undo.len());
        }
    }

    /// The unsaved keys with their settled values: the oldest that could be restored, else the present one.
    fn take_unsaved(&mut self, present: impl Fn(&K) -> Old) -> Vec<(K, Old)> {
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

pub struct Table<K, V> {
    rows: HashMap<K, Box<V>>,
    journal: Journal<K, Option<Box<V>>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: HashMap::default(), journal: Journal::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Table<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key).map(|value| &**value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let value = self.rows.get_mut(key)?;
        self.journal.record(key, || Some(value.clone()));
        Some(value)
    }

    pub fn entry(&mut self, key: &K) -> &mut V
    where
        V: Default,
    {
        self.journal.record(key, || self.rows.get(key).cloned());
        self.rows.entry(key.clone()).or_default()
    }

    pub fn insert(&mut self, key: K, value: V) {
        let old = self.rows.insert(key.clone(), Box::new(value));
        self.journal.record(&key, || old);
    }

    pub fn remove(&mut self, key: &K) -> Option<Box<V>> {
        let old = self.rows.remove(key)?;
        self.journal.record(key, || Some(old.clone()));
        Some(old)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// In no particular order: sort before acting on it.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, value)| (key, &**value))
    }

    /// The keys that `step` and later ones changed.
    pub fn changed_since(&self, step: u64) -> impl Iterator<Item = &K> {
        self.journal.undo.iter().rev().take_while(move |(at, ..)| *at >= step).map(|(_, key, _)| key)
    }
}

impl<K: Stored + Eq + Hash, V: Stored> Journaled for Table<K, V> {
    fn begin(&mut self, step: u64) {
        self.journal.begin(step);
    }

    fn roll_back(&mut self, step: u64) {
        while let Some((key, old)) = self.journal.pop_since(step) {
            match old {
                Some(value) => self.rows.insert(key, value),
                None => self.rows.remove(&key),
            };
        }
    }

    fn settle(&mut self, step: u64, durable: bool) {
        self.journal.settle(step, durable);
    }

    fn save(&mut self, tag: u8) -> Rows {
        encode(tag, self.journal.take_unsaved(|key| self.rows.get(key).cloned()))
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.rows.insert(rmp_serde::from_slice(key)?, rmp_serde::from_slice(value)?);
        Ok(())
    }
}

/// An ordered set, for deadlines and for indexes that are read by prefix.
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

    pub fn first(&self) -> Option<&K> {
        self.keys.first()
    }

    pub fn range(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = &K> {
        self.keys.range(range)
    }
}

impl<A: Clone + Ord + Hash, B: Clone + Ord + Hash + Default> Set<(A, B)> {
    /// The second halves of the pairs that start with `first`. `B::default()` must be the least value.
    pub fn under<'a>(&'a self, first: &A) -> impl Iterator<Item = &'a B> + use<'a, A, B> {
        let first = first.clone();
        self.keys.range((first.clone(), B::default())..).take_while(move |(a, _)| *a == first).map(|(_, b)| b)
    }
}

impl<K: Stored + Ord + Hash> Journaled for Set<K> {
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

    fn save(&mut self, tag: u8) -> Rows {
        let rows = self.journal.take_unsaved(|key| self.keys.contains(key));
        encode(tag, rows.into_iter().map(|(key, is_in)| (key, is_in.then_some(()))))
    }

    fn load(&mut self, key: &[u8], _: &[u8]) -> anyhow::Result<()> {
        self.keys.insert(rmp_serde::from_slice(key)?);
        Ok(())
    }
}

/// A single value. Reading needs no lookup.
#[derive(Default)]
pub struct Cell<V> {
    value: V,
    journal: Journal<(), V>,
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

impl<V: Stored> Journaled for Cell<V> {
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

    fn save(&mut self, tag: u8) -> Rows {
        let rows = self.journal.take_unsaved(|()| self.value.clone());
        encode(tag, rows.into_iter().map(|(key, value)| (key, Some(value))))
    }

    fn load(&mut self, _: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.value = rmp_serde::from_slice(value)?;
        Ok(())
    }
}

/// Output that is taken back with its step, and handed on once that is settled.
pub struct Output<T> {
    step: u64,
    items: VecDeque<(u64, T)>,
}

impl<T> Default for Output<T> {
    fn default() -> Self {
        Self { step: 0, items: VecDeque::new() }
    }
}

impl<T> Output<T> {
    pub fn begin(&mut self, step: u64) {
        self.step = step;
    }

    pub fn push(&mut self, item: T) {
        self.items.push_back((self.step, item));
    }

    pub fn roll_back(&mut self, step: u64) {
        while self.items.pop_back_if(|(at, _)| *at >= step).is_some() {}
    }

    pub fn take_before(&mut self, step: u64) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || self.items.pop_front_if(|(at, _)| *at < step).map(|(_, item)| item))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(_, item)| item)
    }
}
