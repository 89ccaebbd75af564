//! Turns the timed rules' claims about a unit into findings, once each has held for its time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    case::Opening,
    graph::MOMENT,
    ledger::Amounts,
    node::{Has, Is, Marks, Node, WorkloadFacts},
    rules,
    settings::Thresholds,
    state::{CaseId, Key, NodeId, State, Timer, UnitId},
    unit::{Class, Shape, Unit},
};
use crate::model::{Cause, FindingKind, Kind, Outcome, Role, Sym, Time};

/// How long a leak waits for its objects to be read before it fires as suspected, and between further tries.
pub const READ_PATIENCE: Duration = Duration::from_secs(30);

/// A rule's statement that its condition holds now.
pub struct Claim {
    pub kind: FindingKind,
    pub cause: Cause,
    pub after: Duration,
    /// The time starts again when this changes.
    pub variant: u64,
    /// It cannot have begun before this, whatever was thought earlier.
    pub floor: Time,
    /// If it is new, it began no earlier than this.
    pub start: Time,
    /// It does not fire before this.
    pub earliest: Time,
    /// It rests on no record having been lost since this, if that is before it began.
    pub horizon: Option<Time>,
    /// Something speaks against it that does not disprove it.
    pub doubtful: bool,
    /// Kueue's own account bore it out at this time, which makes up for records lost before.
    pub corroborated: Option<Time>,
}

impl Claim {
    pub fn new(kind: FindingKind, cause: Cause, after: Duration) -> Self {
        Self {
            kind,
            cause,
            after,
            variant: 0,
            floor: Time::MIN,
            start: Time::MIN,
            earliest: Time::MIN,
            horizon: None,
            doubtful: false,
            corroborated: None,
        }
    }
}

/// A claim that is being timed, or has fired.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub kind: FindingKind,
    pub cause: Cause,
    variant: u64,
    pub since: Time,
    /// Its objects were read after it fell due.
    pub verified: bool,
    pub part: Option<Box<Part>>,
}

/// One unit's share in a finding.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub case: CaseId,
    pub cause: Cause,
    pub queue: Sym,
    pub held: Amounts,
    /// No record that it rests on can have been lost.
    pub witnessed: bool,
    pub confirmed: bool,
}

/// An owner has one open finding for each slot. A leak stays the same finding when its cause changes.
pub fn slot(kind: FindingKind, cause: Cause) -> (FindingKind, Option<Cause>) {
    (kind, (kind != FindingKind::QuotaLeak).then_some(cause))
}

/// A unit as the rules see it.
pub struct View<'a> {
    pub state: &'a State,
    pub id: UnitId,
    pub unit: &'a Unit,
    pub anchor: &'a Node,
    /// The unfinished and finished Workloads whose state is known.
    pub workloads: SmallVec<[(NodeId, &'a Node, &'a WorkloadFacts); 2]>,
    /// There is another whose state is not.
    pub opaque: bool,
    pub queue: Sym,
    pub limits: &'a Thresholds,
}

impl<'a> View<'a> {
    pub fn new(state: &'a State, id: UnitId) -> Option<Self> {
        let unit = state.units.get(&id)?;
        let anchor = state.nodes.get(&unit.anchor)?;
        let workloads: SmallVec<[_; 2]> = state.workloads_of(id).filter(|(_, node, _)| state.trusts(node)).collect();
        let opaque = workloads.len() < unit.workloads.len();
        let last = workloads.iter().rev().find(|(.., facts)| facts.holds()).or(workloads.last());
        let queue = last.map(|(_, node, facts)| state.queue_of(&node.namespace, facts)).unwrap_or_default();
        let limits = state.settings.thresholds(&anchor.namespace, &queue);
        Some(Self { state, id, unit, anchor, workloads, opaque, queue, limits })
    }

    pub fn count(&self, class: Class) -> u32 {
        self.unit.count(class)
    }

    pub fn holding(&self) -> impl Iterator<Item = (&'a Node, &'a WorkloadFacts)> {
        self.workloads.iter().filter(|(.., facts)| facts.holds()).map(|(_, node, facts)| (*node, *facts))
    }

    pub fn has_unfinished_workload(&self) -> bool {
        self.opaque || self.workloads.iter().any(|(.., facts)| !facts.marked(Marks::FINISHED))
    }

    /// This is a MultiKueue manager, where pods never run.
    pub fn is_remote(&self) -> bool {
        self.anchor.has(Has::MULTIKUEUE) || self.workloads.iter().any(|(.., facts)| facts.marked(Marks::REMOTE))
    }

