//! Answers the questions that a published view cannot, from the engines and the store.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use tokio::{runtime::Handle, sync::Semaphore};

use super::{Daemon, Overview, Patience, cluster::Cluster, published::History, views::too_far_behind};
use crate::{
    engine::Engine,
    model::{Answer, Filter, JobName, NameMatch, OwnerName, Sym, UsageIncrement},
    query::{
        self, NEAR_NAMES,
        top::Ranking,
        usage::{UsageConfig, UsageTotals},
        why,
    },
};

/// Each reader of the store blocks a thread, and the metrics need one too.
pub(super) static STORE_READERS: Semaphore = Semaphore::const_new(4);

impl Cluster {
    /// Has the writer do work that takes longer the more objects there are. Readers take turns, and after each turn the
    /// writer gets as long again for itself. However many ask, intake keeps at least half of its time.
    async fn scan<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&Engine, Arc<History>) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let mut rested_at = self.scans.clone().lock_owned().await;
        tokio::time::sleep_until((*rested_at).into()).await;
        let timed = self.ask_within(patience, move |writer| {
            let start = Instant::now();
            let result = work(&writer.engine, writer.published.unstored());
            *rested_at = Instant::now() + start.elapsed();
            result
        });
        timed.await?.with_context(|| too_far_behind(&self.name))
    }
}

impl Daemon {
    pub fn usage_config(&self) -> UsageConfig {
        self.usage_config.lock().unwrap().clone()
    }

