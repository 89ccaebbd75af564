//! The kinds that are read from a cluster. The watch, the role, the snapshot and the audit policy all start from here.

use crate::model::{Detail, KUEUE_GROUP, KUEUE_KINDS, Kind, Lease, Observation, OwnerTable, PodBody, Role, What};

/// The kinds that the engine reads, each with its resource, in the order in which to list them.
///
/// The order matters where kinds are listed one after another. Workloads come last, so that a job that is deleted
/// between two lists cannot look like a Workload that lost its owner.
pub fn wanted(owners: &OwnerTable) -> Vec<(Kind, String)> {
    let regular = |kind: Kind| (kind.clone(), kind.resource().to_string());
    let mut kinds = vec![regular(events()), regular(Kind::namespace()), regular(Kind::lease())];
    let rows = owners.rows().iter().map(|row| (row.as_kind(), row.resource()));
    kinds.extend(rows.filter(|(kind, _)| kind.role() == Role::Owner));
    kinds.push(regular(Kind::pod()));
    kinds.extend(KUEUE_KINDS.iter().rev().map(|(name, _)| regular(Kind::new(KUEUE_GROUP, name))));
    kinds
}

/// The one object of this kind that is read, if the others are none of our business.
pub fn only_name(kind: &Kind) -> Option<&'static str> {
    (kind.role() == Role::Lease).then_some(Lease::DEFAULT_NAME)
}

/// Events are stored once, and the core API shows those of `events.k8s.io` too.
pub fn events() -> Kind {
    Kind::new("", "Event")
}

/// Whether the resource holds credentials or configuration. It is never read or logged, whatever it owns.
pub fn is_sensitive(group: &str, resource: &str) -> bool {
    match group {
        "" => ["secrets", "configmaps", "serviceaccounts"].contains(&resource),
        _ => ["authentication.k8s.io", "oauth.openshift.io"].contains(&group),
    }
}

/// Whether the text can be an API group, a kind or a resource, and so is safe in a path, a policy or a command.
pub fn is_api_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || c == '.' || c == '-')
}

/// The wanted kinds, and those that turn out to control a Workload or one of Kueue's pods.
pub struct KnownKinds {
    kinds: Vec<Kind>,
    limit: usize,
}

impl KnownKinds {
    pub fn new(owners: &OwnerTable) -> Self {
        let kinds: Vec<_> = wanted(owners).into_iter().map(|(kind, _)| kind).collect();
        // Anyone who can create a pod can name a kind in it.
        Self { limit: kinds.len() + 64, kinds }
    }

    /// New kinds are added at the end.
    pub fn all(&self) -> &[Kind] {
        &self.kinds
    }

    /// Whether the observations name a new one.
    pub fn learn(&mut self, observations: &[Observation]) -> bool {
        let before = self.kinds.len();
        for kind in observations.iter().filter_map(controller) {
            if self.kinds.len() < self.limit && !self.kinds.contains(kind) {
                self.kinds.push(kind.clone());
            }
        }
        self.kinds.len() > before
    }
}

fn controller(observation: &Observation) -> Option<&Kind> {
    let What::Change(change) = &observation.what else { return None };
    let body = change.body.as_ref()?;
    match &body.detail {
        Detail::Workload(_) | Detail::Pod(PodBody { managed: true, .. }) => {
            body.meta.as_ref()?.owners.iter().find(|link| link.controller).map(|link| &link.kind)
        }
        _ => None,
    }
}
