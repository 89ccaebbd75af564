//! Stand-ins for Slack, PagerDuty and a Standard Webhooks consumer, which enforce the documented limits.
//!
//! Each answers its first request with 500 and its second with 429.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use serde_json::Value;

use crate::support::{
    CANARY,
    receiver::{Receiver, Request},
};

pub const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";
const SIGNING_KEY: &[u8; 32] = b"thirty-two bytes for a test only";
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// `rate` is the most requests in a time.
fn mock(rate: (usize, Duration), success: StatusCode, valid: fn(&Request) -> bool) -> Receiver {
    let (mut times, mut count) = (VecDeque::<Instant>::new(), 0);
    Receiver::answering(move |request| -> Response {
        count += 1;
        times.retain(|at| request.at - *at < rate.1);
        times.push_back(request.at);
        if count == 1 {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot handle {}", request.path)).into_response()
        } else if count == 2 || times.len() > rate.0 {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", RETRY_AFTER.as_secs().to_string())]).into_response()
        } else if request.header("content-type") == "application/json" && valid(request) {
            success.into_response()
        } else {
            StatusCode::BAD_REQUEST.into_response()
        }
    })
}

/// Asserts that the mock refused only what it always refuses, that its `Retry-After` was kept, and that it saw no secret.
#[track_caller]
pub fn assert_well_treated(mock: &Receiver) {
    let requests = mock.requests();
    assert!(requests[2].at - requests[1].at >= RETRY_AFTER);
    for request in &requests[2..] {
        let body = String::from_utf8_lossy(&request.body);
        assert!(request.status < 300 && !body.contains(CANARY), "{} for {body}", request.status);
    }
}

fn fits(text: &Value, limit: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=limit).contains(&text.chars().count()))
}

pub fn slack() -> Receiver {
    mock((1, Duration::from_secs(1)), StatusCode::OK, |request| {
        let body = request.json();
        let text =
            |text: &Value| (text["type"] == "mrkdwn" || text["type"] == "plain_text") && fits(&text["text"], 3000);
        let block = |block: &Value| match (block["type"].as_str(), block["elements"].as_array()) {
            (Some("section"), _) => text(&block["text"]),
            (Some("context"), Some(elements)) => (1..=10).contains(&elements.len()) && elements.iter().all(text),
            _ => false,
        };
        let blocks = body["blocks"].as_array().unwrap();
        fits(&body["text"], 40_000) && blocks.len() <= 50 && blocks.iter().all(block)
    })
}

pub fn pagerduty() -> Receiver {
    mock((120, Duration::from_secs(60)), StatusCode::ACCEPTED, |request| {
        let event = request.json();
        let payload = &event["payload"];
        let severities = ["critical", "error", "warning", "info"];
        let trigger = event["event_action"] == "trigger"
            && fits(&payload["summary"], 1024)
            && fits(&payload["source"], usize::MAX)
            && severities.iter().any(|severity| payload["severity"] == *severity);
        request.body.len() <= 512_000
            && event["routing_key"] == ROUTING_KEY
            && fits(&event["dedup_key"], 255)
            && (trigger || event["event_action"] == "resolve")
    })
}

pub fn signing_secret() -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(SIGNING_KEY))
}

pub fn signed_webhook() -> Receiver {
    mock((usize::MAX, Duration::ZERO), StatusCode::NO_CONTENT, |request| {
        let (id, timestamp) = (request.header("webhook-id"), request.header("webhook-timestamp"));
        let content = [format!("{id}.{timestamp}.").as_bytes(), &request.body].concat();
        let key = hmac::Key::new(hmac::HMAC_SHA256, SIGNING_KEY);
        let mut signatures = request.header("webhook-signature").split(' ').filter_map(|one| one.strip_prefix("v1,"));
        signatures.any(|signature| hmac::verify(&key, &content, &BASE64_STANDARD.decode(signature).unwrap()).is_ok())
            && (chrono::Utc::now().timestamp() - timestamp.parse::<i64>().unwrap()).abs() <= 300
            && request.body.len() <= 20_000
    })
}
