//! Measures how long work has been waiting for a thread, from outside that thread.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

/// The work that one thread was given and has not finished.
#[derive(Clone, Default)]
pub struct Waiting(Arc<Mutex<Tickets>>);

#[derive(Default)]
struct Tickets {
    issued: u64,
    /// When each open ticket was issued, by its number.
    open: BTreeMap<u64, Instant>,
    last_closed: Option<Instant>,
}

/// Stands for one piece of work. Drop it when the work is done.
pub struct Ticket {
    waiting: Waiting,
    number: u64,
}

impl Waiting {
    pub fn ticket(&self) -> Ticket {
        let mut tickets = self.0.lock().unwrap();
        tickets.issued += 1;
        let number = tickets.issued;
        tickets.open.insert(number, Instant::now());
        Ticket { waiting: self.clone(), number }
    }

    /// The age of the oldest unfinished work.
    pub fn longest(&self) -> Duration {
        self.0.lock().unwrap().open.values().next().map_or(Duration::ZERO, Instant::elapsed)
    }

    /// For how long there has been work and none of it was finished.
    pub fn without_progress(&self) -> Duration {
        let last_closed = self.0.lock().unwrap().last_closed;
        self.longest().min(last_closed.map_or(Duration::MAX, |at| at.elapsed()))
    }

    /// Ends once some work has waited for `patience`.
    pub async fn overdue(&self, patience: Duration) {
        while let Some(left) = patience.checked_sub(self.longest()) {
            tokio::time::sleep(left).await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut tickets = self.waiting.0.lock().unwrap();
        tickets.open.remove(&self.number);
        tickets.last_closed = Some(Instant::now());
    }
}
