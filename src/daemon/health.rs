//! Tracks which sources are silent, behind, unreadable or failing.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{Batch, api_servers::ApiServers};
use crate::{
    config::Monitor,
    model::{Sym, Time, What, spoken},
    notify::{self, Notifier},
};

/// The share of unreadable records is taken over the last one to two of these.
const WINDOW: Duration = Duration::from_secs(300);

/// Fewer unreadable records than this are a stray request, not a broken source.
const FEWEST_UNREADABLE: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Audit,
    Events,
    Tail,
    Watch,
    Kafka,
    Replay,
}

impl SourceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Events => "events",
            Self::Tail => "tail",
            Self::Watch => "watch",
            Self::Kafka => "kafka",
            Self::Replay => "replay",
        }
    }

    /// Whether a working source delivers recent records all the time. A quiet cluster has no Events.
    fn is_steady(self) -> bool {
        !matches!(self, Self::Events | Self::Replay)
    }
}

/// What a source says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Connected, and up to date or with nothing to read.
    #[default]
    Healthy,
    /// Reading a backlog.
    Behind,
    /// Cannot read. The reason is logged and shown on the API, so it must hold no secret.
    Failing(String),
    /// Has no more to read, and never will.
    Finished,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceProblem {
    Failing,
    Silent,
    Unreadable,
    Behind,
}

impl SourceProblem {
    pub const ALL: [Self; 4] = [Self::Failing, Self::Silent, Self::Unreadable, Self::Behind];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Silent => "silent",
            Self::Unreadable => "unreadable",
            Self::Behind => "behind",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// Empty for Kafka's connection, which serves many.
    pub cluster: Sym,
    pub source: SourceKind,
    pub state: &'static str,
    pub detail: Option<String>,
    pub records: u64,
    pub unreadable: u64,
    pub last_record_at: Option<Time>,
    pub lag_seconds: Option<f64>,
    /// Each with what to say after "the source".
    #[serde(skip)]
    pub problems: BTreeMap<SourceProblem, String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ApiServerStatus {
    pub cluster: Sym,
    /// The name of its identity lease in `kube-system`.
    pub lease: Sym,
    pub silent: bool,
}

struct TrackedSource {
    health: Health,
    /// The cluster's real source is not known yet. This placeholder alerts if nothing arrives at all.
    presumed: bool,
    /// Its silence is a problem. A stray request with no record in it does not make it so.
    expected: bool,
    records: u64,
    unreadable: u64,
    heard_at: Option<Time>,
    quiet_since: Instant,
    lag: Option<Duration>,
    behind_since: Option<Instant>,
    /// Readable and unreadable records in the window before, and in the one that began at `window_start`.
    windows: [(u64, u64); 2],
    window_start: Instant,
    raised: Vec<SourceProblem>,
}

impl TrackedSource {
    fn new(now: Instant) -> Self {
        Self {
            health: Health::Healthy,
            presumed: false,
            expected: false,
            records: 0,
            unreadable: 0,
            heard_at: None,
            quiet_since: now,
            lag: None,
            behind_since: None,
            windows: [(0, 0); 2],
            window_start: now,
            raised: vec![],
        }
    }

    fn hear(&mut self, batch: &Batch, now: Instant, wall: Time) {
        self.records = self.records.saturating_add(batch.records);
        self.unreadable = self.unreadable.saturating_add(batch.unreadable);
        let (readable, unreadable) = &mut self.windows[1];
        (*readable, *unreadable) =
            (readable.saturating_add(batch.records), unreadable.saturating_add(batch.unreadable));
        if let Some(newest) = batch.observations.iter().map(|observation| observation.time).max() {
            (self.presumed, self.expected) = (false, true);
            (self.heard_at, self.quiet_since, self.lag) = (Some(wall), now, Some(wall.since(newest)));
        }
    }

    /// Moves the window of unreadable records on, and notes since when the source has been behind.
    fn age(&mut self, kind: SourceKind, monitor: &Monitor, now: Instant) {
        if now - self.window_start >= WINDOW {
            (self.windows, self.window_start) = ([self.windows[1], (0, 0)], now);
        }
        let late =
            self.lag.is_some_and(|lag| lag > monitor.behind_after) && now - self.quiet_since < monitor.silent_after;
        let behind = kind.is_steady() && (late || self.health == Health::Behind);
        self.behind_since = behind.then(|| self.behind_since.unwrap_or(now));
    }

