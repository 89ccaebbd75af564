//! Sorts a stream that is nearly in order already, as one API server's log is, while it is still being read.

use std::{collections::VecDeque, time::Duration};

use crate::model::{Keyed, SortKey};

/// In a very busy log more is held back, until it spans this long or is `MOST_GROWTH` times the usual number.
const SPAN: Duration = Duration::from_millis(500);
const MOST_GROWTH: usize = 8;

/// An observation came after later ones had been released.
#[derive(Debug, PartialEq)]
pub struct TooLate;

pub struct Reorderer {
    /// How many of the latest observations are held back.
    size: usize,
    /// In order.
    held: VecDeque<Keyed>,
    released: Option<SortKey>,
}

impl Reorderer {
    pub fn new(size: usize) -> Self {
        Self { size, held: VecDeque::new(), released: None }
    }

    /// Takes a sorted run, and gives the observations that are due, in order.
    pub fn push(&mut self, mut run: Vec<Keyed>) -> Result<impl Iterator<Item = Keyed>, TooLate> {
        if let Some(&(first, _)) = run.first() {
            if self.released.is_some_and(|released| first < released) {
                return Err(TooLate);
            }
            let overlap = self.held.iter().rev().take_while(|(key, _)| *key > first).count();
            if overlap > 0 {
                run.splice(..0, self.held.drain(self.held.len() - overlap..));
                run.sort_by_key(|(key, _)| *key);
            }
            self.held.extend(run);
        }
        let (count, mut due) = (self.held.len(), 0);
        if count > self.size {
            // The span is measured from a little before the latest observation, whose time may be wrong.
            let recent = self.held[count - self.size / 8 - 1].0.time - SPAN;
            let old = self.held.iter().take(count - self.size).take_while(|(key, _)| key.time < recent).count();
            due = old.max(count.saturating_sub(self.size * MOST_GROWTH));
        }
        self.released = due.checked_sub(1).map(|last| self.held[last].0).or(self.released);
        Ok(self.held.drain(..due))
    }

    pub fn finish(self) -> impl Iterator<Item = Keyed> {
        self.held.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Observation, Time, What};

    fn ticks(seconds: &[i64]) -> Vec<Keyed> {
        seconds.iter().map(|time| Observation::new(Time::from_micros(*time * 1_000_000), What::Tick).keyed()).collect()
    }

    #[test]
    fn it_orders_what_it_holds_and_refuses_what_it_has_passed() {
        let mut reorderer = Reorderer::new(4);
        let mut push = |seconds| reorderer.push(ticks(seconds)).map(Vec::from_iter);
        assert_eq!(push(&[10, 20, 30, 50]), Ok(vec![]));
        assert_eq!(push(&[40, 60]), Ok(ticks(&[10, 20])));
        assert_eq!(push(&[25]), Ok(ticks(&[25])));
        assert_eq!(push(&[15]), Err(TooLate));
        assert_eq!(Vec::from_iter(reorderer.finish()), ticks(&[30, 40, 50, 60]));
    }
}
