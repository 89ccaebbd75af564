//! Passes each batch unchanged to the webhook backend that was there before.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT},
};

use super::endpoint::Endpoint;
use crate::config::forward::EndpointConfig;

/// An API server sends ten batches a second at most, and gives one up within about six minutes.
const REMEMBERED: usize = 4096;

pub struct Also {
    backend: Endpoint,
    /// The digests of the latest batches that it took. They come again if our own destination failed.
    delivered: Mutex<VecDeque<u128>>,
}

impl Also {
    pub fn new(config: &EndpointConfig) -> Result<Option<Self>> {
        let backend = Endpoint::new(config).context("--also (forward.also)")?;
        Ok(backend.map(|backend| Self { backend, delivered: Mutex::default() }))
    }

    pub async fn send(&self, headers: &HeaderMap, body: Bytes) -> Result<()> {
        let delivered = || self.delivered.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = xxhash_rust::xxh3::xxh3_128(&body);
        if delivered().contains(&digest) {
            return Ok(());
        }
        // The sender's credentials are for us, and go no further.
        let passed = headers.iter().filter(|(name, _)| [CONTENT_TYPE, CONTENT_ENCODING, USER_AGENT].contains(name));
        let passed = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        let posted = self.backend.post(self.backend.url.clone(), |request| request.headers(passed).body(body));
        posted.await.context("the backend of --also")?;
        let mut delivered = delivered();
        delivered.truncate(REMEMBERED - 1);
        delivered.push_front(digest);
        Ok(())
    }
}
