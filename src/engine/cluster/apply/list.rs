//! Lists and snapshots. What a complete list does not have is gone.

use crate::{
    engine::cluster::{Cluster, Object},
    model::{Kind, Sym},
};

impl Cluster {
    pub(super) fn apply_listed(&mut self, kind: &Kind, namespaces: Option<&[Sym]>, watched: bool) {
        self.coverage.end_list(kind, namespaces, watched);
        self.sweep();
    }

    pub(super) fn apply_lapsed(&mut self, kind: &Kind, why: &Sym) {
        if self.coverage.lapse(kind, why) {
            self.sweep();
        }
    }

    pub(in crate::engine::cluster) fn go_on_without_overdue_lists(&mut self) {
        if self.coverage.stop_awaiting_overdue_lists() {
            self.sweep();
        }
    }

    /// After the last list of a round, ends the objects that were missing and has every job judged.
    fn sweep(&mut self) {
        if self.coverage.is_listing() {
            return;
        }
        let is_missing = |object: &Object| {
            !object.is_gone()
                && !object.is_pod_group()
                && self.coverage.list_missed(&object.kind, &object.namespace, object.seen)
        };
        let mut missing: Vec<_> =
            self.objects.iter().filter(|(_, object)| is_missing(object)).map(|(id, _)| id).collect();
        missing.sort_unstable();
        missing.into_iter().for_each(|id| self.infer_gone(id));
        self.sweep_queueing();
        self.coverage.end_sweep();
        self.jobs.touch_all();
    }
}
