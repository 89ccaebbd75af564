//! The form of a timeline record.

use super::{choice, record};
use crate::model::{
    ActorClass, Entry, Id, LaneRole, LaneState, Owner, RequestKind, Sym, Time, TimelineRecord, Weight, WriteTrace,
};

record!(TimelineRecord as TimelineRecordForm { "namespace" namespace: Sym, "owner" owner: Owner, "entry" entry: Entry });

record!(Entry as TimelineEntryForm {
    "time" time: Time,
    "lane" lane: u32,
    "role" role: LaneRole,
    "kind" kind: Sym,
    "name" name: Sym,
    "what" what: Sym,
    "state" state: Option<LaneState>,
    "weight" weight: Weight,
    "actor" actor: Option<Sym>,
    "actorClass" actor_class: ActorClass,
    "auditId" audit_id: Option<Id>,
    "write" write: Option<WriteTrace>,
});

record!(WriteTrace as WriteTraceForm {
    "watched" watched: bool, "version" version: Option<u64>, "request" request: Option<RequestKind>, "removes" removes: bool,
});

choice!(RequestKind as RequestKindForm { "create" Create, "update" Update, "status" Status, "delete" Delete });

choice!(LaneRole as LaneRoleForm { "owner" Owner, "child" Child, "workload" Workload, "pod" Pod });

choice!(LaneState as LaneStateForm {
    "unknown" Unknown,
    "pending" Pending,
    "gated" Gated,
    "suspended" Suspended,
    "reserved" Reserved,
    "admitted" Admitted,
    "running" Running,
    "evicted" Evicted,
    "finished" Finished,
    "failed" Failed,
    "deleting" Deleting,
    "gone" Gone,
});

choice!(Weight as WeightForm { "routine" Routine, "event" Event, "change" Change });
