//! `churn/restarted-repeatedly`: under one admission, an owner's pods fail and are replaced round after round.

use super::{
    Attempt, CauseInfo, Context, Culprit, Draft, Evidence, Explain, JobView, Need, Occurrences, Reporter, Rule,
    Subject, Words, counted,
};
use crate::{
    engine::{
        cluster::{
            Act, DeletionStep, JobId, Object, ObjectId, PodChange, REACTION, Shape, Transition, Workload,
            WorkloadChange, quota::pods_charged,
        },
        undo::{Expiring, Table, tables},
    },
    model::{ActorClass, Cause, FindingKind, Phase, Reason, Sym, Time, Trait},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Churn,
    cause: Cause::RestartedRepeatedly,
    needs: &[Need::Workloads, Need::Pods, Need::WorkloadWrites],
    kueues_work: false,
};
const KEPT_EVIDENCE: usize = 8;

#[derive(Default)]
pub struct RestartedRepeatedly {
    /// By owner.
    restarts: Expiring<ObjectId, Restarts>,
    /// The owner of each live pod that has a Workload of its own, where the owner states no number of replicas.
    pod_owners: Table<JobId, ObjectId>,
    /// How many of those each owner has.
    pod_counts: Table<ObjectId, u32>,
}

tables!(RestartedRepeatedly {
    stored { "restarts" restarts, "restart-pod-owners" pod_owners, "restart-pod-counts" pod_counts }
});

/// How the latest pod was lost.
#[derive(Clone, Default, PartialEq)]
pub struct Detail {
    pub deleted_by_kueue: bool,
    /// Kueue's or the kubelet's one word for why. It may be empty.
    pub word: Sym,
}

record!(Detail as RestartedRepeatedlyDetailForm { "deletedByKueue" deleted_by_kueue: bool, "word" word: Sym });

#[derive(Clone, Default)]
pub struct Restarts {
    /// The pods lost in the present round, less those that succeeded.
    lost: i64,
    /// When a pod last failed or was deleted by Kueue, and how.
    latest: (Time, Detail),
    /// When the last round was complete. The pods that are older belong to that round.
    round_began: Time,
    /// The rounds that have not been reported yet.
    rounds: Vec<Attempt>,
    evidence: Vec<Evidence>,
}

record!(Restarts as RestartsForm {
    "lost" lost: i64,
    "latest" latest: (Time, Detail),
    "roundBegan" round_began: Time,
    "rounds" rounds: Vec<Attempt>,
    "evidence" evidence: Vec<Evidence>,
});

/// A change to a pod, with what is known around it.
struct PodEvent<'a> {
    cx: Context<'a>,
    act: Act<'a>,
    pod: &'a Object,
    job: JobId,
    owner: ObjectId,
    /// The newest of the job's Workloads.
    workload: Option<Workload<'a>>,
    /// The owner's entry in `pod_counts`.
    live_pods: u32,
}

