//! `stalled/suspended`: a Job that Kueue manages is suspended, and no Workload could resume it.

use super::{CauseInfo, Claim, Description, Edit, Evidence, Explain, JobView, KnownBug, Need, Rule, Words, reason};
use crate::{
    engine::{
        cluster::{Finish, Hindrance, Object},
        undo::tables,
    },
    model::{Cause, FindingKind, Helper, ObjectRef, Outcome, Reason, Time, makes_independent_jobs},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Suspended,
    needs: &[Need::Workloads, Need::Owners],
    kueues_work: true,
};

#[derive(Default)]
pub struct Suspended;

tables!(Suspended {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// The suspended Job.
    pub job: ObjectRef,
    /// Why Kueue makes no Workload, if it has said.
    pub hindrance: Option<Hindrance>,
}

record!(Detail as SuspendedDetailForm { "job" job: ObjectRef, "hindrance" hindrance: Option<Hindrance> });

fn oldest_suspended<'a>(job: &JobView<'a>) -> Option<&'a Object> {
    job.cluster.objects().get(job.cluster.jobs().oldest_suspended_job(job.cluster.objects(), job.id)?)
}

/// Whether somebody still wants the Job to run, and it is Kueue that must let it.
fn waits_for_kueue(job: &JobView<'_>, suspended: &Object) -> bool {
    let (owner, is_child) = (job.owner(), suspended.controller.is_some());
    let is_managed = suspended.queued || owner.queued || job.history().had_workload;
    // A parent whose state is unknown may have a Workload that was never tied to it.
    let is_readable = |parent: &Object| parent.was_read() || makes_independent_jobs(&parent.kind);
    let parents_are_known = owner.was_read() && (!is_child || job.controller_of(suspended).is_some_and(is_readable));
    // A parent that has ended has no more use for the Job. Kueue may know of that end when the owner table does not.
    let ended_by_kueue = job.workloads.last().is_some_and(|last| last.finished == Some(Finish::OwnerEnded));
    let has_ended = job.subject.has_ended() || owner.has_ended() || is_child && ended_by_kueue;
    // An operator that writes its own Workload deletes it when its user pauses the job.
    let pauses = |parent: &Object| {
        parent.is_resting() || parent.is_owner_that(|facts| facts.body.suspended) && !job.is_in_owner_table(parent)
    };
    let is_paused = is_child && (pauses(job.subject) || pauses(owner));
    is_managed && parents_are_known && !has_ended && !is_paused
}

impl Rule for Suspended {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        if job.has_unfinished_workload() {
            return None;
        }
        let suspended = oldest_suspended(job)?;
        // An operator does not wait long for the clean-up of what is being deleted.
        let is_cleaning_up = job.controller_of(suspended).is_some_and(Object::is_deleted) || job.owner().is_deleted();
        let after = if is_cleaning_up { job.limits.suspended_under_deletion } else { job.limits.suspended };
        (!job.is_remote() && waits_for_kueue(job, suspended) && job.knows_workloads()).then(|| Claim {
            needs_records_since: job.born(),
            onset_not_before: suspended.created.unwrap_or_default(),
            ..Claim::new(INFO.kind, INFO.cause, after)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let suspended = oldest_suspended(job)?;
        let state = Some(Evidence::state(suspended, "suspended, with no Workload to resume it"));
        let hindrance = job.cluster.reported_hindrance(job.subject, Time::MIN).cloned();
        Some(Description { state, ..Description::new(job, Detail { job: suspended.reference(), hindrance }) })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        if job.history().job_died_suspended && !job.has_unfinished_workload() {
            Outcome::KilledWhileStuck
        } else {
            job.plain_outcome()
        }
    }
}

const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

const SERVICE_CLEANUP: KnownBug = KnownBug {
    title: "The Redis clean-up Job of a deleted RayService stays suspended",
    url: "https://github.com/kubernetes-sigs/kueue/issues/10795",
    fixed_in: &[[0, 17, 7], [0, 18, 3], [0, 19, 0]],
};
const CLUSTER_CLEANUP: KnownBug = KnownBug {
    title: "Kueue keeps KubeRay's Redis clean-up from running",
    url: "https://github.com/kubernetes-sigs/kueue/issues/8443",
    fixed_in: &[],
};

impl Detail {
    fn add_remedy(&self, words: &mut Words<'_>) {
        let objects = words.cluster().objects();
        let job = objects.find_object(&self.job).and_then(|id| objects.get(id));
        let facts = job.and_then(|job| job.owner()?.body.facts.as_ref());
        let parent = job.and_then(|job| objects.get(job.controller?));
        let is_cleanup =
            facts.is_some_and(|facts| facts.helper == Some(Helper::RedisCleanup)) || self.is_named_as_cleanup();
        let clean_redis = "Delete the keys of the Ray cluster from Redis, under its external storage namespace.";
        if words.finding.outcome.is_some_and(Outcome::is_failure) {
            words.show_pods();
            return words.by_hand(if is_cleanup {
                clean_redis
            } else {
                "The Job is gone, and never ran. Submit it again if it is still wanted."
            });
        }
        words.show(&self.job);
        if words.defers_to_manager() {
            return;
        }
        if let Some(parent) = parent.filter(|parent| is_cleanup && parent.is_deleted()) {
            let cluster = parent.reference();
            words
                .advise("Kueue suspends this Job again if it is resumed, and KubeRay makes it again if it is deleted.");
            let arguments = ["get", &Words::target(&cluster), "--output=yaml"];
            words.check(
                "Note the Redis address, the external storage namespace and the UID, which is its default:",
                &arguments,
            );
            words.by_hand(clean_redis);
            let destroys = Some("the deleted RayCluster and its clean-up Job. Nothing cleans Redis after that");
            let mut seen = parent.deletion.as_ref().map(|deletion| deletion.finalizers.to_vec()).unwrap_or_default();
            seen.extend(seen.is_empty().then(|| REDIS_FINALIZER.into()));
            let kept: Vec<_> = seen.iter().filter(|name| **name != REDIS_FINALIZER).cloned().collect();
            if kept.len() == seen.len() {
                return words.advise("Another finalizer than that of the clean-up keeps the RayCluster.");
            }
            let edit = Edit::Finalizers { object: &cluster, seen: &seen, kept: &kept };
            return words.act("Then let the RayCluster go.", destroys, &[edit]);
        }
        words.show_kueue_log();
        let names_a_class = facts.is_some_and(|facts| !facts.priority_class.is_empty());
        if self.hindrance.is_some() {
            words.mend(self.hindrance.as_ref());
        } else if names_a_class && words.finding.workloads.is_empty() {
            words.mend_priority_class();
        } else if parent.is_some_and(|parent| !makes_independent_jobs(&parent.kind)) {
            words.advise("No safe command is known. Kueue suspends the Job again if it is resumed, and its owner may fail if it is deleted.");
        } else if let Some(workload) = self.finished_too_soon(words) {
            words.show(&workload);
            let purpose =
                "Its Workload is Finished although the Job is not. Delete the Workload, and Kueue queues the Job anew.";
            words.act(purpose, Some("the finished Workload"), &[Edit::Delete(&workload)]);
        } else {
            words.advise("Kueue suspends the Job again if it is resumed.");
            let destroys = Some("the Job, with its Workloads and the logs of any pods that it had");
            words.act(
                "If the cause cannot be fixed, delete the Job and submit it again.",
                destroys,
                &[Edit::Delete(&self.job)],
            );
        }
    }

