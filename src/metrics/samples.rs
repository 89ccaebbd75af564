//! One scrape's samples, and their encoding.

use std::{collections::BTreeMap, fmt};

use hdrhistogram::Histogram;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use super::catalog::{Metric, SECTIONS, Type};
use crate::engine::OTHER_NAMES;

/// A metric that has this many series counts further queues and namespaces as [`OTHER_NAMES`].
const MOST_SERIES: usize = 10_000;
/// Each of these is a series for every bucket.
const MOST_HISTOGRAMS: usize = 1000;

#[derive(Debug, Default)]
struct Value {
    sum: f64,
    /// For a histogram: the count in each bucket alone.
    buckets: Vec<(f64, u64)>,
}

/// By metric name and label values.
#[derive(Debug, Default)]
pub struct Samples(BTreeMap<&'static str, BTreeMap<Vec<String>, Value>>);

impl Samples {
    fn series(&mut self, metric: &Metric, labels: &[&str]) -> &mut Value {
        debug_assert_eq!(metric.labels.len(), labels.len(), "{}", metric.name);
        let all = self.0.entry(metric.name).or_default();
        let mut values: Vec<String> = labels.iter().map(|&value| value.into()).collect();
        let most = if matches!(metric.kind, Type::Histogram(_)) { MOST_HISTOGRAMS } else { MOST_SERIES };
        // The series of single findings have a limit of their own.
        if all.len() >= most && !all.contains_key(&values) && !metric.labels.contains(&"id") {
            for (label, value) in metric.labels.iter().zip(&mut values) {
                if matches!(*label, "cohort" | "queue" | "namespace") && !value.is_empty() {
                    *value = OTHER_NAMES.into();
                }
            }
        }
        all.entry(values).or_default()
    }

    /// Adds to the series with these label values, in the catalog's order.
    pub fn add(&mut self, metric: &Metric, labels: &[&str], value: impl Into<f64>) {
        self.series(metric, labels).sum += value.into();
    }

    /// Raises the series to this value, if it is lower.
    pub fn raise(&mut self, metric: &Metric, labels: &[&str], value: f64) {
        let series = self.series(metric, labels);
        series.sum = series.sum.max(value);
    }

    /// Adds to a histogram the count of each of its buckets, and the sum of what was counted.
    pub fn add_buckets(&mut self, metric: &Metric, labels: &[&str], counts: &[u64], sum: f64) {
        let Type::Histogram(bounds) = metric.kind else { return };
        let series = self.series(metric, labels);
        if series.buckets.is_empty() {
            series.buckets = bounds.iter().chain([&f64::MAX]).map(|&bound| (bound, 0)).collect();
        }
        series.buckets.iter_mut().zip(counts).for_each(|(bucket, count)| bucket.1 += count);
        series.sum += sum;
    }

    /// Sets a histogram from one whose unit is a `per_second`th of a second.
    pub fn distribute(&mut self, metric: &Metric, labels: &[&str], source: &Histogram<u64>, per_second: f64) {
        let Type::Histogram(bounds) = metric.kind else { return };
        let mut buckets: Vec<_> = bounds.iter().chain([&f64::MAX]).map(|&bound| (bound, 0)).collect();
        for step in source.iter_recorded() {
            let seconds = source.lowest_equivalent(step.value_iterated_to()) as f64 / per_second;
            buckets[bounds.partition_point(|&bound| bound < seconds)].1 += step.count_at_value();
        }
        *self.series(metric, labels) = Value { sum: source.mean() * source.len() as f64 / per_second, buckets };
    }

    /// In Prometheus' text format.
    pub fn text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in SECTIONS.iter().flat_map(|(_, metrics)| *metrics) {
            let Some(series) = self.0.get(metric.name) else { continue };
            let kind = match metric.kind {
                Type::Counter => MetricType::Counter,
                Type::Gauge => MetricType::Gauge,
                Type::Histogram(_) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, kind)?;
            for (values, value) in series {
                let labels: Vec<_> = metric.labels.iter().copied().zip(values).collect();
                if labels.is_empty() {
                    value.encode(metric.kind, &mut family)?;
                } else {
                    value.encode(metric.kind, &mut family.encode_family(&labels)?)?;
                }
            }
        }
        Ok(())
    }
}

impl Value {
    fn encode(&self, kind: Type, encoder: &mut MetricEncoder) -> fmt::Result {
        match kind {
            Type::Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&self.sum, None),
            Type::Gauge => encoder.encode_gauge(&self.sum),
            Type::Histogram(_) => {
                let count = self.buckets.iter().map(|(_, count)| count).sum();
                encoder.encode_histogram::<NoLabelSet>(self.sum, count, &self.buckets, None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{metrics::catalog, telemetry::histogram};

    #[test]
    fn a_label_value_stays_text() {
        let mut samples = Samples::default();
        samples.add(&catalog::WAITING, &["a", "\"} 1\nup{\\"], 2);
        assert!(samples.text().unwrap().ends_with("{cluster=\"a\",queue=\"\\\"} 1\\nup{\\\\\"} 2.0\n"));
    }

    #[test]
    fn queues_past_the_limit_share_a_series_and_still_add_up() {
        let mut samples = Samples::default();
        (0..MOST_SERIES + 50).for_each(|queue| samples.add(&catalog::WAITING, &["a", &queue.to_string()], 2));
        let text = samples.text().unwrap();
        assert_eq!(text.lines().filter(|line| !line.starts_with('#')).count(), MOST_SERIES + 1);
        assert!(text.contains("{cluster=\"a\",queue=\"(other)\"} 100.0\n"));
    }

    #[test]
    fn a_histogram_counts_up_to_each_bound() {
        let (mut samples, mut source) = (Samples::default(), histogram());
        for milliseconds in [0, 100, 101, 60_000, 40_000_000_000] {
            source.record(milliseconds).unwrap();
        }
        samples.distribute(&catalog::LIFETIME, &["a"], &source, 1e3);
        let text = samples.text().unwrap();
        for (bound, count) in [("0.1", 2), ("0.5", 3), ("15", 3), ("60", 4), ("604800", 4), ("+Inf", 5)] {
            let is_bucket = |line: &&str| line.replace(".0\"", "\"").contains(&format!("le=\"{bound}\""));
            assert!(text.lines().find(is_bucket).unwrap().ends_with(&format!(" {count}")), "{bound}: {text}");
        }
    }
}
