//! The tracked jobs, which format 1 called units, with the claims about them and their histories.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{NewRows, OldRows, findings::Moment, has_bit, objects::Nodes, tag, time};
use crate::{
    engine::{
        cluster::{
            self, JobHistory, JobId, NameId, ObjectId, PodSetPods, TrackedJob,
            quota::{Amounts, add},
        },
        findings::{FindingId, HistoryEntry, JobClaims, JobShare, Landmark, TimedClaim},
        rules::{Evidence, idle_pods},
    },
    model::{Role, Sym, Time},
    stored::v1,
};

#[derive(Deserialize)]
struct Unit {
    anchor: u64,
    shape: Shape,
    saw: u16,
    members: u32,
    workloads: Vec<u64>,
    tallies: Vec<Tally>,
    changed: v1::Time,
    newest_pod: v1::Time,
    wake: Option<v1::Time>,
    watches: Vec<Watch>,
    moments: Vec<Moment>,
    rare: Option<UnitRare>,
}

/// The positions of the flags in `Unit::saw`.
mod saw {
    pub const WORKLOAD: u8 = 0;
    pub const POD: u8 = 1;
    pub const CRASH: u8 = 2;
    pub const GATED_DEATH: u8 = 3;
    pub const START: u8 = 4;
    pub const OWNER_NAMED: u8 = 5;
    pub const BIRTH: u8 = 6;
}

#[derive(Clone, Copy, Deserialize)]
enum Shape {
    Job,
    Pod,
    Group,
    Loose,
    Ownerless,
}

#[derive(Deserialize)]
struct Tally {
    pod_set: Sym,
    ran: bool,
}

#[derive(Deserialize)]
struct UnitRare {
    merged_into: Option<u64>,
    hint: Option<u64>,
    ungated: v1::Time,
    grace: v1::Time,
    group_size: u32,
    failed: Option<v1::Time>,
    ran_out: Option<v1::Time>,
    asked: Option<v1::Time>,
    counted_for: Option<u64>,
}

impl Unit {
    /// A field that few units had. The others stored none of them.
    fn rare<T: Default>(&self, field: impl FnOnce(&UnitRare) -> T) -> T {
        self.rare.as_ref().map(field).unwrap_or_default()
    }

    fn history(&self) -> JobHistory {
        let saw = |flag| has_bit(self.saw, flag);
        JobHistory {
            had_workload: saw(saw::WORKLOAD),
            had_pod: saw(saw::POD),
            creation_witnessed: saw(saw::BIRTH),
            pod_started: saw(saw::START),
            pod_crashed: saw(saw::CRASH),
            pod_died_gated: saw(saw::GATED_DEATH),
            job_died_suspended: false,
            newest_pod: self.newest_pod.into(),
            last_ungate: self.rare(|rare| Time::from(rare.ungated)),
            grace_ends: self.rare(|rare| Time::from(rare.grace)),
            pod_failed: time(self.rare(|rare| rare.failed)),
            container_restarted: None,
            ended_by_kueue: time(self.rare(|rare| rare.ran_out)),
        }
    }

    /// `dependencies` has objects, and the name of the Workload that its pods say is theirs.
    fn job(&self, dependencies: &[u64], nodes: &Nodes) -> TrackedJob {
        let (hint, merged_into) = self.rare(|rare| (rare.hint, rare.merged_into));
        let objects = dependencies.iter().filter(|id| Some(**id) != hint && nodes.contains_key(*id));
        let pod_set =
            |tally: &Tally| PodSetPods { name: tally.pod_set.clone(), ran: tally.ran, ..PodSetPods::default() };
        TrackedJob {
            workload_owner: ObjectId::from_number(self.anchor),
            shape: match self.shape {
                Shape::Job => cluster::Shape::Owner,
                Shape::Pod => cluster::Shape::Pod,
                Shape::Group => cluster::Shape::Group,
                Shape::Loose => cluster::Shape::Unattached,
                Shape::Ownerless => cluster::Shape::Ownerless,
            },
            members: self.members,
            workloads: self.workloads.iter().copied().map(ObjectId::from_number).collect(),
            pod_sets: self.tallies.iter().map(pod_set).collect(),
            changed: self.changed.into(),
            history: self.history(),
            devices: Default::default(),
            last_hindrance: None,
            group_size: self.rare(|rare| rare.group_size),
            owner_named: has_bit(self.saw, saw::OWNER_NAMED),
            merged_into: merged_into.map(JobId::from_number),
            named_workload: hint.filter(|_| merged_into.is_none()).map(NameId::from_number),
            depends_on: objects.copied().map(ObjectId::from_number).collect(),
        }
    }
}

