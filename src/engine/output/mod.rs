//! What the engine hands out: the report, its blind spots, timelines, usage, statistics, and the answers to questions.

mod blind_spots;
mod deeds;
mod idle_quota;
mod names;
mod past_waits;
mod queues;
mod report;
mod stats;
mod timeline;
mod usage;
mod why;
mod workloads;

pub use self::{
    blind_spots::blind_spots,
    deeds::DeedWriter,
    idle_quota::IdleQuota,
    names::search,
    past_waits::PastWaits,
    report::Reader,
    stats::{ADMISSION_BOUNDS, Counter, Milestone, OTHER_NAMES, Stats},
    timeline::TimelineWriter,
    usage::UsageLedger,
    why::why,
    workloads::workloads,
};
