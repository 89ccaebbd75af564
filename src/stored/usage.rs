//! The forms of quota time, and of what `top` counts.

use chrono::NaiveDate;

use super::{Stored, choice, record};
use crate::model::{Deed, DeedRecord, Sym, Time, UsageIncrement, UsageKey, UsageSeconds};

impl Stored for NaiveDate {
    type Form = i32;

    fn store(&self) -> i32 {
        self.to_epoch_days()
    }

    fn load(days: i32) -> Self {
        Self::from_epoch_days(days).unwrap_or_default()
    }

    #[cfg(test)]
    fn describe(_: &mut super::Schema) -> String {
        "days since 1970".into()
    }
}

record!(UsageIncrement as UsageIncrementForm { "key" key: UsageKey, "seconds" seconds: UsageSeconds });

record!(UsageKey as UsageKeyForm {
    "day" day: NaiveDate,
    "cohort" cohort: Sym,
    "queue" queue: Sym,
    "namespace" namespace: Sym,
    "flavor" flavor: Sym,
    "ownerKind" owner_kind: Sym,
    "owner" owner: Sym,
    "submitter" submitter: Sym,
    "team" team: Sym,
    "resource" resource: Sym,
});

record!(UsageSeconds as UsageSecondsForm {
    "held" held: f64,
    "running" running: f64,
    "checks" checks: f64,
    "noPod" no_pod: f64,
    "pending" pending: f64,
    "failing" failing: f64,
    "stopping" stopping: f64,
    "unknown" unknown: f64,
    "discarded" discarded: f64,
    "beyondQuota" beyond_quota: f64,
    "waited" waited: f64,
    "idle" idle: f64,
    "idleWhileWaiting" idle_while_waiting: f64,
});

record!(DeedRecord as DeedRecordForm {
    "time" time: Time,
    "deed" deed: Deed,
    "namespace" namespace: Sym,
    "queue" queue: Sym,
    "ownerKind" owner_kind: Sym,
    "owner" owner: Sym,
    "actor" actor: Sym,
});

choice!(Deed as DeedForm {
    "create" Create, "eviction" Eviction, "preemption" Preemption, "delete" Delete, "refusal" Refusal,
});
