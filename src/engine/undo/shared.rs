//! Lets rows that have equal values share one copy.

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// No more values with one digest are remembered, which bounds the search for one.
const MOST_ALIKE: usize = 8;
const LEAST_ROOM: usize = 64;

/// Remembers the values that are in use. Nothing depends on which, so it is neither undone nor saved.
pub struct Shared<T: ?Sized> {
    /// Each with the hash of its digest.
    kept: HashTable<(u64, Arc<T>)>,
    hasher: RandomState,
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self { kept: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<T: ?Sized + PartialEq + ToOwned> Shared<T>
where
    Arc<T>: From<T::Owned>,
{
    /// `digest` is the part of the value by which values are likely to differ.
    pub fn share(&mut self, value: &T, digest: impl Hash) -> Arc<T> {
        let hash = self.hasher.hash_one(digest);
        if let Some((_, kept)) = self.kept.find(hash, |(_, kept)| **kept == *value) {
            return kept.clone();
        }
        if self.kept.len() == self.kept.capacity() {
            let in_use: Vec<_> = self.kept.drain().filter(|(_, kept)| Arc::strong_count(kept) > 1).collect();
            self.kept = HashTable::with_capacity(2 * in_use.len() + LEAST_ROOM);
            in_use.into_iter().for_each(|row| _ = self.kept.insert_unique(row.0, row, |(hash, _)| *hash));
        }
        let shared: Arc<T> = value.to_owned().into();
        if self.kept.iter_hash(hash).filter(|(other, _)| *other == hash).count() < MOST_ALIKE {
            self.kept.insert_unique(hash, (hash, shared.clone()), |(hash, _)| *hash);
        } else if let Some((_, least_used)) = self
            .kept
            .iter_hash_mut(hash)
            .filter(|(other, _)| *other == hash)
            .min_by_key(|(_, kept)| Arc::strong_count(kept))
        {
            *least_used = shared.clone();
        }
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_shared_while_they_are_in_use_and_then_forgotten() {
        let mut shared = Shared::<u32>::default();
        let in_use: Vec<_> = (0..5000).map(|value| shared.share(&value, value)).collect();
        assert!(in_use.iter().all(|value| Arc::ptr_eq(value, &shared.share(value, **value))));
        drop(in_use);
        (5000..50_000).for_each(|value| drop(shared.share(&value, value)));
        assert!(shared.kept.len() < 4 * LEAST_ROOM);
    }

    #[test]
    fn few_values_with_one_digest_are_remembered() {
        let mut shared = Shared::<u32>::default();
        let in_use: Vec<_> = (0..100).map(|value| shared.share(&value, ())).collect();
        assert!(in_use.iter().map(|value| **value).eq(0..100));
        assert_eq!(shared.kept.len(), MOST_ALIKE);
    }
}
