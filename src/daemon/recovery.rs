//! Starting from a state folder: the last checkpoint, and then the log.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use anyhow::Context;

use super::clusters::Engines;
use crate::{
    engine::Engine,
    model::{Sym, Time},
    notify,
    store::{
        self, AlertRows, Batch, ClusterRecord, Folder, Incident, Log, LogEntry, Migration, Opened, Row, RowChange,
        RowGroup, Store, split_damage, without_crashing,
    },
};

/// How long the alert about damage to the store fires.
pub const DAMAGE_ALERT: Duration = Duration::from_secs(3600);

type Clusters = BTreeMap<Sym, (ClusterRecord, Engine)>;

pub struct Recovered {
    pub store: Store,
    pub log: Option<Log>,
    pub alerts: Option<Arc<dyn notify::Storage>>,
    /// Some of what the receivers were told may have been lost.
    pub lost_alerts: bool,
    pub clusters: Clusters,
    /// The log entries that the checkpoint did not cover.
    pub replayed: usize,
    /// This start found a part of the folder damaged.
    pub found_damage: bool,
    /// The text of the alert about that, or about damage that a start shortly before found.
    pub damage: Option<String>,
}

pub fn recover(path: Option<&Path>, engines: &Engines) -> anyhow::Result<Recovered> {
    let Some(path) = path else {
        let (store, clusters) = (Store::in_memory()?, Clusters::new());
        return Ok(Recovered {
            store,
            log: None,
            alerts: None,
            lost_alerts: false,
            clusters,
            replayed: 0,
            found_damage: false,
            damage: None,
        });
    };
    read(&Folder::claim(path)?, engines).with_context(|| format!("cannot use the state folder {}", path.display()))
}

fn read(folder: &Folder, engines: &Engines) -> store::Result<Recovered> {
    let migration = Migration {
        engine_rows: Engine::migrate_from_format_1,
        is_waste_row: Engine::is_waste_row,
        alert_row: notify::migrate_from_format_1,
        after_step: &|| {},
    };
    let Opened { store, alerts, lost_alerts, clusters: records, first_segment, mut incident } =
        store::open(folder, &migration)?;
    let mut recovery = Recovery { store: &store, engines, clusters: Clusters::new() };
    for record in records {
        let engine = recovery.restore_what_is_sound(&record, &mut incident)?;
        recovery.clusters.insert(record.name.clone(), (record, engine));
    }
    let mut replayed = 0;
    let log = Log::open(folder, first_segment, &mut incident, &mut |entry, incident| {
        replayed += 1;
        recovery.replay(entry, incident)
    })?;
    let mut clusters = recovery.clusters;
    // A stray request leaves a cluster with nothing in it.
    clusters
        .retain(|_, (record, engine)| record.records > 0 || engine.clock().is_some() || !record.positions.is_empty());
    let (found_damage, damage) = (incident.happened(), incident.summary(DAMAGE_ALERT));
    Ok(Recovered {
        store,
        log: Some(log),
        alerts: Some(Arc::new(alerts)),
        lost_alerts,
        clusters,
        replayed,
        found_damage,
        damage,
    })
}

struct Recovery<'a> {
    store: &'a Store,
    engines: &'a Engines,
    clusters: Clusters,
}

impl Recovery<'_> {
    fn restore(&self, record: &ClusterRecord, groups: &[RowGroup]) -> store::Result<Engine> {
        without_crashing(|| {
            let mut engine = self.engines.make(&record.name);
            for group in groups {
                self.store.rows(record.epoch, *group, |key, value| engine.restore(key, value))?;
            }
            engine.resume(Time::wall());
            Ok(engine)
        })
    }

    /// Restores a cluster's engine, without any group of rows that is damaged.
    fn restore_what_is_sound(&self, record: &ClusterRecord, incident: &mut Incident) -> store::Result<Engine> {
        if let Ok(engine) = split_damage(self.restore(record, &RowGroup::ALL))? {
            return Ok(engine);
        }
        for group in RowGroup::ALL {
            if let Err(why) = split_damage(self.restore(record, &[group]))? {
                self.store.discard(record, group, &why, incident)?;
            }
        }
        self.restore(record, &RowGroup::ALL)
    }

    fn replay(&mut self, entry: LogEntry, incident: &mut Incident) -> store::Result<()> {
        match entry {
            LogEntry::Batches(batches) => batches.into_iter().try_for_each(|batch| self.apply(batch, incident))?,
            LogEntry::Release(name) => drop(self.clusters.remove(&name)),
            LogEntry::Lost => self.clusters.values_mut().for_each(|(record, _)| record.after_loss = true),
        }
        Ok(())
    }

    fn apply(&mut self, batch: Batch, incident: &mut Incident) -> store::Result<()> {
        let name = batch.cluster.clone();
        let new = || (ClusterRecord::new(name.clone()), self.engines.make(&name));
        let (mut record, mut engine) = self.clusters.remove(&name).unwrap_or_else(new);
        let observations = record.absorb(batch);
        let applied = without_crashing(|| {
            if !observations.is_empty() {
                engine.handle_at(observations, Time::wall());
            }
            Ok(())
        });
        if applied.is_err() {
            self.store.discard(&record, RowGroup::Tracking, "applying its log crashed", incident)?;
            engine = self.restore_what_is_sound(&record, incident)?;
        }
        self.clusters.insert(name, (record, engine));
        Ok(())
    }
}

impl notify::Storage for AlertRows {
    fn load(&self) -> anyhow::Result<Vec<Row>> {
        Ok(self.load()?)
    }

    fn write(&self, rows: &[RowChange]) -> anyhow::Result<()> {
        Ok(self.write(rows)?)
    }
}
