//! Seeded property tests: the skipping reader agrees with serde_json, nothing panics, and no secret gets through.

use std::{fmt::Write, sync::LazyLock};

use fastrand::Rng;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::decode::json::{Document, Index, Json, Kernel};

/// Text that a reader which searches, instead of parsing, would take for structure.
const DECOYS: [&str; 12] = [
    r#""verb":"delete""#,
    r#"","stage":"Panic","x":""#,
    r#""},"objectRef":{"resource":"pods"#,
    r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#,
    "verb",
    "metadata",
    "\\",
    "\\\\\"",
    "]}",
    "{[",
    "\n",
    "é😀",
];

/// Real records of every shape: the first few of each verb, resource, code and kind of response.
static LINES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let packed = include_bytes!("../../../fixtures/recordings/kueue-0.19-frameworks/audit.jsonl.zst");
    let log = String::from_utf8(zstd::decode_all(&packed[..]).unwrap()).unwrap();
    let mut seen = std::collections::HashMap::<_, u32>::new();
    let is_early = |line: &&str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let parts =
            ["/verb", "/objectRef/resource", "/objectRef/subresource", "/responseStatus/code", "/responseObject/kind"];
        let count = seen.entry(parts.map(|part| record.pointer(part).map(Value::to_string))).or_default();
        *count += 1;
        *count <= if record["objectRef"]["namespace"].is_string() { 4 } else { 1 }
    };
    log.lines().filter(is_early).map(String::from).collect()
});

fn any_record() -> impl Strategy<Value = Value> {
    select(&LINES[..]).prop_map(|line| serde_json::from_str(&line).unwrap())
}

fn any_text() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        select(&DECOYS[..]).prop_map(String::from),
        "[a-z\\\\\"]{0,70}",
        any::<char>().prop_map(String::from)
    ];
    prop::collection::vec(part, 0..3).prop_map(|parts| parts.concat())
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any_text().prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 60, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((any_text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// Writes a value with random key order, spacing and escapes.
fn scramble(value: &Value, rng: &mut Rng, out: &mut String) {
    let space =
        |rng: &mut Rng, out: &mut String| out.push_str(["", "", "", "", " ", "\t", "\n", "\r\n  "][rng.usize(..8)]);
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            rng.shuffle(&mut members);
            out.push('{');
            for (n, (key, value)) in members.into_iter().enumerate() {
                out.push_str(if n > 0 { "," } else { "" });
                space(rng, out);
                scramble(&key.as_str().into(), rng, out);
                out.push(':');
                space(rng, out);
                scramble(value, rng, out);
            }
            space(rng, out);
            out.push('}');
        }
        Value::Array(elements) => {
            out.push('[');
            for (n, element) in elements.iter().enumerate() {
                out.push_str(if n > 0 { "," } else { "" });
                space(rng, out);
                scramble(element, rng, out);
            }
            space(rng, out);
            out.push(']');
        }
        Value::String(text) if rng.u8(..4) == 0 => {
            out.push('"');
            for c in text.chars() {
                match c {
                    '/' if rng.bool() => out.push_str("\\/"),
                    'a'..='z' if rng.bool() => out.push(c),
                    _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| write!(out, "\\u{unit:04X}").unwrap()),
                }
            }
            out.push('"');
        }
        scalar => write!(out, "{scalar}").unwrap(),
    }
    space(rng, out);
}

fn scrambled(value: &Value, seed: u64) -> String {
    let mut text = String::new();
    scramble(value, &mut Rng::with_seed(seed), &mut text);
    text
}

/// Builds the tree that the skipping reader sees.
fn rebuild(json: Json) -> Value {
    let mut members = serde_json::Map::new();
    json.members(|key, value| _ = members.insert(String::from_utf8(key.to_vec()).unwrap(), rebuild(value)));
    match json {
        _ if json.is_object() => members.into(),
        _ if json.is_array() => json.elements().map(rebuild).collect(),
        _ if json.is_string() => json.text().into(),
        _ => serde_json::from_slice(json.raw()).unwrap(),
    }
}

