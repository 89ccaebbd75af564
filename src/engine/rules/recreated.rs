//! `churn/recreated`: an unfinished Workload is deleted, another follows, and nothing explains it.

use std::time::Duration;

use super::{
    Attempt, CauseInfo, Context, Culprit, Draft, Evidence, Explain, KnownBug, Need, Occurrences, Reporter, Rule,
    Subject, Words, counted,
};
use crate::{
    engine::{
        cluster::{
            Act, Deletion, EventNews, Finish, JobId, MOMENT, Object, ObjectId, REACTION, Shape, TrackedJob,
            TrackedOwner, Transition, Workload, WorkloadChange, WriteVerb, Written,
        },
        undo::{Table, tables},
    },
    model::{Actor, ActorClass, Cause, FindingKind, Kind, Sym, Time, Trait, spoken},
    stored::{choice, record},
};

const INFO: CauseInfo =
    CauseInfo { kind: FindingKind::Churn, cause: Cause::Recreated, needs: &[Need::WorkloadWrites], kueues_work: false };
const KEPT_LOSSES: usize = 16;
/// Pods cannot have started, run and gone this soon after an admission, so a deletion by then is not their doing.
const JUST_ADMITTED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Recreated {
    /// By owner.
    recreations: Table<ObjectId, Recreations>,
    /// The Workloads that may replace a lost one and whose creation has yet to show, with when each was first seen.
    overtaken: Table<ObjectId, Time>,
}

tables!(Recreated { stored { "recreations" recreations, "overtaken-creations" overtaken } });

#[derive(Clone, Default, PartialEq)]
pub struct Detail {
    /// The vanished pod for whose sake the garbage collector deleted the Workload.
    pub collected_for: Option<Sym>,
    /// The time from its admission to its deletion.
    pub admitted_for: Option<Duration>,
}

record!(Detail as RecreatedDetailForm { "collectedFor" collected_for: Option<Sym>, "admittedFor" admitted_for: Option<Duration> });

/// An owner's recent deletions and recreations.
#[derive(Clone, Default)]
pub struct Recreations {
    /// The deleted Workloads that no new one has followed yet.
    pub losses: Vec<Loss>,
    /// The recreations that have not been reported yet.
    pub cycles: Vec<Cycle>,
    /// From Events alone: the Workload that was last created, and when.
    pub last_reported: Option<(Sym, Time)>,
}

record!(Recreations as RecreationsForm {
    "losses" losses: Vec<Loss>, "cycles" cycles: Vec<Cycle>, "lastReported" last_reported: Option<(Sym, Time)>,
});

/// How things stood when a Workload's deletion was asked for.
#[derive(Clone)]
pub struct Loss {
    pub workload: ObjectId,
    /// The object that it was for.
    pub subject: ObjectId,
    /// The attempt that the deletion cut short, if the Workload held quota.
    pub attempt: Option<Attempt>,
    /// Its owner or its pods showed that it was admitted. This is what counts without the Workload's body.
    pub started: bool,
    /// It still had Kueue's finalizer, which Kueue removes before it deletes a Workload.
    pub protected: bool,
    /// Its pods had all gone, or were going.
    pub podless: bool,
    /// One of its pods had failed.
    pub crashed: bool,
    pub admitted_for: Option<Duration>,
}

record!(Loss as LossForm {
    "workload" workload: ObjectId,
    "subject" subject: ObjectId,
    "attempt" attempt: Option<Attempt>,
    "started" started: bool,
    "protected" protected: bool,
    "podless" podless: bool,
    "crashed" crashed: bool,
    "admittedFor" admitted_for: Option<Duration>,
});

/// One deletion and the creation that followed it.
#[derive(Clone)]
pub struct Cycle {
    pub time: Time,
    pub harm: Harm,
    pub attempt: Option<Attempt>,
}

record!(Cycle as CycleForm { "time" time: Time, "harm" harm: Harm, "attempt" attempt: Option<Attempt> });

#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    /// Something that was not visible may explain it.
    Unclear,
    /// Nothing explains it, and nothing was lost.
    Harmless,
    /// Nothing explains it, and the Workload held quota or a third party deleted it.
    Harmful,
}

choice!(Harm as HarmForm { "unclear" Unclear, "harmless" Harmless, "harmful" Harmful });

