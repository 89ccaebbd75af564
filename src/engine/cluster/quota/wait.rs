//! Why a Workload has no quota.
//!
//! Kueue's own statement is the first witness. But it goes stale, and a Workload shaped like one that did not fit gets
//! none. So whatever the queues and the tree can show is taken from them, as they are now.

use super::{
    Amounts, DefinitionId, Freed, Queue, Use, add, charge, exceeds, fit::Demand, queueing::template, queues::groups,
    suitability::DatedStatement, versions::kueue_kind,
};
use crate::{
    engine::cluster::{Cluster, NameId, REACTION, Workload},
    model::{
        Amount, ClusterQueueBody, Kind, Obstacle, PodSet, QueueObstacle, ResourceGroup, Role, Statement, Sym, Time,
        Verdict, Wait, WaitReason, is_gpu,
    },
};

/// How many of a StrictFIFO queue's first Workloads are checked for being its head after all.
const RIVALS_FOR_HEAD: usize = 16;

#[derive(Clone, Default)]
pub struct Waiting {
    pub reason: WaitReason,
    /// How much more it needs, in each flavor that it may use.
    pub short: Amounts,
    /// The most that its ClusterQueue could ever give, of what it asks too much of.
    pub maximum: Amounts,
    pub obstacle: Option<QueueObstacle>,
    /// The objects or resources that the obstacle concerns.
    pub names: Vec<Sym>,
    pub requeue_at: Option<Time>,
    /// It fits what has been available for a while, and no reason for its wait can be shown.
    pub fits: bool,
    /// Nothing that cannot be seen could change the reason, or the fit.
    pub certain: bool,
    /// `None` if its ClusterQueue is unknown, or was not asked.
    pub demand: Option<Demand>,
}

impl Waiting {
    fn new(reason: WaitReason) -> Self {
        Self { reason, certain: true, ..Self::default() }
    }

    /// Whether it goes on until someone acts.
    fn is_lasting(&self) -> bool {
        use WaitReason::*;
        !matches!(self.reason, Quota | Order | Preempting | Topology | BackOff | Blocked | Unknown)
    }

    fn because(reason: WaitReason, obstacle: QueueObstacle, names: impl IntoIterator<Item = Sym>) -> Self {
        Self { obstacle: Some(obstacle), names: names.into_iter().collect(), ..Self::new(reason) }
    }
}

/// The wait by Kueue's statement alone.
fn as_stated(statement: &Statement) -> Waiting {
    // The scheduler stops at the first PodSet that cannot fit.
    let last = statement.objections.last().map(|objection| &objection.pod_set);
    let objections = || statement.objections.iter().filter(|objection| Some(&objection.pod_set) == last);
    let mut wait = Waiting::new(WaitReason::Unknown);
    for objection in objections() {
        let amount = |value| [Amount { flavor: objection.flavor.clone(), resource: objection.resource.clone(), value }];
        match objection.obstacle {
            Obstacle::Short(value) => add(&mut wait.short, &amount(value), 1),
            Obstacle::AboveMaximum(value) => wait.maximum.extend(amount(value)),
            Obstacle::NotCovered => wait.names.push(objection.resource.clone()),
            _ => {}
        }
    }
    wait.short.retain(|short| wait.maximum.iter().all(|maximum| maximum.flavor != short.flavor));
    wait.obstacle = (!wait.names.is_empty()).then_some(QueueObstacle::ResourceNotCovered);
    let has = |obstacle| objections().any(|objection| objection.obstacle == obstacle);
    wait.reason = match statement.verdict {
        Verdict::Preempting => WaitReason::Preempting,
        Verdict::Overtaken => WaitReason::Order,
        Verdict::LacksQuota => WaitReason::Quota,
        Verdict::ExceedsMaximum => WaitReason::TooBig,
        Verdict::NoMatchingFlavor => WaitReason::NoFlavor,
        Verdict::NoTopologyFit => WaitReason::Topology,
        Verdict::NamespaceMismatch => WaitReason::Namespace,
        Verdict::NoFit if has(Obstacle::NotCovered) => WaitReason::NoFlavor,
        Verdict::NoFit if has(Obstacle::Topology) => WaitReason::Topology,
        Verdict::NoFit if !wait.short.is_empty() => WaitReason::Quota,
        Verdict::NoFit if last.is_none() || has(Obstacle::Unrecognised) => WaitReason::Unknown,
        Verdict::NoFit if !wait.maximum.is_empty() => WaitReason::TooBig,
        Verdict::NoFit => WaitReason::NoFlavor,
        _ => WaitReason::Unknown,
    };
    wait
}

