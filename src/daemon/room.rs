//! Bounds the observations that wait for the engines, in a way that lets no slow cluster shut out the others.

use std::collections::HashMap;

use tokio::sync::watch;

use crate::model::Sym;

/// While fewer observations than this wait in all, any cluster may add a batch.
pub const SHARED: usize = 8192;

/// Past that, a cluster may still add a batch while fewer than this of its own wait.
const OWN: usize = 256;

/// No cluster may add a batch while this many wait in all.
const MOST: usize = 8 * SHARED;

#[derive(Clone, Default)]
pub struct Room(watch::Sender<Occupancy>);

#[derive(Default)]
struct Occupancy {
    total: usize,
    by_cluster: HashMap<Sym, usize>,
}

/// The room of one batch, which is free again when this is dropped.
pub struct RoomShare {
    room: Room,
    cluster: Sym,
    size: usize,
}

impl Occupancy {
    fn has_room_for(&self, cluster: &Sym) -> bool {
        self.total < SHARED || self.total < MOST && self.by_cluster.get(cluster).is_none_or(|own| *own < OWN)
    }
}

impl Room {
    fn share(&self, usage: &mut Occupancy, cluster: &Sym, observations: usize) -> RoomShare {
        // However large one batch is, it must not take all of `MOST`.
        let size = observations.clamp(1, SHARED);
        usage.total += size;
        *usage.by_cluster.entry(cluster.clone()).or_default() += size;
        RoomShare { room: self.clone(), cluster: cluster.clone(), size }
    }

    /// Takes room at once, for a batch that is already acknowledged.
    pub fn take(&self, cluster: &Sym, observations: usize) -> RoomShare {
        let mut share = None;
        self.0.send_modify(|usage| share = Some(self.share(usage, cluster, observations)));
        share.expect("it was just set")
    }

    /// Waits until all of these clusters have room, and takes it for their numbers of observations.
    pub async fn reserve(&self, batches: &[(Sym, usize)]) -> Vec<RoomShare> {
        let mut changes = self.0.subscribe();
        loop {
            let mut shares = None;
            self.0.send_if_modified(|usage| {
                if batches.iter().all(|(cluster, _)| usage.has_room_for(cluster)) {
                    shares = Some(batches.iter().map(|(cluster, size)| self.share(usage, cluster, *size)).collect());
                }
                // Taking room is no news to those who wait for it.
                false
            });
            match shares {
                Some(shares) => return shares,
                None => changes.changed().await.expect("this room is a sender"),
            }
        }
    }

    pub fn is_full_for(&self, cluster: &Sym) -> bool {
        !self.0.borrow().has_room_for(cluster)
    }
}

impl Drop for RoomShare {
    fn drop(&mut self) {
        self.room.0.send_modify(|usage| {
            usage.total -= self.size;
            if let Some(own) = usage.by_cluster.get_mut(&self.cluster).filter(|own| **own > self.size) {
                *own -= self.size;
            } else {
                usage.by_cluster.remove(&self.cluster);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_full_cluster_leaves_the_others_a_share_and_all_together_are_bounded() {
        let room = Room::default();
        let reserve = |name: &str, size| room.reserve(&[(name.into(), size)]).now_or_never();
        let slow = reserve("slow", 1_000_000).unwrap();
        assert!(reserve("slow", 1).is_none());
        let others: Vec<_> = (0..1000).map_while(|number| reserve(&format!("other-{number}"), 400)).collect();
        assert_eq!(others.len(), (MOST - SHARED).div_ceil(400));
        drop((slow, others));
        assert!(room.0.borrow().total == 0 && room.0.borrow().by_cluster.is_empty());
    }
}
