//! `POST /audit` and `POST /events`.

use std::{num::NonZeroUsize, sync::Arc, time::Instant};

use axum::{
    Extension, Json, Router,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::sync::Semaphore;

use super::{
    HttpRefusal,
    body::{self, Budget},
};
use crate::{
    access::{Access, Grant, Peer},
    config::check_cluster_name,
    daemon::{Batch, Daemon, Intake, NotTaken, SourceKind},
    decode::{self, Decoder},
    model::{Sym, Time},
    telemetry::Throttle,
};

static WARNINGS: Throttle = Throttle::new();

/// What a sender is told about a body that was taken.
#[derive(Debug, Default)]
pub struct Receipt {
    records: u64,
    unreadable: u64,
    problems: Vec<String>,
    request_id: Option<String>,
}

impl Receipt {
    pub fn of(batch: &decode::Decoded) -> Self {
        let problems = batch.problems.iter().map(ToString::to_string).collect();
        Self {
            records: batch.records(),
            unreadable: batch.unreadable(),
            problems,
            request_id: batch.request_id.clone(),
        }
    }
}

/// The reply to a request with these headers. Firehose takes any reply but one of its own shape for a failure.
pub fn acknowledge(headers: &HeaderMap, outcome: Result<Receipt, HttpRefusal>) -> Response {
    let from_header = headers.get("x-amz-firehose-request-id").and_then(|id| id.to_str().ok()).map(str::to_owned);
    let firehose = outcome.as_ref().ok().and_then(|receipt| receipt.request_id.clone()).or(from_header);
    let timestamp = Time::wall().micros() / 1000;
    match (outcome, firehose) {
        (Ok(_), Some(id)) => Json(json!({ "requestId": id, "timestamp": timestamp })).into_response(),
        (Err(refusal), Some(id)) => {
            refusal.with_body(json!({ "requestId": id, "timestamp": timestamp, "errorMessage": refusal.message }))
        }
        (Ok(Receipt { records, unreadable, problems, .. }), None) => {
            Json(json!({ "records": records, "unreadable": unreadable, "problems": problems })).into_response()
        }
        (Err(refusal), None) => refusal.into_response(),
    }
}

/// The refusal for a body that is no batch at all. A batch of broken items is acknowledged, as is whatever a queue
/// delivers: its sender would only repeat it, and hold up the rest.
pub fn not_a_batch(body: &[u8], batch: &decode::Decoded) -> Option<HttpRefusal> {
    let first = batch.problems.first().filter(|_| batch.records() == 0 && batch.over_limit == 0)?;
    let from_queue = batch.request_id.is_some() || memchr::memmem::find(body, br#""subscription""#).is_some();
    (!from_queue && batch.problems.iter().all(|problem| problem.item.is_none()))
        .then(|| HttpRefusal::bad_request(format!("the body holds no audit record, Event or object: {first}")))
}

/// The paths that log shippers append to the address that they are given.
const APPENDED_PATHS: [&str; 2] = ["v1/logs", "loki/api/v1/push"];

/// Those that an OTLP sender appends for signals other than logs.
const OTHER_SIGNALS: [&str; 3] = ["v1/metrics", "v1/traces", "v1development/profiles"];

/// The cluster that a request names after `/audit/` or `/events/`, if it names one.
pub fn cluster_in_path(path: Option<Path<String>>) -> Result<Option<Sym>, HttpRefusal> {
    let path = path.as_deref().map_or("", |path| path.trim_end_matches('/'));
    let before = |ending: &str| path.strip_suffix(ending).filter(|rest| rest.is_empty() || rest.ends_with('/'));
    if OTHER_SIGNALS.into_iter().any(|ending| before(ending).is_some()) {
        return Err(HttpRefusal::not_found("of OTLP's signals, only logs are read"));
    }
    Ok(Sym::new(APPENDED_PATHS.into_iter().find_map(before).unwrap_or(path).trim_end_matches('/')).non_empty())
}

struct IngestRoute {
    daemon: Arc<Daemon>,
    intake: Intake,
    source: SourceKind,
    access: Access,
    budget: Budget,
    decoder: Decoder,
    /// One permit per core, which also bounds the bodies that are unpacked at one time.
    cores: Arc<Semaphore>,
}

pub(super) fn router(daemon: &Arc<Daemon>, access: Access, budget: Budget) -> Router {
    let cores = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get)));
    let mut router = Router::new();
    for source in [SourceKind::Audit, SourceKind::Events] {
        let route = Arc::new(IngestRoute {
            daemon: daemon.clone(),
            intake: Intake::new(daemon, source),
            source,
            access: access.clone(),
            budget: budget.clone(),
            decoder: daemon.config.decoder(),
            cores: cores.clone(),
        });
        for rest in ["", "/", "/{*cluster}"] {
            router = router.route(&format!("/{}{rest}", source.as_str()), post(receive).with_state(route.clone()));
        }
    }
    router
}

