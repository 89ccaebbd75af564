//! Turns the timed rules' claims about a job into findings, once each has held for its time.

use std::time::Duration;

use super::{FindingId, FindingRecord, Findings, outage::is_kueues_work, slot};
use crate::{
    engine::{
        cluster::{JobId, Knowledge, quota::Amounts},
        rules::{Claim, Context, Culprit, Draft, Evidence, JobView, Rules, Subject},
    },
    model::{Cause, FindingKind, Kind, Sym, Time},
    stored::record,
};

/// How long a leak waits for its objects to be read before it fires as suspected, and between further tries.
pub const READ_PATIENCE: Duration = Duration::from_secs(30);
/// A finding names no more than this many of one job's Workloads.
const NAMED_WORKLOADS: usize = 8;
/// With more unbooked jobs than this, every queue's ledger is taken to be short.
const UNBOOKED_CHECKED: usize = 512;

/// What is claimed about one job.
#[derive(Clone, Default, PartialEq)]
pub struct JobClaims {
    pub claims: Vec<TimedClaim>,
    /// When the job is judged again.
    pub deadline: Option<Time>,
    /// When its objects were asked to be read.
    pub read_asked: Option<Time>,
}

record!(JobClaims as JobClaimsForm {
    "claims" claims: Vec<TimedClaim>, "deadline" deadline: Option<Time>, "readAsked" read_asked: Option<Time>,
});

impl JobClaims {
    /// The job's share in a leak that is firing.
    pub(super) fn leak(&self) -> Option<&JobShare> {
        self.claims.iter().filter(|claim| claim.kind == FindingKind::QuotaLeak).find_map(|claim| claim.share.as_deref())
    }

    fn is_kueues_work(&self) -> bool {
        self.claims.iter().any(|claim| is_kueues_work(claim.kind, claim.cause))
    }
}

/// A claim that is being timed, or has fired.
#[derive(Clone, PartialEq)]
pub struct TimedClaim {
    pub kind: FindingKind,
    pub cause: Cause,
    pub variant: u64,
    pub since: Time,
    /// The job's objects were read after the claim fell due.
    pub verified: bool,
    /// `None` until it fires.
    pub share: Option<Box<JobShare>>,
}

record!(TimedClaim as TimedClaimForm {
    "kind" kind: FindingKind,
    "cause" cause: Cause,
    "variant" variant: u64,
    "since" since: Time,
    "verified" verified: bool,
    "share" share: Option<Box<JobShare>>,
});

/// One job's share in its owner's finding.
#[derive(Clone, PartialEq)]
pub struct JobShare {
    pub finding: FindingId,
    /// The cause that has fired, which stands until a new claim has held for its own time.
    pub cause: Cause,
    pub queue: Sym,
    pub held: Amounts,
    /// At some time, no record that it rests on could have been lost, or a witness bore it out. Until then it is only
    /// suspected, and wastes nothing.
    pub witnessed: bool,
    pub confirmed: bool,
}

record!(JobShare as JobShareForm {
    "finding" finding: FindingId,
    "cause" cause: Cause,
    "queue" queue: Sym,
    "held" held: Amounts,
    "witnessed" witnessed: bool,
    "confirmed" confirmed: bool,
});

/// Carries on the timing of a claim that was made before, or starts that of a new one.
fn time(job: &JobView<'_>, claim: &Claim, earlier: &[TimedClaim]) -> TimedClaim {
    let earlier = earlier.iter().find(|old| slot(old.kind, old.cause) == slot(claim.kind, claim.cause));
    let mut timed = match earlier.filter(|old| (old.cause, old.variant) == (claim.cause, claim.variant)) {
        Some(same) => same.clone(),
        None => {
            let share = earlier.and_then(|old| old.share.clone()).filter(|_| claim.carries_on);
            let (onset, now) = (job.tracked.changed.max(claim.initial_onset), job.cluster.now());
            let since = if onset == Time::MIN { now } else { onset.min(now) };
            TimedClaim { kind: claim.kind, cause: claim.cause, variant: claim.variant, since, verified: false, share }
        }
    };
    if timed.share.is_none() {
        timed.since = timed.since.max(claim.onset_not_before);
    }
    timed
}

/// What a claim would fire, and the quota that it is about.
fn draft(rules: &Rules, job: &JobView<'_>, timed: &TimedClaim) -> Option<(Draft, Amounts)> {
    let mut description = rules.describe(job, timed.kind, timed.cause)?;
    description.workloads.drain(..description.workloads.len().saturating_sub(NAMED_WORKLOADS));
    let draft = Draft {
        culprit: description.culprit.or_else(|| job.cluster.owner_of_job(job.id).map(Culprit::Owner))?,
        kind: timed.kind,
        cause: timed.cause,
        since: timed.since,
        subject: Subject::of(job.subject),
        detail: description.detail,
        queue: job.queue.clone(),
        workloads: description.workloads,
        actor: None,
        evidence: description.state.map(|state| Evidence { time: timed.since, ..state }).into_iter().collect(),
        jobs: vec![job.id],
    };
    Some((draft, description.held))
}

