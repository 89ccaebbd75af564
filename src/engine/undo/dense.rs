//! A map whose rows lie side by side. With hundreds of thousands of rows, it takes much less room than a `HashMap`.

use std::{
    cell::Cell,
    hash::{BuildHasher, Hash},
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Rows are kept in pages of about this size, so that growing never copies them all.
const PAGE_BYTES: usize = 32 << 10;

const fn page_rows<K, V>() -> usize {
    PAGE_BYTES / size_of::<(K, V)>()
}

pub(super) struct DenseMap<K, V> {
    /// All but the last are full.
    pages: Vec<Vec<(K, V)>>,
    /// The rows' numbers.
    index: HashTable<u32>,
    hasher: RandomState,
    /// The row that was last found. One observation asks for the same row many times.
    recent: Cell<u32>,
}

impl<K, V> Default for DenseMap<K, V> {
    fn default() -> Self {
        Self { pages: vec![], index: HashTable::new(), hasher: RandomState::default(), recent: Cell::new(0) }
    }
}

fn row<K, V>(pages: &[Vec<(K, V)>], number: u32) -> &(K, V) {
    &pages[number as usize / page_rows::<K, V>()][number as usize % page_rows::<K, V>()]
}

impl<K: Clone + Eq + Hash, V> DenseMap<K, V> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.pages.iter().flatten()
    }

    fn number_of(&self, key: &K) -> Option<u32> {
        let is_it = |number: &u32| row(&self.pages, *number).0 == *key;
        if (self.recent.get() as usize) >= self.len() || !is_it(&self.recent.get()) {
            self.recent.set(*self.index.find(self.hasher.hash_one(key), is_it)?);
        }
        Some(self.recent.get())
    }

    fn row_mut(&mut self, number: u32) -> &mut (K, V) {
        &mut self.pages[number as usize / page_rows::<K, V>()][number as usize % page_rows::<K, V>()]
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.number_of(key).map(|number| &row(&self.pages, number).1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.number_of(key).map(|number| &mut self.row_mut(number).1)
    }

    pub fn get_or_default(&mut self, key: &K) -> &mut V
    where
        V: Default,
    {
        let number = self.number_of(key).unwrap_or_else(|| self.push(key.clone(), V::default()));
        &mut self.row_mut(number).1
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(&key) {
            return Some(std::mem::replace(old, value));
        }
        self.push(key, value);
        None
    }

    fn push(&mut self, key: K, value: V) -> u32 {
        let (number, hash) = (self.len() as u32, self.hasher.hash_one(&key));
        if self.pages.last().is_none_or(|page| page.len() == page_rows::<K, V>()) {
            // Most tables stay small, so the first page grows as it is filled.
            self.pages.push(Vec::with_capacity(if number == 0 { 1 } else { page_rows::<K, V>() }));
        }
        self.pages[number as usize / page_rows::<K, V>()].push((key, value));
        self.index.insert_unique(hash, number, |number| self.hasher.hash_one(&row(&self.pages, *number).0));
        number
    }

    /// The last row takes the removed one's place.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.index.find_entry(self.hasher.hash_one(key), |number| row(&self.pages, *number).0 == *key);
        let (number, _) = entry.ok()?.remove();
        let last = self.pages.last_mut()?.pop()?;
        self.pages.pop_if(|page| page.is_empty());
        let last_number = self.len() as u32;
        match self.index.find_mut(self.hasher.hash_one(&last.0), |other| *other == last_number) {
            Some(moved) => *moved = number,
            None => return Some(last.1),
        }
        Some(std::mem::replace(self.row_mut(number), last).1)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_as_it_grows_and_shrinks() {
        let (mut map, mut plain, mut rng) = (DenseMap::default(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for share_of_inserts in [9, 0, 5] {
            for _ in 0..20_000 {
                let (key, value) = (rng.u16(..2000), u128::from(rng.u32(..)));
                match rng.u8(..10) {
                    draw if draw >= share_of_inserts => assert_eq!(map.remove(&key), plain.remove(&key)),
                    0 => assert_eq!(map.get_or_default(&key), plain.entry(key).or_default()),
                    _ => assert_eq!(map.insert(key, value), plain.insert(key, value)),
                }
            }
            assert_eq!(map.len(), plain.len());
            assert_eq!(map.iter().copied().collect::<BTreeMap<_, _>>(), plain);
            assert!((0..2000).all(|key| map.get(&key) == plain.get(&key)));
        }
    }
}
