//! Lists one kind and then watches it, for as long as that works.
//!
//! kube-runtime's `watcher` is not used, because it hides what the engine must know before it trusts an absence. It
//! reports a list as done before the watch is open, and says nothing of bookmarks or of reconnecting, so a quiet watch
//! looks like a dead one. It also gives an added object as a changed one, and needs each parsed into a tree first.

use std::{
    convert::Infallible,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::{
    api::{Api, Endpoint, Lines, escape},
    failure::Failure,
    feed::{Feed, signal},
    kinds::{self, KnownKinds},
    list::{Header, Pages, observe},
};
use crate::{
    decode::Decoder,
    model::{Kind, Observation, Origin, Verb, What},
};

/// A watch that breaks more often than this without delivering anything is given up.
const RESUMES: u32 = 3;

/// A watch of Events that lasts this long before it expires has worked.
const ROUTINE_LIFE: Duration = Duration::from_secs(5);

/// What the watches of all kinds share.
pub struct Shared {
    pub feed: Feed,
    pub decoder: Decoder,
    /// Notified when `kinds` grows.
    pub learnt: Notify,
    known: Mutex<KnownKinds>,
    /// How many kinds other than Events are watched, and how many of those are between two connections.
    relied_on: AtomicUsize,
    interrupted: AtomicUsize,
}

impl Shared {
    pub fn new(feed: Feed, decoder: Decoder, known: KnownKinds) -> Self {
        let (learnt, relied_on, interrupted) = Default::default();
        Self { feed, decoder, learnt, known: Mutex::new(known), relied_on, interrupted }
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner).all().to_vec()
    }

    /// Whether every watch that has not lapsed is connected.
    pub fn is_current(&self) -> bool {
        self.relied_on.load(Relaxed) > 0 && self.interrupted.load(Relaxed) == 0
    }

    async fn deliver(&self, observations: Vec<Observation>) {
        if self.known.lock().unwrap_or_else(PoisonError::into_inner).learn(&observations) {
            self.learnt.notify_one();
        }
        self.feed.send(observations).await;
    }
}

/// Adds one to a count while it lives.
struct CountGuard<'a>(&'a AtomicUsize);

impl<'a> CountGuard<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Status {
    code: u16,
}

/// Tries cheaply whether a kind may be listed and watched, so that one that stays forbidden is not listed over and over.
pub async fn probe(api: &Api, endpoint: &Endpoint) -> Result<(), Failure> {
    let list: Header = serde_json::from_slice(
        &api.get(&format!("{}?limit=1{}", endpoint.collection(None), endpoint.selector())).await?,
    )?;
    open(api, endpoint, &list.metadata.resource_version).await.map(drop)
}

async fn open(api: &Api, endpoint: &Endpoint, version: &str) -> Result<Lines, Failure> {
    api.watch(endpoint, &format!("resourceVersion={}", escape(version))).await
}

/// The caller has sent `Listing`, and sends `Lapsed` when this returns. `listed` is called once the kind is watched.
pub async fn follow(
    api: &Api,
    endpoint: &Endpoint,
    shared: &Shared,
    listed: impl FnOnce(),
) -> Result<Infallible, Failure> {
    let (lines, version) = list_and_open(api, endpoint, shared).await?;
    shared.feed.send(vec![signal(What::Listed { kind: endpoint.kind.clone(), namespaces: None, watched: true })]).await;
    let _relied_on = CountGuard::new(&shared.relied_on);
    listed();
    keep_watching(api, endpoint, shared, lines, version).await
}

