//! The credentials that are configured, and those that a request shows.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, header};
use ring::digest::{SHA256, digest};

use super::{Peer, oidc::Oidc, secrets, watched::Watched};

const FIREHOSE_KEY: &str = "x-amz-firehose-access-key";

/// Tokens are kept and compared as hashes, so that the time a comparison takes says nothing about them.
type Hash = Vec<u8>;

fn hash(token: &str) -> Hash {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

pub(super) enum Credential {
    Tokens(Watched<HashSet<Hash>>),
    CommonName(String),
    /// Any certificate from the client authority.
    Certificate,
    Oidc(Box<Oidc>),
    Anonymous,
}

impl Credential {
    /// Emptying or removing the file revokes its tokens.
    pub fn tokens(path: &Path) -> Result<Self> {
        let file = path.to_owned();
        let read = move || Ok(secrets::read_lines(&file)?.iter().map(|token| hash(token)).collect());
        let watched = Watched::new(vec![path.to_owned()], read).context("tokenFile")?;
        Ok(Self::Tokens(watched.falling_back_to(HashSet::new())))
    }

    pub fn accepts(&self, shown: &Shown) -> bool {
        match self {
            Self::Tokens(known) => shown.tokens.iter().any(|token| known.get().contains(&hash(token))),
            Self::CommonName(name) => shown.peer.name.as_deref() == Some(name),
            Self::Certificate => shown.peer.name.is_some(),
            Self::Oidc(oidc) => shown.tokens.iter().any(|token| oidc.accepts(token)),
            Self::Anonymous => true,
        }
    }

    /// Whether one token or certificate would pass as both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tokens(ours), Self::Tokens(theirs)) => !ours.get().is_disjoint(&theirs.get()),
            (Self::CommonName(ours), Self::CommonName(theirs)) => ours == theirs,
            _ => false,
        }
    }
}

/// What a request offers as proof.
pub(super) struct Shown<'a> {
    peer: &'a Peer,
    tokens: Vec<String>,
}

impl<'a> Shown<'a> {
    pub fn new(peer: &'a Peer, headers: &HeaderMap) -> Self {
        let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let firehose = text(FIREHOSE_KEY).map(str::to_owned);
        let tokens = text(header::AUTHORIZATION.as_str()).and_then(authorization).into_iter().chain(firehose).collect();
        Self { peer, tokens }
    }
}

/// A bearer token, or the password of HTTP Basic with any user name.
fn authorization(value: &str) -> Option<String> {
    let (scheme, rest) = value.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.to_owned())
        }
        _ => None,
    }
}
