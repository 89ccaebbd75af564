//! What a cluster's writer has last published, for readers that must not wait for it.

use std::sync::{
    Arc, RwLock,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use super::Measures;
use crate::{
    engine::Stats,
    model::{DeedRecord, Report, Time, TimelineRecord, UsageIncrement},
};

/// A cluster as its writer last showed it.
pub struct PublishedView {
    /// It shows at least this many of the cluster's changes.
    pub version: u64,
    pub report: Report,
    pub stats: Stats,
    pub clock: Option<Time>,
    pub catching_up: bool,
    /// The wall time at which the first ignore rule that is shown on a finding ends.
    pub expires: Option<Time>,
}

/// What an engine gives out once, for the store to keep.
#[derive(Default)]
pub struct History {
    pub timeline: Vec<TimelineRecord>,
    pub deeds: Vec<DeedRecord>,
    pub usage: Vec<UsageIncrement>,
}

pub struct Published {
    changes: AtomicU64,
    view: RwLock<Arc<PublishedView>>,
    measures: RwLock<Arc<Measures>>,
    /// What the engine has given to a checkpoint, and the store does not have yet.
    unstored: RwLock<Arc<History>>,
    /// The writer's queue holds a request to publish that no reader waits for.
    pub renewal_queued: AtomicBool,
}

impl Published {
    pub fn new(view: PublishedView, measures: Measures) -> Self {
        let (view, measures) = (RwLock::new(Arc::new(view)), RwLock::new(Arc::new(measures)));
        Self { changes: 0.into(), view, measures, unstored: RwLock::default(), renewal_queued: false.into() }
    }

    /// Call this after the change is made, or is in the writer's queue.
    pub fn outdate(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    /// The version of a view that is up to date now.
    pub fn due_version(&self) -> u64 {
        if self.view().expires.is_some_and(|end| end <= Time::wall()) {
            self.outdate();
        }
        self.changes.load(Ordering::SeqCst)
    }

    pub fn view(&self) -> Arc<PublishedView> {
        self.view.read().unwrap().clone()
    }

    pub fn set_view(&self, view: PublishedView) {
        *self.view.write().unwrap() = Arc::new(view);
    }

    pub fn unstored(&self) -> Arc<History> {
        self.unstored.read().unwrap().clone()
    }

    pub fn set_unstored(&self, history: Arc<History>) {
        *self.unstored.write().unwrap() = history;
    }

    pub fn measures(&self) -> Arc<Measures> {
        self.measures.read().unwrap().clone()
    }

    pub fn set_measures(&self, measures: Measures) {
        *self.measures.write().unwrap() = Arc::new(measures);
    }
}
