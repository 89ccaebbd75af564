//! `stuck-gate`: a pod waits behind one of Kueue's scheduling gates, and nothing is going to lift it.

use super::{
    CauseInfo, Claim, Description, Edit, Evidence, Explain, JobView, KnownBug, Need, Rule, Words, counted, gate_list,
};
use crate::{
    engine::{
        cluster::{KUEUE_GATES, Object, PodSetPods, Shape, quota::pods_charged},
        undo::tables,
    },
    model::{Cause, FindingKind, Gates, Kind, ObjectRef, Outcome, PodSet, Trait},
    stored::{choice, record},
};

const KIND: FindingKind = FindingKind::StuckGate;

#[derive(Default)]
pub struct StuckGate;

tables!(StuckGate {});

/// Why nothing lifts the gate.
#[derive(Clone, Copy, PartialEq)]
pub enum Why {
    Inherited,
    NotRemoved,
    NoWorkload,
}

choice!(Why as StuckGateWhyForm { "inherited" Inherited, "notRemoved" NotRemoved, "noWorkload" NoWorkload });

impl Why {
    fn cause(self) -> Cause {
        match self {
            Self::Inherited => Cause::Inherited,
            Self::NotRemoved => Cause::NotRemoved,
            Self::NoWorkload => Cause::NoWorkload,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub why: Why,
    /// The oldest of the gated pods.
    pub pod: ObjectRef,
    pub gates: Gates,
    pub pods: u32,
    pub redis_cleanup: bool,
}

record!(Detail as StuckGateDetailForm {
    "why" why: Why, "pod" pod: ObjectRef, "gates" gates: Gates, "pods" pods: u32, "redisCleanup" redis_cleanup: bool,
});

fn oldest_gated<'a>(job: &JobView<'a>) -> Option<&'a Object> {
    job.cluster.objects().get(job.cluster.jobs().gated_pods(job.id).next()?.1)
}

/// Whether the gate can only have come from a copy of someone else's template.
fn is_copied(job: &JobView<'_>, pod: &Object) -> bool {
    let Some(facts) = pod.pod().filter(|facts| !facts.managed) else { return false };
    let is_plain_job = |controller: &Object| {
        job.has_trait(controller, Trait::BatchJob)
            && controller.was_read()
            && !controller.is_owner_that(|owner| owner.body.elastic)
    };
    let runs_for_its_parent = job.has_trait(job.subject, Trait::RunsChildJobs);
    facts.gates.contains(Gates::ADMISSION)
        || facts.gates.contains(Gates::ELASTIC)
            && job.controller_of(pod).is_some_and(is_plain_job)
            && !runs_for_its_parent
}

/// Whether the owner whose Workload would have to lift the gate is being deleted.
fn is_abandoned(job: &JobView<'_>, pod: &Object) -> bool {
    let Some(controller) = pod.controller.filter(|_| pod.pod().is_some_and(|facts| !facts.managed)) else {
        return false;
    };
    let objects = job.cluster.objects();
    let responsible = objects.nearest_with_workload(controller);
    objects.lineage(controller).filter(|(id, _)| responsible.is_none_or(|only| only == *id)).any(|(id, object)| {
        // A bodiless delete may have been a dry run, unless the owner went on to make this pod through a helper.
        let asked_before_pod = object.deletion.as_ref().is_some_and(|deletion| Some(deletion.requested) < pod.created);
        object.is_deleted() || asked_before_pod && id != controller && !object.is_current()
    })
}

/// Whether the admitted Workload has room for one of the gated pods.
fn has_room(job: &JobView<'_>) -> bool {
    let admitted =
        job.holding().filter(|held| held.admitted.is_some() && held.evicted.is_none() && !held.object.is_deleted());
    let Some(workload) = admitted.last() else { return false };
    let ungated = |pods: &PodSetPods| pods.counts.live() - pods.counts.gated;
    let has_room_for = |pods: &PodSetPods| match workload.pod_sets.iter().find(|pod_set| pod_set.name == pods.name) {
        Some(pod_set) => ungated(pods) < pods_charged(pod_set),
        // Without a label, it may be a surplus pod of a PodSet whose new slice still waits.
        None => workload.pod_sets.len() == 1 || !workload.elastic,
    };
    let pod_sets = &job.tracked.pod_sets;
    pod_sets.iter().map(ungated).sum::<u32>() < workload.pod_sets.iter().map(pods_charged).sum()
        && pod_sets.iter().filter(|pods| pods.counts.gated > 0).any(has_room_for)
}

