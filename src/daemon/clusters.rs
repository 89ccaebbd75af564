//! The registry of clusters, and the handle through which each one's writer is reached.

use std::sync::{
    Arc, Mutex, RwLock,
    atomic::{AtomicU64, Ordering},
};

use crossbeam_channel::Sender;
use dashmap::DashMap;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::{
    supervisor::Supervisor,
    writer::{Command, Writer},
};
use crate::{
    engine::{self, Engine, ReadRequest, Settings, Stats, Timelines},
    model::{Report, Sym, Time},
    notify::Notifier,
    store::{Batch, ClusterRecord},
};

/// A cluster as its writer last showed it.
pub struct PublishedView {
    /// It shows at least this many of the cluster's changes.
    pub version: u64,
    pub report: Report,
    pub stats: Stats,
    pub clock: Option<Time>,
    pub catching_up: bool,
}

#[derive(Default)]
pub struct Published {
    changes: AtomicU64,
    view: RwLock<Option<Arc<PublishedView>>>,
}

impl Published {
    /// Call this after the change is made, or is in the writer's queue.
    pub fn outdate(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    pub fn at_least(&self, version: u64) -> Option<Arc<PublishedView>> {
        self.view.read().unwrap().clone().filter(|view| view.version >= version)
    }

    pub fn replace(&self, view: PublishedView) -> Arc<PublishedView> {
        self.view.write().unwrap().insert(Arc::new(view)).clone()
    }
}

/// Its writer ends when this is dropped.
pub struct Cluster {
    pub name: Sym,
    pub epoch: u64,
    pub record: Mutex<ClusterRecord>,
    inbox: Sender<Command>,
    published: Arc<Published>,
}

impl Cluster {
    pub fn apply(&self, batch: Batch, permit: Arc<OwnedSemaphorePermit>) {
        let observations = self.record.lock().unwrap().absorb(batch);
        if !observations.is_empty() {
            // A writer that has crashed is stopping the daemon, and the log has the batch.
            let _ = self.inbox.send(Command::Apply(observations, permit));
        }
        self.published.outdate();
    }

    /// Has the writer do `work` after all that it was given before. The answer may be ignored.
    pub fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Writer) -> T + Send + 'static) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.inbox.send(Command::Run(Box::new(|writer| drop(reply.send(work(writer))))));
        answer
    }

    /// Like `ask`, for work that changes the view.
    pub fn tell(&self, work: impl FnOnce(&mut Writer) + Send + 'static) {
        drop(self.ask(work));
        self.published.outdate();
    }

    /// A view with every batch that was acknowledged so far. The writer makes one only if the last is out of date.
    pub async fn view(&self) -> Result<Arc<PublishedView>, oneshot::error::RecvError> {
        let version = self.published.changes.load(Ordering::SeqCst);
        match self.published.at_least(version) {
            Some(view) => Ok(view),
            None => self.ask(move |writer| writer.publish(version)).await,
        }
    }
}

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
        let options = engine::Options { sorted: false, durable: self.durable, verify, timelines: Timelines::All };
        Engine::new(name.clone(), self.settings.read().unwrap().clone(), options)
    }

    fn reads(&self, name: &Sym) -> Option<mpsc::Sender<ReadRequest>> {
        self.watched.as_ref().filter(|(watched, _)| watched == name).map(|(_, reads)| reads.clone())
    }
}

pub struct Clusters {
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
        Self { by_name: DashMap::new(), adding: Mutex::default(), limit, engines, notifier, supervisor }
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
        let (name, published) = (record.name.clone(), Arc::<Published>::default());
        let (inbox, commands) = crossbeam_channel::unbounded();
        let reads = self.engines.reads(&name);
        let writer = Writer::new(name.clone(), engine, self.notifier.clone(), reads, published.clone());
        self.supervisor.thread("writer", move || writer.run(&commands));
        let (epoch, record) = (record.epoch, Mutex::new(record));
        let cluster = Arc::new(Cluster { name: name.clone(), epoch, record, inbox, published });
        self.by_name.insert(name, cluster.clone());
        cluster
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
