//! The accept loop, with its limits on connections and idle time.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::{
    HttpRefusal, MONITORING_ROUTES, body,
    connections::{Connection, Connections},
    refusal::{REASONS, RefusalReason},
};
use crate::{
    access::Access,
    config::Limits,
    telemetry::{ReasonCounts, Throttle},
};

/// How long the requests that are under way get when the server stops.
const GRACE: Duration = Duration::from_secs(8);

/// How long a connection with no request under way gets to close by itself.
const FAREWELL: Duration = Duration::from_secs(1);

/// Shorter than the `Retry-After` of a refusal, so that the next attempt comes on a new connection.
const SPARE_IDLE: Duration = Duration::from_millis(750);

static WARNINGS: Throttle = Throttle::new();

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

struct Server {
    router: Router,
    access: Access,
    read_time: Duration,
    refused: ReasonCounts,
    stop: CancellationToken,
}

/// Serves until `stop`, and then lets the requests that are under way finish. Each request carries its `Peer` as an
/// extension, and each `HttpRefusal` is counted in `refused`.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    access: Access,
    limits: &Limits,
    refused: ReasonCounts,
    stop: CancellationToken,
) {
    refused.declare(&REASONS);
    let server = Arc::new(Server { router, access, read_time: limits.read_time, refused, stop });
    let (mut connections, tasks) = (Connections::new(limits.connections.get()), TaskTracker::new());
    while let Some(accepted) = server.stop.run_until_cancelled(listener.accept()).await {
        let (stream, from) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely there are no file descriptors left, until a connection ends.
                if WARNINGS.allows() {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Some(connection) = connections.admit() else {
            server.refuse(from, "too-many-connections", "limits.connections is reached");
            continue;
        };
        let server = server.clone();
        tasks.spawn(async move {
            if connection.evicted.run_until_cancelled(server.converse(stream, from, &connection)).await.is_none() {
                server.refuse(
                    from,
                    "too-many-connections",
                    "closed an idle connection for a new one (limits.connections)",
                );
            }
        });
    }
    drop(listener);
    tasks.close();
    let _ = timeout(GRACE, tasks.wait()).await;
}

fn too_many_connections(request: Request) -> Response {
    body::discard(request.into_body());
    let message = "too many connections (limits.connections)";
    HttpRefusal::new(StatusCode::TOO_MANY_REQUESTS, "too-many-connections", message).into_response()
}

impl Server {
    fn refuse(&self, from: SocketAddr, reason: &'static str, what: &str) {
        self.refused.add(reason, 1);
        if WARNINGS.allows() {
            tracing::warn!(%from, reason, "refused: {what}");
        }
    }

    async fn converse(self: &Arc<Self>, stream: TcpStream, from: SocketAddr, connection: &Connection) {
        let _ = stream.set_nodelay(true);
        let (stream, peer) =
            match self.stop.run_until_cancelled(timeout(self.read_time, self.access.accept(stream))).await {
                Some(Ok(Ok(accepted))) => accepted,
                // A TCP probe connects and leaves.
                Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::UnexpectedEof => return,
                Some(Ok(Err(error))) => return self.refuse(from, "tls", &format!("TLS handshake: {error}")),
                Some(Err(_)) => return self.refuse(from, "timeout", "no TLS handshake within limits.readTime"),
                None => return,
            };
        let service = service_fn(|request: Request<Incoming>| {
            let mut request = request.map(Body::new);
            request.extensions_mut().insert(peer.clone());
            let is_allowed = !connection.is_spare || MONITORING_ROUTES.contains(&request.uri().path());
            let (server, busy) = (self.clone(), connection.begin_request());
            async move {
                let response = if is_allowed {
                    server.router.clone().oneshot(request).await
                } else {
                    Ok(too_many_connections(request))
                };
                drop(busy);
                response.inspect(|response| server.count(from, response))
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        // A client that kept a spare connection would be refused on it even after a regular place became free.
        builder.http1().header_read_timeout(None).keep_alive(!connection.is_spare);
        builder.http2().max_concurrent_streams(64).max_send_buf_size(64 << 10);
        let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
        // HTTP/2 has no such switch, so a spare connection is also closed soon after its last request.
        let idle_time = if connection.is_spare { SPARE_IDLE } else { self.read_time };
        tokio::select! {
            _ = &mut serving => return,
            () = self.stop.cancelled() => {}
            () = connection.idle_for(idle_time) => {}
        }
        serving.as_mut().graceful_shutdown();
        tokio::select! {
            _ = serving => {}
            () = connection.idle_for(FAREWELL) => self.refused.add("timeout", 1),
        }
    }

    fn count(&self, from: SocketAddr, response: &Response) {
        match response.extensions().get() {
            Some(RefusalReason(reason))
                if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::CONFLICT) =>
            {
                self.refused.add(reason, 1);
            }
            Some(RefusalReason(reason)) => self.refuse(from, reason, &response.status().to_string()),
            None => {}
        }
    }
}
