//! What the log holds, and what is kept of a cluster beside its engine's rows.

use std::collections::BTreeMap;

use crate::{
    model::{Observation, Sym, What},
    stored::{choice, record},
};

/// What a source has read for one cluster. Any part may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub cluster: Sym,
    pub observations: Vec<Observation>,
    /// The records that were read, relevant or not, without the unreadable ones.
    pub records: u64,
    pub unreadable: u64,
    /// Where the source stands after this batch. Stored with the observations, all or nothing.
    pub positions: Vec<(String, Vec<u8>)>,
}

record!(Batch as BatchForm {
    "cluster" cluster: Sym,
    "observations" observations: Vec<Observation>,
    "records" records: u64,
    "unreadable" unreadable: u64,
    "positions" positions: Vec<(String, Vec<u8>)>,
});

/// One transaction in the log.
#[derive(Debug, PartialEq)]
pub enum LogEntry {
    Batches(Vec<Batch>),
    /// The cluster is forgotten.
    Release(Sym),
    /// Entries were lost here, and nothing says which clusters they were for.
    Lost,
}

choice!(LogEntry as LogEntryForm {
    "batches" Batches(batches: Vec<Batch>),
    "release" Release(cluster: Sym),
    "lost" Lost,
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterRecord {
    pub name: Sym,
    /// Keeps a cluster that was released and has come back apart from its earlier rows and timelines.
    pub epoch: u64,
    pub records: u64,
    pub unreadable: u64,
    pub positions: BTreeMap<String, Vec<u8>>,
    /// Some of its records may have been lost from the log, and the engine has yet to be told.
    pub after_loss: bool,
}

record!(ClusterRecord as ClusterRecordForm {
    "name" name: Sym,
    "epoch" epoch: u64,
    "records" records: u64,
    "unreadable" unreadable: u64,
    "positions" positions: BTreeMap<String, Vec<u8>>,
    "afterLoss" after_loss: bool,
});

impl ClusterRecord {
    pub fn new(name: Sym) -> Self {
        Self { name, epoch: fastrand::u64(..), ..Self::default() }
    }

    /// Counts the batch, and gives its observations. The first after a loss begin with a gap, since only they show
    /// how far the lost ones can have reached.
    pub fn absorb(&mut self, batch: Batch) -> Vec<Observation> {
        self.records = self.records.saturating_add(batch.records);
        self.unreadable = self.unreadable.saturating_add(batch.unreadable);
        self.positions.extend(batch.positions);
        let mut observations = batch.observations;
        if self.after_loss
            && let Some(first) = observations.iter().map(|observation| observation.time).min()
        {
            observations.insert(0, Observation::new(first, What::Gap));
            self.after_loss = false;
        }
        observations
    }
}
