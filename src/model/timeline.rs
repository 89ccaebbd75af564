//! One owner's history, as `explain`, `/api/v1/timeline` and the page show it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{ActorClass, Answer, Finding, Id, Owner, Sym, Time, WriteTrace, attribution::attribute};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeline {
    pub version: u32,
    pub cluster: Sym,
    pub namespace: Sym,
    pub owner: Owner,
    /// The cluster's clock, where open lanes end.
    pub until: Option<Time>,
    pub entries: Vec<Entry>,
    pub findings: Vec<Finding>,
    /// What `why` says about the owner.
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub time: Time,
    /// Tells the incarnations of one name apart.
    pub lane: u32,
    pub role: LaneRole,
    pub kind: Sym,
    pub name: Sym,
    /// Fixed words and Kubernetes names, never a cluster's free text.
    pub what: Sym,
    /// The object's state from here on, if this entry tells.
    pub state: Option<LaneState>,
    pub weight: Weight,
    pub actor: Option<Sym>,
    pub actor_class: ActorClass,
    #[serde(rename = "auditID")]
    pub audit_id: Option<Id>,
    /// `None` if no source saw the write happen, and for an Event or a refusal.
    #[serde(skip)]
    pub write: Option<WriteTrace>,
}

impl Entry {
    /// The `what` of every creation. Stored timelines and the API have only this to mark one by.
    pub const CREATED: &str = "created";
    /// The name of the ClusterQueue follows.
    pub const ADMITTED_TO: &str = "admitted to ";

    pub fn is_creation(&self) -> bool {
        self.what == Self::CREATED
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LaneRole {
    #[default]
    Owner,
    /// An object between the owner and its pods, such as a JobSet's Job.
    Child,
    Workload,
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LaneState {
    /// It exists, and its body was not seen.
    Unknown,
    Pending,
    Gated,
    Suspended,
    Reserved,
    Admitted,
    Running,
    Evicted,
    Finished,
    Failed,
    Deleting,
    Gone,
}

/// How much an entry matters to the story, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weight {
    /// A write that changed nothing that the rules read.
    #[default]
    Routine,
    /// A Kubernetes Event.
    Event,
    /// A change of state.
    Change,
}

/// An entry with the owner that it belongs to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TimelineRecord {
    pub namespace: Sym,
    pub owner: Owner,
    pub entry: Entry,
}

/// Names an owner as a user does. It matches every owner that has had the name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerName {
    pub namespace: Sym,
    /// In lower case.
    pub kind: Sym,
    pub name: Sym,
}

impl OwnerName {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), kind: kind.to_ascii_lowercase().into(), name: name.into() }
    }

    pub fn matches(&self, namespace: &str, owner: &Owner) -> bool {
        self.name == owner.name && self.namespace == namespace && self.kind.eq_ignore_ascii_case(&owner.kind)
    }
}

impl Timeline {
    /// The timeline of an owner of which no record is left.
    pub fn empty(answer: &Answer) -> Self {
        let Answer { cluster, namespace, owner, at, findings, .. } = answer.clone();
        Self { version: super::REPORT_VERSION, cluster, namespace, owner, until: Some(at), findings, ..Self::default() }
    }

    /// Builds the timeline of `name` from its records, in any order, and the cluster's findings.
    /// A change that both a watch and the audit log showed becomes one entry, with its actor.
    pub fn assemble(
        cluster: &Sym,
        name: &OwnerName,
        mut records: Vec<TimelineRecord>,
        findings: &[Finding],
        until: Option<Time>,
    ) -> Option<Self> {
        records.retain(|record| name.matches(&record.namespace, &record.owner));
        records.sort_by_key(|record| record.entry.time);
        let findings: Vec<_> = findings
            .iter()
            .filter(|found| found.cluster == *cluster)
            .filter(|found| name.matches(found.namespace.as_deref().unwrap_or_default(), &found.owner))
            .cloned()
            .collect();
        let owner = records.last().map(|record| &record.owner).or(findings.first().map(|found| &found.owner))?.clone();
        let entries = attribute(separate_lanes(records.into_iter().map(|record| record.entry).collect()));
        let (cluster, namespace) = (cluster.clone(), name.namespace.clone());
        Some(Self { version: super::REPORT_VERSION, cluster, namespace, owner, until, entries, findings, answer: None })
    }
}

/// Gives each incarnation a lane of its own. The engine uses a lane's number again once it has forgotten the object.
fn separate_lanes(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut highest = entries.iter().map(|entry| entry.lane).max().unwrap_or(0);
    let mut incarnations: HashMap<u32, (u32, Sym, bool)> = HashMap::new();
    for entry in &mut entries {
        let (lane, name, is_gone) = incarnations.entry(entry.lane).or_insert((entry.lane, entry.name.clone(), false));
        let is_back = *is_gone && entry.state.is_some_and(|state| state != LaneState::Gone);
        if is_back || *name != entry.name {
            highest = highest.wrapping_add(1);
            (*lane, *name, *is_gone) = (highest, entry.name.clone(), false);
        }
        *is_gone |= entry.state == Some(LaneState::Gone);
        entry.lane = *lane;
    }
    entries
}
