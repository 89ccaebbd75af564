//! The owner graph: which incarnation a name means, who owns whom, and when an object is forgotten.

use std::time::Duration;

use super::{
    node::{Is, Node},
    state::{Key, NodeId, State, Timer},
};
use crate::model::{Change, Id, Kind, ObjectRef, Origin, OwnerLink, Role, Sym, Time, Verb, plural};

/// How long a deleted object is remembered, so that its late versions are known for what they are.
pub const TOMBSTONE: Duration = Duration::from_secs(30 * 60);
/// How long an object whose deletion might go unseen is kept after its last write.
const IDLE: Duration = Duration::from_secs(24 * 3600);
/// How far apart two records of one moment can be.
pub const MOMENT: Duration = Duration::from_secs(5);
const MAX_DEPTH: usize = 8;

pub fn name_key(kind: &Kind, namespace: &str, name: &str) -> Key {
    Key::new(kind.key()).text(namespace).text(name)
}

impl State {
    fn holder(&self, key: Key) -> Option<(NodeId, &Node)> {
        let id = self.holders.get(&key).copied().unwrap_or(key);
        Some((id, self.nodes.get(&id)?))
    }

    /// The incarnation with this UID, or the present one if either UID is unknown.
    pub fn find(&self, key: Key, uid: Option<&Id>) -> Option<NodeId> {
        let holder = self.holder(key);
        let Some(uid) = uid else { return holder.map(|(id, _)| id) };
        let is_it = |id: &NodeId| self.nodes.get(id).is_some_and(|node| node.uid.as_ref() == Some(uid));
        match holder {
            Some((id, node)) if node.uid.as_ref() == Some(uid) => Some(id),
            _ => [key.number(uid.digest()), key]
                .into_iter()
                .find(is_it)
                .or(holder.filter(|(_, node)| node.uid.is_none()).map(|(id, _)| id)),
        }
    }

    pub fn find_object(&self, object: &ObjectRef) -> Option<NodeId> {
        self.find(name_key(&object.kind, &object.namespace, &object.name), object.uid.as_ref())
    }

    fn add_node(&mut self, key: Key, object: &ObjectRef, seen: Time) -> NodeId {
        let mut id = key;
        if self.holder(key).is_some() {
            id = key.number(object.uid.as_ref().map_or(self.now.micros() as u64, Id::digest));
        }
        while self.nodes.get(&id).is_some() {
            id = id.number(0);
        }
        let ObjectRef { kind, namespace, name, uid } = object.clone();
        self.nodes.insert(id, Node { kind, namespace, name, uid, seen, ..Node::default() });
        id
    }

    /// Learns the UID, and the kind's proper name, of an object that was known by less.
    fn complete(&mut self, id: NodeId, object: &ObjectRef) {
        let lacks = |node: &Node| {
            let unnamed = node.kind.name() == node.kind.resource() && object.kind.name() != object.kind.resource();
            unnamed || node.uid.is_none() && object.uid.is_some()
        };
        if self.nodes.get(&id).is_some_and(lacks)
            && let Some(node) = self.nodes.get_mut(&id)
        {
            node.uid = node.uid.take().or_else(|| object.uid.clone());
            if object.kind.name() != object.kind.resource() {
                node.kind = object.kind.clone();
            }
        }
    }

    /// The node of an object that another refers to, made up from the reference if need be.
    pub fn refer(&mut self, namespace: &Sym, link: &OwnerLink) -> NodeId {
        let OwnerLink { kind, name, uid, .. } = link.clone();
        let object = ObjectRef { kind, namespace: namespace.clone(), name, uid };
        let key = name_key(&object.kind, namespace, &object.name);
        if let Some(id) = self.find(key, object.uid.as_ref()) {
            self.complete(id, &object);
            return id;
        }
        let vacant = self.holder(key).is_some_and(|(_, node)| node.gone());
        let id = self.add_node(key, &object, if self.pulse.listings > 0 { Time::MIN } else { self.now });
        if vacant {
            self.holders.insert(key, id);
        }
        self.set_timer(self.now + TOMBSTONE, Timer::Forget(id));
        id
    }

