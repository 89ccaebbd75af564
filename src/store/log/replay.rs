//! Reads the log, steps over what is damaged, and tells a loss from a write that a crash cut short.

use std::{fs, path::Path};

use super::{
    acknowledged::Lengths,
    frame::{self, Parsed},
    segment_path, segments,
};
use crate::store::{Incident, LogEntry, Result};

/// Takes each entry in order, and a `LogEntry::Lost` in place of those that are gone.
pub type Apply<'a> = &'a mut dyn FnMut(LogEntry, &mut Incident) -> Result<()>;

/// Where the next entry is to be written.
pub struct End {
    pub segment: u64,
    pub length: u64,
}

/// Reads the segments from `first` on, or all that there are if that is not known.
pub fn replay(
    folder: &Path,
    first: Option<u64>,
    acknowledged: Option<&Lengths>,
    decode: fn(&[u8]) -> anyhow::Result<LogEntry>,
    incident: &mut Incident,
    apply: Apply,
) -> Result<End> {
    let present = segments(folder)?;
    let latest = acknowledged.and_then(|lengths| lengths.keys().next_back().copied());
    let first = first.or(present.first().copied()).or(latest).unwrap_or(0);
    let mut reader = Reader { decode, incident, apply, lost: false };
    let (mut next, mut length) = (first, 0);
    for &segment in present.iter().filter(|segment| **segment >= first) {
        let path = segment_path(folder, segment);
        if segment > next {
            // A crash can come between the making of a segment and the noting of it, but only for one.
            if latest.is_some_and(|latest| segment > latest + 1) {
                tracing::warn!("ignored {}, which is no part of the log", path.display());
                continue;
            }
            reader.lose(format!("Log segment {next} is missing."))?;
        }
        let expected = acknowledged.and_then(|lengths| lengths.get(&segment).copied());
        length = reader.read_segment(&path, expected)?;
        next = segment + 1;
    }
    let last = latest.unwrap_or(first).max(first);
    if next <= last {
        reader.lose(format!("Log segment {next} is missing."))?;
        next = last + 1;
    }
    // A damaged segment is left as it is, so that a start that ends before its first checkpoint finds the loss again.
    Ok(if reader.lost { End { segment: next, length: 0 } } else { End { segment: next - 1, length } })
}

struct Reader<'a, 'b> {
    decode: fn(&[u8]) -> anyhow::Result<LogEntry>,
    incident: &'a mut Incident,
    apply: Apply<'b>,
    lost: bool,
}

impl Reader<'_, '_> {
    fn lose(&mut self, what: String) -> Result<()> {
        self.lost = true;
        self.incident.note(format!("{what} Records that were acknowledged may be lost, which counts as a gap."))?;
        (self.apply)(LogEntry::Lost, self.incident)
    }

    fn lose_bytes(&mut self, path: &Path, from: usize, to: u64) -> Result<()> {
        self.incident.keep_copy(path)?;
        let name = path.file_name().unwrap_or_default().display();
        self.lose(format!("Bytes {from} to {to} of log/{name} are damaged or missing."))
    }

    /// Gives the end of the last sound frame. `acknowledged` is how far the segment must reach, if that is known.
    fn read_segment(&mut self, path: &Path, acknowledged: Option<u64>) -> Result<u64> {
        let (bytes, mut end) = (fs::read(path)?, 0);
        for (range, payload) in frame::scan(&bytes) {
            if range.start > end {
                self.lose_bytes(path, end, range.start as u64)?;
            }
            match (self.decode)(payload) {
                Ok(entry) => (self.apply)(entry, self.incident)?,
                Err(_) => self.lose_bytes(path, range.start, range.end as u64)?,
            }
            end = range.end;
        }
        let expected = acknowledged.unwrap_or(if is_unfinished_write(&bytes[end..]) { 0 } else { bytes.len() as u64 });
        if (end as u64) < expected {
            self.lose_bytes(path, end, expected)?;
        }
        Ok(end as u64)
    }
}

/// A crash leaves the beginning of a frame, and a power cut may leave zeros after that.
fn is_unfinished_write(rest: &[u8]) -> bool {
    let written = rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    matches!(frame::parse(&rest[..written]), Parsed::CutShort)
}
