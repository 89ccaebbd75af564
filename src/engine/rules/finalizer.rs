//! `stalled/finalizer`: a deleted Workload that holds no quota is kept by a finalizer.

use super::{CauseInfo, Claim, Description, Edit, Explain, JobView, KnownBug, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{Workload, has_kueue_finalizer},
        undo::tables,
    },
    model::{Cause, FindingKind, ObjectRef, Outcome, Sym},
    stored::record,
};

const INFO: CauseInfo =
    CauseInfo { kind: FindingKind::Stalled, cause: Cause::Finalizer, needs: &[Need::Workloads], kueues_work: true };

#[derive(Default)]
pub struct Finalizer;

tables!(Finalizer {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
    pub finalizers: Vec<Sym>,
    pub elastic: bool,
}

record!(Detail as FinalizerDetailForm {
    "workload" workload: ObjectRef, "finalizers" finalizers: Vec<Sym>, "elastic" elastic: bool,
});

fn kept<'a>(job: &JobView<'a>) -> Option<Workload<'a>> {
    job.find_workload(|workload| workload.object.is_deleted() && !workload.holds() && !workload.finalizers.is_empty())
}

impl Rule for Finalizer {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let onset_not_before = kept(job)?.object.deletion.as_ref()?.requested;
        Some(Claim { onset_not_before, ..Claim::new(INFO.kind, INFO.cause, job.limits.finalizer) })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let kept = kept(job)?;
        let (workload, finalizers) = (kept.object.reference(), kept.finalizers.to_vec());
        Some(Description::new(job, Detail { workload, finalizers, elastic: kept.elastic }))
    }

    /// The Workload's going is what was waited for.
    fn outcome(&self, _: &JobView<'_>) -> Outcome {
        Outcome::Recovered
    }
}

const REPLACED_SLICE: KnownBug = KnownBug {
    title: "A replaced Workload slice keeps Kueue's finalizer",
    url: "https://github.com/kubernetes-sigs/kueue/pull/11181",
    fixed_in: &[[0, 16, 9], [0, 17, 4], [0, 18, 0]],
};

impl Detail {
    fn add_remedy(&self, words: &mut Words<'_>) {
        words.show(&self.workload);
        let (object, seen) = (&self.workload, &self.finalizers);
        let destroys = Some("the deleted Workload, without the clean-up that the finalizer stands for");
        let kueues: Vec<_> =
            seen.iter().filter(|name| has_kueue_finalizer(std::slice::from_ref(name))).cloned().collect();
        let is_over = words.job().is_some_and(|job| job.subject.is_deleted() || job.subject.has_ended());
        if words.job().is_some_and(|job| job.pods.in_use() > 0 && job.holding().next().is_none()) {
            words.advise("Leave this finalizer while its pods run. Kueue stops a job that has no Workload.");
        } else if self.elastic && !is_over {
            words.advise("Leave this finalizer while the job runs. Before Kueue 0.18.5 and 0.19.1, a job cannot grow once its first slice is gone.");
        } else if kueues.len() < seen.len() {
            let purpose = "If the controller that the finalizer names is gone for good, remove the finalizer.";
            words.act(purpose, destroys, &[Edit::Finalizers { object, seen, kept: &kueues }]);
        } else {
            words.show_kueue_log();
            words.act(
                "Kueue has nothing left to do for it, so remove the finalizer.",
                destroys,
                &[Edit::Finalizers { object, seen, kept: &[] }],
            );
        }
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        let (owner, has_been, age) = (words.owner(), words.tense("has been", "was"), words.age());
        format!(
            "The deleted Workload of {owner} {has_been} kept for {age} by the finalizer {}.",
            self.finalizers.join(" and ")
        )
    }

    fn known_bugs(&self, _: &Words<'_>) -> Vec<&'static KnownBug> {
        KnownBug::matching([(self.elastic && has_kueue_finalizer(&self.finalizers), &REPLACED_SLICE)])
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::tests::scene::*;

    #[test]
    fn of_many_kept_workloads_the_last_to_go_ends_the_finding() {
        let mut scene = Scene::new();
        let names: Vec<_> = (0..20).map(|index| format!("slice-{index}")).collect();
        scene.job("train");
        for name in &names {
            scene.workload(name, "train", &[pod_set("main", 1)]);
            scene.edit_workload(name, |wl| wl.finished = condition("WorkloadSliceReplaced"));
            scene.delete_keeping(name, "example.com/keep");
        }
        scene.wait(310);
        for name in names.iter().rev() {
            scene.expect(&["finalizer"]).remove(name);
        }
        scene.expect(&["finalizer recovered"]);
    }

    #[test]
    fn no_finalizer_is_removed_while_the_pods_run() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").edit_workload("wl", |wl| wl.finished = condition("OwnerNotFound"));
        let findings = scene.delete_keeping("wl", "example.com/keep").wait(310).findings();
        let kept = findings.iter().find(|finding| finding.cause == crate::model::Cause::Finalizer).unwrap();
        assert!(kept.remedy.contains("Leave this finalizer") && !kept.remedy.contains("patch"), "{}", kept.remedy);
    }

    #[test]
    fn a_deleted_workload_is_stalled_only_if_it_holds_no_quota() {
        for (is_finished, gist) in [(true, &["finalizer"][..]), (false, &[])] {
            let mut scene = Scene::admitted_job(1);
            scene.running_pod("pod", "train").edit_owner("train", |job| job.ended = is_finished);
            scene.edit_workload("wl", |wl| wl.finished = condition("Succeeded").filter(|_| is_finished));
            scene.delete_keeping("wl", "example.com/keep").wait(290).expect(&[]).wait(20).expect(gist);
            assert!(scene.findings().iter().all(|finding| finding.summary.contains("example.com/keep")));
        }
    }
}
