//! One job, as the timed rules see it.

use smallvec::SmallVec;

use super::{Context, Settings};
use crate::{
    engine::{
        cluster::{
            Account, Cluster, JobHistory, JobId, Knowledge, Object, PodCounts, Shape, TrackedJob, Workload,
            quota::Waiting,
        },
        rules::Thresholds,
    },
    model::{Kind, Outcome, Sym, Time, Trait, WaitReason},
};

pub struct JobView<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    pub id: JobId,
    pub tracked: &'a TrackedJob,
    /// The object that its Workloads are for.
    pub subject: &'a Object,
    pub pods: PodCounts,
    /// Its Workloads whose state is known, oldest first.
    pub workloads: SmallVec<[Workload<'a>; 2]>,
    /// It has another Workload, whose state is not known.
    pub has_opaque_workload: bool,
    /// Its ClusterQueue. It is empty if that is unknown.
    pub queue: Sym,
    pub limits: &'a Thresholds,
}

impl<'a> JobView<'a> {
    /// Whether its owner names a Workload that another has made. Kueue makes none in that one's place.
    pub fn is_prebuilt(&self) -> bool {
        self.subject.is_owner_that(|owner| owner.body.facts.as_ref().is_some_and(|facts| facts.prebuilt))
    }

    pub fn new(Context { cluster, settings }: Context<'a>, id: JobId) -> Option<Self> {
        let tracked = cluster.jobs().get(id)?;
        let subject = cluster.objects().get(tracked.workload_owner)?;
        let workloads: SmallVec<[_; 2]> =
            cluster.workloads_of(id).filter(|workload| cluster.coverage().trusts(workload.object)).collect();
        let has_opaque_workload = workloads.len() < tracked.workloads.len();
        let latest = workloads.iter().rev().find(|workload| workload.holds()).or(workloads.last());
        let queue = latest.map(|workload| cluster.quota().queue_of(*workload)).unwrap_or_default();
        let limits =
            Context { cluster, settings }.limits(latest.map_or(tracked.workload_owner, |workload| workload.id), &queue);
        let pods = tracked.pods();
        Some(Self { cluster, settings, id, tracked, subject, pods, workloads, has_opaque_workload, queue, limits })
    }

    pub fn history(&self) -> &'a JobHistory {
        &self.tracked.history
    }

    pub fn shape(&self) -> Shape {
        self.tracked.shape
    }

    /// What the user submitted.
    pub fn owner(&self) -> &'a Object {
        let objects = self.cluster.objects();
        objects.get(objects.owner_of(self.tracked.workload_owner)).unwrap_or(self.subject)
    }

    pub fn controller_of(&self, object: &Object) -> Option<&'a Object> {
        self.cluster.objects().get(object.controller?)
    }

    /// Whether the owner table gives the object's kind this trait.
    pub fn has_trait(&self, object: &Object, wanted: Trait) -> bool {
        self.settings.owners.has(&object.kind, wanted)
    }

    pub fn is_in_owner_table(&self, object: &Object) -> bool {
        self.settings.owners.get(&object.kind).is_some()
    }

    pub fn holding(&self) -> impl Iterator<Item = Workload<'a>> {
        self.workloads.iter().copied().filter(|workload| workload.holds())
    }

    pub fn find_workload(&self, test: impl Fn(&Workload<'a>) -> bool) -> Option<Workload<'a>> {
        self.workloads.iter().copied().find(test)
    }

    /// A Workload of which `test` holds, given the reason for its wait and whether it fits, with that wait and since
    /// when it has been so. Only a wait that is certain counts, and only if the job is still wanted.
    pub fn waiting(&self, test: impl Fn(WaitReason, bool) -> bool) -> Option<(Workload<'a>, Waiting, Time)> {
        // A variant may well have no chance, so long as another has.
        self.workloads.iter().filter(|workload| workload.awaits_quota() && !workload.variant).find_map(|&workload| {
            let noted = self
                .cluster
                .quota()
                .lines()
                .get(workload.id)
                .filter(|noted| noted.certain && test(noted.reason, noted.fits))?;
            let is_wanted = !self.subject.is_deleted() && !self.subject.is_resting() && !self.subject.has_ended();
            let wait =
                self.cluster.wait(workload).filter(|wait| is_wanted && wait.certain && test(wait.reason, wait.fits))?;
            Some((workload, wait, noted.began))
        })
    }

    /// Whether it has, or may have, a Workload that is not Finished.
    pub fn has_unfinished_workload(&self) -> bool {
        self.has_opaque_workload || self.workloads.iter().any(|workload| workload.finished.is_none())
    }

    /// Whether this cluster is its MultiKueue manager, where pods never run.
    pub fn is_remote(&self) -> bool {
        self.subject.is_owner_that(|owner| owner.body.multikueue)
            || self.workloads.iter().any(|workload| workload.remote)
    }

    /// When its subject came to be. A plain pod group is as old as its Workload or, without one, as its pods.
    pub fn born(&self) -> Option<Time> {
        if !self.subject.is_pod_group() {
            return self.subject.created;
        }
        let is_whole = self.pods.live() >= self.tracked.group_size;
        let oldest_pod =
            self.cluster.jobs().gated_pods(self.id).next().filter(|_| is_whole).map(|(created, _)| created);
        self.workloads.first().and_then(|workload| workload.object.created).or(oldest_pod)
    }

    /// What is known of a kind in the job's namespace, given that no object that matters is older than `since`.
    pub fn knowledge(&self, kind: &Kind, since: Option<Time>) -> Knowledge {
        self.cluster.coverage().knowledge(kind, &self.subject.namespace, since)
    }

    /// Since when pods must have been visible for their absence to mean anything.
    pub fn pods_matter_since(&self, workload: Workload<'_>) -> Option<Time> {
        // Pods may be older than the Workload: those of an earlier slice, of a serving group's earlier Workload, or of an
        // operator that does not stop them to make a new one.
        let serves = self.shape() == Shape::Group && !self.subject.is_pod_group();
        if serves || workload.elastic || workload.foreign_creator {
            self.subject.created
        } else {
            workload.reserved.max(workload.object.created)
        }
    }

    /// Whether every pod that runs under the Workload is known with its state.
    pub fn sees_pods_of(&self, workload: Workload<'_>) -> bool {
        let has_local_pods = !self.is_remote() && self.shape() != Shape::Ownerless;
        has_local_pods && self.knowledge(&Kind::pod(), self.pods_matter_since(workload)).has_states()
    }

    /// Its quota against its pods.
    pub fn account(&self) -> Account<'a> {
        Account::new(self.tracked, self.workloads.iter().rev().copied().filter(|workload| workload.holds()))
    }

    /// Whether it is known that the job has no Workloads but these.
    pub fn knows_workloads(&self) -> bool {
        let born = if self.shape() == Shape::Unattached { self.owner().created } else { self.born() };
        !self.has_opaque_workload && self.knowledge(&Kind::workload(), born).is_complete()
    }

    /// How a finding ends when its rule knows no better.
    pub fn plain_outcome(&self) -> Outcome {
        let is_empty = self.tracked.workloads.is_empty() && self.pods.in_use() == 0;
        if is_empty || self.subject.is_deleted() { Outcome::Removed } else { Outcome::Recovered }
    }
}
