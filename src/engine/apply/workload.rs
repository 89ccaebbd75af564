//! Workloads: what their metadata and conditions say.

use super::Write;
use crate::{
    engine::{
        Transition,
        graph::name_key,
        ledger::{Booking, local_queue_key},
        node::{Is, Marks, Node, WorkloadFacts},
        state::{NodeId, State, UnitId},
        stats::Fact,
        story::Act,
        unit::{Saw, Shape},
    },
    model::{
        ActorClass, Condition, Detail, LaneState, Meta, Origin, OwnerLink, Role, Sym, Time, Verb, Weight, WorkloadBody,
    },
};

/// A group with more owning pods than this is not checked for having only vanished ones.
const HOLDERS: usize = 8;

fn lane(facts: &WorkloadFacts) -> LaneState {
    match () {
        () if facts.marked(Marks::FINISHED) => LaneState::Finished,
        () if facts.evicted().is_some() && facts.reserved.is_some() => LaneState::Evicted,
        () if facts.marked(Marks::INACTIVE) => LaneState::Suspended,
        () if facts.admitted.is_some() => LaneState::Admitted,
        () if facts.reserved.is_some() => LaneState::Reserved,
        () => LaneState::Pending,
    }
}

impl State {
    /// A unit's Workloads that are not gone, oldest first.
    pub fn workloads_of(&self, unit: UnitId) -> impl Iterator<Item = (NodeId, &Node, &WorkloadFacts)> {
        self.units.get(&unit).into_iter().flat_map(|unit| &unit.workloads).filter_map(|id| {
            let node = self.nodes.get(id)?;
            Some((*id, node, node.workload()?))
        })
    }

    pub(super) fn apply_workload(&mut self, write: &Write<'_>, booked: &Booking) -> bool {
        let (id, act) = (write.id, write.act);
        let body = match write.detail {
            Some(Detail::Workload(body)) => Some(&**body),
            _ => None,
        };
        // It was only ever referred to, or it has been gone for long.
        let unplaced = |node: &Node| node.gone() && node.workload().is_none_or(|facts| facts.unit.is_none());
        if !write.first && self.nodes.get(&id).is_some_and(unplaced) {
            return true;
        }
        let Some(unit) = self.settle_workload(write, body) else { return false };
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        let (namespace, gone, known) = (node.namespace.clone(), node.gone(), node.is.contains(Is::KNOWN));
        let facts = node.workload_mut();
        let protected = facts.has_kueue_finalizer();
        if let Some(actor) = act.actor().filter(|_| *write.verb == Verb::Create) {
            facts.creator = actor.name.clone();
            facts.marks.set(Marks::FOREIGN, actor.class != ActorClass::Kueue);
        }
        if !gone && self.units.get(&unit).is_some_and(|unit| !unit.workloads.contains(&id)) {
            let state = self.units.entry(&unit);
            state.workloads.push(id);
            state.saw |= Saw::WORKLOAD;
            self.changed(unit, act.time);
        }

        let mut told = false;
        if write.created || write.first && act.is_list() {
            let created = self.nodes.get(&id).and_then(|node| node.created);
            let state = if known { LaneState::Pending } else { LaneState::Unknown };
            self.tell(unit, id, act.at(created), Some(state), "created");
            told = true;
        } else if *write.verb == Verb::Create {
            self.credit(unit, id, act, "created");
        }
        if let Some(meta) = write.meta {
            told |= self.read_metadata(unit, id, act, meta);
        }
        if let Some(body) = body {
            told |= self.read_status(unit, write, body);
        }
        if write.created {
            self.count_transition(unit, Transition::Created, act);
            self.follow_up(unit, id, act);
            let state = self.units.entry(&unit);
            state.saw = (state.saw - Saw::START - Saw::CRASH) | Saw::BIRTH;
            state.rare.iter_mut().for_each(|rare| rare.ran_out = None);
        }
        if write.requested {
            self.note_loss(unit, id, protected);
        }
        if let Some(words) = write.deletion_words() {
            let what = self.deletion_story(id, words);
            self.tell(unit, id, act, Some(if gone { LaneState::Gone } else { LaneState::Deleting }), &what);
            told = true;
        }
        if write.attributed {
            self.credit(unit, id, act, "delet");
            self.name_deleter(unit, id);
            // A slow delete can be logged after the create that it made room for.
            let overtaken = self.nodes.get(&id).and_then(|node| node.end.as_ref()).is_some_and(|end| end.inferred);
            if let Some(successor) = self.workloads_of(unit).last().map(|(id, ..)| id).filter(|_| overtaken) {
                self.note_loss(unit, id, protected);
                self.follow_up(unit, successor, act);
            }
        }
        if write.gone {
            self.drop_workload(unit, id);
            self.count_deletion(unit, id, act);
            // A plain pod or pod group has no object of its own whose deletion would say that it is over.
            let root = self.units.get(&unit).map(|unit| self.root(unit.anchor));
            let is_over = |node: &Node| node.deleted() || node.role() == Role::Pod;
            if let Some(root) = root.filter(|root| self.nodes.get(root).is_some_and(is_over)) {
                self.end_readiness_loop(root, true);
            }
        }
        let booking = self.nodes.get(&id).map(Booking::of).unwrap_or_default();
        self.rebook(id, &namespace, booked, &booking, act.time);
        if known && (told || *booked != booking || act.is_list()) {
            self.changed(unit, act.time);
        } else {
            self.touch(unit);
        }
        told
    }