/// The plain decoder: serde_json parses the text, and what it understood is read with no vector instruction,
/// escape, space or unusual order in the way.
fn plain(text: &str) -> Decoded {
    let understood: Value = serde_json::from_str(text).unwrap();
    Decoder { kernel: Kernel::available()[0], ..Decoder::default() }.body(understood.to_string().as_bytes()).unwrap()
}

fn each_node(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Object(members) => members.values_mut().for_each(|value| each_node(value, visit)),
        Value::Array(elements) => elements.iter_mut().for_each(|value| each_node(value, visit)),
        _ => {}
    }
    visit(value);
}

/// Runs every entry point, and gives all that came out as text.
fn everything(bytes: &[u8]) -> String {
    let decoder = Decoder::default();
    let object = |kind: Kind| decoder.object(&kind, bytes, Verb::Update, Origin::List, Time::MAX);
    let objects = [Kind::workload(), Kind::pod(), Kind::new("batch", "Job"), Kind::new("", "Event")].map(object);
    crate::decode::split(&mut bytes.to_vec(), &mut vec![], crate::decode::Cut::AlsoInList);
    format!("{:?}", (decoder.body(bytes), decoder.text(bytes), objects))
}

const ESCAPES: [&str; 14] = [
    r#"\""#,
    r"\\",
    r"\/",
    r"\b\f\n\r\t",
    r"\u00e9",
    r"\u0022",
    r"\uD83D\ude00",
    r"\ud83d",
    r"\ude00",
    r"\u+1a2",
    r"\x",
    "é",
    "u",
    "a run that is longer than one stride",
];

