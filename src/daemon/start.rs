//! Recovers the stored state, and starts the threads that keep it.

use std::{
    sync::{Arc, Mutex, RwLock},
    time::Duration,
};

use tokio::sync::{Semaphore, mpsc};

use super::{
    Counters, Daemon,
    appender::Appender,
    checkpoint,
    clusters::{Clusters, Engines},
    health::Sources,
    intake::DROP_REASONS,
    kafka_lag::KafkaLag,
    recovery::{self, Recovered},
    room,
    supervisor::Supervisor,
    watchdog::Watchdog,
    writer::Writer,
};
use crate::{
    config::Config,
    engine::{ReadRequest, Settings},
    notify::{Notifier, Plan},
    telemetry::{self, ReasonCounts},
};

/// Without the record of what the receivers were told, the resolutions of this much time may still be owed to them.
const REPEATED_RESOLUTIONS: Duration = Duration::from_secs(3600);

pub struct Started {
    pub daemon: Arc<Daemon>,
    /// What was lost, if the state folder was found damaged.
    pub damage: Option<String>,
    /// Makes the last checkpoint, and blocks until it is stored.
    pub finish: Box<dyn FnOnce() + Send>,
}

pub(super) fn settings(config: &Config) -> Settings {
    let mut settings = config.settings();
    settings.retention = Some(config.retention.age);
    settings
}

/// The watch's cluster sends its requests to read objects to `reads`. The stored clusters in `forget` are dropped.
pub fn start(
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
    let Recovered { store, log, alerts, lost_alerts, mut clusters, replayed, found_damage, damage } =
        recovery::recover(config.state_dir.as_deref(), &engines)?;
    match &config.state_dir {
        Some(path) => tracing::info!(clusters = clusters.len(), replayed, "keeping state in {}", path.display()),
        None => tracing::info!("keeping state in memory; with --state-dir it would outlast a restart"),
    }
    let (store, supervisor) = (Arc::new(store), Supervisor::default());
    let notifier = Notifier::start(plan, alerts)?;
    let (appender, jobs) = crossbeam_channel::unbounded();
    let daemon = Arc::new(Daemon {
        sources: Sources::new(config.monitor.clone(), notifier.clone()),
        clusters: Clusters::new(config.limits.clusters.get(), engines, notifier.clone(), supervisor.clone()),
        counters: Counters {
            dropped: ReasonCounts::default(),
            acknowledgement: Mutex::new(telemetry::histogram()),
            reload_failed: false.into(),
            found_damage,
        },
        kafka_lag: KafkaLag::default(),
        watchdog: Watchdog::default(),
        overflow: Default::default(),
        appender_room: Arc::new(Semaphore::new(room::SHARED)),
        usage_config: config.usage.clone().into(),
        storing_timelines: RwLock::default(),
        config,
        store,
        notifier,
        supervisor,
        appender,
    });
    daemon.counters.dropped.declare(&DROP_REASONS);
    let mut unsaved = replayed + usize::from(found_damage);
    for name in forget {
        let Some((name, _)) = clusters.remove_entry(name.as_str()) else {
            tracing::warn!(cluster = name, "--forget-cluster: the state has no such cluster");
            continue;
        };
        tracing::info!(cluster = name.as_str(), "forgot a cluster");
        daemon.notifier.sync(&name, vec![], None);
        unsaved += 1;
    }
    // A cluster whose state is gone has no engine that would resolve its alerts. With Kafka, the look-back brings it
    // back, or another analyzer has it.
    if !daemon.config.kafka.enabled() {
        for name in daemon.notifier.clusters_with_firing_findings().iter().filter(|name| !clusters.contains_key(*name))
        {
            daemon.notifier.sync(name, vec![], None);
        }
    }
    for (name, (record, engine)) in clusters {
        // Another analyzer may hold its partition by now.
        let awaits_kafka =
            daemon.config.kafka.enabled() && record.positions.keys().any(|key| key.starts_with("kafka/"));
        let resolved_after = engine.clock().filter(|_| lost_alerts).map(|clock| clock - REPEATED_RESOLUTIONS);
        let cluster = daemon.clusters.start(record, engine);
        if awaits_kafka {
            cluster.tell(Writer::begin_handover);
        } else {
            cluster.tell(move |writer| writer.announce(resolved_after));
            daemon.sources.presume(name);
        }
    }

    let (checkpoint_now, asked) = crossbeam_channel::bounded(1);
    let (running, finished) = crossbeam_channel::bounded::<()>(0);
    if unsaved > 0 {
        checkpoint_now.send(())?;
    }
    let appender = Appender { daemon: daemon.clone(), log, unsaved, withheld: vec![], checkpoint_now };
    daemon.supervisor.thread("appender", move || appender.run(&jobs));
    let saved = daemon.clone();
    let checkpoints = daemon.supervisor.thread("checkpoint", move || checkpoint::run(&saved, &asked, &finished));
    let finish = Box::new(move || {
        drop(running);
        checkpoints.map(std::thread::JoinHandle::join);
    });
    Ok(Started { daemon, damage, finish })
}