/// Who deleted a Workload.
#[derive(Clone, Copy, PartialEq)]
enum Deleter {
    /// No audit record says.
    Unknown,
    Kueue,
    GarbageCollector,
    /// The operator or person who created it, or its successor.
    Creator,
    ThirdParty,
}

impl Deleter {
    fn of(deleter: Option<&Actor>, creators: [&Sym; 2]) -> Self {
        match deleter {
            None => Self::Unknown,
            Some(actor) if actor.class == ActorClass::Kueue => Self::Kueue,
            Some(actor) if actor.class == ActorClass::GarbageCollector => Self::GarbageCollector,
            Some(actor) if creators.contains(&&actor.name) => Self::Creator,
            Some(_) => Self::ThirdParty,
        }
    }
}

/// A lost Workload and the one that has followed it. Each method is one clause of the judgement.
struct Replacement<'a> {
    cx: Context<'a>,
    old: Workload<'a>,
    new: Workload<'a>,
    deletion: &'a Deletion,
    deleter: Deleter,
    loss: &'a Loss,
    /// The new Workload's job.
    job: &'a TrackedJob,
    /// The object that the old Workload was for.
    subject: &'a Object,
}

impl Replacement<'_> {
    fn sees_workload(&self) -> bool {
        self.old.object.was_read()
    }

    fn sees_subject(&self) -> bool {
        self.subject.is_current() || self.subject.is_pod_group()
    }

    fn was_admitted(&self) -> bool {
        if self.sees_workload() { self.old.ever_reserved } else { self.loss.started }
    }

    /// Kueue takes its finalizer off before it deletes, so an unknown deleter that did not is not Kueue.
    fn is_from_outside(&self) -> bool {
        self.deleter == Deleter::ThirdParty || self.deleter == Deleter::Unknown && self.loss.protected
    }

    /// Whether an edit came during the old Workload's life. An edit's record can be dated just before what it caused.
    fn is_in_its_life(&self, edit: Option<Time>) -> bool {
        edit.is_some_and(|edit| self.old.object.created.is_none_or(|created| edit + MOMENT / 2 >= created))
    }

    /// The new Workload is for another owner, or for another attempt of this one.
    fn is_a_fresh_start(&self) -> bool {
        let is_other_subject = self.loss.subject != self.job.workload_owner || self.subject.is_deleted();
        // Without bodies, only a repeated name shows that two Workloads are for the same thing.
        let is_other_name = !self.sees_workload() && self.old.object.name != self.new.object.name;
        // A plain group is its pods: if they are new, so is the owner.
        let has_new_pods = self.subject.is_pod_group()
            && self.job.pods().staying() == 0
            && (self.sees_workload() || self.deleter != Deleter::ThirdParty);
        is_other_subject || is_other_name || has_new_pods
    }

    /// The owner ended an attempt, was paused or was scaled to zero. Kueue and the garbage collector may act on that
    /// only after it is over.
    fn owner_rested(&self) -> bool {
        let slack =
            if matches!(self.deleter, Deleter::ThirdParty | Deleter::Creator) { Duration::ZERO } else { REACTION };
        let is_its_cause = |at: Time| {
            at + slack >= self.deletion.requested && self.old.object.created.is_none_or(|created| at >= created)
        };
        self.subject.is_resting() || self.subject.owner().and_then(|owner| owner.rest_changed).is_some_and(is_its_cause)
    }

    /// The owner was edited while the Workload still waited, so nothing was lost.
    fn edited_while_waiting(&self) -> bool {
        let knows_admission = self.sees_workload() || self.sees_subject();
        self.is_in_its_life(self.subject.owner().and_then(|owner| owner.edited))
            && knows_admission
            && !self.was_admitted()
    }

    /// Kueue replaces a Workload that no longer matches its owner's spec. The garbage collector has no such reason.
    fn replaced_after_spec_edit(&self) -> bool {
        let was_collected = self.deleter == Deleter::GarbageCollector && self.sees_subject();
        let was_edited = self.is_in_its_life(self.subject.owner().and_then(|owner| owner.spec_edited));
        was_edited && !self.is_from_outside() && !was_collected
    }

    /// A group's Workload goes when all of the pods that ran under it have gone.
    fn went_with_its_pods(&self) -> bool {
        let had_time_to_run = self.loss.admitted_for.is_none_or(|span| span > JUST_ADMITTED);
        self.job.shape == Shape::Group
            && self.loss.podless
            && had_time_to_run
            && self.was_admitted()
            && !self.is_from_outside()
    }

    /// An operator deletes its own Workload between attempts. That is taken on trust, unless all is visible and shows
    /// that the attempt was still going on.
    fn operator_ended_the_attempt(&self) -> bool {
        let row = self.cx.settings.owners.get(&self.subject.kind);
        let would_say_so = row.is_some_and(|row| !row.attempt_ended.is_empty());
        let old = self.old.object;
        let sees_pods = self.cx.cluster.coverage().knowledge(&Kind::pod(), &old.namespace, old.created).is_complete();
        // Where the owner has no way to say that an attempt is over, its pods do.
        let pods_say_so =
            !would_say_so && self.was_admitted() && (!sees_pods || self.loss.started && self.loss.podless);
        self.deleter == Deleter::Creator
            && (!self.sees_workload() || !self.sees_subject() || self.loss.crashed || pods_say_so)
    }

    /// With no deleter named, a deletion in Kueue's manner is excused by a suspension, or by an attempt's end.
    fn looks_orderly(&self) -> bool {
        let is_suspended = self.subject.is_owner_that(|owner| owner.body.suspended);
        let has_attempts = !self.cx.settings.owners.has(&self.subject.kind, Trait::BatchJob);
        let attempt_is_over = has_attempts && self.loss.podless && self.was_admitted();
        self.deleter == Deleter::Unknown && !self.loss.protected && (is_suspended || attempt_is_over)
    }

    /// The pod that the Workload was for was deleted before the Workload was.
    fn pod_went_first(&self) -> bool {
        self.subject.deletion.as_ref().is_some_and(|deletion| deletion.requested <= self.deletion.requested)
    }

    /// Kueue had finished the Workload for want of an owner, so its deletion took nothing away.
    fn had_lost_its_owner(&self) -> bool {
        self.old.finished == Some(Finish::OwnerNotFound) && self.loss.attempt.is_none()
    }

    /// A LeaderWorkerSet makes and deletes its surge groups once for each rollout.
    fn was_a_surge_group(&self) -> bool {
        let Some(owner) = self.subject.owner() else { return false };
        // The Workload's name ends in the group's index and a hash.
        let index = self.old.object.name.rsplit('-').nth(1).and_then(|index| index.parse::<u32>().ok());
        let may_surge = owner.body.facts.as_ref().is_some_and(|facts| facts.may_surge);
        may_surge && index >= Some(owner.replicas.unwrap_or(1)) && !self.is_from_outside()
    }

    /// One name went with its pods and is back under the same live owner, which nobody has edited or paused. Once is
    /// a restart. It counts when it goes on.
    fn came_back_with_its_pods(&self) -> bool {
        let objects = self.cx.cluster.objects();
        let Some(owner) = objects.get(objects.owner_of(self.loss.subject)) else { return false };
        let went_with_pods = self.old.finished == Some(Finish::OwnerNotFound)
            || self.went_with_its_pods()
            || self.job.shape == Shape::Pod && self.subject.is_deleted();
        let is_same_owner = objects.owner_of(self.loss.subject) == objects.owner_of(self.job.workload_owner);
        let was_edited = |facts: &TrackedOwner| self.is_in_its_life(facts.spec_edited.max(facts.rest_changed));
        let is_undisturbed =
            !owner.is_deleted() && owner.is_owner_that(|facts| !facts.is_resting() && !was_edited(facts));
        let is_same_name = self.sees_workload() && self.old.object.name == self.new.object.name;
        went_with_pods && is_same_name && is_same_owner && is_undisturbed && !self.was_a_surge_group()
    }

    /// How much the replacement counts, or `None` if something explains it.
    fn harm(&self) -> Option<Harm> {
        let by_third_party = self.deleter == Deleter::ThirdParty;
        if self.came_back_with_its_pods() && !by_third_party {
            return Some(Harm::Harmless);
        }
        if self.job.shape == Shape::Pod {
            // A pod's Workload goes with its pod. Only one that was taken from a live pod is a loss.
            let was_taken = by_third_party && self.sees_workload() && !self.pod_went_first();
            return (was_taken && self.loss.attempt.is_some()).then_some(Harm::Harmful);
        }
        let is_explained = self.is_a_fresh_start()
            || self.had_lost_its_owner()
            || self.was_a_surge_group()
            || self.owner_rested()
            || self.edited_while_waiting()
            || self.replaced_after_spec_edit()
            || self.went_with_its_pods()
            || self.operator_ended_the_attempt()
            || self.looks_orderly();
        if is_explained {
            return None;
        }
        let (coverage, old) = (self.cx.cluster.coverage(), self.old.object);
        // An edit that would explain it may be older than anything seen.
        let saw_its_life = coverage.is_logged_since(old.created)
            || coverage.knowledge(&Kind::workload(), &old.namespace, old.created).is_complete();
        Some(match self.sees_workload() {
            false if by_third_party => Harm::Harmful,
            _ if !self.is_from_outside() && (!saw_its_life || !self.sees_subject()) => Harm::Unclear,
            _ if self.loss.attempt.is_some() => Harm::Harmful,
            false if self.loss.started => Harm::Harmful,
            false => Harm::Unclear,
            true => Harm::Harmless,
        })
    }
}

