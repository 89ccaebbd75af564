//! The audit policy: what the engine needs logged, alone or merged into a cluster's own policy.

mod document;
mod merge;
#[cfg(test)]
mod tests;

use document::Level;
pub use document::Policy;
pub use merge::merge;

use super::Resources;
use crate::{model::Role, source::watch::kinds};

pub const KUEUE_USER: &str = "system:serviceaccount:kueue-system:kueue-controller-manager";
/// The name of Kueue's leader lease, unless its configuration changes it.
const KUEUE_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";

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
            _ => &["", "/status"],
        };
        for subresource in subresources {
            let writes = ["create", "update", "patch", "delete", "deletecollection"];
            add(&writes, bodies(kind.group(), format!("{resource}{subresource}")));
        }
    }
    for group in ["", "events.k8s.io"] {
        add(&["create", "update", "patch"], Need { users: vec![kueue_user.into()], ..bodies(group, "events".into()) });
    }
    let leases = Need { level: Level::Metadata, ..bodies("coordination.k8s.io", "leases".into()) };
    // The heartbeat. A policy cannot match `apiserver-*` by name, but only API servers write as this user.
    let heartbeat =
        Need { users: vec!["system:apiserver".into()], namespaces: vec!["kube-system".into()], ..leases.clone() };
    add(&["update"], heartbeat);
    add(&["update"], Need { names: vec![KUEUE_LEASE.into()], ..leases });
    needs
}
