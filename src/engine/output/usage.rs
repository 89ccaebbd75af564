//! The usage ledger: each job's quota, integrated over time by the state of its pods. No threshold changes it.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;
use thin_vec::ThinVec;

use crate::{
    engine::{
        cluster::{
            Act, Charged, Cluster, DeletionStep, JobId, Transition, WorkloadChange,
            quota::{Amounts, add, add_share, base_units, charge},
        },
        findings::Findings,
        rules::{Context, JobView},
        undo::{Outbox, Shared, Table, tables},
    },
    model::{Amount, FindingKind, QueueReport, Sym, Time, UsageIncrement, UsageKey, UsageSeconds},
    stored::record,
};

const DAY: Duration = Duration::from_secs(86_400);
/// A stretch is counted no further back than usage is kept.
const LONGEST: Duration = Duration::from_secs(400 * 86_400);

record!(Charged as ChargedForm {
    "running" running: u32,
    "checks" checks: u32,
    "noPod" no_pod: u32,
    "pending" pending: u32,
    "failing" failing: u32,
    "stopping" stopping: u32,
    "unknown" unknown: u32,
});

/// An amount of quota, and how many times over it counts in each state.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Rate {
    queue: Sym,
    unit: Arc<[Amount]>,
    held: Charged,
    beyond: u32,
    waiting: u32,
    idle: u32,
    idle_while_waiting: u32,
}

record!(Rate as UsageRateForm {
    "queue" queue: Sym,
    "unit" unit: Arc<[Amount]>,
    "held" held: Charged,
    "beyond" beyond: u32,
    "waiting" waiting: u32,
    "idle" idle: u32,
    "idleWhileWaiting" idle_while_waiting: u32,
});

impl Rate {
    pub(super) fn idle(unheld: &[Amount], has_waiters: bool) -> Self {
        Self { unit: unheld.into(), idle: 1, idle_while_waiting: has_waiters.into(), ..Self::default() }
    }

    /// Divides a stretch of time. What was held while no source showed the pods was used in a way that is unknown.
    fn spread(&self, cluster: &Cluster, from: Time, to: Time) -> SmallVec<[(Self, Time, Time); 1]> {
        let (mut parts, mut next) = (SmallVec::new(), from);
        for (start, end) in cluster.coverage().seen_parts(from, to).chain([(to, to)]) {
            if next < start {
                let Charged { running, checks, no_pod, pending, failing, stopping, unknown } = self.held;
                let unknown = running + checks + no_pod + pending + failing + stopping + unknown;
                parts.push((
                    Self { held: Charged { unknown, ..Charged::default() }, beyond: 0, ..self.clone() },
                    next,
                    start,
                ));
            }
            if start < end {
                parts.push((self.clone(), start, end));
            }
            next = end;
        }
        parts
    }

    fn over(&self, amount: &Amount, time: Duration) -> UsageSeconds {
        let times = |count: u32| f64::from(count) * base_units(amount) * time.as_secs_f64();
        let Charged { running, checks, no_pod, pending, failing, stopping, unknown } = self.held;
        UsageSeconds {
            held: times(running + checks + no_pod + pending + failing + stopping + unknown),
            running: times(running),
            checks: times(checks),
            no_pod: times(no_pod),
            pending: times(pending),
            failing: times(failing),
            stopping: times(stopping),
            unknown: times(unknown),
            beyond_quota: times(self.beyond),
            waited: times(self.waiting),
            idle: times(self.idle),
            idle_while_waiting: times(self.idle_while_waiting),
            ..UsageSeconds::default()
        }
    }
}

/// What one job uses.
#[derive(Clone, Default)]
pub struct Meter {
    /// The rates have held since this time, and what lies before it has been handed out.
    since: Time,
    rates: Arc<[Rate]>,
    /// The running time of its present attempt, by queue and unit, in pod seconds.
    attempt: ThinVec<(Sym, Arc<[Amount]>, f64)>,
    /// Its Workload was deleted before it finished. If another follows, the attempt was discarded.
    is_cut_short: bool,
}

record!(Meter as UsageMeterForm {
    "since" since: Time,
    "rates" rates: Arc<[Rate]>,
    "attempt" attempt: ThinVec<(Sym, Arc<[Amount]>, f64)>,
    "isCutShort" is_cut_short: bool,
});

/// Usage that is complete, in a form that is smaller than its increments.
pub(super) struct Entry {
    /// Its day, flavor and resource are still to be filled in.
    key: UsageKey,
    rate: Rate,
    from: Time,
    to: Time,
    /// Pod seconds that were discarded at `to`.
    discarded: f64,
}

