//! Why a request is turned down, as its sender and the metrics are told.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use crate::{access::Denied, decode::Rejection};

/// Those that the counter shows from the start.
pub const REASONS: [&str; 11] = [
    "bad-request",
    "forbidden",
    "overloaded",
    "storage",
    "tls",
    "timeout",
    "too-large",
    "too-many-clusters",
    "too-many-connections",
    "unauthenticated",
    "unsupported-encoding",
];

/// Marks a response for the accept loop, which counts it.
#[derive(Clone, Copy)]
pub(super) struct RefusalReason(pub &'static str);

#[derive(Debug)]
pub struct HttpRefusal {
    pub status: StatusCode,
    /// The counter's label.
    pub reason: &'static str,
    pub message: String,
}

impl HttpRefusal {
    pub fn new(status: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        Self { status, reason, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad-request", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", message)
    }

    pub fn overloaded() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", "more is arriving than can be handled: send it again")
    }

    pub(super) fn with_body(&self, body: serde_json::Value) -> Response {
        let mut response = (self.status, Json(body)).into_response();
        // An API server retries at once, and does not count the attempt, only if it is told when.
        let (name, value) = match self.status {
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "5"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => (header::CACHE_CONTROL, "no-store"),
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response.extensions_mut().insert(RefusalReason(self.reason));
        response
    }
}

impl IntoResponse for HttpRefusal {
    fn into_response(self) -> Response {
        self.with_body(json!({ "error": self.message }))
    }
}

impl From<Denied> for HttpRefusal {
    fn from(denied: Denied) -> Self {
        Self::new(denied.into_response().status(), denied.reason(), denied.to_string())
    }
}

impl From<Rejection> for HttpRefusal {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::TooLarge(_) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too-large", format!("{rejection} (limits.requestSize)"))
            }
            _ => Self::bad_request(rejection.to_string()),
        }
    }
}

impl From<anyhow::Error> for HttpRefusal {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", format!("{error:#}"))
    }
}
