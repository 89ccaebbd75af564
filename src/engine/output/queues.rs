//! Turns the quota tree and the lines into the report's queues and cohorts.

use std::collections::BTreeMap;

use super::Reader;
use crate::{
    engine::cluster::quota::{
        Amounts, Freed, Node, Queue, Use, add, asked_for, base_units, in_base_units, quantities, value_of,
    },
    model::{Amount, CohortReport, Quantities, QueueReport, QueueWait, QuotaRow, Sym},
};

const WAITING_NAMES: usize = 20;

/// What is held and leaked at or below a node.
#[derive(Default)]
struct Below {
    held: Amounts,
    leaked: Amounts,
    /// Some queue's Workloads are not all known.
    is_partial: bool,
}

impl Reader<'_> {
    pub fn queues(&self) -> (Vec<QueueReport>, Vec<CohortReport>) {
        let (cluster, quota) = (self.cx.cluster, self.cx.cluster.quota());
        let mut leaked = BTreeMap::<_, Amounts>::new();
        self.findings.firing_leaks().for_each(|leak| add(leaked.entry(&leak.queue).or_default(), &leak.held, 1));
        let mut users = BTreeMap::<&Sym, std::collections::BTreeSet<&Sym>>::new();
        for (queue, namespace) in quota.users() {
            users.entry(queue).or_default().insert(namespace);
        }
        let (mut queues, mut by_cohort) = (vec![], BTreeMap::<&Node, Below>::new());
        for (name, queue) in quota.queues() {
            if name.is_empty() || queue.spec.is_none() && queue.held.is_empty() {
                continue;
            }
            let leaked = leaked.remove(name).unwrap_or_default();
            let own = Below { held: queue.held.clone(), leaked, is_partial: !cluster.knows_use_of(name) };
            for cohort in quota.path(name).nodes().skip(1) {
                let sum = by_cohort.entry(cohort).or_default();
                add(&mut sum.held, &own.held, 1);
                add(&mut sum.leaked, &own.leaked, 1);
                sum.is_partial |= own.is_partial;
            }
            let namespaces = users.remove(name).into_iter().flatten().cloned().collect();
            queues.push(QueueReport { namespaces, ..self.queue(name, queue, &own) });
        }
        let cohorts = quota.tree().cohorts().map(|(name, branch)| CohortReport {
            cluster: cluster.name().clone(),
            name: name.clone(),
            parent: branch.parent.non_empty(),
            cycle: branch.in_cycle,
            quota: self.quota_rows(&branch.node, &by_cohort.remove(&branch.node).unwrap_or_default(), true),
        });
        (queues, cohorts.collect())
    }

    fn quota_rows(&self, node: &Node, below: &Below, is_defined: bool) -> Vec<QuotaRow> {
        let path = self.cx.cluster.quota().tree().path(node);
        let is_known = is_defined && !below.is_partial && !path.meets_cycle();
        let accounts = path.accounts().iter().map(|account| {
            (account, Amount { flavor: account.flavor.clone(), resource: account.resource.clone(), value: 0 })
        });
        let shown = accounts
            .filter(|(account, of)| account.nominal.is_some() || account.total() > 0 || value_of(&below.held, of) > 0);
        let rows = shown.map(|(account, of)| {
            let units = |value: i128| in_base_units(&of.resource, value);
            let (unused, available) =
                (account.total() - account.used(Use::Held), path.available(&of, Use::Held, &Freed::default()));
            QuotaRow {
                nominal: is_defined.then(|| units(account.nominal.unwrap_or(0).into())),
                held: units(value_of(&below.held, &of).into()),
                leaked: units(value_of(&below.leaked, &of).into()),
                borrowed: is_defined.then(|| units((-unused).max(0))),
                lent: is_known.then(|| units((unused - available).max(0))),
                available: is_known.then(|| units(available)),
                maximum: is_known.then(|| units(path.maximum(&of))),
                flavor: of.flavor.clone(),
                resource: of.resource.clone(),
                ..QuotaRow::default()
            }
        });
        rows.collect()
    }

    /// The waits that are in no queue's report, since their ClusterQueue is not known. Its name may be empty.
    pub(super) fn stray_waits(&self) -> Vec<(Sym, QueueWait)> {
        let queues = self.cx.cluster.quota().queues();
        let unknown = queues.filter(|(name, queue)| !name.is_empty() && queue.spec.is_none() && queue.held.is_empty());
        let mut all = vec![];
        for name in unknown.map(|(name, _)| name.clone()).chain([Sym::default()]) {
            all.extend(self.waits(&name).0.into_iter().map(|wait| (name.clone(), wait)));
        }
        all
    }

    /// A queue's waits by reason, and the names of those that have lasted longest.
    fn waits(&self, queue: &Sym) -> (Vec<QueueWait>, Vec<String>) {
        let (objects, lines) = (self.cx.cluster.objects(), self.cx.cluster.quota().lines());
        let (mut waits, mut longest) = (BTreeMap::new(), vec![]);
        for (line, (id, noted)) in lines.of_queue(queue).filter_map(|line| Some((line, lines.first(line)?))) {
            let empty = || QueueWait { reason: noted.reason, since: noted.since, ..QueueWait::default() };
            let (wait, length) = (waits.entry(noted.reason).or_insert_with(empty), lines.length(line));
            (wait.count, wait.since) = (wait.count + length, wait.since.min(noted.since));
            for amount in objects.workload(id).map(|first| asked_for(&first.pod_sets)).unwrap_or_default() {
                *wait.requests.entry(amount.resource.clone()).or_default() += base_units(&amount) * f64::from(length);
            }
            longest.extend(lines.members(line).take(WAITING_NAMES));
        }
        longest.sort_unstable();
        let names = longest.into_iter().take(WAITING_NAMES).filter_map(|(_, id)| Some(objects.workload(id)?.label()));
        (waits.into_values().collect(), names.collect())
    }

    fn queue(&self, name: &Sym, queue: &Queue, own: &Below) -> QueueReport {
        let cluster = self.cx.cluster;
        let mut flavors = BTreeMap::<_, Quantities>::new();
        for amount in &queue.held {
            flavors.entry(amount.flavor.clone()).or_default().insert(amount.resource.clone(), base_units(amount));
        }
        let ((waits, waiting), inactive_reason) = (self.waits(name), cluster.inactive_reason(name));
        let is_told = queue.facts().is_some_and(|facts| facts.activity.is_some());
        QueueReport {
            cluster: cluster.name().clone(),
            name: name.clone(),
            cohort: queue.spec.as_ref().and_then(|spec| spec.cohort.non_empty()),
            held: quantities(&queue.held),
            leaked: quantities(&own.leaked),
            flavors,
            nominal: queue.spec.as_ref().map(|spec| quantities(&spec.nominal)),
            quota: self.quota_rows(&Node::Queue(name.clone()), own, queue.spec.is_some()),
            complete: !own.is_partial,
            active: (is_told || inactive_reason.is_some()).then_some(inactive_reason.is_none()),
            inactive_reason,
            waiting,
            waiting_count: waits.iter().map(|wait| wait.count).sum(),
            waits,
            ..QueueReport::default()
        }
    }
}
