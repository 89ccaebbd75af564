//! Keeps a watch running for every kind that the cluster serves.
//!
//! Each round looks for the kinds that are not being followed, because they are new, broke or were forbidden, and
//! announces their lists together. From then on each kind has a task of its own, and waits for no other.

use std::{collections::HashMap, panic::resume_unwind, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Health, NOT_INSTALLED, WatchConfig,
    api::{Api, Endpoint},
    connect::connect,
    discovery::Discovery,
    failure::Failure,
    feed::{lapsed, signal},
    follow::{Shared, follow, follow_events, probe},
    kinds,
};
use crate::model::{Kind, Role, What};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// An API server that is starting leaves CRDs out of discovery, so a kind is not taken as removed before this.
const REMOVED_AFTER: Duration = Duration::from_secs(120);

enum KindState {
    Followed,
    Lapsed { why: String, missing_since: Option<Instant> },
}

pub struct Rounds {
    config: WatchConfig,
    api: watch::Sender<Api>,
    shared: Arc<Shared>,
    health: watch::Sender<Health>,
    /// By `Kind::key`. A kind that the engine has not been told of has no entry.
    states: HashMap<u64, KindState>,
}

/// How the following of a kind ended.
struct Ending {
    kind: Kind,
    why: String,
    was_watched: bool,
}

impl Rounds {
    pub fn new(
        config: WatchConfig,
        api: watch::Sender<Api>,
        shared: Arc<Shared>,
        health: watch::Sender<Health>,
    ) -> Self {
        Self { config, api, shared, health, states: HashMap::new() }
    }

    pub async fn run(mut self) {
        let mut tasks = JoinSet::new();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let endpoints = self.find_unfollowed().await;
            let awaited = endpoints.iter().filter(|endpoint| endpoint.kind != kinds::events());
            let listings = awaited.map(|endpoint| signal(What::Listing { kind: endpoint.kind.clone() }));
            self.shared.feed.send(listings.collect()).await;
            for endpoint in endpoints {
                let lapse = match self.states.insert(endpoint.kind.key(), KindState::Followed) {
                    Some(KindState::Lapsed { why, .. }) => Some(why),
                    _ => None,
                };
                tasks.spawn(task(self.api.borrow().clone(), endpoint, lapse, self.shared.clone(), self.health.clone()));
            }

            // The pause doubles until something happens, so that a list that keeps failing is not tried every second.
            let mut next = Instant::now() + pause;
            pause = LONGEST_PAUSE.min(pause * 2);
            loop {
                let is_news = tokio::select! {
                    () = sleep_until(next) => break,
                    () = self.shared.learnt.notified() => true,
                    Some(ended) = tasks.join_next() => {
                        let ending = ended.unwrap_or_else(|error| resume_unwind(error.into_panic()));
                        self.states.insert(ending.kind.key(), KindState::Lapsed { why: ending.why, missing_since: None });
                        ending.was_watched
                    }
                };
                if is_news {
                    pause = SHORTEST_PAUSE;
                    next = next.min(Instant::now() + pause);
                }
            }
        }
    }

    /// The kinds that can be started now. Tells the engine why the others cannot, unless they are just not installed.
    async fn find_unfollowed(&mut self) -> Vec<Endpoint> {
        let mut kinds = self.shared.kinds();
        kinds.retain(|kind| !matches!(self.states.get(&kind.key()), Some(KindState::Followed)));
        let api = self.api.borrow().clone();
        let mut discovery = match Discovery::start(&api).await {
            Ok(discovery) => discovery,
            Err(failure) => {
                for kind in kinds.iter().filter(|kind| matches!(kind.role(), Role::Workload | Role::Pod)) {
                    self.lapse(kind, failure.to_string(), None).await;
                }
                self.reconnect(&api).await;
                return vec![];
            }
        };
        let mut found = vec![];
        for kind in kinds {
            match discovery.find(&kind).await {
                Ok(Some(endpoint)) => found.push(endpoint),
                Ok(None) => self.missing(kind).await,
                Err(failure) => self.lapse(&kind, failure.to_string(), None).await,
            }
        }
        // The others wait for these probes, so they get little time. Events are probed by their own task.
        let probes = found.iter().map(async |endpoint| {
            if !self.states.contains_key(&endpoint.kind.key()) || endpoint.kind == kinds::events() {
                return Ok(());
            }
            timeout(api.patience, probe(&api, endpoint)).await.unwrap_or_else(|_| Err(Failure::silent()))
        });
        let (outcomes, mut endpoints) = (join_all(probes).await, vec![]);
        for (endpoint, outcome) in found.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => endpoints.push(endpoint),
                Err(failure) => self.lapse(&endpoint.kind, failure.to_string(), None).await,
            }
        }
        endpoints
    }

    async fn missing(&mut self, kind: Kind) {
        if kind.role() == Role::Workload {
            return self.lapse(&kind, NOT_INSTALLED.into(), None).await;
        }
        let Some(KindState::Lapsed { missing_since, .. }) = self.states.get(&kind.key()) else { return };
        let since = missing_since.unwrap_or_else(Instant::now);
        if since.elapsed() < REMOVED_AFTER {
            return self.lapse(&kind, Failure::NOT_FOUND.to_string(), Some(since)).await;
        }
        // Its objects went with its CRD, and an empty list ends the blind spot.
        self.states.remove(&kind.key());
        let signals = [What::Listing { kind: kind.clone() }, What::Listed { kind, namespaces: None, watched: false }];
        self.shared.feed.send(signals.map(signal).into()).await;
    }

    async fn lapse(&mut self, kind: &Kind, why: String, missing_since: Option<Instant>) {
        if !matches!(self.states.get(&kind.key()), Some(KindState::Lapsed { why: told, .. }) if *told == why) {
            announce(&self.shared, &self.health, kind, &why).await;
        }
        self.states.insert(kind.key(), KindState::Lapsed { why, missing_since });
    }

    /// Reads the kubeconfig again, since its certificate or token may have been renewed.
    async fn reconnect(&self, old: &Api) {
        // Someone may have switched its current context to another cluster.
        if let Ok(new) = connect(&self.config).await
            && new.server == old.server
        {
            self.api.send_replace(Api { skew: old.skew.clone(), ..new });
        }
    }
}