/// Whether no record that a claim rests on can have been lost.
fn is_unbroken(job: &JobView<'_>, claim: &Claim, since: Time) -> bool {
    let coverage = job.cluster.coverage();
    // A record that followed the onset may be dated before it, by another API server's clock.
    let slack = coverage.clock_slack();
    let (oldest, since) = (job.records_needed_since(claim, since) - slack, since - slack);
    let kinds = [&Kind::workload(), &Kind::pod(), &job.subject.kind];
    // What Kueue did before the onset cannot have ended a leak.
    kinds.into_iter().all(|kind| coverage.is_unbroken_since(kind, oldest))
        && coverage.has_kueues_writes_since(if claim.kind == FindingKind::QuotaLeak { since } else { oldest })
}

impl JobClaims {
    fn judge_again_at(&mut self, at: Time) {
        self.deadline = Some(self.deadline.map_or(at, |deadline| deadline.min(at)));
    }
}

impl Findings {
    pub fn next_job_deadline(&self) -> Option<Time> {
        self.job_deadlines.next()
    }

    pub fn pop_due_job(&mut self, now: Time) -> Option<JobId> {
        self.job_deadlines.pop_due(now)
    }

    /// Asks the rules about a job, and fires, updates or resolves its findings. Gives whether anything is claimed.
    pub fn judge(&mut self, cx: Context<'_>, rules: &mut Rules, id: JobId) -> bool {
        let Some(job) = JobView::new(cx, id) else { return false };
        self.unbooked.set(id, job.runs_unbooked());
        let mut claims = rules.claims(&job);
        claims.retain(|claim| !job.limits.disabled.contains(&claim.cause));
        claims.dedup_by_key(|claim| slot(claim.kind, claim.cause));
        if claims.is_empty() && !self.claims.contains(&id) {
            return false;
        }
        let old = self.claims.get(&id).cloned().unwrap_or_default();
        let timed = claims.iter().map(|claim| time(&job, claim, &old.claims)).collect();
        let mut new = JobClaims { claims: timed, deadline: None, read_asked: old.read_asked };
        self.end_lapsed_claims(cx, rules, &job, &old, &mut new);
        self.count_due_work(cx.cluster.now(), old.is_kueues_work(), new.is_kueues_work());
        for (index, claim) in claims.iter().enumerate() {
            self.fire_or_wait(cx, rules, &job, claim, (&mut new, index));
        }

        self.job_deadlines.replace(old.deadline, new.deadline, id);
        let is_claimed = !new.claims.is_empty();
        if !is_claimed {
            self.claims.remove(&id);
        } else if new != old {
            self.claims.insert(id, new);
        }
        is_claimed
    }

    /// Takes the job out of the findings that no claim carries on.
    fn end_lapsed_claims(
        &mut self,
        cx: Context<'_>,
        rules: &Rules,
        job: &JobView<'_>,
        old: &JobClaims,
        new: &mut JobClaims,
    ) {
        // What has fired stays while the job cannot be seen clearly: not seeing is not recovering.
        let is_unclear = job.has_opaque_workload && !job.subject.is_gone();
        for (claim, share) in old.claims.iter().filter_map(|claim| Some((claim, claim.share.as_deref()?))) {
            if new.claims.iter().any(|new| new.share.as_ref().is_some_and(|new| new.finding == share.finding)) {
                continue;
            }
            if is_unclear {
                new.claims.push(claim.clone());
            } else {
                let outcome = rules.outcome(job, claim.kind, share.cause).unwrap_or(job.plain_outcome());
                self.leave(cx, job.id, share, outcome);
            }
        }
    }

    /// Finds the loaded jobs that run with no quota in the ledger.
    pub fn find_unbooked(&mut self, cx: Context<'_>) {
        for job in cx.cluster.jobs().iter().filter_map(|(id, _)| JobView::new(cx, id)) {
            self.unbooked.set(job.id, job.runs_unbooked());
        }
    }

    /// Whether a job that runs with no quota in the ledger may hold some in this ClusterQueue.
    fn is_ledger_short(&self, cx: Context<'_>, queue: &Sym) -> bool {
        let mut jobs = self.unbooked.iter().filter_map(|id| JobView::new(cx, *id));
        jobs.by_ref().take(UNBOOKED_CHECKED).any(|job| job.may_use(queue)) || jobs.next().is_some()
    }

    /// With API access, a leak is confirmed only once its objects have been read.
    fn needs_reading(&self, job: &JobView<'_>, timed: &TimedClaim) -> bool {
        let has_access = || job.cluster.coverage().sources().watch_last.is_some();
        let is_visible = || job.knowledge(&Kind::workload(), None) != Knowledge::Nothing;
        self.verifies && timed.kind == FindingKind::QuotaLeak && !timed.verified && has_access() && is_visible()
    }

