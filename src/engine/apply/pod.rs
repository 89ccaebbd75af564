//! Pods: which unit each belongs to, and the counts that it is in.

use std::time::Duration;

use super::Write;
use crate::{
    engine::{
        graph::name_key,
        node::{Is, Membership, Node},
        rules::gate::{KUEUE_GATES, gate_names},
        state::{NodeId, State, UnitId},
        stats::Fact,
        unit::{Class, Saw, group_id},
    },
    model::{ActorClass, Detail, Gates, Kind, LaneState, Phase, PodBody, Sym, Weight},
};

fn classify(node: &Node) -> Class {
    let Some(pod) = node.pod().filter(|_| !node.gone() && !node.ended()) else { return Class::empty() };
    // A pod that was written unseen may be doing anything, so it proves use and nothing else.
    if !node.fresh() {
        return Class::LIVE | Class::IN_USE | Class::RUNNING;
    }
    let (ungated, running, staying) = (pod.gates.is_empty(), pod.phase == Phase::Running, !node.deleted());
    let all = [
        (Class::LIVE, true),
        (Class::IN_USE, ungated),
        (Class::STAYING, ungated && staying),
        (Class::TERMINATING, !staying),
        (Class::RUNNING, running),
        (Class::WORKING, running && staying),
        (Class::GATED, pod.gates.intersects(KUEUE_GATES) && staying),
        (Class::FOREIGN_GATE, pod.gates.contains(Gates::FOREIGN)),
    ];
    all.into_iter().filter(|(_, is_in)| *is_in).map(|(class, _)| class).collect()
}

impl State {
    fn place_pod(&mut self, id: NodeId, body: &PodBody) -> Option<UnitId> {
        let node = self.nodes.get(&id)?;
        let (namespace, parent) = (node.namespace.clone(), node.parent);
        if !body.group.is_empty() && body.managed {
            let unit = self.group_unit(&namespace, &body.group, parent.map(|_| self.root(id)), false);
            self.units.entry(&unit).rare_mut().group_size = body.group_size;
            return Some(unit);
        }
        if body.managed || node.is.contains(Is::OWNING) {
            return Some(self.own_unit(id));
        }
        let hint = body.workload.non_empty().map(|name| name_key(&Kind::workload(), &namespace, &name));
        Some(self.unit_under(parent.unwrap_or(id), hint))
    }

    /// Counts a pod in the unit of a Workload that has turned out to be its own, or its group's.
    pub(super) fn move_pod(&mut self, id: NodeId, unit: UnitId) {
        let Some(pod) = self.nodes.get(&id).and_then(Node::pod) else { return };
        let Some(old) = pod.member().filter(|old| old.unit != unit) else { return };
        let (pod_set, new) = (pod.pod_set.clone(), Membership { unit, ..old });
        self.nodes.entry(&id).pod_mut().unit = Some(unit);
        self.recount(id, Some((old, &pod_set)), Some((new, &pod_set)));
    }

