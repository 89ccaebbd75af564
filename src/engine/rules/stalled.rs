//! `stalled`: something waits for a step that does not come.

use crate::{
    engine::{
        case::{Case, Detail},
        judge::{Claim, View},
        ledger::{self, Amounts, Queue, local_queue_key},
        node::{Has, Is, Marks, Node, WorkloadFacts},
        unit::{Class, Saw},
        wording::Words,
    },
    model::{Amount, Cause, FindingKind, KUEUE_GROUP, Kind, Role, Wait},
};

type Workload<'a> = (&'a Node, &'a WorkloadFacts);

fn find<'a>(view: &View<'a>, test: impl Fn(&Node, &WorkloadFacts) -> bool) -> Option<Workload<'a>> {
    view.workloads.iter().find(|(_, node, facts)| test(node, facts)).map(|(_, node, facts)| (*node, *facts))
}

fn kept<'a>(view: &View<'a>) -> Option<Workload<'a>> {
    find(view, |node, facts| node.deleted() && !facts.holds() && !facts.finalizers.is_empty())
}

fn checked<'a>(view: &View<'a>) -> Option<Workload<'a>> {
    let pending = |facts: &WorkloadFacts| facts.rare.as_ref().is_some_and(|rare| !rare.pending_check.is_empty());
    find(view, |_, facts| facts.holds() && facts.admitted.is_none() && facts.evicted().is_none() && pending(facts))
}

fn waiting<'a>(view: &View<'a>) -> Option<Workload<'a>> {
    // A slice or variant is admitted together with changes to the Workload that it replaces.
    let plain =
        |facts: &WorkloadFacts| !facts.marked(Marks::VARIANT) && matches!(facts.wait, Wait::Quota | Wait::Unexplained);
    find(view, |node, facts| facts.waits() && plain(facts) && !node.deleted())
        .filter(|_| view.holding().next().is_none())
}

pub fn finalizer(view: &View<'_>) -> Option<Claim> {
    let floor = kept(view)?.0.end.as_ref()?.requested;
    Some(Claim { floor, ..Claim::new(FindingKind::Stalled, Cause::Finalizer, view.limits.finalizer) })
}

pub fn admission_check(view: &View<'_>) -> Option<Claim> {
    let floor = checked(view)?.1.reserved?;
    Some(Claim { floor, ..Claim::new(FindingKind::Stalled, Cause::AdmissionCheck, view.limits.admission_check) })
}

pub fn suspended(view: &View<'_>) -> Option<Claim> {
    if view.count(Class::SUSPENDED_JOB) == 0 || view.has_unfinished_workload() || view.is_remote() {
        return None;
    }
    let (job, root) = (view.held_back(Role::Owner)?, view.root());
    let through_parent = view.unit.saw.contains(Saw::WORKLOAD) || root.is.contains(Is::QUEUED);
    // A parent that has ended has no more use for the Job. One whose state is unknown may have a Workload.
    let parent_known = root.is.contains(Is::KNOWN)
        && job.parent.is_none_or(|parent| {
            view.state
                .nodes
                .get(&parent)
                .is_some_and(|parent| parent.is.contains(Is::KNOWN) || parent.kind.is("batch", "CronJob"))
        });
    let ran_out = view.workloads.last().is_some_and(|(.., facts)| facts.marked(Marks::RAN_OUT)) && job.parent.is_some();
    let stalls = (job.is.contains(Is::QUEUED) || through_parent)
        && parent_known
        && !view.anchor.ended()
        && !root.ended()
        && !ran_out;
    // An operator that writes its own Workload deletes it when its user pauses the job.
    let pauses = |node: &Node| {
        node.resting() || node.has(Has::SUSPENDED) && view.state.settings.owners.get(&node.kind).is_none()
    };
    let stalls = stalls && (job.parent.is_none() || !pauses(view.anchor) && !pauses(root));
    let claim = Claim::new(FindingKind::Stalled, Cause::Suspended, view.limits.suspended);
    (stalls && view.knows_workloads()).then(|| Claim {
        horizon: view.born(),
        floor: job.created.unwrap_or_default(),
        ..claim
    })
}

/// Whether all of the queue's Workloads are in the ledger, by our own account and by Kueue's.
fn is_complete(view: &View<'_>, queue: &Queue) -> bool {
    let state = view.state;
    let sight = state.sights.get(&Kind::workload().key());
    let listed = sight.is_some_and(|sight| sight.listed.is_some());
    let logged = sight.is_some_and(|sight| sight.bodies && !sight.bare) && state.logged_since(queue.created);
    let total = queue.spec.as_ref().and_then(|spec| spec.reserved.as_deref());
    // A total from before the ledger's last change says nothing: Kueue may be down.
    let outdated = queue.seen < queue.changed;
    (listed || logged) && (outdated || total.is_none_or(|total| !ledger::exceeds(total, &queue.peak)))
}

