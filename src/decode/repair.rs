//! Makes up for what log services do to a record: dropping its time's zone, and cutting it off.

use super::{
    json::{Document, Json},
    sink::Flaw,
};
use crate::model::Time;

/// Reads a record's time that is not RFC 3339. Panther drops the zone after converting to UTC, and adds `p_log_type`
/// to each record. From anyone else, a time without a zone could be hours off.
#[cold]
pub fn zoneless_time(record: Json, time: Json, if_invalid: &'static str) -> Result<Time, Flaw> {
    match time.time_in_utc() {
        Some(time) if record.get("p_log_type").exists() => Ok(time),
        Some(_) => Err(Flaw::Invalid("a record whose time has no zone: export times as RFC 3339")),
        None => Err(Flaw::Invalid(if_invalid)),
    }
}

/// Closes an audit record that a log service cut off, and gives `None` for any other text.
///
/// The API server writes who did what first, then the bodies, then the times. So what is left is a record without
/// bodies, which takes the time at which the service logged it.
pub fn close_cut_record(document: &Document, logged_at: Time) -> Option<Vec<u8>> {
    let record = document.root(0);
    let (mut end, mut has_status, mut has_time) = (0, false, false);
    record.members(|key, value| {
        if let Some(value_end) = document.end_of(value.start()) {
            end = value_end;
            has_status |= key == b"responseStatus";
            has_time |= key == b"stageTimestamp";
        }
    });
    record.take_broken();
    let time = if has_time { String::new() } else { format!(r#","stageTimestamp":"{logged_at}""#) };
    has_status.then(|| [&record.raw()[..end], time.as_bytes(), b"}"].concat())
}
