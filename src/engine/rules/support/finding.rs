//! What a rule hands over when it finds something, and what it may ask about the findings so far.

use super::Context;
use crate::{
    engine::{
        cluster::{
            Act, JobId, Object, ObjectId,
            quota::{Amounts, charge},
        },
        rules::Detail,
    },
    model::{Actor, Cause, FindingKind, Id, Kind, ObjectRef, Outcome, PodSet, Sym, Time},
    stored::{choice, record},
};

/// Whom a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Culprit {
    /// Kueue's controller.
    #[default]
    Kueue,
    /// An object that a user submitted.
    Owner(ObjectId),
    /// A ClusterQueue.
    Queue(Sym),
}

choice!(Culprit as CulpritForm { "kueue" Kueue, "owner" Owner(id: ObjectId), "queue" Queue(name: Sym) });

/// The object that the finding's Workloads are for, which may be below the owner that the user submitted.
#[derive(Clone, Default, PartialEq)]
pub struct Subject {
    pub object: ObjectRef,
    /// It is a plain pod group, and so has no object that a command could name.
    pub is_pod_group: bool,
    pub is_deleted: bool,
}

record!(Subject as SubjectForm { "object" object: ObjectRef, "isPodGroup" is_pod_group: bool, "isDeleted" is_deleted: bool });

impl Subject {
    pub fn of(object: &Object) -> Self {
        Self { object: object.reference(), is_pod_group: object.is_pod_group(), is_deleted: object.is_deleted() }
    }
}

/// A piece of evidence, in the form in which it is kept.
#[derive(Clone, Default, PartialEq)]
pub struct Evidence {
    pub time: Time,
    /// Empty if it is unknown.
    pub actor: Sym,
    pub audit_id: Option<Id>,
    pub kind: Kind,
    pub name: Sym,
    pub what: Sym,
}

record!(Evidence as EvidenceForm {
    "time" time: Time,
    "actor" actor: Sym,
    "auditId" audit_id: Option<Id>,
    "kind" kind: Kind,
    "name" name: Sym,
    "what" what: Sym,
});

impl Evidence {
    pub fn new(act: Act<'_>, kind: &Kind, name: &Sym, what: impl Into<Sym>) -> Self {
        let actor = act.actor().map(|actor| actor.name.clone()).unwrap_or_default();
        let (kind, name) = (kind.clone(), name.clone());
        Self { time: act.time, actor, audit_id: act.audit_id().cloned(), kind, name, what: what.into() }
    }

    /// The state of an object, for a [`Description`](super::Description).
    pub fn state(object: &Object, what: impl Into<Sym>) -> Self {
        Self::new(Act::unwitnessed(Time::MIN), &object.kind, &object.name, what)
    }
}

/// A stretch of held quota whose work was thrown away.
#[derive(Clone, Default)]
pub struct Attempt {
    pub queue: Sym,
    pub held: Amounts,
    pub from: Time,
    pub to: Time,
}

record!(Attempt as AttemptForm { "queue" queue: Sym, "held" held: Amounts, "from" from: Time, "to" to: Time });

impl Attempt {
    /// A job's attempt that ends now. Time that a leak has counted is left out, so that waste counts once.
    pub fn ending(
        cx: Context<'_>,
        findings: &dyn Reporter,
        job: JobId,
        (queue, pod_sets): (&Sym, &[PodSet]),
        from: Time,
    ) -> Self {
        let to = findings.leaking_since(job).unwrap_or(cx.cluster.now());
        Self { queue: queue.clone(), held: charge(pod_sets), from, to }
    }
}

/// What a rule knows when it fires.
pub struct Draft {
    pub culprit: Culprit,
    pub kind: FindingKind,
    pub cause: Cause,
    pub since: Time,
    pub subject: Subject,
    pub detail: Detail,
    /// Empty if it is unknown.
    pub queue: Sym,
    pub workloads: Vec<Sym>,
    /// Who did the harm.
    pub actor: Option<Actor>,
    pub evidence: Vec<Evidence>,
    /// The jobs whose recent history is evidence too.
    pub jobs: Vec<JobId>,
}

impl Draft {
    pub fn new(culprit: Culprit, info: &super::CauseInfo, since: Time, detail: impl Into<Detail>) -> Self {
        Self {
            culprit,
            kind: info.kind,
            cause: info.cause,
            since,
            subject: Subject::default(),
            detail: detail.into(),
            queue: Sym::default(),
            workloads: vec![],
            actor: None,
            evidence: vec![],
            jobs: vec![],
        }
    }

    /// A draft about one object, for the owner that the object belongs to.
    pub fn about(
        cx: Context<'_>,
        id: ObjectId,
        info: &super::CauseInfo,
        since: Time,
        detail: impl Into<Detail>,
    ) -> Option<Self> {
        let (cluster, job) = (cx.cluster, cx.cluster.job_of(id));
        let subject = job.and_then(|job| cluster.jobs().get(job)).map_or(id, |job| job.workload_owner);
        let workload = job.and_then(|job| cluster.workloads_of(job).next_back());
        Some(Self {
            subject: Subject { object: cluster.objects().get(subject)?.reference(), ..Subject::default() },
            queue: workload.map(|workload| cluster.quota().queue_of(workload)).unwrap_or_default(),
            workloads: workload.map(|workload| workload.object.name.clone()).into_iter().collect(),
            ..Self::new(Culprit::Owner(cluster.objects().owner_of(subject)), info, since, detail)
        })
    }
}

/// What a counting rule adds to its finding.
#[derive(Default)]
pub struct Occurrences {
    pub count: u32,
    pub confirmed: bool,
    /// No late record could disprove them, so the alert need not wait for any.
    pub prompt: bool,
    /// The finding resolves at this time unless it recurs. With `None`, the rule resolves it.
    pub quiet_at: Option<Time>,
    /// The finding is critical once its count has reached this.
    pub critical_from: Option<u32>,
    pub discarded: Vec<Attempt>,
    /// When the evidence was complete, if that is before now.
    pub fired: Option<Time>,
}

/// A finding that is firing.
#[derive(Clone, Copy)]
pub struct OpenFinding {
    pub resolves_when_quiet: bool,
}

/// The findings, as a rule sees them. `info` names the kind and cause.
pub trait Reporter {
    /// Fires a finding, or adds to the one that is open.
    fn raise(&mut self, cx: Context<'_>, draft: Draft, occurrences: Occurrences);

    fn open(&self, culprit: &Culprit, info: &super::CauseInfo) -> Option<OpenFinding>;

    fn resolve(&mut self, cx: Context<'_>, culprit: &Culprit, info: &super::CauseInfo, outcome: Outcome);

    /// Counts one more attempt into the latest finding. If it ran `beside` the last, its quota adds to what that held.
    fn discard(&mut self, cx: Context<'_>, culprit: &Culprit, info: &super::CauseInfo, attempt: &Attempt, beside: bool);

    /// Names the actor of the latest finding, if it has none and is about this Workload.
    fn name_actor(&mut self, culprit: &Culprit, info: &super::CauseInfo, workload: &Sym, actor: &Actor);

    /// Since when the job has leaked, if a leak of it is firing.
    fn leaking_since(&self, job: JobId) -> Option<Time>;

    /// Since when some job has been waiting for something that a running Kueue would see to.
    fn kueue_work_due_since(&self) -> Option<Time>;
}
