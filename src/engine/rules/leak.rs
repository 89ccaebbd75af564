//! `quota-leak`: a Workload holds quota that nothing uses.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    CauseInfo, Claim, Description, Evidence, Explain, FindingFacts, JobView, KnownBug, Need, Rule, Words, counted,
};
use crate::{
    engine::{
        cluster::{
            Key, Knowledge, MOMENT, OwnerEvidence, Shape, TrackedJob, Workload,
            quota::{Amounts, Queue, add, charge, exceeds, pods_charged},
        },
        undo::tables,
    },
    model::{Amount, Cause, FindingKind, Kind, ObjectRef, Outcome, PodSet, Sym, Time, Trait},
    stored::{choice, record},
};

const KIND: FindingKind = FindingKind::QuotaLeak;
/// Kueue writes a queue's total about a second after the change that it reflects.
const TOTAL_DELAY: Duration = Duration::from_secs(2);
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
    PodsNotRunning { pod_sets: Vec<Sym> },
}

choice!(Why as LeakWhyForm {
    "evictionStuck" EvictionStuck { "reason" reason: Sym },
    "ownerFinished" OwnerFinished,
    "ownerGone" OwnerGone,
    "noPods" NoPods,
    "podsNotRunning" PodsNotRunning { "podSets" pod_sets: Vec<Sym> },
});

impl Why {
    /// Where a job's Workloads leak for different causes, the lowest names the finding.
    fn precedence(&self) -> u8 {
        match self {
            Self::EvictionStuck { .. } => 0,
            Self::OwnerFinished => 1,
            Self::OwnerGone => 2,
            Self::NoPods => 3,
            Self::PodsNotRunning { .. } => 4,
        }
    }

    /// Whether it stands on the quota being held, and not on what the pods are doing.
    fn is_about_quota(&self) -> bool {
        matches!(self, Self::EvictionStuck { .. } | Self::OwnerFinished | Self::OwnerGone)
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
}

record!(Detail as LeakDetailForm {
    "why" why: Why,
    "workload" workload: ObjectRef,
    "finalizers" finalizers: Vec<Sym>,
    "inUse" in_use: bool,
    "orphaned" orphaned: bool,
    "elastic" elastic: bool,
});

/// Since when pods must have been visible for their absence to mean anything.
fn pods_matter_since(job: &JobView<'_>, workload: Workload<'_>) -> Option<Time> {
    // Pods may be older than the Workload: those of an earlier slice, of a serving group's earlier Workload, or of an
    // operator that does not stop them to make a new one.
    let serves = job.shape() == Shape::Group && !job.subject.is_pod_group();
    if serves || workload.elastic || workload.foreign_creator {
        job.subject.created
    } else {
        workload.reserved.max(workload.object.created)
    }
}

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

/// The PodSets that hold quota and have no running pod.
fn idle_pod_sets<'a>(job: &JobView<'a>, workload: Workload<'a>) -> SmallVec<[&'a PodSet; 2]> {
    let pod_sets = &workload.facts.pod_sets;
    let charged = pod_sets.iter().filter(|pod_set| pods_charged(pod_set) > 0 && !pod_set.amounts.is_empty());
    let running = job.pods.perhaps_running();
    if running == 0 {
        return if job.pods.foreign_gated == 0 { charged.collect() } else { SmallVec::new() };
    }
    let is_known = |name: &Sym| pod_sets.iter().any(|pod_set| pod_set.name == *name);
    if job.tracked.pod_sets.iter().any(|pods| pods.counts.live() > 0 && !is_known(&pods.name)) {
        // The pods do not say which PodSet they are of. Their numbers may leave no doubt.
        let (all, stuck) = (pod_sets.iter().map(pods_charged).sum::<u32>(), job.pods.pending);
        let fitting: SmallVec<[_; 2]> = charged.filter(|pod_set| pods_charged(pod_set) == stuck).collect();
        let is_certain = fitting.len() == 1 && pod_sets.len() == 2 && running + stuck == all;
        return if is_certain { fitting } else { SmallVec::new() };
    }
    // A PodSet whose pods ran and went has done its work, and one that never had any may be meant to wait. A list
    // cannot tell those apart, except for kinds whose PodSets all run from the start to the end.
    let subject = job.subject;
    let must_start = subject.is_current()
        && !subject.is_owner_that(|owner| owner.body.scales_to_zero)
        && job.is_in_owner_table(subject)
        && !job.has_trait(subject, Trait::StagesPodSets)
        && (job.history().creation_witnessed || job.has_trait(subject, Trait::StartsAllPodSets));
    let is_idle = |pod_set: &&PodSet| match job.tracked.pod_set(&pod_set.name) {
        Some(pods) if pods.counts.live() > 0 => pods.counts.perhaps_running() + pods.counts.foreign_gated == 0,
        Some(pods) => must_start && (!pods.ran || job.has_trait(subject, Trait::KeepsAllPodSets)),
        None => must_start,
    };
    charged.filter(is_idle).collect()
}

