//! Makes a large audit log from copies of a recording, side by side in time.
//!
//! Each copy has its own namespaces, queues, UIDs and audit IDs, so it gives the recording's findings once more.

use std::{collections::HashSet, fs, io::Write, ops::Range, path::PathBuf};

use anyhow::{Context, Result};
use chrono::{NaiveDateTime, TimeDelta};
use memchr::memmem;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Shape {
    pub copies: usize,
    /// How many of the recording's own reads and lease renewals follow each line.
    pub noise: usize,
    /// How many sets of copies follow one another in time.
    pub rounds: usize,
}

pub const DENSE: Shape = Shape { copies: 45, noise: 0, rounds: 1 };
pub const TYPICAL: Shape = Shape { copies: 14, noise: 9, rounds: 1 };

/// A little more than the recording lasts.
const ROUND: TimeDelta = TimeDelta::minutes(10);
const MINUTE: &str = "%Y-%m-%dT%H:%M";

pub fn recording(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures/recordings/kueue-0.19-main", file].iter().collect()
}

/// A place in a line where the copies differ.
enum Hole {
    /// After the name of a case, which is also its namespace and queue.
    Suffix(usize),
    /// Eight of a UUID's last twelve digits.
    Digits(usize),
}

fn holes(line: &[u8], cases: &HashSet<&[u8]>) -> Vec<Hole> {
    let is_uuid = |text: &[u8]| {
        let fits = |(n, byte): (usize, &u8)| {
            if matches!(n, 8 | 13 | 18 | 23) { *byte == b'-' } else { byte.is_ascii_hexdigit() }
        };
        text.iter().enumerate().all(fits)
    };
    let mut holes = vec![];
    for at in 1..line.len() {
        if line.get(at..at + 36).is_some_and(is_uuid) {
            holes.push(Hole::Digits(at + 24));
        } else if b"\"/ ".contains(&line[at - 1]) {
            let length = line[at..].iter().take_while(|byte| !b"\"/?\\ ".contains(byte)).count();
            holes.extend(cases.contains(&line[at..at + length]).then_some(Hole::Suffix(at + length)));
        }
    }
    holes
}

/// Where a record has the string of this key.
pub fn value_of(line: &[u8], key: &str) -> Option<Range<usize>> {
    let opening = format!("\"{key}\":\"");
    let start = memmem::find(line, opening.as_bytes())? + opening.len();
    Some(start..start + memchr::memchr(b'"', &line[start..])?)
}

fn times(line: &[u8]) -> Option<Range<usize>> {
    Some(value_of(line, "requestReceivedTimestamp")?.start..value_of(line, "stageTimestamp")?.end)
}

/// The line with every time in it moved on by some rounds.
fn shifted(line: &[u8], rounds: usize) -> Vec<u8> {
    let mut line = line.to_vec();
    for at in memmem::find_iter(&line, b"\"20").map(|quote| quote + 1).collect::<Vec<_>>() {
        let text = line.get(at..at + 16).and_then(|text| str::from_utf8(text).ok());
        if let Some(time) = text.and_then(|text| NaiveDateTime::parse_from_str(text, MINUTE).ok()) {
            line[at..at + 16].copy_from_slice((time + ROUND * rounds as i32).format(MINUTE).to_string().as_bytes());
        }
    }
    line
}

/// Gives each line, without its end.
pub fn generate(shape: Shape, mut emit: impl FnMut(&[u8]) -> std::io::Result<()>) -> Result<()> {
    let log = zstd::decode_all(fs::File::open(recording("audit.jsonl.zst"))?)?;
    let expected: Value = serde_json::from_slice(&fs::read(recording("expected.json"))?)?;
    let cases = expected["cases"].as_object().context("no cases")?.keys().map(String::as_bytes).collect();
    let lines: Vec<_> = log
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(|line| (line, holes(line, &cases)))
        .collect();

    let is_noise = |line: &[u8], holes: &[Hole]| {
        let is = |key, values: &[&str]| {
            value_of(line, key).is_some_and(|at| values.iter().any(|value| value.as_bytes() == &line[at.clone()]))
        };
        (is("verb", &["get", "list"]) || is("resource", &["leases"]))
            && holes.iter().all(|hole| matches!(hole, Hole::Digits(_)))
    };
    let noise = lines.iter().filter(|(line, holes)| is_noise(line, holes));
    let noise: Vec<_> = noise.filter_map(|(line, _)| Some((*line, value_of(line, "auditID")?, times(line)?))).collect();
    let (mut noise, mut out) = (noise.iter().cycle().enumerate(), vec![]);

    for (round, (line, holes)) in (0..shape.rounds).flat_map(|round| lines.iter().map(move |line| (round, line))) {
        let line = &shifted(line, round);
        let now = &line[times(line).context("a record without times")?];
        for copy in round * shape.copies..(round + 1) * shape.copies {
            out.clear();
            let mut done = 0;
            for hole in holes {
                let (Hole::Suffix(at) | Hole::Digits(at)) = *hole;
                out.extend_from_slice(&line[done..at]);
                done = match hole {
                    Hole::Suffix(_) => write!(out, "-{copy}").map(|()| at)?,
                    Hole::Digits(_) => write!(out, "{copy:08x}").map(|()| at + 8)?,
                };
            }
            out.extend_from_slice(&line[done..]);
            emit(&out)?;
            for (serial, (filler, id, times)) in noise.by_ref().take(shape.noise) {
                out.clear();
                out.extend_from_slice(&filler[..id.start]);
                write!(out, "00000000-0000-4000-8000-{serial:012x}")?;
                [&filler[id.end..times.start], now, &filler[times.end..]]
                    .iter()
                    .for_each(|part| out.extend_from_slice(part));
                emit(&out)?;
            }
        }
    }
    Ok(())
}
