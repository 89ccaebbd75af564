//! Compares the firing alerts with the findings as they are now, so that none grows stale or outlives its finding.

use std::collections::{BTreeSet, HashMap};

use super::{Arrival, TrackedAlert, Tracker};
use crate::{
    model::{Finding, Outcome, State, Sym, Time},
    notify::alert::Alert,
};

impl TrackedAlert {
    pub(super) fn is_firing_finding(&self) -> bool {
        self.alert.is_firing() && !self.is_fault() && self.summary.is_none()
    }
}

impl Tracker {
    /// The keys of the cluster's firing alerts, without faults and summaries.
    pub fn firing_findings<'a>(&'a self, cluster: &'a str) -> impl Iterator<Item = &'a String> {
        let prefix = format!("{cluster}/");
        let entries = self.entries.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix));
        // A cluster's name can hold a slash, so the prefix may fit another cluster's keys too.
        entries
            .filter(move |(_, entry)| entry.is_firing_finding() && entry.alert.cluster == cluster)
            .map(|(key, _)| key)
    }

    pub fn clusters_with_firing_findings(&self) -> BTreeSet<Sym> {
        let firing = self.entries.values().filter(|entry| entry.is_firing_finding());
        firing.map(|entry| Sym::new(&entry.alert.cluster)).collect()
    }

    /// Takes all of the cluster's findings. It announces nothing, since the engine decides when that is safe.
    pub fn refresh(&mut self, cluster: &str, findings: Vec<Finding>, now: Time) {
        if self.is_held(cluster) {
            return;
        }
        let fired = findings.into_iter().filter(|finding| finding.state != State::Pending);
        let mut by_id: HashMap<_, _> = fired.map(|finding| (finding.id.clone(), finding)).collect();
        for key in self.firing_findings(cluster).cloned().collect::<Vec<_>>() {
            let entry = self.entries.get_mut(&key).expect("it was just found");
            match by_id.remove(&entry.alert.id).map(Alert::from) {
                None => self.retract_lost(&key, now),
                Some(alert) if !alert.is_firing() => self.update(alert, Arrival::Live, now),
                // New text is not stored, since a restart brings the findings again.
                Some(alert) if alert.shape == entry.alert.shape => {
                    entry.alert = Alert { count: entry.alert.count, explained: entry.alert.explained, ..alert };
                    self.stale_summaries.extend(entry.standings.values().filter_map(|of| of.summary.clone()));
                }
                Some(_) => {}
            }
        }
        self.refresh_summaries(now);
    }

    /// Resolves an alert whose finding is gone, so that nothing else ever would.
    pub(super) fn retract_lost(&mut self, key: &str, now: Time) {
        if let Some(alert) = self.entries.get(key).map(|entry| &entry.alert).filter(|alert| alert.is_firing()) {
            let summary = format!(
                "kueuewatch no longer has this finding, and cannot tell whether the problem has ended. It was: {}",
                alert.summary
            );
            let alert = Alert { resolved_at: Some(now), outcome: Some(Outcome::Retracted), summary, ..alert.clone() };
            self.update_at(key.to_owned(), alert, Arrival::Live, now);
        }
    }
}
