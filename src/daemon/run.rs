//! Starts the daemon's parts, watches over them, and stops them in order.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, RwLock, atomic::Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
};

use super::{
    Counters, Daemon, Intake, Replay, SourceKind, checkpoint,
    clusters::{Clusters, Engines},
    feeds,
    health::Sources,
    intake::ROOM,
    journal::Journal,
    life::Life,
    recovery::{self, Recovered},
    signals,
    writer::Writer,
};
use crate::{
    access::{Access, AccessArgs},
    config::Config,
    engine::{ReadRequest, Settings},
    kafka, metrics,
    notify::{self, AlertArgs, Notifier, Plan},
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
    let Started { daemon, set_aside, finish } = start(config, plan, reads, &options.forget)?;
    let listener = server::listen::bind(daemon.config.listen).await?;
    let address = listener.local_addr()?;
    let mut tasks = Tasks::new();
    start_sources(&daemon, options.replay.take(), requested_reads, &mut tasks).await?;
    let (serving, door) = (daemon.clone(), access.clone());
    tasks.spawn(async move {
        let (router, stop) = (server::router(&serving, door.clone()), serving.life.shutdown.clone());
        server::listen::serve(listener, router, door, &serving.config.limits, serving.counters.refused.clone(), stop)
            .await;
        Ok(())
    });
    let scheme = if access.is_tls() { "https" } else { "http" };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {scheme}://{address}");

    let (started, mut second) = (Instant::now(), tokio::time::interval(Duration::from_secs(1)));
    let note_end = |ended: Result<anyhow::Result<()>, _>| {
        if let Err(error) = ended.unwrap_or_else(|_| Err(anyhow!("a task has crashed"))) {
            daemon.life.fail(error);
        }
    };
    loop {
        tokio::select! {
            () = &mut terminated => break,
            () = daemon.life.shutdown.cancelled() => break,
            Some(ended) = tasks.join_next() => note_end(ended),
            _ = hangup.recv() => reload(&daemon, &options, &access),
            _ = second.tick() => monitor(&daemon, set_aside.as_ref().filter(|_| started.elapsed() < CORRUPTION_ALERT)),
        }
    }

    tracing::info!("stopping");
    daemon.life.shutdown.cancel();
    if tokio::time::timeout(SOURCES_PATIENCE, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("a source did not stop in time");
    }
    tokio::task::spawn_blocking(finish).await?;
    daemon.notifier.shutdown(ALERTS_PATIENCE).await;
    daemon.life.outcome().inspect(|()| tracing::info!("stopped"))
}

struct Started {
    daemon: Arc<Daemon>,
    set_aside: Option<PathBuf>,
    /// Makes the last checkpoint, and blocks until it is stored.
    finish: Box<dyn FnOnce() + Send>,
}

fn plan(config: &Config, args: &AlertArgs) -> anyhow::Result<Plan> {
    let plan = Plan::new(&config.alerts, args)?;
    plan.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(plan)
}

fn settings(config: &Config) -> Settings {
    let mut settings = config.settings();
    settings.retention = Some(config.retention.age);
    settings
}

