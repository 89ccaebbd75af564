//! `analyze` as a command: its arguments, output and exit status.

use super::*;

#[test]
fn the_status_tells_nothing_from_something_from_an_error() {
    let folder = Folder::new();
    folder.file("quiet", joined(&LINES[..50]));
    folder.file("faulty", log());
    assert_eq!(folder.analyze(&["quiet"], b"").status, 0);
    assert_eq!(folder.analyze(&["faulty"], b"").status, 1);
    let run = folder.analyze(&["faulty", "missing"], b"");
    assert!(run.status == 2 && run.err.starts_with("error: cannot read missing: "), "{run:?}");
    let run = folder.analyze(&["--at=yesterday", "quiet"], b"");
    assert!(run.status == 2 && run.err.contains("RFC 3339"), "{run:?}");
}

#[test]
fn standard_input_is_read_like_a_file() {
    assert_eq!(Folder::new().analyze(&["--format=json", "-"], &gzip(log())).report(), *CLEAN);
}

#[test]
fn a_file_on_standard_input_is_read_from_where_it_stands() {
    let folder = Folder::new();
    let backwards = joined(LINES.iter().rev());
    let analyze = |skipped: usize| {
        let mut file = fs::File::open(folder.file("log", &backwards)).unwrap();
        std::io::Seek::seek_relative(&mut file, skipped as i64).unwrap();
        let output = kueuewatch().args(["analyze", "--format=json", "-"]).stdin(file).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    assert_same_findings(&analyze(0), &CLEAN, "from the start");
    assert_eq!(analyze(LINES.last().unwrap().len() + 1)["input"]["records"], LINES.len() - 1);
}

#[test]
fn rotated_files_that_are_unpacked_side_by_side_give_what_one_file_does() {
    let folder = Folder::new();
    for (n, lines) in LINES.chunks(LINES.len() / 7).enumerate() {
        folder.file(&format!("logs/audit-{n}.log.gz"), gzip(joined(lines)));
    }
    let run = folder.analyze(&["--format=json", "logs"], b"");
    assert_eq!((run.report(), run.err.as_str()), (CLEAN.clone(), ""));
}

/// A plain file is read in ranges by several threads, and a packed one from start to end.
#[test]
fn a_plain_file_gives_what_a_packed_one_does_wherever_it_is_cut() {
    let padded = |record: &Value, length: usize| {
        let mut record = record.clone();
        record["annotations"] = "}\n{".repeat(length / 4).into();
        record.to_string()
    };
    let mixed = joined(RECORDS.iter().enumerate().map(|(n, record)| match n % 400 {
        7 => padded(record, n * 300),
        100..200 => format!("{record:#}"),
        200..250 => format!("{record}\r"),
        399 => format!("{record}\n{}}}", &LINES[n][..200]),
        _ => record.to_string(),
    }));
    let list = format!("{{\"kind\":\"EventList\",\"items\":[{}]}}\n", LINES[..1000].join(","));
    let unended = log().trim_end().to_owned();
    let (listed, windows) = (list + &joined(&LINES[1000..]), log().replace('\n', "\r\n"));
    for (form, text) in [("mixed", mixed), ("a list first", listed), ("no last end", unended), ("CRLF", windows)] {
        assert!(text.len() > 2 << 20, "{form}");
        let (plain, packed) = (analyze(&text), analyze(gzip(&text)));
        assert_same_findings(&plain.report(), &CLEAN, form);
        assert_eq!((plain.report(), plain.err.as_str()), (packed.report(), packed.err.as_str()), "{form}");
        assert_eq!(plain.err.contains("input: line "), form == "mixed", "{}", plain.err);
    }
}

#[test]
fn a_file_with_no_record_is_reported_and_the_others_are_used() {
    let folder = Folder::new();
    folder.file("notes", "to do\n");
    let run = folder.analyze(&["--format=json", "notes", "-"], log().as_bytes());
    assert_same_findings(&run.report(), &CLEAN, "notes");
    assert!(run.err.contains("notes looks like plain text"), "{}", run.err);
}

#[test]
fn at_shows_the_cluster_as_it_was_then() {
    let start = RECORDS[50]["stageTimestamp"].as_str().unwrap();
    let run = Folder::new().analyze(&["--format=json", "--at", start, "-"], log().as_bytes());
    assert!(run.status == 0 && run.err.contains("from after --at"), "{}", run.err);
    assert_eq!(run.report()["input"]["to"], start);
}

#[test]
fn the_cluster_can_be_named_and_the_rules_configured() {
    let folder = Folder::new();
    folder.file("log", log());
    folder.file("config", "detection:\n  recreationsHoldingQuota: 50\n  recreations: 50\n");
    let causes = |args: &[&str]| {
        let fired = recordings::fired(
            &folder.analyze(&[&["--format=json", "--cluster=lab", "log"], args].concat(), b"").report(),
        );
        assert!(fired.iter().all(|found| found["cluster"] == "lab"));
        fired.iter().map(|found| found["cause"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert!(causes(&[]).contains(&"recreated".into()));
    assert!(!causes(&["--config=config"]).contains(&"recreated".into()));
}

#[test]
fn text_has_colour_only_when_it_is_wanted() {
    let text = |forced: &str| {
        let mut command = kueuewatch();
        command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", forced);
        command.arg("analyze").arg(recordings::path(RECORDING, "audit.jsonl.zst")).output().unwrap().stdout
    };
    assert!(!text("").contains(&0x1b));
    assert!(text("1").contains(&0x1b));
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_status() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = kueuewatch()
        .arg("analyze")
        .arg(recordings::path(RECORDING, "audit.jsonl.zst"))
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), vec![]));
}
