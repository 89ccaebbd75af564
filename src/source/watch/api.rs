//! Raw requests to the API server. All are reads, and each has a deadline.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{failure::Failure, skew::Skew};
use crate::model::{Kind, Time};

/// The API server itself gives up on a request after a minute.
const REQUEST_DEADLINE: Duration = Duration::from_secs(70);

/// Where the API server serves a kind.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub kind: Kind,
    /// `/api/v1`, `/apis/batch/v1`.
    pub root: String,
    pub resource: String,
    pub namespaced: bool,
}

impl Endpoint {
    /// The path of the objects in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{}/namespaces/{}/{}", self.root, escape(namespace), self.resource),
            None => format!("{}/{}", self.root, self.resource),
        }
    }

    /// What a list or a watch appends to its query. A role that names one object allows only requests that select it.
    pub fn selector(&self) -> String {
        let name = super::kinds::only_name(&self.kind);
        name.map(|name| format!("&fieldSelector=metadata.name%3D{name}")).unwrap_or_default()
    }
}

/// Makes text one path segment or query value.
pub fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

#[derive(Clone)]
pub struct Api {
    pub(super) client: kube::Client,
    /// Host and port, for messages.
    pub server: String,
    /// How long the start of a short answer, or the end of a watch, may be overdue before the connection counts as dead.
    pub patience: Duration,
    /// The least time for which a watch is opened.
    pub watch_seconds: u64,
    pub skew: Skew,
}

impl Api {
    pub fn new(client: kube::Client, server: String) -> Self {
        Self { client, server, patience: Duration::from_secs(10), watch_seconds: 30, skew: Skew::default() }
    }

    /// The namespace of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The status and body of a response, successful or not.
    pub async fn fetch(&self, path: &str) -> Result<(u16, Bytes), Failure> {
        let fetch = async {
            let response = self.send(path).await?;
            Ok((response.status().as_u16(), response.into_body().collect_bytes().await?))
        };
        timeout(REQUEST_DEADLINE, fetch).await.map_err(|_| Failure::silent())?
    }

    pub async fn get(&self, path: &str) -> Result<Bytes, Failure> {
        match self.fetch(path).await? {
            (200, body) => Ok(body),
            (code, _) => Err(Failure::Status(code)),
        }
    }

    /// A small document, which is expected at once.
    pub async fn document<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let body = timeout(self.patience, self.get(path)).await.map_err(|_| Failure::silent())??;
        Ok(serde_json::from_slice(&body)?)
    }

    /// Opens a watch that the server is asked to end soon. A quiet connection and a dead one look alike, so an end
    /// that does not come is how a dead one is noticed.
    pub async fn watch(&self, endpoint: &Endpoint, query: &str) -> Result<Lines, Failure> {
        let seconds = self.watch_seconds + fastrand::u64(..=self.watch_seconds / 2);
        let (collection, only) = (endpoint.collection(None), endpoint.selector());
        let path = format!("{collection}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&{query}{only}");
        let response = timeout(self.patience, self.send(&path)).await.map_err(|_| Failure::silent())??;
        match response.status().as_u16() {
            200 => Ok(Lines {
                body: response.into_body(),
                pending: vec![],
                end: tokio::time::Instant::now() + Duration::from_secs(seconds),
                patience: self.patience,
            }),
            code => Err(Failure::Status(code)),
        }
    }

    async fn send(&self, path: &str) -> Result<http::Response<Body>, Failure> {
        let request = http::Request::get(path).header(http::header::ACCEPT, "application/json").body(Body::empty());
        let asked = Time::wall();
        let response = self.client.send(request.map_err(|error| Failure::Other(error.to_string()))?).await?;
        self.skew.note(response.headers(), asked, Time::wall());
        Ok(response)
    }
}

/// The body of a watch.
pub struct Lines {
    body: Body,
    pending: Vec<u8>,
    end: tokio::time::Instant,
    patience: Duration,
}

impl Lines {
    /// The whole lines that have arrived, or `None` when the server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            let left = self.end.saturating_duration_since(tokio::time::Instant::now());
            let frame = timeout(left + self.patience, self.body.frame()).await.map_err(|_| Failure::silent())?;
            let Some(frame) = frame else { return Ok(None) };
            let data = frame?.into_data().unwrap_or_default();
            match memchr::memrchr(b'\n', &data) {
                Some(last) => {
                    self.pending.extend_from_slice(&data[..=last]);
                    return Ok(Some(std::mem::replace(&mut self.pending, data[last + 1..].to_vec())));
                }
                None => self.pending.extend_from_slice(&data),
            }
        }
    }
}
