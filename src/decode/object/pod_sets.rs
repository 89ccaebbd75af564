//! A Workload's PodSets, with what they hold or ask for.

use super::{
    Json, labels,
    requests::{self, amounts},
};
use crate::model::{Amount, Needs, PodSet, Sym};

/// Kueue allows a handful. The cap keeps the matching by name below from being quadratic in a forged object.
const MOST_POD_SETS: usize = 256;

pub(super) fn read(specs: Json, assignments: Json, reclaimable: Json, requests: Json) -> Vec<PodSet> {
    let mut templates = smallvec::SmallVec::<[_; 4]>::new();
    let mut pod_sets = Vec::with_capacity(1);
    for spec in specs.elements().take(MOST_POD_SETS) {
        let [name, count, template, topology, min_count] =
            spec.pick(["name", "count", "template", "topologyRequest", "minCount"]);
        pod_sets.push(PodSet { name: pod_set_name(name), count: count.count().unwrap_or(1), ..PodSet::default() });
        templates.push((template, topology, min_count, false));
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
        let name = pod_set_name(name);
        if let Some(n) = pod_sets.iter().position(|pod_set| pod_set.name == name && pod_set.assigned.is_none()) {
            (pod_sets[n].amounts, templates[n].3) = (amounts(resources), true);
        }
    }
    for (pod_set, (template, topology, min_count, stated)) in pod_sets.iter_mut().zip(templates) {
        if pod_set.assigned.is_none() {
            read_template(pod_set, template.get("spec"), topology, min_count, stated);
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

fn read_template(pod_set: &mut PodSet, spec: Json, topology: Json, min_count: Json, stated: bool) {
    let [containers, init_containers, overhead, pod_level, selector, affinity, claims, tolerations, runtime_class] =
        spec.pick([
            "containers",
            "initContainers",
            "overhead",
            "resources",
            "nodeSelector",
            "affinity",
            "resourceClaims",
            "tolerations",
            "runtimeClassName",
        ]);
    let [required, preferred, slices, layers, unconstrained] = topology.pick([
        "required",
        "preferred",
        "podSetSliceRequiredTopology",
        "podsetSliceRequiredTopologyConstraints",
        "unconstrained",
    ]);
    pod_set.constrained = [selector, affinity, claims, required, preferred, slices].into_iter().any(Json::is_filled);
    let written = requests::of_template(containers, init_containers, pod_level, overhead);
    if pod_set.amounts.is_empty() && !stated {
        let all = |one: &Amount| Amount { value: one.value.saturating_mul(pod_set.count.into()), ..one.clone() };
        pod_set.amounts = written.iter().map(all).collect();
    }
    let terms = affinity.at("nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    pod_set.needs = Some(Box::new(Needs {
        stated,
        written,
        min_count: min_count.count(),
        tolerations: labels::tolerations(tolerations),
        node_selector: labels::labels(selector),
        affinity: labels::node_terms(terms),
        topology: [required, preferred, slices, layers].into_iter().any(Json::is_filled) || unconstrained.exists(),
        indirect_requests: claims.is_filled() || runtime_class.is_filled(),
    }));
}
