//! Datadog's log archives, and the answers of its search API.

use super::{each, mixed_line};
use crate::decode::{
    json::{Json, Members},
    sink::{Flaw, Sink},
};

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [id, date, data, meta] = envelope.pick(["_id", "date", "data", "meta"]);
    if id.is_string() && date.is_string() {
        log(sink, envelope.json);
    } else if data.elements().next().is_some_and(|first| first.get("type").is("log")) {
        if meta.get("status").is("timeout") || meta.get("warnings").is_filled() {
            sink.partial_answer("Datadog");
        }
        each(sink, data, |sink, entry| log(sink, entry.get("attributes")));
    } else {
        return false;
    }
    true
}

/// Datadog parses a line of JSON into `attributes`, and leaves any other line in `message`.
fn log(sink: &mut Sink, log: Json) {
    let [attributes, message] = log.pick(["attributes", "message"]);
    if attributes.get("auditID").exists() && was_remapped(attributes) {
        sink.flaw(Flaw::Invalid(
            "an audit record whose fields a Datadog pipeline has moved: have its remappers preserve their sources",
        ));
    } else if message.is_filled() && !attributes.get("auditID").exists() {
        mixed_line(sink, message);
    } else {
        mixed_line(sink, attributes);
    }
}

/// Whether a field is only under Datadog's own name for it. Reading on would take a write for a failure, a dry run
/// for a write, or lose its actor.
fn was_remapped(record: Json) -> bool {
    [
        ("verb", "http.method"),
        ("responseStatus.code", "http.status_code"),
        ("requestURI", "http"),
        ("user.username", "usr"),
    ]
    .into_iter()
    .any(|(own, datadogs)| !record.at(own).exists() && record.at(datadogs).exists())
}
