//! The one ordered stream into which all watches, lists and reads put their observations.

use tokio::sync::{Mutex, mpsc};

use crate::model::{Kind, Observation, Time, What};

/// Gives observations the time of their receipt, so that sorting by time keeps their order.
#[derive(Default)]
pub struct Clock(Time);

impl Clock {
    pub fn stamp(&mut self, observations: &mut [Observation]) {
        let now = Time::wall();
        // An Event says itself when it happened.
        for observation in observations.iter_mut().filter(|observation| !matches!(observation.what, What::Event(_))) {
            self.0 = now.max(Time::from_micros(self.0.micros() + 1));
            observation.time = self.0;
        }
    }
}

/// An observation that has yet to be stamped.
pub fn signal(what: What) -> Observation {
    Observation::new(Time::MIN, what)
}

pub fn lapsed(kind: &Kind, why: impl ToString) -> Observation {
    signal(What::Lapsed { kind: kind.clone(), why: why.to_string().into() })
}

pub struct Feed {
    clock: Mutex<Clock>,
    out: mpsc::Sender<Vec<Observation>>,
}

impl Feed {
    pub fn new(out: mpsc::Sender<Vec<Observation>>) -> Self {
        Self { clock: Mutex::default(), out }
    }

    /// Waits while the consumer is busy.
    pub async fn send(&self, mut observations: Vec<Observation>) {
        if observations.is_empty() {
            return;
        }
        let mut clock = self.clock.lock().await;
        clock.stamp(&mut observations);
        // Without a consumer, `closed` ends the whole watch.
        let _ = self.out.send(observations).await;
    }

    pub async fn closed(&self) {
        self.out.closed().await;
    }
}