#[derive(Deserialize)]
struct Watch {
    kind: v1::FindingKind,
    cause: v1::Cause,
    variant: u64,
    since: v1::Time,
    verified: bool,
    part: Option<Part>,
}

impl Watch {
    /// Its variant is then a hash of the idle PodSet's name.
    fn is_for_idle_pods(&self) -> bool {
        crate::model::Cause::from(self.cause) == crate::model::Cause::PodsNotRunning
    }
}

impl From<Watch> for TimedClaim {
    fn from(old: Watch) -> Self {
        Self {
            kind: old.kind.into(),
            cause: old.cause.into(),
            variant: if old.is_for_idle_pods() { 0 } else { old.variant },
            since: old.since.into(),
            verified: old.verified,
            share: old.part.map(|part| Box::new(part.into())),
        }
    }
}

#[derive(Deserialize)]
struct Part {
    case: u64,
    cause: v1::Cause,
    queue: Sym,
    held: Vec<v1::Amount>,
    witnessed: bool,
    confirmed: bool,
}

impl From<Part> for JobShare {
    fn from(old: Part) -> Self {
        Self {
            finding: FindingId::from_number(old.case),
            cause: old.cause.into(),
            queue: old.queue,
            held: v1::each(old.held),
            witnessed: old.witnessed,
            confirmed: old.confirmed,
        }
    }
}

/// Format 1 knew a Workload's creation and deletion by their words.
fn history_entry(moment: Moment) -> HistoryEntry {
    let evidence = Evidence::from(moment);
    let landmark = match () {
        () if evidence.kind.role() != Role::Workload => None,
        () if evidence.what.starts_with("created") => Some(Landmark::Creation),
        () if evidence.what.starts_with("delet") => Some(Landmark::Deletion),
        () => None,
    };
    HistoryEntry { evidence, landmark, unnamed_version: 0 }
}

/// Gives what the witnessed shares of each finding hold, for the findings that have any.
pub(super) fn migrate(old: &OldRows<'_>, nodes: &Nodes, new: &mut NewRows) -> anyhow::Result<BTreeMap<u64, Amounts>> {
    let mut witnessed = BTreeMap::<u64, Amounts>::new();
    let mut dependencies = BTreeMap::<u64, Vec<u64>>::new();
    for (node, unit) in old.set::<(u64, u64)>(tag::DEPENDENTS)? {
        dependencies.entry(unit).or_default().push(node);
    }
    for (number, unit) in old.rows::<u64, Unit>(tag::UNITS)? {
        let id = JobId::from_number(number);
        new.put("jobs", id, unit.job(&dependencies.remove(&number).unwrap_or_default(), nodes));
        if let Some(owner) = unit.rare(|rare| rare.counted_for) {
            new.put("eviction-pod-jobs", id, ObjectId::from_number(owner));
        }
        let (deadline, read_asked) = (time(unit.wake), time(unit.rare(|rare| rare.asked)));
        if let Some(watch) = unit.watches.iter().find(|watch| watch.is_for_idle_pods()) {
            let mut names = unit.workloads.iter().filter_map(|id| nodes.get(id)).flat_map(|node| node.pod_set_names());
            if let Some(name) = names.find(|name| cluster::Key::default().text(name).get() == watch.variant) {
                new.put("idle-clocks", id, vec![idle_pods::Clock::idle_since(name, watch.since.into())]);
            }
        }
        for part in unit.watches.iter().filter_map(|watch| watch.part.as_ref()).filter(|part| part.witnessed) {
            let held: Amounts = v1::each(part.held.clone());
            add(witnessed.entry(part.case).or_default(), &held, 1);
        }
        if !unit.watches.is_empty() {
            new.put("claims", id, JobClaims { claims: v1::each(unit.watches), deadline, read_asked });
        }
        if !unit.moments.is_empty() {
            new.put("job-histories", id, unit.moments.into_iter().map(history_entry).collect::<Vec<_>>());
        }
    }
    Ok(witnessed)
}
