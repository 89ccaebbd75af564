//! Where the sidecar's messages go: one analyzer, or a Kafka topic.

use anyhow::{Context, Result, bail};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::Url;

use super::endpoint::Endpoint;
use crate::{config::Config, kafka::Producer};

const ZSTD_LEVEL: i32 = 3;

pub enum Destination {
    Analyzer(Endpoint),
    Kafka(Producer),
}

impl Destination {
    pub fn new(config: &Config) -> Result<Self> {
        match (Endpoint::new(&config.forward.to).context("--to (forward.to)")?, config.kafka.enabled()) {
            (Some(analyzer), false) => Ok(Self::Analyzer(analyzer)),
            (None, true) => Ok(Self::Kafka(Producer::new(&config.kafka)?)),
            (None, false) => bail!("forward needs a destination: --to URL for an analyzer, or --kafka-brokers"),
            (Some(_), true) => bail!("forward takes one destination, but both --to and Kafka are set"),
        }
    }

    /// The name to put in a message. Records that nobody has named are left for an analyzer to name, by its own
    /// setting or by our credentials.
    pub fn name_for<'a>(&self, cluster: &'a str) -> Option<&'a str> {
        (cluster != "default" || matches!(self, Self::Kafka(_))).then_some(cluster)
    }

    /// Gives the number of bytes, once they are acknowledged.
    pub async fn send(&self, cluster: &str, message: &[u8]) -> Result<usize> {
        match self {
            Self::Kafka(producer) => producer.send(cluster, message).await.context("Kafka").map(|()| message.len()),
            Self::Analyzer(analyzer) => {
                let body = zstd::bulk::compress(message, ZSTD_LEVEL)?;
                let size = body.len();
                let posted = analyzer.post(route(&analyzer.url, self.name_for(cluster)), |request| {
                    request.header(CONTENT_TYPE, "application/json").header(CONTENT_ENCODING, "zstd").body(body)
                });
                posted.await.context("the analyzer").map(|()| size)
            }
        }
    }
}

/// Users give the analyzer's address, or its `/audit` route, or the route of their cluster.
fn route(address: &Url, cluster: Option<&str>) -> Url {
    let segments = address.path().split('/').filter(|segment| !segment.is_empty());
    let after_audit = segments.rev().position(|segment| segment == "audit");
    let mut url = address.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty();
        match after_audit {
            Some(0) => path.extend(cluster),
            Some(1) => &mut path,
            _ => path.push("audit").extend(cluster),
        };
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_is_completed_however_much_of_it_was_given() {
        let route = |address: &str, cluster| route(&address.parse().unwrap(), cluster).path().to_owned();
        assert_eq!(route("http://a.example", None), "/audit");
        assert_eq!(route("http://a.example/kw/", Some("east")), "/kw/audit/east");
        assert_eq!(route("http://a.example/audit/", Some("cluster/east")), "/audit/cluster%2Feast");
        assert_eq!(route("http://a.example/audit/west", Some("east")), "/audit/west");
    }
}
