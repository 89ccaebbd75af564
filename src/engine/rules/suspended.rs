//! `stalled/suspended`: a Job that Kueue manages is suspended, and no Workload could resume it.

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{Finish, Object},
        undo::tables,
    },
    model::{Cause, FindingKind, ObjectRef, makes_independent_jobs},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Suspended,
    needs: &[Need::Workloads, Need::Owners],
    kueues_work: true,
};

#[derive(Default)]
pub struct Suspended;

tables!(Suspended {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// The suspended Job.
    pub job: ObjectRef,
}

record!(Detail as SuspendedDetailForm { "job" job: ObjectRef });

fn oldest_suspended<'a>(job: &JobView<'a>) -> Option<&'a Object> {
    job.cluster.objects().get(job.cluster.jobs().oldest_suspended_job(job.id)?)
}

/// Whether somebody still wants the Job to run, and it is Kueue that must let it.
fn waits_for_kueue(job: &JobView<'_>, suspended: &Object) -> bool {
    let (owner, is_child) = (job.owner(), suspended.controller.is_some());
    let is_managed = suspended.queued || owner.queued || job.history().had_workload;
    // A parent whose state is unknown may have a Workload that was never tied to it.
    let is_readable = |parent: &Object| parent.was_read() || makes_independent_jobs(&parent.kind);
    let parents_are_known = owner.was_read() && (!is_child || job.controller_of(suspended).is_some_and(is_readable));
    // A parent that has ended has no more use for the Job. Kueue may know of that end when the owner table does not.
    let ended_by_kueue = job.workloads.last().is_some_and(|last| last.finished == Some(Finish::OwnerEnded));
    let has_ended = job.subject.has_ended() || owner.has_ended() || is_child && ended_by_kueue;
    // An operator that writes its own Workload deletes it when its user pauses the job.
    let pauses = |parent: &Object| {
        parent.is_resting() || parent.is_owner_that(|facts| facts.body.suspended) && !job.is_in_owner_table(parent)
    };
    let is_paused = is_child && (pauses(job.subject) || pauses(owner));
    is_managed && parents_are_known && !has_ended && !is_paused
}

impl Rule for Suspended {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        if job.has_unfinished_workload() {
            return None;
        }
        let suspended = oldest_suspended(job)?;
        (!job.is_remote() && waits_for_kueue(job, suspended) && job.knows_workloads()).then(|| Claim {
            needs_records_since: job.born(),
            onset_not_before: suspended.created.unwrap_or_default(),
            ..Claim::new(INFO.kind, INFO.cause, job.limits.suspended)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let suspended = oldest_suspended(job)?;
        let state = Some(Evidence::state(suspended, "suspended, with no Workload to resume it"));
        Some(Description { state, ..Description::new(job, Detail { job: suspended.reference() }) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        let (owner, target) = (words.owner(), Words::target(&self.job));
        words.comment("Check its state and Events:");
        words.kubectl(&["describe", &target]);
        words.show_kueue_log();
        words.comment("Kueue suspends it again if it is resumed by hand. Delete it, which destroys only a Job that is not running;");
        words.comment("work that it was to do for its owner, such as a clean-up, then remains to be done.");
        words.kubectl(&["delete", &target]);
        let job =
            if self.job.name == words.finding.owner.name { owner } else { format!("Job/{} of {owner}", self.job.name) };
        let has_been = words.tense("has been", "was");
        format!("{job} {has_been} suspended for {}, with no Workload that could resume it.", words.age())
    }
}
