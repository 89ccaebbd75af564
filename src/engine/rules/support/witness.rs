//! Audit batches get lost without a trace, so a claim that rests on a record not having come is put to the witnesses.
//!
//! The heartbeats are heard in `Coverage`, and a read of the objects in `findings`. The other witnesses are here.

use std::time::Duration;

use super::{Claim, JobView};
use crate::{
    engine::cluster::{Knowledge, MOMENT, REACTION, Workload, quota::exceeds},
    model::{Amount, Census, Counted, Kind, Sym, Time, Trait},
};

/// Kueue writes a queue's total about a second after the change that it reflects.
const TOTAL_DELAY: Duration = Duration::from_secs(2);
/// A log that has lost a heartbeat has probably lost batches without one too. It is taken for lossy for this long.
const LOSSY_FOR: Duration = Duration::from_secs(24 * 3600);

/// Who can speak for or against a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Witnesses {
    None,
    /// The claim stands on quota being held, whatever the pods are doing.
    OfHeldQuota,
    /// It stands on quota being held with no pod at all.
    OfMissingPods,
    /// It stands on quota being held for pods that do not work.
    OfIdlePods,
    /// It stands on pods that run.
    OfRunningPods,
}

/// What the witnesses say of a claim.
#[derive(Clone, Copy, Default)]
pub struct Testimony {
    /// One of them speaks against it, or should have spoken for it and has not.
    pub contradicts: bool,
    /// One of them bears it out, which makes up for records that were lost.
    pub vouches: bool,
    /// They may have more to say at this time, although nothing changes.
    pub ask_again: Option<Time>,
}

