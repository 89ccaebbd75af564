//! What the engine remembers of one incarnation of an object. There are three for each live job, so they stay small.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    rules::{recreated::Loss, writes::Pace},
    state::{NodeId, UnitId},
    unit::Class,
};
use crate::model::{Actor, Gates, Id, Kind, ObjectRef, Owner, Phase, PodSet, Role, Sym, Time, Wait};

// The allocator's next size is a quarter more.
const _: () = assert!(size_of::<Node>() <= 128);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub kind: Kind,
    pub namespace: Sym,
    pub name: Sym,
    pub uid: Option<Id>,
    pub version: u64,
    /// Its controller, remembered after the reference is stripped.
    pub parent: Option<NodeId>,
    pub created: Option<Time>,
    /// When it was last written or listed; `Time::MIN` if only a list has ever referred to it.
    pub seen: Time,
    pub end: Option<Box<End>>,
    /// The children and units that point to it.
    pub refs: u32,
    pub is: Is,
    pub facts: Facts,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Is: u16 {
        /// A record was about it, and did not merely refer to it.
        const SEEN = 1;
        /// Its whole body was seen.
        const KNOWN = 1 << 1;
        /// It was written since, with no body logged.
        const STALE = 1 << 2;
        /// It has, or has had, a Workload of its own.
        const OWNING = 1 << 3;
        /// It has Kueue's queue label.
        const QUEUED = 1 << 4;
        /// It stands for a plain pod group, which has no object.
        const IMAGINED = 1 << 5;
        /// Its creation was in the audit log.
        const AUDITED = 1 << 6;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub requested: Time,
    pub by: Option<Actor>,
    pub gone: Option<Time>,
    /// False after a delete with no body, which may have been a dry run.
    pub certain: bool,
    /// It was missing from a list or its name was taken; no deletion was seen.
    pub inferred: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Facts {
    #[default]
    None,
    Pod(PodFacts),
    Owner(OwnerFacts),
    Workload(Box<WorkloadFacts>),
}

/// Where a pod or a suspended Job is counted.
#[derive(Clone, Copy, PartialEq)]
pub struct Membership {
    pub unit: UnitId,
    pub class: Class,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodFacts {
    pub unit: Option<UnitId>,
    pub class: Class,
    pub pod_set: Sym,
    pub phase: Phase,
    pub gates: Gates,
    pub managed: bool,
    pub redis_cleanup: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerFacts {
    pub has: Has,
    /// The low bits of its generation, which are enough to see it change, once `read`.
    pub generation: u16,
    pub read: bool,
    /// The latest time that a list has shown for it or for an object below it, in seconds.
    stirred: u32,
    pub pace: Pace,
    /// The unit in which it counts as a suspended Job.
    pub member: Option<UnitId>,
    pub past: Option<Box<OwnerPast>>,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Has: u16 {
        const ENDED = 1;
        const ATTEMPT_ENDED = 1 << 1;
        const SUSPENDED = 1 << 2;
        /// Suspended by someone known not to be Kueue.
        const PAUSED = 1 << 3;
        const FAILED_PODS = 1 << 4;
        const MULTIKUEUE = 1 << 5;
        const ELASTIC = 1 << 6;
        const ROLLING = 1 << 7;
        const SCALES_TO_ZERO = 1 << 8;
    }
}

/// What only some owners have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerPast {
    pub replicas: Option<u32>,
    /// Its queue label. Only kinds with replicas may change it after they start.
    pub queue: Sym,
    /// When someone other than Kueue last changed it at all, and its spec.
    pub edited: Option<Time>,
    pub spec_edited: Option<Time>,
    /// When it was last ended, between attempts, paused or at zero replicas.
    pub resting: Option<Time>,
}

/// A Workload's place and, if `Is::KNOWN`, its state.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadFacts {
    pub unit: Option<UnitId>,
    pub local_queue: Sym,
    pub cluster_queue: Sym,
    pub pod_sets: Arc<[PodSet]>,
    pub reserved: Option<Time>,
    pub admitted: Option<Time>,
    pub wait: Wait,
    pub marks: Marks,
    pub pace: Pace,
    /// Separated by spaces.
    pub finalizers: Sym,
    pub creator: Sym,
    pub rare: Option<Box<WorkloadRare>>,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Marks: u16 {
        const INACTIVE = 1;
        const FINISHED = 1 << 1;
        /// It finished because its owner succeeded or failed.
        const RAN_OUT = 1 << 2;
        const READY = 1 << 3;
        const ELASTIC = 1 << 4;
        /// A concurrent admission's parent mirrors its variant's admission, and is not charged.
        const PARENT = 1 << 5;
        const VARIANT = 1 << 6;
        /// Its pods run in another cluster.
        const REMOTE = 1 << 7;
        /// A MultiKueue manager put it here.
        const COPY = 1 << 8;
        /// An owner reference or the `job-uid` label has tied it to its owner.
        const LINKED = 1 << 9;
        const ORPHANED = 1 << 10;
        const EVER_ADMITTED = 1 << 11;
        /// Its conditions were read at least once.
        const READ = 1 << 12;
        const ORPHANING_TOLD = 1 << 13;
        /// Someone other than Kueue created it.
        const FOREIGN = 1 << 14;
        /// It has no reference, and is named as operators name their own: `<kind>-<name>`.
        const NAMED = 1 << 15;
    }
}

/// What only some Workloads have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadRare {
    /// When and why.
    pub evicted: Option<(Time, Sym)>,
    pub pending_check: Sym,
    /// The pods that own it, if only a few pods do.
    pub holders: Vec<NodeId>,
    /// A pod that was gone while it alone owned the Workload, and when that was seen.
    pub vanished_holder: (Sym, Time),
    pub loss: Option<Loss>,
}

