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
use crate::model::Reach;

pub(super) struct Policy {
    pub tls: Option<Tls>,
    /// Each with the pattern of the clusters that it may write to.
    writers: Vec<(Credential, String)>,
    /// Each with the patterns of the only namespaces that it may see.
    readers: Vec<(Credential, Option<Vec<String>>)>,
}

impl Policy {
    pub fn new(config: &AccessConfig, args: &AccessArgs, listen: SocketAddr) -> Result<Self> {
        let config = args.applied_to(config);
        let tls = Tls::new(&config.tls).context("access.tls")?;
        let mut writers = each(&config.writers, "access.writers", writer)?;
        let readers = each(&config.readers, "access.readers", reader)?;
        let mut all = writers.iter().map(|(credential, _)| credential).chain(readers.iter().map(|(reader, _)| reader));
        match (all.any(|credential| matches!(credential, Credential::CommonName(_))), &config.tls.client_ca_file) {
            (true, None) => bail!("access: `commonName` needs `tls.clientCaFile`, the authority that signs clients"),
            (false, Some(_)) => writers.push((Credential::Certificate, args.cluster().to_owned())),
            _ => {}
        }
        let shared = writers.iter().any(|(writer, _)| readers.iter().any(|(reader, _)| writer.overlaps(reader)));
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
                .any(|(reader, _)| matches!(reader, Credential::Anonymous))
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

    /// A request that shows several readers' credentials sees what any of them may.
    pub fn reader(&self, shown: &Shown) -> Result<Reach, Denied> {
        let accepted = self.readers.iter().filter(|(credential, _)| credential.accepts(shown));
        let limits: Option<Vec<_>> = accepted.map(|(_, namespaces)| namespaces.as_ref()).collect();
        match limits {
            Some(limits) if !limits.is_empty() => Ok(Reach::only(limits.into_iter().flatten().map(String::as_str))),
            Some(_) if !self.is_open() => Err(Denied::NoReader),
            Some(_) | None => Ok(Reach::default()),
        }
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

fn reader(config: &ReaderConfig) -> Result<(Credential, Option<Vec<String>>)> {
    let names_some = |names: &Vec<String>| !names.is_empty() && names.iter().all(|name| !name.is_empty());
    ensure!(config.namespaces.as_ref().is_none_or(names_some), "`namespaces` must name at least one namespace");
    let credential = match (&config.token_file, &config.common_name, config.anonymous) {
        (Some(path), None, false) => Credential::tokens(path)?,
        (None, Some(name), false) if !name.is_empty() => Credential::CommonName(name.clone()),
        (None, None, true) => Credential::Anonymous,
        _ => bail!("needs exactly one of `tokenFile`, `commonName` and `anonymous: true`"),
    };
    Ok((credential, config.namespaces.clone()))
}
