//! What a pod or a pod template requests.

use super::{Json, each_amount, quantity};
use crate::{
    decode::json,
    model::{Amount, Sym},
};

/// No pod asks for more kinds of resource.
const MOST_RESOURCES: usize = 256;

/// Sorted by resource.
pub(super) fn amounts(list: Json) -> Vec<Amount> {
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

/// An extended resource has a domain other than Kubernetes' own. It always has a limit, which equals its request.
fn extended(resources: Json) -> Vec<Amount> {
    let mut amounts = vec![];
    resources.get("limits").members(|resource, limit| {
        if memchr::memchr(b'/', resource).is_some_and(|slash| !resource[..slash].ends_with(b"kubernetes.io"))
            && let Some(value @ 1..) = quantity::amount(resource, &limit.numeral())
        {
            merge(&mut amounts, json::name(&json::lossy(resource)), value, |_, new| new);
        }
    });
    amounts
}

/// Sums containers as Kubernetes does: an init container runs beside the sidecars that started before it.
fn sum(containers: Json, init_containers: Json, read: fn(Json) -> Vec<Amount>) -> Vec<Amount> {
    let (mut total, mut start_up) = (vec![], vec![]);
    for container in init_containers.elements() {
        let [resources, restart] = container.pick(["resources", "restartPolicy"]);
        let mut own = read(resources);
        merge_all(&mut own, &total, i64::saturating_add);
        merge_all(&mut start_up, &own, i64::max);
        if restart.is("Always") {
            total = own;
        }
    }
    for container in containers.elements() {
        let own = read(container.get("resources"));
        if total.is_empty() {
            total = own;
        } else {
            merge_all(&mut total, &own, i64::saturating_add);
        }
    }
    merge_all(&mut total, &start_up, i64::max);
    total
}

/// All that one pod of a template requests.
pub(super) fn of_template(containers: Json, init_containers: Json, pod_level: Json, overhead: Json) -> Vec<Amount> {
    let mut total = sum(containers, init_containers, requested);
    merge_all(&mut total, &amounts(pod_level.get("requests")), |_, whole_pod| whole_pod);
    merge_all(&mut total, &amounts(overhead), i64::saturating_add);
    total
}

pub(super) fn extended_of_pod(containers: Json, init_containers: Json) -> Vec<Amount> {
    sum(containers, init_containers, extended)
}
