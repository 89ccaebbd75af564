//! `stalled/starved`: a Workload preempts others round after round, and is never admitted.

use serde_json::json;

use super::{
    CauseInfo, Context, Culprit, Draft, Edit, Evidence, Explain, KnownBug, Need, Occurrences, Reporter, Rule, Words,
    add_rival, counted, rival_list,
};
use crate::{
    engine::{
        cluster::{Act, JobId, NameId, ObjectId, Transition, WorkloadChange, quota::Rival},
        undo::{Table, tables},
    },
    model::{Cause, FindingKind, Kind, ObjectRef, Outcome, Time},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Stalled,
    cause: Cause::Starved,
    needs: &[Need::Workloads, Need::WorkloadWrites],
    kueues_work: false,
};
const KEPT_ROUNDS: usize = 64;

#[derive(Default)]
pub struct Starved {
    /// By the preemptor's Workload, since it last had quota.
    preemptions: Table<ObjectId, Preemptions>,
}

tables!(Starved { stored { "preemptions" preemptions } });

#[derive(Clone, Default)]
pub struct Preemptions {
    /// The first preemption of each round that has not been reported yet.
    pub rounds: Vec<Evidence>,
    /// When the latest round began.
    pub latest: Option<Time>,
    pub victims: Vec<Rival>,
    pub is_reported: bool,
}

record!(Preemptions as PreemptionsForm {
    "rounds" rounds: Vec<Evidence>, "latest" latest: Option<Time>, "victims" victims: Vec<Rival>, "isReported" is_reported: bool,
});

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// The latest of them, one for each owner.
    pub victims: Vec<Rival>,
}

record!(Detail as StarvedDetailForm { "victims" victims: Vec<Rival> });

impl Starved {
    fn count(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        (id, victim): (ObjectId, ObjectId),
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let (cluster, objects) = (cx.cluster, cx.cluster.objects());
        // A victim's record can come after that of the admission for which it made room.
        let preemptor =
            objects.workload(id).filter(|workload| workload.awaits_quota() && !workload.object.is_deleted())?;
        let victim = cluster.as_rival(objects.workload(victim)?)?;
        let limits = cx.limits(id, &cluster.quota().queue_of(preemptor));
        let culprit = Culprit::Owner(cluster.as_rival(preemptor)?.owner_id);

        let state = self.preemptions.entry(&id);
        let what = format!("preempted {}", victim.label());
        add_rival(&mut state.victims, victim);
        if state.latest.is_some_and(|began| act.time.since(began) <= limits.eviction_round) {
            return None;
        }
        state.latest = Some(act.time);
        state.rounds.retain(|round| act.time.since(round.time) <= limits.starved_window);
        state.rounds.drain(..state.rounds.len().saturating_sub(KEPT_ROUNDS.max(limits.starved_rounds as usize)));
        state.rounds.push(Evidence::new(act, &preemptor.object.kind, &preemptor.object.name, what));
        let goes_on = state.is_reported && findings.open(&culprit, &INFO).is_some();
        if state.rounds.len() < limits.starved_rounds as usize && !goes_on {
            return None;
        }

        state.is_reported = true;
        let (evidence, detail) = (std::mem::take(&mut state.rounds), Detail { victims: state.victims.clone() });
        let (count, draft) = (evidence.len() as u32, Draft::about(cx, id, &INFO, evidence.first()?.time, detail)?);
        // Rounds come no faster than victims are admitted again, so a quiet spell proves little.
        let quiet_at = Some((act.time + limits.starved_window).max(cluster.now()));
        findings.raise(
            cx,
            Draft { evidence, ..draft },
            Occurrences { count, confirmed: true, quiet_at, ..Occurrences::default() },
        );
        Some(())
    }

    fn end(&mut self, cx: Context<'_>, (id, job): (ObjectId, JobId), outcome: Outcome, findings: &mut dyn Reporter) {
        let is_reported = self.preemptions.remove(&id).is_some_and(|state| state.is_reported);
        if let Some(owner) = is_reported.then(|| cx.cluster.owner_of_job(job)).flatten() {
            findings.resolve(cx, &Culprit::Owner(owner), &INFO, outcome);
        }
    }
}

impl Rule for Starved {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        match *transition {
            Transition::Preemption { preemptor, victim } if act.is_witnessed() => {
                self.count(cx, act, (preemptor, victim), findings);
            }
            Transition::Workload { id, job, ref change } => match change {
                WorkloadChange::QuotaReserved | WorkloadChange::Admitted { .. } => {
                    self.end(cx, (id, job), Outcome::Recovered, findings);
                }
                WorkloadChange::Deactivated | WorkloadChange::Finished { .. } | WorkloadChange::Deletion(_) => {
                    self.end(cx, (id, job), Outcome::Removed, findings);
                }
                _ => {}
            },
            Transition::Forgotten(id) => drop(self.preemptions.remove(&id)),
            _ => {}
        }
    }
}

