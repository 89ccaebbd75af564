//! Takes on the duty to resolve what another analyzer may have announced for a cluster.

use std::collections::BTreeMap;

use super::{
    TrackedAlert, Tracker,
    entry::{FloodSummary, ReceiverStanding},
    flood::{empty_summary, summary_key},
};
use crate::{
    model::Time,
    notify::{alert::Alert, receivers::Protocol},
};

impl Tracker {
    /// `alerts` are all of the cluster's, and are in the tracker already.
    pub(super) fn take_over(&mut self, alerts: &[Alert], now: Time) {
        let receivers = self.plan.receivers.clone();
        for receiver in &receivers {
            // For each summary that there could have been: the alerts that fit it, and how many of them still fire.
            let mut groups = BTreeMap::<_, (Vec<_>, usize)>::new();
            let wanted: Vec<_> = alerts
                .iter()
                .filter(|alert| receiver.wants(alert) && !self.is_muted(&self.outboxes[&receiver.key], alert, now))
                .collect();
            for alert in wanted {
                let (members, firing) = groups.entry(summary_key(alert, &receiver.key)).or_default();
                members.push(alert);
                if alert.is_firing()
                    && let Some(standing) = self.standing_mut(&super::key_of(alert), &receiver.key)
                {
                    *firing += 1;
                    if standing.may_hold.is_empty() {
                        standing.may_hold.push(alert.shape.clone());
                    }
                }
            }
            // PagerDuty keeps an incident open until it is resolved, and ignores the resolution of an unknown one.
            // So it is safe, and necessary, to resolve a summary that the other analyzer may have sent.
            if matches!(receiver.protocol, Protocol::PagerDuty(_)) {
                let limit = self.plan.summarize_above;
                for (key, (members, firing)) in groups {
                    if members.len() > limit && firing <= limit && !self.entries.contains_key(&key) {
                        self.resolve_unknown_summary(key, members[0], &receiver.key, now);
                    }
                }
            }
        }
    }

    fn resolve_unknown_summary(&mut self, key: String, member: &Alert, receiver: &str, now: Time) {
        let alert = Alert { resolved_at: Some(now), ..empty_summary(member) };
        let standing = ReceiverStanding { may_hold: vec![alert.shape.clone()], ..ReceiverStanding::default() };
        let entry = TrackedAlert {
            alert,
            changed_at: now,
            before: self.closed.remove(&key),
            standings: [(receiver.to_owned(), standing)].into(),
            summary: Some(FloodSummary { receiver: receiver.to_owned(), ..FloodSummary::default() }),
            restored: false,
        };
        self.unsaved.insert(key.clone());
        self.entries.insert(key, entry);
    }
}
