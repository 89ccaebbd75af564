//! What the counting rules do to findings.

use super::Findings;
use crate::{
    engine::{
        cluster::{JobId, quota::add},
        rules::{Attempt, CauseInfo, Context, Culprit, Draft, Occurrences, OpenFinding, Reporter},
    },
    model::{Actor, Outcome, Severity, Sym, Time},
};

impl Reporter for Findings {
    fn raise(&mut self, cx: Context<'_>, draft: Draft, occurrences: Occurrences) {
        if cx.limits_of(&draft.culprit, &draft.queue).disabled.contains(&draft.cause) {
            return;
        }
        let (id, mut record) = self.fire(cx, draft, occurrences.count);
        for attempt in occurrences.discarded {
            record.spending.add(&attempt.held, attempt.from, attempt.to);
            record.held = attempt.held;
        }
        if let Some(fired) = occurrences.fired {
            record.recurred = fired;
            if record.count == occurrences.count {
                record.fired = fired;
            }
        }
        if occurrences.critical_from.is_some_and(|count| record.count >= count) {
            record.severity = Severity::Critical;
        }
        (record.quiet_at, record.prompt) = (occurrences.quiet_at, occurrences.prompt);
        record.confirmed |= occurrences.confirmed;
        let is_outage = record.culprit == Culprit::Kueue;
        self.store(cx, id, record);
        if is_outage {
            self.begin_outage(id);
        }
    }

    fn open(&self, culprit: &Culprit, info: &CauseInfo) -> Option<OpenFinding> {
        let (_, record) =
            self.latest(culprit, info.kind, info.cause).filter(|(_, record)| record.resolved.is_none())?;
        Some(OpenFinding { resolves_when_quiet: record.quiet_at.is_some() })
    }

    fn resolve(&mut self, cx: Context<'_>, culprit: &Culprit, info: &CauseInfo, outcome: Outcome) {
        if let Some((id, _)) = self.latest(culprit, info.kind, info.cause) {
            self.resolve_record(cx, id, outcome);
            self.end_outage(cx, id);
        }
    }

    fn discard(&mut self, cx: Context<'_>, culprit: &Culprit, info: &CauseInfo, attempt: &Attempt, beside: bool) {
        if let Some((id, record)) = self.latest(culprit, info.kind, info.cause) {
            let mut record = record.clone();
            record.spending.add(&attempt.held, attempt.from, attempt.to);
            record.count += 1;
            add(&mut record.held, &attempt.held, beside.into());
            self.store(cx, id, record);
        }
    }

    fn name_actor(&mut self, culprit: &Culprit, info: &CauseInfo, workload: &Sym, actor: &Actor) {
        let latest = self.latest(culprit, info.kind, info.cause);
        let id = latest
            .filter(|(_, record)| record.actor.is_none() && record.workloads.contains(workload))
            .map(|(id, _)| id);
        if let Some(record) = id.and_then(|id| self.records.get_mut(&id)) {
            record.actor = Some(actor.clone());
        }
    }

    fn leaking_since(&self, job: JobId) -> Option<Time> {
        Some(self.records.get(&self.claims.get(&job)?.leak()?.finding)?.since)
    }

    fn kueue_work_due_since(&self) -> Option<Time> {
        (self.due_work.jobs > 0).then_some(self.due_work.since)
    }
}