fn judge<'a>(job: &JobView<'a>) -> Option<(&'a Object, Why, Claim)> {
    if job.pods.gated == 0 || job.is_remote() {
        return None;
    }
    let pod = oldest_gated(job)?;
    let (is_abandoned, has_workload) = (is_abandoned(job, pod), job.has_unfinished_workload());
    let why = match () {
        () if is_copied(job, pod) => Why::Inherited,
        () if has_workload && !is_abandoned => Why::NotRemoved,
        () => Why::NoWorkload,
    };
    let mut claim = Claim::new(KIND, why.cause(), job.limits.stuck_gate);
    claim.onset_not_before = pod.created.unwrap_or_default();
    let is_stuck = if is_abandoned {
        true
    } else if has_workload {
        let admitted = job.holding().filter_map(|held| held.admitted).max()?;
        claim.onset_not_before = claim.onset_not_before.max(admitted).max(job.history().last_ungate);
        let waits_for_slice = job.workloads.iter().any(|workload| workload.waits());
        // Pods that were ungated before the log began would make room that is not there.
        let all_pods_counted = job.shape() == Shape::Pod || job.knowledge(&Kind::pod(), job.born()).is_complete();
        let nothing_else_to_wait_for = || !waits_for_slice && job.shape() != Shape::Group && job.knows_workloads();
        let is_due = has_room(job) && (all_pods_counted || nothing_else_to_wait_for());
        !job.has_opaque_workload && (is_due || why == Why::Inherited && !waits_for_slice)
    } else {
        claim.needs_records_since = job.born();
        let is_filling_up = job.pods.live() < job.tracked.group_size && !job.history().had_workload;
        // The Workload of a pod whose controller was never seen may belong to an owner further up.
        let is_traced = job.shape() != Shape::Unattached || job.owner().was_read();
        !is_filling_up && is_traced && job.knows_workloads()
    };
    is_stuck.then_some((pod, why, claim))
}

impl Rule for StuckGate {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[
        CauseInfo { kind: KIND, cause: Cause::Inherited, needs: &[Need::Pods], kueues_work: false },
        CauseInfo { kind: KIND, cause: Cause::NotRemoved, needs: &[Need::Workloads, Need::Pods], kueues_work: true },
        CauseInfo { kind: KIND, cause: Cause::NoWorkload, needs: &[Need::Workloads, Need::Pods], kueues_work: true },
    ];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        judge(job).map(|(.., claim)| claim)
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let (pod, why, _) = judge(job)?;
        let facts = pod.pod()?;
        let (gates, redis_cleanup) = (facts.gates & KUEUE_GATES, facts.redis_cleanup);
        let detail = Detail { why, pod: pod.reference(), gates, pods: job.pods.gated, redis_cleanup };
        let state = Some(Evidence::state(pod, format!("waiting behind {}", gate_list(facts.gates))));
        Some(Description { state, ..Description::new(job, detail) })
    }

    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        match () {
            () if job.history().pod_died_gated => Outcome::KilledWhileStuck,
            () if job.pods.in_use() > 0 => Outcome::Recovered,
            () => job.plain_outcome(),
        }
    }
}

const REDIS_CLEANUP: KnownBug = KnownBug {
    title: "KubeRay's Redis clean-up pod inherits the elastic-job gate",
    url: "https://github.com/kubernetes-sigs/kueue/issues/8443",
    fixed_in: &[],
};
const COMPLETED_PODS: KnownBug = KnownBug {
    title: "Completed pods of an elastic Job use up its allowance of ungated pods",
    url: "https://github.com/kubernetes-sigs/kueue/issues/13121",
    fixed_in: &[[0, 17, 8], [0, 18, 4], [0, 19, 0]],
};
const FIRST_SLICE_GONE: KnownBug = KnownBug {
    title: "The new pods of an elastic job stay gated once its first Workload slice is gone",
    url: "https://github.com/kubernetes-sigs/kueue/issues/14129",
    fixed_in: &[[0, 18, 5], [0, 19, 1]],
};

