//! `kueuewatch waste`.

use std::{io::Write, process::ExitCode};

use super::input::{InputArgs, parameter, print};
use crate::{
    model::{BlindSpot, Report, Time, WasteList},
    query::{self, select},
    report::{
        redact::redact,
        text,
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
    let (mut rows, first, blind_spots) = if let Some(server) = &input.server {
        let since = *input.filter.since.get_or_insert_with(|| Time::wall() - query::usage::USUAL_PERIOD);
        let rows = server.get::<WasteList>("waste", &input.filter, &vec![])?.rows;
        let report = server.find::<Report>("findings", &input.filter, &vec![parameter("limit", [1])])?;
        (rows, since, report.unwrap_or_default().blind_spots)
    } else {
        let analysis = input.analyze(|_| {})?;
        let first = analysis.waste.iter().map(|row| row.day).min().map(Time::from);
        let blind_spots = analysis.blind_spots_of_totals(&input.filter);
        (analysis.waste, first.or(analysis.report.input.from).unwrap_or_else(Time::wall), blind_spots)
    };
    let mut report = Report { blind_spots, ..Report::default() };
    select::waste(&mut rows, &input.filter);
    if input.redact {
        redact(&mut report, &mut [], &mut rows);
    }
    let (since, until) = (input.filter.since.unwrap_or(first).day(), input.filter.until.map(Time::day));
    let totals = Totals::new(&rows, since, until, &args.by);
    let is_blind = report.blind_spots.iter().any(BlindSpot::hides_leaks);
    print(|out| match args.format {
        super::TableFormat::Table if rows.is_empty() && is_blind => {
            writeln!(out, "Waste cannot be measured: this input does not show every leak.")
        }
        super::TableFormat::Table => totals.write_table(out),
        super::TableFormat::Json => totals.write_json(out),
        super::TableFormat::Csv => totals.write_csv(out),
    })?;
    text::warn_of(&report.blind_spots);
    Ok(input.status(0))
}
