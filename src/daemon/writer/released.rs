//! The findings that the engine has released for alerting, and the state in which it last did so.
//!
//! A finding shows in the report as soon as it fires, but the engine releases it only once no late record can disprove
//! it. Only released findings are counted, logged and announced.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use crate::model::{Confidence, Finding, State, Time};

/// Longer than a finding stays open to late records and relapses.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    NewFinding,
    /// It has resolved, fires again, or has been confirmed.
    NewState,
    SameState,
}

#[derive(Default)]
pub struct Released {
    /// By ID. `None` while the finding fires.
    resolved_at: HashMap<String, Option<Time>>,
    /// The firing findings that were last released as suspected.
    suspected: HashSet<String>,
    pruned_at: Time,
}

impl Released {
    pub fn note(&mut self, finding: &Finding) -> Novelty {
        let resolved = (finding.state == State::Resolved).then(|| finding.resolved_at.unwrap_or(finding.since));
        let was_suspected = self.suspected.remove(&finding.id);
        if resolved.is_none() && finding.confidence == Confidence::Suspected {
            self.suspected.insert(finding.id.clone());
        }
        match self.resolved_at.insert(finding.id.clone(), resolved) {
            None => Novelty::NewFinding,
            Some(before) if before.is_some() != resolved.is_some() => Novelty::NewState,
            Some(_) if was_suspected && finding.confidence == Confidence::Confirmed => Novelty::NewState,
            Some(_) => Novelty::SameState,
        }
    }

    pub fn is_firing(&self, id: &str) -> bool {
        self.resolved_at.get(id).is_some_and(Option::is_none)
    }

    pub fn forget_old(&mut self, clock: Option<Time>) {
        if let Some(clock) = clock.filter(|clock| clock.since(self.pruned_at) > REMEMBERED) {
            self.resolved_at.retain(|_, resolved| resolved.is_none_or(|resolved| clock.since(resolved) < REMEMBERED));
            self.pruned_at = clock;
        }
    }
}
