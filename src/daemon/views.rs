//! What readers get: the clusters' published views, and the blind spots that only the daemon knows of.

use std::{collections::BTreeSet, hash::Hash, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures_util::future::try_join_all;
use tokio::runtime::Handle;

use super::{
    Daemon, Measures, SourceProblem, cluster::Cluster, published::PublishedView, questions::STORE_READERS,
    writer::Writer,
};
use crate::model::{BlindSpot, CAUSES, OwnerName, Report, Sym, Timeline, WasteRow};

/// How far behind a cluster's writer may be before a reader stops waiting for it, and takes what it last published.
#[derive(Clone, Copy)]
pub enum Patience {
    /// For the metrics and the status, which must answer in time to say that a cluster is behind.
    Monitoring,
    Report,
}

impl Patience {
    pub(super) fn duration(self, clusters: usize) -> Duration {
        Duration::from_secs(match self {
            Self::Monitoring => 4,
            // Waiting for one cluster keeps the reader from the others.
            Self::Report if clusters > 1 => 10,
            Self::Report => 30,
        })
    }
}

/// Some or all clusters whose views were brought up to date, as far as that was possible. It holds no view itself.
pub struct Selection {
    only: Option<String>,
    /// Each with whether its view is current.
    clusters: Vec<(Arc<Cluster>, bool)>,
}

pub struct ClusterView {
    pub name: Sym,
    pub view: Arc<PublishedView>,
    /// Its `cluster-behind` alert fires.
    pub behind: bool,
    /// The age of the oldest work that waits for its writer.
    pub backlog: Duration,
    /// The view shows every batch that was acknowledged before it was asked for.
    current: bool,
    cluster: Arc<Cluster>,
}

impl ClusterView {
    pub async fn measures(&self) -> anyhow::Result<Arc<Measures>> {
        self.cluster.ask_within(Patience::Monitoring.duration(1), Writer::publish_measures).await?;
        Ok(self.cluster.published.measures())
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

    pub fn all_blind_spots(&self) -> Vec<BlindSpot> {
        let of_engines = self.clusters.iter().flat_map(|cluster| &cluster.view.report.blind_spots);
        self.blind_spots.iter().chain(of_engines).cloned().collect()
    }

    /// Within one process, this is equal for two overviews only if their reports are.
    pub fn fingerprint(&self) -> impl Hash {
        let versions: Vec<_> = self.clusters.iter().map(|each| (each.cluster.epoch, each.view.version)).collect();
        (versions, self.blind_spots.iter().map(|spot| (&spot.cluster, &spot.why)).collect::<Vec<_>>())
    }
}

impl Daemon {
    pub(super) fn chosen(&self, only: Option<&str>) -> Vec<Arc<Cluster>> {
        only.map_or_else(|| self.clusters.all(), |name| self.clusters.get(name).into_iter().collect())
    }

    pub async fn select(&self, only: Option<&str>, patience: Patience) -> anyhow::Result<Selection> {
        let chosen = self.chosen(only);
        let patience = patience.duration(chosen.len());
        let current = try_join_all(chosen.iter().map(|cluster| cluster.renew_view(patience))).await?;
        Ok(Selection { only: only.map(str::to_owned), clusters: chosen.into_iter().zip(current).collect() })
    }

    /// The selected clusters' latest views.
    pub fn overview_of(&self, selection: Selection) -> Overview {
        let view = |(cluster, current): (Arc<Cluster>, bool)| ClusterView {
            name: cluster.name.clone(),
            view: cluster.published.view(),
            behind: self.watchdog.is_behind(&cluster.name),
            backlog: cluster.waiting.longest(),
            current,
            cluster,
        };
        let clusters: Vec<_> = selection.clusters.into_iter().map(view).collect();
        Overview { blind_spots: self.blind_spots(selection.only.as_deref(), &clusters), clusters }
    }

    pub async fn overview(&self, only: Option<&str>, patience: Patience) -> anyhow::Result<Overview> {
        Ok(self.overview_of(self.select(only, patience).await?))
    }

    fn blind_spots(&self, only: Option<&str>, clusters: &[ClusterView]) -> Vec<BlindSpot> {
        let causes: BTreeSet<_> = CAUSES.iter().map(|&(_, cause)| cause).collect();
        let spot = |cluster: &Sym, why: String, fix: &str| BlindSpot {
            cluster: cluster.clone(),
            causes: causes.iter().copied().collect(),
            why,
            fix: fix.into(),
            ..BlindSpot::default()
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
        for ClusterView { name, view, behind, current, .. } in clusters {
            if *behind || !current {
                let why = "The daemon has not kept up with this cluster's records, so its findings are out of date.";
                spots.push(spot(name, why.into(), "Check the daemon's CPU and disk."));
            } else if view.clock.is_none() {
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

    /// Fails if a cluster is behind, since totals without it would look whole.
    pub async fn waste(&self, only: Option<&str>) -> anyhow::Result<Vec<WasteRow>> {
        let (chosen, mut rows) = (self.chosen(only), vec![]);
        let patience = Patience::Report.duration(chosen.len());
        for cluster in chosen {
            let answer = cluster.ask_within(patience, |writer| writer.engine.waste()).await?;
            rows.extend(answer.with_context(|| too_far_behind(&cluster.name))?);
        }
        Ok(rows)
    }

    /// The owner's timeline in each cluster that has one. Fails if there is none and a cluster is too far behind to ask.
    pub async fn timelines(self: &Arc<Self>, only: Option<&str>, owner: OwnerName) -> anyhow::Result<Vec<Timeline>> {
        let selection = self.select(only, Patience::Report).await?;
        let (daemon, turn) = (self.clone(), STORE_READERS.acquire().await?);
        let read = move || {
            let (_turn, _storing) = (turn, daemon.storing_timelines.read().unwrap());
            let patience = Patience::Report.duration(selection.clusters.len());
            let (mut timelines, mut unanswered) = (vec![], None);
            for ClusterView { name, view, cluster, .. } in daemon.overview_of(selection).clusters {
                let asked = owner.clone();
                let recent = cluster.ask_within(patience, move |writer| writer.recent_timeline(&asked));
                let Some(recent) = Handle::current().block_on(recent)? else {
                    unanswered = Some(name);
                    continue;
                };
                let mut records = daemon.store.timeline(cluster.epoch, &owner).context("cannot read the store")?;
                records.extend(recent);
                timelines.extend(Timeline::assemble(&name, &owner, records, &view.report.findings, view.clock));
            }
            match unanswered {
                Some(name) if timelines.is_empty() => bail!(too_far_behind(&name)),
                _ => Ok(timelines),
            }
        };
        tokio::task::spawn_blocking(read).await?
    }
}

pub(super) fn too_far_behind(cluster: &str) -> String {
    format!("the daemon has not kept up with cluster {cluster}: ask again later, or name another cluster")
}
