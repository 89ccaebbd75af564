//! A seeded day of healthy Jobs on a cluster that is hard to see, with a few leaks planted among them.
//!
//! Three API servers each send their own batches. One in a hundred is lost, one server's clock is five minutes off, and
//! the daemon is paused and restarted. The integration tests run this too, at a small size.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
};

use chrono::{DateTime, SecondsFormat, Utc};
use fastrand::Rng;
use serde_json::Value;

/// Times are milliseconds from the start.
const SECOND: i64 = 1000;
const BATCH_WAIT: i64 = 5 * SECOND;
const BATCH_SIZE: usize = 400;
/// An API server gives up on a batch after this long.
const RETRIES: i64 = 90 * SECOND;
/// Each ClusterQueue gets a Job this often.
const ARRIVALS: i64 = 20 * SECOND;
/// No Job starts in this last stretch, so that each has ended and been deleted.
const WIND_DOWN: i64 = 2400 * SECOND;
/// There is one outage for each hour, up to this many. Closer ones would hide both a Job's end and its deletion.
const MOST_OUTAGES: i64 = 6;

const KUEUE: (&str, &str) = ("system:serviceaccount:kueue-system:kueue-controller-manager", "kueue/v0.19.2");
const CONTROLLERS: (&str, &str) = ("system:kube-controller-manager", "kube-controller-manager/v1.34.3");
const KUBELET: (&str, &str) = ("system:node:node-1", "kubelet/v1.34.3");
const USER: (&str, &str) = ("alice", "kubectl/v1.34.3");
const KUEUE_API: &str = "kueue.x-k8s.io/v1beta2";

pub struct Plan {
    pub seed: u64,
    pub hours: i64,
    pub queues: u64,
    pub leaks: u64,
    /// The API server whose clock is wrong, and its lead in seconds. Kueue talks to server 0, and the controllers to 1.
    pub wrong_clock: (usize, i64),
    /// In seconds. The API servers retry for a minute and a half, so a longer outage leaves a hole in the log.
    pub longest_outage: i64,
}

/// What is to be done to the daemon next.
pub enum Step {
    /// Post this `EventList`.
    Batch(String),
    /// Send SIGSTOP and SIGCONT.
    Pause,
    /// Send SIGKILL, and start it again on its state folder.
    Restart,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Submit,
    Admit,
    CreatePod,
    Run,
    Ready,
    Succeed,
    Complete,
    Finish,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Job(u64, Stage),
    Total(u64),
    Heartbeat(usize),
    KueueLease,
    Flush(usize),
    Outage(i64),
}

/// An object's API version, kind, namespace and name.
type Name<'a> = (&'a str, &'a str, &'a str, &'a str);

pub struct Simulation {
    plan: Plan,
    rng: Rng,
    start: DateTime<Utc>,
    now: i64,
    agenda: BinaryHeap<Reverse<(i64, Happening)>>,
    version: u64,
    /// The GPUs that each queue's Workloads hold.
    held: Vec<u64>,
    /// Each server's batch, and when that is due.
    batches: [(Vec<String>, i64); 3],
    /// The daemon takes no batch before this time.
    down_until: i64,
    steps: Vec<Step>,
    pub jobs: u64,
    pub lost_batches: u64,
}

impl Simulation {
    /// It ends a few minutes before now.
    pub fn new(plan: Plan) -> Self {
        let length = plan.hours * 3600 * SECOND;
        let mut agenda = BinaryHeap::new();
        for server in 0..3 {
            agenda.push(Reverse((server as i64 * 3300, Happening::Heartbeat(server))));
        }
        agenda.push(Reverse((0, Happening::KueueLease)));
        agenda.push(Reverse((30 * SECOND, Happening::Job(0, Stage::Submit))));
        agenda.extend((0..plan.queues).map(|queue| Reverse((20 * SECOND, Happening::Total(queue)))));
        let outages = plan.hours.min(MOST_OUTAGES);
        agenda
            .extend((1..=outages).map(|number| Reverse((length * number / (outages + 2), Happening::Outage(number)))));
        Self {
            rng: Rng::with_seed(plan.seed),
            start: Utc::now() - chrono::TimeDelta::milliseconds(length + 600 * SECOND),
            now: 0,
            agenda,
            version: 0,
            held: vec![0; plan.queues as usize],
            batches: Default::default(),
            down_until: 0,
            steps: vec![],
            jobs: ((length - WIND_DOWN) / ARRIVALS) as u64 * plan.queues,
            lost_batches: 0,
            plan,
        }
    }

