//! The daemon's log: whatever the damage, every frame that it spared is read, in order, and a loss is always reported.

#![no_main]

#[path = "../src/store/log/frame.rs"]
mod frame;
#[allow(dead_code, reason = "the target uses only a part of it")]
#[path = "../src/store/log/replay.rs"]
mod replay;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use frame::LogFrame;
use store::{Incident, LogEntry};

// These stand in for the rest of the store. An entry is its own bytes, and the log has one segment.

mod acknowledged {
    pub type Lengths = std::collections::BTreeMap<u64, u64>;
}

mod stored {
    pub trait Stored: AsRef<[u8]> {}
    impl Stored for Vec<u8> {}

    pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Stored) {
        bytes.extend_from_slice(value.as_ref());
    }
}

mod store {
    pub use std::io::Result;

    #[derive(Debug, PartialEq)]
    pub enum LogEntry {
        Read(Vec<u8>),
        Lost,
    }

    pub struct Incident;

    impl Incident {
        pub fn note(&mut self, _: String) -> Result<()> {
            Ok(())
        }

        pub fn keep_copy(&mut self, _: &std::path::Path) -> Result<()> {
            Ok(())
        }
    }
}

fn segment_path(folder: &Path, segment: u64) -> PathBuf {
    folder.join(segment.to_string())
}

fn segments(_: &Path) -> io::Result<Vec<u64>> {
    Ok(vec![0])
}

thread_local! {
    static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap();
}

fn read(segment: &[u8], acknowledged: Option<usize>) -> Vec<LogEntry> {
    let (lengths, mut entries) = (acknowledged.map(|length| [(0, length as u64)].into()), vec![]);
    let mut keep = |entry, _: &mut Incident| {
        entries.push(entry);
        Ok(())
    };
    FOLDER.with(|folder| {
        fs::write(segment_path(folder.path(), 0), segment).unwrap();
        let decode = |payload: &[u8]| Ok(LogEntry::Read(payload.into()));
        replay::replay(folder.path(), Some(0), lengths.as_ref(), decode, &mut Incident, &mut keep).unwrap();
    });
    entries
}

/// The input is the payloads, the places that are overwritten and with what, and the length that the file is cut to.
type Input = (Vec<Vec<u8>>, Vec<(u16, Vec<u8>)>, Option<u16>);

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (payloads, overwrites, cut) = input;
    let frames: Vec<_> = payloads.iter().map(|payload| LogFrame::new(payload).0).collect();
    let written = frames.concat();
    let mut damaged = written.clone();
    for (place, bytes) in overwrites {
        let start = usize::from(place) % (damaged.len() + 1);
        damaged.splice(start..damaged.len().min(start + bytes.len()), bytes);
    }
    damaged.truncate(cut.map_or(usize::MAX, usize::from));

    let (mut start, mut spared) = (0, vec![]);
    for (frame, payload) in frames.iter().zip(&payloads) {
        if damaged.get(start..start + frame.len()) == Some(frame) {
            spared.push(LogEntry::Read(payload.clone()));
        }
        start += frame.len();
    }
    for acknowledged in [Some(written.len()), None] {
        let entries = read(&damaged, acknowledged);
        let mut rest = entries.iter();
        assert!(spared.iter().all(|wanted| rest.any(|entry| entry == wanted)));
        if damaged == written {
            assert_eq!(entries, spared);
        } else if acknowledged.is_some() && spared.len() < payloads.len() {
            assert!(entries.contains(&LogEntry::Lost));
        }
    }
});
