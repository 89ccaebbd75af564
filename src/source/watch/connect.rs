//! Finds the API server and the credentials for it.

use anyhow::anyhow;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{WatchConfig, api::Api, failure::Failure};

pub async fn connect(config: &WatchConfig) -> anyhow::Result<Api> {
    let options = KubeConfigOptions { context: config.context.clone(), ..KubeConfigOptions::default() };
    let loaded = match &config.kubeconfig {
        Some(path) => async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }.await,
        None => Config::from_kubeconfig(&options).await.or_else(|error| {
            // Only where there is no kubeconfig: a broken one must not quietly give way to another cluster.
            let absent = matches!(
                error,
                KubeconfigError::FindPath | KubeconfigError::ReadConfig(..) | KubeconfigError::CurrentContextNotSet
            );
            if absent && config.context.is_none() { Config::incluster().map_err(|_| error) } else { Err(error) }
        }),
    };
    let mut loaded = loaded.map_err(|error| match error {
        // The lines around the fault may hold a token.
        KubeconfigError::Parse(error) => anyhow!("the kubeconfig is not valid: {}", error.without_snippet()),
        KubeconfigError::LoadContext(name) => anyhow!("the kubeconfig has no context {name:?}"),
        error => anyhow!("found no cluster to connect to ({error}): set KUBECONFIG or --kubeconfig, or run in a pod"),
    })?;
    let agent = concat!("kueuewatch/", env!("CARGO_PKG_VERSION"));
    loaded.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));

    let url = &loaded.cluster_url;
    let server = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let server = format!("{server}{}", url.path().trim_end_matches('/'));
    // This may run a credential plugin, and wait for it.
    let client = tokio::task::spawn_blocking(|| Client::try_from(loaded).map_err(Failure::from)).await?;
    Ok(Api::new(client.map_err(|failure| anyhow!("cannot connect to {server}: {failure}"))?, server))
}