impl Recreated {
    /// Notes a Workload's deletion, unless it is plain already that no recreation can follow from it.
    fn note_loss(
        &mut self,
        cx: Context<'_>,
        (id, job_id): (ObjectId, JobId),
        protected: bool,
        findings: &dyn Reporter,
    ) -> Option<()> {
        let objects = cx.cluster.objects();
        let (job, workload) = (cx.cluster.jobs().get(job_id)?, objects.workload(id)?);
        let (subject, deletion) = (objects.get(job.workload_owner)?, workload.object.deletion.as_ref()?);
        // A pod's Workload may come back under the same name, so it is the pod's owner that must be over.
        let owner = if job.shape == Shape::Pod { objects.get(objects.owner_of(job.workload_owner))? } else { subject };
        let has_finished = workload.finished.is_some_and(|finish| finish != Finish::OwnerNotFound);
        let is_over = has_finished || owner.is_deleted() || owner.is_resting();
        let is_managed_elsewhere = workload.multikueue_copy || workload.variant;
        let goes_with_namespace = deletion.by.as_ref().is_some_and(|by| by.name.ends_with(":namespace-controller"));
        let ends_a_leak = findings.leaking_since(job_id).is_some();
        if is_over || is_managed_elsewhere || goes_with_namespace || ends_a_leak {
            return None;
        }
        let held_since = workload.reserved.filter(|_| workload.holds() || workload.variant_parent);
        let was_resumed = job.shape == Shape::Owner
            && subject.is_current()
            && objects.has_trait(subject, Trait::BatchJob)
            && !subject.is_owner_that(|owner| owner.body.suspended);
        let held = (&workload.cluster_queue, &*workload.pod_sets);
        let loss = Loss {
            workload: id,
            subject: job.workload_owner,
            attempt: held_since.map(|since| Attempt::ending(cx, findings, job_id, held, since)),
            started: was_resumed || job.history.pod_started,
            protected,
            podless: job.pods().staying() == 0,
            crashed: job.history.pod_crashed,
            admitted_for: workload.admitted.map(|admitted| deletion.requested.since(admitted)),
        };
        let losses = &mut self.recreations.entry(&objects.owner_of(job.workload_owner)).losses;
        losses.retain(|other| other.workload != id);
        losses.drain(..losses.len().saturating_sub(KEPT_LOSSES - 1));
        losses.push(loss);
        Some(())
    }

