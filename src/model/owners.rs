//! The owner table: the kinds that run Workloads, how each says that it has ended, and what else sets it apart.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Kind, Sym, plural};

/// One row of the table, built in or from the configuration's `ownerKinds`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OwnerKind {
    pub group: String,
    pub kind: String,
    /// The plural in API paths, where it is irregular.
    #[serde(default)]
    pub resource: Option<String>,
    /// The owner has ended for good if any of these matches. With none, it never ends.
    #[serde(default)]
    pub ended: Vec<Marker>,
    /// One attempt is over, and another may follow under a new Workload.
    #[serde(default)]
    pub attempt_ended: Vec<Marker>,
    /// The dotted path of the boolean that suspends it; `spec.suspend` unless given.
    #[serde(default)]
    pub suspend: Option<String>,
    /// The conditions and values in `ended` that mean a failure; `Failed` unless given.
    #[serde(default)]
    pub failures: Option<Vec<String>>,
    /// The label that its pods have, with its name as the value.
    #[serde(default)]
    pub pod_label: Option<String>,
    /// How it differs from a plain kind. With `None`, a row that replaces a built-in one keeps that row's traits, and
    /// any other has only [`Trait::OwnsPods`].
    #[serde(default)]
    pub traits: Option<Vec<Trait>>,
    /// Whose spec and status it is laid out like. With `None`, it is that of the built-in row, if there is one.
    #[serde(default)]
    pub layout: Option<Layout>,
}

/// A way in which a kind behaves, and that the engine must allow for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trait {
    /// Its pods name it as their controller. A kind without this trait makes its pods through other objects.
    OwnsPods,
    /// The Job controller runs it. It ends only after its pods have, and it backs off after a failed pod.
    BatchJob,
    /// It runs Jobs under its own Workload.
    RunsChildJobs,
    /// Kueue admits its pods as pod groups.
    GroupsPods,
    /// Each of its pods has a Workload of its own.
    QueuesEachPod,
    /// Its pods are one group, and `spec.replicas` is its size.
    ScalesOneGroup,
    /// It has a Workload for each group, with the group's index in the name.
    NumbersGroups,
    /// It has extra groups for the length of a rollout.
    SurgesPods,
    /// Its operator writes its Workload, and names it `<kind>-<name>`.
    WritesOwnWorkload,
    /// Its PodSets may start one after the other, and its own spec does not say so.
    StagesPodSets,
    /// All of its PodSets have pods from the start.
    StartsAllPodSets,
    /// All of its PodSets keep their pods until the end.
    KeepsAllPodSets,
    /// It has no field that suspends it.
    CannotSuspend,
}

/// Where a kind's spec and status say how many pods it runs, and whether a PodSet may be empty by design.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Layout {
    Job,
    Deployment,
    LeaderWorkerSet,
    JobSet,
    PyTorchJob,
    RayCluster,
    RayJob,
    SparkApplication,
}

/// Whether the Jobs that this kind creates are queued each on its own, so that it is no part of their story.
pub fn makes_independent_jobs(kind: &Kind) -> bool {
    kind.is("batch", "CronJob")
}

/// A test on an object. It matches if all the parts that it has do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Marker {
    /// One of these condition types is true.
    pub conditions: Vec<String>,
    /// The string at this dotted path is one of `values`.
    pub field: Option<String>,
    pub values: Vec<String>,
    /// This condition type is not true.
    pub unless_condition: Option<String>,
}

