//! The `access` section after validation, and the decisions that follow from it.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use wildmatch::WildMatch;

use super::{
    AccessArgs, AccessConfig, Denied, Grant,
    config::{ReaderConfig, WriterConfig},
    credentials::{Credential, Shown},
    oidc::Oidc,
    tls::Tls,
};

pub(super) struct Policy {
    pub tls: Option<Tls>,
    /// Each with the pattern of the clusters that it may write to.
    writers: Vec<(Credential, String)>,
    readers: Vec<Credential>,
}

impl Policy {
    pub fn new(config: &AccessConfig, args: &AccessArgs, listen: SocketAddr) -> Result<Self> {
        let config = args.applied_to(config);
        let tls = Tls::new(&config.tls).context("access.tls")?;
        let mut writers = each(&config.writers, "access.writers", writer)?;
        let readers = each(&config.readers, "access.readers", reader)?;
        let mut all = writers.iter().map(|(credential, _)| credential).chain(&readers);
        match (all.any(|credential| matches!(credential, Credential::CommonName(_))), &config.tls.client_ca_file) {
            (true, None) => bail!("access: `commonName` needs `tls.clientCaFile`, the authority that signs clients"),
            (false, Some(_)) => writers.push((Credential::Certificate, args.cluster().to_owned())),
            _ => {}
        }
        let shared = writers.iter().any(|(writer, _)| readers.iter().any(|reader| writer.overlaps(reader)));
        ensure!(!shared, "access: a writer and a reader have the same token or `commonName`; give each its own");
        let policy = Self { tls, writers, readers };
        if let Some(gap) = policy.gap().filter(|_| !listen.ip().to_canonical().is_loopback() && !config.allow_insecure)
        {
            bail!(
                "refusing to listen on {listen}, beyond loopback, {gap}. Set up TLS (--tls-cert-file, --tls-key-file) \
                 and credentials (--write-token-file, --read-token-file, --client-ca-file), or pass --allow-insecure"
            );
        }
        Ok(policy)
    }

    /// What makes it unsafe to expose, if anything.
    pub fn gap(&self) -> Option<&'static str> {
        if self.is_open() {
            Some("without credentials")
        } else if self.tls.is_none() {
            Some("without TLS")
        } else {
            self.readers
                .iter()
                .any(|reader| matches!(reader, Credential::Anonymous))
                .then_some("with anonymous readers")
        }
    }

    /// One credential of either sort closes both directions, so that forgetting the other exposes nothing.
    fn is_open(&self) -> bool {
        self.writers.is_empty() && self.readers.is_empty()
    }

    pub fn writer(&self, shown: &Shown) -> Result<Grant, Denied> {
        if self.is_open() {
            return Ok(Grant { clusters: vec![WildMatch::new("*")], sole: None });
        }
        let accepted = self.writers.iter().filter(|(credential, _)| credential.accepts(shown));
        let mut clusters: Vec<_> = accepted.map(|(_, cluster)| cluster.as_str()).collect();
        clusters.dedup();
        let sole = match clusters[..] {
            [] => return Err(Denied::NoWriter),
            [name] if !name.contains(['*', '?']) => Some(name.to_owned()),
            _ => None,
        };
        Ok(Grant { clusters: clusters.into_iter().map(WildMatch::new).collect(), sole })
    }

    pub fn reader(&self, shown: &Shown) -> Result<(), Denied> {
        let accepted = self.is_open() || self.readers.iter().any(|reader| reader.accepts(shown));
        accepted.then_some(()).ok_or(Denied::NoReader)
    }
}

fn each<C, T>(configs: &[C], place: &str, build: impl Fn(&C) -> Result<T>) -> Result<Vec<T>> {
    configs.iter().enumerate().map(|(index, one)| build(one).with_context(|| format!("{place}[{index}]"))).collect()
}

fn writer(config: &WriterConfig) -> Result<(Credential, String)> {
    ensure!(!config.cluster.is_empty(), "`cluster` must not be empty");
    let credential = match (&config.token_file, &config.common_name, &config.oidc) {
        (Some(path), None, None) => Credential::tokens(path)?,
        (None, Some(name), None) if !name.is_empty() => Credential::CommonName(name.clone()),
        (None, None, Some(oidc)) => Credential::Oidc(Box::new(Oidc::new(oidc).context("oidc")?)),
        _ => bail!("needs exactly one of `tokenFile`, `commonName` and `oidc`"),
    };
    Ok((credential, config.cluster.clone()))
}

fn reader(config: &ReaderConfig) -> Result<Credential> {
    match (&config.token_file, &config.common_name, config.anonymous) {
        (Some(path), None, false) => Credential::tokens(path),
        (None, Some(name), false) if !name.is_empty() => Ok(Credential::CommonName(name.clone())),
        (None, None, true) => Ok(Credential::Anonymous),
        _ => bail!("needs exactly one of `tokenFile`, `commonName` and `anonymous: true`"),
    }
}
