//! `kueuewatch explain`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, bail};

use crate::{
    analysis::{self, Request},
    config::Config,
    engine::Timelines,
    model::{OwnerName, OwnerTable, Report, Sym, Time, Timeline},
    report,
    web::client::{Client, Credentials},
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The owner, as a finding names it: Job/train, StatefulSet/db
    #[arg(value_name = "KIND/NAME")]
    owner: String,
    /// Audit logs, Events and snapshots: files, folders or `-`
    #[arg(value_name = "PATH", required_unless_present = "server")]
    paths: Vec<PathBuf>,
    /// The owner's namespace
    #[arg(short, long)]
    namespace: String,
    /// Ask a running daemon
    #[arg(long, value_name = "URL", conflicts_with_all = ["paths", "at"])]
    server: Option<String>,
    /// The cluster, where there are several
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// When the clock ends, and the time of snapshots that record none (RFC 3339)
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// Also show Events, and writes that changed nothing of note
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Replace users, namespaces and names with stable pseudonyms
    #[arg(long)]
    redact: bool,
    /// The configuration file, for thresholds and owner kinds
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
}

/// Accepts the kind as kubectl does: `StatefulSet`, `statefulsets.apps`, `sts`.
fn owner_name(args: &Args, table: &OwnerTable) -> anyhow::Result<OwnerName> {
    let parts = args.owner.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
    let (kind, name) = parts.with_context(|| format!("{:?} is not KIND/NAME, such as Job/train", args.owner))?;
    let kind = kind.split('.').next().unwrap_or(kind).to_ascii_lowercase();
    let kind = match kind.as_str() {
        "sts" => "statefulset",
        "deploy" => "deployment",
        "lws" => "leaderworkerset",
        "po" => "pod",
        other => table.rows().iter().find(|row| row.resource() == other).map_or(other, |row| &row.kind),
    };
    Ok(OwnerName::new(&args.namespace, kind, name))
}

fn from_files(args: &Args, config: &Config, name: &OwnerName) -> anyhow::Result<Vec<Timeline>> {
    let (cluster, timelines) = (args.cluster.as_deref().map(Sym::new), Timelines::Namespace(name.namespace.clone()));
    let request =
        Request { paths: args.paths.clone(), cluster: cluster.clone(), at: args.at, timelines, ..Request::default() };
    let analysis = analysis::run(request, config)?;
    let mut timelines = analysis.timelines(name);
    timelines.retain(|timeline| cluster.as_ref().is_none_or(|cluster| timeline.cluster == *cluster));
    if timelines.is_empty() {
        let records = analysis.records.iter().flat_map(|(_, records)| records);
        let owners: std::collections::BTreeSet<_> =
            records.map(|record| format!("{}/{}", record.owner.kind, record.owner.name)).collect();
        let shown: Vec<_> = owners.iter().take(20).map(|owner| report::text::plain(owner)).collect();
        match shown.as_slice() {
            [] => bail!("the input shows no owner at all in namespace {}", args.namespace),
            _ => bail!(
                "the input shows no {} in namespace {}; its owners include {}",
                args.owner,
                args.namespace,
                shown.join(", ")
            ),
        }
    }
    Ok(timelines)
}

fn from_server(args: &Args, server: &str, name: &OwnerName) -> anyhow::Result<Vec<Timeline>> {
    let mut query = vec![("namespace", name.namespace.as_str()), ("kind", &name.kind), ("name", &name.name)];
    query.extend(args.cluster.as_deref().map(|cluster| ("cluster", cluster)));
    let timeline = Client::new(server, &args.credentials)?.get("api/v1/timeline", &query)?;
    Ok(vec![timeline.with_context(|| format!("the daemon knows no {} in namespace {}", args.owner, args.namespace))?])
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(args.config.as_deref())?;
    let name = owner_name(&args, &config.owner_table())?;
    let mut timelines = match &args.server {
        Some(server) => from_server(&args, server, &name)?,
        None => from_files(&args, &config, &name)?,
    };
    if args.redact {
        report::redact::redact(&mut Report::default(), &mut timelines, &mut []);
    }
    let mut out = anstream::stdout().lock();
    for timeline in &timelines {
        match args.format {
            Format::Text => report::explain::write(&mut out, timeline, args.all)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(timeline)?)?,
        }
    }
    Ok(ExitCode::SUCCESS)
}
