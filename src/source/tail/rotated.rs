//! The names that the API server and logrotate give to a log's older files, and their order.

use std::{
    cmp::Reverse,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rotated {
    age: Age,
    compressed: bool,
    pub path: PathBuf,
    /// Tells two listings apart when logrotate has shifted the same names onto other files.
    created: Option<SystemTime>,
}

/// Sorts the newest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    /// `audit.log.1`
    Numbered(u32),
    /// `audit-2026-01-31T08-00-00.000.log`, `audit.log-20260131`
    Dated(Reverse<String>),
}

/// The rotated files beside `live`, newest first. Of one that is being compressed, only the plain copy is whole.
pub fn list(live: &Path) -> io::Result<Vec<Rotated>> {
    let live_name = live.file_name().unwrap_or_default().to_string_lossy();
    let entries = match fs::read_dir(super::folder_of(live)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(vec![]),
        entries => entries?,
    };
    let mut found = vec![];
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let plain = name.strip_suffix(".gz").or(name.strip_suffix(".zst"));
        if let Some(age) = age(&live_name, plain.unwrap_or(&name)) {
            let created = entry.metadata().and_then(|metadata| metadata.created()).ok();
            found.push(Rotated { age, compressed: plain.is_some(), path: entry.path(), created });
        }
    }
    found.sort();
    found.dedup_by(|later, earlier| later.age == earlier.age);
    Ok(found)
}

fn age(live: &str, name: &str) -> Option<Age> {
    let (stem, extension) = live.rfind('.').map_or((live, ""), |dot| live.split_at(dot));
    let after_name = name.strip_prefix(live).and_then(|rest| rest.strip_prefix(['.', '-', '_']));
    let tag = after_name.or_else(|| name.strip_prefix(stem)?.strip_prefix('-')?.strip_suffix(extension))?;
    let digits: String = tag.chars().filter(char::is_ascii_digit).collect();
    if digits.len() >= 8 && tag.chars().all(|c| c.is_ascii_digit() || "-._TZ".contains(c)) {
        return Some(Age::Dated(Reverse(digits)));
    }
    // `audit-2.log` is more likely another server's live file.
    after_name?.parse().ok().map(Age::Numbered)
}
