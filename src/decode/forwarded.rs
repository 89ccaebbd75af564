//! The message that `forward` sends: observations that another kueuewatch has already decoded.

use serde::Serialize;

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
