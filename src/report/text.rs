//! The report as text for a terminal.

use std::io::{self, Write};

use crate::model::Report;

/// Writes with ANSI styles; `anstream` strips them where they do not belong.
pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{} findings", report.findings.len())
}
