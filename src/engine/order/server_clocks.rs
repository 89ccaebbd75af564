//! Judges each API server's clock against the others and the wall, and corrects the times of one that is wrong.
//!
//! Only a heartbeat says which server wrote it. But a batch comes from one server, so its times show which clock it
//! was dated by. This runs before a batch is logged, so that a replay gives the same times.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    model::{Observation, Sym, Time, What},
    stored::{choice, record},
};

const SECOND: i64 = 1_000_000;
/// Clocks that are closer than this count as in step. A batch may wait for half as long before it is sent.
const TOLERANCE: i64 = 60 * SECOND;
/// Two measurements of one clock differ by less than this.
const NOISE: i64 = 30 * SECOND;
/// An API server's lease lasts an hour.
const RETIRED_AFTER: Duration = Duration::from_secs(3600);
const MAX_SERVERS: usize = 64;

/// How an API server's clock is wrong, in microseconds. A lead is negative for a clock that is behind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WrongClock {
    /// It differs from the other servers' clocks, and its records' times are corrected.
    AgainstOthers { lead: i64 },
    /// No server disagrees with it, but it is ahead of our own clock. Either may be the wrong one.
    AgainstWall { lead: i64 },
}

choice!(WrongClock as WrongClockForm {
    "againstOthers" AgainstOthers { "lead" lead: i64 },
    "againstWall" AgainstWall { "lead" lead: i64 },
});

#[derive(Clone, Default)]
struct Server {
    /// The latest time in the batch that had its last heartbeat.
    sent: Time,
    /// Our own clock when that batch came.
    arrived: Time,
    /// How many heartbeats of all servers had come by then.
    turn: u64,
    /// Its lead over the others at that heartbeat.
    lead: i64,
    /// How many heartbeats in a row have shown that lead.
    steady: u32,
    /// How many heartbeats in a row have come from the future, at the pace of our own clock.
    early: u32,
    wrong: Option<WrongClock>,
}

record!(Server as ServerClockForm {
    "sent" sent: Time,
    "arrived" arrived: Time,
    "turn" turn: u64,
    "lead" lead: i64,
    "steady" steady: u32,
    "early" early: u32,
    "wrong" wrong: Option<WrongClock>,
});

impl Server {
    /// What its clock shows when ours shows `wall`.
    fn reading(&self, wall: Time) -> i64 {
        (self.sent + wall.since(self.arrived)).micros()
    }

    fn correction(&self) -> Option<i64> {
        match self.wrong? {
            WrongClock::AgainstOthers { lead } => Some(lead),
            WrongClock::AgainstWall { .. } => None,
        }
    }
}

/// The clocks of one cluster's API servers.
#[derive(Clone, Default)]
pub struct ServerClocks {
    /// By the name of the lease.
    servers: BTreeMap<Sym, Server>,
    turn: u64,
    /// The highest `resourceVersion` so far, and the time of its record.
    latest_write: Option<(u64, Time)>,
    /// The last turn in which a write was dated well before an earlier one. Delay cannot do that, so it tells a clock
    /// that is behind from a sender that is.
    inverted: Option<u64>,
}

record!(ServerClocks as ServerClocksForm {
    "servers" servers: BTreeMap<Sym, Server>,
    "turn" turn: u64,
    "latestWrite" latest_write: Option<(u64, Time)>,
    "inverted" inverted: Option<u64>,
});

fn audited(batch: &[Observation]) -> impl Iterator<Item = &Observation> {
    batch.iter().filter(|observation| observation.what.is_audited())
}

fn lease_of(observation: &Observation) -> Option<&Sym> {
    if let What::Heartbeat { lease } = &observation.what { Some(lease) } else { None }
}

fn version_of(observation: &Observation) -> Option<u64> {
    if let What::Change(change) = &observation.what { change.body.as_ref()?.meta.as_ref()?.version } else { None }
}

impl ServerClocks {
    /// Each server's lease, and how its clock is wrong if it is.
    pub fn verdicts(&self) -> impl Iterator<Item = (&Sym, Option<WrongClock>)> {
        self.servers.iter().map(|(lease, server)| (lease, server.wrong))
    }

    pub fn has_wrong_clock(&self) -> bool {
        self.verdicts().any(|(_, wrong)| wrong.is_some())
    }

