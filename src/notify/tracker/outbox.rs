//! One receiver's share of the tracker: what it is sent next, and how that went.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;

use super::{RECENT, ReceiverStanding, TrackedAlert, Tracker};
use crate::{
    model::{Severity, Time},
    notify::{
        Fault,
        alert::{Alert, AlertShape, digest},
        plan::Receiver,
        post::Failure,
        receivers::{Message, Protocol},
    },
};

const ALERTMANAGER_BATCH: usize = 64;
/// Alertmanager keeps alerts in memory only, and asks clients to repeat a resolution for this long.
const REPEAT_RESOLUTION: Duration = Duration::from_secs(5 * 60);
/// A summary that has grown is sent again after this long, or at once if it has grown by `SUMMARY_LEAP` times.
const SUMMARY_UPDATE: Duration = Duration::from_secs(5 * 60);
const SUMMARY_LEAP: usize = 4;

/// One receiver's health. The counters count alerts, and start at zero with the process.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceiverStatus {
    pub name: String,
    pub delivered: u64,
    /// Attempts that failed and are repeated.
    pub failed: u64,
    /// Refused by the receiver, or given up after a week.
    pub dropped: u64,
    pub pending: usize,
    pub failing: bool,
    /// It takes alerts, but too slowly for its queue to empty.
    pub behind: bool,
    pub last_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MessageKind {
    Announce,
    Update,
    Resolve,
    /// Nothing is new, but Alertmanager must hear it again.
    Repeat,
}

impl MessageKind {
    /// Whether it tells of something that has got worse.
    pub fn is_bad_news(self) -> bool {
        matches!(self, Self::Announce | Self::Update)
    }

    /// The lower, the sooner it is sent.
    pub fn rank(self) -> u8 {
        match self {
            Self::Announce => 0,
            Self::Update => 1,
            Self::Resolve => 2,
            Self::Repeat => 3,
        }
    }
}

pub(super) struct Outbox {
    pub receiver: Arc<Receiver>,
    /// The keys of the entries that may need a message, in order and as a set.
    due: VecDeque<String>,
    queued: HashSet<String>,
    in_flight: Vec<(String, MessageKind)>,
    /// These are tried again only when they change or the configuration is reloaded.
    pub refused: HashSet<String>,
    /// When the latest alerts of each group were announced.
    pub announced: HashMap<String, VecDeque<Time>>,
    pub scanned_at: Time,
    /// Nothing was added to `due` since it was last sorted, at `sorted_at`.
    pub is_sorted: bool,
    pub sorted_at: Time,
    /// Since when there has been news for it without a break.
    pub busy_since: Option<Time>,
    pub failing_since: Option<Time>,
    pub status: ReceiverStatus,
}

impl Outbox {
    /// Carries on from the same receiver's outbox before a reload.
    pub fn new(receiver: Arc<Receiver>, old: Option<Self>) -> Self {
        let (in_flight, announced, busy_since, failing_since, status) = old
            .map(|old| (old.in_flight, old.announced, old.busy_since, old.failing_since, old.status))
            .unwrap_or_default();
        let status = ReceiverStatus { name: receiver.name.clone(), ..status };
        let (due, queued, refused, scanned_at, is_sorted, sorted_at) = Default::default();
        Self {
            receiver,
            due,
            queued,
            in_flight,
            refused,
            announced,
            scanned_at,
            is_sorted,
            sorted_at,
            busy_since,
            failing_since,
            status,
        }
    }

    pub fn offer(&mut self, key: &str, changed: bool) {
        if changed {
            self.refused.remove(key);
        }
        if !self.refused.contains(key) && self.queued.insert(key.to_owned()) {
            self.due.push_back(key.to_owned());
            self.is_sorted = false;
        }
    }

    fn pop(&mut self) -> Option<String> {
        self.due.pop_front().inspect(|key| _ = self.queued.remove(key))
    }

