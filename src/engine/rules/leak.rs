//! `quota-leak`: a Workload holds quota that it should have given back, or for which there is no pod at all.

use super::{
    CauseInfo, Claim, Description, Evidence, Explain, JobView, KnownBug, Need, Rule, Witnesses, Words, is_disproved,
    leak_outcome, leak_summary, reason,
};
use crate::{
    engine::{
        cluster::{
            Hindrance, Knowledge, MOMENT, OwnerEvidence, Shape, TrackedJob, Workload,
            quota::{charge, pods_charged},
        },
        undo::tables,
    },
    model::{Cause, FindingKind, Kind, ObjectRef, Outcome, PodSet, Reason, Sym, Trait},
    stored::{choice, record},
};

const KIND: FindingKind = FindingKind::QuotaLeak;
/// With more controllers of other pods than this in a namespace, one of them is taken to be untraced.
const MAX_UNATTACHED: usize = 256;

#[derive(Default)]
pub struct Leak;

tables!(Leak {});

#[derive(Clone, PartialEq)]
pub enum Why {
    EvictionStuck { reason: Sym },
    OwnerFinished,
    OwnerGone,
    NoPods,
}

choice!(Why as LeakWhyForm {
    "evictionStuck" EvictionStuck { "reason" reason: Sym },
    "ownerFinished" OwnerFinished,
    "ownerGone" OwnerGone,
    "noPods" NoPods,
});

impl Why {
    /// Where a job's Workloads leak for different causes, the lowest names the finding.
    fn precedence(&self) -> u8 {
        match self {
            Self::EvictionStuck { .. } => 0,
            Self::OwnerFinished => 1,
            Self::OwnerGone => 2,
            Self::NoPods => 3,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub why: Why,
    pub workload: ObjectRef,
    pub finalizers: Vec<Sym>,
    /// Some of its pods are live and not gated.
    pub in_use: bool,
    pub orphaned: bool,
    pub elastic: bool,
    /// Why there is no pod, if the cluster says.
    pub hindrance: Option<Hindrance>,
}

record!(Detail as LeakDetailForm {
    "why" why: Why,
    "workload" workload: ObjectRef,
    "finalizers" finalizers: Vec<Sym>,
    "inUse" in_use: bool,
    "orphaned" orphaned: bool,
    "elastic" elastic: bool,
    "hindrance" hindrance: Option<Hindrance>,
});

/// Whether the namespace has live pods that cannot be traced to an owner, and could be this job's.
fn may_have_untraced_pods(job: &JobView<'_>, workload: Workload<'_>) -> bool {
    let subject = job.subject;
    // An orphaned Job's pods still name it in their labels. Other owners' pods lose the link.
    let is_cut_off = (workload.orphaned || subject.is_gone()) && !job.has_trait(subject, Trait::BatchJob);
    let would_be_traced = job.has_trait(subject, Trait::OwnsPods) && !is_cut_off;
    if job.history().had_pod || job.shape() != Shape::Owner || would_be_traced {
        return false;
    }
    let born = subject.created.or(job.workloads.first().and_then(|first| first.object.created)).unwrap_or_default();
    let is_untraced = |other: &TrackedJob| {
        let top = job.cluster.objects().lineage(other.workload_owner).last();
        other.history.newest_pod + MOMENT >= born && top.is_none_or(|(_, top)| is_cut_off || !top.was_read())
    };
    let unattached = job.cluster.jobs().unattached_in(&subject.namespace);
    unattached.enumerate().any(|(index, other)| index >= MAX_UNATTACHED || is_untraced(other))
}

fn judge<'a>(job: &JobView<'a>, workload: Workload<'a>) -> Option<(Why, Claim)> {
    let (subject, limits, in_use) = (job.subject, job.limits, job.pods.in_use() > 0);
    let needs_records_since = job.pods_matter_since(workload);
    // A prebuilt Workload or a MultiKueue copy may be named like an owner that is yet to come.
    let is_own = match workload.link {
        OwnerEvidence::Reference => true,
        OwnerEvidence::OperatorName => !workload.multikueue_copy,
        OwnerEvidence::Guess => !workload.multikueue_copy && subject.was_seen(),
    };
    let pods = || job.knowledge(&Kind::pod(), needs_records_since);
    let sees_pods = || is_own && pods().is_complete() && !may_have_untraced_pods(job, workload);

    if let Some((evicted, reason)) = workload.evicted.as_deref() {
        // Replacements that wait behind a gate do not count.
        let is_shutting_down = job.pods.terminating() > 0 && job.pods.staying() == 0;
        let claim = Claim {
            variant: is_shutting_down.into(),
            onset_not_before: if is_shutting_down { job.history().grace_ends } else { *evicted },
            doubtful: !in_use && !sees_pods() || job.is_remote(),
            ..Claim::new(KIND, Cause::EvictionStuck, limits.eviction_stuck).heard_by(Witnesses::OfHeldQuota)
        };
        return Some((Why::EvictionStuck { reason: reason.clone() }, claim));
    }
    let has_ended = subject.has_ended();
    if !in_use && (has_ended || subject.is_deleted() || workload.object.is_deleted() || workload.orphaned) {
        let (why, claim) = match has_ended {
            true => (
                Why::OwnerFinished,
                Claim::new(KIND, Cause::OwnerFinished, limits.owner_finished).heard_by(Witnesses::OfHeldQuota),
            ),
            false => {
                (Why::OwnerGone, Claim::new(KIND, Cause::OwnerGone, limits.owner_gone).heard_by(Witnesses::OfHeldQuota))
            }
        };
        // A Job ends only after its pods do, and a pod is its own evidence.
        let pods_have_ended = has_ended && job.has_trait(subject, Trait::BatchJob)
            || job.shape() == Shape::Pod && (has_ended || subject.is_gone());
        if pods_have_ended {
            return Some((why, claim));
        }
        if sees_pods() {
            return Some((why, Claim { needs_records_since, ..claim }));
        }
        let was_logged = job.cluster.coverage().is_logged_since(needs_records_since);
        let is_suspect = is_own && pods() == Knowledge::Nothing && (was_logged || has_ended);
        return is_suspect.then_some((why, Claim { doubtful: true, ..claim }));
    }
    let admitted = workload.admitted.filter(|_| !job.is_remote() && job.shape() != Shape::Ownerless)?;
    // The Job controller waits up to ten minutes before it replaces a failed pod.
    let unseen_failure = subject.owner().filter(|owner| !job.history().had_pod && owner.body.has_failed_pods);
    let failed = job.history().pod_failed.or(unseen_failure.map(|owner| owner.listed_change.max(admitted)));
    let claim = Claim {
        needs_records_since,
        onset_not_before: admitted,
        fire_not_before: failed.map(|failed| failed + limits.no_pods_backing_off).unwrap_or_default(),
        ..Claim::new(KIND, Cause::NoPods, limits.no_pods).heard_by(Witnesses::OfMissingPods)
    };
    (job.pods.live() == 0 && sees_pods()).then_some((Why::NoPods, claim))
}

fn leaking<'a>(job: &JobView<'a>) -> impl Iterator<Item = (Workload<'a>, Why, Claim)> {
    let holds_some =
        |pod_set: &PodSet| pods_charged(pod_set) > 0 && pod_set.amounts.iter().any(|amount| amount.value > 0);
    job.holding().filter_map(move |workload| {
        let (why, claim) = judge(job, workload)?;
        (workload.pod_sets.iter().any(holds_some) && !is_disproved(job, workload)).then_some((workload, why, claim))
    })
}

