//! `serve` under the dense log: its highest rate, and its delays at fixed rates.

use std::{
    path::Path,
    sync::Mutex,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};

use crate::{
    amplify::{self, DENSE},
    analyze::{analyze_anew, count_findings},
    daemon::{BATCH, Daemon, event_list},
    jobs::{Job, Log, rfc3339},
    measure::{Verdicts, percentile, show},
    receiver::Receiver,
};

const CONNECTIONS: usize = 4;

/// Records a second: the most that one API server sends.
pub const CEILING: usize = 4000;

/// How many recreations are planted in a paced run.
const PROBES: usize = 100;

pub fn run(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let analysis = analyze_anew(folder, DENSE)?;
    let mut records = vec![];
    amplify::generate(DENSE, |line| {
        records.push(line.to_vec());
        Ok(())
    })?;

    let daemon = Daemon::start(folder, &[])?;
    let batches: Vec<Bytes> = records.chunks(BATCH).map(|batch| event_list(batch).into()).collect();
    let last =
        records.last().and_then(|last| Some(&last[amplify::value_of(last, "stageTimestamp")?])).context("no time")?;
    let start = Instant::now();
    post_all(&daemon, batches, |_| Instant::now())?;
    daemon.connect()?.settle(str::from_utf8(last)?.parse()?)?;
    let seconds = start.elapsed().as_secs_f64();
    let (rate, share) = (records.len() as f64 / seconds, analysis.seconds / seconds);
    show("serve's highest rate", format_args!("{rate:.0} records/s, {share:.2} x analyze's"));
    show("  its cost", format_args!("{:.2} s of CPU, {:.0} MiB", daemon.cpu_seconds()?, daemon.memory("VmHWM")?));
    // The report is published a moment after the clock.
    sleep(Duration::from_secs(1));
    let (found, expected) =
        (count_findings(&daemon.connect()?.get("/api/v1/findings")?)?, count_findings(&analysis.output)?);
    ensure!(found == expected, "serve's findings are {found:?}, not {expected:?}");
    drop(daemon);

    paced(folder, &records[..10 * CEILING], CEILING, verdicts)?;
    paced(folder, &records, 10 * CEILING, verdicts)
}

/// Posts each batch when it is due, and gives the times from then to the acknowledgements.
pub fn post_all(daemon: &Daemon, batches: Vec<Bytes>, due: impl Fn(usize) -> Instant + Sync) -> Result<Vec<Duration>> {
    let queue = Mutex::new(batches.iter().enumerate());
    let send = || -> Result<Vec<Duration>> {
        let connection = daemon.connect()?;
        let post = |(n, batch): (usize, &Bytes)| {
            let due = due(n);
            sleep(due.saturating_duration_since(Instant::now()));
            connection.post(batch.clone()).map(|()| due.elapsed())
        };
        std::iter::from_fn(|| queue.lock().ok()?.next()).map(post).collect()
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(send)).collect();
        let times: Result<Vec<_>> =
            senders.into_iter().map(|sender| sender.join().expect("a sender panicked")).collect();
        Ok(times?.concat())
    })
}

/// Sends the records at a fixed rate, stamped with the present time, and with recreations planted among them.
fn paced(folder: &Path, records: &[Vec<u8>], rate: usize, verdicts: &mut Verdicts) -> Result<()> {
    let receiver = Receiver::start()?;
    let daemon = Daemon::start(folder, &["--alert-webhook", &receiver.url])?;
    let interval = Duration::from_secs_f64(BATCH as f64 / rate as f64);
    // The batches are built ahead, for a start that leaves time for that.
    let lead = Duration::from_secs(2) + Duration::from_micros(10) * records.len() as u32;
    let (start, first_stamp) = (Instant::now() + lead, Utc::now() + lead);
    let due = |n: usize| start + interval * (n as u32 + 1);

    let (count, mut log) = (records.len().div_ceil(BATCH), Log::new(first_stamp, TimeDelta::zero()));
    let (mut probes, mut batches) = (vec![], vec![]);
    for (n, batch) in records.chunks(BATCH).enumerate() {
        let mut batch = batch.to_vec();
        if n % (count / PROBES) == 0 {
            let job = Job { number: n as u64, team: n as u64, pods: 1 };
            log.start(job);
            log.recreate(job);
            batch.append(&mut log.records);
            probes.push((format!("team-{n}"), due(n)));
        }
        stamp(&mut batch, first_stamp + interval * n as u32, interval)?;
        batches.push(event_list(&batch).into());
    }
    ensure!(Instant::now() < start, "the machine is too busy to build the batches in time");

    let mut acknowledgements = post_all(&daemon, batches, due)?;
    let mut delays = receiver.delays(&probes)?;
    for (name, times) in [("acknowledgement", &mut acknowledgements), ("detection delay", &mut delays)] {
        let (p50, p99) = (percentile(times, 50), percentile(times, 99));
        show(&format!("at {rate} records/s: {name}"), format_args!("p50 {p50:.1} ms, p99 {p99:.1} ms"));
    }
    verdicts.at_most("  furthest behind the schedule", percentile(&mut acknowledgements, 100), 1000.0, "ms");
    Ok(())
}

/// Spreads the records' times over an interval.
fn stamp(records: &mut [Vec<u8>], from: DateTime<Utc>, interval: Duration) -> Result<()> {
    let step = interval / records.len() as u32;
    for (n, record) in records.iter_mut().enumerate() {
        let place = amplify::value_of(record, "stageTimestamp").context("a record without a time")?;
        record.splice(place, rfc3339(from + step * n as u32).bytes());
    }
    Ok(())
}
