//! Splunk's search results, which hold each record as it was indexed in `_raw`.

use super::{each, mixed_line};
use crate::decode::{
    json::{Json, Members},
    sink::{Flaw, Sink},
};

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [preview, result, results, messages] = envelope.pick(["preview", "result", "results", "messages"]);
    if !(preview.is_true() || preview.is_false()) {
        return false;
    }
    let has_failed =
        messages.elements().any(|message| ["ERROR", "FATAL"].iter().any(|bad| message.get("type").is(bad)));
    // An export follows its previews with the final rows, but a list of results that is a preview has no sequel.
    if has_failed || preview.is_true() && results.is_array() {
        sink.partial_answer("Splunk");
    }
    if result.exists() {
        row(sink, result);
    }
    each(sink, results, row);
    true
}

fn row(sink: &mut Sink, row: Json) {
    match row.get("_raw") {
        raw if raw.is_string() => mixed_line(sink, raw),
        _ => sink.flaw(Flaw::Invalid("a Splunk result without the field _raw: keep that field in the search")),
    }
}
