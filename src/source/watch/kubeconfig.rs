//! Finds the API server and the credentials for it, in whatever kubeconfig kubectl would accept.

use std::{env, path::PathBuf};

use anyhow::anyhow;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;

use super::WatchConfig;

pub async fn load(config: &WatchConfig) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: config.context.clone(), ..KubeConfigOptions::default() };
    let loaded = async { Config::from_custom_kubeconfig(read(config)?, &options).await }.await.or_else(|error| {
        // The pod's service account is used only where there is no kubeconfig. A broken one must not quietly give way
        // to another cluster.
        let is_absent = matches!(
            error,
            KubeconfigError::FindPath | KubeconfigError::ReadConfig(..) | KubeconfigError::CurrentContextNotSet
        );
        let was_named = config.kubeconfig.is_some() || config.context.is_some();
        if is_absent && !was_named { Config::incluster().map_err(|_| error) } else { Err(error) }
    });
    loaded.map_err(|error| match error {
        // The lines around the fault may hold a token.
        KubeconfigError::Parse(error) => anyhow!("the kubeconfig is not valid: {}", error.without_snippet()),
        KubeconfigError::LoadContext(name) => anyhow!("the kubeconfig has no context {name:?}"),
        KubeconfigError::CurrentContextNotSet if config.kubeconfig.is_some() => {
            anyhow!("the kubeconfig has no current-context: name one with --context")
        }
        error => anyhow!("found no cluster to connect to ({error}): set KUBECONFIG or --kubeconfig, or run in a pod"),
    })
}

fn read(config: &WatchConfig) -> Result<Kubeconfig, KubeconfigError> {
    // kubectl passes over the files in `KUBECONFIG` that do not exist.
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let paths: Vec<PathBuf> = match &config.kubeconfig {
        Some(path) => vec![path.clone()],
        None => env::split_paths(&listed).filter(|path| path.exists()).collect(),
    };
    if paths.is_empty() {
        return Kubeconfig::read().map(as_kubectl_reads_it);
    }
    paths
        .iter()
        .try_fold(Kubeconfig::default(), |all, path| all.merge(as_kubectl_reads_it(Kubeconfig::read_from(path)?)))
}

/// To kubectl an empty value is an absent one, base64 may be broken into lines, and a server without a scheme is HTTP.
fn as_kubectl_reads_it(mut file: Kubeconfig) -> Kubeconfig {
    drop_empty([&mut file.current_context, &mut file.kind, &mut file.api_version]);
    for context in file.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        drop_empty([&mut context.namespace]);
    }
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority_data = cluster.certificate_authority_data.as_deref().and_then(joined);
        drop_empty([&mut cluster.tls_server_name]);
        drop_empty_paths([&mut cluster.certificate_authority]);
        if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
            *server = format!("http://{server}");
        }
    }
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        user.client_certificate_data = user.client_certificate_data.as_deref().and_then(joined);
        user.client_key_data = user.client_key_data.take().and_then(|key| joined(key.expose_secret())).map(Into::into);
        user.token.take_if(|token| token.expose_secret().is_empty());
        drop_empty([&mut user.username, &mut user.impersonate]);
        drop_empty_paths([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
    }
    file
}

fn drop_empty<const N: usize>(values: [&mut Option<String>; N]) {
    values.into_iter().for_each(|value| _ = value.take_if(|text| text.is_empty()));
}

/// Reading the file has joined each relative path to the file's folder, so an empty one now ends in a slash.
fn drop_empty_paths<const N: usize>(paths: [&mut Option<String>; N]) {
    paths.into_iter().for_each(|path| _ = path.take_if(|path| path.is_empty() || path.ends_with('/')));
}

fn joined(base64: &str) -> Option<String> {
    Some(base64.replace(['\r', '\n'], "")).filter(|text| !text.is_empty())
}
