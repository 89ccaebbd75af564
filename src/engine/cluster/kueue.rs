//! What is known of Kueue's own controller.

use crate::{
    model::{Actor, Sym, Time, Version},
    stored::record,
};

#[derive(Clone, Default)]
pub struct KueueSigns {
    pub version: Option<Version>,
    /// The namespace of its service account. Empty until it has written something.
    pub namespace: Sym,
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
    pub(super) fn note_write(&mut self, now: Time, actor: &Actor, version: Option<Version>) {
        (self.last_sign, self.failed_calls) = (Some(now), None);
        self.version = version.or(self.version);
        if self.namespace.is_empty() {
            let account = actor.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split(':').next());
            self.namespace = account.unwrap_or("kueue-system").into();
        }
    }

    pub(super) fn note_lease(&mut self, now: Time) {
        (self.last_sign, self.failed_calls, self.has_lease) = (Some(now), None, true);
    }

    pub(super) fn note_failed_call(&mut self, now: Time, webhook: &Sym) {
        let calls = self.failed_calls.get_or_insert(FailedCalls { first: now, ..FailedCalls::default() });
        (calls.count, calls.last, calls.webhook) = (calls.count.saturating_add(1), now, webhook.clone());
    }
}
