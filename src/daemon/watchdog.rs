//! Notices when the daemon's own work falls behind or stops. It never waits for the threads that it watches.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{Daemon, STOPPING, cluster::Cluster, waiting::Waiting};
use crate::{
    model::{Sym, spoken},
    notify::Fault,
};

/// Refusals that are no further apart than this belong to one stretch of overload.
const REFUSAL_GAP: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Watchdog {
    /// The batches that wait to be logged.
    pub appender: Waiting,
    /// By cluster, the first and the latest time at which a sender was turned away for lack of room.
    refusals: Mutex<HashMap<Sym, (Instant, Instant)>>,
    /// The clusters whose `cluster-behind` alert fires.
    behind: Mutex<BTreeSet<Sym>>,
}

impl Watchdog {
    pub fn note_refusal(&self, cluster: &Sym) {
        let now = Instant::now();
        self.refusals.lock().unwrap().entry(cluster.clone()).or_insert((now, now)).1 = now;
    }

    pub fn is_behind(&self, cluster: &Sym) -> bool {
        self.behind.lock().unwrap().contains(cluster)
    }

    /// The age of the cluster's oldest waiting work. Its queue is bounded, so that alone can stay short while senders
    /// are turned away, and how long that has gone on counts too.
    fn delay(&self, cluster: &Cluster) -> Duration {
        let refused_for = self.refusals.lock().unwrap().get(&cluster.name).map(|(first, last)| *last - *first);
        cluster.waiting.longest().max(refused_for.unwrap_or_default())
    }
}

impl Daemon {
    /// Raises and clears the alerts about the sources and the engines. Call it every second or so.
    pub fn check_health(&self) {
        self.sources.drop_wrong_presumptions(|cluster| self.clusters.get(cluster).is_none());
        self.sources.check();
        self.check_engines();
        self.check_clocks();
    }

    fn check_engines(&self) {
        let (watchdog, limit) = (&self.watchdog, self.sources.monitor().cluster_behind_after);
        watchdog.refusals.lock().unwrap().retain(|_, (_, last)| last.elapsed() < REFUSAL_GAP);
        let before = watchdog.behind.lock().unwrap().clone();
        let mut behind = BTreeSet::new();
        for cluster in self.clusters.all() {
            let name = &cluster.name;
            // It takes more to end the alert than to keep it away, so that a delay near the limit does not flap.
            if watchdog.delay(&cluster) < if before.contains(name) { limit / 4 } else { limit } {
                continue;
            }
            let summary = format!(
                "kueuewatch has not kept up with the records of cluster {name} for more than {}. Its findings are \
                 late, and records that a sender gives up on are lost. Check the daemon's CPU and disk.",
                spoken(limit)
            );
            if !before.contains(name) {
                tracing::warn!("{summary}");
            }
            self.notifier.raise(Fault::ClusterBehind, name, "engine", summary);
            behind.insert(name.clone());
        }
        for name in before.difference(&behind) {
            tracing::info!(cluster = name.as_str(), "the cluster is no longer behind");
            self.notifier.clear(Fault::ClusterBehind, name, "engine");
        }
        *watchdog.behind.lock().unwrap() = behind;
    }

    /// Why the process should be restarted.
    pub fn unhealthy(&self) -> Option<String> {
        let limit = self.sources.monitor().stuck_after;
        let is_stuck = |waiting: &Waiting| waiting.without_progress() >= limit;
        let writer = self.clusters.all().into_iter().find(|cluster| is_stuck(&cluster.waiting));
        let writer = writer.map(|cluster| format!("the engine of cluster {}", cluster.name));
        let stuck = is_stuck(&self.watchdog.appender).then(|| "writing the state folder's log".into()).or(writer)?;
        Some(format!("{stuck} has made no progress for {} (monitor.stuckAfter)", spoken(limit)))
    }

    /// Why no batch can be taken at present.
    pub fn unready(&self) -> Option<String> {
        let failure = || self.store.failure().map(|why| format!("cannot write to the state folder: {why}"));
        self.supervisor.shutdown.is_cancelled().then(|| STOPPING.into()).or_else(failure)
    }

    /// Blocks the cluster's writer until the result is dropped.
    #[cfg(test)]
    pub fn stall(&self, cluster: &str) -> std::sync::mpsc::Sender<()> {
        let (resume, resumed) = std::sync::mpsc::channel();
        self.clusters.admit(&cluster.into()).unwrap().tell(move |_| _ = resumed.recv());
        resume
    }
}
