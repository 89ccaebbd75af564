//! From bytes to observations.

mod batch;
pub mod forwarded;

use std::sync::Arc;

pub use batch::{Batch, Group, Problem, Rejection};

use crate::model::{Kind, Observation, Origin, OwnerTable, Time, Verb};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The size of a record that matters. Others are skipped whatever their size.
    pub record_bytes: usize,
    pub nesting: usize,
    /// The size of one body after decompression.
    pub body_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { record_bytes: 16 << 20, nesting: 128, body_bytes: 256 << 20 }
    }
}

/// Cheap to clone, and to use from many threads at once.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    owners: Arc<OwnerTable>,
    limits: Limits,
}

impl Decoder {
    pub fn new(owners: OwnerTable, limits: Limits) -> Self {
        Self { owners: Arc::new(owners), limits }
    }

    /// Decodes an HTTP body, a Kafka message or a block of whole lines, in any envelope, compressed or not.
    pub fn body(&self, _bytes: &[u8]) -> Result<Batch, Rejection> {
        Ok(Batch::default())
    }

    /// Decodes one API object. An Event keeps its own time, and gives `None` if it is of no interest.
    pub fn object(
        &self,
        _kind: &Kind,
        _json: &[u8],
        _verb: Verb,
        _origin: Origin,
        _time: Time,
    ) -> Result<Option<Observation>, String> {
        Ok(None)
    }
}
