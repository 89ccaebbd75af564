//! Works out whose a Workload is.

use super::Write;
use crate::{
    engine::{
        graph::name_key,
        node::{Is, Marks},
        state::{NodeId, State, UnitId},
        unit::group_id,
    },
    model::{Meta, OwnerLink, Role, WorkloadBody},
};

impl State {
    /// The unit that a Workload's references, annotations or name point to, and whether that is more than a guess.
    fn place_workload(
        &mut self,
        id: NodeId,
        meta: Option<&Meta>,
        body: Option<&WorkloadBody>,
    ) -> Option<(UnitId, Marks)> {
        let node = self.nodes.get(&id)?;
        let (namespace, name) = (node.namespace.clone(), node.name.clone());
        let owners = meta.map_or(&[][..], |meta| &meta.owners);
        if let Some(parent) = owners.iter().find(|link| link.kind.role() == Role::Workload) {
            let parent = self.refer(&namespace, parent);
            let unit = self.nodes.get(&parent).and_then(|node| node.workload()?.unit);
            return Some(
                unit.map_or_else(|| (self.own_unit(id), Marks::VARIANT), |unit| (unit, Marks::VARIANT | Marks::LINKED)),
            );
        }
        // A MultiKueue copy carries the label of its original, whose owner is in another cluster.
        let job_uid = body.filter(|body| !body.multikueue_copy).and_then(|body| body.job_uid.clone());
        let only_pods =
            !owners.is_empty() && owners.iter().all(|link| link.kind.role() == Role::Pod && !link.controller);
        let named = body.and_then(|body| body.named_owner.clone());
        let guess = || named.clone().or_else(|| self.owner_from_name(&namespace, &name));
        let referred =
            owners.iter().find(|link| link.controller).or(owners.iter().find(|link| link.kind.role() != Role::Pod));
        let mut linked = if owners.is_empty() && job_uid.is_none() { Marks::empty() } else { Marks::LINKED };
        let mut owner = referred.cloned().or_else(|| guess().map(|link| OwnerLink { uid: job_uid.clone(), ..link }));
        let serves = |link: &OwnerLink| ["StatefulSet", "LeaderWorkerSet"].contains(&link.kind.name().as_str());
        if body.is_some_and(|body| body.group) || only_pods || owner.as_ref().map_or(body.is_none(), serves) {
            let is_named = referred.is_some() || named.is_some();
            let exists = self.units.get(&group_id(&namespace, &name)).is_some();
            owner = owner.filter(|link| is_named || serves(link) && (!exists || body.is_none()));
            let owner = owner.map(|link| self.refer(&namespace, &link));
            return Some((self.group_unit(&namespace, &name, owner, is_named), linked));
        }
        let whole_name = name.split_once('-').map(|(_, rest)| rest);
        if linked.is_empty() && owner.as_ref().is_some_and(|link| Some(link.name.as_str()) == whole_name) {
            linked = Marks::NAMED;
        }
        let Some(anchor) = owner.map(|link| self.refer(&namespace, &link)) else {
            return Some((self.own_unit(id), Marks::empty()));
        };
        let unit = self.own_unit(anchor);
        if !self.nodes.get(&anchor)?.is.contains(Is::OWNING) {
            let node = self.nodes.entry(&anchor);
            node.is |= Is::OWNING;
            let kind = node.kind.clone();
            self.note_owning(&kind);
            self.move_pod(anchor, unit);
            self.rehome_under(anchor);
        }
        Some((unit, linked))
    }

    /// Puts the Workload into its unit. A link that was certain is kept after the references are stripped.
    pub(super) fn settle_workload(&mut self, write: &Write<'_>, body: Option<&WorkloadBody>) -> Option<UnitId> {
        let id = write.id;
        let facts = self.nodes.get_mut(&id)?.workload_mut();
        let (old, linked) = (facts.unit, facts.marked(Marks::LINKED));
        let referred = write.meta.map(|meta| !meta.owners.is_empty());
        if let Some(unit) = old.filter(|_| linked || referred.is_none() || body.is_none() && referred == Some(false)) {
            if let Some(referred) = referred {
                facts.marks.set(Marks::ORPHANED, !referred);
            }
            return Some(unit);
        }
        let (unit, mut marks) = self.place_workload(id, write.meta, body)?;
        marks.set(Marks::ORPHANED, marks.contains(Marks::LINKED) && referred == Some(false));
        let node = self.nodes.get_mut(&id)?;
        let key = name_key(&node.kind, &node.namespace, &node.name);
        let facts = node.workload_mut();
        facts.marks |= marks;
        facts.unit = Some(unit);
        if old != Some(unit) {
            self.join(unit);
            if let Some(old) = old {
                self.drop_workload(old, id);
                self.leave(old);
            }
            for loose in self.dependents.under(&key).copied().collect::<Vec<_>>() {
                self.rehome(loose);
            }
        }
        Some(unit)
    }
}
