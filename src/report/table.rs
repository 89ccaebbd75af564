//! Tables for a terminal, and CSV that is safe to open in a spreadsheet.

use std::{
    io::{self, Write},
    ops::RangeFrom,
};

use super::text::plain;

/// Writes lines of equal length in columns. An empty cell is a dash, and the `numeric` columns are aligned to the right.
pub fn write_columns(out: &mut impl Write, mut lines: Vec<Vec<String>>, numeric: RangeFrom<usize>) -> io::Result<()> {
    for cell in lines.iter_mut().flatten() {
        *cell = if cell.is_empty() { "-".into() } else { plain(cell).into_owned() };
    }
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..lines.first().map_or(0, Vec::len)).map(width).collect();
    for line in &lines {
        let cells = line.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
            if numeric.contains(&column) { format!("{text:>width$}") } else { format!("{text:<width$}") }
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

pub fn write_csv(out: &mut impl Write, lines: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    // Going through memory keeps a closed pipe an `io::Error` of its own kind.
    let mut csv = csv::Writer::from_writer(Vec::new());
    for line in lines {
        csv.write_record(line.iter().map(|cell| inert(cell)))?;
    }
    out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

/// Puts an apostrophe wherever a spreadsheet could see a formula start, even one that splits cells at semicolons.
fn inert(text: &str) -> String {
    let text = plain(text);
    if text.parse::<i64>().is_ok() {
        return text.into_owned();
    }
    let parts = text.split(';').map(|part| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if formula { "'" } else { "" })
    });
    parts.collect::<Vec<_>>().join(";")
}

/// A cell that is empty if the value is unknown.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn hours_cell(hours: f64) -> String {
    if hours > 0.0 && hours < 0.005 { "<0.01".into() } else { format!("{hours:.2}") }
}

/// A column's title, from its name in JSON: `noPod` becomes `NO-POD`.
pub fn title(name: &str) -> String {
    name.chars().flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain([c.to_ascii_uppercase()])).collect()
}
