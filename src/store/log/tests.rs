use tempfile::TempDir;

use super::*;
use crate::store::LogEntry;

fn frame(name: char) -> LogFrame {
    LogFrame::new(&LogEntry::Release(name.to_string().into()))
}

struct Written {
    folder: Folder,
    _directory: TempDir,
}

impl Written {
    /// A log with one acknowledged frame for each letter. A `/` starts a new segment.
    fn new(script: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let folder = Folder::claim(directory.path()).unwrap().begin_draft().unwrap();
        let mut log = Log::create(&folder, 0).unwrap();
        for name in script.chars() {
            if name == '/' { log.rotate().map(drop) } else { log.append([&frame(name)], true) }.unwrap();
        }
        Self { folder, _directory: directory }
    }

    fn segment(&self, number: u64) -> PathBuf {
        segment_path(&self.folder.log(), number)
    }

    fn edit(&self, segment: u64, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.segment(segment)).unwrap();
        edit(&mut bytes);
        fs::write(self.segment(segment), bytes).unwrap();
    }

    /// Gives the letters that are read, with a `?` for each loss.
    fn reopen(&self, first: u64) -> (Log, String) {
        let (mut names, mut incident) = (String::new(), self.folder.incident());
        let log = Log::open(&self.folder, Some(first), &mut incident, &mut |entry, _| {
            names.push_str(if let LogEntry::Release(name) = &entry { name } else { "?" });
            Ok(())
        });
        assert_eq!(incident.happened(), names.contains('?'));
        (log.unwrap(), names)
    }

    /// The log reads as `expected`, and so it does again with one more frame after it.
    #[track_caller]
    fn assert_reads(&self, expected: &str) {
        let (mut log, names) = self.reopen(0);
        assert_eq!(names, expected);
        log.append([&frame('z')], false).unwrap();
        assert_eq!(self.reopen(0).1, format!("{expected}z"));
    }
}

#[test]
fn a_write_that_a_crash_cut_at_any_byte_is_no_loss() {
    for cut in 0..frame('b').0.len() {
        for (zeros, with_lengths) in [(0, true), (100, true), (0, false), (100, false)] {
            let log = Written::new("a");
            log.edit(0, |bytes| bytes.extend(frame('b').0[..cut].iter().chain(&vec![0; zeros])));
            if !with_lengths {
                fs::remove_file(log.folder.acknowledged()).unwrap();
            }
            log.assert_reads("a");
        }
    }
}

#[test]
fn a_changed_byte_loses_only_its_frame() {
    let length = frame('a').0.len();
    for index in 0..3 * length {
        let log = Written::new("abc");
        log.edit(0, |bytes| bytes[index] ^= 0x40);
        log.assert_reads(["?bc", "a?c", "ab?"][index / length]);
    }
}

#[test]
fn acknowledged_frames_that_are_cut_off_are_a_loss() {
    let length = frame('a').0.len();
    for (segment, cut, expected) in [(0, 0, "?cd"), (0, length, "a?cd"), (1, length, "abc?"), (1, length + 9, "abc?")] {
        let log = Written::new("ab/cd");
        log.edit(segment, |bytes| bytes.truncate(cut));
        log.assert_reads(expected);
    }
}

#[test]
fn a_missing_segment_is_a_loss_unless_a_checkpoint_covers_it() {
    for (segment, expected) in [(0, "?bc"), (1, "a?c"), (2, "ab?")] {
        let log = Written::new("a/b/c");
        fs::remove_file(log.segment(segment)).unwrap();
        log.assert_reads(expected);
    }
    let log = Written::new("a/b/c");
    assert_eq!(log.reopen(1).1, "bc");
    assert!(!log.segment(0).exists());
}

#[test]
fn stray_files_are_left_alone() {
    let log = Written::new("a/b");
    let strays = ["0", "20260105", "202601050800", "000000000001.bak"].map(|name| log.folder.log().join(name));
    strays.iter().for_each(|path| fs::write(path, "stray").unwrap());
    log.assert_reads("ab");
    assert_eq!(log.reopen(1).1, "bz");
    assert!(strays.iter().all(|path| path.exists()));
}
