//! From our configuration to librdkafka's, and from librdkafka's errors to our log.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode},
    producer::BaseProducer,
};

use crate::{access::secrets, config::kafka::{KafkaConfig, Mechanism}};

/// The source stores and commits offsets itself, and these would undo that.
const RESERVED: [(&str, &str); 5] = [
    ("group.id", "set kafka.group"),
    ("enable.auto.commit", "offsets are committed once their records are stored"),
    ("enable.auto.offset.store", "offsets are committed once their records are stored"),
    ("enable.partition.eof", "kueuewatch needs it"),
    ("auto.offset.reset", "kafka.lookBack says where reading starts"),
];

/// Validates the settings without connecting. librdkafka checks how properties combine only when it makes a client,
/// so this makes clients that know no broker.
pub fn check(config: &KafkaConfig) -> Result<()> {
    let offline = |mut client: ClientConfig| {
        client.remove("bootstrap.servers").remove("metadata.broker.list").remove("debug");
        client.set_log_level(RDKafkaLogLevel::Emerg).clone()
    };
    let consumer: BaseConsumer = offline(consumer_config(config)?).create().map_err(explain)?;
    subscribe(&consumer, config)?;
    offline(producer_config(config)?).create::<BaseProducer>().map(drop).map_err(explain)
}

pub fn subscribe<C: ConsumerContext>(consumer: &BaseConsumer<C>, config: &KafkaConfig) -> Result<()> {
    consumer.subscribe(&topics(config).iter().map(String::as_str).collect::<Vec<_>>()).context("kafka.topics")
}

pub fn topics(config: &KafkaConfig) -> Vec<String> {
    config.topics.clone().unwrap_or_else(|| vec!["kueuewatch".into()])
}

pub fn consumer_config(config: &KafkaConfig) -> Result<ClientConfig> {
    ensure!(!config.group.is_empty(), "kafka.group is empty");
    build(
        config,
        &[
            ("group.id", &config.group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
            // Moving a partition costs a replay, so move as few as possible.
            ("partition.assignment.strategy", "cooperative-sticky"),
            // Each partition has a queue of its own, and fetching for it pauses while that is full.
            ("queued.max.messages.kbytes", "4096"),
            ("queued.min.messages", "10000"),
            ("fetch.queue.backoff.ms", "20"),
            // A request for offsets waits behind a fetch on the same connection.
            ("fetch.wait.max.ms", "200"),
        ],
    )
}

pub fn producer_config(config: &KafkaConfig) -> Result<ClientConfig> {
    build(
        config,
        &[
            ("acks", "all"),
            ("compression.type", "zstd"),
            // Java's partitioner, so that other producers put a cluster in the same partition.
            ("partitioner", "murmur2_random"),
            // An API server waits 30 s for its answer.
            ("message.timeout.ms", "20000"),
            ("queue.buffering.max.kbytes", "8192"),
        ],
    )
}

fn build(config: &KafkaConfig, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    ensure!(
        config.brokers.iter().any(|broker| !broker.is_empty()) || config.properties.contains_key("bootstrap.servers"),
        "Kafka needs brokers: give --kafka-brokers or kafka.brokers"
    );
    let topics = topics(config);
    ensure!(!topics.is_empty() && topics.iter().all(|topic| !topic.is_empty()), "kafka.topics names no topic");
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", config.brokers.join(",")).set("client.id", "kueuewatch");
    // Load balancers, Event Hubs' among them, drop idle connections without a word.
    client.set("socket.keepalive.enable", "true").set("metadata.max.age.ms", "180000");
    client.set_log_level(match config.properties.contains_key("debug") {
        true => RDKafkaLogLevel::Debug,
        false => RDKafkaLogLevel::Warning,
    });
    for (name, value) in defaults {
        client.set(*name, *value);
    }
    secure(config, &mut client)?;
    for (name, value) in &config.properties {
        if let Some((_, why)) = RESERVED.iter().find(|(reserved, _)| reserved == name) {
            bail!("kafka.properties cannot set {name}: {why}");
        }
        // These are aliases, and which of two names wins would be left to chance.
        match name.as_str() {
            "compression.codec" => client.remove("compression.type"),
            "request.required.acks" => client.remove("acks"),
            "delivery.timeout.ms" => client.remove("message.timeout.ms"),
            "metadata.broker.list" => client.remove("bootstrap.servers"),
            // With this protocol the broker assigns the partitions, and librdkafka refuses a strategy of ours.
            "group.protocol" if value.eq_ignore_ascii_case("consumer") => client.remove("partition.assignment.strategy"),
            _ => &mut client,
        };
        client.set(name, value);
    }
    client.create_native_config().map_err(explain)?;
    Ok(client)
}

fn secure(config: &KafkaConfig, client: &mut ClientConfig) -> Result<()> {
    let protocol = match (&config.sasl, &config.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    client.set("security.protocol", protocol);
    if let Some(tls) = &config.tls {
        ensure!(tls.cert_file.is_some() == tls.key_file.is_some(), "kafka.tls needs certFile and keyFile together");
        for (property, key, path) in [
            ("ssl.ca.location", "caFile", &tls.ca_file),
            ("ssl.certificate.location", "certFile", &tls.cert_file),
            ("ssl.key.location", "keyFile", &tls.key_file),
        ] {
            if let Some(path) = path {
                fs::File::open(path).with_context(|| format!("kafka.tls.{key}: cannot read {}", path.display()))?;
                client.set(property, path.to_string_lossy());
            }
        }
    }
    if let Some(sasl) = &config.sasl {
        let mechanism = match sasl.mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        client.set("sasl.mechanism", mechanism).set("sasl.username", &sasl.username);
        client.set("sasl.password", password(&sasl.password_file)?);
    }
    Ok(())
}

fn password(path: &Path) -> Result<String> {
    let text = secrets::read_text(path).context("kafka.sasl.passwordFile")?;
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "kafka.sasl.passwordFile is empty");
    Ok(password.to_owned())
}

/// rdkafka's own wording quotes a property's value, which may be a secret.
pub fn explain(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, why, name, value) => {
            anyhow!("kafka.properties: {name}: {}", why.replace(&format!("\"{value}\""), "given"))
        }
        other => anyhow!("cannot set up Kafka: {other}"),
    }
}

