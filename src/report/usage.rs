//! Quota time as tables or CSV.

use std::io::{self, Write};

use super::{
    table::{self, cell, hours_cell, title},
    text::plain,
};
use crate::model::{DAY, Usage, UsageRow, UsageSeconds, in_hours};

/// Each field of a row in hours. It is `None` where nothing of what the row held could be seen.
fn hours(row: &UsageRow) -> [(&'static str, Option<f64>); 13] {
    row.seconds.known().map(|(name, seconds)| (name, seconds.map(|seconds| in_hours(&row.resource, seconds).0)))
}

fn group<'a>(usage: &'a Usage, row: &'a UsageRow) -> impl Iterator<Item = String> {
    usage.by.iter().map(|name| cell(row.group.get(name.as_str()).and_then(Option::as_ref)))
}

/// A table for each resource. A column that has nothing but zeros is left out.
pub fn write_tables(out: &mut impl Write, usage: &Usage) -> io::Result<()> {
    let end = |word: &str, day: Option<chrono::NaiveDate>| cell(day.map(|day| format!(" {word} {day}")));
    let period = end("from", usage.since.map(|it| it.day())) + &end("to", usage.until.map(|it| (it - DAY).day()));
    if usage.is_unmeasured() {
        return writeln!(out, "Usage cannot be measured: this input does not show all quota that is held.");
    }
    if usage.totals.is_empty() {
        return writeln!(out, "No use of quota was seen{period}.");
    }
    writeln!(out, "Quota time{period} (UTC)")?;
    for total in &usage.totals {
        writeln!(out, "\n{} ({})", plain(&total.resource), in_hours(&total.resource, 0.0).1)?;
        let rows: Vec<_> = usage.rows.iter().filter(|row| row.resource == total.resource).collect();
        let is_shown =
            hours(total).map(|(name, hours)| matches!(name, "held" | "running") || hours.is_some_and(|it| it > 0.0));
        let shown =
            |row: &UsageRow| hours(row).into_iter().zip(is_shown).filter(|(_, is_shown)| *is_shown).map(|(it, _)| it);
        let has_cost = rows.iter().any(|row| row.cost.is_some());
        let numbers = |row: &UsageRow| {
            let cost = has_cost.then(|| row.cost.map_or("unknown".into(), |cost| format!("{cost:.2}")));
            shown(row).map(|(_, hours)| hours.map_or("unknown".into(), hours_cell)).chain(cost)
        };
        let cost = has_cost.then(|| format!("COST{}", cell(usage.currency.as_ref().map(|name| format!(" ({name})")))));
        let names = usage.by.iter().map(|name| name.as_str()).chain(shown(total).map(|(name, _)| name));
        let mut lines = vec![names.map(title).chain(cost).collect()];
        lines.extend(rows.iter().map(|row| group(usage, row).chain(numbers(row)).collect()));
        if rows.len() > 1 {
            let label = (0..usage.by.len()).map(|column| if column == 0 { "TOTAL" } else { " " }.to_owned());
            lines.push(label.chain(numbers(total)).collect());
        }
        table::write_columns(out, lines, usage.by.len()..)?;
    }
    if usage.rows.iter().any(|row| row.group.values().any(Option::is_none)) {
        writeln!(out, "\nA dash is unknown or does not apply: idle quota is nobody's, and a wait has no flavor.")?;
    }
    Ok(())
}

/// Times are in the hours that the column `unit` names.
pub fn write_csv(out: &mut impl Write, usage: &Usage) -> io::Result<()> {
    let states = UsageSeconds::default().fields().map(|(name, _)| name);
    let names = usage.by.iter().map(|name| name.as_str()).chain(["resource", "unit"]).chain(states);
    let header = names.chain(["cost", "currency"]).map(str::to_owned).collect();
    let lines = usage.rows.iter().map(|row| {
        let resource = [row.resource.to_string(), in_hours(&row.resource, 0.0).1.to_owned()];
        let hours = hours(row).map(|(_, hours)| cell(hours.map(|hours| format!("{hours:.6}"))));
        group(usage, row).chain(resource).chain(hours).chain([cell(row.cost), cell(usage.currency.as_ref())]).collect()
    });
    table::write_csv(out, std::iter::once(header).chain(lines))
}
