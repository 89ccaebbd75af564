//! The report as JUnit XML: a test case for each finding and each blind spot.

use std::io::{self, Write};

use askama::Template;

use super::{gate::Gate, text::plain};
use crate::model::{Finding, Report};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite {
    cases: Vec<Case>,
    failures: usize,
    skipped: usize,
}

/// What does not fail the gate is shown as skipped, since it has not passed either.
struct Case {
    class: String,
    name: String,
    fails: bool,
    message: String,
    detail: String,
}

/// XML cannot hold control characters or these two, not even escaped.
fn xml_text(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn write(out: &mut impl Write, report: &Report, gate: Gate) -> io::Result<()> {
    let finding = |finding: &Finding| {
        let place = finding.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        Case {
            class: xml_text(&format!("{}.{}.{}", finding.cluster, finding.kind, finding.cause)),
            name: xml_text(&format!("{} {place}{}", finding.owner.kind, finding.owner.name)),
            fails: gate.fails_on(finding),
            message: xml_text(&format!("{}, {}: {}", finding.severity, finding.state, finding.summary)),
            detail: xml_text(&finding.remedy),
        }
    };
    let spots = report.blind_spots.iter().map(|spot| Case {
        class: xml_text(&format!("{}.blind-spot", spot.cluster)),
        name: xml_text(&spot.why),
        fails: gate.fails_on_spot(spot),
        message: xml_text(&spot.why),
        detail: xml_text(&spot.fix),
    });
    let cases: Vec<_> = report.findings.iter().map(finding).chain(spots).collect();
    let failures = cases.iter().filter(|case| case.fails).count();
    writeln!(out, "{}", Suite { failures, skipped: cases.len() - failures, cases })
}
