//! HTTP: the routes that take records, the API, the metrics and the page.

mod api;
pub mod body;
pub mod ingest;
pub mod listen;
mod refusal;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header};
pub use refusal::Refusal;

use crate::{
    access::{Access, Peer},
    daemon::Daemon,
    metrics, web,
};

pub fn router(daemon: &Arc<Daemon>, access: Access) -> Router {
    let budget = body::Budget::new(&daemon.config.limits);
    let in_flight = budget.clone();
    let scrape = move |State(daemon): State<Arc<Daemon>>| async move {
        let text = metrics::scrape(&daemon, in_flight.used()).await?;
        Ok::<_, Refusal>(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    api::router()
        .route("/metrics", get(scrape))
        .route_layer(middleware::from_fn_with_state(access.clone(), readers_only))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .merge(web::router())
        .with_state(daemon.clone())
        .merge(ingest::router(daemon, access, budget))
        .fallback(async || {
            Refusal::not_found("no such route: records go to POST /audit or /events, and the page is at /")
        })
}

async fn readers_only(
    State(access): State<Access>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match access.reader(&peer, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(denied) => Refusal::from(denied).into_response(),
    }
}

async fn ready(State(daemon): State<Arc<Daemon>>) -> (StatusCode, String) {
    match daemon.unready() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}
