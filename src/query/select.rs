//! Leaves only what a filter selects.

use std::collections::BTreeSet;

use crate::model::{Filter, Finding, Report, Sym, Timeline, WasteRow};

/// Keeps the findings that were open at some time in the period, and the queues that the namespaces use.
pub fn report(report: &mut Report, filter: &Filter) {
    let in_namespaces = |names: &[Sym]| !filter.narrows_namespaces() || names.iter().any(|it| filter.has_namespace(it));
    report.queues.retain(|queue| {
        filter.has_cluster(&queue.cluster) && filter.has_queue(&queue.name) && in_namespaces(&queue.namespaces)
    });
    if filter.narrows_namespaces() || filter.queue.is_some() {
        let above = report.cohorts_above(report.queues.iter());
        report.cohorts.retain(|cohort| above.contains(&(cohort.cluster.clone(), cohort.name.clone())));
    }
    let queues: BTreeSet<_> = report.queues.iter().map(|queue| (&queue.cluster, &queue.name)).collect();
    let is_placed = |finding: &Finding| match (&finding.namespace, &finding.cluster_queue) {
        (Some(namespace), queue) => {
            filter.has_namespace(namespace) && filter.has_queue(queue.as_deref().unwrap_or_default())
        }
        (None, Some(queue)) => {
            filter.has_queue(queue) && (!filter.narrows_namespaces() || queues.contains(&(&finding.cluster, queue)))
        }
        // An outage of Kueue concerns everyone.
        (None, None) => true,
    };
    report.findings.retain(|finding| {
        filter.has_cluster(&finding.cluster)
            && is_placed(finding)
            && filter.overlaps(finding.since, finding.resolved_at)
    });
    report.blind_spots.retain(|spot| spot.cluster.is_empty() || filter.has_cluster(&spot.cluster));
}

pub fn waste(rows: &mut Vec<WasteRow>, filter: &Filter) {
    rows.retain(|row| {
        filter.has_cluster(&row.cluster)
            && filter.has_namespace(&row.namespace)
            && filter.has_queue(&row.queue)
            && filter.has_day(row.day)
    });
}

pub fn timeline(timeline: &mut Timeline, filter: &Filter) {
    timeline.entries.retain(|entry| filter.has_time(entry.time));
    timeline.findings.retain(|finding| {
        filter.has_queue(finding.cluster_queue.as_deref().unwrap_or_default())
            && filter.overlaps(finding.since, finding.resolved_at)
    });
    timeline.until = timeline.until.map(|clock| filter.until.map_or(clock, |until| until.min(clock)));
}
