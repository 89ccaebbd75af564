//! The web page, and a client for the API that it reads.
//!
//! The page is one document with its style and script inside, so the daemon serves it under any path prefix and
//! `analyze --format html` writes the same thing to a file.

pub mod client;
mod document;

use axum::{Router, response::Html, routing::get};
use bytes::Bytes;
pub use document::{Document, Saved};
use http::header;

/// Serves the page at `/`. It holds no data, so it needs no credentials; it asks its user for a token on a 401.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let document = Document::new(None).expect("a map of strings is valid JSON");
    let headers = [
        (header::CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", document.policy)),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CACHE_CONTROL, "no-cache".into()),
    ];
    Router::new().route("/", get((headers, Html(Bytes::from(document.to_string())))))
}
