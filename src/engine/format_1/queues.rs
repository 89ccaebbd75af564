//! ClusterQueues, LocalQueues, Cohorts, flavors and admission checks. The ledger is summed again at load.

use std::sync::Arc;

use serde::Deserialize;

use super::{NewRows, OldRows, tag, time};
use crate::{
    engine::cluster::quota::{self, LocalQueueId},
    model::Sym,
    stored::v1,
};

#[derive(Deserialize)]
struct Queue {
    peak: Vec<v1::Amount>,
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
        Self {
            held: Default::default(),
            peak: v1::each(old.peak),
            changed: old.changed.into(),
            rose: old.rose.into(),
            spec: old.spec.map(|spec| Arc::new(spec.into())),
            version: old.version,
            created: time(old.created),
            seen: old.seen.into(),
            review_due: old.review_due,
        }
    }
}

#[derive(Deserialize)]
struct LocalQueue {
    cluster_queue: Sym,
    exists: bool,
    stopped: bool,
}

pub(super) fn migrate(old: &OldRows<'_>, new: &mut NewRows) -> anyhow::Result<()> {
    for (name, queue) in old.rows::<Sym, Queue>(tag::QUEUES)? {
        new.put("queues", name, quota::Queue::from(queue));
    }
    for (id, LocalQueue { cluster_queue, exists, stopped }) in old.rows::<u64, LocalQueue>(tag::LOCAL_QUEUES)? {
        let queue = quota::LocalQueue { cluster_queue, exists, stopped, waiting: 0 };
        new.put("local-queues", LocalQueueId::from_number(id), queue);
    }
    for (cohort, parent) in old.rows::<Sym, Sym>(tag::COHORT_PARENTS)? {
        new.put("cohort-parents", cohort, parent);
    }
    for (flavor, is_constrained) in old.rows::<Sym, bool>(tag::FLAVORS)? {
        new.put("flavors", flavor, is_constrained);
    }
    for (check, is_multikueue) in old.rows::<Sym, bool>(tag::CHECKS)? {
        new.put("admission-checks", check, is_multikueue);
    }
    Ok(())
}
