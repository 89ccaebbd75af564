//! Kueue's messages.

use super::{name_after, object_name, resource_name, word_after};
use crate::{decode::object::quantity, model::*};

/// A queue has at most 64 flavors in a resource group, but a message rarely names more than a few.
const MOST_NAMES: usize = 128;

fn uid_after(message: &str, opening: &str) -> Option<Id> {
    word_after(message, opening).and_then(|uid| object_name(uid).non_empty()).map(|uid| Id::new(&uid))
}

/// Reads `Preempted to accommodate a workload (UID: ..., JobUID: ...) due to ...`.
pub fn preemption(message: &str, time: Option<Time>) -> Option<Box<Preemption>> {
    let (uids, cause) = message.split_once("Preempted to accommodate a workload ")?.1.split_once(" due to ")?;
    let reason = match cause.split(';').next().unwrap_or_default() {
        "prioritization in the ClusterQueue" => PreemptionReason::InClusterQueue,
        "reclamation within the cohort" => PreemptionReason::InCohortReclamation,
        "reclamation within the cohort while borrowing" => PreemptionReason::InCohortReclaimWhileBorrowing,
        cause if cause.eq_ignore_ascii_case("fair sharing within the cohort") => PreemptionReason::InCohortFairSharing,
        _ => PreemptionReason::Unknown,
    };
    Some(Box::new(Preemption { workload: uid_after(uids, "(UID: "), job: uid_after(uids, "JobUID: "), reason, time }))
}

/// Reads `Evicted to accommodate a workload (UID: ...) due to migration to ...`.
pub fn migration(message: &str, time: Option<Time>) -> Box<Preemption> {
    let workload = uid_after(message, "(UID: ");
    Box::new(Preemption { workload, job: None, reason: PreemptionReason::FlavorMigration, time })
}

/// Reads `Preempted workload team/name (UID: ...) in ClusterQueue ...`.
pub fn victim(message: &str) -> Option<Id> {
    uid_after(message.strip_prefix("Preempted workload ")?, "(UID: ")
}

/// The objects that an inactive ClusterQueue's message gives for its reason.
pub fn inactive_names(reason: &str, message: &str) -> Vec<Sym> {
    let opening = match reason {
        "FlavorNotFound" => "missing ResourceFlavor(s): ",
        "AdmissionCheckNotFound" => "missing AdmissionCheck(s): ",
        "AdmissionCheckInactive" => "inactive AdmissionCheck(s): ",
        "TopologyNotFound" => "there is no Topology \"",
        _ => return vec![],
    };
    let list = message.split_once(opening).and_then(|(_, rest)| rest.split([' ', '"']).next()).unwrap_or_default();
    let names = list.split(',').map(|name| object_name(name.trim_matches(['[', ']', '.'])));
    names.filter(|name| !name.is_empty()).take(MOST_NAMES).collect()
}

const NO_FIT: &str = "couldn't assign flavors to pod set ";

/// Reads a false `QuotaReserved` condition. The message is empty if it only repeats an eviction's.
pub fn statement(reason: &str, message: &str, since: Option<Time>) -> Statement {
    let objections = if message.starts_with(NO_FIT) { objections(message) } else { vec![] };
    Statement { since, verdict: verdict(reason, message), objections }
}

