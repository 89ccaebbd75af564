//! `stuck-gate`: a pod waits behind one of Kueue's scheduling gates, and nothing is going to lift it.

use crate::{
    engine::{
        case::{Case, Detail},
        judge::{Claim, View},
        ledger::{Amounts, pods_charged},
        node::{Has, Is, Marks, Node},
        unit::{Class, Saw, Shape, Tally},
        wording::{Words, counted},
    },
    model::{Cause, FindingKind, Gates, Kind, Outcome, PodSet, Role},
};

pub const KUEUE_GATES: Gates = Gates::ADMISSION.union(Gates::TOPOLOGY).union(Gates::ELASTIC);
const NAMES: [(Gates, &str); 3] = [
    (Gates::ADMISSION, "kueue.x-k8s.io/admission"),
    (Gates::TOPOLOGY, "kueue.x-k8s.io/topology"),
    (Gates::ELASTIC, "kueue.x-k8s.io/elastic-job"),
];

fn names(gates: Gates) -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().filter(move |(gate, _)| gates.contains(*gate)).map(|(_, name)| name)
}

pub fn gate_names(gates: Gates) -> String {
    let foreign = gates.contains(Gates::FOREIGN).then_some("a gate that is not Kueue's");
    names(gates).chain(foreign).collect::<Vec<_>>().join(" and ")
}

/// Whether the gate can only have come from a copy of someone else's template.
fn is_copied(view: &View<'_>, pod: &Node) -> bool {
    let Some(facts) = pod.pod().filter(|facts| !facts.managed) else { return false };
    let controller = pod.parent.and_then(|parent| view.state.nodes.get(&parent));
    let plain_job = |node: &Node| node.is_job() && node.is.contains(Is::KNOWN) && !node.has(Has::ELASTIC);
    let serves_its_parent = view.anchor.kind.name() == "JobSet" || view.anchor.kind.name() == "TrainJob";
    facts.gates.contains(Gates::ADMISSION)
        || facts.gates.contains(Gates::ELASTIC) && controller.is_some_and(plain_job) && !serves_its_parent
}

/// Whether an owner above the pod's controller is being deleted, which ends its Workload's part.
fn is_abandoned(view: &View<'_>, pod: &Node) -> bool {
    let Some(parent) = pod.parent.filter(|_| pod.pod().is_some_and(|facts| !facts.managed)) else { return false };
    let owning = view.state.owning(parent);
    view.state.lineage(parent).any(|(id, node)| {
        // A bodiless delete may have been a dry run, unless the owner went on to make this pod through a helper.
        let asked_before =
            node.end.as_ref().is_some_and(|end| Some(end.requested) < pod.created) && id != parent && !node.fresh();
        owning.is_none_or(|owning| owning == id) && (node.deleted() || asked_before)
    })
}

/// Whether the admitted Workloads have room for one of the gated pods.
fn has_room(view: &View<'_>) -> bool {
    let admitted =
        view.holding().filter(|(node, facts)| facts.admitted.is_some() && facts.evicted().is_none() && !node.deleted());
    let Some((_, facts)) = admitted.last() else { return false };
    let ungated = |tally: &Tally| tally.count(Class::LIVE) - tally.count(Class::GATED);
    let tallies = &view.unit.tallies;
    let total: u32 = facts.pod_sets.iter().map(pods_charged).sum();
    let named = |name: &str| facts.pod_sets.iter().find(|pod_set: &&PodSet| pod_set.name == name);
    tallies.iter().map(ungated).sum::<u32>() < total
        && tallies.iter().filter(|tally| tally.count(Class::GATED) > 0).any(|tally| match named(&tally.pod_set) {
            Some(pod_set) => ungated(tally) < pods_charged(pod_set),
            // Without a label, it may be a surplus pod of a PodSet whose new slice still waits.
            None => facts.pod_sets.len() == 1 || !facts.marked(Marks::ELASTIC),
        })
}

