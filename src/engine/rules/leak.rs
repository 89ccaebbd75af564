//! `quota-leak`: a Workload holds quota that nothing uses.

use std::time::Duration;

use smallvec::SmallVec;

use crate::{
    engine::{
        case::{Case, Detail},
        graph::MOMENT,
        judge::{Claim, View},
        ledger::{self, Amounts, Waiter},
        node::{Has, Is, Marks, Node, WorkloadFacts},
        state::{Key, State},
        unit::{Class, Saw, Shape, Unit},
        wording::{Words, counted},
    },
    model::{Amount, Cause, FindingKind, Kind, PodSet, Sym, Time},
};

/// Kueue writes a queue's total about a second after the change that it reflects.
const TOTAL_DELAY: Duration = Duration::from_secs(2);
const BLOCKED_NAMES: usize = 20;
/// With more controllers of other pods than this in a namespace, one is taken to be untraced.
const LOOSE_UNITS: usize = 256;

/// Since when pods must have been visible for their absence to mean anything.
fn pods_horizon(view: &View<'_>, node: &Node, facts: &WorkloadFacts) -> Option<Time> {
    // Pods may be older than the Workload: those of an earlier slice, of a serving group's earlier Workload, or of an
    // operator that does not stop them to make a new one.
    let serves = view.unit.shape == Shape::Group && !view.anchor.is.contains(Is::IMAGINED);
    if serves || facts.marked(Marks::ELASTIC | Marks::FOREIGN) {
        view.anchor.created
    } else {
        facts.reserved.max(node.created)
    }
}

/// Whether the namespace has live pods that cannot be traced to an owner, and could be this one's.
fn may_have_untraced_pods(view: &View<'_>, facts: &WorkloadFacts) -> bool {
    let (state, anchor) = (view.state, view.anchor);
    let delegates = ["JobSet", "TrainJob", "RayJob", "RayService", "AppWrapper", "SparkCluster"];
    let owns_directly =
        state.settings.owners.get(&anchor.kind).is_some() && !delegates.contains(&anchor.kind.name().as_str());
    // An orphaned Job's pods still name it in their labels.
    let cut_off = (facts.marked(Marks::ORPHANED) || anchor.gone()) && !anchor.is_job();
    if view.unit.saw.contains(Saw::POD) || view.unit.shape != Shape::Job || owns_directly && !cut_off {
        return false;
    }
    let born = anchor.created.or(view.workloads.first().and_then(|(_, node, _)| node.created)).unwrap_or_default();
    let untraced = |unit: &Unit| {
        let top = state.lineage(unit.anchor).last();
        unit.newest_pod + MOMENT >= born && top.is_none_or(|(_, top)| cut_off || !top.is.contains(Is::KNOWN))
    };
    let loose = state.loose.under(&anchor.namespace).filter_map(|unit| state.units.get(unit));
    loose.enumerate().any(|(index, unit)| index >= LOOSE_UNITS || untraced(unit))
}

/// The PodSets that hold quota and have no running pod.
fn idle_pod_sets<'a>(view: &View<'a>, facts: &'a WorkloadFacts) -> SmallVec<[&'a PodSet; 2]> {
    let charged =
        facts.pod_sets.iter().filter(|pod_set| ledger::pods_charged(pod_set) > 0 && !pod_set.amounts.is_empty());
    let (tallies, running) = (&view.unit.tallies, view.count(Class::RUNNING));
    if running == 0 {
        return if view.count(Class::FOREIGN_GATE) == 0 { charged.collect() } else { SmallVec::new() };
    }
    let is_known = |name: &Sym| facts.pod_sets.iter().any(|pod_set| pod_set.name == *name);
    if tallies.iter().any(|tally| tally.count(Class::LIVE) > 0 && !is_known(&tally.pod_set)) {
        // The pods do not say which PodSet they are of. Their numbers may leave no doubt.
        let (all, stuck) = (
            facts.pod_sets.iter().map(ledger::pods_charged).sum::<u32>(),
            view.count(Class::IN_USE).saturating_sub(running),
        );
        let fitting: SmallVec<[_; 2]> = charged.filter(|pod_set| ledger::pods_charged(pod_set) == stuck).collect();
        return if fitting.len() == 1 && facts.pod_sets.len() == 2 && running + stuck == all {
            fitting
        } else {
            SmallVec::new()
        };
    }
    // A PodSet whose pods ran and went has done its work, and one that never had any may be meant to wait. A list
    // cannot tell those apart. Spark needs no telling: its executors live as long as their driver.
    let is_spark = view.anchor.kind.name().starts_with("Spark");
    let must_start = view.anchor.fresh()
        && !view.anchor.has(Has::SCALES_TO_ZERO)
        && view.state.settings.owners.get(&view.anchor.kind).is_some_and(|row| row.kind != "TrainJob")
        && (view.unit.saw.contains(Saw::BIRTH) || is_spark && !view.anchor.kind.is("spark.apache.org", "SparkCluster"));
    let is_idle = |pod_set: &&PodSet| match tallies.iter().find(|tally| tally.pod_set == pod_set.name) {
        Some(tally) if tally.count(Class::LIVE) > 0 => {
            tally.count(Class::RUNNING) + tally.count(Class::FOREIGN_GATE) == 0
        }
        Some(tally) => must_start && (!tally.ran || is_spark),
        None => must_start,
    };
    charged.filter(is_idle).collect()
}

