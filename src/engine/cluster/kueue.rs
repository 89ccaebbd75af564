//! What is known of Kueue's own controller.

use std::time::Duration;

use crate::{
    model::{Actor, Lease, Sym, Time, Version},
    stored::record,
};

/// The watch ticks every second. After a longer pause, renewals may still be on their way.
const TICKS_PAUSED: Duration = Duration::from_secs(15);
/// Kueue cannot work this long after its lease was last renewed, unless it does not use that lease.
const LEASE_ABANDONED: Duration = Duration::from_secs(90);

#[derive(Clone, Default)]
pub struct KueueSigns {
    pub version: Option<Version>,
    /// The namespace of its service account, or else of its lease. Empty until one was seen.
    pub namespace: Sym,
    /// The name of its service account. Empty if it has none.
    pub account: Sym,
    /// The Deployment of the pod that holds its lease, or else the one that runs its image. Empty if that is unknown.
    pub leader: Sym,
    /// Its latest write or lease renewal.
    pub last_sign: Option<Time>,
    /// Its lease is visible, so that it gives a sign of life even when it has nothing to do.
    pub has_lease: bool,
    /// The audit log shows the writes of its lease.
    pub has_audited_lease: bool,
    /// How long its lease lasts, which is how long a standby replica waits before it takes over.
    pub lease_duration: Option<Duration>,
    /// The `renewTime` of its lease, as a list or a watch last showed it.
    pub renewed: Option<Time>,
    /// The first and the last tick of the unbroken stretch in which a watch has shown its lease.
    pub lease_watched: Option<(Time, Time)>,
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
    "hasAuditedLease" has_audited_lease: bool,
    "leaseDuration" lease_duration: Option<Duration>,
    "renewed" renewed: Option<Time>,
    "leaseWatched" lease_watched: Option<(Time, Time)>,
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

    /// Its own writes are the better witness of its version, since they show what really runs.
    pub(super) fn note_deployment(&mut self, namespace: &Sym, name: &Sym, version: Version) {
        if self.account.is_empty() {
            (self.version, self.namespace) = (Some(version), namespace.clone());
        }
        if self.leader.is_empty() && self.namespace == *namespace {
            self.leader = name.clone();
        }
    }

    fn read_lease(&mut self, lease: &Lease) {
        if let Some(deployment) = lease.deployment().filter(|name| self.leader != *name) {
            self.leader = deployment.into();
        }
        if !self.account.ends_with("controller-manager") && !lease.namespace.is_empty() {
            self.namespace = lease.namespace.clone();
        }
        self.lease_duration =
            lease.duration_seconds.map(|seconds| Duration::from_secs(seconds.into())).or(self.lease_duration);
    }

    /// The audit log shows a write of the lease.
    pub(super) fn note_lease(&mut self, now: Time, lease: Option<&Lease>) {
        lease.into_iter().for_each(|lease| self.read_lease(lease));
        self.has_audited_lease = true;
        self.note_renewal(now);
    }

    fn note_renewal(&mut self, now: Time) {
        (self.last_sign, self.failed_calls, self.has_lease) = (Some(now), None, true);
    }

    /// A list or a watch shows the lease. It is a sign of life if it was renewed since it was last shown.
    pub(super) fn note_lease_object(&mut self, now: Time, lease: &Lease) {
        self.read_lease(lease);
        match std::mem::replace(&mut self.renewed, lease.renewed) {
            // A snapshot says nothing of what happens after it, so the lease counts only once a watch follows.
            None => self.last_sign = self.last_sign.max(lease.renewed.min(Some(now))),
            before if before != lease.renewed && !lease.holder.is_empty() => self.note_renewal(now),
            Some(_) => {}
        }
    }

    /// `is_watched` says that the lease is being watched at this tick of the watch.
    pub(super) fn note_watch_tick(&mut self, now: Time, is_watched: bool) {
        let unbroken = self.lease_watched.filter(|(_, last)| now.since(*last) <= TICKS_PAUSED);
        self.has_lease |= is_watched && self.lease_watched.is_none();
        self.lease_watched = is_watched.then(|| (unbroken.map_or(now, |(first, _)| first), now));
    }

    /// A watch shows an admission, which only Kueue makes.
    pub(super) fn note_admission(&mut self, now: Time) {
        // Leader election may have been turned off, and have left its lease behind.
        let limit = LEASE_ABANDONED + self.lease_duration.unwrap_or_default();
        self.has_lease &= self.last_sign.is_some_and(|sign| now.since(sign) <= limit);
        if !self.has_lease {
            (self.last_sign, self.failed_calls) = (Some(now), None);
        }
    }

    pub(super) fn note_failed_call(&mut self, now: Time, webhook: &Sym) {
        let calls = self.failed_calls.get_or_insert(FailedCalls { first: now, ..FailedCalls::default() });
        (calls.count, calls.last, calls.webhook) = (calls.count.saturating_add(1), now, webhook.clone());
    }
}
