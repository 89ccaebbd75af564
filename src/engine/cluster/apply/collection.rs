//! A delete of a collection of Workloads whose items were not logged.

use std::collections::BTreeMap;

use super::write::ATTRIBUTION;
use crate::{
    engine::cluster::{Act, Cluster, ObjectId, Workload},
    model::{Change, Selection, Sym, Verb},
};

impl Cluster {
    /// Takes it for a bodiless delete of each Workload that it may have meant. Such a delete counts only once the
    /// Workload turns out to be gone, so one that was spared comes to no harm.
    pub(super) fn apply_collection_delete(&mut self, change: &Change, act: Act<'_>, selection: Option<&Selection>) {
        let mut meant = BTreeMap::<&Sym, Workload<'_>>::new();
        let in_namespace = self.objects.iter().filter(|(_, object)| object.namespace == change.object.namespace);
        for workload in in_namespace.filter_map(|(id, _)| self.objects.workload(id)) {
            let is_candidate = match &workload.object.deletion {
                None => workload.object.was_seen(),
                Some(deletion) => deletion.by.is_none() && self.now.since(deletion.requested) <= ATTRIBUTION,
            };
            if is_candidate && selection.is_none_or(|selection| self.may_select(selection, workload)) {
                // The record is written when the last item is deleted. By then the first may have a successor.
                let rank = |it: &Workload<'_>| (it.object.deletion.as_ref().map(|deletion| deletion.requested), it.id);
                let best = meant.entry(&workload.object.name).or_insert(workload);
                *best = std::cmp::max_by_key(*best, workload, rank);
            }
        }
        let meant: Vec<(ObjectId, _)> = meant.into_values().map(|it| (it.id, it.object.reference())).collect();
        for (id, object) in meant {
            let single = Change { object, verb: Verb::Delete, origin: change.origin.clone(), body: None, write: None };
            self.apply_to(id, &single, act);
        }
    }

    fn may_select(&self, selection: &Selection, workload: Workload<'_>) -> bool {
        let subject = workload.job.and_then(|job| self.objects.get(self.jobs.get(job)?.workload_owner));
        let uids = selection.owner_uid.as_ref().zip(subject.and_then(|subject| subject.uid.as_ref()));
        (selection.name.is_empty() || selection.name == workload.object.name)
            && (selection.queue.is_empty() || !workload.read || selection.queue == workload.local_queue)
            && uids.is_none_or(|(wanted, uid)| wanted == uid)
    }
}
