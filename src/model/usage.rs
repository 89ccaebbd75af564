//! Where the quota time went: what the engine hands out, and what `usage` makes of it.

use std::{collections::BTreeMap, ops::AddAssign};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::{BlindSpot, Sym, Time, cause::named};

named!(
    /// What usage can be totalled by. Resources are always kept apart.
    UsageGroup {
        Day = "day",
        Cluster = "cluster",
        Cohort = "cohort",
        Queue = "queue",
        #[default]
        Namespace = "namespace",
        Flavor = "flavor",
        OwnerKind = "ownerKind",
        Owner = "owner",
        Submitter = "submitter",
        Team = "team",
    }
);

/// Quota time to be added to one cluster's account.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsageIncrement {
    pub key: UsageKey,
    pub seconds: UsageSeconds,
}

/// What is unknown, or does not apply, is empty. Idle quota has no namespace or owner, and a wait has no flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsageKey {
    /// In UTC.
    pub day: NaiveDate,
    pub cohort: Sym,
    pub queue: Sym,
    pub namespace: Sym,
    pub flavor: Sym,
    pub owner_kind: Sym,
    pub owner: Sym,
    pub submitter: Sym,
    pub team: Sym,
    pub resource: Sym,
}

/// Base units times seconds. The states from `running` to `unknown` add up to `held`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageSeconds {
    pub held: f64,
    pub running: f64,
    pub checks: f64,
    pub no_pod: f64,
    pub pending: f64,
    pub failing: f64,
    pub stopping: f64,
    pub unknown: f64,
    /// The running time of attempts that an eviction or a recreation ended.
    pub discarded: f64,
    pub beyond_quota: f64,
    /// The requests of waiting Workloads times their wait.
    pub waited: f64,
    pub idle: f64,
    pub idle_while_waiting: f64,
}

impl UsageSeconds {
    /// Each field with its name in JSON. Those that only pods can show are `None` where no pod could be seen.
    pub fn known(mut self) -> [(&'static str, Option<f64>); 13] {
        const NEEDS_PODS: [&str; 7] =
            ["running", "noPod", "pending", "failing", "stopping", "discarded", "beyondQuota"];
        let is_unseen = self.unknown > 0.0 && self.unknown + self.checks >= self.held * (1.0 - 1e-9);
        self.fields().map(|(name, seconds)| {
            (name, Some(*seconds).filter(|seconds| !(is_unseen && *seconds == 0.0 && NEEDS_PODS.contains(&name))))
        })
    }

    /// Each field with its name in JSON.
    pub fn fields(&mut self) -> [(&'static str, &mut f64); 13] {
        [
            ("held", &mut self.held),
            ("running", &mut self.running),
            ("checks", &mut self.checks),
            ("noPod", &mut self.no_pod),
            ("pending", &mut self.pending),
            ("failing", &mut self.failing),
            ("stopping", &mut self.stopping),
            ("unknown", &mut self.unknown),
            ("discarded", &mut self.discarded),
            ("beyondQuota", &mut self.beyond_quota),
            ("waited", &mut self.waited),
            ("idle", &mut self.idle),
            ("idleWhileWaiting", &mut self.idle_while_waiting),
        ]
    }
}

impl AddAssign for UsageSeconds {
    fn add_assign(&mut self, mut other: Self) {
        self.fields().into_iter().zip(other.fields()).for_each(|((_, sum), (_, more))| *sum += *more);
    }
}

/// The answer of `usage` and `/api/v1/usage`. Fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub version: u32,
    /// The start of the first day that is counted, and the end of the last.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The names of the fields that the rows are grouped by.
    pub by: Vec<UsageGroup>,
    pub currency: Option<String>,
    pub rows: Vec<UsageRow>,
    /// One for each resource, over all pages.
    pub totals: Vec<UsageRow>,
    /// How many rows there are, on all pages.
    pub total: usize,
    /// Asks for the next page. `None` on the last.
    pub r#continue: Option<String>,
    pub blind_spots: Vec<BlindSpot>,
}

impl Usage {
    /// Whether it is empty because the Workloads could not be seen.
    pub fn is_unmeasured(&self) -> bool {
        self.totals.is_empty() && self.blind_spots.iter().any(BlindSpot::hides_leaks)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageRow {
    /// A value for each name in [`Usage::by`]. `None` where it is unknown, or does not apply.
    #[serde(flatten)]
    pub group: BTreeMap<Sym, Option<Sym>>,
    pub resource: Sym,
    /// The price of `held`. `None` unless all of that has a price.
    pub cost: Option<f64>,
    /// What could not be seen is `null` in JSON.
    #[serde(with = "unseen_as_null")]
    pub seconds: UsageSeconds,
}

mod unseen_as_null {
    use super::*;

    pub fn serialize<S: serde::Serializer>(seconds: &UsageSeconds, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(seconds.known())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<UsageSeconds, D::Error> {
        let (given, mut seconds) = (BTreeMap::<Sym, Option<f64>>::deserialize(deserializer)?, UsageSeconds::default());
        for (name, value) in seconds.fields() {
            *value = given.get(name).copied().flatten().unwrap_or_default();
        }
        Ok(seconds)
    }
}
