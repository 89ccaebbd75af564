//! PagerDuty's Events API v2.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Alert, Receiver, Request};
use crate::{access::secrets, notify::alert::shorten};

const SUMMARY_LIMIT: usize = 1024;
/// Keeps the event far below its limit of 512 KB.
const DETAIL_LIMIT: usize = 16_000;
const NAME_LIMIT: usize = 255;

#[derive(Clone)]
pub struct PagerDuty {
    routing_key: String,
}

impl PagerDuty {
    pub const URL: &str = "https://events.pagerduty.com/v2/enqueue";

    pub fn new(key_file: &Path) -> Result<Self> {
        let routing_key = secrets::read_one(key_file)?;
        let length = routing_key.chars().count();
        ensure!(length == 32, "an Events API v2 integration key has 32 characters, and this has {length}");
        Ok(Self { routing_key })
    }

    pub(super) fn render(&self, receiver: &Receiver, alert: &Alert) -> Request {
        let mut event = json!({
            "routing_key": self.routing_key,
            "dedup_key": format!("kueuewatch-{}", alert.id),
            "event_action": if alert.is_firing() { "trigger" } else { "resolve" },
        });
        if alert.is_firing() {
            let details = alert.labels().into_iter().chain(alert.annotations());
            let details = details.map(|(name, value)| (name.to_owned(), shorten(&value, DETAIL_LIMIT).into()));
            event["client"] = json!("kueuewatch");
            event["payload"] = json!({
                "summary": shorten(&alert.summary, SUMMARY_LIMIT),
                "source": if alert.cluster.is_empty() { "kueuewatch" } else { &alert.cluster },
                "severity": alert.shape.severity,
                "timestamp": alert.fired_at,
                "class": format!("{}/{}", alert.kind, alert.shape.cause),
                "custom_details": details.collect::<serde_json::Map<_, _>>(),
            });
            for (field, value) in [("component", &alert.topic()), ("group", &alert.queue)] {
                if !value.is_empty() {
                    event["payload"][field] = json!(shorten(value, NAME_LIMIT));
                }
            }
            if let Some(link) = receiver.link(alert) {
                event["links"] = json!([{"href": link, "text": "Open in kueuewatch"}]);
                event["client_url"] = json!(link);
            }
        }
        event.into()
    }
}
