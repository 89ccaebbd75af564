//! A limit on how often one message is logged.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

/// Keeps a message that senders can cause from flooding the log. The metrics still count each.
pub struct Throttle(Mutex<Option<(Instant, u32)>>);

impl Throttle {
    const PER_MINUTE: u32 = 20;

    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn allows(&self) -> bool {
        let mut window = self.0.lock().unwrap();
        window.take_if(|(start, _)| start.elapsed() > Duration::from_secs(60));
        let (_, count) = window.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= Self::PER_MINUTE
    }
}
