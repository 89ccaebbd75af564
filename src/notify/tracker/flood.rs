//! Keeps one fault that hits many owners from becoming many messages to people.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Arrival, Outbox, TrackedAlert, Tracker, entry::FloodSummary, outbox::MessageKind};
use crate::{
    model::{Confidence, Time},
    notify::{
        alert::{Alert, AlertShape, MONITOR, digest, shorten},
        receivers::Protocol,
    },
};

/// Alerts of one group that come within this time count towards a flood.
pub(super) const WINDOW: Duration = Duration::from_secs(5 * 60);
const EXAMPLES: usize = 5;

/// The cluster, kind and cause. The daemon's own faults are grouped across clusters.
pub(super) fn group(alert: &Alert) -> String {
    digest(&["summary", group_cluster(alert), &alert.kind, &alert.shape.cause])
}

fn group_cluster(alert: &Alert) -> &str {
    if alert.kind == MONITOR { "" } else { &alert.cluster }
}

pub(super) fn summary_key(member: &Alert, receiver: &str) -> String {
    format!("{}/{}/{receiver}", group_cluster(member), group(member))
}

/// The summary of the alert's group, before `describe` fills it in.
pub(super) fn empty_summary(member: &Alert) -> Alert {
    Alert {
        id: group(member),
        cluster: group_cluster(member).to_owned(),
        kind: member.kind.clone(),
        shape: AlertShape { members: 1, ..member.shape.clone() },
        since: member.since,
        fired_at: member.fired_at,
        ..Alert::default()
    }
}

impl Outbox {
    pub fn note_announced(&mut self, alert: &Alert, keep: usize, now: Time) {
        let times = self.announced.entry(group(alert)).or_default();
        times.push_back(now);
        if times.len() > keep {
            times.pop_front();
        }
    }

    pub fn recently_announced(&self, group: &str, now: Time) -> usize {
        self.announced.get(group).map_or(0, |times| times.iter().filter(|at| now.since(**at) < WINDOW).count())
    }
}

impl Tracker {
    /// Folds floods into summaries, then picks what is most urgent. The rest stays in the outbox.
    pub(super) fn choose_for_people(&mut self, receiver: &str, now: Time) -> Vec<(String, MessageKind)> {
        let steps = self.pop_steps(receiver, usize::MAX, now);
        self.summarize(receiver, &steps, now);
        steps.iter().for_each(|(key, _)| self.outbox_mut(receiver).offer(key, false));
        let mut steps = self.pop_steps(receiver, usize::MAX, now);
        let outbox = &self.outboxes[receiver];
        // What has just failed is at the back, and stays there so that it cannot hold up the rest.
        if outbox.failing_since.is_none() {
            steps.sort_by_key(|(key, step)| {
                (!step.is_bad_news(), Reverse(self.entries[key].alert.shape.severity), step.rank())
            });
        }
        let Some(&(_, first)) = steps.first() else { return vec![] };
        let alike = steps.iter().filter(|(_, step)| *step == first).count();
        let as_list = matches!(outbox.receiver.protocol, Protocol::Slack)
            && first != MessageKind::Announce
            && alike > self.plan.summarize_above;
        let (chosen, rest) = if as_list {
            steps.into_iter().partition(|(_, step)| *step == first)
        } else {
            let rest = steps.split_off(1);
            (steps, rest)
        };
        rest.iter().for_each(|(key, _)| self.outbox_mut(receiver).offer(key, false));
        chosen
    }

