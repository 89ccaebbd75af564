//! The rules, each in a file with its wording.
//!
//! The timed rules look at a unit and claim that a condition holds; `judge` does the timing. The churn rules count
//! what happens and raise their findings themselves.

pub mod controller;
pub mod evicted;
pub mod gate;
mod leak;
pub mod recreated;
mod stalled;
mod unadmitted;
pub mod writes;

use smallvec::SmallVec;

use super::{
    case::{Case, Detail},
    judge::{Claim, View, plain_outcome},
    ledger::Amounts,
    story::Moment,
    unit::{Class, Saw},
    wording::Words,
};
use crate::model::{Cause, FindingKind, Outcome, Role, Time};

pub fn claims(view: &View<'_>) -> SmallVec<[Claim; 2]> {
    let rules = [
        leak::claim,
        gate::claim,
        unadmitted::claim,
        stalled::finalizer,
        stalled::suspended,
        stalled::admission,
        stalled::admission_check,
    ];
    rules.into_iter().filter_map(|rule| rule(view)).collect()
}

/// The quota that a claim is about, and what its wording needs.
pub fn describe(view: &View<'_>, kind: FindingKind, cause: Cause) -> (Amounts, Detail) {
    match kind {
        FindingKind::QuotaLeak => leak::describe(view),
        FindingKind::StuckGate => gate::describe(view),
        FindingKind::Unadmitted => unadmitted::describe(view),
        FindingKind::Stalled => stalled::describe(view, cause),
        FindingKind::Churn => Default::default(),
    }
}

/// The state that a claim rests on, as evidence. Its history may be older than the log.
pub fn observe(view: &View<'_>, kind: FindingKind, cause: Cause, since: Time) -> Option<Moment> {
    let (node, what) = match (kind, cause) {
        (FindingKind::StuckGate, _) => {
            let pod = view.held_back(Role::Pod)?;
            (pod, format!("waiting behind {}", gate::gate_names(pod.pod()?.gates)))
        }
        (FindingKind::Unadmitted, _) => (view.anchor, "has running pods and holds no quota".into()),
        (_, Cause::Suspended) => (view.held_back(Role::Owner)?, "suspended, with no Workload to resume it".into()),
        (_, Cause::OwnerFinished) => (view.anchor, "has ended, and no pod uses its quota".into()),
        (_, Cause::Admission) => (view.workloads.last()?.1, "fits its queue's unused quota".into()),
        (_, Cause::NoPods | Cause::OwnerGone) => (view.holding().next()?.0, "holds quota that no pod uses".into()),
        _ => return None,
    };
    Some(Moment {
        time: since,
        kind: node.kind.clone(),
        name: node.name.clone(),
        what: what.into(),
        ..Moment::default()
    })
}

/// How a finding ends, now that its claim no longer holds.
pub fn outcome(view: &View<'_>, kind: FindingKind, cause: Cause) -> Outcome {
    match (kind, cause) {
        (FindingKind::QuotaLeak, _) if leak::is_disproved(view) => Outcome::Retracted,
        (FindingKind::StuckGate, _) if view.unit.saw.contains(Saw::GATED_DEATH) => Outcome::KilledWhileStuck,
        (_, Cause::Finalizer) => Outcome::Recovered,
        (FindingKind::StuckGate, _) if view.count(Class::IN_USE) > 0 => Outcome::Recovered,
        _ => plain_outcome(view),
    }
}

/// The summary and the remedy.
pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    match (case.kind, case.cause) {
        (FindingKind::QuotaLeak, _) => leak::word(case, words),
        (FindingKind::StuckGate, _) => gate::word(case, words),
        (FindingKind::Unadmitted, _) => unadmitted::word(case, words),
        (_, Cause::Controller) => controller::word(case, words),
        (FindingKind::Stalled, _) => stalled::word(case, words),
        (_, Cause::Recreated) => recreated::word(case, words),
        (_, Cause::EvictedRepeatedly) => evicted::word(case, words),
        (FindingKind::Churn, _) => writes::word(case, words),
    }
}
