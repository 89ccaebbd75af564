//! Reads objects from the API server: once for `analyze --live`, or for good with `serve --watch`.
//!
//! It only ever sends GET, and keeps no object: each is decoded to an observation as it arrives. The engine is told
//! when a kind is being listed, when it is watched and when it has lapsed, so that it never takes unseen for absent.

mod api;
mod connect;
mod discovery;
mod failure;
mod feed;
mod follow;
pub mod kinds;
mod kubeconfig;
mod list;
mod once;
mod rounds;
mod skew;
#[cfg(test)]
mod tests;
mod tls;
mod verify;

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};

use self::{api::Api, feed::Feed, follow::Shared, kinds::KnownKinds, rounds::Rounds};
use crate::{
    decode::{Decoder, Limits},
    engine::ReadRequest,
    model::{Observation, OwnerTable, Sym, What},
};

const NOT_INSTALLED: &str = "Kueue's CRDs are not installed";

/// Why Workloads are not being watched, if they are not.
pub type Health = Result<(), String>;

/// The configuration's `watch` section.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WatchConfig {
    /// The same as `serve --watch`.
    pub enabled: bool,
    /// Without it: `KUBECONFIG`, `~/.kube/config`, or the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

// The flags that choose an API server.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME", env = "KUEUEWATCH_CONTEXT")]
    context: Option<String>,
}

impl ClusterArgs {
    pub fn apply(&self, config: &mut WatchConfig) {
        config.kubeconfig = self.kubeconfig.clone().or(config.kubeconfig.take());
        config.context = self.context.clone().or(config.context.take());
    }
}

/// Lists every kind once. For someone who may not list across namespaces, it lists `namespace`, or else the context's.
/// It also gives the context's namespace, if that names one. Blocks, and must not be called from a runtime's thread.
pub fn list_once(
    config: &WatchConfig,
    owners: &OwnerTable,
    namespace: Option<&str>,
) -> anyhow::Result<(Vec<Observation>, Option<Sym>)> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let Watch { api, decoder, known, .. } = Watch::connect(config, owners).await?;
        let listed = once::list_all(&api, &decoder, known, namespace.unwrap_or(api.namespace())).await?;
        Ok((listed, (api.namespace() != "default").then(|| api.namespace().into())))
    })
}

pub struct Watch {
    config: WatchConfig,
    api: Api,
    decoder: Decoder,
    known: KnownKinds,
    health: watch::Sender<Health>,
}

impl Watch {
    /// Fails only if there is no usable kubeconfig. The API server need not be up.
    pub async fn connect(config: &WatchConfig, owners: &OwnerTable) -> anyhow::Result<Self> {
        Ok(Self::new(config, connect::connect(config).await?, owners))
    }

    fn new(config: &WatchConfig, api: Api, owners: &OwnerTable) -> Self {
        let decoder = Decoder::new(owners.clone(), Limits::default());
        Self {
            config: config.clone(),
            api,
            decoder,
            known: KnownKinds::new(owners),
            health: watch::Sender::new(Ok(())),
        }
    }

    /// The server's name, and what is known of its clock.
    pub fn clock(&self) -> (Sym, skew::Skew) {
        (self.api.server.as_str().into(), self.api.skew.clone())
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Runs until `out` is closed or the future is dropped.
    pub async fn run(self, out: mpsc::Sender<Vec<Observation>>, reads: mpsc::Receiver<ReadRequest>) {
        tracing::info!(server = self.api.server, "watching the API server");
        let shared = Arc::new(Shared::new(Feed::new(out), self.decoder, self.known));
        let (api, current_api) = watch::channel(self.api);
        let rounds = Rounds::new(self.config, api, shared.clone(), self.health).run();
        let ticks = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if shared.is_current() {
                    shared.feed.send(vec![feed::signal(What::WatchTick)]).await;
                }
            }
        };
        tokio::select! {
            () = shared.feed.closed() => {}
            _ = async { tokio::join!(rounds, ticks, verify::answer(reads, current_api, &shared)) } => {}
        }
    }
}
