//! What the churn rules had counted and not reported yet.

use std::time::Duration;

use anyhow::Context as _;
use serde::Deserialize;

use super::{NewRows, OldRows, findings::Moment, objects::Nodes, tag};
use crate::{
    engine::{
        cluster::ObjectId,
        rules::{self, evicted_repeatedly, recreated, write_storm, writes_refused},
    },
    model::{Sym, Time},
    stored::v1,
};

const REFUSAL_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Clone, Deserialize)]
struct Attempt {
    queue: Sym,
    held: Vec<v1::Amount>,
    from: v1::Time,
    to: v1::Time,
}

impl From<Attempt> for rules::Attempt {
    fn from(old: Attempt) -> Self {
        Self { queue: old.queue, held: v1::each(old.held), from: old.from.into(), to: old.to.into() }
    }
}

#[derive(Deserialize)]
pub(super) struct Loss {
    anchor: u64,
    attempt: Option<Attempt>,
    started: bool,
    protected: bool,
    podless: bool,
    crashed: bool,
    admitted_for: Option<Duration>,
}

impl Loss {
    fn of(&self, workload: u64) -> recreated::Loss {
        recreated::Loss {
            workload: ObjectId::from_number(workload),
            subject: ObjectId::from_number(self.anchor),
            attempt: self.attempt.clone().map(Into::into),
            started: self.started,
            protected: self.protected,
            podless: self.podless,
            crashed: self.crashed,
            admitted_for: self.admitted_for,
        }
    }
}

#[derive(Deserialize)]
struct Cycles {
    lost: Vec<u64>,
    cycles: Vec<Cycle>,
    created: Option<(Sym, v1::Time)>,
}

impl Cycles {
    /// Each loss was kept in its Workload's node, and was forgotten with it.
    fn recreations(self, nodes: &Nodes) -> recreated::Recreations {
        recreated::Recreations {
            losses: self.lost.iter().filter_map(|id| Some(nodes.get(id)?.loss()?.of(*id))).collect(),
            cycles: v1::each(self.cycles),
            last_reported: self.created.map(|(workload, at)| (workload, at.into())),
        }
    }
}

#[derive(Deserialize)]
struct Cycle {
    time: v1::Time,
    weight: Weight,
    attempt: Option<Attempt>,
}

#[derive(Deserialize)]
enum Weight {
    Unclear,
    Harmless,
    Harmful,
}

impl From<Cycle> for recreated::Cycle {
    fn from(old: Cycle) -> Self {
        let harm = match old.weight {
            Weight::Unclear => recreated::Harm::Unclear,
            Weight::Harmless => recreated::Harm::Harmless,
            Weight::Harmful => recreated::Harm::Harmful,
        };
        Self { time: old.time.into(), harm, attempt: old.attempt.map(Into::into) }
    }
}

#[derive(Deserialize)]
struct Rounds {
    per_pod: u32,
    latest: Option<Round>,
    counted: Vec<Round>,
    streak: u32,
    moments: Vec<Moment>,
}

impl From<Rounds> for evicted_repeatedly::Evictions {
    fn from(old: Rounds) -> Self {
        Self {
            pod_jobs: old.per_pod,
            latest: old.latest.map(Into::into),
            counted: v1::each(old.counted),
            timeouts: old.streak,
            evidence: v1::each(old.moments),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Round {
    time: v1::Time,
    evicted: u32,
    needed: u32,
    attempt: Attempt,
}

impl From<Round> for evicted_repeatedly::Round {
    fn from(old: Round) -> Self {
        Self {
            time: old.time.into(),
            evicted: old.evicted,
            needed: old.needed,
            attempt: old.attempt.into(),
            retries: vec![],
        }
    }
}

/// It also had half of each of the last two states' digests. A half matches no whole digest, so the next writes
/// start those afresh.
#[derive(Deserialize)]
pub(super) struct Pace {
    /// The low bits of the minute since 1970.
    minute: u8,
    writes: u8,
}

impl Pace {
    /// The writes in the minute in which the object was last seen, if there were any.
    fn current(&self, seen: Time) -> Option<write_storm::Pace> {
        let minute = (seen.micros() / 60_000_000) as u32;
        let pace = write_storm::Pace { states: (0, 0), minute, writes: self.writes.into() };
        (self.writes > 0 && self.minute == minute as u8).then_some(pace)
    }
}

#[derive(Deserialize)]
struct Storm {
    audit: Trail,
    watch: Trail,
    /// When it expires.
    last: v1::Time,
}

#[derive(Deserialize)]
struct Trail {
    states: Vec<(v1::Time, u32)>,
    idle: Vec<v1::Time>,
}

impl From<Trail> for write_storm::Trail {
    fn from(old: Trail) -> Self {
        Self {
            states: old.states.into_iter().map(|(at, state)| (at.into(), state)).collect(),
            idle: v1::each(old.idle),
        }
    }
}

#[derive(Deserialize)]
struct Refusals {
    count: u32,
    first: Option<Moment>,
    last: v1::Time,
    fired: bool,
}

pub(super) fn migrate(old: &OldRows<'_>, nodes: &Nodes, new: &mut NewRows) -> anyhow::Result<()> {
    for (owner, cycles) in old.rows::<u64, Cycles>(tag::CYCLES)? {
        new.put("recreations", ObjectId::from_number(owner), cycles.recreations(nodes));
    }
    for (owner, rounds) in old.rows::<u64, Rounds>(tag::ROUNDS)? {
        new.put("evictions", ObjectId::from_number(owner), evicted_repeatedly::Evictions::from(rounds));
    }
    for (id, node) in nodes {
        if let Some(pace) = node.pace().and_then(|pace| pace.current(node.seen.into())) {
            new.put("write-paces", ObjectId::from_number(*id), pace);
        }
    }
    for (id, Storm { audit, watch, last }) in old.rows::<u64, Storm>(tag::STORMS)? {
        let storm = write_storm::Storm { audit: audit.into(), watch: watch.into() };
        new.put_expiring("write-storms", ObjectId::from_number(id), last.into(), storm);
    }
    for (id, Refusals { count, first, last, fired }) in old.rows::<u64, Refusals>(tag::REFUSALS)? {
        let first = first.context("a run of refused writes in format 1 has no first refusal")?.into();
        let (id, until) = (writes_refused::WriteId::from_number(id), Time::from(last) + REFUSAL_MEMORY);
        new.put_expiring(
            "refused-writes",
            id,
            until,
            writes_refused::Run { count, first, reported: fired, owner: None },
        );
    }
    Ok(())
}
