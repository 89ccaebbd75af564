//! Lets rows that have equal values share one copy.

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::fast::FixedState;

/// A value may be in any slot of its group, so that a few with the same hash do not keep pushing each other out.
const GROUPS: usize = 256;
const SLOTS_IN_GROUP: usize = 4;

/// Remembers some of the latest values. Nothing depends on which, so it is neither undone nor saved.
pub struct Shared<T: ?Sized>(Vec<[Option<Arc<T>>; SLOTS_IN_GROUP]>);

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self(vec![Default::default(); GROUPS])
    }
}

impl<T: ?Sized + PartialEq + ToOwned> Shared<T>
where
    Arc<T>: From<T::Owned>,
{
    /// `digest` is the part of the value by which values are likely to differ.
    pub fn share(&mut self, value: &T, digest: impl Hash) -> Arc<T> {
        let group = &mut self.0[FixedState::default().hash_one(digest) as usize % GROUPS];
        if let Some(kept) = group.iter().flatten().find(|kept| ***kept == *value) {
            return kept.clone();
        }
        group.rotate_right(1);
        group[0].insert(value.to_owned().into()).clone()
    }
}
