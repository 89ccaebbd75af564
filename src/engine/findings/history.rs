//! Each job's short memory of what happened to it, which becomes the evidence of its findings.

use super::{Findings, story};
use crate::{
    engine::{
        cluster::{Act, Cluster, DeletionStep, JobId, Object, OwnerChange, PodChange, Transition, WorkloadChange},
        rules::Evidence,
    },
    model::{Role, WriteTrace},
    stored::{choice, record},
};

const KEPT: usize = 12;

#[derive(Clone)]
pub struct HistoryEntry {
    pub evidence: Evidence,
    pub landmark: Option<Landmark>,
    /// The version at which a watch showed it, until the audit log names that version's actor. Otherwise zero.
    pub unnamed_version: u64,
}

record!(HistoryEntry as HistoryEntryForm {
    "evidence" evidence: Evidence, "landmark" landmark: Option<Landmark>, "unnamedVersion" unnamed_version: u64,
});

/// A change that a watch may show before the audit log names its actor.
#[derive(Clone, Copy, PartialEq)]
pub enum Landmark {
    Creation,
    Deletion,
}

choice!(Landmark as LandmarkForm { "creation" Creation, "deletion" Deletion });

impl Findings {
    pub(super) fn history_of(&self, job: JobId) -> impl Iterator<Item = &Evidence> {
        self.histories.get(&job).into_iter().flatten().map(|entry| &entry.evidence)
    }

    pub(super) fn add_to_history(
        &mut self,
        cluster: &Cluster,
        act: Act<'_>,
        write: Option<WriteTrace>,
        transition: &Transition,
    ) -> Option<()> {
        let object = |id| cluster.objects().get(id);
        let entry = |object: &Object, landmark| {
            Some(HistoryEntry {
                evidence: Evidence::new(act, &object.kind, &object.name, story::words(cluster, transition)?),
                landmark,
                unnamed_version: write
                    .filter(|write| write.watched && act.is_witnessed())
                    .and_then(|write| write.version)
                    .unwrap_or(0),
            })
        };
        match *transition {
            Transition::Workload { id, job, ref change } => {
                let landmark = match change {
                    WorkloadChange::CreatorNamed => {
                        return self.name_actor_of(job, object(id)?, act, Landmark::Creation);
                    }
                    WorkloadChange::DeleterNamed { .. } => {
                        return self.name_actor_of(job, object(id)?, act, Landmark::Deletion);
                    }
                    WorkloadChange::KueueFinalizerRemoved => return None,
                    WorkloadChange::Created => Some(Landmark::Creation),
                    WorkloadChange::Deletion(DeletionStep::Requested | DeletionStep::Deleted) => {
                        Some(Landmark::Deletion)
                    }
                    _ => None,
                };
                self.remember(job, entry(object(id)?, landmark)?);
            }
            Transition::Pod { id, job, change: PodChange::LastToEnd } => self.remember(job, entry(object(id)?, None)?),
            Transition::Owner { change: OwnerChange::Created | OwnerChange::Resumed, .. } => {}
            Transition::Owner { id, .. } => {
                for job in cluster.jobs().under(id) {
                    self.remember(cluster.jobs().resolve(job), entry(object(id)?, None)?);
                }
            }
            Transition::Written { id, write: written } if !written.told && act.actor().is_some() => {
                let object = object(id).filter(|object| cluster.coverage().is_watched(&object.kind))?;
                let version = write?.version.filter(|version| *version > 0)?;
                let under = (object.role() == Role::Owner).then(|| cluster.jobs().under(id)).into_iter().flatten();
                for job in under.map(|job| cluster.jobs().resolve(job)).chain(cluster.job_of(id)) {
                    self.name_actor_of_version(job, object, act, version);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn remember(&mut self, job: JobId, entry: HistoryEntry) {
        let history = self.histories.entry(&job);
        let mut entries = std::mem::take(history).into_vec();
        if entries.len() == KEPT {
            entries.remove(0);
        }
        entries.reserve_exact(1);
        entries.push(entry);
        *history = entries.into();
    }

    fn name_actor_of_version(&mut self, job: JobId, object: &Object, act: Act<'_>, version: u64) -> Option<()> {
        let is_it = |entry: &HistoryEntry| entry.unnamed_version == version && entry.evidence.name == object.name;
        let actor =
            act.actor().filter(|_| self.histories.get(&job).is_some_and(|history| history.iter().any(is_it)))?;
        for entry in self.histories.entry(&job).iter_mut().filter(|entry| is_it(entry)) {
            (entry.evidence.actor, entry.evidence.audit_id) = (actor.name.clone(), act.audit_id().cloned());
            entry.unnamed_version = 0;
        }
        Some(())
    }

    /// Names the actor of a change that a watch, or a later version, showed first.
    fn name_actor_of(&mut self, job: JobId, object: &Object, act: Act<'_>, landmark: Landmark) -> Option<()> {
        let actor = act.actor()?;
        let is_it = |entry: &HistoryEntry| {
            entry.landmark == Some(landmark) && entry.evidence.actor.is_empty() && entry.evidence.name == object.name
        };
        let index = self.histories.get(&job)?.iter().rposition(is_it)?;
        let evidence = &mut self.histories.entry(&job)[index].evidence;
        (evidence.actor, evidence.audit_id) = (actor.name.clone(), act.audit_id().cloned());
        Some(())
    }
}
