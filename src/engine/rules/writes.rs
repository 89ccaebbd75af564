//! `churn/write-storm` and `churn/writes-refused`: writes that get nowhere.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

use super::gate::KUEUE_GATES;
use crate::{
    engine::{
        case::{Case, Detail, Opening},
        graph::name_key,
        node::{Facts, Is, Node},
        state::{Key, NodeId, State, Timer},
        story::{Act, Moment},
        wording::{Words, counted},
    },
    model::{
        ActorClass, Cause, Change, FindingKind, ObjectRef, Origin, OwnerLink, Refusal, Role, Time, Verb, Weight, spoken,
    },
};

/// An object gets a `Storm` at its first idle write, or when it has had this many writes within a minute.
const BUSY: u8 = 12;
const RECENT_STATES: usize = 32;
/// Controllers back off for at most about 17 minutes.
const REFUSAL_MEMORY: Duration = Duration::from_secs(3600);

/// The least that tells when an object's writes are worth following.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// The low bits of its last two states' digests.
    digests: [u16; 2],
    minute: u8,
    writes: u8,
}

/// An object's idle writes of the last minute. A watch and the audit log may show the same ones, so each is counted
/// apart.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Storm {
    audit: Trail,
    watch: Trail,
    last: Time,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Trail {
    states: VecDeque<(Time, u32)>,
    idle: VecDeque<Time>,
}

/// One controller's refused writes to one object, with no success between.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refusals {
    count: u32,
    first: Option<Moment>,
    last: Time,
    fired: bool,
}

fn refusal_key(object: &ObjectRef, actor: &str, status: bool) -> Key {
    name_key(&object.kind, &object.namespace, &object.name).text(actor).number(status.into())
}

impl State {
    /// An opening about one object's writes, for the owner of that object.
    fn opening_about(&self, id: NodeId, cause: Cause, since: Time) -> Option<Opening> {
        let node = self.nodes.get(&id)?;
        let unit = self.unit_of(id);
        let anchor = unit.and_then(|unit| self.units.get(&unit)).map_or(id, |unit| unit.anchor);
        let workload = unit.and_then(|unit| self.workloads_of(unit).last());
        let detail = Detail {
            subject: self.nodes.get(&anchor)?.reference(),
            object: Some(node.reference()),
            ..Detail::default()
        };
        Some(Opening {
            root: self.root(anchor),
            kind: FindingKind::Churn,
            cause,
            since,
            queue: workload.map(|(_, node, facts)| self.queue_of(&node.namespace, facts)).unwrap_or_default(),
            workloads: workload.map(|(_, node, _)| node.name.clone()).into_iter().collect(),
            detail,
            ..Opening::default()
        })
    }

    fn raise_writes(&mut self, opening: Opening, count: u32) {
        let namespace = opening.detail.subject.namespace.clone();
        let quiet_at = self.now + self.settings.thresholds(&namespace, &opening.queue).churn_quiet;
        let prompt = opening.cause == Cause::WriteStorm;
        self.raise(opening, count, |case| {
            (case.quiet_at, case.confirmed, case.prompt) = (Some(quiet_at), true, prompt)
        });
    }

    /// A successful write ends its writer's run of refusals.
    pub fn accepted(&mut self, change: &Change, act: Act<'_>) {
        if let Some(actor) = act.actor().filter(|_| self.refusals.len() > 0) {
            self.refusals.remove(&refusal_key(&change.object, &actor.name, change.verb == Verb::Status));
        }
    }

