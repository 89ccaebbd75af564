//! Whether a PodSet may use a flavor, and whether a ClusterQueue takes a namespace's Workloads.

use super::{Flavor, Quota};
use crate::model::{
    Digest, FlavorFacts, Needs, Obstacle, PodSet, Requirement, ResourceGroup, Role, Statement, Sym, TaintEffect, Time,
};

/// The label that the API server gives every Namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Kueue's statement about a Workload, and when it was made.
pub(super) type DatedStatement<'a> = Option<(&'a Statement, Time)>;

/// Whether all of these hold. `None` if that rests on one that is unknown.
fn all(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for answer in answers {
        match answer {
            Some(false) => return answer,
            Some(true) => {}
            None => all = None,
        }
    }
    all
}

fn tolerates(needs: &Needs, flavor: &FlavorFacts) -> bool {
    flavor.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule).all(|taint| {
        let (key, value) = (Digest::of(&*taint.key), Digest::of(&*taint.value));
        needs.tolerations.iter().chain(&flavor.tolerations).any(|toleration| {
            [Digest::EMPTY, key].contains(&toleration.key)
                && toleration.value.is_none_or(|tolerated| tolerated == value)
                && toleration.effect.is_none_or(|effect| effect == taint.effect)
        })
    })
}

fn label(flavor: &FlavorFacts, key: Digest) -> Option<Digest> {
    flavor.labels.iter().find(|(name, _)| Digest::of(&**name) == key).map(|(_, value)| Digest::of(&**value))
}

/// Whether the node selector and the affinity agree with the flavor's labels, as far as their keys `matter`.
fn selects(needs: &Needs, flavor: &FlavorFacts, matter: impl Fn(Digest) -> bool) -> Option<bool> {
    let mut selector = needs.node_selector.iter().filter(|wanted| matter(wanted.key));
    if selector.any(|wanted| label(flavor, wanted.key) != Some(wanted.value)) {
        return Some(false);
    }
    let fails = |term: &Vec<Requirement>| {
        all(term.iter().filter(|wanted| matter(wanted.key)).map(|wanted| wanted.admits(label(flavor, wanted.key))))
            .map(|holds| !holds)
    };
    all(needs.affinity.iter().map(fails)).map(|all_fail| !all_fail || needs.affinity.is_empty())
}

impl Quota {
    /// Whether a PodSet may use one of a group's flavors. `None` if that cannot be told.
    pub(super) fn suits(
        &self,
        pod_set: &PodSet,
        name: &Sym,
        group: &ResourceGroup,
        said: DatedStatement<'_>,
    ) -> Option<bool> {
        let reckoned = self.flavors.get(name).and_then(|flavor| self.reckon(pod_set, flavor, group));
        let Some((statement, at)) = said else { return reckoned };
        let objections = statement.objections.iter().filter(|it| it.pod_set == pod_set.name && it.flavor == *name);
        // Kueue's word stands, unless the flavor was edited since. It weighs the quota only of flavors that suit.
        let is_stale = || self.versions.changed(Role::Flavor, name) > at;
        match objections.map(|objection| objection.obstacle).next() {
            Some(Obstacle::UntoleratedTaint | Obstacle::NodeAffinity | Obstacle::Unsuitable) if !is_stale() => {
                Some(false)
            }
            Some(Obstacle::Short(_) | Obstacle::AboveMaximum(_)) if !is_stale() => Some(true),
            Some(Obstacle::Unrecognised) => reckoned.filter(|suits| !suits),
            _ => reckoned,
        }
    }

    fn reckon(&self, pod_set: &PodSet, flavor: &Flavor, group: &ResourceGroup) -> Option<bool> {
        let Some((needs, facts)) = pod_set.needs.as_deref().zip(flavor.facts.as_deref()) else {
            return (!pod_set.constrained && !flavor.constrained).then_some(true);
        };
        let by_own_keys = selects(needs, facts, |key| label(facts, key).is_some());
        if !tolerates(needs, facts) || by_own_keys == Some(false) {
            return Some(false);
        }
        // Older releases of Kueue heed the keys of all the group's flavors, and newer ones only those of this one.
        let peers = || group.quotas.iter().filter_map(|quota| self.flavors.get(&quota.flavor)?.facts.as_deref());
        let by_all_keys = selects(needs, facts, |key| peers().any(|peer| label(peer, key).is_some()));
        let is_plain = !needs.topology && facts.topology.is_empty();
        (is_plain && by_own_keys == Some(true) && by_all_keys == Some(true)).then_some(true)
    }

    /// Whether the nodes have a say in what fits into this flavor.
    pub(super) fn has_topology(&self, flavor: &Sym) -> bool {
        let has =
            |flavor: &Flavor| flavor.facts.as_ref().map_or(flavor.constrained, |facts| !facts.topology.is_empty());
        self.flavors.get(flavor).is_none_or(has)
    }

    /// Whether a namespace selector takes the namespace. `None` if that rests on labels that were not seen.
    pub(super) fn takes_namespace(&self, selector: Option<&[Requirement]>, namespace: &Sym) -> Option<bool> {
        let Some(requirements) = selector else { return Some(false) };
        all(requirements.iter().map(|wanted| {
            if wanted.key == Digest::of(NAME_LABEL) {
                return wanted.admits(Some(Digest::of(&**namespace)));
            }
            let labels = self.namespaces.get(namespace)?;
            wanted.admits(labels.iter().find(|label| label.key == wanted.key).map(|label| label.value))
        }))
    }

    /// The ClusterQueues that select namespaces by labels other than their name, in no particular order.
    pub fn queues_selecting_by_label(&self) -> impl Iterator<Item = &Sym> {
        let by_label = |selector: &[Requirement]| selector.iter().any(|wanted| wanted.key != Digest::of(NAME_LABEL));
        self.queues()
            .filter_map(move |(name, queue)| by_label(queue.facts()?.namespace_selector.as_deref()?).then_some(name))
    }
}
