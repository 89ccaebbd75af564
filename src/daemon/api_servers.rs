//! Tells from their heartbeats when one of a cluster's API servers has fallen silent while the others go on.
//!
//! It goes by when heartbeats arrive and not by their timestamps, so a wrong clock cannot mislead it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::model::Sym;

/// An API server's lease lasts an hour. One that has been silent for longer is taken to have been retired.
const RETIRED_AFTER: Duration = Duration::from_secs(3600);

/// In a rolling replacement, a new API server starts up to this long before the old one stops.
const OVERLAP: Duration = Duration::from_secs(30 * 60);

const MOST_SERVERS: usize = 64;

/// One cluster's API servers.
#[derive(Default)]
pub struct ApiServers {
    /// The time during which heartbeats have been arriving. It nearly stands still while none do, so that a silence of
    /// the whole source is not charged to the server that happens to be heard last after it.
    listened: Duration,
    last_arrival: Option<Instant>,
    /// By the name of the lease.
    servers: BTreeMap<Sym, Heartbeats>,
}

/// Its times are values of `listened`.
struct Heartbeats {
    heard: Duration,
    /// When it appeared, if that was after the start and it has not been counted as another's replacement yet.
    joined: Option<Duration>,
}

impl ApiServers {
    pub fn hear(&mut self, lease: &Sym, now: Instant, silent_after: Duration) {
        let pause = self.last_arrival.replace(now).map_or(Duration::ZERO, |last| now - last);
        self.listened += pause.min(silent_after / 4);
        let heard = self.listened;
        if let Some(server) = self.servers.get_mut(lease) {
            server.heard = heard;
        } else if self.servers.len() < MOST_SERVERS {
            self.servers
                .insert(lease.clone(), Heartbeats { heard, joined: (heard > silent_after / 2).then_some(heard) });
        }
    }

    /// Forgets the silent servers that were replaced or retired, and gives their leases.
    pub fn drop_retired(&mut self, silent_after: Duration) -> Vec<Sym> {
        let silent = self.silences(silent_after).filter(|(_, silent)| *silent);
        let mut retired: Vec<_> = silent.map(|(lease, _)| lease.clone()).collect();
        retired.retain(|lease| {
            let last = self.servers[lease].heard;
            let successor = self
                .servers
                .values_mut()
                .find(|other| other.heard > last && other.joined.is_some_and(|joined| joined + OVERLAP >= last));
            let replaced = successor.map(|successor| successor.joined = None).is_some();
            replaced || self.listened - last >= silent_after + RETIRED_AFTER
        });
        self.servers.retain(|lease, _| !retired.contains(lease));
        retired
    }

    /// Each lease, and whether its server is silent.
    pub fn silences(&self, silent_after: Duration) -> impl Iterator<Item = (&Sym, bool)> {
        self.servers.iter().map(move |(lease, server)| (lease, self.listened - server.heard >= silent_after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SILENT_AFTER: Duration = Duration::from_secs(300);

    /// Plays stretches of so many minutes in which these servers beat. Gives each set of silent servers in turn.
    fn silent_during(stretches: &[(u32, &str)]) -> Vec<String> {
        let (mut servers, mut now, mut seen) = (ApiServers::default(), Instant::now(), vec![]);
        for (minutes, leases) in stretches {
            for _ in 0..minutes * 6 {
                now += Duration::from_secs(10);
                for lease in leases.split_whitespace() {
                    servers.hear(&lease.into(), now, SILENT_AFTER);
                    servers.drop_retired(SILENT_AFTER);
                    let silent = servers.silences(SILENT_AFTER).filter(|(_, silent)| *silent);
                    seen.push(silent.map(|(lease, _)| lease.as_str()).collect());
                }
            }
        }
        seen.dedup();
        seen
    }

    #[test]
    fn a_server_is_silent_until_it_is_heard_again_or_has_been_gone_for_an_hour() {
        assert_eq!(silent_during(&[(10, "a b c"), (4, "a b"), (1, "a b c")]), [""]);
        assert_eq!(silent_during(&[(10, "a b c"), (6, "a b"), (1, "a b c")]), ["", "c", ""]);
        assert_eq!(silent_during(&[(10, "a b c"), (60, "a b")]), ["", "c"]);
        assert_eq!(silent_during(&[(10, "a b c"), (66, "a b")]), ["", "c", ""]);
    }

    #[test]
    fn a_silence_of_all_servers_is_charged_to_none() {
        assert_eq!(silent_during(&[(10, "a b"), (30, ""), (1, "a"), (10, "a b")]), [""]);
    }

    #[test]
    fn each_new_server_excuses_one_that_stops() {
        assert_eq!(silent_during(&[(10, "a b"), (10, "a b c d"), (10, "c d")]), [""]);
        assert_eq!(silent_during(&[(10, "a b"), (2, "a"), (10, "a c")]), [""]);
        assert_eq!(silent_during(&[(10, "a b"), (10, "a b c"), (10, "c")]), ["", "b"]);
    }
}
