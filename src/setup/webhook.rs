//! The kubeconfig that tells an API server where to post its audit stream.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};
use url::{Host, Url};

#[derive(Debug, clap::Args)]
pub struct Webhook {
    /// The address of `serve` or `forward`, as the API server reaches it
    #[arg(long, default_value = "http://127.0.0.1:9797")]
    url: String,
    /// The name to file the records under [default: the receiver's own]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The CA certificate that signed the receiver's. Like the other files, a path that the API server can read
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The API server's client certificate
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// A file that holds the API server's bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Webhook {
    /// The address to post to.
    pub fn endpoint(&self) -> anyhow::Result<Url> {
        let expected = "--url must be like https://HOST:PORT or http://HOST:PORT";
        let mut url = Url::parse(&self.url).context(expected)?;
        ensure!(matches!(url.scheme(), "http" | "https"), expected);
        ensure!(url.username().is_empty() && url.password().is_none(), "--url holds credentials: use --token-file");
        ensure!(url.query().is_none() && url.fragment().is_none(), "--url has a query, which the API server drops");
        ensure!(
            url.scheme() == "https" || self.ca_file.is_none() && self.cert_file.is_none() && self.token_file.is_none(),
            "certificates and tokens need an https URL: over http, the API server silently leaves them out"
        );

        let mut path = url.path().trim_end_matches('/').to_owned();
        let names_cluster = path.rsplit('/').nth(1) == Some("audit");
        if !names_cluster && !path.ends_with("/audit") {
            path += "/audit";
        }
        if let Some(cluster) = &self.cluster {
            ensure!(!names_cluster, "--url names a cluster already: leave out --cluster");
            crate::config::check_cluster_name(cluster).context("--cluster")?;
            path = format!("{path}/{cluster}");
        }
        url.set_path(&path);
        Ok(url)
    }

    pub fn kubeconfig(&self) -> anyhow::Result<String> {
        let mut cluster = files(&[("certificate-authority", &self.ca_file)]);
        cluster.insert("server".into(), self.endpoint()?.as_str().into());
        let user = files(&[
            ("client-certificate", &self.cert_file),
            ("client-key", &self.key_file),
            ("tokenFile", &self.token_file),
        ]);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "kueuewatch", "cluster": cluster}],
            "users": [{"name": "kube-apiserver", "user": user}],
            "contexts": [{"name": "audit", "context": {"cluster": "kueuewatch", "user": "kube-apiserver"}}],
            "current-context": "audit",
        });
        let flags = "\
# Start kube-apiserver with:
#   --audit-policy-file=<the output of `kueuewatch setup audit-policy`>
#   --audit-webhook-config-file=<this file>
#   --audit-webhook-batch-max-wait=5s
";
        Ok(flags.to_owned() + &serde_saphyr::to_string(&config)?)
    }
}

fn files(entries: &[(&str, &Option<PathBuf>)]) -> Map<String, Value> {
    entries.iter().filter_map(|(key, path)| Some(((*key).into(), path.as_ref()?.to_string_lossy().into()))).collect()
}

/// Whether records would cross a network unencrypted.
pub fn is_exposed(url: &Url) -> bool {
    let local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    url.scheme() == "http" && !local
}
