//! What was known of the sources, and of each kind.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::Deserialize;

use super::{NewRows, OldRows, tag, time};
use crate::{
    engine::cluster::{
        EventCount, EventId, Feed, KindCoverage, LogLevel, Overflow, ScopeId, SourceLiveness, UnnamedWrites,
    },
    model::{Sym, Time},
    stored::v1,
};

const LAPSE_MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);
const EVENT_MEMORY: Duration = Duration::from_secs(3 * 3600);

#[derive(Deserialize)]
struct Pulse {
    first: Option<v1::Time>,
    audit_first: Option<v1::Time>,
    audit_last: v1::Time,
    audit_resumed: v1::Time,
    beat_last: Option<v1::Time>,
    beat_interval: Option<Duration>,
    unheard: Option<(v1::Time, Sym)>,
    watch_last: Option<v1::Time>,
    gap: Option<v1::Time>,
    untracked: u64,
    overflowed: Option<v1::Time>,
    saw_events: bool,
}

impl From<Pulse> for SourceLiveness {
    fn from(old: Pulse) -> Self {
        Self {
            first: time(old.first),
            audit_first: time(old.audit_first),
            audit_last: old.audit_last.into(),
            audit_resumed: old.audit_resumed.into(),
            heartbeat_last: time(old.beat_last),
            heartbeat_interval: old.beat_interval,
            unheard: old.unheard.map(|(last, lease)| (last.into(), lease)),
            watch_last: time(old.watch_last),
            gap: time(old.gap),
            last_loss: time(old.gap),
            kueue_renewal: None,
            kueue_period: None,
            kueue_gap: None,
            clocks_differed: None,
            objects_lag: None,
            saw_events: old.saw_events,
        }
    }
}

#[derive(Deserialize)]
struct Sight {
    kind: v1::Kind,
    bodies: bool,
    bare: bool,
    statuses: bool,
    owns: bool,
    listing: Option<v1::Time>,
    unswept: Option<v1::Time>,
    listed: Option<v1::Time>,
    namespaces: Option<BTreeSet<Sym>>,
    watched: bool,
    lapsed: Option<Sym>,
}

impl From<Sight> for KindCoverage {
    fn from(old: Sight) -> Self {
        Self {
            kind: old.kind.into(),
            log: match (old.bodies, old.bare) {
                (false, false) => LogLevel::Unlogged,
                (false, true) => LogLevel::Metadata,
                (true, false) => LogLevel::Bodies,
                (true, true) => LogLevel::Mixed,
            },
            // This was not kept, and is set from the end of the log.
            last_bodiless: Time::MIN,
            statuses_logged: old.statuses,
            owns_workloads: old.owns,
            listing: time(old.listing),
            is_overdue: false,
            unswept: time(old.unswept),
            listed: time(old.listed),
            namespaces: old.namespaces.map(Arc::new),
            feed: match old.lapsed {
                Some(why) => Feed::Lapsed { was_watched: old.watched, why },
                None if old.watched => Feed::Watch,
                None => Feed::None,
            },
        }
    }
}

#[derive(Deserialize)]
struct Lapse {
    created: Option<v1::Time>,
    deleted: Option<v1::Time>,
}

pub(super) fn migrate(old: &OldRows<'_>, new: &mut NewRows) -> anyhow::Result<()> {
    let mut last_bodiless = Time::MIN;
    if let Some(pulse) = old.cell::<Pulse>(tag::PULSE)? {
        last_bodiless = pulse.audit_last.into();
        new.put("overflow", (), Overflow { count: pulse.untracked, last: time(pulse.overflowed) });
        new.put("sources", (), SourceLiveness::from(pulse));
    }
    for (lease, last) in old.rows::<Sym, v1::Time>(tag::BEATS)? {
        new.put("heartbeats", lease, Time::from(last));
    }
    for (kind, sight) in old.rows::<u64, Sight>(tag::SIGHTS)? {
        new.put("kinds", kind, KindCoverage { last_bodiless, ..sight.into() });
    }
    for (scope, lapse) in old.rows::<u64, Lapse>(tag::LAPSES)? {
        let (created, deleted) = (time(lapse.created), time(lapse.deleted));
        let until = created.max(deleted).unwrap_or_default() + LAPSE_MEMORY;
        new.put_expiring(
            "unnamed-writes",
            ScopeId::from_number(scope),
            until,
            UnnamedWrites { created, deleted, emptied: None },
        );
    }
    for (id, (count, last)) in old.rows::<u64, (u32, v1::Time)>(tag::EVENTS)? {
        let last = Time::from(last);
        new.put_expiring("events", EventId::from_number(id), last + EVENT_MEMORY, EventCount { count, last });
    }
    Ok(())
}
