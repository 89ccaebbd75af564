//! Hands out ranges of an uncompressed file, so that several threads can copy from it at once.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    sync::Arc,
};

use crate::decode::unpack;

/// No JSON document holds these, so what is before and after their line end can be read apart.
const BETWEEN_RECORDS: [&[u8]; 2] = [b"}\n{", b"}\r\n{"];

/// How much is read at a time in the search for a record's end, and how often.
const PROBE: usize = 4 << 10;
const MOST_PROBES: usize = 16;

/// A regular file whose position is shared with its reader.
pub struct Plain {
    file: Arc<File>,
    /// Before reading began.
    size: u64,
}

/// Reads from a place in a file, and leaves the file's position alone.
pub struct Range {
    file: Arc<File>,
    start: u64,
    pub length: usize,
}

impl Plain {
    pub fn new(file: &Arc<File>, size: u64) -> Option<Self> {
        let mut start = [0; 4];
        (file.read_exact_at(&mut start, 0).is_ok() && !unpack::is_packed(&start))
            .then(|| Self { file: file.clone(), size })
    }

    /// Moves the position on by at least `least` bytes, to the end of a record, and gives what it passed. Without one
    /// near, or on an error, the position stays and the reader has to find out more.
    pub fn skip_records(&self, least: usize) -> Option<Range> {
        let mut file = &*self.file;
        let (start, mut probe) = (file.stream_position().ok()?, [0; PROBE]);
        for passed in (least..).step_by(PROBE - BETWEEN_RECORDS[1].len()).take(MOST_PROBES) {
            file.read_exact_at(&mut probe, start + passed as u64).ok()?;
            let find = |between: &[u8]| Some(memchr::memmem::find(&probe, between)? + between.len() - 1);
            if let Some(end) = BETWEEN_RECORDS.into_iter().find_map(find) {
                let length = passed + end;
                file.seek(SeekFrom::Start(start + length as u64)).ok()?;
                return Some(Range { file: self.file.clone(), start, length });
            }
        }
        None
    }

    /// Fails if the file has lost its end, as in a rotation by copying and truncating.
    pub fn check_end(&self) -> io::Result<()> {
        if self.file.metadata()?.len() < self.size { Err(shrunk()) } else { Ok(()) }
    }
}

fn shrunk() -> io::Error {
    io::Error::other("the file got shorter")
}

impl Read for Range {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.length);
        let count = self.file.read_at(&mut buffer[..wanted], self.start)?;
        if count == 0 && wanted > 0 {
            return Err(shrunk());
        }
        (self.start, self.length) = (self.start + count as u64, self.length - count);
        Ok(count)
    }
}
