//! Answers `workloads`, `why`, `top` and `usage` from an input that has been read.

use std::collections::BTreeSet;

use super::Analysis;
use crate::{
    engine::Engine,
    model::{
        Answers, BlindSpot, Deed, Filter, JobName, OwnerName, REPORT_VERSION, Sym, Timeline, Top, Usage, WorkloadList,
        WorkloadQuery,
    },
    query::{self, NEAR_NAMES, Page, why},
};

impl Analysis {
    fn engines<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a (Sym, Engine)> {
        self.engines.iter().filter(|(cluster, _)| filter.has_cluster(cluster))
    }

    pub fn blind_spots(&self, filter: &Filter) -> Vec<BlindSpot> {
        if self.engines(filter).next().is_none() {
            return vec![BlindSpot {
                cluster: filter.cluster.clone().unwrap_or_default(),
                why: "The input holds several clusters, and none of this name.".into(),
                fix: "Leave out --cluster to see their names.".into(),
                ..BlindSpot::default()
            }];
        }
        self.report.blind_spots.iter().filter(|spot| filter.has_cluster(&spot.cluster)).cloned().collect()
    }

    /// The blind spots of what is added up over time.
    pub fn blind_spots_of_totals(&self, filter: &Filter) -> Vec<BlindSpot> {
        let unlogged = self.engines(filter).filter(|(_, engine)| !engine.has_history());
        let unlogged = unlogged.map(|(cluster, _)| BlindSpot {
            cluster: cluster.clone(),
            why: "A list of objects has no history. Past usage is unknown, and so is whatever was done to Workloads \
                  that no Event shows. Waste counts only the leaks that are still open."
                .into(),
            fix: "Read the audit log, or ask a daemon with --server.".into(),
            ..BlindSpot::default()
        });
        unlogged.chain(self.blind_spots(filter)).collect()
    }

    pub fn workloads(&self, query: &WorkloadQuery) -> WorkloadList {
        let pages = self.engines(&query.filter).map(|(_, engine)| engine.workloads(query)).collect();
        query::workload_list(pages, query.limit, self.blind_spots(&query.filter))
    }

    pub fn timeline(&self, cluster: &Sym, name: &OwnerName) -> Option<Timeline> {
        let (_, records) = self.records.iter().find(|(each, _)| each == cluster)?;
        let own = records.iter().filter(|record| name.matches(&record.namespace, &record.owner)).cloned().collect();
        Timeline::assemble(cluster, name, own, &self.report.findings, self.report.input.to)
    }

    pub fn why(&self, name: &JobName, filter: &Filter) -> Answers {
        let mut answers: Vec<_> = self.engines(filter).flat_map(|(_, engine)| engine.why(name, filter)).collect();
        // The engines forget an object some time after it has gone, and the timelines do not.
        if answers.is_empty() {
            for (cluster, engine) in self.engines(filter) {
                for (namespace, kind, owner) in self.owners_in_timelines(cluster, name, filter) {
                    let present = engine.why(&JobName::of(namespace, kind, owner), filter);
                    let past = || {
                        let timeline = self.timeline(cluster, &OwnerName::new(namespace, kind, owner));
                        timeline.filter(|timeline| why::was_in_queue(timeline, filter))
                    };
                    answers.extend(present.is_empty().then(past).flatten().as_ref().map(why::from_timeline));
                    answers.extend(present);
                }
            }
        }
        answers.iter_mut().for_each(why::word);
        let wider = filter.in_any_namespace();
        let searched = self.engines(filter).filter(|_| answers.is_empty());
        let near = searched
            .flat_map(|(_, engine)| [filter, &wider].map(|filter| engine.search(&name.bare(), filter, NEAR_NAMES)));
        let known = self.report.findings.iter().filter(|_| answers.is_empty());
        let near = query::offer(name, filter, near.flatten().chain(query::owners_near(name, &wider, known)).collect());
        Answers { version: REPORT_VERSION, answers, near, blind_spots: self.blind_spots(filter) }
    }

    /// The namespace, kind and name of each owner that has the name, or whose timeline has an object with it.
    fn owners_in_timelines(&self, cluster: &Sym, name: &JobName, filter: &Filter) -> BTreeSet<(&Sym, &Sym, &Sym)> {
        let records = self.records.iter().filter(|(each, _)| each == cluster).flat_map(|(_, records)| records);
        let named = records.filter(|record| {
            let is_meant = |kind: &Sym, own: &Sym| *own == name.name && name.admits(&record.namespace, kind);
            (is_meant(&record.owner.kind, &record.owner.name) || is_meant(&record.entry.kind, &record.entry.name))
                && filter.has_namespace(&record.namespace)
        });
        named.map(|record| (&record.namespace, &record.owner.kind, &record.owner.name)).collect()
    }

    /// Empty unless the request asked for it.
    pub fn top(&mut self, by: Option<Deed>, page: Page) -> Top {
        let Some(ranking) = self.tallies.top.take() else { return Top::default() };
        let blind_spots = self.blind_spots_of_totals(ranking.filter());
        let top = ranking.finish(by, page, blind_spots);
        Top { since: top.since.or(self.report.input.from), until: top.until.or(self.report.input.to), ..top }
    }

    /// Empty unless the request asked for it.
    pub fn usage(&mut self) -> Usage {
        let Some(account) = self.tallies.usage.take() else { return Usage::default() };
        let blind_spots = self.blind_spots_of_totals(account.filter());
        account.finish(Page::ALL, blind_spots)
    }
}