    /// Looks for the lost Workload that a new one replaces, among those that were deleted by the time `deleted_by`.
    fn match_recreation(
        &mut self,
        cx: Context<'_>,
        (id, job_id): (ObjectId, JobId),
        (time, deleted_by): (Time, Time),
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let (objects, job) = (cx.cluster.objects(), cx.cluster.jobs().get(job_id)?);
        let owner = objects.owner_of(job.workload_owner);
        let precedes = |old: &Workload<'_>| {
            (old.job == Some(job_id) || job.shape == Shape::Pod)
                && old.object.deletion.as_ref().is_some_and(|it| it.certain && it.requested <= deleted_by)
        };
        let mut losses = self.recreations.get(&owner)?.losses.iter().enumerate().rev();
        let (index, old) =
            losses.find_map(|(index, loss)| Some((index, objects.workload(loss.workload).filter(precedes)?)))?;
        let loss = self.recreations.entry(&owner).losses.remove(index);
        let (new, deletion) = (objects.workload(id)?, old.object.deletion.as_deref()?);
        let queue = cx.cluster.quota().queue_of(old);
        let limits = cx.limits(old.id, &queue);
        if time.since(old.object.seen.max(deletion.requested)) > limits.recreated_within {
            return None;
        }
        let deleter = Deleter::of(deletion.by.as_ref(), [&old.object.creator, &new.object.creator]);
        let subject = objects.get(loss.subject)?;
        let harm = Replacement { cx, old, new, deletion, deleter, loss: &loss, job, subject }.harm()?;

