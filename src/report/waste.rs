//! Wasted resource time, totalled and written as a table, JSON or CSV.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use chrono::NaiveDate;
use serde_json::{Map, Value, json};

use super::table;
use crate::model::{Quantities, REPORT_VERSION, Sym, WasteRow, in_hours, is_gpu};

/// What waste can be totalled by. Resources are always kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Dimension {
    Day,
    Cluster,
    Namespace,
    Queue,
    Flavor,
    Cause,
}

impl Dimension {
    fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Cluster => "cluster",
            Self::Namespace => "namespace",
            Self::Queue => "queue",
            Self::Flavor => "flavor",
            Self::Cause => "cause",
        }
    }

    fn of(self, row: &WasteRow) -> String {
        match self {
            Self::Day => row.day.to_string(),
            Self::Cluster => row.cluster.to_string(),
            Self::Namespace => row.namespace.to_string(),
            Self::Queue => row.queue.to_string(),
            Self::Flavor => row.flavor.to_string(),
            Self::Cause => row.cause.to_string(),
        }
    }
}

pub struct Totals {
    since: NaiveDate,
    until: Option<NaiveDate>,
    by: Vec<Dimension>,
    /// GPUs first.
    resources: Vec<Sym>,
    /// Seconds by the values of `by`: in order of day if that is among them, and then the costliest first.
    groups: Vec<(Vec<String>, Quantities)>,
}

impl Totals {
    pub fn new(rows: &[WasteRow], since: NaiveDate, until: Option<NaiveDate>, dimensions: &[Dimension]) -> Self {
        let first_mentions = dimensions.iter().enumerate().filter(|(at, each)| !dimensions[..*at].contains(each));
        let by: Vec<_> = first_mentions.map(|(_, dimension)| *dimension).collect();
        let mut groups = BTreeMap::<Vec<String>, Quantities>::new();
        let mut resources = BTreeSet::new();
        for row in rows.iter().filter(|row| row.day >= since && until.is_none_or(|until| row.day <= until)) {
            let group = groups.entry(by.iter().map(|dimension| dimension.of(row)).collect()).or_default();
            *group.entry(row.resource.clone()).or_default() += row.seconds;
            resources.insert((!is_gpu(&row.resource), row.resource.clone()));
        }
        let resources: Vec<_> = resources.into_iter().map(|(_, resource)| resource).collect();
        let day = by.iter().position(|dimension| *dimension == Dimension::Day);
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by(|(a_key, a), (b_key, b)| {
            let by_day = day.map_or(Ordering::Equal, |day| a_key[day].cmp(&b_key[day]));
            resources.iter().fold(by_day, |order, each| order.then(seconds(b, each).total_cmp(&seconds(a, each))))
        });
        Self { since, until, by, resources, groups }
    }

    /// One line for each group and resource.
    fn lines(&self) -> impl Iterator<Item = (&[String], &Sym, f64)> {
        self.groups.iter().flat_map(|(key, totals)| {
            self.resources.iter().filter_map(move |resource| Some((&key[..], resource, *totals.get(resource)?)))
        })
    }

    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let period = match self.until {
            Some(until) => format!("from {} to {until} (UTC)", self.since),
            None => format!("since {} (UTC)", self.since),
        };
        if self.groups.is_empty() {
            return writeln!(out, "No waste was recorded {period}.");
        }
        let line = |key: Vec<String>, cell: &dyn Fn(&Sym) -> String| -> Vec<String> {
            key.into_iter().chain(self.resources.iter().map(cell)).collect()
        };
        let hours = |resource: &Sym, seconds: f64| table::hours_cell(in_hours(resource, seconds).0);
        let names = self.by.iter().map(|dimension| dimension.name().to_uppercase()).collect();
        let mut lines = vec![line(names, &|resource| format!("{resource} ({})", in_hours(resource, 0.0).1))];
        for (key, totals) in &self.groups {
            lines.push(line(key.clone(), &|resource| hours(resource, seconds(totals, resource))));
        }
        let total = (0..self.by.len()).map(|column| if column == 0 { "TOTAL" } else { " " }.into()).collect();
        let sum = |resource: &Sym| self.groups.iter().map(|(_, totals)| seconds(totals, resource)).sum();
        lines.push(line(total, &|resource| hours(resource, sum(resource))));
        writeln!(out, "Resource time lost to leaks and churn {period}\n")?;
        table::write_columns(out, lines, self.by.len()..)
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.lines().map(|(key, resource, seconds)| {
            let key = self.by.iter().zip(key).map(|(dimension, value)| (dimension.name(), json!(value)));
            let fields = key.chain([("resource", json!(resource)), ("seconds", json!(seconds))]);
            Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>())
        });
        let rows: Vec<_> = rows.collect();
        writeln!(
            out,
            "{:#}",
            json!({"version": REPORT_VERSION, "since": self.since, "until": self.until, "rows": rows})
        )
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let header = self.by.iter().map(|each| each.name()).chain(["resource", "seconds", "hours", "unit"]);
        let lines = self.lines().map(|(key, resource, seconds)| {
            let (hours, unit) = in_hours(resource, seconds);
            [key, &[resource.to_string(), format!("{seconds:.3}"), format!("{hours:.6}"), unit.into()]].concat()
        });
        table::write_csv(out, std::iter::once(header.map(str::to_owned).collect()).chain(lines))
    }
}

fn seconds(totals: &Quantities, resource: &Sym) -> f64 {
    totals.get(resource).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(day: u32, namespace: &str, resource: &str, seconds: f64) -> WasteRow {
        WasteRow { day: march(day), namespace: namespace.into(), resource: resource.into(), seconds, ..<_>::default() }
    }

    fn march(day: u32) -> NaiveDate {
        NaiveDate::from_ymd_opt(2026, 3, day).unwrap()
    }

    fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
        let mut out = vec![];
        write(&mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_table_totals_the_period_with_the_costliest_first() {
        let rows = [
            row(1, "early", "cpu", 3600.0),
            row(2, "data", "cpu", 7200.0),
            row(3, "data", "cpu", 1800.0),
            row(3, "data", "memory", 3600.0 * 2f64.powi(31)),
            row(3, "ml", "nvidia.com/gpu", 5400.0),
            row(3, "ml", "cpu", 1.0),
            row(4, "late", "cpu", 3600.0),
        ];
        let totals = Totals::new(&rows, march(2), Some(march(3)), &[Dimension::Namespace, Dimension::Namespace]);
        insta::assert_snapshot!(written(|out| totals.write_table(out)), @"
        Resource time lost to leaks and churn from 2026-03-02 to 2026-03-03 (UTC)

        NAMESPACE  nvidia.com/gpu (GPU-hours)  cpu (CPU-hours)  memory (GiB-hours)
        ml                               1.50            <0.01                0.00
        data                             0.00             2.50                2.00
        TOTAL                            1.50             2.50                2.00
        ");
    }

    #[test]
    fn no_cell_is_a_formula() {
        let rows = ["=1+1", " @SUM(A1)", "a;-2", "\t+3", "a,\"b\"", "team-a"].map(|name| row(1, name, "cpu", 36.0));
        let csv = written(|out| Totals::new(&rows, march(1), None, &[Dimension::Namespace]).write_csv(out));
        let records: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
        let names: Vec<_> = records.iter().map(|record| &record[0]).collect();
        assert_eq!(names, ["\\t+3", "' @SUM(A1)", "'=1+1", "a,\"b\"", "a;'-2", "team-a"]);
        assert!(csv.ends_with("team-a,cpu,36.000,0.010000,CPU-hours\n"), "{csv}");
    }
}
