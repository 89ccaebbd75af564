//! The generic webhook: Alertmanager's webhook body (version 4), with the headers of Standard Webhooks.

use std::path::Path;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use ring::hmac;
use serde_json::json;

use super::{Message, Receiver, Request};
use crate::{access::secrets, model::Time};

/// Go's zero time, which Alertmanager sends as the end of an alert that still fires.
const NO_END: &str = "0001-01-01T00:00:00Z";

#[derive(Clone, Default)]
pub struct Webhook {
    keys: Vec<hmac::Key>,
}

impl Webhook {
    /// Signs with every secret in the file, so that one can be rotated.
    pub fn signed(secret_file: &Path) -> Result<Self> {
        let keys = secrets::read_lines(secret_file)?.iter().map(|secret| key(secret)).collect::<Option<_>>();
        Ok(Self { keys: keys.context("each line must be `whsec_` and the base64 of 24 to 64 random bytes")? })
    }

    pub(super) fn render(&self, receiver: &Receiver, message: &Message, now: Time) -> Request {
        let alert = &message.alert;
        let (labels, annotations) = (alert.labels(), alert.annotations());
        let mut request = Request::from(json!({
            "version": "4",
            "groupKey": format!("{{}}:{{id={:?}}}", alert.id),
            "truncatedAlerts": 0,
            "status": alert.status(),
            "receiver": receiver.name,
            "groupLabels": {"id": alert.id},
            "commonLabels": labels,
            "commonAnnotations": annotations,
            "externalURL": receiver.page.as_deref().unwrap_or_default().trim_end_matches('/'),
            "alerts": [{
                "status": alert.status(),
                "labels": labels,
                "annotations": annotations,
                "startsAt": alert.fired_at,
                "endsAt": alert.resolved_at.map_or(NO_END.into(), |end| end.max(alert.fired_at).to_string()),
                "generatorURL": receiver.link(alert).unwrap_or_default(),
                "fingerprint": alert.id,
            }],
        }));
        let (id, timestamp) = (format!("msg_{}", message.id), now.utc().timestamp().to_string());
        let signature = self.sign(&id, &timestamp, &request.body);
        for (name, value) in [("webhook-id", id), ("webhook-timestamp", timestamp), ("webhook-signature", signature)] {
            if !value.is_empty() {
                request.headers.insert(name, HeaderValue::try_from(value).expect("digits and base64 fit a header"));
            }
        }
        request
    }

    fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let content = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
        let signatures =
            self.keys.iter().map(|key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, &content))));
        signatures.collect::<Vec<_>>().join(" ")
    }
}

fn key(secret: &str) -> Option<hmac::Key> {
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    (24..=64).contains(&bytes.len()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_the_published_example_of_standard_webhooks() {
        let webhook = Webhook { keys: vec![key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap()] };
        let signature = webhook.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", br#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