    fn count_deletion(&mut self, unit: UnitId, id: NodeId, act: Act<'_>) {
        let Some(node) = self.nodes.get(&id).filter(|_| !self.options.sorted) else { return };
        let class = node.end.as_ref().and_then(|end| Some(end.by.as_ref()?.class)).unwrap_or_default();
        let lifetime = node.created.filter(|_| !act.is_list()).map(|created| act.time.since(created));
        self.record(Fact::Workload(Transition::Deleted, self.owner_kind(unit), class));
        lifetime.into_iter().for_each(|lifetime| self.record(Fact::Lived(lifetime)));
    }

    /// Reads finalizers and references. Gives whether they are worth a line.
    fn read_metadata(&mut self, unit: UnitId, id: NodeId, act: Act<'_>, meta: &Meta) -> bool {
        let Some(node) = self.nodes.get(&id) else { return false };
        let Some(old) = node.workload() else { return false };
        let is_group = self.units.get(&unit).is_some_and(|unit| unit.shape == Shape::Group);
        let pods_only =
            is_group && meta.owners.len() <= HOLDERS && meta.owners.iter().all(|link| link.kind.role() == Role::Pod);
        let pod = |link: &OwnerLink| self.find(name_key(&link.kind, &node.namespace, &link.name), link.uid.as_ref());
        let holders: Vec<_> =
            if pods_only { meta.owners.iter().map(pod).collect::<Option<_>>().unwrap_or_default() } else { vec![] };
        let old_holders = old.rare.as_ref().map_or(&[][..], |rare| &rare.holders);
        let vanished = self.vanished_holder(old_holders).or_else(|| self.vanished_holder(&holders));
        let rebound = holders != old_holders;
        let unprotected =
            old.has_kueue_finalizer() && !meta.finalizers.iter().any(|name| name.ends_with("/resource-in-use"));
        let (was_deleted, had_references) = (node.deleted(), old.marked(Marks::ORPHANED) && !act.is_list());
        let facts = self.nodes.entry(&id).workload_mut();
        facts.finalizers = match meta.finalizers.as_slice() {
            [only] => only.clone(),
            all => all.join(" ").into(),
        };
        let mut what = None;
        if let Some(pod) = vanished.filter(|pod| facts.rare_mut().vanished_holder.0 != *pod) {
            what = Some(format!("owned only by pod {pod}, which is gone"));
            facts.rare_mut().vanished_holder = (pod, act.time);
        }
        if rebound {
            facts.rare_mut().holders = holders;
        }
        if had_references && !facts.marked(Marks::ORPHANING_TOLD) {
            facts.marks |= Marks::ORPHANING_TOLD;
            what = Some("orphaned: its owner references were removed".into());
        }
        match what {
            Some(what) => self.tell(unit, id, act, None, &what),
            None if unprotected && !was_deleted => {
                self.narrate(id, act, Weight::Change, None, "Kueue's finalizer removed")
            }
            None => return false,
        }
        true
    }

    /// The name of one of these pods, if all of them are gone.
    pub fn vanished_holder(&self, pods: &[NodeId]) -> Option<Sym> {
        let gone = |id: &NodeId| self.nodes.get(id).filter(|pod| pod.gone());
        pods.iter().all(|id| gone(id).is_some()).then(|| Some(gone(pods.first()?)?.name.clone()))?
    }

