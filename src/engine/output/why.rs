//! Gathers the facts of an answer about one job. They are put into words outside the engine.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{
    PastWaits, Reader, names,
    workloads::{Describer, flavor_amounts, is_same_owner, is_unfinished, requests, scarcest},
};
use crate::{
    engine::cluster::{
        Cluster, Object, ObjectId, Workload,
        quota::{Amounts, add, quantities, value_of},
    },
    model::{
        Amount, Answer, Cause, Filter, Finding, JobName, Kind, Rival, Standing, Surroundings, Sym, Time, Unseen,
        WaitReason, WorkloadState,
    },
};

const RIVALS_NAMED: usize = 3;
const LOCAL_QUEUES_NAMED: usize = 5;
/// The same name in more namespaces than this is better asked for with one of them.
const MOST_ANSWERS: usize = 20;

pub fn why(reader: Reader<'_>, past: &PastWaits, name: &JobName, filter: &Filter) -> Vec<Answer> {
    let meant = names::resolve(reader.cx.cluster, name, filter);
    let mut asker = Asker { reader, cluster: reader.cx.cluster, past, describer: Describer::new(reader) };
    meant.into_iter().filter_map(|(owner, named)| asker.answer(owner, named, filter)).take(MOST_ANSWERS).collect()
}

struct Asker<'a> {
    reader: Reader<'a>,
    cluster: &'a Cluster,
    past: &'a PastWaits,
    describer: Describer<'a>,
}

impl<'a> Asker<'a> {
    fn answer(&mut self, owner_id: ObjectId, named: ObjectId, filter: &Filter) -> Option<Answer> {
        let (cluster, owner) = (self.cluster, self.cluster.objects().get(owner_id)?);
        let mut jobs: Vec<_> = cluster.jobs().under(owner_id).into_iter().chain(cluster.job_of(named)).collect();
        jobs.sort_unstable();
        jobs.dedup();
        let all: Vec<_> = jobs.into_iter().flat_map(|job| cluster.workloads_of(job)).collect();
        let unfinished: Vec<_> = all.iter().copied().filter(is_unfinished).collect();
        let is_waiting = |workload: &Workload<'_>| self.describer.state(*workload) == WorkloadState::Waiting;
        let chosen = unfinished.iter().copied().max_by_key(|workload| {
            let is_named = (workload.id == named, cluster.job_of(workload.id) == cluster.job_of(named));
            let is_idle = self.describer.state(*workload) != WorkloadState::Running;
            (is_named, is_waiting(workload), is_idle, Reverse(self.describer.since(*workload)), workload.id)
        });
        let mut answer = Answer {
            cluster: cluster.name().clone(),
            namespace: owner.namespace.clone(),
            owner: owner.as_owner(),
            at: cluster.now(),
            workload_count: unfinished.len() as u32,
            waiting_count: unfinished.iter().filter(|workload| is_waiting(workload)).count() as u32,
            findings: self.findings(owner, filter),
            ..Answer::default()
        };
        if !self.is_in_queue(filter, owner, &all, &answer.findings) {
            return None;
        }
        let is_kueues = chosen.is_some() || owner.queued && !owner.has_ended() && !owner.is_deleted();
        let outage = self.reader.findings.iter().find(|(_, it)| it.cause == Cause::Controller && it.resolved.is_none());
        answer.findings.extend(outage.filter(|_| is_kueues).map(|(id, record)| self.reader.finding(id, record)));
        match chosen {
            Some(workload) => self.add_workload(&mut answer, workload),
            None => {
                answer.standing = standing(owner, &all);
                answer.since = owner.deletion.as_ref().map(|it| it.requested).or_else(|| self.resting_since(owner));
                let knowledge = cluster.coverage().knowledge(&Kind::workload(), &owner.namespace, owner.created);
                let is_open = matches!(answer.standing, Standing::NoWorkload | Standing::NotQueued);
                answer.unseen.extend((is_open && !knowledge.is_complete()).then_some(Unseen::Workloads));
            }
        }
        Some(answer)
    }

