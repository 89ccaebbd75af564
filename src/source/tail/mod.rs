//! Follows a log file through rotation, compression and truncation.
//!
//! The consumer pulls blocks of whole lines. It acknowledges one by storing its `end`: a `Tail` that is opened with
//! that position gives exactly the lines that follow, from rotated files if need be.

mod position;
mod rotated;
mod segment;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use position::Mark;
pub use position::Position;
use segment::{BLOCK_BYTES, Reading, Segment};

/// How long to wait after `Tail::poll` had nothing.
pub const POLL: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct Block {
    /// Whole lines, each with its line break.
    pub bytes: Vec<u8>,
    pub file: PathBuf,
    /// The number of the first of them in `file`, from 1.
    pub first_line: u64,
    pub end: Position,
    /// More is waiting to be read.
    pub behind: bool,
    /// Lines before these may be lost: their file was deleted, damaged or truncated before it was read to its end.
    pub gap: bool,
}

pub struct Tail {
    path: PathBuf,
    position: Position,
    current: Option<Segment>,
    gap: bool,
}

/// A file to read next.
struct Successor {
    segment: Segment,
    done: Option<Mark>,
    gap: bool,
}

/// Rotated files with their first lines.
#[derive(Default)]
struct Search {
    found: Option<(Mark, Segment)>,
    /// The oldest of those that are newer.
    passed: Option<(Mark, Segment)>,
}

impl Tail {
    /// Without a position, starts at the top of the live file. That need not exist yet.
    pub fn open(path: impl AsRef<Path>, resume: Option<Position>) -> anyhow::Result<Self> {
        let path = path.as_ref();
        ensure!(
            path.metadata().ok().is_none_or(|metadata| metadata.is_file()),
            "cannot follow {}: it is not a regular file; name the API server's --audit-log-path",
            path.display()
        );
        ensure!(
            path.extension().is_none_or(|extension| extension != "gz" && extension != "zst"),
            "cannot follow {}: it is compressed; name the live file, or read this one with `analyze`",
            path.display()
        );
        let mut tail = Self { path: path.into(), position: Position::default(), current: None, gap: false };
        match resume {
            Some(position) => tail.position = position,
            None => {
                let newest = tail.search(|_| true).with_context(|| tail.failure())?.found;
                tail.position.done = newest.map(|(first, _)| first);
            }
        }
        Ok(tail)
    }

    /// Where reading stands. A consumer stores this at its first start too: if it is stopped before it acknowledges a
    /// block, the files that are rotated meanwhile would otherwise pass for older ones.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The next lines, or `None` if there are none yet. After an error, it may be called again.
    pub fn poll(&mut self) -> anyhow::Result<Option<Block>> {
        self.next_block().with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot follow {}", self.path.display())
    }

    fn next_block(&mut self) -> io::Result<Option<Block>> {
        let mut successor: Option<Successor> = None;
        loop {
            let Some(current) = &mut self.current else {
                if self.reopen()? {
                    continue;
                }
                return self.path.metadata().map(|_| None);
            };
            // Once a newer file exists, the API server has left this one, so an unfinished last line is read too.
            match current.read(&self.position, successor.is_some())? {
                Reading::Lines(bytes, end) => {
                    let (file, first_line) = (current.path.clone(), self.position.lines + 1);
                    let behind = bytes.len() >= BLOCK_BYTES || successor.is_some() || file != self.path;
                    self.position = end.clone();
                    return Ok(Some(Block {
                        bytes,
                        file,
                        first_line,
                        end,
                        behind,
                        gap: std::mem::take(&mut self.gap),
                    }));
                }
                Reading::Truncated => {
                    // The copy that logrotate makes before it truncates may end before what was read of the original.
                    if current.path != self.path {
                        self.position.last = None;
                    }
                    self.current = None;
                    successor = None;
                }
                Reading::End => {
                    self.gap |= current.damaged;
                    if let Some(next) = successor.take() {
                        self.move_to(next);
                        continue;
                    }
                    if let Some(mut live) = Segment::open(&self.path)?
                        && self.position.first.is_some()
                        && live.holds(self.position.first)?
                    {
                        return Ok(None);
                    }
                    successor = self.successor()?;
                    if successor.is_none() {
                        return Ok(None);
                    }
                }
            }
        }
    }

    /// Finds the file that the position is in, or else the next one.
    fn reopen(&mut self) -> io::Result<bool> {
        if let Some(wanted) = self.position.first {
            if let Some(mut live) = Segment::open(&self.path)?
                && live.holds(Some(wanted))?
                && live.holds(self.position.last)?
            {
                self.current = Some(live);
                return Ok(true);
            }
            self.current = self.search(|first| first == wanted)?.found.map(|(_, segment)| segment);
            if self.current.is_some() {
                return Ok(true);
            }
            tracing::warn!(file = %self.path.display(), "the log was truncated or removed, and no copy of it is left");
            self.position = Position { done: self.position.done, ..Position::default() };
            self.gap = true;
        }
        Ok(self.successor()?.map(|next| self.move_to(next)).is_some())
    }

    fn move_to(&mut self, next: Successor) {
        self.position = Position { done: next.done, ..Position::default() };
        self.current = Some(next.segment);
        self.gap |= next.gap;
    }

    /// The oldest file with a whole line that is newer than all that were read.
    fn successor(&self) -> io::Result<Option<Successor>> {
        // Opened first: if it is rotated meanwhile, this is still the file that follows the listed ones.
        let live = match Segment::open(&self.path)? {
            Some(mut segment) => segment.first_line()?.map(|first| (first, segment)),
            None => None,
        };
        let read = [self.position.first, self.position.done];
        let Search { found, passed } = self.search(|first| read.contains(&Some(first)))?;
        let done = found.map(|(first, _)| first);
        // Old files are deleted in order, so if none that was read is left, some that were not may be gone too.
        let gap = passed.is_some() && done.is_none() && read != [None, None];
        // logrotate copies the live file before it truncates it. Such a copy has the same first line, and is passed over.
        let passed = passed.filter(|(first, _)| live.as_ref().is_none_or(|(live, _)| live != first));
        Ok(passed.or(live).map(|(_, segment)| Successor { segment, done, gap }))
    }

    /// Goes through the rotated files from the newest, until one's first line is `wanted`.
    fn search(&self, wanted: impl Fn(Mark) -> bool) -> io::Result<Search> {
        loop {
            let (listing, mut search) = (rotated::list(&self.path)?, Search::default());
            for file in &listing {
                let Some(mut probe) = Segment::open(&file.path)? else { continue };
                let Some(first) = probe.first_line()? else { continue };
                if wanted(first) {
                    search.found = Segment::open(&file.path)?.map(|segment| (first, segment));
                    break;
                }
                search.passed = Segment::open(&file.path)?.map(|segment| (first, segment));
            }
            // A file that was renamed or compressed meanwhile may have been missed.
            if rotated::list(&self.path)? == listing {
                return Ok(search);
            }
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
