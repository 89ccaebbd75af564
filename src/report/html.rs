//! The report as one HTML file.

use std::io::Write;

use crate::model::{Report, Timeline, WasteRow};

pub fn write(
    _out: &mut impl Write,
    _report: &Report,
    _timelines: &[Timeline],
    _waste: &[WasteRow],
) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
