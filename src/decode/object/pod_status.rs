//! A pod's status, whole or as a patch.

use super::{Json, conditions};
use crate::{decode::message, model::*};

/// The phase, if the status has one, and the rest.
pub fn read(status: Json) -> (Option<Phase>, PodStatus) {
    let [phase, states, reason, init_containers, main_containers] =
        status.pick(["phase", "conditions", "reason", "initContainerStatuses", "containerStatuses"]);
    let mut status = PodStatus {
        init_containers: containers(init_containers),
        containers: containers(main_containers),
        reason: if reason.bytes().starts_with(b"OutOf") { "OutOfResource".into() } else { reason.word() },
        ..PodStatus::default()
    };
    // A patch has only the fields of a condition that changed, so its status may be missing.
    for state in conditions(states) {
        let stated = state.holds || state.denied;
        match &*state.name.bytes() {
            b"Ready" if stated || state.reason.is("ReadinessGatesNotReady") => {
                status.readiness_since = state.since.time();
                status.readiness = Some(match state.holds {
                    true => Readiness::Ready,
                    false if state.reason.is("ReadinessGatesNotReady") => Readiness::Gated,
                    false => Readiness::NotReady,
                });
            }
            b"ContainersReady" if stated => status.containers_ready = Some(state.holds),
            b"PodScheduled" if state.holds => status.scheduling = Some(Scheduling::Scheduled),
            b"PodScheduled" if state.reason.is("SchedulingGated") => status.scheduling = Some(Scheduling::Gated),
            b"PodScheduled" if state.denied || state.message.is_filled() => {
                status.scheduling = Some(Scheduling::Unschedulable(message::unschedulable(&state.message.text())));
            }
            b"DisruptionTarget" if state.denied => status.disruption = Some(Disruption::Cancelled),
            b"DisruptionTarget" if state.reason.is_filled() => status.disruption = Some(disruption(state.reason)),
            b"TerminationTarget" | b"TerminatedByKueue" if state.holds => status.stopped_by_kueue = state.reason.word(),
            _ => {}
        }
    }
    let phase = match &*phase.bytes() {
        b"Pending" => Some(Phase::Pending),
        b"Running" | b"Unknown" => Some(Phase::Running),
        b"Succeeded" => Some(Phase::Succeeded),
        b"Failed" => Some(Phase::Failed),
        _ => None,
    };
    (phase, status)
}

fn disruption(reason: Json) -> Disruption {
    match &*reason.bytes() {
        b"DeletionByTaintManager" | b"DeletionByPodGC" => Disruption::NodeLost,
        b"PreemptionByScheduler" => Disruption::Preempted,
        b"EvictionByEvictionAPI" => Disruption::Drained,
        b"TerminationByKubelet" => Disruption::Kubelet,
        _ => Disruption::Other,
    }
}

fn containers(statuses: Json) -> Option<Containers> {
    if !statuses.is_filled() {
        return None;
    }
    let mut all = Containers::default();
    for container in statuses.elements() {
        let [state, restarts] = container.pick(["state", "restartCount"]);
        let [waiting, running, terminated] = state.pick(["waiting", "running", "terminated"]);
        let [exit_code, exit_reason] = terminated.pick(["exitCode", "reason"]);
        let failed = exit_code.exists() && exit_code.number() != Some(0);
        all.fault = all.fault.or_else(|| fault(waiting.get("reason")));
        if failed && all.exit_reason.is_empty() {
            all.exit_reason = exit_reason.word();
        }
        if let Some(restarts @ 1..) = restarts.count() {
            all.restarts = all.restarts.saturating_add(restarts);
            all.restarted_at = all.restarted_at.max(running.get("startedAt").time());
            all.down_again |= failed || waiting.exists();
        }
    }
    Some(all)
}

/// The kubelet's reasons for a waiting container.
fn fault(reason: Json) -> Option<ContainerFault> {
    match &*reason.bytes() {
        b"ErrImagePull"
        | b"ImagePullBackOff"
        | b"ErrImageNeverPull"
        | b"InvalidImageName"
        | b"ImageInspectError"
        | b"RegistryUnavailable"
        | b"SignatureValidationFailed" => Some(ContainerFault::ImagePull),
        b"CreateContainerConfigError" => Some(ContainerFault::Configuration),
        b"CreateContainerError"
        | b"RunContainerError"
        | b"PreCreateHookError"
        | b"PreStartHookError"
        | b"PostStartHookError" => Some(ContainerFault::Start),
        b"CrashLoopBackOff" => Some(ContainerFault::CrashLoop),
        _ => None,
    }
}
