//! Renders the API's JSON documents, and bounds the memory that their readers hold.
//!
//! A report may have many megabytes. Readers of the same one share it, and each takes it in small pieces. If readers of
//! many different ones stall, those that have read nothing for longest are cut off.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::header;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

/// The size of all documents that are held for readers. Two fit whatever their size.
const BUDGET: usize = 64 << 20;
const PIECE: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Documents(Arc<tokio::sync::Mutex<Held>>);

/// The right to render. One document is rendered at a time, which bounds the memory and the cores that this takes.
pub struct Turn(OwnedMutexGuard<Held>);

/// In the order of their rendering.
#[derive(Default)]
struct Held(Vec<Arc<Document>>);

struct Document {
    /// Equal for two documents only if their contents are. `None` for one that is not to be shared.
    fingerprint: Option<u64>,
    length: usize,
    /// The bytes and when they were last read. `None` once they were dropped for room.
    content: Mutex<Option<(Vec<u8>, Instant)>>,
}

impl Documents {
    pub async fn turn(&self) -> Turn {
        Turn(self.0.clone().lock_owned().await)
    }
}

impl Turn {
    /// Answers with the held document that has this fingerprint. If there is none, it builds one on a blocking thread.
    pub async fn respond<T: Serialize>(
        mut self,
        fingerprint: Option<u64>,
        build: impl FnOnce() -> T + Send + 'static,
    ) -> anyhow::Result<Response> {
        if let Some(held) = self.0.0.iter().find(|held| fingerprint.is_some() && held.fingerprint == fingerprint) {
            return Ok(held.clone().response());
        }
        let rendering = tokio::task::spawn_blocking(move || {
            serde_json::to_vec(&build()).map(|bytes| self.0.add(fingerprint, bytes))
        });
        Ok(rendering.await??.response())
    }
}

impl Held {
    fn add(&mut self, fingerprint: Option<u64>, mut bytes: Vec<u8>) -> Arc<Document> {
        // Of the documents that nobody is reading, only the latest shared one may be asked for again.
        let reusable = self.0.iter().rev().find_map(|held| held.fingerprint).filter(|_| fingerprint.is_none());
        self.0.retain(|held| Arc::strong_count(held) > 1 || reusable.is_some() && held.fingerprint == reusable);
        while self.0.len() > 1 && self.0.iter().map(|held| held.length).sum::<usize>() + bytes.len() > BUDGET {
            let read_at = |index: &usize| self.0[*index].content.lock().unwrap().as_ref().map(|(_, at)| *at);
            let stalest = (0..self.0.len()).min_by_key(read_at).expect("there are two");
            *self.0.remove(stalest).content.lock().unwrap() = None;
        }
        bytes.shrink_to_fit();
        let document =
            Document { fingerprint, length: bytes.len(), content: Mutex::new(Some((bytes, Instant::now()))) };
        self.0.push_mut(Arc::new(document)).clone()
    }
}

impl Document {
    fn response(self: Arc<Self>) -> Response {
        let length = self.length;
        let headers = [
            (header::CONTENT_TYPE, "application/json"),
            (header::CONTENT_LENGTH, &length.to_string()),
            (header::CACHE_CONTROL, "private, no-cache"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let pieces = (0..length).step_by(PIECE).map(move |start| self.piece(start));
        (headers, Body::from_stream(futures_util::stream::iter(pieces))).into_response()
    }

    /// A copy, since a slice would keep the whole document in memory.
    fn piece(&self, start: usize) -> io::Result<Bytes> {
        let mut content = self.content.lock().unwrap();
        let (bytes, read_at) = content.as_mut().ok_or_else(|| io::Error::other("the reader was too slow"))?;
        *read_at = Instant::now();
        Ok(Bytes::copy_from_slice(&bytes[start..self.length.min(start + PIECE)]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(response: Response) -> Option<Bytes> {
        axum::body::to_bytes(response.into_body(), usize::MAX).await.ok()
    }

    #[tokio::test]
    async fn readers_of_one_report_share_one_rendering() {
        let documents = Documents::default();
        let respond = async |fingerprint, text: &'static str| {
            read(documents.turn().await.respond(fingerprint, move || text).await.unwrap()).await.unwrap()
        };
        assert_eq!(respond(Some(1), "first").await, r#""first""#);
        assert_eq!(respond(None, "other").await, r#""other""#);
        assert_eq!(respond(Some(1), "again").await, r#""first""#);
        assert_eq!(respond(Some(2), "later").await, r#""later""#);
        assert_eq!(documents.0.lock().await.0.len(), 1);
    }

    #[tokio::test]
    async fn stalled_readers_of_different_reports_are_cut_off_past_the_budget() {
        let mut held = Held::default();
        let stalled: Vec<_> = (0..10).map(|version| held.add(Some(version), vec![0; BUDGET / 4]).response()).collect();
        let mut lengths = vec![];
        for response in stalled {
            lengths.push(read(response).await.map(|bytes| bytes.len()));
        }
        assert_eq!(lengths, [&[None; 6][..], &[Some(BUDGET / 4); 4]].concat());
    }
}
