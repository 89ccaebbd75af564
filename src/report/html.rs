//! The report as one HTML file: the daemon's page with its data inside.

use std::io::Write;

use crate::{
    model::{Report, Timeline, WasteRow},
    web::{Document, Saved},
};

pub fn write(out: &mut impl Write, report: &Report, timelines: &[Timeline], waste: &[WasteRow]) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", Document::new(Some(Saved { report, timelines, waste }))?)?)
}
