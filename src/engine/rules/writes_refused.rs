//! `churn/writes-refused`: a controller's write to one object is refused again and again.

use std::time::Duration;

use super::{
    CauseInfo, Context, Culprit, Draft, Evidence, Explain, KnownBug, Need, Occurrences, Reporter, Rule, Words, counted,
    refusal_words,
};
use crate::{
    engine::{
        cluster::{
            Act, DeletionStep, KUEUE_GATES, Key, NameId, Object, ObjectId, Refused, Transition, WorkloadChange,
            identifier,
        },
        undo::{Expiring, tables},
    },
    model::{Actor, ActorClass, Cause, FindingKind, ObjectRef, Outcome, Role, Sym, Time, WriteKind, WriteMethod},
    stored::record,
};

const INFO: CauseInfo =
    CauseInfo { kind: FindingKind::Churn, cause: Cause::WritesRefused, needs: &[Need::Refusals], kueues_work: false };
/// Controllers back off for at most about 17 minutes, so a run that is quiet for this long is over.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct WritesRefused {
    runs: Expiring<WriteId, Run>,
}

tables!(WritesRefused { stored { "refused-writes" runs } });

identifier! {
    /// One actor's write of one kind to one object.
    WriteId
}

impl WriteId {
    /// `kind` is `None` in what the first release stored or forwarded, which tells only `status` from the rest.
    fn new(object: NameId, actor: &Actor, to_status: bool, kind: Option<WriteKind>) -> Self {
        let key = Key::new(object.number()).text(&actor.name).number(to_status.into());
        Self(kind.map_or(key, |kind| {
            let method = match kind.method {
                WriteMethod::Create => "create",
                WriteMethod::Update => "update",
                WriteMethod::Patch => "patch",
                WriteMethod::Delete => "delete",
            };
            key.text(method).number(kind.manager.0)
        }))
    }
}

/// The refusals of one write, with no success between them.
#[derive(Clone, Default)]
pub struct Run {
    pub count: u32,
    pub first: Evidence,
    /// It has counted towards a finding.
    pub reported: bool,
    /// The owner that the finding is about.
    pub owner: Option<ObjectId>,
}

record!(Run as RefusalRunForm { "count" count: u32, "first" first: Evidence, "reported" reported: bool, "owner" owner: Option<ObjectId> });

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub object: ObjectRef,
    pub refusals: u32,
    /// The webhook, the field and the rule. It is empty if none is known.
    pub why: Sym,
}

record!(Detail as WritesRefusedDetailForm { "object" object: ObjectRef, "refusals" refusals: u32, "why" why: Sym });

/// Of the writes to a pod, only the removal of a gate is judged.
fn is_judged(cx: Context<'_>, refused: &Refused) -> bool {
    let is_ungated = |pod: &Object| pod.is_current() && pod.pod().is_some_and(|pod| !pod.gates.intersects(KUEUE_GATES));
    let object = refused.id.and_then(|id| cx.cluster.objects().get(id));
    refused.object.kind.role() != Role::Pod || !refused.refusal.status && !object.is_some_and(is_ungated)
}

fn owner_of(cx: Context<'_>, id: ObjectId) -> ObjectId {
    let of_its_job = cx.cluster.job_of(id).and_then(|job| cx.cluster.owner_of_job(job));
    of_its_job.unwrap_or_else(|| cx.cluster.objects().owner_of(id))
}