        let detail = Detail { collected_for: objects.collected_for(old), admitted_for: loss.admitted_for };
        let draft = Draft {
            subject: Subject { object: objects.get(job.workload_owner)?.reference(), ..Subject::default() },
            queue,
            workloads: vec![old.object.name.clone(), new.object.name.clone()],
            actor: deletion.by.clone(),
            jobs: old.job.into_iter().chain([job_id]).collect(),
            ..Draft::new(Culprit::Owner(owner), &INFO, deletion.requested, detail)
        };
        // No late record can excuse a third party.
        let prompt = Deleter::of(deletion.by.as_ref(), [&old.object.creator; 2]) == Deleter::ThirdParty;
        self.count(
            cx,
            owner,
            Cycle { time: deletion.requested, harm, attempt: loss.attempt },
            (draft, prompt),
            findings,
        );
        Some(())
    }

    fn count(
        &mut self,
        cx: Context<'_>,
        owner: ObjectId,
        cycle: Cycle,
        (draft, prompt): (Draft, bool),
        findings: &mut dyn Reporter,
    ) {
        let limits = cx.limits(owner, &draft.queue);
        let (cycles, latest) = (&mut self.recreations.entry(&owner).cycles, cycle.time);
        cycles.retain(|earlier| latest.since(earlier.time) <= limits.recreated_window);
        cycles.push(cycle);
        let count = |test: fn(Harm) -> bool| cycles.iter().filter(|cycle| test(cycle.harm)).count() as u32;
        let confirmed = count(|harm| harm == Harm::Harmful) >= limits.recreations_holding_quota
            || count(|harm| harm != Harm::Unclear) >= limits.recreations;
        let suspected = count(|_| true) >= limits.recreations.max(limits.recreations_holding_quota);
        if !confirmed && !suspected && findings.open(&draft.culprit, &INFO).is_none() {
            return;
        }
        let cycles = std::mem::take(cycles);
        let draft = Draft { since: cycles.first().map_or(latest, |first| first.time), ..draft };
        let occurrences = Occurrences {
            count: cycles.len() as u32,
            confirmed,
            prompt,
            quiet_at: Some((latest + limits.churn_quiet).max(cx.cluster.now())),
            critical_from: Some(limits.critical_recreations),
            discarded: cycles.into_iter().filter_map(|cycle| cycle.attempt).collect(),
            fired: None,
        };
        findings.raise(cx, draft, occurrences);
    }

    /// A Workload is written before its creation shows, as when two API servers have logged the two requests.
    fn await_creation(&mut self, cx: Context<'_>, id: ObjectId) -> Option<()> {
        let owner = cx.cluster.owner_of_job(cx.cluster.objects().workload(id)?.job?)?;
        self.recreations.get(&owner).filter(|recreations| !recreations.losses.is_empty())?;
        self.overtaken.insert(id, cx.cluster.now());
        Some(())
    }

    /// The audit record of a deletion has come after a watch, or the successor, showed it.
    fn name_deleter(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        (id, job): (ObjectId, JobId),
        protected: bool,
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let object = cx.cluster.objects().get(id)?;
        findings.name_actor(&Culprit::Owner(cx.cluster.owner_of_job(job)?), &INFO, &object.name, object.deleter()?);
        // A slow delete can be logged after the create that it made room for.
        let was_overtaken = object.deletion.as_ref()?.inferred;
        let successor = cx.cluster.workloads_of(job).next_back().filter(|_| was_overtaken)?;
        self.note_loss(cx, (id, job), protected, findings);
        self.match_recreation(cx, (successor.id, job), (act.time, Time::MAX), findings)
    }

    /// A `CreatedWorkload` Event, where nothing else shows Workloads. A repeated name means that one was deleted.
    fn count_event(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        id: ObjectId,
        workload: &Sym,
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let (subject, owner) = (cx.cluster.objects().get(id)?, cx.cluster.objects().owner_of(id));
        let window = cx.limits(id, "").recreated_window;
        let previous = self.recreations.entry(&owner).last_reported.replace((workload.clone(), act.time));
        previous.filter(|(name, time)| name == workload && act.time.since(*time) <= window)?;
        let draft = Draft {
            subject: Subject { object: subject.reference(), ..Subject::default() },
            workloads: vec![workload.clone()],
            evidence: vec![Evidence::new(
                act,
                &subject.kind,
                &subject.name,
                "Event CreatedWorkload, for the same name again",
            )],
            ..Draft::new(Culprit::Owner(owner), &INFO, act.time, Detail::default())
        };
        self.count(cx, owner, Cycle { time: act.time, harm: Harm::Unclear, attempt: None }, (draft, false), findings);
        Some(())
    }
}

