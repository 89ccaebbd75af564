//! The accept loop, with its limits on connections and idle time.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Router, body::Body, extract::Request, response::Response};
use http::StatusCode;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::refusal::{Counted, REASONS};
use crate::{
    access::Access,
    config::Limits,
    telemetry::{ReasonCounts, Throttle},
};

/// How long the requests that are under way get when the server stops.
const GRACE: Duration = Duration::from_secs(8);

/// How long a connection with no request under way gets to close by itself.
const FAREWELL: Duration = Duration::from_secs(1);

/// The connections past the limit that are told so at one time. Others are closed at once.
const APOLOGIES: usize = 32;
const APOLOGY: &[u8] = b"HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\nconnection: close\r\n\
    content-type: application/json\r\ncontent-length: 53\r\n\r\n{\"error\":\"too many connections (limits.connections)\"}";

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
/// extension, and each `Refusal` is counted in `refused`.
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
    let slots = Arc::new(Semaphore::new(limits.connections.get().min(Semaphore::MAX_PERMITS)));
    let (apologies, connections) = (Arc::new(Semaphore::new(APOLOGIES)), TaskTracker::new());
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
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            let server = server.clone();
            connections.spawn(async move {
                server.converse(stream, from).await;
                drop(slot);
            });
            continue;
        }
        server.refuse(from, "too-many-connections", "limits.connections is reached");
        if let Some(slot) = apologies.clone().try_acquire_owned().ok().filter(|_| !server.access.is_tls()) {
            tokio::spawn(async move { (timeout(FAREWELL, apologize(stream)).await, drop(slot)) });
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(GRACE, connections.wait()).await;
}

async fn apologize(mut stream: TcpStream) -> std::io::Result<u64> {
    // A client treats a response that comes before its request as an error.
    stream.read_u8().await?;
    stream.write_all(APOLOGY).await?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

/// Counts a request as under way while it lives.
struct Busy(watch::Sender<usize>);

impl Busy {
    fn new(requests: &watch::Sender<usize>) -> Self {
        requests.send_modify(|count| *count += 1);
        Self(requests.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// Ends once no request has been under way for `time`.
async fn idle(requests: &mut watch::Receiver<usize>, time: Duration) {
    while timeout(time, requests.changed()).await.is_ok() || *requests.borrow() > 0 {}
}

impl Server {
    fn refuse(&self, from: SocketAddr, reason: &'static str, what: &str) {
        self.refused.add(reason, 1);
        if WARNINGS.allows() {
            tracing::warn!(%from, reason, "refused: {what}");
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, from: SocketAddr) {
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
        let (busy, mut requests) = watch::channel(0);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer.clone());
            let (server, busy) = (self.clone(), Busy::new(&busy));
            async move {
                let response = server.router.clone().oneshot(request.map(Body::new)).await;
                drop(busy);
                response.inspect(|response| server.count(from, response))
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().header_read_timeout(None).http2().max_concurrent_streams(64);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = self.stop.cancelled() => {}
            () = idle(&mut requests, self.read_time) => {}
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            () = idle(&mut requests, FAREWELL) => self.refused.add("timeout", 1),
        }
    }

    fn count(&self, from: SocketAddr, response: &Response) {
        match response.extensions().get() {
            Some(Counted(reason)) if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::CONFLICT) => {
                self.refused.add(reason, 1);
            }
            Some(Counted(reason)) => self.refuse(from, reason, &response.status().to_string()),
            None => {}
        }
    }
}
