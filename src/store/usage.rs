//! Quota time, and what `top` counts.
//!
//! Each cluster's day has one row with all its totals, which name no owner and are kept for 400 days. What names an
//! owner goes into blocks beside the timelines, and is dropped with them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Days, NaiveDate};
use foldhash::HashMap;
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Error, Result, Store, TimelineBlock, checksum,
    database::{Bytes, Database, salvage_table},
    split_damage, timelines,
};
use crate::{
    model::{DeedRecord, Sym, Time, UsageIncrement, UsageKey, UsageSeconds},
    stored::{self, Stored},
};

/// By a cluster's epoch and the day.
const DAYS: TableDefinition<(u64, i32), Bytes> = TableDefinition::new("usage");

const DAYS_KEPT: Days = Days::new(400);
const BLOCK_RECORDS: usize = 4096;

type Sums = HashMap<UsageKey, UsageSeconds>;

/// What one checkpoint adds to one day of one cluster.
pub struct UsageDay {
    epoch: u64,
    day: NaiveDate,
    sums: Sums,
}

fn without_owner(key: &UsageKey) -> UsageKey {
    UsageKey { owner: Sym::default(), ..key.clone() }
}

fn increments(sums: Sums) -> Vec<UsageIncrement> {
    sums.into_iter().map(|(key, seconds)| UsageIncrement { key, seconds }).collect()
}

/// Stands for a day's records of one sort in the index of the timelines.
fn topic(sort: &str, epoch: u64, day: NaiveDate) -> u64 {
    xxh3_64_with_seed(format!("{sort} {day}").as_bytes(), epoch)
}

fn blocks<T: Stored + Clone>(topic: u64, records: &[T]) -> impl Iterator<Item = TimelineBlock> {
    records.chunks(BLOCK_RECORDS).map(move |chunk| TimelineBlock::new(Time::wall(), vec![topic], &chunk.to_vec()))
}

impl UsageDay {
    /// Gives the daily totals, and the blocks that name owners.
    pub fn pack(epoch: u64, usage: &[UsageIncrement], deeds: &[DeedRecord]) -> (Vec<Self>, Vec<TimelineBlock>) {
        let mut by_day = BTreeMap::<_, (Sums, Vec<_>, Vec<_>)>::new();
        for increment @ UsageIncrement { key, seconds } in usage {
            let (totals, by_owner, _) = by_day.entry(key.day).or_default();
            *totals.entry(without_owner(key)).or_default() += *seconds;
            if !key.owner.is_empty() {
                by_owner.push(increment.clone());
            }
        }
        deeds.iter().for_each(|deed| by_day.entry(deed.time.day()).or_default().2.push(deed.clone()));
        let (mut days, mut packed) = (vec![], vec![]);
        for (day, (sums, by_owner, deeds)) in by_day {
            packed.extend(blocks(topic("usage", epoch, day), &by_owner));
            packed.extend(blocks(topic("deeds", epoch, day), &deeds));
            days.push(Self { epoch, day, sums });
        }
        (days, packed)
    }
}

fn checksum_key((epoch, day): (u64, i32)) -> Vec<u8> {
    [&epoch.to_le_bytes()[..], &day.to_le_bytes()].concat()
}

fn decode(key: (u64, i32), bytes: &[u8]) -> Result<Vec<UsageIncrement>> {
    let packed = checksum::verify(&checksum_key(key), bytes)?;
    stored::decode(&zstd::decode_all(packed).map_err(Error::damaged)?).map_err(Error::damaged)
}

fn days_of(transaction: &ReadTransaction, epoch: u64) -> Result<Vec<NaiveDate>> {
    let table = transaction.open_table(DAYS)?;
    table.range((epoch, i32::MIN)..=(epoch, i32::MAX))?.map(|entry| Ok(NaiveDate::load(entry?.0.value().1))).collect()
}

impl Store {
    /// Gives the stored quota time of the wanted days. With `by_owner`, only what is older than the timelines lacks one.
    pub fn usage(
        &self,
        epoch: u64,
        wants: impl Fn(NaiveDate) -> bool,
        by_owner: bool,
        mut visit: impl FnMut(&UsageIncrement),
    ) -> Result<()> {
        self.database.read(|transaction| {
            let table = transaction.open_table(DAYS)?;
            for day in days_of(transaction, epoch)?.into_iter().filter(|day| wants(*day)) {
                let mut named = Sums::default();
                if by_owner {
                    timelines::each_indexed(transaction, topic("usage", epoch, day), |increment: UsageIncrement| {
                        *named.entry(without_owner(&increment.key)).or_default() += increment.seconds;
                        visit(&increment);
                    })?;
                }
                let key = (epoch, day.store());
                let totals = table.get(key)?.map(|bytes| decode(key, bytes.value())).transpose()?;
                for UsageIncrement { key, seconds } in totals.into_iter().flatten() {
                    let seconds = named.remove(&key).map_or(seconds, |named| remainder(seconds, named));
                    if seconds != UsageSeconds::default() {
                        visit(&UsageIncrement { key, seconds });
                    }
                }
            }
            Ok(())
        })
    }

