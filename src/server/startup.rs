//! Answers while the daemon is still reading its state folder, which can take minutes.

use std::time::Duration;

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use tokio::{sync::watch, time::timeout};
use tower::ServiceExt;

use super::{HttpRefusal, MONITORING_ROUTES, body};

/// How long a request waits for the start to end. A kubelet gives a probe one second, and an API server a batch 30.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(25);

/// A router that passes each request on to the daemon's own, once that was sent.
pub fn router() -> (Router, watch::Sender<Option<Router>>) {
    let (started, routes) = watch::channel(None);
    (Router::new().fallback(move |request| answer(routes, request)), started)
}

async fn answer(mut routes: watch::Receiver<Option<Router>>, request: Request) -> Response {
    let path = request.uri().path();
    let patience = if MONITORING_ROUTES.contains(&path) { PROBE_PATIENCE } else { PATIENCE };
    let router = timeout(patience, routes.wait_for(Option::is_some)).await.ok().and_then(|found| found.ok()?.clone());
    match router {
        Some(router) => router.oneshot(request).await.into_response(),
        None if path == "/healthz" => "starting\n".into_response(),
        None => {
            body::discard(request.into_body());
            HttpRefusal::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "the daemon is starting").into_response()
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;

    #[tokio::test]
    async fn during_the_start_probes_are_answered_and_other_requests_wait() {
        let (router, started) = router();
        let status = |path| {
            let response = router.clone().oneshot(Request::get(path).body(Body::empty()).unwrap());
            tokio::spawn(async { response.await.unwrap().status().as_u16() })
        };
        let report = status("/api/v1/findings");
        assert_eq!((status("/healthz").await.unwrap(), status("/readyz").await.unwrap()), (200, 503));
        started.send_replace(Some(Router::new().fallback(StatusCode::ACCEPTED)));
        assert_eq!((report.await.unwrap(), status("/readyz").await.unwrap()), (202, 202));
    }
}
