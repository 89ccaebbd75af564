//! The forms of what an observation keeps of an object's body.

mod pod;
mod queue;
mod workload;

use smallvec::SmallVec;

use crate::{
    model::*,
    stored::{choice, record},
};

record!(Body as BodyForm { "meta" meta: Option<Meta>, "detail" detail: Detail });

record!(Meta as MetaForm {
    "version" version: Option<u64>,
    "generation" generation: u64,
    "created" created: Option<Time>,
    "deletion" deletion: Option<Time>,
    "graceSeconds" grace_seconds: u32,
    "finalizers" finalizers: SmallVec<[Sym; 2]>,
    "owners" owners: SmallVec<[OwnerLink; 1]>,
    "queue" queue: Sym,
    "team" team: Sym,
    "lastNamed" last_named: Option<Time>,
    "digest" digest: u64,
});

record!(OwnerLink as OwnerLinkForm {
    "kind" kind: Kind,
    "name" name: Sym,
    "uid" uid: Option<Id>,
    "controller" controller: bool,
});

choice!(Detail as BodyDetailForm {
    "unchanged" Unchanged,
    "podStatusPatch" PodStatusPatch(value: Option<Phase>, more: Option<Box<PodStatus>>),
    "workload" Workload(value: Box<WorkloadBody>),
    "pod" Pod(value: PodBody),
    "owner" Owner(value: OwnerBody),
    "clusterQueue" ClusterQueue(value: Box<ClusterQueueBody>),
    "localQueue" LocalQueue { "clusterQueue" cluster_queue: Sym, "stopped" stopped: bool },
    "flavor" Flavor { "constrained" constrained: bool, "facts" facts: Option<Box<FlavorFacts>> },
    "admissionCheck" AdmissionCheck { "multikueue" multikueue: bool },
    "cohort" Cohort { "parent" parent: Sym, "groups" groups: Option<Vec<ResourceGroup>> },
    "namespace" Namespace { "labels" labels: Vec<Label> },
    "lease" Lease(value: Box<Lease>),
});

record!(Amount as AmountForm { "flavor" flavor: Sym, "resource" resource: Sym, "value" value: i64 });

record!(Lease as LeaseForm {
    "namespace" namespace: Sym,
    "holder" holder: Sym,
    "durationSeconds" duration_seconds: Option<u32>,
    "renewed" renewed: Option<Time>,
});

record!(OwnerBody as OwnerBodyForm {
    "ended" ended: bool,
    "attemptEnded" attempt_ended: bool,
    "suspended" suspended: bool,
    "state" state: Sym,
    "replicas" replicas: Option<u32>,
    "hasFailedPods" has_failed_pods: bool,
    "multikueue" multikueue: bool,
    "elastic" elastic: bool,
    "rolling" rolling: bool,
    "scalesToZero" scales_to_zero: bool,
    "facts" facts: Option<OwnerFacts>,
});

record!(OwnerFacts as OwnerFactsForm {
    "census" census: Option<Census>,
    "started" started: bool,
    "surge" surge: u32,
    "maySurge" may_surge: bool,
    "updating" updating: bool,
    "restarts" restarts: u32,
    "helper" helper: Option<Helper>,
    "rayCluster" ray_cluster: Sym,
    "priorityClass" priority_class: Sym,
    "prebuilt" prebuilt: bool,
    "runsKueue" runs_kueue: Option<crate::model::Version>,
});

record!(Census as CensusForm { "of" of: Counted, "active" active: u32, "ready" ready: Option<u32> });

choice!(Counted as CountedForm { "pods" Pods, "workers" Workers, "jobs" Jobs, "groups" Groups });
