//! Log shippers and stores: Fluent Bit, Vector, Filebeat, Elastic Agent, Loki and OTLP/JSON.

use super::{each, text, value};
use crate::decode::{
    json::{Json, Members},
    sink::{Flaw, Sink},
};

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [otlp, streams, data, kubernetes, hits, source, parsed, log, message, line] = envelope.pick([
        "resourceLogs",
        "streams",
        "data",
        "kubernetes",
        "hits",
        "_source",
        "json",
        "log",
        "message",
        "line",
    ]);
    let loki = streams.or(data.get("result"));
    if otlp.is_array() {
        otlp.elements().for_each(|resource| otlp_resource(sink, resource));
    } else if loki.is_array() {
        for stream in loki.elements() {
            each(sink, stream.get("values"), |sink, entry| {
                value(sink, entry.elements().nth(1).unwrap_or(entry.absent()))
            });
        }
    } else if hits.get("hits").is_array() {
        if envelope.get("timed_out").is_true()
            || envelope.json.at("_shards.failed").number().is_some_and(|failed| failed > 0)
        {
            sink.partial_answer("Elasticsearch");
        }
        each(sink, hits.get("hits"), value);
    } else {
        // Filebeat's `log` is an object that names the file, so a string goes first.
        let string = [log, message, line].into_iter().find(|field| field.is_string());
        let object = [kubernetes.get("audit"), source, parsed].into_iter().find(|field| field.is_object());
        match object.or(string).or([message, log].into_iter().find(|field| field.is_object())) {
            Some(content) => value(sink, content),
            None => return false,
        }
    }
    true
}

fn otlp_resource(sink: &mut Sink, resource: Json) {
    let [about, scopes] = resource.pick(["resource", "scopeLogs"]);
    let outer = sink.context.cluster.clone();
    if let Some(name) = about.get("attributes").elements().find(|pair| pair.get("key").is("k8s.cluster.name")) {
        sink.name_cluster(&name.at("value.stringValue").text());
    }
    for scope in scopes.elements() {
        each(sink, scope.get("logRecords"), |sink, record| {
            let body = record.get("body");
            let string = body.get("stringValue");
            if string.exists() {
                return value(sink, string);
            }
            let mut plain = vec![];
            match untag(body, &mut plain, sink.decoder.limits.nesting.min(MOST_LEVELS)) {
                Some(()) => text(sink, &plain),
                None => sink.flaw(Flaw::TooDeep),
            }
        });
    }
    sink.context.cluster = outer;
}

/// Keeps `untag` within a thread's stack whatever the configured limit.
const MOST_LEVELS: usize = 256;

/// Writes OTLP's `AnyValue` as plain JSON. Fails if it is nested more than `levels` deep.
fn untag(any: Json, out: &mut Vec<u8>, levels: usize) -> Option<()> {
    let [string, boolean, integer, double, array, map] =
        any.pick(["stringValue", "boolValue", "intValue", "doubleValue", "arrayValue", "kvlistValue"]);
    if array.or(map).exists() {
        let levels = levels.checked_sub(1)?;
        out.push(if map.exists() { b'{' } else { b'[' });
        for (n, entry) in map.or(array).get("values").elements().enumerate() {
            out.extend_from_slice(if n > 0 { b"," } else { b"" });
            if map.exists() {
                let [key, value] = entry.pick(["key", "value"]);
                out.extend_from_slice(if key.is_string() { key.raw() } else { b"\"\"" });
                out.push(b':');
                untag(value, out, levels)?;
            } else {
                untag(entry, out, levels)?;
            }
        }
        out.push(if map.exists() { b'}' } else { b']' });
    } else if let Ok(integer) = integer.numeral().parse::<i64>() {
        out.extend(integer.to_string().bytes());
    } else {
        let scalar = string.or(boolean).or(double);
        out.extend_from_slice(if scalar.exists() { scalar.raw() } else { b"null" });
    }
    Some(())
}
