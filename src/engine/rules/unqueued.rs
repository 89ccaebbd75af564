//! `unadmitted/unqueued`: pods with no queue run on GPUs that Kueue is meant to share out.

use super::{CauseInfo, Claim, Description, Evidence, Explain, JobView, Need, Rule, Witnesses, Words, counted};
use crate::{
    engine::{
        cluster::{
            Object, Shape,
            quota::{Amounts, quantities},
        },
        undo::tables,
    },
    model::{Cause, FindingKind, Severity, gpus, is_gpu},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Unadmitted,
    cause: Cause::Unqueued,
    needs: &[Need::Workloads, Need::Pods, Need::Queues],
    kueues_work: false,
};

#[derive(Default)]
pub struct Unqueued;

tables!(Unqueued {});

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub pods: u32,
    pub devices: Amounts,
}

record!(Detail as UnqueuedDetailForm { "pods" pods: u32, "devices" devices: Amounts });

/// The GPUs that the job's pods use, of the resources that some ClusterQueue has quota for.
fn covered_gpus(job: &JobView<'_>) -> Amounts {
    let devices = job.tracked.devices.iter();
    devices.filter(|it| is_gpu(&it.resource) && job.cluster.quota().covers(&it.resource)).cloned().collect()
}

/// Whether nothing in or above the job has to do with Kueue, as far as that can be seen.
fn is_outside_kueue(job: &JobView<'_>) -> bool {
    let lineage = || job.cluster.objects().lineage(job.tracked.workload_owner).map(|(_, object)| object);
    // An owner that cannot be read may itself be owned by something that has a Workload. Its pods then name a PodSet.
    let may_be_under_kueue =
        !lineage().all(Object::was_read) && job.tracked.pod_sets.iter().any(|pods| !pods.name.is_empty());
    job.tracked.named_workload.is_none()
        && !may_be_under_kueue
        && lineage().all(|object| !object.queued && !object.is_deleted())
        && job.knows_workloads()
}

impl Rule for Unqueued {
    type Detail = Detail;
    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn claim(&self, job: &JobView<'_>) -> Option<Claim> {
        let holds = job.shape() == Shape::Unattached
            && !covered_gpus(job).is_empty()
            && job.cluster.quota().local_queues_in(&job.subject.namespace).next().is_some()
            && is_outside_kueue(job);
        holds.then(|| Claim {
            needs_records_since: job.owner().created,
            ..Claim::new(INFO.kind, INFO.cause, job.limits.unqueued).heard_by(Witnesses::OfRunningPods)
        })
    }

    fn describe(&self, job: &JobView<'_>, _: Cause) -> Option<Description<Detail>> {
        let state = Some(Evidence::state(job.subject, "runs on GPUs, and names no queue"));
        let detail = Detail { pods: job.pods.started(), devices: covered_gpus(job) };
        Some(Description { state, ..Description::new(job, detail) })
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_pods();
        words.check("See which queues its namespace has:", &["get", "localqueues.kueue.x-k8s.io"]);
        words.by_hand("Ask its submitter to submit it again with the label kueue.x-k8s.io/queue-name.");
        words.advise("A LocalQueue named default takes the new jobs that name no queue. Turning on manageJobsWithoutQueueName would also stop those that run now.");
        let (owner, has_run, pods) = (words.owner(), words.tense("has run", "ran"), counted(self.pods, "pod"));
        let gpus = counted(gpus(&quantities(&self.devices)) as u32, "GPU");
        format!("{owner} {has_run} {pods} on {gpus} for {} with no queue, so Kueue counts them as free.", words.age())
    }

    fn severity(&self) -> Severity {
        Severity::Info
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    fn scene(resource: &str, has_local_queue: bool, queue_label: &str) -> Scene {
        let mut scene = Scene::new();
        let nominal = vec![Amount { flavor: "default".into(), resource: GPU.into(), value: 8 }];
        let queue = Detail::ClusterQueue(Box::new(ClusterQueueBody { nominal, ..ClusterQueueBody::default() }));
        scene.create(Kind::new(KUEUE_GROUP, "ClusterQueue"), "gpu", "", queue);
        if has_local_queue {
            let local = Detail::LocalQueue { cluster_queue: "gpu".into(), stopped: false };
            scene.create(Kind::new(KUEUE_GROUP, "LocalQueue"), "main", "", local);
        }
        scene.job("train").write("train", Verb::Update, |meta, _| meta.queue = queue_label.into());
        let extended = vec![Amount { resource: resource.into(), value: 4, ..Amount::default() }];
        scene.pod("pod", "train", |pod| pod.facts = Some(PodFacts { extended, ..PodFacts::default() }));
        scene.set_phase("pod", Phase::Running).wait(290).expect(&[]).wait(20);
        scene
    }

    #[test]
    fn gpus_count_only_where_a_queue_could_have_been_used() {
        let [finding] = scene(GPU, true, "").expect(&["unqueued"]).findings().try_into().unwrap();
        assert_eq!(finding.severity, Severity::Info);
        assert!(finding.summary.contains("1 pod on 4 GPUs"), "{}", finding.summary);
        scene("amd.com/gpu", true, "").expect(&[]);
        scene(GPU, false, "").expect(&[]);
        scene(GPU, true, "main").expect(&[]);
    }
}
