//! `kueuewatch waste`.

use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use chrono::NaiveDate;
use serde::Deserialize;

use crate::{
    model::{Time, WasteRow},
    report::waste::{Dimension, Totals},
    web::client::{Client, Credentials},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The daemon, such as http://127.0.0.1:9797
    #[arg(long, value_name = "URL")]
    server: String,
    /// The first day (UTC): a date such as 2026-01-01, or how long ago
    #[arg(long, value_name = "WHEN", default_value = "30d", value_parser = day)]
    since: NaiveDate,
    /// The last day (UTC), written the same way [default: no limit]
    #[arg(long, value_name = "WHEN", value_parser = day)]
    until: Option<NaiveDate>,
    /// What to total by, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "day,cluster,namespace,queue,flavor,cause")]
    by: Vec<Dimension>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

#[derive(Deserialize)]
struct Answer {
    rows: Vec<WasteRow>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { since, until, .. } = args;
    if let Some(until) = until {
        ensure!(since <= until, "--until ({until}) is before --since ({since})");
    }
    let client = Client::new(&args.server, &args.credentials)?;
    let answer: Option<Answer> = client.get("api/v1/waste", &[("since", &since.to_string())])?;
    let rows = answer.context("--server has no /api/v1/waste: give the address of kueuewatch's page")?.rows;
    let totals = Totals::new(&rows, since, until, &args.by);
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::Table => totals.write_table(&mut out)?,
        Format::Json => totals.write_json(&mut out)?,
        Format::Csv => totals.write_csv(&mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn day(text: &str) -> Result<NaiveDate, &'static str> {
    let ago = || humantime::parse_duration(text).ok().map(|duration| Time::wall() - duration);
    // Four digits of year, or 01-02-26 would be read as a day in the year 1.
    let date = text.parse().ok().filter(|_| text.find('-') == Some(4));
    date.or_else(|| Some(text.parse().ok().or_else(ago)?.utc().date_naive()))
        .ok_or("expected a date such as 2026-01-31, or a duration such as 30d")
}
