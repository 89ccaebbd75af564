//! The server's side of TLS, and who the client's certificate says it is.

use std::{io, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use x509_parser::parse_x509_certificate;

use super::{config::TlsConfig, secrets, watched::Watched};

/// The other end of a connection.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// The common name of its verified certificate, which may be empty. `None` if it showed no certificate.
    pub(super) name: Option<Arc<str>>,
}

pub(super) struct Tls(Watched<ServerConfig>);

impl Tls {
    pub fn new(config: &TlsConfig) -> Result<Option<Self>> {
        let (cert, key, ca) = match config.clone() {
            TlsConfig { cert_file: Some(cert), key_file: Some(key), client_ca_file } => (cert, key, client_ca_file),
            TlsConfig { cert_file: None, key_file: None, client_ca_file: None } => return Ok(None),
            _ => bail!("TLS needs both `certFile` and `keyFile` (--tls-cert-file and --tls-key-file)"),
        };
        let paths = [&cert, &key].into_iter().chain(&ca).cloned().collect();
        Watched::new(paths, move || server_config(&cert, &key, ca.as_deref())).map(Self).map(Some)
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<(TlsStream<TcpStream>, Peer)> {
        let stream = TlsAcceptor::from(self.0.get()).accept(stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let name = certificate.map(|certificate| common_name(certificate).unwrap_or_default().into());
        Ok((stream, Peer { name }))
    }
}

fn server_config(cert: &Path, key: &Path, client_ca: Option<&Path>) -> Result<ServerConfig> {
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?.clone();
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            for certificate in secrets::read_certificates(path)? {
                roots.add(certificate).with_context(|| format!("{} holds a broken certificate", path.display()))?;
            }
            // Clients with a token, and health probes, show no certificate.
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .allow_unauthenticated()
                .build()?
        }
    };
    let chain = secrets::read_certificates(cert)?;
    let private = PrivateKeyDer::from_pem_slice(secrets::read_text(key)?.as_bytes()).ok();
    let private =
        private.with_context(|| format!("{} holds no unencrypted private key in PEM format", key.display()))?;
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, private);
    let mut config = config.with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// `None` unless there is exactly one.
fn common_name(der: &[u8]) -> Option<String> {
    let (_, certificate) = parse_x509_certificate(der).ok()?;
    let mut names = certificate.subject().iter_common_name();
    let name = names.next()?.as_str().ok()?.to_owned();
    names.next().is_none().then_some(name)
}
