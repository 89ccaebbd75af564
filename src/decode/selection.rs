//! The selectors of a `deletecollection`. Values are kept only for keys that hold the name or UID of an object.

use percent_encoding::percent_decode;

use super::message::object_name;
use crate::model::{Id, Selection};

/// Reads the two query parameters, as they stand in the URI.
pub fn read(labels: Option<&[u8]>, fields: Option<&[u8]>) -> Box<Selection> {
    let mut selection = Box::<Selection>::default();
    for selector in [labels, fields].into_iter().flatten() {
        for term in percent_decode(selector).decode_utf8_lossy().split(',') {
            let (key, value) = term.split_once("==").or_else(|| term.split_once('=')).unwrap_or_default();
            let value = object_name(value);
            match key {
                _ if value.is_empty() => selection.narrower = true,
                "metadata.name" => selection.name = value,
                "kueue.x-k8s.io/queue-name" => selection.queue = value,
                "kueue.x-k8s.io/job-uid" | "batch.kubernetes.io/controller-uid" | "controller-uid" => {
                    selection.owner_uid = Some(Id::new(&value));
                }
                "batch.kubernetes.io/job-name"
                | "job-name"
                | "jobset.sigs.k8s.io/jobset-name"
                | "leaderworkerset.sigs.k8s.io/name"
                | "ray.io/cluster"
                | "training.kubeflow.org/job-name" => selection.owner_name = value,
                _ => selection.narrower = true,
            }
        }
    }
    selection
}