impl Node {
    pub fn role(&self) -> Role {
        self.kind.role()
    }

    pub fn is_job(&self) -> bool {
        self.kind.is("batch", "Job")
    }

    pub fn gone(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.gone.is_some())
    }

    /// Being deleted, or gone.
    pub fn deleted(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.certain)
    }

    /// Its last body is its present state.
    pub fn fresh(&self) -> bool {
        self.is & (Is::KNOWN | Is::STALE) == Is::KNOWN
    }

    pub fn has(&self, what: Has) -> bool {
        self.owner().is_some_and(|facts| facts.has.intersects(what))
    }

    pub fn ended(&self) -> bool {
        self.has(Has::ENDED) || self.pod().is_some_and(|pod| matches!(pod.phase, Phase::Succeeded | Phase::Failed))
    }

    pub fn owner(&self) -> Option<&OwnerFacts> {
        match &self.facts {
            Facts::Owner(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn past(&self) -> Option<&OwnerPast> {
        self.owner()?.past.as_deref()
    }

    /// It has no need of a Workload just now.
    pub fn resting(&self) -> bool {
        self.has(Has::ENDED | Has::ATTEMPT_ENDED | Has::PAUSED)
            || self.past().is_some_and(|past| past.replicas == Some(0))
    }

    pub fn pod(&self) -> Option<&PodFacts> {
        match &self.facts {
            Facts::Pod(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&WorkloadFacts> {
        match &self.facts {
            Facts::Workload(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn reference(&self) -> ObjectRef {
        let (kind, namespace, name) = (self.kind.clone(), self.namespace.clone(), self.name.clone());
        ObjectRef { kind, namespace, name, uid: self.uid.clone() }
    }

    pub fn as_owner(&self) -> Owner {
        let (api_group, kind) = (self.kind.group().clone(), self.kind.name().clone());
        Owner { api_group, kind, name: self.name.clone(), uid: self.uid.clone() }
    }
}

/// Defines an accessor that gives a node's facts, starting them if it has none of that kind.
macro_rules! facts_mut {
    ($($name:ident: $variant:ident => $type:ty),+) => {
        impl Node {
            $(pub fn $name(&mut self) -> &mut $type {
                if !matches!(self.facts, Facts::$variant(_)) {
                    self.facts = Facts::$variant(Default::default());
                }
                match &mut self.facts {
                    Facts::$variant(facts) => facts,
                    _ => unreachable!("set just above"),
                }
            })+
        }
    };
}

facts_mut!(pod_mut: Pod => PodFacts, owner_mut: Owner => OwnerFacts, workload_mut: Workload => WorkloadFacts);

impl PodFacts {
    pub fn member(&self) -> Option<Membership> {
        self.unit.map(|unit| Membership { unit, class: self.class })
    }
}

impl OwnerFacts {
    pub fn stirred(&self) -> Time {
        Time::from_micros(i64::from(self.stirred) * 1_000_000)
    }

    pub fn stir(&mut self, at: Time) {
        self.stirred = self.stirred.max(u32::try_from(at.micros() / 1_000_000).unwrap_or(u32::MAX));
    }

    pub fn past_mut(&mut self) -> &mut OwnerPast {
        self.past.get_or_insert_default()
    }
}

impl WorkloadFacts {
    pub fn marked(&self, marks: Marks) -> bool {
        self.marks.intersects(marks)
    }

    pub fn evicted(&self) -> Option<&(Time, Sym)> {
        self.rare.as_ref()?.evicted.as_ref()
    }

    pub fn rare_mut(&mut self) -> &mut WorkloadRare {
        self.rare.get_or_insert_default()
    }

    /// Whether it holds quota, provided that it exists.
    pub fn holds(&self) -> bool {
        self.reserved.is_some() && !self.marked(Marks::FINISHED | Marks::INACTIVE | Marks::PARENT)
    }

    /// Whether it competes for quota, provided that it exists.
    pub fn waits(&self) -> bool {
        self.reserved.is_none()
            && self.wait != Wait::Held
            && !self.marked(Marks::FINISHED | Marks::INACTIVE | Marks::PARENT)
    }

    pub fn has_kueue_finalizer(&self) -> bool {
        self.finalizers.contains("kueue.x-k8s.io/resource-in-use")
    }
}
