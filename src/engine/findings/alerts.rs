//! Decides when a change in a finding is passed on.
//!
//! The report shows a finding the moment that it fires. Its alert waits as long as records have lately been coming
//! late, since one of those could still disprove it, and a page cannot be taken back.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;

use super::{FindingId, FindingRecord, Findings};
use crate::model::{self, Cause, Finding, FindingKind, Outcome, Severity, Sym, Time};

/// A timed finding's alert waits this much more, for the first record that is late.
const MARGIN: Duration = Duration::from_secs(10);
/// An API server gives up on a batch after about two minutes.
const MAX_LATENESS: Duration = Duration::from_secs(130);
const LATENESS_MEMORY: Duration = Duration::from_secs(3600);

/// What a receiver would notice.
#[derive(PartialEq)]
struct Gist {
    cause: Cause,
    outcome: Option<Outcome>,
    severity: Severity,
    confirmed: bool,
    count: u32,
    actor: Option<Sym>,
    explained: bool,
}

impl Gist {
    fn of(record: &FindingRecord) -> Self {
        Self {
            cause: record.cause,
            outcome: record.outcome(),
            severity: record.severity,
            confirmed: record.confirmed,
            count: record.count,
            actor: record.actor.as_ref().map(|actor| actor.name.clone()),
            explained: record.explained_by.is_some(),
        }
    }
}

#[derive(Default)]
pub struct Alerts {
    /// What was passed on last, with the finding itself while it fires.
    told: HashMap<FindingId, (Gist, Option<Box<Finding>>)>,
    touched: BTreeSet<FindingId>,
    /// When each finding that late records brought about was first seen. More of them may be on their way.
    noticed: HashMap<FindingId, Time>,
    /// Late records have come since the last poll.
    catching_up: bool,
    /// No record is to come, so nothing need wait for one.
    ended: bool,
    /// The worst recent lateness, and when it was seen.
    lateness: (Duration, Time),
}

impl Alerts {
    pub fn touch(&mut self, ids: impl Iterator<Item = FindingId>) {
        self.touched.extend(ids);
    }

    /// Takes in the findings of a restored engine. Late records that follow did not bring these about.
    pub fn restore(&mut self, ids: impl Iterator<Item = FindingId>) {
        self.noticed.extend(ids.map(|id| (id, Time::MIN)));
        self.touched.extend(self.noticed.keys());
    }

    pub fn note_lateness(&mut self, lateness: Duration, now: Time) {
        let lateness = lateness.min(MAX_LATENESS);
        self.catching_up |= lateness > MARGIN;
        if lateness >= self.lateness.0 || now.since(self.lateness.1) > LATENESS_MEMORY {
            self.lateness = (lateness, now);
        }
    }

    fn hold(&self, record: &FindingRecord) -> Duration {
        match record.kind {
            FindingKind::Churn if record.prompt => Duration::ZERO,
            FindingKind::Churn => self.lateness.0,
            _ => self.lateness.0 + MARGIN,
        }
    }

    /// Lets the next poll give the findings that wait for late records, since none is to come.
    pub fn stop_waiting(&mut self) {
        self.ended = true;
    }

    pub fn poll(
        &mut self,
        findings: &Findings,
        now: Time,
        render: impl Fn(FindingId, &FindingRecord) -> Finding,
    ) -> Vec<Finding> {
        let (mut alerts, mut noticed) = (vec![], std::mem::take(&mut self.noticed));
        let (catching_up, ended) = (std::mem::take(&mut self.catching_up), std::mem::take(&mut self.ended));
        let mut touched = Vec::from_iter(std::mem::take(&mut self.touched));
        touched.sort_by_cached_key(|id| findings.get(*id).is_some_and(|record| record.explained_by.is_some()));
        for id in touched {
            let Some(record) = findings.get(id) else {
                let disproved = self.told.remove(&id).and_then(|(_, firing)| firing);
                alerts.extend(disproved.map(|finding| Finding {
                    state: model::State::Resolved,
                    outcome: Some(Outcome::Retracted),
                    resolved_at: Some(now),
                    ..*finding
                }));
                continue;
            };
            let (gist, told) = (Gist::of(record), self.told.get(&id));
            let announced = told.is_some_and(|(told, firing)| firing.is_some() && (told.confirmed || !gist.confirmed));
            if told.is_some_and(|(told, _)| *told == gist) {
                continue;
            }
            let began =
                if record.count > 1 && record.kind != FindingKind::Churn { record.recurred } else { record.fired };
            let began = noticed.remove(&id).unwrap_or(if catching_up { now } else { Time::MIN }).max(began);
            // Whether a receiver gets an explained finding depends on whether it got the outage.
            let awaits_outage = record.explained_by.is_some_and(|outage| !self.told.contains_key(&outage));
            let must_wait = awaits_outage || now < began + self.hold(record);
            if !announced && !ended && record.resolved.is_none() && must_wait {
                self.noticed.insert(id, began);
                self.touched.insert(id);
                continue;
            }
            let finding = render(id, record);
            self.told.insert(id, (gist, record.resolved.is_none().then(|| Box::new(finding.clone()))));
            alerts.push(finding);
        }
        // An outage goes before what it explains.
        alerts.sort_by_key(|finding| (finding.explained_by.is_some(), finding.fired_at));
        alerts
    }
}
