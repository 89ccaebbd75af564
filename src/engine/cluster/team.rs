//! Which team a job is of, by the label that the configuration names.

use super::{Cluster, JobId, Object};
use crate::model::{Change, Sym, Verb};

impl Cluster {
    /// The label of the job's owner, or else of its Workload, or else of its namespace. It is empty if none has it.
    pub fn team_of(&self, job: JobId, owner: &Object) -> Sym {
        let of_workload = || self.workloads_of(job).find_map(|workload| workload.object.team.non_empty());
        let of_namespace = || self.namespace_teams.get(&owner.namespace).cloned();
        owner.team.non_empty().or_else(of_workload).or_else(of_namespace).unwrap_or_default()
    }

    pub(super) fn note_namespace_team(&mut self, change: &Change) {
        let (name, meta) = (&change.object.name, change.body.as_ref().and_then(|body| body.meta.as_ref()));
        // A namespace that is being deleted still has jobs, and they keep their team until it has gone.
        let is_gone = change.verb == Verb::Remove;
        match meta.and_then(|meta| meta.team.non_empty()).filter(|_| !is_gone) {
            Some(team) => self.namespace_teams.insert(name.clone(), team),
            None if is_gone || meta.is_some() => drop(self.namespace_teams.remove(name)),
            None => {}
        }
    }
}
