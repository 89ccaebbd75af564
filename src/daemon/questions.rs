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
    pub async fn near_names(
        &self,
        overview: &Overview,
        name: &JobName,
        filter: &Filter,
    ) -> anyhow::Result<Vec<NameMatch>> {
        let mut near = self.search(&name.bare(), filter, NEAR_NAMES).await?;
        if filter.namespace.is_some() {
            near.extend(self.search(&name.bare(), &filter.in_any_namespace(), NEAR_NAMES).await?);
        }
        let findings = overview.clusters.iter().flat_map(|cluster| &cluster.view.report.findings);
        near.extend(query::owners_near(name, &filter.in_any_namespace(), findings));
        Ok(query::offer(name, filter, near))
    }

    /// The answers are not put into words yet.
    pub async fn why(self: &Arc<Self>, name: &JobName, filter: &Filter) -> anyhow::Result<Vec<Answer>> {
        let asked = (name.clone(), filter.clone());
        let mut answers =
            self.scan(filter.cluster.as_deref(), move |engine| engine.why(&asked.0, &asked.1)).await?.concat();
        // The engines forget an object some time after it has gone, and the timelines do not.
        if answers.is_empty() {
            for (cluster, owner) in self.owners_in_timelines(name, filter).await? {
                let timelines = self.timelines(Some(&cluster), owner).await?;
                answers.extend(timelines.iter().filter(|it| why::was_in_queue(it, filter)).map(why::from_timeline));
            }
        }
        Ok(answers)
    }

    /// The owners of this name that have a timeline, be it in the store or still with the writer.
    async fn owners_in_timelines(
        self: &Arc<Self>,
        name: &JobName,
        filter: &Filter,
    ) -> anyhow::Result<BTreeSet<(Sym, OwnerName)>> {
        let (only, asked) = (filter.cluster.clone(), (name.clone(), filter.clone()));
        let read = move |daemon: &Self, cluster: &Cluster, patience, found: &mut BTreeSet<_>| {
            let ((name, filter), wanted) = (&asked, asked.0.name.clone());
            let recent = cluster.scan(patience, move |engine, unstored| {
                let records = unstored.timeline.iter().chain(engine.recent_records());
                records.filter(|record| record.owner.name == wanted).cloned().collect()
            });
            let mut records: Vec<_> = Handle::current().block_on(recent)?;
            records.extend(daemon.store.owners_named(cluster.epoch, &name.name).context("cannot read the store")?);
            records.retain(|it| filter.has_namespace(&it.namespace) && name.admits(&it.namespace, &it.owner.kind));
            let owners = records.iter().map(|it| OwnerName::new(&it.namespace, &it.owner.kind, &it.owner.name));
            found.extend(owners.map(|owner| (cluster.name.clone(), owner)));
            Ok(())
        };
        self.add_up(only, BTreeSet::new(), read).await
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
                engine.recent_usage(|increment| lent.add(&name, increment));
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
