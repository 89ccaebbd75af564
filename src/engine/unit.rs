//! Units: a job's Workloads together with counts of the pods that run under them.
//!
//! The rules judge one unit at a time and read only its counts, so a record costs the same however many pods or
//! Workloads its owner has. A Job is one unit; a Deployment has one for each pod; a pod group is one.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    judge::Watch,
    node::{Is, Membership, Node},
    state::{Key, NodeId, State, Timer, UnitId},
    story::Moment,
};
use crate::model::{Kind, Role, Sym, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// An owner with a Workload of its own.
    #[default]
    Job,
    /// A pod with a Workload of its own.
    Pod,
    Group,
    /// Pods under a controller for which no Workload is known. It is merged away when one turns up.
    Loose,
    /// A Workload whose owner is unknown.
    Ownerless,
}

bitflags::bitflags! {
    /// The counts that a member is in.
    #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Class: u16 {
        const LIVE = 1;
        /// Live and not gated.
        const IN_USE = 1 << 1;
        /// In use and not being deleted.
        const STAYING = 1 << 2;
        const TERMINATING = 1 << 3;
        /// Running, or perhaps running.
        const RUNNING = 1 << 4;
        /// Certainly running, and not being deleted.
        const WORKING = 1 << 5;
        /// Behind one of Kueue's gates, and not being deleted.
        const GATED = 1 << 6;
        const FOREIGN_GATE = 1 << 7;
        const SUSPENDED_JOB = 1 << 8;
    }
}

const CLASSES: usize = Class::all().bits().count_ones() as usize;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub pod_set: Sym,
    counts: [u32; CLASSES],
    /// One of its pods has run.
    pub ran: bool,
}

impl Tally {
    pub fn count(&self, class: Class) -> u32 {
        self.counts[class.bits().trailing_zeros() as usize]
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Saw: u8 {
        const WORKLOAD = 1;
        const POD = 1 << 1;
        /// A pod failed by itself since the latest Workload was created.
        const CRASH = 1 << 2;
        /// The pod that left its gate last died behind it.
        const GATED_DEATH = 1 << 3;
        /// A pod was let run since the latest Workload was created.
        const START = 1 << 4;
        /// The Workload itself names the group's owner.
        const OWNER_NAMED = 1 << 5;
        /// A Workload's creation was witnessed, and so the fate of every pod since.
        const BIRTH = 1 << 6;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    /// The object whose job this is.
    pub anchor: NodeId,
    pub shape: Shape,
    pub saw: Saw,
    /// The nodes and merged units that point here.
    pub members: u32,
    /// Those that are not gone, oldest first.
    pub workloads: SmallVec<[NodeId; 2]>,
    pub tallies: SmallVec<[Tally; 1]>,
    /// When it last changed; after a list, the latest time that its objects name.
    pub changed: Time,
    /// When its newest pod was created.
    pub newest_pod: Time,
    pub wake: Option<Time>,
    pub watches: Box<[Watch]>,
    pub moments: Box<[Moment]>,
    pub rare: Option<Box<UnitRare>>,
}

/// What only some units have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitRare {
    pub merged_into: Option<UnitId>,
    /// The name of the Workload that a loose unit's pods say is theirs.
    pub hint: Option<Key>,
    pub ungated: Time,
    /// The end of its pods' latest grace period.
    pub grace: Time,
    pub group_size: u32,
    /// When a Job's pod last failed or was deleted, since the admission.
    pub failed: Option<Time>,
    /// When its Workload was finished because the owner had ended, if we cannot tell that ourselves.
    pub ran_out: Option<Time>,
    /// When its objects were asked to be read.
    pub asked: Option<Time>,
    /// The owner among whose per-pod Workloads it is counted.
    pub counted_for: Option<NodeId>,
}

impl Unit {
    pub fn count(&self, class: Class) -> u32 {
        self.tallies.iter().map(|tally| tally.count(class)).sum()
    }

    pub fn rare<T: Default>(&self, field: impl FnOnce(&UnitRare) -> T) -> T {
        self.rare.as_deref().map(field).unwrap_or_default()
    }

