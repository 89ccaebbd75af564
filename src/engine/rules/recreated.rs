//! `churn/recreated`: an unfinished Workload is deleted, another follows, and nothing explains it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::evicted::Attempt;
use crate::{
    engine::{
        case::{Case, Detail, Opening},
        graph::MOMENT,
        node::{Has, Is, Marks, Node},
        state::{NodeId, State, UnitId},
        story::{Act, Moment},
        unit::{Class, Saw, Shape},
        wording::{Words, counted},
    },
    model::{Actor, ActorClass, Cause, FindingKind, Kind, Sym, Time, spoken},
};

const KEPT: usize = 16;
/// A deletion this soon after an admission cannot be about pods that ran under it.
const JUST_ADMITTED: Duration = Duration::from_secs(10);
/// How long after its cause Kueue or the garbage collector may get round to a deletion.
const RESTED: Duration = Duration::from_secs(60);

/// How things stood when a Workload's deletion was asked for.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Loss {
    anchor: NodeId,
    /// The attempt that it cut short, if the Workload held quota.
    attempt: Option<Attempt>,
    /// Without the Workload's body: its owner or pods showed that it was admitted.
    started: bool,
    /// It still had Kueue's finalizer, which Kueue removes before it deletes.
    protected: bool,
    /// Its pods had all gone or were going.
    podless: bool,
    /// One of its pods had failed.
    crashed: bool,
    admitted_for: Option<Duration>,
}

