//! Quota: who offers it, who holds it, and who waits for it and why.
//!
//! `queues` and `versions` keep the objects that define quota, and `ledger` what the Workloads hold. `tree` works out
//! from both what is available. `fit` and `wait` say why a Workload has no quota, `lines` keeps that for every waiting
//! Workload, and `review` keeps it true as the tree changes. `preemption` says who took whose quota.

mod amounts;
mod fit;
mod ledger;
mod lines;
mod preemption;
mod queueing;
mod queues;
mod review;
mod suitability;
#[cfg(test)]
mod tests;
mod tree;
mod versions;
mod wait;

use std::sync::Arc;

pub(super) use self::ledger::Booking;
pub use self::{
    amounts::*,
    fit::asked_for,
    lines::{LineId, Lines, NotedWait, Place},
    preemption::Rival,
    queueing::Queueing,
    queues::{Cohort, Flavor, LocalQueue, Queue},
    review::REVIEWED_LINES,
    tree::{Freed, Node, Path, Use},
    versions::{DefinitionId, News, Stamp},
    wait::Waiting,
};
use self::{review::Reviews, tree::Tree, versions::Versions};
use super::{Key, ObjectId, Objects, Workload};
use crate::{
    engine::undo::{Cell, Expiring, Set, Shared, Table, Timers, tables},
    model::{Label, ObjectRef, PodSet, Statement, Sym, Time},
};

#[derive(Default)]
pub struct Quota {
    queues: Table<Sym, Queue>,
    local_queues: Table<DefinitionId, LocalQueue>,
    cohorts: Table<Sym, Cohort>,
    flavors: Table<Sym, Flavor>,
    /// Whether each admission check is MultiKueue's.
    checks: Table<Sym, bool>,
    namespaces: Table<Sym, Vec<Label>>,
    pub(super) versions: Versions,
    /// What each ClusterQueue has lately released, by when it stops counting as claimed.
    releases: Table<(Sym, Time), Amounts>,
    release_timers: Timers<(Sym, Time)>,
    /// The resources of which Kueue has lately charged more than a template asked for.
    added_resources: Expiring<Sym, ()>,
    tree: Tree,
    lines: Lines,
    reviews: Reviews,
    /// The ClusterQueues that have quota for each resource.
    covering: Set<(Sym, Sym)>,
    /// The ClusterQueues that take only some namespaces.
    selective: Set<Sym>,
    /// The ledger by ClusterQueue and namespace.
    held_by_namespace: Table<(Sym, Sym), Amounts>,
    /// Each ClusterQueue's Workloads that hold quota.
    holders: Set<(Sym, ObjectId)>,
    /// The Workloads, by the digests of their UIDs.
    by_uid: Table<u64, ObjectId>,
    /// The unfinished Workloads, by the digest of their latest preemptor's UID.
    victims: Set<(u64, ObjectId)>,
    /// The waiting Workloads that Kueue has tried and found no room for, by their template.
    tried: Set<(Key, ObjectId)>,
    /// How many Workloads wait because admission is blocked until others' pods are ready.
    waiting_for_ready_pods: Cell<u32>,
    shapes: Shared<[PodSet]>,
    statements: Shared<Statement>,
    pub(super) now: Time,
}

tables!(Quota {
    stored {
        "queues" queues,
        "local-queues" local_queues,
        "cohorts" cohorts,
        "flavors" flavors,
        "admission-checks" checks,
        "namespaces" namespaces,
        "releases" releases,
        "added-resources" added_resources,
    }
    derived { release_timers, covering, selective, held_by_namespace, holders, by_uid, victims, tried, waiting_for_ready_pods }
    parts { versions, tree, lines, reviews }
});

impl Quota {
    pub fn queue(&self, name: &Sym) -> Option<&Queue> {
        self.queues.get(name)
    }

    /// The queues come in no particular order.
    pub fn queues(&self) -> impl Iterator<Item = (&Sym, &Queue)> {
        self.queues.iter()
    }

    pub fn queue_count(&self) -> usize {
        self.queues.len()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// A ClusterQueue and the Cohorts above it.
    pub fn path(&self, queue: &Sym) -> Path<'_> {
        self.tree.path(&Node::Queue(queue.clone()))
    }

    /// The top of a ClusterQueue's tree, which is the queue itself if it is in no cohort.
    pub fn root(&self, queue: &Sym) -> Node {
        self.tree.root(&Node::Queue(queue.clone()))
    }

    /// The ClusterQueues at or below a node.
    pub fn queues_under(&self, node: &Node) -> impl Iterator<Item = Sym> + use<> {
        self.tree.subtree(node).into_iter().filter_map(|node| match node {
            Node::Queue(name) => Some(name),
            Node::Cohort(_) => None,
        })
    }

    pub fn lines(&self) -> &Lines {
        &self.lines
    }

    pub fn local_queue_of(&self, workload: Workload<'_>) -> Option<&LocalQueue> {
        self.local_queues.get(&DefinitionId::of_local_queue(&workload.object.namespace, &workload.local_queue))
    }

    /// The LocalQueue object that a Workload names, if that was seen itself.
    pub fn local_queue_object(&self, workload: Workload<'_>) -> Option<&ObjectRef> {
        let id = DefinitionId::of_local_queue(&workload.object.namespace, &workload.local_queue);
        self.versions.get(id).map(|stamp| &stamp.object)
    }

    /// The ClusterQueue that a LocalQueue leads to, if that is known.
    pub fn route(&self, namespace: &str, local_queue: &str) -> Option<Sym> {
        self.local_queues.get(&DefinitionId::of_local_queue(namespace, local_queue))?.cluster_queue.non_empty()
    }

    /// The ClusterQueue that a Workload is in, or is bound for. It is empty if that is unknown.
    pub fn queue_of(&self, workload: Workload<'_>) -> Sym {
        let bound_for = || self.local_queue_of(workload).map(|local| local.cluster_queue.clone());
        workload.cluster_queue.non_empty().or_else(bound_for).unwrap_or_default()
    }

    /// What is held, by ClusterQueue and namespace, in no particular order.
    pub fn held_by_namespace(&self) -> impl Iterator<Item = (&(Sym, Sym), &Amounts)> {
        self.held_by_namespace.iter()
    }

    pub fn knows_check(&self, check: &Sym) -> bool {
        self.checks.contains(check)
    }

    /// Without the AdmissionCheck itself, its name is all there is to go by.
    pub(super) fn is_multikueue_check(&self, check: &Sym) -> bool {
        self.checks.get(check).copied().unwrap_or_else(|| check.contains("multikueue"))
    }

    pub(super) fn share(&mut self, pod_sets: &[PodSet]) -> Arc<[PodSet]> {
        self.shapes.share(pod_sets)
    }

    pub(super) fn expire(&mut self) {
        self.versions.expire(self.now);
        self.added_resources.expire(self.now);
    }

    /// Builds the ledger, the tree and the indexes from the loaded rows.
    pub(super) fn rebuild(&mut self, objects: &Objects) {
        self.versions.rebuild();
        self.rebuild_tree();
        self.rebuild_ledger(objects);
        self.lines.rebuild();
        self.reviews.rebuild();
    }
}