/// The message decides where it can, because by default Kueue gives nearly every wait the reason `Pending`.
fn verdict(reason: &str, message: &str) -> Verdict {
    let has = |words: &[&str]| words.iter().any(|words| message.contains(words));
    let opens = |words: &[&str]| words.iter().any(|words| message.starts_with(words));
    let is_stopped = message.ends_with(" is inactive") || message.ends_with(" is stopped");
    match reason {
        "OnHold" => Verdict::OnHold,
        "AdmissionGated" => Verdict::AdmissionGated,
        "Waiting" | "WaitingForPodsReady" => Verdict::AwaitsPodsReady,
        "WaitingForPreemptedWorkloads" => Verdict::Preempting,
        _ if has(&[". Pending the preemption of ", ". Preempting ", ". Pending the migration of "]) => {
            Verdict::Preempting
        }
        _ if opens(&[NO_FIT]) => Verdict::NoFit,
        _ if opens(&["LocalQueue "]) && is_stopped => Verdict::LocalQueueStopped,
        _ if opens(&["LocalQueue "]) => Verdict::LocalQueueMissing,
        _ if opens(&["ClusterQueue "]) && is_stopped => Verdict::ClusterQueueInactive,
        _ if opens(&["ClusterQueue "]) => Verdict::ClusterQueueMissing,
        _ if opens(&["workload namespace doesn't match", "Workload namespace doesn't match"]) => {
            Verdict::NamespaceMismatch
        }
        _ if opens(&["Workload no longer fits", "Workload has overlapping", "A more favorable variant"]) => {
            Verdict::Overtaken
        }
        _ if opens(&["Workload requires preemption"]) => Verdict::PreemptionGated,
        _ if opens(&["The workload has failed admission checks"]) => Verdict::FailedChecks,
        _ if has(&["didn't satisfy LimitRange"]) => Verdict::LimitRange,
        _ if has(&["resources validation failed", "resource validation failed"]) => Verdict::InvalidRequests,
        "Inadmissible" | "Misconfigured" if has(&["DRA", "esourceClaim", "resource claims", "DeviceClass"]) => {
            Verdict::InvalidClaims
        }
        "Inadmissible" | "Misconfigured" if has(&["spec.podSets["]) => Verdict::InvalidRequests,
        "WaitingForQuota" if !message.is_empty() => Verdict::LacksQuota,
        "ExceedsMaxQuota" => Verdict::ExceedsMaximum,
        "NoMatchingFlavor" => Verdict::NoMatchingFlavor,
        "TopologyPlacementFailed" => Verdict::NoTopologyFit,
        "PendingEvaluation" => Verdict::Untried,
        _ if message.is_empty() || message.ends_with("waiting for quota reservation") => Verdict::Untried,
        _ => Verdict::Unrecognised,
    }
}

/// The scheduler joins a PodSet's reasons with `, `, which some reasons hold themselves.
fn objections(message: &str) -> Vec<Objection> {
    let mut all = vec![];
    for (pod_set, reasons) in message.split(NO_FIT).filter_map(|part| part.split_once(": ")) {
        let pod_set = object_name(pod_set);
        let mut parts = reasons.split(", ").peekable();
        while let Some(part) = parts.next().filter(|_| all.len() < MOST_NAMES) {
            let flavor = name_after(part, "lavor \"").or_else(|| name_after(part, "flavor ")).unwrap_or_default();
            let mut resource = Sym::default();
            let amount = |resource: &str, text: Option<&str>| quantity::amount(resource.as_bytes(), text?);
            let obstacle = if let Some(name) = word_after(part, "insufficient unused quota for ") {
                resource = resource_name(name);
                let more = parts.next_if(|next| next.contains(" more needed")).and_then(|next| next.split(' ').next());
                amount(name, more).map_or(Obstacle::Unrecognised, Obstacle::Short)
            } else if let Some(name) = word_after(part, "insufficient quota for ") {
                resource = resource_name(name);
                let details = parts.next_if(|next| next.contains("maximum capacity"));
                let maximum = details.and_then(|details| word_after(details, "maximum capacity ("));
                amount(name, maximum).map_or(Obstacle::Unrecognised, Obstacle::AboveMaximum)
            } else if part.starts_with("untolerated taint ") {
                Obstacle::UntoleratedTaint
            } else if part.contains("doesn't match node affinity") {
                Obstacle::NodeAffinity
            } else if part.starts_with("resource ") && part.contains(" unavailable in ClusterQueue") {
                resource = resource_name(word_after(part, "resource ").unwrap_or_default());
                Obstacle::NotCovered
            } else if ["Flavor \"", "flavor ", "skipping flavor ", "could not assign "]
                .iter()
                .any(|words| part.starts_with(words))
            {
                Obstacle::Unsuitable
            } else if part.contains("topology") {
                // The rest lists the nodes that were excluded, with commas of its own.
                parts.by_ref().for_each(drop);
                Obstacle::Topology
            } else {
                Obstacle::Unrecognised
            };
            let flavor = if obstacle == Obstacle::Topology { Sym::default() } else { flavor };
            all.push(Objection { pod_set: pod_set.clone(), flavor, resource, obstacle });
        }
    }
    all
}