impl WritesRefused {
    fn count(&mut self, cx: Context<'_>, act: Act<'_>, refused: &Refused, findings: &mut dyn Reporter) -> Option<()> {
        let Refused { object, refusal, .. } = refused;
        // A person who is refused reads the answer, and does not retry for ever.
        let actor = act.actor().filter(|actor| actor.class != ActorClass::User && act.time >= cx.cluster.now())?;
        let [id, of_any_kind] =
            [refused.write, None].map(|kind| WriteId::new(NameId::of(object), actor, refusal.status, kind));
        if let Some(run) = self.runs.get(&of_any_kind).filter(|_| id != of_any_kind).cloned() {
            self.runs.remove(&of_any_kind);
            *self.runs.renew(&id, act.time + MEMORY) = run;
        }
        let is_new = self.runs.get(&id).is_none();
        if !is_judged(cx, refused) || is_new && self.runs.len() >= cx.settings.max_objects {
            return None;
        }
        let evidence = Evidence::new(act, &object.kind, &object.name, refusal_words(refusal));
        let run = self.runs.renew(&id, act.time + MEMORY);
        if is_new {
            run.first = evidence.clone();
        }
        run.count = run.count.saturating_add(1);

        let detail = Detail { object: object.clone(), refusals: run.count, why: refusal.why.clone() };
        let draft = Draft::about(cx, refused.concerns?, &INFO, run.first.time, detail)?;
        let limits = cx.limits(refused.concerns?, &draft.queue);
        if run.count < limits.writes_refused || act.time.since(run.first.time) < limits.writes_refused_over {
            return None;
        }
        let was_reported = std::mem::replace(&mut run.reported, true) && findings.open(&draft.culprit, &INFO).is_some();
        run.owner = refused.concerns.map(|id| owner_of(cx, id));
        let quiet_at = Some(cx.cluster.now() + limits.churn_quiet.max(MEMORY));
        let draft = Draft { actor: Some(actor.clone()), evidence: vec![run.first.clone(), evidence], ..draft };
        findings.raise(
            cx,
            draft,
            Occurrences { count: (!was_reported).into(), confirmed: true, quiet_at, ..Occurrences::default() },
        );
        Some(())
    }
}

impl Rule for WritesRefused {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        match (transition, act.actor()) {
            (Transition::Refused(refused), _) => _ = self.count(cx, act, refused, findings),
            _ if self.runs.is_empty() => {}
            (Transition::Accepted { name, to_status, write }, Some(actor)) => {
                for id in [*write, None].map(|kind| WriteId::new(*name, actor, *to_status, kind)) {
                    if let Some(owner) = self.runs.get(&id).and_then(|run| run.owner) {
                        findings.resolve(cx, &Culprit::Owner(owner), &INFO, Outcome::Recovered);
                    }
                    self.runs.remove(&id);
                }
            }
            (Transition::Workload { id, change: WorkloadChange::Deletion(step), .. }, _)
                if *step != DeletionStep::Requested =>
            {
                findings.resolve(cx, &Culprit::Owner(owner_of(cx, *id)), &INFO, Outcome::Removed);
            }
            _ => {}
        }
    }

    fn expire(&mut self, now: Time) {
        self.runs.expire(now);
    }
}

const RECLAIMABLE_PODS: KnownBug = KnownBug {
    title: "Kueue's webhook refuses Kueue's own update of reclaimablePods, which then blocks eviction",
    url: "https://github.com/kubernetes-sigs/kueue/issues/14811",
    fixed_in: &[],
};

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_writers(&self.object);
        words.advise("The writer retries for ever, and what it was to do next, such as an eviction, does not happen.");
        words.by_hand(match self.why.contains("reclaimablePods") {
            true => "No safe command is known. The job can run on, but Kueue cannot evict it. Submitting it again clears this.",
            false => "Undo the change that the writer is trying to pass on, or change the rule that refuses it.",
        });
        let why = self.why.non_empty().map(|why| format!(" ({why})")).unwrap_or_default();
        let actor = words.finding.actor.map_or("a controller", |actor| &actor.name);
        format!(
            "{} in a row by {actor} to {} were refused{why}.",
            counted(self.refusals, "write"),
            words.object(&self.object)
        )
    }

    fn known_bugs(&self, _: &Words<'_>) -> Vec<&'static KnownBug> {
        let is_above_count = self.why.contains("reclaimablePods") && self.why.contains("less or equal");
        let is_other = self.why.contains("reclaimablePods") && !is_above_count;
        KnownBug::matching([(is_above_count, &KnownBug::SHRUNK_JOB), (is_other, &RECLAIMABLE_PODS)])
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    fn write(scene: &mut Scene, manager: &str, verb: Verb) {
        scene.request("wl", verb, false);
        let Some(What::Change(change)) = scene.observations.last_mut().map(|last| &mut last.what) else { panic!() };
        change.write = Some(WriteKind { method: WriteMethod::Patch, status: true, manager: Digest::of(manager) });
    }

    #[test]
    fn only_a_success_of_the_same_write_starts_the_count_again_or_resolves_it() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("pod", "train");
        for _ in 0..5 {
            let refusal = Refusal { code: 403, status: true, ..Refusal::default() };
            write(scene.wait(40).expect(&[]), "reclaim", Verb::Refused(Box::new(refusal)));
            write(&mut scene, "admission", Verb::Status);
        }
        scene.wait(20 * 60).expect(&["writes-refused"]);
        write(&mut scene, "reclaim", Verb::Status);
        scene.expect(&["writes-refused recovered"]);
    }
}