    /// Reads the spec and conditions. Gives whether they changed in a way that is worth a line.
    fn read_status(&mut self, unit: UnitId, write: &Write<'_>, body: &WorkloadBody) -> bool {
        let (id, act) = (write.id, write.act);
        let is_multikueue =
            |check: &Sym| self.checks.get(check).copied().unwrap_or_else(|| check.contains("multikueue"));
        let remote = body.dispatched || body.pending_checks.iter().any(is_multikueue);
        let pending_check = body.pending_checks.iter().find(|check| !is_multikueue(check));
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        let (namespace, created) = (node.namespace.clone(), node.created);
        let facts = node.workload_mut();
        let (old_marks, old_reserved, old_admitted) = (facts.marks, facts.reserved, facts.admitted);
        let (old_eviction, old_pod_sets) = (facts.evicted().cloned(), facts.pod_sets.clone());
        let (old_local_queue, old_queue) = (facts.local_queue.clone(), facts.cluster_queue.clone());
        // A condition's own time is whole seconds. Where the change was witnessed, the record's time is better.
        let witnessed = !act.is_list() && (write.created || old_marks.contains(Marks::READ));
        let began = |condition: &Condition| condition.since.filter(|_| !witnessed).unwrap_or(act.time).min(act.time);
        let since = |old: Option<Time>, condition: &Option<Condition>| {
            let condition = condition.as_ref()?;
            let renewed = |old: &Time| condition.since.is_some_and(|since| since.since(*old).as_secs() > 1);
            Some(old.filter(|old| !renewed(old)).unwrap_or_else(|| began(condition)))
        };
        facts.reserved = since(old_reserved, &body.quota_reserved);
        facts.admitted = since(old_admitted, &body.admitted);
        let eviction = since(old_eviction.as_ref().map(|(time, _)| *time), &body.evicted)
            .zip(body.evicted.as_ref().map(|condition| condition.reason.clone()));
        if eviction != old_eviction || pending_check.is_some() || facts.rare.is_some() {
            facts.rare_mut().evicted = eviction.clone();
            facts.rare_mut().pending_check = pending_check.cloned().unwrap_or_default();
        }
        (facts.local_queue, facts.cluster_queue, facts.wait) =
            (body.local_queue.clone(), body.cluster_queue.clone(), body.wait);
        if *facts.pod_sets != *body.pod_sets {
            facts.pod_sets = self.shapes.share(&body.pod_sets);
        }
        let ran_out =
            body.finished.as_ref().is_some_and(|finished| ["Succeeded", "Failed"].contains(&&*finished.reason));
        for (mark, set) in [
            (Marks::READ, true),
            (Marks::INACTIVE, body.inactive),
            (Marks::FINISHED, body.finished.is_some()),
            (Marks::RAN_OUT, ran_out),
            (Marks::READY, body.pods_ready),
            (Marks::ELASTIC, body.elastic),
            (Marks::PARENT, body.variant_parent),
            (Marks::REMOTE, remote),
            (Marks::COPY, body.multikueue_copy),
        ] {
            facts.marks.set(mark, set);
        }
        if facts.reserved.is_some() {
            facts.marks |= Marks::EVER_ADMITTED;
        }
        let (reserved, admitted, rose, state) = (facts.reserved, facts.admitted, facts.marks - old_marks, lane(facts));
        let reactivated = (old_marks - facts.marks).contains(Marks::INACTIVE);

        let mut told = false;
        let mut tell = |this: &mut Self, time: Option<Time>, state: LaneState, what: &str| {
            let act = Act { time: time.unwrap_or(act.time), ..act };
            let origin = if witnessed { act.origin } else { &Origin::List };
            this.tell(unit, id, Act { origin, ..act }, Some(state), what);
            told = true;
        };
        if old_marks.contains(Marks::READ) && old_local_queue != body.local_queue {
            tell(self, None, state, &format!("moved from queue {old_local_queue} to {}", body.local_queue));
        }
        if admitted.is_some() && admitted != old_admitted {
            tell(self, admitted, LaneState::Admitted, &format!("admitted to {}", body.cluster_queue));
            if witnessed {
                self.count_transition(unit, Transition::Admitted, act);
                self.units.entry(&unit).rare.iter_mut().for_each(|rare| rare.failed = None);
                let queued = old_eviction.as_ref().map(|(time, _)| *time).or(created);
                queued.into_iter().for_each(|queued| self.record(Fact::Admitted(act.time.since(queued))));
            }
        } else if reserved.is_some() && reserved != old_reserved {
            tell(self, reserved, LaneState::Reserved, &format!("quota reserved in {}", body.cluster_queue));
        }
        if let Some((time, reason)) = eviction.as_ref().filter(|_| eviction != old_eviction) {
            tell(self, Some(*time), state, &format!("evicted: {reason}"));
            if witnessed {
                self.count_transition(unit, Transition::Evicted, act);
                let attempt = old_reserved.map(|since| self.attempt(unit, &old_queue, &old_pod_sets, since));
                self.evicted(unit, id, act, reason, attempt);
            }
        }
        if reserved.is_none() && old_reserved.is_some() {
            tell(self, None, state, "quota released");
        }
        if rose.contains(Marks::INACTIVE) || reactivated {
            tell(self, None, state, if reactivated { "reactivated" } else { "deactivated" });
        }
        if let Some(finished) = body.finished.as_ref().filter(|_| rose.contains(Marks::FINISHED)) {
            tell(self, Some(began(finished)), state, &format!("finished: {}", finished.reason));
            if ran_out {
                self.note_running_out(unit, began(finished));
            }
        }
        if rose.intersects(Marks::READY | Marks::INACTIVE | Marks::RAN_OUT)
            && let Some(anchor) = self.units.get(&unit).map(|unit| unit.anchor)
        {
            self.end_readiness_loop(self.root(anchor), false);
        }
        if reserved.is_some() && old_reserved.is_none() {
            let key = local_queue_key(&namespace, &body.local_queue);
            if self.local_queues.get(&key).is_none_or(|local| local.cluster_queue.is_empty()) {
                self.edit_local_queue(key, |local| local.cluster_queue = body.cluster_queue.clone());
            }
        }
        told
    }
}
