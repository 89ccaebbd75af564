//! What the engine hands out: the report, its blind spots, timelines and statistics.

mod blind_spots;
mod report;
mod stats;
mod timeline;

pub use self::{
    blind_spots::blind_spots,
    report::Reader,
    stats::{Counter, Milestone, Stats},
    timeline::TimelineWriter,
};
