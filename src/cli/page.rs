//! Gathers the data of a saved page, from files or from a daemon, and prints it.

use std::io::{self, BufWriter, Write};

use foldhash::{HashMap, HashSet};

use super::input::{Input, Server, parameter};
use crate::{
    analysis::{Analysis, Request},
    engine::Timelines,
    model::*,
    query::usage::UsageQuery,
    report::redact,
    web::{Document, Saved},
};

/// The largest unfinished Workloads are listed, and the first of them bring their owners' timelines.
const WORKLOADS_LISTED: usize = 5000;
const WORKLOADS_WITH_TIMELINES: usize = 200;
/// Each answer of `why` is a pass over a cluster's objects, so only the first timelines get one.
const ANSWERS: usize = 500;

/// An owner's cluster, namespace, kind and name.
type Named = [Sym; 4];

fn usage_groups(has_teams: bool) -> Vec<UsageGroup> {
    use UsageGroup::*;
    [Day, Cluster, Cohort, Queue, Namespace, Flavor, OwnerKind, Submitter]
        .into_iter()
        .chain(has_teams.then_some(Team))
        .collect()
}

/// What a page needs of the files, beyond their report.
pub fn needs(input: &Input) -> impl FnOnce(&mut Request) + use<> {
    let by = usage_groups(input.config.usage.team_label.is_some());
    let usage = UsageQuery { filter: Filter { cluster: None, ..input.filter.clone() }, by, resource: None };
    move |request: &mut Request| (request.timelines, request.usage) = (Timelines::All, Some(usage))
}

/// The owners whose timelines the page has: those with findings, the worst first, then those of the largest Workloads.
fn owners(report: &Report, list: &WorkloadList) -> Vec<Named> {
    let named =
        |cluster: &Sym, namespace: &Sym, owner: &Owner| [cluster, namespace, &owner.kind, &owner.name].map(Sym::clone);
    let faulty = report.findings.iter().filter_map(|it| Some(named(&it.cluster, it.namespace.as_ref()?, &it.owner)));
    let largest = list.workloads.iter().take(WORKLOADS_WITH_TIMELINES);
    let largest = largest.filter_map(|it| Some(named(&it.cluster, &it.namespace, it.owner.as_ref()?)));
    let mut seen = HashSet::default();
    faulty.chain(largest).filter(|owner| seen.insert(owner.clone())).collect()
}

fn only(cluster: &Sym, namespace: &Sym) -> Filter {
    Filter { cluster: Some(cluster.clone()), namespace: Some(namespace.clone()), ..Filter::default() }
}

pub fn of_files(mut analysis: Analysis, input: &Input) -> Saved {
    let filter = Filter { cluster: None, since: None, until: None, ..input.filter.clone() };
    let query =
        WorkloadQuery { filter, order: WorkloadOrder::Gpus, limit: WORKLOADS_LISTED, ..WorkloadQuery::default() };
    let workloads = analysis.workloads(&query);
    let wanted = owners(&analysis.report, &workloads);
    let key = |[cluster, namespace, kind, name]: &Named| (cluster.clone(), OwnerName::new(namespace, kind, name));
    let mut records: HashMap<_, _> = wanted.iter().map(|owner| (key(owner), vec![])).collect();
    for (cluster, all) in std::mem::take(&mut analysis.records) {
        for record in all {
            let name = OwnerName::new(&record.namespace, &record.owner.kind, &record.owner.name);
            records.entry((cluster.clone(), name)).and_modify(|own| own.push(record));
        }
    }
    let assemble = |(index, owner): (usize, &Named)| {
        let ((cluster, name), records) = records.remove_entry(&key(owner))?;
        let timeline =
            Timeline::assemble(&cluster, &name, records, &analysis.report.findings, analysis.report.input.to)?;
        let why = || analysis.why(&JobName::of(&owner[1], &owner[2], &owner[3]), &only(&cluster, &owner[1]));
        Some(Timeline { answer: (index < ANSWERS).then(why).and_then(|mut all| all.answers.pop()), ..timeline })
    };
    let timelines = wanted.iter().enumerate().filter_map(assemble).collect();
    let usage = Some(analysis.usage());
    Saved { report: analysis.report, timelines, waste: Some(analysis.waste), workloads: Some(workloads), usage }
}

pub fn of_daemon(server: &Server, report: Report, filter: &Filter) -> anyhow::Result<Saved> {
    let largest = vec![parameter("sort", [WorkloadOrder::Gpus]), parameter("limit", [WORKLOADS_LISTED])];
    let workloads = server.get("workloads", &Filter { since: None, until: None, ..filter.clone() }, &largest)?;
    let mut timelines = vec![];
    for (index, [cluster, namespace, kind, name]) in owners(&report, &workloads).iter().enumerate() {
        let (filter, owner) = (only(cluster, namespace), vec![parameter("kind", [kind]), parameter("name", [name])]);
        let Some(timeline) = server.find::<Timeline>("timeline", &filter, &owner)? else { continue };
        let why = || server.get::<Answers>("why", &filter, &vec![parameter("name", [format!("{kind}/{name}")])]);
        let answer = (index < ANSWERS).then(why).transpose()?.and_then(|mut all| all.answers.pop());
        timelines.push(Timeline { answer, ..timeline });
    }
    let (by, next) = (vec![parameter("by", usage_groups(false))], |page: &mut Usage| page.r#continue.take());
    let usage = server.get_all("usage", filter, &by, next, |all, page| all.rows.extend(page.rows))?;
    let waste = server.get::<WasteList>("waste", filter, &vec![])?.rows;
    Ok(Saved { report, timelines, waste: Some(waste), workloads: Some(workloads), usage: Some(usage) })
}

pub fn redact(saved: &mut Saved) {
    redact::redact(&mut saved.report, &mut saved.timelines, saved.waste.as_deref_mut().unwrap_or_default());
    saved.workloads.iter_mut().for_each(redact::workloads);
    saved.usage.iter_mut().for_each(redact::usage);
}

pub fn print(saved: &Saved) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    writeln!(out, "{}", Document::new(Some(saved))?)?;
    Ok(out.flush()?)
}
