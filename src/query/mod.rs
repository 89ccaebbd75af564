//! Turns what the engines know into the documents that readers get. The commands and the routes both use it, so they
//! select, count and word things alike. Nothing here does I/O.

pub mod privacy;
pub mod select;
pub mod top;
pub mod usage;
pub mod why;

use std::collections::BTreeSet;

use crate::model::{BlindSpot, Filter, Finding, JobName, NameMatch, REPORT_VERSION, Sym, WorkloadList, WorkloadPage};

/// The most rows that a route gives at once.
pub const LARGEST_PAGE: usize = 10_000;

/// How many names are offered when none matches.
pub const NEAR_NAMES: usize = 10;

/// A part of a list that is worked out anew for each page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Page {
    pub offset: usize,
    pub limit: usize,
}

impl Page {
    pub const ALL: Self = Self { offset: 0, limit: usize::MAX };

    /// Leaves only this page of the items, and gives the token of the next one.
    pub fn cut<T>(self, items: &mut Vec<T>) -> Option<String> {
        let end = self.offset.saturating_add(self.limit);
        let next = (end < items.len()).then(|| end.to_string());
        items.truncate(end);
        items.drain(..self.offset.min(items.len()));
        next
    }

    /// Like `cut`, for items that are not sorted yet. It sorts only as many as the page needs.
    fn sort_and_cut<T>(self, items: &mut Vec<T>, order: impl Fn(&T, &T) -> std::cmp::Ordering) -> Option<String> {
        let end = self.offset.saturating_add(self.limit);
        if end < items.len() {
            items.select_nth_unstable_by(end, &order);
            items.truncate(end + 1);
        }
        items.sort_unstable_by(order);
        self.cut(items)
    }
}

/// Merges the clusters' parts of one page.
pub fn workload_list(pages: Vec<WorkloadPage>, limit: usize, blind_spots: Vec<BlindSpot>) -> WorkloadList {
    let (total, at) = (pages.iter().map(|page| page.total).sum(), pages.iter().filter_map(|page| page.at).max());
    let mut rows: Vec<_> = pages.into_iter().flat_map(|page| page.rows).collect();
    rows.sort_by(|(a, _), (b, _)| a.cmp(b));
    let goes_on = rows.len() > limit;
    rows.truncate(limit);
    let next = rows.last().filter(|_| goes_on).map(|(place, _)| place.to_string());
    let workloads = rows.into_iter().map(|(_, row)| row).collect();
    WorkloadList { version: REPORT_VERSION, at, workloads, total, r#continue: next, blind_spots }
}

/// The matches that are nearest to the name. Those in the selected namespace come first, and an owner comes before
/// the objects that belong to it.
pub fn nearest(name: &JobName, filter: &Filter, mut matches: Vec<NameMatch>, limit: usize) -> Vec<NameMatch> {
    matches.sort_by_cached_key(|found| {
        let NameMatch { cluster, namespace, kind, name: own, owner } = found.clone();
        let is_minor = own != owner.name || kind != owner.kind;
        (is_minor, !filter.has_namespace(&namespace), name.distance(&own), namespace, own, kind, cluster)
    });
    matches
        .dedup_by(|a, b| (&a.cluster, &a.namespace, &a.kind, &a.name) == (&b.cluster, &b.namespace, &b.kind, &b.name));
    matches.truncate(limit);
    matches
}

/// The owners of findings that have a near name. The engines may have forgotten them.
pub fn owners_near<'a>(name: &JobName, filter: &Filter, findings: impl Iterator<Item = &'a Finding>) -> Vec<NameMatch> {
    let near = findings.filter_map(|Finding { cluster, namespace, owner, .. }| {
        let namespace = namespace.clone().filter(|it| filter.has_namespace(it) && filter.has_cluster(cluster))?;
        let (cluster, kind) = (cluster.clone(), owner.kind.clone());
        name.distance(&owner.name)?;
        Some(NameMatch { cluster, namespace, kind, name: owner.name.clone(), owner: owner.clone() })
    });
    near.collect()
}

/// The names to offer for one that means no job. A job's Workloads and pods add nothing to its own name.
pub fn offer(name: &JobName, filter: &Filter, mut matches: Vec<NameMatch>) -> Vec<NameMatch> {
    let is_owner = |it: &NameMatch| it.name == it.owner.name && it.kind == it.owner.kind;
    let owner_of = |it: &NameMatch| [&it.cluster, &it.namespace, &it.owner.kind, &it.owner.name].map(Sym::clone);
    let owners: BTreeSet<_> = matches.iter().filter(|it| is_owner(it)).map(owner_of).collect();
    matches.retain(|it| is_owner(it) || !owners.contains(&owner_of(it)));
    nearest(name, filter, matches, NEAR_NAMES)
}
