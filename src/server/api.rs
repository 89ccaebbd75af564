//! The routes under `/api/v1`.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use axum::{
    Extension, Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;
use serde_json::json;

use super::{HttpRefusal, documents::Documents, parameters::Parameters};
use crate::{
    access::Denied,
    daemon::{ClusterView, Daemon, Overview, Patience},
    model::{Filter, OwnerName, REPORT_VERSION, Reach, Report, Sym, Time, WasteList},
    query::{Page, privacy::Screen, select},
};

pub fn router() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/api/v1/findings", get(findings))
        .route("/api/v1/queues", get(queues))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/waste", get(waste))
        .route("/api/v1/status", get(status))
        .merge(super::questions::router())
        .layer(Extension(Documents::default()))
}

pub(super) type Shared = Extension<Documents>;

/// The clusters as one reader may see them.
pub(super) struct Viewer {
    pub overview: Overview,
    pub screen: Screen,
    is_limited: bool,
}

impl Viewer {
    pub async fn new(daemon: &Daemon, filter: &Filter) -> Result<Self, HttpRefusal> {
        let overview = daemon.overview(filter.cluster.as_deref(), Patience::Report).await?;
        let screen = Screen::new(filter.reach.clone(), overview.clusters.iter().map(|cluster| &cluster.view.report));
        Ok(Self { overview, screen, is_limited: filter.reach.is_limited() })
    }

    fn report(&self, filter: &Filter) -> Report {
        let mut report = self.overview.report();
        select::report(&mut report, filter);
        self.screen.report(&mut report);
        report
    }

    /// Answers with a document that is rendered for this reader alone.
    pub async fn respond<T: Serialize>(
        self,
        documents: &Documents,
        build: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<Response, HttpRefusal> {
        let turn = documents.turn().await;
        if !self.is_limited {
            return Ok(turn.respond(None, move || build(&self)).await?);
        }
        let screened = move || {
            let mut document = json!(build(&self));
            self.screen.scrub(&mut document);
            document
        };
        Ok(turn.respond(None, screened).await?)
    }
}

async fn findings(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    headers: HeaderMap,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let page = given.page(usize::MAX)?;
    if !given.filter.is_open() || page != Page::ALL {
        return some_findings(&daemon, &documents, given.filter, page).await;
    }
    // The views' versions start again with each process, and so must the tags.
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let selection = daemon.select(given.cluster(), Patience::Report).await?;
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

async fn some_findings(
    daemon: &Daemon,
    documents: &Documents,
    filter: Filter,
    page: Page,
) -> Result<Response, HttpRefusal> {
    #[derive(Serialize)]
    struct Part {
        #[serde(flatten)]
        report: Report,
        total: usize,
        r#continue: Option<String>,
    }
    let viewer = Viewer::new(daemon, &filter).await?;
    let build = move |viewer: &Viewer| {
        let mut report = viewer.report(&filter);
        let (total, next) = (report.findings.len(), page.cut(&mut report.findings));
        Part { report, total, r#continue: next }
    };
    viewer.respond(documents, build).await
}

async fn queues(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let (viewer, page) = (Viewer::new(&daemon, &given.filter).await?, given.page(usize::MAX)?);
    let build = move |viewer: &Viewer| {
        let mut report = Report::default();
        report.queues.extend(viewer.overview.clusters.iter().flat_map(|cluster| cluster.view.report.queues.clone()));
        report.sort();
        select::report(&mut report, &given.filter);
        viewer.screen.report(&mut report);
        let next = page.cut(&mut report.queues);
        json!({ "version": REPORT_VERSION, "queues": report.queues, "continue": next })
    };
    viewer.respond(&documents, build).await
}

async fn timeline(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    #[derive(serde::Serialize)]
    struct Part {
        #[serde(flatten)]
        timeline: crate::model::Timeline,
        #[serde(skip_serializing_if = "Option::is_none")]
        r#continue: Option<String>,
    }
    let (Some(kind), Some(name)) = (given.one::<Sym>("kind")?, given.one::<Sym>("name")?) else {
        return Err(HttpRefusal::bad_request("name the owner, as in ?namespace=data&kind=Job&name=etl"));
    };
    let (namespace, page) = (given.filter.namespace.clone().unwrap_or_default(), given.page(usize::MAX)?);
    if !given.filter.reach.includes(&namespace) {
        return Err(Denied::WholeClusterOnly.into());
    }
    let mut timelines = daemon.timelines(given.cluster(), OwnerName::new(&namespace, &kind, &name)).await?;
    let owner = format!("{kind}/{name} in namespace {namespace:?}");
    if timelines.len() > 1 {
        let clusters: Vec<_> = timelines.iter().map(|timeline| timeline.cluster.as_str()).collect();
        let message = format!("{owner} is in several clusters: name one of {}", clusters.join(", "));
        return Err(HttpRefusal::new(StatusCode::CONFLICT, "bad-request", message));
    }
    let mut timeline = timelines.pop().ok_or_else(|| {
        let cluster = given.cluster().map(|name| format!(" of cluster {name}")).unwrap_or_default();
        HttpRefusal::not_found(format!("nothing is known about {owner}{cluster}, or it is past the retention"))
    })?;
    let viewer = Viewer::new(&daemon, &given.filter).await?;
    let build = move |viewer: &Viewer| {
        select::timeline(&mut timeline, &given.filter);
        viewer.screen.timeline(&mut timeline);
        let next = page.cut(&mut timeline.entries);
        Part { timeline, r#continue: next }
    };
    viewer.respond(&documents, build).await
}

async fn waste(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let (page, mut rows) = (given.page(usize::MAX)?, daemon.waste(given.cluster()).await?);
    // Each row is of one namespace, so the filter alone hides the others.
    let build = move || {
        select::waste(&mut rows, &given.filter);
        let (Filter { since, until, .. }, next) = (given.filter, page.cut(&mut rows));
        WasteList {
            version: REPORT_VERSION,
            since: since.map(Time::day),
            until: until.map(Time::day),
            rows,
            r#continue: next,
        }
    };
    Ok(documents.turn().await.respond(None, build).await?)
}

/// It is small and must say what is wrong, so it does not wait for its turn behind the reports.
async fn status(
    State(daemon): State<Arc<Daemon>>,
    Extension(reach): Extension<Reach>,
) -> Result<Response, HttpRefusal> {
    let overview = daemon.overview(None, Patience::Monitoring).await?;
    let build = move || {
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
        // Receivers are often named after teams.
        let receivers = if reach.is_limited() { vec![] } else { daemon.notifier.status() };
        json!({
            "version": REPORT_VERSION,
            "release": env!("CARGO_PKG_VERSION"),
            "now": Time::wall(),
            "clusters": clusters.collect::<Vec<_>>(),
            "sources": daemon.sources.status(),
            "apiServers": daemon.sources.api_servers(),
            "receivers": receivers,
            "namespaces": reach.patterns(),
            "store": { "durable": store.is_durable(), "sizeBytes": store.size(), "error": store.failure() },
        })
    };
    Ok(Documents::default().turn().await.respond(None, build).await?)
}
