//! Sorts a stream that is nearly in order already, as one API server's log is, while it is still being read.

use std::time::Duration;

use crate::model::{Observation, SortKey};

/// In a very busy log the window grows until it spans this long, up to `MOST_GROWTH` times its size.
const SPAN: Duration = Duration::from_millis(500);
const MOST_GROWTH: usize = 8;

/// An observation came after later ones had been released.
#[derive(Debug, PartialEq)]
pub struct TooLate;

pub struct Window {
    /// How many of the latest observations are held back.
    size: usize,
    held: Vec<(SortKey, Observation)>,
    released: Option<SortKey>,
    /// How many are held when the next are released.
    full: usize,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, held: vec![], released: None, full: size + size / 2 }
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
        if self.held.len() < self.full {
            return Ok(vec![]);
        }
        self.held.sort_by_key(|(key, _)| *key);
        let count = self.held.len();
        // Not the very latest, whose time may be absurd.
        let recent = self.held[count - self.size / 8 - 1].0.time - SPAN;
        let old = self.held.partition_point(|(key, _)| key.time < recent);
        let due = old.clamp(count.saturating_sub(self.size * MOST_GROWTH), count - self.size);
        self.full = (count - due) * 3 / 2;
        self.released = self.held[..due].last().map(|(key, _)| *key).or(self.released);
        Ok(self.held.drain(..due).map(|(_, observation)| observation).collect())
    }

    pub fn finish(mut self) -> Vec<Observation> {
        self.held.sort_by_key(|(key, _)| *key);
        self.held.into_iter().map(|(_, observation)| observation).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Time, What};

    fn ticks(times: &[i64]) -> Vec<Observation> {
        times.iter().map(|time| Observation::new(Time::from_micros(*time * 1_000_000), What::Tick)).collect()
    }

    #[test]
    fn it_orders_what_it_holds_and_refuses_what_it_has_passed() {
        let mut window = Window::new(4);
        assert_eq!(window.push(ticks(&[30, 10, 20, 50])), Ok(vec![]));
        assert_eq!(window.push(ticks(&[40, 60])), Ok(ticks(&[10, 20])));
        assert_eq!(window.push(ticks(&[25])), Ok(vec![]));
        assert_eq!(window.push(ticks(&[15])), Err(TooLate));
        assert_eq!(window.finish(), ticks(&[25, 30, 40, 50, 60]));
    }
}