fn judge<'a>(job: &JobView<'a>, workload: Workload<'a>) -> Option<(Why, Claim)> {
    let (subject, limits, in_use) = (job.subject, job.limits, job.pods.in_use() > 0);
    let needs_records_since = pods_matter_since(job, workload);
    // A prebuilt Workload or a MultiKueue copy may be named like an owner that is yet to come.
    let is_own = match workload.link {
        OwnerEvidence::Reference => true,
        OwnerEvidence::OperatorName => !workload.multikueue_copy,
        OwnerEvidence::Guess => !workload.multikueue_copy && subject.was_seen(),
    };
    let pods = || job.knowledge(&Kind::pod(), needs_records_since);
    let sees_pods = || is_own && pods().is_complete() && !may_have_untraced_pods(job, workload);

    if let Some((evicted, reason)) = &workload.evicted {
        // Replacements that wait behind a gate do not count.
        let is_shutting_down = job.pods.terminating() > 0 && job.pods.staying() == 0;
        let claim = Claim {
            variant: is_shutting_down.into(),
            onset_not_before: if is_shutting_down { job.history().grace_ends } else { *evicted },
            doubtful: !in_use && !sees_pods() || job.is_remote(),
            ..Claim::new(KIND, Cause::EvictionStuck, limits.eviction_stuck)
        };
        return Some((Why::EvictionStuck { reason: reason.clone() }, claim));
    }
    let has_ended = subject.has_ended();
    if !in_use && (has_ended || subject.is_deleted() || workload.object.is_deleted() || workload.orphaned) {
        let (why, claim) = match has_ended {
            true => (Why::OwnerFinished, Claim::new(KIND, Cause::OwnerFinished, limits.owner_finished)),
            false => (Why::OwnerGone, Claim::new(KIND, Cause::OwnerGone, limits.owner_gone)),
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
    if job.pods.live() == 0 {
        // The Job controller waits up to ten minutes before it replaces a failed pod.
        let unseen_failure = subject.owner().filter(|owner| !job.history().had_pod && owner.body.has_failed_pods);
        let failed = job.history().pod_failed.or(unseen_failure.map(|owner| owner.listed_change.max(admitted)));
        let claim = Claim {
            needs_records_since,
            onset_not_before: admitted,
            fire_not_before: failed.map(|failed| failed + limits.no_pods_backing_off).unwrap_or_default(),
            ..Claim::new(KIND, Cause::NoPods, limits.no_pods)
        };
        return sees_pods().then_some((Why::NoPods, claim));
    }
    let pod_sets: Vec<_> = idle_pod_sets(job, workload).iter().map(|pod_set| pod_set.name.clone()).collect();
    let claim = Claim {
        variant: Key::default().text(pod_sets.first()?).get(),
        needs_records_since,
        onset_not_before: admitted,
        // Pods that have appeared end a leak, even if they do not run yet.
        carries_on: false,
        ..Claim::new(KIND, Cause::PodsNotRunning, limits.pods_not_running)
    };
    pods().has_states().then_some((Why::PodsNotRunning { pod_sets }, claim))
}

/// The Workload's queue and Kueue's own total for it, once that has had time to reflect the ledger's last rise.
/// A watch of Workloads needs no such witness.
fn kueues_total<'a>(job: &JobView<'a>, workload: Workload<'_>) -> Option<(&'a Queue, &'a [Amount])> {
    let queue = job.cluster.quota().queue(&workload.cluster_queue)?;
    let is_settled = queue.seen > queue.rose && job.cluster.now() >= queue.seen + TOTAL_DELAY;
    let total = queue.spec.as_ref()?.reserved.as_deref().filter(|_| is_settled)?;
    (job.knowledge(&Kind::workload(), None) != Knowledge::Live).then_some((queue, total))
}