/// A waiting Workload, and the one that speaks for it.
struct Inquiry<'a> {
    cluster: &'a Cluster,
    workload: Workload<'a>,
    /// The Workload itself, or else one of the same template that Kueue has tried.
    witness: Workload<'a>,
    queue: Sym,
}

impl Cluster {
    /// Why a Workload has no quota. `None` if it has some, is finished, or was never read.
    pub fn wait(&self, workload: Workload<'_>) -> Option<Waiting> {
        if !workload.read || workload.finished.is_some() || workload.reserved.is_some() && !workload.inactive {
            return None;
        }
        let is_told = !matches!(
            workload.queueing.verdict(),
            Verdict::Untried | Verdict::LacksQuota | Verdict::ExceedsMaximum | Verdict::NoMatchingFlavor
        );
        let twin = || {
            let twins = self.quota.tried.under(&template(&workload.object.namespace, workload.facts));
            twins.filter_map(|id| self.objects.workload(*id)).next()
        };
        let witness = if is_told { None } else { twin() }.unwrap_or(workload);
        let inquiry = Inquiry { cluster: self, workload, witness, queue: self.quota.queue_of(workload) };
        // Kueue does not put back a Workload that it refuses, which would look like a back-off.
        let wait = inquiry.hold().or_else(|| inquiry.closed_queue()).or_else(|| inquiry.refusal());
        let is_blocked = workload.wait == Wait::PodsReady;
        let wait =
            wait.or_else(|| inquiry.back_off()).or_else(|| is_blocked.then(|| Waiting::new(WaitReason::Blocked)));
        let mut wait = wait.unwrap_or_else(|| inquiry.contest());
        // A group that lacks pods is told first of what would keep it out even with them.
        if workload.queueing.pending.as_ref().is_some_and(|pending| pending.lacks_pods) && !wait.is_lasting() {
            wait = Waiting::new(WaitReason::PodsMissing);
        }
        wait.certain &= !inquiry.rests_on_outdated_queue();
        Some(wait)
    }

    /// Why a ClusterQueue admits nothing, in one word: Kueue's own, or `CohortCycle`, of which Kueue says nothing.
    pub fn inactive_reason(&self, name: &Sym) -> Option<Sym> {
        Some(match self.closure_of(name)?.obstacle? {
            QueueObstacle::ClusterQueueStopped => "Stopped".into(),
            QueueObstacle::ClusterQueueTerminating => "Terminating".into(),
            QueueObstacle::CohortCycle => "CohortCycle".into(),
            _ => self.quota.queue(name)?.facts()?.activity.as_ref()?.reason.clone(),
        })
    }

