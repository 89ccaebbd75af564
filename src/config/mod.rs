//! The configuration file.

mod bounds;
pub mod forward;
pub mod kafka;
mod warnings;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs::File,
    io::Read,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
pub use bounds::{Limits, Monitor, Retention};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use crate::{
    decode::{self, Decoder},
    engine,
    model::{OwnerKind, OwnerTable, Sym},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub listen: SocketAddr,
    pub state_dir: Option<PathBuf>,
    /// The cluster of the watch, the tail and of records that name none.
    pub cluster: Sym,
    pub tail: Option<PathBuf>,
    /// The kubectl context that remedies name, by cluster.
    #[serde(deserialize_with = "section")]
    pub contexts: BTreeMap<String, String>,
    #[serde(deserialize_with = "section")]
    pub limits: Limits,
    #[serde(deserialize_with = "section")]
    pub retention: Retention,
    #[serde(deserialize_with = "section")]
    pub monitor: Monitor,
    #[serde(deserialize_with = "section")]
    pub detection: engine::DetectionConfig,
    #[serde(deserialize_with = "section")]
    pub owner_kinds: Vec<OwnerKind>,
    /// Patterns of further resources that count as GPUs.
    #[serde(deserialize_with = "section")]
    pub accelerators: Vec<String>,
    #[serde(deserialize_with = "section")]
    pub access: crate::access::AccessConfig,
    #[serde(deserialize_with = "section")]
    pub alerts: crate::notify::AlertsConfig,
    #[serde(deserialize_with = "section")]
    pub watch: crate::source::watch::WatchConfig,
    #[serde(deserialize_with = "section")]
    pub kafka: kafka::KafkaConfig,
    #[serde(deserialize_with = "section")]
    pub forward: forward::ForwardConfig,
    #[serde(deserialize_with = "section")]
    pub usage: crate::query::usage::UsageConfig,
    /// The settings that are valid, but probably not meant.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 9797).into(),
            state_dir: None,
            cluster: "default".into(),
            tail: None,
            contexts: BTreeMap::new(),
            limits: Limits::default(),
            retention: Retention::default(),
            monitor: Monitor::default(),
            detection: Default::default(),
            owner_kinds: vec![],
            accelerators: vec![],
            access: Default::default(),
            alerts: Default::default(),
            watch: Default::default(),
            kafka: Default::default(),
            forward: Default::default(),
            usage: Default::default(),
            warnings: vec![],
        }
    }
}

impl Config {
    /// Reads and validates the file, or gives the defaults without one.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let mut text = String::new();
        File::open(path)
            .and_then(|file| {
                encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_string(&mut text)
            })
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        Self::parse(&text).with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        // A snippet of the file could show a receiver's URL.
        let options = serde_saphyr::options! { with_snippet: false };
        let config: Option<Self> =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!(describe(&error)))?;
        let mut config = config.unwrap_or_default();
        config.warnings = warnings::find(&serde_saphyr::from_str(text).unwrap_or_default());
        check_cluster_name(&config.cluster).context("cluster")?;
        config.detection.validate().map_err(anyhow::Error::msg)?;
        config.usage.validate().map_err(anyhow::Error::msg)?;
        Ok(config)
    }

    pub fn owner_table(&self) -> OwnerTable {
        let mut table = OwnerTable::new(&self.owner_kinds);
        table.team_label = self.usage.team_label.clone();
        table
    }

    pub fn settings(&self) -> engine::Settings {
        let mut settings = engine::Settings::new(&self.detection, self.owner_table());
        settings.contexts = self.contexts.clone();
        settings.accelerators = self.accelerators.iter().map(|pattern| wildmatch::WildMatch::new(pattern)).collect();
        settings.max_objects = self.limits.objects.get();
        settings
    }

    pub fn decoder(&self) -> Decoder {
        let limits = decode::Limits {
            record_bytes: self.limits.record_size,
            nesting: self.limits.nesting,
            body_bytes: self.limits.request_size as u64,
        };
        Decoder::new(self.owner_table(), limits)
    }
}