    /// The Job's own Workload, if Kueue made it and would make another.
    fn finished_too_soon(&self, words: &Words<'_>) -> Option<ObjectRef> {
        let job = words
            .job()
            .filter(|job| job.subject.uid == self.job.uid && job.pods.in_use() == 0 && !job.is_prebuilt())?;
        let workload = job.find_workload(|workload| {
            workload.finished.is_some() && !workload.foreign_creator && !workload.object.is_deleted()
        })?;
        Some(workload.object.reference())
    }

    /// KubeRay's name for the Job, which is all that is left to go by once the Job is forgotten.
    fn is_named_as_cleanup(&self) -> bool {
        self.job.name.ends_with("-redis-cleanup")
    }
}

impl Explain for Detail {
    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let finding = words.finding;
        let cleans = |kind: &str| {
            self.is_named_as_cleanup() && finding.owner.api_group == "ray.io" && finding.owner.kind == kind
        };
        KnownBug::matching([(cleans("RayService"), &SERVICE_CLEANUP), (cleans("RayCluster"), &CLUSTER_CLEANUP)])
    }

    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        let owner = words.owner();
        let job =
            if self.job.name == words.finding.owner.name { owner } else { format!("Job/{} of {owner}", self.job.name) };
        let has_been = words.tense("has been", "was");
        let why = self.reason().map(|reason| format!(": {}", reason.text)).unwrap_or_default();
        let lost = match words.finding.outcome {
            Some(Outcome::KilledWhileStuck) if self.is_named_as_cleanup() => {
                " It never ran, so Redis was never cleaned up."
            }
            Some(Outcome::KilledWhileStuck) => " It was deleted without ever running, so its work was never done.",
            _ => "",
        };
        format!("{job} {has_been} suspended for {}, with no Workload that could resume it{why}.{lost}", words.age())
    }

    fn reason(&self) -> Option<Reason> {
        self.hindrance.as_ref().map(reason)
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn a_clean_up_job_is_due_sooner_and_is_lost_if_a_controller_takes_it_away() {
        for (deleter, outcome) in
            [("generic-garbage-collector", "suspended killed-while-stuck"), ("kubectl", "suspended removed")]
        {
            let mut scene = Scene::new();
            scene.owner(("ray.io", "RayCluster"), "ray", "").delete_keeping("ray", "ray.io/clean-up");
            scene
                .owner(("batch", "Job"), "clean-up", "ray")
                .by("kueue", "kueue/v0.19.2")
                .edit_owner("clean-up", |job| job.suspended = true);
            scene.wait(110).expect(&[]).wait(20).expect(&["suspended"]);
            scene.by("someone", deleter).remove("clean-up").expect(&[outcome]);
        }
    }

    #[test]
    fn an_owner_of_another_kind_counts_unless_its_user_suspended_it() {
        for ((user, agent), gist) in [(("kueue", "kueue/v0.19.2"), &["suspended"][..]), (("dana", "kubectl"), &[])] {
            let mut scene = Scene::new();
            scene.owner(("kubeflow.org", "PyTorchJob"), "train", "").by(user, agent);
            scene.edit_owner("train", |job| job.suspended = true).wait(310).expect(gist);
        }
    }

    #[test]
    fn a_missing_priority_class_is_the_reason() {
        let mut scene = Scene::new();
        scene.job("train").edit_owner("train", |job| job.suspended = true);
        let report = Some(EventReport::WorkloadPriorityClassMissing("hihg".into()));
        let event = Event { regarding: scene.reference("train"), count: 1, report, ..Event::default() };
        scene.push(What::Event(Box::new(event))).wait(290).expect(&[]).wait(20).expect(&["suspended"]);
        assert_eq!(scene.findings()[0].reason.as_ref().unwrap().text, "WorkloadPriorityClass/hihg does not exist");
    }
}