    /// The node of the object that a change is about. A new incarnation ends the one that had its name.
    pub fn identify(&mut self, change: &Change) -> Option<NodeId> {
        let object = &change.object;
        let key = name_key(&object.kind, &object.namespace, &object.name);
        let found = self.find(key, object.uid.as_ref()).filter(|id| !self.is_another(*id, change));
        if found.is_none() && self.nodes.len() >= self.settings.max_objects {
            self.pulse.get_mut().untracked += 1;
            self.pulse.get_mut().overflowed = Some(self.now);
            return None;
        }
        let version = change.body.as_ref().and_then(|body| body.meta.as_ref()?.version);
        let previous = self.holder(key).map(|(id, node)| (id, version.is_some_and(|version| version < node.version)));
        let id = found.unwrap_or_else(|| self.add_node(key, object, self.now));
        self.complete(id, object);
        if self.nodes.get(&id)?.is.contains(Is::SEEN) {
            return Some(id);
        }
        match previous {
            Some((holder, older)) if holder != id && !older && change.verb != Verb::Remove => {
                self.holders.insert(key, id);
                self.infer_gone(holder);
            }
            _ => {}
        }
        let foreign = object.kind.role() == Role::Owner && self.settings.owners.get(&object.kind).is_none();
        if found.is_none() && (change.body.is_none() || foreign) {
            self.set_timer(self.now + TOMBSTONE, Timer::Forget(id));
        }
        Some(id)
    }

    /// Whether a change that matches a node by name alone is about a later object of that name.
    fn is_another(&self, id: NodeId, change: &Change) -> bool {
        let Some(node) = self.nodes.get(&id) else { return true };
        if node.uid.is_some() && change.object.uid.is_some() {
            return false;
        }
        match (&change.verb, &change.origin) {
            (Verb::Create, Origin::Audit { .. }) if !node.gone() && self.watches(&node.kind) => false,
            (Verb::Create, Origin::Audit { .. }) => {
                let older = self.now.since(node.seen) > MOMENT && (node.is.contains(Is::SEEN) || node.uid.is_some());
                node.end.is_some() || node.is.contains(Is::AUDITED) || older
            }
            (Verb::Remove, _) | (_, Origin::Audit { .. }) => false,
            _ => node.gone(),
        }
    }

