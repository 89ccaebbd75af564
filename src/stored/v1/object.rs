//! What an observation in format 1 keeps of an object's body.

use serde::Deserialize;

use super::{Gates, Id, Kind, Time, each, same_variants};
use crate::model::{self, Sym};

#[derive(Clone, Debug, Deserialize)]
pub struct Body {
    pub meta: Option<Meta>,
    pub detail: Detail,
}

impl From<Body> for model::Body {
    fn from(old: Body) -> Self {
        Self { meta: old.meta.map(Into::into), detail: old.detail.into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Meta {
    pub version: Option<u64>,
    pub generation: u64,
    pub created: Option<Time>,
    pub deletion: Option<Time>,
    pub grace_seconds: u32,
    pub finalizers: Vec<Sym>,
    pub owners: Vec<OwnerLink>,
    pub queue: Sym,
    pub last_named: Option<Time>,
    pub digest: u64,
}

impl From<Meta> for model::Meta {
    fn from(old: Meta) -> Self {
        Self {
            version: old.version,
            generation: old.generation,
            created: old.created.map(Into::into),
            deletion: old.deletion.map(Into::into),
            grace_seconds: old.grace_seconds,
            finalizers: old.finalizers.into(),
            owners: each(old.owners),
            queue: old.queue,
            team: Sym::default(),
            last_named: old.last_named.map(Into::into),
            digest: old.digest,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct OwnerLink {
    pub kind: Kind,
    pub name: Sym,
    pub uid: Option<Id>,
    pub controller: bool,
}

impl From<OwnerLink> for model::OwnerLink {
    fn from(old: OwnerLink) -> Self {
        Self { kind: old.kind.into(), name: old.name, uid: old.uid.map(Into::into), controller: old.controller }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub enum Detail {
    Unchanged,
    PodStatusPatch(Option<Phase>),
    Workload(Box<WorkloadBody>),
    Pod(PodBody),
    Owner(OwnerBody),
    ClusterQueue(ClusterQueueBody),
    LocalQueue { cluster_queue: Sym, stopped: bool },
    Flavor { constrained: bool },
    AdmissionCheck { multikueue: bool },
    Cohort { parent: Sym },
}

impl From<Detail> for model::Detail {
    fn from(old: Detail) -> Self {
        match old {
            Detail::Unchanged => Self::Unchanged,
            Detail::PodStatusPatch(phase) => Self::PodStatusPatch(phase.map(Into::into), None),
            Detail::Workload(body) => Self::Workload(Box::new((*body).into())),
            Detail::Pod(body) => Self::Pod(body.into()),
            Detail::Owner(body) => Self::Owner(body.into()),
            Detail::ClusterQueue(body) => Self::ClusterQueue(Box::new(body.into())),
            Detail::LocalQueue { cluster_queue, stopped } => Self::LocalQueue { cluster_queue, stopped },
            Detail::Flavor { constrained } => Self::Flavor { constrained, facts: None },
            Detail::AdmissionCheck { multikueue } => Self::AdmissionCheck { multikueue },
            Detail::Cohort { parent } => Self::Cohort { parent, groups: None },
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Amount {
    pub flavor: Sym,
    pub resource: Sym,
    pub value: i64,
}

impl From<Amount> for model::Amount {
    fn from(old: Amount) -> Self {
        Self { flavor: old.flavor, resource: old.resource, value: old.value }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct WorkloadBody {
    pub local_queue: Sym,
    pub cluster_queue: Sym,
    pub inactive: bool,
    pub pod_sets: Vec<PodSet>,
    pub quota_reserved: Option<Condition>,
    pub admitted: Option<Condition>,
    pub evicted: Option<Condition>,
    pub finished: Option<Condition>,
    pub pods_ready: bool,
    pub wait: Wait,
    pub pending_checks: Vec<Sym>,
    pub job_uid: Option<Id>,
    pub named_owner: Option<OwnerLink>,
    pub group: bool,
    pub elastic: bool,
    pub variant_parent: bool,
    pub multikueue_copy: bool,
    pub dispatched: bool,
}

impl From<WorkloadBody> for model::WorkloadBody {
    fn from(old: WorkloadBody) -> Self {
        Self {
            local_queue: old.local_queue,
            cluster_queue: old.cluster_queue,
            inactive: old.inactive,
            pod_sets: each(old.pod_sets),
            quota_reserved: old.quota_reserved.map(Into::into),
            admitted: old.admitted.map(Into::into),
            evicted: old.evicted.map(Into::into),
            finished: old.finished.map(Into::into),
            pods_ready: old.pods_ready,
            wait: old.wait.into(),
            pending_checks: old.pending_checks,
            job_uid: old.job_uid.map(Into::into),
            named_owner: old.named_owner.map(Into::into),
            group: old.group,
            elastic: old.elastic,
            variant_parent: old.variant_parent,
            multikueue_copy: old.multikueue_copy,
            dispatched: old.dispatched,
            facts: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Condition {
    pub since: Option<Time>,
    pub reason: Sym,
}

impl From<Condition> for model::Condition {
    fn from(old: Condition) -> Self {
        Self { since: old.since.map(Into::into), reason: old.reason }
    }
}

same_variants! { Wait { Unexplained, Quota, PodsReady, Held, Other } }

#[derive(Clone, Debug, Deserialize)]
pub struct PodSet {
    pub name: Sym,
    pub count: u32,
    pub reclaimable: u32,
    pub assigned: Option<u32>,
    pub amounts: Vec<Amount>,
    pub constrained: bool,
}

impl From<PodSet> for model::PodSet {
    fn from(old: PodSet) -> Self {
        Self {
            name: old.name,
            count: old.count,
            reclaimable: old.reclaimable,
            assigned: old.assigned,
            amounts: each(old.amounts),
            constrained: old.constrained,
            needs: None,
        }
    }
}

same_variants! { Phase { Pending, Running, Succeeded, Failed } }

#[derive(Clone, Debug, Deserialize)]
pub struct PodBody {
    pub phase: Phase,
    pub gates: Gates,
    pub managed: bool,
    pub pod_set: Sym,
    pub workload: Sym,
    pub group: Sym,
    pub group_size: u32,
    pub redis_cleanup: bool,
}

impl From<PodBody> for model::PodBody {
    fn from(old: PodBody) -> Self {
        Self {
            phase: old.phase.into(),
            gates: old.gates.into(),
            managed: old.managed,
            pod_set: old.pod_set,
            workload: old.workload,
            group: old.group,
            group_size: old.group_size,
            redis_cleanup: old.redis_cleanup,
            facts: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct OwnerBody {
    pub ended: bool,
    pub attempt_ended: bool,
    pub suspended: bool,
    pub state: Sym,
    pub replicas: Option<u32>,
    pub has_failed_pods: bool,
    pub multikueue: bool,
    pub elastic: bool,
    pub rolling: bool,
    pub scales_to_zero: bool,
}

impl From<OwnerBody> for model::OwnerBody {
    fn from(old: OwnerBody) -> Self {
        Self {
            ended: old.ended,
            attempt_ended: old.attempt_ended,
            suspended: old.suspended,
            state: old.state,
            replicas: old.replicas,
            has_failed_pods: old.has_failed_pods,
            multikueue: old.multikueue,
            elastic: old.elastic,
            rolling: old.rolling,
            scales_to_zero: old.scales_to_zero,
            facts: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ClusterQueueBody {
    pub cohort: Sym,
    pub nominal: Vec<Amount>,
    pub reserved: Option<Vec<Amount>>,
    pub restricted: bool,
}

impl From<ClusterQueueBody> for model::ClusterQueueBody {
    fn from(old: ClusterQueueBody) -> Self {
        Self {
            cohort: old.cohort,
            nominal: each(old.nominal),
            reserved: old.reserved.map(each),
            restricted: old.restricted,
            facts: None,
        }
    }
}