const fn info(cause: Cause, needs: &'static [Need], kueues_work: bool) -> CauseInfo {
    CauseInfo { kind: KIND, cause, needs, kueues_work }
}

impl Rule for Leak {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[
        info(Cause::EvictionStuck, &[Need::Workloads], true),
        info(Cause::OwnerFinished, &[Need::Workloads, Need::Pods, Need::Owners], true),
        info(Cause::OwnerGone, &[Need::Workloads, Need::Pods], true),
        info(Cause::NoPods, &[Need::Workloads, Need::Pods], true),
    ];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        leaking(job).min_by_key(|(_, why, _)| why.precedence()).map(|(.., claim)| claim)
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let held = charge(leaking(job).flat_map(|(workload, ..)| workload.facts.pod_sets.iter()));
        let (workload, why, _) = leaking(job).min_by_key(|(_, why, _)| why.precedence())?;
        let state = match why {
            Why::OwnerFinished => Some(Evidence::state(job.subject, "has ended, and no pod uses its quota")),
            Why::OwnerGone | Why::NoPods => Some(Evidence::state(workload.object, "holds quota that no pod uses")),
            Why::EvictionStuck { .. } => None,
        };
        let detail = Detail {
            hindrance: (why == Why::NoPods).then(|| job.cluster.hindrance(job.id)).flatten(),
            why,
            workload: workload.object.reference(),
            finalizers: workload.finalizers.to_vec(),
            in_use: job.pods.in_use() > 0,
            orphaned: workload.orphaned,
            elastic: workload.elastic,
        };
        let workloads = job.holding().map(|workload| workload.object.name.clone()).collect();
        Some(Description { detail, held, workloads, state, culprit: None })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        leak_outcome(job)
    }
}

