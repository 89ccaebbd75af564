//! Asks the API server which kinds it serves, and where.

use std::collections::HashMap;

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
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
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
    pub async fn find(&mut self, kind: &Kind) -> Result<Option<Endpoint>, Failure> {
        let group = kind.group().as_str();
        let versions = self.groups.iter().filter(|served| served.name == group).flat_map(|served| &served.versions);
        let mut roots: Vec<_> = versions.map(|served| format!("/apis/{group}/{}", served.version)).collect();
        roots.extend(group.is_empty().then(|| "/api/v1".into()));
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
            if let Some(found) = self.fetched[&root].as_ref().map_err(Clone::clone)?.iter().find(is_it) {
                let (resource, namespaced) = (found.name.clone(), found.namespaced);
                return Ok(Some(Endpoint { kind: kind.clone(), root, resource, namespaced }));
            }
        }
        Ok(None)
    }
}
