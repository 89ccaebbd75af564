//! `kueuewatch analyze`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{
    analysis::{self, Analysis, Request},
    config::Config,
    engine::Timelines,
    model::{Severity, State, Sym, Time},
    report,
    source::watch,
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 if nothing above `info` fired, 1 if something did, even if it has resolved, 2 on an error."
)]
pub struct Args {
    /// Audit logs, Events and `kubectl get -o json|yaml` output: files, folders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "live")]
    paths: Vec<PathBuf>,

    /// List the objects of the cluster in the current kubeconfig
    #[arg(long)]
    live: bool,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// End the clock at this RFC 3339 time, which also dates snapshots that record no time
    #[arg(long, value_name = "TIME", conflicts_with = "live")]
    at: Option<Time>,

    /// The cluster's name in the report [default: the one that the logs give, else "default"]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cluster: Option<String>,

    /// The configuration file, for its thresholds and owner kinds
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,

    /// Replace users, namespaces and names with stable pseudonyms
    #[arg(long)]
    redact: bool,

    #[command(flatten)]
    access: watch::ClusterArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// One self-contained file, with timelines
    Html,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut config = Config::load(args.config.as_deref())?;
    args.access.apply(&mut config.watch);
    let request = Request {
        paths: args.paths,
        live: if args.live { watch::list_once(&config.watch, &config.owner_table())? } else { vec![] },
        cluster: args.cluster.map(Sym::from),
        at: args.at,
        timelines: if args.format == Format::Html { Timelines::All } else { Timelines::None },
    };
    let analysis = analysis::run(request, &config)?;
    let fired =
        analysis.report.findings.iter().any(|found| found.state != State::Pending && found.severity > Severity::Info);
    let status = if analysis.incomplete { 2 } else { u8::from(fired) };
    match print(analysis, args.format, args.redact) {
        // A reader that has seen enough does not change what was found.
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(status.into()),
    }
}

fn print(mut analysis: Analysis, format: Format, redact: bool) -> anyhow::Result<()> {
    let mut timelines = if format == Format::Html { analysis.timelines_of_findings() } else { vec![] };
    let Analysis { mut report, mut waste, .. } = analysis;
    if redact {
        report::redact::redact(&mut report, &mut timelines, &mut waste);
    }
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match format {
        Format::Text => {
            let mut styled = vec![];
            report::text::write(&mut styled, &report)?;
            anstream::stdout().write_all(&styled)?;
        }
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from)?;
            writeln!(out)?;
        }
        Format::Html => report::html::write(&mut out, &report, &timelines, &waste)?,
    }
    Ok(out.flush()?)
}
