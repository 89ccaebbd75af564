//! A finding as it is kept.

use super::Spending;
use crate::{
    engine::{
        cluster::{identifier, quota::Amounts},
        rules::{Culprit, Detail, Draft, Evidence, Explain, FindingFacts, Subject},
    },
    model::{Actor, Cause, FindingKind, Outcome, Owner, Severity, Sym, Time, Version},
    stored::record,
};

const KEPT_WORKLOADS: usize = 20;
const KEPT_EVIDENCE: usize = 20;

identifier! {
    /// One finding, from when it first fires until it is dropped.
    FindingId
}

impl std::fmt::Display for FindingId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.number())
    }
}

#[derive(Clone, PartialEq)]
pub struct FindingRecord {
    pub kind: FindingKind,
    pub cause: Cause,
    pub culprit: Culprit,
    /// How many findings of this culprit and slot came before it.
    pub episode: u32,
    pub namespace: Sym,
    pub owner: Owner,
    pub subject: Subject,
    pub detail: Detail,
    pub queue: Sym,
    pub workloads: Vec<Sym>,
    pub count: u32,
    pub actor: Option<Actor>,
    /// Who created the owner. Empty if that is unknown.
    pub submitter: Sym,
    pub since: Time,
    pub fired: Time,
    /// When it last fired again, or its churn last recurred.
    pub recurred: Time,
    pub resolved: Option<(Time, Outcome)>,
    pub severity: Severity,
    /// How many jobs it is firing for, and how many of those are certain.
    pub shares: u32,
    pub confirmed_shares: u32,
    pub confirmed: bool,
    /// No late record could disprove it, so its alert need not wait for any.
    pub prompt: bool,
    pub held: Amounts,
    /// The part of `held` whose shares are witnessed, which is all that a leak wastes.
    pub wasting: Amounts,
    /// One of its shares was witnessed.
    pub witnessed: bool,
    pub spending: Spending,
    /// The first of the `blocked_count` Workloads that wait for what it holds, as `namespace/name`.
    pub blocked: Vec<String>,
    pub blocked_count: u32,
    /// Since when freeing it would have let one of them fit.
    pub blocking_since: Option<Time>,
    pub evidence: Vec<Evidence>,
    /// The outage that accounts for it.
    pub explained_by: Option<FindingId>,
    /// The outage during which it last fired, whether or not that still accounts for it.
    pub during: Option<FindingId>,
    /// Kueue's version when it first fired.
    pub kueue: Option<Version>,
    /// Churn resolves at this time unless it recurs.
    pub quiet_at: Option<Time>,
    /// Its deadline.
    pub review: Option<Time>,
}

record!(FindingRecord as FindingRecordForm {
    "kind" kind: FindingKind,
    "cause" cause: Cause,
    "culprit" culprit: Culprit,
    "episode" episode: u32,
    "namespace" namespace: Sym,
    "owner" owner: Owner,
    "subject" subject: Subject,
    "detail" detail: Detail,
    "queue" queue: Sym,
    "workloads" workloads: Vec<Sym>,
    "count" count: u32,
    "actor" actor: Option<Actor>,
    "submitter" submitter: Sym,
    "since" since: Time,
    "fired" fired: Time,
    "recurred" recurred: Time,
    "resolved" resolved: Option<(Time, Outcome)>,
    "severity" severity: Severity,
    "shares" shares: u32,
    "confirmedShares" confirmed_shares: u32,
    "confirmed" confirmed: bool,
    "prompt" prompt: bool,
    "held" held: Amounts,
    "wasting" wasting: Amounts,
    "witnessed" witnessed: bool,
    "spending" spending: Spending,
    "blocked" blocked: Vec<String>,
    "blockedCount" blocked_count: u32,
    "blockingSince" blocking_since: Option<Time>,
    "evidence" evidence: Vec<Evidence>,
    "explainedBy" explained_by: Option<FindingId>,
    "during" during: Option<FindingId>,
    "kueue" kueue: Option<Version>,
    "quietAt" quiet_at: Option<Time>,
    "review" review: Option<Time>,
});

impl FindingRecord {
    /// A finding that has not fired yet.
    pub fn new(draft: &Draft) -> Self {
        Self {
            kind: draft.kind,
            cause: draft.cause,
            culprit: draft.culprit.clone(),
            episode: 0,
            namespace: Sym::default(),
            owner: Owner::default(),
            subject: draft.subject.clone(),
            detail: draft.detail.clone(),
            queue: Sym::default(),
            workloads: vec![],
            count: 0,
            actor: None,
            submitter: Sym::default(),
            since: draft.since,
            fired: draft.since,
            recurred: draft.since,
            resolved: None,
            severity: draft.detail.severity(),
            shares: 0,
            confirmed_shares: 0,
            confirmed: false,
            prompt: false,
            held: Amounts::new(),
            wasting: Amounts::new(),
            witnessed: false,
            spending: Spending::default(),
            blocked: vec![],
            blocked_count: 0,
            blocking_since: None,
            evidence: vec![],
            explained_by: None,
            during: None,
            kueue: None,
            quiet_at: None,
            review: None,
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.resolved.map(|(_, outcome)| outcome)
    }

    pub fn is_firing_leak(&self) -> bool {
        self.kind == FindingKind::QuotaLeak && self.resolved.is_none()
    }

    /// What its rule needs to word it.
    pub fn facts(&self, now: Time) -> FindingFacts<'_> {
        FindingFacts {
            since: self.since,
            cause: self.cause,
            namespace: &self.namespace,
            owner: &self.owner,
            subject: &self.subject,
            queue: &self.queue,
            workloads: &self.workloads,
            count: self.count,
            actor: self.actor.as_ref(),
            age: self.resolved.map_or(now, |(at, _)| at).since(self.since),
            outcome: self.outcome(),
            held: &self.held,
            blocked_count: self.blocked_count,
            jobs: self.shares,
        }
    }

    pub(super) fn take_in(&mut self, draft: Draft) {
        (self.cause, self.subject, self.detail) = (draft.cause, draft.subject, draft.detail);
        self.actor = draft.actor.or(self.actor.take());
        if !draft.queue.is_empty() {
            self.queue = draft.queue;
        }
        for name in draft.workloads {
            if !self.workloads.contains(&name) {
                self.workloads.push(name);
            }
        }
        self.workloads.drain(..self.workloads.len().saturating_sub(KEPT_WORKLOADS));
        self.add_evidence(draft.evidence);
    }

    /// Keeps the beginning and the end of a long story.
    pub(super) fn add_evidence(&mut self, evidence: Vec<Evidence>) {
        // Once the middle has been cut out, older evidence would only come back to be cut out again.
        let cut_until = self.evidence.last().map(|last| last.time).filter(|_| self.evidence.len() >= KEPT_EVIDENCE);
        for new in evidence.into_iter().filter(|new| cut_until.is_none_or(|until| new.time > until)) {
            match self
                .evidence
                .iter_mut()
                .find(|old| (old.time, &old.name, &old.what) == (new.time, &new.name, &new.what))
            {
                Some(old) => *old = new,
                None => self.evidence.push(new),
            }
        }
        self.evidence.sort_by_key(|evidence| evidence.time);
        if self.evidence.len() > KEPT_EVIDENCE {
            self.evidence.drain(KEPT_EVIDENCE / 2..self.evidence.len() - KEPT_EVIDENCE / 2);
        }
    }
}
