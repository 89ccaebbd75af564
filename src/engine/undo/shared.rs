//! Lets rows that have equal values share one copy.

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::fast::FixedState;

const SLOTS: usize = 1024;

/// Remembers some of the latest values. Nothing depends on which, so it is neither undone nor saved.
pub struct Shared<T: ?Sized>(Vec<Option<Arc<T>>>);

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self(vec![None; SLOTS])
    }
}

impl<T: ?Sized + PartialEq + ToOwned> Shared<T>
where
    Arc<T>: From<T::Owned>,
{
    /// `digest` is the part of the value by which values are likely to differ.
    pub fn share(&mut self, value: &T, digest: impl Hash) -> Arc<T> {
        let slot = &mut self.0[FixedState::default().hash_one(digest) as usize % SLOTS];
        slot.take_if(|kept| **kept != *value);
        slot.get_or_insert_with(|| value.to_owned().into()).clone()
    }
}
