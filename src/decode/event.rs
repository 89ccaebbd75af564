//! Kubernetes Events, in core/v1 and events.k8s.io/v1.

use std::{sync::LazyLock, time::Duration};

use memchr::memmem::Finder;

use super::{
    json::{self, Json},
    kinds, message,
    object::kind_of,
};
use crate::model::{Event, EventReport, KUEUE_GROUP, Kind, ObjectRef, Observation, OwnerTable, Sym, Time, What};

/// What a message may be recognised as: words that it holds, and the phrase that stands for it.
const NOTES: [(&str, &str); 16] = [
    ("No matching Workload", "no matching Workload"),
    ("Deleted not matching Workload", "no matching Workload"),
    ("Missing Workload", "missing Workload"),
    ("Workload is deleted", "Workload is deleted"),
    ("Not admitted by cluster queue", "not admitted"),
    ("Preempted to accommodate", "preempted"),
    ("Exceeded the PodsReady timeout", "pods not ready in time"),
    ("The ClusterQueue is stopped", "ClusterQueue is stopped"),
    ("The LocalQueue is stopped", "LocalQueue is stopped"),
    ("The workload is deactivated", "deactivated"),
    ("insufficient unused quota", "too little unused quota"),
    ("insufficient quota", "more than the queue's quota"),
    ("fewer runnable pods than expected", "pod group is incomplete"),
    ("nodes are available", "no node fits"),
    ("pulling image", "image cannot be pulled"),
    ("Failed to pull image", "image cannot be pulled"),
];

/// The Event and its latest time, unless it is neither Kueue's nor a warning about a pod or an owner.
pub fn read(event: Json, owners: &OwnerTable) -> Option<(Event, Option<Time>)> {
    let [metadata, involved, regarding, reason, severity, component, controller, source, old_source, rest @ ..] = event
        .pick([
            "metadata",
            "involvedObject",
            "regarding",
            "reason",
            "type",
            "reportingComponent",
            "reportingController",
            "source",
            "deprecatedSource",
            "message",
            "note",
            "series",
            "count",
            "deprecatedCount",
            "firstTimestamp",
            "deprecatedFirstTimestamp",
            "lastTimestamp",
            "deprecatedLastTimestamp",
            "eventTime",
        ]);
    let [api_version, kind, namespace, name, uid] =
        involved.or(regarding).pick(["apiVersion", "kind", "namespace", "name", "uid"]);
    let kind =
        if kind.is("Workload") && !api_version.is_filled() { Kind::workload() } else { kind_of(api_version, kind)? };
    let reporters = [component, controller, source.or(old_source).get("component")];
    let from_kueue = kind.group() == KUEUE_GROUP
        || reporters.iter().any(|reporter| reporter.text().contains("kueue"))
        || reason.text().ends_with("Workload");
    if !(from_kueue || severity.is("Warning")) || !kinds::matters(&kind, namespace.is_filled(), owners) {
        return None;
    }

    let [message, note, series, count, old_count, first, old_first, last, old_last, at] = rest;
    let [own_uid, own_name, created] = metadata.pick(["uid", "name", "creationTimestamp"]);
    let [series_count, last_observed] = series.pick(["count", "lastObservedTime"]);
    let (message, reason) = (message.or(note).text(), reason.word());
    let first = [first, old_first, at, created].into_iter().find_map(Json::time);
    let event = Event {
        id: own_uid.id().or_else(|| own_name.id()),
        count: [series_count, count, old_count]
            .into_iter()
            .filter_map(Json::count)
            .find(|count| *count > 0)
            .unwrap_or(1),
        first,
        workload: named_workload(&reason, &message, &namespace.text()).unwrap_or_default(),
        note: recognise(&message).unwrap_or_default(),
        report: Some(report(&reason, &message)),
        regarding: ObjectRef { kind, namespace: namespace.sym(), name: name.sym(), uid: uid.id() },
        reason,
    };
    Some((event, [last_observed, last, old_last, at].into_iter().find_map(Json::time).or(first)))
}

fn report(reason: &str, text: &str) -> EventReport {
    let report = match reason {
        // The second is JobSet's, and the others are KubeRay's and Kubeflow's.
        "FailedCreate"
        | "JobCreationFailed"
        | "FailedToCreateHeadPod"
        | "FailedToCreateWorkerPod"
        | "FailedCreatePod" => Some(EventReport::CreateFailed(message::create_failure(text))),
        "FailedScheduling" => Some(EventReport::Unschedulable(message::unschedulable(text))),
        "NodeNotReady" => Some(EventReport::NodeNotReady),
        "FailedMount" | "FailedAttachVolume" => Some(EventReport::VolumeFailed),
        "WorkloadPriorityClassNotFound" => {
            message::name_after(text, "WorkloadPriorityClass \"").map(EventReport::WorkloadPriorityClassMissing)
        }
        "Preempted" | "EvictedDueToPreempted" => message::preemption(text, None).map(EventReport::Preempted),
        "PreemptedWorkload" => message::victim(text).map(EventReport::PreemptedAnother),
        _ => None,
    };
    report.unwrap_or(EventReport::Other)
}

/// How far ahead of its receipt an Event may be dated, and keep that time.
pub const EVENT_LEAD: Duration = Duration::from_secs(120);

/// Gives the time of their receipt to the Events that claim to be from well after it.
///
/// An Event is dated by the host that reports it, and any node's clock may be wrong. Several such Events would confirm
/// each other's time, and move the cluster's clock.
pub fn redate_future_events(observations: &mut [Observation], received: Time) {
    for observation in observations.iter_mut().filter(|observation| observation.time.since(received) > EVENT_LEAD) {
        if let What::Event(event) = &mut observation.what {
            event.first = event.first.map(|first| first.min(received));
            observation.time = received;
        }
    }
}

fn recognise(message: &str) -> Option<Sym> {
    static FINDERS: LazyLock<[Finder; NOTES.len()]> = LazyLock::new(|| NOTES.map(|(words, _)| Finder::new(words)));
    FINDERS.iter().position(|finder| finder.find(message.as_bytes()).is_some()).map(|n| Sym::new(NOTES[n].1))
}

/// Takes the name only from the exact sentences that Kueue writes.
fn named_workload(reason: &str, message: &str, namespace: &str) -> Option<Sym> {
    let opening = match reason {
        "CreatedWorkload" => "Created Workload: ",
        "DeletedWorkload" => "Deleted not matching Workload: ",
        _ => return None,
    };
    let name = message.strip_prefix(opening)?.strip_prefix(namespace)?.strip_prefix('/')?;
    name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')).then(|| json::name(name))
}
