//! `churn/evicted-repeatedly`: an owner is admitted and evicted round after round.

use super::{
    Attempt, CauseInfo, Context, Culprit, Draft, Evidence, Explain, JobView, KnownBug, Need, Occurrences, Reporter,
    Rule, Subject, Thresholds, Words, add_rival, counted, eviction_words, rival_list,
};
use crate::{
    engine::{
        cluster::{
            Act, DeletionStep, EventNews, Finish, JobId, ObjectId, OwnerChange, Shape, Transition, WorkloadChange,
            quota::{Rival, add},
        },
        undo::{Table, tables},
    },
    model::{Cause, FindingKind, Kind, Outcome, Role, Sym, Time, Trait},
    stored::{choice, record},
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Churn,
    cause: Cause::EvictedRepeatedly,
    needs: &[Need::Evictions],
    kueues_work: false,
};
const KEPT_EVIDENCE: usize = 8;
const KEPT_ROUNDS: usize = 64;
const KEPT_RETRIES: usize = 256;

#[derive(Default)]
pub struct EvictedRepeatedly {
    /// By owner.
    evictions: Table<ObjectId, Evictions>,
    /// The owner of each pod that has an unfinished Workload of its own.
    pod_jobs: Table<JobId, ObjectId>,
}

tables!(EvictedRepeatedly { stored { "evictions" evictions, "eviction-pod-jobs" pod_jobs } });

/// The reasons for an eviction that count. The others are someone's deliberate act, such as stopping a queue.
#[derive(Clone, Copy, PartialEq)]
pub enum EvictionReason {
    Preempted,
    PodsReadyTimeout,
    NodeFailures,
    AdmissionCheck,
}

choice!(EvictionReason as EvictionReasonForm {
    "preempted" Preempted, "podsReadyTimeout" PodsReadyTimeout, "nodeFailures" NodeFailures, "admissionCheck" AdmissionCheck,
});

