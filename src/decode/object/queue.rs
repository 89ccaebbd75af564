//! Kueue's queues, flavors and cohorts.

use super::{Json, Object, conditions, quantity};
use crate::model::{Amount, ClusterQueueBody, Detail};

pub(super) fn cluster_queue(queue: &Object) -> ClusterQueueBody {
    let [cohort_name, cohort, groups, strategy, stop, checks, check_strategy, selector, concurrent] =
        queue.spec.pick([
            "cohortName",
            "cohort",
            "resourceGroups",
            "queueingStrategy",
            "stopPolicy",
            "admissionChecks",
            "admissionChecksStrategy",
            "namespaceSelector",
            "concurrentAdmissionPolicy",
        ]);
    let [reservation, states] = queue.status.pick(["flavorsReservation", "conditions"]);
    let selects_all =
        selector.is_object() && !selector.pick(["matchLabels", "matchExpressions"]).into_iter().any(Json::is_filled);
    ClusterQueueBody {
        cohort: cohort_name.or(cohort).sym(),
        nominal: amounts(groups.elements().flat_map(|group| group.get("flavors").elements()), "nominalQuota"),
        reserved: reservation.is_array().then(|| amounts(reservation.elements(), "total")),
        restricted: strategy.is("StrictFIFO")
            || is_stopped(stop)
            || checks.is_filled()
            || check_strategy.get("admissionChecks").is_filled()
            || !selects_all
            || concurrent.exists()
            || conditions(states).any(|state| state.denied && state.name.is("Active")),
    }
}

#[inline(always)]
fn amounts<'a>(flavors: impl Iterator<Item = Json<'a>>, key: &str) -> Vec<Amount> {
    let mut amounts = Vec::with_capacity(4);
    for flavor in flavors {
        let [flavor, resources] = flavor.pick(["name", "resources"]);
        let flavor = flavor.sym();
        for resource in resources.elements() {
            let [resource, quantity] = resource.pick(["name", key]);
            let resource = resource.sym();
            let value = quantity::amount(resource.as_bytes(), &quantity.numeral()).unwrap_or(0);
            amounts.push(Amount { flavor: flavor.clone(), resource, value });
        }
    }
    amounts
}

fn is_stopped(policy: Json) -> bool {
    policy.is_filled() && !policy.is("None")
}

pub(super) fn local_queue(spec: Json) -> Detail {
    let [cluster_queue, stop] = spec.pick(["clusterQueue", "stopPolicy"]);
    Detail::LocalQueue { cluster_queue: cluster_queue.sym(), stopped: is_stopped(stop) }
}

pub(super) fn flavor(spec: Json) -> Detail {
    Detail::Flavor {
        constrained: spec.pick(["nodeLabels", "nodeTaints", "topologyName"]).into_iter().any(Json::is_filled),
    }
}

pub(super) fn cohort(spec: Json) -> Detail {
    let [parent_name, parent] = spec.pick(["parentName", "parent"]);
    Detail::Cohort { parent: parent_name.or(parent).sym() }
}
