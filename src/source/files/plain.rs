//! Hands out ranges of an uncompressed file, so that several threads can copy from it at once.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    sync::Arc,
};

use crate::decode::unpack;

/// No JSON document holds this, so what is before and after its line end can be read apart.
const BETWEEN_RECORDS: &[u8] = b"}\n{";

/// How much is read at a time in the search for a record's end, and how often.
const PROBE: usize = 4 << 10;
const MOST_PROBES: usize = 16;

/// A regular file whose position is shared with its reader.
pub struct Plain(Arc<File>);

/// Reads from a place in a file, and leaves the file's position alone.
pub struct Range {
    file: Arc<File>,
    start: u64,
    pub length: usize,
}

impl Plain {
    pub fn new(file: &Arc<File>) -> Option<Self> {
        let mut start = [0; 4];
        (file.read_exact_at(&mut start, 0).is_ok() && !unpack::is_packed(&start)).then(|| Self(file.clone()))
    }

    /// Moves the position on by at least `least` bytes, to the end of a record, and gives what it passed. Without one
    /// near, or on an error, the position stays and the reader has to find out more.
    pub fn skip_records(&self, least: usize) -> Option<Range> {
        let mut file = &*self.0;
        let (start, mut probe) = (file.stream_position().ok()?, [0; PROBE]);
        for passed in (least..).step_by(PROBE - BETWEEN_RECORDS.len()).take(MOST_PROBES) {
            file.read_exact_at(&mut probe, start + passed as u64).ok()?;
            if let Some(brace) = memchr::memmem::find(&probe, BETWEEN_RECORDS) {
                let length = passed + brace + 2;
                file.seek(SeekFrom::Start(start + length as u64)).ok()?;
                return Some(Range { file: self.0.clone(), start, length });
            }
        }
        None
    }
}

impl Read for Range {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.length);
        let count = self.file.read_at(&mut buffer[..wanted], self.start)?;
        (self.start, self.length) = (self.start + count as u64, self.length - count);
        Ok(count)
    }
}
