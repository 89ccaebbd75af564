//! What readers get: the clusters' published views, and the blind spots that only the daemon knows of.

use std::{collections::BTreeSet, hash::Hash, sync::Arc};

use anyhow::Context;

use super::{Daemon, Measures, PublishedView, SourceProblem, clusters::Cluster};
use crate::model::{BlindSpot, CAUSES, OwnerName, Report, Sym, Timeline, WasteRow};

const STOPPING: &str = "the daemon is stopping";

pub struct ClusterView {
    pub name: Sym,
    pub view: Arc<PublishedView>,
    cluster: Arc<Cluster>,
}

impl ClusterView {
    pub async fn measures(&self) -> anyhow::Result<Measures> {
        self.cluster.ask(|writer| writer.measures()).await.context(STOPPING)
    }
}

/// Some or all clusters at one moment.
pub struct Overview {
    pub clusters: Vec<ClusterView>,
    /// Those that the engines cannot know of.
    pub blind_spots: Vec<BlindSpot>,
}

impl Overview {
    pub fn report(&self) -> Report {
        let mut report = Report { blind_spots: self.blind_spots.clone(), ..Report::default() };
        for ClusterView { view, cluster, .. } in &self.clusters {
            let mut own = view.report.clone();
            let record = cluster.record.lock().unwrap();
            (own.input.records, own.input.unreadable) = (record.records, record.unreadable);
            drop(record);
            report.merge(own);
        }
        report.sort();
        report
    }

    /// Within one process, this is equal for two overviews only if their reports are.
    pub fn fingerprint(&self) -> impl Hash {
        let versions: Vec<_> = self.clusters.iter().map(|each| (each.cluster.epoch, each.view.version)).collect();
        (versions, self.blind_spots.iter().map(|spot| (&spot.cluster, &spot.why)).collect::<Vec<_>>())
    }
}

impl Daemon {
    fn chosen(&self, only: Option<&str>) -> Vec<Arc<Cluster>> {
        only.map_or_else(|| self.clusters.all(), |name| self.clusters.get(name).into_iter().collect())
    }

    pub async fn overview(&self, only: Option<&str>) -> anyhow::Result<Overview> {
        let views = self.chosen(only).into_iter().map(|cluster| async move {
            let view = cluster.view().await.context(STOPPING)?;
            anyhow::Ok(ClusterView { name: cluster.name.clone(), view, cluster })
        });
        let clusters: Vec<_> = futures_util::future::join_all(views).await.into_iter().collect::<Result<_, _>>()?;
        Ok(Overview { blind_spots: self.blind_spots(only, &clusters), clusters })
    }

    fn blind_spots(&self, only: Option<&str>, clusters: &[ClusterView]) -> Vec<BlindSpot> {
        let causes: BTreeSet<_> = CAUSES.iter().map(|&(_, cause)| cause).collect();
        let spot = |cluster: &Sym, why: String, fix: &str| BlindSpot {
            cluster: cluster.clone(),
            causes: causes.iter().copied().collect(),
            why,
            fix: fix.into(),
        };
        let no_input = |cluster: &Sym| {
            let fix = "Point an API server's audit webhook here (`kueuewatch setup webhook-config`), or start with \
                       --watch or --tail.";
            spot(cluster, "No record has been read yet.".into(), fix)
        };
        let mut spots = vec![];
        if clusters.is_empty() {
            spots.push(no_input(&only.map_or_else(|| self.config.cluster.clone(), Sym::new)));
        }
        for ClusterView { name, view, .. } in clusters {
            if view.clock.is_none() {
                spots.push(no_input(name));
            } else if view.catching_up {
                spots.push(spot(
                    name,
                    "A backlog is being read, so recent records are missing.".into(),
                    "Wait for it.",
                ));
            }
        }
        for status in self.sources.status() {
            let wanted = status.cluster.is_empty() || only.is_none_or(|name| status.cluster == name);
            if let Some((problem, text)) = status.problems.first_key_value().filter(|_| wanted) {
                let fix = match problem {
                    SourceProblem::Failing | SourceProblem::Silent => {
                        "Check the sender, its credentials and the way here."
                    }
                    SourceProblem::Unreadable => "The daemon's log says why each record was skipped.",
                    SourceProblem::Behind => "Check the sender's backlog and clock, and the daemon's CPU.",
                };
                spots.push(spot(&status.cluster, format!("The {} source {text}.", status.source.as_str()), fix));
            }
        }
        spots
    }

    pub async fn waste(&self, only: Option<&str>) -> anyhow::Result<Vec<WasteRow>> {
        let mut rows = vec![];
        for cluster in self.chosen(only) {
            rows.extend(cluster.ask(|writer| writer.engine.waste()).await.context(STOPPING)?);
        }
        Ok(rows)
    }

    /// The owner's timeline in each cluster that has one.
    pub async fn timelines(self: &Arc<Self>, only: Option<&str>, owner: OwnerName) -> anyhow::Result<Vec<Timeline>> {
        let (daemon, overview) = (self.clone(), self.overview(only).await?);
        let read = move || {
            let _handover = daemon.handover.read().unwrap();
            let mut timelines = vec![];
            for ClusterView { name, view, cluster } in &overview.clusters {
                let asked = owner.clone();
                let recent = cluster.ask(move |writer| writer.engine.recent_timeline(&asked));
                let mut records = daemon.store.timeline(cluster.epoch, &owner).context("cannot read the store")?;
                records.extend(recent.blocking_recv().context(STOPPING)?);
                timelines.extend(Timeline::assemble(name, &owner, records, &view.report.findings, view.clock));
            }
            Ok(timelines)
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Why no batch can be taken at present.
    pub fn unready(&self) -> Option<String> {
        let failure = || self.store.failure().map(|why| format!("cannot write to the state folder: {why}"));
        self.supervisor.shutdown.is_cancelled().then(|| STOPPING.into()).or_else(failure)
    }
}
