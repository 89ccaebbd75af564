//! A writer that rotates in each known way, and a reader that falls behind and restarts.

use std::{
    fs::{self, File},
    io::Write,
};

use proptest::prelude::*;

use super::*;

struct Log {
    folder: tempfile::TempDir,
    file: File,
    written: Vec<String>,
    rotations: u32,
}

impl Log {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Not opened to append, like the API server's file after a rotation.
        let file = File::create(folder.path().join("audit.log")).unwrap();
        Self { folder, file, written: vec![], rotations: 0 }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn follow(&self, position: Option<Position>) -> Tail {
        Tail::open(self.path("audit.log"), position).unwrap()
    }

    fn write(&mut self, count: usize) {
        for _ in 0..count {
            let line = format!("{{\"auditID\":\"{}\"}}", self.written.len());
            writeln!(self.file, "{line}").unwrap();
            self.written.push(line);
        }
    }

    /// Moves or copies the live file away, and gives its new path.
    fn rotate(&mut self, numbered: bool, copy: bool) -> PathBuf {
        self.rotations += 1;
        let target = if numbered {
            for number in (1..self.rotations).rev() {
                for suffix in ["", ".gz"] {
                    let name = |number| self.path(&format!("audit.log.{number}{suffix}"));
                    let _ = fs::rename(name(number), name(number + 1));
                }
            }
            self.path("audit.log.1")
        } else {
            self.path(&format!("audit-2026-01-31T08-00-00.{:03}.log", self.rotations))
        };
        if copy {
            fs::copy(self.path("audit.log"), &target).unwrap();
            self.file.set_len(0).unwrap();
        } else {
            fs::rename(self.path("audit.log"), &target).unwrap();
            self.file = File::create(self.path("audit.log")).unwrap();
        }
        target
    }
}

fn compress(plain: &Path) -> PathBuf {
    let packed = PathBuf::from(format!("{}.gz", plain.display()));
    let mut encoder = flate2::write::GzEncoder::new(File::create(&packed).unwrap(), flate2::Compression::fast());
    encoder.write_all(&fs::read(plain).unwrap()).unwrap();
    encoder.finish().unwrap();
    fs::remove_file(plain).unwrap();
    packed
}

#[derive(Default)]
struct Reader {
    lines: Vec<String>,
    position: Option<Position>,
    gaps: usize,
}

impl Reader {
    fn step(&mut self, tail: &mut Tail) -> bool {
        let Some(block) = tail.poll().unwrap() else { return false };
        self.lines.extend(String::from_utf8(block.bytes).unwrap().lines().map(String::from));
        self.position = Some(block.end);
        self.gaps += usize::from(block.gap);
        true
    }

    fn drain(&mut self, tail: &mut Tail) {
        while self.step(tail) {}
    }
}

#[derive(Clone, Debug)]
enum Step {
    Write(usize),
    Rotate { copy: bool, compress: bool },
    Poll,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (1..4usize).prop_map(Step::Write),
        2 => any::<(bool, bool)>().prop_map(|(copy, compress)| Step::Rotate { copy, compress }),
        3 => Just(Step::Poll),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #[test]
    fn each_line_is_read_once_and_in_order(numbered: bool, steps in prop::collection::vec(step(), 0..30)) {
        let (mut log, mut reader) = (Log::new(), Reader::default());
        log.write(1);
        let mut tail = log.follow(None);
        reader.drain(&mut tail);
        for step in steps {
            match step {
                Step::Write(count) => log.write(count),
                Step::Rotate { copy, compress: packed } => {
                    let old = log.rotate(numbered, copy);
                    if packed {
                        compress(&old);
                    }
                }
                Step::Poll => drop(reader.step(&mut tail)),
                Step::Restart => tail = log.follow(reader.position.clone()),
            }
        }
        reader.drain(&mut tail);
        prop_assert_eq!(reader.lines, log.written);
        prop_assert_eq!(reader.gaps, 0);
    }
}

