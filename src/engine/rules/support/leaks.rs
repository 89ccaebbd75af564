//! What the rules for `quota-leak` share.

use std::time::Duration;

use super::{Claim, JobView, Words, counted};
use crate::{
    engine::cluster::{
        Knowledge, Workload,
        quota::{Queue, charge, exceeds},
    },
    model::{Amount, Kind, Outcome},
};

/// Kueue writes a queue's total about a second after the change that it reflects.
const TOTAL_DELAY: Duration = Duration::from_secs(2);

/// The Workload's queue and Kueue's own total for it, once that has had time to reflect the ledger's last rise.
/// A watch of Workloads needs no such witness.
fn kueues_total<'a>(job: &JobView<'a>, workload: Workload<'_>) -> Option<(&'a Queue, &'a [Amount])> {
    let queue = job.cluster.quota().queue(&workload.cluster_queue)?;
    let is_settled = queue.seen > queue.rose && job.cluster.now() >= queue.seen + TOTAL_DELAY;
    let total = queue.spec.as_ref()?.reserved.as_deref().filter(|_| is_settled)?;
    (job.knowledge(&Kind::workload(), None) != Knowledge::Live).then_some((queue, total))
}

/// Whether Kueue's total leaves no room for what the Workload seems to hold, so that its release must have been lost.
pub fn is_disproved(job: &JobView<'_>, workload: Workload<'_>) -> bool {
    kueues_total(job, workload).is_some_and(|(_, total)| exceeds(&charge(workload.pod_sets.iter()), total))
}

/// Lets Kueue's own total speak for or against a claim. It can bear out only one that `is_about_quota` being held, and
/// not about what the pods are doing.
pub fn weigh_against_total(job: &JobView<'_>, workload: Workload<'_>, is_about_quota: bool, claim: &mut Claim) {
    if let Some((queue, total)) = kueues_total(job, workload) {
        claim.doubtful |= exceeds(&queue.held, total);
        let agrees = !exceeds(&queue.held, total) && !exceeds(total, &queue.held);
        claim.corroborated = (agrees && is_about_quota).then_some(queue.seen);
    }
}

pub fn leak_outcome(job: &JobView<'_>) -> Outcome {
    if job.holding().any(|workload| is_disproved(job, workload)) {
        Outcome::Retracted
    } else if job.workloads.last().is_some_and(|workload| workload.deactivated_by_kueue) {
        Outcome::Deactivated
    } else {
        job.plain_outcome()
    }
}

/// Ends a leak's summary with whom it keeps waiting.
pub fn leak_summary(words: &Words<'_>, lead: &str) -> String {
    let waiting = match words.finding.blocked_count {
        0 => String::new(),
        1 => format!("; 1 Workload {} waiting for that quota", words.tense("is", "was")),
        count => format!("; {} {} waiting for that quota", counted(count, "Workload"), words.tense("are", "were")),
    };
    let retraction = match words.finding.outcome {
        Some(Outcome::Retracted) => " Later evidence has disproved this.",
        _ => "",
    };
    format!("{lead}{waiting}.{retraction}")
}
