//! One file of a log: the live one or a rotated one, plain or compressed.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::position::{Mark, Position};

/// A block ends with the line that takes it past this size.
pub const BLOCK_BYTES: usize = 512 << 10;
/// A longer line is cut here, and the decoder counts it as unreadable.
const LINE_BYTES: u64 = 64 << 20;

pub struct Segment {
    pub path: PathBuf,
    content: Content,
    /// Decompression failed, and the rest of the file is lost.
    pub damaged: bool,
}

enum Content {
    Plain(File),
    Packed { input: Box<dyn BufRead + Send>, offset: u64 },
}

pub enum Reading {
    Lines(Vec<u8>, Position),
    End,
    /// The file no longer holds what was read from it.
    Truncated,
}

impl Segment {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let packed =
            |input: Box<dyn Read + Send>| Content::Packed { input: Box::new(BufReader::new(input)), offset: 0 };
        let content = match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz") => packed(Box::new(flate2::read::MultiGzDecoder::new(file))),
            Some("zst") => packed(Box::new(zstd::Decoder::new(file)?)),
            _ => Content::Plain(file),
        };
        Ok(Some(Self { path: path.into(), content, damaged: false }))
    }

    /// The first whole line. A compressed file must be opened again before it is read.
    pub fn first_line(&mut self) -> io::Result<Option<Mark>> {
        Ok(self.lines(&Position::default(), 1, false)?.1.first)
    }

    /// Whether this file has that line in that place. A compressed file never changes, and is not checked.
    pub fn holds(&mut self, mark: Option<Mark>) -> io::Result<bool> {
        let (Content::Plain(file), Some(mark)) = (&mut self.content, mark) else { return Ok(true) };
        let mut bytes = Vec::with_capacity(mark.length.into());
        file.seek(SeekFrom::Start(mark.start))?;
        file.take(mark.length.into()).read_to_end(&mut bytes)?;
        Ok(Mark::new(mark.start, &bytes) == mark)
    }

    /// Reads whole lines. If the file is `closed`, a last line without a line break counts too.
    pub fn read(&mut self, from: &Position, closed: bool) -> io::Result<Reading> {
        let (bytes, end) = self.lines(from, BLOCK_BYTES, closed)?;
        // Checked after reading, so that nothing passes that was read from the middle of a refilled file.
        Ok(if !self.holds(end.first)? || !self.holds(from.last)? {
            Reading::Truncated
        } else if bytes.is_empty() {
            Reading::End
        } else {
            Reading::Lines(bytes, end)
        })
    }

    fn lines(&mut self, from: &Position, enough: usize, closed: bool) -> io::Result<(Vec<u8>, Position)> {
        let (mut bytes, mut end) = (Vec::new(), from.clone());
        match &mut self.content {
            Content::Plain(file) => {
                file.seek(SeekFrom::Start(from.offset))?;
                read_lines(&mut BufReader::with_capacity(64 << 10, file), enough, closed, &mut bytes, &mut end)?;
            }
            Content::Packed { .. } if self.damaged => {}
            Content::Packed { input, offset } => {
                let outcome = io::copy(&mut input.take(from.offset.saturating_sub(*offset)), &mut io::sink())
                    .and_then(|_| read_lines(input, enough, true, &mut bytes, &mut end));
                *offset = end.offset;
                if let Err(error) = outcome {
                    tracing::warn!(file = %self.path.display(), line = end.lines + 1, "cannot decompress: {error}");
                    self.damaged = true;
                }
            }
        }
        Ok((bytes, end))
    }
}

/// Appends whole lines to `bytes` and moves `end` past them, also when it fails.
fn read_lines(
    input: &mut impl BufRead,
    enough: usize,
    closed: bool,
    bytes: &mut Vec<u8>,
    end: &mut Position,
) -> io::Result<()> {
    let mut line = Vec::new();
    while bytes.len() < enough {
        line.clear();
        let start = end.offset + skip_hole(input)?;
        let mut length = input.take(LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if line.is_empty() {
            break;
        }
        let mark = Mark::new(start, &line);
        if !line.ends_with(b"\n") {
            if length == LINE_BYTES {
                length += input.skip_until(b'\n')? as u64;
            } else if !closed {
                break;
            }
            line.push(b'\n');
        }
        // Blank lines are alike in all files, and so cannot name one.
        if !line.trim_ascii().is_empty() {
            end.first.get_or_insert(mark);
            end.last = Some(mark);
        }
        end.offset = start + length;
        end.lines += 1;
        bytes.extend_from_slice(&line);
    }
    Ok(())
}

/// A writer that does not append, as the API server after its first rotation, carries on at its old offset when its
/// file is truncated. That leaves zeros in front.
fn skip_hole(input: &mut impl BufRead) -> io::Result<u64> {
    let mut skipped = 0;
    loop {
        let zeros = input.fill_buf()?.iter().take_while(|byte| **byte == 0).count();
        if zeros == 0 {
            return Ok(skipped);
        }
        input.consume(zeros);
        skipped += zeros as u64;
    }
}