    /// Learns from a batch that came when our own clock showed `wall`, and corrects its times if its server's clock is
    /// wrong. A batch that mixes several servers' records, or spans more than a minute, is left as it is.
    pub fn correct(&mut self, batch: &mut [Observation], wall: Time) {
        let times = || audited(batch).map(|observation| observation.time);
        let Some((oldest, newest)) = times().min().zip(times().max()) else { return };
        let lease = batch.iter().find_map(lease_of).cloned();
        let is_mixed = batch.iter().filter_map(lease_of).any(|other| Some(other) != lease.as_ref());
        if is_mixed || newest.micros() - oldest.micros() > TOLERANCE {
            return;
        }
        if let Some(lease) = &lease {
            self.hear(lease, newest, wall);
        }
        if let Some(lead) = self.lead_of_batch(lease.as_ref(), newest, wall) {
            for observation in batch.iter_mut().filter(|observation| observation.what.is_audited()) {
                observation.time = Time::from_micros(observation.time.micros() - lead);
            }
        }
        self.compare_versions(batch);
    }

    /// Whether `turn` is within the last `rounds` heartbeats of each server.
    fn is_recent(&self, turn: u64, rounds: u64) -> bool {
        self.turn - turn <= rounds * self.servers.len() as u64
    }

    fn active(&self) -> impl Iterator<Item = &Server> {
        self.servers.values().filter(|server| self.is_recent(server.turn, 3))
    }

    /// What most clocks show. Where they are evenly split, our own decides.
    fn majority(&self, wall: Time) -> i64 {
        let mut readings: Vec<_> = self.active().map(|server| server.reading(wall)).collect();
        readings.sort_unstable();
        let middle = readings.iter().take(readings.len() / 2 + 1).skip(readings.len().saturating_sub(1) / 2);
        middle.copied().min_by_key(|reading| reading.abs_diff(wall.micros())).unwrap_or(wall.micros())
    }

    fn hear(&mut self, lease: &Sym, sent: Time, wall: Time) {
        self.servers.retain(|_, server| wall.since(server.arrived) <= RETIRED_AFTER);
        let old = match self.servers.get(lease) {
            // The batch was sent again.
            Some(old) if old.sent == sent => return,
            Some(old) => old.clone(),
            None if self.servers.len() < MAX_SERVERS => Server::default(),
            None => return,
        };
        self.turn += 1;
        let mut new = Server { sent, arrived: wall, turn: self.turn, ..old.clone() };
        self.servers.insert(lease.clone(), new.clone());

        let over_wall = sent.micros() - wall.micros();
        let kept_pace = wall.since(old.arrived) >= sent.since(old.sent) / 2;
        new.lead = sent.micros() - self.majority(wall);
        new.steady = if (new.lead - old.lead).abs() <= NOISE { old.steady.saturating_add(1) } else { 1 };
        new.early = if over_wall > TOLERANCE && kept_pace { old.early.saturating_add(1) } else { 0 };
        new.wrong = self.verdict(&new, over_wall);
        self.servers.insert(lease.clone(), new);
    }

    /// One heartbeat may merely have been slow, so a verdict changes only with several, unless our own clock agrees.
    fn verdict(&self, server: &Server, over_wall: i64) -> Option<WrongClock> {
        let (lead, is_in_step) = (server.lead, server.lead.abs() <= TOLERANCE);
        let is_alone_in_the_future = lead > TOLERANCE && over_wall > TOLERANCE && over_wall - lead <= TOLERANCE;
        let is_proven = server.steady >= 2 && self.inverted.is_some_and(|turn| self.is_recent(turn, 6));
        match server.correction() {
            Some(_) if is_in_step && server.steady >= 2 => None,
            Some(known) if server.steady >= 3 && (lead - known).abs() > NOISE => {
                Some(WrongClock::AgainstOthers { lead })
            }
            Some(_) => server.wrong,
            None if is_alone_in_the_future => Some(WrongClock::AgainstOthers { lead: lead.min(over_wall) }),
            None if !is_in_step && is_proven => Some(WrongClock::AgainstOthers { lead }),
            None => (server.early >= 3).then_some(WrongClock::AgainstWall { lead: over_wall }),
        }
    }

