//! Lists the unfinished Workloads. It looks at each of them once, and builds rows only for one page.

use foldhash::HashMap;

use super::Reader;
use crate::{
    engine::{
        cluster::{
            Cluster, Object, ObjectId, TrackedJob, Workload,
            quota::{Amounts, LineId, asked_for, base_units, charge, pods_charged, quantities},
        },
        findings::{FindingId, FindingRecord},
    },
    model::{
        Amount, FlavorAmount, Kind, Owner, PodTally, Sym, Time, WaitReason, WaitReport, WorkloadOrder, WorkloadPage,
        WorkloadPlace, WorkloadQuery, WorkloadRow, WorkloadState, gpus, is_gpu, spells_kind,
    },
};

const HOLDERS_NAMED: usize = 5;

pub(super) fn is_unfinished(workload: &Workload<'_>) -> bool {
    workload.object.was_seen() && !workload.object.is_gone() && workload.finished.is_none()
}

pub(super) fn flavor_amounts(amounts: &[Amount]) -> Vec<FlavorAmount> {
    let convert = |each: &Amount| FlavorAmount {
        flavor: each.flavor.clone(),
        resource: each.resource.clone(),
        amount: base_units(each),
    };
    amounts.iter().map(convert).collect()
}

/// The part of a shortfall whose holders are worth naming: the GPUs if there are any, else the first resource.
pub(super) fn scarcest(short: &[Amount]) -> impl Iterator<Item = &Amount> {
    let scarcest = short.iter().find(|amount| is_gpu(&amount.resource)).or(short.first());
    short.iter().filter(move |amount| scarcest.is_some_and(|scarcest| scarcest.resource == amount.resource))
}

/// Workloads with how much they hold.
type Holders<'a> = Vec<(Workload<'a>, i64)>;

