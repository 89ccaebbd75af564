//! Times, IDs, kinds and other small values in format 1. A name was a plain string, which `Sym` reads.

use serde::{Deserialize, Deserializer, de};

use super::same_variants;
use crate::model::{self, Sym};

/// RFC 3339 in JSON, and microseconds since 1970 in MessagePack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(model::Time);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let time = chrono::DateTime::parse_from_rfc3339(&String::deserialize(deserializer)?);
            Ok(Self(time.map_err(de::Error::custom)?.to_utc().into()))
        } else {
            i64::deserialize(deserializer).map(|micros| Self(model::Time::from_micros(micros)))
        }
    }
}

impl From<Time> for model::Time {
    fn from(old: Time) -> Self {
        old.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Id(String);

impl From<Id> for model::Id {
    fn from(old: Id) -> Self {
        Self::new(&old.0)
    }
}

/// The group and the kind. Where the kind was not known, its resource stands in, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Kind(Sym, Sym);

impl From<Kind> for model::Kind {
    fn from(Kind(group, name): Kind) -> Self {
        let is_kind = name.starts_with(|first: char| first.is_ascii_uppercase());
        if is_kind { Self::new(&group, &name) } else { Self::from_resource(&group, &name) }
    }
}

bitflags::bitflags! {
    /// The names joined by `|` in JSON, and the bits in MessagePack.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
    #[serde(transparent)]
    pub struct Gates: u8 {
        const ADMISSION = 1;
        const TOPOLOGY = 2;
        const ELASTIC = 4;
        const FOREIGN = 8;
    }
}

impl From<Gates> for model::Gates {
    fn from(old: Gates) -> Self {
        let pairs = [
            (Gates::ADMISSION, Self::ADMISSION),
            (Gates::TOPOLOGY, Self::TOPOLOGY),
            (Gates::ELASTIC, Self::ELASTIC),
            (Gates::FOREIGN, Self::FOREIGN),
        ];
        pairs.into_iter().filter(|(gate, _)| old.contains(*gate)).map(|(_, gate)| gate).collect()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct SortKey {
    pub time: Time,
    pub rank: u8,
    pub version: u64,
    pub identity: u64,
}

impl From<SortKey> for model::SortKey {
    fn from(old: SortKey) -> Self {
        Self { time: old.time.into(), rank: old.rank, version: old.version, identity: old.identity }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Actor {
    pub name: Sym,
    pub class: ActorClass,
}

impl From<Actor> for model::Actor {
    fn from(old: Actor) -> Self {
        Self { name: old.name, class: old.class.into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_group: Sym,
    pub kind: Sym,
    pub name: Sym,
    pub uid: Option<Id>,
}

impl From<Owner> for model::Owner {
    fn from(old: Owner) -> Self {
        Self { api_group: old.api_group, kind: old.kind, name: old.name, uid: old.uid.map(Into::into) }
    }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    ActorClass { Kueue, GarbageCollector, Kubernetes, Controller, User, Unknown }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    FindingKind { QuotaLeak, Churn, StuckGate, Unadmitted, Stalled }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    Cause {
        Recreated, EvictedRepeatedly, WriteStorm, WritesRefused, EvictionStuck, OwnerFinished, OwnerGone, NoPods,
        PodsNotRunning, Inherited, NotRemoved, NoWorkload, FinishedWorkload, Finalizer, Suspended, Admission,
        AdmissionCheck, Controller,
    }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    Outcome { Recovered, Removed, Retracted, KilledWhileStuck }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    Severity { Warning, Critical }
}

same_variants! {
    #[serde(rename_all = "kebab-case")]
    Confidence { Suspected, Confirmed }
}