impl Entry {
    pub(super) fn new(key: UsageKey, rate: Rate, from: Time, to: Time) -> Self {
        Self { key, rate, from, to, discarded: 0.0 }
    }

    pub(super) fn expand(&self, visit: &mut dyn FnMut(&UsageIncrement)) {
        let mut increment = UsageIncrement { key: self.key.clone(), seconds: UsageSeconds::default() };
        let mut from = self.from.max(self.to - LONGEST);
        loop {
            let into_day = Duration::from_micros(from.micros().rem_euclid(DAY.as_micros() as i64) as u64);
            let to = self.to.min(from - into_day + DAY);
            increment.key.day = from.day();
            for amount in self.rate.unit.iter() {
                (increment.key.flavor, increment.key.resource) = (amount.flavor.clone(), amount.resource.clone());
                let discarded = self.discarded * base_units(amount);
                increment.seconds = UsageSeconds { discarded, ..self.rate.over(amount, to.since(from)) };
                visit(&increment);
            }
            if to >= self.to || to == from {
                break;
            }
            from = to;
        }
    }
}

/// The states of held quota, by their names in JSON.
const STATES: [&str; 7] = ["running", "checks", "noPod", "pending", "failing", "stopping", "unknown"];

/// The quota that a ClusterQueue's Workloads hold in each of the [`STATES`].
type QueueUse = [Amounts; STATES.len()];

#[derive(Default)]
pub struct UsageLedger {
    meters: Table<JobId, Meter>,
    entries: Outbox<Entry>,
    by_queue: Table<Sym, QueueUse>,
    units: Shared<[Amount]>,
    rates: Shared<[Rate]>,
}

tables!(UsageLedger { stored { "usage-meters" meters } derived { entries, by_queue } });

fn key_of(cluster: &Cluster, job: JobId, queue: &Sym) -> UsageKey {
    let owner = cluster.owner_of_job(job).and_then(|owner| cluster.objects().get(owner));
    let submitter = owner.map(|owner| owner.creator.clone()).unwrap_or_default();
    let team = owner.map(|owner| cluster.team_of(job, owner)).unwrap_or_default();
    let (namespace, owner_kind, owner) =
        owner.map(|owner| (owner.namespace.clone(), owner.kind.name().clone(), owner.name.clone())).unwrap_or_default();
    let cohort = cluster.quota().queue(queue).and_then(|queue| Some(queue.spec.as_ref()?.cohort.clone()));
    let cohort = cohort.unwrap_or_default();
    UsageKey { cohort, queue: queue.clone(), namespace, owner_kind, owner, submitter, team, ..UsageKey::default() }
}

impl UsageLedger {
    fn unit(&mut self, amounts: &[Amount]) -> Arc<[Amount]> {
        self.units.share(amounts)
    }

    fn rates(&mut self, job: &JobView<'_>, findings: &Findings) -> SmallVec<[Rate; 1]> {
        let mut rates = SmallVec::<[Rate; 1]>::new();
        for line in job.account().lines.iter().filter(|line| line.charged + line.beyond > 0) {
            let mut one_pod = Amounts::new();
            add_share(&mut one_pod, line.pod_set, 1);
            let (queue, held) = (line.workload.cluster_queue.clone(), line.states(job.sees_pods_of(line.workload)));
            rates.push(Rate { queue, unit: self.unit(&one_pod), held, beyond: line.beyond, ..Rate::default() });
        }
        for workload in job.cluster.workloads_of(job.id).filter(|workload| workload.object.was_read()) {
            let mut rate = Rate::default();
            if !job.cluster.coverage().trusts(workload.object) {
                // The ledger still has what it held when it was last seen.
                rate.held.unknown = workload.holds().into();
            } else if workload.reserved.is_none() && workload.finished.is_none() {
                rate.waiting = (!workload.inactive && !workload.variant && !workload.object.is_deleted()).into();
            }
            if rate.held.unknown + rate.waiting > 0 {
                let unit = self.unit(&charge(workload.pod_sets.iter()));
                rates.push(Rate { queue: job.cluster.quota().queue_of(workload), unit, ..rate });
            }
        }
        if job.holding().next().is_none() && findings.is_claimed(job.id, FindingKind::Unadmitted) {
            let unit = self.unit(&job.tracked.devices);
            rates.push(Rate { queue: job.queue.clone(), unit, beyond: 1, ..Rate::default() });
        }
        rates.retain(|rate| !rate.unit.is_empty());
        rates
    }

