//! Owners, and the objects between them and their pods.

use super::Write;
use crate::{
    engine::{
        node::{Has, Is, Membership},
        state::{NodeId, State},
        unit::Class,
    },
    model::{ActorClass, Detail, LaneState, OwnerBody, Role, Sym, Time, Verb, Weight},
};

fn flags(body: &OwnerBody) -> Has {
    let all = [
        (Has::ENDED, body.ended),
        (Has::ATTEMPT_ENDED, body.attempt_ended),
        (Has::SUSPENDED, body.suspended),
        (Has::FAILED_PODS, body.has_failed_pods),
        (Has::MULTIKUEUE, body.multikueue),
        (Has::ELASTIC, body.elastic),
        (Has::ROLLING, body.rolling),
        (Has::SCALES_TO_ZERO, body.scales_to_zero),
    ];
    all.into_iter().filter(|(_, set)| *set).map(|(flag, _)| flag).collect()
}

impl State {
    pub(super) fn apply_owner(&mut self, write: &Write<'_>) -> bool {
        let (id, act) = (write.id, write.act);
        let Some(node) = self.nodes.get_mut(&id) else { return false };
        let (was_resting, deleted, fresh) = (node.resting(), node.deleted(), node.fresh());
        let class = act.actor().map(|actor| actor.class);
        let by_outsider = class.is_some_and(|class| !matches!(class, ActorClass::Kueue | ActorClass::GarbageCollector));
        let facts = node.owner_mut();
        let (old, old_replicas) = (facts.has, facts.past.as_ref().and_then(|past| past.replicas));
        let (mut state, mut replicas, mut spec_changed) = (Sym::default(), old_replicas, false);
        let mut requeued = None;
        match (write.meta, write.detail, write.verb) {
            (Some(meta), Some(Detail::Owner(body)), _) => {
                facts.has = flags(body) | if body.suspended { old & Has::PAUSED } else { Has::empty() };
                let known = std::mem::replace(&mut facts.read, true);
                if known && body.suspended && !old.contains(Has::SUSPENDED) && by_outsider {
                    facts.has |= Has::PAUSED;
                }
                let flipped = (old ^ facts.has).contains(Has::SUSPENDED);
                spec_changed = !write.created && !deleted && (!known || meta.generation as u16 != facts.generation);
                // Without an actor, a change that comes with a suspension or a start is taken for Kueue's.
                spec_changed &= by_outsider && *write.verb == Verb::Update || class.is_none() && known && !flipped;
                facts.generation = meta.generation as u16;
                (state, replicas, requeued) = (body.state.clone(), body.replicas, Some(&meta.queue));
            }
            (_, _, Verb::Scale { replicas: count }) => (replicas, spec_changed) = (count.or(replicas), true),
            (None, _, Verb::Update) => spec_changed = by_outsider && !write.watched,
            _ => {}
        }
        let edited = spec_changed || by_outsider && *write.verb == Verb::Update && !deleted;
        if edited || replicas != old_replicas {
            let past = facts.past_mut();
            past.replicas = replicas;
            past.edited = past.edited.max(edited.then_some(act.time));
            past.spec_edited = past.spec_edited.max(spec_changed.then_some(act.time));
        }
        let mut relabelled = None;
        if let Some(queue) = requeued.filter(|_| replicas.is_some() || facts.past.is_some()) {
            let old = std::mem::replace(&mut facts.past_mut().queue, queue.clone());
            relabelled = (old != *queue && !old.is_empty()).then_some((old, queue));
        }
        let (new, changed) = (facts.has, old ^ facts.has);
        if was_resting != node.resting() {
            node.owner_mut().past_mut().resting = Some(act.time);
        }

        let lane = match new {
            _ if write.gone => LaneState::Gone,
            _ if deleted => LaneState::Deleting,
            _ if !fresh => LaneState::Unknown,
            _ if new.contains(Has::ENDED) && state.to_ascii_lowercase().contains("fail") => LaneState::Failed,
            _ if new.contains(Has::ENDED) => LaneState::Finished,
            _ if new.intersects(Has::SUSPENDED | Has::ATTEMPT_ENDED) => LaneState::Suspended,
            _ => LaneState::Running,
        };
        let rose = |flag| (changed & new).contains(flag);
        let (what, evidence): (Option<String>, bool) = match write.deletion_words() {
            Some(words) => (Some(words.into()), true),
            None if rose(Has::ENDED) => (Some(format!("ended: {state}")), true),
            None if rose(Has::ATTEMPT_ENDED) => (Some(format!("attempt ended: {state}")), true),
            None if write.created || write.first && act.is_list() => (Some("created".into()), false),
            None if let Some((old, new)) = relabelled => {
                (Some(format!("queue label changed from {old} to {new}")), true)
            }
            None if rose(Has::SUSPENDED) => (Some("suspended".into()), true),
            None if changed.contains(Has::SUSPENDED) => (Some("resumed".into()), false),
            None if changed.intersects(Has::ENDED | Has::ATTEMPT_ENDED) => (Some("started again".into()), true),
            None if let (Some(_), Some(count)) = (old_replicas.filter(|_| replicas != old_replicas), replicas) => {
                (Some(format!("scaled to {count}")), true)
            }
            None if spec_changed => (Some("edited".into()), true),
            None => (None, false),
        };

        self.count_if_suspended(id, act.time);
        if act.is_list() && write.meta.is_some() {
            self.stir(id, act.time);
        }
        if !changed.is_empty() || evidence || write.first || write.gone {
            for unit in self.units_under(id) {
                self.changed(unit, act.time);
                if let Some(what) = what.as_ref().filter(|_| evidence) {
                    self.remember(unit, id, act, what);
                }
            }
        }
        if rose(Has::ENDED) || write.deleted {
            self.end_readiness_loop(id, write.deleted);
        }
        if let Some(what) = &what {
            let created = self.nodes.get(&id).and_then(|node| node.created).filter(|_| what == "created");
            self.narrate(id, act.at(created), Weight::Change, Some(lane), what);
        }
        what.is_some()
    }

    /// Notes when a listed object last changed. What a list shows of its owners has lasted no longer than that.
    fn stir(&mut self, id: NodeId, at: Time) {
        let owners = self.lineage(id).filter(|(_, node)| node.role() == Role::Owner).map(|(id, _)| id);
        for owner in owners.collect::<Vec<_>>() {
            self.nodes.entry(&owner).owner_mut().stir(at);
            for unit in self.units_under(owner) {
                self.changed(unit, at);
            }
        }
    }

    /// Counts a suspended Job in the unit whose Workload could resume it.
    fn count_if_suspended(&mut self, id: NodeId, at: Time) {
        let Some(node) = self.nodes.get(&id).filter(|node| node.is_job()) else { return };
        let suspended = node.has(Has::SUSPENDED) && node.fresh() && !node.ended() && !node.deleted();
        let on_its_own = node.parent.is_none() && node.is.contains(Is::QUEUED);
        let old = node.owner().and_then(|facts| facts.member);
        if suspended == old.is_some() {
            return;
        }
        let new = suspended.then(|| if on_its_own { self.own_unit(id) } else { self.unit_under(id, None) });
        self.nodes.entry(&id).owner_mut().member = new;
        let pod_set = Sym::default();
        let member = |unit| (Membership { unit, class: Class::SUSPENDED_JOB }, &pod_set);
        self.recount(id, old.map(member), new.map(member));
        new.or(old).into_iter().for_each(|unit| self.changed(unit, at));
    }
}
