//! An HTTP server on loopback that records what it is sent.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::eventually;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// What it was answered with.
    pub status: u16,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// Stops when dropped.
pub struct Receiver {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: Runtime,
}

impl Receiver {
    /// Answers 200 to everything.
    pub fn start() -> Self {
        Self::answering(|_| StatusCode::OK)
    }

    pub fn answering<R: IntoResponse>(answer: impl FnMut(&Request) -> R + Send + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (log, answer) = (requests.clone(), Arc::new(Mutex::new(answer)));
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = Request { at: Instant::now(), path: uri.to_string(), headers, body: body.into(), status: 0 };
            let response: Response = answer.lock().unwrap()(&request).into_response();
            log.lock().unwrap().push(Request { status: response.status().as_u16(), ..request });
            response
        };
        let app = Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(async { axum::serve(listener, app).await });
        Self { port, requests, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook", self.port)
    }

    /// Every request so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The JSON bodies that were answered with success.
    pub fn accepted(&self) -> Vec<Value> {
        self.requests().iter().filter(|request| request.status < 300).map(Request::json).collect()
    }

    /// The accepted alerts of a webhook in Alertmanager's shape: `status`, `labels` (`id`, `kind`, `cause`, `cluster`,
    /// `namespace`, `owner_kind`, `owner`, `severity`...), `annotations`, `startsAt`, `endsAt`.
    pub fn alerts(&self) -> Vec<Value> {
        self.accepted().iter().flat_map(|body| body["alerts"].as_array().unwrap().clone()).collect()
    }

    /// Waits for an alert that is `firing` or `resolved` and has these labels.
    #[track_caller]
    pub fn wait_for(&self, status: &str, labels: &[(&str, &str)]) -> Value {
        let fits = |alert: &Value| {
            alert["status"] == status && labels.iter().all(|(name, value)| alert["labels"][name] == *value)
        };
        eventually(&format!("a {status} alert with {labels:?}"), || self.alerts().into_iter().find(fits))
    }
}
