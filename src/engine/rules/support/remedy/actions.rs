//! The actions that several remedies share. Each picks what works for the owner's kind.

use serde_json::json;

use super::Edit;
use crate::{
    engine::{
        cluster::{NameId, Shape, Workload},
        rules::{JobView, Words},
    },
    model::{Kind, ObjectRef, Outcome, Role, Sym, Trait},
};

const ACTIVE: &str = "spec.active";
const FEWER_REPLICAS: &str =
    "To free the quota, scale the owner down or stop it. Deleting a pod or a Workload only brings another.";
const PODS: &str = "its pods, with their logs and unsaved work";

/// Whether it is Kueue that starts and stops the job. Another operator may take no notice of the Workload.
fn is_run_by_kueue(job: &JobView<'_>) -> bool {
    job.is_in_owner_table(job.subject)
        && !job.has_trait(job.subject, Trait::WritesOwnWorkload)
        && !job.workloads.iter().any(|workload| workload.foreign_creator)
}

fn is_whole_and_gated(job: &JobView<'_>) -> bool {
    job.pods.in_use() == 0 && job.pods.live() >= job.tracked.group_size.max(1)
}

/// The Workload that Kueue itself deactivated, if Kueue would make another in its place.
///
/// Kueue requeues a reactivated Workload only if its `Requeued` condition has the plain reason `Deactivated`. When it
/// gives up on one that holds quota, the reason is `DeactivatedDueTo...`.
fn given_up(job: &JobView<'_>) -> Option<ObjectRef> {
    let is_remade = job.shape() == Shape::Owner && is_run_by_kueue(job) && !job.is_prebuilt() && job.pods.in_use() == 0;
    let is_given_up = |workload: &Workload<'_>| workload.inactive && workload.deactivated_by_kueue;
    unfinished(job, is_given_up).pop().filter(|_| is_remade)
}

fn unfinished(job: &JobView<'_>, test: impl Fn(&Workload<'_>) -> bool) -> Vec<ObjectRef> {
    let workloads =
        job.workloads.iter().filter(|workload| workload.finished.is_none() && !workload.variant && test(workload));
    workloads.map(|workload| workload.object.reference()).collect()
}

fn set_active(workloads: &[ObjectRef], active: bool) -> Vec<Edit<'_>> {
    workloads.iter().map(|workload| Edit::Set(workload, ACTIVE, json!(active))).collect()
}