    /// Takes in a job's present state.
    pub fn meter(&mut self, cx: Context<'_>, findings: &Findings, id: JobId) {
        let rates = JobView::new(cx, id).map(|job| self.rates(&job, findings)).unwrap_or_default();
        if self.meters.get(&id).map_or(rates.is_empty(), |meter| *meter.rates == *rates) {
            return;
        }
        self.flush(cx.cluster, id);
        self.count(&rates, 1);
        let meter = self.meters.entry(&id);
        meter.since = cx.cluster.now();
        let old = std::mem::replace(&mut meter.rates, self.rates.share(&rates));
        if meter.rates.is_empty() && !meter.is_cut_short {
            self.meters.remove(&id);
        }
        self.count(&old, -1);
    }

    fn count(&mut self, rates: &[Rate], sign: i64) {
        for rate in rates.iter().filter(|rate| rate.held != Charged::default()) {
            let Charged { running, checks, no_pod, pending, failing, stopping, unknown } = rate.held;
            let sums = self.by_queue.entry(&rate.queue);
            let counts = sums.iter_mut().zip([running, checks, no_pod, pending, failing, stopping, unknown]);
            for (sum, count) in counts.filter(|(_, count)| *count > 0) {
                add(sum, &rate.unit, sign * i64::from(count));
            }
            if *sums == QueueUse::default() {
                self.by_queue.remove(&rate.queue);
            }
        }
    }

    /// Hands out what the job has used up to now.
    fn flush(&mut self, cluster: &Cluster, id: JobId) {
        let to = cluster.now();
        let Some(meter) = self.meters.get_mut(&id).filter(|meter| meter.since < to) else { return };
        let from = std::mem::replace(&mut meter.since, to);
        for (rate, from, to) in meter.rates.iter().flat_map(|rate| rate.spread(cluster, from, to)) {
            let ran = f64::from(rate.held.running) * to.since(from).as_secs_f64();
            match meter.attempt.iter_mut().find(|(queue, unit, _)| (queue, unit) == (&rate.queue, &rate.unit)) {
                Some((.., seconds)) => *seconds += ran,
                None if ran > 0.0 => {
                    meter.attempt.reserve_exact(1);
                    meter.attempt.push((rate.queue.clone(), rate.unit.clone(), ran));
                }
                None => {}
            }
            let key = key_of(cluster, id, &rate.queue);
            self.entries.push(Entry::new(key, rate, from, to));
        }
    }

    /// Ends the job's attempt, whose running time was in vain.
    fn discard(&mut self, cluster: &Cluster, id: JobId) {
        self.flush(cluster, id);
        let Some(meter) = self.meters.get_mut(&id) else { return };
        meter.is_cut_short = false;
        for (queue, unit, discarded) in std::mem::take(&mut meter.attempt) {
            let (key, now) = (key_of(cluster, id, &queue), cluster.now());
            self.entries.push(Entry { key, rate: Rate { unit, ..Rate::default() }, from: now, to: now, discarded });
        }
    }

    pub fn observe(&mut self, cluster: &Cluster, act: Act<'_>, transition: &Transition) {
        match *transition {
            Transition::Workload { id, job, ref change } if self.meters.contains(&job) => match change {
                WorkloadChange::Evicted { .. } => self.discard(cluster, job),
                WorkloadChange::Created
                    if act.is_witnessed() && self.meters.get(&job).is_some_and(|meter| meter.is_cut_short) =>
                {
                    self.discard(cluster, job);
                }
                WorkloadChange::Deletion(step) if *step != DeletionStep::Requested => {
                    let was_unfinished = cluster.objects().workload(id).is_some_and(|it| it.finished.is_none());
                    let is_last = cluster.workloads_of(job).all(|other| !other.holds());
                    self.meters.entry(&job).is_cut_short |= was_unfinished && is_last;
                }
                _ => {}
            },
            Transition::Retired(job) => drop(self.meters.remove(&job)),
            _ => {}
        }
    }

    /// Takes the usage of the steps before `step`.
    pub fn take_before(&mut self, step: u64, visit: &mut dyn FnMut(&UsageIncrement)) {
        self.entries.take_before(step).for_each(|entry| entry.expand(visit));
    }

