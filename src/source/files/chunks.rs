//! Cuts a file into chunks that can be decoded apart.

use std::{
    io::{self, BufRead, BufReader, Read},
    mem,
    sync::Arc,
};

use indicatif::ProgressBar;

use super::{
    Input,
    plain::{Plain, Range},
};
use crate::{
    decode::{self, Cut, Decoder, FilePart, unpack},
    model::{Sym, Time},
};

/// Small enough to stay in a core's cache from reading to decoding.
const CHUNK: usize = 256 << 10;

/// A plain file's chunks are larger: they hold no lock while they are read, and each costs three more system calls.
const RANGE: usize = 1 << 20;

/// A document of this size is split between its items.
const LONG_DOCUMENT: usize = 4 << 20;

/// A line that cannot be split is skipped once it is this long.
const LONGEST_LINE: usize = 256 << 20;

/// A document of several lines that cannot be split, as in YAML, must fit in memory.
const LONGEST_DOCUMENT: usize = 1 << 30;

/// A part of a file. It goes with the buffer that `Chunks::read` was given.
pub struct Chunk {
    /// Its place among its file's chunks.
    pub serial: u64,
    /// Its place among the inputs.
    pub input: usize,
    /// No chunk of its file follows.
    pub is_last: bool,
    /// For a file's first chunk, what the file looks like.
    pub looks_like: Option<&'static str>,
    /// For a file's last chunk, how reading ended.
    pub end: Option<io::Result<()>>,
    /// Once it is decoded, the time of each cluster's latest record in it.
    pub latest: Vec<(Option<Sym>, Time)>,
    yaml: bool,
    /// A line that was too long follows its text.
    ends_in_long_line: bool,
    /// If it starts inside a list, how many of the items came before.
    items_before: u64,
    ends_in_list: bool,
    /// If its text is not in the buffer yet: how it starts, and where in the file the rest is.
    unread: Option<(Vec<u8>, Range)>,
}

impl Chunk {
    /// If the text cannot be read to its end, the file ends here, though more of its chunks may follow.
    pub fn decode(&mut self, decoder: &Decoder, text: &mut Vec<u8>) -> FilePart {
        if let Some((start, mut range)) = self.unread.take() {
            text.resize(start.len() + range.length, 0);
            text[..start.len()].copy_from_slice(&start);
            self.end = read_into(&mut range, text, start.len()).err().map(Err);
        }
        let mut part = if self.yaml {
            decoder.yaml(text)
        } else if self.items_before > 0 && self.ends_in_list {
            decoder.list(text)
        } else {
            decoder.text(text)
        };
        for problem in part.batch.problems.iter_mut().filter(|problem| problem.line == 1) {
            problem.item = problem.item.map(|item| item + self.items_before);
        }
        if self.ends_in_long_line {
            part.skip_line(format!("a line of more than {} MiB", LONGEST_LINE >> 20));
        }
        let groups = part.batch.groups.iter();
        self.latest = groups.filter_map(|group| Some((group.cluster.clone(), group.latest_time()?))).collect();
        part
    }
}

pub struct Chunks<'a> {
    inputs: &'a [Input],
    input: usize,
    progress: &'a ProgressBar,
    /// Of the next chunk.
    serial: u64,
    reader: Option<unpack::Reader<'static>>,
    /// The reader's file, if it passes that on unchanged.
    plain: Option<Plain>,
    /// Read, but part of the next chunk.
    carry: Vec<u8>,
    /// For the next chunk.
    items_before: u64,
}

impl<'a> Chunks<'a> {
    /// The file is opened when its first chunk is read.
    pub fn new(inputs: &'a [Input], input: usize, progress: &'a ProgressBar) -> Self {
        Self { inputs, input, progress, serial: 0, reader: None, plain: None, carry: vec![], items_before: 0 }
    }

