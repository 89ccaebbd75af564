//! How sources feed the daemon.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, oneshot},
};
use tokio_util::sync::CancellationToken;

use super::{
    Batch, Daemon, Health, SourceKind,
    appender::{Append, AppenderTask, Parcel},
    handover::Handover,
    kafka_lag::KafkaLag,
    room::{self, RoomShare},
    writer::Writer,
};
use crate::{
    config::{Config, check_cluster_name},
    decode::{EVENT_LEAD, Group, redate_future_events},
    engine::SHORT_LEAP,
    model::{Sym, Time},
    notify::Timeliness,
    store::LogEntry,
    telemetry::Throttle,
};

/// An observation that is further ahead of the wall clock is wrong, and would take the cluster's clock with it.
const FURTHEST_AHEAD: Duration = Duration::from_secs(86_400);

// An Event that keeps its own time must not be far enough ahead for the engine to hold it back.
const _: () = assert!(EVENT_LEAD.as_secs() <= SHORT_LEAP.as_secs());

/// How long a request waits for room before its sender is told to come back.
const PATIENCE: Duration = Duration::from_secs(3);

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Why the intake drops records. The engines have reasons of their own.
pub(super) const DROP_REASONS: [&str; 4] = ["bad-cluster-name", "future", "record-too-large", "too-many-clusters"];

static DROP_WARNINGS: Throttle = Throttle::new();

/// The daemon is stopping, and the batch may not have been stored.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the daemon is stopping")
    }
}

impl std::error::Error for Stopped {}

/// An entry that is ready to be logged, with the number of its observations for each cluster.
pub struct Packed {
    pub(super) parcel: Parcel,
    pub(super) sizes: Vec<(Sym, usize)>,
}

/// Room in the engines' queues and in the appender's.
type ReservedRoom = (Vec<RoomShare>, OwnedSemaphorePermit);

/// Why an offer was not stored.
#[derive(Debug)]
pub enum NotTaken {
    Overloaded,
    Storage(String),
    Stopped,
}

/// The handle through which one source submits its batches and says how it is doing.
#[derive(Clone)]
pub struct Intake {
    pub(super) daemon: Arc<Daemon>,
    pub(super) source: SourceKind,
    runtime: Handle,
}

impl Intake {
    pub fn new(daemon: &Arc<Daemon>, source: SourceKind) -> Self {
        Self { daemon: daemon.clone(), source, runtime: Handle::current() }
    }

    /// The configuration that the daemon started with.
    pub fn config(&self) -> &Arc<Config> {
        &self.daemon.config
    }

    /// The cluster of the watch, the tail and of records that name none.
    pub fn cluster(&self) -> &Sym {
        &self.daemon.config.cluster
    }

    /// Cancelled when the daemon stops. A source then returns promptly.
    pub fn shutdown(&self) -> &CancellationToken {
        &self.daemon.supervisor.shutdown
    }

    /// Stores the batches in one transaction, and returns once they are durable. It waits while the daemon is
    /// overloaded or the disk is full. A batch for a cluster with a bad name, or one too many, is dropped and counted.
    pub async fn submit(&self, batches: Vec<Batch>) -> Result<(), Stopped> {
        let intake = self.clone();
        self.insist(self.runtime.spawn_blocking(move || intake.pack(batches)).await.map_err(|_| Stopped)?).await
    }

    /// `submit`, for a thread outside the runtime or in `spawn_blocking`.
    pub fn submit_blocking(&self, batches: Vec<Batch>) -> Result<(), Stopped> {
        self.runtime.block_on(self.insist(self.pack(batches)))
    }

    /// Like `submit_blocking`, but a cluster that has no room holds up no other while the overflow has some.
    pub fn submit_overflowing(&self, batches: Vec<Batch>) -> Result<(), Stopped> {
        let mut packed = self.pack(batches);
        let full = packed.sizes.extract_if(.., |(cluster, _)| self.can_overflow() && self.is_full_for(cluster));
        packed.parcel.overflowing = full.map(|(cluster, _)| cluster).collect();
        self.runtime.block_on(self.insist(packed))
    }

    pub fn can_overflow(&self) -> bool {
        !self.daemon.overflow.is_full()
    }

    /// Whether the cluster is known, or there was room to add it.
    pub fn admit(&self, cluster: &Sym) -> bool {
        self.daemon.clusters.admit(cluster).is_some()
    }

    /// Whether a batch for the cluster would have to wait for its engine.
    pub fn is_full_for(&self, cluster: &Sym) -> bool {
        self.daemon.clusters.room.is_full_for(cluster)
    }

    /// Drops what cannot be used, and encodes the rest. It takes CPU time.
    pub fn pack(&self, mut batches: Vec<Batch>) -> Packed {
        let wall = Time::wall();
        let horizon = wall + FURTHEST_AHEAD;
        batches.retain_mut(|batch| {
            if check_cluster_name(&batch.cluster).is_err() {
                self.count_dropped("bad-cluster-name", batch.records);
                return false;
            }
            let Some(cluster) = self.daemon.clusters.admit(&batch.cluster) else {
                self.count_dropped("too-many-clusters", batch.records);
                return false;
            };
            if self.source != SourceKind::Replay {
                cluster.clocks.lock().unwrap().correct(batch, wall);
            }
            redate_future_events(&mut batch.observations, wall);
            let ahead = batch.observations.extract_if(.., |observation| observation.time > horizon).count();
            self.count_dropped("future", ahead as u64);
            true
        });
        let sizes = batches.iter().map(|batch| (batch.cluster.clone(), batch.observations.len())).collect();
        Packed { parcel: Parcel::new(self.source, LogEntry::Batches(batches), self.daemon.store.is_durable()), sizes }
    }

