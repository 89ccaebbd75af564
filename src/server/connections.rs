//! Decides which connections stay when there are too many.
//!
//! At the limit, a new connection takes the place of the one that has been idle for longest. If none is idle, it gets a
//! spare place, which serves only the probes and the metrics. So no number of other clients can make those fail.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

const SPARE_PLACES: usize = 64;

/// A connection that has been idle for less than this is probably about to send a request, and keeps its place.
const SHORTEST_IDLE: Duration = Duration::from_millis(500);

pub struct Connections {
    limit: usize,
    regular: Vec<Weak<Connection>>,
    spare: Vec<Weak<Connection>>,
}

/// Its place is free again when this is dropped.
pub struct Connection {
    pub is_spare: bool,
    /// Cancelled when it has to close at once, because a newer one has its place.
    pub evicted: CancellationToken,
    activity: watch::Sender<Traffic>,
}

#[derive(Clone, Copy)]
struct Traffic {
    requests: usize,
    changed_at: Instant,
}

/// Counts a request as under way while it lives.
pub struct Busy(watch::Sender<Traffic>);

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, regular: vec![], spare: vec![] }
    }

    /// `None` if even the spare places are all busy.
    pub fn admit(&mut self) -> Option<Arc<Connection>> {
        let (places, is_spare) = if make_room(&mut self.regular, self.limit, SHORTEST_IDLE) {
            (&mut self.regular, false)
        } else if make_room(&mut self.spare, SPARE_PLACES, Duration::ZERO) {
            (&mut self.spare, true)
        } else {
            return None;
        };
        let activity = watch::Sender::new(Traffic { requests: 0, changed_at: Instant::now() });
        let connection = Arc::new(Connection { is_spare, evicted: CancellationToken::new(), activity });
        places.push(Arc::downgrade(&connection));
        Some(connection)
    }
}

/// Whether a place is free, if need be after evicting the connection that has been idle for longest.
fn make_room(places: &mut Vec<Weak<Connection>>, limit: usize, shortest_idle: Duration) -> bool {
    places.retain(|place| place.strong_count() > 0);
    if places.len() < limit {
        return true;
    }
    let idle = places.iter().enumerate().filter_map(|(index, place)| Some((place.upgrade()?.idle_since()?, index)));
    let Some((_, index)) = idle.min().filter(|(since, _)| since.elapsed() >= shortest_idle) else { return false };
    if let Some(connection) = places.swap_remove(index).upgrade() {
        connection.evicted.cancel();
    }
    true
}

impl Connection {
    pub fn begin_request(&self) -> Busy {
        self.activity.send_modify(|activity| activity.requests += 1);
        Busy(self.activity.clone())
    }

    fn idle_since(&self) -> Option<Instant> {
        let Traffic { requests, changed_at } = *self.activity.borrow();
        (requests == 0).then_some(changed_at)
    }

    /// Ends once no request has been under way for `time`.
    pub async fn idle_for(&self, time: Duration) {
        let mut activity = self.activity.subscribe();
        while timeout(time, activity.changed()).await.is_ok() || activity.borrow().requests > 0 {}
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|activity| {
            *activity = Traffic { requests: activity.requests - 1, changed_at: Instant::now() }
        });
    }
}
