//! What a cluster's writer has last published, for readers that must not wait for it.

use std::sync::{
    Arc, RwLock,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use super::Measures;
use crate::{
    engine::Stats,
    model::{Report, Time, TimelineRecord},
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

pub struct Published {
    changes: AtomicU64,
    view: RwLock<Arc<PublishedView>>,
    measures: RwLock<Arc<Measures>>,
    /// Timeline records that the engine has given to a checkpoint, and that the store does not have yet.
    unstored_timeline: RwLock<Arc<Vec<TimelineRecord>>>,
    /// The writer's queue holds a request to publish that no reader waits for.
    pub renewal_queued: AtomicBool,
}

impl Published {
    pub fn new(view: PublishedView, measures: Measures) -> Self {
        let (view, measures) = (RwLock::new(Arc::new(view)), RwLock::new(Arc::new(measures)));
        Self { changes: 0.into(), view, measures, unstored_timeline: RwLock::default(), renewal_queued: false.into() }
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

    pub fn unstored_timeline(&self) -> Arc<Vec<TimelineRecord>> {
        self.unstored_timeline.read().unwrap().clone()
    }

    pub fn set_unstored_timeline(&self, records: Arc<Vec<TimelineRecord>>) {
        *self.unstored_timeline.write().unwrap() = records;
    }

    pub fn measures(&self) -> Arc<Measures> {
        self.measures.read().unwrap().clone()
    }

    pub fn set_measures(&self, measures: Measures) {
        *self.measures.write().unwrap() = Arc::new(measures);
    }
}
