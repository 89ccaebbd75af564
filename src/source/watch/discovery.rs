//! Asks the API server which kinds it serves, and where.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::{
    api::{Api, Endpoint},
    failure::Failure,
    kinds,
};
use crate::model::Kind;

#[derive(Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    /// The most preferred first.
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

#[derive(Deserialize)]
struct Resources {
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
    storage_version_hash: Option<String>,
}

impl Resource {
    /// Whether etcd holds it in this version. Discovery says so only through a hash, but needs no right to read CRDs.
    fn is_stored_as(&self, group: &str, version: &str) -> bool {
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("{group}/{version}/{}", self.kind).as_bytes());
        self.storage_version_hash == Some(BASE64_STANDARD.encode(&digest.as_ref()[..8]))
    }
}

/// What the API server serves now. Only the groups that are asked about are fetched.
pub struct Discovery<'a> {
    api: &'a Api,
    groups: Vec<Group>,
    fetched: HashMap<String, Result<Vec<Resource>, Failure>>,
}

impl<'a> Discovery<'a> {
    pub async fn start(api: &'a Api) -> Result<Self, Failure> {
        Ok(Self { api, groups: api.document::<Groups>("/apis").await?.groups, fetched: HashMap::new() })
    }

    /// `None` if the kind is not installed. One group's kinds may be in different versions, as Kubeflow's are.
    ///
    /// It gives the stored version if that is served, and else the preferred one. Reading any other version calls the
    /// CRD's conversion webhook, and Kueue's is down whenever Kueue is.
    pub async fn find(&mut self, kind: &Kind) -> Result<Option<Endpoint>, Failure> {
        let group = kind.group().as_str();
        let versions = self.groups.iter().filter(|served| served.name == group).flat_map(|served| &served.versions);
        let mut roots: Vec<_> = versions.map(|served| format!("/apis/{group}/{}", served.version)).collect();
        roots.extend(group.is_empty().then(|| "/api/v1".into()));
        let mut preferred = None;
        for root in roots {
            if !self.fetched.contains_key(&root) {
                let resources = match self.api.document::<Resources>(&root).await {
                    Err(Failure::NOT_FOUND) => Ok(vec![]),
                    answer => answer.map(|list| list.resources.unwrap_or_default()),
                };
                self.fetched.insert(root.clone(), resources);
            }
            let is_it = |resource: &&Resource| {
                let named = *kind.name() == *resource.kind || *kind.resource() == *resource.name;
                named && kinds::is_api_name(&resource.name) && !kinds::is_sensitive(group, &resource.name)
            };
            let resources = match &self.fetched[&root] {
                Ok(resources) => resources,
                Err(_) if preferred.is_some() => continue,
                Err(failure) => return Err(failure.clone()),
            };
            if let Some(found) = resources.iter().find(is_it) {
                let is_stored = found.is_stored_as(group, root.rsplit('/').next().unwrap_or_default());
                let (resource, namespaced) = (found.name.clone(), found.namespaced);
                let endpoint = Endpoint { kind: kind.clone(), root, resource, namespaced };
                if is_stored {
                    return Ok(Some(endpoint));
                }
                preferred.get_or_insert(endpoint);
            }
        }
        Ok(preferred)
    }
}
