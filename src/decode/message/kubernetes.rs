//! The messages of Kubernetes' scheduler and API server.

use super::{name_after, object_name, resource_name, word_after};
use crate::model::{CreateFailure, SchedulingCause, Unschedulable};

/// Words from the reasons that the scheduler's plugins give.
const SCHEDULING: [(&str, SchedulingCause); 14] = [
    ("Insufficient ", SchedulingCause::Resources),
    ("Too many pods", SchedulingCause::Resources),
    ("Pod's node affinity", SchedulingCause::NodeAffinity),
    ("untolerated taint", SchedulingCause::Taint),
    ("pod affinity rules", SchedulingCause::PodAffinity),
    ("anti-affinity rules", SchedulingCause::PodAffinity),
    ("topology spread constraints", SchedulingCause::PodAffinity),
    ("volume", SchedulingCause::Volume),
    ("PersistentVolume", SchedulingCause::Volume),
    ("free ports", SchedulingCause::Ports),
    ("were unschedulable", SchedulingCause::Cordoned),
    ("no nodes available", SchedulingCause::NoNodes),
    ("cannot allocate all claims", SchedulingCause::ResourceClaims),
    ("resourceclaim", SchedulingCause::ResourceClaims),
];

const MOST_RESOURCES: usize = 16;

/// Reads `0/9 nodes are available: 2 Insufficient cpu, 7 node(s) had untolerated taint(s). preemption: ...`.
pub fn unschedulable(message: &str) -> Box<Unschedulable> {
    let filtering = message.split_once("preemption: ").map_or(message, |(filtering, _)| filtering);
    let mut causes: Vec<_> =
        SCHEDULING.iter().filter(|(words, _)| filtering.contains(words)).map(|(_, cause)| *cause).collect();
    causes.dedup();
    let named =
        filtering.split(", ").filter_map(|reason| resource_name(word_after(reason, "Insufficient ")?).non_empty());
    let pods = filtering.contains("Too many pods").then(|| "pods".into());
    Box::new(Unschedulable { causes, insufficient: named.take(MOST_RESOURCES).chain(pods).collect() })
}

/// Reads the API server's answer, as a controller quotes it in an Event.
pub fn create_failure(message: &str) -> CreateFailure {
    let named = |opening: &str| name_after(message, opening);
    let has = |words: &[&str]| words.iter().any(|words| message.contains(words));
    // A webhook or a policy can say anything, so they come first.
    if let Some(webhook) = named("admission webhook \"") {
        CreateFailure::WebhookDenied(webhook)
    } else if let Some(webhook) = named("failed calling webhook \"") {
        CreateFailure::WebhookUnreachable(webhook)
    } else if let Some(policy) = named("ValidatingAdmissionPolicy '") {
        CreateFailure::PolicyDenied(policy)
    } else if let Some(quota) = named("exceeded quota: ").or_else(|| named("failed quota: ")) {
        CreateFailure::ResourceQuota(quota)
    } else if let Some(class) = named("no PriorityClass with name ") {
        CreateFailure::PriorityClassMissing(class)
    } else if let Some(account) = word_after(message, "error looking up service account ") {
        CreateFailure::ServiceAccountMissing(object_name(account.split_once('/').map_or(account, |(_, name)| name)))
    } else if let Some(class) = named("RuntimeClass \"").filter(|_| has(&["not found"])) {
        CreateFailure::RuntimeClassMissing(class)
    } else if has(&["violates PodSecurity", "security context constraint"]) {
        CreateFailure::PodSecurity
    } else if has(&["usage per Container", "usage per Pod", "limit to request ratio per"]) {
        CreateFailure::LimitRange
    } else if has(&["because it is being terminated"]) {
        CreateFailure::NamespaceTerminating
    } else if has(&["\" is invalid: "]) {
        CreateFailure::Invalid
    } else {
        CreateFailure::Other
    }
}
