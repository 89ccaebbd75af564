//! Makes pseudonyms, and remembers the names that it has replaced.

use std::collections::{BTreeMap, BTreeSet};

use ring::hmac;

use crate::model::Sym;

/// Names that every cluster has. They tell nothing about one, and a bug report is useless without them.
const PUBLIC: [&str; 23] = [
    "",
    "default",
    "kube-system",
    "kueue",
    "kueue-system",
    "kueue-controller-manager",
    "kube-controller-manager",
    "kube-scheduler",
    "generic-garbage-collector",
    "pod-garbage-collector",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "job-controller",
    "namespace-controller",
    "node-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
    "horizontal-pod-autoscaler",
    "foregroundDeletion",
    "orphan",
];

pub struct Names {
    key: hmac::Key,
    /// What each name has become.
    pub replaced: BTreeMap<Sym, Sym>,
    /// Resources stay, although one such as `acme.example/fpga` looks like a name.
    pub resources: BTreeSet<Sym>,
}

impl Names {
    pub fn new(key: &str) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
        Self { key, replaced: BTreeMap::new(), resources: BTreeSet::new() }
    }

    /// Six syllables, which are easier to tell apart than digits. They depend on nothing but the key and the name.
    pub fn pseudonym(&self, name: &str) -> String {
        if PUBLIC.contains(&name) {
            return name.to_owned();
        }
        let hash = hmac::sign(&self.key, name.as_bytes());
        let letters = hash.as_ref().iter().take(12).enumerate().map(|(index, byte)| {
            let choices: &[u8] = if index % 2 == 0 { b"bdfghjklmnprstvz" } else { b"aeiou" };
            char::from(choices[usize::from(*byte) % choices.len()])
        });
        let mut pseudonym: String = letters.collect();
        pseudonym.insert(6, '-');
        pseudonym
    }

    /// Another ID for one that was derived from names, and so could confirm a guess at them.
    pub fn id(&self, id: &str) -> String {
        hmac::sign(&self.key, id.as_bytes()).as_ref().iter().rev().take(8).map(|byte| format!("{byte:02x}")).collect()
    }

    /// Kubernetes' prefixes stay, since they tell a service account from a node and from a person.
    pub fn actor_pseudonym(&self, actor: &str) -> String {
        let prefixes = ["system:serviceaccount:", "system:node:", "system:"];
        match prefixes.iter().find_map(|prefix| Some((prefix, actor.strip_prefix(prefix)?))) {
            Some((prefix, rest)) => {
                let parts: Vec<_> = rest.split(':').map(|part| self.pseudonym(part)).collect();
                format!("{prefix}{}", parts.join(":"))
            }
            None => self.pseudonym(actor),
        }
    }

    pub fn name(&mut self, name: &str) -> Sym {
        self.remember(name, Self::pseudonym)
    }

    pub fn actor(&mut self, actor: &str) -> Sym {
        self.remember(actor, Self::actor_pseudonym)
    }

    fn remember(&mut self, name: &str, hide: fn(&Self, &str) -> String) -> Sym {
        if !self.replaced.contains_key(name) {
            self.replaced.insert(name.into(), hide(self, name).into());
        }
        self.replaced[name].clone()
    }
}
