//! What remedies are made of. A rule adds checks, advice and actions to its [`Words`], in that order.
//!
//! An action can only be made from an [`Edit`], which ties it to a UID, and is dropped unless it is safe to offer.

mod actions;
mod checks;
mod command;
mod hindrance;

pub use self::command::Edit;
use super::{JobView, Words};
use crate::{
    engine::cluster::{Cluster, NameId, Object},
    model::{Cause, Kind, Outcome, Step, StepKind},
};

/// What decides whether a finding may offer an action.
#[derive(Default)]
pub struct Standing {
    pub is_pending: bool,
    pub is_suspected: bool,
    /// Kueue's outage accounts for it.
    pub is_explained: bool,
    /// The causes of the related findings that are firing.
    pub related: Vec<Cause>,
}

impl<'a> Words<'a> {
    /// Adds something to know. It is shown whatever the finding's state.
    pub fn advise(&mut self, text: &'static str) {
        self.add(StepKind::Advice, text, None, None);
    }

    /// Adds a read-only kubectl command, in the finding's namespace.
    pub fn check(&mut self, purpose: &'static str, arguments: &[&str]) {
        self.check_in(self.finding.namespace, purpose, arguments);
    }

    /// Adds a read-only kubectl command about objects that have no namespace.
    pub fn check_cluster(&mut self, purpose: &'static str, arguments: &[&str]) {
        self.check_in("", purpose, arguments);
    }

    fn check_in(&mut self, namespace: &str, purpose: &'static str, arguments: &[&str]) {
        self.add(StepKind::Check, purpose, Some(self.kubectl_line(namespace, arguments)), None);
    }

    /// Adds an action for which there is no safe command.
    pub fn by_hand(&mut self, purpose: &'static str) {
        self.add(StepKind::Action, purpose, None, None);
    }

    /// Adds an action. Each edit is made only if those before it succeeded. `destroys` follows the words "It destroys".
    pub fn act(&mut self, purpose: &'static str, destroys: Option<&'static str>, edits: &[Edit<'_>]) {
        match edits.iter().map(|edit| self.edit_line(edit)).collect::<Option<Vec<_>>>() {
            Some(lines) if !lines.is_empty() => self.add(StepKind::Action, purpose, Some(lines.join(" && ")), destroys),
            _ => self.by_hand("No safe command can be given, because the object was never seen with its UID."),
        }
    }

    fn add(&mut self, kind: StepKind, purpose: &'static str, command: Option<String>, destroys: Option<&'static str>) {
        let step = Step { kind, purpose: purpose.into(), command, destroys: destroys.map(Into::into) };
        if !self.steps.contains(&step) {
            self.steps.push(step);
        }
    }

    /// Whether a related finding of this cause is firing.
    pub fn is_related_to(&self, cause: Cause) -> bool {
        self.standing.related.contains(&cause)
    }

    /// Whether the finding's job has ended in this state.
    pub fn ended_as(&self, state: &str) -> bool {
        self.job().is_some_and(|job| job.subject.is_owner_that(|owner| owner.body.state == state))
    }

    /// The cluster as it is now, which may be long after the finding fired.
    pub fn cluster(&self) -> &'a Cluster {
        self.cx.cluster
    }

    /// The finding's job as it is now. Another job that has taken its names does not count.
    pub fn job(&self) -> Option<JobView<'a>> {
        let (cluster, subject) = (self.cx.cluster, &self.finding.subject.object);
        let named =
            |name: &str| cluster.objects().find(NameId::new(&Kind::workload(), self.finding.namespace, name), None);
        let workloads = self.finding.workloads.iter().rev().filter_map(|name| named(name));
        let jobs =
            cluster.objects().find_object(subject).into_iter().chain(workloads).filter_map(|id| cluster.job_of(id));
        let is_subject = |object: &Object| object.name == subject.name && object.uid == subject.uid;
        jobs.filter_map(|id| JobView::new(self.cx, id)).find(|job| is_subject(job.subject) || is_subject(job.owner()))
    }

    /// Why the finding offers no action, if it does not.
    fn restraint(&self) -> Option<&'static str> {
        match self.finding.outcome {
            Some(Outcome::Recovered | Outcome::Removed | Outcome::Retracted) => {
                Some("This has ended, so there is nothing to undo.")
            }
            Some(Outcome::Deactivated | Outcome::KilledWhileStuck) => None,
            None if self.standing.is_pending => Some("This may still end by itself, so no action is offered yet."),
            None if self.standing.is_explained => {
                Some("Kueue is down, and will see to this once it is back. Follow the remedy for that first.")
            }
            None if self.standing.is_suspected => {
                Some("This is only suspected, so no action is offered. The checks show whether it is so.")
            }
            None => None,
        }
    }

    /// The remedy, with its checks first.
    pub fn steps(mut self) -> Vec<Step> {
        if let Some(restraint) =
            self.restraint().filter(|_| self.steps.iter().any(|step| step.kind == StepKind::Action))
        {
            self.steps.retain(|step| step.kind != StepKind::Action);
            self.advise(restraint);
        }
        self.steps.sort_by_key(|step| step.kind != StepKind::Check);
        self.steps
    }
}