/// Logs what librdkafka reports, and remembers the latest error: a failed call says no more than "timed out".
#[derive(Clone, Default)]
pub struct Errors(Arc<Mutex<Latest>>);

#[derive(Default)]
struct Latest {
    reason: Option<(Instant, String)>,
    logged: Option<Instant>,
}

impl Errors {
    const RECENT: Duration = Duration::from_secs(60);

    /// `problem`, with the probable reason.
    pub fn with_reason(&self, problem: impl std::fmt::Display) -> String {
        match &self.0.lock().unwrap_or_else(PoisonError::into_inner).reason {
            Some((when, reason)) if when.elapsed() < Self::RECENT => format!("{problem} ({reason})"),
            _ => problem.to_string(),
        }
    }
}

impl ClientContext for Errors {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            // Failed connections come through `error` too.
            _ if facility == "FAIL" => {}
            RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug => {
                tracing::info!("Kafka: {message}");
            }
            _ => tracing::warn!("Kafka: {message}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        if matches!(error.rdkafka_error_code(), Some(PartitionEOF | AllBrokersDown)) {
            return;
        }
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        latest.reason = Some((Instant::now(), reason.to_owned()));
        if latest.logged.is_none_or(|when| when.elapsed() > Duration::from_secs(10)) {
            latest.logged = Some(Instant::now());
            tracing::warn!("Kafka: {reason}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(yaml: &str) -> KafkaConfig {
        serde_saphyr::from_str(&format!("brokers: ['127.0.0.1:1']\n{yaml}")).unwrap()
    }

    #[test]
    fn security_settings_and_properties_reach_librdkafka() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}pass word\r\n").unwrap();
        let sasl = format!("sasl: {{mechanism: SCRAM-SHA-512, username: me, passwordFile: {:?}}}", file.path());
        let config = parse(&format!("tls:\n{sasl}\nproperties: {{fetch.wait.max.ms: 50, check.crcs: true}}"));
        let native = consumer_config(&config).unwrap().create_native_config().unwrap();
        let names = ["security.protocol", "sasl.mechanisms", "sasl.password", "fetch.wait.max.ms", "check.crcs"];
        let values = names.map(|name| native.get(name).unwrap());
        assert_eq!(values, ["sasl_ssl", "SCRAM-SHA-512", "pass word", "50", "true"]);
        let features = native.get("builtin.features").unwrap();
        for feature in ["ssl", "sasl_plain", "sasl_scram", "gzip", "snappy", "lz4", "zstd"] {
            assert!(features.split(',').any(|built| built == feature), "{feature} is not among {features}");
        }
    }

    #[test]
    fn what_librdkafka_refuses_only_when_it_makes_a_client_is_refused_too() {
        check(&parse("properties: {group.protocol: consumer}")).unwrap();
        for (yaml, named) in [
            ("properties: {group.protocol: consumer, session.timeout.ms: 6000}", "session.timeout.ms"),
            ("properties: {group.protocol: consumer, partition.assignment.strategy: range}", "assignment.strategy"),
            ("properties: {max.poll.interval.ms: 1000}", "max.poll.interval.ms"),
            ("properties: {enable.idempotence: true, acks: 1}", "acks"),
            ("topics: ['^audit-(']", "kafka.topics"),
        ] {
            let error = format!("{:#}", check(&parse(yaml)).unwrap_err());
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn a_wrong_property_is_named_without_its_value() {
        let error = |yaml| check(&parse(yaml)).unwrap_err().to_string();
        for yaml in ["properties: {sasl.pasword: hunter2}", "properties: {security.protocol: hunter2}"] {
            assert!(error(yaml).starts_with("kafka.properties: s") && !error(yaml).contains("hunter2"));
        }
        assert!(error("properties: {enable.auto.commit: true}").contains("cannot set enable.auto.commit"));
    }
}
