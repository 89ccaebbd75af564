//! The order in which a receiver that gets every alert is sent them: the worst first.

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use super::{Tracker, flood, outbox::MessageKind, upkeep::has_passed};
use crate::model::{Severity, Time};

/// A queue that is longer than this is sorted at most once in `SORT_EVERY`, and not before each request.
const SHORT_QUEUE: usize = 256;
const SORT_EVERY: Duration = Duration::from_secs(1);

/// From the first to be sent to the last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Critical,
    /// The first warning of a cause tells more than the next of many alike critical alerts.
    FirstWarningOfItsCause,
    CriticalInFlood,
    OtherFiring,
    Resolved,
    Repeat,
}

impl Tracker {
    pub(super) fn pop_worst(&mut self, receiver: &str, limit: usize, now: Time) -> Vec<(String, MessageKind)> {
        self.put_worst_first(receiver, now);
        self.pop_steps(receiver, limit, now)
    }

    fn put_worst_first(&mut self, receiver: &str, now: Time) {
        let outbox = &self.outboxes[receiver];
        let is_due = outbox.len() <= SHORT_QUEUE || has_passed(SORT_EVERY, outbox.sorted_at, now);
        // What has just failed is at the back, and stays there so that it cannot hold up the rest.
        if outbox.is_sorted || !is_due || outbox.failing_since.is_some() {
            return;
        }
        let mut steps = self.pop_steps(receiver, usize::MAX, now);
        steps.sort_by_cached_key(|(key, _)| Reverse(self.entries[key].alert.shape.severity));
        let (outbox, mut counts) = (&self.outboxes[receiver], HashMap::new());
        let rank = |(key, step): (String, MessageKind)| {
            let alert = &self.entries[&key].alert;
            if step == MessageKind::Repeat {
                return ((Urgency::Repeat, Reverse(Severity::Info), 0), key);
            }
            if step == MessageKind::Resolve || !alert.is_firing() {
                return ((Urgency::Resolved, Reverse(Severity::Info), 0), key);
            }
            // How many alike alerts go before this one. Sorting by it lets the causes take turns.
            let count = counts.entry(flood::group(alert)).or_insert_with_key(|id| outbox.recently_announced(id, now));
            let before = std::mem::replace(count, *count + 1);
            let urgency = match alert.shape.severity {
                Severity::Critical if before < self.plan.summarize_above => Urgency::Critical,
                Severity::Critical => Urgency::CriticalInFlood,
                Severity::Warning if before == 0 => Urgency::FirstWarningOfItsCause,
                Severity::Warning | Severity::Info => Urgency::OtherFiring,
            };
            ((urgency, Reverse(alert.shape.severity), before), key)
        };
        let mut ranked: Vec<_> = steps.into_iter().map(rank).collect();
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        let outbox = self.outbox_mut(receiver);
        ranked.iter().for_each(|(_, key)| outbox.offer(key, false));
        (outbox.is_sorted, outbox.sorted_at) = (true, now);
    }
}
