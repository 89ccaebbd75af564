//! The sections that bound requests, the store and a source's silence.

use std::{num::NonZeroUsize, time::Duration};

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// After decompression.
    #[serde(deserialize_with = "size")]
    pub request_size: usize,
    #[serde(deserialize_with = "size")]
    pub record_size: usize,
    #[serde(deserialize_with = "nesting")]
    pub nesting: usize,
    /// The bodies of all requests that are not answered yet.
    #[serde(deserialize_with = "size")]
    pub in_flight_size: usize,
    pub connections: NonZeroUsize,
    #[serde(deserialize_with = "duration")]
    pub read_time: Duration,
    pub clusters: NonZeroUsize,
    /// Per cluster.
    pub objects: NonZeroUsize,
    /// The firing findings that get metric series of their own.
    pub finding_series: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).expect("no default is zero");
        Self {
            request_size: 256 << 20,
            record_size: 16 << 20,
            nesting: 128,
            in_flight_size: 256 << 20,
            connections: count(512),
            read_time: Duration::from_secs(45),
            clusters: count(256),
            objects: count(2_000_000),
            finding_series: 500,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "duration")]
    pub age: Duration,
    #[serde(deserialize_with = "size")]
    pub size: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(7 * 86_400), size: 1 << 30 }
    }
}

/// When the state of a source, or of the daemon's own work, becomes an alert.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Monitor {
    #[serde(deserialize_with = "duration")]
    pub silent_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub behind_after: Duration,
    /// How long a cluster's records may wait for its engine.
    #[serde(deserialize_with = "duration")]
    pub cluster_behind_after: Duration,
    /// How long a thread may make no progress before `/healthz` fails.
    #[serde(deserialize_with = "duration")]
    pub stuck_after: Duration,
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            silent_after: Duration::from_secs(300),
            behind_after: Duration::from_secs(300),
            cluster_behind_after: Duration::from_secs(30),
            stuck_after: Duration::from_secs(300),
        }
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let size = String::deserialize(deserializer)?.parse::<ByteSize>().ok().filter(|size| size.0 > 0);
    size.and_then(|size| size.0.try_into().ok()).ok_or_else(|| D::Error::custom("expected a size such as 256MiB"))
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    let duration = humantime::parse_duration(&String::deserialize(deserializer)?).ok();
    let duration = duration.filter(|duration| !duration.is_zero()).map(|duration| duration.min(CENTURY));
    duration.ok_or_else(|| D::Error::custom("expected a duration above zero, such as 90s, 5m or 7d"))
}

fn nesting<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let depth = Some(usize::deserialize(deserializer)?).filter(|depth| (1..=512).contains(depth));
    depth.ok_or_else(|| D::Error::custom("expected a depth from 1 to 512"))
}
