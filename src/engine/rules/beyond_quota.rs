//! `unadmitted/beyond-quota`: an owner that holds quota runs more pods than it is charged for.

use super::{
    CauseInfo, Claim, Description, Evidence, Explain, JobView, KnownBug, Need, Rule, Witnesses, Words, counted,
};
use crate::{
    engine::{cluster::Account, undo::tables},
    model::{Cause, FindingKind, Sym},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Unadmitted,
    cause: Cause::BeyondQuota,
    needs: &[Need::Workloads, Need::Pods],
    kueues_work: true,
};

#[derive(Default)]
pub struct BeyondQuota;

tables!(BeyondQuota {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// The PodSets that have too many pods.
    pub pod_sets: Vec<Sym>,
    pub charged: u32,
    pub beyond: u32,
    pub elastic: bool,
}

record!(Detail as BeyondQuotaDetailForm {
    "podSets" pod_sets: Vec<Sym>,
    "charged" charged: u32,
    "beyond" beyond: u32,
    "elastic" elastic: bool,
});

fn overdrawn<'a>(job: &JobView<'a>) -> Option<Account<'a>> {
    // An evicted Workload whose pods stay is a leak. A Workload that was never seen may hold the quota that is missing.
    let is_settled = || job.holding().all(|workload| workload.evicted.is_none()) && !job.has_opaque_workload;
    let account = Some(job).filter(|job| job.pods.running > 0 && is_settled())?.account();
    (account.beyond() > 0).then_some(account)
}

impl Rule for BeyondQuota {
    type Detail = Detail;
    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let account = overdrawn(job)?;
        let is_elastic = account.lines.iter().any(|line| line.workload.elastic);
        (!is_elastic || job.knows_workloads()).then(|| Claim {
            // A pod whose end was lost would look as if it still ran.
            needs_records_since: job.born(),
            ..Claim::new(INFO.kind, INFO.cause, job.limits.unadmitted).heard_by(Witnesses::OfRunningPods)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let account = overdrawn(job)?;
        let lines = || account.lines.iter().filter(|line| line.beyond > 0 || !account.is_certain);
        let detail = Detail {
            pod_sets: lines().map(|line| line.pod_set.name.clone()).collect(),
            charged: lines().map(|line| line.charged).sum(),
            beyond: account.beyond(),
            elastic: lines().any(|line| line.workload.elastic),
        };
        let state = Some(Evidence::state(job.subject, "runs more pods than it is charged for"));
        Some(Description { state, ..Description::new(job, detail) })
    }
}

const UNGATED_PAST_QUOTA: KnownBug = KnownBug {
    title: "The new pods of an elastic job are ungated while its new Workload slice still waits",
    url: "https://github.com/kubernetes-sigs/kueue/issues/11977",
    fixed_in: &[[0, 17, 7], [0, 18, 3], [0, 19, 0]],
};

impl Explain for Detail {
    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let has_waiting_slice = words.job().is_none_or(|job| job.workloads.iter().any(|workload| workload.waits()));
        KnownBug::matching([(self.elastic && has_waiting_slice, &UNGATED_PAST_QUOTA)])
    }

    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_workloads();
        words.show_pods();
        words.show_queue(words.finding.queue);
        words.advise("Kueue may give the same machines to others. Deleting a pod only brings another.");
        words.by_hand("Add quota so that Kueue can admit the rest, or scale the job back to what it is charged for, which stops the other pods.");
        let (owner, has_run, pods) = (words.owner(), words.tense("has run", "ran"), self.charged + self.beyond);
        let lead = format!("{owner} {has_run} {} in PodSet {}", counted(pods, "pod"), self.pod_sets.join(", "));
        format!("{lead} for {} on quota for {}{}.", words.age(), self.charged, words.queue())
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn pods_beyond_the_charge_count_until_quota_or_their_deletion_catches_up() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("a", "train").running_pod("b", "train").wait(110).expect(&[]).wait(20);
        assert!(scene.expect(&["beyond-quota"]).findings()[0].summary.contains("2 pods in PodSet main"));
        scene.delete_keeping("b", "example.com/keep").expect(&["beyond-quota recovered"]);
    }

    #[test]
    fn helpers_that_no_pod_set_stands_for_do_not_count() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("a", "train");
        scene.pod("submitter", "train", |pod| (pod.pod_set, pod.phase) = ("submitter".into(), Phase::Running));
        scene.pod("clean-up", "train", |pod| (pod.redis_cleanup, pod.phase) = (true, Phase::Running));
        scene.pod("spawned", "a", |pod| (pod.pod_set, pod.phase) = (Sym::default(), Phase::Running));
        scene.wait(600).expect(&[]);
    }
}