    fn problems(
        &self,
        cluster: &str,
        kind: SourceKind,
        monitor: &Monitor,
        now: Instant,
    ) -> BTreeMap<SourceProblem, String> {
        let mut problems = BTreeMap::new();
        let failure = if let Health::Failing(why) = &self.health { Some(why) } else { None };
        if let Some(why) = failure {
            problems.insert(SourceProblem::Failing, format!("is failing: {why}"));
        }
        // An analyzer that holds no partition hears nothing from Kafka, and is well.
        let due = self.expected && kind.is_steady() && (!cluster.is_empty() || failure.is_some());
        if due && now - self.quiet_since >= monitor.silent_after {
            let because = failure.map(|why| format!(": {why}")).unwrap_or_default();
            let text = format!("has delivered nothing for more than {}{because}", spoken(monitor.silent_after));
            problems.insert(SourceProblem::Silent, text);
        }
        let [before, current] = self.windows;
        let (readable, unreadable) = (before.0.saturating_add(current.0), before.1.saturating_add(current.1));
        if unreadable >= FEWEST_UNREADABLE && unreadable > readable {
            problems.insert(SourceProblem::Unreadable, "delivers mostly unreadable records".into());
        }
        if self.behind_since.is_some_and(|since| now - since >= monitor.behind_after) {
            problems.insert(
                SourceProblem::Behind,
                format!("has been behind for more than {}", spoken(monitor.behind_after)),
            );
        }
        problems
    }
}

pub struct Sources {
    state: Mutex<Registry>,
    notifier: Notifier,
}

struct Registry {
    monitor: Monitor,
    sources: BTreeMap<(Sym, SourceKind), TrackedSource>,
    api_servers: BTreeMap<Sym, ApiServers>,
}

const ALERTS: [(SourceProblem, notify::Fault); 3] = [
    (SourceProblem::Silent, notify::Fault::SourceSilent),
    (SourceProblem::Unreadable, notify::Fault::SourceUnreadable),
    (SourceProblem::Behind, notify::Fault::SourceBehind),
];

impl Sources {
    pub fn new(monitor: Monitor, notifier: Notifier) -> Self {
        Self {
            state: Mutex::new(Registry { monitor, sources: BTreeMap::new(), api_servers: BTreeMap::new() }),
            notifier,
        }
    }

    pub fn reconfigure(&self, monitor: Monitor) {
        self.state.lock().unwrap().monitor = monitor;
    }

    pub fn monitor(&self) -> Monitor {
        self.state.lock().unwrap().monitor.clone()
    }

    fn with(&self, cluster: Sym, kind: SourceKind, change: impl FnOnce(&mut TrackedSource)) {
        let mut state = self.state.lock().unwrap();
        change(state.sources.entry((cluster, kind)).or_insert_with(|| TrackedSource::new(Instant::now())));
    }

    /// From now on, this source's silence is a problem.
    pub fn expect(&self, cluster: Sym, kind: SourceKind) {
        self.with(cluster, kind, |source| source.expected = true);
    }

    /// Expects audit records for the cluster until any source delivers for it.
    pub fn presume(&self, cluster: Sym) {
        self.with(cluster, SourceKind::Audit, |source| (source.presumed, source.expected) = (true, true));
    }

    pub fn heard(&self, kind: SourceKind, batch: &Batch) {
        self.with(batch.cluster.clone(), kind, |source| source.hear(batch, Instant::now(), Time::wall()));
        let Registry { monitor, api_servers, .. } = &mut *self.state.lock().unwrap();
        for observation in batch.observations.iter().filter(|_| kind.is_steady()) {
            if let What::Heartbeat { lease } = &observation.what {
                api_servers.entry(batch.cluster.clone()).or_default().hear(lease, Instant::now(), monitor.silent_after);
            }
        }
    }

    /// Stops presuming a source for a cluster that has turned out to have another, or not to be in use.
    pub fn drop_wrong_presumptions(&self, unused: impl Fn(&Sym) -> bool) {
        let mut state = self.state.lock().unwrap();
        let heard = state.sources.iter().filter(|(_, source)| source.heard_at.is_some());
        let heard: Vec<_> = heard.map(|((cluster, _), _)| cluster.clone()).collect();
        self.remove(&mut state, |cluster, source| {
            source.presumed && (heard.contains(cluster) || !heard.is_empty() && unused(cluster))
        });
    }

    pub fn forget(&self, cluster: &Sym) {
        let mut state = self.state.lock().unwrap();
        self.remove(&mut state, |name, _| name == cluster);
        for (lease, _) in state.api_servers.remove(cluster).unwrap_or_default().silences(Duration::MAX) {
            self.notifier.clear(notify::Fault::ApiServerSilent, cluster, lease);
        }
    }

