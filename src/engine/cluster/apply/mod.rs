//! Applies observations to the cluster. This file sends each to its place; there is a file for each role of object.

mod collection;
mod event;
mod identify;
mod list;
mod owner;
mod placement;
mod pod;
mod queue;
mod workload;
mod write;

pub use self::event::{EventCount, EventId};
use self::write::Write;
use super::{
    Act, Cluster, JobId, Key, NameId, ObjectId, Refused, Transition, WriteVerb, Written, objects::TOMBSTONE,
    quota::Booking,
};
use crate::model::{
    ActorClass, Change, Detail, Kind, Meta, Observation, Origin, OwnerLink, Refusal, Role, Time, Verb, What,
};

fn meta_of(change: &Change) -> Option<&Meta> {
    change.body.as_ref()?.meta.as_ref()
}

fn written(change: &Change, first: bool, told: bool) -> Written {
    let kind = match change.verb {
        Verb::Create => WriteVerb::Create,
        Verb::Update => WriteVerb::Update,
        Verb::Status => WriteVerb::Status,
        Verb::Delete | Verb::Remove => WriteVerb::Delete,
        _ => WriteVerb::Other,
    };
    let state = meta_of(change).filter(|meta| meta.digest != 0).map(|meta| {
        let metadata = [meta.finalizers.len(), meta.owners.len(), meta.deletion.is_some().into()];
        metadata.into_iter().fold(Key::new(meta.digest), |key, part| key.number(part as u64)).get() as u32
    });
    Written { kind, has_body: change.body.is_some(), state, first, told }
}

impl Cluster {
    /// Applies an observation at the present time.
    pub fn apply(&mut self, observation: &Observation) {
        self.sweep_idle_objects();
        match &observation.what {
            What::Change(change) => self.apply_change(observation.time, change),
            What::Event(event) => self.apply_event(observation.time, event),
            What::KueueLease(lease) => self.kueue.get_mut().note_lease(self.now, lease.as_deref()),
            What::KueueUnreachable { webhook } => self.kueue.get_mut().note_failed_call(self.now, webhook),
            What::Listing { kind } => self.coverage.begin_list(kind),
            What::Listed { kind, namespaces, watched } => self.apply_listed(kind, namespaces.as_deref(), *watched),
            What::Lapsed { kind, why } => self.apply_lapsed(kind, why),
            What::Verified { token } => {
                let job = JobId::from_number(*token);
                self.transitions.push(Act::unwitnessed(self.now), Transition::Verified(job));
                self.jobs.touch(job);
            }
            What::WatchTick if self.kueue.renewed.is_some() => {
                let is_watched = self.coverage.is_watched(&Kind::new("coordination.k8s.io", "Lease"));
                self.kueue.get_mut().note_watch_tick(self.now, is_watched);
            }
            What::Tick | What::Heartbeat { .. } | What::WatchTick | What::Gap => {}
        }
    }

    fn apply_change(&mut self, time: Time, change: &Change) {
        let (meta, role) = (meta_of(change), change.object.kind.role());
        if let (Origin::Watch, Verb::Create, Some(created)) =
            (&change.origin, &change.verb, meta.and_then(|it| it.created))
        {
            self.coverage.note_watched_creation(time, created);
        }
        let lag = self.coverage.sources().objects_lag.map(|(_, lag)| lag).unwrap_or_default();
        let named = meta.and_then(|meta| meta.last_named.or(meta.created)).map(|named| (named + lag).min(time));
        let act = Act { time, origin: &change.origin }.dated(named);
        if let Origin::Audit { actor, kueue, .. } = &change.origin {
            if actor.class == ActorClass::Kueue {
                self.kueue.get_mut().note_write(self.now, actor, *kueue);
            }
            if self.coverage.note_log_level(change) && matches!(role, Role::Pod | Role::Workload) {
                self.jobs.advance_round(self.now, None);
            }
        }
        // A namespace that is being deleted takes its owners along, so its Workloads need no account of their own.
        if let (Role::Workload, Verb::DeleteCollection { selection, .. }) = (role, &change.verb)
            && !act.actor().is_some_and(|actor| actor.name.ends_with(":namespace-controller"))
        {
            return self.apply_collection_delete(change, act, selection.as_deref());
        }
        if change.object.name.is_empty() {
            return;
        }
        if role == Role::Namespace {
            self.note_namespace_team(change);
        }
        if let Verb::Refused(refusal) = &change.verb {
            return self.apply_refusal(change, act, refusal);
        }
        if let Some(Detail::Lease(lease)) = change.body.as_ref().map(|body| &body.detail) {
            return self.kueue.get_mut().note_lease_object(self.now, lease);
        }
        if !matches!(role, Role::Workload | Role::Pod | Role::Owner) {
            return self.apply_queueing(change, act);
        }
        let name = NameId::of(&change.object);
        if act.actor().is_some() {
            self.transitions
                .push(act, Transition::Accepted { name, to_status: change.verb == Verb::Status, write: change.write });
        }
        // Without a body, nothing ties a pod to a job.
        if role == Role::Pod && meta.is_none() && self.objects.find(name, change.object.uid.as_ref()).is_none() {
            return;
        }
        if let Some(id) = self.identify(name, change) {
            self.apply_to(id, change, act);
        }
    }

    fn apply_to(&mut self, id: ObjectId, change: &Change, act: Act<'_>) {
        let role = change.object.kind.role();
        let booked = self.objects.get(id).map(Booking::of).unwrap_or_default();
        let Some(write) = self.apply_metadata(id, change, act) else { return };
        if let Some(meta) = write.meta.filter(|_| role != Role::Workload) {
            self.follow_controller(id, &meta.owners);
        }
        let told = self.apply_by_role(role, &write, &booked);
        self.transitions.push(act, Transition::Written { id, write: written(change, write.first, told) });
    }

    /// Gives whether a transition tells what the write changed.
    fn apply_by_role(&mut self, role: Role, write: &Write<'_>, booked: &Booking) -> bool {
        if write.gone {
            self.objects.review_after(TOMBSTONE, write.id);
        }
        match role {
            Role::Workload => self.apply_workload(write, booked),
            Role::Pod => self.apply_pod(write),
            _ => self.apply_owner(write),
        }
    }

    fn apply_refusal(&mut self, change: &Change, act: Act<'_>, refusal: &Refusal) {
        let object = &change.object;
        let id = self.objects.find(NameId::of(object), None);
        let by_controller = act.actor().is_some_and(|actor| actor.class != ActorClass::User);
        let concerns = id.or_else(|| {
            let own = OwnerLink { kind: object.kind.clone(), name: object.name.clone(), ..OwnerLink::default() };
            let is_workload = object.kind.role() == Role::Workload;
            let named = is_workload.then(|| self.owner_from_name(&object.namespace, &object.name)).flatten();
            (by_controller && self.has_room()).then(|| self.refer(&object.namespace, &named.unwrap_or(own)))
        });
        let refused = Refused { object: object.clone(), refusal: refusal.clone(), write: change.write, id, concerns };
        self.transitions.push(act, Transition::Refused(Box::new(refused)));
    }
}
