//! Decides who must be told what. It does no I/O and reads no clock.
//!
//! It keeps no queue of messages. It keeps each alert's present state and what each receiver has heard of it, and a
//! message is the difference. So a dead receiver costs no more than one row an alert, and a repeat changes nothing.

mod catch_up;
mod entry;
mod flood;
mod muting;
mod order;
mod outbox;
mod refresh;
mod rows;
mod takeover;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

#[cfg(test)]
pub use self::rows::describe_rows;
pub use self::rows::migrate_from_format_1;
use self::{
    catch_up::CatchUp,
    entry::{Closed, ReceiverStanding, TrackedAlert},
    outbox::Outbox,
};
pub use self::{catch_up::Timeliness, outbox::ReceiverStatus};
use super::{Plan, Row, alert::Alert, receivers::Protocol};
use crate::model::{Finding, Outcome, State, Time};

/// People are not told of a finding that resolved longer ago than this, unless they had heard that it fired.
const RECENT: Duration = Duration::from_secs(15 * 60);

/// How an alert reached the tracker, which decides who hears of a resolution that was never announced.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Live,
    CatchingUp,
    /// Another analyzer had the cluster, and may have announced what resolved after this time.
    TakenOver(Time),
}

pub(super) struct Tracker {
    plan: Plan,
    /// By the receiver's key.
    outboxes: BTreeMap<String, Outbox>,
    /// By cluster and ID, as are `closed` and `unsaved`.
    entries: BTreeMap<String, TrackedAlert>,
    closed: HashMap<String, Closed>,
    unsaved: BTreeSet<String>,
    /// The clusters that this process alerts for. Nothing is sent about the firing findings of any other cluster.
    clusters: HashMap<String, CatchUp>,
    /// The latest Kueue outage of each cluster. It goes on explaining findings for a while after it has resolved.
    outages: HashMap<String, Alert>,
    /// Summaries whose members changed.
    stale_summaries: BTreeSet<String>,
    started_at: Time,
    swept_at: Time,
}

fn key_of(alert: &Alert) -> String {
    format!("{}/{}", alert.cluster, alert.id)
}

fn alerts_of(findings: Vec<Finding>) -> Vec<Alert> {
    findings.into_iter().filter(|finding| finding.state != State::Pending).map(Alert::from).collect()
}

