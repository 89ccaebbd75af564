//! Alertmanager's API v2.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{HeaderValue, header};
use serde_json::{Value, json};
use url::Url;

use super::{Alert, Message, Receiver, Request};
use crate::{access::secrets, model::Time, notify::config::AlertmanagerConfig};

/// A firing alert stays valid for this many intervals, so that a few missed repeats or a restart do not end it.
const INTERVALS_VALID: u32 = 4;

#[derive(Clone)]
pub struct Alertmanager {
    pub resend_interval: Duration,
    authorization: Option<HeaderValue>,
}

impl Alertmanager {
    pub(in crate::notify) fn new(config: &AlertmanagerConfig) -> Result<Self> {
        let resend_interval = config.resend_interval.unwrap_or(Duration::from_secs(60));
        ensure!((1..=3600).contains(&resend_interval.as_secs()), "resendInterval must be between 1s and 1h");
        let bearer = |path| {
            let mut value = HeaderValue::try_from(format!("Bearer {}", secrets::read_one(path)?))?;
            value.set_sensitive(true);
            anyhow::Ok(value)
        };
        let authorization = config.token_file.as_deref().map(bearer).transpose().context("tokenFile")?;
        Ok(Self { resend_interval, authorization })
    }

    /// Takes a replica's address with or without the API's path.
    pub fn alerts_url(mut url: Url) -> Url {
        const PATH: &str = "/api/v2/alerts";
        let prefix = url.path().trim_end_matches('/').trim_end_matches(PATH).to_owned();
        url.set_path(&(prefix + PATH));
        url
    }

    pub(super) fn render(&self, receiver: &Receiver, messages: &[Message], now: Time) -> Request {
        let posted = |alert: &Alert, ends_at: Time| {
            json!({
                "labels": alert.labels(),
                "annotations": alert.annotations(),
                // Alertmanager goes by the wall clock, which a cluster's clock can be ahead of.
                "startsAt": alert.fired_at.min(now),
                "endsAt": ends_at,
                "generatorURL": receiver.link(alert).unwrap_or_default(),
            })
        };
        let mut alerts = vec![];
        for Message { alert, replaces, .. } in messages {
            // Labels are an alert's identity there, so a new severity or cause has to end the old alert.
            alerts.extend(replaces.iter().map(|shape| posted(&Alert { shape: shape.clone(), ..alert.clone() }, now)));
            let valid = if alert.is_firing() { self.resend_interval * INTERVALS_VALID } else { Duration::ZERO };
            alerts.push(posted(alert, now + valid));
        }
        let mut request = Request::from(Value::Array(alerts));
        request.headers.extend(self.authorization.clone().map(|value| (header::AUTHORIZATION, value)));
        request
    }
}
