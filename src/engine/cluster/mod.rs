//! What is known of one cluster: its objects, who owns whom, its jobs and their pods, its quota, and what can be seen.
//!
//! Applying an observation gives typed [`Transition`]s and a list of touched jobs. The tables are private: the other
//! layers read them through the parts' `&self` methods. Nothing here knows of rules, thresholds or wording.

mod account;
mod apply;
mod coverage;
mod forget;
mod hindrance;
mod id;
mod job;
mod jobs;
mod kueue;
mod naming;
mod object;
mod objects;
mod owner;
mod pod;
mod pod_counts;
pub mod quota;
mod team;
mod transition;
mod workload;

use std::time::Duration;

pub(super) use self::id::identifier;
pub use self::{
    account::{Account, Charged, HELPERS, Line, RAY_SUBMITTER},
    apply::{EventCount, EventId},
    coverage::{
        Coverage, Feed, KindCoverage, Knowledge, LogLevel, Overflow, SILENCE, ScopeId, SourceLiveness, UnnamedWrites,
    },
    hindrance::Hindrance,
    id::{JobId, Key, NameId, ObjectId},
    job::{JobHistory, PodSetPods, Shape, TrackedJob},
    jobs::Jobs,
    kueue::{FailedCalls, KueueSigns},
    object::{Background, Deletion, Facts, Object, Sighting},
    objects::Objects,
    owner::TrackedOwner,
    pod::{KUEUE_GATES, PodState, TrackedPod},
    pod_counts::PodCounts,
    quota::Quota,
    transition::*,
    workload::{Finish, OwnerEvidence, TrackedWorkload, Workload, has_kueue_finalizer},
};
use super::undo::{Cell, Expiring, Shared, Table, tables};
use crate::model::{OwnerBody, OwnerTable, Sym, Time, What};

/// How far apart two records of one moment can be.
pub const MOMENT: Duration = Duration::from_secs(5);
/// How long Kueue or the garbage collector may take to act on a change, when it has a backlog of its own.
pub const REACTION: Duration = Duration::from_secs(60);

/// The namespaces whose owners get timelines, and in which every Event is therefore followed.
#[derive(Clone, Debug, Default)]
pub enum Timelines {
    #[default]
    None,
    Namespace(Sym),
    All,
}

impl Timelines {
    pub fn include(&self, namespace: &Sym) -> bool {
        match self {
            Self::None => false,
            Self::Namespace(only) => only == namespace,
            Self::All => true,
        }
    }
}

/// Call [`note_source`](Self::note_source), run the deadlines up to the observation's time, and then
/// [`apply`](Self::apply) it. After each of the last two, take the transitions and the touched jobs.
#[derive(Default)]
pub struct Cluster {
    name: Sym,
    now: Time,
    /// The clock is running on without records.
    coasting: bool,
    max_objects: usize,
    timelines: Timelines,
    objects: Objects,
    jobs: Jobs,
    coverage: Coverage,
    quota: Quota,
    kueue: Cell<KueueSigns>,
    events: Expiring<EventId, EventCount>,
    /// The latest Event that gave a reason, by the name of the object that it hinders.
    hindrances: Expiring<NameId, Option<(Time, Hindrance)>>,
    next_idle_sweep: Cell<Time>,
    namespace_teams: Table<Sym, Sym>,
    owner_bodies: Shared<OwnerBody>,
    finalizers: Shared<workload::Finalizers>,
    transitions: Transitions,
}

tables!(Cluster { stored { "kueue" kueue, "events" events, "next-idle-sweep" next_idle_sweep, "hindrances" hindrances, "namespace-teams" namespace_teams } parts { objects, jobs, coverage, quota } });

impl Cluster {
    pub fn new(name: Sym, timelines: Timelines) -> Self {
        Self { name, timelines, ..Self::default() }
    }

    pub fn configure(&mut self, owner_kinds: OwnerTable, max_objects: usize) {
        (self.objects.kinds, self.max_objects) = (owner_kinds, max_objects);
    }