    pub fn rare_mut(&mut self) -> &mut UnitRare {
        self.rare.get_or_insert_default()
    }

    pub fn tally_mut(&mut self, pod_set: &Sym) -> &mut Tally {
        // A named tally stays at zero, to show that the PodSet has had pods.
        self.tallies
            .retain(|tally| tally.pod_set == *pod_set || !tally.pod_set.is_empty() || tally.counts != [0; CLASSES]);
        let index = self.tallies.iter().position(|tally| tally.pod_set == *pod_set).unwrap_or_else(|| {
            self.tallies.push(Tally { pod_set: pod_set.clone(), ..Tally::default() });
            self.tallies.len() - 1
        });
        &mut self.tallies[index]
    }
}

pub fn group_id(namespace: &str, group: &str) -> UnitId {
    Key::new(2).text(namespace).text(group)
}

fn loose_id(controller: NodeId) -> UnitId {
    controller.number(1)
}

impl State {
    /// The unit that `id` is now part of.
    pub fn resolve(&self, mut id: UnitId) -> UnitId {
        while let Some(next) = self.units.get(&id).and_then(|unit| unit.rare(|rare| rare.merged_into)) {
            id = next;
        }
        id
    }

    pub fn touch(&mut self, unit: UnitId) {
        if self.touched.last() != Some(&unit) {
            self.touched.push(unit);
        }
    }

    /// Notes that something the rules read has changed, and when.
    pub fn changed(&mut self, id: UnitId, at: Time) {
        let id = self.resolve(id);
        if let Some(unit) = self.units.get_mut(&id) {
            unit.changed = unit.changed.max(at);
            self.touch(id);
        }
    }

    /// The units whose verdict an owner's state can change.
    pub fn units_under(&self, owner: NodeId) -> SmallVec<[UnitId; 2]> {
        let own = [owner, loose_id(owner)].into_iter().filter(|id| self.units.get(id).is_some());
        own.chain(self.dependents.under(&owner).copied()).collect()
    }

    fn ensure(&mut self, id: UnitId, anchor: NodeId, shape: Shape) -> bool {
        if self.units.get(&id).is_some() {
            return false;
        }
        let node = self.nodes.get(&anchor);
        let mut saw = Saw::empty();
        saw.set(Saw::WORKLOAD, id == anchor && node.is_some_and(|node| node.is.contains(Is::OWNING)));
        let changed = node.map_or(Time::MIN, |node| self.named_time(node));
        self.units.insert(id, Unit { anchor, shape, saw, changed, ..Unit::default() });
        self.hold(anchor);
        self.touch(id);
        true
    }

    /// When an owner last changed, as far as is known without a unit to note it in.
    fn named_time(&self, node: &Node) -> Time {
        let past =
            node.past().and_then(|past| past.resting.max(past.edited)).max(node.owner().map(|facts| facts.stirred()));
        past.max(node.created).max(node.end.as_ref().map(|end| end.requested)).unwrap_or_default()
    }

    /// The unit of an owner or pod that has, or is due to get, a Workload of its own.
    pub fn own_unit(&mut self, anchor: NodeId) -> UnitId {
        let shape = match self.nodes.get(&anchor).map(Node::role) {
            Some(Role::Pod) => Shape::Pod,
            Some(Role::Workload) => Shape::Ownerless,
            _ => Shape::Job,
        };
        self.ensure(anchor, anchor, shape);
        anchor
    }

    /// A pod group's unit. `owner` is a claim on it, which the Workload's own outranks.
    pub fn group_unit(&mut self, namespace: &Sym, group: &Sym, owner: Option<NodeId>, named: bool) -> UnitId {
        let id = group_id(namespace, group);
        if self.units.get(&id).is_none() {
            if owner.is_none() && self.nodes.get(&id).is_none() {
                let (namespace, name) = (namespace.clone(), group.clone());
                self.nodes.insert(id, Node { kind: Kind::pod(), namespace, name, is: Is::IMAGINED, ..Node::default() });
            }
            self.ensure(id, owner.unwrap_or(id), Shape::Group);
            if let Some(owner) = owner {
                self.dependents.insert((owner, id));
            }
        }
        if let (Some(owner), Some(unit)) = (owner, self.units.get(&id)) {
            let pinned = unit.saw.contains(Saw::OWNER_NAMED);
            let old_is_gone = self.nodes.get(&unit.anchor).is_none_or(Node::gone);
            let new_is_gone = self.nodes.get(&owner).is_none_or(Node::gone);
            if !new_is_gone && (named || !pinned || old_is_gone) {
                self.reanchor(id, owner);
            }
            if named && !pinned {
                self.units.entry(&id).saw |= Saw::OWNER_NAMED;
            }
        }
        id
    }