    /// The lead of the wrong clock that a batch was dated by.
    fn lead_of_batch(&self, lease: Option<&Sym>, newest: Time, wall: Time) -> Option<i64> {
        let sound = self.active().filter(|server| server.correction().is_none());
        let seeming = newest.micros() - sound.map(|server| server.reading(wall)).max()?;
        match lease {
            // A clock that was just set right is not corrected, though its verdict stands for one more heartbeat.
            Some(lease) => self.servers.get(lease)?.correction().filter(|lead| seeming.abs() >= lead.abs() / 2),
            None => self.active().filter_map(Server::correction).find(|lead| (seeming - lead).abs() < lead.abs() / 2),
        }
    }

    fn compare_versions(&mut self, batch: &[Observation]) {
        let writes = audited(batch).filter_map(|observation| Some((version_of(observation)?, observation.time)));
        let Some((version, time)) = writes.max() else { return };
        match self.latest_write {
            Some((highest, _)) if version <= highest => return,
            Some((_, earlier)) if earlier.micros() - time.micros() > TOLERANCE => self.inverted = Some(self.turn),
            _ => {}
        }
        self.latest_write = Some((version, time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Actor, Body, Change, Detail, Meta, Origin};

    /// An API server's lead and its sender's delay, in seconds.
    type Timing = (i64, i64);

    fn at(second: i64) -> Time {
        Time::from_micros((1_800_000_000 + second) * SECOND)
    }

    /// Has each server send one write a second. Gives the worst error in a write's time over the last half.
    fn play(clocks: &mut ServerClocks, servers: &[Timing], seconds: std::ops::Range<i64>) -> i64 {
        let mut worst = 0;
        for second in seconds.clone() {
            for (index, (lead, delay)) in (0..).zip(servers) {
                let (written, origin) =
                    (second - delay, Origin::Audit { id: None, actor: Actor::default(), kueue: None });
                let meta = Meta { version: Some((10_000 + written * 10 + index) as u64), ..Meta::default() };
                let body = Some(Body { meta: Some(meta), detail: Detail::Unchanged });
                let write = What::Change(Box::new(Change { origin, body, ..Change::default() }));
                let beat = (second % 10 == index).then(|| What::Heartbeat { lease: index.to_string().into() });
                let dated = |what| Observation::new(at(written + lead), what);
                let mut batch: Vec<_> = [write].into_iter().chain(beat).map(dated).collect();
                clocks.correct(&mut batch, at(second));
                if second >= seconds.start.midpoint(seconds.end) {
                    worst = worst.max((batch[0].time.micros() - at(written).micros()).abs() / SECOND);
                }
            }
        }
        worst
    }

    fn wrong(clocks: &ServerClocks) -> Vec<(&str, WrongClock)> {
        clocks.verdicts().filter_map(|(lease, wrong)| Some((lease.as_str(), wrong?))).collect()
    }

    #[test]
    fn a_clock_that_is_off_is_named_and_corrected_until_it_is_set_right() {
        for lead in [300, -300, 90, 7200] {
            for right in [1, 2] {
                let (mut clocks, mut servers) = (ServerClocks::default(), vec![(0, 0); right + 1]);
                servers[0].0 = lead;
                assert_eq!(play(&mut clocks, &servers, 0..100), 0, "{lead} against {right}");
                assert_eq!(wrong(&clocks), [("0", WrongClock::AgainstOthers { lead: lead * SECOND })]);
                servers[0].0 = 0;
                assert_eq!(play(&mut clocks, &servers, 100..101), 0);
                assert_eq!((play(&mut clocks, &servers, 101..140), wrong(&clocks)), (0, vec![]));
            }
        }
    }

    #[test]
    fn a_sender_that_lags_has_no_wrong_clock() {
        for servers in [[(0, 300), (0, 0), (0, 0)], [(0, 0), (0, 300), (0, 300)], [(0, 300); 3]] {
            let mut clocks = ServerClocks::default();
            assert_eq!((play(&mut clocks, &servers, 0..600), wrong(&clocks)), (0, vec![]), "{servers:?}");
        }
    }

    #[test]
    fn the_only_clock_is_named_if_it_is_ahead_of_ours_and_is_left_alone() {
        let mut clocks = ServerClocks::default();
        assert_eq!(play(&mut clocks, &[(300, 0)], 0..60), 300);
        assert_eq!(wrong(&clocks), [("0", WrongClock::AgainstWall { lead: 300 * SECOND })]);
    }
}