fn claim_for<'a>(view: &View<'a>, node: &Node, facts: &'a WorkloadFacts) -> Option<Claim> {
    let (state, anchor, limits) = (view.state, view.anchor, view.limits);
    let (live, in_use, saw) = (view.count(Class::LIVE), view.count(Class::IN_USE) > 0, view.unit.saw);
    let horizon = pods_horizon(view, node, facts);
    // A prebuilt Workload or a MultiKueue copy may be named like an owner that is yet to come.
    let is_own = facts.marked(Marks::LINKED)
        || !facts.marked(Marks::COPY) && (facts.marked(Marks::NAMED) || anchor.is.contains(Is::SEEN));
    let sees_pods =
        || is_own && state.covers(&Kind::pod(), &node.namespace, horizon) && !may_have_untraced_pods(view, facts);
    let leak = |cause, after| Claim::new(FindingKind::QuotaLeak, cause, after);

    if let Some((evicted, _)) = facts.evicted() {
        // Replacements that wait behind a gate do not count.
        let shutting_down = view.count(Class::TERMINATING) > 0 && view.count(Class::STAYING) == 0;
        let floor = if shutting_down { view.unit.rare(|rare| rare.grace) } else { *evicted };
        let doubtful = !in_use && !sees_pods() || view.is_remote();
        return Some(Claim {
            variant: shutting_down.into(),
            floor,
            doubtful,
            ..leak(Cause::EvictionStuck, limits.eviction_stuck)
        });
    }
    let ended = anchor.ended();
    if !in_use && (ended || anchor.deleted() || node.deleted() || facts.marked(Marks::ORPHANED)) {
        let claim = if ended {
            leak(Cause::OwnerFinished, limits.owner_finished)
        } else {
            leak(Cause::OwnerGone, limits.owner_gone)
        };
        // A Job ends only after its pods do, and a pod is its own evidence.
        if ended && anchor.is_job() || view.unit.shape == Shape::Pod && (ended || anchor.gone()) {
            return Some(claim);
        }
        if sees_pods() {
            return Some(Claim { horizon, ..claim });
        }
        // With no record of any pod, there are either none or none are logged.
        let unsaid = state.sights.get(&Kind::pod().key()).is_none() && (state.logged_since(horizon) || ended);
        return (unsaid && is_own).then_some(Claim { doubtful: true, ..claim });
    }
    if facts.admitted.is_none() || view.is_remote() || view.unit.shape == Shape::Ownerless {
        return None;
    }
    let floor = facts.admitted.unwrap_or_default();
    if live == 0 {
        // The Job controller waits up to ten minutes before it replaces a failed pod.
        let unseen_failure = (!saw.contains(Saw::POD) && anchor.has(Has::FAILED_PODS))
            .then(|| anchor.owner().map(|facts| facts.stirred()));
        let failed = view.unit.rare(|rare| rare.failed).or(unseen_failure.flatten().map(|stirred| stirred.max(floor)));
        let earliest = failed.map(|failed| failed + limits.no_pods_backing_off).unwrap_or_default();
        return sees_pods().then_some(Claim { horizon, floor, earliest, ..leak(Cause::NoPods, limits.no_pods) });
    }
    let first = idle_pod_sets(view, facts).first().map(|pod_set| Key::default().text(&pod_set.name))?;
    let sees_phases =
        state.sights.get(&Kind::pod().key()).is_some_and(|sight| sight.statuses || sight.listed.is_some());
    let covered = sees_phases && state.covers(&Kind::pod(), &node.namespace, horizon);
    covered.then_some(Claim {
        variant: first.get(),
        horizon,
        floor,
        ..leak(Cause::PodsNotRunning, limits.pods_not_running)
    })
}

