//! A blocking client for a daemon's API, for the commands that take `--server`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Identity, StatusCode, Url, header::HeaderValue};
use serde::de::DeserializeOwned;

use crate::access::{outbound, secrets};

const TIMEOUT: Duration = Duration::from_secs(60);

/// How to prove who we are to the daemon, and whom to trust.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Access to --server")]
pub struct Credentials {
    /// File with a bearer token that may read
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// PEM client certificate
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// PEM key of the client certificate
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

pub struct Client {
    base: Url,
    http: reqwest::blocking::Client,
}

impl Client {
    /// `server` is the address of the daemon's page, with its path prefix if it has one. It may lack `http://`.
    pub fn new(server: &str, credentials: &Credentials) -> Result<Self> {
        let base = base_url(server)?;
        let mut http = outbound::builder(&base, credentials.ca_file.as_deref())?.timeout(TIMEOUT);
        if let Some(path) = &credentials.token_file {
            let mut value = HeaderValue::try_from(format!("Bearer {}", secrets::read_one(path)?))
                .with_context(|| format!("{} holds characters that no token has", path.display()))?;
            value.set_sensitive(true);
            http = http.default_headers([(reqwest::header::AUTHORIZATION, value)].into_iter().collect());
        }
        if let (Some(cert), Some(key)) = (&credentials.cert_file, &credentials.key_file) {
            let identity =
                Identity::from_pem(format!("{}\n{}", secrets::read_text(cert)?, secrets::read_text(key)?).as_bytes());
            let problem = || format!("{} and {} are not a PEM certificate and its key", cert.display(), key.display());
            http = http.identity(identity.with_context(problem)?);
        }
        let http = reqwest::blocking::ClientBuilder::from(http).timeout(TIMEOUT).build();
        Ok(Self {
            base,
            http: http.context("cannot load certificate authorities: install the system's, or give --ca-file")?,
        })
    }

    /// Reads a route such as `api/v1/waste`. `None` means that the daemon answered 404.
    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<Option<T>> {
        let url = self.base.join(route)?;
        let mut shown = url.clone();
        let _ = (shown.set_username(""), shown.set_password(None));
        let response = self.http.get(url).query(query).send().map_err(reqwest::Error::without_url);
        let response = response.with_context(|| format!("cannot reach {shown}"))?;
        let status = response.status();
        let body = response.bytes().map_err(reqwest::Error::without_url);
        let body = body.with_context(|| format!("cannot read the answer of {shown}"))?;
        match status {
            StatusCode::OK => serde_json::from_slice(&body)
                .map(Some)
                .with_context(|| format!("{shown} did not answer as kueuewatch does")),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED => {
                bail!("{shown} answered {status}: give a reader's --token-file, or --cert-file and --key-file")
            }
            _ => {
                let refusal = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
                let text = refusal["error"].as_str().map_or_else(|| String::from_utf8_lossy(&body), Into::into);
                let reason: String = text.chars().filter(|c| !c.is_control()).take(300).collect();
                bail!("{shown} answered {status}: {reason}")
            }
        }
    }
}

fn base_url(server: &str) -> Result<Url> {
    let scheme = if server.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{server}")).context("--server is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "--server must start with http:// or https://");
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_stay_under_the_prefix_however_the_server_is_written() {
        let route = |server| base_url(server).unwrap().join("api/v1/waste").unwrap().to_string();
        assert_eq!(route("localhost:9797"), "http://localhost:9797/api/v1/waste");
        assert_eq!(route("https://ops.example/kw"), "https://ops.example/kw/api/v1/waste");
        assert_eq!(route("https://ops.example/kw/#/waste"), "https://ops.example/kw/api/v1/waste");
        assert!(base_url("ftp://ops.example").is_err());
    }
}
