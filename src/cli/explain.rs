//! `kueuewatch explain`.

use std::{collections::BTreeSet, process::ExitCode};

use super::{
    input::{InputArgs, parameter, print, print_json},
    why,
};
use crate::{
    model::{Answer, Answers, Filter, JobName, OwnerName, Report, Timeline},
    query::select,
    report::{self, redact},
    web::Saved,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a post-mortem or a bug report
    #[value(alias = "md")]
    Markdown,
    /// One self-contained file
    Html,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job, its Workload, one of its pods or a child Job: train, Job/train, team/train
    #[arg(value_name = "NAME")]
    name: JobName,
    /// Also show Events, and writes that changed nothing of note
    #[arg(long)]
    all: bool,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    input: InputArgs,
}

/// The incidents of a ClusterQueue or of Kueue itself, which have findings but no entries.
fn of_no_job(name: &JobName, report: &Report) -> Vec<Timeline> {
    let meant = report.findings.iter().filter(|found| {
        found.namespace.is_none() && found.owner.name == name.name && name.admits("", &found.owner.kind)
    });
    let owners: BTreeSet<_> = meant.map(|found| (&found.cluster, &found.owner.kind)).collect();
    let timelines = owners.into_iter().filter_map(|(cluster, kind)| {
        Timeline::assemble(cluster, &OwnerName::new("", kind, &name.name), vec![], &report.findings, report.input.to)
    });
    timelines.collect()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    let (mut answers, timelines, report): (Answers, Vec<Option<Timeline>>, Report) = if let Some(server) = &input.server
    {
        let answers = why::ask(server, &args.name, &input.filter)?;
        let timeline = |Answer { cluster, namespace, owner, .. }: &Answer| {
            let filter =
                Filter { cluster: Some(cluster.clone()), namespace: Some(namespace.clone()), ..Filter::default() };
            server.find("timeline", &filter, &vec![parameter("kind", [&owner.kind]), parameter("name", [&owner.name])])
        };
        let timelines = answers.answers.iter().map(timeline).collect::<Result<_, _>>()?;
        let report = answers.answers.is_empty().then(|| server.get("findings", &input.filter, &vec![])).transpose()?;
        (answers, timelines, report.unwrap_or_default())
    } else {
        let mut analysis = why::analyze(&mut input, &args.name, true)?;
        let answers = analysis.why(&args.name, &input.filter);
        let timeline = |Answer { cluster, namespace, owner, .. }: &Answer| {
            analysis.timeline(cluster, &OwnerName::new(namespace, &owner.kind, &owner.name))
        };
        let timelines = answers.answers.iter().map(timeline).collect();
        select::report(&mut analysis.report, &input.filter);
        (answers, timelines, analysis.report)
    };
    let complete = |(timeline, answer): (Option<Timeline>, &Answer)| {
        let mut timeline = timeline.unwrap_or_else(|| Timeline::empty(answer));
        select::timeline(&mut timeline, &input.filter);
        Timeline { answer: Some(answer.clone()), ..timeline }
    };
    let mut timelines: Vec<_> = timelines.into_iter().zip(&answers.answers).map(complete).collect();
    if timelines.is_empty() {
        timelines = of_no_job(&args.name, &report);
    }
    if input.redact {
        redact::answers(&mut answers);
        redact::redact(&mut Report::default(), &mut timelines, &mut []);
    }
    if timelines.is_empty() {
        why::require_match(&input, &args.name, &answers)?;
    }
    match args.format {
        Format::Text => print(|out| timelines.iter().try_for_each(|each| report::explain::write(out, each, args.all)))?,
        Format::Json => timelines.iter().try_for_each(print_json)?,
        Format::Markdown => {
            print(|out| timelines.iter().try_for_each(|each| report::markdown::write(out, each, args.all)))?;
        }
        Format::Html => {
            let findings = timelines.iter().flat_map(|timeline| timeline.findings.clone()).collect();
            let mut incident = Report { findings, blind_spots: answers.blind_spots, ..Report::default() };
            incident.input.from = timelines.iter().filter_map(|timeline| Some(timeline.entries.first()?.time)).min();
            incident.input.to = timelines.iter().filter_map(|timeline| timeline.until).max();
            incident.redacted = input.redact;
            super::page::print(&Saved { report: incident, timelines, ..Saved::default() })?;
        }
    }
    Ok(input.status(0))
}
