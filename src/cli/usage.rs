//! `kueuewatch usage`.

use std::process::ExitCode;

use super::input::{InputArgs, parameter, print, print_json};
use crate::{
    model::{Sym, Usage, UsageGroup},
    query::usage::UsageQuery,
    report::{redact, text, usage},
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It counts whole days in UTC. Without --since, a daemon counts from 30 days ago, and files count whole."
)]
pub struct Args {
    /// What to total by, separated by commas: day, cluster, cohort, queue, namespace, flavor, owner-kind, owner,
    /// submitter, team
    #[arg(long, value_delimiter = ',', default_value = "namespace", value_parser = group)]
    by: Vec<UsageGroup>,
    /// Only this resource, such as nvidia.com/gpu
    #[arg(long, value_name = "NAME")]
    resource: Option<Sym>,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: super::TableFormat,
    #[command(flatten)]
    input: InputArgs,
}

fn group(text: &str) -> Result<UsageGroup, String> {
    if matches!(text, "owner-kind" | "kind") { Ok(UsageGroup::OwnerKind) } else { text.parse() }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    let is_narrowed = args.resource.is_some();
    let mut account = if let Some(server) = &input.server {
        let own = vec![parameter("by", args.by), parameter("resource", args.resource)];
        let next = |page: &mut Usage| page.r#continue.take();
        server.get_all("usage", &input.filter, &own, next, |account, page| account.rows.extend(page.rows))?
    } else {
        let query = UsageQuery { filter: input.filter.clone(), by: args.by, resource: args.resource };
        input.config.usage.check(&query).map_err(anyhow::Error::msg)?;
        input.analyze(|request| request.usage = Some(query))?.usage()
    };
    if input.redact {
        redact::usage(&mut account);
    }
    match args.format {
        super::TableFormat::Table => print(|out| usage::write_tables(out, &account))?,
        super::TableFormat::Csv => print(|out| usage::write_csv(out, &account))?,
        super::TableFormat::Json => return print_json(&account).map(|()| input.status(0)),
    }
    if is_narrowed && account.totals.is_empty() && !account.is_unmeasured() {
        eprintln!("note: --resource takes a whole name, such as nvidia.com/gpu; leave it out to see them all");
    }
    text::warn_of(&account.blind_spots);
    Ok(input.status(0))
}
