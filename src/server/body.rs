//! Reads request bodies within the limits of size, time and bytes in flight.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{body::HttpBody, extract::Request};
use bytesize::ByteSize;
use http::{StatusCode, header};
use http_body_util::BodyExt;

use super::HttpRefusal;
use crate::config::Limits;

/// The most memory that is set aside on the word of a `Content-Length`.
const FIRST_ALLOCATION: usize = 8 << 20;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// The bytes that all requests together may hold.
#[derive(Clone)]
pub struct Budget {
    used: Arc<AtomicUsize>,
    total: usize,
    each: usize,
    time: Duration,
}

/// A whole body, still compressed if it came so. It counts against the budget until it is dropped.
pub struct Body {
    bytes: Vec<u8>,
    used: Arc<AtomicUsize>,
}

impl Deref for Body {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        let (total, time) = (limits.in_flight_size, limits.read_time);
        Self { used: Arc::default(), total, each: limits.request_size.min(total), time }
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub async fn read(&self, request: Request) -> Result<Body, HttpRefusal> {
        let (parts, mut stream) = request.into_parts();
        // The decoder tells the compressions that it knows by their first bytes.
        let known = |name: &[u8]| {
            ["", "identity", "gzip", "x-gzip", "zstd"].iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
        };
        let media_type = parts.headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        // It is the default of OTLP's exporters and of Loki's clients.
        let result = if media_type.starts_with(b"application/x-protobuf") {
            let message = "protobuf is not read: have the sender encode as JSON (`encoding: json` for OTLP)";
            Err(HttpRefusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported-encoding", message))
        } else if parts.headers.get(header::CONTENT_ENCODING).is_none_or(|name| known(name.as_bytes())) {
            tokio::time::timeout(self.time, self.collect(&mut stream)).await.unwrap_or_else(|_| {
                let message = format!("the body took more than {:?} to arrive (limits.readTime)", self.time);
                Err(HttpRefusal::new(StatusCode::REQUEST_TIMEOUT, "timeout", message))
            })
        } else {
            let message = "Content-Encoding must be gzip or zstd, or absent";
            Err(HttpRefusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported-encoding", message))
        };
        result.inspect_err(|_| discard(stream))
    }

    async fn collect(&self, stream: &mut axum::body::Body) -> Result<Body, HttpRefusal> {
        let too_large = || {
            let key = if self.each < self.total { "requestSize" } else { "requestSize, limits.inFlightSize" };
            let message = format!("the body is larger than {} (limits.{key})", ByteSize(self.each as u64));
            HttpRefusal::new(StatusCode::PAYLOAD_TOO_LARGE, "too-large", message)
        };
        let announced = usize::try_from(stream.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > self.each {
            return Err(too_large());
        }
        if announced > self.total - self.used() {
            return Err(HttpRefusal::overloaded());
        }
        // Bytes count as they arrive, so that a sender who announces much and sends little takes nothing.
        let mut body = Body { bytes: Vec::with_capacity(announced.min(FIRST_ALLOCATION)), used: self.used.clone() };
        while let Some(frame) = stream.frame().await {
            let frame = frame.map_err(|error| HttpRefusal::bad_request(format!("cannot read the body: {error}")))?;
            let Some(data) = frame.data_ref() else { continue };
            if body.len() + data.len() > self.each {
                return Err(too_large());
            }
            let take = |used: usize| Some(used + data.len()).filter(|used| *used <= self.total);
            self.used.try_update(Ordering::Relaxed, Ordering::Relaxed, take).map_err(|_| HttpRefusal::overloaded())?;
            body.bytes.extend_from_slice(data);
        }
        Ok(body)
    }
}

/// A sender that is still writing would otherwise see a reset connection, and not the refusal.
pub fn discard(mut stream: axum::body::Body) {
    tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = stream.frame().await {} }));
}
