//! The log of what came in since the last checkpoint: numbered files of checksummed frames.
//!
//! A frame that is written but not synced outlives the process, which is all that a batch of heartbeats needs. A
//! transaction in redb would need the sync for that.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, damaged, records};

/// The payload's length, its checksum, and a checksum of those two: each a little-endian `u64`.
const HEADER: usize = 24;

/// An entry as it is written.
pub struct Frame(Vec<u8>);

impl Frame {
    pub fn new(entry: &Entry) -> Self {
        let mut bytes = vec![0; HEADER];
        records::encode_into(&mut bytes, entry);
        let (header, payload) = bytes.split_at_mut(HEADER);
        header[..8].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        header[8..16].copy_from_slice(&xxh3_64(payload).to_le_bytes());
        let checksum = xxh3_64(&header[..16]);
        header[16..].copy_from_slice(&checksum.to_le_bytes());
        Self(bytes)
    }
}

pub struct Log {
    folder: PathBuf,
    segment: u64,
    file: File,
    /// The end of the last whole frame.
    length: u64,
    /// A failed write may have left bytes past `length`.
    torn: bool,
}

impl Log {
    /// Gives every entry from segment `first` on to `replay`, and opens the log for appending.
    pub fn open(folder: &Path, first: u64, mut replay: impl FnMut(Entry)) -> io::Result<Self> {
        delete_before(folder, first)?;
        let segments = segments(folder)?;
        let mut length = 0;
        for (expected, &segment) in (first..).zip(&segments) {
            if segment != expected {
                return Err(damaged(format!("log segment {expected} is missing")));
            }
            let whole;
            (length, whole) = read(&path(folder, segment), &mut replay)?;
            if !whole && Some(&segment) != segments.last() {
                return Err(damaged(format!("log segment {segment} is cut off at byte {length}")));
            }
        }
        let segment = segments.last().copied().unwrap_or(first);
        let mut log = Self { folder: folder.to_owned(), segment, file: create(folder, segment)?, length, torn: true };
        log.mend()?;
        Ok(log)
    }

    /// Writes all frames or none.
    pub fn append<'a>(&mut self, frames: impl IntoIterator<Item = &'a Frame>, sync: bool) -> io::Result<()> {
        self.mend()?;
        let mut end = self.length;
        let mut written = frames
            .into_iter()
            .try_for_each(|Frame(bytes)| self.file.write_all_at(bytes, end).map(|()| end += bytes.len() as u64));
        if sync {
            written = written.and_then(|()| self.file.sync_data());
        }
        match written {
            Ok(()) => self.length = end,
            Err(_) => {
                self.torn = true;
                // If this fails too, the next call tries again.
                let _ = self.mend();
            }
        }
        written
    }

    /// Starts a new segment, and gives its number.
    pub fn rotate(&mut self) -> io::Result<u64> {
        self.mend()?;
        self.file.sync_data()?;
        self.file = create(&self.folder, self.segment + 1)?;
        (self.segment, self.length) = (self.segment + 1, 0);
        Ok(self.segment)
    }

    fn mend(&mut self) -> io::Result<()> {
        if self.torn {
            self.file.set_len(self.length)?;
            self.torn = false;
        }
        Ok(())
    }
}

pub(super) fn delete_before(folder: &Path, first: u64) -> io::Result<()> {
    let covered = segments(folder)?.into_iter().filter(|&segment| segment < first);
    covered.map(|segment| path(folder, segment)).try_for_each(fs::remove_file)
}

fn path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(format!("{segment:012}"))
}

fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let mut segments = vec![];
    for entry in fs::read_dir(folder)? {
        segments.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
    }
    segments.sort_unstable();
    Ok(segments)
}

fn create(folder: &Path, segment: u64) -> io::Result<File> {
    let file = File::options().create(true).write(true).truncate(false).open(path(folder, segment))?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

/// Gives the end of the last good frame, and whether the file ends there. A bad frame is a write that a crash cut
/// short if nothing but zeros follows it, and damage otherwise.
fn read(path: &Path, replay: &mut impl FnMut(Entry)) -> io::Result<(u64, bool)> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    let mut offset = 0;
    while size - offset >= HEADER as u64 {
        let mut header = [0; HEADER];
        reader.read_exact(&mut header)?;
        let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        if field(2) != xxh3_64(&header[..16]) {
            break;
        }
        let mut payload = vec![];
        reader.by_ref().take(field(0)).read_to_end(&mut payload)?;
        if field(1) != xxh3_64(&payload) {
            break;
        }
        replay(records::decode(&payload)?);
        offset += (HEADER + payload.len()) as u64;
    }
    if size - offset >= HEADER as u64 {
        for byte in reader.bytes() {
            if byte? != 0 {
                return Err(damaged(format!("{} has a bad checksum at byte {offset}", path.display())));
            }
        }
    }
    Ok((offset, offset == size))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(name: &str) -> Frame {
        Frame::new(&Entry::Release(name.into()))
    }

    fn reopen(folder: &Path, first: u64) -> io::Result<(Log, String)> {
        let mut names = String::new();
        let log = Log::open(folder, first, |entry| match entry {
            Entry::Release(name) => names.push_str(&name),
            other => panic!("{other:?}"),
        })?;
        Ok((log, names))
    }

    #[test]
    fn a_write_cut_at_any_byte_loses_only_itself() {
        let (first, second) = (frame("a"), frame("b"));
        for cut in 0..second.0.len() {
            for zeros in [0, 100] {
                let folder = tempfile::tempdir().unwrap();
                fs::write(path(folder.path(), 0), [&first.0, &second.0[..cut], &vec![0; zeros]].concat()).unwrap();
                let (mut log, names) = reopen(folder.path(), 0).unwrap();
                assert_eq!(names, "a");
                log.append([&frame("c")], false).unwrap();
                assert_eq!(reopen(folder.path(), 0).unwrap().1, "ac");
            }
        }
    }

    #[test]
    fn a_changed_byte_before_the_last_frame_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        for index in 0..frame("a").0.len() {
            let mut bytes = [frame("a").0, frame("b").0].concat();
            bytes[index] ^= 0x40;
            fs::write(path(folder.path(), 0), bytes).unwrap();
            assert!(reopen(folder.path(), 0).is_err_and(|error| crate::store::is_damage(&error)), "byte {index}");
        }
    }

    #[test]
    fn replay_starts_at_the_checkpoint_and_notices_a_missing_segment() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, _) = reopen(folder.path(), 0).unwrap();
        for name in ["a", "b", "c"] {
            log.append([&frame(name)], true).unwrap();
            log.rotate().unwrap();
        }
        assert_eq!(reopen(folder.path(), 1).unwrap().1, "bc");
        assert!(reopen(folder.path(), 0).is_err());
    }
}
