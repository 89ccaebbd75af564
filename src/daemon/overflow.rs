//! Keeps the batches of a cluster that has no room, compressed, for a source that must go on for the sake of others.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{model::Observation, stored};

/// For all clusters together.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Overflow(Arc<AtomicUsize>);

/// It counts against the overflow until it is dropped.
pub struct OverflowBatch {
    packed: Box<[u8]>,
    overflow: Overflow,
}

impl Overflow {
    pub fn is_full(&self) -> bool {
        self.0.load(Relaxed) >= MOST_BYTES
    }

    pub fn pack(&self, observations: &Vec<Observation>) -> OverflowBatch {
        let packed = zstd::bulk::compress(&stored::encode(observations), 1).expect("compressing to memory");
        self.0.fetch_add(packed.len(), Relaxed);
        OverflowBatch { packed: packed.as_slice().into(), overflow: self.clone() }
    }
}

impl OverflowBatch {
    pub fn unpack(self) -> Vec<Observation> {
        let plain = zstd::decode_all(&*self.packed).map_err(anyhow::Error::from);
        plain.and_then(|plain| stored::decode(&plain)).expect("this process has packed the batch")
    }
}

impl Drop for OverflowBatch {
    fn drop(&mut self) {
        self.overflow.0.fetch_sub(self.packed.len(), Relaxed);
    }
}