    fn remove(&self, state: &mut Registry, unwanted: impl Fn(&Sym, &TrackedSource) -> bool) {
        for ((cluster, kind), _) in state.sources.extract_if(.., |(cluster, _), source| unwanted(cluster, source)) {
            ALERTS.iter().for_each(|&(_, alert)| self.notifier.clear(alert, &cluster, kind.as_str()));
        }
    }

    pub fn set_health(&self, cluster: Sym, kind: SourceKind, health: Health) {
        self.with(cluster.clone(), kind, |source| {
            match (&source.health, &health) {
                (before, Health::Failing(why)) if *before != health => {
                    tracing::warn!(cluster = cluster.as_str(), source = kind.as_str(), why, "a source is failing");
                }
                (Health::Failing(_), Health::Healthy | Health::Behind) => {
                    tracing::info!(cluster = cluster.as_str(), source = kind.as_str(), "a source works again");
                }
                _ => {}
            }
            if cluster.is_empty() && !matches!(source.health, Health::Failing(_)) {
                source.quiet_since = Instant::now();
            }
            (source.health, source.expected) = (health, true);
        });
    }

    pub fn status(&self) -> Vec<SourceStatus> {
        let (state, now) = (self.state.lock().unwrap(), Instant::now());
        let status = |((cluster, kind), source): (&(Sym, SourceKind), &TrackedSource)| {
            let problems = source.problems(cluster, *kind, &state.monitor, now);
            let well = if source.health == Health::Finished { "finished" } else { "healthy" };
            SourceStatus {
                cluster: cluster.clone(),
                source: *kind,
                state: problems.keys().next().map_or(well, |problem| problem.as_str()),
                detail: problems.values().next().map(|text| format!("The source {text}.")),
                records: source.records,
                unreadable: source.unreadable,
                last_record_at: source.heard_at,
                lag_seconds: source.lag.filter(|_| *kind != SourceKind::Replay).map(|lag| lag.as_secs_f64()),
                problems,
            }
        };
        state.sources.iter().map(status).collect()
    }

    pub fn api_servers(&self) -> Vec<ApiServerStatus> {
        let state = self.state.lock().unwrap();
        let mut all = vec![];
        for (cluster, servers) in &state.api_servers {
            for (lease, silent) in servers.silences(state.monitor.silent_after) {
                all.push(ApiServerStatus { cluster: cluster.clone(), lease: lease.clone(), silent });
            }
        }
        all
    }

    /// Raises and clears the alerts. Call it every second or so.
    pub fn check(&self) {
        self.check_sources();
        self.check_api_servers();
    }

    fn check_api_servers(&self) {
        let Registry { monitor, api_servers, .. } = &mut *self.state.lock().unwrap();
        let fault = notify::Fault::ApiServerSilent;
        for (cluster, servers) in api_servers {
            for lease in servers.drop_retired(monitor.silent_after) {
                self.notifier.clear(fault, cluster, &lease);
            }
            for (lease, silent) in servers.silences(monitor.silent_after) {
                if silent {
                    let summary = format!(
                        "The API server {lease} of cluster {cluster} has sent no heartbeat for more than {}, while \
                         others have. If it still serves requests, its audit records are being lost.",
                        spoken(monitor.silent_after)
                    );
                    self.notifier.raise(fault, cluster, lease, summary);
                } else {
                    self.notifier.clear(fault, cluster, lease);
                }
            }
        }
    }

    fn check_sources(&self) {
        let (Registry { monitor, sources, .. }, now) = (&mut *self.state.lock().unwrap(), Instant::now());
        for ((cluster, kind), source) in sources {
            source.age(*kind, monitor, now);
            let problems = source.problems(cluster, *kind, monitor, now);
            // Just after a start, a source that has not spoken yet must not resolve an alert from before.
            let works = source.heard_at.is_some() || cluster.is_empty() && source.health == Health::Healthy;
            for (problem, alert) in ALERTS {
                let was_raised = source.raised.contains(&problem);
                if let Some(text) = problems.get(&problem) {
                    let of = if cluster.is_empty() { String::new() } else { format!(" of cluster {cluster}") };
                    let summary = format!("The {} source{of} {text}.", kind.as_str());
                    if !was_raised {
                        tracing::warn!("{summary}");
                    }
                    self.notifier.raise(alert, cluster, kind.as_str(), summary);
                } else if was_raised || works {
                    self.notifier.clear(alert, cluster, kind.as_str());
                }
            }
            source.raised = problems.into_keys().collect();
        }
    }
}
