//! The type and the words of each reason why pods do not work. The words have no subject, so that they suit one pod or
//! many.

use crate::{
    engine::cluster::Hindrance,
    model::{ContainerFault, CreateFailure, Reason, SchedulingCause, Sym, Trouble, Unschedulable},
};

pub fn reason(hindrance: &Hindrance) -> Reason {
    let (name, text) = match hindrance {
        Hindrance::Pod { trouble, failure } => of_trouble(trouble, failure),
        Hindrance::VolumeFailed => ("volume", "a volume cannot be mounted".into()),
        Hindrance::CreateFailed(why) => of_refusal(why),
        Hindrance::WorkloadPriorityClassMissing(name) => ("priority-class", missing("WorkloadPriorityClass", name)),
    };
    Reason { r#type: name.into(), text }
}

fn named(kind: &str, name: &Sym) -> String {
    if name.is_empty() { format!("its {kind}") } else { format!("{kind}/{name}") }
}

fn missing(kind: &str, name: &Sym) -> String {
    format!("{} does not exist", named(kind, name))
}

fn of_trouble(trouble: &Trouble, failure: &Sym) -> (&'static str, String) {
    let failure = failure.non_empty().map(|word| format!(" ({word})")).unwrap_or_default();
    match trouble {
        Trouble::Unschedulable(why) => ("unschedulable", no_node(why)),
        Trouble::NodeLost => ("node-lost", "the node has stopped answering".into()),
        Trouble::Rejected => ("node-rejected", format!("the kubelet refuses the pod{failure}")),
        Trouble::Container { fault, init } => {
            let container = if *init { "an init container" } else { "a container" };
            match fault {
                ContainerFault::ImagePull => ("image-pull", format!("the image of {container} cannot be pulled")),
                ContainerFault::Configuration => {
                    ("container-configuration", format!("{container} lacks a Secret, a ConfigMap or a setting"))
                }
                ContainerFault::Start => ("container-start", format!("{container} cannot be started")),
                ContainerFault::CrashLoop => ("crash-loop", format!("{container} keeps crashing{failure}")),
            }
        }
    }
}

fn no_node(why: &Unschedulable) -> String {
    let cause = |cause: &SchedulingCause| match cause {
        SchedulingCause::Resources if why.insufficient.is_empty() => "too few resources".into(),
        SchedulingCause::Resources => format!("too little {}", why.insufficient.join(" and ")),
        SchedulingCause::NodeAffinity => "node selector or affinity".into(),
        SchedulingCause::Taint => "untolerated taints".into(),
        SchedulingCause::PodAffinity => "pod affinity or spread".into(),
        SchedulingCause::Volume => "volumes".into(),
        SchedulingCause::Ports => "host ports".into(),
        SchedulingCause::Cordoned => "cordoned nodes".into(),
        SchedulingCause::NoNodes => "there are no nodes".into(),
        SchedulingCause::ResourceClaims => "resource claims".into(),
    };
    let causes: Vec<String> = why.causes.iter().map(cause).collect();
    if causes.is_empty() { "no node fits".into() } else { format!("no node fits ({})", causes.join(", ")) }
}

fn of_refusal(why: &CreateFailure) -> (&'static str, String) {
    let refuses = |who: &str| format!("{who} refuses new pods");
    let webhook = |name: &Sym| if name.is_empty() { "a webhook".into() } else { format!("webhook {name}") };
    match why {
        CreateFailure::ResourceQuota(name) => ("resource-quota", refuses(&named("ResourceQuota", name))),
        CreateFailure::PriorityClassMissing(name) => ("priority-class", missing("PriorityClass", name)),
        CreateFailure::ServiceAccountMissing(name) => ("service-account", missing("ServiceAccount", name)),
        CreateFailure::RuntimeClassMissing(name) => ("runtime-class", missing("RuntimeClass", name)),
        CreateFailure::WebhookDenied(name) => ("admission-denied", refuses(&webhook(name))),
        CreateFailure::WebhookUnreachable(name) => ("webhook-down", format!("{} does not answer", webhook(name))),
        CreateFailure::PolicyDenied(name) => ("admission-denied", refuses(&named("ValidatingAdmissionPolicy", name))),
        CreateFailure::PodSecurity => ("admission-denied", refuses("pod security admission")),
        CreateFailure::LimitRange => ("limit-range", refuses("a LimitRange")),
        CreateFailure::NamespaceTerminating => ("namespace-terminating", "the namespace is being deleted".into()),
        CreateFailure::Invalid => ("invalid-pod", "the pod template is not valid".into()),
        CreateFailure::Other => ("pods-refused", refuses("the API server")),
    }
}