impl Marker {
    fn conditions(types: &[&str]) -> Self {
        Self { conditions: types.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    fn field(path: &str, values: &[&str]) -> Self {
        Self { field: Some(path.into()), values: values.iter().map(ToString::to_string).collect(), ..Self::default() }
    }
}

impl OwnerKind {
    pub fn resource(&self) -> String {
        self.resource.clone().unwrap_or_else(|| plural(&self.kind))
    }

    pub fn suspend_path(&self) -> &str {
        self.suspend.as_deref().unwrap_or("spec.suspend")
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.as_deref().unwrap_or(&[Trait::OwnsPods]).contains(&wanted)
    }

    pub fn is_failure(&self, state: &str) -> bool {
        self.failures.as_ref().map_or(state == "Failed", |failures| failures.iter().any(|failure| failure == state))
    }

    fn failing_as(self, states: &[&str]) -> Self {
        Self { failures: Some(states.iter().map(ToString::to_string).collect()), ..self }
    }

    fn labelling(self, label: &str) -> Self {
        Self { pod_label: Some(label.into()), ..self }
    }

    fn with(self, layout: Option<Layout>, traits: &[Trait]) -> Self {
        Self { layout, traits: Some(traits.to_vec()), ..self }
    }

    pub fn as_kind(&self) -> Kind {
        Kind::new(&self.group, &self.kind)
    }
}

pub fn built_in_owner_kinds() -> &'static [OwnerKind] {
    static ROWS: LazyLock<Vec<OwnerKind>> = LazyLock::new(|| {
        use Trait::*;
        let row = |group: &str, kind: &str, ended: Vec<Marker>| OwnerKind {
            group: group.into(),
            kind: kind.into(),
            ended,
            ..OwnerKind::default()
        };
        let when = |types: &[&str]| vec![Marker::conditions(types)];
        let at = |path: &str, values: &[&str]| vec![Marker::field(path, values)];
        let kubeflow = |kind: &str| OwnerKind {
            suspend: Some("spec.runPolicy.suspend".into()),
            layout: Some(Layout::PyTorchJob),
            ..row("kubeflow.org", kind, when(&["Succeeded", "Failed"])).labelling("training.kubeflow.org/job-name")
        };
        let (ray_job, spark, kubeflow_spark) =
            ("status.jobDeploymentStatus", "status.currentState.currentStateSummary", "status.applicationState.state");
        let failed_and_cleaned_up =
            Marker { unless_condition: Some("ResourcesDeployed".into()), ..Marker::field("status.phase", &["Failed"]) };
        let spark_attempt_over = [
            "Succeeded",
            "Failed",
            "ScheduledToRestart",
            "SchedulingFailure",
            "DriverEvicted",
            "DriverStartTimedOut",
            "DriverReadyTimedOut",
            "ExecutorsStartTimedOut",
        ];
        let ray_job_row = OwnerKind {
            attempt_ended: at(ray_job, &["Retrying"]),
            ..row("ray.io", "RayJob", at(ray_job, &["Complete", "Failed", "ValidationFailed"]))
                .failing_as(&["Failed", "ValidationFailed"])
        };
        let ray_service =
            OwnerKind { suspend: Some("spec.rayClusterConfig.suspend".into()), ..row("ray.io", "RayService", vec![]) };
        let app_wrapper_ended = vec![Marker::field("status.phase", &["Succeeded"]), failed_and_cleaned_up];
        let spark_ended = at(spark, &["ResourceReleased", "TerminatedWithoutReleaseResources"]);
        let apache_spark = OwnerKind {
            attempt_ended: at(spark, &spark_attempt_over),
            ..row("spark.apache.org", "SparkApplication", spark_ended).labelling("spark.operator/spark-app-name")
        };
        let kubeflow_spark_ended = at(kubeflow_spark, &["COMPLETED", "FAILED", "SUBMISSION_FAILED"]);
        let kubeflow_spark = OwnerKind {
            attempt_ended: at(kubeflow_spark, &["SUCCEEDING", "FAILING", "PENDING_RERUN", "INVALIDATING"]),
            ..row("sparkoperator.k8s.io", "SparkApplication", kubeflow_spark_ended)
                .failing_as(&["FAILED", "SUBMISSION_FAILED"])
                .labelling("sparkoperator.k8s.io/app-name")
        };
        let (replicas, jobs, ray) = (Some(Layout::Deployment), Some(Layout::JobSet), Some(Layout::RayJob));
        let (spark, job_set_name) = (Some(Layout::SparkApplication), "jobset.sigs.k8s.io/jobset-name");
        vec![
            row("", "Pod", at("status.phase", &["Succeeded", "Failed"])).with(None, &[OwnsPods, CannotSuspend]),
            row("batch", "Job", when(&["Complete", "Failed"])).with(Some(Layout::Job), &[OwnsPods, BatchJob]),
            row("apps", "Deployment", vec![]).with(replicas, &[OwnsPods, QueuesEachPod, CannotSuspend]),
            row("apps", "ReplicaSet", vec![]).with(replicas, &[OwnsPods, CannotSuspend]),
            row("apps", "StatefulSet", vec![]).with(replicas, &[OwnsPods, GroupsPods, ScalesOneGroup, CannotSuspend]),
            row("leaderworkerset.x-k8s.io", "LeaderWorkerSet", vec![])
                .labelling("leaderworkerset.sigs.k8s.io/name")
                .with(Some(Layout::LeaderWorkerSet), &[OwnsPods, GroupsPods, NumbersGroups, SurgesPods, CannotSuspend]),
            row("jobset.x-k8s.io", "JobSet", when(&["Completed", "Failed"]))
                .labelling(job_set_name)
                .with(jobs, &[RunsChildJobs]),
            row("trainer.kubeflow.org", "TrainJob", when(&["Complete", "Failed"]))
                .labelling(job_set_name)
                .with(jobs, &[RunsChildJobs, StagesPodSets]),
            kubeflow("PyTorchJob"),
            kubeflow("TFJob"),
            kubeflow("XGBoostJob"),
            kubeflow("PaddleJob"),
            kubeflow("JAXJob"),
            kubeflow("MPIJob"),
            ray_job_row.with(ray, &[StartsAllPodSets, KeepsAllPodSets]),
            row("ray.io", "RayCluster", vec![])
                .labelling("ray.io/cluster")
                .with(Some(Layout::RayCluster), &[OwnsPods, StartsAllPodSets, KeepsAllPodSets]),
            ray_service.with(ray, &[StartsAllPodSets, KeepsAllPodSets]),
            row("workload.codeflare.dev", "AppWrapper", app_wrapper_ended)
                .labelling("workload.codeflare.dev/appwrapper")
                .with(None, &[StagesPodSets]),
            apache_spark.with(spark, &[OwnsPods, WritesOwnWorkload, StartsAllPodSets, KeepsAllPodSets]),
            row("spark.apache.org", "SparkCluster", vec![]).with(spark, &[WritesOwnWorkload, KeepsAllPodSets]),
            kubeflow_spark.with(spark, &[OwnsPods, StartsAllPodSets, KeepsAllPodSets]),
        ]
    });
    &ROWS
}

/// The built-in rows with the configuration's laid over them.
#[derive(Clone, Debug)]
pub struct OwnerTable {
    rows: Vec<OwnerKind>,
    keys: Vec<u64>,
    general: OwnerKind,
    /// The label that says which team an owner is of.
    pub team_label: Option<Sym>,
}

impl OwnerTable {
    pub fn new(configured: &[OwnerKind]) -> Self {
        let is_same = |a: &OwnerKind, b: &OwnerKind| a.group == b.group && a.kind == b.kind;
        let inherit = |own: &OwnerKind| match built_in_owner_kinds().iter().find(|row| is_same(row, own)) {
            Some(row) => OwnerKind {
                failures: own.failures.clone().or_else(|| row.failures.clone()),
                pod_label: own.pod_label.clone().or_else(|| row.pod_label.clone()),
                traits: own.traits.clone().or_else(|| row.traits.clone()),
                layout: own.layout.or(row.layout),
                ..own.clone()
            },
            None => own.clone(),
        };
        let kept = built_in_owner_kinds().iter().filter(|row| !configured.iter().any(|own| is_same(row, own)));
        let rows: Vec<_> = kept.cloned().chain(configured.iter().map(inherit)).collect();
        let words = ["Complete", "Completed", "Succeeded", "Failed"];
        let ended = vec![Marker::conditions(&words), Marker::field("status.phase", &words)];
        let keys = rows.iter().map(|row| row.as_kind().key()).collect();
        Self { rows, keys, general: OwnerKind { ended, ..OwnerKind::default() }, team_label: None }
    }

