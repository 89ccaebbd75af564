//! The remembered objects, which format 1 called nodes.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use super::{
    NewRows, OldRows, has_bit,
    rules::{Loss, Pace},
    split, tag, time,
};
use crate::{
    engine::cluster::{
        self, Background, Deletion, Finish, JobId, NameId, Object, ObjectId, OwnerEvidence, PodState, Sighting,
        TrackedOwner, TrackedPod, TrackedWorkload,
    },
    model::{OwnerBody, Sym, Time},
    stored::v1,
};

pub(super) type Nodes = BTreeMap<u64, Node>;

#[derive(Deserialize)]
pub(super) struct Node {
    kind: v1::Kind,
    namespace: Sym,
    name: Sym,
    uid: Option<v1::Id>,
    version: u64,
    parent: Option<u64>,
    created: Option<v1::Time>,
    pub seen: v1::Time,
    end: Option<End>,
    refs: u32,
    is: u16,
    facts: Facts,
}

/// The positions of the flags in `Node::is`.
mod is {
    pub const SEEN: u8 = 0;
    pub const KNOWN: u8 = 1;
    pub const STALE: u8 = 2;
    pub const OWNING: u8 = 3;
    pub const QUEUED: u8 = 4;
    pub const IMAGINED: u8 = 5;
    pub const AUDITED: u8 = 6;
}

impl Node {
    pub fn pod_set_names(&self) -> Vec<&Sym> {
        match &self.facts {
            Facts::Workload(facts) => facts.pod_sets.iter().map(|pod_set| &pod_set.name).collect(),
            _ => vec![],
        }
    }

    pub fn loss(&self) -> Option<&Loss> {
        match &self.facts {
            Facts::Workload(facts) => facts.rare.as_ref()?.loss.as_ref(),
            Facts::None | Facts::Pod(_) | Facts::Owner(_) => None,
        }
    }

    /// The pace of its writes, unless it is gone.
    pub fn pace(&self) -> Option<&Pace> {
        let pace = match &self.facts {
            Facts::Workload(facts) => &facts.pace,
            Facts::Owner(facts) => &facts.pace,
            Facts::None | Facts::Pod(_) => return None,
        };
        self.end.as_ref().is_none_or(|end| end.gone.is_none()).then_some(pace)
    }

    fn sighting(&self) -> Sighting {
        let is = |flag| has_bit(self.is, flag);
        match () {
            () if is(is::IMAGINED) => Sighting::PodGroup,
            () if is(is::KNOWN) && is(is::STALE) => Sighting::Outdated,
            () if is(is::KNOWN) => Sighting::Current,
            () if is(is::SEEN) => Sighting::Named,
            () => Sighting::Referred,
        }
    }
}

impl From<Node> for Object {
    fn from(old: Node) -> Self {
        let creator = if let Facts::Workload(facts) = &old.facts { facts.creator.clone() } else { Sym::default() };
        let mut object = Self {
            sighting: old.sighting(),
            background: Arc::new(Background {
                kind: old.kind.into(),
                namespace: old.namespace,
                team: Sym::default(),
                creator,
            }),
            name: old.name,
            uid: old.uid.map(Into::into),
            version: old.version,
            controller: old.parent.map(ObjectId::from_number),
            created: time(old.created),
            seen: old.seen.into(),
            deletion: old.end.map(|end| Box::new(end.into())),
            references: old.refs,
            has_workload: has_bit(old.is, is::OWNING),
            queued: has_bit(old.is, is::QUEUED),
            creation_audited: has_bit(old.is, is::AUDITED),
            facts: match old.facts {
                Facts::None => cluster::Facts::None,
                Facts::Pod(facts) => cluster::Facts::Pod(Box::new(facts.into())),
                Facts::Owner(facts) => cluster::Facts::Owner(Box::new(facts.into())),
                Facts::Workload(facts) => cluster::Facts::Workload(Box::new((*facts).into())),
            },
        };
        let state = PodState::of(&object, object.seen);
        if let cluster::Facts::Pod(pod) = &mut object.facts
            && pod.job.is_some()
        {
            pod.state = state;
        }
        object
    }
}

