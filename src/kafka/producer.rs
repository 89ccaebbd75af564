//! Sends `forward`'s messages to a topic, keyed by cluster.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rdkafka::{
    message::{Header, OwnedHeaders},
    producer::{FutureProducer, FutureRecord},
};

use super::client::{self, Errors};
use crate::config::kafka::KafkaConfig;

/// How long a message waits for room in the producer's queue.
const QUEUE_WAIT: Duration = Duration::from_secs(5);

pub struct Producer {
    producer: FutureProducer<Errors>,
    errors: Errors,
    topic: String,
    cluster_header: String,
}

impl Producer {
    pub fn new(config: &KafkaConfig) -> Result<Self> {
        let topic = match client::topics(config).as_slice() {
            [topic] if !topic.starts_with('^') => topic.clone(),
            _ => bail!("forward writes to one topic: name it with --kafka-topic"),
        };
        let errors = Errors::default();
        let producer = client::producer_config(config)?.create_with_context(errors.clone()).map_err(client::explain)?;
        Ok(Self { producer, errors, topic, cluster_header: config.cluster_header.clone() })
    }

    /// Returns once the brokers have acknowledged the message.
    pub async fn send(&self, cluster: &str, message: &[u8]) -> Result<()> {
        let headers = OwnedHeaders::new().insert(Header { key: &self.cluster_header, value: Some(cluster) });
        let record = FutureRecord::to(&self.topic).key(cluster).headers(headers).payload(message);
        let delivery = self.producer.send(record, QUEUE_WAIT).await;
        delivery.map(drop).map_err(|(error, _)| anyhow!("topic {}: {}", self.topic, self.errors.with_reason(error)))
    }
}
