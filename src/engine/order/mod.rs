//! Puts observations in order, whenever they arrive and whatever their clocks say.
//!
//! The other layers are written for observations in order. When one comes late, the steps from its place on are undone
//! and applied again, so the outcome is the same as if it had come on time. Nothing here knows about Kueue.

mod clock_filter;
mod server_clocks;
mod step;
mod window;

pub use clock_filter::{ClockFilter, Counts, SHORT_LEAP};
pub use server_clocks::{ServerClocks, WrongClock};
pub use window::{HEAD_TABLE, Head, Window, step_row};

use crate::model::{Observation, Time};

/// The state that a [`Window`] feeds.
pub trait Replay {
    /// Applies an observation at `time`, which is later than its own if it came too late for its place.
    fn apply(&mut self, time: Time, observation: &Observation);

    /// The changes from now on belong to `step`.
    fn begin(&mut self, step: u64);

    /// Undoes `step` and all after it, and sets the clock back to `clock`.
    fn roll_back(&mut self, step: u64, clock: Time);

    /// The steps before `step` will not be undone.
    fn settle(&mut self, step: u64);

    /// The steps from `step` on are about to be undone or settled. This is the last chance to see what they changed.
    fn note_changes_since(&mut self, step: u64);

    /// Whether API servers' heartbeats are among the observations, so that a long silence is unusual.
    fn has_heartbeats(&self) -> bool;

    /// Whether a watch shows the changes too, so that an audit record adds little more than who made them.
    fn has_watch(&self) -> bool;

    fn has_audit_log(&self) -> bool;
}
