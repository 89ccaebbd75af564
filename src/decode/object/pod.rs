//! Pods.

use super::{Json, Object, Tag, Tags, pod_status, requests};
use crate::model::{Gates, Helper, Kind, OwnerLink, PodBody, PodFacts, Sym};

pub(super) fn read(pod: &Object, tags: &Tags) -> PodBody {
    let [gates, node, containers, init_containers] =
        pod.spec.pick(["schedulingGates", "nodeName", "containers", "initContainers"]);
    let (phase, status) = pod_status::read(pod.status);
    let helper = helper(tags, containers);
    let gates = gates.elements().map(|gate| match &*gate.get("name").bytes() {
        b"kueue.x-k8s.io/admission" => Gates::ADMISSION,
        b"kueue.x-k8s.io/topology" => Gates::TOPOLOGY,
        b"kueue.x-k8s.io/elastic-job" => Gates::ELASTIC,
        _ => Gates::FOREIGN,
    });
    let total = tags.either(Tag::PodGroupTotalCount).count().unwrap_or(0);
    PodBody {
        phase: phase.unwrap_or_default(),
        gates: gates.collect(),
        managed: tags.label(Tag::Managed).is("true") || tags.annotation(Tag::PodSuspendingParent).is_filled(),
        pod_set: tags.label(Tag::PodSet).or(tags.label(Tag::SparkRole)).sym(),
        workload: tags.annotation(Tag::Workload).or(tags.either(Tag::PrebuiltWorkloadName)).sym(),
        group: tags.either(Tag::PodGroupName).sym(),
        group_size: if tags.either(Tag::PodGroupFastAdmission).is("true") { 1 } else { total },
        redis_cleanup: tags.label(Tag::RayNodeType).is("redis-cleanup"),
        facts: Some(PodFacts {
            node: node.sym(),
            extended: requests::extended_of_pod(containers, init_containers),
            helper,
            implied_pod_set: implied_pod_set(tags, helper),
            status,
        }),
    }
}

/// KubeRay puts no label on a submitter's pod, so the name of its container tells.
fn helper(tags: &Tags, containers: Json) -> Option<Helper> {
    let is_submitter = || containers.elements().next().is_some_and(|first| first.get("name").is("ray-job-submitter"));
    match &*tags.label(Tag::RayNodeType).bytes() {
        b"redis-cleanup" => Some(Helper::RedisCleanup),
        b"" if tags.label(Tag::BatchJobName).exists() && is_submitter() => Some(Helper::RaySubmitter),
        _ => None,
    }
}

/// Kueue names a PodSet after the operator's own name for that part of the job, in lower case.
fn implied_pod_set(tags: &Tags, helper: Option<Helper>) -> Sym {
    match helper {
        Some(Helper::RedisCleanup) => return Sym::default(),
        Some(Helper::RaySubmitter) => return "submitter".into(),
        None if tags.label(Tag::RayNodeType).is("head") => return "head".into(),
        None => {}
    }
    let labels = [Tag::RayGroup, Tag::ReplicatedJobName, Tag::ReplicaType, Tag::JobRole, Tag::SparkRole];
    let name = labels.into_iter().fold(tags.annotation(Tag::RoleHash), |name, tag| name.or(tags.label(tag))).sym();
    if name.contains(char::is_uppercase) { name.to_lowercase().into() } else { name }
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
