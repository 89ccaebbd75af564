//! Totals quota time by the reader's groups, and prices it.

use std::{cmp::Ordering, collections::BTreeMap, hash::BuildHasher, time::Duration};

use chrono::NaiveDate;
use hashbrown::HashTable;
use serde::Deserialize;
use smallvec::SmallVec;

use super::Page;
use crate::model::{
    BlindSpot, DAY, Filter, REPORT_VERSION, Sym, Time, Usage, UsageGroup, UsageIncrement, UsageKey, UsageRow,
    UsageSeconds, in_hours, is_gpu,
};

/// How far back a daemon counts unless it is told.
pub const USUAL_PERIOD: Duration = Duration::from_secs(30 * DAY.as_secs());

/// The configuration's `usage` section.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UsageConfig {
    /// The label whose value is a job's team.
    pub team_label: Option<Sym>,
    currency: Option<String>,
    prices: Vec<Price>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Price {
    /// With `None`, it is the price for every flavor that has none of its own.
    flavor: Option<Sym>,
    resource: Sym,
    /// For one core, GiB or device.
    per_hour: f64,
}

impl UsageConfig {
    pub fn validate(&self) -> Result<(), String> {
        if self.team_label.as_ref().is_some_and(|label| label.is_empty()) {
            return Err("usage.teamLabel: must not be empty".into());
        }
        for (index, price) in self.prices.iter().enumerate() {
            if !(price.per_hour.is_finite() && price.per_hour >= 0.0) {
                return Err(format!("usage.prices[{index}]: `perHour` must be zero or more"));
            }
            if self.prices[..index].iter().any(|other| other.flavor == price.flavor && other.resource == price.resource)
            {
                return Err(format!("usage.prices[{index}]: this flavor and resource have a price already"));
            }
        }
        Ok(())
    }

    /// Says why a query cannot be answered, if it cannot.
    pub fn check(&self, query: &UsageQuery) -> Result<(), &'static str> {
        let lacks_label = self.team_label.is_none() && query.by.contains(&UsageGroup::Team);
        if lacks_label { Err("to total by team, set usage.teamLabel in the configuration") } else { Ok(()) }
    }

    fn cost(&self, key: &UsageKey, seconds: f64) -> Option<f64> {
        let priced = |flavor| self.prices.iter().find(|it| it.resource == key.resource && it.flavor.as_ref() == flavor);
        let price = priced(Some(&key.flavor)).or_else(|| priced(None))?;
        Some(price.per_hour * in_hours(&key.resource, seconds).0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    pub filter: Filter,
    pub by: Vec<UsageGroup>,
    pub resource: Option<Sym>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    seconds: UsageSeconds,
    cost: Option<f64>,
    /// Some of what was held has no price.
    lacks_price: bool,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.cost = other.cost.map(|cost| cost + self.cost.unwrap_or_default()).or(self.cost);
        self.lacks_price |= other.lacks_price;
    }
}

/// The rows that differ only in their resource.
struct Group {
    names: SmallVec<[Sym; 3]>,
    sums: Vec<(Sym, Sum)>,
}

/// The groups, which are hundreds of thousands in an account by owner.
#[derive(Default)]
struct Groups {
    all: Vec<Group>,
    /// The hash of each one's names, and its place in `all`.
    index: HashTable<(u64, usize)>,
    hasher: foldhash::fast::RandomState,
    /// A job's increments come one after the other.
    latest: usize,
}

impl Groups {
    fn sum(&mut self, names: &[&Sym], resource: &Sym) -> &mut Sum {
        let is_it = |group: &Group| group.names.iter().eq(names.iter().copied());
        if !self.all.get(self.latest).is_some_and(is_it) {
            let hash = self.hasher.hash_one(names);
            let entry =
                self.index.entry(hash, |(other, at)| *other == hash && is_it(&self.all[*at]), |(hash, _)| *hash);
            self.latest = entry.or_insert((hash, self.all.len())).get().1;
            if self.latest == self.all.len() {
                self.all.push(Group { names: names.iter().copied().cloned().collect(), sums: Vec::with_capacity(2) });
            }
        }
        let sums = &mut self.all[self.latest].sums;
        let at = sums.iter().position(|(each, _)| each == resource).unwrap_or_else(|| {
            sums.push((resource.clone(), Sum::default()));
            sums.len() - 1
        });
        &mut sums[at].1
    }
}

/// Adds up increments. Any part of a day that the filter selects counts as the whole day.
#[derive(Default)]
pub struct UsageTotals {
    query: UsageQuery,
    config: UsageConfig,
    groups: Groups,
    totals: BTreeMap<Sym, Sum>,
    days: BTreeMap<NaiveDate, Sym>,
}

impl UsageTotals {
    pub fn new(mut query: UsageQuery, config: UsageConfig) -> Self {
        // A name alone does not tell one owner from another.
        if let Some(owner) = query.by.iter().position(|group| *group == UsageGroup::Owner) {
            query.by.splice(owner..owner, [UsageGroup::Namespace, UsageGroup::OwnerKind]);
        }
        let mut seen = std::collections::BTreeSet::new();
        query.by.retain(|group| seen.insert(*group));
        Self { query, config, ..Self::default() }
    }

    pub fn filter(&self) -> &Filter {
        &self.query.filter
    }

    pub fn names_owners(&self) -> bool {
        self.query.by.contains(&UsageGroup::Owner)
    }

