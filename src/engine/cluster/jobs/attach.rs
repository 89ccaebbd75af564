//! Finds or starts the job of an object, and attaches pods to their Workload once the links between them are known.

use super::Jobs;
use crate::{
    engine::cluster::{JobHistory, JobId, NameId, Object, ObjectId, Objects, Shape, TrackedJob},
    model::{Role, Sym, Time},
};

/// When an object last changed, as far as that is known without a job to note it in.
fn last_known_change(object: &Object) -> Time {
    let as_owner = object.owner().and_then(|owner| owner.rest_changed.max(owner.edited).max(Some(owner.listed_change)));
    as_owner.max(object.created).max(object.deletion.as_ref().map(|deletion| deletion.requested)).unwrap_or_default()
}

impl Jobs {
    /// Starts the job unless it exists, and gives whether it did.
    fn start(&mut self, objects: &mut Objects, id: JobId, workload_owner: ObjectId, shape: Shape) -> bool {
        if self.rows.contains(&id) {
            return false;
        }
        let object = objects.get(workload_owner);
        let had_workload = id == JobId::owned_by(workload_owner) && object.is_some_and(|object| object.has_workload);
        let history = JobHistory { had_workload, ..JobHistory::default() };
        let changed = object.map_or(Time::MIN, last_known_change);
        self.rows.insert(id, TrackedJob { workload_owner, shape, history, changed, ..TrackedJob::default() });
        objects.retain(workload_owner);
        self.touch(id);
        true
    }

    /// The job of an owner or pod that has, or is due to get, a Workload of its own.
    pub(in crate::engine::cluster) fn own_job(&mut self, objects: &mut Objects, object: ObjectId) -> JobId {
        let shape = match objects.get(object).map(Object::role) {
            Some(Role::Pod) => Shape::Pod,
            Some(Role::Workload) => Shape::Ownerless,
            _ => Shape::Owner,
        };
        let id = JobId::owned_by(object);
        self.start(objects, id, object, shape);
        id
    }

    /// A pod group's job. `owner` is who the group seems to belong to, and `named` says that its Workload says so.
    pub(in crate::engine::cluster) fn group_job(
        &mut self,
        objects: &mut Objects,
        (namespace, group): (&Sym, &Sym),
        owner: Option<ObjectId>,
        named: bool,
    ) -> JobId {
        let id = JobId::of_group(namespace, group);
        if !self.rows.contains(&id) {
            if owner.is_none() {
                objects.add_pod_group(ObjectId::of_group(id), namespace, group);
            }
            self.start(objects, id, owner.unwrap_or(ObjectId::of_group(id)), Shape::Group);
            owner.into_iter().for_each(|owner| self.depend(id, owner));
        }
        if let (Some(owner), Some(job)) = (owner, self.get(id)) {
            let is_gone = |id: ObjectId| objects.get(id).is_none_or(Object::is_gone);
            let was_named = job.owner_named;
            if !is_gone(owner) && (named || !was_named || is_gone(job.workload_owner)) {
                self.hand_over(objects, id, owner);
            }
            if named && !was_named {
                self.rows.entry(&id).owner_named = true;
            }
        }
        id
    }

    /// Gives a group another owner.
    fn hand_over(&mut self, objects: &mut Objects, id: JobId, owner: ObjectId) {
        let Some(old) = self.get(id).map(|job| job.workload_owner).filter(|old| *old != owner) else { return };
        self.rows.entry(&id).workload_owner = owner;
        objects.retain(owner);
        objects.release(old);
        self.end_dependencies(id);
        self.depend(id, owner);
        self.touch(id);
    }

    /// The job of a pod or Job that runs under someone else's Workload, if under anyone's.
    pub(in crate::engine::cluster) fn job_under(
        &mut self,
        objects: &mut Objects,
        controller: ObjectId,
        named_workload: Option<NameId>,
    ) -> JobId {
        if let Some(owner) = objects.nearest_with_workload(controller) {
            return self.own_job(objects, owner);
        }
        let id = JobId::unattached(controller);
        let is_new = self.start(objects, id, controller, Shape::Unattached);
        let wants_name = self.get(id).is_some_and(|job| job.named_workload.is_none() && job.merged_into.is_none());
        let named_workload = named_workload.filter(|_| wants_name);
        if let Some(name) = named_workload {
            self.rows.entry(&id).named_workload = Some(name);
            self.by_named_workload.insert((name, id));
        }
        if is_new || named_workload.is_some() {
            self.attach(objects, id);
        }
        self.resolve(id)
    }