impl Words<'_> {
    /// Frees the quota of a Workload that no pod uses, and that nothing will use.
    pub fn delete_workload(&mut self, workload: &ObjectRef, finalizers: &[Sym]) {
        let job = self.job();
        if job.as_ref().is_some_and(|job| job.pods.in_use() > 0) {
            return self.advise("Some of its pods run, so leave the Workload alone.");
        }
        if self.defers_to_manager() {
            return;
        }
        let still_needs_it =
            |job: &JobView<'_>| job.is_prebuilt() && !job.subject.has_ended() && !job.subject.is_deleted();
        if job.as_ref().is_some_and(still_needs_it) {
            self.advise("The Workload is prebuilt. Do not delete it, since Kueue would not make another.");
            return self.deactivate();
        }
        let is_deleted =
            self.cx.cluster.objects().find_object(workload).and_then(|id| self.cx.cluster.objects().get(id));
        if !is_deleted.is_some_and(|workload| workload.is_deleted()) {
            let is_of_pods = job.is_none_or(|job| matches!(job.shape(), Shape::Pod | Shape::Group));
            let destroys =
                match is_of_pods && (self.finding.subject.object.kind.role() == Role::Pod || self.groups_pods()) {
                    true => "the Workload and every pod of it that is left, with the logs of those that have ended",
                    false => "the Workload",
                };
            self.act(
                "If none of its pods runs, delete the Workload to free the quota.",
                Some(destroys),
                &[Edit::Delete(workload)],
            );
        }
        if !finalizers.is_empty() {
            let edit = Edit::Finalizers { object: workload, seen: finalizers, kept: &[] };
            let purpose =
                "If the deleted Workload stays, remove its finalizers. It holds the quota until they are gone.";
            self.act(
                purpose,
                Some("the deleted Workload, without the clean-up that its finalizers stand for"),
                &[edit],
            );
        }
        self.mention_other_jobs();
    }

    fn mention_other_jobs(&mut self) {
        if self.finding.jobs > 1 {
            self.by_hand("The owner has more such Workloads. This finding gives the commands for each in turn.");
        }
    }

    /// Whether the job is a MultiKueue manager's copy, which the manager would put back. If so, the remedy says that.
    pub fn defers_to_manager(&mut self) -> bool {
        let is_copy = self.job().is_some_and(|job| job.workloads.iter().any(|workload| workload.multikueue_copy));
        if is_copy {
            self.by_hand(
                "This is a copy that MultiKueue made. To free the quota, deactivate the Workload on the manager.",
            );
        }
        is_copy
    }

    fn groups_pods(&self) -> bool {
        self.cx.settings.owners.has(&self.finding.subject.object.kind, Trait::GroupsPods)
    }

    /// Takes a job out of its queue and frees its quota, in the gentlest way that its kind has.
    pub fn withdraw_job(&mut self) {
        if self.defers_to_manager() {
            return;
        }
        let owner = Kind::new(&self.finding.owner.api_group, &self.finding.owner.kind);
        if self.cluster().objects().kinds().has(&owner, Trait::QueuesEachPod) {
            return self.by_hand(FEWER_REPLICAS);
        }
        let Some(job) = self.job().filter(|job| !job.subject.is_deleted()) else {
            return self.advise("No safe command is known for this job as it is now.");
        };
        let subject = job.subject.reference();
        match job.shape() {
            _ if self.finding.outcome == Some(Outcome::Deactivated) => self.reactivate(),
            Shape::Pod if job.subject.controller.is_none() => {
                let destroys = "the pod with its logs and unsaved work, and its Workload. Nothing replaces the pod";
                let purpose = "If the cause cannot be fixed soon, delete the pod to free the quota.";
                self.act(purpose, Some(destroys), &[Edit::Delete(&subject)]);
            }
            // Kueue knows nothing of the replicas of a StatefulSet whose user declared the group, and keeps its quota.
            Shape::Group if job.has_trait(job.subject, Trait::ScalesOneGroup) && !job.subject.queued => {
                self.deactivate()
            }
            Shape::Group if job.has_trait(job.subject, Trait::ScalesOneGroup) => {
                let purpose = "If the cause cannot be fixed soon, scale it to zero to free the quota. Scale it up again afterwards.";
                let destroys = "its pods with their logs and unsaved work, and their volume claims if its retention policy has whenScaled: Delete";
                self.act(purpose, Some(destroys), &[Edit::Set(&subject, "spec.replicas", json!(0))]);
            }
            Shape::Pod | Shape::Group if !job.subject.is_pod_group() => self.by_hand(FEWER_REPLICAS),
            Shape::Owner if job.pods.in_use() > 0 && !is_run_by_kueue(&job) => self.stop_and_free(),
            _ => self.deactivate(),
        }
    }

    /// Deactivates the job's Workloads. Kueue frees their quota at once, and makes no others in their place.
    pub fn deactivate(&mut self) {
        if self.defers_to_manager() {
            return;
        }
        let Some(job) = self.job() else { return self.advise("No safe command is known for this job as it is now.") };
        let workloads = unfinished(&job, |workload| !workload.inactive);
        if workloads.is_empty() {
            return self.reactivate();
        }
        // Kueue stops a pod by deleting it, and leaves one alone that is still gated.
        let are_deleted = matches!(job.shape(), Shape::Pod | Shape::Group) && !is_whole_and_gated(&job);
        let destroys = match are_deleted {
            true => "all of its pods, with their logs and unsaved work. Kueue does not make them again",
            false => "any pods that have started by then, with their logs and unsaved work",
        };
        self.act(
            "If the cause cannot be fixed soon, deactivate the Workload. It then holds no quota, and stays out of the queue.",
            Some(destroys),
            &set_active(&workloads, false),
        );
        if !are_deleted {
            self.act("Reactivate it once the cause is fixed.", None, &set_active(&workloads, true));
        }
        self.mention_other_jobs();
    }

    /// Puts a deactivated job back in its queue.
    pub fn reactivate(&mut self) {
        let Some(job) = self.job() else { return };
        let workloads = unfinished(&job, |workload| workload.inactive);
        if job.subject.is_pod_group() && !workloads.is_empty() && !is_whole_and_gated(&job) {
            self.by_hand("Kueue has deleted its pods. Delete the Workload, and submit the group again.");
        } else if let Some(workload) = given_up(&job) {
            self.advise("Reactivating a Workload that Kueue gave up on may leave it out of the queue for good.");
            let purpose = "Once the cause is fixed, and if it is still inactive, delete the Workload. Kueue then queues the job anew.";
            self.act(purpose, Some("the Workload, with its count of retries"), &[Edit::Delete(&workload)]);
        } else if !workloads.is_empty() {
            self.act(
                "Once the cause is fixed, reactivate the Workload. It does not run until then.",
                None,
                &set_active(&workloads, true),
            );
        }
    }

    /// Frees the quota of a job whose controller does not stop its pods. They are stopped only once the quota is free.
    pub fn stop_and_free(&mut self) {
        if self.defers_to_manager() {
            return;
        }
        let Some(job) = self.job().filter(|job| job.shape() == Shape::Owner && !job.subject.is_deleted()) else {
            return self.by_hand(
                "No safe command is known. Find out why its pods do not stop. The quota can be freed once they have.",
            );
        };
        let (subject, workloads) = (job.subject.reference(), unfinished(&job, |workload| workload.holds()));
        let mut edits = set_active(&workloads, false);
        let row = self.cx.settings.owners.get(&subject.kind).filter(|row| !row.has(Trait::CannotSuspend));
        match row.filter(|_| is_run_by_kueue(&job)) {
            Some(_) if job.subject.is_owner_that(|owner| owner.body.suspended) => {
                self.by_hand("The job is suspended already, so find out why its controller does not stop its pods.");
                self.deactivate();
            }
            Some(row) => {
                edits.push(Edit::Set(&subject, row.suspend_path(), json!(true)));
                let purpose = "If the cause cannot be fixed soon, deactivate the Workload, which frees the quota, and suspend the job. Submit it again to run it.";
                self.act(purpose, Some(PODS), &edits);
            }
            None => {
                edits.push(Edit::Delete(&subject));
                let purpose = "If the cause cannot be fixed soon, deactivate the Workload, which frees the quota, and delete the job. Submit it again to run it.";
                self.act(purpose, Some("the job, its Workload and its pods, with their logs and unsaved work"), &edits);
            }
        }
    }

    /// Does what `kubectl rollout restart` does, which has no way to name a UID.
    pub fn restart_kueue(&mut self, purpose: &'static str) {
        let (kueue, objects) = (self.cluster().kueue(), self.cluster().objects());
        let name =
            kueue.deployment().map(|name| NameId::new(&Kind::new("apps", "Deployment"), &kueue.namespace, &name));
        let deployment = name.and_then(|name| objects.get(objects.find(name, None)?));
        let Some(deployment) = deployment.filter(|it| it.uid.is_some() && !it.is_deleted()) else {
            self.show_kueue_pods();
            self.by_hand(purpose);
            return self.by_hand("Use rollout restart on the Deployment that the check shows. That stops no job.");
        };
        // The finding's own time, so that pasting the command again restarts nothing.
        let stamp = json!({"kubectl.kubernetes.io/restartedAt": self.finding.since});
        let destroys = Some("the pods of Kueue with their logs, and stops no job");
        self.act(purpose, destroys, &[Edit::Set(&deployment.reference(), "spec.template.metadata.annotations", stamp)]);
    }
}
