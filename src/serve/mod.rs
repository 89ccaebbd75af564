//! The `serve` command: starts the daemon, its sources and its server, watches over them, and stops them in order.

mod feeds;
mod reload;
pub mod signals;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
pub use feeds::Replay;
use reload::reload;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::JoinSet,
};

use crate::{
    access::{Access, AccessArgs},
    config::Config,
    daemon::{self, Daemon, Intake, SourceKind, Started},
    engine::ReadRequest,
    kafka,
    notify::{self, AlertArgs, Plan},
    server,
    source::watch::Watch,
};

/// How long the sources and requests, and then the receivers, get to finish. Together less than a pod's grace period.
const SOURCES_PATIENCE: Duration = Duration::from_secs(12);
const ALERTS_PATIENCE: Duration = Duration::from_secs(5);

/// How long the alert about a store that was set aside fires.
const CORRUPTION_ALERT: Duration = Duration::from_secs(3600);

/// The same on Linux, macOS and the BSDs.
const SIGXFSZ: i32 = 25;

pub struct Options {
    /// Reads the file and applies the flags; called again on SIGHUP.
    pub configure: Box<dyn Fn() -> anyhow::Result<Config>>,
    pub alerts: AlertArgs,
    pub access: AccessArgs,
    pub replay: Option<Replay>,
    /// The stored clusters to drop at the start.
    pub forget: Vec<String>,
}

/// Runs until a signal or a fatal error.
pub fn run(options: Options) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(serve(options));
    // A source may be stuck in a read, as of a pipe.
    runtime.shutdown_background();
    result
}

type Tasks = JoinSet<anyhow::Result<()>>;

async fn serve(mut options: Options) -> anyhow::Result<()> {
    let config = Arc::new((options.configure)()?);
    let mut terminated = Box::pin(signals::terminated()?);
    let mut hangup = signal(SignalKind::hangup())?;
    // Past a limit on file size, a write must fail as on a full disk, and not kill the process.
    let _ignored = signal(SignalKind::from_raw(SIGXFSZ))?;
    let plan = plan(&config, &options.alerts)?;
    let access = Access::new(&config.access, &options.access.for_cluster(&config.cluster), config.listen)?;

    let (reads, requested_reads) = mpsc::channel(4096);
    let Started { daemon, set_aside, finish } = daemon::start(config, plan, reads, &options.forget)?;
    let listener = server::listen::bind(daemon.config.listen).await?;
    let address = listener.local_addr()?;
    let mut tasks = Tasks::new();
    start_sources(&daemon, options.replay.take(), requested_reads, &mut tasks).await?;
    let (serving, door) = (daemon.clone(), access.clone());
    tasks.spawn(async move {
        let (router, stop) = (server::router(&serving, door.clone()), serving.supervisor.shutdown.clone());
        server::listen::serve(listener, router, door, &serving.config.limits, serving.counters.refused.clone(), stop)
            .await;
        Ok(())
    });
    let scheme = if access.is_tls() { "https" } else { "http" };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {scheme}://{address}");

    let (started, mut second) = (Instant::now(), tokio::time::interval(Duration::from_secs(1)));
    let note_end = |ended: Result<anyhow::Result<()>, _>| {
        if let Err(error) = ended.unwrap_or_else(|_| Err(anyhow!("a task has crashed"))) {
            daemon.supervisor.fail(error);
        }
    };
    loop {
        tokio::select! {
            () = &mut terminated => break,
            () = daemon.supervisor.shutdown.cancelled() => break,
            Some(ended) = tasks.join_next() => note_end(ended),
            _ = hangup.recv() => reload(&daemon, &options, &access),
            _ = second.tick() => monitor(&daemon, set_aside.as_ref().filter(|_| started.elapsed() < CORRUPTION_ALERT)),
        }
    }

    tracing::info!("stopping");
    daemon.supervisor.shutdown.cancel();
    if tokio::time::timeout(SOURCES_PATIENCE, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("a source did not stop in time");
    }
    tokio::task::spawn_blocking(finish).await?;
    daemon.notifier.shutdown(ALERTS_PATIENCE).await;
    daemon.supervisor.outcome().inspect(|()| tracing::info!("stopped"))
}

fn plan(config: &Config, args: &AlertArgs) -> anyhow::Result<Plan> {
    let plan = Plan::new(&config.alerts, args)?;
    config.warnings.iter().chain(&plan.warnings()).for_each(|warning| tracing::warn!("{warning}"));
    Ok(plan)
}

async fn start_sources(
    daemon: &Arc<Daemon>,
    replay: Option<Replay>,
    reads: mpsc::Receiver<ReadRequest>,
    tasks: &mut Tasks,
) -> anyhow::Result<()> {
    let config = &daemon.config;
    let (backlog, tail_backlog) = watch::channel(config.tail.is_some());
    if let Some(path) = &config.tail {
        let intake = Intake::new(daemon, SourceKind::Tail);
        let tail = feeds::open_tail(&intake, path)?;
        tasks.spawn_blocking(move || feeds::tail(&intake, tail, &backlog));
    }
    if config.watch.enabled {
        let watch = Watch::connect(&config.watch, &config.owner_table()).await.context("--watch")?;
        tasks.spawn(feeds::watch(Intake::new(daemon, SourceKind::Watch), watch, reads, tail_backlog));
    }
    if config.kafka.enabled() {
        tasks.spawn(kafka::run(Intake::new(daemon, SourceKind::Kafka)));
    }
    if let Some(replay) = replay {
        let intake = Intake::new(daemon, SourceKind::Replay);
        tasks.spawn_blocking(move || feeds::replay(&intake, &replay).context("--replay"));
    }
    // A daemon that nothing ever reaches must say so too.
    if tasks.is_empty() && !daemon.has_clusters() {
        daemon.sources.presume(config.cluster.clone());
    }
    Ok(())
}

fn monitor(daemon: &Daemon, set_aside: Option<&PathBuf>) {
    daemon.check_sources();
    let corrupt = set_aside.map(|path| {
        format!("The store was corrupt, and was moved to {}. Earlier findings and timelines are gone.", path.display())
    });
    let failing = daemon.store.failure().map(|why| format!("The state folder cannot be written: {why}."));
    for (fault, summary) in [(notify::Fault::StoreCorrupt, corrupt), (notify::Fault::StoreFailing, failing)] {
        match summary {
            Some(summary) => daemon.notifier.raise(fault, "", "store", summary),
            None => daemon.notifier.clear(fault, "", "store"),
        }
    }
}
