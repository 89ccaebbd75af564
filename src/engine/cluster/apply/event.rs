//! Kubernetes Events: reasons for the timeline and, where Workloads are not visible, evidence of churn.

use std::time::Duration;

use crate::{
    engine::cluster::{Act, Cluster, EventNews, Key, LogLevel, Object, ObjectId, Transition, identifier},
    model::{Event, Id, Kind, Origin, OwnerLink, Role, Time},
    stored::record,
};

/// Events live for an hour after their last change, unless the cluster says otherwise.
const MEMORY: Duration = Duration::from_secs(3 * 3600);
/// One rise of a count stands for no more occurrences than this.
const MAX_RISE: u32 = 64;

identifier! {
    /// One Event, whose count may rise.
    EventId
}

#[derive(Clone, Copy, Default)]
pub struct EventCount {
    pub count: u32,
    /// When the count last rose.
    pub last: Time,
}

record!(EventCount as EventCountForm { "count" count: u32, "last" last: Time });

impl Cluster {
    pub(super) fn apply_event(&mut self, time: Time, event: &Event) {
        self.coverage.note_events();
        self.note_hindrance(time, event);
        let regarding = &event.regarding;
        let eviction = event.reason.strip_prefix("EvictedDueTo").filter(|_| regarding.kind.role() == Role::Workload);
        let creation = event.reason == "CreatedWorkload" && !event.workload.is_empty();
        if eviction.is_none() && !creation && !self.timelines.include(&regarding.namespace) {
            return;
        }
        let key = EventId(Key::new(event.id.as_ref().map_or(time.micros() as u64, Id::digest)).text(&event.reason));
        let before =
            self.events.get(&key).copied().unwrap_or(EventCount { count: 0, last: event.first.unwrap_or(time) });
        if event.count <= before.count {
            return;
        }
        if before.count == 0 && self.events.len() >= self.max_objects {
            return self.coverage.note_overflow();
        }
        *self.events.renew(&key, self.now + MEMORY) = EventCount { count: event.count, last: time };

        // Workloads' own records are the better witness, from the time that there are any.
        let workloads = self.coverage.of_kind(&Kind::workload());
        let log = workloads.map(|coverage| coverage.log).unwrap_or_default();
        let is_watched = workloads.is_some_and(|coverage| coverage.feed.follows_list());
        let eviction = eviction.filter(|_| !is_watched && !log.has_bodies());
        let creation = creation && !is_watched && log == LogLevel::Unlogged;
        let Some(id) = self.regarded(event, eviction.is_some() || creation) else { return };
        let act = Act { time, origin: &Origin::Watch };
        let (reason, note) = (event.reason.clone(), event.note.clone());
        self.transitions.push(act, Transition::Event { id, reason, note, count: event.count });

        // A count tells only the first and the last time, so those between are spread evenly.
        let rise = event.count - before.count;
        let spacing = time.since(before.last) / if before.count == 0 { rise - 1 } else { rise }.max(1);
        for time in (0..rise.min(MAX_RISE)).rev().map(|back| time - spacing * back) {
            let (workload, report) = match eviction {
                Some(reason) => (regarding.name.clone(), EventNews::Evicted { reason: reason.into() }),
                None if creation => (event.workload.clone(), EventNews::Created),
                None => return,
            };
            self.transitions.push(Act { time, ..act }, Transition::Reported { id, workload, report });
        }
    }

    /// The object that an Event is about. For an unknown Workload, it is the owner that the Workload's name spells.
    /// An unknown object is made up if the Event is `needed`, or if Events are all that tells of Kueue.
    fn regarded(&mut self, event: &Event, needed: bool) -> Option<ObjectId> {
        let object = &event.regarding;
        let known = self.objects.find_object(object).filter(|id| self.objects.get(*id).is_some_and(Object::was_seen));
        if known.is_some() {
            return known;
        }
        let is_workload = object.kind.role() == Role::Workload;
        let is_only_witness =
            self.coverage.of_kind(&Kind::workload()).is_none() && (is_workload || event.reason.contains("Workload"));
        if !needed && !is_only_witness {
            return None;
        }
        if !self.has_room() {
            self.coverage.note_overflow();
            return None;
        }
        let (kind, name, uid) = (object.kind.clone(), object.name.clone(), object.uid.clone());
        let named = is_workload.then(|| self.owner_from_name(&object.namespace, &object.name)).flatten();
        let id = self.refer(&object.namespace, &named.unwrap_or(OwnerLink { kind, name, uid, controller: true }));
        let object = self.objects.get_mut(id)?;
        if !object.was_seen() {
            (object.seen, object.queued) = (self.now, true);
        }
        Some(id)
    }
}
