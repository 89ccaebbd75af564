//! The stored types. They are MessagePack with field names, so a new field needs only a default.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::model::{Observation, Sym};

/// What a source has read for one cluster. Any part may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub cluster: Sym,
    pub observations: Vec<Observation>,
    /// The records that were read, relevant or not, without the unreadable ones.
    pub records: u64,
    pub unreadable: u64,
    /// Where the source stands after this batch. Stored with the observations, all or nothing.
    pub positions: Vec<(String, Vec<u8>)>,
}

/// One transaction in the log.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Batches(Vec<Batch>),
    /// The cluster is forgotten.
    Release(Sym),
}

/// What is kept of a cluster beside its engine's rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRecord {
    pub name: Sym,
    /// Keeps a cluster that was released and has come back apart from its earlier rows and timelines.
    pub epoch: u64,
    pub records: u64,
    pub unreadable: u64,
    pub positions: BTreeMap<String, Vec<u8>>,
}

impl ClusterRecord {
    pub fn new(name: Sym) -> Self {
        Self { name, epoch: fastrand::u64(..), ..Self::default() }
    }

    /// Counts the batch, and gives its observations.
    pub fn absorb(&mut self, batch: Batch) -> Vec<Observation> {
        self.records = self.records.saturating_add(batch.records);
        self.unreadable = self.unreadable.saturating_add(batch.unreadable);
        self.positions.extend(batch.positions);
        batch.observations
    }
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut bytes = vec![];
    encode_into(&mut bytes, value);
    bytes
}

pub(super) fn encode_into(bytes: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    rmp_serde::encode::write_named(bytes, value).expect("stored types are plain data");
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(super::damaged)
}