/// An owner's recent deletions and recreations.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cycles {
    /// Deleted Workloads that no new one has followed yet.
    lost: Vec<NodeId>,
    /// Recreations that have not made a finding yet.
    cycles: Vec<Cycle>,
    /// From Events alone: the Workload that was last created.
    created: Option<(Sym, Time)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Cycle {
    time: Time,
    weight: Weight,
    attempt: Option<Attempt>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Weight {
    /// Something that was not visible may explain it.
    #[default]
    Unclear,
    /// Nothing explains it, and nothing was lost.
    Harmless,
    /// Nothing explains it, and it held quota or a third party did it.
    Harmful,
}

fn is_third_party(deleter: &Actor, creators: [&Sym; 2]) -> bool {
    !matches!(deleter.class, ActorClass::Kueue | ActorClass::GarbageCollector) && !creators.contains(&&deleter.name)
}

impl State {
    /// Notes a Workload's deletion, unless it is plain already that no recreation can follow from it.
    pub fn note_loss(&mut self, unit_id: UnitId, id: NodeId, protected: bool) {
        let (Some(unit), Some(node)) = (self.units.get(&unit_id), self.nodes.get(&id)) else { return };
        let (Some(anchor), Some(facts), Some(end)) = (self.nodes.get(&unit.anchor), node.workload(), &node.end) else {
            return;
        };
        let leaking = unit.watches.iter().any(|watch| watch.kind == FindingKind::QuotaLeak && watch.part.is_some());
        let by_namespace = end.by.as_ref().is_some_and(|by| by.name.ends_with(":namespace-controller"));
        let managed_elsewhere = facts.marked(Marks::COPY | Marks::VARIANT);
        if facts.marked(Marks::FINISHED)
            || managed_elsewhere
            || anchor.deleted()
            || anchor.resting()
            || leaking
            || by_namespace
        {
            return;
        }
        let held = facts.reserved.filter(|_| node.fresh() && (facts.holds() || facts.marked(Marks::PARENT)));
        let resumed = unit.shape == Shape::Job && anchor.fresh() && anchor.is_job() && !anchor.has(Has::SUSPENDED);
        let loss = Loss {
            anchor: unit.anchor,
            attempt: held.map(|since| self.attempt(unit_id, &facts.cluster_queue, &facts.pod_sets, since)),
            started: resumed || unit.saw.contains(Saw::START),
            protected,
            podless: unit.count(Class::STAYING) == 0,
            crashed: unit.saw.contains(Saw::CRASH),
            admitted_for: facts.admitted.map(|admitted| end.requested.since(admitted)),
        };
        let root = self.root(unit.anchor);
        self.nodes.entry(&id).workload_mut().rare_mut().loss = Some(loss);
        let lost = &mut self.cycles.entry(&root).lost;
        lost.retain(|other| *other != id);
        lost.drain(..lost.len().saturating_sub(KEPT - 1));
        lost.push(id);
    }

    /// The words for a Workload's deletion, with the garbage collector's reason where that is known.
    pub fn deletion_story(&self, id: NodeId, words: &str) -> String {
        let Some((node, end)) = self.nodes.get(&id).and_then(|node| Some((node, node.end.as_ref()?))) else {
            return words.into();
        };
        let Some(facts) = node.workload().filter(|_| words.starts_with("delet")) else { return words.into() };
        let mut story = words.to_owned();
        if let Some(admitted) = facts.admitted.filter(|_| facts.holds()) {
            story += &format!(" {} after its admission", spoken(end.requested.since(admitted)));
        }
        if let Some(pod) = self.collected_for(node) {
            story += &format!(", because only the vanished pod {pod} owned it");
        }
        story
    }

    /// The vanished pod for whose sake the garbage collector deleted this Workload.
    fn collected_for(&self, node: &Node) -> Option<Sym> {
        let end = node
            .end
            .as_ref()
            .filter(|end| end.by.as_ref().is_some_and(|by| by.class == ActorClass::GarbageCollector))?;
        let rare = node.workload()?.rare.as_ref()?;
        let (pod, seen) = &rare.vanished_holder;
        self.vanished_holder(&rare.holders).or_else(|| pod.non_empty().filter(|_| end.requested.since(*seen) <= RESTED))
    }

    /// How much a lost Workload's replacement by `new` counts, or `None` if something explains it.
    fn weigh_loss(&self, old: &Node, new: &Node, unit_id: UnitId) -> Option<Weight> {
        let (facts, end, unit) = (old.workload()?, old.end.as_ref()?, self.units.get(&unit_id)?);
        let loss = facts.rare.as_ref()?.loss.as_ref()?;
        let anchor = self.nodes.get(&loss.anchor)?;
        let past = anchor.past().cloned().unwrap_or_default();
        let deleter = end.by.as_ref();
        let third_party =
            deleter.is_some_and(|by| is_third_party(by, [&facts.creator, &new.workload().unwrap_or(facts).creator]));
        let class = deleter.map(|by| by.class);
        let by_creator = deleter.is_some()
            && !third_party
            && !matches!(class, Some(ActorClass::Kueue | ActorClass::GarbageCollector));
        let (sees_workload, sees_owner) =
            (old.is.contains(Is::KNOWN), anchor.fresh() || anchor.is.contains(Is::IMAGINED));

        if unit.shape == Shape::Pod {
            // The pod was there when its Workload was deleted, or this would not have been noted.
            return (third_party && sees_workload && loss.attempt.is_some()).then_some(Weight::Harmful);
        }
        let slack = if third_party || by_creator { Duration::ZERO } else { RESTED };
        let rested = past.resting.is_some_and(|at| at + slack >= end.requested && Some(at) >= old.created);
        if loss.anchor != unit.anchor
            || anchor.deleted()
            || anchor.resting()
            || rested
            || !sees_workload && old.name != new.name
        {
            return None;
        }
        // A plain group is its pods: if they are new, so is the owner.
        if anchor.is.contains(Is::IMAGINED) && unit.count(Class::STAYING) == 0 && (sees_workload || !third_party) {
            return None;
        }
        let admitted = if sees_workload { facts.marked(Marks::EVER_ADMITTED) } else { loss.started };
        let since_creation = |time: Option<Time>| time.is_some_and(|time| Some(time + MOMENT / 2) >= old.created);
        let (edited, spec_edited) = (since_creation(past.edited), since_creation(past.spec_edited));
        let from_outside = third_party || deleter.is_none() && loss.protected;
        let went_with_pods =
            unit.shape == Shape::Group && loss.podless && loss.admitted_for.is_none_or(|span| span > JUST_ADMITTED);
        let knows_admission = sees_workload || sees_owner;
        // Where the owner has no way to say that an attempt is over, its pods do.
        let says_so = self.settings.owners.get(&anchor.kind).is_some_and(|row| !row.attempt_ended.is_empty());
        let sees_pods = self.covers(&Kind::pod(), &old.namespace, old.created);
        let attempt_was_over = loss.crashed || !says_so && admitted && (!sees_pods || loss.started && loss.podless);
        let explained = edited && !admitted && knows_admission
            || !from_outside && spec_edited && (class != Some(ActorClass::GarbageCollector) || !sees_owner)
            || !from_outside && admitted && went_with_pods
            || by_creator && (!sees_workload || !sees_owner || attempt_was_over)
            || deleter.is_none()
                && !loss.protected
                && (anchor.has(Has::SUSPENDED) || loss.podless && admitted && !anchor.is_job());
        if explained {
            return None;
        }
        let witnessed = self.covers(&Kind::workload(), &old.namespace, old.created) || self.logged_since(old.created);
        Some(match () {
            () if third_party && !sees_workload => Weight::Harmful,
            () if !from_outside && (!witnessed || !sees_owner) => Weight::Unclear,
            () if loss.attempt.is_some() || !sees_workload && loss.started => Weight::Harmful,
            () if sees_workload => Weight::Harmless,
            () => Weight::Unclear,
        })
    }

    /// Looks for the lost Workload that a new one replaces.
    pub fn follow_up(&mut self, unit_id: UnitId, id: NodeId, act: Act<'_>) {
        let (Some(unit), Some(new)) = (self.units.get(&unit_id), self.nodes.get(&id)) else { return };
        let root = self.root(unit.anchor);
        let Some(cycles) = self.cycles.get(&root) else { return };
        let precedes = |old: &&Node| {
            let same_line = old.workload().is_some_and(|facts| facts.unit == Some(unit_id)) || unit.shape == Shape::Pod;
            same_line && old.deleted()
        };
        let found = cycles.lost.iter().rev().find_map(|id| Some((*id, self.nodes.get(id).filter(precedes)?)));
        let Some((old_id, old)) = found else { return };
        let Some((facts, end)) = old.workload().zip(old.end.as_ref()) else { return };
        let loss = facts.rare.as_ref().and_then(|rare| rare.loss.clone()).unwrap_or_default();
        let queue = self.queue_of(&old.namespace, facts);
        let recent = act.time.since(old.seen.max(end.requested))
            <= self.settings.thresholds(&old.namespace, &queue).recreated_within;
        let weight = self.weigh_loss(old, new, unit_id).filter(|_| recent);
        let mut evidence =
            facts.unit.and_then(|unit| self.units.get(&unit)).map(|unit| unit.moments.to_vec()).unwrap_or_default();
        evidence.extend(unit.moments.last().cloned());
        let detail = Detail {
            subject: self.nodes.get(&unit.anchor).map(Node::reference).unwrap_or_default(),
            object: Some(new.reference()),
            note: self.collected_for(old).unwrap_or_default(),
            span: loss.admitted_for,
            ..Detail::default()
        };
        let workloads = vec![old.name.clone(), new.name.clone()];
        let prompt = end.by.as_ref().is_some_and(|by| is_third_party(by, [&facts.creator, &facts.creator]));
        let opening = Opening { root, queue, workloads, actor: end.by.clone(), detail, evidence, ..Opening::default() };
        let cycle = weight.map(|weight| Cycle { time: end.requested, weight, attempt: loss.attempt });
        let cycles = self.cycles.entry(&root);
        cycles.lost.retain(|other| *other != old_id);
        if let Some(cycle) = cycle {
            self.count_cycle(cycle, opening, prompt);
        }
    }

    fn count_cycle(&mut self, cycle: Cycle, mut opening: Opening, prompt: bool) {
        let (root, kind, cause) = (opening.root, FindingKind::Churn, Cause::Recreated);
        let namespace = self.nodes.get(&root).map(|node| node.namespace.clone()).unwrap_or_default();
        let limits = self.settings.thresholds(&namespace, &opening.queue).clone();
        let firing = self.latest_case(root, kind, cause).is_some_and(|(_, case)| case.resolved.is_none());
        let cycles = &mut self.cycles.entry(&root).cycles;
        cycles.retain(|earlier| cycle.time.since(earlier.time) <= limits.recreated_window);
        cycles.push(cycle);
        let at_least = |weight: Weight| cycles.iter().filter(|cycle| cycle.weight >= weight).count() as u32;
        let confirmed = at_least(Weight::Harmful) >= limits.recreations_holding_quota
            || at_least(Weight::Harmless) >= limits.recreations;
        if !firing && !confirmed && at_least(Weight::Unclear) < limits.recreations.max(limits.recreations_holding_quota)
        {
            return;
        }
        let cycles = std::mem::take(cycles);
        (opening.kind, opening.cause, opening.since) = (kind, cause, cycles[0].time);
        let quiet_at = cycles[cycles.len() - 1].time.max(self.now - limits.churn_quiet) + limits.churn_quiet;
        self.raise(opening, cycles.len() as u32, |case| {
            cycles.iter().filter_map(|cycle| cycle.attempt.as_ref()).for_each(|attempt| attempt.discard(case));
            (case.quiet_at, case.prompt) = (Some(quiet_at), prompt);
            case.confirmed |= confirmed;
        });
    }

    /// The audit record of a deletion has come after a watch showed the recreation.
    pub fn name_deleter(&mut self, unit: UnitId, id: NodeId) {
        let Some(root) = self.units.get(&unit).map(|unit| self.root(unit.anchor)) else { return };
        let Some(node) = self.nodes.get(&id) else { return };
        let deleter = node.end.as_ref().and_then(|end| end.by.clone());
        let lacks_it = |(_, case): &(_, &Case)| case.actor.is_none() && case.workloads.contains(&node.name);
        if let Some((case, _)) = self.latest_case(root, FindingKind::Churn, Cause::Recreated).filter(lacks_it) {
            self.cases.entry(&case).actor = deleter;
        }
    }

    /// A `CreatedWorkload` Event, where nothing else shows Workloads. A repeated name means that one was deleted.
    pub fn creation_event(&mut self, owner: NodeId, workload: &Sym, act: Act<'_>) {
        let Some(node) = self.nodes.get(&owner) else { return };
        let (root, subject) = (self.root(owner), node.reference());
        let evidence: Vec<Moment> = vec![act.moment(node, "Event CreatedWorkload, for the same name again")];
        let within = self.settings.thresholds(&node.namespace, "").recreated_window;
        let previous = self.cycles.entry(&root).created.replace((workload.clone(), act.time));
        if previous.is_some_and(|(name, time)| name == *workload && act.time.since(time) <= within) {
            let detail = Detail { subject, ..Detail::default() };
            let opening = Opening { root, workloads: vec![workload.clone()], detail, evidence, ..Opening::default() };
            self.count_cycle(Cycle { time: act.time, ..Cycle::default() }, opening, false);
        }
    }
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    let (owner, detail) = (words.owner(), &case.detail);
    let class = case.actor.as_ref().map(|actor| actor.class);
    let by = match &case.actor {
        Some(actor) if actor.class == ActorClass::GarbageCollector => " by the garbage collector (not Kueue)".into(),
        Some(actor) => format!(" by {}", actor.name),
        None => String::new(),
    };
    let when = match detail.span {
        _ if case.count > 1 => format!(" {}", counted(case.count, "time")),
        Some(span) => format!(" {} after its admission", spoken(span)),
        None => String::new(),
    };
    let why = detail
        .note
        .non_empty()
        .map(|pod| format!(", because only the vanished Pod/{pod} owned it"))
        .unwrap_or_default();

    words.show_workloads();
    match class {
        Some(ActorClass::GarbageCollector) => {
            words.comment(
                "Its owner references named only objects that were gone. If the job has not come back by itself, look",
            );
            words.comment("for a pod that is held by a finalizer:");
            words.show_pod_list();
        }
        Some(ActorClass::Kueue) => {
            words.comment("Kueue replaces a Workload that no longer matches its owner. Look for a webhook or controller that keeps");
            words.comment("changing the owner's pod template, and stop it. Nothing has to be deleted.");
            words.show_kueue_log();
        }
        Some(_) => {
            words.comment("Each deletion stops the job and loses its progress. Make the deleter leave Workloads alone: in a GitOps");
            words.comment(
                "tool, exclude workloads.kueue.x-k8s.io from pruning; otherwise take away its right to delete them:",
            );
            let user = case.actor.as_ref().map(|actor| format!("--as={}", actor.name)).unwrap_or_default();
            words.kubectl(&["auth", "can-i", "delete", "workloads.kueue.x-k8s.io", &user]);
        }
        None => {
            words.comment("Only the audit log names the deleter. Once it is known, stop it from deleting Workloads.")
        }
    }
    format!("The Workload of {owner} was deleted{by}{when}{why}, and created again.")
}
