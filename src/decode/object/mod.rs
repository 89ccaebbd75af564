//! Reduces a Kubernetes object to the `Body` that the engine needs.

mod labels;
mod owner;
mod pod;
mod pod_sets;
mod pod_status;
pub(super) mod quantity;
mod queue;
mod requests;
mod tags;
mod workload;

pub use pod_status::read as pod_status;
use tags::{Tag, Tags};

use super::json::{self, Json};
use crate::model::*;

/// An object's top level.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub json: Json<'a>,
    pub api_version: Json<'a>,
    pub kind: Json<'a>,
    pub metadata: Json<'a>,
    pub spec: Json<'a>,
    pub status: Json<'a>,
}

impl<'a> Object<'a> {
    pub fn new(json: Json<'a>) -> Self {
        let [api_version, kind, metadata, spec, status] =
            json.pick(["apiVersion", "kind", "metadata", "spec", "status"]);
        Self { json, api_version, kind, metadata, spec, status }
    }

    /// Only what Kubernetes allows as a label's value is kept.
    fn team(&self, labels: Json<'a>, label: &str) -> Sym {
        let of_pods =
            || Some(self.spec.get("podSets").elements().next()?.at("template.metadata.labels").get(label).sym());
        let is_valid = |team: &Sym| {
            team.len() <= 63 && team.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        labels.get(label).sym().non_empty().or_else(of_pods).filter(is_valid).unwrap_or_default()
    }

    /// `None` if it has no name, as when a shipper has removed `metadata`.
    pub fn read(&self, kind: Kind, owners: &OwnerTable, how: Reading) -> Option<(ObjectRef, Body)> {
        let [
            name,
            namespace,
            uid,
            version,
            generation,
            created,
            deletion,
            grace,
            finalizers,
            references,
            labels,
            annotations,
            managed_fields,
        ] = self.metadata.pick([
            "name",
            "namespace",
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "finalizers",
            "ownerReferences",
            "labels",
            "annotations",
            "managedFields",
        ]);
        let name = name.sym().non_empty()?;
        let tags = Tags::new(labels, annotations);
        let mut meta = Meta {
            version: version.number(),
            generation: generation.number().unwrap_or(0),
            created: created.time(),
            deletion: deletion.time(),
            grace_seconds: grace.count().unwrap_or(0),
            finalizers: finalizers.elements().map(Json::sym).collect(),
            owners: references.elements().filter_map(link).collect(),
            queue: tags.label(Tag::QueueName).sym(),
            team: owners.team_label.as_ref().map(|label| self.team(labels, label)).unwrap_or_default(),
            last_named: None,
            digest: 0,
        };
        let role = kind.role();
        if role == Role::Pod && meta.owners.is_empty() {
            meta.owners.extend(pod::labelled_job(&tags));
        }
        if how.listed {
            let requested = meta.deletion.map(|end| end - std::time::Duration::from_secs(meta.grace_seconds.into()));
            let written = managed_fields.elements().filter_map(|entry| entry.get("time").time()).max();
            meta.last_named = meta.created.max(requested).max(written).max(latest_transition(self.status, 0));
        }
        let partial = how.partial || self.kind.is("PartialObjectMetadata");
        if !partial && matches!(role, Role::Workload | Role::Owner) && (self.spec.exists() || self.status.exists()) {
            meta.digest = (self.spec.digest() ^ self.status.digest().rotate_left(1)).max(1);
        }
        let detail = match role {
            _ if partial => Detail::Unchanged,
            Role::Workload | Role::Pod if !self.spec.is_object() && !self.status.is_object() => Detail::Unchanged,
            Role::Workload => Detail::Workload(Box::new(workload::read(self, &tags))),
            Role::Pod => Detail::Pod(pod::read(self, &tags)),
            Role::Owner => Detail::Owner(owner::read(self, &tags, owners.rule(&kind))),
            Role::ClusterQueue => Detail::ClusterQueue(Box::new(queue::cluster_queue(self))),
            Role::LocalQueue => queue::local_queue(self.spec),
            Role::Flavor => queue::flavor(self.spec),
            Role::AdmissionCheck => {
                Detail::AdmissionCheck { multikueue: self.spec.get("controllerName").is(MULTIKUEUE) }
            }
            Role::Cohort => queue::cohort(self.spec),
            Role::Namespace => Detail::Namespace { labels: labels::labels(labels) },
            Role::Lease => Detail::Lease(lease(namespace.sym(), self.spec)),
        };
        Some((ObjectRef { kind, namespace: namespace.sym(), name, uid: uid.id() }, Body { meta: Some(meta), detail }))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// It was found by a list, not written.
    pub listed: bool,
    /// It is an item of a `PartialObjectMetadataList`.
    pub partial: bool,
}

const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

fn link(reference: Json) -> Option<OwnerLink> {
    let [api_version, kind, name, uid, controller] =
        reference.pick(["apiVersion", "kind", "name", "uid", "controller"]);
    Some(OwnerLink {
        kind: kind_of(api_version, kind)?,
        name: name.sym().non_empty()?,
        uid: uid.id(),
        controller: controller.is_true(),
    })
}

/// The kind that an `apiVersion` and a `kind` name.
pub fn kind_of(api_version: Json, kind: Json) -> Option<Kind> {
    let (api_version, kind) = (api_version.text(), kind.text());
    ((1..=253).contains(&kind.len()) && api_version.len() <= 320).then(|| Kind::from_api_version(&api_version, &kind))
}

/// The latest time at which a status says that something changed. Probes and plans for the future do not count.
fn latest_transition(status: Json, depth: u8) -> Option<Time> {
    if depth > 5 {
        return None;
    }
    let mut latest = status.elements().filter_map(|item| latest_transition(item, depth + 1)).max();
    status.members(|key, value| match key {
        b"lastTransitionTime"
        | b"startedAt"
        | b"finishedAt"
        | b"startTime"
        | b"completionTime"
        | b"endTime"
        | b"terminationTime" => latest = latest.max(value.time()),
        b"stateTransitionTimes" => _ = value.members(|_, time| latest = latest.max(time.time())),
        _ => latest = latest.max(latest_transition(value, depth + 1)),
    });
    latest
}

/// One entry of `status.conditions`.
#[derive(Clone, Copy)]
struct RawCondition<'a> {
    name: Json<'a>,
    holds: bool,
    denied: bool,
    since: Json<'a>,
    reason: Json<'a>,
    message: Json<'a>,
}

fn conditions<'a>(list: Json<'a>) -> impl Iterator<Item = RawCondition<'a>> {
    list.elements().map(|item| {
        let [name, status, since, reason, message] =
            item.pick(["type", "status", "lastTransitionTime", "reason", "message"]);
        // YAML that has lost its quotes turns the status into a boolean.
        let (holds, denied) = (status.is("True") || status.is_true(), status.is("False") || status.is_false());
        RawCondition { name, holds, denied, since, reason, message }
    })
}

/// The entries of a resource list, such as `{"cpu": "500m"}`.
fn each_amount(list: Json, mut visit: impl FnMut(Sym, i64)) {
    list.members(|resource, quantity| {
        if let Some(value) = quantity::amount(resource, &quantity.numeral()) {
            visit(json::name(&json::lossy(resource)), value);
        }
    });
}

/// The holder's identity is its host name, an underscore and a random part.
pub fn lease(namespace: Sym, spec: Json) -> Box<Lease> {
    let [holder, duration, renewed] = spec.pick(["holderIdentity", "leaseDurationSeconds", "renewTime"]);
    let holder = holder.text();
    let holder = super::message::object_name(holder.split_once('_').map_or(&holder, |(host, _)| host));
    Box::new(Lease { namespace, holder, duration_seconds: duration.count(), renewed: renewed.time() })
}
