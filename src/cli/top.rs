//! `kueuewatch top`.

use std::process::ExitCode;

use super::input::{InputArgs, parameter, print, print_json};
use crate::{
    model::Deed,
    query::{LARGEST_PAGE, Page},
    report::{redact, text, top},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Without --since, a daemon counts the last 24 hours, and files count whole.")]
pub struct Args {
    /// Rank by creates, evictions, preemptions, deletes or refusals [default: their sum]
    #[arg(long, alias = "sort", value_name = "COUNT")]
    sort_by: Option<Deed>,
    /// How many rows each ranking has
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=LARGEST_PAGE as i64))]
    limit: u16,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: super::TableFormat,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    let mut ranked = if let Some(server) = &input.server {
        server.get("top", &input.filter, &vec![parameter("sort", args.sort_by), parameter("limit", [args.limit])])?
    } else {
        let (filter, page) = (input.filter.clone(), Page { offset: 0, limit: args.limit.into() });
        input.analyze(|request| request.top = Some(filter))?.top(args.sort_by, page)
    };
    if input.redact {
        redact::top(&mut ranked);
    }
    match args.format {
        super::TableFormat::Table => print(|out| top::write_tables(out, &ranked))?,
        super::TableFormat::Csv => print(|out| top::write_csv(out, &ranked))?,
        super::TableFormat::Json => return print_json(&ranked).map(|()| input.status(0)),
    }
    text::warn_of(&ranked.blind_spots);
    Ok(input.status(0))
}
