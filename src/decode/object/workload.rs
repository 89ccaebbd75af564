//! Workloads, in v1beta1 and v1beta2.

use super::{Json, Object, RawCondition, Tag, Tags, conditions, each_amount};
use crate::model::*;

pub(super) fn read(workload: &Object, tags: &Tags) -> WorkloadBody {
    let [queue, active, pod_sets, preemption_gates] =
        workload.spec.pick(["queueName", "active", "podSets", "preemptionGates"]);
    let [admission, states, reclaimable, requests, checks, requeue, cluster, nominated] = workload.status.pick([
        "admission",
        "conditions",
        "reclaimablePods",
        "resourceRequests",
        "admissionChecks",
        "requeueState",
        "clusterName",
        "nominatedClusterNames",
    ]);
    let [cluster_queue, assignments] = admission.pick(["clusterQueue", "podSetAssignments"]);
    let pending = |check: Json| {
        let [name, state] = check.pick(["name", "state"]);
        state.is("Pending").then(|| name.sym())
    };
    let mut body = WorkloadBody {
        local_queue: queue.sym(),
        cluster_queue: cluster_queue.sym(),
        inactive: active.is_false(),
        pod_sets: read_pod_sets(pod_sets, assignments, reclaimable, requests),
        pending_checks: checks.elements().filter_map(pending).collect(),
        job_uid: tags.label(Tag::JobUid).id(),
        named_owner: named_owner(tags),
        group: tags.annotation(Tag::IsGroupWorkload).is("true"),
        elastic: tags.annotation(Tag::ElasticJob).is("true") || tags.annotation(Tag::SliceReplacementFor).is_filled(),
        variant_parent: tags.label(Tag::ConcurrentAdmissionParent).is("true"),
        multikueue_copy: tags.label(Tag::MultiKueueOrigin).exists(),
        dispatched: cluster.is_filled() || nominated.is_filled(),
        ..WorkloadBody::default()
    };
    let mut held = tags.annotation(Tag::AdmissionGatedBy).is_filled() || requeue.get("requeueAt").exists();
    let (mut unreserved, mut eviction, mut gated) = (None, None, preemption_gates.is_filled());
    for state in conditions(states) {
        let condition = || Some(Condition { since: state.since.time(), reason: state.reason.word() });
        match (&*state.name.bytes(), state.holds) {
            (b"QuotaReserved", true) => body.quota_reserved = condition(),
            (b"QuotaReserved", false) => unreserved = Some(state),
            (b"Admitted", true) => body.admitted = condition(),
            (b"Evicted", true) => (body.evicted, eviction) = (condition(), Some(state)),
            (b"Finished", true) => body.finished = condition(),
            (b"PodsReady", true) => body.pods_ready = true,
            (b"Requeued", false) => held |= state.denied,
            (b"BlockedOnPreemptionGates", true) => gated = true,
            _ => {}
        }
    }
    if body.quota_reserved.is_none() {
        body.wait = match unreserved.map_or(Wait::Unexplained, |state| wait(state, eviction)) {
            _ if held => Wait::Held,
            Wait::Unexplained | Wait::Quota if gated => Wait::Other,
            wait => wait,
        };
    }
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

/// Kueue allows a handful. The cap keeps the matching by name below from being quadratic in a forged object.
const MOST_POD_SETS: usize = 256;

fn read_pod_sets(specs: Json, assignments: Json, reclaimable: Json, requests: Json) -> Vec<PodSet> {
    let mut templates = smallvec::SmallVec::<[_; 4]>::new();
    let mut pod_sets = Vec::with_capacity(1);
    for spec in specs.elements().take(MOST_POD_SETS) {
        let [name, count, template, topology] = spec.pick(["name", "count", "template", "topologyRequest"]);
        pod_sets.push(PodSet { name: pod_set_name(name), count: count.count().unwrap_or(1), ..PodSet::default() });
        templates.push((template, topology));
    }
    for assignment in assignments.elements() {
        let [name, count, flavors, usage] = assignment.pick(["name", "count", "flavors", "resourceUsage"]);
        let Some(pod_set) = named(&mut pod_sets, name) else { continue };
        pod_set.assigned = Some(count.count().unwrap_or(pod_set.count));
        pod_set.amounts = amounts(usage);
        flavors.members(|resource, flavor| {
            if let Ok(n) = pod_set.amounts.binary_search_by(|amount| amount.resource.as_bytes().cmp(resource)) {
                pod_set.amounts[n].flavor = flavor.sym();
            }
        });
    }
    for entry in reclaimable.elements() {
        let [name, count] = entry.pick(["name", "count"]);
        if let Some(pod_set) = named(&mut pod_sets, name) {
            pod_set.reclaimable = count.count().unwrap_or(0);
        }
    }
    for entry in requests.elements() {
        let [name, resources] = entry.pick(["name", "resources"]);
        if let Some(pod_set) = named(&mut pod_sets, name).filter(|pod_set| pod_set.assigned.is_none()) {
            pod_set.amounts = amounts(resources);
        }
    }
    for (pod_set, (template, topology)) in pod_sets.iter_mut().zip(templates) {
        if pod_set.assigned.is_none() {
            read_template(pod_set, template.get("spec"), topology);
        }
    }
    pod_sets
}

fn pod_set_name(name: Json) -> Sym {
    name.sym().non_empty().unwrap_or_else(|| "main".into())
}

fn named<'a>(pod_sets: &'a mut [PodSet], name: Json) -> Option<&'a mut PodSet> {
    let name = pod_set_name(name);
    pod_sets.iter_mut().find(|pod_set| pod_set.name == name)
}

