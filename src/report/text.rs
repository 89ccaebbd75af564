//! The report as text for a terminal: each finding as a sentence, then its evidence, then what to do.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};

use super::incidents::incidents;
use crate::model::{
    BlindSpot, Confidence, Finding, FindingKind, Outcome, Quantities, Report, Severity, State, Sym, Time, spoken,
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
const COMMAND: Style = AnsiColor::Cyan.on_default();

const PENDING_NAMED: usize = 20;

/// Text from a cluster, with nothing left in it that a terminal would act on or that could reorder a line.
pub fn plain(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn date_and_time(time: Time) -> impl std::fmt::Display {
    time.utc().format("%Y-%m-%d %H:%M:%S UTC")
}

pub fn time_of_day(time: Time) -> impl std::fmt::Display {
    time.utc().format("%H:%M:%S%.3f")
}

fn amounts(quantities: &Quantities) -> String {
    let amount = |(resource, value): (&Sym, &f64)| {
        let in_bytes = resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages");
        let value = if in_bytes { bytesize::ByteSize::b(*value as u64).to_string() } else { value.to_string() };
        format!("{} {value}", plain(resource))
    };
    quantities.iter().map(amount).collect::<Vec<_>>().join(", ")
}

fn label(finding: &Finding) -> (Style, &'static str) {
    match (finding.state, finding.confidence, finding.severity) {
        (State::Resolved, ..) if finding.outcome.is_some_and(Outcome::is_failure) => (YELLOW, "failed"),
        (State::Resolved, ..) => (GREEN, "resolved"),
        (State::Pending, ..) => (DIM, "pending"),
        (_, Confidence::Suspected, _) => (YELLOW, "suspected"),
        (.., Severity::Critical) => (RED, "critical"),
        (.., Severity::Warning) => (YELLOW, "warning"),
        (.., Severity::Info) => (BOLD, "info"),
    }
}

/// One line: severity, kind and cause, and the summary.
pub fn headline(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    headline_with(out, finding, &finding.summary)
}

fn headline_with(out: &mut impl Write, finding: &Finding, summary: &str) -> io::Result<()> {
    let (style, label) = label(finding);
    writeln!(out, "{style}{label}[{}/{}]{style:#}: {BOLD}{}{BOLD:#}", finding.kind, finding.cause, plain(summary))
}

pub fn write_finding(out: &mut impl Write, finding: &Finding, several_clusters: bool) -> io::Result<()> {
    headline(out, finding)?;
    let mut field = |name: &str, value: &str| match value {
        "" => Ok(()),
        _ => writeln!(out, "  {DIM}{name:<9}{DIM:#} {}", plain(value)),
    };
    field("cluster", if several_clusters { &finding.cluster } else { "" })?;
    let end = match (finding.resolved_at, finding.outcome) {
        (Some(at), Some(outcome)) => format!(", {outcome} after {}", spoken(at.since(finding.since))),
        _ => String::new(),
    };
    field("since", &format!("{}{end}", date_and_time(finding.since)))?;
    field("reason", finding.reason.as_ref().map_or("", |reason| &reason.text))?;
    field("submitter", finding.submitter.as_deref().unwrap_or_default())?;
    field("preemptor", &finding.preemptors.join(", "))?;
    field("flavor", &finding.flavors_in_words())?;
    field("holds", &if finding.kind == FindingKind::Churn { String::new() } else { amounts(&finding.held) })?;
    field("wasted", &finding.waste_in_words())?;
    field("blocks", &finding.blocked_in_words(usize::MAX))?;
    if let Some(issue) = &finding.known_issue {
        let fix = issue.fixed_in.as_ref().map(|version| format!(" (fixed in {version})")).unwrap_or_default();
        field("known bug", &format!("{}{fix}", issue.title))?;
        field("", &issue.url)?;
    }
    let related =
        if finding.related.is_empty() { String::new() } else { format!(", related to {}", finding.related.join(", ")) };
    field("id", &format!("{}{related}", finding.id))?;

    writeln!(out, "  {DIM}evidence{DIM:#}")?;
    for evidence in &finding.evidence {
        let actor = evidence.actor.as_ref().map(|actor| format!("  by {}", plain(actor))).unwrap_or_default();
        let (time, object, what) = (time_of_day(evidence.time), plain(&evidence.object), plain(&evidence.what));
        writeln!(out, "    {DIM}{time}{DIM:#}  {object} {what}{DIM}{actor}{DIM:#}")?;
    }
    if finding.state == State::Firing || finding.outcome.is_some_and(Outcome::is_failure) {
        write_remedy(out, finding)?;
    }
    writeln!(out)
}

pub fn write_remedy(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    writeln!(out, "  {DIM}remedy{DIM:#}")?;
    for line in finding.remedy.lines() {
        let style = if line.starts_with('#') && !line.starts_with(crate::model::ACTION_PREFIX) {
            Style::new()
        } else {
            COMMAND
        };
        writeln!(out, "    {style}{}{style:#}", plain(line))?;
    }
    Ok(())
}

/// One sentence for the whole sweep, and a line for each of its findings. The worst comes first.
fn write_sweep(out: &mut impl Write, sweep: &[&Finding]) -> io::Result<()> {
    let onsets = || sweep.iter().map(|finding| finding.since);
    let span = onsets().max().unwrap_or_default().since(onsets().min().unwrap_or_default());
    let actor = sweep[0].actor.as_deref().unwrap_or_default();
    let summary = format!("One incident: {actor} did this to {} owners within {}.", sweep.len(), spoken(span));
    headline_with(out, sweep[0], &summary)?;
    for finding in sweep {
        let ((style, label), owner) = (label(finding), &finding.owner);
        let name = format!("{} {}/{}", owner.kind, finding.namespace.as_deref().unwrap_or_default(), owner.name);
        writeln!(out, "  {style}{label:<9}{style:#} {}  {DIM}{}{DIM:#}", plain(&name), finding.id)?;
    }
    writeln!(out, "  The first of them follows in full. `--format json` has the evidence and the remedy for each.\n")
}

/// Tells of the blind spots on standard error, so that a table or CSV stays as it is.
pub fn warn_of(blind_spots: &[BlindSpot]) {
    for BlindSpot { cluster, why, .. } in blind_spots {
        let is_named = !matches!(cluster.as_str(), "" | "default");
        let cluster = if is_named { format!("[{}]", plain(cluster)) } else { String::new() };
        anstream::eprintln!("blind spot{cluster}: {}", plain(why));
    }
}

/// Writes with ANSI styles; `anstream` strips them where they do not belong.
pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut clusters =
        report.findings.iter().map(|found| &found.cluster).chain(report.blind_spots.iter().map(|spot| &spot.cluster));
    let several_clusters = clusters.next().is_some_and(|first| clusters.any(|other| other != first));
    let count = |state: State| report.findings.iter().filter(|finding| finding.state == state).count();
    if report.redacted {
        writeln!(out, "This report is redacted. Names are pseudonyms, so its commands cannot be run.\n")?;
    }
    for incident in incidents(&report.findings) {
        if let [_, _, ..] = incident[..] {
            write_sweep(out, &incident)?;
        }
        write_finding(out, incident[0], several_clusters)?;
    }

    let mut pending = report.findings.iter().filter(|finding| finding.state == State::Pending).peekable();
    if pending.peek().is_some() {
        pending.by_ref().take(PENDING_NAMED).try_for_each(|finding| headline(out, finding))?;
        if pending.peek().is_some() {
            writeln!(out, "{DIM}`--format json` has the other {} that are pending.{DIM:#}", pending.count())?;
        }
        writeln!(out)?;
    }
    for spot in &report.blind_spots {
        let cluster = if several_clusters { format!("[{}]", plain(&spot.cluster)) } else { String::new() };
        writeln!(out, "{YELLOW}blind spot{cluster}{YELLOW:#}: {}", plain(&spot.why))?;
        if !spot.causes.is_empty() {
            let causes: Vec<_> = spot.causes.iter().map(|cause| cause.as_str()).collect();
            writeln!(out, "  {DIM}may miss {DIM:#} {}", causes.join(", "))?;
        }
        writeln!(out, "  {DIM}fix      {DIM:#} {}\n", plain(&spot.fix))?;
    }

    let input = &report.input;
    // What `--live` lists comes in no record.
    write!(out, "Read {} records", input.records.max(input.used))?;
    if let (Some(from), Some(to)) = (input.from, input.to) {
        write!(out, " from {} to {}", date_and_time(from), date_and_time(to))?;
    }
    writeln!(out, ": {} used, {} duplicates, {} unreadable.", input.used, input.duplicates, input.unreadable)?;
    for snapshot in &input.snapshots {
        let (path, time) = (plain(&snapshot.path), date_and_time(snapshot.time));
        writeln!(out, "The snapshot {path} is taken to be of {time} ({}).", snapshot.time_from)?;
    }
    let (firing, resolved, pending) = (count(State::Firing), count(State::Resolved), count(State::Pending));
    let pending = if pending > 0 { format!(" {pending} more would fire if nothing changed.") } else { String::new() };
    match (firing + resolved, report.blind_spots.len()) {
        (0, 0) => writeln!(out, "{GREEN}No findings.{GREEN:#}{pending}"),
        (0, _) => writeln!(
            out,
            "{YELLOW}No findings, but this input cannot show everything: see the blind spots above.{YELLOW:#}{pending}"
        ),
        _ => writeln!(out, "{BOLD}{firing} firing, {resolved} resolved.{BOLD:#}{pending}"),
    }
}
