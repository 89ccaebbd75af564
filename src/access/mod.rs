//! Who may connect, write and read.

use std::net::SocketAddr;

use http::HeaderMap;
use tokio::net::TcpStream;
use tokio_util::either::Either;

#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct AccessConfig {}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AccessArgs {}

pub type Stream = Either<TcpStream, Box<tokio_rustls::server::TlsStream<TcpStream>>>;

#[derive(Clone, Debug, Default)]
pub struct Peer;

#[derive(Clone, Debug)]
pub struct Grant;

impl Grant {
    pub fn check(&self, _cluster: &str) -> Result<(), Denied> {
        Ok(())
    }

    pub fn sole_cluster(&self) -> Option<&str> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Denied;

impl Denied {
    pub fn reason(self) -> &'static str {
        "unauthenticated"
    }
}

impl axum::response::IntoResponse for Denied {
    fn into_response(self) -> axum::response::Response {
        http::StatusCode::UNAUTHORIZED.into_response()
    }
}

#[derive(Clone)]
pub struct Access;

impl Access {
    pub fn new(_config: &AccessConfig, _args: &AccessArgs, _listen: SocketAddr) -> anyhow::Result<Self> {
        Ok(Self)
    }

    pub fn reload(&self, _config: &AccessConfig) -> anyhow::Result<()> {
        Ok(())
    }

    pub fn is_tls(&self) -> bool {
        false
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<(Stream, Peer)> {
        Ok((Either::Left(stream), Peer))
    }

    pub fn writer(&self, _peer: &Peer, _headers: &HeaderMap) -> Result<Grant, Denied> {
        Ok(Grant)
    }

    pub fn reader(&self, _peer: &Peer, _headers: &HeaderMap) -> Result<(), Denied> {
        Ok(())
    }
}
