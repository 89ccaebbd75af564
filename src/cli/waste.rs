//! `kueuewatch waste`.

use std::process::ExitCode;

use super::input::{InputArgs, print};
use crate::{
    model::{Report, Time, WasteList},
    query::{self, select},
    report::{
        redact::redact,
        waste::{Dimension, Totals},
    },
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It counts whole days in UTC. Without --since, a daemon counts from 30 days ago, and files count whole."
)]
pub struct Args {
    /// What to total by, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "day,cluster,namespace,queue,flavor,cause")]
    by: Vec<Dimension>,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: super::TableFormat,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    let (mut rows, first) = if let Some(server) = &input.server {
        let since = *input.filter.since.get_or_insert_with(|| Time::wall() - query::usage::USUAL_PERIOD);
        (server.get::<WasteList>("waste", &input.filter, &vec![])?.rows, since)
    } else {
        let analysis = input.analyze(|_| {})?;
        let first = analysis.waste.iter().map(|row| row.day).min().map(Time::from);
        (analysis.waste, first.or(analysis.report.input.from).unwrap_or_else(Time::wall))
    };
    select::waste(&mut rows, &input.filter);
    if input.redact {
        redact(&mut Report::default(), &mut [], &mut rows);
    }
    let (since, until) = (input.filter.since.unwrap_or(first).day(), input.filter.until.map(Time::day));
    let totals = Totals::new(&rows, since, until, &args.by);
    print(|out| match args.format {
        super::TableFormat::Table => totals.write_table(out),
        super::TableFormat::Json => totals.write_json(out),
        super::TableFormat::Csv => totals.write_csv(out),
    })?;
    Ok(input.status(0))
}
