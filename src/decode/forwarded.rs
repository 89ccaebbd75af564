//! The message that `forward` sends: observations that another kueuewatch has already decoded.
//!
//! Versions 1 and 2 have the same outer fields, and differ in how an observation is written.

use serde::Serialize;

use super::{
    Rejection,
    json::Json,
    sink::{Flaw, Sink},
};
use crate::{
    model::Observation,
    stored::{Stored, v1},
};

pub const VERSION: u64 = 2;

type Form = <Observation as Stored>::Form;

/// One line of JSON, with no line end. Without a cluster, the receiver uses that of the route or topic.
pub fn encode(cluster: Option<&str>, records: u64, unreadable: u64, observations: &[Observation]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Message<'a> {
        kueuewatch: u64,
        cluster: Option<&'a str>,
        records: u64,
        unreadable: u64,
        observations: Vec<Form>,
    }
    let observations = observations.iter().map(Stored::store).collect();
    serde_json::to_vec(&Message { kueuewatch: VERSION, cluster, records, unreadable, observations })
        .expect("forms are plain data")
}

/// Adds the message to the schema.
#[cfg(test)]
pub fn describe(schema: &mut crate::stored::Schema) {
    let (empty, form) = (String::from_utf8(encode(None, 0, 0, &[])).unwrap(), Observation::describe(schema));
    crate::stored::define(schema, "in a forwarded message", format!("{empty} with {form}"));
}

pub(super) fn read(sink: &mut Sink, message: Json, version: Json) {
    let parse: fn(&[u8]) -> serde_json::Result<Observation> = match version.number() {
        Some(1) => |json| serde_json::from_slice::<v1::Observation>(json).map(Into::into),
        Some(VERSION) => |json| serde_json::from_slice(json).map(Observation::load),
        Some(newer @ VERSION..) => {
            sink.rejection = Some(Rejection::Newer(newer));
            return sink.flaw(Flaw::Invalid("a forwarded message from a newer kueuewatch: upgrade this one"));
        }
        _ => return sink.flaw(Flaw::Unknown),
    };
    let [cluster, records, unreadable, observations] =
        message.pick(["cluster", "records", "unreadable", "observations"]);
    sink.name_cluster(&cluster.text());
    let Some(n) = sink.group().filter(|_| observations.is_array()) else {
        return sink.flaw(Flaw::Invalid("a forwarded message without observations"));
    };
    if let Some((records, unreadable)) = records.count().zip(unreadable.count()) {
        let group = &mut sink.batch.groups[n];
        group.records += u64::from(records);
        group.unreadable += u64::from(unreadable);
    } else {
        sink.flaw(Flaw::Invalid("a forwarded message whose `records` or `unreadable` is not a count"));
    }
    for (item, observation) in (1..).zip(observations.elements()) {
        sink.context.item = Some(item);
        // serde's errors quote the input.
        let invalid = |_| Flaw::Invalid("a forwarded observation that this kueuewatch cannot read");
        match sink.check_size(observation).and_then(|()| parse(observation.raw()).map_err(invalid)) {
            Ok(observation) => sink.batch.groups[n].observations.push(observation),
            Err(flaw) => sink.flaw(flaw),
        }
    }
}
