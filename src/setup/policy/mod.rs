//! The audit policy: what the engine needs logged, alone or merged into a cluster's own policy.

mod document;
mod merge;
#[cfg(test)]
mod tests;

use document::Level;
pub use document::Policy;
pub use merge::merge;

use super::Resources;
use crate::{
    model::{Lease, Role},
    source::watch::kinds,
};

pub const KUEUE_USER: &str = "system:serviceaccount:kueue-system:kueue-controller-manager";
const KUEUE_LEASE: &str = Lease::DEFAULT_NAME;
/// The controllers whose Events say why a pod cannot be created, or that its node is lost. They write as the
/// controller manager unless it gives each one a service account.
const REPORTING_USERS: [&str; 5] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:job-controller",
    "system:serviceaccount:kube-system:node-controller",
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
];

/// Requests of one verb on one resource, which must be logged at `level` or above when they are complete.
/// An empty list matches everything.
#[derive(Clone, Debug, Default)]
pub struct Need {
    level: Level,
    verb: &'static str,
    group: String,
    /// With its subresource, if any: `pods/status`.
    resource: String,
    users: Vec<String>,
    user_groups: Vec<String>,
    namespaces: Vec<String>,
    names: Vec<String>,
}

pub fn needs(resources: &Resources, kueue_user: &str) -> Vec<Need> {
    let mut needs = vec![];
    let mut add = |verbs: &[&'static str], need: Need| {
        needs.extend(verbs.iter().map(|verb| Need { verb, ..need.clone() }));
    };
    let bodies = |group: &str, resource: String| Need {
        level: Level::RequestResponse,
        group: group.into(),
        resource,
        ..Need::default()
    };

    for (kind, resource) in resources.iter().filter(|(kind, _)| **kind != kinds::events()) {
        let subresources: &[&str] = match kind.role() {
            Role::Pod => &["", "/status", "/eviction"],
            Role::Owner => &["", "/status", "/scale"],
            Role::Namespace => &[""],
            Role::Lease => &[],
            _ => &["", "/status"],
        };
        for subresource in subresources {
            let writes = ["create", "update", "patch", "delete", "deletecollection"];
            add(&writes, bodies(kind.group(), format!("{resource}{subresource}")));
        }
    }
    let users: Vec<_> = [kueue_user].into_iter().chain(REPORTING_USERS).map(String::from).collect();
    for group in ["", "events.k8s.io"] {
        add(&["create", "update", "patch"], Need { users: users.clone(), ..bodies(group, "events".into()) });
    }
    let leases = Need { level: Level::Metadata, ..bodies("coordination.k8s.io", "leases".into()) };
    // The body names Kueue's pod, and says how long the lease lasts. The first rule that matches decides, so the
    // higher level comes first.
    add(&["update"], Need { level: Level::Request, names: vec![KUEUE_LEASE.into()], ..leases.clone() });
    // The heartbeat. A policy cannot match `apiserver-*` by name, but only API servers write as this user.
    add(&["update"], Need { users: vec!["system:apiserver".into()], namespaces: vec!["kube-system".into()], ..leases });
    needs
}
