//! Findings: their timing, identity, severity and waste, and the hold on their alerts. Nothing here knows any one rule.

mod alerts;
mod blocking;
mod history;
mod outage;
mod record;
mod reporter;
mod shares;
pub mod story;
mod timing;
mod waste;

pub use self::{
    alerts::Alerts,
    history::{HistoryEntry, Landmark},
    outage::{DueWork, Outage},
    record::{FindingId, FindingRecord},
    timing::{JobClaims, JobShare, READ_PATIENCE, TimedClaim},
    waste::{Spending, WasteKey},
};
use super::{
    cluster::{Act, DeletionStep, JobId, Key, ObjectId, OwnerChange, Transition},
    rules::{Context, Culprit, Draft, Explain},
    undo::{Cell, Expiring, Set, Table, Timers, tables},
};
use crate::model::{Cause, FindingKind, KUEUE_GROUP, Outcome, Owner, Sym, Time, WriteTrace};

#[derive(Default)]
pub struct Findings {
    records: Table<FindingId, FindingRecord>,
    /// When each finding goes quiet, turns critical, or is old enough to be dropped.
    reviews: Timers<FindingId>,
    claims: Table<JobId, JobClaims>,
    /// When each job is judged again, although nothing about it may have changed.
    job_deadlines: Timers<JobId>,
    /// Each job's recent history, which becomes the evidence of its findings.
    histories: Table<JobId, Box<[HistoryEntry]>>,
    outage: Cell<Outage>,
    due_work: Cell<DueWork>,
    /// Resource seconds by day.
    waste: Expiring<WasteKey, f64>,
    by_culprit: Set<(Culprit, FindingId)>,
    /// The findings that fired during each outage.
    by_outage: Set<(FindingId, FindingId)>,
    /// Each ClusterQueue's jobs that have a firing leak.
    leaks: Set<(Sym, JobId)>,
    /// The jobs whose pods run with no quota in the ledger.
    unbooked: Set<JobId>,
    /// Release 0.1.0 made IDs in another way. A finding that began by this time may have been announced by it.
    first_release_until: Cell<Time>,
    /// A leak waits for its objects to be read before it fires as confirmed.
    verifies: bool,
    /// The jobs whose objects are to be read.
    reads: Vec<JobId>,
    /// The leaks that have just fired, and have not been weighed against who waits.
    unweighed: Vec<FindingId>,
    /// The ClusterQueues in which a firing leak has just changed its size.
    resized: Vec<Sym>,
}

tables!(Findings {
    stored {
        "findings" records,
        "finding-reviews" reviews,
        "claims" claims,
        "job-deadlines" job_deadlines,
        "job-histories" histories,
        "outage" outage,
        "due-work" due_work,
        "waste" waste,
        "first-release-until" first_release_until,
    }
    derived { unbooked, by_culprit, by_outage, leaks }
});

/// An owner has one open finding for each slot. A leak stays the same finding when its cause changes.
fn slot(kind: FindingKind, cause: Cause) -> (FindingKind, Option<Cause>) {
    (kind, (kind != FindingKind::QuotaLeak).then_some(cause))
}

impl Findings {
    pub fn new(verifies: bool) -> Self {
        Self { verifies, ..Self::default() }
    }

    pub fn get(&self, id: FindingId) -> Option<&FindingRecord> {
        self.records.get(&id)
    }