impl Tracker {
    pub fn new(plan: Plan, now: Time) -> Self {
        let (outboxes, entries, closed, unsaved, clusters, outages, stale_summaries) = Default::default();
        Self {
            plan,
            outboxes,
            entries,
            closed,
            unsaved,
            clusters,
            outages,
            stale_summaries,
            started_at: now,
            swept_at: now,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn reconfigure(&mut self, plan: Plan, now: Time) {
        self.plan = plan;
        self.resume(now);
    }

    /// Brings the outboxes and the entries in line with the plan's receivers.
    pub fn resume(&mut self, now: Time) {
        let mut old = std::mem::take(&mut self.outboxes);
        for receiver in &self.plan.receivers {
            self.outboxes.insert(receiver.key.clone(), Outbox::new(receiver.clone(), old.remove(&receiver.key)));
        }
        for (key, entry) in &mut self.entries {
            let before = entry.standings.len();
            entry.standings.retain(|receiver, _| self.outboxes.contains_key(receiver));
            if entry.standings.len() != before {
                self.unsaved.insert(key.clone());
            }
        }
        let orphaned =
            |entry: &TrackedAlert| entry.summary.as_ref().is_some_and(|of| !self.outboxes.contains_key(&of.receiver));
        self.unsaved.extend(self.entries.extract_if(.., |_, entry| orphaned(entry)).map(|(key, _)| key));
        for key in self.keys(|_| true) {
            self.leave_summaries_if_ignored(&key, now);
            self.close_if_done(&key, now);
        }
        self.refresh_summaries(now);
        for outbox in old.values() {
            self.clear(&outbox.failure_alert(now), now);
            self.clear(&outbox.behind_alert(now), now);
        }
        self.queue(&self.keys(|_| true));
    }

    pub fn submit(
        &mut self,
        cluster: &str,
        clock: Option<Time>,
        timeliness: Timeliness,
        findings: Vec<Finding>,
        now: Time,
    ) {
        let was_held = self.is_held(cluster);
        let was_catching_up = was_held && self.clusters.contains_key(cluster);
        let catch_up = self.clusters.entry(cluster.to_owned()).or_default();
        catch_up.observe(clock, timeliness, now);
        let held = catch_up.is_catching_up();
        // The findings of the batch that ends a catch-up are still old news.
        let arrival = if held || was_catching_up { Arrival::CatchingUp } else { Arrival::Live };
        self.update_all(alerts_of(findings), arrival, now);
        if was_held && !held {
            self.queue_cluster(cluster);
        }
    }

    /// Takes all of a cluster's findings after its state was rebuilt.
    pub fn sync(&mut self, cluster: &str, findings: Vec<Finding>, resolved_after: Option<Time>, now: Time) {
        self.clusters.insert(cluster.to_owned(), CatchUp::rebuilt(now));
        let alerts = alerts_of(findings);
        let known: HashSet<_> = alerts.iter().map(|alert| alert.id.as_str()).collect();
        let vanished = self.keys(|entry| {
            let alert = &entry.alert;
            alert.cluster == cluster && !entry.is_fault() && entry.summary.is_none() && !known.contains(&*alert.id)
        });
        for key in vanished {
            self.retract_lost(&key, now);
        }
        self.update_all(alerts.clone(), resolved_after.map_or(Arrival::CatchingUp, Arrival::TakenOver), now);
        if resolved_after.is_some() {
            self.take_over(&alerts, now);
        }
        self.queue_cluster(cluster);
    }

    /// Stops alerting for a cluster. What its receivers were told is kept, in case it comes back.
    pub fn forget(&mut self, cluster: &str, now: Time) {
        self.clusters.remove(cluster);
        self.outages.remove(cluster);
        // Faults are about this process, so the analyzer that takes over will not resolve them.
        for key in self.keys(|entry| entry.is_fault() && entry.alert.cluster == cluster) {
            self.end(&key, now);
        }
        self.refresh_summaries(now);
    }

    /// Raises a fault of the daemon's, or updates its text.
    pub fn raise(&mut self, mut alert: Alert, now: Time) {
        let open = self.entries.get(&key_of(&alert)).map(|entry| &entry.alert).filter(|open| open.is_firing());
        if let Some(open) = open {
            (alert.since, alert.fired_at) = (open.since, open.fired_at);
        }
        self.update(alert, Arrival::Live, now);
        self.refresh_summaries(now);
    }

    pub fn clear(&mut self, alert: &Alert, now: Time) {
        self.end(&key_of(alert), now);
        self.refresh_summaries(now);
    }

    fn update_all(&mut self, alerts: Vec<Alert>, arrival: Arrival, now: Time) {
        self.note_outages(&alerts);
        for alert in alerts {
            self.update(alert, arrival, now);
        }
        self.refresh_summaries(now);
    }

    fn update(&mut self, alert: Alert, arrival: Arrival, now: Time) {
        self.update_at(key_of(&alert), alert, arrival, now);
    }

    /// Resolves a fault.
    fn end(&mut self, key: &str, now: Time) {
        if let Some(entry) = self.entries.get(key).filter(|entry| entry.alert.is_firing()) {
            let alert = Alert { resolved_at: Some(now), ..entry.alert.clone() };
            self.update_at(key.to_owned(), alert, Arrival::Live, now);
        }
    }

    fn update_at(&mut self, key: String, alert: Alert, arrival: Arrival, now: Time) {
        let old = self.entries.remove(&key);
        if old.is_none() && !alert.is_firing() && self.closed.get(&key).is_some_and(|was| was.count >= alert.count) {
            return;
        }
        let is_new = old.is_none();
        let mut entry =
            old.unwrap_or_else(|| TrackedAlert { before: self.closed.remove(&key), ..TrackedAlert::default() });
        let earlier = std::mem::replace(&mut entry.alert, alert);
        let turned = is_new || earlier.is_firing() != entry.alert.is_firing();
        let reshaped = earlier.shape != entry.alert.shape || earlier.explained != entry.alert.explained;
        let changed = turned || reshaped || earlier.count != entry.alert.count || entry.restored;
        entry.restored = false;
        if turned {
            entry.changed_at = now;
            if !entry.alert.is_firing() {
                self.address_resolution(&key, &mut entry, (!is_new).then_some(&earlier), arrival, now);
            } else if !is_new {
                entry.before = Some(Closed { count: earlier.count, episodes: entry.episode() + 1, at: now });
                entry.standings.retain(|_, standing| !standing.resolution_accepted);
            }
        }
        if changed {
            self.stale_summaries.extend(entry.standings.values().filter_map(|standing| standing.summary.clone()));
            self.unsaved.insert(key.clone());
        }
        self.entries.insert(key.clone(), entry);
        self.leave_summaries_if_ignored(&key, now);
        if changed && !self.close_if_done(&key, now) {
            for outbox in self.outboxes.values_mut() {
                outbox.offer(&key, turned || reshaped);
            }
        }
    }

    /// Decides which receivers get the resolution, and which of them must first get the announcement that they missed.
    /// `firing` is the alert as it last fired.
    fn address_resolution(
        &mut self,
        key: &str,
        entry: &mut TrackedAlert,
        firing: Option<&Alert>,
        arrival: Arrival,
        now: Time,
    ) {
        let alert = &entry.alert;
        let ended_at = alert.resolved_at.unwrap_or(now);
        let recent = now.since(ended_at) < RECENT || self.clusters.get(&alert.cluster).is_some_and(CatchUp::is_replay);
        let told_before = entry.before.is_some_and(|before| before.count >= alert.count && alert.count > 0);
        let is_news = alert.outcome != Some(Outcome::Retracted) && !told_before;
        for (name, outbox) in &self.outboxes {
            let mut standing = entry.standings.remove(name).unwrap_or_default();
            let summary = standing.summary.take();
            if let Some(summary) = summary.as_ref().and_then(|summary| self.entries.get_mut(summary)?.summary.as_mut())
            {
                summary.members.remove(key);
            }
            let wanted = summary.is_none() && self.is_for(outbox, entry, firing.unwrap_or(alert), now);
            self.stale_summaries.extend(summary);
            let is_webhook = matches!(outbox.receiver.protocol, Protocol::Webhook(_));
            let announce = match arrival {
                Arrival::Live => recent || firing.is_some(),
                Arrival::CatchingUp => is_webhook && (recent || !standing.may_hold.is_empty()),
                Arrival::TakenOver(_) => false,
            };
            let on_its_own = match arrival {
                Arrival::TakenOver(after) => ended_at > after && !told_before,
                // A webhook wakes nobody, so it also gets resolutions that are old.
                _ => is_news && (recent || is_webhook),
            };
            standing.owed = wanted && is_news && announce && standing.heard.is_none();
            if standing.may_hold.is_empty() && !standing.owed && wanted && on_its_own {
                standing.may_hold.push(alert.shape.clone());
            }
            if standing.owed || !standing.may_hold.is_empty() {
                entry.standings.insert(name.clone(), standing);
            }
        }
    }

    /// Whether the receiver is to be told of the alert, if it has not heard of it yet.
    fn is_for(&self, outbox: &Outbox, entry: &TrackedAlert, alert: &Alert, now: Time) -> bool {
        match &entry.summary {
            Some(summary) => summary.receiver == outbox.receiver.key,
            None => !self.is_muted(outbox, alert, now) && outbox.receiver.wants(alert) && !outbox.is_subject_of(alert),
        }
    }

    fn is_held(&self, cluster: &str) -> bool {
        self.clusters.get(cluster).is_none_or(CatchUp::is_catching_up)
    }

    /// Reduces a resolved alert that everyone has heard of to a `Closed`. Says whether it did.
    fn close_if_done(&mut self, key: &str, now: Time) -> bool {
        let Some(entry) = self.entries.get(key) else { return false };
        if entry.alert.is_firing() || !entry.standings.is_empty() {
            return false;
        }
        let closed = Closed { count: entry.alert.count, episodes: entry.episode() + 1, at: now };
        self.entries.remove(key);
        self.closed.insert(key.to_owned(), closed);
        self.unsaved.insert(key.to_owned());
        true
    }

    fn standing_mut(&mut self, key: &str, receiver: &str) -> Option<&mut ReceiverStanding> {
        let entry = self.entries.get_mut(key)?;
        self.unsaved.insert(key.to_owned());
        Some(entry.standings.entry(receiver.to_owned()).or_default())
    }

    fn keys(&self, filter: impl Fn(&TrackedAlert) -> bool) -> Vec<String> {
        self.entries.iter().filter(|(_, entry)| filter(entry)).map(|(key, _)| key.clone()).collect()
    }

    fn queue_cluster(&mut self, cluster: &str) {
        self.queue(&self.keys(|entry| entry.alert.cluster == cluster));
    }

    fn queue(&mut self, keys: &[String]) {
        for outbox in self.outboxes.values_mut() {
            keys.iter().for_each(|key| outbox.offer(key, false));
        }
    }
}