    pub fn input(&self) -> usize {
        self.input
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn has_ended(&self) -> bool {
        self.serial > 0 && self.reader.is_none()
    }

    /// The next chunk of a file that has not ended.
    pub fn read(&mut self, text: &mut Vec<u8>) -> Chunk {
        let mut chunk = Chunk {
            serial: self.serial,
            input: self.input,
            is_last: false,
            looks_like: None,
            end: None,
            latest: vec![],
            yaml: false,
            ends_in_long_line: false,
            items_before: mem::take(&mut self.items_before),
            ends_in_list: false,
            unread: None,
        };
        self.serial += 1;
        let plain = self.plain.as_ref().filter(|_| chunk.items_before == 0);
        if let Some(range) = plain.and_then(|plain| plain.skip_records(RANGE)) {
            self.progress.inc(range.length as u64);
            chunk.unread = Some((mem::take(&mut self.carry), range));
            return chunk;
        }
        match self.fill(text, &mut chunk) {
            Ok(Some(reader)) => self.reader = Some(reader),
            ended => (chunk.end, chunk.is_last) = (Some(ended.map(drop)), true),
        }
        chunk
    }

    /// Gives the reader back unless the file has ended.
    fn fill(&mut self, text: &mut Vec<u8>, chunk: &mut Chunk) -> io::Result<Option<unpack::Reader<'static>>> {
        let is_first = self.reader.is_none();
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.open().inspect_err(|_| text.clear())?,
        };
        // The buffer's old content is overwritten, to save zeroing it for every chunk.
        let mut filled = self.carry.len();
        text.resize(filled + CHUNK, 0);
        text[..filled].copy_from_slice(&self.carry);
        loop {
            let more = read_into(&mut reader, text, filled);
            if is_first && chunk.looks_like.is_none() {
                chunk.yaml = decode::is_yaml(text);
                chunk.looks_like = Some(if chunk.yaml { "YAML" } else { looks_like(text) });
            }
            if !more? {
                return self.plain.as_ref().map_or(Ok(()), Plain::check_end).map(|()| None);
            }
            filled = text.len();
            let cut = match (chunk.items_before, filled) {
                (1.., _) => Cut::InList,
                (0, LONG_DOCUMENT..) => Cut::AlsoInList,
                (0, _) => Cut::BetweenLines,
            };
            if !chunk.yaml
                && let Some(items) = decode::split(text, &mut self.carry, cut)
            {
                chunk.ends_in_list = items > 0;
                self.items_before = if items > 0 { chunk.items_before + items } else { 0 };
                return Ok(Some(reader));
            }
            let line_start = memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1);
            if !chunk.yaml && filled - line_start >= LONGEST_LINE {
                text.truncate(line_start);
                text.shrink_to_fit();
                chunk.ends_in_long_line = true;
                self.skip_line(&mut reader)?;
                return Ok(Some(reader));
            }
            if filled >= LONGEST_DOCUMENT {
                return Err(io::Error::other("one document is longer than 1 GiB"));
            }
            let most = if chunk.yaml { LONGEST_DOCUMENT } else { LONGEST_DOCUMENT.min(line_start + LONGEST_LINE) };
            let length = (filled * 2).min(most);
            text.reserve_exact(length - filled);
            text.resize(length, 0);
        }
    }

    /// Reads past the next line end, and keeps what was read beyond it for the next chunk.
    fn skip_line(&mut self, reader: &mut impl Read) -> io::Result<()> {
        let mut buffered = BufReader::with_capacity(CHUNK, reader);
        buffered.skip_until(b'\n')?;
        self.carry = buffered.buffer().to_vec();
        Ok(())
    }

    fn open(&mut self) -> io::Result<unpack::Reader<'static>> {
        let input = &self.inputs[self.input];
        let file = Arc::new(input.open()?);
        self.plain = input.size.and_then(|size| Plain::new(&file, size));
        unpack::reader(Box::new(self.progress.wrap_read(file)), u64::MAX)
    }
}

/// Fills the buffer from `filled` on, or shortens it to what there was. Tells whether it became full.
fn read_into(reader: &mut impl Read, buffer: &mut Vec<u8>, mut filled: usize) -> io::Result<bool> {
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(count @ 1..) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            ended => {
                buffer.truncate(filled);
                return ended.map(|_| false);
            }
        }
    }
    Ok(true)
}

/// Describes a file by its start, for when it turns out to hold no record. It quotes nothing.
fn looks_like(start: &[u8]) -> &'static str {
    let has = |words: &str| memchr::memmem::find(&start[..start.len().min(4096)], words.as_bytes()).is_some();
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    match text {
        [] => "an empty file",
        [b'P', b'K', 3, 4, ..] => "a zip archive: unpack it first",
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', ..] => "xz or bzip2 data: unpack it first",
        _ if start.get(257..262) == Some(b"ustar") => "a tar archive: unpack it first",
        _ if has("\0") => "binary data, or UTF-16 without a byte-order mark: save it as UTF-8",
        _ if has(" AUDIT: id=") => "the legacy audit format: set --audit-log-format=json",
        _ if has("auditID") => "an audit log that cannot be read",
        [b'<', ..] => "HTML or XML",
        [b'N', b'A', b'M', b'E', ..] | [b'L', b'A', b'S', b'T', b' ', b'S', ..] => "a kubectl table: add -o json",
        [b'{', ..] if has("\"items\": []") || has("\"items\":[]") => "an empty list",
        [b'{' | b'[', ..] => "JSON of another kind",
        _ if has("AuditId,") => "a CSV export of the AKSAudit table: export it as JSON",
        _ => "plain text",
    }
}
