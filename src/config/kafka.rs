//! The `kafka` section of the configuration, and its flags.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KafkaConfig {
    pub brokers: Vec<String>,
    /// `None` stands for the default topic. A name that starts with `^` is a regular expression.
    pub topics: Option<Vec<String>>,
    pub group: String,
    #[serde(with = "humantime_serde")]
    pub look_back: Duration,
    pub cluster_from: Vec<ClusterFrom>,
    pub cluster_header: String,
    #[serde(deserialize_with = "present")]
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    pub properties: BTreeMap<String, String>,
}

impl Default for KafkaConfig {
    fn default() -> Self {
        Self {
            brokers: vec![],
            topics: None,
            group: "kueuewatch".into(),
            look_back: Duration::from_secs(7 * 86_400),
            cluster_from: vec![ClusterFrom::Header, ClusterFrom::Key, ClusterFrom::Envelope],
            cluster_header: "cluster".into(),
            tls: None,
            sasl: None,
            properties: BTreeMap::new(),
        }
    }
}

impl KafkaConfig {
    /// Whether the user asked for Kafka. Topics without brokers count, so that they give an error and not silence.
    pub fn enabled(&self) -> bool {
        !self.brokers.is_empty() || self.topics.is_some() || self.properties.contains_key("bootstrap.servers")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClusterFrom {
    Header,
    Key,
    Envelope,
    Topic,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// A bare `tls:` asks for TLS. Reading it as "none" would send the password in the clear.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Tls>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: String,
    pub password_file: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Mechanism {
    #[serde(rename = "PLAIN", alias = "plain")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    ScramSha512,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaArgs {
    /// Kafka brokers, separated by commas
    #[arg(long, env = "KUEUEWATCH_KAFKA_BROKERS", value_name = "HOST:PORT", value_delimiter = ',')]
    kafka_brokers: Vec<String>,
    /// The topic; `serve` takes several [default: kueuewatch]
    #[arg(long, env = "KUEUEWATCH_KAFKA_TOPIC", value_name = "TOPIC", value_delimiter = ',')]
    kafka_topic: Vec<String>,
    /// The consumer group in which analyzers share the topic [default: kueuewatch]
    #[arg(long, env = "KUEUEWATCH_KAFKA_GROUP", value_name = "GROUP")]
    kafka_group: Option<String>,
}

impl KafkaArgs {
    pub fn apply(&self, config: &mut KafkaConfig) {
        if !self.kafka_brokers.is_empty() {
            config.brokers.clone_from(&self.kafka_brokers);
        }
        if !self.kafka_topic.is_empty() {
            config.topics = Some(self.kafka_topic.clone());
        }
        if let Some(group) = &self.kafka_group {
            config.group.clone_from(group);
        }
    }
}
