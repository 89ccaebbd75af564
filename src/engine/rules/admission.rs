//! `stalled/admission`: a Workload waits although it fits what is free in its queue.

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Words};
use crate::{
    engine::{
        cluster::{
            Workload,
            quota::{Queue, exceeds, fits, value_of},
        },
        undo::tables,
    },
    model::{Amount, Cause, FindingKind, KUEUE_GROUP, Kind, ObjectRef, Sym, Wait},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Admission,
    needs: &[Need::Workloads, Need::Queues],
    kueues_work: true,
};

#[derive(Default)]
pub struct Admission;

tables!(Admission {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub workload: ObjectRef,
}

record!(Detail as AdmissionDetailForm { "workload" workload: ObjectRef });

fn waiting<'a>(job: &JobView<'a>) -> Option<Workload<'a>> {
    // A slice or a variant is admitted together with changes to the Workload that it replaces.
    let is_plain =
        |workload: &Workload<'_>| !workload.variant && matches!(workload.wait, Wait::Quota | Wait::Unexplained);
    job.find_workload(|workload| workload.waits() && is_plain(workload) && !workload.object.is_deleted())
        .filter(|_| job.holding().next().is_none())
}

/// Whether all of the queue's Workloads are in the ledger, by our own account and by Kueue's.
fn is_complete(job: &JobView<'_>, queue: &Queue) -> bool {
    let total = queue.spec.as_ref().and_then(|spec| spec.reserved.as_deref());
    // A total from before the ledger's last change says nothing: Kueue may be down.
    let is_outdated = queue.seen < queue.changed;
    job.cluster.coverage().knowledge(&Kind::workload(), "", queue.created).is_complete()
        && (is_outdated || total.is_none_or(|total| !exceeds(total, &queue.peak)))
}

/// Whether no other queue in the cohort can be using this queue's unused quota.
fn lends_nothing(job: &JobView<'_>, name: &Sym, queue: &Queue) -> bool {
    let (quota, coverage) = (job.cluster.quota(), job.cluster.coverage());
    let borrows_nothing = |peer: &Queue| {
        is_complete(job, peer) && peer.spec.as_ref().is_some_and(|spec| !exceeds(&peer.peak, &spec.nominal))
    };
    coverage.knowledge(&Kind::new(KUEUE_GROUP, "ClusterQueue"), "", queue.created).is_complete()
        && quota.peers(name).iter().all(|peer| quota.queue(peer).is_some_and(borrows_nothing))
}

impl Rule for Admission {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let (quota, workload) = (job.cluster.quota(), waiting(job)?);
        let local = quota.local_queue_of(workload).filter(|local| local.exists && !local.stopped)?;
        let queue = quota.queue(&local.cluster_queue)?;
        let spec = queue.spec.as_deref().filter(|spec| !spec.restricted)?;
        let is_wanted = !job.subject.is_deleted() && !job.subject.is_resting();
        let is_plain = workload.pod_sets.iter().all(|pod_set| !pod_set.constrained)
            && workload.pod_sets.iter().any(|pod_set| !pod_set.amounts.is_empty());
        if !is_wanted || !is_plain || quota.is_admission_blocked() {
            return None;
        }
        let unused = |nominal: &Amount| Amount {
            value: nominal.value.saturating_sub(value_of(&queue.peak, nominal)),
            ..nominal.clone()
        };
        let free: Vec<_> =
            spec.nominal.iter().filter(|nominal| quota.is_unconstrained(&nominal.flavor)).map(unused).collect();
        let is_free = || spec.cohort.is_empty() || lends_nothing(job, &local.cluster_queue, queue);
        if !fits(&workload.pod_sets, &free) || !is_complete(job, queue) || !is_free() {
            return None;
        }
        // In a list, quota that came free a moment ago looks the same as quota that has long been free.
        let sources = job.cluster.coverage().sources();
        let doubtful = sources.first.is_none_or(|first| first + job.limits.admission > job.cluster.now())
            || sources.audit_first.is_none() && sources.watch_last.is_none();
        let watching_since = sources.first.filter(|_| sources.watch_last.is_some());
        Some(Claim {
            initial_onset: queue.changed.max(watching_since.unwrap_or_default()),
            needs_records_since: queue.created,
            doubtful,
            ..Claim::new(INFO.kind, INFO.cause, job.limits.admission)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let workload = waiting(job)?.object;
        let state = Some(Evidence::state(workload, "fits its queue's unused quota"));
        Some(Description { state, ..Description::new(job, Detail { workload: workload.reference() }) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show(&self.workload);
        words.show_kueue_log();
        words.restart_kueue("Restart Kueue, which rebuilds its cache and looks at every waiting Workload again.");
        let (owner, has_waited) = (words.owner(), words.tense("has waited", "waited"));
        format!("{owner} {has_waited} {} although it fits the unused quota{}.", words.age(), words.queue())
    }
}
