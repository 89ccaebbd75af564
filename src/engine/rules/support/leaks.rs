//! What the rules for `quota-leak` share.

use super::{JobView, Words, counted};
use crate::{
    engine::cluster::{
        Workload,
        quota::{charge, exceeds},
    },
    model::Outcome,
};

/// Whether Kueue's total leaves no room for what the Workload seems to hold, so that its release must have been lost.
pub fn is_disproved(job: &JobView<'_>, workload: Workload<'_>) -> bool {
    job.kueues_total(workload).is_some_and(|total| exceeds(&charge(workload.pod_sets.iter()), total))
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
