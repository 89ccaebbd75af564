//! Framing and all that it leads to: no input makes the decoder panic or miscount lines, and splitting a sound file
//! neither loses nor repeats a record.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the target uses only a part of it")]
#[path = "../src/decode/mod.rs"]
mod decode;
#[allow(dead_code, unused_imports, reason = "the target uses only a part of it")]
#[path = "../src/model/mod.rs"]
mod model;
#[allow(dead_code, unused_imports, unused_macros, reason = "the target uses only a part of it")]
#[path = "../src/stored/mod.rs"]
mod stored;

use decode::{Cut, Decoder, Limits};
use model::OwnerTable;

thread_local! {
    static DECODER: Decoder = Decoder::new(OwnerTable::default(), Limits { body_bytes: 1 << 16, ..Limits::default() });
}

fn check(decoder: &Decoder, text: &[u8]) {
    _ = decoder.body(text);
    if decode::is_yaml(text) {
        decoder.yaml(text);
    }
    let whole = decoder.text(text);
    assert_eq!(whole.lines, memchr::memchr_iter(b'\n', text).count() as u64);

    let (read, unread) = text.split_at(text.len() * 3 / 4);
    let (mut head, mut tail) = (read.to_vec(), vec![]);
    if decode::split(&mut head, &mut tail, if text.len().is_multiple_of(2) { Cut::AlsoInList } else { Cut::InList })
        .is_some()
    {
        tail.extend_from_slice(unread);
        let records = decoder.text(&head).batch.records() + decoder.text(&tail).batch.records();
        if serde_json::Deserializer::from_slice(text).into_iter::<serde_json::Value>().all(|value| value.is_ok())
            && whole.batch.unreadable() == 0
        {
            assert_eq!(records, whole.batch.records());
        }
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| DECODER.with(|decoder| check(decoder, text)));
