//! How long each ClusterQueue's latest Workloads had to wait, and what that says about one that waits now.

use std::time::Duration;

use super::workloads::requests;
use crate::{
    engine::{
        cluster::{Act, Cluster, Transition, Workload, WorkloadChange, quota::quantities},
        undo::{Expiring, tables},
    },
    model::{DAY, ExpectedWait, Sym, Time, gpus},
    stored::record,
};

const REMEMBERED: usize = 64;
const FEWEST_SAMPLES: usize = 8;
/// A Workload that was admitted sooner found room at once, which says nothing about one that did not.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct PastWait {
    from: Time,
    to: Time,
    priority: Option<i32>,
    /// Its GPUs, or without any its cores, negated.
    size: f64,
}

record!(PastWait as PastWaitForm { "from" from: Time, "to" to: Time, "priority" priority: Option<i32>, "size" size: f64 });

#[derive(Default)]
pub struct PastWaits {
    /// By ClusterQueue, oldest first.
    waits: Expiring<Sym, Vec<PastWait>>,
}

tables!(PastWaits { stored { "past-waits" waits } });

fn size(workload: Workload<'_>) -> f64 {
    let requests = quantities(&requests(workload));
    Some(gpus(&requests))
        .filter(|gpus| *gpus > 0.0)
        .unwrap_or_else(|| -requests.get("cpu").copied().unwrap_or_default())
}

impl PastWaits {
    pub fn expire(&mut self, now: Time) {
        self.waits.expire(now);
    }

    pub fn observe(&mut self, cluster: &Cluster, act: Act<'_>, transition: &Transition) -> Option<()> {
        let Transition::Workload { id, change: WorkloadChange::Admitted { waited }, .. } = transition else {
            return None;
        };
        let waited = waited.filter(|waited| *waited >= SHORTEST_WAIT && act.is_witnessed())?;
        let workload = cluster.objects().workload(*id)?;
        let waits = self.waits.renew(&workload.cluster_queue, cluster.now() + DAY);
        waits.drain(..waits.len().saturating_sub(REMEMBERED - 1));
        let priority = workload.queueing.priority;
        waits.push(PastWait { from: act.time - waited, to: act.time, priority, size: size(workload) });
        Some(())
    }

    /// `None` unless enough Workloads of its priority and about its size have waited longer within the last day. One of
    /// them must also have outlasted `longest`, the longest wait of those just ahead, or the queue has since slowed down.
    pub fn expect(
        &self,
        queue: &Sym,
        workload: Workload<'_>,
        waited: Duration,
        longest: Duration,
        now: Time,
    ) -> Option<ExpectedWait> {
        let own_size = size(workload);
        let is_similar = |past: &&PastWait| {
            past.priority == workload.queueing.priority
                && (0.5..=2.0).contains(&(past.size / own_size))
                && now.since(past.to) <= DAY
        };
        let lengths = self.waits.get(queue)?.iter().filter(is_similar).map(|past| past.to.since(past.from));
        let mut lengths: Vec<_> = lengths.filter(|length| *length > waited).collect();
        lengths.sort_unstable();
        let left = |index: usize| (lengths[index] - waited).as_secs_f64().ceil();
        (lengths.len() >= FEWEST_SAMPLES && lengths.last() > Some(&longest)).then(|| ExpectedWait {
            samples: lengths.len() as u32,
            median_seconds: left(lengths.len() / 2),
            longest_seconds: left(lengths.len() - 1),
        })
    }
}
