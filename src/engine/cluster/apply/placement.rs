//! Works out whose a Workload is.

use super::Write;
use crate::{
    engine::cluster::{Cluster, JobId, NameId, ObjectId, OwnerEvidence},
    model::{Meta, OwnerLink, Role, Trait, WorkloadBody},
};

struct Placement {
    job: JobId,
    link: OwnerEvidence,
    /// It is a variant of another Workload, in a concurrent admission.
    variant: bool,
}

impl Cluster {
    /// Puts the Workload into its job. A link that was certain is kept after the references are stripped.
    pub(super) fn place_workload(&mut self, write: &Write<'_>, body: Option<&WorkloadBody>) -> Option<JobId> {
        let id = write.id;
        let facts = self.objects.get_mut(id)?.workload_mut();
        let (old, has_references) = (facts.job, write.meta.map(|meta| !meta.owners.is_empty()));
        let tells_nothing_new = has_references.is_none() || body.is_none() && has_references == Some(false);
        if let Some(job) = old.filter(|_| facts.link == OwnerEvidence::Reference || tells_nothing_new) {
            facts.orphaned = has_references.map_or(facts.orphaned, |has_references| !has_references);
            return Some(job);
        }
        let Placement { job, link, variant } = self.find_job(id, write.meta, body)?;
        let object = self.objects.get_mut(id)?;
        let name = NameId::new(&object.kind, &object.namespace, &object.name);
        let facts = object.workload_mut();
        facts.job = Some(job);
        facts.variant |= variant;
        facts.orphaned |= link == OwnerEvidence::Reference && has_references == Some(false);
        if link != OwnerEvidence::Guess {
            facts.link = link;
        }
        if old != Some(job) {
            self.jobs.join(job);
            if let Some(old) = old {
                self.jobs.drop_workload(old, id);
                self.jobs.leave(old);
            }
            self.jobs.attach_naming(&mut self.objects, name);
        }
        Some(job)
    }

    /// The job that a Workload's references, annotations or name point to.
    fn find_job(&mut self, id: ObjectId, meta: Option<&Meta>, body: Option<&WorkloadBody>) -> Option<Placement> {
        let object = self.objects.get(id)?;
        let (namespace, name) = (object.namespace.clone(), object.name.clone());
        let references = meta.map_or(&[][..], |meta| &meta.owners);
        if let Some(parent) = references.iter().find(|link| link.kind.role() == Role::Workload) {
            let parent = self.refer(&namespace, parent);
            let (job, link) = match self.objects.workload(parent).and_then(|parent| parent.job) {
                Some(job) => (job, OwnerEvidence::Reference),
                None => (self.jobs.own_job(&mut self.objects, id), OwnerEvidence::Guess),
            };
            return Some(Placement { job, link, variant: true });
        }
        let placed = |job: JobId, link: OwnerEvidence| Some(Placement { job, link, variant: false });

        // A MultiKueue copy carries the label of its original, whose owner is in another cluster.
        let job_uid = body.filter(|body| !body.multikueue_copy).and_then(|body| body.job_uid.clone());
        let is_linked = !references.is_empty() || job_uid.is_some();
        let mut link = if is_linked { OwnerEvidence::Reference } else { OwnerEvidence::Guess };
        let annotated = body.and_then(|body| body.named_owner.clone());
        let referred = references.iter().find(|link| link.controller);
        let referred = referred.or(references.iter().find(|link| link.kind.role() != Role::Pod));
        let guess = || annotated.clone().or_else(|| self.owner_from_name(&namespace, &name));
        let owner = referred.cloned().or_else(|| guess().map(|link| OwnerLink { uid: job_uid.clone(), ..link }));

        let groups_pods = |link: &OwnerLink| self.objects.kinds.has(&link.kind, Trait::GroupsPods);
        let owned_by_pods =
            !references.is_empty() && references.iter().all(|link| link.kind.role() == Role::Pod && !link.controller);
        // Only a plain group's Workload has a name that spells no owner. With a body, the annotation says so.
        let looks_like_group = owner.as_ref().map_or(body.is_none(), groups_pods);
        if body.is_some_and(|body| body.group) || owned_by_pods || looks_like_group {
            let is_named = referred.is_some() || annotated.is_some();
            // The pods' references know the owner better than a guess from the name does.
            let pods_know_better = body.is_some() && self.jobs.get(JobId::of_group(&namespace, &name)).is_some();
            let owner = owner.filter(|link| is_named || groups_pods(link) && !pods_know_better);
            let owner = owner.map(|link| self.refer(&namespace, &link));
            return placed(self.jobs.group_job(&mut self.objects, (&namespace, &name), owner, is_named), link);
        }
        let Some(owner) = owner else { return placed(self.jobs.own_job(&mut self.objects, id), OwnerEvidence::Guess) };
        if !is_linked && name.split_once('-').is_some_and(|(_kind, rest)| owner.name == rest) {
            link = OwnerEvidence::OperatorName;
        }
        let owner = self.refer(&namespace, &owner);
        let job = self.jobs.own_job(&mut self.objects, owner);
        self.note_first_workload(owner, job);
        placed(job, link)
    }

    /// Once an object is known to have a Workload, the pods at and below it belong to its job.
    fn note_first_workload(&mut self, owner: ObjectId, job: JobId) {
        if self.objects.get(owner).is_some_and(|object| !object.has_workload)
            && let Some(object) = self.objects.get_mut(owner)
        {
            object.has_workload = true;
            self.coverage.note_workload_owner(&object.kind);
            self.move_pod(owner, job);
            self.jobs.attach_under(&mut self.objects, owner);
        }
    }
}
