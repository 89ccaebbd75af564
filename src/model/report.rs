//! The JSON report. Fields may be added, never changed or removed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::{Cause, Confidence, FindingKind, Id, Outcome, Severity, State, Step, Sym, Time, WaitReason};

pub const REPORT_VERSION: u32 = 1;

/// Amounts by resource, in base units: cores, bytes, devices.
pub type Quantities = BTreeMap<Sym, f64>;

/// Whether a resource is an accelerator: a GPU, a MIG slice, a TPU, or a Neuron or Gaudi device. Summaries, severities
/// and dashboards count all of them as GPUs.
pub fn is_gpu(resource: &str) -> bool {
    let device = resource.rsplit_once('/').map_or(resource, |(_, device)| device);
    let families = ["nvidia.com/mig-", "cloud-tpus.google.com/", "aws.amazon.com/neuron"];
    matches!(device, "gpu" | "gpu.shared" | "tpu" | "gaudi" | "i915" | "xe")
        || families.iter().any(|family| resource.starts_with(family))
}

pub fn gpus(quantities: &Quantities) -> f64 {
    quantities.iter().filter(|(resource, _)| is_gpu(resource)).fold(0.0, |sum, (_, amount)| sum + amount)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    pub findings: Vec<Finding>,
    pub queues: Vec<QueueReport>,
    pub cohorts: Vec<CohortReport>,
    pub blind_spots: Vec<BlindSpot>,
    /// One for each cluster in which Kueue was seen.
    pub kueue: Vec<KueueInstall>,
    pub input: InputSummary,
    /// Its names are pseudonyms.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

impl Default for Report {
    fn default() -> Self {
        let input = InputSummary::default();
        Self {
            version: REPORT_VERSION,
            findings: vec![],
            queues: vec![],
            cohorts: vec![],
            blind_spots: vec![],
            kueue: vec![],
            input,
            redacted: false,
        }
    }
}

impl Report {
    /// Adds another cluster's report. Call `sort` after the last.
    pub fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.queues.extend(other.queues);
        self.cohorts.extend(other.cohorts);
        self.blind_spots.extend(other.blind_spots);
        self.kueue.extend(other.kueue);
        let (ours, theirs) = (&mut self.input, other.input);
        ours.records += theirs.records;
        ours.used += theirs.used;
        ours.duplicates += theirs.duplicates;
        ours.unreadable += theirs.unreadable;
        ours.from = ours.from.into_iter().chain(theirs.from).min();
        ours.to = ours.to.max(theirs.to);
        ours.snapshots.extend(theirs.snapshots);
    }

    /// The cluster and name of every cohort that one of these queues is in, directly or not.
    pub fn cohorts_above<'a>(&self, queues: impl Iterator<Item = &'a QueueReport>) -> BTreeSet<(Sym, Sym)> {
        let parents: BTreeMap<_, _> = self.cohorts.iter().map(|it| ((&it.cluster, &it.name), &it.parent)).collect();
        let mut above = BTreeSet::new();
        for queue in queues {
            let mut next = queue.cohort.as_ref();
            while let Some(cohort) = next.filter(|cohort| above.insert((queue.cluster.clone(), (*cohort).clone()))) {
                next = parents.get(&(&queue.cluster, cohort)).and_then(|parent| parent.as_ref());
            }
        }
        above
    }

    /// Puts the worst finding first.
    pub fn sort(&mut self) {
        self.findings.sort_by_cached_key(|finding| {
            let state = match finding.state {
                State::Firing => 0,
                State::Resolved => 1,
                State::Pending => 2,
            };
            let weight = (finding.confidence, finding.severity, finding.blocked_count, gpus(&finding.held) as u64);
            (state, Reverse(weight), finding.kind, finding.since, finding.id.clone())
        });
        self.queues.sort_by(|a, b| (&a.cluster, &a.name).cmp(&(&b.cluster, &b.name)));
        self.kueue.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        self.cohorts.sort_by(|a, b| (&a.cluster, &a.name).cmp(&(&b.cluster, &b.name)));
        self.blind_spots.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finding {
    pub id: String,
    pub kind: FindingKind,
    pub cause: Cause,
    pub state: State,
    pub outcome: Option<Outcome>,
    pub severity: Severity,
    pub confidence: Confidence,
    pub cluster: Sym,
    pub namespace: Option<Sym>,
    pub cluster_queue: Option<Sym>,
    /// For `controller`, which has no owner, this is `Controller/kueue`.
    pub owner: Owner,
    pub workloads: Vec<Sym>,
    pub count: u32,
    pub actor: Option<Sym>,
    /// The user who created the owner.
    pub submitter: Option<Sym>,
    /// Why it happens, where the cluster says so.
    pub reason: Option<Reason>,
    /// The ResourceFlavors of the quota that is held or was lost.
    pub flavors: Vec<Sym>,
    /// The owners that preempted this one, each as `Kind namespace/name`.
    pub preemptors: Vec<String>,
    /// The ignore rule that keeps this finding from alerting. Only the daemon sets it.
    pub ignored: Option<Ignored>,
    pub related: Vec<String>,
    /// The ID of the Kueue outage that explains this finding, which then sends no alert to a receiver that hears of the outage.
    pub explained_by: Option<String>,
    pub since: Time,
    pub fired_at: Option<Time>,
    pub resolved_at: Option<Time>,
    pub held: Quantities,
    pub wasted_seconds: Quantities,
    /// As `namespace/name`; the first of `blocked_count`.
    pub blocked: Vec<String>,
    pub blocked_count: u32,
    pub summary: String,
    /// `steps` as lines of shell. Every line that is not a comment is a command that only reads.
    pub remedy: String,
    pub steps: Vec<Step>,
    pub known_issue: Option<KnownIssue>,
    pub evidence: Vec<Evidence>,
}

impl Finding {
    /// Whether it is still open, or ended with the loss of the job.
    pub fn needs_attention(&self) -> bool {
        self.state != State::Resolved || self.outcome.is_some_and(Outcome::is_failure)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reason {
    /// A fixed name for programs to match.
    pub r#type: String,
    /// The reason in our own words, with its names and amounts.
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Ignored {
    /// The rule's index in `alerts.ignore`, from zero.
    pub rule: usize,
    /// When the rule ends.
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_group: Sym,
    pub kind: Sym,
    pub name: Sym,
    pub uid: Option<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KnownIssue {
    pub title: String,
    pub url: String,
    pub fixed_in: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub time: Time,
    pub actor: Option<Sym>,
    pub what: Sym,
    /// `Kind/name`.
    pub object: String,
    #[serde(rename = "auditID")]
    pub audit_id: Option<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueReport {
    pub cluster: Sym,
    pub name: Sym,
    pub cohort: Option<Sym>,
    pub held: Quantities,
    /// The part of `held` that firing leaks hold.
    pub leaked: Quantities,
    /// `held` by flavor.
    pub flavors: BTreeMap<Sym, Quantities>,
    /// `None` if the ClusterQueue itself was not seen.
    pub nominal: Option<Quantities>,
    /// As `namespace/name`, longest wait first; the first of `waiting_count`.
    pub waiting: Vec<String>,
    pub waiting_count: u32,
    /// The namespaces that have a LocalQueue for it, or hold its quota.
    pub namespaces: Vec<Sym>,
    pub waits: Vec<QueueWait>,
    pub quota: Vec<QuotaRow>,
    /// All the Workloads that hold its quota are known.
    pub complete: bool,
    /// Whether it admits Workloads. `None` if Kueue's word on that was not seen.
    pub active: Option<bool>,
    /// One word, such as `FlavorNotFound`, `Stopped`, `Terminating` or `CohortCycle`.
    pub inactive_reason: Option<Sym>,
}

/// A ClusterQueue's Workloads that wait for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueWait {
    pub reason: WaitReason,
    pub count: u32,
    pub requests: Quantities,
    /// When the longest of their waits began.
    pub since: Time,
}

/// One flavor and resource of a ClusterQueue or a Cohort, in base units. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaRow {
    pub flavor: Sym,
    pub resource: Sym,
    pub nominal: Option<f64>,
    /// For a Cohort, what all the queues below it hold.
    pub held: f64,
    /// The part of `held` that firing leaks hold.
    pub leaked: f64,
    /// For a ClusterQueue, the part of `held` whose pods work. `None` if some of its pods cannot be seen.
    pub working: Option<f64>,
    /// For a ClusterQueue, `held` by the states of usage.
    pub states: BTreeMap<Sym, f64>,
    pub borrowed: Option<f64>,
    /// The part of its unused quota that it cannot get, because others use it.
    pub lent: Option<f64>,
    pub available: Option<f64>,
    /// What would be available with nothing running.
    pub maximum: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CohortReport {
    pub cluster: Sym,
    pub name: Sym,
    pub parent: Option<Sym>,
    /// It is its own ancestor, so Kueue admits nothing below it.
    pub cycle: bool,
    pub quota: Vec<QuotaRow>,
}

/// Where Kueue runs in a cluster, by its own writes and its lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KueueInstall {
    pub cluster: Sym,
    pub namespace: Option<Sym>,
    pub deployment: Option<Sym>,
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BlindSpot {
    pub cluster: Sym,
    pub causes: Vec<Cause>,
    pub why: String,
    pub fix: String,
    /// It says only that nothing is known from before the log. Every log has that one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub start_of_log: bool,
    /// The part of `why` that is in the words of the API server or the network, which may name anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl BlindSpot {
    /// Whether quota can be held without that being seen, and not only before the start of the log.
    pub fn hides_leaks(&self) -> bool {
        !self.start_of_log && self.causes.contains(&Cause::NoPods)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputSummary {
    pub records: u64,
    pub used: u64,
    pub duplicates: u64,
    pub unreadable: u64,
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub snapshots: Vec<SnapshotSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotSummary {
    pub path: String,
    pub time: Time,
    /// `recorded`, `--at`, `modification time` or `now`.
    pub time_from: String,
}

/// The answer of `/api/v1/waste`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WasteList {
    pub version: u32,
    /// The first and the last day that were asked for.
    pub since: Option<chrono::NaiveDate>,
    pub until: Option<chrono::NaiveDate>,
    pub rows: Vec<WasteRow>,
    /// Asks for the next page. `None` on the last.
    pub r#continue: Option<String>,
}

/// The resource time that one cause wasted on one day (UTC).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WasteRow {
    pub day: chrono::NaiveDate,
    pub cluster: Sym,
    pub namespace: Sym,
    pub queue: Sym,
    pub flavor: Sym,
    pub cause: Cause,
    pub resource: Sym,
    /// Base units times seconds.
    pub seconds: f64,
}
