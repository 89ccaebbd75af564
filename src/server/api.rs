//! The routes under `/api/v1`.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use axum::{
    Extension, Router,
    extract::{self, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::NaiveDate;
use http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Refusal, documents::Documents};
use crate::{
    daemon::{ClusterView, Daemon, Patience},
    model::{OwnerName, REPORT_VERSION, Time, WasteRow},
};

pub fn router() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/api/v1/findings", get(findings))
        .route("/api/v1/queues", get(queues))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/waste", get(waste))
        .route("/api/v1/status", get(status))
        .layer(Extension(Documents::default()))
}

/// An empty value is as good as none, since forms and dashboards send those.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    cluster: String,
    namespace: String,
    kind: String,
    name: String,
    since: String,
}

impl Parameters {
    fn cluster(&self) -> Option<&str> {
        Some(self.cluster.as_str()).filter(|name| !name.is_empty())
    }
}

type Query = Result<extract::Query<Parameters>, QueryRejection>;

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

type Shared = Extension<Documents>;

/// Answers with a document that is rendered for this reader alone.
async fn document<T: Serialize>(
    documents: &Documents,
    build: impl FnOnce() -> T + Send + 'static,
) -> Result<Response, Refusal> {
    Ok(documents.turn().await.respond(None, build).await?)
}

async fn findings(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    headers: HeaderMap,
    query: Query,
) -> Result<Response, Refusal> {
    // The views' versions start again with each process, and so must the tags.
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let selection = daemon.select(query?.cluster(), Patience::Report).await?;
    // The views are taken after the wait for the turn, so that all who waited get the same ones.
    let turn = documents.turn().await;
    let overview = daemon.overview_of(selection);
    let fingerprint = HASHER.hash_one(overview.fingerprint());
    let tag = format!("\"{fingerprint:016x}\"");
    let known =
        headers.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok()).is_some_and(|tags| tags.contains(&tag));
    let response = if known {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        turn.respond(Some(fingerprint), move || overview.report()).await?
    };
    Ok(([(header::ETAG, tag)], response).into_response())
}

async fn queues(State(daemon): State<Arc<Daemon>>, documents: Shared, query: Query) -> Result<Response, Refusal> {
    let selection = daemon.select(query?.cluster(), Patience::Report).await?;
    document(&documents, move || {
        let overview = daemon.overview_of(selection);
        let mut queues: Vec<_> = overview.clusters.iter().flat_map(|cluster| &cluster.view.report.queues).collect();
        queues.sort_by_key(|queue| (&queue.cluster, &queue.name));
        json!({ "version": REPORT_VERSION, "queues": queues })
    })
    .await
}

async fn timeline(State(daemon): State<Arc<Daemon>>, documents: Shared, query: Query) -> Result<Response, Refusal> {
    let query = query?;
    let Parameters { namespace, kind, name, .. } = &*query;
    if kind.is_empty() || name.is_empty() {
        return Err(Refusal::bad_request("name the owner, as in ?namespace=data&kind=Job&name=etl"));
    }
    let mut timelines = daemon.timelines(query.cluster(), OwnerName::new(namespace, kind, name)).await?;
    let owner = format!("{kind}/{name} in namespace {namespace:?}");
    if timelines.len() > 1 {
        let clusters: Vec<_> = timelines.iter().map(|timeline| timeline.cluster.as_str()).collect();
        let message = format!("{owner} is in several clusters: name one of {}", clusters.join(", "));
        return Err(Refusal::new(StatusCode::CONFLICT, "bad-request", message));
    }
    let timeline = timelines.pop().ok_or_else(|| {
        let cluster = query.cluster().map(|name| format!(" of cluster {name}")).unwrap_or_default();
        Refusal::not_found(format!("nothing is known about {owner}{cluster}, or it is past the retention"))
    })?;
    document(&documents, || timeline).await
}

async fn waste(State(daemon): State<Arc<Daemon>>, documents: Shared, query: Query) -> Result<Response, Refusal> {
    #[derive(Serialize)]
    struct Waste {
        version: u32,
        rows: Vec<WasteRow>,
    }
    let query = query?;
    let since = match query.since.as_str() {
        "" => Some(NaiveDate::MIN),
        text => {
            let ago = || humantime::parse_duration(text).ok().map(|ago| (Time::wall() - ago).utc().date_naive());
            text.parse().ok().or_else(ago)
        }
    };
    let since =
        since.ok_or_else(|| Refusal::bad_request("since: expected a day or a duration, as 2026-01-31 or 30d"))?;
    let mut rows = daemon.waste(query.cluster()).await?;
    rows.retain(|row| row.day >= since);
    document(&documents, || Waste { version: REPORT_VERSION, rows }).await
}

/// It is small and must say what is wrong, so it does not wait for its turn behind the reports.
async fn status(State(daemon): State<Arc<Daemon>>) -> Result<Response, Refusal> {
    let overview = daemon.overview(None, Patience::Monitoring).await?;
    document(&Documents::default(), move || {
        let clusters = overview.clusters.iter().map(|ClusterView { name, view, behind, backlog, .. }| {
            json!({
                "name": name,
                "clock": view.clock,
                "catchingUp": view.catching_up,
                "behind": behind,
                "backlogSeconds": backlog.as_secs_f64(),
                "objects": view.stats.objects,
            })
        });
        let store = &daemon.store;
        json!({
            "version": REPORT_VERSION,
            "release": env!("CARGO_PKG_VERSION"),
            "now": Time::wall(),
            "clusters": clusters.collect::<Vec<_>>(),
            "sources": daemon.sources.status(),
            "apiServers": daemon.sources.api_servers(),
            "receivers": daemon.notifier.status(),
            "store": { "durable": store.is_durable(), "sizeBytes": store.size(), "error": store.failure() },
        })
    })
    .await
}
