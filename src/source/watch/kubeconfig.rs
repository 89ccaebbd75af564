//! Finds the API server and the credentials for it, in whatever kubeconfig kubectl would accept.

use std::{
    env,
    fs::File,
    io::Read,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use encoding_rs_io::DecodeReaderBytes;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::WatchConfig;

pub async fn load(config: &WatchConfig) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: config.context.clone(), ..KubeConfigOptions::default() };
    let from_file = async {
        let file = read(config)?;
        let names_proxy = file.clusters.iter().filter_map(|named| named.cluster.as_ref()?.proxy_url.as_ref());
        let own_proxies: Vec<http::Uri> = names_proxy.filter_map(|url| url.parse().ok()).collect();
        let mut loaded = Config::from_custom_kubeconfig(file, &options).await?;
        // kubectl never takes the environment's proxy for a server on this machine, such as kind's.
        let is_local = loaded.cluster_url.host().is_some_and(is_loopback);
        loaded.proxy_url.take_if(|proxy| is_local && !own_proxies.contains(proxy));
        Ok(loaded)
    };
    let loaded = from_file.await.or_else(|error| {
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

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn read(config: &WatchConfig) -> Result<Kubeconfig, KubeconfigError> {
    // kubectl passes over the files in `KUBECONFIG` that do not exist.
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = match &config.kubeconfig {
        Some(path) => vec![path.clone()],
        None => env::split_paths(&listed).filter(|path| path.exists()).collect(),
    };
    if paths.is_empty() {
        let own = env::home_dir().filter(|_| listed.is_empty()).map(|home| home.join(".kube/config"));
        paths.push(own.ok_or(KubeconfigError::FindPath)?);
    }
    paths.iter().try_fold(Kubeconfig::default(), |all, path| all.merge(as_kubectl_reads_it(read_file(path)?)))
}

/// kubectl takes a null for an absent value, and asks for nothing of an entry that is not used. kube's types do.
fn read_file(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| DecodeReaderBytes::new(file).read_to_string(&mut text));
    read.map_err(|error| KubeconfigError::ReadConfig(error, path.into()))?;
    let folder = std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default();
    match serde_saphyr::from_str::<Value>(&text) {
        Ok(mut document @ Value::Object(_)) => {
            complete(&mut document, &folder);
            Kubeconfig::from_yaml(&document.to_string())
        }
        // It is empty, or kube says what is wrong with it.
        _ => Kubeconfig::from_yaml(&text),
    }
}

/// Drops nulls, adds the fields that kube insists on, and makes paths absolute.
fn complete(value: &mut Value, folder: &Path) {
    let fields = match value {
        Value::Array(items) => return items.iter_mut().for_each(|item| complete(item, folder)),
        Value::Object(fields) => fields,
        _ => return,
    };
    fields.retain(|_, value| !value.is_null());
    for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "extensions") {
        complete(value, folder);
        match (key.as_str(), value) {
            ("context", Value::Object(context)) => _ = context.entry("cluster").or_insert(json!("")),
            ("auth-provider", Value::Object(provider)) => _ = provider.entry("config").or_insert(json!({})),
            ("command", Value::String(command)) if !command.contains('/') => {}
            (
                "command" | "certificate-authority" | "client-certificate" | "client-key" | "tokenFile",
                Value::String(path),
            ) => {
                *path = folder.join(&path).display().to_string();
            }
            _ => {}
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_are_not_used_may_lack_anything_and_paths_are_relative_to_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let text = "
            contexts: [{name: bare, context: {namespace: a}}]
            users:
            - {name: old, user: {auth-provider: {name: gcp, config: null}}}
            - {name: own, user: {tokenFile: token, client-key: ''}}";
        std::fs::write(folder.path().join("config"), text).unwrap();
        let file = as_kubectl_reads_it(read_file(&folder.path().join("config")).unwrap());
        let user = file.auth_infos[1].auth_info.clone().unwrap();
        assert_eq!((user.token_file.map(PathBuf::from), user.client_key), (Some(folder.path().join("token")), None));
    }
}
