//! The routes behind `workloads`, `why`, `top` and `usage`, and the page's search.

use std::sync::Arc;

use axum::{Router, extract::State, response::Response, routing::get};
use serde_json::json;

use super::{
    HttpRefusal,
    api::{Shared, Viewer},
    parameters::Parameters,
};
use crate::{
    daemon::Daemon,
    model::{Answers, DAY, Filter, JobName, REPORT_VERSION, Time, UsageGroup, WorkloadQuery},
    query::{
        self, NEAR_NAMES,
        top::Ranking,
        usage::{USUAL_PERIOD, UsageQuery, UsageTotals},
        why,
    },
};

const USUAL_PAGE: usize = 1000;
const USUAL_RANKING: usize = 10;

pub fn router() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/api/v1/workloads", get(workloads))
        .route("/api/v1/why", get(answers))
        .route("/api/v1/search", get(search))
        .route("/api/v1/top", get(top))
        .route("/api/v1/usage", get(usage))
}

async fn workloads(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let query = WorkloadQuery {
        filter: given.filter.clone(),
        states: given.list("state")?,
        reasons: given.list("reason")?,
        owner_kind: given.one("kind")?,
        submitter: given.one("submitter")?,
        name_part: given.one("q")?,
        order: given.one("sort")?.unwrap_or_default(),
        after: given.one("continue")?,
        limit: given.limit(USUAL_PAGE)?,
    };
    let (viewer, limit) = (Viewer::new(&daemon, &given.filter).await?, query.limit);
    let pages = daemon.scan(given.cluster(), move |engine| engine.workloads(&query)).await?;
    let build = move |viewer: &Viewer| {
        let mut list = query::workload_list(pages, limit, viewer.overview.all_blind_spots());
        list.workloads.iter_mut().for_each(|workload| viewer.screen.workload(workload));
        list
    };
    viewer.respond(&documents, build).await
}

async fn answers(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let name =
        given.one::<JobName>("name")?.ok_or_else(|| HttpRefusal::bad_request("name the job, as in ?name=Job/etl"))?;
    let viewer = Viewer::new(&daemon, &given.filter).await?;
    let mut answers = daemon.why(&name, &given.filter).await?;
    let near = match answers.is_empty() {
        true => daemon.near_names(&viewer.overview, &name, &given.filter).await?,
        false => vec![],
    };
    let build = move |viewer: &Viewer| {
        for answer in &mut answers {
            viewer.screen.answer(answer);
            why::word(answer);
        }
        Answers { version: REPORT_VERSION, answers, near, blind_spots: viewer.overview.all_blind_spots() }
    };
    viewer.respond(&documents, build).await
}

async fn search(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let limit = given.limit(NEAR_NAMES)?;
    // What is typed into a search box may end in a slash for a moment.
    let matches = match given.one::<JobName>("q") {
        Ok(Some(name)) => daemon.search(&name, &given.filter, limit).await?,
        Ok(None) | Err(_) => vec![],
    };
    let viewer = Viewer::new(&daemon, &given.filter).await?;
    viewer.respond(&documents, move |_| json!({"version": REPORT_VERSION, "matches": matches})).await
}

async fn top(State(daemon): State<Arc<Daemon>>, documents: Shared, given: Parameters) -> Result<Response, HttpRefusal> {
    let (by, page) = (given.one("sort")?, given.page(USUAL_RANKING)?);
    let viewer = Viewer::new(&daemon, &given.filter).await?;
    let clock = viewer.overview.clusters.iter().filter_map(|cluster| cluster.view.clock).max();
    let since = given.filter.since.or(given.filter.until.or(clock).map(|end| end - DAY));
    let ranking = daemon.rank(Ranking::new(Filter { since, ..given.filter })).await?;
    viewer.respond(&documents, move |viewer| ranking.finish(by, page, viewer.overview.all_blind_spots())).await
}

async fn usage(
    State(daemon): State<Arc<Daemon>>,
    documents: Shared,
    given: Parameters,
) -> Result<Response, HttpRefusal> {
    let (by, page) = (Some(given.list("by")?).filter(|by| !by.is_empty()), given.page(USUAL_PAGE)?);
    let since = given.filter.since.unwrap_or_else(|| given.filter.until.unwrap_or_else(Time::wall) - USUAL_PERIOD);
    let query = UsageQuery {
        filter: Filter { since: Some(since), ..given.filter.clone() },
        by: by.unwrap_or_else(|| vec![UsageGroup::default()]),
        resource: given.one("resource")?,
    };
    let config = daemon.usage_config();
    config.check(&query).map_err(HttpRefusal::bad_request)?;
    let viewer = Viewer::new(&daemon, &given.filter).await?;
    let account = daemon.total_usage(UsageTotals::new(query, config)).await?;
    viewer.respond(&documents, move |viewer| account.finish(page, viewer.overview.all_blind_spots())).await
}