    pub fn root(&self) -> &'a Node {
        self.state.nodes.get(&self.state.root(self.unit.anchor)).unwrap_or(self.anchor)
    }

    /// When the unit's owner came to be. A plain pod group is as old as its Workload or, without one, its pods.
    pub fn born(&self) -> Option<Time> {
        if !self.anchor.is.contains(Is::IMAGINED) {
            return self.anchor.created;
        }
        let whole = self.count(Class::LIVE) >= self.unit.rare(|rare| rare.group_size);
        let oldest_pod = self.state.held_back.under(&self.id).next().filter(|_| whole).map(|(created, _)| *created);
        self.workloads.first().and_then(|(_, node, _)| node.created).or(oldest_pod)
    }

    /// Whether it is known that the unit has no Workloads but these.
    pub fn knows_workloads(&self) -> bool {
        let born = if self.unit.shape == Shape::Loose { self.root().created } else { self.born() };
        !self.opaque && self.state.covers(&Kind::workload(), &self.anchor.namespace, born)
    }

    /// The oldest gated pod, or suspended Job.
    pub fn held_back(&self, role: Role) -> Option<&'a Node> {
        let state = self.state;
        state.held_back.under(&self.id).filter_map(|(_, id)| state.nodes.get(id)).find(|node| node.role() == role)
    }

    fn witnessed(&self, horizon: Time) -> bool {
        let kinds = [&Kind::workload(), &Kind::pod(), &self.anchor.kind];
        !self.state.coasting && kinds.into_iter().all(|kind| self.state.unbroken(kind, horizon))
    }

    pub fn opening(&self, kind: FindingKind, cause: Cause, since: Time) -> Opening {
        let (held, mut detail) = rules::describe(self, kind, cause);
        detail.subject = self.anchor.reference();
        detail.imagined = self.anchor.is.contains(Is::IMAGINED);
        detail.subject_deleted = self.anchor.deleted();
        detail.in_use = self.count(Class::IN_USE) > 0;
        let concerned = |facts: &WorkloadFacts| kind != FindingKind::QuotaLeak || facts.holds();
        let workloads = self.state.workloads_of(self.id).filter(|(.., facts)| concerned(facts));
        let mut workloads: Vec<_> = workloads.map(|(_, node, _)| node.name.clone()).collect();
        workloads.drain(..workloads.len().saturating_sub(8));
        let mut evidence = self.unit.moments.to_vec();
        evidence.extend(rules::observe(self, kind, cause, since));
        let root = self.state.root(self.unit.anchor);
        Opening {
            root,
            kind,
            cause,
            since,
            queue: self.queue.clone(),
            workloads,
            held,
            detail,
            evidence,
            ..Opening::default()
        }
    }
}

/// What is to be done about one claim.
struct Verdict {
    watch: Watch,
    due: Time,
    confirmed: bool,
    witnessed: bool,
    /// Present once the claim is due, or has fired.
    opening: Option<Opening>,
}

impl State {
    pub fn judge_touched(&mut self) {
        let mut touched = std::mem::take(&mut self.touched);
        while !touched.is_empty() {
            // Half a list would read as objects gone missing. All units are judged when it ends.
            if self.pulse.listings > 0 {
                touched.clear();
                break;
            }
            for (index, id) in touched.iter().enumerate() {
                if !touched[..index].iter().rev().take(4).any(|earlier| earlier == id) {
                    self.judge(*id);
                }
            }
            touched.clear();
            touched.append(&mut self.touched);
        }
        touched.shrink_to(64);
        self.touched = touched;
    }

    fn judge(&mut self, id: UnitId) {
        self.count_per_pod_workload(id);
        let Some(view) = View::new(self, id) else { return };
        let claims = rules::claims(&view);
        let unit = view.unit;
        if claims.is_empty() && unit.watches.is_empty() {
            let is_empty = unit.members == 0;
            drop(view);
            if is_empty {
                self.retire(id);
            }
            return;
        }
        let verdicts: SmallVec<[Verdict; 2]> = claims.iter().map(|claim| self.weigh(&view, claim)).collect();
        // What has fired stays while the unit cannot be seen clearly: not seeing is not recovering.
        let unclear = view.opaque && !view.anchor.gone();
        let (mut watches, mut ended) = (SmallVec::<[Watch; 2]>::new(), SmallVec::<[_; 2]>::new());
        for old in &unit.watches {
            let Some(part) = &old.part else { continue };
            if verdicts.iter().any(|verdict| verdict.watch.part.as_ref().is_some_and(|new| new.case == part.case)) {
                continue;
            }
            if unclear {
                watches.push(old.clone());
            } else {
                ended.push((old.kind, (**part).clone(), rules::outcome(&view, old.kind, part.cause)));
            }
        }
        let (old_wake, was_due) = (unit.wake, unit.watches.iter().any(Watch::is_kueues));
        drop(view);
        for (kind, part, outcome) in ended {
            self.leave_case(id, kind, &part, outcome);
        }
        let is_due = verdicts.iter().map(|verdict| &verdict.watch).chain(&watches).any(Watch::is_kueues);
        self.count_due_work(was_due, is_due);

        let mut wake = None::<Time>;
        for verdict in verdicts {
            let (watch, next) = self.carry_out(id, verdict);
            wake = wake.into_iter().chain(next).min();
            watches.push(watch);
        }
        let Some(unit) = self.units.get(&id) else { return };
        if *unit.watches != *watches || old_wake != wake {
            let unit = self.units.entry(&id);
            (unit.watches, unit.wake) = (watches.into_boxed_slice(), wake);
            if unit.watches.is_empty() && unit.members == 0 {
                self.touch(id);
            }
            if old_wake != wake {
                self.move_timer(old_wake, wake, Timer::Unit(id));
            }
        }
    }

