//! Keeps each cluster's judgement of its API servers' clocks across restarts, and alerts on a clock that is wrong.

use std::{collections::BTreeSet, time::Duration};

use super::{Batch, Daemon};
use crate::{
    engine::{ServerClocks, WrongClock},
    model::{Sym, Time, spoken},
    notify::Fault,
    store::ClusterRecord,
    stored,
};

/// The judgement is stored as a source's position is, in the same log entry as the batch that it was made from.
const POSITION: &str = "clocks";

#[derive(Default)]
pub struct Clocks {
    servers: ServerClocks,
    /// The leases that an alert is firing for.
    raised: BTreeSet<Sym>,
}

impl Clocks {
    pub fn restore(record: &ClusterRecord) -> Self {
        let restored = record.positions.get(POSITION).map(|bytes| stored::decode::<ServerClocks>(bytes)).transpose();
        let servers = restored.unwrap_or_else(|error| {
            tracing::warn!(cluster = record.name.as_str(), "the API servers' clocks are judged afresh: {error:#}");
            None
        });
        Self { servers: servers.unwrap_or_default(), raised: BTreeSet::new() }
    }

    pub fn correct(&mut self, batch: &mut Batch, wall: Time) {
        let had_wrong_clock = self.servers.has_wrong_clock();
        self.servers.correct(&mut batch.observations, wall);
        if had_wrong_clock || self.servers.has_wrong_clock() {
            batch.positions.push((POSITION.into(), stored::encode(&self.servers)));
        }
    }
}

fn summary(cluster: &Sym, lease: &Sym, wrong: WrongClock) -> String {
    let (WrongClock::AgainstOthers { lead } | WrongClock::AgainstWall { lead } | WrongClock::BehindOrLate { lead }) =
        wrong;
    let (by, way) = (spoken(Duration::from_micros(lead.unsigned_abs())), if lead > 0 { "ahead of" } else { "behind" });
    let start = format!("The clock of the API server {lease} of cluster {cluster} is about {by} {way}");
    match wrong {
        WrongClock::AgainstOthers { .. } => {
            format!("{start} the others. The times of its audit records are corrected, but only to within seconds.")
        }
        WrongClock::AgainstWall { .. } => format!("{start} kueuewatch's own. One of the two is wrong."),
        WrongClock::BehindOrLate { .. } => {
            format!("{start} the others, or else its audit records take that long to come.")
        }
    }
}

impl super::Intake {
    /// Says how far the clock of the API server that is watched is ahead of ours, in microseconds, if it is wrong.
    pub fn judge_watched_clock(&self, server: &Sym, lead: Option<i64>) {
        let (notifier, cluster) = (&self.daemon.notifier, self.cluster());
        match lead.map(|lead| summary(cluster, server, WrongClock::AgainstWall { lead })) {
            Some(summary) => notifier.raise(Fault::ClockWrong, cluster, server, summary),
            None => notifier.clear(Fault::ClockWrong, cluster, server),
        }
    }
}

impl Daemon {
    pub(super) fn check_clocks(&self) {
        for cluster in self.clusters.all() {
            let (Clocks { servers, raised }, name) = (&mut *cluster.clocks.lock().unwrap(), &cluster.name);
            let mut before = std::mem::take(raised);
            for (lease, wrong) in servers.verdicts() {
                let was_raised = before.remove(lease);
                let Some(wrong) = wrong else {
                    self.notifier.clear(Fault::ClockWrong, name, lease);
                    continue;
                };
                let summary = summary(name, lease, wrong);
                if !was_raised {
                    tracing::warn!("{summary}");
                }
                self.notifier.raise(Fault::ClockWrong, name, lease, summary);
                raised.insert(lease.clone());
            }
            // These servers were retired.
            before.iter().for_each(|lease| self.notifier.clear(Fault::ClockWrong, name, lease));
        }
    }
}
