//! The words for each transition, as evidence and timelines give them.

use crate::{
    engine::{
        cluster::{
            Cluster, DeletionStep, Hindrance, Object, OwnerChange, PodChange, Transition, Workload, WorkloadChange,
            WriteVerb,
        },
        rules::{eviction_words, gate_list, reason, refusal_words},
    },
    model::{Entry, Phase, QueueObstacle, Sym, WaitReason, spoken},
};

/// `None` if the transition is no part of the story.
pub fn words(cluster: &Cluster, transition: &Transition) -> Option<Sym> {
    Some(match transition {
        Transition::Workload { id, change, .. } => workload_words(cluster, cluster.objects().workload(*id)?, change)?,
        Transition::Pod { id, change, .. } => pod_words(cluster.objects().get(*id)?, change)?,
        Transition::Owner { change, .. } => owner_words(change),
        Transition::Wait { id, reason: reason @ WaitReason::NoQueue, .. } => {
            match cluster.objects().workload(*id).and_then(|it| cluster.wait(it)?.obstacle) {
                Some(QueueObstacle::LocalQueueMissing) => "waits: its LocalQueue does not exist".into(),
                Some(QueueObstacle::ClusterQueueMissing) => "waits: its ClusterQueue does not exist".into(),
                _ => wait_words(*reason).into(),
            }
        }
        Transition::Wait { reason, .. } => wait_words(*reason).into(),
        Transition::Preemption { victim, .. } => {
            format!("preempted {}", cluster.as_rival(cluster.objects().workload(*victim)?)?.label()).into()
        }
        Transition::Written { write, .. } => match write.kind {
            WriteVerb::Create => Entry::CREATED.into(),
            WriteVerb::Status => "status written".into(),
            WriteVerb::Delete => "delete requested".into(),
            WriteVerb::Update | WriteVerb::Other => "written".into(),
        },
        Transition::Refused(refused) => refusal_words(&refused.refusal).into(),
        Transition::Event { reason, note, count, .. } => {
            let note = if note.is_empty() { String::new() } else { format!(": {note}") };
            let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
            format!("Event {reason}{note}{times}").into()
        }
        Transition::Accepted { .. }
        | Transition::Reported { .. }
        | Transition::Verified(_)
        | Transition::Forgotten(_)
        | Transition::Retired(_) => return None,
    })
}

fn wait_words(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Quota => "waits for quota",
        WaitReason::Order => "waits for its turn",
        WaitReason::Preempting => "waits for its victims to release their quota",
        WaitReason::Topology => "waits for nodes that can hold it",
        WaitReason::TooBig => "waits: it asks for more than its queue could ever give",
        WaitReason::NoFlavor => "waits: no flavor suits it",
        WaitReason::NoQueue => "waits: its queue does not exist",
        WaitReason::QueueInactive => "waits: its queue is stopped or inactive",
        WaitReason::Namespace => "waits: its queue does not select its namespace",
        WaitReason::Invalid => "waits: Kueue refuses its requests",
        WaitReason::Gated => "waits behind a gate",
        WaitReason::BackOff => "waits for its back-off to end",
        WaitReason::PodsMissing => "waits for replacement pods",
        WaitReason::OnHold => "waits on hold",
        WaitReason::Deactivated => "waits to be reactivated",
        WaitReason::Blocked => "waits for another job's pods to get ready",
        WaitReason::Unknown => "waits",
    }
}

fn deletion_words(step: DeletionStep) -> &'static str {
    match step {
        DeletionStep::Requested => "deletion requested",
        DeletionStep::Deleted => "deleted",
        DeletionStep::Removed => "removed",
        DeletionStep::FoundGone => "found gone",
    }
}

