//! Applies observations to the state. This file has what all kinds share: versions, creation and deletion.

mod event;
mod list;
mod owner;
mod placement;
mod pod;
mod queue;
mod workload;

use std::time::Duration;

use super::{
    graph::{MOMENT, TOMBSTONE},
    ledger::Booking,
    node::{End, Is, Node},
    sight::from_audit,
    state::{NodeId, State, Timer},
    story::Act,
};
use crate::model::{Change, Detail, Gates, Meta, Observation, Origin, Phase, Role, Time, Verb, Weight, What};

/// How long after a bodiless delete a deletion is still put down to it.
const ATTRIBUTION: Duration = Duration::from_secs(60);

/// A write as the handler of its kind gets it. What all kinds share is already in the node.
struct Write<'a> {
    id: NodeId,
    act: Act<'a>,
    verb: &'a Verb,
    /// The body, unless it is older than what is known.
    meta: Option<&'a Meta>,
    detail: Option<&'a Detail>,
    /// It is the first sign of the object itself.
    first: bool,
    /// It shows the object being created.
    created: bool,
    /// It is the first sign of a deletion, of the deletion being certain, and of the object being gone.
    requested: bool,
    deleted: bool,
    gone: bool,
    /// It names the deleter of an object whose deletion was known.
    attributed: bool,
    /// A watch reports this kind, so a record without a body adds only its actor.
    watched: bool,
}

/// How far a record says that a deletion has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Ending {
    None,
    Perhaps,
    Deleting,
    Gone,
}

fn ending(node: &Node, change: &Change, meta: Option<&Meta>, watched: bool) -> Ending {
    let is_pod = node.role() == Role::Pod;
    match (&change.verb, meta) {
        // At Metadata level a dry run can look the same, so where there is a watch, it has the last word.
        (Verb::Remove, _) if watched && matches!(change.origin, Origin::Audit { .. }) => Ending::Perhaps,
        (Verb::Remove, _) => Ending::Gone,
        (_, Some(meta)) if meta.deletion.is_some() => {
            if meta.finalizers.is_empty() && !(is_pod && meta.grace_seconds > 0) {
                Ending::Gone
            } else {
                Ending::Deleting
            }
        }
        // The items that a `deletecollection` returns are as they were before it.
        (Verb::Delete, Some(meta)) => {
            let running = node.pod().is_some_and(|pod| pod.phase == Phase::Running && pod.gates == Gates::empty());
            if meta.finalizers.is_empty() && !running { Ending::Gone } else { Ending::Deleting }
        }
        (Verb::Delete, None) => Ending::Perhaps,
        _ => Ending::None,
    }
}

impl State {
    pub fn apply(&mut self, observation: &Observation) {
        match &observation.what {
            What::Change(change) => self.apply_change(observation.time, change),
            What::Event(event) => self.apply_event(observation.time, event),
            What::KueueLease(_) => self.kueue_is_alive(true),
            What::KueueUnreachable { webhook } => self.kueue_is_unreachable(webhook),
            What::Listing { kind } => self.begin_listing(kind),
            What::Listed { kind, namespaces, watched } => self.listed(kind, namespaces.as_deref(), *watched),
            What::Lapsed { kind, why } => self.lapsed(kind, why),
            What::Verified { token } => self.verified(*token),
            What::Tick | What::Heartbeat { .. } | What::WatchTick | What::Gap => {}
        }
        if from_audit(&observation.what) {
            self.check_controller();
        }
    }

    fn apply_change(&mut self, time: Time, change: &Change) {
        if matches!(change.object.kind.role(), Role::Namespace | Role::Lease) {
            return;
        }
        let meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let named = meta.and_then(|meta| meta.last_named.or(meta.created)).map(|named| named.min(time));
        let act = Act { time, origin: &change.origin }.at(named);
        if let Origin::Audit { actor, kueue, .. } = &change.origin {
            self.note_actor(actor, *kueue);
            self.note_level(change);
        }
        let role = change.object.kind.role();
        if change.object.name.is_empty() {
            return;
        }
        if let Verb::Refused(refusal) = &change.verb {
            return self.refused(&change.object, act, refusal);
        }
        self.accepted(change, act);
        if !matches!(role, Role::Workload | Role::Pod | Role::Owner) {
            return self.apply_queueing(change, act);
        }
        if role == Role::Pod && meta.is_none() && self.find_object(&change.object).is_none() {
            return;
        }
        let Some(id) = self.identify(change) else { return };
        let booking = self.nodes.get(&id).map(Booking::of).unwrap_or_default();
        let Some(write) = self.absorb(id, change, act) else { return };
        if role != Role::Workload
            && let Some(meta) = write.meta
        {
            self.link(id, &meta.owners);
        }
        if !self.dispatch(role, &write, &booking) && !act.is_list() {
            let what = match change.verb {
                Verb::Create => "created",
                Verb::Status => "status written",
                Verb::Delete | Verb::Remove => "delete requested",
                _ => "written",
            };
            self.narrate(id, act, Weight::Routine, None, what);
        }
        if role != Role::Pod {
            self.pace_write(id, change, act);
        }
    }

