//! The sidecar: decodes records where they arise, and passes the observations to an analyzer or to Kafka.
//!
//! It keeps nothing. Input is acknowledged, to an API server or in a position file, only after the destination has.

mod also;
mod destination;
mod endpoint;
pub mod files;
mod metrics;
pub mod webhook;

use anyhow::{Context, Result};
use destination::Destination;
use endpoint::Endpoint;
use metrics::Metrics;

use crate::{
    config::{Config, check_cluster_name, forward::ForwardConfig},
    decode::{Decoded, Decoder, forwarded},
    model::{Observation, Sym},
};

/// Well under the 1 MB that brokers take by default.
const MESSAGE_BYTES: usize = 512 << 10;
const MESSAGE_OBSERVATIONS: usize = 500;

/// Finds what is wrong with the endpoints, without connecting to them.
pub fn check(config: &ForwardConfig) -> Result<()> {
    Endpoint::new(&config.to).context("forward.to")?;
    Endpoint::new(&config.also).context("forward.also").map(drop)
}

pub struct Forwarder {
    decoder: Decoder,
    /// The cluster of records that name none.
    cluster: Sym,
    destination: Destination,
    metrics: Metrics,
}

impl Forwarder {
    pub fn new(config: &Config) -> Result<Self> {
        let (decoder, cluster) = (config.decoder(), config.cluster.clone());
        Ok(Self { decoder, cluster, destination: Destination::new(config)?, metrics: Metrics::new() })
    }

    /// Returns once the destination has acknowledged all of the batch. After an error it may have a part, and sending
    /// that again does no harm.
    async fn send(&self, batch: &Decoded) -> Result<()> {
        for group in &batch.groups {
            let cluster = group.cluster.as_ref().unwrap_or(&self.cluster);
            if let Err(error) = check_cluster_name(cluster) {
                tracing::warn!("dropped {} records whose envelope names no usable cluster: {error}", group.records);
                self.metrics.unreadable.inc_by(group.records);
                continue;
            }
            let name = self.destination.name_for(cluster);
            let mut messages = vec![];
            let mut counts = (group.records, group.unreadable);
            let mut chunks = group.observations.chunks(MESSAGE_OBSERVATIONS);
            encode(name, &mut counts, chunks.next().unwrap_or_default(), &mut messages);
            chunks.for_each(|chunk| encode(name, &mut counts, chunk, &mut messages));
            for message in messages {
                let sent =
                    self.destination.send(cluster, &message).await.inspect_err(|_| _ = self.metrics.failures.inc())?;
                self.metrics.sent_bytes.inc_by(sent as u64);
            }
        }
        self.metrics.records.inc_by(batch.records());
        self.metrics.unreadable.inc_by(batch.unreadable());
        Ok(())
    }
}

/// Encodes the observations as messages of bounded size. The first takes the counts of records and unreadable ones.
fn encode(cluster: Option<&str>, counts: &mut (u64, u64), observations: &[Observation], messages: &mut Vec<Vec<u8>>) {
    let message = forwarded::encode(cluster, counts.0, counts.1, observations);
    if message.len() > MESSAGE_BYTES && observations.len() > 1 {
        let (first, second) = observations.split_at(observations.len() / 2);
        encode(cluster, counts, first, messages);
        encode(cluster, counts, second, messages);
    } else {
        *counts = (0, 0);
        messages.push(message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Time, What};

    #[test]
    fn a_large_batch_is_cut_into_messages_that_add_up_to_it() {
        let beat = |n| Observation::new(Time::from_micros(n), What::Heartbeat { lease: "x".repeat(20_000).into() });
        let observations: Vec<_> = (1..=100).map(beat).collect();
        let mut messages = vec![];
        encode(Some("east"), &mut (7, 2), &observations, &mut messages);
        assert!(messages.len() > 1 && messages.iter().all(|message| message.len() <= MESSAGE_BYTES));
        let batches: Vec<_> = messages.iter().map(|message| Decoder::default().body(message).unwrap()).collect();
        assert_eq!(batches.iter().map(Decoded::records).sum::<u64>(), 7);
        assert_eq!(batches.iter().map(Decoded::unreadable).sum::<u64>(), 2);
        let groups = batches.into_iter().flat_map(|batch| batch.groups);
        assert_eq!(groups.flat_map(|group| group.observations).collect::<Vec<_>>(), observations);
    }
}