    pub fn name(&self) -> &Sym {
        &self.name
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Whether the clock is running on without records.
    pub fn is_coasting(&self) -> bool {
        self.coasting
    }

    pub fn timelines(&self) -> &Timelines {
        &self.timelines
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    pub fn quota(&self) -> &Quota {
        &self.quota
    }

    pub fn kueue(&self) -> &KueueSigns {
        &self.kueue
    }

    /// A job's Workloads that are not gone, oldest first.
    pub fn workloads_of(&self, job: JobId) -> impl DoubleEndedIterator<Item = Workload<'_>> {
        self.jobs.get(job).into_iter().flat_map(|job| &job.workloads).filter_map(|id| self.objects.workload(*id))
    }

    /// The job that an object belongs to.
    pub fn job_of(&self, id: ObjectId) -> Option<JobId> {
        let object = self.objects.get(id)?;
        let own = object.workload().and_then(|workload| workload.job).or(object.pod().and_then(|pod| pod.job));
        let above = || self.objects.nearest_with_workload(id).map(JobId::owned_by);
        own.map(|job| self.jobs.resolve(job)).or_else(above).filter(|job| self.jobs.get(*job).is_some())
    }

    /// What the user submitted to bring this job about.
    pub fn owner_of_job(&self, job: JobId) -> Option<ObjectId> {
        Some(self.objects.owner_of(self.jobs.get(job)?.workload_owner))
    }

    /// The user who created the job's owner. It is empty if the audit log did not show that.
    pub fn submitter_of(&self, job: JobId) -> Sym {
        let owner = self.owner_of_job(job).and_then(|owner| self.objects.get(owner));
        owner.map(|owner| owner.creator.clone()).unwrap_or_default()
    }

    /// Notes a source's sign of life. This comes before the deadlines up to `time`, which must know of a gap.
    pub fn note_source(&mut self, time: Time, what: &What) {
        self.coverage.note_source(time, what);
    }

    /// Notes that nothing has come up to `time`.
    pub fn note_silence(&mut self, time: Time) {
        self.coverage.update_unseen(time, false);
    }

    pub fn set_clock(&mut self, now: Time) {
        (self.now, self.objects.now, self.coverage.now, self.quota.now) = (now, now, now, now);
    }

    pub fn set_coasting(&mut self, coasting: bool) {
        self.coasting = coasting;
    }

    /// The earliest deadline that [`run_deadline`](Self::run_deadline) deals with.
    pub fn next_deadline(&self) -> Option<Time> {
        let round = self.jobs.round().map(|(due, _)| due);
        [self.objects.reviews.next(), self.coverage.list_limits.next(), round, self.quota.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Deals with one deadline that has come.
    pub fn run_deadline(&mut self) {
        if let Some(id) = self.objects.reviews.pop_due(self.now) {
            self.review_pod(id);
            self.forget_if_unneeded(id);
        } else if self.coverage.list_limits.pop_due(self.now).is_some() {
            self.go_on_without_overdue_lists();
        } else if let Some((_, last)) = self.jobs.round().filter(|(due, _)| *due <= self.now) {
            self.jobs.advance_round(self.now, Some(last));
        } else {
            self.run_quota_deadline();
        }
    }

    /// Has the next jobs of an unfinished round judged without a pause. Gives whether there was such a round.
    pub fn hurry_round(&mut self) -> bool {
        self.jobs.round().map(|(_, last)| self.jobs.advance_round(self.now, Some(last))).is_some()
    }

    /// Drops what is kept only for a time.
    pub fn expire(&mut self) {
        self.coverage.expire();
        self.quota.expire();
        self.events.expire(self.now);
        self.hindrances.expire(self.now);
    }

    /// Takes a ClusterQueue that has had time to settle after a change. Judge the jobs that depend on it, and then
    /// call [`end_queue_review`](Self::end_queue_review).
    pub fn begin_queue_review(&mut self) -> Option<Sym> {
        self.quota.begin_review()
    }

    pub fn end_queue_review(&mut self, queue: &Sym, has_leaks: bool) {
        self.quota.end_review(queue, has_leaks);
    }

    /// Swaps the transitions so far for an empty list.
    pub fn take_transitions(&mut self, empty: &mut Transitions) {
        std::mem::swap(&mut self.transitions, empty);
    }

    /// Has a job judged again, although nothing about it has changed.
    pub fn touch(&mut self, job: JobId) {
        self.jobs.touch(job);
    }

    /// Moves the jobs that are due to be judged into `jobs`.
    pub fn take_touched(&mut self, jobs: &mut Vec<JobId>) {
        self.jobs.take_touched(jobs);
    }

    /// Removes a job, unless it has members. Call this only for a job of which nothing is claimed.
    pub fn retire_if_empty(&mut self, id: JobId) {
        if self.jobs.get(id).is_some_and(|job| job.members == 0) {
            self.jobs.remove(&mut self.objects, id);
            self.transitions.push(Act::unwitnessed(self.now), Transition::Retired(id));
        }
    }

    fn share_loaded_values(&mut self) {
        for id in self.objects.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.objects.edit_background(id, |_| {});
            match self.objects.get_mut(id).map(|object| &mut object.facts) {
                Some(Facts::Owner(owner)) => owner.body = self.owner_bodies.share(&owner.body),
                Some(Facts::Workload(workload)) => {
                    self.quota.share_loaded(workload);
                    workload.finalizers = self.finalizers.share(&workload.finalizers);
                }
                Some(Facts::Pod(_) | Facts::None) | None => {}
            }
        }
    }

    /// Builds the indexes from the loaded rows.
    pub fn rebuild(&mut self) {
        self.share_loaded_values();
        self.coverage.rebuild();
        self.jobs.rebuild(&self.objects);
        self.quota.rebuild(&self.objects);
        self.note_all_waits(true);
    }
}
