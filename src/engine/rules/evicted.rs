//! `churn/evicted-repeatedly`: an owner is admitted and evicted round after round.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        case::{Case, Detail, Opening},
        ledger::{self, Amounts},
        node::{Is, Marks},
        state::{NodeId, State, UnitId},
        story::{Act, Moment},
        unit::Shape,
        wording::{Words, counted},
    },
    model::{Cause, FindingKind, Kind, Outcome, PodSet, Sym, Time},
};

const READINESS: &str = "PodsReadyTimeout";
const KEPT_MOMENTS: usize = 8;
const KEPT_ROUNDS: usize = 64;

/// A stretch of held quota whose work was thrown away.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    queue: Sym,
    held: Amounts,
    from: Time,
    to: Time,
}

impl Attempt {
    pub fn discard(&self, case: &mut Case) {
        case.spending.add(&self.held, self.from, self.to, FindingKind::Churn);
        case.held = self.held.clone();
    }
}

/// An owner's recent evictions.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rounds {
    /// Its unfinished Workloads, where each pod has its own.
    per_pod: u32,
    latest: Option<Round>,
    /// The rounds that count and have not made a finding yet.
    counted: Vec<Round>,
    /// Readiness timeouts since it was last ready.
    streak: u32,
    moments: Vec<Moment>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Round {
    time: Time,
    evicted: u32,
    needed: u32,
    /// What its Workloads held together, from the latest of their admissions.
    attempt: Attempt,
}

impl State {
    /// A unit's attempt that ends now. Time that a leak has counted is left out, so that waste counts once.
    pub fn attempt(&self, unit: UnitId, queue: &Sym, pod_sets: &[PodSet], from: Time) -> Attempt {
        let watches = self.units.get(&unit).map_or(&[][..], |unit| &unit.watches);
        let leak =
            watches.iter().filter(|watch| watch.kind == FindingKind::QuotaLeak).find_map(|watch| watch.part.as_ref());
        let to = leak.and_then(|part| self.cases.get(&part.case)).map_or(self.now, |case| case.since);
        Attempt { queue: queue.clone(), held: ledger::charge(pod_sets), from, to }
    }

    /// Keeps count of an owner's per-pod Workloads.
    pub fn count_per_pod_workload(&mut self, id: UnitId) {
        let Some(unit) = self.units.get(&id).filter(|unit| unit.shape == Shape::Pod) else { return };
        let unfinished = self.workloads_of(id).any(|(.., facts)| !facts.marked(Marks::FINISHED));
        let (old, new) =
            (unit.rare(|rare| rare.counted_for), Some(self.root(unit.anchor)).filter(|root| unfinished && *root != id));
        if old == new {
            return;
        }
        self.units.entry(&id).rare_mut().counted_for = new;
        if let Some(rounds) = old.and_then(|root| self.rounds.get_mut(&root)) {
            rounds.per_pod = rounds.per_pod.saturating_sub(1);
        }
        if let Some(root) = new {
            self.rounds.entry(&root).per_pod += 1;
        }
    }

    pub fn evicted(&mut self, unit: UnitId, id: NodeId, act: Act<'_>, reason: &str, attempt: Option<Attempt>) {
        let (Some(anchor), Some(node)) = (self.units.get(&unit).map(|unit| unit.anchor), self.nodes.get(&id)) else {
            return;
        };
        if !node.workload().is_some_and(|facts| facts.marked(Marks::PARENT)) {
            let moment = act.moment(node, &format!("evicted: {reason}"));
            self.count_eviction(anchor, moment, reason, attempt.unwrap_or_default());
        }
    }

    /// An eviction that only an Event shows. `id` is the Workload, or its owner if the Workload is unknown.
    pub fn eviction_event(&mut self, id: NodeId, workload: &Sym, act: Act<'_>, reason: &str) {
        let anchor = self.unit_of(id).and_then(|unit| self.units.get(&unit)).map_or(id, |unit| unit.anchor);
        let what = format!("evicted: {reason}").into();
        let moment =
            Moment { time: act.time, kind: Kind::workload(), name: workload.clone(), what, ..Moment::default() };
        self.count_eviction(anchor, moment, reason, Attempt::default());
    }

