//! How far a log has been read, in terms that outlast renaming and compression.

use std::{fs, io, path::Path};

use anyhow::Context;
use xxhash_rust::xxh3::xxh3_64;

use crate::stored::{Stored, record};

/// Names a file by its first line and not by its path or inode, which rotation changes and the file system reuses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    /// The first line of the newest rotated file that needs no reading. Whatever was rotated after it does.
    pub(super) done: Option<Mark>,
    /// The first and the latest line that were read from the current file.
    pub(super) first: Option<Mark>,
    pub(super) last: Option<Mark>,
    pub(super) offset: u64,
    pub(super) lines: u64,
}

/// The beginning of a line, which in an audit log holds a request's unique ID, and its place in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark {
    pub start: u64,
    pub length: u16,
    pub digest: u64,
}

// Format 1 had the same forms, in the state folder and in the forwarder's file.
record!(Position as TailPositionForm {
    "done" done: Option<Mark>,
    "first" first: Option<Mark>,
    "last" last: Option<Mark>,
    "offset" offset: u64,
    "lines" lines: u64,
});

record!(Mark as TailMarkForm { "start" start: u64, "length" length: u16, "digest" digest: u64 });

impl Mark {
    pub fn new(start: u64, line: &[u8]) -> Self {
        let beginning = &line[..line.len().min(1024)];
        Self { start, length: beginning.len() as u16, digest: xxh3_64(beginning) }
    }
}

impl Position {
    /// Reads what `save` wrote; `None` if there is no such file.
    pub fn load(file: &Path) -> anyhow::Result<Option<Self>> {
        match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read
                .and_then(|bytes| Ok(Some(Stored::load(serde_json::from_slice(&bytes)?))))
                .with_context(|| format!("cannot read the log position in {}", file.display())),
        }
    }

    /// Replaces the file in one step, so that a crash leaves the old position or the new one.
    pub fn save(&self, file: &Path) -> anyhow::Result<()> {
        let write = || -> io::Result<()> {
            let mut new = tempfile::NamedTempFile::new_in(super::folder_of(file))?;
            io::Write::write_all(&mut new, &serde_json::to_vec(&self.store())?)?;
            new.as_file().sync_data()?;
            new.persist(file)?;
            Ok(())
        };
        write().with_context(|| format!("cannot save the log position in {}", file.display()))
    }
}