const VICTIMS_ALTERNATE: KnownBug = KnownBug {
    title: "Victims that stop at different times are admitted again ahead of their preemptor",
    url: "https://github.com/kubernetes-sigs/kueue/issues/13662",
    // 0.18.6 and 0.19.2 have the fix behind the feature gate PrioritizePreemptorWorkloads, which is off.
    fixed_in: &[],
};

impl Detail {
    /// The victims' LocalQueues that are still open. `None` unless all are known, and the preemptor waits in none of them.
    fn victims_queues<'a>(&self, words: &Words<'a>) -> Option<Vec<&'a ObjectRef>> {
        let (objects, quota) = (words.cluster().objects(), words.cluster().quota());
        let own = words.job()?.find_workload(|workload| workload.waits())?;
        let mut queues = vec![];
        for Rival { namespace, workload, .. } in &self.victims {
            let victim = objects.workload(objects.find(NameId::new(&Kind::workload(), namespace, workload), None)?)?;
            if (namespace, &victim.local_queue) == (&own.object.namespace, &own.local_queue) {
                return None;
            }
            let queue = quota.local_queue_object(victim)?;
            if !quota.local_queue_of(victim)?.stopped && !queues.contains(&queue) {
                queues.push(queue);
            }
        }
        Some(queues)
    }

    fn add_remedy(&self, words: &mut Words<'_>) {
        words.show_workloads();
        words.advise("Its victims get the quota back before it does, so raising their priority does not help.");
        words.advise("Never stop a ClusterQueue for this, since Kueue preempts nothing there. A LocalQueue on hold stays so until its stopPolicy is None again.");
        match self.victims_queues(words) {
            Some(queues) if queues.is_empty() => {}
            Some(queues) => {
                let set = |policy: &str| -> Vec<_> {
                    queues.iter().map(|queue| Edit::Set(queue, "spec.stopPolicy", json!(policy))).collect()
                };
                let purpose = "To let it in, put the LocalQueues of its victims on hold. They then admit no job, and those that run go on until they are preempted.";
                let destroys = "the reservations of those Workloads there that still wait for an admission check";
                words.act(purpose, Some(destroys), &set("Hold"));
                words.act("Open them again as soon as it is admitted.", None, &set("None"));
            }
            None => words.by_hand(
                "To let it in, deactivate the Workloads of its victims until it is admitted. That stops their pods.",
            ),
        }
        words.withdraw_job();
    }
}

impl Explain for Detail {
    fn known_bugs(&self, _: &Words<'_>) -> Vec<&'static KnownBug> {
        KnownBug::matching([(self.victims.len() > 1, &VICTIMS_ALTERNATE)])
    }

    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        format!(
            "{} {} {} in {}, and {} admitted{}.",
            words.owner(),
            words.tense("has preempted", "preempted"),
            rival_list(&self.victims),
            counted(words.finding.count, "round"),
            words.tense("is still not", "was not"),
            words.queue(),
        )
    }

    fn rivals(&self) -> Option<(&[Rival], Cause)> {
        Some((&self.victims, Cause::EvictedRepeatedly))
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::tests::scene::Scene;

    fn contest() -> Scene {
        let mut scene = Scene::with_queue(8);
        scene.run("low", 4).submit("high", "main", 8);
        scene
    }

    /// The victim is preempted, and then let back in.
    fn rounds(scene: &mut Scene, count: u32, apart: u64) -> &mut Scene {
        (0..count).fold(scene, |scene, _| scene.preempt("low", "high").release("wl-low").admit("wl-low").wait(apart))
    }

    #[test]
    fn three_rounds_without_admission_are_starvation_and_point_to_the_victim() {
        let mut scene = contest();
        rounds(&mut scene, 2, 30).expect(&[]);
        rounds(&mut scene, 3, 30).expect(&["starved", "evicted-repeatedly"]);
        let [starved, victim] = &scene.findings()[..] else { panic!() };
        assert_eq!(
            starved.summary,
            "Job team/high has preempted Job team/low in 5 rounds, and is still not admitted in queue gpu."
        );
        assert_eq!((&starved.related, &victim.related), (&vec![victim.id.clone()], &vec![starved.id.clone()]));
        assert_eq!(victim.preemptors, ["Job team/high"]);
        scene.admit("wl-high").expect(&["starved recovered", "evicted-repeatedly"]);
    }

    #[test]
    fn rounds_count_only_within_the_hour_and_since_the_last_admission() {
        rounds(&mut contest(), 3, 2).expect(&[]);
        rounds(&mut contest(), 3, 1900).expect(&[]);
        let mut scene = contest();
        rounds(&mut scene, 2, 30).admit("wl-high").release("wl-high");
        rounds(&mut scene, 2, 30).expect(&[]);
    }
}
