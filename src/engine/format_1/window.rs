//! The observations that were still open to reordering.

use anyhow::Context as _;
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{NewRows, OldRows, tag};
use crate::{
    engine::order::{self, ClockFilter, Counts, HEAD_TABLE, step_row},
    stored::v1,
};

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
    if let Some(Head { first_step, settled, door }) = old.cell(tag::HEAD)? {
        let Door { parked, used, duplicates, too_late, absurd } = door;
        let filter = ClockFilter { parked: v1::each(parked), counts: Counts { used, duplicates, too_late, absurd } };
        new.put(HEAD_TABLE, (), order::Head { first_step, settled: settled.map(Into::into), filter });
    }
    for (number, compressed) in old.rows::<u64, ByteBuf>(tag::STEPS)? {
        let step = unpack(&compressed).with_context(|| format!("cannot read step {number} in format 1"))?;
        new.push(step_row(number, step.into_iter().map(|(place, seen)| (place.into(), seen.into())).collect()));
    }
    Ok(())
}
