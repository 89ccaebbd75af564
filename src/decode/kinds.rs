//! Which kinds of object the engine is told about.

use crate::model::{KUEUE_GROUP, Kind, OwnerTable, Role};

/// Kubernetes' own groups with a dot in their name. A suffix will not do: `sparkoperator.k8s.io` is not one.
const BUILT_IN: [&str; 19] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "audit",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "metrics",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

fn is_relevant(kind: &Kind, namespaced: bool) -> bool {
    let (group, resource) = (kind.group().as_str(), kind.resource().as_str());
    match group {
        KUEUE_GROUP => kind.role() != Role::Owner,
        _ if !namespaced => false,
        "" => matches!(resource, "pods" | "replicationcontrollers"),
        "batch" => matches!(resource, "jobs" | "cronjobs"),
        "apps" => matches!(resource, "deployments" | "replicasets" | "statefulsets" | "daemonsets"),
        _ => group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name)),
    }
}

/// Whether an object of this kind can be, own or govern a Workload or a pod.
pub fn matters(kind: &Kind, namespaced: bool, owners: &OwnerTable) -> bool {
    is_relevant(kind, namespaced) || owners.get(kind).is_some()
}

/// Whether the engine is told about this object itself. Events about a namespace or a lease do not matter.
pub fn is_observed(kind: &Kind, namespaced: bool, is_kueues_lease: impl Fn() -> bool, owners: &OwnerTable) -> bool {
    match kind.role() {
        Role::Namespace => true,
        Role::Lease => is_kueues_lease(),
        _ => matters(kind, namespaced, owners),
    }
}

/// The kind behind an API path, if it matters.
pub fn of_resource(group: &str, resource: &str, namespaced: bool, owners: &OwnerTable) -> Option<Kind> {
    let irregular = owners.rows().iter().find(|row| row.resource.as_deref() == Some(resource) && row.group == group);
    if let Some(row) = irregular {
        return Some(row.as_kind());
    }
    let sane = (1..=253).contains(&resource.len()) && group.len() <= 253;
    sane.then(|| Kind::from_resource(group, resource)).filter(|kind| is_observed(kind, namespaced, || true, owners))
}
