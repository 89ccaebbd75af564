//! The findings, which format 1 called cases, their waste, and Kueue's outage.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context as _, bail};
use serde::Deserialize;

use super::{NewRows, OldRows, split, tag, time};
use crate::{
    engine::{
        cluster::{FailedCalls, KueueSigns, ObjectId, quota::Amounts},
        findings::{self, DueWork, FindingId, FindingRecord, Outage},
        rules::{
            self, Culprit, Evidence, Subject, admission, admission_check, controller, evicted_repeatedly, finalizer,
            idle_pods, leak, recreated, stuck_gate, suspended, unadmitted, write_storm, writes_refused,
        },
    },
    model::{ObjectRef, Sym, Time},
    stored::v1::{self, Cause, FindingKind},
};

/// What stood for the owner in a finding about Kueue itself.
const NO_OWNER: u64 = 1;

#[derive(Deserialize)]
pub(super) struct Moment {
    time: v1::Time,
    actor: Sym,
    audit_id: Option<v1::Id>,
    kind: v1::Kind,
    name: Sym,
    what: Sym,
}

impl From<Moment> for Evidence {
    fn from(Moment { time, actor, audit_id, kind, name, what }: Moment) -> Self {
        Self { time: time.into(), actor, audit_id: audit_id.map(Into::into), kind: kind.into(), name, what }
    }
}

/// One set of fields served every rule.
#[derive(Deserialize)]
struct Detail {
    subject: v1::ObjectRef,
    imagined: bool,
    subject_deleted: bool,
    object: Option<v1::ObjectRef>,
    note: Sym,
    finalizers: Sym,
    gates: v1::Gates,
    number: u32,
    in_use: bool,
    elastic: bool,
    orphaned: bool,
    redis_cleanup: bool,
    span: Option<Duration>,
}

impl Detail {
    fn object(&self) -> anyhow::Result<ObjectRef> {
        Ok(self.object.clone().context("it names no object")?.into())
    }

    fn leak(&self, why: leak::Why) -> anyhow::Result<rules::Detail> {
        let (workload, finalizers) = (self.object()?, split(&self.finalizers, " "));
        let Self { in_use, orphaned, elastic, .. } = *self;
        Ok(leak::Detail { why, workload, finalizers, in_use, orphaned, elastic, hindrance: None }.into())
    }

    fn stuck_gate(&self, why: stuck_gate::Why) -> anyhow::Result<rules::Detail> {
        let (pod, gates) = (self.object()?, self.gates.into());
        Ok(stuck_gate::Detail { why, pod, gates, pods: self.number, redis_cleanup: self.redis_cleanup }.into())
    }

    fn of_rule(&self, kind: FindingKind, cause: Cause) -> anyhow::Result<rules::Detail> {
        let (note, number) = (self.note.clone(), self.number);
        Ok(match (kind, cause) {
            (_, Cause::Recreated) => {
                recreated::Detail { collected_for: note.non_empty(), admitted_for: self.span }.into()
            }
            (_, Cause::EvictedRepeatedly) => {
                let reason = evicted_repeatedly::EvictionReason::parse(&note);
                evicted_repeatedly::Detail {
                    reason: reason.context("its evictions have an unknown reason")?,
                    preemptors: vec![],
                }
                .into()
            }
            (_, Cause::WriteStorm) => {
                let span = self.span.context("its writes have no span")?;
                write_storm::Detail { object: self.object()?, writes: number, span }.into()
            }
            (_, Cause::WritesRefused) => {
                writes_refused::Detail { object: self.object()?, refusals: number, why: note }.into()
            }
            (_, Cause::EvictionStuck) => self.leak(leak::Why::EvictionStuck { reason: note })?,
            (_, Cause::OwnerFinished) => self.leak(leak::Why::OwnerFinished)?,
            (_, Cause::OwnerGone) => self.leak(leak::Why::OwnerGone)?,
            (_, Cause::NoPods) => self.leak(leak::Why::NoPods)?,
            (_, Cause::PodsNotRunning) => idle_pods::Detail {
                workload: self.object()?,
                pod_sets: split(&note, ", "),
                working: 0,
                idle: 0,
                is_duplicate: false,
                hindrance: None,
            }
            .into(),
            (_, Cause::Inherited) => self.stuck_gate(stuck_gate::Why::Inherited)?,
            (_, Cause::NotRemoved) => self.stuck_gate(stuck_gate::Why::NotRemoved)?,
            (FindingKind::StuckGate, Cause::NoWorkload) => self.stuck_gate(stuck_gate::Why::NoWorkload)?,
            (FindingKind::Unadmitted, Cause::NoWorkload | Cause::FinishedWorkload) => {
                unadmitted::Detail { pods: number }.into()
            }
            (_, Cause::NoWorkload | Cause::FinishedWorkload) => bail!("{cause:?} is no cause of {kind:?}"),
            (_, Cause::Finalizer) => {
                let finalizers = split(&self.finalizers, " ");
                finalizer::Detail { workload: self.object()?, finalizers, elastic: self.elastic }.into()
            }
            (_, Cause::Suspended) => suspended::Detail { job: self.object()?, hindrance: None }.into(),
            (_, Cause::Admission) => admission::Detail { workload: self.object()? }.into(),
            (_, Cause::AdmissionCheck) => admission_check::Detail { workload: self.object()?, check: note }.into(),
            (_, Cause::Controller) => controller::Detail { webhooks_fail: number > 0 }.into(),
        })
    }
}

