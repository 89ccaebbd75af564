//! What keeps an alert from a receiver whose routes would take it: an ignore rule, or a Kueue outage that explains it.

use super::{Outbox, Tracker, key_of};
use crate::{
    model::{Outcome, Time},
    notify::{alert::Alert, routing::IgnoreTarget},
};

impl Tracker {
    pub(super) fn is_muted(&self, outbox: &Outbox, alert: &Alert, now: Time) -> bool {
        self.is_ignored(alert, now) || alert.explained && self.hears_of_outage(outbox, &alert.cluster, now)
    }

    /// A summary is never ignored itself. Its ignored members leave it.
    pub(super) fn is_ignored(&self, alert: &Alert, now: Time) -> bool {
        let target = IgnoreTarget::from(alert);
        alert.shape.members == 0 && self.plan.ignore.iter().any(|rule| rule.matches(&target, now))
    }

    /// An outage has no namespace or queue, so a team's own receiver usually does not hear of it. It must then hear of
    /// the team's stuck jobs.
    fn hears_of_outage(&self, outbox: &Outbox, cluster: &str, now: Time) -> bool {
        self.outages.get(cluster).is_some_and(|outage| {
            outbox.receiver.wants(outage) && !self.is_ignored(outage, now) && !outbox.refused.contains(&key_of(outage))
        })
    }

    pub(super) fn note_outages(&mut self, alerts: &[Alert]) {
        for outage in alerts.iter().filter(|alert| alert.is_outage()) {
            let known = self.outages.get(&outage.cluster);
            if known.is_some_and(|known| known.id != outage.id && known.fired_at > outage.fired_at) {
                continue;
            }
            if outage.outcome == Some(Outcome::Retracted) {
                self.outages.remove(&outage.cluster);
            } else {
                self.outages.insert(outage.cluster.clone(), outage.clone());
            }
        }
    }

    /// Call `refresh_summaries` afterwards.
    pub(super) fn leave_summaries_if_ignored(&mut self, key: &str, now: Time) {
        let Some(entry) = self.entries.get(key) else { return };
        if entry.standings.values().all(|standing| standing.summary.is_none()) || !self.is_ignored(&entry.alert, now) {
            return;
        }
        let standings = self.entries.get_mut(key).into_iter().flat_map(|entry| entry.standings.values_mut());
        for left in standings.filter_map(|standing| standing.summary.take()).collect::<Vec<_>>() {
            if let Some(summary) = self.entries.get_mut(&left).and_then(|entry| entry.summary.as_mut()) {
                summary.members.remove(key);
            }
            self.stale_summaries.insert(left);
        }
        self.unsaved.insert(key.to_owned());
    }
}
