//! What is remembered of a pod, and the one state that it is counted in.

use std::{sync::Arc, time::Duration};

use super::{JobId, Object};
use crate::{
    model::{Amount, ContainerFault, Gates, Phase, PodStatus, Sym, Time, Trouble},
    stored::{choice, record},
};

pub const KUEUE_GATES: Gates = Gates::ADMISSION.union(Gates::TOPOLOGY).union(Gates::ELASTIC);
/// A crash loop is over once the container has run for this long.
const RECOVERY: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct TrackedPod {
    /// The job in which it is counted, which may since have been merged into another.
    pub job: Option<JobId>,
    pub state: PodState,
    /// Since when its state has been an idle one. It is `None` for a pod that was first seen before it started.
    pub idle_since: Option<Time>,
    /// Empty if the pod does not say.
    pub pod_set: Sym,
    pub phase: Phase,
    pub gates: Gates,
    /// Kueue's pod integration handles it.
    pub managed: bool,
    pub redis_cleanup: bool,
    /// Its status, unless there is nothing wrong in it.
    pub status: Option<Box<PodStatus>>,
    /// How often its containers have been restarted.
    pub restarts: u32,
    /// A container has been in `CrashLoopBackOff`, and has not run for long since.
    pub crash_loops: bool,
    /// When the crash loop will be over, if the container that runs now goes on.
    pub recovers_at: Option<Time>,
    /// It is being deleted, and from this time on it is too far past its deadline to count as live.
    pub overdue_at: Option<Time>,
    /// Its requests of extended resources, such as GPUs.
    pub devices: Option<Arc<[Amount]>>,
}

record!(TrackedPod as TrackedPodForm {
    "job" job: Option<JobId>,
    "state" state: PodState,
    "idleSince" idle_since: Option<Time>,
    "podSet" pod_set: Sym,
    "phase" phase: Phase,
    "gates" gates: Gates,
    "managed" managed: bool,
    "redisCleanup" redis_cleanup: bool,
    "status" status: Option<Box<PodStatus>>,
    "restarts" restarts: u32,
    "crashLoops" crash_loops: bool,
    "recoversAt" recovers_at: Option<Time>,
    "overdueAt" overdue_at: Option<Time>,
    "devices" devices: Option<Arc<[Amount]>>,
});

impl TrackedPod {
    /// Why it does not work, if its status says.
    pub fn trouble(&self) -> Option<Trouble> {
        let between_crashes = self.crash_loops && matches!(self.phase, Phase::Pending | Phase::Running);
        let crash_loop = Trouble::Container { fault: ContainerFault::CrashLoop, init: self.phase == Phase::Pending };
        self.status.as_ref()?.trouble(self.phase).or(between_crashes.then_some(crash_loop))
    }

    /// Kubernetes' one word for why it or one of its containers failed, such as `OOMKilled`.
    pub fn failure(&self) -> Option<Sym> {
        self.status.as_ref()?.failure()
    }

    /// The reason that Kueue gave for stopping it.
    pub fn stopped_by_kueue(&self) -> Option<Sym> {
        self.status.as_ref()?.stopped_by_kueue.non_empty()
    }

    /// Takes in its status as of `time`, after its phase.
    pub(super) fn set_status(&mut self, status: &PodStatus, time: Time) {
        let trouble = status.trouble(self.phase);
        let containers = || status.init_containers.iter().chain(&status.containers);
        if matches!(trouble, Some(Trouble::Container { fault: ContainerFault::CrashLoop, .. })) {
            (self.crash_loops, self.recovers_at) = (true, None);
        } else if containers().any(|containers| containers.down_again) {
            self.recovers_at = None;
        } else if self.crash_loops {
            let is_same_run = self.restarts == status.restarts();
            let started = status.restarted_at().map_or(time, |started| started.min(time));
            self.recovers_at = self.recovers_at.filter(|_| is_same_run).or(Some(started + RECOVERY));
        }
        self.restarts = status.restarts();
        let is_notable =
            trouble.is_some() || self.crash_loops || status.failure().is_some() || !status.stopped_by_kueue.is_empty();
        self.status = is_notable.then(|| Box::new(status.clone()));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodState {
    /// It has succeeded, has failed, is gone or is long past its deletion deadline. A pod in any other state is *live*.
    #[default]
    Ended,
    /// It was written with no body logged, so it may be doing anything.
    Unknown,
    /// It waits behind one of Kueue's scheduling gates.
    Gated,
    /// It waits only behind gates that are not Kueue's.
    ForeignGated,
    /// It has not started, and nothing says that it will not.
    Pending,
    Unschedulable,
    /// A container cannot start, or is in a crash loop.
    Failing,
    /// Its node has stopped answering.
    Lost,
    /// It *works*: it is Running and not failing.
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
    "unschedulable" Unschedulable,
    "failing" Failing,
    "lost" Lost,
    "running" Running,
    "stopping" Stopping,
    "withdrawn" Withdrawn,
});

impl PodState {
    pub fn of(object: &Object, now: Time) -> Self {
        let Some(pod) = object.pod().filter(|_| !object.is_gone() && !object.has_ended()) else { return Self::Ended };
        match (object.is_deleted(), pod.gates.is_empty()) {
            (true, _) if pod.overdue_at.is_some_and(|overdue| overdue <= now) => Self::Ended,
            _ if !object.is_current() => Self::Unknown,
            (true, true) => Self::Stopping,
            (true, false) => Self::Withdrawn,
            (false, false) if pod.gates.intersects(KUEUE_GATES) => Self::Gated,
            (false, false) => Self::ForeignGated,
            (false, true) => match pod.trouble() {
                Some(Trouble::Unschedulable(_)) => Self::Unschedulable,
                Some(Trouble::Container { .. } | Trouble::Rejected) => Self::Failing,
                Some(Trouble::NodeLost) => Self::Lost,
                None if pod.phase == Phase::Running => Self::Running,
                None => Self::Pending,
            },
        }
    }

    pub fn is_live(self) -> bool {
        self != Self::Ended
    }

    /// Whether it is past its gates and is not being deleted.
    pub fn is_staying(self) -> bool {
        self == Self::Running || self.is_idle()
    }

    /// Whether it is past its gates, is not being deleted, and does not work.
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Pending | Self::Unschedulable | Self::Failing | Self::Lost)
    }

    /// Whether it has its share of a node, and is to keep it.
    pub fn is_started(self) -> bool {
        matches!(self, Self::Running | Self::Failing)
    }

    pub fn is_terminating(self) -> bool {
        matches!(self, Self::Stopping | Self::Withdrawn)
    }
}