const ORPHANED_JOB: KnownBug = KnownBug {
    title: "Deleting a Job with orphaning propagation leaves its Workload admitted",
    url: "https://github.com/kubernetes-sigs/kueue/issues/1789",
    // 0.16.9 and 0.17.4 have the fix behind a feature gate that is off.
    fixed_in: &[[0, 18, 0]],
};
const DELETED_PODS: KnownBug = KnownBug {
    title: "The Workloads of a Deployment's deleted pods are admitted again",
    url: "https://github.com/kubernetes-sigs/kueue/issues/10407",
    fixed_in: &[[0, 18, 0]],
};
const ENDED_SPARK: KnownBug = KnownBug {
    title: "The Apache Spark operator keeps the Workload of an application that has ended",
    url: "https://github.com/apache/spark-kubernetes-operator/pull/865",
    fixed_in: &[],
};
const INVALID_RAY_JOB: KnownBug = KnownBug {
    title: "A RayJob that KubeRay refuses keeps its quota",
    url: "https://github.com/kubernetes-sigs/kueue/issues/13413",
    fixed_in: &[[0, 18, 5], [0, 19, 1]],
};
const RESTARTED_REPLICAS: KnownBug = KnownBug {
    title: "A JobSet that restarts replicas whose quota it gave back can no longer release its quota",
    url: "https://github.com/kubernetes-sigs/kueue/issues/14811",
    fixed_in: &[],
};
const KEPT_PODS: KnownBug = KnownBug {
    title: "The dead pods of a serving group keep Kueue's finalizer, so they cannot be replaced",
    url: "https://github.com/kubernetes-sigs/kueue/issues/13830",
    fixed_in: &[],
};

impl Detail {
    fn lead(&self, words: &Words<'_>) -> String {
        let (owner, amount, queue, age) = (words.owner(), words.amount(), words.queue(), words.age());
        let holds = words.tense("still holds", "held");
        let (ago, held_for) = match words.finding.outcome {
            None => (format!(" {age} ago"), String::new()),
            Some(_) => (String::new(), format!(" for {age}")),
        };
        let unused = format!("but {holds} {amount}{queue}, unused for {age}");
        match &self.why {
            Why::EvictionStuck { reason } => {
                format!("{owner} was evicted ({reason}){ago} but {holds} {amount}{queue}{held_for}")
            }
            Why::OwnerFinished => format!("{owner} ended{ago} but {holds} {amount}{queue}{held_for}"),
            Why::OwnerGone if words.finding.subject.is_deleted => format!("{} was deleted {unused}", words.subject()),
            Why::OwnerGone if self.orphaned => format!("The Workload of {owner} was orphaned {unused}"),
            Why::OwnerGone => format!("The Workload of {owner} was deleted {unused}"),
            Why::NoPods => {
                let why = self.reason().map(|reason| format!(": {}", reason.text)).unwrap_or_default();
                format!("{owner} had no pod for {age} but {holds} {amount}{queue}{why}")
            }
        }
    }

    fn add_remedy(&self, words: &mut Words<'_>) {
        words.show_workloads();
        words.show_pods();
        let has_own_workload =
            words.job().is_none_or(|job| job.shape() == Shape::Owner) && !words.finding.subject.is_pod_group;
        // Where Kueue makes the Workload for the owner, and not for the pods, it makes another at once.
        let is_remade = has_own_workload || words.job().is_some_and(|job| job.subject.queued && !job.history().had_pod);
        match self.why {
            _ if words.finding.outcome == Some(Outcome::Deactivated) => {
                words.mend(self.hindrance.as_ref());
                words.reactivate();
            }
            Why::OwnerGone if words.is_related_to(Cause::Inherited) || words.is_related_to(Cause::Suspended) => {
                words.advise(
                    "The owner waits for its clean-up, and the Workload goes with it. Follow the related finding.",
                );
            }
            _ if self.in_use => {
                words.advise(
                    "Its pods still run, so do not delete the Workload. Suspending the job alone may free nothing.",
                );
                words.stop_and_free();
            }
            Why::NoPods if is_remade || matches!(self.hindrance, Some(Hindrance::CreateFailed(_))) => {
                words.mend(self.hindrance.as_ref());
                if self.hindrance.is_none() {
                    words.by_hand("If the job is still suspended, read the log of Kueue. Otherwise see whether its own controller runs.");
                }
                words.advise(match words.job().is_some_and(|job| job.is_prebuilt()) {
                    true => "The Workload is prebuilt. Do not delete it, since Kueue would not make another.",
                    false => "Deleting the Workload only brings another of the same name.",
                });
                words.withdraw_job();
            }
            Why::NoPods => {
                words.advise(
                    "A group keeps its quota for pods that replace the ones that ended. Kueue keeps those until then.",
                );
                words.delete_workload(&self.workload, &self.finalizers);
            }
            Why::EvictionStuck { .. } | Why::OwnerFinished | Why::OwnerGone => {
                words.delete_workload(&self.workload, &self.finalizers)
            }
        }
    }
}

