//! Observations: all that passes from decoding to the engine.
//!
//! They hold names, times, counts and flags, and never a template, a value from a denial or free text. They are
//! logged and forwarded in the forms that `stored` declares.

use serde::{Deserialize, Serialize};

use super::{Actor, Body, Digest, Id, Kind, Lease, Preemption, Role, Sym, Time, Unschedulable, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// An audit record's `stageTimestamp`, an Event's latest time, a snapshot's time, or when a watch delivered it.
    pub time: Time,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    /// An audit record that matters only for its time. A decoder may thin these to one a second, but keeps the
    /// earliest and the latest of a batch.
    Tick,
    /// A successful write of an API server's identity lease (`kube-system/apiserver-*`).
    Heartbeat {
        lease: Sym,
    },
    /// A successful write of Kueue's leader lease (`*.kueue.x-k8s.io`). The first release kept nothing of it.
    KueueLease(Option<Box<Lease>>),
    /// A request failed because a call to one of Kueue's webhooks (`[mv]<kind>.kb.io`) did.
    KueueUnreachable {
        webhook: Sym,
    },
    /// A write to an object, or a sighting of it. Dry runs never get here.
    Change(Box<Change>),
    Event(Box<Event>),
    /// A list of this kind begins. The engine draws no conclusion until each such list is `Listed` or `Lapsed`.
    Listing {
        kind: Kind,
    },
    /// The list is complete: an object of this kind that was not seen since `Listing` is gone.
    Listed {
        kind: Kind,
        /// The namespaces that it covers; `None` for all.
        namespaces: Option<Vec<Sym>>,
        /// A watch follows, and reports each later change.
        watched: bool,
    },
    /// This kind cannot be listed or watched, until it is `Listed` again. `why` becomes a blind spot.
    Lapsed {
        kind: Kind,
        why: Sym,
    },
    /// The watches are connected and up to date. Sent every second or so.
    WatchTick,
    /// The objects of a read request were read, and their sightings came before this.
    Verified {
        token: u64,
    },
    /// Audit records before this time may have been lost.
    Gap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectRef {
    pub kind: Kind,
    /// Empty for cluster-scoped kinds.
    pub namespace: Sym,
    /// Empty for a bodiless create with `generateName`, and a bodiless `deletecollection`.
    pub name: Sym,
    /// From the response body, a delete's `details`, or `objectRef` on an update. Never from a create's request.
    pub uid: Option<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub object: ObjectRef,
    pub verb: Verb,
    pub origin: Origin,
    /// The object after the write. `None` at Metadata level, when truncated, and for a delete answered with a Status.
    pub body: Option<Body>,
    /// Which write it was, for an audit record of a Workload or a pod. The first release did not keep this.
    pub write: Option<WriteKind>,
}

/// Tells one controller's writes to an object apart. A success makes up for a refusal only if the two are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteKind {
    pub method: WriteMethod,
    /// It went to the `status` subresource.
    pub status: bool,
    /// The `fieldManager` parameter. Kueue writes each part of a Workload's status under another one.
    pub manager: Digest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteMethod {
    Create,
    #[default]
    Update,
    Patch,
    Delete,
}

/// What the selectors of a `deletecollection` ask for, as far as they use keys that Kubernetes or an operator sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// The field `metadata.name`.
    pub name: Sym,
    /// Kueue's label `job-uid`, or a Job's `controller-uid`.
    pub owner_uid: Option<Id>,
    /// The label by which a Job, JobSet, LeaderWorkerSet, RayCluster or Kubeflow job marks its pods.
    pub owner_name: Sym,
    /// Kueue's label `queue-name`.
    pub queue: Sym,
    /// There are other terms too, so some of the objects that match the fields above may have been spared.
    pub narrower: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verb {
    /// Also an apply that was answered 201, and a watch's ADDED.
    Create,
    /// An update or patch of the object itself, or a watch's MODIFIED, or an item of a list.
    #[default]
    Update,
    /// A write to the `status` subresource.
    Status,
    /// A write to the `scale` subresource, with the new count if it was logged.
    Scale { replicas: Option<u32> },
    /// A delete that was accepted. Finalizers or a grace period may keep the object; its body, if any, tells.
    /// A `deletecollection` with a list for a response gives one of these for each item; a pod's eviction gives one.
    Delete,
    /// The object is certainly gone: a delete answered with a Status of success, or a watch's DELETED.
    Remove,
    /// A `deletecollection` whose items were not logged. `all` if it had no selector. The selection is `None`
    /// if the request's URI was not logged, and from the first release.
    DeleteCollection {
        all: bool,
        #[serde(default)]
        selection: Option<Box<Selection>>,
    },
    /// A write to a Workload, or Kueue's write to a pod, was answered 400, 403 or 422, for a reason other than a
    /// terminating namespace. Other failures give only a `Tick`.
    Refused(Box<Refusal>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    /// The write was to the `status` subresource.
    pub status: bool,
    /// The webhook, the field path and the rule that was broken, never the value:
    /// `vworkload.kb.io: spec.podSets.1: field is immutable`. May be empty.
    pub why: Sym,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Audit {
        id: Option<Id>,
        actor: Actor,
        /// The version in the user agent, if that is Kueue's.
        kueue: Option<Version>,
    },
    /// A watch saw it happen.
    Watch,
    /// A snapshot, list or read found it so; it may have been so for long.
    #[default]
    List,
}

/// A Kubernetes Event from Kueue, or a warning about a pod or an owner, in either API's shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// The Event's own UID, or its name if it has none. Counts rise per ID.
    pub id: Option<Id>,
    pub regarding: ObjectRef,
    /// One word, such as `EvictedDueToPreempted`.
    pub reason: Sym,
    /// `series.count`, else `count`, else 1.
    pub count: u32,
    /// When the first of them happened.
    pub first: Option<Time>,
    /// The Workload that a `CreatedWorkload` or `DeletedWorkload` message names; empty for combined Events.
    pub workload: Sym,
    /// A fixed phrase that the message was recognised as, never the message's own words. May be empty.
    pub note: Sym,
    /// `None` only from the first release.
    pub report: Option<EventReport>,
}

/// What an Event's reason and message say, in types and names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventReport {
    /// A controller could not create a pod or a Job.
    CreateFailed(CreateFailure),
    Unschedulable(Box<Unschedulable>),
    NodeNotReady,
    /// A volume cannot be attached or mounted.
    VolumeFailed,
    /// Kueue makes no Workload, because the WorkloadPriorityClass of this name does not exist.
    WorkloadPriorityClassMissing(Sym),
    /// The Workload that the Event regards was preempted.
    Preempted(Box<Preemption>),
    /// The Workload that the Event regards has preempted the one with this UID.
    PreemptedAnother(Id),
    Other,
}

