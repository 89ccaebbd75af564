//! Observations that are undone together.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_bytes::ByteBuf;

use crate::{
    model::{Observation, SortKey},
    stored::{decode, encode_into, record},
};

/// Observations in a step. A row that several of them change is copied once.
pub(super) const STEP: usize = 64;

/// An observation and its place, which is its own key unless it came too late for that.
pub type Placed = (SortKey, Observation);

/// Each observation is encoded once, as it is stored, which takes a third of its room.
#[derive(Default)]
pub struct Step {
    pub(super) places: Vec<SortKey>,
    /// Where each observation ends in `packed`.
    ends: Vec<u32>,
    /// A checkpoint shares it.
    packed: Arc<ByteBuf>,
    /// The first observations as they are, while the step is likely to be applied again.
    decoded: Vec<Observation>,
}

record!(Step as WindowStepForm {
    "places" places: Vec<SortKey>, "ends" ends: Vec<u32>, "observations" packed: Arc<ByteBuf>,
} unstored { decoded });

impl Step {
    /// `encoded` is the observation's encoding, if it is at hand.
    pub(super) fn push(&mut self, (place, observation): Placed, encoded: Option<&[u8]>, keep_decoded: bool) {
        let packed = Arc::make_mut(&mut self.packed);
        match encoded {
            Some(encoded) => packed.extend_from_slice(encoded),
            None => encode_into(packed, &observation),
        }
        if keep_decoded && self.decoded.len() == self.places.len() {
            self.decoded.push(observation);
        }
        self.places.push(place);
        self.ends.push(self.packed.len() as u32);
        if self.is_full() {
            self.packed = Arc::new(self.packed.to_vec().into());
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.places.len() == STEP
    }

    pub(super) fn last(&self) -> SortKey {
        self.places.last().copied().unwrap_or_default()
    }

    pub(super) fn drop_decoded(&mut self) {
        self.decoded = vec![];
    }

    /// A copy of what is stored.
    pub(super) fn to_stored(&self) -> Self {
        Self { places: self.places.clone(), ends: self.ends.clone(), packed: self.packed.clone(), decoded: vec![] }
    }

    /// Gives each observation with its encoding. It fails only for a step that was damaged in the store.
    pub(super) fn unpack(self, mut visit: impl FnMut(Placed, &[u8])) -> anyhow::Result<()> {
        ensure!(self.places.len() == self.ends.len(), "a step has not as many observations as places");
        let (mut decoded, mut start) = (self.decoded.into_iter(), 0);
        for (place, end) in self.places.into_iter().zip(self.ends) {
            let encoded = self.packed.get(start..end as usize).context("an observation lies outside its step")?;
            visit((place, decoded.next().map_or_else(|| decode(encoded), Ok)?), encoded);
            start = end as usize;
        }
        Ok(())
    }
}
