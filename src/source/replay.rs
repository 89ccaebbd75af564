//! Plays a log at a chosen speed.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    str::FromStr,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use super::files;
use crate::{
    decode::{Decoded, Decoder, Group},
    model::{Detail, Observation, Time, What},
};

/// What is due within this time is sent together.
const SLICE: Duration = Duration::from_millis(100);

/// A longer step between two records is a hole in the log or a wrong time, and takes no time to play.
const LONGEST_STEP: Duration = Duration::from_secs(600);

/// How many times faster than it happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed(f64);

impl Speed {
    pub fn is_max(self) -> bool {
        self.0.is_infinite()
    }
}

impl FromStr for Speed {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let factor = if text == "max" { Some(f64::INFINITY) } else { text.trim_end_matches('x').parse().ok() };
        factor.filter(|factor| *factor >= 0.001).map(Self).ok_or("expected a factor such as 1 or 60, or `max`")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Playback {
    pub speed: Speed,
    /// Moves all times so that the log ends when its replay does.
    pub shift: bool,
}

/// Gives the log's batches to `each` as they fall due. Blocks until the end, a break or `stop`.
pub fn play(
    paths: &[PathBuf],
    decoder: &Decoder,
    pace: Playback,
    stop: &CancellationToken,
    mut each: impl FnMut(Decoded) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let mut offset = if pace.shift { offset_of_end(paths, decoder, pace.speed, stop)? } else { Some(0) };
    let (start, mut playhead) = (Instant::now(), Playhead::new(pace.speed));
    files::stream(paths, decoder, |mut batch| {
        for mut group in std::mem::take(&mut batch.groups) {
            for mut observation in std::mem::take(&mut group.observations) {
                let due = playhead.advance(observation.time);
                if due > start.elapsed() + SLICE {
                    let rest = Group { cluster: group.cluster.clone(), ..Group::default() };
                    batch.groups.push(std::mem::replace(&mut group, rest));
                    each(std::mem::take(&mut batch))?;
                    while start.elapsed() < due && !stop.is_cancelled() {
                        std::thread::sleep(due.saturating_sub(start.elapsed()).min(SLICE));
                    }
                }
                if stop.is_cancelled() {
                    return ControlFlow::Break(());
                }
                let micros = *offset.get_or_insert_with(|| whole_seconds(observation.time, Time::wall()));
                shift(&mut observation, micros);
                group.observations.push(observation);
            }
            batch.groups.push(group);
        }
        each(batch)
    })
}

/// Turns a log's times into times since the start of its replay.
struct Playhead {
    speed: Speed,
    latest: Option<Time>,
    played: Duration,
}

impl Playhead {
    fn new(speed: Speed) -> Self {
        Self { speed, latest: None, played: Duration::ZERO }
    }

    fn advance(&mut self, time: Time) -> Duration {
        let near = |latest: &Time| time.since(*latest).max(latest.since(time)) <= LONGEST_STEP;
        let latest = self.latest.filter(near).unwrap_or(time);
        self.played += time.since(latest);
        self.latest = Some(latest.max(time));
        self.due()
    }

    fn due(&self) -> Duration {
        self.played.div_f64(self.speed.0)
    }
}

/// The shift with which no record is played before its time. `None` for a pipe, which can be read only once.
fn offset_of_end(
    paths: &[PathBuf],
    decoder: &Decoder,
    speed: Speed,
    stop: &CancellationToken,
) -> anyhow::Result<Option<i64>> {
    if paths.iter().any(|path| path == Path::new("-") || !(path.is_file() || path.is_dir())) {
        return Ok(None);
    }
    let mut playhead = Playhead::new(speed);
    files::stream(paths, decoder, |batch| {
        for observation in batch.groups.iter().flat_map(|group| &group.observations) {
            playhead.advance(observation.time);
        }
        if stop.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(playhead.latest.map(|end| whole_seconds(end, Time::wall() + playhead.due())))
}

/// In microseconds. Objects' own times are in whole seconds, and must keep their place among the records' times.
fn whole_seconds(from: Time, to: Time) -> i64 {
    (to.micros() - from.micros()).div_euclid(1_000_000) * 1_000_000
}

fn shift(observation: &mut Observation, micros: i64) {
    let shift = |time: &mut Time| *time = Time::from_micros(time.micros() + micros);
    shift(&mut observation.time);
    match &mut observation.what {
        What::Event(event) => event.first.iter_mut().for_each(shift),
        What::Change(change) => {
            let Some(body) = &mut change.body else { return };
            if let Some(meta) = &mut body.meta {
                [&mut meta.created, &mut meta.deletion, &mut meta.last_named].into_iter().flatten().for_each(shift);
            }
            if let Detail::Workload(workload) = &mut body.detail {
                [&mut workload.quota_reserved, &mut workload.admitted, &mut workload.evicted, &mut workload.finished]
                    .into_iter()
                    .filter_map(|condition| condition.as_mut()?.since.as_mut())
                    .for_each(shift);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_records_holes_and_wrong_times_take_no_time() {
        let mut playhead = Playhead::new(Speed(2.0));
        let due = [1000, 1010, 1004, 1020, 9_999_999, 1022, 1030]
            .map(|second| playhead.advance(Time::from_micros(second * 1_000_000)).as_secs());
        assert_eq!(due, [0, 5, 5, 10, 10, 10, 14]);
    }
}
