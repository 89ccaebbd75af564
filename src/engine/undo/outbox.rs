//! Output that is taken back with its step, and handed on once that step is settled.

use std::collections::VecDeque;

use super::{Journaled, push_sparingly};

pub struct Outbox<T> {
    step: u64,
    items: VecDeque<(u64, T)>,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self { step: 0, items: VecDeque::new() }
    }
}

impl<T> Outbox<T> {
    pub fn push(&mut self, item: T) {
        push_sparingly(&mut self.items, (self.step, item));
    }

    pub fn take_before(&mut self, step: u64) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || self.items.pop_front_if(|(at, _)| *at < step).map(|(_, item)| item))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(_, item)| item)
    }
}

impl<T> Journaled for Outbox<T> {
    fn begin(&mut self, step: u64) {
        self.step = step;
    }

    fn roll_back(&mut self, step: u64) {
        while self.items.pop_back_if(|(at, _)| *at >= step).is_some() {}
    }

    fn settle(&mut self, _: u64, _: bool) {}

    #[cfg(test)]
    fn row_count(&self) -> usize {
        self.items.len()
    }
}