    /// Kueue never finishes the Workloads of these Jobs.
    fn leaks(&self, job: u64) -> bool {
        let spacing = self.jobs / self.plan.leaks;
        job % spacing == spacing / 2 && job / spacing < self.plan.leaks
    }

    fn job_name(&self, job: u64) -> String {
        format!("{}-{job}", if self.leaks(job) { "planted" } else { "healthy" })
    }

    fn after(&mut self, delay: std::ops::Range<i64>, happening: Happening) {
        self.agenda.push(Reverse((self.now + self.rng.i64(delay), happening)));
    }

    fn clock(&self, server: usize) -> DateTime<Utc> {
        let (wrong, lead) = self.plan.wrong_clock;
        self.start + chrono::TimeDelta::milliseconds(self.now + if server == wrong { lead * SECOND } else { 0 })
    }

    fn log(&mut self, server: usize, (user, agent): (&str, &str), verb: &str, name: Name<'_>, response: &str) {
        self.version += 1;
        let (api, kind, namespace, name) = name;
        let (group, resource) = (api.split_once('/').map_or("", |(group, _)| group), kind.to_lowercase());
        let (verb, subresource) = if verb == "status" { ("patch", verb) } else { (verb, "") };
        let (id, time) = (self.version, self.clock(server).to_rfc3339_opts(SecondsFormat::Micros, true));
        let code = if verb == "create" { 201 } else { 200 };
        let record = format!(
            r#"{{"level":"RequestResponse","auditID":"ffffffff-0000-4000-8000-{id:012x}","stage":"ResponseComplete","verb":"{verb}","user":{{"username":"{user}"}},"userAgent":"{agent}","objectRef":{{"resource":"{resource}s","namespace":"{namespace}","name":"{name}","apiGroup":"{group}","subresource":"{subresource}"}},"responseStatus":{{"code":{code}}},{response}"stageTimestamp":"{time}"}}"#
        );
        if self.batches[server].0.is_empty() {
            self.batches[server].1 = self.now + BATCH_WAIT;
            self.agenda.push(Reverse((self.now + BATCH_WAIT, Happening::Flush(server))));
        }
        self.batches[server].0.push(record);
        if self.batches[server].0.len() == BATCH_SIZE {
            self.flush(server);
        }
    }

    /// `rest` goes on from within the object's metadata.
    fn write(&mut self, server: usize, actor: (&str, &str), verb: &str, name: Name<'_>, rest: &str) {
        let ((api, kind, namespace, own), version) = (name, self.version + 1);
        let response = format!(
            r#""responseObject":{{"apiVersion":"{api}","kind":"{kind}","metadata":{{"name":"{own}","namespace":"{namespace}","uid":"{kind}-{own}","resourceVersion":"{version}",{rest}}},"#
        );
        self.log(server, actor, verb, name, &response);
    }

