//! The JSON reader: no text makes it panic, all kernels agree, and it sees in valid JSON what serde_json sees.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the target uses only a part of it")]
#[path = "../src/decode/json/mod.rs"]
mod json;
#[allow(dead_code, unused_imports, reason = "the target uses only a part of it")]
#[path = "../src/model/mod.rs"]
mod model;

use json::{Document, Index, Json, Kernel, Members};
use serde_json::Value;

/// serde_json goes no deeper.
const MOST_LEVELS: usize = 128;

/// Builds the tree that the reader sees, and calls each way of reading a value on the way.
fn rebuild(json: Json, levels: usize) -> Value {
    let Some(levels) = levels.checked_sub(1) else { return Value::Null };
    _ = (json.time_in_utc(), json.number(), json.word(), json.id(), json.sym(), json.is_filled());
    if json.is_object() {
        let picked = json.pick(["a", "b"]).map(Json::raw);
        assert_eq!(json.pick_in_order(&["a", "b"]).map(Json::raw), picked);
        assert_eq!(Members::new(json).pick(["a", "b"]).map(Json::raw), picked);
        let mut members = serde_json::Map::new();
        json.members(|key, value| _ = members.insert(json::lossy(key).into(), rebuild(value, levels)));
        members.into()
    } else if json.is_array() {
        json.elements().map(|element| rebuild(element, levels)).collect()
    } else if json.is_string() {
        let text = json.text();
        assert!(str::from_utf8(text.as_bytes()).is_ok());
        text.into()
    } else {
        serde_json::from_slice(json.raw()).unwrap_or_default()
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let expected = serde_json::from_slice::<Value>(text).ok();
    let read = |kernel: Kernel| {
        let mut index = Index::new(kernel);
        // An index is used again for each record, so it must not keep anything of an earlier text.
        index.build(&br#"{"a":["\"#.repeat(100));
        let document = Document::new(text.trim_ascii(), &mut index);
        let root = document.root(0);
        let is_too_deep = root.is_deeper_than(MOST_LEVELS);
        let tree = rebuild(root, MOST_LEVELS + 1);
        let is_sound = document.balanced() && !root.take_broken();
        if let Some(expected) = &expected {
            assert!(is_sound && !is_too_deep);
            assert_eq!(&tree, expected);
        }
        (tree, is_sound, document.headless(), (!is_too_deep).then(|| root.digest()))
    };
    let seen: Vec<_> = Kernel::available().into_iter().map(read).collect();
    assert!(seen.iter().all(|other| *other == seen[0]));
});