impl Rule for Recreated {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        match *transition {
            Transition::Workload { id, job, ref change } => match *change {
                WorkloadChange::Created if act.is_witnessed() => {
                    _ = self.match_recreation(cx, (id, job), (act.time, Time::MAX), findings)
                }
                WorkloadChange::CreatorNamed if let Some(first_seen) = self.overtaken.remove(&id) => {
                    _ = self.match_recreation(cx, (id, job), (act.time, first_seen), findings)
                }
                WorkloadChange::DeletionAsked { protected } => _ = self.note_loss(cx, (id, job), protected, findings),
                WorkloadChange::DeleterNamed { protected } => {
                    _ = self.name_deleter(cx, act, (id, job), protected, findings)
                }
                _ => {}
            },
            Transition::Reported { id, ref workload, report: EventNews::Created } => {
                _ = self.count_event(cx, act, id, workload, findings)
            }
            Transition::Written {
                id,
                write: Written { first: true, kind: WriteVerb::Update | WriteVerb::Status, .. },
            } if act.is_witnessed() => _ = self.await_creation(cx, id),
            Transition::Forgotten(id) => _ = (self.recreations.remove(&id), self.overtaken.remove(&id)),
            _ => {}
        }
    }
}

const OWNED_ONLY_BY_PODS: KnownBug = KnownBug {
    title: "A StatefulSet's Workload is owned only by its pods, and is deleted when they are replaced",
    url: "https://github.com/kubernetes-sigs/kueue/issues/6883",
    fixed_in: &[[0, 14, 6], [0, 15, 1]],
};