    /// A job that is over is in the queue that it was in.
    fn is_in_queue(&self, filter: &Filter, owner: &Object, workloads: &[Workload<'_>], findings: &[Finding]) -> bool {
        let quota = self.cluster.quota();
        let label = owner.owner().map(|facts| facts.queue.clone()).filter(|_| workloads.is_empty()).unwrap_or_default();
        let of_workloads = workloads.iter().flat_map(|it| [it.local_queue.clone(), quota.queue_of(*it)]);
        let of_findings = findings.iter().filter_map(|finding| finding.cluster_queue.clone());
        let mut queues = of_workloads.chain(of_findings).chain(quota.route(&owner.namespace, &label)).chain([label]);
        queues.any(|queue| filter.has_queue(&queue))
    }

    /// When it ended or was paused. Of an owner that was listed, or is older than the input, that is not known.
    fn resting_since(&self, owner: &Object) -> Option<Time> {
        let is_new = owner.created? >= self.cluster.coverage().sources().first?;
        let facts = owner.owner().filter(|facts| facts.is_resting() && facts.listed_change == Time::default())?;
        facts.rest_changed.filter(|_| is_new)
    }

    fn findings(&self, owner: &Object, filter: &Filter) -> Vec<Finding> {
        let is_own = |namespace: &Sym, of| *namespace == owner.namespace && is_same_owner(of, owner);
        let fired = self.reader.findings.iter().filter(|(_, record)| is_own(&record.namespace, &record.owner));
        let mut findings: Vec<_> = fired.map(|(id, record)| self.reader.finding(id, record)).collect();
        findings.extend(
            self.reader.pending().into_iter().filter(|found| {
                found.namespace.as_ref() == Some(&owner.namespace) && is_same_owner(&found.owner, owner)
            }),
        );
        findings.retain(|found| found.needs_attention() && filter.overlaps(found.since, found.resolved_at));
        findings.sort_by(|a, b| (a.since, &a.id).cmp(&(b.since, &b.id)));
        findings
    }

    fn add_workload(&mut self, answer: &mut Answer, workload: Workload<'a>) {
        let row = self.describer.row(workload);
        answer.eviction_reason = workload.evicted.as_deref().and_then(|(_, reason)| reason.non_empty());
        let victims =
            self.cluster.victims(workload).filter(|victim| is_unfinished(victim) && victim.admitted.is_none());
        answer.preempted = victims.take(RIVALS_NAMED).map(|victim| self.rival(victim, &requests(victim))).collect();
        answer.queue = row.wait.as_ref().and_then(|_| self.surroundings(workload));

        let (quota, is_waiting) = (self.cluster.quota(), row.state == WorkloadState::Waiting);
        let is_missing = row.wait.as_ref().is_some_and(|wait| wait.reason == WaitReason::NoQueue);
        let lacks_queue = quota.queue(&quota.queue_of(workload)).is_none_or(|queue| queue.spec.is_none());
        let unseen = [
            (Unseen::Workloads, row.state == WorkloadState::Unknown),
            (Unseen::Pods, !self.describer.sees_pods(workload)),
            (Unseen::LocalQueues, is_waiting && !is_missing && quota.queue_of(workload).is_empty()),
            (Unseen::ClusterQueues, is_waiting && !is_missing && lacks_queue),
            (Unseen::OtherNamespaces, is_waiting && !is_missing && !self.describer.sees_other_namespaces()),
        ];
        answer.unseen = unseen.into_iter().filter_map(|(what, is_unseen)| is_unseen.then_some(what)).collect();
        answer.workload = Some(row);
    }

    fn rival(&self, workload: Workload<'a>, amounts: &[Amount]) -> Rival {
        Rival {
            namespace: Some(workload.object.namespace.clone()),
            owner: Some(self.describer.owner(workload).1.as_owner()),
            cluster_queue: self.cluster.quota().queue_of(workload).non_empty(),
            amounts: quantities(amounts),
            ..Rival::default()
        }
    }

    fn surroundings(&self, workload: Workload<'a>) -> Option<Surroundings> {
        let (cluster, quota) = (self.cluster, self.cluster.quota());
        let (waiting, queue) = (cluster.wait(workload)?, quota.queue_of(workload));
        let is_in_line = quota.lines().in_order(&queue).any(|id| id == workload.id);
        let ahead = quota.lines().in_order(&queue).take_while(|id| is_in_line && *id != workload.id);
        let ahead: Vec<_> = ahead.take(RIVALS_NAMED).filter_map(|id| cluster.objects().workload(id)).collect();
        let rival_ahead = |other: &Workload<'a>| Rival {
            waits_for: cluster.wait(*other).map(|wait| wait.reason),
            ..self.rival(*other, &requests(*other))
        };
        let mut around = Surroundings {
            waiting: quota.lines().in_order(&queue).count() as u32,
            strict_fifo: quota.queue(&queue).and_then(|queue| queue.facts()).is_some_and(|facts| facts.strict_fifo),
            ahead: ahead.iter().map(rival_ahead).collect(),
            maximum: flavor_amounts(&waiting.maximum),
            obstacle: waiting.obstacle,
            obstacle_names: waiting.names.clone(),
            inactive_reason: cluster.inactive_reason(&queue),
            requeue_at: waiting.requeue_at,
            ..Surroundings::default()
        };
        match waiting.reason {
            WaitReason::NoQueue | WaitReason::QueueInactive | WaitReason::Namespace => {
                around.local_queues =
                    quota.local_queues_in(&workload.object.namespace).take(LOCAL_QUEUES_NAMED).cloned().collect();
            }
            WaitReason::Quota => self.add_holders(&mut around, &queue, &waiting.short),
            _ => {}
        }
        if matches!(waiting.reason, WaitReason::Quota | WaitReason::Order) && around.leaked.is_empty() {
            let waited = |other: &Workload<'_>| self.describer.since(*other).map(|since| cluster.now().since(since));
            let in_the_way = ahead.iter().zip(&around.ahead).filter(|(_, it)| around.strict_fifo || !it.is_hopeless());
            let longest = in_the_way.filter_map(|(other, _)| waited(other)).max().unwrap_or_default();
            around.expected_wait =
                waited(&workload).and_then(|own| self.past.expect(&queue, workload, own, longest, cluster.now()));
        }
        Some(around)
    }

