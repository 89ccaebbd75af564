//! A full cluster that many teams share: its queues, and Jobs that run, wait, leak and preempt each other.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

use crate::jobs::{JOB_CONTROLLER, JOBS, Job, KUBELET, KUEUE, Log, Object, PODS, Resource, USER, WORKLOADS, rfc3339};

const CLUSTER_QUEUES: Resource = Resource { kind: "ClusterQueue", plural: "clusterqueues", ..WORKLOADS };
const LOCAL_QUEUES: Resource = Resource { kind: "LocalQueue", plural: "localqueues", ..WORKLOADS };
const COHORTS: Resource = Resource { kind: "Cohort", plural: "cohorts", ..WORKLOADS };
const FLAVORS: Resource = Resource { kind: "ResourceFlavor", plural: "resourceflavors", ..WORKLOADS };
const EVENTS: Resource = Resource { kind: "Event", plural: "events", ..PODS };
const LEASES: Resource =
    Resource { group: "coordination.k8s.io", version: "coordination.k8s.io/v1", kind: "Lease", plural: "leases" };

pub const RESOURCES: [&Resource; 9] =
    [&JOBS, &WORKLOADS, &PODS, &CLUSTER_QUEUES, &LOCAL_QUEUES, &COHORTS, &FLAVORS, &EVENTS, &LEASES];

const FLAVOR_NAMES: [&str; 4] = ["h100", "a100", "l4", "t4"];

/// Every Job asks for one GPU. The first Jobs hold them all, and the first of those leak theirs.
const GPUS: u64 = 8000;
pub const LEAKS: u64 = 500;
const WAITING: u64 = 50_000;

/// The last of the running Jobs are never preempted, and each has its Workload recreated once.
pub const RECREATIONS: u64 = 100;

/// How many preemptors run at a time.
const PREEMPTORS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Waiting,
    Admitted,
    Evicted,
    Finished,
}

/// A Job with one pod.
#[derive(Clone, Copy)]
struct Tenant {
    job: Job,
    flavor: &'static str,
    priority: u32,
    created: DateTime<Utc>,
    /// When it was last admitted, or else created.
    since: DateTime<Utc>,
    /// How often its Workload was recreated, and how often it was admitted.
    recreations: u64,
    attempts: u64,
}

pub struct Tenants {
    pub log: Log,
    queues: u64,
    /// By their Jobs' numbers.
    all: Vec<Tenant>,
    /// Each running preemptor, with its victim's number.
    preemptions: VecDeque<(Tenant, usize)>,
    preempted: u64,
    rng: fastrand::Rng,
}

fn condition(name: &str, holds: bool, reason: &str, message: &str, since: DateTime<Utc>) -> String {
    let (status, since) = (if holds { "True" } else { "False" }, since.format("%FT%TZ"));
    format!(
        r#"{{"type":"{name}","status":"{status}","reason":"{reason}","message":"{message}","lastTransitionTime":"{since}"}}"#
    )
}

