//! One attempt to post to a receiver. Its URL is a secret, so errors are described here and never passed on.

use std::{
    error::Error,
    io, iter,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use http::{HeaderMap, StatusCode, header};
use url::Url;

use crate::access::outbound;

/// A receiver cannot ask for a longer pause than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Request {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl From<serde_json::Value> for Request {
    fn from(body: serde_json::Value) -> Self {
        Self { headers: HeaderMap::new(), body: body.to_string().into_bytes() }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Failure {
    pub reason: String,
    /// The receiver objects to this very message, and would do so again.
    pub refused: bool,
    pub retry_after: Option<Duration>,
}

pub(super) struct Endpoint {
    url: Url,
    client: reqwest::Client,
}

impl Endpoint {
    pub fn new(url: Url, ca_file: Option<&Path>) -> Result<Self> {
        Ok(Self { client: outbound::client(&url, ca_file)?, url })
    }

    pub async fn post(&self, request: Request) -> Result<(), Failure> {
        let post = self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/json");
        let sent = post.headers(request.headers).body(request.body).send().await;
        let response = sent.map_err(|error| Failure { reason: describe(&error), ..Failure::default() })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        Err(Failure {
            // The body is left out, since error pages often repeat the URL.
            reason: format!("it answered {status}"),
            refused: matches!(status.as_u16(), 400 | 413 | 422),
            retry_after: asked.and_then(pause).or((status == StatusCode::GONE).then_some(LONGEST_PAUSE)),
        })
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn pause(value: &str) -> Option<Duration> {
    let until_date =
        || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    value.parse().ok().map(Duration::from_secs).or_else(until_date).map(|pause| pause.min(LONGEST_PAUSE))
}

fn describe(error: &reqwest::Error) -> String {
    let causes = || iter::successors(Some(error as &dyn Error), |&cause| cause.source()).skip(1);
    let mentions = |word: &str| causes().any(|cause| cause.to_string().contains(word));
    if error.is_timeout() {
        "it did not answer in time".into()
    } else if mentions("dns error") {
        "its host name does not resolve".into()
    } else if mentions("certificate") {
        "its TLS certificate is not trusted (see `caFile`), has expired or is for another name".into()
    } else if let Some(cause) = causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
        format!("the connection failed: {}", cause.kind())
    } else {
        "the connection failed".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        assert_eq!(pause("30"), Some(Duration::from_secs(30)));
        assert_eq!(pause("99999999999"), Some(LONGEST_PAUSE));
        assert_eq!(pause("Fri, 31 Dec 9999 23:59:59 GMT"), Some(LONGEST_PAUSE));
        assert_eq!(pause("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(pause("soon"), None);
    }
}
