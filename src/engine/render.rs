//! Turns the state into the report.

use std::collections::BTreeMap;

use super::{
    case::Case,
    judge::View,
    known::known_issue,
    ledger::{self, Waiter, quantities},
    rules,
    state::{CaseId, State, Timer},
    wording::Words,
};
use crate::model::{self, Confidence, Finding, FindingKind, Outcome, Quantities, QueueReport, Severity};

/// Any job is pending for a moment, so a report shows only those nearest to firing.
const PENDING: usize = 200;
const RELATED: usize = 50;
const WAITING_NAMES: usize = 20;

pub fn id_text(id: CaseId) -> String {
    format!("{:016x}", id.get())
}

impl State {
    pub fn render(&self, id: CaseId, case: &Case) -> Finding {
        let mut words = Words::new(self, case);
        let mut summary = rules::word(case, &mut words);
        if case.resolved.is_some_and(|(_, outcome)| outcome == Outcome::Retracted) {
            summary += " Kueue's own total has since shown that the quota was freed.";
        }
        // A Kueue outage is indexed under its own ID with the findings that it explains.
        let siblings = self.owner_cases.under(&case.root).filter(|_| !case.namespace.is_empty());
        let related = case.explained_by.iter().chain(siblings).chain(self.owner_cases.under(&id));
        let accruing =
            if case.kind == FindingKind::QuotaLeak && case.resolved.is_none() { &case.held[..] } else { &[] };
        let mut wasted_seconds = case.spending.total(accruing, self.now);
        wasted_seconds.values_mut().for_each(|seconds| *seconds = (*seconds * 1000.0).round() / 1000.0);
        Finding {
            id: id_text(id),
            kind: case.kind,
            cause: case.cause,
            state: if case.resolved.is_some() { model::State::Resolved } else { model::State::Firing },
            outcome: case.resolved.map(|(_, outcome)| outcome),
            severity: if case.confirmed { case.severity } else { Severity::Warning },
            confidence: if case.confirmed { Confidence::Confirmed } else { Confidence::Suspected },
            cluster: self.cluster.clone(),
            namespace: case.namespace.non_empty(),
            cluster_queue: case.queue.non_empty(),
            owner: case.owner.clone(),
            workloads: case.workloads.clone(),
            count: case.count,
            actor: case.actor.as_ref().and_then(|actor| actor.name.non_empty()),
            submitter: None,
            reason: None,
            flavors: vec![],
            preemptors: vec![],
            ignored: None,
            related: related.filter(|other| **other != id).take(RELATED).map(|other| id_text(*other)).collect(),
            explained_by: case.explained_by.map(id_text),
            since: case.since,
            fired_at: Some(case.fired),
            resolved_at: case.resolved.map(|(at, _)| at),
            held: quantities(&case.held),
            wasted_seconds,
            blocked: case.blocked.clone(),
            blocked_count: case.blocked_count,
            summary,
            remedy: words.remedy(),
            known_issue: known_issue(case),
            evidence: case.evidence.iter().map(|moment| moment.evidence()).collect(),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.cases.iter().map(|(id, case)| self.render(*id, case)).collect();
        let mut pending = BTreeMap::new();
        let units = self.timers.range(..).take(PENDING * 500).filter_map(|(_, timer)| match timer {
            Timer::Unit(unit) => View::new(self, *unit),
            _ => None,
        });
        for view in units.take(PENDING) {
            for watch in view.unit.watches.iter().filter(|watch| watch.part.is_none()) {
                let opening = view.opening(watch.kind, watch.cause, watch.since);
                let (id, mut case) = self.case_for(&opening);
                if self.cases.get(&id).is_none() {
                    (case.held, case.spending.until, case.confirmed) = (opening.held.clone(), self.now, !self.coasting);
                    case.absorb(opening);
                    let found = Finding { state: model::State::Pending, fired_at: None, ..self.render(id, &case) };
                    pending.entry(id).or_insert(found);
                }
            }
        }
        findings.extend(pending.into_values());
        findings
    }

    pub fn queue_reports(&self) -> Vec<QueueReport> {
        let mut leaked = BTreeMap::<_, ledger::Amounts>::new();
        for (_, case) in
            self.cases.iter().filter(|(_, case)| case.kind == FindingKind::QuotaLeak && case.resolved.is_none())
        {
            ledger::add(leaked.entry(&case.queue).or_default(), &case.held, 1);
        }
        let shown = self
            .queues
            .iter()
            .filter(|(name, queue)| !name.is_empty() && (queue.spec.is_some() || !queue.held.is_empty()));
        shown
            .map(|(name, queue)| {
                let mut flavors = BTreeMap::<_, Quantities>::new();
                for amount in &queue.held {
                    flavors
                        .entry(amount.flavor.clone())
                        .or_default()
                        .insert(amount.resource.clone(), ledger::base_units(amount));
                }
                QueueReport {
                    cluster: self.cluster.clone(),
                    name: name.clone(),
                    cohort: queue.spec.as_ref().and_then(|spec| spec.cohort.non_empty()),
                    held: quantities(&queue.held),
                    leaked: quantities(leaked.get(name).into_iter().flatten()),
                    flavors,
                    nominal: queue.spec.as_ref().map(|spec| quantities(&spec.nominal)),
                    waiting: self.waiters(name).iter().take(WAITING_NAMES).map(Waiter::label).collect(),
                    waiting_count: self.waiting_count(name),
                }
            })
            .collect()
    }
}