fn add_remedy(words: &mut Words<'_>) {
    words.show_workloads();
    match words.finding.actor.map(|actor| actor.class) {
        Some(ActorClass::GarbageCollector) => {
            words.show_pods();
            words.advise("Its owner references named only objects that were gone. If the job has not come back, a finalizer may hold a pod.");
        }
        Some(ActorClass::Kueue) => {
            words.show_kueue_log();
            words.advise("Kueue replaces a Workload that no longer matches its owner. Stop whatever keeps changing the pod template.");
        }
        Some(ActorClass::User) => {
            words.advise("Each deletion stops the job, and Kueue queues it again. To cancel a job, delete it. To pause it, deactivate its Workload.");
        }
        Some(_) => {
            words.check(
                "Find the bindings that let the deleter delete Workloads:",
                &["get", "rolebindings,clusterrolebindings", "--output=wide"],
            );
            words.advise(
                "Each deletion stops the job and loses its progress. Nothing done to the job prevents the next.",
            );
            words.advise("In a GitOps tool, exclude workloads.kueue.x-k8s.io from pruning. Otherwise take away the right to delete them.");
        }
        None => {
            words.advise("Only the audit log names the deleter. Once it is known, stop it from deleting Workloads.")
        }
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        add_remedy(words);
        let by = match words.finding.actor {
            Some(actor) if actor.class == ActorClass::GarbageCollector => {
                " by the garbage collector (not Kueue)".into()
            }
            Some(actor) => format!(" by {}", actor.name),
            None => String::new(),
        };
        let when = match (words.finding.count, self.admitted_for) {
            (count @ 2.., _) => format!(" {}", counted(count, "time")),
            (_, Some(span)) => format!(" {} after its admission", spoken(span)),
            (_, None) => String::new(),
        };
        let why = self.collected_for.as_ref().map(|pod| format!(", because only the vanished Pod/{pod} owned it"));
        format!(
            "The Workload of {} was deleted{by}{when}{}, and created again.",
            words.owner(),
            why.unwrap_or_default()
        )
    }

    fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
        let finding = words.finding;
        let was_collected = finding.actor.is_some_and(|actor| actor.class == ActorClass::GarbageCollector);
        KnownBug::matching([(
            was_collected && finding.subject.object.kind.is("apps", "StatefulSet"),
            &OWNED_ONLY_BY_PODS,
        )])
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    fn come_back(scene: &mut Scene, name: &str, owner: &str) {
        scene.workload(name, owner, &[pod_set("main", 1)]).edit_workload(name, |wl| wl.group = true).admit(name);
    }

    #[test]
    fn a_delete_by_collection_counts_without_its_items_even_if_it_is_logged_after_the_successor() {
        for is_slow in [false, true] {
            let mut scene = Scene::admitted_job(1);
            scene.running_pod("pod", "train").wait(30);
            let origin = Origin::Audit { id: None, actor: Actor::new("janitor", "script"), kueue: None };
            let object = ObjectRef { kind: Kind::workload(), namespace: "team".into(), ..ObjectRef::default() };
            let verb = Verb::DeleteCollection { all: true, selection: Some(Box::default()) };
            let delete = What::Change(Box::new(Change { object, verb, origin, ..Change::default() }));
            match is_slow {
                false => scene.push(delete).workload("wl", "train", &[pod_set("main", 1)]),
                true => scene.workload("wl", "train", &[pod_set("main", 1)]).push(delete),
            };
            assert_eq!(scene.expect(&["recreated"]).findings()[0].actor.as_deref(), Some("janitor"));
            scene.remove("train").expect(&["recreated removed"]);
        }
    }

    #[test]
    fn a_creation_that_is_logged_after_the_admission_counts_once() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").wait(30).by("janitor", "script").remove("wl");
        scene.workload("wl", "train", &[pod_set("main", 1)]);
        let creation = scene.observations.pop().unwrap().what;
        scene.admit("wl").expect(&[]).push(creation.clone()).push(creation).expect(&["recreated"]);
        assert_eq!(scene.findings()[0].count, 1);
    }

    #[test]
    fn a_creation_that_shows_twice_does_not_replace_what_was_deleted_in_between() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train").wait(30).workload("twin", "train", &[pod_set("main", 1)]);
        let creation = scene.observations.last().unwrap().what.clone();
        scene.by("janitor", "script").remove("wl").push(creation).expect(&[]);
    }

    #[test]
    fn a_name_that_goes_with_its_pods_counts_from_the_third_time_unless_its_owner_is_edited() {
        for is_edited in [false, true] {
            let mut scene = Scene::new();
            scene.owner(("apps", "StatefulSet"), "serve", "");
            for _ in 0..3 {
                come_back(scene.expect(&[]), "wl", "serve");
                if is_edited {
                    scene.write("serve", Verb::Update, |meta, _| meta.generation += 1);
                }
                scene.wait(40).edit_workload("wl", |wl| wl.finished = condition("OwnerNotFound")).remove("wl").wait(5);
            }
            come_back(&mut scene, "wl", "serve");
            scene.expect(if is_edited { &[] } else { &["recreated"] });
        }
    }

    #[test]
    fn a_surge_group_may_come_and_go() {
        for (name, gist) in [("lws-2-abcde", &[][..]), ("lws-1-abcde", &["recreated"])] {
            let mut scene = Scene::new();
            scene.owner(("leaderworkerset.x-k8s.io", "LeaderWorkerSet"), "lws", "").edit_owner("lws", |lws| {
                (lws.replicas, lws.facts) = (Some(2), Some(OwnerFacts { may_surge: true, ..OwnerFacts::default() }));
            });
            come_back(scene.wait(100), name, "lws");
            come_back(scene.remove(name), name, "lws");
            scene.expect(gist);
        }
    }
}
