//! Writes what happens into the owner's timeline and, if it is evidence, into the unit's own short memory.

use serde::{Deserialize, Serialize};

use super::{
    Timelines,
    node::{Is, Node},
    state::{NodeId, State, UnitId},
    unit::{Saw, Shape},
};
use crate::model::{
    Actor, Entry, Evidence, Id, Kind, LaneRole, LaneState, Origin, Role, Sym, Time, TimelineRecord, Weight,
};

const MOMENTS: usize = 12;

/// Who did something and when, as far as an observation tells.
#[derive(Clone, Copy)]
pub struct Act<'a> {
    /// For a list, the latest time that the object names.
    pub time: Time,
    pub origin: &'a Origin,
}

impl<'a> Act<'a> {
    pub fn actor(&self) -> Option<&'a Actor> {
        match self.origin {
            Origin::Audit { actor, .. } => Some(actor),
            _ => None,
        }
    }

    pub fn audit_id(&self) -> Option<&'a Id> {
        match self.origin {
            Origin::Audit { id, .. } => id.as_ref(),
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        *self.origin == Origin::List
    }

    pub fn at(self, time: Option<Time>) -> Self {
        Self { time: time.filter(|_| self.is_list()).unwrap_or(self.time), ..self }
    }

    pub fn moment(&self, node: &Node, what: &str) -> Moment {
        let actor = self.actor().map(|actor| actor.name.clone()).unwrap_or_default();
        let (kind, name) = (node.kind.clone(), node.name.clone());
        Moment { time: self.time, actor, audit_id: self.audit_id().cloned(), kind, name, what: what.into() }
    }
}

/// A piece of evidence, in the form in which it is kept.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Moment {
    pub time: Time,
    pub actor: Sym,
    pub audit_id: Option<Id>,
    pub kind: Kind,
    pub name: Sym,
    pub what: Sym,
}

impl Moment {
    pub fn evidence(&self) -> Evidence {
        let object = format!("{}/{}", self.kind.name(), self.name);
        Evidence {
            time: self.time,
            actor: self.actor.non_empty(),
            what: self.what.clone(),
            object,
            audit_id: self.audit_id.clone(),
        }
    }
}

impl State {
    /// Keeps something as evidence for the unit's findings.
    pub fn remember(&mut self, unit: UnitId, node: NodeId, act: Act<'_>, what: &str) {
        let id = self.resolve(unit);
        let (Some(node), Some(unit)) = (self.nodes.get(&node), self.units.get_mut(&id)) else { return };
        if unit.shape == Shape::Loose && node.role() == Role::Pod {
            return;
        }
        let mut moments = std::mem::take(&mut unit.moments).into_vec();
        if moments.len() == MOMENTS {
            moments.remove(0);
        }
        moments.reserve_exact(1);
        moments.push(act.moment(node, what));
        unit.moments = moments.into();
    }

    /// Names the actor of a change that a watch, or a later version, showed first.
    pub fn credit(&mut self, unit: UnitId, node: NodeId, act: Act<'_>, starting: &str) {
        let (Some(node), Some(actor)) = (self.nodes.get(&node), act.actor()) else { return };
        let is_it =
            |moment: &Moment| moment.actor.is_empty() && moment.name == node.name && moment.what.starts_with(starting);
        if let Some(index) = self.units.get(&unit).and_then(|unit| unit.moments.iter().rposition(is_it)) {
            let moment = &mut self.units.entry(&unit).moments[index];
            (moment.actor, moment.audit_id) = (actor.name.clone(), act.audit_id().cloned());
        }
    }

    pub fn narrates(&self, namespace: &Sym) -> bool {
        match &self.options.timelines {
            Timelines::None => false,
            Timelines::Namespace(only) => only == namespace,
            Timelines::All => true,
        }
    }

    /// The unit that a node belongs to.
    pub fn unit_of(&self, id: NodeId) -> Option<UnitId> {
        let node = self.nodes.get(&id)?;
        let member = node.workload().and_then(|facts| facts.unit).or(node.pod().and_then(|pod| pod.unit));
        member.map(|unit| self.resolve(unit)).or_else(|| self.owning(id)).filter(|unit| self.units.get(unit).is_some())
    }

    /// Adds an entry to the timeline of the node's owner, unless Kueue has nothing to do with it.
    pub fn narrate(&mut self, id: NodeId, act: Act<'_>, weight: Weight, state: Option<LaneState>, what: &str) {
        let Some(node) = self.nodes.get(&id).filter(|node| self.narrates(&node.namespace)) else { return };
        let unit = self.unit_of(id).and_then(|unit| self.units.get(&unit));
        let root = self.root(unit.map_or(id, |unit| unit.anchor));
        let Some(owner) = self.nodes.get(&root) else { return };
        let unlabelled = !owner.is.contains(Is::KNOWN) && root == id && self.settings.owners.get(&owner.kind).is_some();
        let relevant = unit.is_some_and(|unit| unit.shape != Shape::Loose || unit.saw.contains(Saw::WORKLOAD))
            || (owner.is | node.is).intersects(Is::QUEUED | Is::OWNING)
            || unlabelled
            || node.pod().is_some_and(|pod| pod.gates.intersects(super::rules::gate::KUEUE_GATES));
        if !relevant {
            return;
        }
        let role = match node.role() {
            Role::Workload => LaneRole::Workload,
            Role::Pod => LaneRole::Pod,
            _ if id == root => LaneRole::Owner,
            _ => LaneRole::Child,
        };
        let entry = Entry {
            time: act.time,
            lane: id.get() as u32,
            role,
            kind: node.kind.name().clone(),
            name: node.name.clone(),
            what: what.into(),
            state,
            weight,
            actor: act.actor().and_then(|actor| actor.name.non_empty()),
            actor_class: act.actor().map(|actor| actor.class).unwrap_or_default(),
            audit_id: act.audit_id().cloned(),
        };
        self.timeline.push(TimelineRecord { namespace: node.namespace.clone(), owner: owner.as_owner(), entry });
    }

    /// Adds a change of state to the timeline, and keeps it as evidence.
    pub fn tell(&mut self, unit: UnitId, id: NodeId, act: Act<'_>, state: Option<LaneState>, what: &str) {
        self.remember(unit, id, act, what);
        self.narrate(id, act, Weight::Change, state, what);
    }
}