    fn weigh(&self, view: &View<'_>, claim: &Claim) -> Verdict {
        let old = view.unit.watches.iter().find(|old| slot(old.kind, old.cause) == slot(claim.kind, claim.cause));
        let mut watch = match old.filter(|old| (old.cause, old.variant) == (claim.cause, claim.variant)) {
            Some(old) => old.clone(),
            None => {
                // Pods that have appeared end a leak, even if they do not run yet.
                let recovers = |part: &Part| claim.cause == Cause::PodsNotRunning && part.cause != claim.cause;
                let part = old.and_then(|old| old.part.clone()).filter(|part| !recovers(part));
                let since = view.unit.changed.max(claim.start);
                let since = if since == Time::MIN { self.now } else { since.min(self.now) };
                Watch { kind: claim.kind, cause: claim.cause, variant: claim.variant, since, verified: false, part }
            }
        };
        if watch.part.is_none() {
            watch.since = watch.since.max(claim.floor);
        }
        let due = claim.earliest.max(watch.since + claim.after);
        let cause = watch.part.as_ref().filter(|_| due > self.now).map_or(claim.cause, |part| part.cause);
        let opening = (due <= self.now || watch.part.is_some()).then(|| {
            let mut opening = view.opening(claim.kind, claim.cause, watch.since);
            opening.cause = cause;
            opening
        });
        let horizon = claim.horizon.map_or(watch.since, |horizon| horizon.min(watch.since));
        let corroborated = !self.coasting && claim.corroborated > Some(watch.since + MOMENT);
        let witnessed = opening.is_some()
            && (watch.part.as_ref().is_some_and(|part| part.witnessed)
                || (corroborated || view.witnessed(horizon)) && (watch.verified || !self.must_verify(claim.kind)));
        Verdict { watch, due, confirmed: witnessed && !claim.doubtful, witnessed, opening }
    }

    fn must_verify(&self, kind: FindingKind) -> bool {
        let watched = || self.sights.get(&Kind::workload().key()).is_some_and(|sight| sight.watched);
        self.options.verify && kind == FindingKind::QuotaLeak && watched()
    }

    /// Gives the watch as it is to be kept, and when to look at it again.
    fn carry_out(&mut self, id: UnitId, verdict: Verdict) -> (Watch, Option<Time>) {
        let Verdict { mut watch, due, confirmed, witnessed, opening } = verdict;
        let mut next = (due > self.now).then_some(due);
        let Some(opening) = opening else { return (watch, next) };
        if self.must_verify(watch.kind) && !watch.verified && !witnessed && due <= self.now {
            self.reads.push(id);
            let asked = self.units.get(&id).and_then(|unit| unit.rare(|rare| rare.asked)).filter(|asked| *asked >= due);
            let asked = asked.unwrap_or_else(|| *self.units.entry(&id).rare_mut().asked.insert(self.now));
            let tries = self.now.since(asked).as_secs() / READ_PATIENCE.as_secs();
            next = Some(asked + READ_PATIENCE * (tries as u32 + 1));
            if watch.part.is_none() && tries == 0 {
                return (watch, next);
            }
        }
        // A watch that has only paused comes back without a list, which would have had all units judged again.
        if !witnessed && self.pulse.watch_last.is_some() {
            next = next.into_iter().chain([self.now + 2 * READ_PATIENCE]).min();
        }
        let (queue, held) = (opening.queue.clone(), opening.held.clone());
        let part = Part { case: Key::default(), cause: opening.cause, queue, held, witnessed, confirmed };
        watch.part = Some(Box::new(self.join_case(id, watch.part.as_deref(), part, opening)));
        (watch, next)
    }

    /// The objects of a unit's read request have been read and applied.
    pub fn verified(&mut self, token: u64) {
        let id = Key::new(token);
        if let Some(unit) = self.units.get_mut(&id) {
            let asked = unit.rare(|rare| rare.asked);
            for watch in unit.watches.iter_mut().filter(|watch| asked >= Some(watch.since)) {
                watch.verified = true;
            }
            self.touch(id);
        }
    }
}

impl Watch {
    /// Whether it is about something that a running Kueue would see to.
    fn is_kueues(&self) -> bool {
        rules::controller::explains(self.kind, self.cause)
    }
}

/// How a stall or leak ends when no rule says otherwise.
pub fn plain_outcome(view: &View<'_>) -> Outcome {
    let deleted = view.unit.workloads.is_empty() && view.count(Class::IN_USE) == 0 || view.anchor.deleted();
    if deleted { Outcome::Removed } else { Outcome::Recovered }
}
