//! What people look at: the page, the HTML report, redaction, `waste` and the dashboards.

mod browser;
mod cluster;
mod connection;
mod dashboards;
mod figures;
mod findings;
mod prometheus;
mod redact;
mod scenes;
mod timelines;
mod views;
mod waste;

use crate::support::{daemon::Daemon, recordings};

const RACE: &str = "kueue-0.14-race";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";

/// A daemon that has been sent the recording of the race.
fn daemon_after_race() -> Daemon {
    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &recordings::lines(RACE));
    daemon
}