    pub fn keep_only(&mut self, exists: impl Fn(&str) -> bool) {
        self.due.retain(|key| exists(key));
        self.queued.retain(|key| exists(key));
        self.refused.retain(|key| exists(key));
    }

    pub fn len(&self) -> usize {
        self.due.len()
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn failure_alert(&self, now: Time) -> Alert {
        let (name, reason) = (&self.receiver.name, self.status.last_error.as_deref().unwrap_or_default());
        let summary = format!("Alerts are not reaching the receiver {name}: {reason}.");
        Alert::of_fault(Fault::ReceiverFailing, "", name, &summary, now)
    }

    pub fn behind_alert(&self, now: Time) -> Alert {
        let name = &self.receiver.name;
        let summary =
            format!("Alerts are late at the receiver {name}, which takes them too slowly. The worst go first.");
        Alert::of_fault(Fault::ReceiverBehind, "", name, &summary, now)
    }

    pub fn is_subject_of(&self, alert: &Alert) -> bool {
        alert.subject == self.receiver.name && alert.id == self.failure_alert(Time::MIN).id
    }
}

impl Tracker {
    /// The receiver's next request, which may be empty. Store the rows before sending it, then call `finish`.
    pub fn next(&mut self, receiver: &str, now: Time) -> Vec<Message> {
        let Some(outbox) = self.outboxes.get(receiver) else { return vec![] };
        let steps = match outbox.receiver.protocol {
            Protocol::Webhook(_) => self.pop_worst(receiver, 1, now),
            Protocol::Alertmanager(_) => self.pop_worst(receiver, ALERTMANAGER_BATCH, now),
            Protocol::Slack | Protocol::PagerDuty(_) => self.choose_for_people(receiver, now),
        };
        let messages = steps.iter().map(|(key, step)| self.begin(receiver, key, *step, now)).collect();
        let (outbox, has_news) =
            (self.outbox_mut(receiver), steps.iter().any(|(_, step)| *step != MessageKind::Repeat));
        outbox.busy_since = has_news.then(|| outbox.busy_since.unwrap_or(now));
        outbox.in_flight = steps;
        messages
    }

    pub fn finish(&mut self, receiver: &str, messages: &[Message], result: &Result<(), Failure>, now: Time) {
        let Some(outbox) = self.outboxes.get_mut(receiver) else { return };
        let steps = std::mem::take(&mut outbox.in_flight);
        let Err(failure) = result else {
            outbox.status.delivered += steps.iter().filter(|(_, step)| *step != MessageKind::Repeat).count() as u64;
            // A receiver that comes back from a long failure gets time to catch up.
            if outbox.failing_since.is_some_and(|since| now.since(since) >= self.plan.failing_after) {
                outbox.busy_since = None;
            }
            (outbox.failing_since, outbox.status.last_error) = (None, None);
            let failure_alert = outbox.failure_alert(now);
            for ((key, step), message) in steps.iter().zip(messages) {
                self.accepted(receiver, key, *step, &message.alert, now);
            }
            return self.clear(&failure_alert, now);
        };
        outbox.failing_since.get_or_insert(now);
        outbox.status.last_error = Some(failure.reason.clone());
        // Alertmanager answers 400 after storing the valid alerts of a batch, and those must still be repeated.
        if failure.refused && !matches!(outbox.receiver.protocol, Protocol::Alertmanager(_)) {
            outbox.status.dropped += steps.len() as u64;
            for (key, _) in steps {
                self.refuse(receiver, key);
            }
        } else {
            outbox.status.failed += steps.len() as u64;
            // At the back, so that one message which always fails holds up no other.
            let was_sorted = outbox.is_sorted;
            steps.iter().for_each(|(key, _)| outbox.offer(key, false));
            outbox.is_sorted = was_sorted;
        }
    }

    fn refuse(&mut self, receiver: &str, key: String) {
        let standing = self.entries.get_mut(&key).and_then(|entry| entry.standings.get_mut(receiver));
        let resolution_follows = standing.is_some_and(|standing| std::mem::take(&mut standing.owed));
        let outbox = self.outbox_mut(receiver);
        if resolution_follows {
            outbox.offer(&key, true);
        } else {
            outbox.refused.insert(key);
        }
    }

