//! The form of an observation, in the log, in the engine's window and in the forwarder's message.

use super::{choice, record};
use crate::model::*;

record!(Observation as ObservationForm { "time" time: Time, "what" what: What });

choice!(What as WhatForm {
    "tick" Tick,
    "heartbeat" Heartbeat { "lease" lease: Sym },
    "kueueLease" KueueLease(lease: Option<Box<Lease>>),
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
    "write" write: Option<WriteKind>,
});

choice!(Verb as VerbForm {
    "create" Create,
    "update" Update,
    "status" Status,
    "scale" Scale { "replicas" replicas: Option<u32> },
    "delete" Delete,
    "remove" Remove,
    "deleteCollection" DeleteCollection { "all" all: bool, "selection" selection: Option<Box<Selection>> },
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
    "report" report: Option<EventReport>,
});

record!(WriteKind as WriteKindForm { "method" method: WriteMethod, "status" status: bool, "manager" manager: Digest });

choice!(WriteMethod as WriteMethodForm { "create" Create, "update" Update, "patch" Patch, "delete" Delete });

record!(Selection as SelectionForm {
    "name" name: Sym,
    "ownerUid" owner_uid: Option<Id>,
    "ownerName" owner_name: Sym,
    "queue" queue: Sym,
    "narrower" narrower: bool,
});

choice!(EventReport as EventReportForm {
    "createFailed" CreateFailed(value: CreateFailure),
    "unschedulable" Unschedulable(value: Box<Unschedulable>),
    "nodeNotReady" NodeNotReady,
    "volumeFailed" VolumeFailed,
    "workloadPriorityClassMissing" WorkloadPriorityClassMissing(value: Sym),
    "preempted" Preempted(value: Box<Preemption>),
    "preemptedAnother" PreemptedAnother(value: Id),
    "other" Other,
});

choice!(CreateFailure as CreateFailureForm {
    "resourceQuota" ResourceQuota(value: Sym),
    "priorityClassMissing" PriorityClassMissing(value: Sym),
    "serviceAccountMissing" ServiceAccountMissing(value: Sym),
    "runtimeClassMissing" RuntimeClassMissing(value: Sym),
    "webhookDenied" WebhookDenied(value: Sym),
    "webhookUnreachable" WebhookUnreachable(value: Sym),
    "policyDenied" PolicyDenied(value: Sym),
    "podSecurity" PodSecurity,
    "limitRange" LimitRange,
    "namespaceTerminating" NamespaceTerminating,
    "invalid" Invalid,
    "other" Other,
});