#[derive(Deserialize)]
struct Spending {
    until: v1::Time,
    totals: BTreeMap<Sym, f64>,
    unbooked: BTreeMap<(i64, Sym, Sym), f64>,
}

#[derive(Deserialize)]
struct Case {
    kind: FindingKind,
    cause: Cause,
    root: u64,
    episode: u32,
    namespace: Sym,
    owner: v1::Owner,
    queue: Sym,
    workloads: Vec<Sym>,
    count: u32,
    actor: Option<v1::Actor>,
    since: v1::Time,
    fired: v1::Time,
    recurred: v1::Time,
    resolved: Option<(v1::Time, v1::Outcome)>,
    severity: v1::Severity,
    parts: u32,
    confirmed_parts: u32,
    confirmed: bool,
    prompt: bool,
    held: Vec<v1::Amount>,
    spending: Spending,
    blocked: Vec<String>,
    blocked_count: u32,
    detail: Detail,
    evidence: Vec<Moment>,
    explained_by: Option<u64>,
    kueue: Option<[u16; 3]>,
    quiet_at: Option<v1::Time>,
    wake: Option<v1::Time>,
}

impl Case {
    /// `witnessed` is what its witnessed shares hold, if it has any.
    fn record(self, during: Option<u64>, witnessed: Option<Amounts>) -> anyhow::Result<FindingRecord> {
        let Spending { until, mut totals, mut unbooked } = self.spending;
        let is_unwitnessed = self.parts > 0 && witnessed.is_none();
        if is_unwitnessed {
            // Its waste is counted again from its onset, once it is borne out.
            (totals, unbooked) = Default::default();
        }
        Ok(FindingRecord {
            kind: self.kind.into(),
            cause: self.cause.into(),
            culprit: if self.root == NO_OWNER {
                Culprit::Kueue
            } else {
                Culprit::Owner(ObjectId::from_number(self.root))
            },
            episode: self.episode,
            namespace: self.namespace,
            owner: self.owner.into(),
            detail: self.detail.of_rule(self.kind, self.cause)?,
            subject: Subject {
                object: self.detail.subject.into(),
                is_pod_group: self.detail.imagined,
                is_deleted: self.detail.subject_deleted,
            },
            queue: self.queue,
            workloads: self.workloads,
            count: self.count,
            actor: self.actor.map(Into::into),
            submitter: Sym::default(),
            since: self.since.into(),
            fired: self.fired.into(),
            recurred: self.recurred.into(),
            resolved: self.resolved.map(|(at, outcome)| (at.into(), outcome.into())),
            severity: self.severity.into(),
            shares: self.parts,
            confirmed_shares: self.confirmed_parts,
            confirmed: self.confirmed,
            prompt: self.prompt,
            held: v1::each(self.held),
            wasting: witnessed.filter(|_| self.kind == FindingKind::QuotaLeak).unwrap_or_default(),
            witnessed: !is_unwitnessed,
            spending: findings::Spending { until: until.into(), totals, unbooked, ..Default::default() },
            blocked: self.blocked,
            blocked_count: self.blocked_count,
            blocking_since: None,
            evidence: v1::each(self.evidence),
            explained_by: self.explained_by.map(FindingId::from_number),
            during: self.explained_by.or(during).map(FindingId::from_number),
            kueue: self.kueue,
            quiet_at: time(self.quiet_at),
            review: time(self.wake),
        })
    }
}

