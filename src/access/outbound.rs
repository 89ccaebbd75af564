//! The HTTP client for requests that the daemon makes with a secret, or to fetch keys.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use reqwest::{Certificate, Client, ClientBuilder, redirect};
use url::{Host, Url};

use super::secrets;

pub fn client(url: &Url, ca_file: Option<&Path>) -> Result<Client> {
    builder(url, ca_file)?
        .build()
        .context("cannot load certificate authorities: install the system's, or check `caFile`")
}

/// Trusts the authorities in `ca_file`, or else the system's. It follows no redirect.
pub fn builder(url: &Url, ca_file: Option<&Path>) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(concat!("kueuewatch/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(15));
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if let Some(path) = ca_file {
        let certificates = secrets::read_certificates(path).context("caFile")?;
        let certificates = certificates.iter().map(|der| Certificate::from_der(der));
        builder = builder.tls_certs_only(certificates.collect::<Result<Vec<_>, _>>()?);
    } else if url.scheme() == "http" {
        // A minimal image may have no authorities at all, and plain HTTP needs none.
        builder = builder.tls_certs_only([]);
    }
    Ok(builder)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