    fn fire_or_wait(
        &mut self,
        cx: Context<'_>,
        rules: &mut Rules,
        job: &JobView<'_>,
        claim: &Claim,
        (claims, index): (&mut JobClaims, usize),
    ) {
        let (timed, now) = (claims.claims[index].clone(), cx.cluster.now());
        let due = claim.fire_not_before.max(timed.since + claim.after);
        if due > now {
            claims.judge_again_at(due);
            if timed.share.is_none() {
                return;
            }
        }
        let needs_reading = self.needs_reading(job, &timed);
        let (coverage, testimony) =
            (cx.cluster.coverage(), job.hear_witnesses(claim, timed.since, &|queue| self.is_ledger_short(cx, queue)));
        let is_borne_out = || !testimony.contradicts && (testimony.vouches || is_unbroken(job, claim, timed.since));
        // A claim that carries on an earlier one says nothing for it until it has held for its own time.
        let witnessed = timed.share.as_ref().is_some_and(|share| share.witnessed)
            || due <= now && !needs_reading && !cx.cluster.is_coasting() && is_borne_out();
        if !witnessed {
            coverage.caught_up_at().into_iter().chain(testimony.ask_again).for_each(|at| claims.judge_again_at(at));
            if timed.share.is_none() && coverage.is_in_past_silence() {
                return;
            }
        }
        if needs_reading && !witnessed && due <= now {
            self.reads.push(job.id);
            let asked = *claims.read_asked.insert(claims.read_asked.filter(|asked| *asked >= due).unwrap_or(now));
            let tries = now.since(asked).as_secs() / READ_PATIENCE.as_secs();
            claims.judge_again_at(asked + READ_PATIENCE * (tries as u32 + 1));
            if timed.share.is_none() && tries == 0 {
                return;
            }
        }
        // A watch that has only paused comes back without a list, and so without every job being judged again.
        if !witnessed && cx.cluster.coverage().sources().watch_last.is_some() {
            claims.judge_again_at(now + 2 * READ_PATIENCE);
        }
        let Some((draft, held)) = draft(rules, job, &timed) else { return };
        let share = JobShare {
            finding: FindingId::default(),
            cause: timed.share.as_ref().filter(|_| due > now).map_or(claim.cause, |share| share.cause),
            queue: job.queue.clone(),
            held,
            witnessed,
            confirmed: witnessed && !claim.doubtful && !testimony.contradicts,
        };
        let share = match timed.share.filter(|old| self.records.contains(&old.finding)) {
            Some(old) => self.update_share(cx, job.id, &old, share, draft),
            None => {
                // An outage must be known before what it explains.
                rules.review(cx, self);
                self.join(cx, job.id, share, draft)
            }
        };
        claims.claims[index].share = Some(Box::new(share));
    }

    /// The objects of a job's read request have been read and applied.
    pub(super) fn note_verified(&mut self, job: JobId) {
        let Some(claims) = self.claims.get_mut(&job) else { return };
        let asked = claims.read_asked;
        for claim in claims.claims.iter_mut().filter(|claim| asked.is_some_and(|asked| asked >= claim.since)) {
            claim.verified = true;
        }
    }

    /// Takes the jobs that have asked for their objects to be read.
    pub fn take_reads(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.reads)
    }

    /// Whether a claim of this kind holds for the job, whether or not it has fired.
    pub fn is_claimed(&self, job: JobId, kind: FindingKind) -> bool {
        self.claims.get(&job).is_some_and(|claims| claims.claims.iter().any(|claim| claim.kind == kind))
    }

    pub fn awaits_read(&self, job: JobId) -> bool {
        let is_unread = |claim: &TimedClaim| claim.kind == FindingKind::QuotaLeak && !claim.verified;
        self.claims.get(&job).is_some_and(|claims| claims.claims.iter().any(is_unread))
    }

    /// The findings that the `limit` jobs with the nearest deadlines would fire, and that do not exist yet.
    pub fn pending(&self, cx: Context<'_>, rules: &Rules, limit: usize) -> Vec<(FindingId, FindingRecord)> {
        let mut pending = std::collections::BTreeMap::new();
        for job in self.job_deadlines.keys().filter_map(|id| JobView::new(cx, *id)).take(limit) {
            let claims = self.claims.get(&job.id).into_iter().flat_map(|claims| &claims.claims);
            for (draft, held) in
                claims.filter(|timed| timed.share.is_none()).filter_map(|timed| draft(rules, &job, timed))
            {
                let (id, mut record) = self.record_for(cx, &draft);
                if !self.records.contains(&id) {
                    (record.held, record.confirmed) = (held, !cx.cluster.is_coasting());
                    record.wasting = record.held.clone();
                    record.spending.until = cx.cluster.now();
                    self.take_in(&mut record, draft);
                    pending.entry(id).or_insert(record);
                }
            }
        }
        pending.into_iter().collect()
    }
}