/// No pod asks for more kinds of resource.
const MOST_RESOURCES: usize = 256;

/// Sorted by resource.
fn amounts(list: Json) -> Vec<Amount> {
    let mut amounts = vec![];
    each_amount(list, |resource, value| merge(&mut amounts, resource, value, |_, new| new));
    amounts
}

fn merge(amounts: &mut Vec<Amount>, resource: Sym, value: i64, combine: fn(i64, i64) -> i64) {
    match amounts.binary_search_by(|amount| amount.resource.cmp(&resource)) {
        Ok(n) => amounts[n].value = combine(amounts[n].value, value),
        Err(n) if amounts.len() < MOST_RESOURCES => {
            amounts.insert(n, Amount { flavor: Sym::default(), resource, value })
        }
        Err(_) => {}
    }
}

fn merge_all(amounts: &mut Vec<Amount>, more: &[Amount], combine: fn(i64, i64) -> i64) {
    more.iter().for_each(|amount| merge(amounts, amount.resource.clone(), amount.value, combine));
}

/// Kueue lets a limit stand in for a missing request.
fn requested(resources: Json) -> Vec<Amount> {
    let [requests, limits] = resources.pick(["requests", "limits"]);
    let mut amounts = amounts(requests);
    if limits.raw() != requests.raw() {
        each_amount(limits, |resource, value| merge(&mut amounts, resource, value, |request, _| request));
    }
    amounts
}

/// Sums a pod's requests as Kubernetes does: an init container runs beside the sidecars that started before it.
fn read_template(pod_set: &mut PodSet, spec: Json, topology: Json) {
    let [containers, init_containers, overhead, pod_level, selector, affinity, claims] = spec.pick([
        "containers",
        "initContainers",
        "overhead",
        "resources",
        "nodeSelector",
        "affinity",
        "resourceClaims",
    ]);
    let [required, preferred, slices] = topology.pick(["required", "preferred", "podSetSliceRequiredTopology"]);
    pod_set.constrained = [selector, affinity, claims, required, preferred, slices].into_iter().any(Json::is_filled);
    if !pod_set.amounts.is_empty() {
        return;
    }
    let (total, mut start_up) = (&mut pod_set.amounts, vec![]);
    for container in init_containers.elements() {
        let [resources, restart] = container.pick(["resources", "restartPolicy"]);
        let mut own = requested(resources);
        merge_all(&mut own, total, i64::saturating_add);
        merge_all(&mut start_up, &own, i64::max);
        if restart.is("Always") {
            *total = own;
        }
    }
    for container in containers.elements() {
        merge_all(total, &requested(container.get("resources")), i64::saturating_add);
    }
    merge_all(total, &start_up, i64::max);
    merge_all(total, &amounts(pod_level.get("requests")), |_, whole_pod| whole_pod);
    merge_all(total, &amounts(overhead), i64::saturating_add);
    total.iter_mut().for_each(|amount| amount.value = amount.value.saturating_mul(pod_set.count.into()));
}
