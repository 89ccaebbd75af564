//! Counters and histograms that the metrics read.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use hdrhistogram::Histogram;

/// How often something happened, by reason. Clones share their counts.
#[derive(Clone, Default)]
pub struct ReasonCounts(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl ReasonCounts {
    /// Shows these reasons with a count of zero, so that Prometheus sees their first increase.
    pub fn declare(&self, reasons: &[&'static str]) {
        reasons.iter().for_each(|reason| self.add(reason, 0));
    }

    pub fn add(&self, reason: &'static str, count: u64) {
        let mut counts = self.0.lock().unwrap();
        let total = counts.entry(reason).or_default();
        *total = total.saturating_add(count);
    }

    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().unwrap().clone()
    }
}

/// An empty histogram that grows as needed and is accurate to 1%.
pub fn histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits are valid")
}
