//! Reads files, folders and standard input.

mod assembler;
mod chunks;
mod parallel;
mod plain;
mod schedule;

use std::{
    fmt,
    fs::{File, Metadata},
    io::{self, Seek},
    ops::ControlFlow,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use assembler::Assembler;
pub use assembler::Summary;
use chunks::Chunks;
use indicatif::ProgressBar;
pub use parallel::{Run, Spent, read};

use crate::{
    decode::{Decoded, Decoder},
    model::Time,
};

/// One file, pipe or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    /// The user named it, not its folder.
    named: bool,
    /// Known for regular files, which alone can be read twice.
    pub size: Option<u64>,
    modified: Option<Time>,
    opened: Time,
}

impl Input {
    fn new(path: &Path, named: bool, metadata: Option<Metadata>) -> Self {
        let regular = metadata.filter(Metadata::is_file);
        let modified =
            regular.as_ref().and_then(|file| file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok());
        let (size, modified) =
            (regular.map(|file| file.len()), modified.map(|since| Time::from_micros(since.as_micros() as i64)));
        Self { path: path.into(), named, size, modified, opened: Time::wall() }
    }

    /// A file that the shell has put on standard input is read as fast as a named one, unless some of it has been read.
    fn stdin(is_first: bool) -> Self {
        let unread = standard_input().ok().filter(|file| is_first && matches!((&mut &*file).stream_position(), Ok(0)));
        Self { modified: None, ..Self::new(Path::new("-"), true, unread.and_then(|file| file.metadata().ok())) }
    }

    fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    fn open(&self) -> io::Result<File> {
        let mut file = if self.is_stdin() { standard_input()? } else { File::open(&self.path)? };
        if self.size.is_some() {
            file.rewind()?;
        } else {
            // With a pipe's usual 64 KiB, its writer and its reader mostly wait for each other. Any size works.
            #[cfg(target_os = "linux")]
            let _ = nix::fcntl::fcntl(&file, nix::fcntl::F_SETPIPE_SZ(1 << 20));
        }
        Ok(file)
    }
}

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() {
            return f.write_str("standard input");
        }
        f.write_str(&self.path.to_string_lossy().replace(char::is_control, "?"))
    }
}

/// The files that these paths stand for. A folder gives all that are not hidden, by name, which puts rotated logs in order.
pub fn expand(paths: &[PathBuf]) -> anyhow::Result<Vec<Input>> {
    let mut inputs = vec![];
    for path in paths {
        if path.as_os_str() == "-" {
            inputs.push(Input::stdin(!inputs.iter().any(Input::is_stdin)));
            continue;
        }
        let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        if !metadata.is_dir() {
            inputs.push(Input::new(path, true, Some(metadata)));
            continue;
        }
        let before = inputs.len();
        let walk = walkdir::WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
            if let Some(metadata) = entry.path().metadata().ok().filter(Metadata::is_file) {
                inputs.push(Input::new(entry.path(), false, Some(metadata)));
            }
        }
        ensure!(inputs.len() > before, "the folder {} holds no file", path.display());
    }
    Ok(inputs)
}

/// Gives the batches of these paths in the files' order, until `each` breaks. Problems are logged as warnings.
pub fn stream(
    paths: &[PathBuf],
    decoder: &Decoder,
    mut each: impl FnMut(Decoded) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let (inputs, progress) = (expand(paths)?, ProgressBar::hidden());
    let (mut assembler, mut text) = (Assembler::new(&inputs, None), vec![]);
    for input in 0..inputs.len() {
        let mut chunks = Chunks::new(&inputs, input, &progress);
        let mut has_ended = false;
        while !has_ended {
            let mut chunk = chunks.read(&mut text);
            let part = chunk.decode(decoder, &mut text);
            has_ended = chunk.end.is_some();
            let batch = assembler.add(chunk, part);
            assembler.summary.warnings.drain(..).for_each(|warning| tracing::warn!("{warning}"));
            if each(batch).is_break() {
                return Ok(());
            }
        }
    }
    let summary = assembler.finish();
    summary.warnings.iter().chain(&summary.errors).for_each(|warning| tracing::warn!("{warning}"));
    summary.require_records()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_truncated_while_it_is_read_gives_a_warning() {
        let log = include_bytes!("../../../fixtures/recordings/kueue-0.14-race/audit.jsonl.zst");
        for is_range_handed_out in [false, true] {
            let file = tempfile::NamedTempFile::new().unwrap();
            zstd::stream::copy_decode(&log[..], &file).unwrap();
            let (inputs, progress) = (expand(&[file.path().into()]).unwrap(), ProgressBar::hidden());
            let (mut chunks, mut assembler, mut text) =
                (Chunks::new(&inputs, 0, &progress), Assembler::new(&inputs, None), vec![]);
            while !chunks.has_ended() {
                let mut chunk = chunks.read(&mut text);
                if chunk.serial == u64::from(is_range_handed_out) {
                    file.as_file().set_len(0).unwrap();
                }
                if !assembler.is_past(&chunk) {
                    let part = chunk.decode(&Decoder::default(), &mut text);
                    assembler.add(chunk, part);
                }
            }
            let Summary { records, warnings, .. } = assembler.finish();
            let expected = format!("the file got shorter after line {records}; what came before is used");
            assert!(records > 0 && warnings.iter().any(|warning| warning.ends_with(&expected)), "{warnings:?}");
        }
    }
}