/// An object that is known by its name alone.
fn named(resource: &'static Resource, namespace: &str, name: &str, spec: &str) -> Object {
    let (uid, rest) =
        (format!("{}-{namespace}-{name}", resource.plural), format!(r#""generation":1}},"spec":{spec}}}"#));
    Object { resource, namespace: namespace.into(), name: name.into(), uid, created: None, rest }
}

/// The same quota for each flavor.
fn resource_groups(quota: &str) -> String {
    let flavor = |name| format!(r#"{{"name":"{name}","resources":[{{"name":"nvidia.com/gpu",{quota}}}]}}"#);
    let flavors = FLAVOR_NAMES.map(flavor).join(",");
    format!(r#""resourceGroups":[{{"coveredResources":["nvidia.com/gpu"],"flavors":[{flavors}]}}]"#)
}

impl Tenant {
    fn object(&self, resource: &'static Resource, name: String, part: u64, rest: String) -> Object {
        let (namespace, uid, created) = (self.job.namespace(), self.job.uid(part), Some(self.created));
        Object { resource, namespace, name, uid, created, rest }
    }

    fn job(&self, stage: Stage, now: DateTime<Utc>) -> Object {
        let status = match stage {
            Stage::Admitted => r#""active":1"#.into(),
            Stage::Finished => format!(r#""conditions":[{}]"#, condition("Complete", true, "Completed", "", now)),
            _ => String::new(),
        };
        let is_suspended = !matches!(stage, Stage::Admitted | Stage::Finished);
        let rest = format!(
            r#""labels":{{"kueue.x-k8s.io/queue-name":"main"}}}},"spec":{{"suspend":{is_suspended}}},"status":{{{status}}}}}"#
        );
        self.object(&JOBS, format!("train-{}", self.job.number), 0, rest)
    }

    /// `message` explains a wait or an eviction.
    fn workload(&self, stage: Stage, message: &str, now: DateTime<Utc>) -> Object {
        let Self { job: Job { team, number, .. }, flavor, priority, since, .. } = *self;
        let admitted = |more: Option<String>| {
            let conditions = ["QuotaReserved", "Admitted"].map(|name| condition(name, true, name, "", since));
            let conditions = conditions.into_iter().chain(more).collect::<Vec<_>>().join(",");
            format!(
                r#""admission":{{"clusterQueue":"team-{team}","podSetAssignments":[{{"name":"main","count":1,"flavors":{{"nvidia.com/gpu":"{flavor}"}},"resourceUsage":{{"nvidia.com/gpu":"1"}}}}]}},"conditions":[{conditions}]"#
            )
        };
        let status = match stage {
            Stage::New => String::new(),
            Stage::Waiting => format!(
                r#""conditions":[{}],"resourceRequests":[{{"name":"main","resources":{{"nvidia.com/gpu":"1"}}}}]"#,
                condition("QuotaReserved", false, "Pending", message, since)
            ),
            Stage::Admitted => admitted(None),
            Stage::Evicted => admitted(Some(condition("Evicted", true, "Preempted", message, now))),
            Stage::Finished => admitted(Some(condition("Finished", true, "Succeeded", "", now))),
        };
        let template = r#"{"spec":{"containers":[{"name":"main","resources":{"requests":{"nvidia.com/gpu":"1"}}}]}}"#;
        let spec = format!(
            r#""queueName":"main","priority":{priority},"podSets":[{{"name":"main","count":1,"template":{template}}}]"#
        );
        let rest = format!(r#"{}}},"spec":{{{spec}}},"status":{{{status}}}}}"#, self.job.owned());
        self.object(&WORKLOADS, format!("job-train-{number}-1a2b3"), 1 + self.recreations, rest)
    }

    fn pod(&self, phase: &str) -> Object {
        Object { created: Some(self.since), ..self.job.pod(self.attempts, phase) }
    }

    fn submit(&self, log: &mut Log) {
        log.write(USER, "create", self.job(Stage::New, log.now));
        log.write(KUEUE, "create", self.workload(Stage::New, "", log.now));
    }

    fn keep_waiting(&self, log: &mut Log) {
        let short = FLAVOR_NAMES
            .map(|name| format!("insufficient unused quota for nvidia.com/gpu in flavor {name}, 1 more needed"));
        let message = format!("couldn't assign flavors to pod set main: {}", short.join(", "));
        log.write(KUEUE, "status", self.workload(Stage::Waiting, &message, log.now));
    }

    fn start(&mut self, log: &mut Log) {
        (self.since, self.attempts) = (log.now, self.attempts + 1);
        log.write(KUEUE, "status", self.workload(Stage::Admitted, "", log.now));
        log.write(KUEUE, "patch", self.job(Stage::Admitted, log.now));
        log.write(JOB_CONTROLLER, "create", self.pod("Running"));
    }

    fn complete(&self, log: &mut Log) {
        log.write(KUBELET, "status", self.pod("Succeeded"));
        log.write(JOB_CONTROLLER, "status", self.job(Stage::Finished, log.now));
    }
}

impl Tenants {
    /// Ten queues make a group, ten groups a division, and the divisions share the root cohort.
    pub fn new(mut log: Log, queues: u64) -> Self {
        let nominal = GPUS / queues / FLAVOR_NAMES.len() as u64;
        let limits = |nominal: u64, size: u64| {
            let (borrowing, lending) = (2 * size, size / 2);
            resource_groups(&format!(
                r#""nominalQuota":"{nominal}","borrowingLimit":"{borrowing}","lendingLimit":"{lending}""#
            ))
        };
        FLAVOR_NAMES.iter().for_each(|name| log.write(USER, "create", named(&FLAVORS, "", name, "{}")));
        log.write(USER, "create", named(&COHORTS, "", "root", "{}"));
        for team in 0..queues {
            let (name, group, division) =
                (format!("team-{team}"), format!("group-{}", team / 10), format!("division-{}", team / 100));
            for (cohort, parent, size) in [(&division, "root", 100), (&group, &division, 10)] {
                if team.is_multiple_of(size) {
                    let spec = format!(r#"{{"parentName":"{parent}",{}}}"#, limits(0, size * nominal));
                    log.write(USER, "create", named(&COHORTS, "", cohort, &spec));
                }
            }
            let policy = r#""namespaceSelector":{},"preemption":{"withinClusterQueue":"LowerPriority"}"#;
            let spec = format!(r#"{{"cohortName":"{group}",{policy},{}}}"#, limits(nominal, nominal));
            log.write(USER, "create", named(&CLUSTER_QUEUES, "", &name, &spec));
            log.write(USER, "create", named(&LOCAL_QUEUES, &name, "main", &format!(r#"{{"clusterQueue":"{name}"}}"#)));
        }
        let rng = fastrand::Rng::with_seed(1);
        let mut tenants = Self { log, queues, all: vec![], preemptions: VecDeque::new(), preempted: 0, rng };
        (0..GPUS + WAITING).for_each(|number| tenants.add(number));
        tenants
    }

    fn add(&mut self, number: u64) {
        let (log, job) = (&mut self.log, Job { number, team: number % self.queues, pods: 1 });
        let flavor = FLAVOR_NAMES[(number / self.queues) as usize % FLAVOR_NAMES.len()];
        let mut tenant =
            Tenant { job, flavor, priority: 0, created: log.now, since: log.now, recreations: 0, attempts: 0 };
        tenant.submit(log);
        if number < GPUS {
            tenant.start(log);
        } else {
            tenant.keep_waiting(log);
        }
        if number < LEAKS {
            tenant.complete(log);
        }
        self.all.push(tenant);
    }

    pub fn count(&self) -> u64 {
        self.all.len() as u64
    }

    /// One more Job comes to wait. Call this only before the first preemption.
    pub fn lengthen_backlog(&mut self) {
        self.add(self.count());
    }

    /// An urgent Job takes a running one's GPU. The oldest urgent Job ends, and its victim runs again.
    pub fn preempt(&mut self) {
        let place = (LEAKS + self.preempted % (GPUS - LEAKS - RECREATIONS)) as usize;
        let first_urgent = self.count();
        let (log, victim) = (&mut self.log, &mut self.all[place]);
        let job = Job { number: first_urgent + self.preempted, ..victim.job };
        let mut urgent = Tenant { job, priority: 100, created: log.now, since: log.now, ..*victim };
        self.preempted += 1;
        urgent.submit(log);
        let message = format!(
            "Preempted to accommodate a workload (UID: {}, JobUID: {}) due to prioritization in the ClusterQueue",
            job.uid(1),
            job.uid(0)
        );
        log.write(KUEUE, "status", victim.workload(Stage::Evicted, &message, log.now));
        log.write(KUEUE, "patch", victim.job(Stage::Waiting, log.now));
        log.write(JOB_CONTROLLER, "delete", victim.pod("Failed"));
        victim.since = log.now;
        victim.keep_waiting(log);
        urgent.start(log);
        self.preemptions.push_back((urgent, place));

        if self.preemptions.len() > PREEMPTORS
            && let Some((urgent, place)) = self.preemptions.pop_front()
        {
            urgent.complete(log);
            log.write(KUEUE, "status", urgent.workload(Stage::Finished, "", log.now));
            self.all[place].start(log);
            log.write(USER, "delete", urgent.job(Stage::Finished, log.now));
            log.write(JOB_CONTROLLER, "delete", urgent.workload(Stage::Finished, "", log.now));
            log.write(JOB_CONTROLLER, "delete", urgent.pod("Succeeded"));
        }
    }

    /// A user deletes an admitted Workload, and Kueue makes another. Gives the namespace.
    pub fn recreate(&mut self, nth: u64) -> String {
        let (log, tenant) = (&mut self.log, &mut self.all[(GPUS - 1 - nth) as usize]);
        log.write(USER, "delete", tenant.workload(Stage::Admitted, "", log.now));
        (tenant.recreations, tenant.since) = (tenant.recreations + 1, log.now);
        for (request, stage) in [("create", Stage::New), ("status", Stage::Admitted)] {
            log.write(KUEUE, request, Object { created: Some(tenant.since), ..tenant.workload(stage, "", log.now) });
        }
        tenant.job.namespace()
    }

    /// Kueue looks at a waiting Workload again, or a kubelet reports on a running pod.
    pub fn update(&mut self) {
        let waiting = self.all[self.rng.u64(GPUS..GPUS + WAITING) as usize];
        let place = self.rng.u64(LEAKS..GPUS - RECREATIONS) as usize;
        if self.rng.bool() || self.preemptions.iter().any(|(_, victim)| *victim == place) {
            waiting.keep_waiting(&mut self.log);
        } else {
            self.log.write(KUBELET, "status", self.all[place].pod("Running"));
        }
    }

    pub fn read(&mut self) {
        self.log.read_job(self.all[self.rng.usize(..self.all.len())].job);
    }

    /// An API server and Kueue each renew their lease.
    pub fn renew_leases(&mut self, server: usize) {
        let spec = format!(r#"{{"leaseDurationSeconds":15,"renewTime":"{}"}}"#, rfc3339(self.log.now));
        // The watch selects Kueue's lease alone.
        let store = self.log.store.take();
        let own = named(&LEASES, "kube-system", &format!("apiserver-{server}"), &spec);
        self.log.write(("system:apiserver", "kube-apiserver/v1.34.3"), "update", own);
        self.log.store = store;
        self.log.write(KUEUE, "update", named(&LEASES, "kueue-system", "c1f6bfd2.kueue.x-k8s.io", &spec));
    }
}
