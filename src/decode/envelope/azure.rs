//! AKS: diagnostic records from Event Hubs or storage, and rows of Log Analytics' tables.

use super::{dated_line, each, text, value};
use crate::decode::{
    json::{Json, Members},
    sink::Sink,
};

/// The columns of `AKSAudit` and `AKSAuditAdmin`, with the audit record's names for them.
const COLUMNS: [(&str, &str); 12] = [
    ("AuditId", "auditID"),
    ("Stage", "stage"),
    ("RequestUri", "requestURI"),
    ("Verb", "verb"),
    ("UserAgent", "userAgent"),
    ("RequestReceivedTime", "requestReceivedTimestamp"),
    ("StageReceivedTime", "stageTimestamp"),
    ("User", "user"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("RequestObject", "requestObject"),
    ("ResponseObject", "responseObject"),
];

/// From here on the columns hold JSON.
const FIRST_DYNAMIC: usize = 7;

pub fn read(sink: &mut Sink, envelope: &Members) -> bool {
    let [records, properties, resource, row_resource, audit_id, legacy, tables] =
        envelope.pick(["records", "properties", "resourceId", "_ResourceId", "AuditId", "log_s", "tables"]);
    // Firehose has `records` too.
    if records.elements().next().is_some_and(|first| !first.get("data").exists()) && !envelope.get("requestId").exists()
    {
        each(sink, records, value);
    } else if properties.is_object() && (resource.exists() || envelope.get("category").exists()) {
        name_cluster(sink, resource);
        dated_line(sink, properties.get("log"), envelope.get("time").time());
    } else if audit_id.exists() {
        name_cluster(sink, row_resource);
        row(sink, envelope.pick(COLUMNS.map(|(column, _)| column)));
    } else if legacy.exists() {
        name_cluster(sink, row_resource);
        dated_line(sink, legacy, envelope.get("TimeGenerated").time());
    } else if tables.is_array() {
        if envelope.get("error").is_object() {
            sink.partial_answer("Log Analytics");
        }
        tables.elements().for_each(|one| table(sink, one));
    } else {
        return false;
    }
    true
}

/// The query API's answer: `{"columns": [{"name": ..}], "rows": [[..]]}`.
fn table(sink: &mut Sink, table: Json) {
    let [columns, rows] = table.pick(["columns", "rows"]);
    let place = |name: &str| columns.elements().position(|column| column.get("name").is(name));
    let (places, resource, legacy) = (COLUMNS.map(|(column, _)| place(column)), place("_ResourceId"), place("log_s"));
    let generated = place("TimeGenerated");
    each(sink, rows, |sink, cells| {
        let all: Vec<_> = cells.elements().collect();
        let cell = |place: Option<usize>| place.and_then(|n| all.get(n).copied()).unwrap_or(cells.absent());
        name_cluster(sink, cell(resource));
        if legacy.is_some() {
            dated_line(sink, cell(legacy), cell(generated).time())
        } else {
            row(sink, places.map(cell))
        }
    });
}

/// Writes the row as the audit record that it was made from.
fn row(sink: &mut Sink, cells: [Json; COLUMNS.len()]) {
    let mut record = br#"{"kind":"Event""#.to_vec();
    for (n, ((_, key), cell)) in COLUMNS.iter().zip(cells).enumerate() {
        // Exports turn JSON into strings. A word such as `None` or `skipped-too-big-size-object` stands for none.
        let content = if n >= FIRST_DYNAMIC && cell.is_string() { cell.bytes() } else { cell.raw().into() };
        if cell.exists() && (n < FIRST_DYNAMIC || matches!(content.first(), Some(b'{' | b'['))) {
            [b",\"", key.as_bytes(), b"\":", &content].iter().for_each(|part| record.extend_from_slice(part));
        }
    }
    record.push(b'}');
    text(sink, &record);
}

/// The ID ends in `/managedClusters/NAME`, in capitals or not as the service pleases.
fn name_cluster(sink: &mut Sink, resource: Json) {
    let resource = resource.text();
    let mut parts = resource.rsplit('/');
    if let (Some(name), Some(kind)) = (parts.next(), parts.next())
        && kind.eq_ignore_ascii_case("managedClusters")
    {
        sink.name_cluster(&name.to_ascii_lowercase());
    }
}
