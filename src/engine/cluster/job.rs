//! A tracked job: Workloads together with counts of the pods that run under them.
//!
//! The rules judge one job at a time and read only its counts, so a record costs the same however many pods its owner
//! has. A Job is one tracked job, and so is a pod group. A Deployment has one for each of its pods.

use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::{Hindrance, JobId, NameId, ObjectId, PodCounts};
use crate::{
    model::{Amount, Sym, Time},
    stored::{choice, record},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// An owner with a Workload of its own.
    #[default]
    Owner,
    /// A pod with a Workload of its own.
    Pod,
    /// A pod group, plain or of a serving owner.
    Group,
    /// Pods under a controller for which no Workload is known. It is merged away when one turns up.
    Unattached,
    /// A Workload whose owner is unknown.
    Ownerless,
}

choice!(Shape as ShapeForm { "owner" Owner, "pod" Pod, "group" Group, "unattached" Unattached, "ownerless" Ownerless });

/// The pods of one PodSet.
#[derive(Clone, Default)]
pub struct PodSetPods {
    /// Empty for the pods that do not say which PodSet they are of.
    pub name: Sym,
    pub counts: PodCounts,
    /// One of its pods has run.
    pub ran: bool,
    /// How many of its pods have failed by themselves with no new pod since.
    pub unreplaced: u32,
}

record!(PodSetPods as PodSetPodsForm { "name" name: Sym, "ran" ran: bool, "unreplaced" unreplaced: u32 } unstored { counts });

/// What has happened to a job, as far as it was seen.
#[derive(Clone, Copy, Default)]
pub struct JobHistory {
    pub had_workload: bool,
    pub had_pod: bool,
    /// The creation of one of its Workloads was seen, and so was the fate of every pod since.
    pub creation_witnessed: bool,
    /// A pod got past its gates since the latest Workload was created.
    pub pod_started: bool,
    /// A pod failed by itself since the latest Workload was created.
    pub pod_crashed: bool,
    /// The latest pod to stop waiting behind a gate died there.
    pub pod_died_gated: bool,
    /// The latest Job to stop being suspended was taken away without ever having run.
    pub job_died_suspended: bool,
    /// When its newest pod was created.
    pub newest_pod: Time,
    /// When a pod was last ungated while others stayed gated.
    pub last_ungate: Time,
    /// When the latest grace period of its pods ends.
    pub grace_ends: Time,
    /// When a pod whose controller backs off last failed or was deleted, since the admission.
    pub pod_failed: Option<Time>,
    /// When a container of one of its pods was last restarted.
    pub container_restarted: Option<Time>,
    /// When Kueue finished its latest Workload because the owner had ended.
    pub ended_by_kueue: Option<Time>,
}

record!(JobHistory as JobHistoryForm {
    "hadWorkload" had_workload: bool,
    "hadPod" had_pod: bool,
    "creationWitnessed" creation_witnessed: bool,
    "podStarted" pod_started: bool,
    "podCrashed" pod_crashed: bool,
    "podDiedGated" pod_died_gated: bool,
    "jobDiedSuspended" job_died_suspended: bool,
    "newestPod" newest_pod: Time,
    "lastUngate" last_ungate: Time,
    "graceEnds" grace_ends: Time,
    "podFailed" pod_failed: Option<Time>,
    "containerRestarted" container_restarted: Option<Time>,
    "endedByKueue" ended_by_kueue: Option<Time>,
});

impl JobHistory {
    /// Takes in what happened to the pods of an unattached job that has turned out to be part of this one.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.had_pod |= other.had_pod;
        self.pod_started |= other.pod_started;
        self.pod_crashed |= other.pod_crashed;
        self.pod_died_gated |= other.pod_died_gated;
        self.newest_pod = self.newest_pod.max(other.newest_pod);
        self.grace_ends = self.grace_ends.max(other.grace_ends);
        self.pod_failed = self.pod_failed.max(other.pod_failed);
    }
}

#[derive(Clone, Default)]
pub struct TrackedJob {
    /// The object that its Workloads are for. It may be below the owner that the user submitted.
    pub workload_owner: ObjectId,
    pub shape: Shape,
    /// How many objects and merged jobs point here.
    pub members: u32,
    /// Its Workloads that are not gone, oldest first. Of those that are Finished and stay, only the newest is here.
    pub workloads: SmallVec<[ObjectId; 2]>,
    pub pod_sets: Box<[PodSetPods]>,
    /// When something that the rules read last changed. After a list, it is the latest time that its objects name.
    pub changed: Time,
    pub history: JobHistory,
    /// The extended resources that its started pods ask for.
    pub devices: ThinVec<Amount>,
    /// Why the last of its pods to end did not work, unless a pod has worked since.
    pub last_hindrance: Option<Box<Hindrance>>,
    /// The pods that a group needs before it gets a Workload.
    pub group_size: u32,
    /// A group's Workload itself names the owner, which outranks what the pods' references suggest.
    pub owner_named: bool,
    /// The job that an unattached one has turned out to be part of.
    pub merged_into: Option<JobId>,
    /// The Workload that an unattached job's pods say is theirs.
    pub named_workload: Option<NameId>,
    /// The objects, other than the one that its ID comes from, whose changes concern it.
    pub depends_on: ThinVec<ObjectId>,
}

record!(TrackedJob as TrackedJobForm {
    "workloadOwner" workload_owner: ObjectId,
    "shape" shape: Shape,
    "members" members: u32,
    "workloads" workloads: SmallVec<[ObjectId; 2]>,
    "podSets" pod_sets: Box<[PodSetPods]>,
    "changed" changed: Time,
    "history" history: JobHistory,
    "lastHindrance" last_hindrance: Option<Box<Hindrance>>,
    "groupSize" group_size: u32,
    "ownerNamed" owner_named: bool,
    "mergedInto" merged_into: Option<JobId>,
    "namedWorkload" named_workload: Option<NameId>,
    "dependsOn" depends_on: ThinVec<ObjectId>,
} unstored { devices });

impl TrackedJob {
    /// The pods of all its PodSets.
    pub fn pods(&self) -> PodCounts {
        self.pod_sets.iter().fold(PodCounts::default(), |sum, pod_set| sum + pod_set.counts)
    }

    pub(super) fn add_devices(&mut self, devices: &[Amount], times: i64) {
        let mut sum: super::quota::Amounts = self.devices.drain(..).collect();
        super::quota::add(&mut sum, devices, times);
        self.devices = ThinVec::with_capacity(sum.len());
        self.devices.extend(sum);
    }

    pub fn pod_set(&self, name: &Sym) -> Option<&PodSetPods> {
        self.pod_sets.iter().find(|pod_set| pod_set.name == *name)
    }

    pub(super) fn pod_set_mut(&mut self, name: &Sym) -> &mut PodSetPods {
        // A named PodSet stays when it is empty, to show that it has had pods.
        let stays = |pods: &PodSetPods| pods.name == *name || !pods.name.is_empty() || pods.counts.live() > 0;
        if !self.pod_sets.iter().all(stays) {
            self.pod_sets = std::mem::take(&mut self.pod_sets).into_iter().filter(stays).collect();
        }
        let index = self.pod_sets.iter().position(|pods| pods.name == *name).unwrap_or_else(|| {
            let new = PodSetPods { name: name.clone(), ..PodSetPods::default() };
            self.pod_sets = std::mem::take(&mut self.pod_sets).into_iter().chain([new]).collect();
            self.pod_sets.len() - 1
        });
        &mut self.pod_sets[index]
    }
}
