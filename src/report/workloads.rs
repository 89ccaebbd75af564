//! The unfinished Workloads as a table or CSV.

use std::io::{self, Write};

use super::table::{self, cell, title};
use crate::model::{Quantities, WorkloadList, WorkloadRow, WorkloadState, amount_in_words, gpus, spoken};

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn in_words(quantities: &Quantities) -> String {
    joined(quantities.iter().map(|(resource, amount)| amount_in_words(resource, *amount)))
}

fn owner(row: &WorkloadRow) -> String {
    cell(row.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name)))
}

fn shortfall(row: &WorkloadRow) -> String {
    let short = row.wait.iter().flat_map(|wait| &wait.short);
    joined(short.map(|short| format!("{}: {}", short.flavor, amount_in_words(&short.resource, short.amount))))
}

fn preemptor(row: &WorkloadRow) -> String {
    cell(row.preempted_by.as_ref().map(|by| by.workload.as_deref().unwrap_or("unknown")))
}

/// A column's name, whether it is shown, and its cell in a row.
type Column<'a> = (&'static str, bool, &'a dyn Fn(&WorkloadRow) -> String);

fn lines(list: &WorkloadList, columns: &[Column], header: fn(&str) -> String) -> Vec<Vec<String>> {
    let shown = || columns.iter().filter(|(_, is_shown, _)| *is_shown);
    let rows = list.workloads.iter().map(|row| shown().map(|(.., cell)| cell(row)).collect());
    std::iter::once(shown().map(|(name, ..)| header(name)).collect()).chain(rows).collect()
}

pub fn write_table(out: &mut impl Write, list: &WorkloadList, shows_namespace: bool, wide: bool) -> io::Result<()> {
    let Some(first) = list.workloads.first() else { return writeln!(out, "No unfinished Workload was found.") };
    let has_clusters = list.workloads.iter().any(|row| row.cluster != first.cluster);
    let columns: &[Column] = &[
        ("cluster", has_clusters, &|row| row.cluster.to_string()),
        ("namespace", shows_namespace, &|row| row.namespace.to_string()),
        ("name", true, &|row| row.name.to_string()),
        ("owner", true, &owner),
        ("localQueue", wide, &|row| cell(row.local_queue.as_ref())),
        ("queue", true, &|row| cell(row.cluster_queue.as_ref())),
        ("priority", true, &|row| cell(row.priority)),
        ("gpus", true, &|row| cell((row.state != WorkloadState::Unknown).then(|| gpus(&row.requests)))),
        ("state", true, &|row| row.state.to_string()),
        ("for", true, &|row| cell(list.at.zip(row.since).map(|(at, since)| spoken(at.since(since)).replace(' ', "")))),
        ("pods", true, &|row| cell(row.pods.map(|pods| format!("{}/{}", pods.running, pods.wanted)))),
        ("reason", true, &|row| cell(row.wait.as_ref().map(|wait| wait.reason))),
        ("position", true, &|row| cell(row.wait.as_ref().and_then(|wait| wait.position))),
        ("evictions", wide, &|row| cell(row.evictions)),
        ("findings", wide, &|row| row.findings.len().to_string()),
        ("flavors", wide, &|row| joined(&row.flavors)),
        ("submitter", wide, &|row| cell(row.submitter.as_ref())),
        ("preemptedBy", wide, &preemptor),
        ("short", wide, &shortfall),
        ("requests", wide, &|row| in_words(&row.requests)),
    ];
    table::write_columns(out, lines(list, columns, title), usize::MAX..)
}

pub fn write_csv(out: &mut impl Write, list: &WorkloadList) -> io::Result<()> {
    let columns: &[Column] = &[
        ("cluster", true, &|row| row.cluster.to_string()),
        ("namespace", true, &|row| row.namespace.to_string()),
        ("name", true, &|row| row.name.to_string()),
        ("ownerKind", true, &|row| cell(row.owner.as_ref().map(|owner| &owner.kind))),
        ("owner", true, &|row| cell(row.owner.as_ref().map(|owner| &owner.name))),
        ("submitter", true, &|row| cell(row.submitter.as_ref())),
        ("localQueue", true, &|row| cell(row.local_queue.as_ref())),
        ("clusterQueue", true, &|row| cell(row.cluster_queue.as_ref())),
        ("priority", true, &|row| cell(row.priority)),
        ("state", true, &|row| row.state.to_string()),
        ("since", true, &|row| cell(row.since)),
        ("gpus", true, &|row| cell((row.state != WorkloadState::Unknown).then(|| gpus(&row.requests)))),
        ("requests", true, &|row| in_words(&row.requests)),
        ("held", true, &|row| in_words(&row.held)),
        ("flavors", true, &|row| joined(&row.flavors)),
        ("reason", true, &|row| cell(row.wait.as_ref().map(|wait| wait.reason))),
        ("short", true, &shortfall),
        ("position", true, &|row| cell(row.wait.as_ref().and_then(|wait| wait.position))),
        ("evictions", true, &|row| cell(row.evictions)),
        ("preemptedBy", true, &preemptor),
        ("findings", true, &|row| joined(&row.findings)),
    ];
    table::write_csv(out, lines(list, columns, str::to_owned))
}
