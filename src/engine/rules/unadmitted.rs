//! `unadmitted`: pods run for an owner that holds no quota.

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Witnesses, Words, counted};
use crate::{
    engine::{
        cluster::{HELPERS, Object, Workload},
        undo::tables,
    },
    model::{Cause, FindingKind, Trait},
    stored::record,
};

const fn info(cause: Cause) -> CauseInfo {
    CauseInfo {
        kind: FindingKind::Unadmitted,
        cause,
        needs: &[Need::Workloads, Need::Pods, Need::Owners],
        kueues_work: true,
    }
}

#[derive(Default)]
pub struct Unadmitted;

tables!(Unadmitted {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub pods: u32,
}

record!(Detail as UnadmittedDetailForm { "pods" pods: u32 });

/// Helpers, such as the pod that cleans up after a deleted RayCluster, never had quota to lose.
fn started_pods(job: &JobView<'_>) -> u32 {
    job.tracked.pod_sets.iter().filter(|pods| pods.name != HELPERS).map(|pods| pods.counts.started()).sum()
}

/// Whether pods may rightly run on without quota, or it cannot be seen whether they may.
fn is_excused(job: &JobView<'_>) -> bool {
    let (subject, history) = (job.subject, job.history());
    let is_visible = subject.is_pod_group() || job.cluster.coverage().trusts(subject);
    // The pods of a StatefulSet's outgoing revision are ungated whatever its Workload says.
    let winds_down = |object: &Object| object.has_ended() || object.is_owner_that(|owner| owner.body.rolling);
    // An owner that a finalizer keeps after its deletion has not ended.
    let is_gone = subject.is_gone();
    let surges = job.has_trait(subject, Trait::SurgesPods) && job.has_unfinished_workload();
    // For a kind that the owner table does not have, Kueue knows better whether it has ended, unless pods were made since.
    let ended_by_kueue = (subject.is_pod_group() || !job.is_in_owner_table(subject))
        && history.ended_by_kueue >= Some(history.newest_pod);
    !is_visible || is_gone || winds_down(subject) || winds_down(job.owner()) || surges || ended_by_kueue
}

impl Rule for Unadmitted {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[info(Cause::FinishedWorkload), info(Cause::NoWorkload)];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        // The parent in a concurrent admission is not charged, but its variant is.
        let has_quota = |workload: &Workload<'_>| {
            workload.holds() || workload.variant_parent && workload.reserved.is_some() && workload.finished.is_none()
        };
        if started_pods(job) == 0
            || !job.history().had_workload
            || job.workloads.iter().any(has_quota)
            || is_excused(job)
        {
            return None;
        }
        let is_finished = job.workloads.last().is_some_and(|last| last.finished.is_some());
        let cause = if is_finished { Cause::FinishedWorkload } else { Cause::NoWorkload };
        job.knows_workloads().then(|| {
            Claim::new(FindingKind::Unadmitted, cause, job.limits.unadmitted).heard_by(Witnesses::OfRunningPods)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let state = Some(Evidence::state(job.subject, "has running pods and holds no quota"));
        Some(Description { state, ..Description::new(job, Detail { pods: started_pods(job) }) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_workloads();
        words.show_pods();
        words.advise("Kueue may give the same machines to others. The job holds no quota, so stopping it frees none.");
        words.by_hand(match words.finding.subject.is_deleted {
            true => "The job was deleted, and its pods go once its finalizers do. Find the controller that they wait for.",
            false => "Let the job finish if the machines can be spared. Otherwise have its owner stop it and submit it again.",
        });
        let is_finished = words.finding.cause == Cause::FinishedWorkload;
        let why = if is_finished { "its Workload is Finished" } else { "it has no admitted Workload" };
        let (owner, has_run) = (words.owner(), words.tense("has run", "ran"));
        format!("{owner} {has_run} {} without quota for {}: {why}.", counted(self.pods, "pod"), words.age())
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::tests::scene::*;

    #[test]
    fn pods_that_run_on_under_an_owner_that_a_finalizer_keeps_are_unadmitted() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").delete_keeping("train", "example.com/keep");
        scene.edit_workload("wl", |wl| wl.finished = condition("OwnerNotFound"));
        scene.wait(110).expect(&[]).wait(20).expect(&["finished-workload"]);
        scene.remove("train").expect(&["finished-workload removed"]);
    }

    #[test]
    fn the_clean_up_after_a_deleted_owner_needs_no_quota() {
        let mut scene = Scene::admitted_job(1);
        scene.delete_keeping("train", "example.com/keep");
        scene.edit_workload("wl", |wl| wl.finished = condition("OwnerNotFound"));
        scene.pod("clean-up", "train", |pod| (pod.redis_cleanup, pod.phase) = (true, crate::model::Phase::Running));
        scene.wait(600).expect(&[]);
    }

    #[test]
    fn pods_that_outlive_an_eviction_are_unadmitted_and_those_of_an_ended_owner_are_not() {
        for (has_ended, gist) in [(false, &["no-workload"][..]), (true, &[])] {
            let mut scene = Scene::admitted_job(1);
            scene.running_pod("pod", "train").evict("wl", "Preempted").release("wl");
            scene.edit_owner("train", |job| job.ended = has_ended).wait(130).expect(gist);
        }
    }
}