    fn remove(&mut self, name: Name<'_>) {
        let (_, kind, _, own) = name;
        let response =
            format!(r#""responseObject":{{"kind":"Status","status":"Success","details":{{"uid":"{kind}-{own}"}}}},"#);
        self.log(1, CONTROLLERS, "delete", name, &response);
    }

    fn flush(&mut self, server: usize) {
        let records = std::mem::take(&mut self.batches[server].0);
        if self.rng.u8(..100) == 0 || self.now + RETRIES < self.down_until {
            self.lost_batches += 1;
        } else {
            let items = records.join(",");
            self.steps.push(Step::Batch(format!(
                r#"{{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[{items}]}}"#
            )));
        }
    }

    fn advance_job(&mut self, job: u64, stage: Stage) {
        let (name, queue, any_server) = (self.job_name(job), job % self.plan.queues, self.rng.usize(..3));
        let (namespace, workload_name, pod_name) =
            (format!("team-{queue}"), format!("job-{name}-1a2b3"), format!("{name}-0"));
        let as_job = ("batch/v1", "Job", &*namespace, &*name);
        let (as_workload, as_pod) =
            ((KUEUE_API, "Workload", &*namespace, &*workload_name), ("v1", "Pod", &*namespace, &*pod_name));
        let owned = format!(
            r#""ownerReferences":[{{"apiVersion":"batch/v1","kind":"Job","name":"{name}","uid":"Job-{name}","controller":true}}]"#
        );
        let job_with = |suspend: bool, status: &str| {
            format!(
                r#""labels":{{"kueue.x-k8s.io/queue-name":"main"}}}},"spec":{{"suspend":{suspend}}},"status":{{{status}}}"#
            )
        };
        let pod_in = |phase: &str| {
            format!(
                r#"{owned},"labels":{{"kueue.x-k8s.io/podset":"main"}}}},"spec":{{}},"status":{{"phase":"{phase}"}}"#
            )
        };
        let workload_with = |metadata: &str, status: &str| {
            format!(
                r#"{metadata}{owned}}},"spec":{{"queueName":"main","podSets":[{{"name":"main","count":1}}]}},"status":{{{status}}}"#
            )
        };
        let admitted = |also: &str| {
            format!(
                r#""admission":{{"clusterQueue":"{namespace}","podSetAssignments":[{{"name":"main","count":1,"flavors":{{"nvidia.com/gpu":"default"}},"resourceUsage":{{"nvidia.com/gpu":"1"}}}}]}},"conditions":[{{"type":"QuotaReserved","status":"True"}},{{"type":"Admitted","status":"True"}}{also}]"#
            )
        };
        let suspended = r#""ready":0,"conditions":[{"type":"Suspended","status":"True"}]"#;
        let protected = r#""finalizers":["kueue.x-k8s.io/resource-in-use"],"#;
        let next = |stage| Happening::Job(job, stage);
        match stage {
            Stage::Submit => {
                self.write(any_server, USER, "create", as_job, &job_with(true, ""));
                self.write(1, CONTROLLERS, "status", as_job, &job_with(true, suspended));
                self.write(0, KUEUE, "create", as_workload, &workload_with(protected, ""));
                self.after(10..300, next(Stage::Admit));
                if job + 1 < self.jobs {
                    let due = 30 * SECOND + (job + 1) as i64 * ARRIVALS / self.plan.queues as i64;
                    self.agenda.push(Reverse((due.max(self.now), Happening::Job(job + 1, Stage::Submit))));
                }
            }
            Stage::Admit => {
                self.write(0, KUEUE, "status", as_workload, &workload_with(protected, &admitted("")));
                self.write(0, KUEUE, "patch", as_job, &job_with(false, suspended));
                self.held[queue as usize] += 1;
                self.after(900..1100, Happening::Total(queue));
                self.after(50..SECOND, next(Stage::CreatePod));
            }
            Stage::CreatePod => {
                self.write(1, CONTROLLERS, "create", as_pod, &pod_in("Pending"));
                self.write(1, CONTROLLERS, "status", as_job, &job_with(false, r#""active":1,"ready":0"#));
                self.after(2 * SECOND..20 * SECOND, next(Stage::Run));
            }
            Stage::Run => {
                self.write(any_server, KUBELET, "status", as_pod, &pod_in("Running"));
                self.after(500..1500, next(Stage::Ready));
            }
            Stage::Ready => {
                self.write(1, CONTROLLERS, "status", as_job, &job_with(false, r#""active":1,"ready":1"#));
                self.after(120 * SECOND..1500 * SECOND, next(Stage::Succeed));
            }
            Stage::Succeed => {
                self.write(any_server, KUBELET, "status", as_pod, &pod_in("Succeeded"));
                self.after(500..1500, next(Stage::Complete));
            }
            Stage::Complete => {
                let status = r#""ready":0,"succeeded":1,"conditions":[{"type":"Complete","status":"True"}]"#;
                self.write(1, CONTROLLERS, "status", as_job, &job_with(false, status));
                if !self.leaks(job) {
                    self.after(10..500, next(Stage::Finish));
                }
                self.after(600 * SECOND..601 * SECOND, next(Stage::Delete));
            }
            Stage::Finish => {
                let finished = admitted(r#",{"type":"Finished","status":"True","reason":"Succeeded"}"#);
                self.write(0, KUEUE, "status", as_workload, &workload_with(protected, &finished));
                self.write(0, KUEUE, "update", as_workload, &workload_with("", &finished));
                self.held[queue as usize] -= 1;
                self.after(900..1100, Happening::Total(queue));
            }
            Stage::Delete => {
                self.remove(as_job);
                self.remove(as_pod);
                if self.leaks(job) {
                    let time = self.clock(1).to_rfc3339_opts(SecondsFormat::Secs, true);
                    let kept = workload_with(&format!(r#""deletionTimestamp":"{time}",{protected}"#), &admitted(""));
                    self.write(1, CONTROLLERS, "delete", as_workload, &kept);
                } else {
                    self.remove(as_workload);
                }
            }
        }
    }

    fn write_total(&mut self, queue: u64) {
        let (name, held) = (format!("team-{queue}"), self.held[queue as usize]);
        let flavors = |field: &str, gpus: u64| {
            format!(r#"[{{"name":"default","resources":[{{"name":"nvidia.com/gpu","{field}":"{gpus}"}}]}}]"#)
        };
        let (quota, total) = (flavors("nominalQuota", 1000), flavors("total", held));
        let rest = format!(
            r#""generation":1}},"spec":{{"namespaceSelector":{{}},"resourceGroups":[{{"coveredResources":["nvidia.com/gpu"],"flavors":{quota}}}]}},"status":{{"flavorsReservation":{total}}}"#
        );
        self.write(0, KUEUE, "status", (KUEUE_API, "ClusterQueue", "", &name), &rest);
    }

    fn renew(&mut self, server: usize, actor: (&str, &str), namespace: &str, lease: &str) {
        self.log(server, actor, "update", ("coordination.k8s.io/v1", "Lease", namespace, lease), "");
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Job(job, stage) => self.advance_job(job, stage),
            Happening::Total(queue) => self.write_total(queue),
            Happening::Heartbeat(server) => {
                self.renew(
                    server,
                    ("system:apiserver", "kube-apiserver"),
                    "kube-system",
                    &format!("apiserver-{server}"),
                );
                self.after(10 * SECOND..10_400, happening);
            }
            Happening::KueueLease => {
                self.renew(0, KUEUE, "kueue-system", "c1f6bfd2.kueue.x-k8s.io");
                self.after(2 * SECOND..2050, happening);
            }
            Happening::Flush(server) if self.batches[server].1 == self.now && !self.batches[server].0.is_empty() => {
                self.flush(server);
            }
            Happening::Flush(_) => {}
            Happening::Outage(number) => {
                self.down_until = self.now + self.rng.i64(30 * SECOND..self.plan.longest_outage * SECOND);
                self.steps.push(if number % 2 == 0 { Step::Pause } else { Step::Restart });
            }
        }
    }
}

impl Iterator for Simulation {
    type Item = Vec<Step>;

    fn next(&mut self) -> Option<Vec<Step>> {
        while self.steps.is_empty() {
            let Reverse((time, happening)) =
                self.agenda.pop().filter(|next| next.0.0 < self.plan.hours * 3600 * SECOND)?;
            self.now = time;
            self.happen(happening);
        }
        Some(std::mem::take(&mut self.steps))
    }
}

/// How the daemon did.
#[derive(Debug, Default)]
pub struct Score {
    /// What it passed on as confirmed about anything but a planted leak.
    pub false_alerts: Vec<String>,
    pub leaks_alerted: u64,
    /// The GPU seconds that it booked beyond those of the planted leaks.
    pub false_waste: f64,
}

/// Takes the daemon's log, `/api/v1/waste`, and `/api/v1/findings` from after that. The log has every finding that went to the notifier.
/// The notifier itself holds alerts back here, as it does for any source that is hours behind.
pub fn score(log: &str, waste: &Value, report: &Value) -> Score {
    let (mut score, mut planted) = (Score::default(), BTreeSet::new());
    for line in log.lines().filter(|line| line.contains(" finding ") && line.contains("confirmed")) {
        match line.split_once("/planted-") {
            Some((_, rest)) => _ = planted.insert(rest.split(|char: char| !char.is_ascii_digit()).next()),
            None => score.false_alerts.push(line.into()),
        }
    }
    let (findings, rows) =
        (report["findings"].as_array().into_iter().flatten(), waste["rows"].as_array().into_iter().flatten());
    let (mut real, mut others) = (0.0, 0.0);
    for found in findings {
        let is_planted = found["owner"]["name"].as_str().is_some_and(|name| name.starts_with("planted-"));
        let sum = if is_planted { &mut real } else { &mut others };
        *sum += found["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap_or(0.0);
    }
    let booked: f64 = rows.filter_map(|row| row["seconds"].as_f64()).sum();
    score.false_waste = f64::max(others, (booked - real).round());
    score.leaks_alerted = planted.len() as u64;
    score
}
