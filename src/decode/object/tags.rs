//! The labels and annotations that matter.

use super::Json;

#[derive(Clone, Copy)]
pub(super) enum Tag {
    QueueName,
    JobUid,
    JobOwnerGvk,
    JobOwnerName,
    IsGroupWorkload,
    ElasticJob,
    SliceReplacementFor,
    ConcurrentAdmissionParent,
    MultiKueueOrigin,
    AdmissionGatedBy,
    Managed,
    PodSuspendingParent,
    PodSet,
    Workload,
    PrebuiltWorkloadName,
    PodGroupName,
    PodGroupTotalCount,
    PodGroupFastAdmission,
    PriorityBoost,
    PriorityClass,
    AllowedFlavor,
    RoleHash,
    SparkRole,
    RayGroup,
    RayCluster,
    RayOrigin,
    ReplicatedJobName,
    ReplicaType,
    JobRole,
    RayNodeType,
    BatchJobName,
    BatchControllerUid,
}

const TAGS: usize = Tag::BatchControllerUid as usize + 1;

impl Tag {
    fn of(key: &[u8]) -> Option<Self> {
        Some(match key.strip_prefix(b"kueue.x-k8s.io/") {
            Some(b"queue-name") => Self::QueueName,
            Some(b"job-uid") => Self::JobUid,
            Some(b"job-owner-gvk") => Self::JobOwnerGvk,
            Some(b"job-owner-name") => Self::JobOwnerName,
            Some(b"is-group-workload") => Self::IsGroupWorkload,
            Some(b"elastic-job") => Self::ElasticJob,
            Some(b"workload-slice-replacement-for") => Self::SliceReplacementFor,
            Some(b"concurrent-admission-parent") => Self::ConcurrentAdmissionParent,
            Some(b"multikueue-origin") => Self::MultiKueueOrigin,
            Some(b"admission-gated-by") => Self::AdmissionGatedBy,
            Some(b"managed") => Self::Managed,
            Some(b"pod-suspending-parent") => Self::PodSuspendingParent,
            Some(b"podset") => Self::PodSet,
            Some(b"workload") => Self::Workload,
            Some(b"prebuilt-workload-name") => Self::PrebuiltWorkloadName,
            Some(b"pod-group-name") => Self::PodGroupName,
            Some(b"pod-group-total-count") => Self::PodGroupTotalCount,
            Some(b"pod-group-fast-admission") => Self::PodGroupFastAdmission,
            Some(b"priority-boost") => Self::PriorityBoost,
            Some(b"priority-class") => Self::PriorityClass,
            Some(b"workload-allowed-resource-flavors") => Self::AllowedFlavor,
            Some(b"role-hash") => Self::RoleHash,
            Some(_) => return None,
            None => match key {
                b"spark-role" => Self::SparkRole,
                b"ray.io/group" => Self::RayGroup,
                b"ray.io/cluster" => Self::RayCluster,
                b"ray.io/originated-from-crd" => Self::RayOrigin,
                b"jobset.sigs.k8s.io/replicatedjob-name" => Self::ReplicatedJobName,
                b"training.kubeflow.org/replica-type" => Self::ReplicaType,
                b"training.kubeflow.org/job-role" => Self::JobRole,
                b"ray.io/node-type" => Self::RayNodeType,
                b"batch.kubernetes.io/job-name" => Self::BatchJobName,
                b"batch.kubernetes.io/controller-uid" => Self::BatchControllerUid,
                _ => return None,
            },
        })
    }
}

pub(super) struct Tags<'a> {
    labels: [Json<'a>; TAGS],
    annotations: [Json<'a>; TAGS],
}

impl<'a> Tags<'a> {
    pub(super) fn new(labels: Json<'a>, annotations: Json<'a>) -> Self {
        let mut tags = Self { labels: [labels.absent(); TAGS], annotations: [labels.absent(); TAGS] };
        for (map, values) in [(labels, &mut tags.labels), (annotations, &mut tags.annotations)] {
            map.members(|key, value| {
                if let Some(tag) = Tag::of(key) {
                    values[tag as usize] = value;
                }
            });
        }
        tags
    }

    pub(super) fn label(&self, tag: Tag) -> Json<'a> {
        self.labels[tag as usize]
    }

    pub(super) fn annotation(&self, tag: Tag) -> Json<'a> {
        self.annotations[tag as usize]
    }

    /// The annotation, else the label: Kueue has moved some keys from one to the other.
    pub(super) fn either(&self, tag: Tag) -> Json<'a> {
        self.annotation(tag).or(self.label(tag))
    }
}