fn keep_largest(mut holders: Holders<'_>) -> Holders<'_> {
    holders.sort_by_key(|(holder, amount)| (-amount, &holder.object.namespace, &holder.object.name));
    holders.dedup_by_key(|(holder, _)| holder.id);
    holders.truncate(HOLDERS_NAMED);
    holders
}

/// What it holds, or else asks for.
pub(super) fn requests(workload: Workload<'_>) -> Amounts {
    if workload.reserved.is_some() { charge(workload.pod_sets.iter()) } else { asked_for(&workload.pod_sets) }
}

/// Describes Workloads, and remembers what several of them have in common.
pub(super) struct Describer<'a> {
    cluster: &'a Cluster,
    /// The firing findings, by their owner's namespace and name.
    findings: HashMap<(&'a Sym, &'a Sym), Vec<(FindingId, &'a FindingRecord)>>,
    /// By ClusterQueue.
    positions: HashMap<Sym, HashMap<ObjectId, u32>>,
    /// The largest, by ClusterQueue, flavor and resource.
    holders: HashMap<(Sym, Sym, Sym), Holders<'a>>,
    holders_within_reach: HashMap<(Sym, Sym, Sym), Holders<'a>>,
    reasons: HashMap<LineId, Option<WaitReason>>,
}

impl<'a> Describer<'a> {
    pub fn new(reader: Reader<'a>) -> Self {
        let mut findings = HashMap::<_, Vec<_>>::default();
        for (id, record) in reader.findings.iter().filter(|(_, record)| record.resolved.is_none()) {
            findings.entry((&record.namespace, &record.owner.name)).or_default().push((id, record));
        }
        findings.values_mut().for_each(|own| own.sort_by_key(|(id, _)| *id));
        Self {
            cluster: reader.cx.cluster,
            findings,
            positions: HashMap::default(),
            holders: HashMap::default(),
            holders_within_reach: HashMap::default(),
            reasons: HashMap::default(),
        }
    }

    fn job(&self, workload: Workload<'_>) -> Option<&'a TrackedJob> {
        self.cluster.jobs().get(self.cluster.job_of(workload.id)?)
    }

    /// What the user submitted. A Workload whose owner is unknown stands for itself.
    pub fn owner(&self, workload: Workload<'a>) -> (ObjectId, &'a Object) {
        let id = self.cluster.job_of(workload.id).and_then(|job| self.cluster.owner_of_job(job));
        id.and_then(|id| Some((id, self.cluster.objects().get(id)?))).unwrap_or((workload.id, workload.object))
    }

    pub fn firing_findings(&self, owner: &Object) -> Vec<(FindingId, &'a FindingRecord)> {
        let named = self.findings.get(&(&owner.namespace, &owner.name)).into_iter().flatten();
        named.filter(|(_, record)| is_same_owner(&record.owner, owner)).copied().collect()
    }

    fn submitter(&self, workload: Workload<'_>) -> Option<Sym> {
        self.cluster.submitter_of(self.cluster.job_of(workload.id)?).non_empty()
    }

    pub fn state(&self, workload: Workload<'_>) -> WorkloadState {
        match () {
            () if !workload.read || !self.cluster.coverage().trusts(workload.object) => WorkloadState::Unknown,
            () if workload.reserved.is_none() => WorkloadState::Waiting,
            () if workload.evicted.is_some() || workload.inactive => WorkloadState::Evicted,
            () if workload.admitted.is_none() => WorkloadState::Reserved,
            () if self.job(workload).is_some_and(|job| job.pods().running > 0) => WorkloadState::Running,
            () => WorkloadState::Admitted,
        }
    }

    pub fn since(&self, workload: Workload<'_>) -> Option<Time> {
        let evicted = workload.evicted.as_deref().map(|(time, _)| *time);
        match self.state(workload) {
            WorkloadState::Unknown => None,
            WorkloadState::Waiting => {
                workload.queueing.pending.as_ref().map(|pending| pending.since).or(evicted).or(workload.object.created)
            }
            WorkloadState::Reserved => workload.reserved,
            WorkloadState::Admitted | WorkloadState::Running => workload.admitted,
            WorkloadState::Evicted => evicted,
        }
    }

    pub fn sees_other_namespaces(&self) -> bool {
        !self.cluster.coverage().sees_one_namespace(&Kind::workload())
    }

    pub fn sees_pods(&self, workload: Workload<'_>) -> bool {
        let since = workload.admitted.or(workload.object.created);
        let knowledge = self.cluster.coverage().knowledge(&Kind::pod(), &workload.object.namespace, since);
        knowledge.has_states() && self.job(workload).is_some_and(|job| job.pods().unknown == 0)
    }

    fn pods(&self, workload: Workload<'_>) -> Option<PodTally> {
        let pods = self.job(workload).filter(|_| self.sees_pods(workload) && workload.read && !workload.remote)?.pods();
        Some(PodTally {
            wanted: workload.pod_sets.iter().map(pods_charged).fold(0, u32::saturating_add),
            running: pods.running,
            pending: pods.pending + pods.unschedulable,
            failing: pods.failing + pods.lost,
            gated: pods.gated + pods.foreign_gated,
            stopping: pods.terminating(),
        })
    }

    fn position(&mut self, workload: Workload<'_>) -> Option<u32> {
        let quota = self.cluster.quota();
        let queue = quota.queue_of(workload).non_empty().filter(|_| self.sees_other_namespaces())?;
        let positions =
            self.positions.entry(queue).or_insert_with_key(|queue| quota.lines().in_order(queue).zip(1..).collect());
        positions.get(&workload.id).copied()
    }

    /// The largest holders of this flavor and resource within the queue's reach.
    fn largest_holders(&mut self, queue: &Sym, of: &Amount) -> &[(Workload<'a>, i64)] {
        let (cluster, key) = (self.cluster, |queue: &Sym| (queue.clone(), of.flavor.clone(), of.resource.clone()));
        self.holders_within_reach.entry(key(queue)).or_insert_with(|| {
            let mut largest = vec![];
            for other in cluster.queues_within_reach(queue, of) {
                let own = || cluster.holders(&other, of).into_iter().take(HOLDERS_NAMED).collect();
                largest.extend(self.holders.entry(key(&other)).or_insert_with(own).iter().copied());
            }
            keep_largest(largest)
        })
    }

    fn wait(&mut self, workload: Workload<'a>) -> Option<WaitReport> {
        let (waiting, queue) = (self.cluster.wait(workload)?, self.cluster.quota().queue_of(workload));
        let mut holders = vec![];
        for amount in scarcest(&waiting.short).filter(|_| waiting.reason == WaitReason::Quota) {
            holders.extend(self.largest_holders(&queue, amount).iter().copied());
        }
        let held_by = keep_largest(holders).iter().map(|(holder, _)| holder.label()).collect();
        Some(WaitReport {
            reason: waiting.reason,
            short: flavor_amounts(&waiting.short),
            position: self.position(workload),
            held_by,
        })
    }

    pub fn row(&mut self, workload: Workload<'a>) -> WorkloadRow {
        let ((owner_id, owner), state, amounts) = (self.owner(workload), self.state(workload), requests(workload));
        let held = if workload.holds() && state != WorkloadState::Unknown { amounts.clone() } else { Amounts::new() };
        let mut flavors: Vec<_> = held.iter().map(|amount| amount.flavor.clone()).collect();
        flavors.dedup();
        WorkloadRow {
            cluster: self.cluster.name().clone(),
            namespace: workload.object.namespace.clone(),
            name: workload.object.name.clone(),
            owner: (owner_id != workload.id).then(|| owner.as_owner()),
            submitter: self.submitter(workload),
            local_queue: workload.local_queue.non_empty(),
            cluster_queue: self.cluster.quota().queue_of(workload).non_empty(),
            priority: workload.queueing.priority,
            state,
            since: self.since(workload),
            created: workload.object.created,
            requests: quantities(&amounts),
            held: quantities(&held),
            flavors,
            pods: self.pods(workload),
            pending_check: workload.pending_check.non_empty(),
            evictions: workload.queueing.priority.and(Some(workload.queueing.evictions)),
            findings: self.firing_findings(owner).iter().map(|(id, _)| id.to_string()).collect(),
            preempted_by: self.cluster.preemptor(workload),
            wait: if state == WorkloadState::Waiting { self.wait(workload) } else { None },
        }
    }

    /// Why it waits. That is costly to work out, so one Workload of each line speaks for the rest.
    fn reason(&mut self, workload: Workload<'_>) -> Option<WaitReason> {
        if self.state(workload) != WorkloadState::Waiting {
            return None;
        }
        let cluster = self.cluster;
        let work_out = || cluster.wait(workload).map(|wait| wait.reason);
        match cluster.quota().lines().get(workload.id) {
            Some(noted) => *self.reasons.entry(noted.line).or_insert_with(work_out),
            None => work_out(),
        }
    }

    /// The cheaper tests come first.
    fn selects(&mut self, query: &WorkloadQuery, workload: Workload<'a>) -> bool {
        let (filter, object) = (&query.filter, workload.object);
        let has_part = |part: &Sym| object.name.contains(&**part) || self.owner(workload).1.name.contains(&**part);
        filter.has_namespace(&object.namespace)
            && object.created.is_none_or(|created| filter.has_time(created))
            && (filter.has_queue(&workload.local_queue) || filter.has_queue(&self.cluster.quota().queue_of(workload)))
            && (query.states.is_empty() || query.states.contains(&self.state(workload)))
            && query.name_part.as_ref().is_none_or(has_part)
            && query.owner_kind.as_ref().is_none_or(|kind| spells_kind(kind, self.owner(workload).1.kind.name()))
            && (query.submitter.is_none() || query.submitter == self.submitter(workload))
            && (query.reasons.is_empty() || self.reason(workload).is_some_and(|reason| query.reasons.contains(&reason)))
    }

    /// The least comes first.
    fn rank(&mut self, order: WorkloadOrder, workload: Workload<'a>) -> i64 {
        match order {
            WorkloadOrder::Name => 0,
            WorkloadOrder::Age => self.since(workload).map_or(i64::MAX, Time::micros),
            WorkloadOrder::Priority => -i64::from(workload.queueing.priority.unwrap_or_default()),
            WorkloadOrder::Gpus => (-gpus(&quantities(&requests(workload)))) as i64,
            WorkloadOrder::Position => self.position(workload).map_or(i64::MAX, i64::from),
            WorkloadOrder::Evictions => -i64::from(workload.queueing.evictions),
        }
    }
}

/// An owner's UID may have been learned after its finding fired.
pub(super) fn is_same_owner(owner: &Owner, object: &Object) -> bool {
    owner.name == object.name && owner.kind == *object.kind.name() && (owner.uid.is_none() || owner.uid == object.uid)
}

/// Keeps one more than `limit`, which shows that another page follows.
fn keep_first(due: &mut Vec<(impl Ord + Copy, Workload<'_>)>, limit: usize) {
    if limit < due.len() {
        due.select_nth_unstable_by_key(limit, |(place, _)| *place);
        due.truncate(limit + 1);
    }
}

pub fn workloads(reader: Reader<'_>, query: &WorkloadQuery) -> WorkloadPage {
    let (cluster, mut describer) = (reader.cx.cluster, Describer::new(reader));
    let all =
        cluster.objects().iter().filter_map(|(id, object)| Some(Workload { id, object, facts: object.workload()? }));
    let (mut total, mut due) = (0, vec![]);
    for workload in all.filter(is_unfinished) {
        if describer.selects(query, workload) {
            total += 1;
            let place = (
                describer.rank(query.order, workload),
                &workload.object.namespace,
                &workload.object.name,
                cluster.name(),
            );
            if query
                .after
                .as_ref()
                .is_none_or(|after| place > (after.rank, &after.namespace, &after.name, &after.cluster))
            {
                due.push((place, workload));
            }
            if due.len() / 2 > query.limit.max(1024) {
                keep_first(&mut due, query.limit);
            }
        }
    }
    keep_first(&mut due, query.limit);
    due.sort_unstable_by_key(|(place, _)| *place);
    let rows = due.into_iter().map(|((rank, namespace, name, cluster), workload)| {
        (
            WorkloadPlace { rank, namespace: namespace.clone(), name: name.clone(), cluster: cluster.clone() },
            describer.row(workload),
        )
    });
    WorkloadPage { rows: rows.collect(), total, at: Some(cluster.now()).filter(|now| *now > Time::MIN) }
}