#[derive(Deserialize)]
struct WasteKey {
    day: i64,
    namespace: Sym,
    queue: Sym,
    flavor: Sym,
    resource: Sym,
    cause: Cause,
}

#[derive(Deserialize)]
struct Kueue {
    version: Option<[u16; 3]>,
    namespace: Sym,
    alive: Option<v1::Time>,
    has_lease: bool,
    failures: u32,
    first_failure: v1::Time,
    last_failure: v1::Time,
    webhook: Sym,
    due: u32,
    due_since: v1::Time,
    outage: Option<u64>,
    down: bool,
}

impl From<Kueue> for KueueSigns {
    fn from(old: Kueue) -> Self {
        let (first, last) = (old.first_failure.into(), old.last_failure.into());
        let calls = FailedCalls { count: old.failures, first, last, webhook: old.webhook };
        Self {
            version: old.version,
            namespace: old.namespace,
            last_sign: time(old.alive),
            has_lease: old.has_lease,
            has_audited_lease: old.has_lease,
            failed_calls: (calls.count > 0).then_some(calls),
            ..Self::default()
        }
    }
}

fn migrate_kueue(kueue: Kueue, cases: &BTreeMap<u64, Case>, outage_ends: Option<Time>, new: &mut NewRows) {
    let firing = kueue.outage.filter(|_| kueue.down).and_then(|id| cases.get(&id));
    new.put("controller-outage", (), firing.map(|case| Time::from(case.recurred)));
    let explains_until = outage_ends.filter(|_| !kueue.down);
    new.put("outage", (), Outage { finding: kueue.outage.map(FindingId::from_number), explains_until });
    new.put("due-work", (), DueWork { jobs: kueue.due, since: kueue.due_since.into() });
    new.put("kueue", (), KueueSigns::from(kueue));
}

pub(super) fn migrate(
    old: &OldRows<'_>,
    outage_ends: Option<Time>,
    mut witnessed: BTreeMap<u64, Amounts>,
    new: &mut NewRows,
) -> anyhow::Result<()> {
    let cases = old.table::<Case>(tag::CASES)?;
    if let Some(kueue) = old.cell(tag::KUEUE)? {
        migrate_kueue(kueue, &cases, outage_ends, new);
    }
    // The index of each owner's findings also had each outage's. A finding keeps the latest of its outages.
    let mut explained = old.set::<(u64, u64)>(tag::OWNER_CASES)?;
    explained.retain(|(outage, _)| cases.contains_key(outage));
    explained.sort_by_key(|(outage, _)| cases[outage].since);
    let during: BTreeMap<_, _> = explained.into_iter().map(|(outage, case)| (case, outage)).collect();
    for (number, case) in cases {
        let (id, record) =
            (FindingId::from_number(number), case.record(during.get(&number).copied(), witnessed.remove(&number)));
        new.put("findings", id, record.with_context(|| format!("cannot read finding {id} in format 1"))?);
    }
    for (key, seconds) in old.rows::<WasteKey, f64>(tag::WASTE)? {
        let WasteKey { day, namespace, queue, flavor, resource, cause } = key;
        let key = findings::WasteKey { day, namespace, queue, flavor, resource, cause: cause.into() };
        let until = key.expires();
        new.put_expiring("waste", key, until, seconds);
    }
    Ok(())
}