    fn count_eviction(&mut self, anchor: NodeId, moment: Moment, reason: &str, attempt: Attempt) {
        let root = self.root(anchor);
        let (Some(subject), Some(owner)) = (self.nodes.get(&anchor), self.nodes.get(&root)) else { return };
        if !["Preempted", READINESS, "NodeFailures"].contains(&reason) {
            return;
        }
        let (kind, cause, time) = (FindingKind::Churn, Cause::EvictedRepeatedly, moment.time);
        let limits = self.settings.thresholds(&owner.namespace, &attempt.queue).clone();
        let per_pod = subject.pod().is_some() && root != anchor;
        let replicas = owner.past().and_then(|past| past.replicas);
        let knows_size =
            !per_pod || replicas.is_some() || self.covers(&Kind::workload(), &owner.namespace, owner.created);
        let detail = Detail {
            subject: subject.reference(),
            imagined: subject.is.contains(Is::IMAGINED),
            note: reason.into(),
            ..Detail::default()
        };
        let firing = self.latest_case(root, kind, cause).is_some_and(|(_, case)| case.resolved.is_none());
        let (queue, workloads) = (attempt.queue.clone(), vec![moment.name.clone()]);

        let rounds = self.rounds.entry(&root);
        let needed = if per_pod { rounds.per_pod.max(replicas.unwrap_or(0)).div_ceil(2).max(1) } else { 1 };
        rounds.latest.take_if(|round| time.since(round.time) > limits.eviction_round);
        let round = rounds.latest.get_or_insert(Round { time, needed, ..Round::default() });
        round.evicted += 1;
        ledger::add(&mut round.attempt.held, &attempt.held, 1);
        round.attempt =
            Attempt { held: round.attempt.held.clone(), from: round.attempt.from.max(attempt.from), ..attempt.clone() };
        let round = round.clone();
        if round.evicted > round.needed {
            // The round has counted already; this only adds to its waste.
            match rounds.counted.last_mut().filter(|last| last.time == round.time) {
                Some(last) => *last = round,
                None => self.add_to_round(root, &attempt),
            }
            return;
        }
        if round.evicted < round.needed {
            return;
        }
        rounds.streak = if reason == READINESS { rounds.streak + 1 } else { rounds.streak };
        let in_streak = rounds.counted.len().saturating_sub(rounds.streak.saturating_sub(1) as usize);
        let stale =
            rounds.counted[..in_streak].iter().filter(|old| time.since(old.time) > limits.eviction_window).count();
        rounds
            .counted
            .drain(..stale.max(rounds.counted.len().saturating_sub(KEPT_ROUNDS.max(limits.eviction_rounds as usize))));
        rounds.counted.push(round);
        rounds.moments.drain(..rounds.moments.len().saturating_sub(KEPT_MOMENTS - 1));
        rounds.moments.push(moment);
        let in_window =
            rounds.counted.iter().filter(|old| time.since(old.time) <= limits.eviction_window).count() as u32;
        let never_ready = rounds.streak >= limits.readiness_timeouts;
        if !firing && !never_ready && in_window < limits.eviction_rounds {
            return;
        }
        let (counted, evidence) = (std::mem::take(&mut rounds.counted), std::mem::take(&mut rounds.moments));
        let quiet_at = (!never_ready).then(|| time.max(self.now - limits.churn_quiet) + limits.churn_quiet);
        let opening = Opening {
            root,
            kind,
            cause,
            since: counted[0].time,
            queue,
            workloads,
            detail,
            evidence,
            ..Opening::default()
        };
        self.raise(opening, counted.len() as u32, |case| {
            counted.iter().for_each(|round| round.attempt.discard(case));
            (case.quiet_at, case.prompt) = (quiet_at, !per_pod && !never_ready);
            case.confirmed |= knows_size;
        });
    }

    fn add_to_round(&mut self, root: NodeId, attempt: &Attempt) {
        if let Some((id, case)) = self.latest_case(root, FindingKind::Churn, Cause::EvictedRepeatedly) {
            let mut case = case.clone();
            case.spending.add(&attempt.held, attempt.from, attempt.to, FindingKind::Churn);
            ledger::add(&mut case.held, &attempt.held, 1);
            self.store_case(id, case);
        }
    }

    /// The owner got ready, ended, was deactivated or was deleted.
    pub fn end_readiness_loop(&mut self, root: NodeId, deleted: bool) {
        if self.rounds.get(&root).is_none_or(|rounds| rounds.streak == 0) {
            return;
        }
        self.rounds.entry(&root).streak = 0;
        let looping = |(_, case): &(_, &Case)| case.quiet_at.is_none();
        if let Some((id, _)) = self.latest_case(root, FindingKind::Churn, Cause::EvictedRepeatedly).filter(looping) {
            self.resolve_case(id, if deleted { Outcome::Removed } else { Outcome::Recovered });
        }
    }
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    words.show_workloads();
    let why = match case.detail.note.as_str() {
        READINESS => {
            words.comment("See why its pods do not get ready:");
            words.show_warnings();
            words.comment("Fix that, or limit the retries with waitForPodsReady.requeuingStrategy.backoffLimitCount.");
            "its pods do not get ready in time"
        }
        "Preempted" => {
            words.comment(
                "The Preempted condition names the preemptor. If it is the same each time, that one never gets to run.",
            );
            words.comment("Raise this job's priority or its queue's nominal quota.");
            "it keeps being preempted"
        }
        _ => {
            words.comment("Look for nodes that come and go:");
            words.cluster_kubectl(&["get", "nodes"]);
            "its nodes keep failing"
        }
    };
    words.comment("To end the loop now, give up the job.");
    words.delete_owner();
    format!("{} was evicted {}{}: {why}.", words.owner(), counted(case.count, "time"), words.queue())
}
