//! A timeline record in format 1.

use serde::Deserialize;

use super::{ActorClass, Id, Owner, Time, same_variants};
use crate::model::{self, Sym};

#[derive(Clone, Debug, Deserialize)]
pub struct TimelineRecord {
    pub namespace: Sym,
    pub owner: Owner,
    pub entry: Entry,
}

impl From<TimelineRecord> for model::TimelineRecord {
    fn from(old: TimelineRecord) -> Self {
        Self { namespace: old.namespace, owner: old.owner.into(), entry: old.entry.into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: Time,
    pub lane: u32,
    pub role: LaneRole,
    pub kind: Sym,
    pub name: Sym,
    pub what: Sym,
    pub state: Option<LaneState>,
    pub weight: Weight,
    pub actor: Option<Sym>,
    pub actor_class: ActorClass,
    #[serde(rename = "auditID")]
    pub audit_id: Option<Id>,
}

impl From<Entry> for model::Entry {
    fn from(old: Entry) -> Self {
        // Format 1 kept no versions, so a watch's changes can only be joined to their requests by time.
        let (watched, weight) = (old.actor.is_none(), model::Weight::from(old.weight));
        let is_half = weight == model::Weight::Routine || watched && weight == model::Weight::Change;
        Self {
            write: is_half.then_some(model::WriteTrace { watched, version: None, request: None, removes: false }),
            time: old.time.into(),
            lane: old.lane,
            role: old.role.into(),
            kind: old.kind,
            name: old.name,
            what: old.what,
            state: old.state.map(Into::into),
            weight,
            actor: old.actor,
            actor_class: old.actor_class.into(),
            audit_id: old.audit_id.map(Into::into),
        }
    }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    LaneRole { Owner, Child, Workload, Pod }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    LaneState {
        Unknown, Pending, Gated, Suspended, Reserved, Admitted, Running, Evicted, Finished, Failed, Deleting, Gone,
    }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    Weight { Routine, Event, Change }
}
