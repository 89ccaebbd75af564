//! The API watch.

use std::path::PathBuf;

use tokio::sync::{mpsc, watch};

use crate::{
    engine::ReadRequest,
    model::{Observation, OwnerTable},
};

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

/// Lists every kind once. Blocks, and must not be called from a runtime's thread.
pub fn list_once(_config: &WatchConfig, _owners: &OwnerTable) -> anyhow::Result<Vec<Observation>> {
    anyhow::bail!("not built yet")
}

pub struct Watch;

impl Watch {
    pub async fn connect(_config: &WatchConfig, _owners: &OwnerTable) -> anyhow::Result<Self> {
        anyhow::bail!("not built yet")
    }

    pub fn health(&self) -> watch::Receiver<Result<(), String>> {
        watch::channel(Ok(())).1
    }

    pub async fn run(self, _out: mpsc::Sender<Vec<Observation>>, _reads: mpsc::Receiver<ReadRequest>) {}
}
