//! Whom a leak keeps waiting, and when that or its size makes it critical.

use std::time::Duration;

use super::FindingRecord;
use crate::{
    engine::{
        cluster::{
            Cluster, SILENCE, Workload,
            quota::{Amounts, add, fits, quantities, value_of},
        },
        rules::Context,
    },
    model::{Amount, Severity, Time, gpus},
};

const BLOCKED_NAMES: usize = 20;

/// Brings a firing leak's waiters and severity up to date. Gives when its size alone will make it critical.
pub(super) fn weigh_leak(cx: Context<'_>, leak: &mut FindingRecord) -> Option<Time> {
    let limit = f64::from(cx.settings.thresholds(&leak.namespace, &leak.queue).critical_gpu_hours) * 3600.0;
    if note_blocked(cx.cluster, leak) || gpus(&leak.wasted(cx.cluster)) >= limit {
        leak.severity = Severity::Critical;
    }
    // This is counted from the last accrual, so that the deadline stays put between changes.
    let left = limit - gpus(&leak.spending.totals);
    let wait = Duration::try_from_secs_f64(left / gpus(&quantities(&leak.wasting)) + 0.001).ok()?;
    // Unseen time wastes nothing, so the limit would stay the same moment away throughout it.
    let wait = if cx.cluster.coverage().is_unseen() { wait.max(SILENCE) } else { wait };
    (leak.severity != Severity::Critical).then(|| leak.spending.until + wait)
}

/// Notes who waits for what a leak holds. Gives whether freeing it would let one of them fit.
fn note_blocked(cluster: &Cluster, leak: &mut FindingRecord) -> bool {
    let quota = cluster.quota();
    let peers = quota.peers(&leak.queue);
    let (mut free, mut frees_one) = (Amounts::new(), false);
    for queue in peers.iter().filter_map(|peer| quota.queue(peer)) {
        add(&mut free, queue.spec.as_ref().map_or(&[], |spec| &spec.nominal), 1);
        add(&mut free, &queue.held, -1);
    }
    (leak.blocked, leak.blocked_count) = (vec![], 0);
    for peer in &peers {
        let spec = quota.queue(peer).and_then(|queue| queue.spec.as_deref());
        let same = |a: &Amount, b: &Amount| a.flavor == b.flavor && a.resource == b.resource;
        let is_usable = |held: &&Amount| spec.is_none_or(|spec| spec.nominal.iter().any(|nominal| same(nominal, held)));
        let wants = |waiter: &Workload<'_>| {
            let mut requests = waiter.pod_sets.iter().flat_map(|pod_set| &pod_set.amounts);
            requests.any(|want| leak.held.iter().filter(is_usable).any(|held| held.resource == want.resource))
        };
        let room = |freed: &[Amount]| -> Vec<Amount> {
            let Some(spec) = spec else { return freed.to_vec() };
            let left = |nominal: &Amount| value_of(&free, nominal).saturating_add(value_of(freed, nominal));
            spec.nominal.iter().map(|nominal| Amount { value: left(nominal), ..nominal.clone() }).collect()
        };
        let (before, after) = (room(&[]), room(&leak.held));
        let waiters = cluster.waiters(peer);
        let (unexamined, examined) = (quota.waiting_count(peer).saturating_sub(waiters.len() as u32), waiters.len());
        let blocked: Vec<_> = waiters.into_iter().filter(wants).collect();
        frees_one |= blocked.iter().any(|waiter| fits(&waiter.pod_sets, &after) && !fits(&waiter.pod_sets, &before));
        // Those behind a line that is blocked throughout are blocked too.
        leak.blocked_count += blocked.len() as u32 + if blocked.len() == examined { unexamined } else { 0 };
        leak.blocked.extend(blocked.iter().take(BLOCKED_NAMES - leak.blocked.len()).map(Workload::label));
    }
    frees_one
}
