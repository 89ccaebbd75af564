//! Lets rows that have equal values share one copy.

use std::{hash::Hash, sync::Arc};

use foldhash::HashSet;

const LEAST_ROOM: usize = 64;

/// Remembers the values that are in use. Nothing depends on which, so it is neither undone nor saved.
pub struct Shared<T: ?Sized> {
    kept: HashSet<Arc<T>>,
    /// Once it has this many, those that nothing uses are forgotten.
    purge_at: usize,
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self { kept: HashSet::default(), purge_at: LEAST_ROOM }
    }
}

impl<T: ?Sized + Eq + Hash + ToOwned> Shared<T>
where
    Arc<T>: From<T::Owned>,
{
    pub fn share(&mut self, value: &T) -> Arc<T> {
        if let Some(kept) = self.kept.get(value) {
            return kept.clone();
        }
        if self.kept.len() >= self.purge_at {
            self.kept.retain(|kept| Arc::strong_count(kept) > 1);
            self.purge_at = self.kept.len() + self.kept.len() / 4 + LEAST_ROOM;
            self.kept.shrink_to(self.purge_at);
        }
        let shared: Arc<T> = value.to_owned().into();
        self.kept.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_shared_while_they_are_in_use_and_then_forgotten() {
        let mut shared = Shared::<u32>::default();
        let in_use: Vec<_> = (0..5000).map(|value| shared.share(&value)).collect();
        assert!(in_use.iter().all(|value| Arc::ptr_eq(value, &shared.share(value))));
        drop(in_use);
        (5000..7000).for_each(|value| drop(shared.share(&value)));
        assert!(shared.kept.len() <= LEAST_ROOM);
    }
}