impl Detail {
    fn add_remedy(&self, words: &mut Words<'_>, was_killed: bool) {
        if was_killed {
            words.show_pods();
            return words.by_hand(match self.redis_cleanup {
                true => "The pod is gone. Delete the keys of the Ray cluster from Redis, under its external storage namespace.",
                false => "The pod is gone, and its work was not done. Submit it again if it is still wanted.",
            });
        }
        words.show(&self.pod);
        let lift = [Edit::LiftGates(&self.pod, self.gates)];
        let job = words.job();
        let pod = job.as_ref().and_then(|job| job.cluster.objects().get(job.cluster.objects().find_object(&self.pod)?));
        if self.why == Why::Inherited || self.redis_cleanup && self.gates == Gates::ELASTIC {
            return words.act("Lift the gate. The pod then runs outside any quota.", None, &lift);
        }
        words.show_workloads();
        words.show_kueue_log();
        if words.is_related_to(Cause::WritesRefused) {
            return words.by_hand("The writes of Kueue are refused. Change the rule that the related finding names, and Kueue lifts the gate at its next try.");
        }
        // Kueue lifts its other gates together with the node selectors of the flavor or the topology.
        let has_quota = job.as_ref().zip(pod).is_some_and(|(job, pod)| has_room_for_pod(job, pod));
        if self.why == Why::NoWorkload {
            words
                .check_cluster("See which priority classes exist:", &["get", "workloadpriorityclasses.kueue.x-k8s.io"]);
            words.by_hand("Create its priority class if that is missing. The pods of a group must also agree on their queue and their total count.");
        }
        if job.as_ref().is_some_and(|job| job.owner().is_deleted()) {
            words.advise("Its owner is being deleted, so Kueue will never admit it. The pod goes when its owner does.");
        } else if self.why == Why::NotRemoved && self.gates == Gates::ELASTIC && has_quota {
            words.act(
                "Lift the gate. The Workload holds quota for this pod. Later pods may need the same.",
                None,
                &lift,
            );
        } else {
            words.restart_kueue("If the log shows no cause, restart Kueue, which then looks at every gated pod again.");
        }
        words.advise("Do not delete the pod. A Job counts that as a failure, and nothing replaces a plain pod.");
    }
}

/// Whether the admitted Workload is charged for more pods of this pod's PodSet than are past their gates.
fn has_room_for_pod(job: &JobView<'_>, pod: &Object) -> bool {
    let Some(pods) = pod.pod().and_then(|facts| job.tracked.pod_set(&facts.pod_set)) else { return false };
    let is_free = |pod_set: &PodSet| pods.counts.live() - pods.counts.gated < pods_charged(pod_set);
    job.holding().filter(|held| held.evicted.is_none()).last().is_some_and(|held| {
        held.pod_sets.iter().any(|pod_set| (pod_set.name == pods.name || held.pod_sets.len() == 1) && is_free(pod_set))
    })
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        let was_killed = words.finding.outcome == Some(Outcome::KilledWhileStuck);
        self.add_remedy(words, was_killed);
        let (pods, waited) = match self.pods {
            0 | 1 => (format!("Pod/{}", self.pod.name), words.tense("has waited", "waited")),
            pods => (counted(pods, "pod"), words.tense("have waited", "waited")),
        };
        let why = match self.why {
            Why::Inherited => "the gate came with a copied template, and no Workload will lift it",
            Why::NotRemoved => "the Workload is admitted, but Kueue does not lift the gate",
            Why::NoWorkload => "there is no Workload to lift it",
        };
        let lost = match (was_killed, self.redis_cleanup) {
            (true, true) => " It was killed there, so Redis was never cleaned up.",
            (true, false) => " It was killed there, so its work was never done.",
            (false, _) => "",
        };
        format!("{pods} of {} {waited} {} behind {}: {why}.{lost}", words.owner(), words.age(), gate_list(self.gates))
    }

    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let finding = words.finding;
        let (elastic, of_a_job) = (self.gates.contains(Gates::ELASTIC), finding.subject.object.kind.is("batch", "Job"));
        KnownBug::matching([
            (self.why == Why::Inherited && elastic && self.redis_cleanup, &REDIS_CLEANUP),
            (self.why == Why::NotRemoved && elastic && of_a_job, &COMPLETED_PODS),
            (
                self.why == Why::NotRemoved && elastic && finding.subject.object.kind.group() == "ray.io",
                &FIRST_SLICE_GONE,
            ),
        ])
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn a_gate_is_stuck_only_if_it_is_kueues_and_the_workload_has_room() {
        let cases = [(Gates::TOPOLOGY, 2, &["not-removed"][..]), (Gates::TOPOLOGY, 1, &[]), (Gates::FOREIGN, 2, &[])];
        for (gates, charged, gist) in cases {
            let mut scene = Scene::admitted_job(charged);
            scene.running_pod("first", "train").pod("second", "train", |pod| pod.gates = gates);
            scene.wait(110).expect(&[]).wait(20).expect(gist);
        }
    }

    #[test]
    fn a_pod_that_its_controller_gives_up_behind_a_copied_gate_was_killed_while_stuck() {
        let mut scene = Scene::new();
        scene.job("clean-up").pod("pod", "clean-up", |pod| pod.gates = Gates::ELASTIC).wait(130).expect(&["inherited"]);
        scene.remove("pod").expect(&["inherited killed-while-stuck"]);
    }
}