pub fn admission(view: &View<'_>) -> Option<Claim> {
    let (state, (node, facts)) = (view.state, waiting(view)?);
    let local = state.local_queues.get(&local_queue_key(&node.namespace, &facts.local_queue))?;
    let queue = state.queues.get(&local.cluster_queue)?;
    let spec = queue.spec.as_deref().filter(|spec| !spec.restricted)?;
    let unconstrained = facts.pod_sets.iter().all(|pod_set| !pod_set.constrained);
    let has_owner = !view.anchor.deleted() && !view.anchor.resting();
    if !local.exists || local.stopped || !unconstrained || !has_owner || state.kueue.blocked_admissions > 0 {
        return None;
    }
    let unused = |quota: &Amount| Amount {
        value: quota.value.saturating_sub(ledger::value_of(&queue.peak, quota)),
        ..quota.clone()
    };
    let free: Vec<_> =
        spec.nominal.iter().filter(|quota| state.flavors.get(&quota.flavor) == Some(&false)).map(unused).collect();
    let requests_something = facts.pod_sets.iter().any(|pod_set| !pod_set.amounts.is_empty());
    if !requests_something || !ledger::fits(&facts.pod_sets, &free) || !is_complete(view, queue) {
        return None;
    }
    let lends = |name| {
        let peer = state.queues.get(name);
        peer.is_none_or(|peer| {
            !is_complete(view, peer) || peer.spec.as_ref().is_none_or(|spec| ledger::exceeds(&peer.peak, &spec.nominal))
        })
    };
    let sees_cohort =
        state.covers(&Kind::new(KUEUE_GROUP, "ClusterQueue"), "", None) || state.logged_since(queue.created);
    if !spec.cohort.is_empty() && (!sees_cohort || state.peers(&local.cluster_queue).iter().any(lends)) {
        return None;
    }
    // In a list, quota that came free a moment ago looks the same as quota that has long been free.
    let doubtful = state.pulse.first.is_none_or(|first| first + view.limits.admission > state.now)
        || state.pulse.audit_first.is_none() && state.pulse.watch_last.is_none();
    let claim = Claim::new(FindingKind::Stalled, Cause::Admission, view.limits.admission);
    let watching_since = state.pulse.first.filter(|_| state.pulse.watch_last.is_some());
    Some(Claim {
        start: queue.changed.max(watching_since.unwrap_or_default()),
        horizon: queue.created,
        doubtful,
        ..claim
    })
}

pub fn describe(view: &View<'_>, cause: Cause) -> (Amounts, Detail) {
    let workload = match cause {
        Cause::Finalizer => kept(view),
        Cause::AdmissionCheck => checked(view),
        Cause::Admission => waiting(view),
        _ => None,
    };
    let object = workload.map(|(node, _)| node).or_else(|| view.held_back(Role::Owner));
    let mut detail = Detail { object: object.map(Node::reference), ..Detail::default() };
    let mut held = Amounts::new();
    if let Some((_, facts)) = workload {
        detail.finalizers = facts.finalizers.clone();
        detail.elastic = facts.marked(Marks::ELASTIC);
        if cause == Cause::AdmissionCheck {
            detail.note = facts.rare.as_ref().map(|rare| rare.pending_check.clone()).unwrap_or_default();
            held = ledger::charge(facts.pod_sets.iter());
        }
    }
    (held, detail)
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    let (owner, age, detail) = (words.owner(), words.age(), &case.detail);
    let object = detail.object.clone().unwrap_or_default();
    let target = Words::target(&object);
    let (has_been, has_waited) = if case.resolved.is_some() { ("was", "waited") } else { ("has been", "has waited") };
    words.comment("Check its state and Events:");
    words.kubectl(&["describe", &target]);
    match case.cause {
        Cause::Finalizer => {
            words.comment("If the finalizer's controller is gone for good, remove it. This skips the clean-up that it stands for.");
            words.remove_finalizers(&target);
            format!(
                "The deleted Workload of {owner} {has_been} kept for {age} by the finalizer {}.",
                detail.finalizers.replace(' ', " and ")
            )
        }
        Cause::Suspended => {
            words.show_kueue_log();
            words.comment("Kueue suspends it again if it is resumed by hand. Delete it, which destroys only a Job that is not running;");
            words.comment("work that it was to do for its owner, such as a clean-up, then remains to be done.");
            words.kubectl(&["delete", &target]);
            let job = if object.name == case.owner.name { owner } else { format!("Job/{} of {owner}", object.name) };
            format!("{job} {has_been} suspended for {age}, with no Workload that could resume it.")
        }
        Cause::Admission => {
            words.show_kueue_log();
            words.comment("Make Kueue look again. A restart rebuilds its cache, and stops no running job.");
            words.restart_kueue();
            format!("{owner} {has_waited} {age} although it fits the unused quota{}.", words.queue())
        }
        _ => {
            words.cluster_kubectl(&["describe", &format!("admissionchecks.kueue.x-k8s.io/{}", detail.note)]);
            words.comment(
                "If the check cannot pass, free the quota. The job stays queued but inactive until this is undone.",
            );
            words.kubectl(&["patch", &target, "--type=merge", r#"--patch={"spec":{"active":false}}"#]);
            format!(
                "{owner} {has_waited} {age} for AdmissionCheck/{}, reserving {}{}.",
                detail.note,
                words.amount(),
                words.queue()
            )
        }
    }
}