pub fn claim(view: &View<'_>) -> Option<Claim> {
    if view.count(Class::GATED) == 0 || view.is_remote() {
        return None;
    }
    let pod = view.held_back(Role::Pod)?;
    let floor = pod.created.unwrap_or_default();
    let stuck = |cause| Claim { floor, ..Claim::new(FindingKind::StuckGate, cause, view.limits.stuck_gate) };
    if is_abandoned(view, pod) {
        return Some(stuck(if is_copied(view, pod) { Cause::Inherited } else { Cause::NoWorkload }));
    }
    if view.has_unfinished_workload() {
        let cause = if is_copied(view, pod) { Cause::Inherited } else { Cause::NotRemoved };
        let admitted = view.holding().filter_map(|(_, facts)| facts.admitted).max()?;
        let floor = floor.max(admitted).max(view.unit.rare(|rare| rare.ungated));
        // Pods that were ungated before the log began would make room that is not there.
        let counted = view.unit.shape == Shape::Pod || view.state.covers(&Kind::pod(), &pod.namespace, view.born());
        let waits_for_slice = view.workloads.iter().any(|(.., facts)| facts.waits());
        let stays = has_room(view)
            && (counted || !waits_for_slice && view.unit.shape != Shape::Group && view.knows_workloads())
            || cause == Cause::Inherited && !waits_for_slice;
        return (stays && !view.opaque).then(|| Claim { floor, ..stuck(cause) });
    }
    let fills_up =
        view.count(Class::LIVE) < view.unit.rare(|rare| rare.group_size) && !view.unit.saw.contains(Saw::WORKLOAD);
    // The Workload of a pod whose controller was never seen may belong to an owner further up.
    let traced = view.unit.shape != Shape::Loose || view.root().is.contains(Is::KNOWN);
    let cause = if is_copied(view, pod) { Cause::Inherited } else { Cause::NoWorkload };
    (!fills_up && traced && view.knows_workloads()).then(|| Claim { horizon: view.born(), ..stuck(cause) })
}

pub fn describe(view: &View<'_>) -> (Amounts, Detail) {
    let pod = view.held_back(Role::Pod);
    let facts = pod.and_then(Node::pod).cloned().unwrap_or_default();
    let detail = Detail {
        object: pod.map(Node::reference),
        gates: facts.gates & KUEUE_GATES,
        number: view.count(Class::GATED),
        elastic: facts.gates.contains(Gates::ELASTIC),
        redis_cleanup: facts.redis_cleanup,
        ..Detail::default()
    };
    (Amounts::new(), detail)
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    let (owner, age, detail) = (words.owner(), words.age(), &case.detail);
    let pod = detail.object.clone().unwrap_or_default();
    let pods = if detail.number > 1 { counted(detail.number, "pod") } else { format!("Pod/{}", pod.name) };
    let why = match case.cause {
        Cause::Inherited => "the gate came with a copied template, and no Workload will lift it",
        Cause::NotRemoved => "the Workload is admitted, but Kueue does not lift the gate",
        _ => "there is no Workload to lift it",
    };
    let lost = match case.resolved {
        Some((_, Outcome::KilledWhileStuck)) if detail.redis_cleanup => {
            " It was killed there, so Redis was never cleaned up."
        }
        Some((_, Outcome::KilledWhileStuck)) => " It was killed there, so its work was never done.",
        _ => "",
    };

    words.comment("Check the pod's gates and Events:");
    words.kubectl(&["describe", &Words::target(&pod)]);
    match case.cause {
        Cause::Inherited if !lost.is_empty() && detail.redis_cleanup => {
            words.comment(
                "The pod is gone. Delete the cluster's keys from Redis by hand, under its external storage namespace.",
            );
        }
        Cause::Inherited => {
            words.comment("Lift the gate. The pod then runs outside any quota.");
            let gates: Vec<_> =
                names(detail.gates).map(|name| format!(r#"{{"$patch":"delete","name":"{name}"}}"#)).collect();
            let patch = format!(r#"--patch={{"spec":{{"schedulingGates":[{}]}}}}"#, gates.join(","));
            words.kubectl(&["patch", &Words::target(&pod), &patch]);
        }
        Cause::NotRemoved => {
            words.show_workloads();
            words.show_kueue_log();
            words.comment("Have its controller make a new pod. This destroys the gated one, which has never run.");
            words.kubectl(&["delete", &Words::target(&pod)]);
        }
        _ => {
            words.show_kueue_log();
            words.comment(
                "If Kueue will make no Workload for it, delete the pod, which has never run, and submit it again.",
            );
            words.kubectl(&["delete", &Words::target(&pod)]);
        }
    }
    let waited = if case.resolved.is_some() {
        "waited"
    } else if detail.number > 1 {
        "have waited"
    } else {
        "has waited"
    };
    format!("{pods} of {owner} {waited} {age} behind {}: {why}.{lost}", gate_names(detail.gates))
}
