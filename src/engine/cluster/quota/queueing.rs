//! What a Workload's own object says about its place in the queue.

use std::{sync::Arc, time::Duration};

use thin_vec::ThinVec;

use super::{Quota, fit::requests, pods_charged, preemption::Edge, value_of};
use crate::{
    engine::cluster::{Act, Cluster, Key, ObjectId, TrackedWorkload},
    model::{CheckState, Needs, PodSet, Statement, Sym, Time, Verdict, WaitReason, WorkloadBody, WorkloadFacts},
    stored::record,
};

/// How long it is remembered that Kueue adds to the requests of a resource.
const ADDITION_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default)]
pub struct Queueing {
    /// `None` if it is unknown, and then so is all the rest.
    pub priority: Option<i32>,
    /// Its WorkloadPriorityClass or PriorityClass. Empty if it has none.
    pub priority_class: Sym,
    /// How often it was evicted, by Kueue's count.
    pub evictions: u32,

    /// Its latest preemption.
    pub preempted: Option<Box<Edge>>,
    /// `None` while it has quota, and once it is finished.
    pub pending: Option<Box<Pending>>,
}

record!(Queueing as QueueingForm {
    "priority" priority: Option<i32>,
    "priorityClass" priority_class: Sym,
    "evictions" evictions: u32,
    "preempted" preempted: Option<Box<Edge>>,
    "pending" pending: Option<Box<Pending>>,
});

#[derive(Clone, Default)]
pub struct Pending {
    /// When it was created, or lost its quota.
    pub since: Time,
    /// Its `since` is kept apart, so that Workloads that were told the same share one copy.
    pub statement: Option<Arc<Statement>>,
    pub statement_since: Option<Time>,
    /// When the statement last changed.
    pub stated: Time,
    /// What keeps it out of its queue, whatever the state of that.
    pub hold: Option<WaitReason>,
    /// It is a pod group that waits for replacement pods.
    pub lacks_pods: bool,
    /// It has not been put back after an eviction.
    pub backs_off: bool,
    /// When it is to be put back. `None` if that takes more than time.
    pub requeue_at: Option<Time>,
    /// The slice that it replaces.
    pub replaces: Sym,
    pub allowed_flavors: ThinVec<Sym>,
}

record!(Pending as PendingForm {
    "since" since: Time,
    "statement" statement: Option<Arc<Statement>>,
    "statementSince" statement_since: Option<Time>,
    "stated" stated: Time,
    "hold" hold: Option<WaitReason>,
    "lacksPods" lacks_pods: bool,
    "backsOff" backs_off: bool,
    "requeueAt" requeue_at: Option<Time>,
    "replaces" replaces: Sym,
    "allowedFlavors" allowed_flavors: ThinVec<Sym>,
});

impl TrackedWorkload {
    /// Whether it is to get quota some day, provided that it exists.
    pub fn awaits_quota(&self) -> bool {
        self.reserved.is_none() && self.finished.is_none() && !self.inactive && !self.variant_parent
    }
}

impl Queueing {
    pub(super) fn statement(&self) -> Option<&Statement> {
        self.pending.as_ref()?.statement.as_deref()
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.statement().map_or(Verdict::Untried, |statement| statement.verdict)
    }
}

/// Stands for a waiting Workload's LocalQueue and all that it asks for. Kueue treats those that share it alike.
pub(super) fn template(namespace: &str, workload: &TrackedWorkload) -> Key {
    let mut key = Key::new(6).text(namespace).text(&workload.local_queue);
    for pod_set in workload.pod_sets.iter() {
        key = key.text(&pod_set.name).number(pods_charged(pod_set).into());
        let written = pod_set.needs.as_ref().map_or(&pod_set.amounts, |needs| &needs.written);
        key = written.iter().fold(key, |key, amount| key.text(&amount.resource).number(amount.value as u64));
        key = pod_set.needs.as_deref().map_or(key.number(pod_set.constrained.into()), |needs| with_needs(key, needs));
    }
    let allowed = workload.queueing.pending.iter().flat_map(|pending| &pending.allowed_flavors);
    allowed.fold(key, |key, flavor| key.text(flavor))
}

