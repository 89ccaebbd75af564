//! The parts that an answer's sentences are made of.

use crate::model::{FlavorAmount, Owner, PodTally, PreemptedBy, Quantities, Rival, Sym, amount_in_words, is_gpu};

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} {conjunction} {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The GPUs if there are any, since nobody asks about the cores that come with them.
pub fn amounts(quantities: &Quantities) -> String {
    let has_gpus = quantities.keys().any(|resource| is_gpu(resource));
    let shown = quantities.iter().filter(|(resource, _)| is_gpu(resource) == has_gpus);
    let words = listed(shown.map(|(resource, amount)| amount_in_words(resource, *amount)), "and");
    if words.is_empty() { "no quota".into() } else { words }
}

/// `4 GPUs of flavor a, or 8 GPUs and 2 CPUs of flavor b`. Flavors are alternatives only for the same resource.
pub fn by_flavor(parts: &[FlavorAmount]) -> String {
    let mut text = String::new();
    for (index, flavor) in parts.chunk_by(|a, b| a.flavor == b.flavor).enumerate() {
        let is_alternative =
            flavor.iter().any(|own| parts.iter().any(|it| it.resource == own.resource && it.flavor != own.flavor));
        text += if index == 0 {
            ""
        } else if is_alternative {
            ", or "
        } else {
            ", and "
        };
        text += &listed(flavor.iter().map(|part| amount_in_words(&part.resource, part.amount)), "and");
        text.extend(flavor[0].flavor.non_empty().map(|name| format!(" of flavor {name}")));
    }
    text
}

pub fn job(namespace: &str, owner: &Owner) -> String {
    format!("{} {namespace}/{}", owner.kind, owner.name)
}

pub fn rival(rival: &Rival) -> String {
    match (&rival.namespace, &rival.owner) {
        (Some(namespace), Some(owner)) => job(namespace, owner),
        _ => "a job in another namespace".into(),
    }
}

pub fn with_amounts(each: &Rival) -> String {
    format!("{} ({})", rival(each), amounts(&each.amounts))
}

/// Names the first few of `count`.
pub fn some_of(named: impl Iterator<Item = String>, count: u32) -> String {
    let mut named: Vec<_> = named.collect();
    let more = (count as usize).saturating_sub(named.len());
    named.extend((more > 0).then(|| format!("{more} more")));
    listed(named, "and")
}

pub fn pods(tally: PodTally) -> String {
    let PodTally { wanted, running, pending, failing, gated, stopping } = tally;
    let states =
        [(running, "running"), (pending, "pending"), (failing, "failing"), (gated, "gated"), (stopping, "stopping")];
    let states = states.into_iter().filter(|(count, _)| *count > 0);
    match listed(
        states.map(|(count, state)| format!("{count} {} {state}", if count == 1 { "is" } else { "are" })),
        "and",
    ) {
        states if states.is_empty() => format!("Its quota is for {}, and it has none.", counted(wanted, "pod")),
        states => format!("Its quota is for {}: {states}.", counted(wanted, "pod")),
    }
}

pub fn preemptor(preemption: &PreemptedBy) -> String {
    let namespace = preemption.workload.as_deref().and_then(|workload| Some(workload.split_once('/')?.0));
    let who = match (namespace, &preemption.owner, &preemption.workload) {
        (Some(namespace), Some(owner), _) => job(namespace, owner),
        (.., Some(workload)) => format!("Workload {workload}"),
        _ => "a job that cannot be seen".into(),
    };
    let why = match Sym::as_str(&preemption.reason) {
        "FlavorMigration" => ", as it moved to a flavor that it prefers",
        "InClusterQueue" => ", which went first in the same ClusterQueue",
        "InCohortReclamation" => ", whose ClusterQueue took back the quota that it had lent",
        "InCohortFairSharing" => ", whose ClusterQueue had less than its fair share",
        "InCohortReclaimWhileBorrowing" => ", which has a higher priority and needed the borrowed quota",
        _ => "",
    };
    format!("by {who}{why}")
}
