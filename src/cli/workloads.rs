//! `kueuewatch workloads`.

use std::process::ExitCode;

use super::input::{InputArgs, parameter, print, print_json};
use crate::{
    model::{Sym, WaitReason, WorkloadList, WorkloadOrder, WorkloadQuery, WorkloadState},
    report::{redact, text, workloads},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these states: waiting, reserved, admitted, running, evicted, unknown
    #[arg(long, value_delimiter = ',')]
    state: Vec<WorkloadState>,
    /// Only those that wait for these reasons, such as quota or too-big
    #[arg(long, value_delimiter = ',')]
    reason: Vec<WaitReason>,
    /// Only this kind of owner
    #[arg(long)]
    kind: Option<Sym>,
    /// Only what this user submitted
    #[arg(long, value_name = "USER")]
    submitter: Option<Sym>,
    /// Only those whose name, or whose owner's, contains this
    #[arg(long, value_name = "TEXT")]
    name: Option<Sym>,
    /// The order: name, age, priority, gpus, position or evictions
    #[arg(long, alias = "sort", value_name = "ORDER", default_value_t)]
    sort_by: WorkloadOrder,
    #[arg(short = 'o', long, alias = "output", value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Wide,
    Json,
    Csv,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = args.input.open()?;
    input.default_to_context_namespace();
    let mut list = if let Some(server) = &input.server {
        let own = vec![
            parameter("state", args.state),
            parameter("reason", args.reason),
            parameter("kind", args.kind),
            parameter("submitter", args.submitter),
            parameter("q", args.name),
            parameter("sort", [args.sort_by]),
        ];
        let next = |page: &mut WorkloadList| page.r#continue.take();
        server.get_all("workloads", &input.filter, &own, next, |list, page| list.workloads.extend(page.workloads))?
    } else {
        let query = WorkloadQuery {
            filter: input.filter.clone(),
            states: args.state,
            reasons: args.reason,
            owner_kind: args.kind,
            submitter: args.submitter,
            name_part: args.name,
            order: args.sort_by,
            after: None,
            limit: usize::MAX,
        };
        input.analyze(|request| request.until = query.filter.until.or(request.at))?.workloads(&query)
    };
    if input.redact {
        redact::workloads(&mut list);
    }
    let shows_namespace = input.filter.namespace.is_none();
    match args.format {
        Format::Table | Format::Wide => {
            print(|out| workloads::write_table(out, &list, shows_namespace, args.format == Format::Wide))?;
        }
        Format::Csv => print(|out| workloads::write_csv(out, &list))?,
        Format::Json => return print_json(&list).map(|()| input.status(0)),
    }
    text::warn_of(&list.blind_spots);
    Ok(input.status(0))
}