fn workload_words(cluster: &Cluster, workload: Workload<'_>, change: &WorkloadChange) -> Option<Sym> {
    Some(match change {
        WorkloadChange::Created => Entry::CREATED.into(),
        WorkloadChange::OwnedByVanishedPod(pod) => format!("owned only by pod {pod}, which is gone").into(),
        WorkloadChange::Orphaned => "orphaned: its owner references were removed".into(),
        WorkloadChange::KueueFinalizerRemoved => "Kueue's finalizer removed".into(),
        WorkloadChange::Moved { from, to } => format!("moved from queue {from} to {to}").into(),
        WorkloadChange::QuotaReserved => format!("quota reserved in {}", workload.cluster_queue).into(),
        WorkloadChange::Admitted { .. } => format!("{}{}", Entry::ADMITTED_TO, workload.cluster_queue).into(),
        WorkloadChange::Evicted { reason, .. } => eviction_words(cluster, workload, reason).into(),
        WorkloadChange::QuotaReleased => "quota released".into(),
        WorkloadChange::Deactivated => "deactivated".into(),
        WorkloadChange::Reactivated => "reactivated".into(),
        WorkloadChange::Finished { reason } => format!("finished: {reason}").into(),
        WorkloadChange::Deletion(step @ (DeletionStep::Removed | DeletionStep::FoundGone)) => {
            deletion_words(*step).into()
        }
        WorkloadChange::Deletion(step @ (DeletionStep::Requested | DeletionStep::Deleted)) => {
            let requested = workload.object.deletion.as_ref()?.requested;
            let admitted = workload.admitted.filter(|_| workload.holds());
            let when = admitted.map(|admitted| format!(" {} after its admission", spoken(requested.since(admitted))));
            let pod = cluster.objects().collected_for(workload);
            let why = pod.map(|pod| format!(", because only the vanished pod {pod} owned it"));
            format!("{}{}{}", deletion_words(*step), when.unwrap_or_default(), why.unwrap_or_default()).into()
        }
        WorkloadChange::CreatorNamed
        | WorkloadChange::PodsReady
        | WorkloadChange::DeletionAsked { .. }
        | WorkloadChange::DeleterNamed { .. } => return None,
    })
}

fn pod_words(object: &Object, change: &PodChange) -> Option<Sym> {
    let pod = object.pod()?;
    let phase = match pod.phase {
        Phase::Pending if !pod.gates.is_empty() => "gated",
        Phase::Pending => "pending",
        Phase::Running => "running",
        Phase::Succeeded => "succeeded",
        Phase::Failed => "failed",
    };
    Some(match change {
        PodChange::Deletion(step) => deletion_words(*step).into(),
        PodChange::Created if pod.gates.is_empty() => Entry::CREATED.into(),
        PodChange::Created => format!("created behind {}", gate_list(pod.gates)).into(),
        PodChange::Phase => phase.into(),
        PodChange::Hindered => reason(&Hindrance::of_pod(object)?).text.into(),
        PodChange::Gates { .. } if pod.gates.is_empty() => "ungated".into(),
        PodChange::Gates { .. } => format!("still behind {}", gate_list(pod.gates)).into(),
        PodChange::LastToEnd => {
            format!("{}, leaving no live pod", if object.is_gone() { "gone" } else { phase }).into()
        }
    })
}

fn owner_words(change: &OwnerChange) -> Sym {
    match change {
        OwnerChange::Created => Entry::CREATED.into(),
        OwnerChange::Ended(state) => format!("ended: {state}").into(),
        OwnerChange::AttemptEnded(state) => format!("attempt ended: {state}").into(),
        OwnerChange::StartedAgain => "started again".into(),
        OwnerChange::QueueChanged { from, to } => format!("queue label changed from {from} to {to}").into(),
        OwnerChange::Suspended => "suspended".into(),
        OwnerChange::Resumed => "resumed".into(),
        OwnerChange::Scaled(replicas) => format!("scaled to {replicas}").into(),
        OwnerChange::Edited => "edited".into(),
        OwnerChange::Deletion(step) => deletion_words(*step).into(),
    }
}