fn with_needs(key: Key, needs: &Needs) -> Key {
    let flags = [needs.min_count.unwrap_or(0).into(), needs.topology.into(), needs.indirect_requests.into()];
    let tolerations = needs.tolerations.iter().flat_map(|it| {
        [it.key.0, it.value.map_or(1, |value| value.0), it.effect.map_or(u64::MAX, |effect| effect as u64)]
    });
    let selector = needs.node_selector.iter().flat_map(|label| [label.key.0, label.value.0]);
    let affinity = needs.affinity.iter().flat_map(|term| {
        term.iter()
            .flat_map(|it| [it.key.0, it.operator as u64].into_iter().chain(it.values.iter().map(|value| value.0)))
            .chain([0])
    });
    flags.into_iter().chain(tolerations).chain(selector).chain(affinity).fold(key, Key::number)
}

fn pending(old: Option<Box<Pending>>, facts: &WorkloadFacts, since: Time, at: Time, quota: &mut Quota) -> Pending {
    let statement = facts.statement.as_deref().map(|statement| quota.share_statement(statement));
    let statement_since = facts.statement.as_ref().and_then(|statement| statement.since);
    let is_restated = |old: &Pending| old.statement == statement && old.statement_since == statement_since;
    let verdict = facts.statement.as_ref().map(|statement| statement.verdict);
    let holds = [(verdict == Some(Verdict::OnHold), WaitReason::OnHold), (facts.admission_gated, WaitReason::Gated)];
    let is_refused = facts.checks.iter().any(|check| matches!(check.state, CheckState::Retry | CheckState::Rejected));
    let preemption_gate =
        (facts.preemption_gated || verdict == Some(Verdict::PreemptionGated)).then_some(WaitReason::Gated);
    Pending {
        since: old.as_ref().map_or(since, |old| old.since),
        stated: old.filter(|old| is_restated(old)).map_or(at, |old| old.stated),
        statement,
        statement_since,
        hold: holds.into_iter().find_map(|(holds, reason)| holds.then_some(reason)).or(preemption_gate),
        lacks_pods: facts.awaits_replacements.is_some(),
        backs_off: facts.not_requeued.is_some() || facts.requeue_at.is_some() || is_refused,
        requeue_at: facts.requeue_at,
        replaces: facts.replaces.clone(),
        allowed_flavors: facts.allowed_flavors.as_slice().into(),
    }
}

impl Quota {
    fn share_statement(&mut self, statement: &Statement) -> Arc<Statement> {
        self.statements.share(&Statement { since: None, ..statement.clone() })
    }

    /// Has a Workload that was loaded share what it has in common with others.
    pub(in crate::engine::cluster) fn share_loaded(&mut self, workload: &mut TrackedWorkload) {
        workload.pod_sets = self.share(&workload.pod_sets);
        if let Some(statement) = workload.queueing.pending.as_mut().and_then(|pending| pending.statement.as_mut()) {
            *statement = self.share_statement(statement);
        }
    }

    /// Notes the resources of which Kueue states more than the template asks for.
    fn note_additions(&mut self, pod_set: &PodSet) {
        let Some(needs) = pod_set.needs.as_ref().filter(|needs| needs.stated && !needs.indirect_requests) else {
            return;
        };
        let pods = pods_charged(pod_set);
        for amount in requests(pod_set, pods) {
            if amount.value > value_of(&needs.written, &amount).saturating_mul(pods.into()) {
                self.added_resources.renew(&amount.resource, self.now + ADDITION_MEMORY);
            }
        }
    }
}

impl Cluster {
    /// Reads a Workload's body, after its conditions have been read.
    pub(in crate::engine::cluster) fn read_queueing(&mut self, id: ObjectId, body: &WorkloadBody, act: Act<'_>) {
        let Some(object) = self.objects.get_mut(id) else { return };
        let created = object.created.unwrap_or(act.time);
        let workload = object.workload_mut();
        let Some(facts) = &body.facts else {
            workload.queueing = Queueing::default();
            return;
        };
        let since = match (workload.ever_reserved || workload.evicted.is_some(), &facts.statement) {
            (false, _) => created,
            (true, Some(statement)) if !act.is_witnessed() => statement.since.unwrap_or(act.time),
            (true, _) => act.time,
        };
        let is_pending = workload.reserved.is_none() && workload.finished.is_none();
        let queueing = &mut workload.queueing;
        queueing.pending =
            is_pending.then(|| Box::new(pending(queueing.pending.take(), facts, since, act.time, &mut self.quota)));
        queueing.priority = Some(facts.priority);
        queueing.priority_class = facts.priority_class.clone();
        queueing.evictions = facts.evictions.iter().fold(0, |sum, entry| sum.saturating_add(entry.count));
        body.pod_sets.iter().for_each(|pod_set| self.quota.note_additions(pod_set));
        if let Some(preemption) = &facts.preemption {
            self.read_preemption(id, preemption, act);
        }
    }
}
