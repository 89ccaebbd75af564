//! What a rule is.

use std::time::Duration;

use super::{Culprit, Evidence, JobView, KnownBug, Reporter, Settings, Witnesses, Words};
use crate::{
    engine::{
        cluster::{
            Act, Cluster, Transition,
            quota::{Amounts, Rival},
        },
        undo::Tables,
    },
    model::{Cause, FindingKind, Outcome, Reason, Severity, Sym, Time},
};

/// What every rule may read.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
}

/// Something that the input must show for a cause to be found. Without it, the cause is in a blind spot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The state of every Workload.
    Workloads,
    /// The state of every pod.
    Pods,
    /// The state of the objects that own Workloads.
    Owners,
    /// The queues, Cohorts and flavors.
    Queues,
    /// A tree of Cohorts from which what is available can be worked out.
    QuotaTree,
    /// All that has a say in whether a waiting Workload fits.
    CertainFit,
    /// The labels of the Namespaces.
    Namespaces,
    /// Each write to a Workload, from the audit log or a watch.
    WorkloadWrites,
    /// Evictions as they happen, from Workloads' bodies or from Events.
    Evictions,
    /// Refused writes, which only the audit log has.
    Refusals,
    /// Kueue's lease, or the failed calls to its webhooks.
    KueueSigns,
}

/// A cause that a rule can find.
#[derive(Clone, Copy, Debug)]
pub struct CauseInfo {
    pub kind: FindingKind,
    pub cause: Cause,
    pub needs: &'static [Need],
    /// A running Kueue would see to it, so Kueue being down is enough to explain it.
    pub kueues_work: bool,
}

/// A rule either counts transitions and raises its findings itself, in [`observe`](Self::observe), or is *timed*: it
/// makes a [`claim`](Self::claim) about a job, which becomes a finding once it has held for long enough.
pub trait Rule: Default + Tables {
    /// What its findings keep for their wording.
    type Detail: Explain;

    const CAUSES: &'static [CauseInfo];

    fn observe(&mut self, _cx: Context<'_>, _act: Act<'_>, _transition: &Transition, _findings: &mut dyn Reporter) {}

    /// Looks at the cluster as a whole. This is called after each audit record and tick of the watch, and before any timed finding fires.
    fn review(&mut self, _cx: Context<'_>, _findings: &mut dyn Reporter) {}

    /// Updates the rule's own state from a job that has changed, just before the claims about it are asked for.
    fn follow(&mut self, _job: &JobView<'_>) {}

    /// Drops the state that is kept only for a time.
    fn expire(&mut self, _now: Time) {}

    /// Says that one of its causes holds for the job now.
    fn claim(&self, _job: &JobView<'_>) -> Option<Claim> {
        None
    }

    /// Says what the job's present claim is about.
    fn describe(&self, _job: &JobView<'_>, _cause: Cause) -> Option<Description<Self::Detail>> {
        None
    }

    /// Says how a finding ends, now that its claim no longer holds.
    fn outcome(&self, job: &JobView<'_>) -> Outcome {
        job.plain_outcome()
    }
}

/// The wording of a rule's findings.
pub trait Explain {
    /// Gives the summary, and adds the remedy to `words`.
    fn explain(&self, words: &mut Words<'_>) -> String;

    /// Why it happens, where the cluster says so.
    fn reason(&self) -> Option<Reason> {
        None
    }

    /// The severity with which a finding starts.
    fn severity(&self) -> Severity {
        Severity::Warning
    }

    /// The other side of the preemptions that the finding is about, and the cause of their findings that are related.
    fn rivals(&self) -> Option<(&[Rival], Cause)> {
        None
    }

    fn preemptors(&self) -> &[Rival] {
        &[]
    }

    /// The public bugs whose signature the finding has, the likeliest first.
    fn known_bugs(&self, _words: &Words<'_>) -> Vec<&'static KnownBug> {
        vec![]
    }
}

/// A rule's statement that its condition holds now.
pub struct Claim {
    pub kind: FindingKind,
    pub cause: Cause,
    /// How long it must hold before it fires.
    pub after: Duration,
    /// The time starts again when this changes.
    pub variant: u64,
    /// It cannot have begun before this, whatever was thought earlier.
    pub onset_not_before: Time,
    /// If the claim is new, it began no earlier than this.
    pub initial_onset: Time,
    pub fire_not_before: Time,
    /// It rests on records that are older than its onset, so none may have been lost since this time.
    pub needs_records_since: Option<Time>,
    pub witnesses: Witnesses,
    /// Something speaks against it that does not disprove it.
    pub doubtful: bool,
    /// If a finding in its slot fires for another cause or variant, this claim carries it on. Otherwise that one ends.
    pub carries_on: bool,
}

impl Claim {
    pub fn new(kind: FindingKind, cause: Cause, after: Duration) -> Self {
        Self {
            kind,
            cause,
            after,
            variant: 0,
            onset_not_before: Time::MIN,
            initial_onset: Time::MIN,
            fire_not_before: Time::MIN,
            needs_records_since: None,
            witnesses: Witnesses::None,
            doubtful: false,
            carries_on: true,
        }
    }

    pub fn heard_by(self, witnesses: Witnesses) -> Self {
        Self { witnesses, ..self }
    }
}

/// What a claim is about.
pub struct Description<D> {
    pub detail: D,
    /// The quota that it concerns.
    pub held: Amounts,
    pub workloads: Vec<Sym>,
    /// The state that the claim rests on, since its history may be older than the log. It is dated by the onset.
    pub state: Option<Evidence>,
    /// Whom the finding is about, if not the job's owner.
    pub culprit: Option<Culprit>,
}

impl<D> Description<D> {
    /// A description that concerns all of the job's Workloads, and no quota.
    pub fn new(job: &JobView<'_>, detail: D) -> Self {
        let workloads = job.cluster.workloads_of(job.id).map(|workload| workload.object.name.clone()).collect();
        Self { detail, held: Amounts::new(), workloads, state: None, culprit: None }
    }

    pub(in crate::engine::rules) fn map<E>(self, wrap: impl FnOnce(D) -> E) -> Description<E> {
        Description {
            detail: wrap(self.detail),
            held: self.held,
            workloads: self.workloads,
            state: self.state,
            culprit: self.culprit,
        }
    }
}
