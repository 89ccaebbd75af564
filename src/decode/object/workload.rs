//! Workloads, in v1beta1 and v1beta2.

use super::{Json, Object, RawCondition, Tag, Tags, conditions, pod_sets};
use crate::{
    decode::{json, message},
    model::*,
};

/// Kueue allows far fewer admission checks, and has far fewer reasons for an eviction.
const MOST_ENTRIES: usize = 64;

pub(super) fn read(workload: &Object, tags: &Tags) -> WorkloadBody {
    let [queue, active, pod_sets, preemption_gates, priority, class_name, class] = workload.spec.pick([
        "queueName",
        "active",
        "podSets",
        "preemptionGates",
        "priority",
        "priorityClassName",
        "priorityClassRef",
    ]);
    let [admission, states, reclaimable, requests, checks, requeue, cluster, nominated, stats] =
        workload.status.pick([
            "admission",
            "conditions",
            "reclaimablePods",
            "resourceRequests",
            "admissionChecks",
            "requeueState",
            "clusterName",
            "nominatedClusterNames",
            "schedulingStats",
        ]);
    let [cluster_queue, assignments] = admission.pick(["clusterQueue", "podSetAssignments"]);
    let [requeues, requeue_at] = requeue.pick(["count", "requeueAt"]);
    let replaced = tags.annotation(Tag::SliceReplacementFor).text();
    let allowed = tags.annotation(Tag::AllowedFlavor).text();
    let mut facts = WorkloadFacts {
        priority: signed(priority).saturating_add(signed(tags.annotation(Tag::PriorityBoost))),
        priority_class: class.get("name").or(class_name).sym(),
        evictions: stats.get("evictions").elements().take(MOST_ENTRIES).map(eviction_count).collect(),
        requeues: requeues.count().unwrap_or(0),
        requeue_at: requeue_at.time(),
        checks: checks.elements().take(MOST_ENTRIES).filter_map(check).collect(),
        admission_gated: tags.annotation(Tag::AdmissionGatedBy).is_filled(),
        replaces: json::name(replaced.split_once('/').map_or("", |(_, name)| name)),
        allowed_flavors: allowed
            .split(',')
            .take(MOST_ENTRIES)
            .filter_map(|name| json::name(name.trim()).non_empty())
            .collect(),
        ..WorkloadFacts::default()
    };
    let pending = |check: &AdmissionCheckState| (check.state == CheckState::Pending).then(|| check.name.clone());
    let mut body = WorkloadBody {
        local_queue: queue.sym(),
        cluster_queue: cluster_queue.sym(),
        inactive: active.is_false(),
        pod_sets: pod_sets::read(pod_sets, assignments, reclaimable, requests),
        pending_checks: facts.checks.iter().filter_map(pending).collect(),
        job_uid: tags.label(Tag::JobUid).id(),
        named_owner: named_owner(tags),
        group: tags.annotation(Tag::IsGroupWorkload).is("true"),
        elastic: tags.annotation(Tag::ElasticJob).is("true") || tags.annotation(Tag::SliceReplacementFor).is_filled(),
        variant_parent: tags.label(Tag::ConcurrentAdmissionParent).is("true"),
        multikueue_copy: tags.label(Tag::MultiKueueOrigin).exists(),
        dispatched: cluster.is_filled() || nominated.is_filled(),
        ..WorkloadBody::default()
    };
    let mut held = facts.admission_gated || requeue_at.exists();
    let (mut unreserved, mut eviction, mut gated) = (None, None, preemption_gates.is_filled());
    for state in conditions(states) {
        let condition = || Some(Condition { since: state.since.time(), reason: state.reason.word() });
        match (&*state.name.bytes(), state.holds) {
            (b"QuotaReserved", true) => body.quota_reserved = condition(),
            (b"QuotaReserved", false) => unreserved = Some(state),
            (b"Admitted", true) => body.admitted = condition(),
            (b"Evicted", true) => (body.evicted, eviction) = (condition(), Some(state)),
            (b"Finished", true) => body.finished = condition(),
            (b"PodsReady", holds) => (body.pods_ready, facts.readiness) = (holds, condition()),
            (b"Requeued", false) if state.denied => (held, facts.not_requeued) = (true, condition()),
            (b"BlockedOnPreemptionGates", true) => (gated, facts.preemption_gated) = (true, true),
            (b"WaitingForReplacementPods", true) => facts.awaits_replacements = condition(),
            (b"DeactivationTarget", true) => facts.deactivation = state.reason.word(),
            (b"Preempted", holds) => {
                facts.preemption = message::preemption(&state.message.text(), state.since.time().filter(|_| holds));
            }
            _ => {}
        }
    }
    if let Some(state) = eviction.filter(|state| state.reason.is("FlavorMigration")) {
        facts.preemption = Some(message::migration(&state.message.text(), state.since.time()));
    }
    if body.quota_reserved.is_none() {
        body.wait = match unreserved.map_or(Wait::Unexplained, |state| wait(state, eviction)) {
            _ if held => Wait::Held,
            Wait::Unexplained | Wait::Quota if gated => Wait::Other,
            wait => wait,
        };
        facts.statement = unreserved.map(|state| {
            // Releasing quota after an eviction copies the eviction's message.
            let text = state.message.text();
            let text = if eviction.is_some_and(|eviction| eviction.message.text() == text) { "" } else { &text };
            Box::new(message::statement(&state.reason.text(), text, state.since.time()))
        });
    }
    if let Some(cause) = body.evicted.as_ref().and_then(|evicted| evicted.reason.strip_prefix("DeactivatedDueTo")) {
        facts.deactivation = cause.into();
    }
    body.facts = Some(facts);
    body
}

