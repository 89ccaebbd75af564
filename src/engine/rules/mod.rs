//! The rules. Each is one file with its causes, state, detail, wording and tests, and knows nothing of the others.
//!
//! This file lists the rules and their thresholds. `support/` has what they are written with.

mod support;

use std::time::Duration;

pub use self::support::*;
use self::support::{registry::rules, settings::thresholds};

// A job has one leak at a time. Where two rules claim one, the claim of the earlier in this list counts.
rules! {
    "recreated" recreated: Recreated,
    "evictedRepeatedly" evicted_repeatedly: EvictedRepeatedly,
    "restartedRepeatedly" restarted_repeatedly: RestartedRepeatedly,
    "writeStorm" write_storm: WriteStorm,
    "writesRefused" writes_refused: WritesRefused,
    "leak" leak: Leak,
    "idlePods" idle_pods: IdlePods,
    "stuckGate" stuck_gate: StuckGate,
    "unadmitted" unadmitted: Unadmitted,
    "beyondQuota" beyond_quota: BeyondQuota,
    "unqueued" unqueued: Unqueued,
    "finalizer" finalizer: Finalizer,
    "suspended" suspended: Suspended,
    "admission" admission: Admission,
    "inadmissible" inadmissible: Inadmissible,
    "queueInactive" queue_inactive: QueueInactive,
    "starved" starved: Starved,
    "admissionCheck" admission_check: AdmissionCheck,
    "controller" controller: Controller,
}

pub mod admission;
pub mod admission_check;
pub mod beyond_quota;
pub mod controller;
pub mod evicted_repeatedly;
pub mod finalizer;
pub mod idle_pods;
pub mod inadmissible;
pub mod leak;
pub mod queue_inactive;
pub mod recreated;
pub mod restarted_repeatedly;
pub mod starved;
pub mod stuck_gate;
pub mod suspended;
pub mod unadmitted;
pub mod unqueued;
pub mod write_storm;
pub mod writes_refused;

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

thresholds! {
    times {
        recreated_within = minutes(5),
        recreated_window = minutes(10),
        eviction_window = minutes(60),
        eviction_round = Duration::from_secs(10),
        write_storm_window = minutes(1),
        writes_refused_over = minutes(2),
        eviction_stuck = minutes(2),
        owner_finished = minutes(2),
        owner_gone = minutes(2),
        no_pods = minutes(5),
        no_pods_backing_off = minutes(11),
        pods_not_running = minutes(20),
        pods_failing = minutes(5),
        restart_window = minutes(30),
        stuck_gate = minutes(2),
        unadmitted = minutes(2),
        unqueued = minutes(5),
        finalizer = minutes(5),
        suspended = minutes(5),
        suspended_under_deletion = minutes(2),
        admission = minutes(5),
        inadmissible = minutes(5),
        queue_inactive = minutes(5),
        starved_window = minutes(60),
        critical_blocking = Duration::from_secs(30),
        admission_check = minutes(120),
        controller = minutes(2),
        churn_quiet = minutes(15),
        relapse = minutes(15),
    }
    counts {
        recreations_holding_quota = 1,
        recreations = 3,
        eviction_rounds = 5,
        readiness_timeouts = 3,
        restart_rounds = 10,
        starved_rounds = 3,
        write_storm_writes = 120,
        writes_refused = 5,
        critical_recreations = 3,
        critical_gpu_hours = 8,
    }
}
