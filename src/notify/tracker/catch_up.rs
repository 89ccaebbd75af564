//! Tells from a cluster's clock whether old records are still being caught up on.
//!
//! While they are, a finding that fires may be resolved by the very next batch, so nothing new is announced. An old
//! clock alone is no reason to wait: a source that stays late, or a log that has ended, must still alert.

use std::time::Duration;

use crate::model::Time;

/// A clock that is less than this behind the wall clock is in the present.
const PRESENT: Duration = Duration::from_secs(5 * 60);
/// Catching up has ended when the clock has not raced for this long.
const CALM: Duration = Duration::from_secs(5);
/// The same, while a source says that it has more. It may be stuck, so the wait is still bounded.
const CALM_WITH_BACKLOG: Duration = Duration::from_secs(60);

/// What a cluster's sources know about their distance from the present. It is the one state from which follow whether
/// the clock moves in a silence, whether alerts wait, and whether readers are told that a backlog is being read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeliness {
    /// Records are handled as they come. The clock shows whether they are old.
    #[default]
    Live,
    /// A source knows that it has more to read.
    Backlog,
    /// A log is played at a chosen speed, and its time stands for the present.
    Replay,
    /// The cluster's state is being rebuilt from Kafka, or another analyzer has taken the cluster. Its findings are not
    /// passed on at all, since they may have been announced and resolved by that analyzer.
    Handover,
}

#[derive(Debug, Default)]
pub(super) struct CatchUp {
    timeliness: Timeliness,
    /// A wall time and the cluster's clock then, to measure the clock's speed from.
    anchor: Option<(Time, Time)>,
    raced_at: Option<Time>,
}

impl CatchUp {
    /// For a cluster whose state was just rebuilt, and whose clock is not known yet.
    pub fn rebuilt(now: Time) -> Self {
        Self { raced_at: Some(now), ..Self::default() }
    }

    pub fn observe(&mut self, clock: Option<Time>, timeliness: Timeliness, now: Time) {
        self.timeliness = timeliness;
        let Some(clock) = clock else { return };
        if timeliness == Timeliness::Replay || now.since(clock) < PRESENT {
            (self.anchor, self.raced_at) = (Some((now, clock)), None);
            return;
        }
        let raced = self.anchor.is_none_or(|(at, then)| clock.since(then) > 2 * now.since(at) + Duration::from_secs(2));
        if raced {
            self.raced_at = Some(now);
        }
        if raced || self.anchor.is_some_and(|(at, _)| now.since(at) > CALM) {
            self.anchor = Some((now, clock));
        }
    }

    pub fn tick(&mut self, now: Time) {
        let calm = if self.timeliness == Timeliness::Backlog { CALM_WITH_BACKLOG } else { CALM };
        self.raced_at.take_if(|at| now.since(*at) >= calm || *at > now);
    }

    pub fn is_catching_up(&self) -> bool {
        self.raced_at.is_some()
    }

    pub fn is_replay(&self) -> bool {
        self.timeliness == Timeliness::Replay
    }
}
