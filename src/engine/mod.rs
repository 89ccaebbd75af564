//! One cluster's state and rules. It does no I/O and reads no clock: observations go in, findings come out.

mod settings;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hdrhistogram::Histogram;
pub use settings::{DetectionConfig, Settings};

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The caller feeds observations in `sort_key` order, so nothing is kept for reordering.
    pub sorted: bool,
    /// Changes are tracked for `checkpoint`.
    pub durable: bool,
    /// A leak waits for its `ReadRequest` to be answered before it fires as confirmed.
    pub verify: bool,
    pub timelines: Timelines,
}

/// Which owners get timeline records.
#[derive(Clone, Debug, Default)]
pub enum Timelines {
    #[default]
    None,
    Namespace(Sym),
    All,
}

/// Objects to read from the API server. Feed what is found (`Origin::List`; `Verb::Remove` with the UID for what is
/// not), then `What::Verified` with the token. If reading fails, feed nothing: the request is repeated.
#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub token: u64,
    pub objects: Vec<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transition {
    Created,
    Admitted,
    Evicted,
    Deleted,
}

/// The numbers behind the metrics. Counters and histograms (in milliseconds) start at zero with the process.
#[derive(Clone, Debug)]
pub struct Stats {
    /// By transition, owner kind and class of actor.
    pub workloads: BTreeMap<(Transition, Sym, ActorClass), u64>,
    pub time_to_admit: Histogram<u64>,
    pub lifetime: Histogram<u64>,
    pub time_to_ungate: Histogram<u64>,
    pub quota: Vec<QuotaRow>,
    pub objects: usize,
    /// Observations that were not used, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
}

/// Quota in base units.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaRow {
    pub queue: Sym,
    pub namespace: Sym,
    pub flavor: Sym,
    pub resource: Sym,
    pub held: f64,
    pub leaked: f64,
}

/// The rows that changed since the last checkpoint. Taking one is cheap; `rows` does the encoding, on any thread.
pub struct Checkpoint;

impl Checkpoint {
    /// Keys with their new values, or `None` for those to delete.
    pub fn rows(self) -> impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)> {
        std::iter::empty()
    }
}

pub struct Engine;

#[allow(unused_variables)]
impl Engine {
    pub fn new(cluster: Sym, settings: Arc<Settings>, options: Options) -> Self {
        Self
    }

    /// Puts back one stored row. Call it on a new engine for every row, in any order, and then `resume`.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        Ok(())
    }

    /// Ends restoring. The next `poll_alerts` gives every finding again.
    pub fn resume(&mut self) {}

    /// Applies observations. Unless `Options::sorted`, they may come in any order, twice, and up to 15 minutes (or
    /// `Settings::reorder_records`) late, with the same result. Each call may replay what follows its earliest
    /// observation, so pass all that is at hand in one call.
    pub fn handle(&mut self, observations: Vec<Observation>) {}

    /// Moves the clock to `silence` past the last observation. What fires is suspected; the next `handle` undoes it.
    pub fn coast(&mut self, silence: Duration) {}

    /// Ends a file's input, at `at` if that is given, and settles all timeline records.
    pub fn finish(&mut self, at: Option<Time>) {}

    pub fn reconfigure(&mut self, settings: Arc<Settings>) {}

    pub fn clock(&self) -> Option<Time> {
        None
    }

    /// The firing and resolved findings whose state, cause, severity, confidence, count, actor or `explained_by`
    /// changed. One that a late record disproved comes once more, as `retracted`. A finding can come as resolved
    /// without having come as firing.
    pub fn poll_alerts(&mut self) -> Vec<Finding> {
        vec![]
    }

    pub fn poll_reads(&mut self) -> Vec<ReadRequest> {
        vec![]
    }

    /// Takes the timeline records that reordering can no longer change. Store them with the next checkpoint: a
    /// restored engine gives again exactly those that were taken after it.
    pub fn poll_timeline(&mut self) -> Vec<TimelineRecord> {
        vec![]
    }

    /// The owner's records that `poll_timeline` has not given yet.
    pub fn recent_timeline(&self, owner: &OwnerName) -> Vec<TimelineRecord> {
        vec![]
    }

    /// Costs time by findings and queues, not by objects. The caller fills in `input.records` and `input.unreadable`.
    pub fn report(&self) -> Report {
        Report::default()
    }

    pub fn stats(&self) -> Stats {
        let histogram = || Histogram::new(2).expect("two digits are valid");
        let (workloads, dropped) = Default::default();
        Stats {
            workloads,
            time_to_admit: histogram(),
            lifetime: histogram(),
            time_to_ungate: histogram(),
            quota: vec![],
            objects: 0,
            dropped,
        }
    }

    /// Daily totals of the last 400 days, open findings included.
    pub fn waste(&self) -> Vec<WasteRow> {
        vec![]
    }

    /// How many rows `checkpoint` would give.
    pub fn unsaved_rows(&self) -> usize {
        0
    }

    /// Once its rows are stored, they stand for everything that `handle` was given so far.
    pub fn checkpoint(&mut self) -> Checkpoint {
        Checkpoint
    }
}
