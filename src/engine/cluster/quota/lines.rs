//! The waiting Workloads, each with the reason that was last found for its wait.
//!
//! Workloads that ask for the same and wait for the same reason stand in one *line*. One of them speaks for all, so a
//! backlog costs as much as it has lines, however long those are.

use crate::{
    engine::{
        cluster::{ObjectId, Workload, identifier},
        undo::{Set, Table, tables},
    },
    model::{QueueObstacle, Sym, Time, WaitReason},
    stored::{choice, record},
};

choice!(WaitReason as WaitReasonForm {
    "quota" Quota,
    "order" Order,
    "preempting" Preempting,
    "topology" Topology,
    "tooBig" TooBig,
    "noFlavor" NoFlavor,
    "noQueue" NoQueue,
    "queueInactive" QueueInactive,
    "namespace" Namespace,
    "invalid" Invalid,
    "gated" Gated,
    "backOff" BackOff,
    "podsMissing" PodsMissing,
    "onHold" OnHold,
    "deactivated" Deactivated,
    "blocked" Blocked,
    "unknown" Unknown,
});

choice!(QueueObstacle as QueueObstacleForm {
    "localQueueMissing" LocalQueueMissing,
    "clusterQueueMissing" ClusterQueueMissing,
    "localQueueStopped" LocalQueueStopped,
    "clusterQueueStopped" ClusterQueueStopped,
    "clusterQueueBroken" ClusterQueueBroken,
    "clusterQueueTerminating" ClusterQueueTerminating,
    "cohortCycle" CohortCycle,
    "resourceNotCovered" ResourceNotCovered,
    "limitRange" LimitRange,
    "resourceClaims" ResourceClaims,
});

identifier! {
    /// One line.
    LineId
}

/// A place in Kueue's order: the highest priority first, and then the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// How far its priority is below the highest that there is.
    pub rank: u32,
    pub time: Time,
}

record!(Place as PlaceForm { "rank" rank: u32, "time" time: Time });

impl Place {
    pub fn of(workload: Workload<'_>) -> Self {
        let goes_last = |(_, reason): &&(Time, Sym)| *reason == "PodsReadyTimeout" || *reason == "AdmissionCheck";
        let time = workload.evicted.as_deref().filter(goes_last).map(|(time, _)| *time).or(workload.object.created);
        Self { rank: i32::MAX.abs_diff(workload.queueing.priority.unwrap_or(0)), time: time.unwrap_or_default() }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct NotedWait {
    /// Empty if it is unknown.
    pub queue: Sym,
    pub line: LineId,
    pub place: Place,
    /// When it was created, or lost its quota.
    pub since: Time,
    /// These three are as in [`Waiting`](super::Waiting).
    pub reason: WaitReason,
    pub fits: bool,
    pub certain: bool,
    /// Since when they have been as they are.
    pub began: Time,
    /// The reason that the latest transition gave.
    pub told: WaitReason,
}

record!(NotedWait as NotedWaitForm {
    "queue" queue: Sym,
    "line" line: LineId,
    "place" place: Place,
    "since" since: Time,
    "reason" reason: WaitReason,
    "fits" fits: bool,
    "certain" certain: bool,
    "began" began: Time,
    "told" told: WaitReason,
});

impl NotedWait {
    /// Whether others' use of quota can change its reason.
    fn contends(&self) -> bool {
        use WaitReason::*;
        matches!(self.reason, Quota | Order | Preempting | Topology | Blocked | Unknown)
    }

    /// Whether it has a place in Kueue's queue. Under StrictFIFO, one that can never fit holds up the rest.
    fn has_place(&self) -> bool {
        use WaitReason::*;
        self.contends() || matches!(self.reason, TooBig | NoFlavor | Invalid | QueueInactive)
    }
}

#[derive(Default)]
pub struct Lines {
    waits: Table<ObjectId, NotedWait>,
    /// The lines of each ClusterQueue, by whether they contend.
    lines: Set<((Sym, bool), LineId)>,
    members: Set<(LineId, (Time, ObjectId))>,
    lengths: Table<LineId, u32>,
    order: Set<(Sym, (Place, ObjectId))>,
    /// Each ClusterQueue's Workloads that wait for their victims.
    preemptors: Set<(Sym, ObjectId)>,
}

tables!(Lines { stored { "waits" waits } derived { lines, members, lengths, order, preemptors } });

impl Lines {
    pub fn get(&self, id: ObjectId) -> Option<&NotedWait> {
        self.waits.get(&id)
    }

    /// A ClusterQueue's Workloads in Kueue's order. Those that are gated, on hold or backing off have no place.
    pub fn in_order<'a>(&'a self, queue: &Sym) -> impl Iterator<Item = ObjectId> + use<'a> {
        self.order.under(queue).map(|(_, id)| *id)
    }

    /// The lines whose reason depends on what others hold.
    pub fn contending<'a>(&'a self, queue: &Sym) -> impl Iterator<Item = LineId> + use<'a> {
        self.lines.under(&(queue.clone(), true)).copied()
    }

    pub fn of_queue<'a>(&'a self, queue: &Sym) -> impl Iterator<Item = LineId> + use<'a> {
        self.contending(queue).chain(self.lines.under(&(queue.clone(), false)).copied())
    }

    /// A line's Workloads, each with the start of its wait, the longest waiting first.
    pub fn members(&self, line: LineId) -> impl Iterator<Item = (Time, ObjectId)> {
        self.members.under(&line).copied()
    }

    /// The Workload that speaks for a line.
    pub fn first(&self, line: LineId) -> Option<(ObjectId, &NotedWait)> {
        let (_, id) = self.members(line).next()?;
        Some((id, self.get(id)?))
    }

    pub fn length(&self, line: LineId) -> u32 {
        self.lengths.get(&line).copied().unwrap_or(0)
    }

    pub(super) fn has_preemptor(&self, queue: &Sym, other_than: ObjectId) -> bool {
        self.preemptors.under(queue).any(|id| *id != other_than)
    }

    pub(super) fn set(&mut self, id: ObjectId, wait: Option<NotedWait>) {
        if let Some(old) = self.waits.remove(&id) {
            self.index(id, &old, false);
        }
        if let Some(wait) = wait {
            self.index(id, &wait, true);
            self.waits.insert(id, wait);
        }
    }

    fn index(&mut self, id: ObjectId, wait: &NotedWait, is_in: bool) {
        let length = self.lengths.entry(&wait.line);
        *length = length.saturating_add_signed(if is_in { 1 } else { -1 });
        let length = *length;
        if length == 0 {
            self.lengths.remove(&wait.line);
        }
        self.lines.set(((wait.queue.clone(), wait.contends()), wait.line), length > 0);
        self.members.set((wait.line, (wait.since, id)), is_in);
        self.order.set((wait.queue.clone(), (wait.place, id)), is_in && wait.has_place());
        self.preemptors.set((wait.queue.clone(), id), is_in && wait.reason == WaitReason::Preempting);
    }

    pub(super) fn rebuild(&mut self) {
        let waits: Vec<_> = self.waits.iter().map(|(id, wait)| (*id, wait.clone())).collect();
        waits.iter().for_each(|(id, wait)| self.index(*id, wait, true));
    }
}
