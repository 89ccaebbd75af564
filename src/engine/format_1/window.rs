//! The observations that were still open to reordering.

use std::time::Duration;

use anyhow::Context as _;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{NewRows, OldRows, tag};
use crate::{
    engine::order::{self, ClockFilter, Counts, HEAD_TABLE, step_row},
    model::Time,
    stored::v1,
};

/// The log, which follows the window, reaches no further than this.
const LOGGED: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Head {
    first_step: u64,
    settled: Option<v1::SortKey>,
    door: Door,
}

#[derive(Deserialize)]
struct Door {
    parked: Vec<v1::Observation>,
    used: u64,
    duplicates: u64,
    too_late: u64,
    absurd: u64,
}

fn unpack(compressed: &[u8]) -> anyhow::Result<Vec<(v1::SortKey, v1::Observation)>> {
    v1::decode(&zstd::decode_all(compressed)?)
}

pub(super) fn migrate(old: &OldRows<'_>, new: &mut NewRows) -> anyhow::Result<()> {
    let mut clock = Time::MIN;
    if let Some(Head { first_step, settled, door }) = old.cell(tag::HEAD)? {
        clock = settled.map_or(clock, |settled| settled.time.into());
        let last_too_late = (door.too_late > 0).then_some(clock);
        let Door { parked, used, duplicates, too_late, absurd } = door;
        let filter = ClockFilter {
            parked: v1::each(parked),
            counts: Counts { used, duplicates, too_late, last_too_late, absurd },
        };
        new.put(HEAD_TABLE, (), order::Head { first_step, settled: settled.map(Into::into), filter });
    }
    for (number, compressed) in old.rows::<u64, ByteBuf>(tag::STEPS)? {
        let step = unpack(&compressed).with_context(|| format!("cannot read step {number} in format 1"))?;
        clock = step.last().map_or(clock, |(place, _)| clock.max(place.time.into()));
        new.push(step_row(number, step.into_iter().map(|(place, seen)| (place.into(), seen.into())).collect()));
    }
    new.put("first-release-until", (), clock + LOGGED);
    Ok(())
}
