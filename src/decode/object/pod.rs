//! Pods.

use super::{Json, Object, Tag, Tags};
use crate::model::{Gates, Kind, OwnerLink, Phase, PodBody};

pub(super) fn read(pod: &Object, tags: &Tags) -> PodBody {
    let gates = pod.spec.get("schedulingGates").elements().map(|gate| match &*gate.get("name").bytes() {
        b"kueue.x-k8s.io/admission" => Gates::ADMISSION,
        b"kueue.x-k8s.io/topology" => Gates::TOPOLOGY,
        b"kueue.x-k8s.io/elastic-job" => Gates::ELASTIC,
        _ => Gates::FOREIGN,
    });
    let total = tags.either(Tag::PodGroupTotalCount).count().unwrap_or(0);
    PodBody {
        phase: phase(pod.status).unwrap_or_default(),
        gates: gates.collect(),
        managed: tags.label(Tag::Managed).is("true") || tags.annotation(Tag::PodSuspendingParent).is_filled(),
        pod_set: tags.label(Tag::PodSet).or(tags.label(Tag::SparkRole)).sym(),
        workload: tags.annotation(Tag::Workload).or(tags.either(Tag::PrebuiltWorkloadName)).sym(),
        group: tags.either(Tag::PodGroupName).sym(),
        group_size: if tags.either(Tag::PodGroupFastAdmission).is("true") { 1 } else { total },
        redis_cleanup: tags.label(Tag::RayNodeType).is("redis-cleanup"),
    }
}

pub fn phase(status: Json) -> Option<Phase> {
    match &*status.get("phase").bytes() {
        b"Pending" => Some(Phase::Pending),
        b"Running" | b"Unknown" => Some(Phase::Running),
        b"Succeeded" => Some(Phase::Succeeded),
        b"Failed" => Some(Phase::Failed),
        _ => None,
    }
}

/// The Job of a pod that was orphaned.
pub(super) fn labelled_job(tags: &Tags) -> Option<OwnerLink> {
    let name = tags.label(Tag::BatchJobName).sym().non_empty()?;
    Some(OwnerLink {
        kind: Kind::new("batch", "Job"),
        name,
        uid: tags.label(Tag::BatchControllerUid).id(),
        controller: true,
    })
}