    pub fn status(&self, now: Time) -> Vec<ReceiverStatus> {
        let status = |outbox: &Outbox| ReceiverStatus {
            pending: self.pending(outbox, now).count(),
            failing: outbox.failing_since.is_some_and(|since| now.since(since) >= self.plan.failing_after),
            ..outbox.status.clone()
        };
        self.plan.receivers.iter().filter_map(|receiver| self.outboxes.get(&receiver.key)).map(status).collect()
    }

    /// The entries with news that the receiver has not accepted yet.
    pub(super) fn pending<'a>(&'a self, outbox: &'a Outbox, now: Time) -> impl Iterator<Item = &'a TrackedAlert> {
        let in_flight = outbox.in_flight.iter().map(|(key, _)| key).filter(|key| !outbox.queued.contains(*key));
        let entries = outbox.due.iter().chain(in_flight).filter_map(|key| self.entries.get(key));
        entries.filter(move |entry| self.step(outbox, entry, now).is_some_and(|step| step != MessageKind::Repeat))
    }

    pub fn has_work(&self, receiver: &str) -> bool {
        self.outboxes.get(receiver).is_some_and(Outbox::has_work)
    }

    pub(super) fn outbox_mut(&mut self, receiver: &str) -> &mut Outbox {
        self.outboxes.get_mut(receiver).expect("callers have found the outbox")
    }

    /// Takes up to `limit` entries that need a message off the front of the outbox, and drops those that need none.
    pub(super) fn pop_steps(&mut self, receiver: &str, limit: usize, now: Time) -> Vec<(String, MessageKind)> {
        let mut steps = vec![];
        while steps.len() < limit
            && let Some(key) = self.outbox_mut(receiver).pop()
        {
            let step = self.entries.get(&key).and_then(|entry| self.step(&self.outboxes[receiver], entry, now));
            steps.extend(step.map(|step| (key, step)));
        }
        steps
    }

    fn step(&self, outbox: &Outbox, entry: &TrackedAlert, now: Time) -> Option<MessageKind> {
        let (alert, protocol) = (&entry.alert, &outbox.receiver.protocol);
        let standing = entry.standings.get(&outbox.receiver.key);
        if !alert.is_firing() {
            let may_announce = matches!(protocol, Protocol::Webhook(_)) || now.since(entry.changed_at) < RECENT;
            return standing.map(|standing| match standing {
                ReceiverStanding { resolution_accepted: true, .. } => MessageKind::Repeat,
                ReceiverStanding { owed: true, .. } if may_announce => MessageKind::Announce,
                _ => MessageKind::Resolve,
            });
        }
        let dormant = !entry.is_fault() && !self.clusters.contains_key(&alert.cluster);
        if dormant || standing.is_some_and(|standing| standing.summary.is_some()) {
            return None;
        }
        if self.is_ignored(alert, now) {
            return standing.is_some_and(|standing| !standing.may_hold.is_empty()).then_some(MessageKind::Resolve);
        }
        let Some((heard, heard_at)) = standing.and_then(|standing| standing.heard.as_ref()) else {
            let held = !entry.is_fault() && self.is_held(&alert.cluster);
            return (!held && self.is_for(outbox, entry, alert, now)).then_some(MessageKind::Announce);
        };
        let shape = &alert.shape;
        let is_news = if protocol.reaches_people() {
            let grown = shape.members > heard.members
                && (shape.members >= heard.members * SUMMARY_LEAP || now.since(*heard_at) >= SUMMARY_UPDATE);
            grown || shape.severity > heard.severity || shape.confidence.is_surer_than(heard.confidence)
        } else {
            shape != heard
        };
        // What was announced stays open until it resolves, even if no route would take it now.
        let wanted = shape.severity > heard.severity && !self.is_muted(outbox, alert, now)
            || self.is_for(outbox, entry, alert, now);
        if is_news && wanted {
            Some(MessageKind::Update)
        } else {
            matches!(protocol, Protocol::Alertmanager(_)).then_some(MessageKind::Repeat)
        }
    }

