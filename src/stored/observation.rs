//! The form of an observation, in the log, in the engine's window and in the forwarder's message.

use smallvec::SmallVec;

use super::{choice, record};
use crate::model::{
    Actor, Amount, Body, Change, ClusterQueueBody, Condition, Detail, Event, Gates, Id, Kind, Meta, ObjectRef,
    Observation, Origin, OwnerBody, OwnerLink, Phase, PodBody, PodSet, Refusal, Sym, Time, Verb, Version, Wait, What,
    WorkloadBody,
};

record!(Observation as ObservationForm { "time" time: Time, "what" what: What });

choice!(What as WhatForm {
    "tick" Tick,
    "heartbeat" Heartbeat { "lease" lease: Sym },
    "kueueLease" KueueLease,
    "kueueUnreachable" KueueUnreachable { "webhook" webhook: Sym },
    "change" Change(change: Box<Change>),
    "event" Event(event: Box<Event>),
    "listing" Listing { "kind" kind: Kind },
    "listed" Listed { "kind" kind: Kind, "namespaces" namespaces: Option<Vec<Sym>>, "watched" watched: bool },
    "lapsed" Lapsed { "kind" kind: Kind, "why" why: Sym },
    "watchTick" WatchTick,
    "verified" Verified { "token" token: u64 },
    "gap" Gap,
});

record!(ObjectRef as ObjectRefForm {
    "kind" kind: Kind,
    "namespace" namespace: Sym,
    "name" name: Sym,
    "uid" uid: Option<Id>,
});

record!(Change as ChangeForm {
    "object" object: ObjectRef,
    "verb" verb: Verb,
    "origin" origin: Origin,
    "body" body: Option<Body>,
});

choice!(Verb as VerbForm {
    "create" Create,
    "update" Update,
    "status" Status,
    "scale" Scale { "replicas" replicas: Option<u32> },
    "delete" Delete,
    "remove" Remove,
    "deleteCollection" DeleteCollection { "all" all: bool },
    "refused" Refused(refusal: Box<Refusal>),
});

record!(Refusal as RefusalForm { "code" code: u16, "status" status: bool, "why" why: Sym });

choice!(Origin as OriginForm {
    "audit" Audit { "id" id: Option<Id>, "actor" actor: Actor, "kueue" kueue: Option<Version> },
    "watch" Watch,
    "list" List,
});

record!(Event as EventForm {
    "id" id: Option<Id>,
    "regarding" regarding: ObjectRef,
    "reason" reason: Sym,
    "count" count: u32,
    "first" first: Option<Time>,
    "workload" workload: Sym,
    "note" note: Sym,
});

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
    "podStatusPatch" PodStatusPatch(phase: Option<Phase>),
    "workload" Workload(body: Box<WorkloadBody>),
    "pod" Pod(body: PodBody),
    "owner" Owner(body: OwnerBody),
    "clusterQueue" ClusterQueue(body: Box<ClusterQueueBody>),
    "localQueue" LocalQueue { "clusterQueue" cluster_queue: Sym, "stopped" stopped: bool },
    "flavor" Flavor { "constrained" constrained: bool },
    "admissionCheck" AdmissionCheck { "multikueue" multikueue: bool },
    "cohort" Cohort { "parent" parent: Sym },
});

record!(Amount as AmountForm { "flavor" flavor: Sym, "resource" resource: Sym, "value" value: i64 });

record!(WorkloadBody as WorkloadBodyForm {
    "localQueue" local_queue: Sym,
    "clusterQueue" cluster_queue: Sym,
    "inactive" inactive: bool,
    "podSets" pod_sets: Vec<PodSet>,
    "quotaReserved" quota_reserved: Option<Condition>,
    "admitted" admitted: Option<Condition>,
    "evicted" evicted: Option<Condition>,
    "finished" finished: Option<Condition>,
    "podsReady" pods_ready: bool,
    "wait" wait: Wait,
    "pendingChecks" pending_checks: Vec<Sym>,
    "jobUid" job_uid: Option<Id>,
    "namedOwner" named_owner: Option<OwnerLink>,
    "group" group: bool,
    "elastic" elastic: bool,
    "variantParent" variant_parent: bool,
    "multikueueCopy" multikueue_copy: bool,
    "dispatched" dispatched: bool,
});

record!(Condition as ConditionForm { "since" since: Option<Time>, "reason" reason: Sym });

choice!(Wait as WaitForm { "unexplained" Unexplained, "quota" Quota, "podsReady" PodsReady, "held" Held, "other" Other });

record!(PodSet as PodSetForm {
    "name" name: Sym,
    "count" count: u32,
    "reclaimable" reclaimable: u32,
    "assigned" assigned: Option<u32>,
    "amounts" amounts: Vec<Amount>,
    "constrained" constrained: bool,
});

choice!(Phase as PhaseForm { "pending" Pending, "running" Running, "succeeded" Succeeded, "failed" Failed });

record!(PodBody as PodBodyForm {
    "phase" phase: Phase,
    "gates" gates: Gates,
    "managed" managed: bool,
    "podSet" pod_set: Sym,
    "workload" workload: Sym,
    "group" group: Sym,
    "groupSize" group_size: u32,
    "redisCleanup" redis_cleanup: bool,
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
});

record!(ClusterQueueBody as ClusterQueueBodyForm {
    "cohort" cohort: Sym,
    "nominal" nominal: Vec<Amount>,
    "reserved" reserved: Option<Vec<Amount>>,
    "restricted" restricted: bool,
});