    /// Why a ClusterQueue admits nothing, if it does not.
    pub fn closure_of(&self, name: &Sym) -> Option<Waiting> {
        let closed = |obstacle, names: &[Sym]| {
            Some(Waiting::because(WaitReason::QueueInactive, obstacle, names.iter().cloned()))
        };
        let queue = self.quota.queue(name)?;
        let inactivity = queue.facts().and_then(|facts| facts.activity.as_ref()).filter(|activity| !activity.active);
        if queue.facts().is_some_and(|facts| facts.stopped)
            || inactivity.is_some_and(|activity| activity.reason == "Stopped")
        {
            closed(QueueObstacle::ClusterQueueStopped, &[])
        } else if queue.terminating.is_some() {
            closed(QueueObstacle::ClusterQueueTerminating, &[])
        } else if let Some(activity) = inactivity {
            closed(QueueObstacle::ClusterQueueBroken, &activity.names)
        } else if self.quota.path(name).meets_cycle() {
            closed(QueueObstacle::CohortCycle, &self.quota.tree.cycle(&self.quota.root(name)))
        } else {
            None
        }
    }
}

impl Inquiry<'_> {
    fn verdict(&self) -> Verdict {
        self.workload.queueing.verdict()
    }

    fn said(&self) -> DatedStatement<'_> {
        let pending = self.witness.facts.queueing.pending.as_ref()?;
        Some((pending.statement.as_deref()?, pending.stated))
    }

    fn local_queue_id(&self) -> DefinitionId {
        DefinitionId::of_local_queue(&self.workload.object.namespace, &self.workload.local_queue)
    }

    fn rests_on_outdated_queue(&self) -> bool {
        let ids = [self.local_queue_id(), DefinitionId::new(Role::ClusterQueue, &self.queue)];
        ids.into_iter().any(|id| self.cluster.quota.versions.is_outdated(id))
    }

    /// Whether an object that was not seen does not exist.
    fn is_missing(&self, kind: &str, namespace: &str, id: DefinitionId) -> bool {
        self.cluster.quota.versions.is_gone(id)
            || self.cluster.coverage.knowledge(&kueue_kind(kind), namespace, None).is_complete()
    }

    fn hold(&self) -> Option<Waiting> {
        let reason = self.workload.queueing.pending.as_ref().and_then(|pending| pending.hold);
        // The first release kept only that something holds it back.
        let is_held = self.workload.queueing.priority.is_none() && self.workload.wait == Wait::Held;
        let reason = self.workload.inactive.then_some(WaitReason::Deactivated).or(reason);
        reason.or(is_held.then_some(WaitReason::OnHold)).map(Waiting::new)
    }

    fn closed_queue(&self) -> Option<Waiting> {
        let (quota, workload, verdict) = (&self.cluster.quota, self.workload, self.verdict());
        let because = |reason, obstacle, name: &Sym| Some(Waiting::because(reason, obstacle, name.non_empty()));
        let local = quota.local_queue_of(workload).filter(|local| local.exists);
        let is_missing = || self.is_missing("LocalQueue", &workload.object.namespace, self.local_queue_id());
        if local.is_none() && (verdict == Verdict::LocalQueueMissing || is_missing()) {
            return because(WaitReason::NoQueue, QueueObstacle::LocalQueueMissing, &workload.local_queue);
        }
        if local.map_or(verdict == Verdict::LocalQueueStopped, |local| local.stopped) {
            return because(WaitReason::QueueInactive, QueueObstacle::LocalQueueStopped, &workload.local_queue);
        }
        let queue = quota.queue(&self.queue).filter(|queue| queue.spec.is_some());
        let is_missing = || self.is_missing("ClusterQueue", "", DefinitionId::new(Role::ClusterQueue, &self.queue));
        if queue.is_none() && (verdict == Verdict::ClusterQueueMissing || local.is_some() && is_missing()) {
            return because(WaitReason::NoQueue, QueueObstacle::ClusterQueueMissing, &self.queue);
        }
        // Kueue says the same of a queue that was stopped on purpose, so there is no obstacle to name.
        let is_untold = queue.and_then(Queue::facts).is_none_or(|facts| facts.activity.is_none());
        let as_stated =
            (is_untold && verdict == Verdict::ClusterQueueInactive).then(|| Waiting::new(WaitReason::QueueInactive));
        self.cluster.closure_of(&self.queue).or(as_stated)
    }

    fn back_off(&self) -> Option<Waiting> {
        let pending = self.workload.queueing.pending.as_ref().filter(|pending| pending.backs_off)?;
        let is_overdue = pending.requeue_at.is_some_and(|at| at + REACTION <= self.cluster.now);
        (!is_overdue).then(|| Waiting { requeue_at: pending.requeue_at, ..Waiting::new(WaitReason::BackOff) })
    }

    /// What Kueue has against the Workload that only Kueue can know.
    fn refusal(&self) -> Option<Waiting> {
        Some(match self.verdict() {
            Verdict::LimitRange => Waiting::because(WaitReason::Invalid, QueueObstacle::LimitRange, None),
            Verdict::InvalidClaims => Waiting::because(WaitReason::Invalid, QueueObstacle::ResourceClaims, None),
            Verdict::InvalidRequests => Waiting::new(WaitReason::Invalid),
            _ => return None,
        })
    }

    /// Whether the queue takes the Workload's namespace. `None` if that cannot be told.
    fn is_selected(&self, spec: &ClusterQueueBody) -> Option<bool> {
        let (quota, namespace) = (&self.cluster.quota, &self.workload.object.namespace);
        let reckoned =
            spec.facts.as_ref().and_then(|facts| quota.takes_namespace(facts.namespace_selector.as_deref(), namespace));
        let edited = quota
            .versions
            .changed(Role::Namespace, namespace)
            .max(quota.versions.changed(Role::ClusterQueue, &self.queue));
        match self.said() {
            // Our copy of the labels may be older than Kueue's.
            Some((said, at)) if said.verdict == Verdict::NamespaceMismatch => {
                reckoned.filter(|_| edited + REACTION > at).or(Some(false))
            }
            Some((said, at)) if matches!(said.verdict, Verdict::NoFit | Verdict::Preempting | Verdict::Overtaken) => {
                reckoned.filter(|_| edited > at).or(Some(true))
            }
            _ => reckoned.or((spec.facts.is_none() || self.workload.ever_reserved).then_some(true)),
        }
    }

    /// Whether Kueue charges what we take it to. It may add to requests that it has not stated.
    fn knows_requests(&self, groups: &[ResourceGroup], queue: &Queue) -> bool {
        let may_be_added = |resource: &Sym| {
            let is_made_up =
                resource.contains('/') && !is_gpu(resource) && queue.held.iter().any(|held| held.resource == *resource);
            is_made_up || self.cluster.quota.added_resources.get(resource).is_some()
        };
        let is_known = |pod_set: &PodSet| {
            let Some(needs) = pod_set.needs.as_ref().filter(|needs| !needs.stated) else { return true };
            let is_asked = |resource: &Sym| needs.written.iter().any(|amount| amount.resource == *resource);
            let mut covered = groups.iter().flat_map(|group| &group.quotas).map(|quota| &quota.resource);
            !needs.indirect_requests && !covered.any(|resource| !is_asked(resource) && may_be_added(resource))
        };
        self.witness.pod_sets.iter().all(is_known)
    }

    /// Whether all that could lend to the queue is known.
    fn knows_maximum(&self, spec: &ClusterQueueBody) -> bool {
        let is_listed = |kind: &str| self.cluster.coverage.knowledge(&kueue_kind(kind), "", None).is_complete();
        spec.cohort.is_empty() || is_listed("ClusterQueue") && is_listed("Cohort")
    }

    /// What the slice that it replaces holds, since a slice needs only the difference.
    fn inheritance(&self) -> Option<Amounts> {
        let name = self.workload.queueing.pending.as_ref()?.replaces.non_empty()?;
        let id =
            self.cluster.objects.find(NameId::new(&Kind::workload(), &self.workload.object.namespace, &name), None)?;
        let slice = self.cluster.objects.workload(id).filter(|slice| slice.holds() && !slice.object.is_gone())?;
        Some(charge(slice.pod_sets.iter()))
    }

    /// The wait of a Workload that Kueue is free to try.
    fn contest(&self) -> Waiting {
        let (cluster, quota) = (self.cluster, &self.cluster.quota);
        let mut stated = self.said().map(|(statement, _)| as_stated(statement)).unwrap_or_default();
        if self.workload.queueing.priority.is_none() && self.workload.wait == Wait::Quota {
            stated.reason = WaitReason::Quota;
        }
        let Some((queue, spec)) = quota.queue(&self.queue).and_then(|queue| Some((queue, queue.spec.as_deref()?)))
        else {
            return stated;
        };
        let is_selected = self.is_selected(spec);
        if is_selected == Some(false) {
            return Waiting::new(WaitReason::Namespace);
        }
        let (groups, path) = (groups(spec), quota.path(&self.queue));
        let allowed = self.workload.queueing.pending.as_ref().map_or(&[][..], |pending| &pending.allowed_flavors);
        let demand = quota.demand(&groups, &self.witness.pod_sets, allowed, self.said());
        // Kueue can be told to ignore resources, so one that is not covered counts only if Kueue has not passed over it.
        let is_passed_over = !matches!(stated.reason, WaitReason::NoFlavor | WaitReason::Unknown);
        if !demand.uncovered.is_empty() && !is_passed_over {
            let wait = Waiting::because(WaitReason::NoFlavor, QueueObstacle::ResourceNotCovered, demand.uncovered);
            return Waiting { certain: stated.reason == WaitReason::NoFlavor, ..wait };
        }
        if demand.lacks_flavor() {
            // A template does not tell which level of a topology it asks for.
            let has_topology =
                self.workload.pod_sets.iter().any(|pod_set| pod_set.needs.as_ref().is_some_and(|needs| needs.topology));
            return Waiting {
                certain: self.witness.id == self.workload.id || !has_topology,
                ..Waiting::new(WaitReason::NoFlavor)
            };
        }

        let inherited = self.inheritance().unwrap_or_default();
        let fit = |measure| {
            let freed: Freed<'_> = path.freeing(&inherited, measure);
            demand.fit(|of| path.available(of, measure, &freed))
        };
        let short = fit(Use::Held).short;
        let above = if short.is_empty() { Amounts::new() } else { demand.fit(|of| path.maximum(of)).short };
        let is_too_big = stated.reason == WaitReason::TooBig;
        let wait = if !above.is_empty() && (is_too_big || self.knows_maximum(spec)) {
            let most = |of: &Amount| Amount { value: path.maximum(of).try_into().unwrap_or(i64::MAX), ..of.clone() };
            let is_stated =
                self.witness.pod_sets.iter().all(|pod_set| pod_set.needs.as_ref().is_some_and(|needs| needs.stated));
            // Kueue may turn requests that it has not stated into less.
            let certain = is_too_big
                || is_stated
                || above.iter().all(|amount| !amount.resource.contains('/') || is_gpu(&amount.resource));
            Waiting {
                maximum: above.iter().map(most).collect(),
                short: above,
                certain,
                ..Waiting::new(WaitReason::TooBig)
            }
        } else if cluster.awaits_victims(self.workload) {
            Waiting { short, ..Waiting::new(WaitReason::Preempting) }
        } else if !short.is_empty() {
            // More of a flavor that could never hold it would not help.
            let is_hopeless = |flavor: &Sym| {
                demand.options().any(|want| want.flavor == *flavor && i128::from(want.value) > path.maximum(&want))
            };
            let hopeful: Amounts = short.iter().filter(|amount| !is_hopeless(&amount.flavor)).cloned().collect();
            Waiting { short: if hopeful.is_empty() { short } else { hopeful }, ..Waiting::new(WaitReason::Quota) }
        } else {
            let settled = fit(Use::Claimed);
            let is_plain = || {
                let is_unexplained = matches!(self.workload.wait, Wait::Quota | Wait::Unexplained);
                let is_understood = self.verdict() != Verdict::Unrecognised
                    && (self.workload.queueing.priority.is_some() || is_unexplained);
                let has_terms = spec
                    .facts
                    .as_ref()
                    .map_or(!spec.restricted && spec.cohort.is_empty(), |facts| !facts.concurrent_admission);
                is_understood && has_terms && is_selected.is_some() && !exceeds(&queue.attested, &queue.held)
            };
            let certain = settled.certain && is_plain() && self.knows_requests(&groups, queue);
            self.passed_over(queue, stated, settled.short.is_empty(), certain)
        };
        Waiting { demand: Some(demand), ..wait }
    }

    /// The wait of a Workload that fits by the ledger. `is_settled` says that it also fits beside all that is claimed.
    fn passed_over(&self, queue: &Queue, stated: Waiting, is_settled: bool, mut certain: bool) -> Waiting {
        let (lines, id) = (&self.cluster.quota.lines, self.workload.id);
        let facts = queue.facts().filter(|facts| facts.strict_fifo);
        let others = || lines.in_order(&self.queue).filter(|other| *other != id);
        let is_behind = |other| lines.get(other).is_some_and(|other| other.place < super::Place::of(self.workload));
        let is_second =
            facts.is_some_and(|facts| others().next().is_some_and(|first| facts.usage_ordered || is_behind(first)));
        let is_shared =
            || exceeds(&queue.attested, &queue.held) || queue.spec.as_ref().is_some_and(|spec| !spec.cohort.is_empty());
        let is_unseen = !self.cluster.knows_use_of(&self.queue)
            || self.cluster.coverage.sees_one_namespace(&Kind::workload()) && is_shared();
        let lacked_quota = matches!(stated.reason, WaitReason::Quota | WaitReason::Preempting)
            || lines.get(id).is_some_and(|noted| noted.reason == WaitReason::Quota);
        match stated.reason {
            WaitReason::Topology => return Waiting::new(WaitReason::Topology),
            // While a preemptor waits for its victims, Kueue tries nothing else in its queue.
            _ if is_second || lines.has_preemptor(&self.queue, id) => return Waiting::new(WaitReason::Order),
            // With nobody left who could go first, the statement is stale.
            WaitReason::Order if is_unseen || is_shared() || others().next().is_some() => {
                return Waiting::new(WaitReason::Order);
            }
            _ if *self.cluster.quota.waiting_for_ready_pods > 0 => return Waiting::new(WaitReason::Blocked),
            WaitReason::Quota | WaitReason::Preempting | WaitReason::TooBig if is_unseen => return stated,
            _ if !is_settled && lacked_quota => return Waiting::new(WaitReason::Quota),
            _ => {}
        }
        if facts.is_some() {
            // Kueue orders by whole seconds, and may be set to put an evicted Workload back in its old place.
            let key = |workload: Workload<'_>| template(&workload.object.namespace, workload.facts);
            let may_be_first = |other: Workload<'_>| {
                let is_as_old =
                    other.object.created.unwrap_or_default().since(super::Place::of(self.workload).time).as_secs() < 1;
                other.queueing.priority == self.workload.queueing.priority
                    && is_as_old
                    && key(other) != key(self.workload)
            };
            // A Workload that waits for leave to preempt stays at the head.
            let mut firsts = lines.of_queue(&self.queue).filter_map(|line| lines.first(line));
            certain &= !firsts.any(|(other, wait)| wait.reason == WaitReason::Gated && is_behind(other));
            certain &= !others()
                .take(RIVALS_FOR_HEAD)
                .filter_map(|other| self.cluster.objects.workload(other))
                .any(may_be_first);
        }
        Waiting { fits: is_settled && !is_unseen, certain, ..Waiting::default() }
    }
}