    pub(super) fn apply_pod(&mut self, write: &Write<'_>) -> bool {
        let (id, act) = (write.id, write.act);
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        let pod = node.pod_mut();
        let old = pod.clone();
        let mut unit = old.unit;
        match write.detail {
            Some(Detail::Pod(body)) => {
                (pod.phase, pod.gates, pod.pod_set) = (body.phase, body.gates, body.pod_set.clone());
                (pod.managed, pod.redis_cleanup) = (body.managed, body.redis_cleanup);
                // Kueue 0.19 names a StatefulSet pod's group only after the pod is created.
                let joins_group = !body.group.is_empty() && unit != Some(group_id(&node.namespace, &body.group));
                if unit.is_none() || body.managed && (joins_group || !old.managed) {
                    unit = self.place_pod(id, body);
                }
            }
            Some(Detail::PodStatusPatch(Some(phase), _)) if !write.watched => pod.phase = *phase,
            _ => {}
        }
        let Some(unit) = unit else {
            if write.gone {
                self.changed(id, act.time);
            }
            return false;
        };
        let node = self.nodes.entry(&id);
        let (class, gone, created) = (classify(node), node.gone(), node.created);
        let deleter = node.end.as_ref().and_then(|end| Some(end.by.as_ref()?.class));
        let pod = node.pod_mut();
        (pod.unit, pod.class) = (Some(unit), class);
        let new = pod.clone();
        self.recount(
            id,
            old.member().map(|member| (member, &old.pod_set)),
            new.member().map(|member| (member, &new.pod_set)),
        );

        let was = old.member().map(|member| member.class);
        let (lost, gained) = (was.unwrap_or_default() - class, class - was.unwrap_or_default());
        let ungated = was.is_some() && (old.gates - new.gates).intersects(KUEUE_GATES);
        if old.member() != new.member() || ungated || write.gone {
            let resolved = self.resolve(unit);
            self.changed(resolved, act.time);
            let parent = self.nodes.get(&id).and_then(|node| self.nodes.get(&node.parent?));
            let of_a_job = parent.is_some_and(Node::is_job);
            let admitted = self.workloads_of(resolved).find_map(|(.., facts)| facts.admitted).filter(|_| ungated);
            let state = self.units.entry(&resolved);
            state.saw |= Saw::POD;
            if gained.contains(Class::STAYING) {
                state.saw |= Saw::START;
            }
            state.newest_pod = state.newest_pod.max(created.unwrap_or_default());
            if class.contains(Class::RUNNING) || new.phase == Phase::Succeeded {
                state.tally_mut(&new.pod_set).ran = true;
            }
            if new.phase == Phase::Failed && lost.contains(Class::STAYING) {
                state.saw |= Saw::CRASH;
            }
            let ended = lost.contains(Class::LIVE) || was.is_none() && new.phase == Phase::Failed;
            if ended && of_a_job && new.phase != Phase::Succeeded {
                state.rare_mut().failed = state.rare(|rare| rare.failed).max(Some(act.time));
            }
            if lost.contains(Class::GATED) {
                let by_its_controller = deleter.is_none_or(|class| class == ActorClass::Kubernetes);
                state.saw.set(Saw::GATED_DEATH, new.gates.intersects(KUEUE_GATES) && by_its_controller);
            }
            if ungated && state.count(Class::GATED) > 0 {
                state.rare_mut().ungated = act.time;
            }
            if gained.contains(Class::TERMINATING) {
                let deadline = write.meta.and_then(|meta| meta.deletion).unwrap_or(act.time + Duration::from_secs(30));
                state.rare_mut().grace = state.rare(|rare| rare.grace).max(deadline);
            }
            let last = lost.contains(Class::LIVE) && state.count(Class::LIVE) == 0;
            if last && state.saw.contains(Saw::WORKLOAD) {
                let how = if gone {
                    "gone"
                } else if new.phase == Phase::Failed {
                    "failed"
                } else {
                    "succeeded"
                };
                self.remember(resolved, id, act, &format!("{how}, leaving no live pod"));
            }
            if let Some(admitted) = admitted.filter(|_| !new.gates.intersects(KUEUE_GATES) && !act.is_list()) {
                self.record(Fact::Ungated(act.time.since(admitted.max(created.unwrap_or_default()))));
            }
        }
        let told = self.narrate_pod(write, (was.is_some(), old.phase, old.gates));
        if gone {
            self.nodes.entry(&id).pod_mut().unit = None;
            self.leave(unit);
        }
        told
    }

    fn narrate_pod(&mut self, write: &Write<'_>, (known, old_phase, old_gates): (bool, Phase, Gates)) -> bool {
        let Some(node) = self.nodes.get(&write.id).filter(|node| self.narrates(&node.namespace)) else { return true };
        let Some(pod) = node.pod() else { return true };
        let (phase_lane, phase) = match pod.phase {
            Phase::Pending if !pod.gates.is_empty() => (LaneState::Gated, "gated"),
            Phase::Pending => (LaneState::Pending, "pending"),
            Phase::Running => (LaneState::Running, "running"),
            Phase::Succeeded => (LaneState::Finished, "succeeded"),
            Phase::Failed => (LaneState::Failed, "failed"),
        };
        let lane = match () {
            () if node.gone() => LaneState::Gone,
            () if node.deleted() && !node.ended() => LaneState::Deleting,
            () => phase_lane,
        };
        let what: Sym = match write.deletion_words() {
            Some(words) => words.into(),
            None if write.created && !pod.gates.is_empty() => {
                format!("created behind {}", gate_names(pod.gates)).into()
            }
            None if write.created => "created".into(),
            None if !known || pod.phase != old_phase => phase.into(),
            None if pod.gates != old_gates && pod.gates.is_empty() => "ungated".into(),
            None if pod.gates != old_gates => format!("still behind {}", gate_names(pod.gates)).into(),
            None => return false,
        };
        self.narrate(write.id, write.act, Weight::Change, Some(lane), &what);
        true
    }
}