async fn receive(
    State(route): State<Arc<IngestRoute>>,
    Extension(peer): Extension<Peer>,
    path: Option<Path<String>>,
    request: Request,
) -> Response {
    let (start, headers) = (Instant::now(), request.headers().clone());
    let outcome = match route.let_in(&peer, &headers, path) {
        Ok((grant, named)) => route.clone().take(grant, named, request).await,
        Err(refusal) => {
            body::discard(request.into_body());
            Err(refusal)
        }
    };
    if outcome.is_ok() {
        let _ = route.daemon.counters.acknowledgement.lock().unwrap().record(start.elapsed().as_micros() as u64);
    }
    acknowledge(&headers, outcome)
}

impl IngestRoute {
    /// Checks all that can be checked before the body is read. Gives the cluster that the path names, too.
    fn let_in(
        &self,
        peer: &Peer,
        headers: &HeaderMap,
        path: Option<Path<String>>,
    ) -> Result<(Grant, Option<Sym>), HttpRefusal> {
        let grant = self.access.writer(peer, headers)?;
        let named = cluster_in_path(path)?;
        if let Some(cluster) = &named {
            check_cluster_name(cluster).map_err(|error| HttpRefusal::bad_request(error.to_string()))?;
            grant.check(cluster)?;
        }
        Ok((grant, named))
    }

    async fn take(self: Arc<Self>, grant: Grant, named: Option<Sym>, request: Request) -> Result<Receipt, HttpRefusal> {
        let body = self.budget.read(request).await?;
        let core = self.cores.clone().acquire_owned().await.expect("the semaphore is never closed");
        let route = self.clone();
        let decoding = tokio::task::spawn_blocking(move || {
            let _core = core;
            let decoded = route.decoder.body(&body)?;
            // A body that is no batch is stored too: its count shows a source that is mostly unreadable.
            let outcome = not_a_batch(&body, &decoded).map_or_else(|| Ok(Receipt::of(&decoded)), Err);
            let batches = route.sort(decoded, &grant, named.as_ref())?;
            // The body is kept until its observations are stored, so that they still count against the budget.
            Ok::<_, HttpRefusal>((route.intake.pack(batches), outcome, body))
        });
        let crashed =
            |_| HttpRefusal::new(StatusCode::INTERNAL_SERVER_ERROR, "crashed", "decoding the body has crashed");
        let (parcel, outcome, _body) = decoding.await.map_err(crashed)??;
        self.intake.offer(parcel).await.map_err(|not_taken| match not_taken {
            NotTaken::Overloaded => HttpRefusal::overloaded(),
            NotTaken::Storage(why) => {
                HttpRefusal::new(StatusCode::SERVICE_UNAVAILABLE, "storage", format!("cannot store the batch: {why}"))
            }
            NotTaken::Stopped => anyhow::anyhow!("the daemon is stopping").into(),
        })?;
        outcome
    }

    /// Gives each group its cluster: the path's, else the envelope's, else the credential's, else the daemon's own.
    fn sort(&self, decoded: decode::Decoded, grant: &Grant, named: Option<&Sym>) -> Result<Vec<Batch>, HttpRefusal> {
        let fallback = grant.sole_cluster().map_or_else(|| self.intake.cluster().clone(), Sym::new);
        let batch =
            |group: decode::Group| Batch::of(named.or(group.cluster.as_ref()).unwrap_or(&fallback).clone(), group);
        let batches: Vec<_> = decoded.groups.into_iter().map(batch).collect();
        batches.iter().try_for_each(|batch| grant.check(&batch.cluster))?;

        self.intake.count_dropped("record-too-large", decoded.over_limit);
        for problem in decoded.problems.iter().filter(|_| WARNINGS.allows()) {
            let cluster = named.unwrap_or(&fallback).as_str();
            tracing::warn!(cluster, source = self.source.as_str(), "skipped a record of a request: {problem}");
        }
        for batch in batches.iter().filter(|batch| check_cluster_name(&batch.cluster).is_ok()) {
            if !self.intake.admit(&batch.cluster) {
                let message = format!("{} would be one cluster too many (limits.clusters)", batch.cluster);
                return Err(HttpRefusal::new(StatusCode::FORBIDDEN, "too-many-clusters", message));
            }
        }
        Ok(batches)
    }
}