impl EvictionReason {
    pub fn parse(reason: &str) -> Option<Self> {
        match reason {
            "Preempted" => Some(Self::Preempted),
            "PodsReadyTimeout" => Some(Self::PodsReadyTimeout),
            "NodeFailures" => Some(Self::NodeFailures),
            "AdmissionCheck" => Some(Self::AdmissionCheck),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Detail {
    /// The reason for the latest round.
    pub reason: EvictionReason,
    /// The latest of them, one for each owner.
    pub preemptors: Vec<Rival>,
}

record!(Detail as EvictedRepeatedlyDetailForm { "reason" reason: EvictionReason, "preemptors" preemptors: Vec<Rival> });

/// An owner's recent evictions.
#[derive(Clone, Default)]
pub struct Evictions {
    /// How many of its pods have an unfinished Workload of their own.
    pub pod_jobs: u32,
    pub latest: Option<Round>,
    /// If it has a Workload for each group, the ones that were evicted last, and when.
    pub evicted_groups: Vec<(Sym, Time)>,
    /// The rounds that count and have not been reported yet.
    pub counted: Vec<Round>,
    /// The readiness timeouts since it was last ready.
    pub timeouts: u32,
    pub evidence: Vec<Evidence>,
    pub preemptors: Vec<Rival>,
}

record!(Evictions as EvictionsForm {
    "podJobs" pod_jobs: u32,
    "latest" latest: Option<Round>,
    "evictedGroups" evicted_groups: Vec<(Sym, Time)>,
    "counted" counted: Vec<Round>,
    "timeouts" timeouts: u32,
    "evidence" evidence: Vec<Evidence>,
    "preemptors" preemptors: Vec<Rival>,
});

/// The evictions of an owner's Workloads at about one time.
#[derive(Clone, Default)]
pub struct Round {
    pub time: Time,
    pub evicted: u32,
    /// How many evictions make it count.
    pub needed: u32,
    /// What its Workloads held together, from the latest of their admissions.
    pub attempt: Attempt,
    /// The attempts that both began and ended within it, up to a limit.
    pub retries: Vec<Attempt>,
}

record!(Round as EvictionRoundForm {
    "time" time: Time, "evicted" evicted: u32, "needed" needed: u32, "attempt" attempt: Attempt, "retries" retries: Vec<Attempt>,
});

impl Evictions {
    /// Notes the eviction of a group's Workload, and gives when it was evicted before.
    fn note_group(&mut self, workload: &Sym, time: Time) -> Option<Time> {
        let index = self.evicted_groups.iter().position(|(name, _)| name == workload);
        let before = index.map(|index| self.evicted_groups.remove(index).1);
        self.evicted_groups.drain(..self.evicted_groups.len().saturating_sub(KEPT_ROUNDS));
        self.evicted_groups.push((workload.clone(), time));
        before
    }

    /// Adds an eviction to the latest round, or starts a new one. Gives the round, and whether this is a retry in it.
    fn add(&mut self, time: Time, needed: u32, attempt: &Attempt, limits: &Thresholds) -> (Round, bool) {
        self.latest.take_if(|round| time.since(round.time) > limits.eviction_round);
        let round = self.latest.get_or_insert(Round { time, needed, ..Round::default() });
        let is_retry = round.evicted > 0 && attempt.from > round.time;
        if is_retry {
            round.retries.extend((round.retries.len() < KEPT_RETRIES).then(|| attempt.clone()));
        } else {
            let mut held = std::mem::take(&mut round.attempt.held);
            add(&mut held, &attempt.held, 1);
            round.attempt = Attempt { held, from: round.attempt.from.max(attempt.from), ..attempt.clone() };
            round.evicted += 1;
        }
        (round.clone(), is_retry)
    }

    fn count(&mut self, round: Round, reason: EvictionReason, evidence: Evidence, limits: &Thresholds) {
        self.timeouts += u32::from(reason == EvictionReason::PodsReadyTimeout);
        // The rounds of an unbroken run of timeouts stay, however old they are.
        let before_run = self.counted.len().saturating_sub(self.timeouts.saturating_sub(1) as usize);
        let is_stale = |old: &&Round| evidence.time.since(old.time) > limits.eviction_window;
        let stale = self.counted[..before_run].iter().filter(is_stale).count();
        let surplus = self.counted.len().saturating_sub(KEPT_ROUNDS.max(limits.eviction_rounds as usize));
        self.counted.drain(..stale.max(surplus));
        self.counted.push(round);
        self.evidence.drain(..self.evidence.len().saturating_sub(KEPT_EVIDENCE - 1));
        self.evidence.push(evidence);
    }
}

struct Eviction<'a> {
    /// The object that the evicted Workload is for.
    subject: ObjectId,
    workload: &'a Sym,
    reason: &'a Sym,
    attempt: Attempt,
    preemptor: Option<Rival>,
    words: String,
}

impl EvictedRepeatedly {
    fn count(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        eviction: Eviction<'_>,
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let Eviction { subject: subject_id, workload, attempt, preemptor, words, .. } = eviction;
        let (objects, reason, time) = (cx.cluster.objects(), EvictionReason::parse(eviction.reason)?, act.time);
        let owner_id = objects.owner_of(subject_id);
        let (subject, owner, culprit) = (objects.get(subject_id)?, objects.get(owner_id)?, Culprit::Owner(owner_id));
        let limits = cx.limits(subject_id, &attempt.queue);
        let is_per_pod = subject.pod().is_some() && owner_id != subject_id;
        let replicas = owner.owner().and_then(|facts| facts.replicas);

        let evictions = self.evictions.entry(&owner_id);
        // Where each pod or group has its own Workload, a round counts only if it takes at least half of them. A group
        // that is taken again and again is a loop of its own.
        let is_again =
            |before: Time| reason == EvictionReason::PodsReadyTimeout || time.since(before) <= limits.eviction_window;
        let workloads = match objects.has_trait(owner, Trait::NumbersGroups) {
            _ if is_per_pod => evictions.pod_jobs.max(replicas.unwrap_or(0)),
            true if !evictions.note_group(workload, time).is_some_and(is_again) => replicas.unwrap_or(1),
            _ => 1,
        };
        let needed = workloads.div_ceil(2).max(1);
        if evictions.latest.as_ref().is_some_and(|last| time.since(last.time) > limits.eviction_window) {
            evictions.preemptors.clear();
        }
        preemptor.into_iter().for_each(|rival| add_rival(&mut evictions.preemptors, rival));
        let (round, is_retry) = evictions.add(time, needed, &attempt, limits);
        if round.evicted + u32::from(is_retry) > round.needed {
            // The round has counted already, so this only adds to its evictions and its waste.
            match evictions.counted.last_mut().filter(|last| last.time == round.time) {
                Some(last) => *last = round,
                None => findings.discard(cx, &culprit, &INFO, &attempt, !is_retry),
            }
            return None;
        }
        if round.evicted < round.needed {
            return None;
        }
        let evidence = Evidence::new(act, &Kind::workload(), workload, words);
        evictions.count(round, reason, evidence, limits);
        let recent = evictions.counted.iter().filter(|round| time.since(round.time) <= limits.eviction_window).count();
        let is_never_ready = evictions.timeouts >= limits.readiness_timeouts;
        if !is_never_ready && recent < limits.eviction_rounds as usize && findings.open(&culprit, &INFO).is_none() {
            return None;
        }

        let rounds = std::mem::take(&mut evictions.counted);
        let draft = Draft {
            subject: Subject { is_deleted: false, ..Subject::of(subject) },
            queue: attempt.queue.clone(),
            workloads: vec![workload.clone()],
            evidence: std::mem::take(&mut evictions.evidence),
            ..Draft::new(
                culprit,
                &INFO,
                rounds.first()?.time,
                Detail { reason, preemptors: evictions.preemptors.clone() },
            )
        };
        let workloads = cx.cluster.coverage().knowledge(&Kind::workload(), &owner.namespace, owner.created);
        let occurrences = Occurrences {
            count: rounds.iter().map(|round| round.evicted + round.retries.len() as u32).sum(),
            // Half of an unknown number is a guess.
            confirmed: !is_per_pod || replicas.is_some() || workloads.is_complete(),
            prompt: !is_per_pod && !is_never_ready,
            quiet_at: (!is_never_ready).then(|| (time + limits.churn_quiet).max(cx.cluster.now())),
            discarded: rounds.into_iter().flat_map(|round| round.retries.into_iter().chain([round.attempt])).collect(),
            ..Occurrences::default()
        };
        findings.raise(cx, draft, occurrences);
        Some(())
    }

    /// Ends an owner's run of readiness timeouts, and with it a finding that rests on that run.
    fn end_timeouts(&mut self, cx: Context<'_>, owner: ObjectId, outcome: Outcome, findings: &mut dyn Reporter) {
        if self.evictions.get(&owner).is_none_or(|evictions| evictions.timeouts == 0) {
            return;
        }
        self.evictions.entry(&owner).timeouts = 0;
        let culprit = Culprit::Owner(owner);
        if findings.open(&culprit, &INFO).is_some_and(|open| !open.resolves_when_quiet) {
            findings.resolve(cx, &culprit, &INFO, outcome);
        }
    }

    fn observe_workload(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        (id, job, change): (ObjectId, JobId, &WorkloadChange),
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let cluster = cx.cluster;
        let outcome = match change {
            WorkloadChange::Evicted { reason, ended } if act.is_witnessed() => {
                let workload = cluster.objects().workload(id).filter(|workload| !workload.variant_parent)?;
                let attempt = ended
                    .as_ref()
                    .map(|held| Attempt::ending(cx, findings, job, (&held.queue, &held.pod_sets), held.since));
                let (subject, attempt) = (cluster.jobs().get(job)?.workload_owner, attempt.unwrap_or_default());
                let preemptor = cluster.rival_of(workload).filter(|_| *reason == "Preempted");
                let (words, workload) = (eviction_words(cluster, workload, reason), &workload.object.name);
                return self.count(
                    cx,
                    act,
                    Eviction { subject, workload, reason, attempt, preemptor, words },
                    findings,
                );
            }
            _ if self.evictions.is_empty() => return None,
            WorkloadChange::Deactivated if cluster.objects().workload(id)?.deactivated_by_kueue => {
                let (owner, outcome) = (cluster.owner_of_job(job)?, Outcome::Deactivated);
                findings.resolve(cx, &Culprit::Owner(owner), &INFO, outcome);
                outcome
            }
            WorkloadChange::PodsReady | WorkloadChange::Deactivated => Outcome::Recovered,
            WorkloadChange::Finished { .. } if cluster.objects().workload(id)?.finished == Some(Finish::OwnerEnded) => {
                Outcome::Recovered
            }
            WorkloadChange::Deletion(step) if *step != DeletionStep::Requested => {
                // A plain pod or pod group has no object of its own whose deletion would say that it is over.
                let owner = cluster.objects().get(cluster.owner_of_job(job)?)?;
                (owner.is_deleted() || owner.role() == Role::Pod).then_some(Outcome::Removed)?
            }
            _ => return None,
        };
        self.end_timeouts(cx, cluster.owner_of_job(job)?, outcome, findings);
        Some(())
    }
}

impl Rule for EvictedRepeatedly {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        match transition {
            Transition::Workload { id, job, change } => {
                _ = self.observe_workload(cx, act, (*id, *job, change), findings)
            }
            Transition::Reported { id, workload, report: EventNews::Evicted { reason } } => {
                let job = cx.cluster.job_of(*id).and_then(|job| cx.cluster.jobs().get(job));
                let subject = job.map_or(*id, |job| job.workload_owner);
                let (attempt, words) = (Attempt::default(), format!("evicted: {reason}"));
                self.count(cx, act, Eviction { subject, workload, reason, attempt, preemptor: None, words }, findings);
            }
            Transition::Owner { id, change: OwnerChange::Ended(_) } => {
                self.end_timeouts(cx, *id, Outcome::Recovered, findings)
            }
            Transition::Owner { id, change: OwnerChange::Deletion(_) }
                if cx.cluster.objects().get(*id).is_some_and(|owner| owner.is_deleted()) =>
            {
                self.end_timeouts(cx, *id, Outcome::Removed, findings);
            }
            Transition::Forgotten(id) => {
                self.end_timeouts(cx, *id, Outcome::Removed, findings);
                self.evictions.remove(id);
            }
            _ => {}
        }
    }

    /// Keeps count of each owner's pods that have a Workload of their own.
    fn follow(&mut self, job: &JobView<'_>) {
        if job.shape() != Shape::Pod {
            return;
        }
        let is_unfinished = job.cluster.workloads_of(job.id).any(|workload| workload.finished.is_none());
        let new =
            job.cluster.owner_of_job(job.id).filter(|owner| is_unfinished && *owner != job.tracked.workload_owner);
        if self.pod_jobs.get(&job.id).copied() == new {
            return;
        }
        if let Some(evictions) = self.pod_jobs.remove(&job.id).and_then(|old| self.evictions.get_mut(&old)) {
            evictions.pod_jobs = evictions.pod_jobs.saturating_sub(1);
        }
        if let Some(owner) = new {
            self.pod_jobs.insert(job.id, owner);
            self.evictions.entry(&owner).pod_jobs += 1;
        }
    }
}

const GROUP_NOT_REPLACED: KnownBug = KnownBug {
    title: "A pod group that waits for replacement pods is admitted again and again",
    url: "https://github.com/kubernetes-sigs/kueue/issues/12656",
    fixed_in: &[[0, 17, 7], [0, 18, 3], [0, 19, 0]],
};
const RETRIED_AT_ONCE: KnownBug = KnownBug {
    title: "An admission check has no way to delay the retry that it asks for",
    url: "https://github.com/kubernetes-sigs/kueue/issues/3258",
    fixed_in: &[[0, 15, 0]],
};
const REQUEUE_LIMIT: KnownBug = KnownBug {
    title: "A job that reached its limit of retries stays deactivated when nodes come back",
    url: "https://github.com/kubernetes-sigs/kueue/issues/15255",
    fixed_in: &[],
};

impl Detail {
    fn add_remedy(&self, words: &mut Words<'_>) {
        words.show_workloads();
        match self.reason {
            EvictionReason::Preempted if words.finding.outcome == Some(Outcome::Deactivated) => {}
            EvictionReason::Preempted if words.is_related_to(Cause::Starved) => {
                return words.advise(
                    "Its preemptor is never admitted. A higher priority does not help: follow the related finding.",
                );
            }
            EvictionReason::Preempted => {
                words.show_queue(words.finding.queue);
                let job = words.job();
                let preemptor = job.and_then(|job| job.cluster.preemptor(*job.workloads.last()?));
                return words.advise(match preemptor.map(|by| by.reason == "InClusterQueue") {
                    Some(true) => "Jobs of a higher priority in its own queue take its place. Give it their priority, or move it to a quieter queue.",
                    Some(false) => "It runs on borrowed quota, which another queue takes back. More nominal quota prevents that. A higher priority helps only where that queue takes back from lower priorities alone.",
                    None => "Within its queue, a higher priority protects it. Against other queues, only nominal quota is sure to.",
                });
            }
            EvictionReason::PodsReadyTimeout => {
                let hindrance = words.job().and_then(|job| job.cluster.hindrance(job.id));
                words.show_pods();
                words.mend(hindrance.as_ref());
                words.advise("If its pods only need longer to get ready, raise waitForPodsReady.timeout in the configuration of Kueue.");
            }
            EvictionReason::NodeFailures => {
                words.show_nodes();
                words.by_hand("Cordon the nodes that come and go.");
            }
            EvictionReason::AdmissionCheck => {
                words.check_cluster(
                    "See which controllers answer the checks:",
                    &["describe", "admissionchecks.kueue.x-k8s.io"],
                );
                words.advise(
                    "The Workload says which check asks for the retries, and why. Its controller can delay them with requeueAfterSeconds.",
                );
            }
        }
        words.withdraw_job();
    }
}

impl Explain for Detail {
    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let timed_out = self.reason == EvictionReason::PodsReadyTimeout;
        let lacks_pods = words.job().is_some_and(|job| job.pods.live() < job.tracked.group_size);
        KnownBug::matching([
            (timed_out && words.finding.subject.is_pod_group && lacks_pods, &GROUP_NOT_REPLACED),
            (timed_out && words.finding.outcome == Some(Outcome::Deactivated), &REQUEUE_LIMIT),
            (self.reason == EvictionReason::AdmissionCheck, &RETRIED_AT_ONCE),
        ])
    }

