//! The rankings as tables or CSV.

use std::io::{self, Write};

use super::{
    table::{self, cell, title},
    text::date_and_time,
};
use crate::model::{Top, TopRow};

const COUNTS: [&str; 5] = ["creates", "evictions", "preemptions", "deletes", "refusals"];

fn counts(row: &TopRow) -> [String; 5] {
    [Some(row.creates), Some(row.evictions), row.preemptions, Some(row.deletes), Some(row.refusals)].map(cell)
}

fn rankings(top: &Top) -> [(&'static str, &[TopRow]); 3] {
    [("owner", &top.owners), ("actor", &top.actors), ("namespace", &top.namespaces)]
}

pub fn write_tables(out: &mut impl Write, top: &Top) -> io::Result<()> {
    let end = |word: &str, time| cell(Option::map(time, |time| format!(" {word} {}", date_and_time(time))));
    let period = end("from", top.since) + &end("to", top.until);
    let Some(first) = top.namespaces.first() else {
        return writeln!(out, "No Workload was seen to be created, evicted, deleted or refused{period}.");
    };
    writeln!(out, "What was done to Workloads{period}")?;
    let has_clusters = rankings(top).iter().flat_map(|(_, rows)| *rows).any(|row| row.cluster != first.cluster);
    for (subject, rows) in rankings(top).into_iter().filter(|(_, rows)| !rows.is_empty()) {
        let header = has_clusters.then_some("cluster").into_iter().chain([subject]).chain(COUNTS).map(title).collect();
        let line = |row: &TopRow| {
            let name = match (&row.kind, &row.namespace) {
                (Some(kind), Some(namespace)) => format!("{kind} {namespace}/{}", row.name),
                _ => row.name.to_string(),
            };
            has_clusters.then(|| row.cluster.to_string()).into_iter().chain([name]).chain(counts(row)).collect()
        };
        writeln!(out)?;
        let lines = std::iter::once(header).chain(rows.iter().map(line)).collect();
        table::write_columns(out, lines, 1 + usize::from(has_clusters)..)?;
    }
    Ok(())
}

pub fn write_csv(out: &mut impl Write, top: &Top) -> io::Result<()> {
    let header = ["ranking", "cluster", "namespace", "kind", "name"].into_iter().chain(COUNTS).map(str::to_owned);
    let lines = rankings(top).into_iter().flat_map(|(ranking, rows)| {
        rows.iter().map(move |row| {
            let (namespace, kind) = (cell(row.namespace.as_ref()), cell(row.kind.as_ref()));
            let names = [ranking.into(), row.cluster.to_string(), namespace, kind, row.name.to_string()];
            names.into_iter().chain(counts(row)).collect()
        })
    });
    table::write_csv(out, std::iter::once(header.collect()).chain(lines))
}