    /// The firing and the resolved findings, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (FindingId, &FindingRecord)> {
        self.records.iter().map(|(id, record)| (*id, record))
    }

    pub fn firing_leaks(&self) -> impl Iterator<Item = &FindingRecord> {
        self.iter().map(|(_, record)| record).filter(|record| record.is_firing_leak())
    }

    pub fn changed_since(&self, step: u64) -> impl Iterator<Item = FindingId> {
        self.records.changed_since(step).copied()
    }

    /// The outage that explains a finding, its owner's other findings, those of its rivals, and those that it explains.
    pub fn related<'a>(&'a self, id: FindingId, record: &'a FindingRecord) -> impl Iterator<Item = FindingId> {
        let siblings = self.by_culprit.under(&record.culprit).filter(|_| record.culprit != Culprit::Kueue);
        let rivals = record.detail.rivals().into_iter().flat_map(move |(rivals, cause)| {
            let theirs = rivals.iter().flat_map(|rival| self.by_culprit.under(&Culprit::Owner(rival.owner_id)));
            theirs.filter(move |other| {
                self.records.get(other).is_some_and(|other| other.cause == cause && other.culprit != record.culprit)
            })
        });
        record
            .explained_by
            .iter()
            .chain(siblings)
            .chain(rivals)
            .chain(self.by_outage.under(&id))
            .copied()
            .filter(move |other| *other != id)
    }

    /// The jobs that have a firing leak in a ClusterQueue.
    pub fn leaking_jobs(&self, queue: &Sym) -> impl Iterator<Item = JobId> {
        self.leaks.under(queue).copied()
    }

    pub fn observe(&mut self, cx: Context<'_>, act: Act<'_>, write: Option<WriteTrace>, transition: &Transition) {
        match transition {
            Transition::Verified(job) => self.note_verified(*job),
            Transition::Retired(job) => drop(self.histories.remove(job)),
            _ => _ = self.add_to_history(cx.cluster, act, write, transition),
        }
        match *transition {
            Transition::Owner { id, change: OwnerChange::Ended(_) } => self.end_churn(cx, id, Outcome::Recovered),
            Transition::Owner { id, change: OwnerChange::Deletion(step) } if step != DeletionStep::Requested => {
                self.end_churn(cx, id, Outcome::Removed);
            }
            _ => {}
        }
    }

    /// Churn that would resolve when it has gone quiet also resolves with its owner.
    fn end_churn(&mut self, cx: Context<'_>, owner: ObjectId, outcome: Outcome) {
        let is_churning = |id: &&FindingId| self.records.get(id).is_some_and(|record| record.quiet_at.is_some());
        for id in self.by_culprit.under(&Culprit::Owner(owner)).filter(is_churning).copied().collect::<Vec<_>>() {
            self.resolve_record(cx, id, outcome);
        }
    }

    /// The earliest deadline that [`run_deadline`](Self::run_deadline) deals with.
    pub fn next_deadline(&self) -> Option<Time> {
        self.reviews.next().into_iter().chain(self.outage.explains_until).min()
    }

    /// Deals with one deadline that has come, and gives whether there was one.
    pub fn run_deadline(&mut self, cx: Context<'_>) -> bool {
        let now = cx.cluster.now();
        if let Some(id) = self.reviews.pop_due(now) {
            self.review(cx, id);
        } else if self.outage.explains_until.is_some_and(|until| until <= now) {
            self.stop_explaining(cx);
        } else {
            return false;
        }
        true
    }

    pub fn expire(&mut self, now: Time) {
        self.waste.expire(now);
    }

    /// Builds the indexes from the loaded rows.
    pub fn rebuild(&mut self) {
        for (id, record) in self.records.iter() {
            self.by_culprit.insert((record.culprit.clone(), *id));
            record.during.into_iter().for_each(|outage| self.by_outage.insert((outage, *id)));
        }
        for (job, claims) in self.claims.iter() {
            claims.leak().into_iter().for_each(|share| self.leaks.insert((share.queue.clone(), *job)));
        }
    }

    /// The culprit's latest finding in this slot.
    fn latest(&self, culprit: &Culprit, kind: FindingKind, cause: Cause) -> Option<(FindingId, &FindingRecord)> {
        let records = self.by_culprit.under(culprit).filter_map(|id| Some((*id, self.records.get(id)?)));
        let in_slot = records.filter(|(_, record)| slot(record.kind, record.cause) == slot(kind, cause));
        in_slot.max_by_key(|(_, record)| record.episode)
    }

    /// The finding that a draft belongs to: the open one, one that it revives, or a new one, which is not stored yet.
    fn record_for(&self, cx: Context<'_>, draft: &Draft) -> (FindingId, FindingRecord) {
        let (namespace, owner) = match &draft.culprit {
            Culprit::Owner(id) => cx
                .cluster
                .objects()
                .get(*id)
                .map(|owner| (owner.namespace.clone(), owner.as_owner()))
                .unwrap_or_default(),
            Culprit::Queue(name) => (Sym::default(), cx.cluster.quota().as_owner(name)),
            Culprit::Kueue => (
                Sym::default(),
                Owner { api_group: KUEUE_GROUP.into(), kind: "Controller".into(), name: "kueue".into(), uid: None },
            ),
        };
        let latest = self.latest(&draft.culprit, draft.kind, draft.cause);
        let relapse = cx.limits_of(&draft.culprit, &draft.queue).relapse;
        let is_revived =
            |(at, outcome): (Time, Outcome)| draft.since.since(at) <= relapse && outcome != Outcome::Retracted;
        if let Some((id, record)) = latest.filter(|(_, record)| record.resolved.is_none_or(is_revived)) {
            return (id, record.clone());
        }
        let episode = latest.map_or(0, |(_, record)| record.episode + 1);
        // The ID rests on nothing that came before the finding, so that analyzers with different look-backs arrive at the
        // same one. The day tells an owner's findings apart, and leaves room for sources that date the onset differently.
        let occasion = if draft.culprit == Culprit::Kueue {
            draft.since.micros() as u64
        } else if draft.since <= *self.first_release_until {
            episode.into()
        } else {
            (draft.since.micros() / waste::DAY_MICROS) as u64
        };
        let mut key = Key::new(4).text(cx.cluster.name()).text(&namespace).text(&owner.kind).text(&owner.name);
        key = key.number(owner.uid.as_ref().map_or(0, |uid| uid.digest())).text(draft.kind.as_str());
        key = key.text(slot(draft.kind, draft.cause).1.map_or("", Cause::as_str)).number(occasion);
        while self.records.contains(&FindingId::from_number(key.get())) {
            key = key.number(0);
        }
        let submitter = if let Culprit::Owner(id) = draft.culprit { cx.cluster.objects().get(id) } else { None };
        let record = FindingRecord {
            episode,
            submitter: submitter.map(|owner| owner.creator.clone()).unwrap_or_default(),
            namespace,
            owner,
            fired: cx.cluster.now(),
            kueue: cx.cluster.kueue().version,
            ..FindingRecord::new(draft)
        };
        (FindingId::from_number(key.get()), record)
    }

    /// The finding that a draft fires or adds to, with the draft taken in. The caller stores it.
    fn fire(&self, cx: Context<'_>, draft: Draft, count: u32) -> (FindingId, FindingRecord) {
        let (id, mut record) = self.record_for(cx, &draft);
        if record.resolved.take().is_some() {
            (record.held, record.confirmed, record.blocking_since) = Default::default();
        }
        record.accrue(cx.cluster);
        record.count += count;
        record.recurred = cx.cluster.now();
        self.take_in(&mut record, draft);
        (id, record)
    }

    fn take_in(&self, record: &mut FindingRecord, mut draft: Draft) {
        draft.jobs.dedup();
        let mut evidence: Vec<_> = draft.jobs.iter().flat_map(|job| self.history_of(*job)).cloned().collect();
        evidence.append(&mut draft.evidence);
        record.take_in(Draft { evidence, ..draft });
    }

    fn resolve_record(&mut self, cx: Context<'_>, id: FindingId, outcome: Outcome) {
        if let Some(record) = self.records.get(&id).filter(|record| record.resolved.is_none()) {
            let resolved = Some((cx.cluster.now(), outcome));
            self.store(cx, id, FindingRecord { resolved, quiet_at: None, ..record.clone() });
        }
    }

    /// Works out what follows from a finding's state, and stores it if anything changed.
    fn store(&mut self, cx: Context<'_>, id: FindingId, mut record: FindingRecord) {
        let (limits, now) = (cx.limits_of(&record.culprit, &record.queue), cx.cluster.now());
        let review = match record.resolved {
            Some((at, _)) => cx.settings.retention.map(|retention| at + retention.max(limits.relapse)),
            None if record.kind == FindingKind::QuotaLeak => blocking::weigh_size(cx, &mut record),
            None => record.quiet_at,
        };
        // A leak's waste is booked only at its end, since it may still be retracted.
        if record.resolved.is_some() || record.kind == FindingKind::Churn {
            self.book_waste(&mut record);
        }
        let old_review = std::mem::replace(&mut record.review, review.map(|review| review.max(now)));
        self.reviews.replace(old_review, record.review, id);
        if self.records.get(&id) != Some(&record) {
            self.by_culprit.insert((record.culprit.clone(), id));
            self.records.insert(id, record);
        }
    }

    /// A finding's deadline has come: its churn has gone quiet, its leak has grown, or it is old enough to go.
    fn review(&mut self, cx: Context<'_>, id: FindingId) {
        let Some(record) = self.records.get(&id).cloned() else { return };
        if record.resolved.is_some() {
            self.records.remove(&id);
            self.by_culprit.remove(&(record.culprit, id));
            record.during.into_iter().for_each(|outage| self.by_outage.remove(&(outage, id)));
        } else if record.quiet_at.is_some_and(|quiet| quiet <= cx.cluster.now()) {
            self.resolve_record(cx, id, Outcome::Recovered);
        } else if record.kind == FindingKind::QuotaLeak {
            let mut leak = record;
            leak.accrue(cx.cluster);
            self.store(cx, id, leak);
        }
    }
}
