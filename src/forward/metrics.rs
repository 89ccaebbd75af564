//! The sidecar's counters.

use std::sync::atomic::Ordering;

use prometheus_client::{encoding::text, metrics::counter::Counter, registry::Registry};

use crate::telemetry::ReasonCounts;

pub struct Metrics {
    registry: Registry,
    pub records: Counter,
    pub unreadable: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    pub failures: Counter,
    pub also_failures: Counter,
    /// By reason, as the accept loop counts them.
    pub refused: ReasonCounts,
    refused_total: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("kueuewatch_forward");
        let mut counter = |name: &str, help: &str| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        };
        Self {
            records: counter("records", "Records whose observations the destination has acknowledged"),
            unreadable: counter("unreadable_records", "Records that were skipped"),
            received_bytes: counter("received_bytes", "Bytes of requests and of the tailed file"),
            sent_bytes: counter("sent_bytes", "Bytes of acknowledged messages, before Kafka's own compression"),
            failures: counter("failures", "Messages that the destination did not acknowledge"),
            also_failures: counter("also_failures", "Batches that the earlier backend did not acknowledge"),
            refused: ReasonCounts::default(),
            refused_total: counter("requests_refused", "Requests and connections that were not acknowledged"),
            registry,
        }
    }

    /// In the OpenMetrics format.
    pub fn text(&self) -> String {
        self.refused_total.inner().store(self.refused.counts().values().sum(), Ordering::Relaxed);
        let mut output = String::new();
        text::encode(&mut output, &self.registry).expect("a string takes any text");
        output
    }
}
