//! Time that no source covered: a pause, downtime or a lapsed watch. It neither confirms a finding nor counts as waste.

use std::{collections::VecDeque, time::Duration};

use super::{Coverage, Feed, KindCoverage, SILENCE};
use crate::{
    model::{Kind, Time},
    stored::record,
};

/// A watch gives a sign of life every second, so one that is silent for longer than this has paused.
const WATCH_PAUSE: Duration = Duration::from_secs(15);
/// A source that is back needs this long to deliver what happened in the meantime.
const CATCH_UP: Duration = Duration::from_secs(15);
const KEPT_STRETCHES: usize = 256;

#[derive(Clone, Default)]
pub struct UnseenTime {
    /// The stretches that have ended, oldest first.
    ended: VecDeque<(Time, Time)>,
    /// The start of the stretch that goes on.
    since: Option<Time>,
    /// When something was last heard after a silence of all sources.
    silence_ended: Time,
}

record!(UnseenTime as UnseenTimeForm {
    "ended" ended: VecDeque<(Time, Time)>, "since" since: Option<Time>, "silenceEnded" silence_ended: Time,
});

impl Coverage {
    /// The parts of a stretch of time in which some source showed the Workloads and the pods.
    pub fn seen_parts(&self, from: Time, to: Time) -> impl Iterator<Item = (Time, Time)> {
        let ended = &self.unseen.ended;
        let overlapping = ended.range(ended.partition_point(|(_, end)| *end <= from)..).copied();
        let last = (self.unseen.since.unwrap_or(Time::MAX), Time::MAX);
        let parts = overlapping.chain([last]).scan(from, move |start, (unseen_from, unseen_to)| {
            Some((std::mem::replace(start, unseen_to.max(*start)), unseen_from.min(to)))
        });
        parts.filter(|(start, end)| start < end)
    }

    /// Whether the clock is passing through a silence that is known to have ended. What falls due in it can wait for
    /// what the sources have to say.
    pub fn is_in_past_silence(&self) -> bool {
        self.now < self.unseen.silence_ended
    }

    /// Whether no source shows the Workloads, or none shows the pods, at the present time.
    pub fn is_unseen(&self) -> bool {
        self.seen_parts(self.now, self.now + Duration::from_micros(1)).next().is_none()
    }

    /// When the sources that were away will have caught up, if that is still to come.
    pub fn caught_up_at(&self) -> Option<Time> {
        let back = self.unseen.ended.back().map_or(Time::MIN, |(_, end)| *end).max(self.unseen.silence_ended);
        Some(back + CATCH_UP).filter(|caught_up| back > Time::MIN && *caught_up > self.now)
    }

    /// Whether what is known of a kind may be out of date, because its sources are away or have only just come back.
    pub(super) fn may_be_outdated(&self, kind: Option<&KindCoverage>) -> bool {
        let away_since = self.unseen.ended.back().map(|(start, _)| *start);
        let is_listed_since = kind.is_some_and(|kind| kind.listed > away_since);
        let is_catching_up = kind.is_some_and(|kind| kind.feed.follows_list() || kind.log.has_bodies());
        self.unseen.since.is_some() || self.caught_up_at().is_some() && is_catching_up && !is_listed_since
    }

    /// The last sign of life from the sources that show a kind, if none of them still does at `time`.
    fn lost_sight_at(&self, kind: &KindCoverage, time: Time, log_has_gap: bool) -> Option<Time> {
        let sources = &self.sources;
        let watch = sources.watch_last.filter(|_| kind.feed.follows_list());
        let log = kind.log.has_bodies().then_some(sources.audit_last);
        let is_within = |last: Option<Time>, limit: Duration| last.is_some_and(|last| time.since(last) <= limit);
        // Without heartbeats, a silent log looks the same as a quiet cluster.
        let may_be_quiet =
            watch.is_none() && (sources.heartbeat_last.is_none() || sources.heartbeat_interval.is_none());
        let log_shows = !log_has_gap && (may_be_quiet || is_within(log, SILENCE));
        let watch_shows = kind.feed == Feed::Watch && kind.listing.is_none() && is_within(watch, WATCH_PAUSE);
        let snapshot_shows = kind.feed == Feed::None && is_within(kind.listed, SILENCE);
        watch.max(log).filter(|_| !log_shows && !watch_shows && !snapshot_shows)
    }

    /// Begins or ends a stretch, according to what the sources show at `time`.
    pub(in crate::engine::cluster) fn update_unseen(&mut self, time: Time, log_has_gap: bool) {
        let sources = &self.sources;
        let is_plain_log = sources.watch_last.is_none() && time.since(sources.audit_last) <= SILENCE && !log_has_gap;
        if is_plain_log && self.unseen.since.is_none() {
            return;
        }
        let kinds = [Kind::workload(), Kind::pod()];
        let lost = kinds.iter().filter_map(|kind| self.lost_sight_at(self.of_kind(kind)?, time, log_has_gap)).min();
        match (self.unseen.since, lost) {
            (None, Some(since)) => {
                let unseen = self.unseen.get_mut();
                unseen.since = Some(unseen.ended.back().map_or(since, |(_, end)| since.max(*end)));
            }
            (Some(since), None) => {
                let unseen = self.unseen.get_mut();
                unseen.ended.drain(..unseen.ended.len().saturating_sub(KEPT_STRETCHES - 1));
                unseen.ended.push_back((since, time));
                unseen.since = None;
            }
            (None, None) | (Some(_), Some(_)) => {}
        }
    }

    /// Notes that an observation has come at `time`, before its source's sign of life is noted.
    pub(super) fn note_arrival(&mut self, time: Time, is_gap: bool) {
        let previous = self.sources.audit_last.max(self.sources.watch_last.unwrap_or_default());
        self.update_unseen(time, is_gap);
        // Only the first observation after a silence has deadlines before it that are still to run.
        if self.unseen.since.is_some() && time.since(previous) > WATCH_PAUSE {
            self.unseen.get_mut().silence_ended = time;
        }
    }
}