    /// Hands out what every job has used up to now.
    pub fn flush_all(&mut self, cluster: &Cluster) {
        let mut jobs: Vec<_> = self.meters.iter().map(|(id, _)| *id).collect();
        jobs.sort_unstable();
        jobs.into_iter().for_each(|id| self.flush(cluster, id));
    }

    /// Visits the usage up to `to` that has not been taken yet.
    pub fn recent(&self, cluster: &Cluster, to: Time, visit: &mut dyn FnMut(&UsageIncrement)) {
        self.entries.iter().for_each(|entry| entry.expand(visit));
        for (id, meter) in self.meters.iter().filter(|(_, meter)| meter.since < to) {
            for (rate, from, to) in meter.rates.iter().flat_map(|rate| rate.spread(cluster, meter.since, to)) {
                let key = key_of(cluster, *id, &rate.queue);
                Entry::new(key, rate, from, to).expand(visit);
            }
        }
    }

    /// A ledger that has only the present state of every job, for an engine that keeps none.
    pub fn of_the_present(cx: Context<'_>, findings: &Findings) -> Self {
        let mut ledger = Self::default();
        cx.cluster.jobs().iter().for_each(|(id, _)| ledger.meter(cx, findings, id));
        ledger
    }

    /// Says on each of the queue's rows what its pods are doing.
    pub fn describe(&self, queue: &mut QueueReport) {
        let sums = self.by_queue.get(&queue.name);
        for row in &mut queue.quota {
            for (state, amounts) in STATES.iter().zip(sums.into_iter().flatten()) {
                let amount = amounts.iter().find(|it| it.flavor == row.flavor && it.resource == row.resource);
                row.states.extend(amount.map(|amount| (Sym::from(*state), base_units(amount))));
            }
            row.working =
                (!row.states.contains_key("unknown")).then(|| row.states.get("running").copied().unwrap_or(0.0));
        }
    }

    /// Builds the sums from the loaded rows.
    pub fn rebuild(&mut self) {
        for id in self.meters.iter().map(|(id, _)| *id).collect::<Vec<_>>() {
            let meter = self.meters.entry(&id);
            meter.rates = self.rates.share(&meter.rates);
            let rates = meter.rates.clone();
            self.count(&rates, 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    /// The GPU seconds by state, to the nearest second.
    fn seconds(scene: &Scene) -> Vec<(&'static str, u32)> {
        let mut sum = UsageSeconds::default();
        scene.engine().poll_usage().into_iter().for_each(|increment| sum += increment.seconds);
        sum.fields().into_iter().map(|(name, value)| (name, value.round() as u32)).filter(|(_, it)| *it > 0).collect()
    }

    #[test]
    fn each_second_of_held_quota_is_in_one_state() {
        let mut scene = Scene::new();
        scene.job("train").workload("wl", "train", &[pod_set("main", 2)]).wait(50).admit("wl").wait(10);
        scene.pod("a", "train", |_| {}).pod("b", "train", |_| {}).wait(20).set_phase("a", Phase::Running);
        scene.set_containers("b", Some(ContainerFault::ImagePull), 0).wait(100);
        scene.evict("wl", "Preempted").delete_keeping("a", "example.com/keep").remove("b").wait(5);
        scene.remove("a").release("wl");
        let states = [("running", 100), ("noPod", 25), ("pending", 40), ("failing", 100), ("stopping", 5)];
        assert_eq!(seconds(&scene), [&[("held", 270)][..], &states, &[("discarded", 100), ("waited", 100)]].concat());
    }

    #[test]
    fn a_deleted_workloads_running_time_is_discarded_only_if_another_follows() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("a", "train").wait(60).remove("a").remove("wl");
        assert_eq!(seconds(&scene), [("held", 60), ("running", 60)]);
        scene.workload("wl", "train", &[pod_set("main", 1)]);
        assert_eq!(seconds(&scene), [("held", 60), ("running", 60), ("discarded", 60)]);
    }

    #[test]
    fn pods_beyond_the_quota_are_not_held_and_days_are_kept_apart() {
        let mut scene = Scene::admitted_job(1);
        scene.running_pod("a", "train").running_pod("b", "train").wait(86_400);
        assert_eq!(seconds(&scene), [("held", 86_400), ("running", 86_400), ("beyondQuota", 86_400)]);
        let mut days: Vec<_> = scene.engine().poll_usage().into_iter().map(|it| it.seconds.held.round()).collect();
        days.retain(|held| *held > 0.0);
        assert_eq!(days, [16.0 * 3600.0, 8.0 * 3600.0]);
    }
}
