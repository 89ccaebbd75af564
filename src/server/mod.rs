//! HTTP: the routes that take records, the API, the metrics and the page.

mod api;
pub mod body;
mod connections;
mod documents;
pub mod ingest;
pub mod listen;
mod parameters;
mod questions;
mod refusal;
pub mod startup;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header};
pub use refusal::HttpRefusal;

use crate::{
    access::{Access, Denied, Peer},
    daemon::Daemon,
    metrics,
    model::Reach,
    telemetry::ReasonCounts,
    web,
};

/// The routes that must answer whatever else is going on.
const MONITORING_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

/// `refused` is where the accept loop counts its refusals.
pub fn router(daemon: &Arc<Daemon>, access: Access, refused: ReasonCounts) -> Router {
    let budget = body::Budget::new(&daemon.config.limits);
    let in_flight = budget.clone();
    let scrape = move |State(daemon): State<Arc<Daemon>>, Extension(reach): Extension<Reach>| async move {
        if reach.is_limited() {
            return Err(Denied::WholeClusterOnly.into());
        }
        let text = metrics::scrape(&daemon, in_flight.used(), refused).await?;
        Ok::<_, HttpRefusal>(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    api::router()
        .route("/metrics", get(scrape))
        .route_layer(middleware::from_fn_with_state(access.clone(), readers_only))
        .route("/healthz", get(async |State(daemon): State<Arc<Daemon>>| probe(daemon.unhealthy())))
        .route("/readyz", get(async |State(daemon): State<Arc<Daemon>>| probe(daemon.unready())))
        .merge(web::router())
        .with_state(daemon.clone())
        .merge(ingest::router(daemon, access, budget))
        .fallback(async || {
            HttpRefusal::not_found("no such route: records go to POST /audit or /events, and the page is at /")
        })
}

async fn readers_only(
    State(access): State<Access>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    match access.reader(&peer, request.headers()) {
        Ok(reach) => {
            request.extensions_mut().insert(reach);
            next.run(request).await
        }
        Err(denied) => HttpRefusal::from(denied).into_response(),
    }
}

fn probe(failure: Option<String>) -> (StatusCode, String) {
    match failure {
        None => (StatusCode::OK, "ok\n".into()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}
