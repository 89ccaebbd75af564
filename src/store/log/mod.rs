//! The log of what came in since the last checkpoint: numbered files, called segments, of checksummed frames.
//!
//! A frame that is written but not synced outlives the process, which is all that a batch of heartbeats needs.

mod acknowledged;
mod frame;
mod replay;
#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use acknowledged::Acknowledged;
pub(super) use acknowledged::Lengths;
pub use frame::LogFrame;
pub(super) use replay::replay;
use replay::{Apply, End};

use super::{Folder, Incident, Result, folder::sync_folder};
use crate::stored;

/// A segment's name is its number, in this many digits.
const NAME_LENGTH: usize = 12;

pub struct Log {
    folder: PathBuf,
    acknowledged: Acknowledged,
    segment: u64,
    file: File,
    /// The end of the last whole frame.
    length: u64,
    /// A failed write may have left bytes past `length`.
    has_excess: bool,
}

impl Log {
    pub(super) fn create(folder: &Folder, segment: u64) -> io::Result<Self> {
        Self::append_at(folder, End { segment, length: 0 }, Lengths::new())
    }

    /// Gives every entry from segment `first` on to `apply`, and opens the log for appending.
    pub fn open(folder: &Folder, first: Option<u64>, incident: &mut Incident, apply: Apply) -> Result<Self> {
        let lengths = Acknowledged::read(&folder.acknowledged())?;
        if lengths.is_none() {
            tracing::warn!(
                "the state folder's file `acknowledged` was missing or unreadable, so this start cannot tell whether \
                 the log was cut short"
            );
        }
        fs::create_dir_all(folder.log())?;
        first.into_iter().try_for_each(|first| delete_before(folder, first))?;
        let end = replay(&folder.log(), first, lengths.as_ref(), stored::decode, incident, apply)?;
        Ok(Self::append_at(folder, end, lengths.unwrap_or_default())?)
    }

    fn append_at(folder: &Folder, End { segment, length }: End, lengths: Lengths) -> io::Result<Self> {
        let acknowledged = Acknowledged::open(&folder.acknowledged(), lengths)?;
        let file = open_segment(&folder.log(), segment)?;
        let mut log = Self { folder: folder.log(), acknowledged, segment, file, length, has_excess: true };
        log.append([], true)?;
        log.acknowledged.sync().map(|()| log)
    }

    /// Writes all frames or none.
    pub fn append<'a>(&mut self, frames: impl IntoIterator<Item = &'a LogFrame>, sync: bool) -> io::Result<()> {
        self.cut_excess()?;
        let mut end = self.length;
        let mut written = frames
            .into_iter()
            .try_for_each(|LogFrame(bytes)| self.file.write_all_at(bytes, end).map(|()| end += bytes.len() as u64));
        if sync {
            written =
                written.and_then(|()| self.file.sync_data()).and_then(|()| self.acknowledged.set(self.segment, end));
        }
        match written {
            Ok(()) => self.length = end,
            Err(_) => {
                self.has_excess = true;
                // If this fails too, the next call tries again.
                let _ = self.cut_excess();
            }
        }
        written
    }

    /// Starts a new segment, and gives its number.
    pub fn rotate(&mut self) -> io::Result<u64> {
        self.append([], true)?;
        let file = open_segment(&self.folder, self.segment + 1)?;
        self.acknowledged.set(self.segment + 1, 0)?;
        self.acknowledged.sync()?;
        (self.file, self.segment, self.length) = (file, self.segment + 1, 0);
        Ok(self.segment)
    }

    fn cut_excess(&mut self) -> io::Result<()> {
        if self.has_excess {
            self.file.set_len(self.length)?;
            self.has_excess = false;
        }
        Ok(())
    }
}

pub(super) fn delete_before(folder: &Folder, first: u64) -> io::Result<()> {
    let covered = segments(&folder.log())?.into_iter().filter(|&segment| segment < first);
    covered.map(|segment| segment_path(&folder.log(), segment)).try_for_each(fs::remove_file)
}

fn segment_path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("{segment:0NAME_LENGTH$}"))
}

/// In order. Files with other names are left alone.
fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let mut segments = vec![];
    if folder.try_exists()? {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            segments.extend(number.filter(|number| path == segment_path(folder, *number)));
        }
    }
    segments.sort_unstable();
    Ok(segments)
}

fn open_segment(folder: &Path, segment: u64) -> io::Result<File> {
    let file = File::options().create(true).write(true).truncate(false).open(segment_path(folder, segment))?;
    sync_folder(folder).map(|()| file)
}
