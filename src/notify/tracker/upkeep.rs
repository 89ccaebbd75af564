//! What the passing of time does to the tracker: repeats, the end of a catch-up, failing receivers and forgetting.

use std::time::Duration;

use super::{RECENT, Tracker, flood};
use crate::{model::Time, notify::receivers::Protocol};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// How often every alert is looked at again, which is how an ignore rule's end is noticed.
const RESCAN: Duration = Duration::from_secs(10);
const SWEEP: Duration = Duration::from_secs(60);
/// A resolution that could not be delivered for this long is given up, and so is the oldest past this many.
const UNDELIVERED: (Duration, usize) = (DAY.saturating_mul(7), 50_000);
/// The same for the memory of resolved alerts, which has to outlast the retention of their findings.
const REMEMBERED: (Duration, usize) = (DAY.saturating_mul(35), 100_000);

impl Tracker {
    /// Call this several times a second.
    pub fn tick(&mut self, now: Time) {
        let mut released = vec![];
        for (cluster, catch_up) in self.clusters.iter_mut().filter(|(_, catch_up)| catch_up.is_catching_up()) {
            catch_up.tick(now);
            released.extend((!catch_up.is_catching_up()).then(|| cluster.clone()));
        }
        released.iter().for_each(|cluster| self.queue_cluster(cluster));
        for outbox in self.outboxes.values_mut() {
            let interval = match &outbox.receiver.protocol {
                Protocol::Alertmanager(alertmanager) => alertmanager.resend_interval,
                _ => RESCAN,
            };
            if has_passed(interval, outbox.scanned_at, now) {
                outbox.scanned_at = now;
                self.entries.keys().for_each(|key| outbox.offer(key, false));
            }
        }
        self.report_failing(now);
        self.report_behind(now);
        if has_passed(SWEEP, self.swept_at, now) {
            self.swept_at = now;
            self.sweep(now);
        }
    }

    fn report_failing(&mut self, now: Time) {
        let failing = self
            .outboxes
            .values()
            .filter(|outbox| outbox.failing_since.is_some_and(|since| now.since(since) >= self.plan.failing_after));
        let alerts = failing.map(|outbox| {
            let mut alert = outbox.failure_alert(now);
            alert.shape.severity = self.worst_pending(outbox, now);
            alert
        });
        for alert in alerts.collect::<Vec<_>>() {
            self.raise(alert, now);
        }
    }

    fn report_behind(&mut self, now: Time) {
        let mut changed = vec![];
        for outbox in self.outboxes.values_mut() {
            let overdue = outbox.busy_since.is_some_and(|since| now.since(since) >= self.plan.failing_after);
            // One that is failing has an alert for that.
            let behind = overdue && (outbox.status.behind || outbox.failing_since.is_none());
            if std::mem::replace(&mut outbox.status.behind, behind) != behind {
                changed.push((outbox.behind_alert(now), behind));
            }
        }
        for (alert, behind) in changed {
            if behind { self.raise(alert, now) } else { self.clear(&alert, now) }
        }
    }

    fn sweep(&mut self, now: Time) {
        if now.since(self.started_at) >= RECENT {
            for key in self.keys(|entry| entry.restored && entry.is_fault() && entry.summary.is_none()) {
                self.end(&key, now);
            }
            // The analyzer that took the cluster over, if any did, has had all this time to resolve these.
            for key in self.keys(|entry| {
                let abandoned = entry.is_firing_finding() && !self.clusters.contains_key(&entry.alert.cluster);
                abandoned && now.since(entry.changed_at) >= REMEMBERED.0
            }) {
                self.retract_lost(&key, now);
            }
            self.refresh_summaries(now);
        }
        let resolved = self.entries.iter().filter(|(_, entry)| !entry.alert.is_firing());
        for key in expired(resolved.map(|(key, entry)| (entry.changed_at, key)), UNDELIVERED, now) {
            let standings = self.entries.get_mut(&key).map(|entry| std::mem::take(&mut entry.standings));
            for (receiver, _) in standings.into_iter().flatten().filter(|(_, standing)| !standing.resolution_accepted) {
                let outbox = self.outbox_mut(&receiver);
                outbox.status.dropped += u64::from(!outbox.refused.contains(&key));
            }
            self.close_if_done(&key, now);
        }
        for key in expired(self.closed.iter().map(|(key, closed)| (closed.at, key)), REMEMBERED, now) {
            self.closed.remove(&key);
            self.unsaved.insert(key);
        }
        for outbox in self.outboxes.values_mut() {
            outbox.keep_only(|key| self.entries.contains_key(key));
            outbox.announced.retain(|_, times| times.back().is_some_and(|at| now.since(*at) < flood::WINDOW));
        }
    }
}

/// Also true if the wall clock was set back, so that nothing waits for it to return.
pub(super) fn has_passed(interval: Duration, then: Time, now: Time) -> bool {
    now.since(then) >= interval || now < then
}

/// The keys that are older than the age, or are not among the newest of that number.
fn expired<'a>(
    keys: impl Iterator<Item = (Time, &'a String)>,
    (age, most): (Duration, usize),
    now: Time,
) -> Vec<String> {
    let mut keys: Vec<_> = keys.collect();
    let excess = keys.len().saturating_sub(most);
    if excess > 0 {
        keys.select_nth_unstable(excess);
    }
    let old = keys.into_iter().enumerate().filter(|(index, (at, _))| *index < excess || now.since(*at) >= age);
    old.map(|(_, (_, key))| key.clone()).collect()
}