#[test]
fn a_first_start_skips_older_files_and_those_of_other_servers() {
    let (mut log, mut reader) = (Log::new(), Reader::default());
    log.write(2);
    log.rotate(false, false);
    log.write(1);
    let mut tail = log.follow(None);
    reader.drain(&mut tail);
    fs::write(log.path("audit-2.log"), "another server's\n").unwrap();
    log.rotate(false, false);
    log.write(1);
    reader.drain(&mut tail);
    assert_eq!(reader.lines, log.written[2..]);
}

#[test]
fn half_a_line_waits_for_its_end_or_for_rotation() {
    let (mut log, mut reader) = (Log::new(), Reader::default());
    let mut tail = log.follow(None);
    for part in ["o", "ne\ntw", "o\ncut o"] {
        log.file.write_all(part.as_bytes()).unwrap();
        reader.drain(&mut tail);
    }
    assert_eq!(reader.lines, ["one", "two"]);
    log.rotate(false, false);
    log.file.write_all(b"next\n").unwrap();
    reader.drain(&mut tail);
    assert_eq!(reader.lines, ["one", "two", "cut o", "next"]);
}

#[test]
fn a_writer_that_keeps_its_renamed_file_is_followed() {
    let (mut log, mut reader) = (Log::new(), Reader::default());
    let mut tail = log.follow(None);
    log.write(1);
    reader.drain(&mut tail);
    fs::rename(log.path("audit.log"), log.path("audit.log.1")).unwrap();
    File::create(log.path("audit.log")).unwrap();
    reader.drain(&mut tail);
    log.write(1);
    reader.drain(&mut tail);
    assert_eq!(reader.lines, log.written);
}

#[test]
fn a_file_that_is_being_compressed_is_read_from_its_plain_copy() {
    let (mut log, mut reader) = (Log::new(), Reader::default());
    log.write(1);
    reader.drain(&mut log.follow(None));
    log.write(1);
    let old = log.rotate(false, false);
    fs::write(format!("{}.gz", old.display()), [0x1f, 0x8b, 8]).unwrap();
    log.write(1);
    reader.drain(&mut log.follow(reader.position.clone()));
    assert_eq!((reader.lines, reader.gaps), (log.written, 0));
}

#[test]
fn what_is_lost_is_a_gap() {
    let damage: [fn(&mut Log); 3] = [
        |log| log.file.set_len(0).unwrap(),
        |log| fs::remove_file(log.rotate(false, false)).unwrap(),
        |log| {
            let packed = File::options().write(true).open(compress(&log.rotate(false, false))).unwrap();
            packed.set_len(packed.metadata().unwrap().len() / 2).unwrap();
        },
    ];
    for damage in damage {
        let (mut log, mut reader) = (Log::new(), Reader::default());
        log.write(1);
        reader.drain(&mut log.follow(None));
        log.write(5000);
        damage(&mut log);
        log.write(1);
        reader.drain(&mut log.follow(reader.position.clone()));
        assert_eq!((reader.lines.last(), reader.gaps), (log.written.last(), 1));
        assert!(reader.lines.len() < log.written.len());
    }
}

#[test]
fn a_long_file_comes_in_numbered_blocks_and_a_saved_position_resumes() {
    let mut log = Log::new();
    log.write(40_000);
    let first = log.follow(None).poll().unwrap().unwrap();
    assert!(first.behind && first.first_line == 1);
    assert_eq!(Position::load(&log.path("position")).unwrap(), None);
    first.end.save(&log.path("position")).unwrap();
    let second = log.follow(Position::load(&log.path("position")).unwrap()).poll().unwrap().unwrap();
    assert!(!second.behind && second.bytes.starts_with(log.written[second.first_line as usize - 1].as_bytes()));
    assert_eq!([first.bytes, second.bytes].concat(), fs::read(log.path("audit.log")).unwrap());
}

#[test]
fn a_missing_file_is_an_error_until_it_appears() {
    let log = Log::new();
    let mut tail = Tail::open(log.path("later.log"), None).unwrap();
    assert!(format!("{:#}", tail.poll().unwrap_err()).contains("later.log"));
    fs::write(log.path("later.log"), "here\n").unwrap();
    assert_eq!(tail.poll().unwrap().unwrap().bytes, b"here\n");
    assert!(Tail::open(log.folder.path(), None).is_err());
}
