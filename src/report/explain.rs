//! One owner's timeline as text.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};

use super::{
    text::{BOLD, DIM, headline, plain, time_of_day, write_finding},
    why::write_sentences,
};
use crate::model::{ActorClass, Cause, Entry, Finding, LaneRole, LaneState, State, Sym, Timeline, Weight, spoken};

fn actor(entry: &Entry) -> String {
    let name = entry.actor.as_deref().unwrap_or_default();
    match entry.actor_class {
        ActorClass::Kueue => "Kueue".into(),
        ActorClass::GarbageCollector => "garbage collector".into(),
        ActorClass::Kubernetes if name.starts_with("system:node:") => "kubelet".into(),
        ActorClass::Kubernetes => plain(name.rsplit(':').next().unwrap_or(name)).into(),
        _ => plain(name.strip_prefix("system:serviceaccount:").unwrap_or(name)).into(),
    }
}

/// Names each lane. The incarnations of one name are numbered, and Workloads go by number alone.
fn labels(entries: &[Entry]) -> HashMap<u32, String> {
    let key = |entry: &Entry| {
        (entry.kind.clone(), if entry.role == LaneRole::Workload { Sym::default() } else { entry.name.clone() })
    };
    let (mut counts, mut numbers) = (HashMap::<_, u32>::new(), HashMap::new());
    for entry in entries {
        numbers.entry(entry.lane).or_insert_with(|| {
            let count = counts.entry(key(entry)).or_default();
            *count += 1;
            (*count, entry)
        });
    }
    let label = |(number, entry): (u32, &Entry)| {
        let name =
            if entry.role == LaneRole::Workload { "Workload".into() } else { format!("{}/{}", entry.kind, entry.name) };
        plain(&if counts[&key(entry)] > 1 { format!("{name} #{number}") } else { name }).into_owned()
    };
    numbers.into_iter().map(|(lane, numbered)| (lane, label(numbered))).collect()
}

fn style(entry: &Entry) -> Style {
    match (entry.role, entry.state) {
        _ if entry.weight != Weight::Change => DIM,
        (LaneRole::Workload, Some(LaneState::Gone | LaneState::Deleting | LaneState::Evicted)) => {
            AnsiColor::Red.on_default().bold()
        }
        (LaneRole::Workload, Some(LaneState::Admitted)) => AnsiColor::Green.on_default().bold(),
        (LaneRole::Workload | LaneRole::Owner, _) => BOLD,
        _ => Style::new(),
    }
}

/// One entry as it is shown.
pub struct Line<'a> {
    pub entry: &'a Entry,
    /// The time since the line before.
    pub after: String,
    pub object: String,
    pub by: String,
    pub what: String,
}

/// With `all`, also Events and the writes that changed nothing that the rules read.
pub fn lines(timeline: &Timeline, all: bool) -> Vec<Line<'_>> {
    // Where no Workload's state is visible, Events are the only word on what happened to it.
    let sees_states = timeline
        .entries
        .iter()
        .any(|entry| entry.role == LaneRole::Workload && entry.state.is_some_and(|state| state != LaneState::Unknown));
    let least = match () {
        () if all => Weight::Routine,
        () if sees_states => Weight::Change,
        () => Weight::Event,
    };
    let (labels, mut previous) = (labels(&timeline.entries), None);
    // A create that was answered after the next write changed nothing, but it says who submitted the job.
    let is_submission = |entry: &Entry| entry.role == LaneRole::Owner && entry.is_creation();
    let shown = timeline.entries.iter().filter(|entry| entry.weight >= least || is_submission(entry));
    let lines = shown.map(|entry| {
        let after = previous.replace(entry.time).map(|previous| format!("+{}", spoken(entry.time.since(previous))));
        let named = entry.role == LaneRole::Workload && entry.is_creation();
        let what = if named { format!("created as {}", plain(&entry.name)) } else { plain(&entry.what).into_owned() };
        Line { entry, after: after.unwrap_or_default(), object: labels[&entry.lane].clone(), by: actor(entry), what }
    });
    lines.collect()
}

/// `Job data/etl`, or `ClusterQueue gpu`.
pub fn subject(Timeline { namespace, owner, .. }: &Timeline) -> String {
    format!("{} {namespace}{}{}", owner.kind, if namespace.is_empty() { "" } else { "/" }, owner.name)
}

pub fn write(out: &mut impl Write, timeline: &Timeline, all: bool) -> io::Result<()> {
    if let Some(answer) = &timeline.answer {
        write_sentences(out, answer)?;
        writeln!(out)?;
    }
    writeln!(out, "{BOLD}{}{BOLD:#} in cluster {}\n", plain(&subject(timeline)), plain(&timeline.cluster))?;
    let mut findings: Vec<_> = timeline.findings.iter().collect();
    findings.sort_by_key(|finding| finding.since);
    if timeline.entries.is_empty() {
        return findings.iter().try_for_each(|finding| write_finding(out, finding, false));
    }
    for finding in &findings {
        headline(out, finding)?;
    }
    if !findings.is_empty() {
        writeln!(out)?;
    }

    let shown = lines(timeline, all);
    let object_width = shown.iter().map(|line| line.object.chars().count()).max().unwrap_or(0).max("OBJECT".len());
    let actor_width = shown.iter().map(|line| line.by.chars().count()).max().unwrap_or(0).max("BY".len());
    writeln!(
        out,
        "{DIM}{:<12}  {:>8}  {:<object_width$}  {:<actor_width$}  WHAT{DIM:#}",
        "TIME (UTC)", "AFTER", "OBJECT", "BY"
    )?;
    let mut last_day = None;
    for Line { entry, after, object, by, what } in &shown {
        let (style, time, day) = (style(entry), time_of_day(entry.time), entry.time.day());
        if last_day.replace(day) != Some(day) {
            writeln!(out, "{DIM}{day}{DIM:#}")?;
        }
        writeln!(
            out,
            "{time}  {DIM}{after:>8}{DIM:#}  {style}{object:<object_width$}{style:#}  {by:<actor_width$}  {style}{what}{style:#}"
        )?;
    }

    if let Some((last, until)) = shown.last().zip(timeline.until) {
        let without_pods = |finding: &&Finding| finding.cause == Cause::NoPods && finding.state == State::Firing;
        let still = if findings.iter().any(without_pods) { ": no pod came back" } else { "" };
        let after = format!("+{}", spoken(until.since(last.entry.time)));
        writeln!(out, "{}  {DIM}{after:>8}{DIM:#}  {BOLD}nothing more{still}{BOLD:#}", time_of_day(until))?;
    }
    match timeline.entries.len() - shown.len() {
        0 => Ok(()),
        hidden => writeln!(out, "\n{DIM}--all shows {hidden} more: Events and routine writes.{DIM:#}"),
    }
}