impl PodEvent<'_> {
    /// How the pod was lost by itself or to Kueue. An eviction, or the end of its Workload, is another story.
    fn loss(&self, change: &PodChange) -> Option<Detail> {
        let (facts, workload) = (self.pod.pod()?, self.workload?);
        if workload.evicted.is_some() || workload.inactive || workload.admitted.is_none() {
            return None;
        }
        let by_kueue = match self.pod.deleter() {
            Some(deleter) => deleter.class == ActorClass::Kueue,
            None => facts.stopped_by_kueue().is_some(),
        };
        let was_pruned = workload.object.deleter().is_some_and(|deleter| deleter.class != ActorClass::Kueue);
        match change {
            PodChange::Phase if facts.phase == Phase::Failed && !self.pod.is_deleted() => {
                Some(Detail { deleted_by_kueue: false, word: facts.failure().unwrap_or_default() })
            }
            _ if self.is_cut_short(change) && by_kueue && !was_pruned => {
                Some(Detail { deleted_by_kueue: true, word: facts.stopped_by_kueue().unwrap_or_default() })
            }
            // Some operators replace a whole gang as soon as one container is restarted, so that no pod ever fails.
            _ if self.is_cut_short(change) && !was_pruned && self.follows_restart() => Some(Detail::default()),
            _ => None,
        }
    }

    fn follows_restart(&self) -> bool {
        let restarted = self.cx.cluster.jobs().get(self.job).and_then(|job| job.history.container_restarted);
        restarted.is_some_and(|at| Some(at) >= self.pod.created && self.act.time.since(at) <= REACTION)
    }

    fn is_cut_short(&self, change: &PodChange) -> bool {
        matches!(change, PodChange::Deletion(DeletionStep::Requested | DeletionStep::Deleted)) && !self.pod.has_ended()
    }

    /// How many lost pods make a round: half of the owner's.
    fn needed(&self) -> i64 {
        let cluster = self.cx.cluster;
        let charged: u32 = self.workload.map_or(1, |workload| workload.pod_sets.iter().map(pods_charged).sum());
        let (owner, shape) = (cluster.objects().get(self.owner), cluster.jobs().get(self.job).map(|job| job.shape));
        let replicas = owner.and_then(|owner| owner.owner()?.replicas);
        let has_groups = owner.is_some_and(|owner| cluster.objects().has_trait(owner, Trait::NumbersGroups));
        let pods = match shape {
            Some(Shape::Pod) => replicas.unwrap_or(self.live_pods),
            _ if has_groups => charged.saturating_mul(replicas.unwrap_or(1)),
            _ => charged,
        };
        pods.div_ceil(2).max(1).into()
    }
}

impl RestartedRepeatedly {
    fn count_loss(&mut self, event: &PodEvent<'_>, change: &PodChange) {
        let (time, loss) = (event.act.time, event.loss(change));
        let known = self.restarts.get(&event.owner);
        if known.is_some_and(|restarts| event.pod.created.is_some_and(|created| created < restarts.round_began)) {
            return;
        }
        if let Some(detail) = loss {
            let queue = event.workload.map(|workload| workload.cluster_queue.clone()).unwrap_or_default();
            let window = event.cx.limits(event.owner, &queue).restart_window;
            let restarts = self.restarts.renew(&event.owner, time + window);
            let what = if detail.deleted_by_kueue { "deleted by Kueue" } else { "failed" };
            restarts.evidence.drain(..restarts.evidence.len().saturating_sub(KEPT_EVIDENCE - 1));
            restarts.evidence.push(Evidence::new(event.act, &event.pod.kind, &event.pod.name, what));
            (restarts.lost, restarts.latest) = (restarts.lost + 1, (time, detail));
        } else if let Some(restarts) = self.restarts.get_mut(&event.owner) {
            let has_succeeded = event.pod.pod().is_some_and(|pod| pod.phase == Phase::Succeeded);
            if has_succeeded && matches!(change, PodChange::Phase) && !event.pod.is_deleted() {
                restarts.lost = (restarts.lost - 1).max(-event.needed());
            } else if event.is_cut_short(change) && restarts.lost > 0 && time.since(restarts.latest.0) <= REACTION {
                // An operator restarts a whole gang when one of its pods fails.
                restarts.lost += 1;
            }
        }
    }

