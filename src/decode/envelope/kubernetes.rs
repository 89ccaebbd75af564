//! What Kubernetes itself prints: lists, watch events, Events and other objects.

use super::{each, object, value};
use crate::{
    decode::{
        json::Members,
        sink::{Flaw, Sink},
        snapshot::{self, Source},
    },
    model::Kind,
};

pub fn read(sink: &mut Sink, envelope: &Members, source: &Source) -> bool {
    let [api_version, kind, metadata, items, involved, regarding, change, changed] =
        envelope.pick(["apiVersion", "kind", "metadata", "items", "involvedObject", "regarding", "type", "object"]);
    let kind_name = kind.sym();
    if involved.or(regarding).is_object() {
        snapshot::event(sink, envelope.json, source);
    } else if !matches!(source, Source::List(_)) && (items.is_array() || kind_name.ends_with("List")) {
        if items.exists() && !items.is_array() {
            sink.flaw(Flaw::Invalid("a list whose items are not an array"));
        }
        // One page of a longer list.
        if let Some(snapshot) = &mut sink.snapshot {
            snapshot.damaged |= metadata.get("continue").is_filled();
        }
        let implied = kind_name.strip_suffix("List").filter(|name| !matches!(*name, "" | "Event"));
        let source = Source::List(implied.map(|name| Kind::from_api_version(&api_version.sym(), name)));
        each(sink, items, |sink, item| {
            if item.is_object() {
                object(sink, item, &source);
            } else if item.exists() {
                sink.flaw(Flaw::Unknown);
            } else {
                sink.flaw(Flaw::Invalid("an item that is null, or whose YAML is broken or cut off"));
            }
        });
    } else if changed.is_object() && change.is_string() {
        match &*change.bytes() {
            b"DELETED" => _ = object(sink, changed, &Source::Deleted),
            b"ADDED" | b"MODIFIED" => value(sink, changed),
            b"BOOKMARK" | b"ERROR" => {}
            _ => return false,
        }
    } else if metadata.is_object()
        && !matches!(kind_name.as_str(), "Status" | "Event")
        && (api_version.exists() || matches!(source, Source::List(_)))
    {
        snapshot::object(sink, envelope.json, source);
    } else {
        return false;
    }
    true
}