    fn reanchor(&mut self, id: UnitId, anchor: NodeId) {
        let Some(old) = self.units.get(&id).map(|unit| unit.anchor).filter(|old| *old != anchor) else { return };
        self.units.entry(&id).anchor = anchor;
        self.hold(anchor);
        self.release(old);
        self.dependents.remove(&(old, id));
        self.dependents.insert((anchor, id));
        self.touch(id);
    }

    /// The nearest of `from` and its ancestors that has a Workload.
    pub fn owning(&self, from: NodeId) -> Option<NodeId> {
        self.lineage(from).find(|(_, node)| node.is.contains(Is::OWNING)).map(|(id, _)| id)
    }

    /// The unit for a pod or Job that runs under someone else's Workload, if anyone's.
    pub fn unit_under(&mut self, controller: NodeId, hint: Option<Key>) -> UnitId {
        if let Some(owner) = self.owning(controller) {
            return self.own_unit(owner);
        }
        let id = loose_id(controller);
        let is_new = self.ensure(id, controller, Shape::Loose);
        let hint = hint.filter(|_| self.units.get(&id).is_some_and(|unit| unit.rare(|rare| rare.hint).is_none()));
        if let Some(hint) = hint {
            self.units.entry(&id).rare_mut().hint = Some(hint);
            self.dependents.insert((hint, id));
        }
        if is_new || hint.is_some() {
            self.rehome(id);
        }
        self.resolve(id)
    }

    /// Looks again for the Workload or owner of the units at and below a node whose links have changed.
    pub fn rehome_under(&mut self, node: NodeId) {
        for unit in self.units_under(node) {
            self.rehome(unit);
        }
    }

    pub fn rehome(&mut self, id: UnitId) {
        let Some(unit) = self.units.get(&id).filter(|unit| unit.rare(|rare| rare.merged_into).is_none()) else {
            return;
        };
        let (anchor, hint) = (unit.anchor, unit.rare(|rare| rare.hint));
        match unit.shape {
            Shape::Group if !unit.saw.contains(Saw::OWNER_NAMED) => return self.reanchor(id, self.root(anchor)),
            Shape::Loose => {}
            _ => return self.touch(id),
        }
        if let Some(owner) = self.owning(anchor) {
            let target = self.own_unit(owner);
            return self.merge(id, target);
        }
        // Where the chain of references is broken or unseen, the pods' own word for their Workload is all there is.
        let broken =
            self.lineage(anchor).last().is_some_and(|(_, top)| top.role() == Role::Pod || !top.is.contains(Is::KNOWN));
        let hinted = hint.filter(|_| broken).and_then(|hint| self.nodes.get(&self.find(hint, None)?)?.workload()?.unit);
        if let Some(target) = hinted {
            return self.merge(id, target);
        }
        for ancestor in self.lineage(anchor).skip(1).map(|(ancestor, _)| ancestor).collect::<Vec<_>>() {
            self.dependents.insert((ancestor, id));
        }
        self.touch(id);
    }