    /// Asks each chosen cluster's engine. Fails if one is behind, since an answer without it would look whole.
    pub async fn scan<T: Send + 'static>(
        &self,
        only: Option<&str>,
        work: impl Fn(&Engine) -> T + Send + Sync + 'static,
    ) -> anyhow::Result<Vec<T>> {
        let (chosen, work) = (self.chosen(only), Arc::new(work));
        let patience = Patience::Report.duration(chosen.len());
        let scans = chosen.iter().map(|cluster| {
            let work = work.clone();
            cluster.scan(patience, move |engine, _| work(engine))
        });
        futures_util::future::try_join_all(scans.collect::<Vec<_>>()).await
    }

    pub async fn search(&self, name: &JobName, filter: &Filter, limit: usize) -> anyhow::Result<Vec<NameMatch>> {
        let asked = (name.clone(), filter.clone());
        let found =
            self.scan(filter.cluster.as_deref(), move |engine| engine.search(&asked.0, &asked.1, limit)).await?;
        Ok(query::nearest(name, filter, found.concat(), limit))
    }

    /// The names to offer for one that means no job. The namespace may be the mistake, so the others are searched too.
    pub async fn near_names(&self, name: &JobName, filter: &Filter) -> anyhow::Result<Vec<NameMatch>> {
        let mut near = self.search(&name.bare(), filter, NEAR_NAMES).await?;
        if filter.namespace.is_some() {
            near.extend(self.search(&name.bare(), &filter.in_any_namespace(), NEAR_NAMES).await?);
        }
        Ok(query::offer(name, filter, near))
    }

    /// The answers are not put into words yet.
    pub async fn why(
        self: &Arc<Self>,
        overview: &Overview,
        name: &JobName,
        filter: &Filter,
    ) -> anyhow::Result<Vec<Answer>> {
        let asked = (name.clone(), filter.clone());
        let mut answers =
            self.scan(filter.cluster.as_deref(), move |engine| engine.why(&asked.0, &asked.1)).await?.concat();
        // The engines forget an object some time after it has gone, and the timelines do not.
        // They do not say which queue it was in.
        if answers.is_empty() && filter.queue.is_none() {
            for (cluster, owner) in self.owners_in_timelines(overview, name, filter).await? {
                answers.extend(self.timelines(Some(&cluster), owner).await?.iter().map(why::from_timeline));
            }
        }
        Ok(answers)
    }

    /// The store finds a timeline only by its whole name, so this tries each namespace and kind that the name allows.
    async fn owners_in_timelines(
        self: &Arc<Self>,
        overview: &Overview,
        name: &JobName,
        filter: &Filter,
    ) -> anyhow::Result<Vec<(Sym, OwnerName)>> {
        let (table, mut candidates) = (self.config.owner_table(), vec![]);
        for cluster in &overview.clusters {
            let report = &cluster.view.report;
            let mut namespaces: BTreeSet<_> = report.queues.iter().flat_map(|queue| &queue.namespaces).collect();
            namespaces.extend(report.findings.iter().flat_map(|finding| &finding.namespace).chain(&filter.namespace));
            let mut kinds: BTreeSet<_> = table.rows().iter().map(|row| row.kind.to_ascii_lowercase()).collect();
            kinds.extend(name.last_qualifier().map(str::to_ascii_lowercase));
            let Some(epoch) = self.clusters.get(&cluster.name).map(|cluster| cluster.epoch) else { continue };
            for namespace in namespaces.into_iter().filter(|namespace| filter.has_namespace(namespace)) {
                let owners = kinds.iter().filter(|kind| name.admits(namespace, kind));
                candidates.extend(
                    owners.map(|kind| (cluster.name.clone(), epoch, OwnerName::new(namespace, kind, &name.name))),
                );
            }
        }
        let (store, turn) = (self.store.clone(), STORE_READERS.acquire().await?);
        let read = move || {
            let (_turn, mut found) = (turn, vec![]);
            for (cluster, epoch, owner) in candidates {
                if !store.timeline(epoch, &owner).context("cannot read the store")?.is_empty() {
                    found.push((cluster, owner));
                }
            }
            Ok(found)
        };
        tokio::task::spawn_blocking(read).await?
    }

    pub async fn rank(self: &Arc<Self>, ranking: Ranking) -> anyhow::Result<Ranking> {
        let filter = ranking.filter().clone();
        let only = filter.cluster.clone();
        let read = move |daemon: &Self, cluster: &Cluster, patience, ranking: &mut Ranking| {
            let recent = cluster.scan(patience, |engine, unstored| (engine.recent_deeds(), unstored));
            let (recent, unstored) = Handle::current().block_on(recent)?;
            unstored.deeds.iter().cloned().chain(recent).for_each(|deed| ranking.add(&cluster.name, deed));
            let stored =
                daemon.store.deeds(cluster.epoch, |day| filter.has_day(day), |deed| ranking.add(&cluster.name, deed));
            stored.context("cannot read the store")
        };
        self.add_up(only, ranking, read).await
    }

    pub async fn total_usage(self: &Arc<Self>, account: UsageTotals) -> anyhow::Result<UsageTotals> {
        let (filter, by_owner) = (account.filter().clone(), account.names_owners());
        let only = filter.cluster.clone();
        let read = move |daemon: &Self, cluster: &Cluster, patience, account: &mut UsageTotals| {
            // The writer adds up what it has itself, which costs less than a copy of it all.
            let (name, mut lent) = (cluster.name.clone(), std::mem::take(account));
            let recent = cluster.scan(patience, move |engine, unstored| {
                engine.recent_usage(|increment| lent.add(&name, &increment));
                (lent, unstored)
            });
            let unstored;
            (*account, unstored) = Handle::current().block_on(recent)?;
            let mut add = |increment: &UsageIncrement| account.add(&cluster.name, increment);
            unstored.usage.iter().for_each(&mut add);
            daemon.store.usage(cluster.epoch, |day| filter.has_day(day), by_owner, add).context("cannot read the store")
        };
        self.add_up(only, account, read).await
    }

    /// Lets `read` add each chosen cluster to `sum`, on a blocking thread, while nothing moves into the store.
    async fn add_up<T: Send + 'static>(
        self: &Arc<Self>,
        only: Option<Sym>,
        mut sum: T,
        read: impl Fn(&Self, &Cluster, Duration, &mut T) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (daemon, turn) = (self.clone(), STORE_READERS.acquire().await?);
        let add_all = move || {
            let (_turn, chosen) = (turn, daemon.chosen(only.as_deref()));
            for cluster in &chosen {
                let _storing = daemon.storing_timelines.read().unwrap();
                read(&daemon, cluster, Patience::Report.duration(chosen.len()), &mut sum)?;
            }
            Ok(sum)
        };
        tokio::task::spawn_blocking(add_all).await?
    }
}
