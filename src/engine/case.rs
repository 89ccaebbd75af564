//! Findings as they are kept: their identity, their parts, and their way from firing to resolved.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    judge::{Part, slot},
    ledger::{self, Amounts},
    rules,
    state::{CaseId, Key, NodeId, State, Timer, UnitId},
    story::Moment,
    waste::Spending,
};
use crate::model::{Actor, Cause, FindingKind, Gates, ObjectRef, Outcome, Owner, Severity, Sym, Time, Version, gpus};

const WORKLOADS: usize = 20;
const EVIDENCE: usize = 20;

/// What a finding's wording and remedy need beyond its fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// The Workload's own owner, which may be below the finding's.
    pub subject: ObjectRef,
    /// The subject is a plain pod group.
    pub imagined: bool,
    pub subject_deleted: bool,
    /// The pod, Job or Workload that is stuck or being written.
    pub object: Option<ObjectRef>,
    /// The reason, PodSet, check or denial.
    pub note: Sym,
    /// The Workload's, separated by spaces.
    pub finalizers: Sym,
    pub gates: Gates,
    /// Pods, writes or refusals.
    pub number: u32,
    pub in_use: bool,
    pub elastic: bool,
    pub orphaned: bool,
    pub redis_cleanup: bool,
    /// The time from admission to deletion.
    pub span: Option<Duration>,
}

/// What a rule knows when it fires.
#[derive(Default)]
pub struct Opening {
    pub root: NodeId,
    pub kind: FindingKind,
    pub cause: Cause,
    pub since: Time,
    pub queue: Sym,
    pub workloads: Vec<Sym>,
    pub held: Amounts,
    pub actor: Option<Actor>,
    pub detail: Detail,
    pub evidence: Vec<Moment>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Case {
    pub kind: FindingKind,
    pub cause: Cause,
    pub root: NodeId,
    /// How many findings of this owner and slot came before it.
    pub episode: u32,
    pub namespace: Sym,
    pub owner: Owner,
    pub queue: Sym,
    pub workloads: Vec<Sym>,
    pub count: u32,
    pub actor: Option<Actor>,
    pub since: Time,
    pub fired: Time,
    /// When it last fired again, or its churn last recurred.
    pub recurred: Time,
    pub resolved: Option<(Time, Outcome)>,
    pub severity: Severity,
    /// The units that it is firing for, and how many of those are certain.
    pub parts: u32,
    pub confirmed_parts: u32,
    pub confirmed: bool,
    /// A late record could not disprove it, so its alert need not wait for any.
    pub prompt: bool,
    pub held: Amounts,
    pub spending: Spending,
    pub blocked: Vec<String>,
    pub blocked_count: u32,
    pub detail: Detail,
    pub evidence: Vec<Moment>,
    pub explained_by: Option<CaseId>,
    pub kueue: Option<Version>,
    /// Churn resolves at this time unless it recurs.
    pub quiet_at: Option<Time>,
    pub wake: Option<Time>,
}

impl Case {
    pub fn absorb(&mut self, opening: Opening) {
        self.cause = opening.cause;
        self.detail = opening.detail;
        self.actor = opening.actor.or(self.actor.take());
        if !opening.queue.is_empty() {
            self.queue = opening.queue;
        }
        for name in opening.workloads {
            if !self.workloads.contains(&name) {
                self.workloads.push(name);
            }
        }
        self.workloads.drain(..self.workloads.len().saturating_sub(WORKLOADS));
        self.add_evidence(opening.evidence);
    }

    /// Keeps the beginning and the end of a long story.
    pub fn add_evidence(&mut self, moments: Vec<Moment>) {
        let full = self.evidence.len() >= EVIDENCE;
        let latest = self.evidence.last().map(|moment| moment.time).filter(|_| full);
        for moment in moments.into_iter().filter(|moment| latest < Some(moment.time)) {
            let same =
                |have: &&mut Moment| (have.time, &have.name, &have.what) == (moment.time, &moment.name, &moment.what);
            match self.evidence.iter_mut().find(same) {
                Some(have) => *have = moment,
                None => self.evidence.push(moment),
            }
        }
        self.evidence.sort_by_key(|moment| moment.time);
        if self.evidence.len() > EVIDENCE {
            self.evidence.drain(EVIDENCE / 2..self.evidence.len() - EVIDENCE / 2);
        }
    }
}

impl State {
    /// The owner's latest finding of this slot.
    pub fn latest_case(&self, root: NodeId, kind: FindingKind, cause: Cause) -> Option<(CaseId, &Case)> {
        let cases = self.owner_cases.under(&root).filter_map(|id| Some((*id, self.cases.get(id)?)));
        cases.filter(|(_, case)| slot(case.kind, case.cause) == slot(kind, cause)).max_by_key(|(_, case)| case.episode)
    }

