//! Turns the rows that release 0.1.0's engine stored into the present engine's.
//!
//! Each module has frozen copies of some of the old rows, and their conversion. The copies are only read, and leave out
//! the counts that are rebuilt at load. IDs are hashed as they were, so they are taken over as numbers.

mod coverage;
mod findings;
mod jobs;
mod objects;
mod queues;
mod rules;
mod window;

use std::collections::BTreeMap;

use anyhow::{Context as _, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    cluster::{JobId, ObjectId},
    findings::FindingId,
    undo::{Row, encode_row},
};
use crate::{
    model::{Sym, Time},
    stored::{Stored, v1},
};

/// The first byte of a row's key named its table. The rest of the key, and the value, were MessagePack.
mod tag {
    pub const PULSE: u8 = 1;
    pub const KUEUE: u8 = 2;
    pub const TIMERS: u8 = 3;
    pub const SIGHTS: u8 = 4;
    pub const LAPSES: u8 = 5;
    pub const BEATS: u8 = 6;
    pub const NODES: u8 = 7;
    pub const HOLDERS: u8 = 8;
    pub const UNITS: u8 = 9;
    pub const DEPENDENTS: u8 = 10;
    pub const QUEUES: u8 = 12;
    pub const LOCAL_QUEUES: u8 = 13;
    pub const COHORT_PARENTS: u8 = 18;
    pub const FLAVORS: u8 = 19;
    pub const CHECKS: u8 = 20;
    pub const CASES: u8 = 21;
    pub const OWNER_CASES: u8 = 22;
    pub const CYCLES: u8 = 24;
    pub const ROUNDS: u8 = 25;
    pub const STORMS: u8 = 26;
    pub const REFUSALS: u8 = 27;
    pub const EVENTS: u8 = 28;
    pub const WASTE: u8 = 29;
    pub const HEAD: u8 = 254;
    pub const STEPS: u8 = 255;

    /// The tables that are not named above were indexes, which are now rebuilt at load.
    pub fn exists(tag: u8) -> bool {
        matches!(tag, 1..=30 | HEAD | STEPS)
    }
}

type Bytes = Vec<u8>;

/// Gives all of one cluster's rows in the present format.
pub fn migrate(rows: &[(Bytes, Bytes)]) -> anyhow::Result<Vec<(Bytes, Bytes)>> {
    let (old, mut new) = (OldRows::new(rows)?, NewRows::default());
    let nodes = old.table(tag::NODES)?;
    let outage_ends = migrate_timers(&old, &mut new)?;
    window::migrate(&old, &mut new)?;
    coverage::migrate(&old, &mut new)?;
    queues::migrate(&old, &mut new)?;
    let witnessed = jobs::migrate(&old, &nodes, &mut new)?;
    rules::migrate(&old, &nodes, &mut new)?;
    findings::migrate(&old, outage_ends, witnessed, &mut new)?;
    objects::migrate(&old, nodes, &mut new)?;
    Ok(new.0)
}

/// A key without its tag, and a value.
type OldRow<'a> = (&'a [u8], &'a [u8]);

/// The rows by their table's tag.
struct OldRows<'a>(BTreeMap<u8, Vec<OldRow<'a>>>);

impl<'a> OldRows<'a> {
    fn new(rows: &'a [(Bytes, Bytes)]) -> anyhow::Result<Self> {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in rows {
            let (&tag, key) = key.split_first().context("a row of format 1 has no key")?;
            ensure!(tag::exists(tag), "format 1 has no table {tag}");
            tables.entry(tag).or_default().push((key, value.as_slice()));
        }
        Ok(Self(tables))
    }

    fn rows<K: DeserializeOwned, V: DeserializeOwned>(&self, tag: u8) -> anyhow::Result<Vec<(K, V)>> {
        let rows = self.0.get(&tag).into_iter().flatten();
        let rows: anyhow::Result<_> = rows.map(|(key, value)| Ok((v1::decode(key)?, v1::decode(value)?))).collect();
        rows.with_context(|| format!("cannot read a row of table {tag} in format 1"))
    }

    fn table<V: DeserializeOwned>(&self, tag: u8) -> anyhow::Result<BTreeMap<u64, V>> {
        Ok(self.rows(tag)?.into_iter().collect())
    }

    fn set<K: DeserializeOwned>(&self, tag: u8) -> anyhow::Result<Vec<K>> {
        Ok(self.rows(tag)?.into_iter().map(|(key, ())| key).collect())
    }

    /// A single value, which has no row until it first changes.
    fn cell<V: DeserializeOwned>(&self, tag: u8) -> anyhow::Result<Option<V>> {
        Ok(self.rows(tag)?.pop().map(|((), value)| value))
    }
}

#[derive(Default)]
struct NewRows(Vec<(Bytes, Bytes)>);

impl NewRows {
    fn push(&mut self, (key, value): Row) {
        self.0.extend(value.map(|value| (key, value)));
    }

    fn put(&mut self, table: &str, key: impl Stored, value: impl Stored) {
        self.push(encode_row(table, &key, Some(&value)));
    }

    fn put_timer(&mut self, table: &str, at: Time, key: impl Stored) {
        self.put(table, (at, key), ());
    }

    fn put_expiring(&mut self, table: &str, key: impl Stored, until: Time, value: impl Stored) {
        self.put(table, key, (until, value));
    }
}

fn time(old: Option<v1::Time>) -> Option<Time> {
    old.map(Into::into)
}

/// Whether a set of flags has the one at this position.
fn has_bit(flags: u16, position: u8) -> bool {
    flags & (1 << position) != 0
}

/// The names in a list that was kept as one text.
fn split<List: FromIterator<Sym>>(names: &str, separator: &str) -> List {
    names.split(separator).filter(|name| !name.is_empty()).map(Sym::from).collect()
}

#[derive(Deserialize)]
enum Timer {
    Unit(u64),
    Queue(Sym),
    Case(u64),
    Forget(u64),
    Listing(u64),
    Outage,
    Storm(serde::de::IgnoredAny),
    Refusals(serde::de::IgnoredAny),
    Event(serde::de::IgnoredAny),
    Waste(serde::de::IgnoredAny),
    Lapse(serde::de::IgnoredAny),
}

/// Gives the time at which an outage that has ended stops explaining other findings.
fn migrate_timers(old: &OldRows<'_>, new: &mut NewRows) -> anyhow::Result<Option<Time>> {
    let mut outage_ends = None;
    for (at, timer) in old.set::<(v1::Time, Timer)>(tag::TIMERS)? {
        let at = Time::from(at);
        match timer {
            Timer::Unit(id) => new.put_timer("job-deadlines", at, JobId::from_number(id)),
            Timer::Queue(name) => new.put_timer("queue-reviews", at, name),
            Timer::Case(id) => new.put_timer("finding-reviews", at, FindingId::from_number(id)),
            Timer::Forget(id) => new.put_timer("object-reviews", at, ObjectId::from_number(id)),
            Timer::Listing(kind) => new.put_timer("list-limits", at, kind),
            Timer::Outage => outage_ends = outage_ends.max(Some(at)),
            // These rows now carry the time at which they expire.
            Timer::Storm(_) | Timer::Refusals(_) | Timer::Event(_) | Timer::Waste(_) | Timer::Lapse(_) => {}
        }
    }
    Ok(outage_ends)
}