impl<'a> JobView<'a> {
    /// Kueue's own total for the Workload's queue, once that has had time to reflect the ledger's last rise. A watch of
    /// Workloads needs no such witness.
    pub fn kueues_total(&self, workload: Workload<'_>) -> Option<&'a [Amount]> {
        let queue = self.cluster.quota().queue(&workload.cluster_queue)?;
        let is_settled = queue.seen > queue.rose && self.cluster.now() >= queue.seen + TOTAL_DELAY;
        let total = queue.spec.as_ref()?.reserved.as_deref().filter(|_| is_settled)?;
        (self.knowledge(&Kind::workload(), None) != Knowledge::Live).then_some(total)
    }

    /// Whether its pods run under Kueue with no quota in the ledger, as they do when its admission was lost.
    pub fn runs_unbooked(&self) -> bool {
        self.pods.staying() > 0
            && self.holding().next().is_none()
            && self.owner().queued
            && !self.owner().has_ended()
            && !self.owner().is_deleted()
            && self.history().ended_by_kueue.is_none()
    }

    /// Whether it may have been admitted to this ClusterQueue.
    pub fn may_use(&self, queue: &Sym) -> bool {
        let owner = self.owner();
        let by_label = || self.cluster.quota().route(&owner.namespace, &owner.owner()?.queue);
        self.queue.non_empty().or_else(by_label).is_none_or(|own| own == *queue)
    }

    /// Hears the witnesses of a claim that began at `since`. `ledger_is_short` says whether some job runs unbooked in
    /// a ClusterQueue.
    pub fn hear_witnesses(&self, claim: &Claim, since: Time, ledger_is_short: &dyn Fn(&Sym) -> bool) -> Testimony {
        match claim.witnesses {
            Witnesses::OfHeldQuota => self.on_held_quota(since, ledger_is_short),
            Witnesses::OfMissingPods | Witnesses::OfIdlePods => {
                let has_none = claim.witnesses == Witnesses::OfMissingPods;
                let contradicts = self.on_held_quota(since, ledger_is_short).contradicts
                    || !self.sees_pods_directly(since) && self.pods_seem_missing(has_none);
                Testimony { contradicts, vouches: has_none && self.owner_counts_no_pods(since), ask_again: None }
            }
            Witnesses::OfRunningPods => {
                let contradicts = !self.sees_pods_directly(since) && self.pods_seem_to_have_ended();
                Testimony { contradicts, ..Testimony::default() }
            }
            Witnesses::None => Testimony::default(),
        }
    }

    /// The oldest time from which no record may have been lost, for a claim that began at `since`.
    pub fn records_needed_since(&self, claim: &Claim, since: Time) -> Time {
        // Pods that run without quota may have been admitted at any time since their Workload was last seen.
        let unbooked =
            self.workloads.last().filter(|last| claim.witnesses == Witnesses::OfRunningPods && !last.holds());
        [claim.needs_records_since, unbooked.map(|workload| workload.object.seen)]
            .into_iter()
            .flatten()
            .fold(since, Time::min)
    }

    /// The Workload's own later record, and Kueue's total for its queue.
    fn on_held_quota(&self, since: Time, ledger_is_short: &dyn Fn(&Sym) -> bool) -> Testimony {
        let (coverage, now) = (self.cluster.coverage(), self.cluster.now());
        let Some(workload) = self.holding().min_by_key(|workload| workload.object.seen) else {
            return Testimony::default();
        };
        let seen = workload.object.seen;
        if seen > since + MOMENT && !coverage.is_listed_since(&Kind::workload(), seen) {
            // It was written after the onset and still held its quota, so what a total lacks is another's.
            let vouches = coverage.is_unbroken_since(&Kind::workload(), seen) && coverage.has_kueues_writes_since(seen);
            return Testimony { vouches, ..Testimony::default() };
        }
        let queue = self.cluster.quota().queue(&workload.cluster_queue);
        let Some((queue, total)) = queue.zip(self.kueues_total(workload)) else { return Testimony::default() };
        let contradicts = exceeds(&queue.held, total);
        let loss = coverage.sources().last_loss.unwrap_or_default();
        // A job that started in a hole of the log shows in no record, and its quota could cancel a lost release.
        let last_hole = coverage.seen_parts(now - LOSSY_FOR, now).skip(1).last().map(|(resumed, _)| resumed);
        // A batch of Kueue's that held this release may have held another's admission too, and the total hides both.
        let agrees = !contradicts
            && coverage.has_kueues_writes_since(since)
            && last_hole.is_none_or(|resumed| coverage.is_listed_since(&Kind::workload(), resumed))
            && !exceeds(total, &queue.held)
            && queue.seen > loss.max(since + MOMENT)
            && queue.seen >= queue.changed;
        // A lost admission cancels a lost release in the total. It shows when its pods start, so they get time for that.
        let settled = loss + REACTION;
        let ask_again = (agrees && settled > now).then_some(settled);
        Testimony {
            contradicts,
            vouches: agrees && settled <= now && !ledger_is_short(&workload.cluster_queue),
            ask_again,
        }
    }

    /// A watch, or a list since the onset, is a better witness of the pods than any count of them.
    fn sees_pods_directly(&self, since: Time) -> bool {
        let is_listed = self.cluster.coverage().is_listed_since(&Kind::pod(), since);
        is_listed || self.knowledge(&Kind::pod(), None) == Knowledge::Live
    }

    /// The owner's own count of its pods. The outer `None` is for an owner whose status is not known.
    fn census(&self) -> Option<Option<Census>> {
        let facts = self.subject.owner().filter(|_| self.subject.is_current())?.body.facts.as_ref()?;
        Some(facts.census.filter(|census| matches!(census.of, Counted::Pods | Counted::Workers)))
    }

    fn log_has_lost_records(&self) -> bool {
        self.cluster.coverage().sources().gap.is_some_and(|gap| self.cluster.now().since(gap) <= LOSSY_FOR)
    }

    /// Whether a Job has said since the onset that it runs nothing, and no pod can have been missed after that.
    fn owner_counts_no_pods(&self, since: Time) -> bool {
        let (coverage, seen) = (self.cluster.coverage(), self.subject.seen);
        self.has_trait(self.subject, Trait::BatchJob)
            && self.census().flatten().is_some_and(|census| census.active == 0)
            && !self.subject.is_owner_that(|owner| owner.body.suspended)
            && seen > since + MOMENT
            && [&Kind::pod(), &self.subject.kind].into_iter().all(|kind| coverage.is_unbroken_since(kind, seen))
    }

    /// Whether a Job's status is still that from before it was resumed. Its controller answers a resume at once, even if
    /// no pod can be made, and that record travels with the pods' own.
    fn awaits_job_status(&self) -> bool {
        self.subject.is_owner_that(|owner| {
            !owner.body.suspended && owner.body.facts.as_ref().is_some_and(|facts| !facts.started)
        })
    }

    /// Whether the owner or Kueue knows of pods that the log has not shown. `has_none` says that it shows none.
    fn pods_seem_missing(&self, has_none: bool) -> bool {
        // `PodsReady` may stay true after pods fail, so it speaks only of pods that were never seen to run.
        let has_run = self.tracked.pod_sets.iter().any(|pod_set| pod_set.ran);
        let kueue_knows_more = !has_run && self.holding().any(|workload| workload.pods_ready);
        let is_job = self.has_trait(self.subject, Trait::BatchJob);
        let owner_knows_more = match self.census() {
            // Other kinds than Job count their ended pods as replicas too.
            Some(Some(census)) if has_none && is_job => census.active > 0 || self.awaits_job_status(),
            Some(Some(census)) => census.ready.is_some_and(|ready| ready > self.pods.perhaps_running()),
            // A Job gets a status as soon as it is resumed, even if no pod can be made. So that record was lost too.
            Some(None) => has_none && is_job && self.log_has_lost_records(),
            None => false,
        };
        // A pod that cannot start is soon given a reason. For one with none, the record that it runs may have been lost.
        let lacks_reason = self.pods.pending > 0 && self.pods.stuck() == 0 && self.log_has_lost_records();
        kueue_knows_more || owner_knows_more || lacks_reason
    }

    /// Whether the owner or Kueue says that pods have ended whose end may have been lost.
    fn pods_seem_to_have_ended(&self) -> bool {
        let counts_fewer = |census: Census| census.of == Counted::Pods && census.active < self.pods.running;
        self.log_has_lost_records()
            && (self.history().ended_by_kueue.is_some() || self.census().flatten().is_some_and(counts_fewer))
    }
}
