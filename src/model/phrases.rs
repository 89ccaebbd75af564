//! The parts of a finding that alerts and the text report put into the same words.

use super::{Actor, ActorClass, Cause, Finding, FindingKind, Sym, gpus};

/// Less than this rounds to 0.00 hours.
const LEAST_SECONDS: f64 = 18.0;

/// What the findings of one sweep have in common: one actor did the same harm to several owners in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SweepKey<'a> {
    pub cluster: &'a str,
    pub kind: FindingKind,
    pub cause: Cause,
    pub actor: &'a str,
}

impl Finding {
    /// Such as `1.50 GPU-hours, 12.00 CPU-hours`. Empty if next to nothing was wasted.
    pub fn waste_in_words(&self) -> String {
        let cpu_seconds = self.wasted_seconds.get("cpu").copied().unwrap_or_default();
        let parts = [(gpus(&self.wasted_seconds), "GPU"), (cpu_seconds, "CPU")].into_iter();
        let parts = parts.filter(|(seconds, _)| *seconds >= LEAST_SECONDS);
        parts.map(|(seconds, unit)| format!("{:.2} {unit}-hours", seconds / 3600.0)).collect::<Vec<_>>().join(", ")
    }

    /// The first `most` Workloads that it blocks, and how many more there are.
    pub fn blocked_in_words(&self, most: usize) -> String {
        let named = &self.blocked[..most.min(self.blocked.len())];
        match (self.blocked_count as usize).saturating_sub(named.len()) {
            0 => named.join(", "),
            more => format!("{} and {more} more", named.join(", ")),
        }
    }

    pub fn flavors_in_words(&self) -> String {
        self.flavors.iter().map(Sym::as_str).collect::<Vec<_>>().join(", ")
    }

    /// `None` if the actor is unknown, or is Kueue or a part of Kubernetes: those act on every job, for unrelated reasons.
    pub fn sweep_key(&self) -> Option<SweepKey<'_>> {
        let actor = self.actor.as_deref()?;
        let is_kubernetes = actor.starts_with("system:kube-")
            || actor.starts_with("system:serviceaccount:kube-system:") && actor.ends_with("-controller");
        let is_third_party = matches!(Actor::new(actor, "").class, ActorClass::User | ActorClass::Controller);
        let key = SweepKey { cluster: &self.cluster, kind: self.kind, cause: self.cause, actor };
        (is_third_party && !is_kubernetes).then_some(key)
    }
}