/// A section whose lines are all commented out is null.
fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Words the two commonest mistakes in terms of the file, where the parser speaks of Rust types and YAML events.
struct MistakeFormatter;

impl MessageFormatter for MistakeFormatter {
    fn format_message<'a>(&self, error: &'a serde_saphyr::Error) -> Cow<'a, str> {
        match error {
            serde_saphyr::Error::InvalidScalar { ty: "u32" | "u64", .. } => {
                "expected a whole number without quotes".into()
            }
            serde_saphyr::Error::Unexpected { expected: "mapping start", .. } => {
                "expected `key: value`, with a plain space after the colon,".into()
            }
            _ => UserMessageFormatter.format_message(error),
        }
    }
}

/// The error with its place. It may quote a value, so URLs are left out: a receiver's URL is a secret.
fn describe(error: &serde_saphyr::Error) -> String {
    let message = error.render_with_formatter(&MistakeFormatter);
    let words: Vec<_> = message.split(' ').map(|word| if word.contains("://") { "(a URL)" } else { word }).collect();
    words.join(" ")
}

/// Cluster names come from paths and envelopes, and go into logs, labels and links.
pub fn check_cluster_name(name: &str) -> anyhow::Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:@/".contains(&byte);
    ensure!(
        name.len() <= 253 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.bytes().all(allowed),
        "a cluster's name has up to 253 letters, digits and characters of `._-:@/`, and starts with a letter or digit"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn error(text: &str) -> String {
        format!("{:#}", Config::parse(text).unwrap_err())
    }

    #[test]
    fn a_file_without_settings_gives_the_defaults() {
        for text in ["", "# nothing yet\n", "---\n", "{}", "limits:\n  # clusters: 3\n"] {
            assert_eq!(Config::parse(text).unwrap().limits, Limits::default(), "{text:?}");
        }
    }

    #[test]
    fn the_defaults_are_the_promised_ones() {
        let written = "limits: {requestSize: 256MiB, recordSize: 16Mi, nesting: 128}\nretention: {age: 7d, size: 1GiB}";
        let config = Config::parse(written).unwrap();
        assert_eq!((config.limits, &config.retention), (Limits::default(), &Retention::default()));
        assert_eq!(config.retention.age, Duration::from_secs(7 * 86_400));
    }

    #[test]
    fn the_manuals_examples_are_valid() {
        let blocks = include_str!("../../docs/configuration.md").split("```yaml\n").skip(1);
        let examples: Vec<_> = blocks.map(|rest| Config::parse(rest.split("```").next().unwrap()).unwrap()).collect();
        let (shown, default) = (&examples[0], Config::default());
        assert_eq!(
            (&shown.limits, &shown.retention, &shown.monitor),
            (&default.limits, &default.retention, &default.monitor)
        );
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (text, word) in [
            ("cluster: a\nlimits:\n  conections: 3\n", "conections"),
            ("cluster: a\nlimits:\n  requestSize: lots\n", "256MiB"),
            ("cluster: a\nlimits:\n  connections: 0\n", "nonzero"),
            ("cluster: a\nlimits:\n  nesting: 100000\n", "512"),
            ("cluster: a\nmonitor:\n  silentAfter: 0s\n", "zero"),
            ("cluster: a\nlimits:\n  clusters: many\n", "whole number"),
            ("cluster: a\nlimits:\n  clusters:3\n", "key: value"),
            ("cluster: a\n\ncluster: b\n", "duplicate"),
        ] {
            let message = error(text);
            assert!(message.contains("line 3") && message.contains(word), "{message}");
        }
    }

    #[test]
    fn an_error_shows_no_url() {
        for text in ["limits: https://hooks.example.com/s3cret\n", "https://hooks.example.com/s3cret: 1\n"] {
            assert!(!error(text).contains("s3cret"), "{}", error(text));
        }
    }
}