    pub fn rows(&self) -> &[OwnerKind] {
        &self.rows
    }

    pub fn get(&self, kind: &Kind) -> Option<&OwnerKind> {
        self.keys.iter().position(|key| *key == kind.key()).map(|index| &self.rows[index])
    }

    /// Whether the kind has a row with this trait.
    pub fn has(&self, kind: &Kind, wanted: Trait) -> bool {
        self.get(kind).is_some_and(|row| row.has(wanted))
    }

    /// The kind's row, or the general rule for kinds that have none.
    pub fn rule(&self, kind: &Kind) -> &OwnerKind {
        self.get(kind).unwrap_or(&self.general)
    }
}

impl Default for OwnerTable {
    fn default() -> Self {
        Self::new(&[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configured_row_has_its_own_traits_or_else_those_of_the_row_that_it_replaces() {
        let rows = r#"[
            {"group": "batch", "kind": "Job"},
            {"group": "example.com", "kind": "Plain"},
            {"group": "example.com", "kind": "Sweep", "traits": ["runsChildJobs"], "layout": "JobSet"}
        ]"#;
        let table = OwnerTable::new(&serde_json::from_str::<Vec<OwnerKind>>(rows).unwrap());
        let traits = |group, kind| {
            [Trait::OwnsPods, Trait::BatchJob, Trait::RunsChildJobs].map(|it| table.has(&Kind::new(group, kind), it))
        };
        assert_eq!(traits("batch", "Job"), [true, true, false]);
        assert_eq!(traits("example.com", "Plain"), [true, false, false]);
        assert_eq!(traits("example.com", "Sweep"), [false, false, true]);
        assert_eq!(traits("example.com", "Unlisted"), [false; 3]);
        assert_eq!(table.rule(&Kind::new("batch", "Job")).layout, Some(Layout::Job));
    }
}
