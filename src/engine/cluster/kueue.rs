//! What is known of Kueue's own controller.

use crate::{
    model::{Actor, Lease, Sym, Time, Version},
    stored::record,
};

#[derive(Clone, Default)]
pub struct KueueSigns {
    pub version: Option<Version>,
    /// The namespace of its service account, or else of its lease. Empty until one was seen.
    pub namespace: Sym,
    /// The name of its service account. Empty if it has none.
    pub account: Sym,
    /// The Deployment of the pod that holds its lease. Empty if that is unknown.
    pub leader: Sym,
    /// Its latest write or lease renewal.
    pub last_sign: Option<Time>,
    /// Its lease is visible, so that it gives a sign of life even when it has nothing to do.
    pub has_lease: bool,
    /// The calls to its webhooks that have failed since its last sign of life.
    pub failed_calls: Option<FailedCalls>,
}

record!(KueueSigns as KueueSignsForm {
    "version" version: Option<Version>,
    "namespace" namespace: Sym,
    "account" account: Sym,
    "leader" leader: Sym,
    "lastSign" last_sign: Option<Time>,
    "hasLease" has_lease: bool,
    "failedCalls" failed_calls: Option<FailedCalls>,
});

#[derive(Clone, Default)]
pub struct FailedCalls {
    pub count: u32,
    pub first: Time,
    pub last: Time,
    /// The webhook of the last.
    pub webhook: Sym,
}

record!(FailedCalls as FailedCallsForm { "count" count: u32, "first" first: Time, "last" last: Time, "webhook" webhook: Sym });

impl KueueSigns {
    /// The name of its Deployment. Kueue's manifests, its chart and OpenShift's operator all name the account after it.
    pub fn deployment(&self) -> Option<Sym> {
        self.leader.non_empty().or_else(|| self.account.non_empty().filter(|name| name.ends_with("controller-manager")))
    }

    pub(super) fn note_write(&mut self, now: Time, actor: &Actor, version: Option<Version>) {
        (self.last_sign, self.failed_calls) = (Some(now), None);
        self.version = version.or(self.version);
        let account = actor.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        // A MultiKueue manager writes here too, under an account of its own.
        if let Some((namespace, account)) =
            account.filter(|(_, account)| account.ends_with("controller-manager") || self.namespace.is_empty())
            && (self.namespace != namespace || self.account != account)
        {
            (self.namespace, self.account) = (namespace.into(), account.into());
        }
    }

    pub(super) fn note_lease(&mut self, now: Time, lease: Option<&Lease>) {
        if let Some(lease) = lease {
            if let Some(deployment) = lease.deployment().filter(|name| self.leader != *name) {
                self.leader = deployment.into();
            }
            if !self.account.ends_with("controller-manager") && !lease.namespace.is_empty() {
                self.namespace = lease.namespace.clone();
            }
        }
        (self.last_sign, self.failed_calls, self.has_lease) = (Some(now), None, true);
    }

    pub(super) fn note_failed_call(&mut self, now: Time, webhook: &Sym) {
        let calls = self.failed_calls.get_or_insert(FailedCalls { first: now, ..FailedCalls::default() });
        (calls.count, calls.last, calls.webhook) = (calls.count.saturating_add(1), now, webhook.clone());
    }
}