#[derive(Deserialize)]
struct End {
    requested: v1::Time,
    by: Option<v1::Actor>,
    gone: Option<v1::Time>,
    certain: bool,
    inferred: bool,
}

impl From<End> for Deletion {
    fn from(End { requested, by, gone, certain, inferred }: End) -> Self {
        Self {
            requested: requested.into(),
            by: by.map(Into::into),
            gone: time(gone),
            certain,
            inferred,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
enum Facts {
    None,
    Pod(PodFacts),
    Owner(OwnerFacts),
    Workload(Box<WorkloadFacts>),
}

#[derive(Deserialize)]
struct PodFacts {
    unit: Option<u64>,
    pod_set: Sym,
    phase: v1::Phase,
    gates: v1::Gates,
    managed: bool,
    redis_cleanup: bool,
}

impl From<PodFacts> for TrackedPod {
    fn from(old: PodFacts) -> Self {
        Self {
            job: old.unit.map(JobId::from_number),
            // This follows from the whole object, and is set with it.
            state: PodState::default(),
            pod_set: old.pod_set,
            phase: old.phase.into(),
            gates: old.gates.into(),
            managed: old.managed,
            redis_cleanup: old.redis_cleanup,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct OwnerFacts {
    has: u16,
    /// The low bits only. An owner past generation 65,535 therefore seems edited once, which can only excuse churn.
    generation: u16,
    read: bool,
    /// In seconds.
    stirred: u32,
    pace: Pace,
    member: Option<u64>,
    past: Option<OwnerPast>,
}

/// The positions of the flags in `OwnerFacts::has`.
mod has {
    pub const ENDED: u8 = 0;
    pub const ATTEMPT_ENDED: u8 = 1;
    pub const SUSPENDED: u8 = 2;
    pub const PAUSED: u8 = 3;
    pub const FAILED_PODS: u8 = 4;
    pub const MULTIKUEUE: u8 = 5;
    pub const ELASTIC: u8 = 6;
    pub const ROLLING: u8 = 7;
    pub const SCALES_TO_ZERO: u8 = 8;
}

#[derive(Default, Deserialize)]
struct OwnerPast {
    replicas: Option<u32>,
    queue: Sym,
    edited: Option<v1::Time>,
    spec_edited: Option<v1::Time>,
    resting: Option<v1::Time>,
}

impl From<OwnerFacts> for TrackedOwner {
    fn from(old: OwnerFacts) -> Self {
        let (flags, past) = (old.has, old.past.unwrap_or_default());
        let has = |flag| has_bit(flags, flag);
        Self {
            body: OwnerBody {
                ended: has(has::ENDED),
                attempt_ended: has(has::ATTEMPT_ENDED),
                suspended: has(has::SUSPENDED),
                state: Sym::default(),
                replicas: past.replicas,
                has_failed_pods: has(has::FAILED_PODS),
                multikueue: has(has::MULTIKUEUE),
                elastic: has(has::ELASTIC),
                rolling: has(has::ROLLING),
                scales_to_zero: has(has::SCALES_TO_ZERO),
                facts: None,
            }
            .into(),
            generation: old.read.then_some(old.generation.into()),
            paused: has(has::PAUSED),
            replicas: past.replicas,
            queue: past.queue,
            edited: time(past.edited),
            spec_edited: time(past.spec_edited),
            rest_changed: time(past.resting),
            listed_change: Time::from_micros(i64::from(old.stirred) * 1_000_000),
            suspended_in: old.member.map(JobId::from_number),
        }
    }
}

#[derive(Deserialize)]
struct WorkloadFacts {
    unit: Option<u64>,
    local_queue: Sym,
    cluster_queue: Sym,
    pod_sets: Vec<v1::PodSet>,
    reserved: Option<v1::Time>,
    admitted: Option<v1::Time>,
    wait: v1::Wait,
    marks: u16,
    pace: Pace,
    finalizers: Sym,
    creator: Sym,
    rare: Option<WorkloadRare>,
}

/// The positions of the flags in `WorkloadFacts::marks`.
mod mark {
    pub const INACTIVE: u8 = 0;
    pub const FINISHED: u8 = 1;
    pub const RAN_OUT: u8 = 2;
    pub const READY: u8 = 3;
    pub const ELASTIC: u8 = 4;
    pub const PARENT: u8 = 5;
    pub const VARIANT: u8 = 6;
    pub const REMOTE: u8 = 7;
    pub const COPY: u8 = 8;
    pub const LINKED: u8 = 9;
    pub const ORPHANED: u8 = 10;
    pub const EVER_ADMITTED: u8 = 11;
    pub const READ: u8 = 12;
    pub const ORPHANING_TOLD: u8 = 13;
    pub const FOREIGN: u8 = 14;
    pub const NAMED: u8 = 15;
}

#[derive(Deserialize)]
struct WorkloadRare {
    evicted: Option<(v1::Time, Sym)>,
    pending_check: Sym,
    holders: Vec<u64>,
    vanished_holder: (Sym, v1::Time),
    loss: Option<Loss>,
}

impl From<WorkloadFacts> for TrackedWorkload {
    fn from(old: WorkloadFacts) -> Self {
        let (marks, rare) = (old.marks, old.rare.as_ref());
        let marked = |flag| has_bit(marks, flag);
        let finish = if marked(mark::RAN_OUT) { Finish::OwnerEnded } else { Finish::Other };
        let vanished = rare.map(|rare| &rare.vanished_holder).filter(|(pod, _)| !pod.is_empty());
        Self {
            cleared_eviction: None,
            job: old.unit.map(JobId::from_number),
            link: match () {
                () if marked(mark::LINKED) => OwnerEvidence::Reference,
                () if marked(mark::NAMED) => OwnerEvidence::OperatorName,
                () => OwnerEvidence::Guess,
            },
            orphaned: marked(mark::ORPHANED),
            orphaning_noted: marked(mark::ORPHANING_TOLD),
            read: marked(mark::READ),
            local_queue: old.local_queue,
            cluster_queue: old.cluster_queue,
            pod_sets: v1::each(old.pod_sets),
            reserved: time(old.reserved),
            admitted: time(old.admitted),
            ever_reserved: marked(mark::EVER_ADMITTED),
            evicted: rare.and_then(|rare| rare.evicted.clone()).map(|(since, reason)| Box::new((since.into(), reason))),
            finished: marked(mark::FINISHED).then_some(finish),
            inactive: marked(mark::INACTIVE),
            deactivated_by_kueue: false,
            pods_ready: marked(mark::READY),
            wait: old.wait.into(),
            queueing: Default::default(),
            pending_check: rare.map(|rare| rare.pending_check.clone()).unwrap_or_default(),
            elastic: marked(mark::ELASTIC),
            variant_parent: marked(mark::PARENT),
            variant: marked(mark::VARIANT),
            remote: marked(mark::REMOTE),
            multikueue_copy: marked(mark::COPY),
            finalizers: Arc::new(split(&old.finalizers, " ")),
            foreign_creator: marked(mark::FOREIGN),
            owning_pods: rare.iter().flat_map(|rare| &rare.holders).copied().map(ObjectId::from_number).collect(),
            vanished_pod: vanished.map(|(pod, seen)| Box::new((pod.clone(), (*seen).into()))),
        }
    }
}

pub(super) fn migrate(old: &OldRows<'_>, nodes: Nodes, new: &mut NewRows) -> anyhow::Result<()> {
    for (id, node) in nodes {
        new.put("objects", ObjectId::from_number(id), Object::from(node));
    }
    for (name, holder) in old.rows::<u64, u64>(tag::HOLDERS)? {
        new.put("name-bearers", NameId::from_number(name), ObjectId::from_number(holder));
    }
    Ok(())
}
