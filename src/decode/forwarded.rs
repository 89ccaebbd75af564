//! The message that `forward` sends: observations that another kueuewatch has already decoded.

use serde::Serialize;

use super::{
    Rejection,
    json::Json,
    sink::{Flaw, Sink},
};
use crate::model::Observation;

pub const VERSION: u64 = 1;

/// One line of JSON, with no line end. Without a cluster, the receiver uses that of the route or topic.
pub fn encode(cluster: Option<&str>, records: u64, unreadable: u64, observations: &[Observation]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Message<'a> {
        kueuewatch: u64,
        cluster: Option<&'a str>,
        records: u64,
        unreadable: u64,
        observations: &'a [Observation],
    }
    serde_json::to_vec(&Message { kueuewatch: VERSION, cluster, records, unreadable, observations })
        .expect("observations hold no map with other keys than strings")
}

pub(super) fn read(sink: &mut Sink, message: Json, version: Json) {
    match version.number() {
        Some(1..=VERSION) => {}
        Some(newer @ 2..) => {
            sink.rejection = Some(Rejection::Newer(newer));
            return sink.flaw(Flaw::Invalid("a forwarded message from a newer kueuewatch: upgrade this one"));
        }
        _ => return sink.flaw(Flaw::Unknown),
    }
    let [cluster, records, unreadable, observations] =
        message.pick(["cluster", "records", "unreadable", "observations"]);
    sink.name_cluster(&cluster.text());
    let Some(n) = sink.group().filter(|_| observations.is_array()) else {
        return sink.flaw(Flaw::Invalid("a forwarded message without observations"));
    };
    let group = &mut sink.batch.groups[n];
    group.records += u64::from(records.count().unwrap_or(0));
    group.unreadable += u64::from(unreadable.count().unwrap_or(0));
    for (item, observation) in (1..).zip(observations.elements()) {
        sink.context.item = Some(item);
        // serde's errors quote the input.
        let invalid = |_| Flaw::Invalid("a forwarded observation that this kueuewatch cannot read");
        match sink.check_size(observation).and_then(|()| serde_json::from_slice(observation.raw()).map_err(invalid)) {
            Ok(observation) => sink.batch.groups[n].observations.push(observation),
            Err(flaw) => sink.flaw(flaw),
        }
    }
}