/// Recovers the state, and starts the threads that keep it.
fn start(
    config: Arc<Config>,
    plan: Plan,
    reads: mpsc::Sender<ReadRequest>,
    forget: &[String],
) -> anyhow::Result<Started> {
    let engines = Engines {
        settings: RwLock::new(Arc::new(settings(&config))),
        durable: config.state_dir.is_some(),
        watched: config.watch.enabled.then(|| (config.cluster.clone(), reads)),
    };
    let Recovered { store, log, mut clusters, replayed, set_aside } =
        recovery::recover(config.state_dir.as_deref(), &engines)?;
    match &config.state_dir {
        Some(path) => tracing::info!(clusters = clusters.len(), replayed, "keeping state in {}", path.display()),
        None => tracing::info!("keeping state in memory; with --state-dir it would outlast a restart"),
    }
    let (store, life) = (Arc::new(store), Life::default());
    let notifier = Notifier::start(plan, store.is_durable().then(|| store.clone() as Arc<dyn notify::Storage>))?;
    let (journal, jobs) = crossbeam_channel::unbounded();
    let daemon = Arc::new(Daemon {
        sources: Sources::new(config.monitor.clone(), notifier.clone()),
        clusters: Clusters::new(config.limits.clusters.get(), engines, notifier.clone(), life.clone()),
        counters: Counters {
            dropped: metrics::Tally::default(),
            refused: metrics::Tally::default(),
            acknowledgement: Mutex::new(metrics::histogram()),
            reload_failed: false.into(),
            set_aside: set_aside.is_some(),
        },
        room: Arc::new(Semaphore::new(ROOM)),
        handover: RwLock::default(),
        config,
        store,
        notifier,
        life,
        journal,
    });
    let mut unsaved = replayed;
    for name in forget {
        let Some((name, _)) = clusters.remove_entry(name.as_str()) else {
            tracing::warn!(cluster = name, "--forget-cluster: the state has no such cluster");
            continue;
        };
        tracing::info!(cluster = name.as_str(), "forgot a cluster");
        daemon.notifier.sync(&name, vec![], None);
        unsaved += 1;
    }
    for (name, (record, engine)) in clusters {
        // Another analyzer may hold its partition by now.
        let awaits_kafka =
            daemon.config.kafka.enabled() && record.positions.keys().any(|key| key.starts_with("kafka/"));
        let cluster = daemon.clusters.start(record, engine);
        if awaits_kafka {
            cluster.tell(Writer::hold);
        } else {
            cluster.tell(|writer| writer.announce(None));
            daemon.sources.presume(name);
        }
    }

    let (checkpoint_now, asked) = crossbeam_channel::bounded(1);
    let (running, finished) = crossbeam_channel::bounded::<()>(0);
    if unsaved > 0 {
        checkpoint_now.send(())?;
    }
    let journal = Journal { daemon: daemon.clone(), log, unsaved, withheld: vec![], checkpoint_now };
    daemon.life.thread("journal", move || journal.run(&jobs));
    let saved = daemon.clone();
    let checkpoints = daemon.life.thread("checkpoint", move || checkpoint::run(&saved, &asked, &finished));
    let finish = Box::new(move || {
        drop(running);
        checkpoints.map(std::thread::JoinHandle::join);
    });
    Ok(Started { daemon, set_aside, finish })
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
    if tasks.is_empty() && daemon.clusters.all().is_empty() {
        daemon.sources.presume(config.cluster.clone());
    }
    Ok(())
}

fn monitor(daemon: &Daemon, set_aside: Option<&PathBuf>) {
    daemon.sources.settle(|cluster| daemon.clusters.get(cluster).is_none());
    daemon.sources.check();
    let corrupt = set_aside.map(|path| {
        format!("The store was corrupt, and was moved to {}. Earlier findings and timelines are gone.", path.display())
    });
    let failing = daemon.store.failure().map(|why| format!("The state folder cannot be written: {why}."));
    for (problem, summary) in [(notify::Problem::StoreCorrupt, corrupt), (notify::Problem::StoreFailing, failing)] {
        match summary {
            Some(summary) => daemon.notifier.raise(problem, "", "store", summary),
            None => daemon.notifier.clear(problem, "", "store"),
        }
    }
}

/// Changes everything that can be reloaded, or nothing.
fn reload(daemon: &Daemon, options: &Options, access: &Access) {
    let result = (options.configure)().and_then(|mut config| {
        let plan = plan(&config, &options.alerts)?;
        access.reload(&config.access)?;
        let fixed = |config: &Config| {
            let Config { listen, state_dir, cluster, tail, limits, retention, owner_kinds, watch, kafka, .. } = config;
            format!("{:?}", (listen, state_dir, cluster, tail, limits, retention, owner_kinds, watch, kafka))
        };
        if fixed(&config) != fixed(&daemon.config) {
            tracing::warn!(
                "only detection, contexts, monitor, alerts and access are reloaded: the rest needs a restart"
            );
        }
        let Config { owner_kinds, limits, retention, .. } = Config::clone(&daemon.config);
        (config.owner_kinds, config.limits, config.retention) = (owner_kinds, limits, retention);
        daemon.notifier.reload(plan);
        daemon.clusters.reconfigure(settings(&config));
        daemon.sources.reconfigure(config.monitor);
        Ok(())
    });
    daemon.counters.reload_failed.store(result.is_err(), Ordering::Relaxed);
    match result {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("kept the old configuration: {error:#}"),
    }
}
