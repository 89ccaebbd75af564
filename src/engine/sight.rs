//! What the engine can see, and since when. Unknown is not absent: rules that reason from absence ask here first.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    node::Node,
    state::{Key, State, Timer},
};
use crate::model::{Change, Kind, Origin, Role, Sym, Time, Verb, What};

/// A watch that has not ticked for this long is not trusted.
const WATCH_SILENCE: Duration = Duration::from_secs(60);
/// API servers renew their leases every ten seconds.
const BEAT: Duration = Duration::from_secs(10);
/// After this long without a heartbeat amid other records, they are taken to be no longer logged.
const BEATS_ENDED: Duration = Duration::from_secs(10 * 60);
const LAPSE_MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);
/// An API server's lease expires after an hour. One that is unheard for longer is taken to have been retired.
const LEASE_LIFE: Duration = Duration::from_secs(3600);
const MAX_API_SERVERS: usize = 64;

/// The state of a cluster's sources.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub first: Option<Time>,
    pub audit_first: Option<Time>,
    pub audit_last: Time,
    /// When the audit stream last resumed after a minute or more of nothing.
    pub audit_resumed: Time,
    pub beat_last: Option<Time>,
    /// The usual time between heartbeats, once two were seen.
    pub beat_interval: Option<Duration>,
    /// The API server whose heartbeat is longest overdue, after its last.
    pub unheard: Option<(Time, Sym)>,
    pub watch_last: Option<Time>,
    /// The end of the latest stretch in which audit records may have been lost.
    pub gap: Option<Time>,
    /// Lists in progress.
    pub listings: u32,
    /// Objects dropped at the limit, and when the last was.
    pub untracked: u64,
    pub overflowed: Option<Time>,
    pub saw_events: bool,
}

/// What has been seen of one kind.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sight {
    pub kind: Kind,
    /// Audit records of it came with bodies, and without.
    pub bodies: bool,
    pub bare: bool,
    /// A write to its status came with a body.
    pub statuses: bool,
    /// An object of this kind has had a Workload.
    pub owns: bool,
    /// When the list in progress began.
    pub listing: Option<Time>,
    /// When the list began that has ended and is yet to be swept.
    pub unswept: Option<Time>,
    pub listed: Option<Time>,
    pub namespaces: Option<Arc<BTreeSet<Sym>>>,
    pub watched: bool,
    pub lapsed: Option<Sym>,
}

/// When objects of one kind were last created, and deleted, in one namespace without being named.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lapse {
    created: Option<Time>,
    deleted: Option<Time>,
}

impl Sight {
    pub fn lists(&self, namespace: &str) -> bool {
        self.listed.is_some()
            && (namespace.is_empty() || self.namespaces.as_ref().is_none_or(|names| names.contains(namespace)))
    }
}

pub fn from_audit(what: &What) -> bool {
    match what {
        What::Tick | What::Heartbeat { .. } | What::KueueLease(_) | What::KueueUnreachable { .. } => true,
        What::Change(change) => matches!(change.origin, Origin::Audit { .. }),
        _ => false,
    }
}

fn lapse_key(kind: &Kind, namespace: &str) -> Key {
    Key::new(kind.key()).text(namespace)
}

fn missed_beat(interval: Option<Duration>, silence: Duration) -> bool {
    interval.is_some_and(|interval| silence > interval.max(BEAT).mul_f32(2.5))
}

impl State {
    /// Notes a source's sign of life. This comes before the deadlines up to `time`, which must know of a gap.
    pub fn take_pulse(&mut self, time: Time, what: &What) {
        if !from_audit(what) {
            match what {
                What::WatchTick | What::Listed { watched: true, .. } => self.pulse.get_mut().watch_last = Some(time),
                What::Gap => self.pulse.get_mut().gap = Some(time),
                _ => {}
            }
            if self.pulse.first.is_none() {
                self.pulse.get_mut().first = Some(time);
            }
            return;
        }
        let pulse = self.pulse.get_mut();
        if pulse.audit_first.is_none() {
            pulse.audit_first = Some(time);
            // What happened between an older snapshot and the log's start is unknown.
            let stale = |sight: &Sight| sight.listed.is_some_and(|listed| time.since(listed) > WATCH_SILENCE);
            if self.sights.iter().any(|(_, sight)| stale(sight) && !sight.watched) {
                pulse.gap = Some(time);
            }
            pulse.first.get_or_insert(time);
        }
        if time.since(pulse.audit_last) > WATCH_SILENCE {
            pulse.audit_resumed = time;
        }
        pulse.audit_last = time;
        if let Some(silence) = pulse.beat_last.map(|last| time.since(last)) {
            if missed_beat(pulse.beat_interval, silence) {
                pulse.gap = Some(time);
            }
            if silence > BEATS_ENDED {
                pulse.beat_last = None;
            }
        }
        if let What::Heartbeat { lease } = what {
            pulse.beat_last = Some(time);
            if let Some(silence) = self.beats.get(lease).map(|last| time.since(*last)) {
                if missed_beat(pulse.beat_interval, silence) {
                    pulse.gap = Some(time);
                } else if !silence.is_zero() {
                    pulse.beat_interval = Some(silence);
                }
            } else if self.beats.len() >= MAX_API_SERVERS
                && let Some((_, oldest)) = self.beats.iter().map(|(lease, last)| (*last, lease.clone())).min()
            {
                self.beats.remove(&oldest);
            }
            self.beats.insert(lease.clone(), time);
            // One API server's records may be missing while another's go on.
            let overdue = self.beats.iter().filter(|(_, last)| missed_beat(pulse.beat_interval, time.since(**last)));
            pulse.unheard = overdue.map(|(lease, last)| (*last, lease.clone())).min();
            if let Some((last, lease)) = &pulse.unheard {
                pulse.gap = Some(time);
                if time.since(*last) > LEASE_LIFE {
                    self.beats.remove(lease);
                }
            }
        }
    }

