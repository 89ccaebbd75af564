//! The other side of a preemption, as findings keep it and name it.

use crate::engine::cluster::{Cluster, Workload, quota::Rival};

/// A finding keeps this many owners, and its summary names the last few of them.
const KEPT: usize = 10;
const NAMED: usize = 3;

/// Adds a rival, unless its owner is there already.
pub fn add_rival(rivals: &mut Vec<Rival>, rival: Rival) {
    if rivals.iter().all(|known| known.owner_id != rival.owner_id) {
        rivals.drain(..rivals.len().saturating_sub(KEPT - 1));
        rivals.push(rival);
    }
}

pub fn rival_list(rivals: &[Rival]) -> String {
    let mut names: Vec<_> = rivals[rivals.len().saturating_sub(NAMED)..].iter().map(Rival::label).collect();
    let last = if rivals.len() > NAMED { "others".into() } else { names.pop().unwrap_or_default() };
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// An eviction in words, with the preemptor if there is one.
pub fn eviction_words(cluster: &Cluster, victim: Workload<'_>, reason: &str) -> String {
    let edge = victim.facts.queueing.preempted.as_ref().filter(|edge| edge.is_open && reason == "Preempted");
    match edge.and_then(|edge| Some((cluster.rival_of(victim)?, edge.reason))) {
        Some((rival, why)) => format!("evicted: Preempted by {} ({})", rival.label(), why.as_str()),
        None => format!("evicted: {reason}"),
    }
}
