//! Kubernetes Events: reasons for the timeline and, where Workloads are not visible, evidence of churn.

use std::time::Duration;

use crate::{
    engine::{
        node::Is,
        state::{Key, NodeId, State, Timer},
        story::Act,
    },
    model::{Event, Id, Kind, Origin, OwnerLink, Role, Time, Weight},
};

/// Events live for an hour after their last change, unless the cluster says otherwise.
const MEMORY: Duration = Duration::from_secs(3 * 3600);
/// One rise of a count stands for no more occurrences than this.
const MAX_RISE: u32 = 64;

impl State {
    pub(super) fn apply_event(&mut self, time: Time, event: &Event) {
        if !self.pulse.saw_events {
            self.pulse.get_mut().saw_events = true;
        }
        let regarding = &event.regarding;
        let eviction = event.reason.strip_prefix("EvictedDueTo").filter(|_| regarding.kind.role() == Role::Workload);
        let creation = event.reason == "CreatedWorkload" && !event.workload.is_empty();
        if eviction.is_none() && !creation && !self.narrates(&regarding.namespace) {
            return;
        }
        let key = Key::new(event.id.as_ref().map_or(time.micros() as u64, Id::digest)).text(&event.reason);
        let (before, last) = self.events.get(&key).copied().unwrap_or((0, event.first.unwrap_or(time)));
        if event.count <= before {
            return;
        }
        if before == 0 {
            self.set_timer(self.now + MEMORY, Timer::Event(key));
        }
        self.events.insert(key, (event.count, time));

        // Workloads' own records are the better witness, from the time that there are any.
        let sight = self.sights.get(&Kind::workload().key());
        let watched = sight.is_some_and(|sight| sight.watched);
        let logged = |bare_will_do: bool| sight.is_some_and(|sight| sight.bodies || bare_will_do && sight.bare);
        let eviction = eviction.filter(|_| !watched && !logged(false));
        let creation = creation && !watched && !logged(true);
        let Some(id) = self.regarded(event, eviction.is_some() || creation) else { return };
        let act = Act { time, origin: &Origin::Watch };
        let mut what = format!("Event {}", event.reason);
        if !event.note.is_empty() {
            what = format!("{what}: {}", event.note);
        }
        if event.count > 1 {
            what = format!("{what} ({} times)", event.count);
        }
        self.narrate(id, act, Weight::Event, None, &what);

        // A count tells only the first and last time, so those between are spread evenly.
        let rise = event.count - before;
        let spacing = time.since(last) / if before == 0 { rise - 1 } else { rise }.max(1);
        for time in (0..rise.min(MAX_RISE)).rev().map(|back| time - spacing * back) {
            let act = Act { time, ..act };
            if let Some(reason) = eviction {
                self.eviction_event(id, &regarding.name, act, reason);
            } else if creation {
                self.creation_event(id, &event.workload, act);
            }
        }
    }

    /// The node that an Event is about; for an unknown Workload, the owner that its name spells.
    fn regarded(&mut self, event: &Event, make_up: bool) -> Option<NodeId> {
        let object = &event.regarding;
        let seen = |id: &NodeId| self.nodes.get(id).is_some_and(|node| node.is.contains(Is::SEEN));
        if let Some(id) = self.find_object(object).filter(seen) {
            return Some(id);
        }
        let sees_workloads = self.sights.get(&Kind::workload().key()).is_some();
        if !make_up && (sees_workloads || !event.reason.contains("Workload") && object.kind.role() != Role::Workload) {
            return None;
        }
        let own = OwnerLink {
            kind: object.kind.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
            controller: true,
        };
        let is_workload = object.kind.role() == Role::Workload;
        let link = is_workload.then(|| self.owner_from_name(&object.namespace, &object.name)).flatten().unwrap_or(own);
        if self.nodes.len() >= self.settings.max_objects {
            return None;
        }
        let id = self.refer(&object.namespace, &link);
        let node = self.nodes.entry(&id);
        if !node.is.contains(Is::SEEN) {
            node.seen = self.now;
            node.is |= Is::QUEUED;
        }
        Some(id)
    }

    pub fn expire_event(&mut self, key: Key) {
        match self.events.get(&key).map(|(_, rose)| *rose + MEMORY) {
            Some(until) if until > self.now => self.set_timer(until, Timer::Event(key)),
            _ => drop(self.events.remove(&key)),
        }
    }
}