    pub fn add(&mut self, cluster: &Sym, UsageIncrement { key, seconds }: &UsageIncrement) {
        let UsageQuery { filter, by, resource } = &self.query;
        let is_selected = filter.has_cluster(cluster)
            && filter.has_day(key.day)
            && filter.has_namespace(&key.namespace)
            && filter.has_queue(&key.queue)
            && resource.as_ref().is_none_or(|resource| *resource == key.resource);
        if !is_selected {
            return;
        }
        let day = &*self.days.entry(key.day).or_insert_with(|| key.day.to_string().into());
        let group = by.iter().map(|group| match group {
            UsageGroup::Day => day,
            UsageGroup::Cluster => cluster,
            UsageGroup::Cohort => &key.cohort,
            UsageGroup::Queue => &key.queue,
            UsageGroup::Namespace => &key.namespace,
            UsageGroup::Flavor => &key.flavor,
            UsageGroup::OwnerKind => &key.owner_kind,
            UsageGroup::Owner => &key.owner,
            UsageGroup::Submitter => &key.submitter,
            UsageGroup::Team => &key.team,
        });
        let cost = self.config.cost(key, seconds.held);
        let sum = Sum { seconds: *seconds, cost, lacks_price: cost.is_none() && seconds.held != 0.0 };
        self.groups.sum(&group.collect::<SmallVec<[_; 4]>>(), &key.resource).add(sum);
        self.totals.entry(key.resource.clone()).or_default().add(sum);
    }

    /// The rows come by resource with the GPUs first, then by day, and then the largest first.
    pub fn finish(self, page: Page, blind_spots: Vec<BlindSpot>) -> Usage {
        let UsageQuery { filter, by, .. } = self.query;
        let mut totals: Vec<_> = self.totals.into_iter().collect();
        totals.sort_by_key(|(resource, _)| !is_gpu(resource));
        let place = |resource: &Sym| totals.iter().position(|(each, _)| each == resource);
        let mut rows = vec![];
        for Group { names, sums } in &self.groups.all {
            rows.extend(sums.iter().map(|(resource, sum)| (place(resource), &names[..], resource, sum)));
        }
        let (total, day) = (rows.len(), by.iter().position(|group| *group == UsageGroup::Day));
        let next = page.sort_and_cut(&mut rows, |a, b| {
            (a.0.cmp(&b.0))
                .then_with(|| day.map_or(Ordering::Equal, |day| a.1[day].cmp(&b.1[day])))
                .then_with(|| b.3.seconds.held.total_cmp(&a.3.seconds.held))
                .then_with(|| a.1.cmp(b.1))
        });
        let row = |group: &[Sym], resource: &Sym, sum: &Sum| {
            let mut seconds = sum.seconds;
            seconds.fields().into_iter().for_each(|(_, value)| *value = rounded(*value, 1e3));
            UsageRow {
                group: by.iter().map(|name| name.as_str().into()).zip(group.iter().map(Sym::non_empty)).collect(),
                resource: resource.clone(),
                cost: sum.cost.filter(|_| !sum.lacks_price).map(|cost| rounded(cost, 1e4)),
                seconds,
            }
        };
        let first = filter.since.map(|since| since.day()).or(self.days.keys().next().copied());
        let last = filter.until.map(|until| until.day()).or(self.days.keys().next_back().copied());
        Usage {
            version: REPORT_VERSION,
            since: first.map(Time::from),
            until: last.map(|day| Time::from(day) + DAY),
            rows: rows.into_iter().map(|(_, group, resource, sum)| row(group, resource, sum)).collect(),
            totals: totals.iter().map(|(resource, sum)| row(&[], resource, sum)).collect(),
            by,
            currency: self.config.currency,
            total,
            r#continue: next,
            blind_spots,
        }
    }
}

/// Corrections can leave a sum a hair below zero.
fn rounded(value: f64, steps: f64) -> f64 {
    if value > 0.0 { (value * steps).round() / steps } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_a_cost_only_if_all_that_it_held_has_a_price() {
        let prices = r#"{"prices": [
            {"flavor": "h100", "resource": "nvidia.com/gpu", "perHour": 4},
            {"resource": "memory", "perHour": 0.5},
            {"flavor": "h100", "resource": "memory", "perHour": 1}
        ]}"#;
        let query = UsageQuery { by: vec![UsageGroup::Namespace], ..UsageQuery::default() };
        let mut account = UsageTotals::new(query, serde_json::from_str(prices).unwrap());
        let gib = f64::from(1 << 30);
        for (namespace, flavor, resource, hours) in [
            ("priced", "h100", "nvidia.com/gpu", 3.0),
            ("priced", "", "nvidia.com/gpu", 0.0),
            ("mixed", "h100", "nvidia.com/gpu", 1.0),
            ("mixed", "a100", "nvidia.com/gpu", 1.0),
            ("mixed", "h100", "memory", 2.0 * gib),
            ("mixed", "a100", "memory", 2.0 * gib),
        ] {
            let (namespace, flavor, resource) = (namespace.into(), flavor.into(), resource.into());
            let key = UsageKey { namespace, flavor, resource, ..UsageKey::default() };
            let seconds = UsageSeconds { held: hours * 3600.0, ..UsageSeconds::default() };
            account.add(&Sym::default(), &UsageIncrement { key, seconds });
        }
        let usage = account.finish(Page::ALL, vec![]);
        let costs = |rows: &[UsageRow]| rows.iter().map(|row| row.cost).collect::<Vec<_>>();
        assert_eq!(costs(&usage.rows), [Some(12.0), None, Some(3.0)]);
        assert_eq!(costs(&usage.totals), [None, Some(3.0)]);
    }
}
