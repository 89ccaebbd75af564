//! One owner's incident as Markdown, for a post-mortem or a bug report.

use std::io::{self, Write};

use super::{
    explain::{lines, subject},
    text::{date_and_time, plain},
};
use crate::model::{Finding, Time, Timeline};

/// Text that renders as it is, and neither links, mentions anyone nor ends a table's cell.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '~' | '&' | '$' => format!("\\{c}"),
        '@' => "@\u{2060}".into(),
        _ => c.into(),
    };
    plain(text).chars().map(escape).collect()
}

fn write_finding(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    writeln!(out, "## Finding: {}/{}\n\n{}\n", finding.kind, finding.cause, escaped(&finding.summary))?;
    let end = finding.resolved_at.zip(finding.outcome).map(|(at, outcome)| format!("{}, {outcome}", date_and_time(at)));
    let bug = finding.known_issue.as_ref().map(|issue| format!("{} ({})", issue.title, issue.url));
    for (name, value) in [
        ("State", format!("{}, {}, {}", finding.state, finding.severity, finding.confidence)),
        ("Began", date_and_time(finding.since).to_string()),
        ("Ended", end.unwrap_or_default()),
        ("Reason", finding.reason.as_ref().map(|reason| reason.text.clone()).unwrap_or_default()),
        ("Actor", finding.actor.as_deref().unwrap_or_default().to_owned()),
        ("Wasted", finding.waste_in_words()),
        ("Blocked", finding.blocked_in_words(usize::MAX)),
        ("Known bug", bug.unwrap_or_default()),
    ] {
        if !value.is_empty() {
            writeln!(out, "- {name}: {}", escaped(&value))?;
        }
    }
    if finding.needs_attention() && !finding.remedy.is_empty() {
        // Unlike a fence, indentation cannot be ended from inside.
        writeln!(out, "\nRemedy:\n")?;
        finding.remedy.lines().try_for_each(|line| writeln!(out, "    {}", plain(line)))?;
    }
    writeln!(out)
}

/// With `all`, also Events and the writes that changed nothing that the rules read.
pub fn write(out: &mut impl Write, timeline: &Timeline, all: bool) -> io::Result<()> {
    writeln!(out, "# {}\n", escaped(&format!("{} in cluster {}", subject(timeline), timeline.cluster)))?;
    if let Some(answer) = &timeline.answer {
        writeln!(out, "As of {}: {}\n", date_and_time(answer.at), escaped(&answer.sentences.join(" ")))?;
    }
    let mut findings: Vec<_> = timeline.findings.iter().collect();
    findings.sort_by_key(|finding| finding.since);
    findings.iter().try_for_each(|finding| write_finding(out, finding))?;
    writeln!(out, "## Timeline\n\n| Time (UTC) | After | Object | By | What |\n|---|--:|---|---|---|")?;
    let mut row = |time: Time, cells: [&str; 4]| {
        writeln!(out, "| {} | {} |", time.utc().format("%Y-%m-%d %H:%M:%S%.3f"), cells.map(escaped).join(" | "))
    };
    for line in lines(timeline, all) {
        row(line.entry.time, [&line.after, &line.object, &line.by, &line.what])?;
    }
    // A ClusterQueue and Kueue itself have no entries.
    for evidence in findings.iter().filter(|_| timeline.entries.is_empty()).flat_map(|finding| &finding.evidence) {
        row(evidence.time, ["", &evidence.object, evidence.actor.as_deref().unwrap_or_default(), &evidence.what])?;
    }
    writeln!(out)
}
