//! Verifies the OpenID Connect tokens that Pub/Sub push signs: RS256, against a configured JSON Web Key Set.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tracing::{debug, warn};
use url::Url;

use super::{config::OidcConfig, outbound, secrets, watched::Watched};
use crate::model::Time;

const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: f64 = 60.0;
const KEYS_FRESH: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key, so that causes a fetch no more often than this.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(30);

struct Key {
    id: Option<String>,
    public: RsaPublicKeyComponents<Vec<u8>>,
}

/// Takes the RSA signing keys, and passes over the rest.
fn parse_keys(text: &str) -> Result<Vec<Key>> {
    let set: Value = serde_json::from_str(text).context("the key set is not JSON")?;
    let usable = |key: &&Value| key["kty"] == "RSA" && key["use"] != "enc";
    let parse = |key: &Value| {
        let number = |name: &str| {
            let bytes = decode(key[name].as_str()?)?;
            Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect())
        };
        let public = RsaPublicKeyComponents { n: number("n")?, e: number("e")? };
        Some(Key { id: key["kid"].as_str().map(str::to_owned), public })
    };
    let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter(usable).filter_map(parse).collect();
    ensure!(!keys.is_empty(), "the key set has no RSA key under `keys`");
    Ok(keys)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn decode_json<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&decode(part)?).ok()
}

/// A key set that is fetched in the background. No request waits for it: Pub/Sub repeats a refused push.
struct Remote {
    url: Url,
    client: reqwest::Client,
    /// The keys, and when a fetch last began.
    state: Mutex<(Arc<Vec<Key>>, Option<Instant>)>,
}

impl Remote {
    fn keys(self: &Arc<Self>, wanted: Option<&str>) -> Arc<Vec<Key>> {
        let (keys, asked_at) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let known = keys.iter().any(|key| wanted.is_none() || key.id.as_deref() == wanted);
        let due = asked_at.is_none_or(|at| at.elapsed() >= if known { KEYS_FRESH } else { FETCH_AT_MOST_EVERY });
        if due && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            *asked_at = Some(Instant::now());
            let remote = self.clone();
            runtime.spawn(async move {
                match remote.fetch().await {
                    Ok(keys) => remote.state.lock().unwrap_or_else(PoisonError::into_inner).0 = Arc::new(keys),
                    Err(error) => warn!("cannot fetch the OIDC key set: {error:#}"),
                }
            });
        }
        keys.clone()
    }

    async fn fetch(&self) -> Result<Vec<Key>> {
        let text = async { self.client.get(self.url.clone()).send().await?.error_for_status()?.text().await };
        parse_keys(&text.await.map_err(reqwest::Error::without_url)?)
    }
}

enum KeySet {
    File(Watched<Vec<Key>>),
    Remote(Arc<Remote>),
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    /// One or a list.
    aud: Value,
    exp: f64,
    nbf: Option<f64>,
    email: String,
    email_verified: bool,
}

pub(super) struct Oidc {
    config: OidcConfig,
    keys: KeySet,
}

impl Oidc {
    pub fn new(config: &OidcConfig) -> Result<Self> {
        ensure!(!config.audience.is_empty() && !config.email.is_empty(), "`audience` and `email` must not be empty");
        let keys = match (config.key_set_file.clone(), config.key_set_url.clone()) {
            (Some(path), None) => KeySet::File(Watched::new(vec![path.clone()], move || {
                parse_keys(&secrets::read_text(&path)?).with_context(|| path.display().to_string())
            })?),
            (None, Some(url)) => {
                let safe = url.scheme() == "https" || url.scheme() == "http" && outbound::is_loopback(&url);
                ensure!(safe, "`keySetUrl` must start with https://");
                let remote = Arc::new(Remote { client: outbound::client(&url, None)?, url, state: Mutex::default() });
                remote.keys(None);
                KeySet::Remote(remote)
            }
            _ => bail!("needs either `keySetUrl` or `keySetFile`"),
        };
        Ok(Self { config: config.clone(), keys })
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.verify(token, Time::wall()).inspect_err(|reason| debug!("not an accepted OIDC token: {reason}")).is_ok()
    }

    fn verify(&self, token: &str, now: Time) -> Result<(), &'static str> {
        const MALFORMED: &str = "it is malformed, or lacks a claim";
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        let header: Header = decode_json(header).ok_or(MALFORMED)?;
        let claims: Claims = decode_json(claims).ok_or(MALFORMED)?;
        let signature = decode(signature).ok_or(MALFORMED)?;
        let (config, now) = (&self.config, now.micros() as f64 / 1e6);
        let audiences = claims.aud.as_array().map_or(std::slice::from_ref(&claims.aud), Vec::as_slice);
        let issued = config.issuer.as_ref().map_or(GOOGLE.contains(&&*claims.iss), |issuer| *issuer == claims.iss);
        let checks = [
            (header.alg == "RS256", "it is not signed with RS256"),
            (issued, "it has another issuer"),
            (audiences.iter().any(|audience| *audience == config.audience), "it has another audience"),
            (
                claims.email == config.email && claims.email_verified,
                "it has another e-mail address, or an unverified one",
            ),
            (now < claims.exp + LEEWAY_SECONDS, "it has expired"),
            (claims.nbf.is_none_or(|start| now >= start - LEEWAY_SECONDS), "it is not valid yet"),
        ];
        if let Some((_, reason)) = checks.into_iter().find(|(holds, _)| !holds) {
            return Err(reason);
        }
        let keys = match &self.keys {
            KeySet::File(file) => file.get(),
            KeySet::Remote(remote) => remote.keys(header.kid.as_deref()),
        };
        let mut candidates = keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid);
        let genuine =
            candidates.any(|key| key.public.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).is_ok());
        genuine.then_some(()).ok_or("no key of the key set signed it")
    }
}
