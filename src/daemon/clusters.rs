//! The registry of clusters.

use std::{
    sync::{Arc, Mutex, RwLock},
    time::{Duration, Instant},
};

use dashmap::DashMap;
use tokio::sync::mpsc;

use super::{cluster::Cluster, room::Room, supervisor::Supervisor, waiting::Waiting, writer::Writer};
use crate::{
    engine::{self, Engine, ReadRequest, Settings, Timelines},
    model::Sym,
    notify::Notifier,
    store::ClusterRecord,
};

/// A writer that takes longer than this over its part of a checkpoint is what the checkpoint waits for.
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(1);

/// What a cluster's engine is made from.
pub struct Engines {
    pub settings: RwLock<Arc<Settings>>,
    pub durable: bool,
    /// The cluster whose objects can be read, and where its requests for that go.
    pub watched: Option<(Sym, mpsc::Sender<ReadRequest>)>,
}

impl Engines {
    pub fn make(&self, name: &Sym) -> Engine {
        let verify = self.reads(name).is_some();
        let options = engine::Options {
            sorted: false,
            durable: self.durable,
            verify,
            timelines: Timelines::All,
            usage: true,
            deeds: true,
        };
        Engine::new(name.clone(), self.settings.read().unwrap().clone(), options)
    }

    fn reads(&self, name: &Sym) -> Option<mpsc::Sender<ReadRequest>> {
        self.watched.as_ref().filter(|(watched, _)| watched == name).map(|(_, reads)| reads.clone())
    }
}

pub struct Clusters {
    pub room: Room,
    by_name: DashMap<Sym, Arc<Cluster>>,
    /// Held while a cluster is added, so that the limit is exact and a reload misses none.
    adding: Mutex<()>,
    limit: usize,
    engines: Engines,
    notifier: Notifier,
    supervisor: Supervisor,
}

impl Clusters {
    pub fn new(limit: usize, engines: Engines, notifier: Notifier, supervisor: Supervisor) -> Self {
        Self {
            room: Room::default(),
            by_name: DashMap::new(),
            adding: Mutex::default(),
            limit,
            engines,
            notifier,
            supervisor,
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Cluster>> {
        self.by_name.get(name).map(|cluster| cluster.clone())
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Arc<Cluster>> {
        let mut all: Vec<_> = self.by_name.iter().map(|cluster| cluster.clone()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Adds the cluster if it is new. `None` if it is one too many.
    pub fn admit(&self, name: &Sym) -> Option<Arc<Cluster>> {
        self.get(name).or_else(|| {
            let _adding = self.adding.lock().unwrap();
            self.get(name).or_else(|| {
                (self.by_name.len() < self.limit)
                    .then(|| self.start(ClusterRecord::new(name.clone()), self.engines.make(name)))
            })
        })
    }

    pub fn start(&self, record: ClusterRecord, engine: Engine) -> Arc<Cluster> {
        let (name, waiting) = (record.name.clone(), Waiting::default());
        let (inbox, commands) = crossbeam_channel::unbounded();
        let writer = Writer::new(name.clone(), engine, self.notifier.clone(), self.engines.reads(&name));
        let cluster = Arc::new(Cluster {
            name: name.clone(),
            epoch: record.epoch,
            clocks: Mutex::new(super::clocks::Clocks::restore(&record)),
            record: Mutex::new(record),
            published: writer.published.clone(),
            waiting: waiting.clone(),
            inbox,
            room: self.room.clone(),
            owed_to_checkpoint: Waiting::default(),
            scans: Arc::new(Instant::now().into()),
        });
        self.supervisor.thread("writer", move || writer.run(&commands, &waiting));
        self.by_name.insert(name, cluster.clone());
        cluster
    }

    /// Whether the checkpoint under way waits for a slow engine, and not for the disk.
    pub fn hold_up_checkpoint(&self) -> bool {
        self.by_name.iter().any(|cluster| cluster.owed_to_checkpoint.longest() > CHECKPOINT_PATIENCE)
    }

    /// Call this once the store has the history that the writers last gave out.
    pub fn timelines_stored(&self) {
        self.by_name.iter().for_each(|cluster| cluster.published.set_unstored(Arc::default()));
    }

    pub fn remove(&self, name: &str) {
        self.by_name.remove(name);
    }

    pub fn reconfigure(&self, settings: Settings) {
        let _adding = self.adding.lock().unwrap();
        let settings = Arc::new(settings);
        *self.engines.settings.write().unwrap() = settings.clone();
        for cluster in self.all() {
            let settings = settings.clone();
            cluster.tell(|writer| writer.reconfigure(settings));
        }
    }
}