    /// Notes at which level an audit record shows its kind.
    pub fn note_level(&mut self, change: &Change) {
        let (kind, has_body) = (&change.object.kind, change.body.is_some());
        if !has_body
            && matches!(change.verb, Verb::Create | Verb::DeleteCollection { .. })
            && kind.role() != Role::Owner
        {
            let key = lapse_key(kind, &change.object.namespace);
            if self.lapses.get(&key).is_none() {
                self.set_timer(self.now + LAPSE_MEMORY, Timer::Lapse(key));
            }
            let lapse = self.lapses.entry(&key);
            *(if change.verb == Verb::Create { &mut lapse.created } else { &mut lapse.deleted }) = Some(self.now);
        }
        if !matches!(change.verb, Verb::Create | Verb::Update | Verb::Status) {
            return;
        }
        let status = has_body && change.verb == Verb::Status;
        let known = |sight: &Sight| (if has_body { sight.bodies } else { sight.bare }) && (sight.statuses || !status);
        if self.sights.get(&kind.key()).is_some_and(known) {
            return;
        }
        let sight = self.sights.entry(&kind.key());
        sight.kind = kind.clone();
        sight.bodies |= has_body;
        sight.bare |= !has_body;
        sight.statuses |= status;
        if has_body && matches!(kind.role(), Role::Pod | Role::Workload) {
            self.touch_all();
        }
    }

    /// Notes that the kind has Workloads, so that not seeing it counts as a blind spot.
    pub fn note_owning(&mut self, kind: &Kind) {
        if kind.role() == Role::Owner && self.sights.get(&kind.key()).is_none_or(|sight| !sight.owns) {
            let sight = self.sights.entry(&kind.key());
            (sight.kind, sight.owns) = (kind.clone(), true);
        }
    }

    pub fn expire_lapse(&mut self, key: Key) {
        match self.lapses.get(&key).and_then(|lapse| lapse.created.max(lapse.deleted)).map(|at| at + LAPSE_MEMORY) {
            Some(until) if until > self.now => self.set_timer(until, Timer::Lapse(key)),
            _ => drop(self.lapses.remove(&key)),
        }
    }

    pub fn touch_all(&mut self) {
        let mut units: Vec<_> = self.units.iter().map(|(id, _)| *id).collect();
        units.sort_unstable();
        self.touched = units;
    }

    fn watch_is_live(&self, sight: &Sight) -> bool {
        let ticking = self.pulse.watch_last.is_some_and(|last| self.now.since(last) <= WATCH_SILENCE);
        sight.watched && sight.lapsed.is_none() && ticking
    }

    /// Whether a watch reports every change of this kind right now.
    pub fn watches(&self, kind: &Kind) -> bool {
        self.pulse.watch_last.is_some() && self.sights.get(&kind.key()).is_some_and(|sight| self.watch_is_live(sight))
    }

    /// Whether every object of the kind in the namespace is known, given that none that matters is older than `since`.
    pub fn covers(&self, kind: &Kind, namespace: &str, since: Option<Time>) -> bool {
        let Some(sight) = self.sights.get(&kind.key()) else { return false };
        let listed = sight.lists(namespace);
        let unseen = self.lapses.get(&lapse_key(kind, namespace)).and_then(|lapse| lapse.created);
        let unseen = unseen.filter(|_| !(listed && sight.watched)).max(self.pulse.overflowed);
        listed && unseen < sight.listed || sight.bodies && self.logged_since(since) && unseen < since
    }

    pub fn logged_since(&self, time: Option<Time>) -> bool {
        self.pulse.audit_first.zip(time).is_some_and(|(first, time)| first <= time)
    }

    /// Whether the node's last body is its present state, and it cannot have been deleted unseen.
    pub fn trusts(&self, node: &Node) -> bool {
        let purged = || {
            let lapse = self.lapses.get(&lapse_key(&node.kind, &node.namespace));
            lapse.is_some_and(|lapse| lapse.deleted > Some(node.seen)) && !self.watches(&node.kind)
        };
        node.fresh() && (self.lapses.len() == 0 || !purged())
    }

    /// Whether no change of this kind since `horizon` can have been missed.
    pub fn unbroken(&self, kind: &Kind, horizon: Time) -> bool {
        let Some(sight) = self.sights.get(&kind.key()) else { return self.pulse.gap.is_none_or(|gap| gap <= horizon) };
        if self.watch_is_live(sight) {
            return true;
        }
        let logged = sight.bodies && self.pulse.audit_last + WATCH_SILENCE >= self.now;
        let horizon = horizon.max(sight.listed.unwrap_or_default());
        (logged || !sight.watched) && self.pulse.gap.is_none_or(|gap| gap <= horizon)
    }
}