    /// Moves a loose unit's counts into `target`. It stays as a pointer until its members have left.
    fn merge(&mut self, id: UnitId, target: UnitId) {
        self.unindex(id);
        let unit = self.units.entry(&id);
        let (tallies, saw, changed) = (std::mem::take(&mut unit.tallies), unit.saw, unit.changed);
        let (grace, failed, newest_pod) = (unit.rare_mut().grace, unit.rare_mut().failed, unit.newest_pod);
        unit.rare_mut().merged_into = Some(target);
        let into = self.units.entry(&target);
        for tally in tallies {
            let sum = into.tally_mut(&tally.pod_set);
            sum.ran |= tally.ran;
            sum.counts.iter_mut().zip(tally.counts).for_each(|(sum, count)| *sum += count);
        }
        into.members += 1;
        into.saw |= saw;
        into.newest_pod = into.newest_pod.max(newest_pod);
        if failed.is_some() {
            into.rare_mut().failed = failed.max(into.rare(|rare| rare.failed));
        }
        if grace > self.now {
            into.rare_mut().grace = grace.max(into.rare(|rare| rare.grace));
        }
        for member in self.held_back.under(&id).copied().collect::<Vec<_>>() {
            self.held_back.remove(&(id, member));
            self.held_back.insert((target, member));
        }
        self.index_if_loose(id);
        self.touch(id);
        self.changed(target, changed);
    }

    /// Lists a loose unit under its namespace for as long as it has live pods.
    fn index_if_loose(&mut self, id: UnitId) {
        let Some(unit) = self.units.get(&id).filter(|unit| unit.shape == Shape::Loose) else { return };
        let key = (self.nodes.get(&unit.anchor).map(|node| node.namespace.clone()).unwrap_or_default(), id);
        if unit.count(Class::LIVE) > 0 { self.loose.insert(key) } else { self.loose.remove(&key) }
    }

    fn unindex(&mut self, id: UnitId) {
        let Some(unit) = self.units.get(&id).filter(|unit| matches!(unit.shape, Shape::Loose | Shape::Group)) else {
            return;
        };
        let keys = self.lineage(unit.anchor).map(|(ancestor, _)| ancestor).chain(unit.rare(|rare| rare.hint));
        for key in keys.collect::<Vec<_>>() {
            self.dependents.remove(&(key, id));
        }
    }

    /// Moves a pod or Job from the counts it was in to those it is in now.
    pub fn recount(&mut self, node: NodeId, old: Option<(Membership, &Sym)>, new: Option<(Membership, &Sym)>) {
        if old == new {
            return;
        }
        let entry = (self.nodes.get(&node).and_then(|node| node.created).unwrap_or_default(), node);
        for (member, add) in [(old, false), (new, true)] {
            let Some((Membership { unit, class }, pod_set)) = member else { continue };
            let id = self.resolve(unit);
            let Some(unit) = self.units.get_mut(&id) else { continue };
            let tally = unit.tally_mut(pod_set);
            for flag in class.iter() {
                let count = &mut tally.counts[flag.bits().trailing_zeros() as usize];
                *count = if add { *count + 1 } else { count.saturating_sub(1) };
            }
            match class.intersects(Class::GATED | Class::SUSPENDED_JOB) {
                true if add => self.held_back.insert((id, entry)),
                true => self.held_back.remove(&(id, entry)),
                false => {}
            }
            self.index_if_loose(id);
            self.touch(id);
        }
        let (old, new) = (old.map(|(member, _)| member.unit), new.map(|(member, _)| member.unit));
        if old != new {
            new.into_iter().for_each(|unit| self.join(unit));
            old.into_iter().for_each(|unit| self.leave(unit));
        }
    }

    pub fn join(&mut self, unit: UnitId) {
        if let Some(unit) = self.units.get_mut(&unit) {
            unit.members += 1;
        }
    }

    pub fn leave(&mut self, id: UnitId) {
        if let Some(unit) = self.units.get_mut(&id) {
            unit.members = unit.members.saturating_sub(1);
            self.touch(id);
        }
    }

    pub fn drop_workload(&mut self, id: UnitId, workload: NodeId) {
        if self.units.get(&id).is_some_and(|unit| unit.workloads.contains(&workload)) {
            self.units.entry(&id).workloads.retain(|other| *other != workload);
            self.touch(id);
        }
    }

    /// Removes a unit that has no members and nothing open.
    pub fn retire(&mut self, id: UnitId) {
        self.unindex(id);
        let Some(unit) = self.units.remove(&id) else { return };
        self.move_timer(unit.wake, None, Timer::Unit(id));
        self.release(unit.anchor);
        if let Some(target) = unit.rare(|rare| rare.merged_into) {
            self.leave(target);
        }
    }
}
