//! `analyze` on each kind of input, beside DuckDB, `wc -l` or itself on the plain file.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    PROGRAM,
    amplify::{self, DENSE, Shape, TYPICAL},
    forms::{self, EXPORTS, write_log},
    measure::{self, Usage, Verdicts, median, show},
};

/// The most memory that `analyze` may use, in MiB.
const MEMORY_TARGET: f64 = 256.0;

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
    compare(folder, DENSE, 0.6, verdicts)
}

pub fn typical(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    compare(folder, TYPICAL, 0.3, verdicts)
}

fn compare(folder: &Path, shape: Shape, target: f64, verdicts: &mut Verdicts) -> Result<()> {
    let log = write_log(folder, shape)?;
    let (mut counts, mut queries, mut analyses) = (vec![], vec![], vec![]);
    // In turns, so that a slow spell of the machine hits all three alike.
    for _ in 0..RUNS {
        counts.push(measure::run(&["wc", "-l", &log])?);
        queries.push(query(&log)?);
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

fn query(files: &str) -> Result<Usage> {
    let mut query = measure::run(&["python3", "-c", DUCKDB, files]).context("it needs `pip install duckdb`")?;
    query.seconds = String::from_utf8_lossy(&query.output).lines().last().unwrap_or_default().parse()?;
    Ok(query)
}

pub fn rotated(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let logs = forms::write_rotated(folder, TYPICAL)?;
    let (query, analysis) = in_turns(|| query(&format!("{logs}/*.gz")), || analyze(&logs))?;
    show("DuckDB", format_args!("{:.2} s", query.seconds));
    show_usage("analyze", &analysis);
    check_findings(&analysis, TYPICAL)?;
    verdicts.at_most("analyze / DuckDB", analysis.seconds / query.seconds, 0.4, "x");
    verdicts.at_most("analyze's peak memory", analysis.peak_mib, MEMORY_TARGET, "MiB");
    Ok(())
}

pub fn standard_input(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let log = write_log(folder, TYPICAL)?;
    for (name, before) in [("redirected", r#"<"$1""#), ("piped from cat", r#"cat "$1" |"#)] {
        let script = format!(r#"{before} "$0" analyze --format=json -; test $? = 1"#);
        let (named, analysis) = in_turns(|| analyze(&log), || measure::run(&["sh", "-c", &script, PROGRAM, &log]))?;
        show_usage(name, &analysis);
        check_findings(&analysis, TYPICAL)?;
        verdicts.at_most("  its time / the named file's", analysis.seconds / named.seconds, 1.5, "x");
    }
    // No reader of the pipe can be much faster than this.
    let (named, count) = in_turns(|| analyze(&log), || measure::run(&["sh", "-c", r#"cat "$0" | wc -l"#, &log]))?;
    show_usage("wc -l, piped from cat", &count);
    show("  its time / the named file's", format_args!("{:.2} x", count.seconds / named.seconds));
    Ok(())
}

pub fn exports(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let log = write_log(folder, TYPICAL)?;
    let rate = |path: &str, usage: &Usage| anyhow::Ok(std::fs::metadata(path)?.len() as f64 / 1e9 / usage.seconds);
    for export in &EXPORTS {
        let path = export.write(folder, TYPICAL)?;
        let (plain, analysis) = in_turns(|| analyze(&log), || analyze(&path))?;
        let (plain_rate, own_rate) = (rate(&log, &plain)?, rate(&path, &analysis)?);
        std::fs::remove_file(path)?;
        show_usage("analyze", &analysis);
        check_findings(&analysis, TYPICAL)?;
        show("rate", format_args!("{own_rate:.2} GB/s, and {plain_rate:.2} GB/s on the plain log"));
        verdicts.at_most("  the plain rate / its rate", plain_rate / own_rate, 3.0, "x");
    }
    Ok(())
}

/// The median run of each.
fn in_turns(first: impl Fn() -> Result<Usage>, second: impl Fn() -> Result<Usage>) -> Result<(Usage, Usage)> {
    let (firsts, seconds) = (0..RUNS).map(|_| Ok((first()?, second()?))).collect::<Result<_>>()?;
    Ok((median(firsts), median(seconds)))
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