    /// Gives whether the write got an entry in the timeline.
    fn dispatch(&mut self, role: Role, write: &Write<'_>, booking: &Booking) -> bool {
        if write.gone {
            self.set_timer(self.now + TOMBSTONE, Timer::Forget(write.id));
        }
        match role {
            Role::Workload => self.apply_workload(write, booking),
            Role::Pod => self.apply_pod(write),
            _ => self.apply_owner(write),
        }
    }

    /// Updates what all nodes have. Versions give the order: an older body never replaces a newer one.
    fn absorb<'a>(&mut self, id: NodeId, change: &'a Change, act: Act<'a>) -> Option<Write<'a>> {
        let watched = self.watches(&change.object.kind);
        let node = self.nodes.get_mut(&id)?;
        let any_meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let version = any_meta.and_then(|meta| meta.version);
        let newer = version.is_some_and(|version| version > node.version);
        if let (Some(end), Some(meta)) = (&node.end, any_meta) {
            let long_after = self.now.since(end.gone.unwrap_or(end.requested)) > MOMENT;
            let disproved =
                if end.inferred { newer || act.is_list() } else { newer && long_after && end.gone.is_some() };
            if disproved && meta.deletion.is_none() && !matches!(change.verb, Verb::Delete | Verb::Remove) {
                node.end = None;
            }
        }
        let current = !node.gone() && version.is_none_or(|version| version >= node.version);
        let body = change.body.as_ref().filter(|_| current);
        let first = !node.is.contains(Is::SEEN);
        let created = change.verb == Verb::Create && first;
        node.is |= Is::SEEN;
        node.seen = self.now;
        if change.verb == Verb::Create && act.actor().is_some() {
            node.is |= Is::AUDITED;
        }
        if first {
            node.created = if created { Some(act.time) } else { any_meta.and_then(|meta| meta.created) };
        }
        match body.map(|body| (&body.meta, &body.detail)) {
            Some((Some(meta), detail)) => {
                node.version = meta.version.unwrap_or(node.version);
                node.is.set(Is::QUEUED, !meta.queue.is_empty());
                if *detail != Detail::Unchanged {
                    if !node.is.contains(Is::KNOWN) {
                        node.created = node.created.or(meta.created);
                    }
                    node.is = (node.is | Is::KNOWN) - Is::STALE;
                }
            }
            None if change.body.is_none()
                && !watched
                && matches!(change.verb, Verb::Update | Verb::Status | Verb::Delete) =>
            {
                node.is |= Is::STALE;
            }
            _ => {}
        }

        let (had_end, was_deleted, was_gone) = (node.end.is_some(), node.deleted(), node.gone());
        let ending = ending(node, change, any_meta, watched);
        let deleter = act.actor().filter(|_| matches!(change.verb, Verb::Delete | Verb::Remove));
        let (mut requested, mut attributed) = (false, false);
        if ending != Ending::None {
            let asked = any_meta.and_then(|meta| Some(meta.deletion? - Duration::from_secs(meta.grace_seconds.into())));
            let end = node.end.get_or_insert_default();
            requested = !had_end || !end.certain && (deleter.is_some() || self.now.since(end.requested) > ATTRIBUTION);
            if requested {
                **end = End { requested: act.at(asked).time, by: deleter.cloned(), ..End::default() };
            } else if end.by.is_none() && deleter.is_some() && self.now.since(end.requested) <= ATTRIBUTION {
                (end.by, attributed) = (deleter.cloned(), true);
            }
            end.certain |= ending >= Ending::Deleting;
            if ending == Ending::Gone {
                end.gone.get_or_insert(self.now);
            }
        }
        Some(Write {
            id,
            act,
            verb: &change.verb,
            meta: body.and_then(|body| body.meta.as_ref()),
            detail: body.map(|body| &body.detail),
            first,
            created,
            requested,
            deleted: node.deleted() && !was_deleted,
            gone: node.gone() && !was_gone,
            attributed,
            watched,
        })
    }

    /// Ends an object that a list did not have, or whose name another has taken.
    pub fn infer_gone(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id).filter(|node| !node.gone()) else { return };
        let (role, booking, was_deleted) = (node.role(), Booking::of(node), node.deleted());
        // An object that was never seen in use says nothing about when things changed.
        let time = if node.is.contains(Is::KNOWN) { self.now } else { node.seen };
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let end = node.end.get_or_insert_with(|| Box::new(End { requested: time, inferred: true, ..End::default() }));
        (end.certain, end.gone) = (true, Some(self.now));
        let write = Write {
            id,
            act: Act { time, origin: &Origin::List },
            verb: &Verb::Remove,
            meta: None,
            detail: None,
            first: false,
            created: false,
            requested: false,
            deleted: !was_deleted,
            gone: true,
            attributed: false,
            watched: false,
        };
        self.dispatch(role, &write, &booking);
    }
}

impl Write<'_> {
    /// The words for a deletion's progress, if this write shows any.
    fn deletion_words(&self) -> Option<&'static str> {
        match (self.deleted, self.gone) {
            _ if self.gone && self.act.is_list() => Some("found gone").filter(|_| self.act.time > Time::MIN),
            (true, true) => Some("deleted"),
            (true, false) => Some("deletion requested"),
            (false, true) => Some("removed"),
            _ if self.requested && !self.watched => Some("deletion requested"),
            _ => None,
        }
    }
}
