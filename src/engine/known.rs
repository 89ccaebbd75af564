//! Public bugs whose signature a finding can match.

use super::case::Case;
use crate::model::{ActorClass, Cause, KnownIssue, Version};

struct Signature {
    matches: fn(&Case) -> bool,
    title: &'static str,
    url: &'static str,
    /// The first release with the fix on each of Kueue's branches, oldest first. Empty if there is none.
    fixed_in: &'static [Version],
}

fn subject_is(case: &Case, group: &str, kind: &str) -> bool {
    case.detail.subject.kind.is(group, kind)
}

const SIGNATURES: &[Signature] = &[
    Signature {
        matches: |case| {
            let collected = case.actor.as_ref().is_some_and(|actor| actor.class == ActorClass::GarbageCollector);
            case.cause == Cause::Recreated && collected && subject_is(case, "apps", "StatefulSet")
        },
        title: "A StatefulSet's Workload is owned only by its pods, and is deleted when they are replaced",
        url: "https://github.com/kubernetes-sigs/kueue/issues/6883",
        fixed_in: &[[0, 14, 6], [0, 15, 1]],
    },
    Signature {
        matches: |case| case.cause == Cause::OwnerGone && case.detail.orphaned && subject_is(case, "batch", "Job"),
        title: "Deleting a Job with orphaning propagation leaves its Workload admitted",
        url: "https://github.com/kubernetes-sigs/kueue/issues/1789",
        // 0.16.9 and 0.17.4 have the fix behind a feature gate that is off.
        fixed_in: &[[0, 18, 0]],
    },
    Signature {
        matches: |case| {
            case.cause == Cause::OwnerGone && subject_is(case, "", "Pod") && case.owner.kind == "Deployment"
        },
        title: "The Workloads of a Deployment's deleted pods are admitted again",
        url: "https://github.com/kubernetes-sigs/kueue/issues/10407",
        fixed_in: &[[0, 18, 0]],
    },
    Signature {
        matches: |case| case.cause == Cause::OwnerFinished && subject_is(case, "spark.apache.org", "SparkApplication"),
        title: "The Apache Spark operator keeps the Workload of an application that has ended",
        url: "https://github.com/apache/spark-kubernetes-operator/pull/865",
        fixed_in: &[],
    },
    Signature {
        matches: |case| case.cause == Cause::Inherited && case.detail.elastic && case.detail.redis_cleanup,
        title: "KubeRay's Redis clean-up pod inherits the elastic-job gate",
        url: "https://github.com/kubernetes-sigs/kueue/issues/8443",
        fixed_in: &[],
    },
    Signature {
        matches: |case| case.cause == Cause::EvictionStuck && case.detail.elastic && subject_is(case, "batch", "Job"),
        title: "An elastic Job that shrinks below its reclaimed count can no longer release its quota",
        url: "https://github.com/kubernetes-sigs/kueue/issues/12670",
        fixed_in: &[[0, 18, 3]],
    },
    Signature {
        matches: |case| case.cause == Cause::WritesRefused && case.detail.note.contains("reclaimablePods"),
        title: "Kueue's webhook refuses Kueue's own update of reclaimablePods, which then blocks eviction",
        url: "https://github.com/kubernetes-sigs/kueue/issues/14811",
        fixed_in: &[],
    },
    Signature {
        matches: |case| case.cause == Cause::NotRemoved && case.detail.elastic && subject_is(case, "batch", "Job"),
        title: "Completed pods of an elastic Job use up its allowance of ungated pods",
        url: "https://github.com/kubernetes-sigs/kueue/issues/13121",
        fixed_in: &[[0, 18, 4]],
    },
    Signature {
        matches: |case| {
            case.cause == Cause::Finalizer && case.detail.elastic && case.detail.finalizers.ends_with("resource-in-use")
        },
        title: "A replaced Workload slice keeps Kueue's finalizer",
        url: "https://github.com/kubernetes-sigs/kueue/pull/11181",
        fixed_in: &[[0, 16, 9], [0, 17, 4]],
    },
];

fn is_fixed(version: Version, fixes: &[Version]) -> bool {
    fixes.last().is_some_and(|last| version >= *last)
        || fixes.iter().any(|fix| version[..2] == fix[..2] && version >= *fix)
}

/// The bug that a finding looks like, unless the cluster's Kueue has its fix.
pub fn known_issue(case: &Case) -> Option<KnownIssue> {
    let affects = |signature: &&Signature| case.kueue.is_none_or(|version| !is_fixed(version, signature.fixed_in));

    let signature = SIGNATURES.iter().filter(|signature| (signature.matches)(case)).find(affects)?;
    let fix = signature.fixed_in.iter().find(|fix| case.kueue.is_none_or(|version| **fix > version));
    let fixed_in = fix.map(|[major, minor, patch]| format!("v{major}.{minor}.{patch}"));
    Some(KnownIssue { title: signature.title.into(), url: signature.url.into(), fixed_in })
}