    /// Follows a successful write to a Workload or an owner.
    pub fn pace_write(&mut self, id: NodeId, change: &Change, act: Act<'_>) {
        let followed = self.storms.get(&id).is_some();
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let matters = node.role() == Role::Workload || node.is.intersects(Is::OWNING | Is::QUEUED);
        let pace = match &mut node.facts {
            Facts::Workload(facts) => &mut facts.pace,
            Facts::Owner(facts) => &mut facts.pace,
            _ => return,
        };
        let meta = change.body.as_ref().and_then(|body| body.meta.as_ref());
        let digest = meta.filter(|meta| meta.digest != 0).map(|meta| {
            let shape = [meta.finalizers.len(), meta.owners.len(), meta.deletion.is_some().into()];
            shape.into_iter().fold(Key::new(meta.digest), |key, part| key.number(part as u64)).get() as u32
        });
        let repeats = digest.is_some_and(|digest| pace.digests.contains(&(digest as u16)));
        if let Some(digest) = digest.map(|digest| digest as u16).filter(|digest| pace.digests[0] != *digest) {
            pace.digests = [digest, pace.digests[0]];
        }
        if !matters || act.is_list() || !matches!(change.verb, Verb::Update | Verb::Status) || act.time < self.now {
            return;
        }
        let minute = (act.time.micros() / 60_000_000) as u8;
        pace.writes = if pace.minute == minute { pace.writes.saturating_add(1) } else { 1 };
        pace.minute = minute;
        let outsider =
            act.actor().is_some_and(|actor| !matches!(actor.class, ActorClass::Kueue | ActorClass::GarbageCollector));
        let blind = change.body.is_none() && change.verb == Verb::Update && outsider;
        if !followed && !repeats && !blind && pace.writes < BUSY {
            return;
        }

        let namespace = node.namespace.clone();
        let queue = self
            .unit_of(id)
            .and_then(|unit| self.workloads_of(unit).last())
            .map(|(.., facts)| self.queue_of(&namespace, facts));
        let limits = self.settings.thresholds(&namespace, &queue.unwrap_or_default());
        let (window, needed) = (limits.write_storm_window, limits.write_storm_writes as usize);
        if !followed {
            self.set_timer(self.now + window, Timer::Storm(id));
        }
        let storm = self.storms.entry(&id);
        storm.last = act.time + window;
        let trail = if *act.origin == Origin::Watch { &mut storm.watch } else { &mut storm.audit };
        trail.states.retain(|(time, _)| act.time.since(*time) <= window);
        let restores = trail.states.iter().any(|(_, state)| Some(*state) == digest);
        let idle = blind || restores || repeats && !followed;
        if let Some(digest) = digest {
            trail.states.retain(|(_, state)| *state != digest);
            trail.states.truncate(RECENT_STATES - 1);
            trail.states.push_front((act.time, digest));
        }
        while trail.idle.pop_front_if(|time| act.time.since(*time) > window).is_some() {}
        if idle {
            trail.idle.push_back(act.time);
        }
        let Some(since) = trail.idle.front().copied().filter(|_| trail.idle.len() >= needed) else { return };
        (storm.audit.idle, storm.watch.idle) = Default::default();
        let Some((mut opening, node)) = self.opening_about(id, Cause::WriteStorm, since).zip(self.nodes.get(&id))
        else {
            return;
        };
        let what = format!("{needed} writes in {} that changed nothing of substance", spoken(act.time.since(since)));
        opening.evidence = vec![act.moment(node, &what)];
        (opening.actor, opening.detail.number, opening.detail.span) =
            (act.actor().cloned(), needed as u32, Some(act.time.since(since)));
        self.raise_writes(opening, 1);
    }

    pub fn expire_storm(&mut self, id: NodeId) {
        match self.storms.get(&id).map(|storm| storm.last) {
            Some(until) if until > self.now => self.set_timer(until, Timer::Storm(id)),
            _ => drop(self.storms.remove(&id)),
        }
    }

