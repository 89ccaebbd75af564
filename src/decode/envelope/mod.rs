//! Tells what a JSON document is by its keys, and unwraps it until records appear.

mod aws;
mod azure;
mod datadog;
mod google;
mod kubernetes;
mod shippers;
mod splunk;

use base64::Engine;

use super::{
    Rejection,
    audit::Record,
    forwarded, frame,
    json::{Document, Json, Members},
    sink::{Flaw, Sink},
    snapshot::{self, Source},
    unpack,
};
use crate::model::Time;

/// The deepest real nesting, CloudWatch in Firehose, takes five.
const MOST_ENVELOPES: u8 = 16;

/// Reads the document at `start`, and gives its end.
pub fn document(sink: &mut Sink, document: &Document, start: usize) -> usize {
    let root = document.root(start);
    if root.is_object() {
        return object(sink, root, &Source::Alone);
    }
    let end = document.end_of(start).unwrap_or(start + root.raw().len());
    value(sink, root.ending_at(end));
    end
}

/// Reads whatever an envelope holds: a record, a list, another envelope, or any of them as a string.
fn value(sink: &mut Sink, json: Json) {
    if json.is_object() {
        object(sink, json, &Source::Alone);
    } else if json.is_array() {
        inside(sink, json, |sink| each(sink, json, value));
    } else if json.is_string() {
        let content = json.bytes();
        if json.take_broken() { sink.flaw(Flaw::Broken) } else { text(sink, &content) }
    } else {
        sink.flaw(Flaw::Unknown);
    }
}

#[inline(always)]
fn object(sink: &mut Sink, json: Json, source: &Source) -> usize {
    match Record::in_order(json) {
        Some(record) if record.is_audit() => audit_record(sink, &record),
        _ => other_object(sink, &Members::new(json), source),
    }
}

#[inline(always)]
fn audit_record(sink: &mut Sink, record: &Record) -> usize {
    sink.record(record.json, |sink| record.read(sink));
    record.json.start() + record.json.raw().len()
}

#[inline(never)]
fn other_object(sink: &mut Sink, object: &Members, source: &Source) -> usize {
    let (json, record) = (object.json, Record::in_any_order(object));
    if record.is_audit() {
        return audit_record(sink, &record);
    }
    inside(sink, json, |sink| unwrap(sink, object, source));
    json.start() + json.raw().len()
}

fn unwrap(sink: &mut Sink, object: &Members, source: &Source) {
    let (json, [version, kind]) = (object.json, object.pick(["kueuewatch", "kind"]));
    if version.exists() {
        return forwarded::read(sink, json, version);
    }
    if kind.is("KueuewatchSnapshot") {
        return snapshot::header(sink, json);
    }
    let known = kubernetes::read(sink, object, source)
        || google::read(sink, object)
        || azure::read(sink, object)
        || splunk::read(sink, object)
        || aws::read(sink, object)
        || datadog::read(sink, object)
        || shippers::read(sink, object);
    if !known {
        sink.flaw(if json.take_broken() { Flaw::Broken } else { Flaw::Unknown });
    }
}

/// Reads an envelope's content. What the envelope says holds only for that, and damage to it is reported once.
fn inside(sink: &mut Sink, envelope: Json, read: impl FnOnce(&mut Sink)) {
    let (flaws, was_broken) = (sink.flaws, envelope.take_broken());
    deeper(sink, read);
    if (envelope.take_broken() || was_broken) && sink.flaws == flaws {
        sink.flaw(Flaw::Broken);
    }
}

fn deeper(sink: &mut Sink, read: impl FnOnce(&mut Sink)) {
    if sink.context.depth >= MOST_ENVELOPES {
        sink.batch.over_limit += 1;
        return sink.flaw(Flaw::Invalid("envelopes nested too deeply"));
    }
    let outer = sink.context.clone();
    sink.context.depth += 1;
    read(sink);
    sink.context = outer;
}

/// Reads each element of a list, and numbers them for problems unless an outer list already does.
fn each(sink: &mut Sink, list: Json, mut read: impl FnMut(&mut Sink, Json)) {
    let (outer, flaws) = (sink.context.item, sink.flaws);
    let mut broken = list.take_broken();
    for (n, element) in list.elements().enumerate() {
        if sink.has_given_up() {
            break;
        }
        // Finding an element also looks at what follows it. Damage there must not be blamed on the element.
        broken |= list.take_broken();
        sink.context.item = outer.or(Some(n as u64 + 1));
        read(sink, element);
    }
    sink.context.item = outer;
    if (list.take_broken() || broken) && sink.flaws == flaws {
        sink.flaw(Flaw::Broken);
    }
}

/// Reads text that was found inside something else.
pub fn text(sink: &mut Sink, content: &[u8]) {
    deeper(sink, |sink| frame::read(sink, content));
}

/// Reads bytes that may be compressed or in UTF-16.
pub fn packed(sink: &mut Sink, bytes: &[u8], read: fn(&mut Sink, &[u8])) {
    if !unpack::is_packed(bytes) {
        return read(sink, bytes);
    }
    let (content, sound) = unpack::bytes(bytes, sink.budget.saturating_add(1));
    let Some(left) = sink.budget.checked_sub(content.len() as u64) else {
        sink.rejection = Some(Rejection::TooLarge(sink.decoder.limits.body_bytes));
        sink.budget = 0;
        return sink.flaw(Flaw::Invalid("compressed data that unpacks to more than the limit"));
    };
    sink.budget = left;
    let flaws = sink.flaws;
    read(sink, &content);
    if !sound && sink.flaws == flaws {
        sink.flaw(Flaw::Invalid("compressed data that is damaged or cut off"));
    }
    // A file has no limit as a whole.
    if sink.snapshot.is_some() {
        sink.budget += content.len() as u64;
    }
}

fn base64(sink: &mut Sink, encoded: Json) {
    use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
    let text = encoded.text();
    let text = text.trim_end_matches('=');
    match STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text)) {
        Ok(bytes) if encoded.is_string() => packed(sink, &bytes, self::text),
        _ => sink.flaw(Flaw::Invalid("data that is not base64")),
    }
}

/// Like `mixed_line`, for a service that cuts long lines off, and says when it logged each.
fn dated_line(sink: &mut Sink, line: Json, logged_at: Option<Time>) {
    sink.context.logged_at = logged_at;
    mixed_line(sink, line);
    sink.context.logged_at = None;
}

/// Reads a line of a cloud's control-plane log, which holds the audit log among others.
fn mixed_line(sink: &mut Sink, line: Json) {
    let outer = std::mem::replace(&mut sink.context.mixed, true);
    // Other components quote JSON in their messages.
    if line.is_string() && !line.raw()[1..].trim_ascii_start().starts_with(b"{") {
        sink.foreign()
    } else {
        value(sink, line)
    }
    sink.context.mixed = outer;
}