fn wait(unreserved: RawCondition, eviction: Option<RawCondition>) -> Wait {
    let message = unreserved.message.text();
    match &*unreserved.reason.bytes() {
        b"OnHold" | b"Inadmissible" | b"AdmissionGated" | b"Suspended" | b"Misconfigured" => Wait::Held,
        b"Waiting" | b"WaitingForPodsReady" => Wait::PodsReady,
        b"PendingEvaluation" => Wait::Unexplained,
        _ if lacks_only_unused_quota(&message) => Wait::Quota,
        // Releasing quota after an eviction copies the eviction's message.
        _ if eviction.is_some_and(|eviction| eviction.message.text() == message) => Wait::Unexplained,
        _ => Wait::Other,
    }
}

/// The scheduler joins PodSets with `; ` and each one's reasons with `, `.
fn lacks_only_unused_quota(message: &str) -> bool {
    let is_shortage = |part: &str| part.starts_with("insufficient unused quota for ") || part.ends_with(" more needed");
    message.split("; ").all(|pod_set| {
        let reasons =
            pod_set.strip_prefix("couldn't assign flavors to pod set ").and_then(|rest| rest.split_once(": "));
        reasons.is_some_and(|(_, reasons)| reasons.split(", ").all(is_shortage))
    })
}

/// The annotation reads `apps/v1, Kind=StatefulSet`.
fn named_owner(tags: &Tags) -> Option<OwnerLink> {
    let name = tags.annotation(Tag::JobOwnerName).sym().non_empty()?;
    let gvk = tags.annotation(Tag::JobOwnerGvk).sym();
    let (api_version, kind) = gvk.split_once(", Kind=")?;
    let uid = tags.label(Tag::JobUid).id();
    Some(OwnerLink { kind: Kind::from_api_version(api_version, kind), name, uid, controller: false })
}

fn check(check: Json) -> Option<AdmissionCheckState> {
    let [name, state, since, retries] = check.pick(["name", "state", "lastTransitionTime", "retryCount"]);
    let state = match &*state.bytes() {
        b"Pending" => CheckState::Pending,
        b"Ready" => CheckState::Ready,
        b"Retry" => CheckState::Retry,
        b"Rejected" => CheckState::Rejected,
        _ => return None,
    };
    Some(AdmissionCheckState { name: name.sym(), state, since: since.time(), retries: retries.count().unwrap_or(0) })
}

fn eviction_count(entry: Json) -> EvictionCount {
    let [reason, cause, count] = entry.pick(["reason", "underlyingCause", "count"]);
    EvictionCount { reason: reason.word(), cause: cause.word(), count: count.count().unwrap_or(0) }
}

/// A whole number that may be negative, also as `3.0` or `"3"`.
fn signed(number: Json) -> i32 {
    if number.exists() { number.numeral().parse::<f64>().map_or(0, |number| number as i32) } else { 0 }
}