    /// A new pod completes a round, if enough were lost.
    fn count_round(&mut self, event: &PodEvent<'_>, findings: &mut dyn Reporter) -> Option<()> {
        let PodEvent { cx, act, job, owner, workload, .. } = *event;
        self.restarts.get(&owner).filter(|restarts| restarts.lost > 0 && restarts.lost >= event.needed())?;
        let restarts = self.restarts.get_mut(&owner)?;
        let held = workload.filter(|workload| workload.holds());
        let attempt = held.and_then(|held| {
            let from = held.admitted?.max(restarts.round_began);
            Some(Attempt::ending(cx, findings, job, (&held.cluster_queue, &held.pod_sets), from))
        });
        let attempt = attempt.unwrap_or(Attempt { from: restarts.latest.0, to: act.time, ..Attempt::default() });
        let (queue, culprit) = (attempt.queue.clone(), Culprit::Owner(owner));
        let limits = cx.limits(owner, &queue);
        (restarts.lost, restarts.round_began) = (0, act.time);
        restarts.rounds.retain(|round| act.time.since(round.to) <= limits.restart_window);
        restarts.rounds.push(attempt);
        if restarts.rounds.len() < limits.restart_rounds as usize && findings.open(&culprit, &INFO).is_none() {
            return None;
        }
        let rounds = std::mem::take(&mut restarts.rounds);
        let draft = Draft {
            subject: Subject::of(cx.cluster.objects().get(owner)?),
            queue,
            workloads: workload.map(|workload| workload.object.name.clone()).into_iter().collect(),
            evidence: std::mem::take(&mut restarts.evidence),
            ..Draft::new(culprit, &INFO, rounds.first()?.from, restarts.latest.1.clone())
        };
        let (count, quiet_at) = (rounds.len() as u32, Some(cx.cluster.now() + limits.churn_quiet));
        findings.raise(
            cx,
            draft,
            Occurrences { count, confirmed: true, quiet_at, discarded: rounds, ..Occurrences::default() },
        );
        Some(())
    }
}