/// Like `follow`, for Events. Nothing is concluded from their absence, so the engine never waits for their list, and
/// the caller sends no `Listing`.
///
/// The API server sends no bookmarks for Events. On a quiet cluster their watch therefore expires whenever etcd is
/// compacted, and a new list makes up for that, since it has every Event of the last hour.
pub async fn follow_events(
    api: &Api,
    endpoint: &Endpoint,
    shared: &Shared,
    listed: impl FnOnce(),
) -> Result<Infallible, Failure> {
    let (mut lines, mut version) = list_and_open(api, endpoint, shared).await?;
    let kind = endpoint.kind.clone();
    let signals = [What::Listing { kind: kind.clone() }, What::Listed { kind, namespaces: None, watched: true }];
    shared.feed.send(signals.map(signal).into()).await;
    listed();

    let mut short_lives = 0;
    loop {
        let start = tokio::time::Instant::now();
        let Err(failure) = keep_watching(api, endpoint, shared, lines, version).await;
        short_lives = if start.elapsed() < ROUTINE_LIFE { short_lives + 1 } else { 0 };
        if failure != Failure::EXPIRED || short_lives > RESUMES {
            return Err(failure);
        }
        tracing::debug!("the watch of Events has expired; listing them again");
        (lines, version) = list_and_open(api, endpoint, shared).await?;
    }
}

/// Passes on a whole list. Gives the watch that continues it, and the version at which that starts.
async fn list_and_open(api: &Api, endpoint: &Endpoint, shared: &Shared) -> Result<(Lines, String), Failure> {
    let mut pages = Pages::new(api, &shared.decoder, endpoint, None);
    while let Some(page) = pages.next().await? {
        shared.deliver(page).await;
    }
    Ok((open(api, endpoint, &pages.version).await?, pages.version))
}

/// Passes on changes, and opens the watch again each time that it ends, until that fails.
async fn keep_watching(
    api: &Api,
    endpoint: &Endpoint,
    shared: &Shared,
    mut lines: Lines,
    mut version: String,
) -> Result<Infallible, Failure> {
    let mut breaks = 0;
    loop {
        let (before, start) = (version.clone(), tokio::time::Instant::now());
        let ending = relay(&mut lines, &endpoint.kind, shared, &mut version).await;
        let _interrupted = (endpoint.kind != kinds::events()).then(|| CountGuard::new(&shared.interrupted));
        let worked = version != before || ending.is_ok() && start.elapsed() >= Duration::from_secs(1);
        breaks = if worked { 0 } else { breaks + 1 };
        match ending {
            Err(Failure::EXPIRED) => return Err(Failure::EXPIRED),
            Err(failure) if breaks > RESUMES => return Err(failure),
            Ok(()) if breaks > RESUMES => return Err(Failure::Other("the watch is closed as soon as it opens".into())),
            // Resuming loses no change, as a new list would. It also gets past a server whose cache is a little behind.
            _ => tokio::time::sleep(Duration::from_millis(200) * breaks).await,
        }
        lines = open(api, endpoint, &version).await?;
    }
}

/// Passes on one connection's changes, and keeps `version` at the last of them.
async fn relay(lines: &mut Lines, kind: &Kind, shared: &Shared, version: &mut String) -> Result<(), Failure> {
    while let Some(chunk) = lines.next().await? {
        let mut observations = vec![];
        let decoded = decode(&chunk, kind, &shared.decoder, version, &mut observations);
        shared.deliver(observations).await;
        decoded?;
    }
    Ok(())
}

fn decode(
    chunk: &[u8],
    kind: &Kind,
    decoder: &Decoder,
    version: &mut String,
    observations: &mut Vec<Observation>,
) -> Result<(), Failure> {
    for event in serde_json::Deserializer::from_slice(chunk).into_iter::<WatchEvent>() {
        let event = event?;
        let json = event.object.get().as_bytes();
        let verb = match event.r#type {
            "ADDED" => Some(Verb::Create),
            "MODIFIED" => Some(Verb::Update),
            // An Event that expires says nothing new.
            "DELETED" => (*kind != kinds::events()).then_some(Verb::Remove),
            "ERROR" => return Err(Failure::Status(serde_json::from_slice::<Status>(json)?.code)),
            _ => None,
        };
        let header: Header = serde_json::from_slice(json)?;
        observations.extend(verb.and_then(|verb| observe(decoder, kind, json, verb, Origin::Watch)));
        if !header.metadata.resource_version.is_empty() {
            *version = header.metadata.resource_version;
        }
    }
    Ok(())
}
