//! Sorts a stream that is nearly in order already, as one API server's log is, while it is still being read.

use crate::model::{Observation, SortKey};

/// An observation came after later ones had been released.
#[derive(Debug, PartialEq)]
pub struct TooLate;

pub struct Window {
    /// How many of the latest observations are held back.
    size: usize,
    held: Vec<(SortKey, Observation)>,
    released: Option<SortKey>,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, held: vec![], released: None }
    }

    /// Takes observations, and gives those that are due, in order.
    pub fn push(&mut self, observations: Vec<Observation>) -> Result<Vec<Observation>, TooLate> {
        for observation in observations {
            let key = observation.sort_key();
            if self.released.is_some_and(|released| key < released) {
                return Err(TooLate);
            }
            self.held.push((key, observation));
        }
        Ok(if self.held.len() >= self.size + self.size / 2 {
            self.release(self.held.len() - self.size)
        } else {
            vec![]
        })
    }

    pub fn finish(mut self) -> Vec<Observation> {
        self.release(self.held.len())
    }

    fn release(&mut self, count: usize) -> Vec<Observation> {
        self.held.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.released = self.held[..count].last().map(|(key, _)| *key);
        self.held.drain(..count).map(|(_, observation)| observation).collect()
    }
}