    /// Those that leak come first, and then the largest.
    fn add_holders(&self, around: &mut Surroundings, queue: &Sym, short: &[Amount]) {
        let mut by_owner = HashMap::<ObjectId, (Workload<'a>, Amounts)>::default();
        for amount in scarcest(short) {
            let queues = self.cluster.queues_within_reach(queue, amount);
            for (holder, value) in queues.iter().flat_map(|other| self.cluster.holders(other, amount)) {
                let (_, held) = by_owner.entry(self.describer.owner(holder).0).or_insert((holder, Amounts::new()));
                add(held, &[Amount { value, ..amount.clone() }], 1);
            }
        }
        let (mut leaked, mut ranked) = (Amounts::new(), vec![]);
        for (holder, held) in by_owner.into_values() {
            let findings = self.describer.firing_findings(self.describer.owner(holder).1);
            let leak = findings
                .iter()
                .find(|(_, record)| record.is_firing_leak())
                .map_or(&[][..], |(_, record)| &record.held[..]);
            let lost: Amounts = held
                .iter()
                .map(|each| Amount { value: value_of(leak, each).min(each.value), ..each.clone() })
                .collect();
            add(&mut leaked, &lost, 1);
            let total = |amounts: &Amounts| amounts.iter().map(|amount| amount.value).fold(0, i64::saturating_add);
            ranked.push((Reverse((total(&lost), total(&held))), holder, held));
        }
        around.holder_count = ranked.len() as u32;
        if RIVALS_NAMED < ranked.len() {
            ranked.select_nth_unstable_by_key(RIVALS_NAMED, |(size, holder, _)| (*size, by_name(*holder)));
            ranked.truncate(RIVALS_NAMED);
        }
        ranked.sort_unstable_by_key(|(size, holder, _)| (*size, by_name(*holder)));
        around.holders = ranked
            .iter()
            .map(|(Reverse((lost, _)), holder, held)| Rival { leaks: *lost > 0, ..self.rival(*holder, held) })
            .collect();
        around.leaked = quantities(&leaked);
    }
}

fn by_name(workload: Workload<'_>) -> (&Sym, &Sym) {
    (&workload.object.namespace, &workload.object.name)
}

/// For an owner that has no unfinished Workload. `finished` are those that it still has.
fn standing(owner: &Object, finished: &[Workload<'_>]) -> Standing {
    match () {
        () if owner.is_deleted() => Standing::Deleted,
        () if owner.has_ended() || !owner.is_current() && !finished.is_empty() => Standing::Ended,
        () if owner.is_resting() && (owner.queued || owner.has_workload) => Standing::Paused,
        () if owner.queued || owner.has_workload || !owner.was_read() => Standing::NoWorkload,
        () => Standing::NotQueued,
    }
}
