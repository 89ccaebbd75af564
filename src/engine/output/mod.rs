//! What the engine hands out: the report, its blind spots, timelines, usage and statistics.

mod blind_spots;
mod queues;
mod report;
mod stats;
mod timeline;
mod usage;

pub use self::{
    blind_spots::blind_spots,
    report::Reader,
    stats::{Counter, Milestone, Stats},
    timeline::TimelineWriter,
    usage::UsageLedger,
};