/// Why the API server refused to create an object. A name is empty if the message gave none that is valid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CreateFailure {
    ResourceQuota(Sym),
    PriorityClassMissing(Sym),
    ServiceAccountMissing(Sym),
    RuntimeClassMissing(Sym),
    WebhookDenied(Sym),
    WebhookUnreachable(Sym),
    /// A ValidatingAdmissionPolicy.
    PolicyDenied(Sym),
    /// Pod Security admission, or OpenShift's security context constraints.
    PodSecurity,
    LimitRange,
    NamespaceTerminating,
    Invalid,
    Other,
}

/// Sorts observations into the order in which the engine applies them. Equal keys mean duplicates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub time: Time,
    pub rank: u8,
    pub version: u64,
    pub identity: u64,
}

/// An observation with its key, which costs least while the observation is still in the cache of the core that made it.
pub type Keyed = (SortKey, Observation);

impl What {
    /// Whether it comes from an audit record, and so is dated by an API server's clock.
    pub fn is_audited(&self) -> bool {
        match self {
            Self::Tick | Self::Heartbeat { .. } | Self::KueueLease(_) | Self::KueueUnreachable { .. } => true,
            Self::Change(change) => matches!(change.origin, Origin::Audit { .. }),
            Self::Event(_)
            | Self::Listing { .. }
            | Self::Listed { .. }
            | Self::Lapsed { .. }
            | Self::WatchTick
            | Self::Verified { .. }
            | Self::Gap => false,
        }
    }
}

impl Observation {
    pub fn new(time: Time, what: What) -> Self {
        Self { time, what }
    }

    /// Whether it says more than the time, and so must be on disk before its batch is acknowledged.
    pub fn matters(&self) -> bool {
        match &self.what {
            What::Tick | What::WatchTick | What::Heartbeat { .. } | What::KueueLease(_) => false,
            // A renewal is outdated by the next one within seconds.
            What::Change(change) => {
                !(change.object.kind.role() == Role::Lease
                    && change.origin == Origin::Watch
                    && change.verb == Verb::Update)
            }
            _ => true,
        }
    }

    pub fn keyed(self) -> Keyed {
        (self.sort_key(), self)
    }

    pub fn sort_key(&self) -> SortKey {
        let text = |text: &str, seed: u64| xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), seed);
        let digest = |id: &Option<Id>| id.as_ref().map_or(0, Id::digest);
        let (rank, version, identity) = match &self.what {
            What::Gap => (0, 0, 0),
            What::Listing { kind } => (1, 0, kind.key()),
            What::Heartbeat { lease } => (2, 0, text(lease, 0)),
            What::Change(change) => {
                let object = &change.object;
                // Within one instant, as in a snapshot, owners go before Workloads and those before pods.
                let rank = match object.kind.role() {
                    Role::Workload => 4,
                    Role::Pod => 5,
                    _ => 3,
                };
                let request = match &change.origin {
                    Origin::Audit { id, .. } => digest(id),
                    Origin::Watch => 1,
                    Origin::List => 2,
                };
                let verb = match change.verb {
                    Verb::Create => 1,
                    Verb::Delete | Verb::Remove => 2,
                    _ => 0,
                };
                let version = change.body.as_ref().and_then(|body| body.meta.as_ref()?.version).unwrap_or(u64::MAX);
                (rank, version, text(&object.name, text(&object.namespace, object.kind.key() ^ request)) ^ verb)
            }
            What::Event(event) => (6, event.count.into(), text(&event.reason, digest(&event.id))),
            What::Listed { kind, namespaces, .. } => {
                (7, 0, namespaces.iter().flatten().fold(kind.key(), |seed, name| text(name, seed)))
            }
            What::Lapsed { kind, .. } => (8, 0, kind.key()),
            What::Verified { token } => (9, 0, *token),
            What::KueueLease(_) => (10, 0, 0),
            What::KueueUnreachable { webhook } => (11, 0, text(webhook, 0)),
            What::Tick => (12, 0, 0),
            What::WatchTick => (13, 0, 0),
        };
        SortKey { time: self.time, rank, version, identity }
    }
}
