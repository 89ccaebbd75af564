//! The wire format of each type of receiver.

mod alertmanager;
mod pagerduty;
mod slack;
mod webhook;

use std::time::Duration;

pub(super) use self::{alertmanager::Alertmanager, pagerduty::PagerDuty, webhook::Webhook};
use super::{
    alert::{Alert, AlertShape},
    plan::Receiver,
    post::{Failure, Request},
};
use crate::model::Time;

/// One alert on its way to one receiver.
#[derive(Clone, Debug)]
pub(super) struct Message {
    /// The same on every attempt, also after a restart.
    pub id: String,
    pub alert: Alert,
    /// The other shapes in which the receiver may hold this alert.
    pub replaces: Vec<AlertShape>,
}

#[derive(Clone)]
pub(super) enum Protocol {
    Alertmanager(Alertmanager),
    PagerDuty(PagerDuty),
    Slack,
    Webhook(Webhook),
}

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Alertmanager(_) => "alertmanager",
            Self::PagerDuty(_) => "pagerduty",
            Self::Slack => "slack",
            Self::Webhook(_) => "webhook",
        }
    }

    /// Whether each message takes someone's attention.
    pub fn reaches_people(&self) -> bool {
        matches!(self, Self::PagerDuty(_) | Self::Slack)
    }

    /// The pause between requests that keeps within the receiver's rate limit.
    pub fn spacing(&self) -> Duration {
        match self {
            Self::Slack => Duration::from_secs(1),
            Self::PagerDuty(_) => Duration::from_millis(500),
            Self::Alertmanager(_) | Self::Webhook(_) => Duration::ZERO,
        }
    }
}

/// Makes one attempt. There is at least one message, and only Alertmanager and Slack take more.
pub(super) async fn send(receiver: &Receiver, messages: &[Message]) -> Result<(), Failure> {
    receiver.endpoint.post(render(receiver, messages, Time::wall())).await
}

fn render(receiver: &Receiver, messages: &[Message], now: Time) -> Request {
    match &receiver.protocol {
        Protocol::Alertmanager(alertmanager) => alertmanager.render(receiver, messages, now),
        Protocol::PagerDuty(pagerduty) => pagerduty.render(receiver, &messages[0].alert),
        Protocol::Slack => slack::render(receiver, messages),
        Protocol::Webhook(webhook) => webhook.render(receiver, &messages[0], now),
    }
}
