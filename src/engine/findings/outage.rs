//! A finding about Kueue itself explains the findings that a running Kueue would have prevented.

use super::{FindingId, FindingRecord, Findings};
use crate::{
    engine::{
        cluster::REACTION,
        rules::{Context, Culprit, Rules},
    },
    model::{Cause, FindingKind, Time},
    stored::record,
};

#[derive(Clone, Default)]
pub struct Outage {
    /// The outage that is firing, or that still explains what it left undone.
    pub finding: Option<FindingId>,
    /// Once Kueue is back, this is when it has had time to catch up.
    pub explains_until: Option<Time>,
}

record!(Outage as OutageForm { "finding" finding: Option<FindingId>, "explainsUntil" explains_until: Option<Time> });

/// The jobs that wait for something that Kueue does.
#[derive(Clone, Default)]
pub struct DueWork {
    pub jobs: u32,
    /// Since when there have been any.
    pub since: Time,
}

record!(DueWork as DueWorkForm { "jobs" jobs: u32, "since" since: Time });

pub(super) fn is_kueues_work(kind: FindingKind, cause: Cause) -> bool {
    Rules::causes().any(|info| (info.kind, info.cause) == (kind, cause) && info.kueues_work)
}

impl Findings {
    pub(super) fn count_due_work(&mut self, now: Time, was_due: bool, is_due: bool) {
        if was_due != is_due {
            let due = self.due_work.get_mut();
            if due.jobs == 0 {
                due.since = now;
            }
            due.jobs = due.jobs.saturating_add_signed(if is_due { 1 } else { -1 });
        }
    }

    /// An outage takes a while to become certain, so some of the findings that it explains have fired before it.
    pub(super) fn begin_outage(&mut self, outage: FindingId) {
        *self.outage.get_mut() = Outage { finding: Some(outage), explains_until: None };
        let is_explained = |record: &FindingRecord| {
            record.resolved.is_none() && self.outage_explaining(record.kind, record.cause, record.since).is_some()
        };
        // One that an earlier outage still explains passes to this one.
        let affected = self
            .iter()
            .filter(|(_, record)| is_explained(record) || record.resolved.is_none() && record.explained_by.is_some());
        for id in affected.map(|(id, _)| id).collect::<Vec<_>>() {
            let Some(record) = self.records.get_mut(&id) else { continue };
            record.explained_by = Some(outage);
            record.during.replace(outage).into_iter().for_each(|earlier| self.by_outage.remove(&(earlier, id)));
            self.by_outage.insert((outage, id));
        }
    }

    /// Notes that a finding has resolved, which matters if it is the outage.
    pub(super) fn end_outage(&mut self, cx: Context<'_>, id: FindingId) {
        if self.outage.finding == Some(id) {
            self.outage.get_mut().explains_until =
                Some(cx.cluster.now() + cx.limits_of(&Culprit::Kueue, "").controller);
        }
    }

    /// The outage that accounts for a finding that is about to fire. What began well before it has a cause of its own.
    pub(super) fn outage_explaining(&self, kind: FindingKind, cause: Cause, since: Time) -> Option<FindingId> {
        let id = self.outage.finding.filter(|_| is_kueues_work(kind, cause))?;
        (since + REACTION >= self.records.get(&id)?.since).then_some(id)
    }

    /// Kueue has been back for long enough to catch up. What still fires has a cause of its own.
    pub(super) fn stop_explaining(&mut self, cx: Context<'_>) {
        let Some(outage) = std::mem::take(self.outage.get_mut()).finding else { return };
        for id in self.by_outage.under(&outage) {
            if let Some(record) = self.records.get_mut(id).filter(|record| record.resolved.is_none()) {
                record.accrue(cx.cluster);
                record.charge_outage();
                record.explained_by = None;
            }
        }
    }
}
