//! The sidecar's HTTP side: it is an audit webhook backend that answers when its destination has.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Extension, Router,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Forwarder, also::Also};
use crate::{
    access::{Access, Grant, Peer},
    config::{Config, check_cluster_name},
    model::Sym,
    server::{
        HttpRefusal,
        body::{self, Budget},
        ingest::{self, Receipt},
        listen,
    },
    telemetry::Throttle,
};

/// One core decodes many times what an API server can send, and each decoding thread costs memory.
const DECODERS: usize = 1;

static WARNINGS: Throttle = Throttle::new();

struct Webhook {
    forwarder: Arc<Forwarder>,
    also: Option<Also>,
    access: Access,
    budget: Budget,
    decoders: Arc<Semaphore>,
}

/// Serves until `stop`.
pub async fn serve(forwarder: Arc<Forwarder>, config: &Config, access: Access, stop: CancellationToken) -> Result<()> {
    let refused = forwarder.metrics.refused.clone();
    let webhook = Webhook {
        forwarder,
        also: Also::new(&config.forward.also)?,
        access: access.clone(),
        budget: Budget::new(&config.limits),
        decoders: Arc::new(Semaphore::new(DECODERS)),
    };
    let mut router = Router::new().route("/healthz", get("ok\n")).route("/readyz", get("ok\n"));
    for route in ["/audit", "/audit/", "/audit/{*cluster}", "/events", "/events/", "/events/{*cluster}"] {
        router = router.route(route, post(receive));
    }
    let router = router.route("/metrics", get(scrape)).with_state(Arc::new(webhook));
    let listener = listen::bind(config.listen).await?;
    let scheme = if access.is_tls() { "https" } else { "http" };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {scheme}://{}", listener.local_addr()?);
    listen::serve(listener, router, access, &config.limits, refused, stop).await;
    Ok(())
}

async fn scrape(
    State(webhook): State<Arc<Webhook>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<Response, HttpRefusal> {
    webhook.access.reader(&peer, &headers)?;
    let format = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((format, webhook.forwarder.metrics.text()).into_response())
}

async fn receive(
    State(webhook): State<Arc<Webhook>>,
    Extension(peer): Extension<Peer>,
    path: Option<Path<String>>,
    request: Request,
) -> Response {
    let headers = request.headers().clone();
    let grant = webhook.access.writer(&peer, &headers).map_err(HttpRefusal::from).and_then(|grant| {
        let named = ingest::cluster_in_path(path)?;
        let cluster = webhook.cluster(&grant, named.as_ref());
        check_cluster_name(&cluster).map_err(|error| HttpRefusal::bad_request(error.to_string()))?;
        named.iter().try_for_each(|named| grant.check(named))?;
        Ok((grant, named))
    });
    let outcome = match grant {
        Ok((grant, named)) => webhook.take(&grant, named, &headers, request).await,
        Err(refusal) => {
            body::discard(request.into_body());
            Err(refusal)
        }
    };
    ingest::acknowledge(&headers, outcome)
}

impl Webhook {
    /// The cluster that was named, else the only one that the credentials allow, else our own.
    fn cluster(&self, grant: &Grant, named: Option<&Sym>) -> Sym {
        named.cloned().or(grant.sole_cluster().map(Sym::new)).unwrap_or_else(|| self.forwarder.cluster.clone())
    }

    async fn take(
        &self,
        grant: &Grant,
        named: Option<Sym>,
        headers: &HeaderMap,
        request: Request,
    ) -> Result<Receipt, HttpRefusal> {
        // The body counts against the budget until the answer, which bounds memory while a destination is down.
        let body = Bytes::from_owner(self.budget.read(request).await?);
        self.forwarder.metrics.received_bytes.inc_by(body.len() as u64);
        let pass_on = async {
            let Some(also) = &self.also else { return Ok(()) };
            let passed = also.send(headers, body.clone()).await;
            passed.inspect_err(|_| _ = self.forwarder.metrics.also_failures.inc()).map_err(unavailable)
        };
        let (forwarded, passed) = tokio::join!(self.forward(grant, named, body.clone()), pass_on);
        passed.and(forwarded)
    }

    async fn forward(&self, grant: &Grant, named: Option<Sym>, body: Bytes) -> Result<Receipt, HttpRefusal> {
        let turn = self.decoders.clone().acquire_owned().await.expect("the semaphore is never closed");
        let decoder = self.forwarder.decoder.clone();
        let decoding = tokio::task::spawn_blocking(move || (decoder.body(&body), turn).0);
        let crashed =
            |_| HttpRefusal::new(StatusCode::INTERNAL_SERVER_ERROR, "crashed", "decoding the body has crashed");
        let mut batch = decoding.await.map_err(crashed)??;
        for group in &mut batch.groups {
            let cluster = self.cluster(grant, named.as_ref().or(group.cluster.as_ref()));
            grant.check(&cluster)?;
            group.cluster = Some(cluster);
        }
        for problem in batch.problems.iter().filter(|_| WARNINGS.allows()) {
            tracing::warn!("skipped a record of a request: {problem}");
        }
        self.forwarder.send(&batch).await.map_err(unavailable)?;
        Ok(Receipt::of(&batch))
    }
}

fn unavailable(error: anyhow::Error) -> HttpRefusal {
    if WARNINGS.allows() {
        tracing::warn!("cannot forward a batch, so its sender has to repeat it: {error:#}");
    }
    error.into()
}
