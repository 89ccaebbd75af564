//! How many live pods are in each state.

use super::PodState;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub unknown: u32,
    pub gated: u32,
    pub foreign_gated: u32,
    pub pending: u32,
    pub unschedulable: u32,
    pub failing: u32,
    pub lost: u32,
    pub running: u32,
    pub stopping: u32,
    pub withdrawn: u32,
}

/// The live states, from the one that makes the best use of quota to the one that makes the worst.
const BY_USE: [PodState; 10] = {
    use PodState::*;
    [Running, Unknown, Pending, Failing, Lost, Unschedulable, Stopping, ForeignGated, Gated, Withdrawn]
};

impl PodCounts {
    fn of(&mut self, state: PodState) -> Option<&mut u32> {
        Some(match state {
            PodState::Ended => return None,
            PodState::Unknown => &mut self.unknown,
            PodState::Gated => &mut self.gated,
            PodState::ForeignGated => &mut self.foreign_gated,
            PodState::Pending => &mut self.pending,
            PodState::Unschedulable => &mut self.unschedulable,
            PodState::Failing => &mut self.failing,
            PodState::Lost => &mut self.lost,
            PodState::Running => &mut self.running,
            PodState::Stopping => &mut self.stopping,
            PodState::Withdrawn => &mut self.withdrawn,
        })
    }

    pub(super) fn add(&mut self, state: PodState, change: i32) {
        if let Some(count) = self.of(state) {
            *count = count.saturating_add_signed(change);
        }
    }

    /// Takes out at most `most` pods, those that make the best use of quota first.
    pub(super) fn take(&mut self, mut most: u32) -> Self {
        if self.live() <= most {
            return std::mem::take(self);
        }
        let mut taken = Self::default();
        for state in BY_USE {
            if let (Some(from), Some(to)) = (self.of(state), taken.of(state)) {
                *to = most.min(*from);
                (*from, most) = (*from - *to, most - *to);
            }
        }
        taken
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
        self.running + self.pending + self.stuck()
    }

    /// The pods whose status says that they cannot work.
    pub fn stuck(&self) -> u32 {
        self.unschedulable + self.failing + self.lost
    }

    /// The pods that have their share of a node, and are to keep it.
    pub fn started(&self) -> u32 {
        self.running + self.failing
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
            unschedulable: self.unschedulable + other.unschedulable,
            failing: self.failing + other.failing,
            lost: self.lost + other.lost,
            running: self.running + other.running,
            stopping: self.stopping + other.stopping,
            withdrawn: self.withdrawn + other.withdrawn,
        }
    }
}