    /// The finding that an opening belongs to: the open one, one that it revives, or a new one, which is not stored.
    pub fn case_for(&self, opening: &Opening) -> (CaseId, Case) {
        let Opening { root, kind, cause, since, .. } = *opening;
        let node = self.nodes.get(&root);
        let namespace = node.map(|node| node.namespace.clone()).unwrap_or_default();
        let latest = self.latest_case(root, kind, cause);
        let relapse = self.settings.thresholds(&namespace, &opening.queue).relapse;
        let revives = |(at, outcome): (Time, Outcome)| since.since(at) <= relapse && outcome != Outcome::Retracted;
        if let Some((id, case)) = latest.filter(|(_, case)| case.resolved.is_none_or(revives)) {
            return (id, case.clone());
        }
        let owner = node.map_or_else(rules::controller::owner, |node| node.as_owner());
        let episode = latest.map_or(0, |(_, case)| case.episode + 1);
        // The ID rests on no time, so that a replay, a restart or another analyzer arrives at the same one.
        let mut id = Key::new(4).text(&self.cluster).text(&namespace).text(&owner.kind).text(&owner.name);
        id = id.number(owner.uid.as_ref().map_or(0, |uid| uid.digest())).text(kind.as_str());
        id = id.text(slot(kind, cause).1.map_or("", Cause::as_str));
        id = id.number(if node.is_some() { episode.into() } else { since.micros() as u64 });
        while self.cases.get(&id).is_some() {
            id = id.number(0);
        }
        let (fired, kueue) = (self.now, self.kueue.version);
        (id, Case { kind, cause, root, episode, namespace, owner, since, fired, kueue, ..Case::default() })
    }

    /// Fires a finding, or adds to the one that is open. `count` is how many occurrences this stands for.
    pub fn raise(&mut self, opening: Opening, count: u32, edit: impl FnOnce(&mut Case)) -> CaseId {
        let (id, mut case) = self.case_for(&opening);
        if case.resolved.take().is_some() {
            (case.held, case.confirmed) = Default::default();
        }
        case.spending.accrue(&case.held, self.now, case.kind);
        case.count += count;
        case.recurred = self.now;
        case.absorb(opening);
        edit(&mut case);
        self.owner_cases.insert((case.root, id));
        self.store_case(id, case);
        id
    }

    /// Adds a unit to its owner's finding, or brings its part up to date.
    pub fn join_case(&mut self, unit: UnitId, old: Option<&Part>, mut part: Part, opening: Opening) -> Part {
        let (kind, since) = (opening.kind, opening.since);
        if let Some((old, case)) = old.and_then(|old| Some((old, self.cases.get(&old.case)?))) {
            part.case = old.case;
            let mut new = case.clone();
            if *old != part {
                new.spending.accrue(&new.held, self.now, kind);
                ledger::add(&mut new.held, &old.held, -1);
                ledger::add(&mut new.held, &part.held, 1);
                new.confirmed_parts = new.confirmed_parts + u32::from(part.confirmed) - u32::from(old.confirmed);
                new.confirmed = new.confirmed_parts > 0;
            }
            if old.cause != part.cause {
                new.absorb(opening);
            } else if new.parts == 1 {
                (new.detail.in_use, new.detail.subject_deleted) =
                    (opening.detail.in_use, opening.detail.subject_deleted);
                new.detail.finalizers = opening.detail.finalizers;
            }
            self.store_case(part.case, new);
            if old.queue != part.queue {
                self.index_leak(unit, kind, &old.queue, false);
                self.index_leak(unit, kind, &part.queue, true);
            }
            return part;
        }
        self.check_controller();
        let outage = self.outage_explaining(kind, opening.cause, since);
        let now = self.now;
        part.case = self.raise(opening, 1, |case| {
            case.spending.add(&part.held, since, now, kind);
            ledger::add(&mut case.held, &part.held, 1);
            case.explained_by = outage.filter(|_| case.parts == 0 || case.explained_by.is_some());
            case.parts += 1;
            case.confirmed_parts += u32::from(part.confirmed);
            case.confirmed = case.confirmed_parts > 0;
        });
        if let Some(outage) = outage {
            self.owner_cases.insert((outage, part.case));
        }
        self.index_leak(unit, kind, &part.queue, true);
        part
    }

