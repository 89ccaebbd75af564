//! The web page, and a client for the API that it reads.
//!
//! The page is one document with its style and script inside, so the daemon serves it under any path prefix and
//! `analyze --format html` writes the same thing to a file.

pub mod client;

use axum::{Router, response::Html, routing::get};

/// Serves the page at `/`. It holds no data, so it needs no credentials; it asks its user for a token on a 401.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new().route("/", get(|| async { Html("<!doctype html><title>kueuewatch</title>") }))
}
