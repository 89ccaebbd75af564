//! Guesses a Workload's owner from its name, for a Workload that has no reference or whose body was not logged.

use super::{Cluster, NameId};
use crate::model::{Kind, OwnerLink, Trait, plural};

fn without_hash(name: &str) -> Option<&str> {
    let is_hash = |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map(|(name, _)| name)
}

impl Cluster {
    /// The kinds whose name, in lower case, is `prefix`: those of the owner table, or else any that was seen.
    fn kinds_called(&self, prefix: &str) -> Vec<Kind> {
        let rows = self.objects.kinds.rows().iter().filter(|row| row.kind.eq_ignore_ascii_case(prefix));
        let mut kinds: Vec<Kind> = rows.map(|row| row.as_kind()).collect();
        if kinds.is_empty() {
            let resource = plural(prefix);
            let seen = self.coverage.kinds().map(|coverage| &coverage.kind);
            kinds.extend(seen.filter(|kind| *kind.resource() == *resource).cloned());
            kinds.sort_by_key(Kind::key);
        }
        kinds
    }

    /// The owner that a Workload's name spells: `<kind>-<name>-<5 hex>` from Kueue, or `<kind>-<name>` from an operator.
    pub(super) fn owner_from_name(&self, namespace: &str, workload: &str) -> Option<OwnerLink> {
        let (prefix, operators_name) = workload.split_once('-')?;
        let (kinds, table) = (self.kinds_called(prefix), &self.objects.kinds);
        let mut kueues_name = without_hash(operators_name);
        if kinds.iter().any(|kind| table.has(kind, Trait::NumbersGroups)) {
            kueues_name = kueues_name.and_then(|name| name.rsplit_once('-')).map(|(name, _group_index)| name);
        }
        let link = |kind: &Kind, name: &str| {
            // A kind that is known only by its resource gets its name from the Workload's.
            let mut spelled = prefix.to_owned();
            spelled.get_mut(..1).map(str::make_ascii_uppercase);
            let kind = if kind.name() == kind.resource() { Kind::new(kind.group(), &spelled) } else { kind.clone() };
            OwnerLink { kind, name: name.into(), uid: None, controller: true }
        };
        for name in [operators_name].into_iter().chain(kueues_name) {
            let exists = |kind: &&Kind| self.objects.bearer(NameId::new(kind, namespace, name)).is_some();
            if let Some(kind) = kinds.iter().find(exists) {
                return Some(link(kind, name));
            }
        }
        // No such object is known, so the kinds decide who is likely to have named the Workload.
        let named_by_operator = |kind: &&Kind| table.has(kind, Trait::WritesOwnWorkload) || table.get(kind).is_none();
        let in_use = kinds.iter().find(|kind| self.coverage.of_kind(kind).is_some());
        match kueues_name.filter(|_| !in_use.is_some_and(|kind| table.has(kind, Trait::WritesOwnWorkload))) {
            Some(name) => {
                kinds.iter().find(|kind| !named_by_operator(kind)).or(kinds.first()).map(|kind| link(kind, name))
            }
            None => kinds.iter().find(named_by_operator).map(|kind| link(kind, operators_name)),
        }
    }
}
