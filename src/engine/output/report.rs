//! Turns the state into the report's findings, queues and waste.

use std::collections::BTreeSet;

use crate::{
    engine::{
        cluster::quota::{Rival, quantities},
        findings::{FindingId, FindingRecord, Findings},
        rules::{self, Context, Explain, Rules, Standing, Words},
    },
    model::{Confidence, Evidence, Finding, KueueInstall, Severity, State, WasteRow, remedy_text, version_name},
};

/// Any job is pending for a moment, so a report shows only those nearest to firing.
const PENDING: usize = 200;
const RELATED: usize = 50;

/// All the state, for reading.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub cx: Context<'a>,
    pub rules: &'a Rules,
    pub findings: &'a Findings,
}

fn evidence(kept: &rules::Evidence) -> Evidence {
    Evidence {
        time: kept.time,
        actor: kept.actor.non_empty(),
        what: kept.what.clone(),
        object: format!("{}/{}", kept.kind.name(), kept.name),
        audit_id: kept.audit_id.clone(),
    }
}

impl Reader<'_> {
    pub fn finding(&self, id: FindingId, record: &FindingRecord) -> Finding {
        self.worded(id, record, false)
    }

    fn standing(&self, id: FindingId, record: &FindingRecord, is_pending: bool) -> Standing {
        let related = self.findings.related(id, record).take(RELATED).filter_map(|other| self.findings.get(other));
        Standing {
            is_pending,
            is_suspected: !record.confirmed,
            is_explained: record.explained_by.is_some(),
            related: related.filter(|other| other.resolved.is_none()).map(|other| other.cause).collect(),
        }
    }

    fn worded(&self, id: FindingId, record: &FindingRecord, is_pending: bool) -> Finding {
        let now = self.cx.cluster.now();
        let facts = record.facts(now);
        let mut words = Words::new(self.cx, &facts, self.standing(id, record, is_pending));
        let summary = record.detail.explain(&mut words);
        let known_issue = record.detail.known_bugs(&words).into_iter().find_map(|bug| bug.affecting(record.kueue));
        let steps = words.steps();
        let mut wasted_seconds = record.wasted(self.cx.cluster);
        wasted_seconds.values_mut().for_each(|seconds| *seconds = (*seconds * 1000.0).round() / 1000.0);
        let is_overrated = !record.confirmed && record.severity == Severity::Critical;
        Finding {
            id: id.to_string(),
            kind: record.kind,
            cause: record.cause,
            state: if record.resolved.is_some() { State::Resolved } else { State::Firing },
            outcome: record.outcome(),
            severity: if is_overrated { Severity::Warning } else { record.severity },
            confidence: if record.confirmed { Confidence::Confirmed } else { Confidence::Suspected },
            cluster: self.cx.cluster.name().clone(),
            namespace: record.namespace.non_empty(),
            cluster_queue: record.queue.non_empty(),
            owner: record.owner.clone(),
            workloads: record.workloads.clone(),
            count: record.count,
            actor: record.actor.as_ref().and_then(|actor| actor.name.non_empty()),
            submitter: record.submitter.non_empty(),
            reason: record.detail.reason(),
            flavors: BTreeSet::from_iter(record.held.iter().filter_map(|held| held.flavor.non_empty()))
                .into_iter()
                .collect(),
            related: self.findings.related(id, record).take(RELATED).map(|other| other.to_string()).collect(),
            explained_by: record.explained_by.map(|outage| outage.to_string()),
            since: record.since,
            fired_at: Some(record.fired),
            resolved_at: record.resolved.map(|(at, _)| at),
            held: quantities(&record.held),
            wasted_seconds,
            preemptors: record.detail.preemptors().iter().map(Rival::label).collect(),
            blocked: record.blocked.clone(),
            blocked_count: record.blocked_count,
            summary,
            remedy: remedy_text(&steps),
            steps,
            known_issue,
            evidence: record.evidence.iter().map(evidence).collect(),
            ..Finding::default()
        }
    }

    pub fn pending(&self) -> Vec<Finding> {
        let pending = self.findings.pending(self.cx, self.rules, PENDING).into_iter();
        let pending = pending.map(|(id, record)| Finding {
            state: State::Pending,
            fired_at: None,
            ..self.worded(id, &record, true)
        });
        pending.collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.findings.iter().map(|(id, record)| self.finding(id, record)).chain(self.pending()).collect()
    }

    pub fn kueue(&self) -> Option<KueueInstall> {
        let (cluster, kueue) = (self.cx.cluster.name().clone(), self.cx.cluster.kueue());
        let (namespace, version) = (kueue.namespace.non_empty(), kueue.version.map(version_name));
        (namespace.is_some() || version.is_some()).then(|| KueueInstall {
            cluster,
            namespace,
            deployment: kueue.deployment(),
            version,
        })
    }

    pub fn waste(&self) -> Vec<WasteRow> {
        let rows = self.findings.waste(self.cx.cluster).into_iter().map(|(key, seconds)| WasteRow {
            day: key.start().utc().date_naive(),
            cluster: self.cx.cluster.name().clone(),
            namespace: key.namespace,
            queue: key.queue,
            flavor: key.flavor,
            cause: key.cause,
            resource: key.resource,
            seconds,
        });
        rows.collect()
    }
}
