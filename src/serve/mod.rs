//! The `serve` command: starts the daemon, its sources and its server, watches over them, and stops them in order.

mod feeds;
mod reload;
pub mod signals;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
pub use feeds::Replay;
use reload::reload;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::{JoinSet, spawn_blocking},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    access::{Access, AccessArgs},
    config::Config,
    daemon::{self, Daemon, Intake, SourceKind, Started},
    engine::ReadRequest,
    kafka,
    notify::{self, AlertArgs, Plan},
    server,
    source::watch::Watch,
    telemetry::ReasonCounts,
};

/// How long each part gets to finish, in turn. Together they take less than a pod's usual grace period of 30 seconds.
const SOURCES_PATIENCE: Duration = Duration::from_secs(10);
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(8);
const ALERTS_PATIENCE: Duration = Duration::from_secs(5);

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

    // The port opens first, so that probes are answered however long the start takes.
    let listener = server::listen::bind(config.listen).await?;
    let address = listener.local_addr()?;
    let ((front, routes), refused, stop_server) =
        (server::startup::router(), ReasonCounts::default(), CancellationToken::new());
    let mut tasks = Tasks::new();
    tasks.spawn({
        let (config, access, refused, stop) = (config.clone(), access.clone(), refused.clone(), stop_server.clone());
        async move {
            server::listen::serve(listener, front, access, &config.limits, refused, stop).await;
            Ok(())
        }
    });
    let Started { daemon, damage, finish } = tokio::select! {
        started = start(config, plan, &mut options, &mut tasks) => started?,
        // Like a crash, this loses nothing.
        () = &mut terminated => return Ok(()),
    };
    routes.send_replace(Some(server::router(&daemon, access.clone(), refused)));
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
            _ = second.tick() => monitor(&daemon, damage.as_ref().filter(|_| started.elapsed() < daemon::DAMAGE_ALERT)),
        }
    }

    tracing::info!("stopping");
    stop_server.cancel();
    stop(&daemon, tasks, finish).await
}

async fn start(config: Arc<Config>, plan: Plan, options: &mut Options, tasks: &mut Tasks) -> anyhow::Result<Started> {
    let (reads, requested_reads) = mpsc::channel(4096);
    let forget = std::mem::take(&mut options.forget);
    let started = spawn_blocking(move || daemon::start(config, plan, reads, &forget)).await??;
    start_sources(&started.daemon, options.replay.take(), requested_reads, tasks).await?;
    Ok(started)
}

/// Stops the parts in order, and waits for none of them for long.
async fn stop(daemon: &Daemon, mut tasks: Tasks, last_checkpoint: Box<dyn FnOnce() + Send>) -> anyhow::Result<()> {
    daemon.supervisor.shutdown.cancel();
    if timeout(SOURCES_PATIENCE, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("a source did not stop in time");
    }
    match timeout(CHECKPOINT_PATIENCE, spawn_blocking(last_checkpoint)).await {
        Ok(finished) => finished?,
        Err(_) => tracing::warn!("the last checkpoint took too long; with --state-dir, the next start replays the log"),
    }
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
    let (config, other_tasks) = (&daemon.config, tasks.len());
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
    if tasks.len() == other_tasks && !daemon.has_clusters() {
        daemon.sources.presume(config.cluster.clone());
    }
    Ok(())
}

fn monitor(daemon: &Daemon, damage: Option<&String>) {
    daemon.check_health();
    let corrupt = damage.map(|report| format!("The state folder was damaged. {report}"));
    let failing = daemon.store.failure().map(|why| format!("The state folder cannot be written: {why}."));
    for (fault, summary) in [(notify::Fault::StoreCorrupt, corrupt), (notify::Fault::StoreFailing, failing)] {
        match summary {
            Some(summary) => daemon.notifier.raise(fault, "", "store", summary),
            None => daemon.notifier.clear(fault, "", "store"),
        }
    }
}
