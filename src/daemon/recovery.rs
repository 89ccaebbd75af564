//! Starting from a state folder: the last checkpoint, and then the log.

use std::{
    collections::BTreeMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use anyhow::Context;

use super::clusters::Engines;
use crate::{
    engine::Engine,
    model::{Sym, Time},
    store::{self, ClusterRecord, Entry, Folder, Log, Store},
};

pub struct Recovered {
    pub store: Store,
    pub log: Option<Log>,
    pub clusters: BTreeMap<Sym, (ClusterRecord, Engine)>,
    /// The log entries that the checkpoint did not cover.
    pub replayed: usize,
    /// Where a damaged store was moved.
    pub set_aside: Option<PathBuf>,
}

pub fn recover(path: Option<&Path>, engines: &Engines) -> anyhow::Result<Recovered> {
    let Some(path) = path else {
        return Ok(Recovered {
            store: Store::in_memory()?,
            log: None,
            clusters: [].into(),
            replayed: 0,
            set_aside: None,
        });
    };
    let folder = Folder::claim(path)?;
    // Contents that crash the program would otherwise do so at every start.
    let first = catch_unwind(AssertUnwindSafe(|| read(&folder, engines)));
    let recovered = match first.unwrap_or_else(|_| Err(store::damaged("reading it crashed"))) {
        Err(error) if store::is_damage(&error) => folder.set_aside().and_then(|aside| {
            tracing::error!("the store is corrupt ({error}): moved it to {}, and starting empty", aside.display());
            Ok(Recovered { set_aside: Some(aside), ..read(&folder, engines)? })
        }),
        other => other,
    };
    recovered.with_context(|| format!("cannot use the state folder {}", path.display()))
}

fn read(folder: &Folder, engines: &Engines) -> io::Result<Recovered> {
    folder.prepare()?;
    let store = Store::open(folder)?;
    let (segment, records) = store.load()?;
    let mut clusters = BTreeMap::new();
    for record in records {
        let mut engine = engines.make(&record.name);
        store.rows(record.epoch, |key, value| {
            engine.restore(key, value).map_err(|error| store::damaged(format!("{error:#}")))
        })?;
        engine.resume();
        clusters.insert(record.name.clone(), (record, engine));
    }

    let mut replayed = 0;
    let log = Log::open(&folder.log(), segment, |entry| {
        replayed += 1;
        match entry {
            Entry::Batches(batches) => {
                for batch in batches {
                    let (record, engine) = clusters
                        .entry(batch.cluster.clone())
                        .or_insert_with_key(|name| (ClusterRecord::new(name.clone()), engines.make(name)));
                    let observations = record.absorb(batch);
                    if !observations.is_empty() {
                        engine.handle_at(observations, Time::wall());
                    }
                }
            }
            Entry::Release(name) => drop(clusters.remove(&name)),
        }
    })?;
    // A stray request leaves a cluster with nothing in it.
    clusters
        .retain(|_, (record, engine)| record.records > 0 || engine.clock().is_some() || !record.positions.is_empty());
    Ok(Recovered { store, log: Some(log), clusters, replayed, set_aside: None })
}
