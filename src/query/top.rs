//! Ranks owners, actors and namespaces by what was done to Workloads.

use foldhash::HashMap;

use super::Page;
use crate::model::{BlindSpot, Cause, Deed, DeedRecord, Filter, REPORT_VERSION, Sym, Top, TopRow};

/// By `Deed`.
type Counts = [u64; 5];

/// The cluster, namespace, kind and name of a [`TopRow`].
type Subject = (Sym, Option<Sym>, Option<Sym>, Sym);

pub struct Ranking {
    filter: Filter,
    owners: HashMap<Subject, Counts>,
    actors: HashMap<Subject, Counts>,
    namespaces: HashMap<Subject, Counts>,
}

impl Ranking {
    pub fn new(filter: Filter) -> Self {
        Self { filter, owners: HashMap::default(), actors: HashMap::default(), namespaces: HashMap::default() }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn add(&mut self, cluster: &Sym, record: DeedRecord) {
        let DeedRecord { time, deed, namespace, queue, owner_kind, owner, actor } = record;
        let filter = &self.filter;
        if !(filter.has_cluster(cluster)
            && filter.has_time(time)
            && filter.has_namespace(&namespace)
            && filter.has_queue(&queue))
        {
            return;
        }
        for (counts, subject) in [
            (&mut self.owners, (cluster.clone(), Some(namespace.clone()), Some(owner_kind), owner)),
            (&mut self.actors, (cluster.clone(), None, None, actor)),
            (&mut self.namespaces, (cluster.clone(), None, None, namespace)),
        ] {
            if !subject.3.is_empty() {
                counts.entry(subject).or_default()[deed as usize] += 1;
            }
        }
    }

    /// Ranks by one deed, or else by the sum of all.
    pub fn finish(self, by: Option<Deed>, page: Page, blind_spots: Vec<BlindSpot>) -> Top {
        let weight = |counts: &Counts| (by.map(|deed| counts[deed as usize]), counts.iter().sum::<u64>());
        let mut next = None;
        let [owners, actors, namespaces] = [self.owners, self.actors, self.namespaces].map(|counts| {
            let mut ranked: Vec<_> = counts.into_iter().filter(|(_, counts)| weight(counts).0 != Some(0)).collect();
            let more =
                page.sort_and_cut(&mut ranked, |a, b| weight(&b.1).cmp(&weight(&a.1)).then_with(|| a.0.cmp(&b.0)));
            next = next.take().or(more);
            ranked.into_iter().map(|ranked| row(ranked, &blind_spots)).collect()
        });
        let Filter { since, until, .. } = self.filter;
        Top { version: REPORT_VERSION, since, until, owners, actors, namespaces, r#continue: next, blind_spots }
    }
}

fn row(((cluster, namespace, kind, name), counts): (Subject, Counts), blind_spots: &[BlindSpot]) -> TopRow {
    let [creates, evictions, preemptions, deletes, refusals] = counts;
    let hides_them =
        |spot: &BlindSpot| spot.cluster == cluster && !spot.start_of_log && spot.causes.contains(&Cause::Starved);
    let preemptions = (preemptions > 0 || !blind_spots.iter().any(hides_them)).then_some(preemptions);
    TopRow { cluster, namespace, kind, name, creates, evictions, preemptions, deletes, refusals }
}