/// Kueue's own total for the queue, once it has had time to reflect the ledger's last rise.
fn kueues_total<'a>(view: &View<'a>, facts: &WorkloadFacts) -> Option<(&'a [Amount], &'a [Amount])> {
    let (state, queue) = (view.state, view.state.queues.get(&facts.cluster_queue)?);
    let settled = queue.seen > queue.rose && state.now >= queue.seen + TOTAL_DELAY;
    let total = queue.spec.as_ref()?.reserved.as_deref().filter(|_| settled && !state.watches(&Kind::workload()))?;
    Some((total, &queue.held))
}

fn has_no_room(view: &View<'_>, facts: &WorkloadFacts) -> bool {
    kueues_total(view, facts).is_some_and(|(total, _)| ledger::exceeds(&ledger::charge(facts.pod_sets.iter()), total))
}

/// Whether Kueue's total leaves no room for what the unit seems to hold, so its release must have been lost.
pub fn is_disproved(view: &View<'_>) -> bool {
    view.holding().any(|(_, facts)| has_no_room(view, facts))
}

fn leaking<'a>(view: &View<'a>) -> impl Iterator<Item = (Claim, &'a Node, &'a WorkloadFacts)> {
    let claims = view.holding().filter_map(|(node, facts)| Some((claim_for(view, node, facts)?, node, facts)));
    let holds_some =
        |pod_set: &PodSet| ledger::pods_charged(pod_set) > 0 && pod_set.amounts.iter().any(|amount| amount.value > 0);
    claims.filter(move |(.., facts)| facts.pod_sets.iter().any(holds_some) && !has_no_room(view, facts))
}

pub fn claim(view: &View<'_>) -> Option<Claim> {
    let (mut claim, _, facts) = leaking(view).min_by_key(|(claim, ..)| claim.cause)?;
    if let Some((total, held)) = kueues_total(view, facts) {
        claim.doubtful |= ledger::exceeds(held, total);
        // A total says that the quota is held, and nothing about pods.
        let agrees = claim.cause < Cause::NoPods && !ledger::exceeds(held, total) && !ledger::exceeds(total, held);
        claim.corroborated = view.state.queues.get(&facts.cluster_queue).map(|queue| queue.seen).filter(|_| agrees);
    }
    Some(claim)
}

pub fn describe(view: &View<'_>) -> (Amounts, Detail) {
    let (mut held, mut detail) = (Amounts::new(), Detail::default());
    for (claim, node, facts) in leaking(view) {
        let mut pod_sets: SmallVec<[_; 2]> = facts.pod_sets.iter().collect();
        detail.note = facts.evicted().map(|(_, reason)| reason.clone()).unwrap_or_default();
        if claim.cause == Cause::PodsNotRunning {
            pod_sets = idle_pod_sets(view, facts);
            detail.note = pod_sets.iter().map(|pod_set| pod_set.name.as_str()).collect::<Vec<_>>().join(", ").into();
        }
        ledger::add(&mut held, &ledger::charge(pod_sets), 1);
        (detail.object, detail.finalizers) = (Some(node.reference()), facts.finalizers.clone());
        (detail.orphaned, detail.elastic) = (facts.marked(Marks::ORPHANED), facts.marked(Marks::ELASTIC));
    }
    (held, detail)
}

