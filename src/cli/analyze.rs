//! `kueuewatch analyze`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};

use super::{
    input::{Input, InputArgs, print, print_json},
    page,
};
use crate::{
    analysis::Analysis,
    model::{Filter, Report},
    query::select,
    report::{
        self,
        gate::{self, FailOn, Gate},
    },
    web::Saved,
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 if nothing above `info` fired, 1 if something did, even if it has resolved, 2 on an error."
)]
pub struct Args {
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t = Format::Text)]
    format: Format,

    /// What gives exit status 1, separated by commas [default: warning]
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,

    /// Leave out the findings that the configuration's `alerts.ignore` matches
    #[arg(long)]
    apply_ignore_rules: bool,

    /// Leave out the findings that this earlier JSON report has too
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// One self-contained file, with timelines
    Html,
    /// A test report for CI
    Junit,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let baseline = args.baseline.as_deref().map(read_baseline).transpose()?;
    let (mut input, is_page) = (args.input.open()?, args.format == Format::Html);
    let mut analysis = Analysis::default();
    if let Some(server) = &input.server {
        analysis.report = server.get("findings", &input.filter, &vec![])?;
    } else {
        let needs = is_page.then(|| page::needs(&input));
        analysis = input.analyze(|request| needs.into_iter().for_each(|add| add(request)))?;
        // Here `--cluster` only names the input's cluster.
        let filter = Filter { cluster: None, ..input.filter.clone() };
        select::report(&mut analysis.report, &filter);
        select::waste(&mut analysis.waste, &filter);
    }
    let findings = &mut analysis.report.findings;
    if args.apply_ignore_rules {
        let all = findings.len();
        findings.retain(|finding| finding.ignored.is_none() && !input.config.alerts.ignores(finding));
        eprintln!("note: ignore rules left out {} of {all} findings", all - findings.len());
    }
    if let Some(baseline) = baseline {
        let (known, gone) = gate::leave_new(findings, &baseline.findings);
        eprintln!(
            "note: the baseline has {known} of the findings, which are left out, and {gone} that are not found now"
        );
    }
    let gate = Gate::new(&args.fail_on);
    let status = input.status(gate.fails(&analysis.report).into());
    match write(analysis, &input, args.format, gate) {
        // A reader that has seen enough does not change what was found.
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(status),
    }
}

fn read_baseline(path: &Path) -> anyhow::Result<Report> {
    let not_a_report = || format!("--baseline {} is not a report of `analyze --format json`", path.display());
    let bytes = fs::read(path).with_context(|| format!("cannot read --baseline {}", path.display()))?;
    let document: serde_json::Value = serde_json::from_slice(&bytes).with_context(not_a_report)?;
    ensure!(document["findings"].is_array(), not_a_report());
    ensure!(document["redacted"] != true, "--baseline {} is redacted, so its names match nothing", path.display());
    serde_json::from_value(document).with_context(not_a_report)
}

fn write(mut analysis: Analysis, input: &Input, format: Format, gate: Gate) -> anyhow::Result<()> {
    let mut saved = match &input.server {
        _ if format != Format::Html => Saved { report: std::mem::take(&mut analysis.report), ..Saved::default() },
        Some(server) => page::of_daemon(server, analysis.report, &input.filter)?,
        None => page::of_files(analysis, input),
    };
    if input.redact {
        page::redact(&mut saved);
    }
    let report = &saved.report;
    match format {
        Format::Text => print(|out| report::text::write(out, report)),
        Format::Json => print_json(report),
        Format::Junit => print(|out| report::junit::write(out, report, gate)),
        Format::Html => page::print(&saved),
    }
}