/// Whether Kueue's total leaves no room for what the Workload seems to hold, so that its release must have been lost.
fn is_disproved(job: &JobView<'_>, workload: Workload<'_>) -> bool {
    kueues_total(job, workload).is_some_and(|(_, total)| exceeds(&charge(workload.pod_sets.iter()), total))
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
        info(Cause::PodsNotRunning, &[Need::Workloads, Need::Pods], false),
    ];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let (workload, why, mut claim) = leaking(job).min_by_key(|(_, why, _)| why.precedence())?;
        if let Some((queue, total)) = kueues_total(job, workload) {
            claim.doubtful |= exceeds(&queue.held, total);
            let agrees = !exceeds(&queue.held, total) && !exceeds(total, &queue.held);
            claim.corroborated = (agrees && why.is_about_quota()).then_some(queue.seen);
        }
        Some(claim)
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let mut held = Amounts::new();
        for (workload, why, _) in leaking(job) {
            let is_leaked = |pod_set: &&PodSet| match &why {
                Why::PodsNotRunning { pod_sets } => pod_sets.contains(&pod_set.name),
                Why::EvictionStuck { .. } | Why::OwnerFinished | Why::OwnerGone | Why::NoPods => true,
            };
            add(&mut held, &charge(workload.pod_sets.iter().filter(is_leaked)), 1);
        }
        let (workload, why, _) = leaking(job).min_by_key(|(_, why, _)| why.precedence())?;
        let state = match why {
            Why::OwnerFinished => Some(Evidence::state(job.subject, "has ended, and no pod uses its quota")),
            Why::OwnerGone | Why::NoPods => Some(Evidence::state(workload.object, "holds quota that no pod uses")),
            Why::EvictionStuck { .. } | Why::PodsNotRunning { .. } => None,
        };
        let detail = Detail {
            why,
            workload: workload.object.reference(),
            finalizers: workload.finalizers.to_vec(),
            in_use: job.pods.in_use() > 0,
            orphaned: workload.orphaned,
            elastic: workload.elastic,
        };
        let workloads = job.holding().map(|workload| workload.object.name.clone()).collect();
        Some(Description { detail, held, workloads, state })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        if job.holding().any(|workload| is_disproved(job, workload)) { Outcome::Retracted } else { job.plain_outcome() }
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
const SHRUNK_JOB: KnownBug = KnownBug {
    title: "An elastic Job that shrinks below its reclaimed count can no longer release its quota",
    url: "https://github.com/kubernetes-sigs/kueue/issues/12670",
    fixed_in: &[[0, 18, 3]],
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
            Why::NoPods => format!("{owner} had no pod for {age} but {holds} {amount}{queue}"),
            Why::PodsNotRunning { pod_sets } => {
                let pod_sets = pod_sets.join(", ");
                format!("{owner} had no running pod in PodSet {pod_sets} for {age} but {holds} {amount} for it{queue}")
            }
        }
    }

    fn add_remedy(&self, words: &mut Words<'_>) {
        words.show_workloads();
        words.show_pods();
        match self.why {
            Why::PodsNotRunning { .. } => {
                words.comment(
                    "See why its pods do not start (scheduling, image pull, or an operator that never made them):",
                );
                words.show_warnings();
                words.comment("If that cannot be fixed, give up the job.");
                words.delete_subject();
            }
            _ if self.in_use => {
                words.comment(
                    "Its pods still run, so leave the Workload alone: its controller has not acted on the eviction.",
                );
                words.stop_subject();
            }
            Why::NoPods if !words.finding.subject.is_pod_group => {
                words.comment("See why its controller makes no pods:");
                words.show_warnings();
                words.comment("If none will come, and still none runs, free the quota. The job loses its place, and may queue again.");
                words.delete_workload(&self.workload, &self.finalizers);
            }
            Why::EvictionStuck { .. } | Why::OwnerFinished | Why::OwnerGone | Why::NoPods => {
                words.comment("If none of its pods runs, free the quota. This destroys only the Workload.");
                words.delete_workload(&self.workload, &self.finalizers);
            }
        }
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        let waiting = match words.finding.blocked_count {
            0 => String::new(),
            1 => format!("; 1 Workload {} waiting for that quota", words.tense("is", "was")),
            count => format!("; {} {} waiting for that quota", counted(count, "Workload"), words.tense("are", "were")),
        };
        let retraction = match words.finding.outcome {
            Some(Outcome::Retracted) => " Kueue's own total has since shown that the quota was freed.",
            _ => "",
        };
        format!("{}{waiting}.{retraction}", self.lead(words))
    }

    fn known_bugs(&self, finding: &FindingFacts<'_>) -> Vec<&'static KnownBug> {
        let subject_is = |group: &str, kind: &str| finding.subject.object.kind.is(group, kind);
        let (is_gone, is_evicted) = (self.why == Why::OwnerGone, matches!(self.why, Why::EvictionStuck { .. }));
        KnownBug::matching([
            (is_gone && self.orphaned && subject_is("batch", "Job"), &ORPHANED_JOB),
            (is_gone && subject_is("", "Pod") && finding.owner.kind == "Deployment", &DELETED_PODS),
            (self.why == Why::OwnerFinished && subject_is("spark.apache.org", "SparkApplication"), &ENDED_SPARK),
            (is_evicted && self.elastic && subject_is("batch", "Job"), &SHRUNK_JOB),
        ])
    }
}
