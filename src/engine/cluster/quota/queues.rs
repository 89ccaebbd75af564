//! ClusterQueues, LocalQueues, Cohorts, flavors, admission checks and Namespaces, as their objects describe them.
//!
//! Each `set_` method takes `None` for an object that is gone, and gives whether the terms of admission have changed.

use std::{borrow::Cow, hash::Hash, sync::Arc};

use super::{Amounts, DefinitionId, Node, Place, Quota, add, exceeds};
use crate::{
    engine::undo::Table,
    model::{
        self, ClusterQueueBody, FlavorFacts, KUEUE_GROUP, Label, Owner, QueueFacts, ResourceGroup, Role, Sym, Time,
    },
    stored::record,
};

#[derive(Clone, Default)]
pub struct Queue {
    /// The sum of what its Workloads hold.
    pub held: Amounts,
    /// What they have lately released, which Kueue may not have handed on yet.
    pub released: Amounts,
    /// Kueue's own latest total, less what was released since.
    pub attested: Amounts,
    /// When `held` or the spec last changed.
    pub changed: Time,
    /// When `held` last rose.
    pub rose: Time,
    /// The place in the queue of the Workload for which it did.
    pub last_served: Option<Place>,
    /// `None` if the ClusterQueue itself was not seen, or is gone.
    pub spec: Option<Arc<ClusterQueueBody>>,
    /// When its deletion was asked for.
    pub terminating: Option<Time>,
    pub created: Option<Time>,
    /// When the ClusterQueue, and with it Kueue's own total, was last seen.
    pub seen: Time,
    pub review_due: bool,
}

record!(Queue as QueueForm {
    "attested" attested: Amounts,
    "changed" changed: Time,
    "rose" rose: Time,
    "lastServed" last_served: Option<Place>,
    "spec" spec: Option<Arc<ClusterQueueBody>>,
    "terminating" terminating: Option<Time>,
    "created" created: Option<Time>,
    "seen" seen: Time,
    "reviewDue" review_due: bool,
} unstored { held, released });

impl Queue {
    pub fn facts(&self) -> Option<&QueueFacts> {
        self.spec.as_ref()?.facts.as_ref()
    }
}

/// A ClusterQueue's resource groups. The first release kept only the nominal quotas, from which they follow.
pub(super) fn groups(spec: &ClusterQueueBody) -> Cow<'_, [ResourceGroup]> {
    if let Some(facts) = &spec.facts {
        return Cow::Borrowed(&facts.groups);
    }
    let mut groups: Vec<ResourceGroup> = vec![];
    for amount in &spec.nominal {
        let (flavor, resource) = (amount.flavor.clone(), amount.resource.clone());
        let quota = model::FlavorQuota { flavor, resource, nominal: amount.value, ..model::FlavorQuota::default() };
        let is_akin = |other: &model::FlavorQuota| other.flavor == quota.flavor || other.resource == quota.resource;
        match groups.iter_mut().find(|group| group.quotas.iter().any(is_akin)) {
            Some(group) => group.quotas.push(quota),
            None => groups.push(ResourceGroup { quotas: vec![quota] }),
        }
    }
    Cow::Owned(groups)
}

#[derive(Clone, Default, PartialEq)]
pub struct LocalQueue {
    pub cluster_queue: Sym,
    /// The LocalQueue itself was seen, and not only a Workload that went through it.
    pub exists: bool,
    pub stopped: bool,
}

record!(LocalQueue as LocalQueueForm { "clusterQueue" cluster_queue: Sym, "exists" exists: bool, "stopped" stopped: bool });

#[derive(Clone, Default, PartialEq)]
pub struct Cohort {
    pub parent: Sym,
    pub groups: Vec<ResourceGroup>,
}

record!(Cohort as CohortForm { "parent" parent: Sym, "groups" groups: Vec<ResourceGroup> });

#[derive(Clone, Default, PartialEq)]
pub struct Flavor {
    /// It has node labels, taints or a topology.
    pub constrained: bool,
    pub facts: Option<Box<FlavorFacts>>,
}

