//! Whether the audit stream and the watch are alive, and when audit records may have been lost.

use std::time::Duration;

use crate::{
    engine::undo::{Cell, Table, tables},
    model::{Sym, Time, What},
    stored::record,
};

/// A source that has sent nothing for this long is not trusted to be current.
pub const SILENCE: Duration = Duration::from_secs(60);
/// API servers renew their leases every ten seconds.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// After this long without a heartbeat amid other records, heartbeats are taken to be no longer logged.
const HEARTBEATS_ENDED: Duration = Duration::from_secs(10 * 60);
/// An API server's lease expires after an hour. One that is unheard for longer is taken to have been retired.
const LEASE_LIFE: Duration = Duration::from_secs(3600);
const MAX_API_SERVERS: usize = 64;

#[derive(Clone, Default)]
pub struct SourceLiveness {
    /// The time of the first observation from any source.
    pub first: Option<Time>,
    pub audit_first: Option<Time>,
    pub audit_last: Time,
    /// When the audit stream last resumed after a silence.
    pub audit_resumed: Time,
    pub heartbeat_last: Option<Time>,
    /// The usual time between heartbeats, once two were seen.
    pub heartbeat_interval: Option<Duration>,
    /// The last heartbeat and the lease of the API server that is longest overdue.
    pub unheard: Option<(Time, Sym)>,
    pub watch_last: Option<Time>,
    /// The end of the latest stretch in which audit records may have been lost.
    pub gap: Option<Time>,
    pub saw_events: bool,
}

record!(SourceLiveness as SourceLivenessForm {
    "first" first: Option<Time>,
    "auditFirst" audit_first: Option<Time>,
    "auditLast" audit_last: Time,
    "auditResumed" audit_resumed: Time,
    "heartbeatLast" heartbeat_last: Option<Time>,
    "heartbeatInterval" heartbeat_interval: Option<Duration>,
    "unheard" unheard: Option<(Time, Sym)>,
    "watchLast" watch_last: Option<Time>,
    "gap" gap: Option<Time>,
    "sawEvents" saw_events: bool,
});

impl SourceLiveness {
    fn missed_heartbeat(&self, silence: Duration) -> bool {
        self.heartbeat_interval.is_some_and(|interval| silence > interval.max(HEARTBEAT).mul_f32(2.5))
    }
}

#[derive(Default)]
pub struct Sources {
    liveness: Cell<SourceLiveness>,
    /// Each API server's latest heartbeat, by its lease.
    heartbeats: Table<Sym, Time>,
}

tables!(Sources { stored { "sources" liveness, "heartbeats" heartbeats } });

impl std::ops::Deref for Sources {
    type Target = SourceLiveness;

    fn deref(&self) -> &SourceLiveness {
        &self.liveness
    }
}

impl Sources {
    pub(super) fn note(&mut self, time: Time, what: &What) {
        if self.liveness.first.is_none() {
            self.liveness.get_mut().first = Some(time);
        }
        if what.is_audited() {
            self.note_audit_record(time);
        }
        match what {
            What::WatchTick | What::Listed { watched: true, .. } => self.liveness.get_mut().watch_last = Some(time),
            What::Gap => self.liveness.get_mut().gap = Some(time),
            What::Heartbeat { lease } => self.note_heartbeat(time, lease),
            _ => {}
        }
    }

    pub(super) fn note_events(&mut self) {
        if !self.liveness.saw_events {
            self.liveness.get_mut().saw_events = true;
        }
    }

    fn note_audit_record(&mut self, time: Time) {
        let liveness = self.liveness.get_mut();
        liveness.audit_first.get_or_insert(time);
        if time.since(liveness.audit_last) > SILENCE {
            liveness.audit_resumed = time;
        }
        liveness.audit_last = time;
        if let Some(silence) = liveness.heartbeat_last.map(|last| time.since(last)) {
            if liveness.missed_heartbeat(silence) {
                liveness.gap = Some(time);
            }
            if silence > HEARTBEATS_ENDED {
                liveness.heartbeat_last = None;
            }
        }
    }

    fn note_heartbeat(&mut self, time: Time, lease: &Sym) {
        let liveness = self.liveness.get_mut();
        liveness.heartbeat_last = Some(time);
        if let Some(silence) = self.heartbeats.get(lease).map(|last| time.since(*last)) {
            if liveness.missed_heartbeat(silence) {
                liveness.gap = Some(time);
            } else if !silence.is_zero() {
                liveness.heartbeat_interval = Some(silence);
            }
        } else if self.heartbeats.len() >= MAX_API_SERVERS
            && let Some((_, oldest)) = self.heartbeats.iter().map(|(lease, last)| (*last, lease.clone())).min()
        {
            self.heartbeats.remove(&oldest);
        }
        self.heartbeats.insert(lease.clone(), time);
        // One API server's records may be missing while another's go on.
        let overdue = self.heartbeats.iter().filter(|(_, last)| liveness.missed_heartbeat(time.since(**last)));
        liveness.unheard = overdue.map(|(lease, last)| (*last, lease.clone())).min();
        if let Some((last, lease)) = &liveness.unheard {
            liveness.gap = Some(time);
            if time.since(*last) > LEASE_LIFE {
                self.heartbeats.remove(lease);
            }
        }
    }
}
