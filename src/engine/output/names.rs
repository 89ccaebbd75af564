//! Finds the owners that a person's name for a job means, or nearly means.

use std::collections::BTreeMap;

use crate::{
    engine::cluster::{Cluster, Object, ObjectId},
    model::{Filter, JobName, NameMatch, Role},
};

/// Anything shorter is a part of many generated names by chance.
const SHORTEST_PART: usize = 3;

/// The owner that an object belongs to, or is.
fn owner_of(cluster: &Cluster, id: ObjectId) -> Option<(ObjectId, &Object)> {
    let of_job = cluster.job_of(id).and_then(|job| cluster.owner_of_job(job));
    let owner = of_job.unwrap_or_else(|| cluster.objects().owner_of(id));
    Some((owner, cluster.objects().get(owner)?))
}

fn is_eligible(name: &JobName, filter: &Filter, object: &Object) -> bool {
    matches!(object.role(), Role::Workload | Role::Pod | Role::Owner)
        && filter.has_namespace(&object.namespace)
        && name.admits(&object.namespace, object.kind.name())
}

/// Each owner that the name means, with the object that has the name. Of owners that had one name in turn, it gives the
/// latest.
pub(super) fn resolve(cluster: &Cluster, name: &JobName, filter: &Filter) -> Vec<(ObjectId, ObjectId)> {
    let named =
        cluster.objects().iter().filter(|(_, object)| object.name == name.name && is_eligible(name, filter, object));
    let mut latest = BTreeMap::new();
    for (id, object) in named {
        let Some((owner_id, owner)) = owner_of(cluster, id) else { continue };
        let candidate = ((!owner.is_gone(), owner.created, !object.is_gone(), id == owner_id), owner_id, id);
        let best = latest.entry((&owner.namespace, owner.kind.name(), &owner.name)).or_insert(candidate);
        *best = candidate.max(*best);
    }
    latest.into_values().map(|(_, owner, named)| (owner, named)).collect()
}

/// The nearest names. Only an owner's may be misspelled, since people copy the others.
pub fn search(cluster: &Cluster, name: &JobName, filter: &Filter, limit: usize) -> Vec<NameMatch> {
    let near = cluster.objects().iter().filter_map(|(id, object)| {
        let is_minor = object.role() == Role::Workload || object.controller.is_some();
        let has_part = || name.name.len() >= SHORTEST_PART && object.name.contains(&*name.name);
        let may_match = (!is_minor || has_part()) && is_eligible(name, filter, object);
        let distance = name.distance(Some(&object.name).filter(|_| may_match)?)?;
        Some((is_minor, distance, &object.namespace, &object.name, id))
    });
    let mut near: Vec<_> = near.collect();
    if limit < near.len() {
        near.select_nth_unstable(limit);
        near.truncate(limit);
    }
    let describe = |(.., id): (_, _, _, _, ObjectId)| {
        let (object, (_, owner)) = (cluster.objects().get(id)?, owner_of(cluster, id)?);
        let (namespace, kind, name) = (object.namespace.clone(), object.kind.name().clone(), object.name.clone());
        Some(NameMatch { cluster: cluster.name().clone(), namespace, kind, name, owner: owner.as_owner() })
    };
    near.into_iter().filter_map(describe).collect()
}
