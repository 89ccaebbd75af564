//! Who creates, evicts and deletes Workloads: what the engine counts, and what `top` makes of it.

use serde::{Deserialize, Serialize};

use super::{BlindSpot, Sym, Time, cause::named};

named!(Deed {
    #[default]
    Create = "creates",
    Eviction = "evictions",
    /// It is counted for the preemptor, and as an eviction for the victim.
    Preemption = "preemptions",
    Delete = "deletes",
    Refusal = "refusals",
});

/// One thing that was done to a Workload, or by one. What is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeedRecord {
    pub time: Time,
    pub deed: Deed,
    pub namespace: Sym,
    pub queue: Sym,
    pub owner_kind: Sym,
    pub owner: Sym,
    pub actor: Sym,
}

/// The answer of `top` and `/api/v1/top`. Fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Top {
    pub version: u32,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub owners: Vec<TopRow>,
    pub actors: Vec<TopRow>,
    pub namespaces: Vec<TopRow>,
    /// Asks for the next page of all three rankings. `None` on the last.
    pub r#continue: Option<String>,
    pub blind_spots: Vec<BlindSpot>,
}

/// An owner has a namespace, a kind and a name. An actor and a namespace have only a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopRow {
    pub cluster: Sym,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Sym>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Sym>,
    pub name: Sym,
    pub creates: u64,
    pub evictions: u64,
    /// `None` where none was seen, and the input would not show who preempts.
    pub preemptions: Option<u64>,
    pub deletes: u64,
    pub refusals: u64,
}