impl Rule for RestartedRepeatedly {
    type Detail = Detail;
    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        let cluster = cx.cluster;
        match *transition {
            Transition::Pod { id, job, ref change } if act.is_witnessed() => {
                let Some((pod, owner)) = cluster.objects().get(id).zip(cluster.owner_of_job(job)) else { return };
                let (workload, live_pods) =
                    (cluster.workloads_of(job).next_back(), self.pod_counts.get(&owner).copied());
                let event = PodEvent { cx, act, pod, job, owner, workload, live_pods: live_pods.unwrap_or(0) };
                match change {
                    PodChange::Created => _ = self.count_round(&event, findings),
                    PodChange::Phase | PodChange::Deletion(_) => self.count_loss(&event, change),
                    PodChange::Hindered | PodChange::Gates { .. } | PodChange::LastToEnd => {}
                }
            }
            Transition::Workload { job, change: WorkloadChange::Evicted { .. }, .. } => {
                cluster.owner_of_job(job).into_iter().for_each(|owner| self.restarts.remove(&owner));
            }
            _ => {}
        }
    }

    fn follow(&mut self, job: &JobView<'_>) {
        if job.shape() != Shape::Pod {
            return;
        }
        let is_counted = job.pods.live() > 0 && job.owner().owner().is_none_or(|owner| owner.replicas.is_none());
        let new = job.cluster.owner_of_job(job.id).filter(|owner| is_counted && *owner != job.tracked.workload_owner);
        if self.pod_owners.get(&job.id).copied() == new {
            return;
        }
        if let Some(old) = self.pod_owners.remove(&job.id) {
            let left = self.pod_counts.remove(&old).unwrap_or(0).saturating_sub(1);
            if left > 0 {
                self.pod_counts.insert(old, left);
            }
        }
        if let Some(owner) = new {
            self.pod_owners.insert(job.id, owner);
            *self.pod_counts.entry(&owner) += 1;
        }
    }

    fn expire(&mut self, now: Time) {
        self.restarts.expire(now);
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_workloads();
        words.show_pods();
        words.show_subject();
        if self.deleted_by_kueue {
            words.show_kueue_log();
            words.advise(
                "Kueue deletes the pods of a group beyond its total count, and pods that do not match their Workload.",
            );
            words
                .by_hand("Make the total count agree with the replicas, and look for a webhook that changes the pods.");
        } else {
            words.by_hand("Read the log of a pod that failed, and fix the cause. A limit on restarts would end such a job sooner.");
        }
        words.withdraw_job();
        let why = self.reason().map(|reason| reason.text).unwrap_or_default();
        let (owner, times) = (words.owner(), counted(words.finding.count, "time"));
        format!("The pods of {owner} were replaced {times}{} without an eviction: {why}.", words.queue())
    }

    fn reason(&self) -> Option<Reason> {
        let word = self.word.non_empty().map(|word| format!(" ({word})")).unwrap_or_default();
        Some(match self.deleted_by_kueue {
            true => Reason { r#type: "deleted-by-kueue".into(), text: format!("Kueue keeps deleting them{word}") },
            false => Reason { r#type: "pods-fail".into(), text: format!("they keep failing{word}") },
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    /// Runs rounds of a gang in which `end` ends each pod, given its index.
    fn rounds(scene: &mut Scene, count: u32, size: u32, end: impl Fn(&mut Scene, &str, u32)) {
        for round in 0..count {
            let names: Vec<_> = (0..size).map(|index| format!("pod-{round}-{index}")).collect();
            names.iter().for_each(|name| _ = scene.running_pod(name, "train"));
            scene.wait(30);
            names.iter().zip(0..).for_each(|(name, index)| end(scene, name, index));
        }
    }

    #[test]
    fn a_gang_that_is_restarted_for_one_failed_pod_counts_from_the_tenth_round() {
        for (count, gist) in [(10, &[][..]), (11, &["restarted-repeatedly"])] {
            let mut scene = Scene::admitted_job(8);
            rounds(&mut scene, count, 8, |scene, name, index| match index {
                0 => _ = scene.set_phase(name, Phase::Failed),
                _ => _ = scene.remove(name),
            });
            assert!(scene.expect(gist).findings().iter().all(|it| it.count == 10 && gpus(&it.held) == 8.0));
        }
    }

    #[test]
    fn a_gang_that_is_replaced_whenever_a_container_restarts_counts() {
        let mut scene = Scene::admitted_job(2);
        rounds(&mut scene, 11, 2, |scene, name, index| {
            if index == 0 {
                scene.set_containers(name, None, 1);
            }
            scene.remove(name);
        });
        scene.expect(&["restarted-repeatedly"]);
    }

    #[test]
    fn a_few_steps_of_a_workflow_that_fail_are_not_half_of_its_pods() {
        let mut scene = Scene::new();
        scene.owner(("argoproj.io", "Workflow"), "flow", "");
        for step in 0..42 {
            let (pod, workload) = (format!("pod-{step}"), format!("wl-{step}"));
            scene.pod(&pod, "flow", |pod| pod.managed = true).workload(&workload, &pod, &[pod_set("main", 1)]);
            scene.admit(&workload).set_phase(&pod, Phase::Running).wait(2);
            if step >= 30 {
                scene.set_phase(&pod, Phase::Failed).edit_workload(&workload, |wl| wl.finished = condition("Failed"));
            }
        }
        scene.expect(&[]);
    }

    #[test]
    fn failures_among_successes_and_pods_that_others_delete_are_healthy() {
        let mut scene = Scene::admitted_job(4);
        rounds(&mut scene, 40, 4, |scene, name, index| {
            scene.set_phase(name, if index == 0 { Phase::Failed } else { Phase::Succeeded });
        });
        scene.expect(&[]);
        let mut scene = Scene::admitted_job(2);
        rounds(&mut scene, 20, 2, |scene, name, _| _ = scene.remove(name));
        scene.expect(&[]);
    }

    #[test]
    fn pods_that_kueue_keeps_deleting_count_for_their_deployment() {
        let mut scene = Scene::new();
        scene.owner(("apps", "Deployment"), "serve", "").edit_owner("serve", |owner| owner.replicas = Some(1));
        for round in 0..11 {
            let (pod, workload) = (format!("pod-{round}"), format!("wl-{round}"));
            scene.pod(&pod, "serve", |pod| pod.managed = true).workload(&workload, &pod, &[pod_set("main", 1)]);
            scene.admit(&workload).by("kueue", "kueue/v0.19.2").remove(&pod).remove(&workload).wait(2);
        }
        let [finding] = scene.expect(&["restarted-repeatedly"]).findings().try_into().unwrap();
        assert_eq!((&*finding.owner.name, &*finding.reason.unwrap().r#type), ("serve", "deleted-by-kueue"));
    }
}