/// The words that envelopes, damage and YAML are made of.
const TOKENS: &str = r#"{ } [ ] , : " \ {" ": "items":[ "records":[ "log": "message": "data": "kueuewatch":1 "observations":[
    "results":[ "tables":[ "rows":[ "AuditId": "protoPayload": "resourceLogs":[ "kind":"List" "metadata": "auditID": "{""
    {"level":"Request null -1e9 items: kind: - --- &a *a"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_kernel_builds_the_same_index(bytes in prop::collection::vec(prop_oneof![select(&b"\"\\\\{}[]"[..]), any::<u8>()], 0..1200), run in 0..700usize, at: prop::sample::Index, sparse: bool) {
        let bytes: Vec<_> = bytes.into_iter().filter(|byte| !sparse || *byte != b'\\').collect();
        let (before, after) = bytes.split_at(at.index(bytes.len() + 1));
        let bytes = [before, &vec![b'\\'; run.saturating_sub(500)], after].concat();
        let facts = |kernel| {
            let mut index = Index::new(kernel);
            let is_ascii = index.build(&bytes).is_some();
            let places: Vec<_> = (0..bytes.len()).map(|at| (index.stops().next(at), index.next_quote(at), index.closing(at))).collect();
            (index.balanced, index.headless, is_ascii, places)
        };
        let all: Vec<_> = Kernel::available().into_iter().map(facts).collect();
        prop_assert!(all.iter().all(|facts| *facts == all[0]));
    }

    #[test]
    fn an_escape_is_read_or_refused_as_serde_json_does(parts in prop::collection::vec(select(&ESCAPES[..]), 0..12)) {
        let text = format!("\"{}\"", parts.concat());
        let mut index = Index::default();
        let document = Document::new(text.as_bytes(), &mut index);
        let read = document.root(0).text().into_owned();
        prop_assert_eq!((!document.root(0).take_broken()).then_some(read), serde_json::from_str(&text).ok());
    }

    #[test]
    fn every_kernel_undoes_the_escapes_of_a_long_string(content in r#"([a"]{0,70}[\\\n\x01é]{0,3}){0,6}"#, tail in select(&ESCAPES[..])) {
        let text = Value::from(content).to_string();
        let text = format!("{}{tail}{}\"", &text[..text.len() - 1], " ".repeat(text.len() % 50));
        for kernel in Kernel::available() {
            let mut index = Index::new(kernel);
            let document = Document::new(text.as_bytes(), &mut index);
            let read = document.root(0).text().into_owned();
            prop_assert_eq!((!document.root(0).take_broken()).then_some(read), serde_json::from_str(&text).ok());
        }
    }

    #[test]
    fn every_kernel_carries_a_lone_escape_into_the_next_block(blocks in 1..10usize, slashes in 1..4usize, more in 0..300usize) {
        let text = format!("\"{}{}\"{}", "a".repeat(blocks * 64 - 1 - slashes), "\\".repeat(slashes), " ".repeat(more));
        for kernel in Kernel::available() {
            let mut index = Index::new(kernel);
            index.build(text.as_bytes());
            prop_assert_eq!(index.balanced, slashes % 2 == 0);
        }
    }

    #[test]
    fn no_kernel_misses_a_text_that_is_too_deep(depth in 1..300usize, siblings in 0..200usize, gap in 0..70usize) {
        let text = format!("[{}{}1{}]", "[1],".repeat(siblings), format!("[{:gap$}", "").repeat(depth), "]".repeat(depth));
        for kernel in Kernel::available() {
            let mut index = Index::new(kernel);
            let document = Document::new(text.as_bytes(), &mut index);
            prop_assert!(document.root(0).is_deeper_than(depth) && !document.root(0).is_deeper_than(depth + 1));
        }
    }

    #[test]
    fn every_kernel_notices_one_byte_that_is_not_ascii(length in 1..1200usize, at: prop::sample::Index, byte: u8) {
        let mut bytes = vec![b'a'; length];
        *at.get_mut(&mut bytes) = byte;
        for kernel in Kernel::available() {
            let mut index = Index::new(kernel);
            prop_assert_eq!(index.build(&bytes).is_some(), byte.is_ascii());
        }
    }

    #[test]
    fn the_reader_sees_what_serde_json_sees(value in any_value(), seed: u64) {
        let (text, tidy) = (scrambled(&value, seed), value.to_string());
        prop_assert_eq!(&serde_json::from_str::<Value>(&text).unwrap(), &value);
        for kernel in Kernel::available() {
            let (mut index, mut other) = (Index::new(kernel), Index::new(kernel));
            let document = Document::new(text.trim_end().as_bytes(), &mut index);
            prop_assert_eq!(&rebuild(document.root(0)), &value);
            prop_assert_eq!(document.root(0).digest(), Document::new(tidy.as_bytes(), &mut other).root(0).digest());
            prop_assert!(document.balanced() && !document.root(0).take_broken());
        }
    }

    #[test]
    fn the_fast_path_equals_the_plain_decoder(mut record in any_record(), decoy in any_value(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        each_node(&mut record, &mut |node| {
            if let Some(members) = node.as_object_mut().filter(|_| rng.u8(..8) == 0) {
                let lookalike = json!({"verb": "get", "name": "other", "stageTimestamp": "1999-01-01T00:00:00Z", "x": decoy});
                members.insert(format!("{} ", DECOYS[rng.usize(..DECOYS.len())]), lookalike);
            }
        });
        let text = scrambled(&record, seed);
        let expected = plain(&text);
        prop_assert_eq!((expected.records(), expected.unreadable()), (1, 0));
        for kernel in Kernel::available() {
            prop_assert_eq!(&Decoder { kernel, ..Decoder::default() }.body(text.as_bytes()).unwrap(), &expected);
        }
    }

    /// An API server's own order and spacing take a shortcut, until something in the record breaks with them.
    #[test]
    fn the_shortcut_equals_the_plain_decoder(line in select(&LINES[..]), decoy in select(&DECOYS[..]), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let keys: Vec<_> = line.match_indices(",\"").map(|(at, _)| at).filter(|at| line[at + 2..].split_once('"').is_some_and(|(_, rest)| rest.starts_with(':'))).collect();
        let (before, after) = line.split_at(keys[rng.usize(..keys.len().min(20))]);
        let decoy = Value::from(decoy);
        for extra in [String::new(), " ".into(), format!(",{decoy}:{decoy}"), r#","verb":"get""#.into(), r#","\u0076erb":"delete""#.into()] {
            // Skimming takes the first verb for the only one, and leaves a line alone that starts with a space.
            let indent = if extra.contains("delete") { " " } else { "" };
            let text = format!("{indent}{before}{extra}{after}");
            prop_assert_eq!(decode(&text), plain(&text));
        }
    }

    #[test]
    fn no_bytes_cause_a_panic(start in select(vec![&b""[..], b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xff\xfe", b"{\""]), rest: Vec<u8>) {
        let bytes = [start, &rest].concat();
        everything(&bytes);
        Decoder::default().yaml(&bytes);
    }

    #[test]
    fn no_jumble_of_tokens_causes_a_panic(tokens in prop::collection::vec(select(TOKENS.split_whitespace().chain([" ", "\n"]).collect::<Vec<_>>()), 0..60)) {
        everything(tokens.concat().as_bytes());
        Decoder::default().yaml(tokens.concat().as_bytes());
    }

    #[test]
    fn no_damage_to_a_record_causes_a_panic_or_shows_a_secret(record in any_record(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        for whole in [&record, &record["responseObject"]] {
            let mut bytes = whole.to_string().into_bytes();
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..bytes.len());
                bytes.splice(at..(at + rng.usize(..3)).min(bytes.len()), [b"\"\\{}[],:\n\xff0"[rng.usize(..11)]]);
            }
            prop_assert!(!everything(&bytes).contains(CANARY));
        }
    }

    #[test]
    fn no_value_of_the_wrong_type_causes_a_panic(mut record in any_record(), wrong in any_value(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let extremes = [wrong, json!(u64::MAX), json!(-1), json!(1e300), json!("9999999999Ei"), json!("0000-01-01T00:00:00Z")];
        each_node(&mut record, &mut |node| {
            if rng.u8(..30) == 0 {
                *node = extremes[rng.usize(..extremes.len())].clone();
            }
        });
        everything(record.to_string().as_bytes());
        everything(record["responseObject"].to_string().as_bytes());
    }

    #[test]
    fn a_secret_in_free_text_gets_no_further(mut record in any_record(), opening in select(&OPENINGS[..]), ending in select(&ENDINGS[..]), code in select(&[0, 403, 422, 500][..])) {
        let text = format!("{opening}{CANARY}{ending}");
        if code != 0 {
            record["responseStatus"] = json!({"code": code, "message": text, "details": {"causes": [{"field": text, "message": text}]}});
        }
        each_node(&mut record, &mut |node| {
            for key in ["message", "note", "reason"] {
                if let Some(value) = node.get_mut(key).filter(|_| key != "reason" || code == 422) {
                    *value = json!(text);
                }
            }
        });
        for whole in [&record, &record["responseObject"]] {
            prop_assert!(!everything(whole.to_string().as_bytes()).contains("canary"));
        }
    }
}

/// The sentences that are recognised, up to where a user's text could stand.
const OPENINGS: [&str; 10] = [
    "",
    "Created Workload: ",
    "Deleted not matching Workload: x/",
    "admission webhook \"",
    "admission webhook \"vworkload.kb.io\" denied the request: ",
    "admission webhook \"vworkload.kb.io\" denied the request: spec.",
    "admission webhook \"vworkload.kb.io\" denied the request: spec.podSets[",
    "admission webhook \"vworkload.kb.io\" denied the request: spec.podSets.1: Invalid value: ",
    "Pod \"p\" is invalid: spec: Forbidden: ",
    "Internal error occurred: failed calling webhook \"m",
];

const ENDINGS: [&str; 5] =
    ["", ": field is immutable", "]: Invalid value: 1", "\" denied the request: no", ".kb.io\": refused"];