    /// Takes a unit out of its finding, which resolves with the last.
    pub fn leave_case(&mut self, unit: UnitId, kind: FindingKind, part: &Part, outcome: Outcome) {
        self.index_leak(unit, kind, &part.queue, false);
        let Some(mut case) = self.cases.get(&part.case).cloned() else { return };
        case.spending.accrue(&case.held, self.now, kind);
        case.parts = case.parts.saturating_sub(1);
        case.confirmed_parts = case.confirmed_parts.saturating_sub(part.confirmed.into());
        let moments = self.units.get(&unit).map_or(&[][..], |unit| &unit.moments);
        case.add_evidence(moments.iter().filter(|moment| moment.time > case.fired).cloned().collect());
        if case.parts > 0 {
            ledger::add(&mut case.held, &part.held, -1);
            case.confirmed = case.confirmed_parts > 0;
        } else {
            case.resolved = Some((self.now, outcome));
        }
        self.store_case(part.case, case);
    }

    pub fn resolve_case(&mut self, id: CaseId, outcome: Outcome) {
        if let Some(case) = self.cases.get(&id).filter(|case| case.resolved.is_none()) {
            self.store_case(id, Case { resolved: Some((self.now, outcome)), quiet_at: None, ..case.clone() });
        }
    }

    fn index_leak(&mut self, unit: UnitId, kind: FindingKind, queue: &Sym, leaks: bool) {
        if kind != FindingKind::QuotaLeak {
            return;
        }
        let count = &mut self.queues.entry(queue).leaks;
        if leaks {
            *count += 1;
            self.leaks.insert((queue.clone(), unit));
        } else {
            *count = count.saturating_sub(1);
            self.leaks.remove(&(queue.clone(), unit));
        }
    }

    /// Works out what follows from a finding's state, and stores it if anything changed.
    pub fn store_case(&mut self, id: CaseId, mut case: Case) {
        let limits = self.settings.thresholds(&case.namespace, &case.queue);
        let mut wake = case.quiet_at;
        match case.resolved {
            Some((at, _)) => wake = self.settings.retention.map(|retention| at + retention.max(limits.relapse)),
            None if case.kind == FindingKind::QuotaLeak => {
                let frees_one = self.note_blocked(&mut case);
                let left =
                    f64::from(limits.critical_gpu_hours) * 3600.0 - gpus(&case.spending.total(&case.held, self.now));
                if frees_one || left <= 0.0 {
                    case.severity = Severity::Critical;
                }
                // Counted from the last accrual, so that the deadline stays put between changes.
                let left = f64::from(limits.critical_gpu_hours) * 3600.0 - gpus(&case.spending.total(&[], self.now));
                let wait = Duration::try_from_secs_f64(left / gpus(&ledger::quantities(&case.held)) + 0.001);
                wake = wait.ok().filter(|_| case.severity == Severity::Warning).map(|wait| case.spending.until + wait);
            }
            None if case.cause == Cause::Recreated && case.count >= limits.critical_recreations => {
                case.severity = Severity::Critical;
            }
            None => {}
        }
        if case.resolved.is_some() || case.kind == FindingKind::Churn {
            self.book_waste(&mut case);
        }
        let old_wake = std::mem::replace(&mut case.wake, wake.map(|wake| wake.max(self.now)));
        if old_wake != case.wake {
            self.move_timer(old_wake, case.wake, Timer::Case(id));
        }
        if self.cases.get(&id) != Some(&case) {
            self.cases.insert(id, case);
        }
    }

    /// A finding's deadline has come: its churn has gone quiet, its leak has grown, or it is old enough to go.
    pub fn review_case(&mut self, id: CaseId) {
        let Some(case) = self.cases.get(&id).cloned() else { return };
        if case.resolved.is_some() {
            self.cases.remove(&id);
            self.owner_cases.remove(&(case.root, id));
            for explained in self.owner_cases.under(&id).copied().collect::<Vec<_>>() {
                self.owner_cases.remove(&(id, explained));
            }
        } else if case.quiet_at.is_some_and(|quiet| quiet <= self.now) {
            self.resolve_case(id, Outcome::Recovered);
        } else if case.kind == FindingKind::QuotaLeak {
            self.store_case(id, Case { severity: Severity::Critical, ..case });
        }
    }
}
