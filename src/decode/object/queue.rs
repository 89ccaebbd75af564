//! Kueue's queues, flavors and cohorts.

use super::{Json, Object, conditions, labels, quantity};
use crate::{
    decode::{json, message},
    model::*,
};

pub(super) fn cluster_queue(queue: &Object) -> ClusterQueueBody {
    let [cohort_name, cohort, groups, strategy, stop, checks, check_strategy, selector, concurrent, preemption, scope] =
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
            "preemption",
            "admissionScope",
        ]);
    let [reservation, states, share] = queue.status.pick(["flavorsReservation", "conditions", "fairSharing"]);
    let [within, reclaim] = preemption.pick(["withinClusterQueue", "reclaimWithinCohort"]);
    let allows = |policy: Json| policy.is_filled() && !policy.is("Never");
    let activity =
        conditions(states).find(|state| state.name.is("Active") && (state.holds || state.denied)).map(|state| {
            let reason = state.reason.word();
            let names = message::inactive_names(&reason, &state.message.text());
            Activity { active: state.holds, reason, since: state.since.time(), names }
        });
    let ruled_checks = check_strategy.get("admissionChecks").elements().map(|rule| rule.get("name"));
    let facts = QueueFacts {
        groups: resource_groups(groups),
        strict_fifo: strategy.is("StrictFIFO"),
        stopped: is_stopped(stop),
        activity,
        namespace_selector: labels::selector(selector),
        preempts_within: allows(within),
        reclaims: allows(reclaim),
        fair_sharing: share.exists(),
        usage_ordered: scope.get("admissionMode").is("UsageBasedAdmissionFairSharing"),
        concurrent_admission: concurrent.exists(),
        checks: checks.elements().chain(ruled_checks).map(Json::sym).collect(),
    };
    let nominal = |quota: &FlavorQuota| Amount {
        flavor: quota.flavor.clone(),
        resource: quota.resource.clone(),
        value: quota.nominal,
    };
    ClusterQueueBody {
        cohort: cohort_name.or(cohort).sym(),
        nominal: facts.groups.iter().flat_map(|group| &group.quotas).map(nominal).collect(),
        reserved: reservation.is_array().then(|| amounts(reservation.elements(), "total")),
        restricted: facts.strict_fifo
            || facts.stopped
            || !facts.checks.is_empty()
            || facts.namespace_selector.as_ref().is_none_or(|all| !all.is_empty())
            || facts.concurrent_admission
            || facts.activity.as_ref().is_some_and(|activity| !activity.active),
        facts: Some(facts),
    }
}

fn resource_groups(groups: Json) -> Vec<ResourceGroup> {
    let read = |group: Json| {
        let mut quotas = vec![];
        for flavor in group.get("flavors").elements() {
            let [flavor, resources] = flavor.pick(["name", "resources"]);
            let flavor = flavor.sym();
            for resource in resources.elements() {
                let [resource, amounts @ ..] =
                    resource.pick(["name", "nominalQuota", "borrowingLimit", "lendingLimit"]);
                let resource = resource.sym();
                let [nominal, borrowing_limit, lending_limit] =
                    amounts.map(|amount| quantity::amount(resource.as_bytes(), &amount.numeral()));
                let nominal = nominal.unwrap_or(0);
                quotas.push(FlavorQuota { flavor: flavor.clone(), resource, nominal, borrowing_limit, lending_limit });
            }
        }
        ResourceGroup { quotas }
    };
    groups.elements().map(read).collect()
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
    let [node_labels, taints, tolerations, topology] =
        spec.pick(["nodeLabels", "nodeTaints", "tolerations", "topologyName"]);
    let taint = |taint: Json| {
        let [key, value, effect] = taint.pick(["key", "value", "effect"]);
        Some(Taint { key: key.sym(), value: value.sym(), effect: labels::effect(effect)? })
    };
    let mut facts = FlavorFacts {
        labels: vec![],
        taints: taints.elements().filter_map(taint).collect(),
        tolerations: labels::tolerations(tolerations),
        topology: topology.sym(),
    };
    node_labels.members(|key, value| facts.labels.push((json::name(&json::lossy(key)), value.sym())));
    Detail::Flavor {
        constrained: [node_labels, taints, topology].into_iter().any(Json::is_filled),
        facts: Some(Box::new(facts)),
    }
}

pub(super) fn cohort(spec: Json) -> Detail {
    let [parent_name, parent, groups] = spec.pick(["parentName", "parent", "resourceGroups"]);
    Detail::Cohort { parent: parent_name.or(parent).sym(), groups: Some(resource_groups(groups)) }
}
