//! ClusterQueues, LocalQueues, Cohorts, flavors and admission checks. The ledger is summed again at load.

use std::sync::Arc;

use serde::Deserialize;

use super::{NewRows, OldRows, tag, time};
use crate::{
    engine::cluster::quota::{self, DefinitionId, Stamp},
    model::{ClusterQueueBody, KUEUE_GROUP, Kind, ObjectRef, Sym},
    stored::v1,
};

#[derive(Deserialize)]
struct Queue {
    changed: v1::Time,
    rose: v1::Time,
    spec: Option<v1::ClusterQueueBody>,
    version: u64,
    created: Option<v1::Time>,
    seen: v1::Time,
    review_due: bool,
}

impl From<Queue> for quota::Queue {
    fn from(old: Queue) -> Self {
        let spec: Option<Arc<ClusterQueueBody>> = old.spec.map(|spec| Arc::new(spec.into()));
        let (changed, seen) = (old.changed.into(), old.seen.into());
        let mut attested = quota::Amounts::new();
        // A total from before the ledger's last change says nothing.
        let total = spec.as_ref().and_then(|spec| spec.reserved.as_deref()).filter(|_| seen >= changed);
        quota::add(&mut attested, total.unwrap_or_default(), 1);
        let (rose, created, review_due) = (old.rose.into(), time(old.created), old.review_due);
        Self { attested, changed, rose, spec, created, seen, review_due, ..Self::default() }
    }
}

#[derive(Deserialize)]
struct LocalQueue {
    cluster_queue: Sym,
    exists: bool,
    stopped: bool,
}

/// Only a ClusterQueue had a version. With a stamp, each object is gone once a list lacks it.
fn stamp(kind: &str, name: &Sym) -> (DefinitionId, Stamp) {
    let object = ObjectRef { kind: Kind::new(KUEUE_GROUP, kind), name: name.clone(), ..ObjectRef::default() };
    (DefinitionId::of(&object), Stamp { object, ..Stamp::default() })
}

pub(super) fn migrate(old: &OldRows<'_>, new: &mut NewRows) -> anyhow::Result<()> {
    let mut stamps = vec![];
    for (name, queue) in old.rows::<Sym, Queue>(tag::QUEUES)? {
        let ((id, stamp), version, queue) = (stamp("ClusterQueue", &name), queue.version, quota::Queue::from(queue));
        stamps.extend(queue.spec.is_some().then_some((id, Stamp { version, seen: queue.seen, ..stamp })));
        new.put("queues", name, queue);
    }
    for (id, LocalQueue { cluster_queue, exists, stopped }) in old.rows::<u64, LocalQueue>(tag::LOCAL_QUEUES)? {
        // A row without a ClusterQueue only counted waiting Workloads. A LocalQueue's name was not kept.
        if !cluster_queue.is_empty() {
            let id = DefinitionId::from_number(id);
            stamps.extend(exists.then(|| (id, stamp("LocalQueue", &Sym::default()).1)));
            new.put("local-queues", id, quota::LocalQueue { cluster_queue, exists, stopped });
        }
    }
    for (cohort, parent) in old.rows::<Sym, Sym>(tag::COHORT_PARENTS)? {
        stamps.push(stamp("Cohort", &cohort));
        new.put("cohorts", cohort, quota::Cohort { parent, groups: vec![] });
    }
    for (flavor, constrained) in old.rows::<Sym, bool>(tag::FLAVORS)? {
        stamps.push(stamp("ResourceFlavor", &flavor));
        new.put("flavors", flavor, quota::Flavor { constrained, facts: None });
    }
    for (check, is_multikueue) in old.rows::<Sym, bool>(tag::CHECKS)? {
        stamps.push(stamp("AdmissionCheck", &check));
        new.put("admission-checks", check, is_multikueue);
    }
    stamps.into_iter().for_each(|(id, stamp)| new.put("definitions", id, stamp));
    Ok(())
}