    pub fn count_dropped(&self, reason: &'static str, count: u64) {
        self.daemon.counters.dropped.add(reason, count);
        if count > 0 && DROP_WARNINGS.allows() {
            tracing::warn!(source = self.source.as_str(), reason, count, "dropped records");
        }
    }

    /// Like `submit`, for a sender that can be told to try again.
    pub async fn offer(&self, Packed { parcel, sizes }: Packed) -> Result<(), NotTaken> {
        let Ok(reservation) = tokio::time::timeout(PATIENCE, self.reserve(&sizes)).await else {
            self.note_refusal(&sizes);
            return Err(NotTaken::Overloaded);
        };
        let stored = self.append(parcel, reservation).await.map_err(|Stopped| NotTaken::Stopped)?;
        stored.map_err(|(_, failure)| NotTaken::Storage(failure))
    }

    /// Blames the clusters that have no room. If all have some, the appender has none, which holds up all of them.
    fn note_refusal(&self, sizes: &[(Sym, usize)]) {
        let clusters = sizes.iter().map(|(cluster, _)| cluster);
        let (full, others): (Vec<_>, _) = clusters.partition(|cluster| self.daemon.clusters.room.is_full_for(cluster));
        for cluster in if full.is_empty() { others } else { full } {
            self.daemon.watchdog.note_refusal(cluster);
        }
    }

    pub(super) async fn insist(&self, Packed { mut parcel, sizes }: Packed) -> Result<(), Stopped> {
        loop {
            let reservation = self.shutdown().run_until_cancelled(self.reserve(&sizes)).await.ok_or(Stopped)?;
            match self.append(parcel, reservation).await? {
                Ok(()) => return Ok(()),
                Err((returned, _)) => parcel = returned,
            }
            self.shutdown().run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
    }

    async fn reserve(&self, sizes: &[(Sym, usize)]) -> ReservedRoom {
        let shares = self.daemon.clusters.room.reserve(sizes).await;
        let permits = sizes.iter().map(|(_, size)| size).sum::<usize>().clamp(1, room::SHARED) as u32;
        let permit = self.daemon.appender_room.clone().acquire_many_owned(permits).await;
        (shares, permit.expect("the semaphore is never closed"))
    }

    async fn append(
        &self,
        parcel: Parcel,
        (shares, permit): ReservedRoom,
    ) -> Result<Result<(), (Parcel, String)>, Stopped> {
        let (reply, answer) = oneshot::channel();
        let ticket = self.daemon.watchdog.appender.ticket();
        self.daemon.appender.send(AppenderTask::Append(Append { parcel, permit, reply })).map_err(|_| Stopped)?;
        // The ticket and the shares must last until the appender answers, even if the sender hangs up before.
        let answered = self.runtime.spawn(async move { (answer.await, ticket, shares).0 });
        answered.await.ok().and_then(Result::ok).ok_or(Stopped)
    }

    /// The latest positions that were submitted, by cluster and key; with a state folder, also before a restart.
    pub fn positions(&self) -> BTreeMap<Sym, BTreeMap<String, Vec<u8>>> {
        let clusters = self.daemon.clusters.all().into_iter();
        clusters.map(|cluster| (cluster.name.clone(), cluster.record.lock().unwrap().positions.clone())).collect()
    }

    pub fn position(&self, cluster: &str, key: &str) -> Option<Vec<u8>> {
        self.daemon.clusters.get(cluster)?.record.lock().unwrap().positions.get(key).cloned()
    }

    pub fn set_health(&self, health: Health) {
        let cluster = if self.source == SourceKind::Kafka { Sym::default() } else { self.cluster().clone() };
        self.daemon.sources.set_health(cluster, self.source, health);
    }

    pub fn kafka_lag(&self) -> &KafkaLag {
        &self.daemon.kafka_lag
    }

    pub fn handover(&self) -> Handover<'_> {
        Handover(self)
    }

    /// Says whether the records that follow are live, a replay or a backlog.
    pub fn set_timeliness(&self, cluster: &Sym, timeliness: Timeliness) {
        self.tell(cluster, move |writer| writer.set_timeliness(timeliness));
    }

    /// Says that this source has no more records for the cluster. The cluster's clock stops at the last one, as it does
    /// at the end of a file, because nothing is known about the time after it.
    pub fn finish(&self, cluster: &Sym) {
        self.tell(cluster, Writer::stop_clock);
        self.set_timeliness(cluster, Timeliness::Live);
        if self.daemon.clusters.get(cluster).is_some() {
            self.daemon.sources.set_health(cluster.clone(), self.source, Health::Finished);
        }
    }

    pub(super) fn tell(&self, cluster: &Sym, work: impl FnOnce(&mut Writer) + Send + 'static) {
        if let Some(cluster) = check_cluster_name(cluster).ok().and_then(|()| self.daemon.clusters.admit(cluster)) {
            cluster.tell(work);
        }
    }
}

impl Batch {
    pub fn of(cluster: Sym, group: Group) -> Self {
        let Group { observations, records, unreadable, .. } = group;
        Self { cluster, observations, records, unreadable, positions: vec![] }
    }
}
