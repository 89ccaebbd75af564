//! What is remembered of an owner, or of an object between an owner and its pods.

use std::sync::Arc;

use super::JobId;
use crate::{
    model::{OwnerBody, Sym, Time},
    stored::record,
};

#[derive(Clone, Default)]
pub struct TrackedOwner {
    /// Its last body. All is false until one was seen.
    pub body: Arc<OwnerBody>,
    /// The low bits, which tell whether it has changed. `None` until a body was seen.
    pub generation: Option<u32>,
    /// It was suspended by someone who is known not to be Kueue.
    pub paused: bool,
    /// From its body, or from a later write to its `scale` subresource.
    pub replicas: Option<u32>,
    /// Its queue label.
    pub queue: Sym,
    /// When someone other than Kueue last wrote it.
    pub edited: Option<Time>,
    /// When someone other than Kueue last changed its spec.
    pub spec_edited: Option<Time>,
    /// When it last began or ceased to rest.
    pub rest_changed: Option<Time>,
    /// The latest time that a list has shown for it, or for an object below it.
    pub listed_change: Time,
    /// The job in which it counts as a suspended Job.
    pub suspended_in: Option<JobId>,
}

record!(TrackedOwner as TrackedOwnerForm {
    "body" body: Arc<OwnerBody>,
    "generation" generation: Option<u32>,
    "paused" paused: bool,
    "replicas" replicas: Option<u32>,
    "queue" queue: Sym,
    "edited" edited: Option<Time>,
    "specEdited" spec_edited: Option<Time>,
    "restChanged" rest_changed: Option<Time>,
    "listedChange" listed_change: Time,
    "suspendedIn" suspended_in: Option<JobId>,
});

impl TrackedOwner {
    /// Whether it needs no Workload just now: it has ended, is between attempts, was paused, or has no replicas.
    pub fn is_resting(&self) -> bool {
        self.body.ended || self.body.attempt_ended || self.paused || self.replicas == Some(0)
    }
}