record!(Flavor as FlavorForm { "constrained" constrained: bool, "facts" facts: Option<Box<FlavorFacts>> });

/// Sets or removes a row, and gives whether that changes it.
fn put<K: Clone + Eq + Hash, V: Clone + PartialEq>(table: &mut Table<K, V>, key: &K, value: Option<V>) -> bool {
    let differs = table.get(key) != value.as_ref();
    match value {
        Some(value) if differs => table.insert(key.clone(), value),
        Some(_) => {}
        None => drop(table.remove(key)),
    }
    differs
}

fn selects_namespaces(spec: &ClusterQueueBody) -> bool {
    spec.facts.as_ref().and_then(|facts| facts.namespace_selector.as_ref()).is_some_and(|all| !all.is_empty())
}

impl Quota {
    /// A ClusterQueue as the owner of a finding.
    pub fn as_owner(&self, queue: &Sym) -> Owner {
        let uid =
            self.versions.get(DefinitionId::new(Role::ClusterQueue, queue)).and_then(|stamp| stamp.object.uid.clone());
        Owner { api_group: KUEUE_GROUP.into(), kind: "ClusterQueue".into(), name: queue.clone(), uid }
    }

    /// The names of a namespace's LocalQueues, in order.
    pub fn local_queues_in<'a>(&'a self, namespace: &Sym) -> impl Iterator<Item = &'a Sym> + use<'a> {
        self.versions.local_queues_in(namespace)
    }

    /// Each ClusterQueue with each namespace that has a LocalQueue for it, or holds its quota. A pair may come twice.
    pub fn users(&self) -> impl Iterator<Item = (&Sym, &Sym)> {
        let feeding = self
            .versions
            .local_queues()
            .filter_map(|(id, namespace)| Some((&self.local_queues.get(&id)?.cluster_queue, namespace)));
        feeding.chain(self.held_by_namespace().map(|((queue, namespace), _)| (queue, namespace)))
    }

    /// Whether some ClusterQueue has quota for the resource.
    pub fn covers(&self, resource: &Sym) -> bool {
        self.covering.under(resource).next().is_some()
    }

    pub(in crate::engine::cluster) fn set_queue(
        &mut self,
        name: &Sym,
        spec: Option<&ClusterQueueBody>,
        (created, terminating): (Option<Time>, Option<Time>),
        at: Time,
    ) -> bool {
        fn terms(spec: &ClusterQueueBody) -> impl PartialEq {
            let ClusterQueueBody { cohort, nominal, reserved: _, restricted, facts } = spec;
            (cohort, restricted, nominal, facts)
        }
        let queue = self.queues.entry(name);
        let is_changed = queue.spec.as_deref().map(terms) != spec.map(terms) || queue.terminating != terminating;
        (queue.seen, queue.created, queue.terminating) = (self.now, queue.created.max(created), terminating);
        // A write of the spec repeats the status, however old that is.
        let total = spec.and_then(|spec| spec.reserved.as_deref());
        if queue.spec.as_ref().and_then(|old| old.reserved.as_deref()) != total {
            if exceeds(&queue.attested, &queue.held) {
                // Quota that only Kueue counted may have come free.
                queue.changed = queue.changed.max(at);
            }
            queue.attested.clear();
            add(&mut queue.attested, total.unwrap_or_default(), 1);
            if let Some(kept) = &mut queue.spec {
                Arc::make_mut(kept).reserved = total.map(<[_]>::to_vec);
            }
        }
        if is_changed {
            let old = std::mem::replace(&mut queue.spec, spec.cloned().map(Arc::new));
            queue.changed = queue.changed.max(at);
            for (spec, covers) in [(old.as_deref(), false), (spec, true)] {
                let quotas = spec.into_iter().flat_map(|spec| &spec.nominal);
                quotas.for_each(|quota| self.covering.set((quota.resource.clone(), name.clone()), covers));
            }
            self.selective.set(name.clone(), spec.is_some_and(selects_namespaces));
            let groups = spec.map(groups).unwrap_or_default();
            self.redefine(&Node::Queue(name.clone()), spec.map(|spec| (&spec.cohort, &*groups)));
        }
        self.note_use(name);
        is_changed
    }

    pub(in crate::engine::cluster) fn set_cohort(&mut self, name: &Sym, cohort: Option<Cohort>) -> bool {
        let is_changed = put(&mut self.cohorts, name, cohort.clone());
        if is_changed {
            self.redefine(&Node::Cohort(name.clone()), cohort.as_ref().map(|cohort| (&cohort.parent, &*cohort.groups)));
        }
        is_changed
    }

    /// Changes the tree, and has the trees that the node leaves and joins reviewed. A cycle is several trees.
    fn redefine(&mut self, node: &Node, spec: Option<(&Sym, &[ResourceGroup])>) {
        let roots = |quota: &Self| {
            let root = quota.tree.root(node);
            quota.tree.cycle(&root).into_iter().map(Node::Cohort).chain([root])
        };
        let before = roots(self);
        self.tree.define(node, spec);
        before.chain(roots(self)).for_each(|root| self.review_terms(&root));
    }

    pub(in crate::engine::cluster) fn set_local_queue(&mut self, id: DefinitionId, local: Option<LocalQueue>) -> bool {
        let old = self.local_queues.get(&id).map(|old| old.cluster_queue.clone()).unwrap_or_default();
        let is_changed = put(&mut self.local_queues, &id, local);
        if is_changed {
            self.review_terms(&Node::Queue(old));
        }
        is_changed
    }

    /// Learns where a LocalQueue leads from a Workload that went through it.
    pub(in crate::engine::cluster) fn note_route(&mut self, namespace: &str, local_queue: &str, cluster_queue: &Sym) {
        let id = DefinitionId::of_local_queue(namespace, local_queue);
        if !self.local_queues.contains(&id) && !self.versions.is_gone(id) && !cluster_queue.is_empty() {
            self.set_local_queue(
                id,
                Some(LocalQueue { cluster_queue: cluster_queue.clone(), ..LocalQueue::default() }),
            );
        }
    }

    pub(in crate::engine::cluster) fn set_flavor(&mut self, name: &Sym, flavor: Option<Flavor>) -> bool {
        let is_changed = put(&mut self.flavors, name, flavor);
        if is_changed {
            let uses_it = |spec: &ClusterQueueBody| spec.nominal.iter().any(|quota| quota.flavor == *name);
            let concerned = self.queues.iter().filter(|(_, queue)| queue.spec.as_deref().is_some_and(uses_it));
            self.review_queues(concerned.map(|(name, _)| name.clone()).collect());
        }
        is_changed
    }

    pub(in crate::engine::cluster) fn set_namespace(&mut self, name: &Sym, labels: Option<Vec<Label>>) -> bool {
        let is_changed = put(&mut self.namespaces, name, labels);
        if is_changed {
            self.review_queues(self.selective.iter().cloned().collect());
        }
        is_changed
    }

    pub(in crate::engine::cluster) fn set_check(&mut self, name: &Sym, multikueue: Option<bool>) -> bool {
        put(&mut self.checks, name, multikueue)
    }

    fn review_queues(&mut self, names: Vec<Sym>) {
        names.into_iter().for_each(|name| self.review_terms(&Node::Queue(name)));
    }

    pub(super) fn rebuild_tree(&mut self) {
        for (name, cohort) in self.cohorts.iter() {
            self.tree.define(&Node::Cohort(name.clone()), Some((&cohort.parent, &cohort.groups)));
        }
        for (name, spec) in self.queues.iter().filter_map(|(name, queue)| Some((name, queue.spec.as_deref()?))) {
            self.tree.define(&Node::Queue(name.clone()), Some((&spec.cohort, &groups(spec))));
            spec.nominal.iter().for_each(|quota| self.covering.insert((quota.resource.clone(), name.clone())));
            self.selective.set(name.clone(), selects_namespaces(spec));
        }
    }
}