    /// Gives the stored deeds of the wanted days.
    pub fn deeds(
        &self,
        epoch: u64,
        wants: impl Fn(NaiveDate) -> bool,
        mut visit: impl FnMut(DeedRecord),
    ) -> Result<()> {
        self.database.read(|transaction| {
            let mut days = days_of(transaction, epoch)?.into_iter().filter(|day| wants(*day));
            days.try_for_each(|day| timelines::each_indexed(transaction, topic("deeds", epoch, day), &mut visit))
        })
    }
}

/// The two were added up in different orders, so a tiny difference is no remainder.
fn remainder(mut total: UsageSeconds, mut part: UsageSeconds) -> UsageSeconds {
    for ((_, total), (_, part)) in total.fields().into_iter().zip(part.fields()) {
        *total = if (*total - *part).abs() > total.abs() * 1e-9 + 1e-3 { *total - *part } else { 0.0 };
    }
    total
}

/// Format 1 had no such table.
pub(super) fn exists(transaction: &ReadTransaction) -> Result<bool> {
    Ok(transaction.open_table(DAYS).is_ok())
}

pub(super) fn prepare(transaction: &WriteTransaction) -> Result<()> {
    Ok(transaction.open_table(DAYS).map(drop)?)
}

/// Adds to the daily totals. It drops those that are too old, and those of the clusters that are not `kept`.
pub(super) fn add(transaction: &WriteTransaction, days: &[UsageDay], kept: &BTreeSet<u64>) -> Result<()> {
    let mut table = transaction.open_table(DAYS)?;
    let mut oldest_kept = BTreeMap::new();
    for UsageDay { epoch, day, sums } in days {
        let (key, mut sums) = ((*epoch, day.store()), sums.clone());
        let old = table.get(key)?.map(|bytes| decode(key, bytes.value())).transpose();
        match split_damage(old)? {
            Ok(old) => old.into_iter().flatten().for_each(|old| *sums.entry(old.key).or_default() += old.seconds),
            Err(why) => tracing::error!("the usage of {day} is damaged, and is counted afresh from now on: {why}"),
        }
        let packed = zstd::bulk::compress(&stored::encode(&increments(sums)), 1).expect("compressing to memory");
        table.insert(key, checksum::prepend(&checksum_key(key), &packed).as_slice())?;
        // A replayed log may be old, and a wrong clock must not cost the real days.
        oldest_kept.insert(*epoch, (Time::wall().day().min(*day) - DAYS_KEPT).store());
    }
    let mut epoch = table.first()?.map(|(key, _)| key.value().0);
    while let Some(each) = epoch {
        let end = if kept.contains(&each) { oldest_kept.get(&each).copied().unwrap_or(i32::MIN) } else { i32::MAX };
        table.retain_in((each, i32::MIN)..(each, end), |_, _| false)?;
        epoch = table
            .range((each, i32::MAX)..)?
            .next()
            .transpose()?
            .map(|(key, _)| key.value().0)
            .filter(|next| *next > each);
    }
    Ok(())
}

/// Copies the days that are sound. Says whether all were.
pub(super) fn salvage(damaged: &ReadTransaction, new: &Database) -> Result<bool> {
    new.write(|transaction| {
        let mut table = transaction.open_table(DAYS)?;
        salvage_table(
            || Ok(damaged.open_table(DAYS)?),
            |key, bytes| {
                checksum::verify(&checksum_key(key), bytes)?;
                Ok(table.insert(key, bytes).map(drop)?)
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        config::Retention,
        store::{Checkpoint, ClusterRecord, PackedRows},
    };

    fn add_hour(store: &Store, day: &str, owner: &str) {
        let key = UsageKey { day: day.parse().unwrap(), owner: owner.into(), ..UsageKey::default() };
        let seconds = UsageSeconds { held: 3600.0, ..UsageSeconds::default() };
        let (usage, timelines) = UsageDay::pack(7, &[UsageIncrement { key, seconds }], &[]);
        let rows = PackedRows::pack(std::iter::empty(), |_| false).unwrap();
        let clusters = vec![(ClusterRecord { epoch: 7, ..ClusterRecord::default() }, rows)];
        store.save(&Checkpoint { segment: 0, clusters, timelines, usage }).unwrap();
    }

    fn hours(store: &Store, by_owner: bool) -> Vec<String> {
        let mut found = vec![];
        let note =
            |it: &UsageIncrement| found.push(format!("{} {}: {}", it.key.day, it.key.owner, it.seconds.held / 3600.0));
        store.usage(7, |_| true, by_owner, note).unwrap();
        found
    }

    #[test]
    fn owners_go_with_the_timelines_and_totals_after_400_days() {
        let store = Store::in_memory().unwrap();
        add_hour(&store, "2020-01-01", "early");
        store.trim(&Retention { age: Duration::ZERO, ..Retention::default() }).unwrap();
        add_hour(&store, "2020-01-01", "late");
        assert_eq!(hours(&store, false), ["2020-01-01 : 2"]);
        assert_eq!(hours(&store, true), ["2020-01-01 late: 1", "2020-01-01 : 1"]);

        add_hour(&store, "2021-02-04", "next");
        assert_eq!(hours(&store, false), ["2020-01-01 : 2", "2021-02-04 : 1"]);
        add_hour(&store, "2021-02-05", "next");
        assert_eq!(hours(&store, false), ["2021-02-04 : 1", "2021-02-05 : 1"]);
    }
}
