//! `analyze` beside DuckDB and `wc -l`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    PROGRAM,
    amplify::{self, DENSE, Shape, TYPICAL},
    measure::{self, MEMORY_TARGET, Usage, Verdicts, median, show},
};

const RUNS: usize = 7;
const LONG_RUNS: usize = 5;

/// Prints the time of the query alone, without Python's start and the import.
const DUCKDB: &str = r#"
import sys, time, duckdb
duckdb.execute("set enable_progress_bar = false")
start = time.perf_counter()
duckdb.execute("""
    select objectRef.namespace, objectRef.name, count(*)
    from read_json(?, format='newline_delimited', columns={
        verb: 'VARCHAR', objectRef: 'STRUCT(resource VARCHAR, namespace VARCHAR, name VARCHAR)'})
    where verb = 'delete' and objectRef.resource = 'workloads' group by all having count(*) > 2
""", [sys.argv[1]]).fetchall()
print(time.perf_counter() - start)
"#;

pub fn dense(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    compare(folder, DENSE, 1.0, verdicts)
}

pub fn typical(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    compare(folder, TYPICAL, 0.5, verdicts)
}

fn compare(folder: &Path, shape: Shape, target: f64, verdicts: &mut Verdicts) -> Result<()> {
    let log = write_log(folder, shape)?;
    let (mut counts, mut queries, mut analyses) = (vec![], vec![], vec![]);
    // In turns, so that a slow spell of the machine hits all three alike.
    for _ in 0..RUNS {
        counts.push(measure::run(&["wc", "-l", &log])?);
        let mut query = measure::run(&["python3", "-c", DUCKDB, &log]).context("it needs `pip install duckdb`")?;
        query.seconds = String::from_utf8_lossy(&query.output).lines().last().unwrap_or_default().parse()?;
        queries.push(query);
        analyses.push(analyze(&log)?);
    }
    let peak = highest_peak(&analyses);
    let (count, query, analysis) = (median(counts), median(queries), median(analyses));
    show_usage("wc -l", &count);
    show("DuckDB", format_args!("{:.2} s; with Python, {:.0} MiB", query.seconds, query.peak_mib));
    show_usage("analyze", &analysis);
    check_findings(&analysis, shape)?;
    show("analyze / wc -l", format_args!("{:.1} x", analysis.seconds / count.seconds));
    verdicts.at_most("analyze / DuckDB", analysis.seconds / query.seconds, target, "x");
    verdicts.at_most("analyze's peak memory", peak, MEMORY_TARGET, "MiB");
    Ok(())
}

pub fn long(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let short = write_log(folder, DENSE)?;
    for (how, shape) in
        [("long", Shape { rounds: 10, ..DENSE }), ("busy", Shape { copies: 10 * DENSE.copies, ..DENSE })]
    {
        let log = write_log(folder, shape)?;
        let (mut counts, mut analyses, mut ratios) = (vec![], vec![], vec![]);
        for _ in 0..LONG_RUNS {
            counts.push(measure::run(&["wc", "-l", &log])?);
            // Five short runs on either side last as long as the long one, so they meet as many slow spells.
            let five = || (0..5).map(|_| Ok(analyze(&short)?.seconds)).sum::<Result<f64>>();
            let (before, analysis, after) = (five()?, analyze(&log)?, five()?);
            ratios.push(analysis.seconds / ((before + after) / 10.0));
            analyses.push(analysis);
        }
        std::fs::remove_file(log)?;
        let peak = highest_peak(&analyses);
        let analysis = median(analyses);
        // This shows whether the page cache held the file.
        show_usage("wc -l", &median(counts));
        show_usage("analyze", &analysis);
        check_findings(&analysis, shape)?;
        ratios.sort_by(f64::total_cmp);
        show("each turn's time / the dense log's", format_args!("{ratios:.1?}"));
        verdicts.at_most(&format!("time for a log ten times as {how}"), ratios[LONG_RUNS / 2], 11.0, "x");
        verdicts.at_most("its peak memory", peak, MEMORY_TARGET, "MiB");
    }
    Ok(())
}

fn highest_peak(runs: &[Usage]) -> f64 {
    runs.iter().map(|run| run.peak_mib).fold(0.0, f64::max)
}

/// Writes a log of this shape, and gives the median analysis.
pub fn analyze_anew(folder: &Path, shape: Shape) -> Result<Usage> {
    let log = write_log(folder, shape)?;
    let analysis = median((0..RUNS).map(|_| analyze(&log)).collect::<Result<_>>()?);
    std::fs::remove_file(log)?;
    show_usage("analyze", &analysis);
    check_findings(&analysis, shape)?;
    Ok(analysis)
}

fn show_usage(name: &str, usage: &Usage) {
    show(name, format_args!("{:.2} s, {:.2} s of CPU, {:.0} MiB", usage.seconds, usage.cpu_seconds, usage.peak_mib));
}

fn analyze(path: &str) -> Result<Usage> {
    measure::run(&[PROGRAM, "analyze", "--format=json", path])
}

fn write_log(folder: &Path, shape: Shape) -> Result<String> {
    let path = folder.join(format!("{}-{}-{}.jsonl", shape.rounds, shape.copies, shape.noise));
    let (mut file, mut lines) = (BufWriter::with_capacity(1 << 20, File::create(&path)?), 0);
    amplify::generate(shape, |line| {
        lines += 1;
        file.write_all(line).and_then(|()| file.write_all(b"\n"))
    })?;
    // Otherwise the kernel would write it out during the measurements.
    let file = file.into_inner()?;
    file.sync_all()?;
    let size = file.metadata()?.len() as f64 / 1e9;
    show(
        &format!("{} x {} copies, noise {}", shape.rounds, shape.copies, shape.noise),
        format_args!("{size:.1} GB, {lines} records"),
    );
    Ok(path.display().to_string())
}

/// The number of findings that have fired, by cause and state.
pub fn count_findings(report: &[u8]) -> Result<BTreeMap<String, usize>> {
    let report: Value = serde_json::from_slice(report)?;
    let mut counts = BTreeMap::new();
    for found in
        report["findings"].as_array().context("no findings")?.iter().filter(|found| found["state"] != "pending")
    {
        *counts.entry(format!("{} {}", found["cause"], found["state"])).or_default() += 1;
    }
    Ok(counts)
}

fn check_findings(analysis: &Usage, shape: Shape) -> Result<()> {
    let mut expected = count_findings(&analyze(&amplify::recording("audit.jsonl.zst").display().to_string())?.output)?;
    let each: usize = expected.values().sum();
    expected.values_mut().for_each(|count| *count *= shape.copies);
    let found = count_findings(&analysis.output)?;
    if shape.rounds > 1 {
        // Earlier rounds go on ageing: their churn resolves, and their slower findings fire too.
        let of_cause = |counts: &BTreeMap<String, usize>, key: &str| -> usize {
            counts
                .iter()
                .filter(|(other, _)| other.split(' ').next() == key.split(' ').next())
                .map(|(_, count)| count)
                .sum()
        };
        let has_all = expected.keys().all(|key| of_cause(&found, key) >= shape.rounds * of_cause(&expected, key));
        ensure!(each > 0 && has_all, "the findings are {found:?}, not {} times {expected:?}", shape.rounds);
        show(
            "findings",
            format_args!("{}, at least {} x {each}", found.values().sum::<usize>(), shape.rounds * shape.copies),
        );
        return Ok(());
    }
    ensure!(each > 0 && found == expected, "the findings are {found:?}, not {expected:?}");
    show("findings", format_args!("{} = {} x {each}", each * shape.copies, shape.copies));
    Ok(())
}