    fn explain(&self, words: &mut Words<'_>) -> String {
        self.add_remedy(words);
        let why = match self.reason {
            EvictionReason::PodsReadyTimeout => "its pods do not get ready in time",
            EvictionReason::Preempted => "it keeps being preempted",
            EvictionReason::NodeFailures => "its nodes keep failing",
            EvictionReason::AdmissionCheck => "an admission check keeps asking for a retry",
        };
        let by = match self.reason {
            EvictionReason::Preempted if !self.preemptors.is_empty() => format!(" by {}", rival_list(&self.preemptors)),
            _ => String::new(),
        };
        let end = match words.finding.outcome {
            Some(Outcome::Deactivated) => " Kueue gave up, and the job will not run until someone reactivates it.",
            _ => "",
        };
        format!(
            "{} was evicted {}{}: {why}{by}.{end}",
            words.owner(),
            counted(words.finding.count, "time"),
            words.queue()
        )
    }

    fn rivals(&self) -> Option<(&[Rival], Cause)> {
        Some((&self.preemptors, Cause::Starved))
    }

    fn preemptors(&self) -> &[Rival] {
        &self.preemptors
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        engine::tests::scene::{GPU, Scene, pod_set},
        model::*,
    };

    fn evict<'a>(scene: &'a mut Scene, reason: &str, times: u32, apart: u64) -> &'a mut Scene {
        (0..times).fold(scene, |scene, _| scene.evict("wl-x", reason).release("wl-x").wait(1).admit("wl-x").wait(apart))
    }

    #[test]
    fn every_eviction_is_counted_and_one_attempt_is_held() {
        let mut scene = Scene::with_queue(8);
        evict(scene.run("x", 2), "Preempted", 30, 2).expect(&["evicted-repeatedly"]);
        let finding = &scene.findings()[0];
        assert_eq!((finding.count, finding.held[GPU]), (30, 2.0));
    }

    #[test]
    fn a_few_groups_of_many_count_only_if_the_same_ones_are_taken_again() {
        for (step, gist) in [(1, &[][..]), (0, &["evicted-repeatedly"])] {
            let mut scene = Scene::new();
            scene.owner(("leaderworkerset.x-k8s.io", "LeaderWorkerSet"), "serve", "");
            scene.edit_owner("serve", |owner| owner.replicas = Some(30));
            let names: Vec<_> = (0..6).map(|group| format!("leaderworkerset-serve-{group}-1a2b3")).collect();
            names.iter().for_each(|name| _ = scene.workload(name, "serve", &[pod_set("main", 1)]).admit(name));
            for name in (0..6).map(|round| &names[round * step]) {
                scene.wait(20).evict(name, "Preempted").release(name).admit(name);
            }
            scene.expect(gist);
        }
    }

    #[test]
    fn an_admission_checks_retries_are_rounds_and_a_stopped_queue_is_none() {
        evict(Scene::with_queue(8).run("x", 2), "AdmissionCheck", 5, 30).expect(&["evicted-repeatedly"]);
        evict(Scene::with_queue(8).run("x", 2), "ClusterQueueStopped", 5, 30).expect(&[]);
    }

    #[test]
    fn a_loop_ends_as_a_failure_only_if_kueue_gave_up() {
        for (why, gist) in
            [("RequeuingLimitExceeded", "evicted-repeatedly deactivated"), ("", "evicted-repeatedly recovered")]
        {
            let mut scene = Scene::with_queue(8);
            let deactivate = |body: &mut WorkloadBody| {
                (body.inactive, body.facts.as_mut().unwrap().deactivation) = (true, why.into())
            };
            evict(scene.run("x", 2), "PodsReadyTimeout", 3, 30).edit_workload("wl-x", deactivate).expect(&[gist]);
        }
    }
}
