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
/// Kueue renews its lease this often, unless it is configured otherwise.
const KUEUE_RENEWAL: Duration = Duration::from_secs(2);
/// Kueue's silence for longer than this is its own. A loss of that length also takes a heartbeat.
const KUEUE_DOWN: Duration = Duration::from_secs(25);
/// A silence of this many intervals has lost a renewal.
const ONE_MISSED: f32 = 1.75;
/// After this long without a heartbeat amid other records, heartbeats are taken to be no longer logged.
const HEARTBEATS_ENDED: Duration = Duration::from_secs(10 * 60);
/// An API server's lease expires after an hour. One that is unheard for longer is taken to have been retired.
const LEASE_LIFE: Duration = Duration::from_secs(3600);
const LAG_MEMORY: Duration = Duration::from_secs(10 * 60);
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
    /// The same, leaving out an API server that is still unheard.
    pub last_loss: Option<Time>,
    /// When Kueue last renewed its lease, and how long after the renewal before.
    pub kueue_renewal: Option<(Time, Option<Duration>)>,
    /// The usual time between its renewals, once two in a row have agreed.
    pub kueue_period: Option<Duration>,
    /// The end of the latest stretch in which a renewal is missing, and other records of Kueue's may be.
    pub kueue_gap: Option<Time>,
    /// When an object's versions last showed that two API servers' clocks differ.
    pub clocks_differed: Option<Time>,
    /// When a watch last showed the creation of an object that was dated long before, and how long. The clock that
    /// dates objects may be that far behind.
    pub objects_lag: Option<(Time, Duration)>,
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
    "lastLoss" last_loss: Option<Time>,
    "kueueRenewal" kueue_renewal: Option<(Time, Option<Duration>)>,
    "kueuePeriod" kueue_period: Option<Duration>,
    "kueueGap" kueue_gap: Option<Time>,
    "clocksDiffered" clocks_differed: Option<Time>,
    "objectsLag" objects_lag: Option<(Time, Duration)>,
    "sawEvents" saw_events: bool,
});

impl SourceLiveness {
    fn missed_heartbeat(&self, silence: Duration) -> bool {
        self.heartbeat_interval.is_some_and(|interval| silence > interval.max(HEARTBEAT).mul_f32(ONE_MISSED))
    }

    fn note_loss(&mut self, time: Time) {
        (self.gap, self.last_loss) = (Some(time), Some(time));
    }

    /// Kueue renews its lease so often that hardly a batch with a write of Kueue's is without a renewal.
    fn note_kueue_renewal(&mut self, time: Time) {
        let silence = self.kueue_renewal.map(|(last, _)| time.since(last)).filter(|silence| *silence <= KUEUE_DOWN);
        let before = self.kueue_renewal.and_then(|(_, before)| before);
        match silence {
            // Kueue may have come back with another configuration.
            None => self.kueue_period = None,
            Some(silence) if before.is_some_and(|before| silence.abs_diff(before) <= before / 5) => {
                self.kueue_period = Some(silence.max(KUEUE_RENEWAL));
            }
            Some(silence) if self.kueue_period.is_some_and(|period| silence > period.mul_f32(ONE_MISSED)) => {
                (self.kueue_gap, self.last_loss) = (Some(time), Some(time));
            }
            Some(_) => {}
        }
        self.kueue_renewal = Some((time, silence));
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
            What::Gap => self.liveness.get_mut().note_loss(time),
            What::KueueLease(_) => self.liveness.get_mut().note_kueue_renewal(time),
            What::Heartbeat { lease } => self.note_heartbeat(time, lease),
            _ => {}
        }
    }

    pub(super) fn has_several_servers(&self) -> bool {
        self.heartbeats.len() > 1
    }

    /// One API server has one clock, so this takes several.
    pub(super) fn note_differing_clocks(&mut self, time: Time) {
        if self.has_several_servers() {
            self.liveness.get_mut().clocks_differed = Some(time);
        }
    }

    /// A watch shows a creation at `time`. With several API servers, one creation on time does not end the doubt.
    pub(super) fn note_creation(&mut self, time: Time, created: Time) {
        if time.since(created) > SILENCE {
            self.liveness.get_mut().objects_lag = Some((time, time.since(created)));
        } else if self.objects_lag.is_some_and(|(noted, _)| time.since(noted) > LAG_MEMORY) {
            self.liveness.get_mut().objects_lag = None;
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
                liveness.note_loss(time);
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
                liveness.note_loss(time);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn has_gap(renewals: &[i64]) -> bool {
        let mut sources = SourceLiveness::default();
        renewals.iter().for_each(|second| sources.note_kueue_renewal(Time::from_micros(second * 1_000_000)));
        sources.kueue_gap.is_some()
    }

    #[test]
    fn a_renewal_is_missed_by_the_period_that_kueue_really_has() {
        assert!(has_gap(&[0, 2, 4, 6, 10]));
        // A new leader renews at once, and only then keeps its period.
        assert!(!has_gap(&[0, 0, 10, 20, 30, 40]));
        assert!(has_gap(&[0, 0, 10, 20, 30, 50]));
    }
}