/// Whether it is a group that its user declared on a StatefulSet's pods, which Kueue's own integration did not make.
fn is_serving_group(job: JobView<'_>) -> bool {
    job.shape() == Shape::Group
        && job.has_trait(job.subject, Trait::ScalesOneGroup)
        && job.subject.was_read()
        && !job.subject.queued
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        leak_summary(words, &self.lead(words))
    }

    fn reason(&self) -> Option<Reason> {
        self.hindrance.as_ref().map(reason)
    }

    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let finding = words.finding;
        let subject_is = |group: &str, kind: &str| finding.subject.object.kind.is(group, kind);
        let (is_gone, is_evicted) = (self.why == Why::OwnerGone, matches!(self.why, Why::EvictionStuck { .. }));
        KnownBug::matching([
            (is_gone && self.orphaned && subject_is("batch", "Job"), &ORPHANED_JOB),
            (is_gone && subject_is("", "Pod") && finding.owner.kind == "Deployment", &DELETED_PODS),
            (self.why == Why::OwnerFinished && subject_is("spark.apache.org", "SparkApplication"), &ENDED_SPARK),
            (is_evicted && self.elastic && subject_is("batch", "Job"), &KnownBug::SHRUNK_JOB),
            (
                self.why == Why::OwnerFinished && subject_is("ray.io", "RayJob") && words.ended_as("ValidationFailed"),
                &INVALID_RAY_JOB,
            ),
            (
                is_evicted && subject_is("jobset.x-k8s.io", "JobSet") && words.is_related_to(Cause::WritesRefused),
                &RESTARTED_REPLICAS,
            ),
            (
                self.why == Why::NoPods && self.hindrance.is_none() && words.job().is_some_and(is_serving_group),
                &KEPT_PODS,
            ),
        ])
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn an_ended_owner_leaks_until_its_workload_finishes() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").wait(600).set_phase("pod", Phase::Succeeded);
        scene.edit_owner("train", |job| job.ended = true).wait(110).expect(&[]).wait(20).expect(&["owner-finished"]);
        scene.edit_workload("wl", |wl| wl.finished = condition("Succeeded")).expect(&["owner-finished recovered"]);
    }

    #[test]
    fn a_job_without_pods_gives_the_reason_of_its_events() {
        let mut scene = Scene::admitted_job(1);
        let report = Some(EventReport::CreateFailed(CreateFailure::ResourceQuota("gpus".into())));
        let event = Event { regarding: scene.reference("train"), count: 1, report, ..Event::default() };
        scene.push(What::Event(Box::new(event))).wait(310).expect(&["no-pods"]);
        let [finding] = scene.findings().try_into().unwrap();
        assert_eq!(finding.reason.unwrap().r#type, "resource-quota");
        assert!(finding.summary.ends_with(": ResourceQuota/gpus refuses new pods."), "{}", finding.summary);
        assert_eq!((finding.submitter.unwrap(), finding.flavors), ("dana@example.com".into(), vec!["default".into()]));
    }

    #[test]
    fn a_pod_that_is_long_past_its_deletion_deadline_uses_no_quota() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").delete_keeping("pod", "example.com/keep").remove("train");
        scene.wait(170).expect(&[]).wait(20).expect(&["owner-gone"]);
    }

    #[test]
    fn finished_workloads_leave_their_jobs_list() {
        let mut scene = Scene::new();
        scene.job("train");
        for slice in (0..50).map(|index| format!("slice-{index}")) {
            scene.workload(&slice, "train", &[pod_set("main", 1)]).admit(&slice);
            scene.edit_workload(&slice, |wl| wl.finished = condition("WorkloadSliceReplaced"));
        }
        scene.workload("wl", "train", &[pod_set("main", 1)]).admit("wl").running_pod("pod", "train");
        let engine = scene.engine();
        assert!(engine.layers.cluster.jobs().iter().all(|(_, job)| job.workloads.len() <= 2));
        scene.delete_keeping("slice-3", "example.com/keep").wait(310).expect(&["finalizer"]);
    }

    #[test]
    fn a_copy_that_multikueue_made_is_left_to_its_manager() {
        let mut scene = Scene::admitted_job(1);
        scene.edit_workload("wl", |wl| wl.multikueue_copy = true).edit_owner("train", |job| job.ended = true);
        let remedy = &scene.wait(130).expect(&["owner-finished"]).findings()[0].remedy;
        assert!(remedy.contains("on the manager") && !remedy.contains("delete"), "{remedy}");
    }
}