/// Follows one kind. `lapse` is what the engine was last told about why it cannot be read.
async fn task(
    api: Api,
    endpoint: Endpoint,
    lapse: Option<String>,
    shared: Arc<Shared>,
    health: watch::Sender<Health>,
) -> Ending {
    let (kind, mut was_watched) = (endpoint.kind.clone(), false);
    let listed = || {
        was_watched = true;
        tracing::info!(kind = kind.qualified(), "listed, and watching");
        if kind.role() == Role::Workload {
            health.send_modify(|health| *health = Ok(()));
        }
    };
    let is_events = kind == kinds::events();
    let following = async {
        if !is_events {
            return follow(&api, &endpoint, &shared, listed).await;
        }
        if lapse.is_some() {
            probe(&api, &endpoint).await?;
        }
        follow_events(&api, &endpoint, &shared, listed).await
    };
    let Err(failure) = following.await;
    let why = failure.to_string();
    let is_known = is_events && !was_watched && lapse.as_ref() == Some(&why);
    if !is_known {
        announce(&shared, &health, &kind, &why).await;
    }
    Ending { kind, why, was_watched }
}

/// Any kind that lapses is a blind spot. Without Workloads, the source as a whole is failing.
async fn announce(shared: &Shared, health: &watch::Sender<Health>, kind: &Kind, why: &str) {
    tracing::warn!(kind = kind.qualified(), "cannot watch, and will try again: {why}");
    if kind.role() == Role::Workload {
        health.send_modify(|health| *health = Err(format!("cannot watch {}: {why}", kind.qualified())));
    }
    shared.feed.send(vec![lapsed(kind, why)]).await;
}
