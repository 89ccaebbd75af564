//! `kueuewatch why`.

use std::process::ExitCode;

use anyhow::bail;

use super::input::{Input, InputArgs, Server, parameter, print, print_json};
use crate::{
    analysis::Analysis,
    engine::Timelines,
    model::{Answers, Filter, JobName},
    report::{redact, text, why},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job, its Workload, one of its pods or a child Job: train, Job/train, team/train
    #[arg(value_name = "NAME")]
    name: JobName,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// Reads the files or the listed objects for a question about one job. Unless `whole_story`, it keeps only enough of
/// the timelines to know a job that has gone.
pub fn analyze(input: &mut Input, name: &JobName, whole_story: bool) -> anyhow::Result<Analysis> {
    let filter = input.filter.clone();
    input.analyze(|request| {
        request.until = filter.until.or(request.at);
        request.timelines = filter.namespace.map_or(Timelines::All, Timelines::Namespace);
        request.only_records_naming = (!whole_story).then(|| name.name.clone());
    })
}

pub fn ask(server: &Server, name: &JobName, filter: &Filter) -> anyhow::Result<Answers> {
    if filter.until.is_some() {
        eprintln!("note: a daemon says how the job stands now; for an earlier time, read the log with --at");
    }
    server.get("why", filter, &vec![parameter("name", [name])])
}

/// Fails if the name means no job, and offers the near ones.
pub fn require_match(input: &Input, name: &JobName, answers: &Answers) -> anyhow::Result<()> {
    if !answers.answers.is_empty() {
        return Ok(());
    }
    text::warn_of(&answers.blind_spots);
    let namespace = input.filter.namespace.as_ref();
    let source = if input.server.is_some() { "the daemon knows" } else { "the input shows" };
    let place = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
    let queue = input.filter.queue.as_ref().map(|name| format!(" with an unfinished Workload in queue {name}"));
    let place = place + &queue.unwrap_or_default();
    let near = answers.near.iter().map(|near| match namespace == Some(&near.namespace) {
        true => format!("{}/{}", near.kind, near.name),
        false => format!("{}/{}/{}", near.namespace, near.kind, near.name),
    });
    let near = near.collect::<Vec<_>>().join(", ");
    let offer = if near.is_empty() { near } else { format!("; the nearest names are {near}") };
    bail!("{}", text::plain(&format!("{source} no job named {name}{place}{offer}")))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    let mut answers = match &input.server {
        Some(server) => ask(server, &args.name, &input.filter)?,
        None => analyze(&mut input, &args.name, false)?.why(&args.name, &input.filter),
    };
    if input.redact {
        redact::answers(&mut answers);
    }
    require_match(&input, &args.name, &answers)?;
    match args.format {
        Format::Text => print(|out| why::write(out, &answers.answers))?,
        Format::Json => print_json(&answers)?,
    }
    Ok(input.status(0))
}
