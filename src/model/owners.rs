//! The owner table: the kinds that run Workloads, and how each says that it has ended.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Kind, plural};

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

    pub fn as_kind(&self) -> Kind {
        Kind::new(&self.group, &self.kind)
    }
}

pub fn built_in_owner_kinds() -> &'static [OwnerKind] {
    static ROWS: LazyLock<Vec<OwnerKind>> = LazyLock::new(|| {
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
            ..row("kubeflow.org", kind, when(&["Succeeded", "Failed"]))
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
        vec![
            row("", "Pod", at("status.phase", &["Succeeded", "Failed"])),
            row("batch", "Job", when(&["Complete", "Failed"])),
            row("apps", "Deployment", vec![]),
            row("apps", "ReplicaSet", vec![]),
            row("apps", "StatefulSet", vec![]),
            row("leaderworkerset.x-k8s.io", "LeaderWorkerSet", vec![]),
            row("jobset.x-k8s.io", "JobSet", when(&["Completed", "Failed"])),
            row("trainer.kubeflow.org", "TrainJob", when(&["Complete", "Failed"])),
            kubeflow("PyTorchJob"),
            kubeflow("TFJob"),
            kubeflow("XGBoostJob"),
            kubeflow("PaddleJob"),
            kubeflow("JAXJob"),
            kubeflow("MPIJob"),
            OwnerKind {
                attempt_ended: at(ray_job, &["Retrying"]),
                ..row("ray.io", "RayJob", at(ray_job, &["Complete", "Failed", "ValidationFailed"]))
            },
            row("ray.io", "RayCluster", vec![]),
            OwnerKind { suspend: Some("spec.rayClusterConfig.suspend".into()), ..row("ray.io", "RayService", vec![]) },
            row(
                "workload.codeflare.dev",
                "AppWrapper",
                vec![Marker::field("status.phase", &["Succeeded"]), failed_and_cleaned_up],
            ),
            OwnerKind {
                attempt_ended: at(spark, &spark_attempt_over),
                ..row(
                    "spark.apache.org",
                    "SparkApplication",
                    at(spark, &["ResourceReleased", "TerminatedWithoutReleaseResources"]),
                )
            },
            row("spark.apache.org", "SparkCluster", vec![]),
            OwnerKind {
                attempt_ended: at(kubeflow_spark, &["SUCCEEDING", "FAILING", "PENDING_RERUN", "INVALIDATING"]),
                ..row(
                    "sparkoperator.k8s.io",
                    "SparkApplication",
                    at(kubeflow_spark, &["COMPLETED", "FAILED", "SUBMISSION_FAILED"]),
                )
            },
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
}

impl OwnerTable {
    pub fn new(configured: &[OwnerKind]) -> Self {
        let replaced = |row: &OwnerKind| configured.iter().any(|own| own.group == row.group && own.kind == row.kind);
        let rows: Vec<_> =
            built_in_owner_kinds().iter().filter(|row| !replaced(row)).chain(configured).cloned().collect();
        let words = ["Complete", "Completed", "Succeeded", "Failed"];
        let ended = vec![Marker::conditions(&words), Marker::field("status.phase", &words)];
        let keys = rows.iter().map(|row| row.as_kind().key()).collect();
        Self { rows, keys, general: OwnerKind { ended, ..OwnerKind::default() } }
    }

    pub fn rows(&self) -> &[OwnerKind] {
        &self.rows
    }

    pub fn get(&self, kind: &Kind) -> Option<&OwnerKind> {
        self.keys.iter().position(|key| *key == kind.key()).map(|index| &self.rows[index])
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
