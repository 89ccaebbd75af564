//! What is remembered of a pod, and the one state that it is counted in.

use super::{JobId, Object};
use crate::{
    model::{Gates, Phase, Sym},
    stored::{choice, record},
};

pub const KUEUE_GATES: Gates = Gates::ADMISSION.union(Gates::TOPOLOGY).union(Gates::ELASTIC);

#[derive(Clone, Default)]
pub struct TrackedPod {
    /// The job in which it is counted, which may since have been merged into another.
    pub job: Option<JobId>,
    pub state: PodState,
    /// Empty if the pod does not say.
    pub pod_set: Sym,
    pub phase: Phase,
    pub gates: Gates,
    /// Kueue's pod integration handles it.
    pub managed: bool,
    pub redis_cleanup: bool,
}

record!(TrackedPod as TrackedPodForm {
    "job" job: Option<JobId>,
    "state" state: PodState,
    "podSet" pod_set: Sym,
    "phase" phase: Phase,
    "gates" gates: Gates,
    "managed" managed: bool,
    "redisCleanup" redis_cleanup: bool,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodState {
    /// It has succeeded, has failed or is gone. A pod in any other state is *live*.
    #[default]
    Ended,
    /// It was written with no body logged, so it may be doing anything.
    Unknown,
    /// It waits behind one of Kueue's scheduling gates.
    Gated,
    /// It waits only behind gates that are not Kueue's.
    ForeignGated,
    Pending,
    Running,
    /// It is being deleted, and may still run.
    Stopping,
    /// It is being deleted, and never left its gate.
    Withdrawn,
}

choice!(PodState as PodStateForm {
    "ended" Ended,
    "unknown" Unknown,
    "gated" Gated,
    "foreignGated" ForeignGated,
    "pending" Pending,
    "running" Running,
    "stopping" Stopping,
    "withdrawn" Withdrawn,
});

impl PodState {
    pub fn of(object: &Object) -> Self {
        let Some(pod) = object.pod().filter(|_| !object.is_gone() && !object.has_ended()) else { return Self::Ended };
        match (object.is_deleted(), pod.gates.is_empty()) {
            _ if !object.is_current() => Self::Unknown,
            (true, true) => Self::Stopping,
            (true, false) => Self::Withdrawn,
            (false, false) if pod.gates.intersects(KUEUE_GATES) => Self::Gated,
            (false, false) => Self::ForeignGated,
            (false, true) if pod.phase == Phase::Running => Self::Running,
            (false, true) => Self::Pending,
        }
    }

    pub fn is_live(self) -> bool {
        self != Self::Ended
    }

    /// Whether it is past its gates and is not being deleted.
    pub fn is_staying(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_terminating(self) -> bool {
        matches!(self, Self::Stopping | Self::Withdrawn)
    }
}

/// How many live pods are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub unknown: u32,
    pub gated: u32,
    pub foreign_gated: u32,
    pub pending: u32,
    pub running: u32,
    pub stopping: u32,
    pub withdrawn: u32,
}

impl PodCounts {
    pub(super) fn add(&mut self, state: PodState, change: i32) {
        let count = match state {
            PodState::Ended => return,
            PodState::Unknown => &mut self.unknown,
            PodState::Gated => &mut self.gated,
            PodState::ForeignGated => &mut self.foreign_gated,
            PodState::Pending => &mut self.pending,
            PodState::Running => &mut self.running,
            PodState::Stopping => &mut self.stopping,
            PodState::Withdrawn => &mut self.withdrawn,
        };
        *count = count.saturating_add_signed(change);
    }

    pub fn live(&self) -> u32 {
        self.in_use() + self.gated + self.foreign_gated + self.withdrawn
    }

    /// The live pods that are not gated.
    pub fn in_use(&self) -> u32 {
        self.staying() + self.unknown + self.stopping
    }

    /// The pods that are past their gates and are not being deleted.
    pub fn staying(&self) -> u32 {
        self.pending + self.running
    }

    pub fn terminating(&self) -> u32 {
        self.stopping + self.withdrawn
    }

    pub fn perhaps_running(&self) -> u32 {
        self.running + self.unknown + self.stopping
    }
}

impl std::ops::Add for PodCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            unknown: self.unknown + other.unknown,
            gated: self.gated + other.gated,
            foreign_gated: self.foreign_gated + other.foreign_gated,
            pending: self.pending + other.pending,
            running: self.running + other.running,
            stopping: self.stopping + other.stopping,
            withdrawn: self.withdrawn + other.withdrawn,
        }
    }
}