    /// Notes that the message may arrive, and makes it.
    fn begin(&mut self, receiver: &str, key: &str, step: MessageKind, now: Time) -> Message {
        let entry = self.entries.get_mut(key).expect("a step has its entry");
        let (mut alert, episode) = (entry.alert.clone(), entry.episode());
        let standing = entry.standings.entry(receiver.to_owned()).or_default();
        match step {
            MessageKind::Announce | MessageKind::Update => {
                (alert.resolved_at, alert.outcome) = (None, None);
                standing
                    .may_hold
                    .retain(|held| AlertShape { members: alert.shape.members, ..held.clone() } != alert.shape);
                standing.may_hold.push(alert.shape.clone());
            }
            // From here on a relapse has to be announced again.
            MessageKind::Resolve => (standing.heard, standing.owed) = (None, false),
            MessageKind::Repeat => {}
        }
        if step == MessageKind::Resolve && alert.is_firing() {
            alert.resolved_at = Some(now);
            alert.summary.insert_str(0, "An ignore rule has ended this alert, though the finding still fires: ");
        }
        if matches!(step, MessageKind::Resolve | MessageKind::Repeat)
            && let Some(held) = standing.heard.as_ref().map(|(shape, _)| shape).or(standing.may_hold.last())
        {
            // Receivers match these to the firing alert by its labels.
            alert.shape = held.clone();
        }
        if step != MessageKind::Repeat {
            self.unsaved.insert(key.to_owned());
        }
        // Faults have the same ID whenever they occur, and a daemon without a store counts episodes from zero.
        let began = if entry.alert.count == 0 { alert.fired_at } else { Time::MIN };
        let shape = &alert.shape;
        let version = format!("{episode} {} {began} {} {}", standing.accepted, shape.severity, shape.confidence);
        Message {
            id: digest(&[key, alert.status(), &shape.cause, &version]),
            replaces: standing.may_hold.iter().filter(|held| *held != shape).cloned().collect(),
            alert,
        }
    }

    fn accepted(&mut self, receiver: &str, key: &str, step: MessageKind, sent: &Alert, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let outbox = self.outboxes.get_mut(receiver).expect("callers have found the outbox");
        let Some(standing) = entry.standings.get_mut(receiver) else { return };
        if sent.is_firing() {
            if step == MessageKind::Repeat {
                return;
            }
            (standing.heard, standing.owed) = (Some((sent.shape.clone(), now)), false);
            standing.may_hold = vec![sent.shape.clone()];
            standing.accepted += 1;
            if step == MessageKind::Announce && entry.summary.is_none() {
                outbox.note_announced(sent, self.plan.summarize_above, now);
            }
            if !entry.alert.is_firing() {
                outbox.offer(key, false);
            }
        } else if entry.alert.is_firing() {
            // It is ignored, or has relapsed. The standing's count gives its next announcement a new message ID.
            standing.may_hold.clear();
        } else if matches!(outbox.receiver.protocol, Protocol::Alertmanager(_))
            && now.since(entry.changed_at) < REPEAT_RESOLUTION
        {
            standing.resolution_accepted = true;
        } else {
            entry.standings.remove(receiver);
        }
        self.unsaved.insert(key.to_owned());
        self.close_if_done(key, now);
    }

    /// Critical if something critical is waiting.
    pub(super) fn worst_pending(&self, outbox: &Outbox, now: Time) -> Severity {
        let firing = self.pending(outbox, now).chain(outbox.refused.iter().filter_map(|key| self.entries.get(key)));
        let firing = firing.filter(|entry| entry.alert.is_firing());
        firing.map(|entry| entry.alert.shape.severity).fold(Severity::Warning, Severity::max)
    }
}