    pub fn hold(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.refs += 1;
        }
    }

    pub fn release(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.refs = node.refs.saturating_sub(1);
        if node.refs == 0 && (node.gone() || !node.is.contains(Is::KNOWN)) {
            self.set_timer(self.now + MOMENT, Timer::Forget(id));
        }
    }

    /// Follows an object's controller reference, or its only reference.
    pub fn link(&mut self, id: NodeId, owners: &[OwnerLink]) {
        let Some(link) = owners.iter().find(|link| link.controller).or(owners.first().filter(|_| owners.len() == 1))
        else {
            return;
        };
        let Some(node) = self.nodes.get(&id) else { return };
        let (old, namespace) = (node.parent, node.namespace.clone());
        if old.and_then(|old| self.nodes.get(&old)).is_some_and(|old| old.uid.is_some() && old.uid == link.uid) {
            return;
        }
        let parent = self.refer(&namespace, link);
        if old == Some(parent) || self.lineage(parent).any(|(ancestor, _)| ancestor == id) {
            return;
        }
        self.hold(parent);
        if let Some(node) = self.nodes.get_mut(&id) {
            node.parent = Some(parent);
        }
        if let Some(old) = old {
            self.release(old);
        }
        self.rehome_under(id);
    }

    /// The node, its controller, and so on up.
    pub fn lineage(&self, id: NodeId) -> impl Iterator<Item = (NodeId, &Node)> {
        let get = |id: NodeId| Some((id, self.nodes.get(&id)?));
        std::iter::successors(get(id), move |(_, node)| get(node.parent?)).take(MAX_DEPTH)
    }

    /// What the user submitted: a pod's controller whatever its kind, and above that only kinds in the owner table.
    pub fn root(&self, id: NodeId) -> NodeId {
        let (mut root, mut from_pod) = (id, true);
        for (ancestor, node) in self.lineage(id) {
            if !from_pod && self.settings.owners.get(&node.kind).is_none() {
                break;
            }
            (root, from_pod) = (ancestor, node.role() == Role::Pod);
        }
        root
    }

    /// The owner that a Workload's name spells: `<kind>-<name>-<5 hex>` from Kueue, `<kind>-<name>` from an operator.
    pub fn owner_from_name(&self, namespace: &str, workload: &str) -> Option<OwnerLink> {
        let (prefix, rest) = workload.split_once('-')?;
        let is_hash = |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut unhashed = rest.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map(|(name, _)| name);
        if prefix == "leaderworkerset" {
            unhashed = unhashed.and_then(|name| name.rsplit_once('-')).map(|(name, _group_index)| name);
        }
        let rows = self.settings.owners.rows().iter().filter(|row| row.kind.eq_ignore_ascii_case(prefix));
        let mut kinds: Vec<Kind> = rows.map(|row| row.as_kind()).collect();
        if kinds.is_empty() {
            let resource = plural(prefix);
            kinds.extend(
                self.sights.iter().map(|(_, sight)| sight.kind.clone()).filter(|kind| *kind.resource() == *resource),
            );
            kinds.sort_by_key(Kind::key);
        }
        let link = |kind: &Kind, name: &str| {
            let mut spelled = prefix.to_owned();
            spelled.get_mut(..1).map(str::make_ascii_uppercase);
            let kind = if kind.name() == kind.resource() { Kind::new(kind.group(), &spelled) } else { kind.clone() };
            OwnerLink { kind, name: name.into(), uid: None, controller: true }
        };
        for name in [rest].into_iter().chain(unhashed) {
            if let Some(kind) = kinds.iter().find(|kind| self.holder(name_key(kind, namespace, name)).is_some()) {
                return Some(link(kind, name));
            }
        }
        // Kueue has no integration for these, so their operators name the Workloads.
        let writes_its_own =
            |kind: &&Kind| kind.group() == "spark.apache.org" || self.settings.owners.get(kind).is_none();
        let is_used = |kind: &&Kind| self.sights.get(&kind.key()).is_some();
        let likeliest = kinds.iter().find(is_used).filter(|kind| kind.group() == "spark.apache.org");
        match unhashed.filter(|_| likeliest.is_none()) {
            Some(name) => {
                kinds.iter().find(|kind| !writes_its_own(kind)).or(kinds.first()).map(|kind| link(kind, name))
            }
            None => kinds.iter().find(writes_its_own).map(|kind| link(kind, rest)),
        }
    }

    /// Drops a node that nothing needs any more. A live object whose deletion we would see is never dropped.
    pub fn forget(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id) else { return };
        if node.refs > 0 {
            // A Workload can be what its own unit rests on, and then neither would ever let go of the other.
            let expired = node.end.as_ref().and_then(|end| end.gone).is_some_and(|gone| gone + TOMBSTONE <= self.now);
            if let Some(unit) = node.workload().and_then(|facts| facts.unit).filter(|_| expired) {
                self.nodes.entry(&id).workload_mut().unit = None;
                self.leave(unit);
            }
            return;
        }
        let tracked = node.role() != Role::Owner
            || node.is.intersects(Is::OWNING | Is::QUEUED)
            || self.settings.owners.get(&node.kind).is_some()
            || self.sights.get(&node.kind.key()).is_some_and(|sight| sight.listed.is_some());
        let until = match node.end.as_ref().and_then(|end| end.gone) {
            Some(gone) => gone + TOMBSTONE,
            None if node.is.contains(Is::KNOWN) && tracked => return,
            None if node.is.contains(Is::SEEN) && tracked && node.end.is_none() => node.seen + IDLE,
            None => node.seen + TOMBSTONE,
        };
        if until > self.now {
            return self.set_timer(until, Timer::Forget(id));
        }
        let Some(node) = self.nodes.remove(&id) else { return };
        let key = name_key(&node.kind, &node.namespace, &node.name);
        if self.holders.get(&key) == Some(&id) {
            self.holders.remove(&key);
        }
        for unit in self.dependents.under(&id).copied().collect::<Vec<_>>() {
            self.dependents.remove(&(id, unit));
        }
        self.cycles.remove(&id);
        self.end_readiness_loop(id, true);
        self.rounds.remove(&id);
        if let Some(unit) = node.workload().and_then(|facts| facts.unit) {
            self.drop_workload(unit, id);
            self.leave(unit);
        }
        if let Some(parent) = node.parent {
            self.release(parent);
        }
    }
}