    pub fn refused(&mut self, object: &ObjectRef, act: Act<'_>, refusal: &Refusal) {
        let found = self.find_object(&ObjectRef { uid: None, ..object.clone() });
        let what = match refusal.why.non_empty() {
            Some(why) => format!("write refused ({}): {why}", refusal.code),
            None => format!("write refused ({})", refusal.code),
        };
        if let Some(id) = found {
            self.narrate(id, act, Weight::Change, None, &what);
        }
        let Some(actor) = act.actor().filter(|actor| actor.class != ActorClass::User && act.time >= self.now) else {
            return;
        };
        let ungated = |node: &Node| node.fresh() && node.pod().is_some_and(|pod| !pod.gates.intersects(KUEUE_GATES));
        if refusal.status && object.kind.role() == Role::Pod
            || found.and_then(|id| self.nodes.get(&id)).is_some_and(ungated)
        {
            return;
        }
        let key = refusal_key(object, &actor.name, refusal.status);
        if self.refusals.get(&key).is_none() {
            if self.refusals.len() >= self.settings.max_objects {
                return;
            }
            self.set_timer(self.now + REFUSAL_MEMORY, Timer::Refusals(key));
        }
        let moment =
            act.moment(&Node { kind: object.kind.clone(), name: object.name.clone(), ..Node::default() }, &what);
        let run = self.refusals.entry(&key);
        (run.count, run.last) = (run.count.saturating_add(1), act.time);
        let first = run.first.get_or_insert_with(|| moment.clone()).clone();
        let (count, fired) = (run.count, run.fired);

        // A Workload that could not even be created is known only by its name.
        let id = found.unwrap_or_else(|| {
            let own = OwnerLink { kind: object.kind.clone(), name: object.name.clone(), ..Default::default() };
            let named =
                self.owner_from_name(&object.namespace, &object.name).filter(|_| object.kind.role() == Role::Workload);
            self.refer(&object.namespace, &named.unwrap_or(own))
        });
        let Some(mut opening) = self.opening_about(id, Cause::WritesRefused, first.time) else { return };
        let limits = self.settings.thresholds(&object.namespace, &opening.queue);
        if count < limits.writes_refused || act.time.since(first.time) < limits.writes_refused_over {
            return;
        }
        self.refusals.entry(&key).fired = true;
        let open = self
            .latest_case(opening.root, opening.kind, opening.cause)
            .is_some_and(|(_, case)| case.resolved.is_none());
        (opening.actor, opening.evidence) = (Some(actor.clone()), vec![first, moment]);
        opening.detail =
            Detail { object: Some(object.clone()), note: refusal.why.clone(), number: count, ..opening.detail };
        self.raise_writes(opening, u32::from(!fired || !open));
    }

    pub fn expire_refusals(&mut self, key: Key) {
        match self.refusals.get(&key).map(|run| run.last + REFUSAL_MEMORY) {
            Some(until) if until > self.now => self.set_timer(until, Timer::Refusals(key)),
            _ => drop(self.refusals.remove(&key)),
        }
    }
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    let (owner, detail) = (words.owner(), &case.detail);
    let object = detail.object.clone().unwrap_or_default();
    let what = match object.kind.role() {
        Role::Workload => format!("the Workload of {owner}"),
        _ if object.name == case.owner.name => owner,
        _ => format!("{}/{} of {owner}", object.kind.name(), object.name),
    };
    let actor = case.actor.as_ref().map(|actor| actor.name.as_str());
    words.comment("Check the object, and who writes its fields:");
    words.kubectl(&["get", &Words::target(&object), "--output=yaml", "--show-managed-fields"]);
    if case.cause == Cause::WriteStorm {
        words.comment(
            "Two writers undo each other's change, or one rewrites the object on every pass. Make one of them stop;",
        );
        words.comment("in a GitOps tool, ignore the field. Nothing has to be deleted.");
        let last = actor.map(|actor| format!(", the last from {actor}")).unwrap_or_default();
        let span = spoken(detail.span.unwrap_or_default());
        return format!(
            "{} that changed nothing of substance hit {what} in {span}{last}.",
            counted(detail.number, "write")
        );
    }
    words.comment("The writer will retry for ever. Undo the change that it is trying to pass on, or fix the rule that refuses it.");
    words.comment("Otherwise, submit the job again.");
    words.delete_subject();
    let why = detail.note.non_empty().map(|why| format!(" ({why})")).unwrap_or_default();
    format!(
        "{} in a row by {} to {what} were refused{why}.",
        counted(detail.number, "write"),
        actor.unwrap_or("a controller")
    )
}
