//! Builds the client for the API server. kube's own builder takes no TLS settings but its own, so this stacks the same
//! layers on those of `tls`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                Connect, HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder};

use super::{WatchConfig, api::Api, failure::Failure, kubeconfig, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn connect(config: &WatchConfig) -> Result<Api> {
    let mut loaded = kubeconfig::load(config).await?;
    let agent = concat!("kueuewatch/", env!("CARGO_PKG_VERSION"));
    loaded.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));

    let url = &loaded.cluster_url;
    let server = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let server = format!("{server}{}", url.path().trim_end_matches('/'));
    // This may run a credential plugin, and wait for it.
    let client = tokio::task::spawn_blocking(move || client(&loaded)).await?;
    Ok(Api::new(client.with_context(|| format!("cannot connect to {server}"))?, server))
}

fn client(config: &Config) -> Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let tls = tls::client_config(config)?;
    let https = |name: Option<&String>| -> Result<_> {
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        let name = name.cloned().map(TryInto::try_into).transpose().context("tls-server-name")?;
        Ok(match name {
            Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)).enable_http1(),
            None => builder.enable_http1(),
        })
    };
    let to_server = https(config.tls_server_name.as_ref())?;
    let Some(proxy) = &config.proxy_url else { return stack(config, to_server.wrap_connector(tcp)) };

    // The matcher takes the proxy's address apart from its credentials.
    let matcher = Matcher::builder().all(proxy.to_string()).build();
    let proxy = matcher.intercept(&config.cluster_url).context("the proxy's address is not understood")?;
    let address: Uri = proxy.uri().clone();
    match address.scheme_str() {
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            stack(config, to_server.wrap_connector(socks))
        }
        Some("http" | "https") => {
            let mut tunnel = Tunnel::new(address, https(None)?.wrap_connector(tcp));
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            stack(config, to_server.wrap_connector(tunnel))
        }
        _ => bail!("the proxy's address must start with http://, https:// or socks5://"),
    }
}

fn stack<C>(config: &Config, connector: HttpsConnector<C>) -> Result<Client>
where
    HttpsConnector<C>: Connect + Clone + Send + Sync + 'static,
{
    let http = legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer().map_err(Failure::from)?)
        .layer(config.extra_headers_layer().map_err(Failure::from)?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
