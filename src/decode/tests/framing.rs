//! Damage costs only the record that it hits, and is reported with its place.

use super::*;
use crate::decode::Cut;
use crate::decode::split;

/// A record with its keys in an API server's order.
fn native() -> String {
    format!(r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1",{}"#, &record(json!({})).to_string()[1..])
}

fn outcome(text: &str) -> (u64, Vec<String>) {
    let batch = decode(text);
    (batch.records(), batch.problems.iter().map(ToString::to_string).collect())
}

#[test]
fn a_line_cut_off_anywhere_costs_only_itself() {
    for line in [native(), record(json!({"requestObject": [{"a": [1]}, {}]})).to_string()] {
        for length in 1..line.len() {
            let batch = decode(format!("{line}\n{}\n{line}\n", &line[..length]));
            assert_eq!((batch.records(), batch.unreadable()), (2, 1), "{}", &line[..length]);
            assert_eq!(batch.problems[0].line, 2);
        }
    }
}

#[test]
fn a_line_that_lost_its_start_is_never_taken_for_an_object() {
    let line = record(
        json!({"responseObject": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "n"}}}),
    )
    .to_string();
    for start in 1..line.len() {
        let piece = Decoder::default().text(format!("{}\n{line}\n", &line[start..]).as_bytes());
        assert!(
            piece.snapshot.is_empty() && piece.batch.records() == 1 && piece.batch.unreadable() > 0,
            "{}",
            &line[start..]
        );
    }
}

#[test]
fn a_record_written_after_a_crash_in_mid_line_is_kept() {
    let line = native();
    assert_eq!(outcome(&format!("{}{line}\n", &line[..90])).0, 1);
}

#[test]
fn a_bad_item_is_named_and_the_rest_are_used() {
    let good = record(json!({}));
    let list = json!({"kind": "EventList", "items": [good, 42, record(json!({"stageTimestamp": CANARY})), good]});
    let problems = [
        "line 3, item 2: not an audit record, Event, Kubernetes object or known log envelope",
        "line 3, item 3: an audit record without a valid stageTimestamp",
    ];
    assert_eq!(outcome(&format!("\n\n{list:#}")), (2, problems.map(String::from).to_vec()));

    let item = format!(r#"{{"level":"Metadata",{}"#, &good.to_string()[1..]);
    let list = format!(r#"{{"kind":"EventList","items":[{item},{},{item}]}}"#, &item[..50]);
    assert_eq!(outcome(&list), (2, vec!["line 1, item 2: JSON that is broken or cut off".into()]));
}

#[test]
fn a_list_cut_off_anywhere_gives_its_whole_items() {
    let good = record(json!({}));
    for list in [json!({"items": [good, good]}).to_string(), format!("{:#}", json!([good, good]))] {
        let ends: Vec<_> = list.match_indices("\"update\"").map(|(at, _)| at + list[at..].find('}').unwrap()).collect();
        for length in 1..list.len() {
            let batch = decode(&list[..length]);
            assert_eq!(batch.records(), ends.iter().filter(|end| **end < length).count() as u64, "{}", &list[..length]);
            assert!(batch.unreadable() > 0, "{}", &list[..length]);
        }
    }
}

#[test]
fn splitting_anywhere_loses_and_repeats_nothing() {
    let good = record(json!({"note": "},\n{"}));
    let list = json!({"items": [good, good, good], "kind": "EventList"});
    for text in [
        format!("{good}\r\n{good}\n\nhost {good}"),
        format!("{good:#}\n{good:#}\n{good:#}"),
        format!("{good}{good}{good}"),
        format!("{good},\n{good},\n{good},\n"),
        format!("[\n{good},\n{good},\n{good}\n]"),
        format!("{:#}", list["items"]),
        format!("{list:#}"),
        list.to_string(),
    ] {
        let mut splits = 0;
        for (length, cut) in
            (1..text.len()).step_by(3).flat_map(|length| [(length, Cut::AlsoInList), (length, Cut::InList)])
        {
            let (mut head, mut tail) = (text.as_bytes()[..length].to_vec(), vec![]);
            if split(&mut head, &mut tail, cut).is_some() {
                splits += 1;
                tail.extend_from_slice(&text.as_bytes()[length..]);
                let (head, tail) = (decode(head), decode(tail));
                assert_eq!(
                    (head.records() + tail.records(), head.unreadable() + tail.unreadable()),
                    (3, 0),
                    "{length} of {text}"
                );
            }
        }
        assert!(splits > 0, "{text}");
    }
}

#[test]
fn a_body_of_junk_is_given_up_but_a_file_is_read_to_its_end() {
    let good = native();
    for junk in ["x\n".repeat(300_001), format!("[{}{{}}]\n", "{},".repeat(300_000))] {
        let text = format!("{junk}{good}\n");
        assert_eq!(Decoder::default().body(text.as_bytes()), Err(crate::decode::Rejection::Unreadable(300_000)));
        assert_eq!(Decoder::default().text(text.as_bytes()).batch.records(), 1);
    }
}

#[test]
fn csv_rows_may_end_in_any_way() {
    let row = format!("08:00;\"{}\";x", native().replace('"', "\"\""));
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(outcome(&format!("{row}{end}").repeat(3)), (3, vec![]), "{end:?}");
    }
}
