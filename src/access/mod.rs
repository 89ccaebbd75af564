//! Who may connect, write and read: TLS, client certificates, tokens from files and OIDC tokens.

mod config;
mod credentials;
pub mod crypto;
mod oidc;
pub mod outbound;
mod policy;
mod rs256;
pub mod secrets;
mod tls;
mod watched;

use std::{
    fmt, io,
    net::SocketAddr,
    sync::{Arc, PoisonError, RwLock},
};

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use wildmatch::WildMatch;

pub use self::{
    config::{AccessArgs, AccessConfig},
    tls::Peer,
};
use self::{credentials::Shown, policy::Policy};
use crate::model::Reach;

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The clusters that a request may write to.
#[derive(Clone, Debug)]
pub struct Grant {
    clusters: Vec<WildMatch>,
    sole: Option<String>,
}

impl Grant {
    pub fn check(&self, cluster: &str) -> Result<(), Denied> {
        self.clusters.iter().any(|pattern| pattern.matches(cluster)).then_some(()).ok_or(Denied::OtherCluster)
    }

    /// The cluster, if it is only one.
    pub fn sole_cluster(&self) -> Option<&str> {
        self.sole.as_deref()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Denied {
    NoWriter,
    NoReader,
    OtherCluster,
    OtherNamespace,
    WholeClusterOnly,
}

impl Denied {
    /// For a metric's label.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoWriter | Self::NoReader => "unauthenticated",
            Self::OtherCluster | Self::OtherNamespace | Self::WholeClusterOnly => "forbidden",
        }
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoWriter => "this needs a writer's token or client certificate",
            Self::NoReader => "this needs a reader's token or client certificate",
            Self::OtherCluster => "these credentials are for another cluster",
            Self::OtherNamespace => "these credentials are for other namespaces",
            Self::WholeClusterOnly => "this covers all namespaces, and these credentials are limited to some",
        })
    }
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        let body = axum::Json(serde_json::json!({"error": self.to_string()}));
        match self {
            Self::OtherCluster | Self::OtherNamespace | Self::WholeClusterOnly => {
                (StatusCode::FORBIDDEN, body).into_response()
            }
            // A Basic challenge would put the browser's dialog over the page's own question for a token.
            _ => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response(),
        }
    }
}

/// The listener's handle. Clones share reloads.
#[derive(Clone)]
pub struct Access {
    policy: Arc<RwLock<Arc<Policy>>>,
    args: Arc<AccessArgs>,
    listen: SocketAddr,
}

impl Access {
    /// Fails if `listen` is beyond loopback without TLS and credentials, unless that was asked for.
    pub fn new(config: &AccessConfig, args: &AccessArgs, listen: SocketAddr) -> anyhow::Result<Self> {
        let policy = Policy::new(config, args, listen)?;
        if let Some(gap) = policy.gap().filter(|_| !listen.ip().to_canonical().is_loopback()) {
            tracing::warn!("serving beyond loopback {gap}, as --allow-insecure permits");
        }
        Ok(Self { policy: Arc::new(RwLock::new(Arc::new(policy))), args: Arc::new(args.clone()), listen })
    }

    /// Changes nothing if it fails.
    pub fn reload(&self, config: &AccessConfig) -> anyhow::Result<()> {
        let policy = Policy::new(config, &self.args, self.listen)?;
        anyhow::ensure!(policy.tls.is_some() == self.is_tls(), "access.tls: turning TLS on or off needs a restart");
        *self.policy.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(policy);
        Ok(())
    }

    pub fn is_tls(&self) -> bool {
        self.policy().tls.is_some()
    }

    /// Makes the TLS handshake, if there is to be one. The caller bounds its time.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<(Stream, Peer)> {
        match &self.policy().tls {
            Some(tls) => tls.accept(stream).await.map(|(stream, peer)| (Either::Right(Box::new(stream)), peer)),
            None => Ok((Either::Left(stream), Peer::default())),
        }
    }

    pub fn writer(&self, peer: &Peer, headers: &HeaderMap) -> Result<Grant, Denied> {
        self.policy().writer(&Shown::new(peer, headers))
    }

    pub fn reader(&self, peer: &Peer, headers: &HeaderMap) -> Result<Reach, Denied> {
        self.policy().reader(&Shown::new(peer, headers))
    }

    fn policy(&self) -> Arc<Policy> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
