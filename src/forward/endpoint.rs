//! An HTTP server that the sidecar posts to, with our credentials for it.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, Identity, RequestBuilder, StatusCode, Url};

use crate::{
    access::{
        outbound,
        secrets::{read_one, read_text},
    },
    config::forward::EndpointConfig,
};

/// An API server waits 30 s for our answer, which should say what went wrong.
const TIMEOUT: Duration = Duration::from_secs(25);

/// A URL may hold a secret, so no error shows it.
pub struct Endpoint {
    pub url: Url,
    token_file: Option<PathBuf>,
    client: Client,
}

impl Endpoint {
    /// `None` if no URL is configured.
    pub fn new(config: &EndpointConfig) -> Result<Option<Self>> {
        let Some(url) = &config.url else { return Ok(None) };
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("expected a URL that starts with http:// or https://")?;
        let mut client = outbound::builder(&url, config.ca_file.as_deref())?.timeout(TIMEOUT);
        match (&config.cert_file, &config.key_file) {
            (Some(cert), Some(key)) => {
                let identity = Identity::from_pem([read_text(cert)?, read_text(key)?].join("\n").as_bytes());
                client = client.identity(identity.context("the client's certificate and key are not both PEM")?);
            }
            (None, None) => {}
            _ => bail!("a client certificate and its key go together"),
        }
        config.token_file.as_deref().map(read_one).transpose()?;
        Ok(Some(Self { url, token_file: config.token_file.clone(), client: client.build()? }))
    }

    /// Posts to `url`, which is on this server, and expects success.
    pub async fn post(&self, url: Url, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<()> {
        let mut request = fill(self.client.post(url));
        // Read each time, since tokens are rotated.
        if let Some(path) = &self.token_file {
            request = request.bearer_auth(read_one(path)?);
        }
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        // A connection is only used again once its answer has been read.
        while let Ok(Some(_)) = response.chunk().await {}
        let status = response.status();
        let hint =
            if status == StatusCode::FORBIDDEN { ": are our credentials good for this cluster's name?" } else { "" };
        ensure!(status.is_success(), "it answered {status}{hint}");
        Ok(())
    }
}
