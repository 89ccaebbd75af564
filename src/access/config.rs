//! The configuration's `access` section and the flags that override it.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessConfig {
    pub(super) allow_insecure: bool,
    pub(super) tls: TlsConfig,
    pub(super) writers: Vec<WriterConfig>,
    pub(super) readers: Vec<ReaderConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct TlsConfig {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub client_ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WriterConfig {
    pub cluster: String,
    pub token_file: Option<PathBuf>,
    pub common_name: Option<String>,
    pub oidc: Option<OidcConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ReaderConfig {
    pub token_file: Option<PathBuf>,
    pub common_name: Option<String>,
    pub anonymous: bool,
    /// Patterns of the only namespaces that it may see.
    #[serde(deserialize_with = "given")]
    pub namespaces: Option<Vec<String>>,
}

/// A list whose lines are all commented out is null, and that must not lift the limit.
fn given<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Option::deserialize(deserializer).map(|names| Some(names.unwrap_or_default()))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct OidcConfig {
    pub audience: String,
    pub email: String,
    pub issuer: Option<String>,
    pub key_set_file: Option<PathBuf>,
    pub key_set_url: Option<url::Url>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AccessArgs {
    /// Serve HTTPS with this certificate chain (PEM), reloaded when it changes
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TLS_CERT_FILE", help_heading = "Access")]
    tls_cert_file: Option<PathBuf>,

    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TLS_KEY_FILE", help_heading = "Access")]
    tls_key_file: Option<PathBuf>,

    /// Accept client certificates from this authority. Unless the configuration names any by `commonName`, all of them
    /// may write to the default cluster
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CLIENT_CA_FILE", help_heading = "Access")]
    client_ca_file: Option<PathBuf>,

    /// Bearer tokens, one on each line, that may write to the default cluster
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_WRITE_TOKEN_FILE", help_heading = "Access")]
    write_token_file: Option<PathBuf>,

    /// Bearer tokens, one on each line, that may read the API and the metrics
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_READ_TOKEN_FILE", help_heading = "Access")]
    read_token_file: Option<PathBuf>,

    /// Listen beyond loopback without TLS or without credentials
    #[arg(long, env = "KUEUEWATCH_ALLOW_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(help_heading = "Access")]
    allow_insecure: bool,

    #[arg(skip)]
    cluster: Option<String>,
}

impl AccessArgs {
    /// Names the cluster that records go to when they name none, which is the one that the flags' writers get.
    pub fn for_cluster(&self, cluster: &str) -> Self {
        Self { cluster: Some(cluster.to_owned()), ..self.clone() }
    }

    pub(super) fn cluster(&self) -> &str {
        self.cluster.as_deref().unwrap_or("default")
    }

    pub(super) fn applied_to(&self, config: &AccessConfig) -> AccessConfig {
        let (args, mut config) = (self.clone(), config.clone());
        config.allow_insecure |= args.allow_insecure;
        config.tls.cert_file = args.tls_cert_file.or(config.tls.cert_file);
        config.tls.key_file = args.tls_key_file.or(config.tls.key_file);
        config.tls.client_ca_file = args.client_ca_file.or(config.tls.client_ca_file);
        if let token_file @ Some(_) = args.write_token_file {
            config.writers.push(WriterConfig { cluster: self.cluster().into(), token_file, ..WriterConfig::default() });
        }
        if let token_file @ Some(_) = args.read_token_file {
            config.readers.push(ReaderConfig { token_file, ..ReaderConfig::default() });
        }
        config
    }
}