impl State {
    /// Notes who waits for what a leak holds. Gives whether freeing it would let one of them fit.
    pub fn note_blocked(&self, case: &mut Case) -> bool {
        let peers = self.peers(&case.queue);
        let (mut free, mut frees_one) = (Amounts::new(), false);
        for queue in peers.iter().filter_map(|peer| self.queues.get(peer)) {
            ledger::add(&mut free, queue.spec.as_ref().map_or(&[], |spec| &spec.nominal), 1);
            ledger::add(&mut free, &queue.held, -1);
        }
        (case.blocked, case.blocked_count) = (vec![], 0);
        for peer in &peers {
            let spec = self.queues.get(peer).and_then(|queue| queue.spec.as_deref());
            let same = |a: &Amount, b: &Amount| a.flavor == b.flavor && a.resource == b.resource;
            let usable = |held: &&Amount| spec.is_none_or(|spec| spec.nominal.iter().any(|quota| same(quota, held)));
            let wants = |waiter: &Waiter<'_>| {
                let mut requests = waiter.facts.pod_sets.iter().flat_map(|pod_set| &pod_set.amounts);
                requests.any(|want| case.held.iter().filter(usable).any(|held| held.resource == want.resource))
            };
            let room = |freed: &[Amount]| -> Vec<Amount> {
                let Some(spec) = spec else { return freed.to_vec() };
                let left =
                    |quota: &Amount| ledger::value_of(&free, quota).saturating_add(ledger::value_of(freed, quota));
                spec.nominal.iter().map(|quota| Amount { value: left(quota), ..quota.clone() }).collect()
            };
            let (before, after) = (room(&[]), room(&case.held));
            let waiters = self.waiters(peer);
            let (unexamined, examined) = (self.waiting_count(peer).saturating_sub(waiters.len() as u32), waiters.len());
            let blocked: Vec<_> = waiters.into_iter().filter(wants).collect();
            frees_one |= blocked.iter().any(|waiter| {
                ledger::fits(&waiter.facts.pod_sets, &after) && !ledger::fits(&waiter.facts.pod_sets, &before)
            });
            // Those behind a line that is blocked throughout are blocked too.
            case.blocked_count += blocked.len() as u32 + if blocked.len() == examined { unexamined } else { 0 };
            case.blocked.extend(blocked.iter().take(BLOCKED_NAMES - case.blocked.len()).map(Waiter::label));
        }
        frees_one
    }
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    let (owner, amount, queue, age) = (words.owner(), words.amount(), words.queue(), words.age());
    let (detail, firing) = (&case.detail, case.resolved.is_none());
    let holds = if firing { "still holds" } else { "held" };
    let (ago, held_for) =
        if firing { (format!(" {age} ago"), String::new()) } else { (String::new(), format!(" for {age}")) };
    let lead = match case.cause {
        Cause::EvictionStuck => {
            format!("{owner} was evicted ({}){ago} but {holds} {amount}{queue}{held_for}", detail.note)
        }
        Cause::OwnerFinished => format!("{owner} ended{ago} but {holds} {amount}{queue}{held_for}"),
        Cause::OwnerGone if detail.subject_deleted || !detail.orphaned => {
            let what = if detail.subject_deleted { words.subject() } else { format!("The Workload of {owner}") };
            format!("{what} was deleted but {holds} {amount}{queue}, unused for {age}")
        }
        Cause::OwnerGone => {
            format!("The Workload of {owner} was orphaned but {holds} {amount}{queue}, unused for {age}")
        }
        Cause::NoPods => format!("{owner} had no pod for {age} but {holds} {amount}{queue}"),
        _ => {
            format!("{owner} had no running pod in PodSet {} for {age} but {holds} {amount} for it{queue}", detail.note)
        }
    };
    let waiting = match case.blocked_count {
        0 => String::new(),
        1 => format!("; 1 Workload {} waiting for that quota", if firing { "is" } else { "was" }),
        count => {
            format!("; {} {} waiting for that quota", counted(count, "Workload"), if firing { "are" } else { "were" })
        }
    };

    words.show_workloads();
    words.show_pods();
    match case.cause {
        Cause::PodsNotRunning => {
            words.comment(
                "See why its pods do not start (scheduling, image pull, or an operator that never made them):",
            );
            words.show_warnings();
            words.comment("If that cannot be fixed, give up the job.");
            words.delete_subject();
        }
        _ if detail.in_use => {
            words.comment(
                "Its pods still run, so leave the Workload alone: its controller has not acted on the eviction.",
            );
            words.stop_subject();
        }
        Cause::NoPods if !detail.imagined => {
            words.comment("See why its controller makes no pods:");
            words.show_warnings();
            words.comment(
                "If none will come, and still none runs, free the quota. The job loses its place, and may queue again.",
            );
            words.delete_workloads();
        }
        _ => {
            words.comment("If none of its pods runs, free the quota. This destroys only the Workload.");
            words.delete_workloads();
        }
    }
    format!("{lead}{waiting}.")
}