    fn summarize(&mut self, receiver: &str, steps: &[(String, MessageKind)], now: Time) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (key, step) in steps {
            let entry = &self.entries[key];
            if *step == MessageKind::Announce && entry.summary.is_none() {
                groups.entry(group(&entry.alert)).or_default().push(key);
            }
        }
        let limit = self.plan.summarize_above;
        for (id, keys) in groups {
            if self.outboxes[receiver].recently_announced(&id, now) + keys.len() > limit {
                keys.into_iter().for_each(|key| self.fold(receiver, key, now));
            }
        }
        self.refresh_summaries(now);
    }

    /// Puts an alert into its group's summary in place of announcing it.
    fn fold(&mut self, receiver: &str, key: &str, now: Time) {
        let (alert, limit) = (self.entries[key].alert.clone(), self.plan.summarize_above);
        self.outbox_mut(receiver).note_announced(&alert, limit, now);
        let summary_key = summary_key(&alert, receiver);
        let Some(standing) = self.standing_mut(key, receiver) else { return };
        if !alert.is_firing() {
            standing.owed = false;
            return;
        }
        standing.summary = Some(summary_key.clone());
        if !self.entries.get(&summary_key).is_some_and(|entry| entry.alert.is_firing()) {
            self.update_at(summary_key.clone(), empty_summary(&alert), Arrival::Live, now);
        }
        let entry = self.entries.get_mut(&summary_key).expect("it was just opened");
        let summary = entry.summary.get_or_insert(FloodSummary { receiver: receiver.into(), members: BTreeSet::new() });
        summary.members.insert(key.to_owned());
        self.stale_summaries.insert(summary_key);
    }

    /// Rewrites the summaries whose members changed, and resolves those that have none left.
    pub(super) fn refresh_summaries(&mut self, now: Time) {
        for key in std::mem::take(&mut self.stale_summaries) {
            let Some(TrackedAlert { alert, summary: Some(summary), .. }) = self.entries.get(&key) else { continue };
            let members = summary.members.iter().filter_map(|member| self.entries.get(member));
            let members: Vec<_> = members.map(|member| &member.alert).collect();
            let sweep = self.largest_sweep(&members);
            let alert = describe(alert, members, sweep, now);
            // Measure growth from the summary's smallest size. Otherwise a second flood would send no update until it
            // was larger than the first.
            let standings = self.entries.get_mut(&key).into_iter().flat_map(|entry| entry.standings.values_mut());
            for (heard, _) in standings.filter_map(|standing| standing.heard.as_mut()) {
                heard.members = heard.members.min(alert.shape.members);
            }
            self.unsaved.insert(key.clone());
            self.update_at(key, alert, Arrival::Live, now);
        }
    }

    /// An alert of the actor who caused most of these, with the number of that actor's firing alerts of this cause.
    /// The number includes those that were sent singly before the summary began.
    fn largest_sweep<'a>(&self, members: &[&'a Alert]) -> Option<(&'a Alert, usize)> {
        let mut by_incident = BTreeMap::<_, Vec<_>>::new();
        for member in members.iter().filter(|member| !member.facts.incident.is_empty()) {
            by_incident.entry(&member.facts.incident).or_default().push(*member);
        }
        let (incident, alerts) = by_incident.into_iter().max_by_key(|(_, alerts)| alerts.len())?;
        let firing = self.entries.values().filter(|entry| entry.is_firing_finding());
        let size = firing.filter(|entry| entry.alert.facts.incident == *incident).count();
        (size > self.plan.summarize_above).then_some((alerts[0], size))
    }
}

fn describe(summary: &Alert, mut members: Vec<&Alert>, sweep: Option<(&Alert, usize)>, now: Time) -> Alert {
    let what = format!("{} ({})", summary.kind, summary.shape.cause);
    let place = if summary.cluster.is_empty() { String::new() } else { format!(" in cluster {}", summary.cluster) };
    members.sort_by_key(|member| Reverse((member.shape.severity, member.shape.confidence == Confidence::Confirmed)));
    let Some(worst) = members.first() else {
        let text = format!("All alerts in the summary of {what}{place} have resolved or are ignored.");
        return Alert { summary: text, resolved_at: Some(now), ..summary.clone() };
    };
    let namespaces: BTreeSet<_> = members.iter().map(|member| &member.namespace).collect();
    let spread = match namespaces.len() {
        1 if worst.namespace.is_empty() => String::new(),
        1 => format!(", in namespace {}", worst.namespace),
        count => format!(", across {count} namespaces"),
    };
    let counted = if members.len() == 1 { "1 alert".into() } else { format!("{} alerts", members.len()) };
    let examples: Vec<_> = members.iter().take(EXAMPLES).map(|member| shorten(&member.summary, 400)).collect();
    let incident = sweep.map(|(alert, size)| format!("One incident: {} did this to {size} owners. ", alert.actor));
    let incident = incident.unwrap_or_default();
    Alert {
        actor: sweep.map(|(alert, _)| alert.actor.clone()).unwrap_or_default(),
        shape: AlertShape { cause: summary.shape.cause.clone(), members: members.len(), ..worst.shape.clone() },
        summary: format!(
            "{incident}Summary: {counted} for {what}{place}{spread}. They came together, and are not sent singly."
        ),
        examples: examples.join("\n"),
        ..summary.clone()
    }
}
