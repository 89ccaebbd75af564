//! Judges each API server's clock against the others and the wall, and corrects the times of one that is wrong.
//!
//! Only a heartbeat says which server wrote it. But the records of a live batch were written within seconds of each
//! other, so their times show which clock each was dated by. This runs before a batch is logged, so that a replay gives
//! the same times.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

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
/// A batch with more groups of times than this is a sparse backlog.
const MOST_CLOCKS: usize = 3;
/// A server that is behind for this many heartbeats in a row has not merely been slow for a moment.
const LASTING: u32 = 6;

/// How an API server's clock is wrong, in microseconds. A lead is negative for a clock that is behind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WrongClock {
    /// It differs from the other servers' clocks, and its records' times are corrected.
    AgainstOthers { lead: i64 },
    /// No server disagrees with it, but it is ahead of our own clock. Either may be the wrong one.
    AgainstWall { lead: i64 },
    /// It is behind the others, or its records take that long to come. Only a log with bodies can tell which.
    BehindOrLate { lead: i64 },
}

choice!(WrongClock as WrongClockForm {
    "againstOthers" AgainstOthers { "lead" lead: i64 },
    "againstWall" AgainstWall { "lead" lead: i64 },
    "behindOrLate" BehindOrLate { "lead" lead: i64 },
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
            WrongClock::AgainstWall { .. } | WrongClock::BehindOrLate { .. } => None,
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

/// A batch's audit records, grouped by the clock that dated them, the latest first. There are none if a group spans
/// more than a minute: that is a backlog, in which the clocks cannot be told apart.
fn by_clock(batch: &mut [Observation]) -> Vec<Vec<&mut Observation>> {
    let mut audited: Vec<_> = batch.iter_mut().filter(|observation| observation.what.is_audited()).collect();
    audited.sort_by_key(|observation| Reverse(observation.time));
    let mut groups: Vec<Vec<&mut Observation>> = vec![];
    for observation in audited {
        let is_near = |later: &Observation| later.time.micros() - observation.time.micros() <= TOLERANCE;
        match groups.last_mut().filter(|group| is_near(group[group.len() - 1])) {
            Some(group) if is_near(group[0]) => group.push(observation),
            Some(_) => return vec![],
            None => groups.push(vec![observation]),
        }
    }
    if groups.len() > MOST_CLOCKS { vec![] } else { groups }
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

    /// Learns from a batch that came when our own clock showed `wall`, and corrects the times that a wrong clock gave.
    pub fn correct(&mut self, batch: &mut [Observation], wall: Time) {
        let groups = by_clock(batch);
        // The clocks that are nearest to ours are heard first, so that the others have something to differ from.
        let mut heartbeats: Vec<_> = groups
            .iter()
            .flat_map(|group| group.iter().filter_map(|observation| Some((lease_of(observation)?, group[0].time))))
            .collect();
        heartbeats.sort_by_key(|(_, sent)| sent.micros().abs_diff(wall.micros()));
        heartbeats.into_iter().for_each(|(lease, sent)| self.hear(lease, sent, wall));
        for mut group in groups {
            let lease = group.iter().find_map(|observation| lease_of(observation));
            let lead = self.lead_of_group(lease, group[0].time, wall).unwrap_or(0);
            group.iter_mut().for_each(|seen| seen.time = Time::from_micros(seen.time.micros() - lead));
            self.compare_versions(&group);
        }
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
            // The batch was sent again, or has several of this server's heartbeats.
            Some(old) if old.sent == sent || old.arrived == wall => return,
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
            None if lead < -TOLERANCE && server.steady >= LASTING && self.latest_write.is_none() => {
                Some(WrongClock::BehindOrLate { lead })
            }
            None => (server.early >= 3).then_some(WrongClock::AgainstWall { lead: over_wall }),
        }
    }

    /// The lead of the wrong clock that a group of records was dated by.
    fn lead_of_group(&self, lease: Option<&Sym>, newest: Time, wall: Time) -> Option<i64> {
        let sound = self.active().filter(|server| server.correction().is_none());
        let present = sound.map(|server| server.reading(wall)).max()?;
        let seeming = newest.micros() - present;
        if let Some(lease) = lease {
            // A clock that was just set right is not corrected, though its verdict stands for one more heartbeat.
            return self.servers.get(lease)?.correction().filter(|lead| seeming.abs() >= lead.abs() / 2);
        }
        let known = self.active().filter_map(Server::correction).find(|lead| (seeming - lead).abs() < lead.abs() / 2);
        // A clock has leapt ahead since its last heartbeat. No record can come from the future of all clocks.
        let over_wall = newest.micros() - wall.micros();
        let has_leapt = seeming > TOLERANCE && over_wall > TOLERANCE && (present - wall.micros()).abs() <= TOLERANCE;
        known.or(has_leapt.then(|| seeming.min(over_wall)))
    }

    fn compare_versions(&mut self, group: &[&mut Observation]) {
        let writes = group.iter().filter_map(|observation| Some((version_of(observation)?, observation.time)));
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

    fn play(clocks: &mut ServerClocks, servers: &[Timing], seconds: std::ops::Range<i64>) -> i64 {
        play_in_batches(clocks, servers, seconds, 1)
    }

    /// Has each server make one write a second, and a shipper mix those of `mixed` servers into one batch. Gives the
    /// worst error in a write's time over the last half.
    fn play_in_batches(
        clocks: &mut ServerClocks,
        servers: &[Timing],
        seconds: std::ops::Range<i64>,
        mixed: usize,
    ) -> i64 {
        let mut worst = 0;
        for second in seconds.clone() {
            let records = (0..).zip(servers).map(|(index, (lead, delay))| {
                let (written, origin) =
                    (second - delay, Origin::Audit { id: None, actor: Actor::default(), kueue: None });
                let meta = Meta { version: Some((10_000 + written * 10 + index) as u64), ..Meta::default() };
                let body = Some(Body { meta: Some(meta), detail: Detail::Unchanged });
                let write = What::Change(Box::new(Change { origin, body, ..Change::default() }));
                let beat = (second % 10 == index).then(|| What::Heartbeat { lease: index.to_string().into() });
                let dated = |what| (written, Observation::new(at(written + lead), what));
                [write].into_iter().chain(beat).map(dated).collect::<Vec<_>>()
            });
            for batch in records.collect::<Vec<_>>().chunks(mixed) {
                let (written, mut batch): (Vec<_>, Vec<_>) = batch.concat().into_iter().unzip();
                clocks.correct(&mut batch, at(second));
                let errors =
                    written.iter().zip(&batch).map(|(true_time, seen)| seen.time.micros() - at(*true_time).micros());
                if second >= seconds.start.midpoint(seconds.end) {
                    worst = errors.fold(worst, |worst, error| worst.max(error.abs() / SECOND));
                }
            }
        }
        worst
    }

    #[test]
    fn a_wrong_clock_is_named_and_corrected_in_batches_that_mix_the_servers() {
        for lead in [300, -300] {
            let mut clocks = ServerClocks::default();
            assert_eq!(play_in_batches(&mut clocks, &[(0, 0), (0, 0), (lead, 0)], 0..100, 3), 0);
            assert_eq!(wrong(&clocks), [("2", WrongClock::AgainstOthers { lead: lead * SECOND })]);
        }
    }

    #[test]
    fn a_clock_that_leaps_ahead_is_corrected_before_its_next_heartbeat() {
        let mut clocks = ServerClocks::default();
        play(&mut clocks, &[(0, 0); 3], 0..43);
        for second in 43..60 {
            assert_eq!(play(&mut clocks, &[(0, 0), (0, 0), (300, 0)], second..second + 1), 0);
        }
    }

    #[test]
    fn without_bodies_a_server_that_stays_behind_is_named_and_left_alone() {
        let mut clocks = ServerClocks::default();
        for second in (0..100).step_by(10) {
            for (lease, lead) in [("0", 0), ("1", 0), ("2", -300)] {
                let mut batch = [Observation::new(at(second + lead), What::Heartbeat { lease: lease.into() })];
                clocks.correct(&mut batch, at(second));
                assert_eq!(batch[0].time, at(second + lead));
            }
        }
        assert_eq!(wrong(&clocks), [("2", WrongClock::BehindOrLate { lead: -300 * SECOND })]);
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