    /// Looks again for the Workload or owner of the jobs at and below an object whose links have changed.
    pub(in crate::engine::cluster) fn attach_under(&mut self, objects: &mut Objects, object: ObjectId) {
        for id in self.under(object) {
            self.attach(objects, id);
        }
    }

    /// Attaches the jobs whose pods name a Workload that has now turned up.
    pub(in crate::engine::cluster) fn attach_naming(&mut self, objects: &mut Objects, workload: NameId) {
        for id in self.by_named_workload.under(&workload).copied().collect::<Vec<_>>() {
            self.attach(objects, id);
        }
    }

    fn attach(&mut self, objects: &mut Objects, id: JobId) {
        let Some(job) = self.get(id).filter(|job| job.merged_into.is_none()) else { return };
        let (controller, named_workload) = (job.workload_owner, job.named_workload);
        match job.shape {
            Shape::Group if !job.owner_named => return self.hand_over(objects, id, objects.owner_of(controller)),
            Shape::Unattached => {}
            Shape::Group | Shape::Owner | Shape::Pod | Shape::Ownerless => return self.touch(id),
        }
        if let Some(owner) = objects.nearest_with_workload(controller) {
            let target = self.own_job(objects, owner);
            return self.merge(objects, id, target);
        }
        // Where the chain of references is broken or unseen, the pods' own word for their Workload is all there is.
        let top = objects.lineage(controller).last();
        let is_broken = top.is_some_and(|(_, top)| top.role() == Role::Pod || !top.was_read());
        let named =
            named_workload.filter(|_| is_broken).and_then(|name| objects.workload(objects.find(name, None)?)?.job);
        if let Some(target) = named {
            return self.merge(objects, id, target);
        }
        for (ancestor, _) in objects.lineage(controller).skip(1) {
            self.depend(id, ancestor);
        }
        self.touch(id);
    }

    /// Moves an unattached job's counts into `target`. It stays as a pointer until its members have left.
    fn merge(&mut self, objects: &Objects, id: JobId, target: JobId) {
        self.end_dependencies(id);
        let job = self.rows.entry(&id);
        let (pod_sets, history, changed) = (std::mem::take(&mut job.pod_sets), job.history, job.changed);
        let devices = std::mem::take(&mut job.devices);
        job.merged_into = Some(target);
        let into = self.rows.entry(&target);
        for pods in pod_sets {
            let sum = into.pod_set_mut(&pods.name);
            (sum.counts, sum.ran) = (sum.counts + pods.counts, sum.ran || pods.ran);
        }
        into.members += 1;
        into.add_devices(&devices, 1);
        into.history.absorb(&history);
        for index in [&mut self.gated_pods, &mut self.idle_pods, &mut self.suspended_jobs] {
            for member in index.under(&id).copied().collect::<Vec<_>>() {
                index.remove(&(id, member));
                index.insert((target, member));
            }
        }
        self.index_if_unattached(objects, id);
        self.touch(id);
        self.note_change(target, changed);
    }

    fn depend(&mut self, id: JobId, object: ObjectId) {
        if self.get(id).is_some_and(|job| !job.depends_on.contains(&object)) {
            self.rows.entry(&id).depends_on.push(object);
            self.dependents.insert((object, id));
        }
    }

    pub(super) fn end_dependencies(&mut self, id: JobId) {
        if self.get(id).is_none_or(|job| job.depends_on.is_empty() && job.named_workload.is_none()) {
            return;
        }
        let job = self.rows.entry(&id);
        job.depends_on.drain(..).for_each(|object| self.dependents.remove(&(object, id)));
        job.named_workload.take().into_iter().for_each(|name| self.by_named_workload.remove(&(name, id)));
    }

    /// Notes that an object is forgotten, so that nothing depends on it any more.
    pub(in crate::engine::cluster) fn forget_object(&mut self, object: ObjectId) {
        for id in self.dependents.under(&object).copied().collect::<Vec<_>>() {
            self.dependents.remove(&(object, id));
            self.rows.entry(&id).depends_on.retain(|other| *other != object);
        }
    }
}
