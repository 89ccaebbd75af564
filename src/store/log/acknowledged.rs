//! The file that says how much of each log segment was acknowledged.
//!
//! A log that was cut or deleted looks like one that was never written, so only a record outside it can show the loss.
//! The file is written after the log is synced, and is not synced with it. A power cut can therefore leave it behind
//! the log, which does no harm, but never ahead.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use super::frame::{self, LogFrame, Parsed};
use crate::stored;

/// Checkpoints leave only one or two segments. This many still fit in one sector, which a disk writes whole.
const SEGMENTS_KEPT: usize = 16;

/// Bytes by segment.
pub type Lengths = BTreeMap<u64, u64>;

pub struct Acknowledged {
    file: File,
    lengths: Lengths,
}

impl Acknowledged {
    /// `None` if the file is missing or damaged.
    pub fn read(path: &Path) -> io::Result<Option<Lengths>> {
        let bytes = if path.try_exists()? { fs::read(path)? } else { vec![] };
        let Parsed::Frame { payload, .. } = frame::parse(&bytes) else { return Ok(None) };
        Ok(stored::decode(payload).ok())
    }

    pub fn open(path: &Path, lengths: Lengths) -> io::Result<Self> {
        Ok(Self { file: File::options().create(true).write(true).truncate(false).open(path)?, lengths })
    }

    pub fn set(&mut self, segment: u64, length: u64) -> io::Result<()> {
        let mut lengths = self.lengths.clone();
        lengths.insert(segment, length);
        while lengths.len() > SEGMENTS_KEPT {
            lengths.pop_first();
        }
        self.file.write_all_at(&LogFrame::new(&lengths).0, 0)?;
        self.lengths = lengths;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
