//! Kinds of Kubernetes object, whether a record names them by kind or by resource.

use std::{cell::RefCell, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Sym, built_in_owner_kinds};

pub const KUEUE_GROUP: &str = "kueue.x-k8s.io";
const LEASE_GROUP: &str = "coordination.k8s.io";

/// What a kind means to the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Workload,
    Pod,
    ClusterQueue,
    LocalQueue,
    Flavor,
    AdmissionCheck,
    Cohort,
    Namespace,
    Lease,
    /// Anything else, which may turn out to own a Workload or a pod.
    Owner,
}

/// Kueue's own kinds that the engine reads.
pub const KUEUE_KINDS: [(&str, Role); 6] = [
    ("Workload", Role::Workload),
    ("ClusterQueue", Role::ClusterQueue),
    ("LocalQueue", Role::LocalQueue),
    ("ResourceFlavor", Role::Flavor),
    ("AdmissionCheck", Role::AdmissionCheck),
    ("Cohort", Role::Cohort),
];

/// An API group and kind. Two are equal if group and resource are, so a kind known only by its resource still matches.
#[derive(Clone)]
pub struct Kind(Arc<Names>);

struct Names {
    group: Sym,
    name: Sym,
    resource: Sym,
    role: Role,
    key: u64,
}

thread_local! {
    static RECENT: RefCell<[Option<Kind>; 256]> = const { RefCell::new([const { None }; 256]) };
}

impl Kind {
    /// From a group and a kind such as `RayCluster`.
    pub fn new(group: &str, name: &str) -> Self {
        Self::cached(group, name, 0, |kind| kind.name() == name, || Self::build(group, name, &plural(name)))
    }

    /// From a group and a resource such as `rayclusters`. An unknown resource stands in for its own kind's name.
    pub fn from_resource(group: &str, resource: &str) -> Self {
        Self::cached(
            group,
            resource,
            1,
            |kind| kind.resource() == resource,
            || {
                let kueue = KUEUE_KINDS.iter().map(|(name, _)| (KUEUE_GROUP, *name));
                let owners = built_in_owner_kinds().iter().map(|row| (row.group.as_str(), row.kind.as_str()));
                let others = [("", "Namespace"), (LEASE_GROUP, "Lease")];
                let known = kueue.chain(owners).chain(others).find(|(g, name)| *g == group && plural(name) == resource);
                Self::build(group, known.map_or(resource, |(_, name)| name), resource)
            },
        )
    }

    /// From an `apiVersion` such as `batch/v1` and a kind.
    pub fn from_api_version(api_version: &str, name: &str) -> Self {
        Self::new(api_version.rsplit_once('/').map_or("", |(group, _)| group), name)
    }

    pub fn workload() -> Self {
        thread_local!(static WORKLOAD: Kind = Kind::new(KUEUE_GROUP, "Workload"));
        WORKLOAD.with(Self::clone)
    }

    pub fn pod() -> Self {
        thread_local!(static POD: Kind = Kind::new("", "Pod"));
        POD.with(Self::clone)
    }

    pub fn namespace() -> Self {
        Self::new("", "Namespace")
    }

    pub fn lease() -> Self {
        Self::new(LEASE_GROUP, "Lease")
    }

    fn cached(group: &str, text: &str, seed: u64, is: impl Fn(&Self) -> bool, build: impl Fn() -> Self) -> Self {
        let slot = xxh3_64_with_seed(text.as_bytes(), seed + 2 * group.len() as u64) as usize % 256;
        RECENT.with_borrow_mut(|recent| match &recent[slot] {
            Some(kind) if kind.group() == group && is(kind) => kind.clone(),
            _ => recent[slot].insert(build()).clone(),
        })
    }

    fn build(group: &str, name: &str, resource: &str) -> Self {
        let role = match group {
            "" if resource == "pods" => Role::Pod,
            "" if resource == "namespaces" => Role::Namespace,
            LEASE_GROUP if resource == "leases" => Role::Lease,
            KUEUE_GROUP => KUEUE_KINDS.iter().find(|(kind, _)| *kind == name).map_or(Role::Owner, |(_, role)| *role),
            _ => Role::Owner,
        };
        let key = xxh3_64_with_seed(resource.as_bytes(), xxh3_64(group.as_bytes()));
        Self(Arc::new(Names { group: group.into(), name: name.into(), resource: resource.into(), role, key }))
    }

    pub fn group(&self) -> &Sym {
        &self.0.group
    }

    pub fn name(&self) -> &Sym {
        &self.0.name
    }

    pub fn resource(&self) -> &Sym {
        &self.0.resource
    }

    pub fn role(&self) -> Role {
        self.0.role
    }

    /// A hash of group and resource that is the same in every process and release.
    pub fn key(&self) -> u64 {
        self.0.key
    }

    pub fn is(&self, group: &str, name: &str) -> bool {
        self.name() == name && self.group() == group
    }

    /// The name that kubectl cannot mistake: `workloads.kueue.x-k8s.io`, `pods`.
    pub fn qualified(&self) -> String {
        match self.group().as_str() {
            "" => self.resource().to_string(),
            group => format!("{}.{group}", self.resource()),
        }
    }
}

/// The resource that Kubernetes' code generators derive from a kind.
pub fn plural(kind: &str) -> String {
    let lower = kind.to_ascii_lowercase();
    match lower.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| lower.ends_with(end)) => lower + "es",
        _ => lower + "s",
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Kind {}

impl Default for Kind {
    fn default() -> Self {
        Self::pod()
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.name(), self.group())
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.group(), self.name()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (group, name) = <(Sym, Sym)>::deserialize(deserializer)?;
        let is_resource = !name.starts_with(|c: char| c.is_ascii_uppercase());
        Ok(if is_resource { Self::from_resource(&group, &name) } else { Self::new(&group, &name) })
    }
}
