//! Verifies the OpenID Connect tokens that Pub/Sub push signs: RS256, against a configured JSON Web Key Set.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonwebtoken::{
    Algorithm, DecodingKey, Validation,
    jwk::{AlgorithmParameters, Jwk, PublicKeyUse},
};
use serde::Deserialize;
use tracing::{debug, warn};
use url::Url;

use super::{config::OidcConfig, outbound, rs256, secrets, watched::Watched};

const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: u64 = 60;
const KEYS_FRESH: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key, so that causes a fetch no more often than this.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(30);

struct Key {
    id: Option<String>,
    public: DecodingKey,
}

/// Takes the RSA signing keys, and passes over the rest.
fn parse_keys(text: &str) -> Result<Vec<Key>> {
    let set: serde_json::Value = serde_json::from_str(text).context("the key set is not JSON")?;
    let parse = |key: &serde_json::Value| {
        let key = Jwk::deserialize(key).ok()?;
        let signs = key.common.public_key_use != Some(PublicKeyUse::Encryption);
        let is_rsa = matches!(key.algorithm, AlgorithmParameters::RSA(_));
        let public = DecodingKey::from_jwk(&key).ok().filter(|_| signs && is_rsa)?;
        Some(Key { id: key.common.key_id, public })
    };
    let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter_map(parse).collect();
    ensure!(!keys.is_empty(), "the key set has no RSA key under `keys`");
    Ok(keys)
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

/// The claims that `Validation` does not check.
#[derive(Deserialize)]
struct Claims {
    email: String,
    email_verified: bool,
}

pub(super) struct Oidc {
    email: String,
    validation: Validation,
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
        rs256::install();
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.set_issuer(&config.issuer.as_deref().map_or(GOOGLE.to_vec(), |issuer| vec![issuer]));
        validation.set_audience(&[&config.audience]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
        Ok(Self { email: config.email.clone(), validation, keys })
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.verify(token).inspect_err(|reason| debug!("not an accepted OIDC token: {reason}")).is_ok()
    }

    fn verify(&self, token: &str) -> Result<()> {
        let key_id = jsonwebtoken::decode_header(token).map_err(describe)?.kid;
        let keys = match &self.keys {
            KeySet::File(file) => file.get(),
            KeySet::Remote(remote) => remote.keys(key_id.as_deref()),
        };
        let mut outcome = Err(anyhow!("the key set has no key with its ID"));
        for key in keys.iter().filter(|key| key_id.is_none() || key.id == key_id) {
            outcome = outcome.or_else(|_| jsonwebtoken::decode(token, &key.public, &self.validation).map_err(describe));
        }
        let Claims { email, email_verified } = outcome?.claims;
        ensure!(email == self.email && email_verified, "it has another e-mail address, or an unverified one");
        Ok(())
    }
}

/// A JSON error can quote a part of the token, which must stay out of the log.
fn describe(error: jsonwebtoken::errors::Error) -> anyhow::Error {
    match error.kind() {
        jsonwebtoken::errors::ErrorKind::Json(_) => anyhow!("it is malformed, or lacks a claim"),
        _ => error.into(),
    }
}
