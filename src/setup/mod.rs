//! What `setup` prints, all from the table of owner kinds that the engine uses.

pub mod policy;
pub mod rbac;
pub mod snapshot;
pub mod webhook;

use anyhow::ensure;

use crate::{
    model::{Kind, OwnerTable},
    source::watch::kinds,
};

/// The kinds to log or read, each with its resource.
pub struct Resources(Vec<(Kind, String)>);

impl Resources {
    pub fn new(owners: &OwnerTable) -> anyhow::Result<Self> {
        let wanted = kinds::wanted(owners);
        for (kind, resource) in &wanted {
            let (group, name) = (kind.group(), kind.name());
            let is_valid = |text: &str| kinds::is_api_name(text) && !text.contains(char::is_uppercase);
            ensure!(
                (group.is_empty() || is_valid(group)) && is_valid(resource),
                "owner kind {name:?}: {group:?} must be an API group without a version, such as argoproj.io, and \
                 {resource:?} a resource, such as workflows"
            );
            ensure!(
                !kinds::is_sensitive(group, resource),
                "owner kind {name:?}: {resource} can hold credentials, and are never logged or read"
            );
        }
        Ok(Self(wanted))
    }

    fn iter(&self) -> impl Iterator<Item = (&Kind, &str)> {
        self.0.iter().map(|(kind, resource)| (kind, resource.as_str()))
    }
}

/// The name that kubectl cannot mistake.
fn qualified(group: &str, resource: &str) -> String {
    if group.is_empty() { resource.into() } else { format!("{resource}.{group}") }
}
