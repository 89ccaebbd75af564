//! Bad input is skipped, counted and reported, and the rest is used.

use super::*;
use crate::support::CANARY;

#[test]
fn broken_lines_are_reported_with_their_file_and_line() {
    let (before, after) = LINES.split_at(700);
    let broken = format!("{{\"verb\":\"get\",\"stageTimestamp\":\"{CANARY}\"}}\n{}\n{CANARY}\n", &LINES[0][..200]);
    let run = analyze(joined(before) + &broken + &joined(after));
    assert_same_findings(&run.report(), &CLEAN, "broken lines");
    assert_eq!(run.report()["input"]["unreadable"], 3);
    let warnings = [
        "warning: input: line 701: an audit record without a valid stageTimestamp; skipped",
        "warning: input: line 702: JSON that is broken or cut off; skipped",
        "warning: input: line 703: text that is not a JSON record; skipped",
    ];
    assert_eq!(run.err, joined(warnings));
}

#[test]
fn a_bad_item_far_into_a_long_list_is_reported_with_its_number() {
    let mut items: Vec<_> = LINES.iter().cycle().take(6000).map(String::as_str).collect();
    items[5500] = r#"{"verb":"get","stageTimestamp":"never"}"#;
    let list = format!("{{\"kind\":\"EventList\",\"items\":[{}]}}\n", items.join(","));
    let run = analyze(joined(&LINES[..300]) + &list + "[7]\n[{}]\n");
    assert!(run.err.starts_with("warning: input: line 301, item 5501: "), "{}", run.err);
    assert!(run.err.contains("line 303, item 1: "), "{}", run.err);
}

#[test]
fn a_flood_of_broken_lines_gives_a_few_warnings_and_a_total() {
    let run = analyze(log() + &"noise\n".repeat(1000));
    assert_eq!(run.err.lines().count(), 6);
    assert!(run.err.ends_with("input: 1000 unreadable records in all\n"), "{}", run.err);
}

#[test]
fn a_log_that_is_cut_off_gives_what_it_holds() {
    let (log, packed, framed) = (log(), gzip(log()), zstd::encode_all(log().as_bytes(), 1).unwrap());
    for (content, warning) in [
        (&log.as_bytes()[..log.len() - 50], "broken or cut off"),
        (&packed[..packed.len() * 9 / 10], "the compressed data is cut off"),
        (&framed[..framed.len() * 9 / 10], "the compressed data is cut off"),
    ] {
        let run = analyze(content);
        let records = run.report()["input"]["records"].as_u64().unwrap() as usize;
        assert!((LINES.len() / 2..LINES.len()).contains(&records), "{records}");
        assert!(run.status < 2 && run.err.contains(warning), "{}", run.err);
    }
}

#[test]
fn input_with_no_record_is_an_error_that_says_what_it_looked_like() {
    for (content, looks) in [
        (&b""[..], "an empty file"),
        (b"NAME   QUEUE   ADMITTED\njob-a  main    True\n", "a kubectl table: add -o json"),
        (b"2026-01-31T08:00:00Z AUDIT: id=\"1\" stage=\"ResponseComplete\"\n", "the legacy audit format"),
        (b"<html>Sign in</html>", "HTML or XML"),
        (b"{\0}\0\n\0", "binary data, or UTF-16 without a byte-order mark"),
        (b"PK\x03\x04\x14\0", "a zip archive"),
        (br#"{"level":"info","msg":"started"}"#, "JSON of another kind"),
        (br#"{"apiVersion":"v1","items":[],"kind":"List"}"#, "an empty list"),
        (CANARY.as_bytes(), "plain text"),
    ] {
        let run = analyze(content);
        let expected =
            format!("error: no audit record, Event or Kubernetes object in the input: input looks like {looks}");
        assert!(run.status == 2 && run.out.is_empty() && run.err.starts_with(&expected), "{run:?}");
        assert!(!run.err.contains(CANARY));
    }
}

#[test]
fn a_huge_record_is_refused_only_if_it_matters() {
    let huge = |resource: &str| {
        let mut record = RECORDS
            .iter()
            .find(|record| record["verb"] == "create" && record["objectRef"]["resource"] == "pods")
            .unwrap()
            .clone();
        record["objectRef"]["resource"] = resource.into();
        record["requestObject"] = "x".repeat(17 << 20).into();
        record
    };
    let run = analyze(joined([huge("configmaps"), huge("pods")]) + &log());
    assert_same_findings(&run.report(), &CLEAN, "huge records");
    assert_eq!(run.err, "warning: input: line 2: a record of more than the limit of 16777216 bytes; skipped\n");
}

#[test]
fn an_endless_line_costs_only_itself() {
    let pack = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let (before, after) = LINES.split_at(700);
    let (line, rest) = (pack(&vec![b'x'; 1 << 20]).repeat(300), format!("\n{}noise\n", joined(after)));
    let run = analyze([pack(joined(before).as_bytes()), line, pack(rest.as_bytes())].concat());
    assert_same_findings(&run.report(), &CLEAN, "an endless line");
    let warnings = [
        "warning: input: line 701: a line of more than 256 MiB; skipped".to_owned(),
        format!("warning: input: line {}: text that is not a JSON record; skipped", LINES.len() + 2),
    ];
    assert_eq!(run.err, joined(warnings));
}
