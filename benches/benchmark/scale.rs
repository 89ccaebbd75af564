//! `serve` with many live objects, and over a long time.

use std::{
    collections::BTreeMap,
    mem,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};

use crate::{
    analyze::count_findings,
    daemon::{BATCH, Connection, Daemon, event_list},
    jobs::{Job, Log},
    measure::{Verdicts, percentile, show},
    tenants::{LEAKS, Tenants},
};

/// How many records the cost of one is taken over.
const UPDATES: u64 = 300_000;

/// How many Workloads a large cluster has.
const LARGE: u64 = 150_000;

/// The most memory for 150,000 Workloads, in MiB.
const MEMORY_TARGET: f64 = 320.0;

/// A cost within this factor of another counts as the same: more objects miss the CPU's caches more often.
const SAME_COST: f64 = 1.5;

/// Memory within this factor counts as flat.
const FLAT: f64 = 1.2;

/// Posts a log as it grows.
struct Feed {
    log: Log,
    connection: Connection,
    acknowledgements: Vec<Duration>,
}

impl Feed {
    fn new(daemon: &Daemon, ago: TimeDelta, step: TimeDelta) -> Result<Self> {
        Ok(Self { log: Log::new(Utc::now() - ago, step), connection: daemon.connect()?, acknowledgements: vec![] })
    }

    fn write(&mut self, write: impl FnOnce(&mut Log)) -> Result<()> {
        write(&mut self.log);
        if self.log.records.len() >= BATCH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        for batch in mem::take(&mut self.log.records).chunks(BATCH + BATCH / 10).map(event_list) {
            let start = Instant::now();
            self.connection.post(batch)?;
            self.acknowledgements.push(start.elapsed());
        }
        Ok(())
    }

    /// Gives the number of objects. The Jobs are healthy, so a finding means that something else was measured.
    fn settle(&mut self) -> Result<u64> {
        self.flush()?;
        let objects = self.connection.settle(self.log.now)?;
        let findings = count_findings(&self.connection.get("/api/v1/findings")?)?;
        ensure!(findings.is_empty(), "healthy Jobs gave findings: {findings:?}");
        Ok(objects)
    }
}

struct Cost {
    microseconds: f64,
    peak_mib: f64,
    slowest_ms: f64,
}

pub fn live_objects(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let small = cost(folder, "15,000 Workloads in 100 queues", 15_000, 100, 1)?;
    let large = cost(folder, "150,000 Workloads in 100 queues", 150_000, 100, 1)?;
    let shared = cost(folder, "150,000 Workloads in one queue", 150_000, 1, 1)?;
    let wide = cost(folder, "3 owners with 5,000 pods each", 3, 1, 5000)?;
    verdicts.at_most("peak memory with 150,000 running", large.peak_mib.max(shared.peak_mib), MEMORY_TARGET, "MiB");
    verdicts.at_most("peak memory with 150,000, most of them waiting", backlog_memory(folder)?, MEMORY_TARGET, "MiB");
    for (name, cost) in [("150,000", &large), ("150,000 in one queue", &shared), ("5,000 pods an owner", &wide)] {
        let ratio = cost.microseconds / small.microseconds;
        verdicts.at_most(&format!("cost of a record, {name} / 15,000"), ratio, SAME_COST, "x");
    }
    verdicts.at_most("slowest acknowledgement with 150,000", large.slowest_ms.max(shared.slowest_ms), 250.0, "ms");
    Ok(())
}

/// Starts the Jobs, then updates their pods and Workloads at random while the metrics are scraped.
fn cost(folder: &Path, name: &str, jobs: u64, teams: u64, pods: u64) -> Result<Cost> {
    let daemon = Daemon::start(folder, &[])?;
    let mut feed = Feed::new(&daemon, TimeDelta::hours(1), TimeDelta::milliseconds(2))?;
    let job = |number| Job { number, team: number % teams, pods };
    (0..jobs).try_for_each(|number| feed.write(|log| log.start(job(number))))?;
    let objects = feed.settle()?;
    ensure!(objects >= jobs * (2 + pods), "serve tracks only {objects} objects");
    let loaded_mib = daemon.memory("VmHWM")?;

    let (before, done, scraper) = (daemon.cpu_seconds()?, AtomicBool::new(false), daemon.connect()?);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut update = |n: u64| {
        let job = job(rng.u64(..jobs));
        // So many writes to so few Workloads would be a storm.
        feed.write(|log| {
            if n.is_multiple_of(2) && pods == 1 { log.touch_workload(job) } else { log.touch_pod(job, rng.u64(..pods)) }
        })
    };
    thread::scope(|scope| {
        let scraping = scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                scraper.get("/metrics")?;
                thread::sleep(Duration::from_millis(500));
            }
            anyhow::Ok(())
        });
        let updated = (0..UPDATES).try_for_each(&mut update);
        done.store(true, Ordering::Relaxed);
        updated.and(scraping.join().expect("the scraper panicked"))
    })?;
    feed.settle()?;
    let microseconds = (daemon.cpu_seconds()? - before) * 1e6 / UPDATES as f64;
    let (peak_mib, slowest_ms) = (daemon.memory("VmHWM")?, percentile(&mut feed.acknowledgements, 100));
    show(name, format_args!("{microseconds:.1} µs of CPU a record, slowest acknowledgement {slowest_ms:.0} ms"));
    show("  peak memory", format_args!("{loaded_mib:.0} MiB once started, {peak_mib:.0} MiB with the updates"));
    Ok(Cost { microseconds, peak_mib, slowest_ms })
}

/// The peak memory, in MiB, for the shared cluster with a backlog that makes it large.
fn backlog_memory(folder: &Path) -> Result<f64> {
    let daemon = Daemon::start(folder, &[])?;
    let (mut feed, mut tenants) = long_backlog(&daemon, 1000)?;
    for _ in 0..UPDATES {
        tenants.update();
        feed.write(|log| pass_on(&mut tenants, log))?;
    }
    feed.flush()?;
    feed.connection.settle(feed.log.now)?;
    let found = count_findings(&feed.connection.get("/api/v1/findings")?)?;
    let expected = BTreeMap::from([(r#""owner-finished" "firing""#.to_owned(), LEAKS as usize)]);
    ensure!(found == expected, "the findings are {found:?}, not {expected:?}");
    daemon.memory("VmHWM")
}

/// Posts the shared cluster, with so many Jobs waiting that it is large.
fn long_backlog(daemon: &Daemon, queues: u64) -> Result<(Feed, Tenants)> {
    let mut feed = Feed::new(daemon, TimeDelta::hours(1), TimeDelta::milliseconds(2))?;
    let mut tenants = Tenants::new(Log::new(feed.log.now, feed.log.step), queues);
    while tenants.count() < LARGE {
        tenants.lengthen_backlog();
        feed.write(|log| pass_on(&mut tenants, log))?;
    }
    Ok((feed, tenants))
}

fn pass_on(tenants: &mut Tenants, log: &mut Log) {
    log.records.append(&mut tenants.log.records);
    log.now = tenants.log.now;
}

/// Times the routes at 150,000 Workloads: first with all of them running, then with most waiting in a tree of cohorts.
pub fn questions(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    {
        let daemon = Daemon::start(folder, &[])?;
        let mut feed = Feed::new(&daemon, TimeDelta::hours(1), TimeDelta::milliseconds(2))?;
        let job = |number| Job { number, team: number % 100, pods: 1 };
        (0..LARGE).try_for_each(|number| feed.write(|log| log.start(job(number))))?;
        ask_during_intake("running", &daemon, feed, verdicts, |log, n| log.touch_pod(job(n % LARGE), 0))?;
    }
    let daemon = Daemon::start(folder, &[])?;
    let (feed, mut tenants) = long_backlog(&daemon, 100)?;
    ask_during_intake("waiting", &daemon, feed, verdicts, |log, _| {
        tenants.update();
        pass_on(&mut tenants, log);
    })
}

/// Asks each question a few times, while `update` writes 5,000 records a second.
fn ask_during_intake(
    case: &str,
    daemon: &Daemon,
    mut feed: Feed,
    verdicts: &mut Verdicts,
    mut update: impl FnMut(&mut Log, u64),
) -> Result<()> {
    const ROUNDS: usize = 3;
    // Without a pause, a question would be timed together with the rest that the daemon takes after the one before.
    const PAUSE: Duration = Duration::from_secs(1);
    let routes = [
        "workloads",
        "workloads?sort=gpus",
        "workloads?sort=position&state=waiting&reason=quota",
        "why?name=NAME",
        "why?name=no-such-job",
        "search?q=1234",
        "top",
        "usage?by=day,namespace",
        "usage?by=owner",
    ];
    feed.flush()?;
    feed.connection.settle(feed.log.now)?;
    feed.acknowledgements.clear();
    let (reader, name) = (daemon.connect()?, format!("train-{}", LARGE - 1));
    let read = |route: &str| {
        anyhow::Ok(serde_json::from_slice::<serde_json::Value>(&reader.get(&format!("/api/v1/{route}"))?)?)
    };
    let total = read("workloads?limit=1")?["total"].take();
    ensure!(total == LARGE, "serve lists {total} Workloads");
    let state = read(&format!("why?name={name}"))?["answers"][0]["workload"]["state"].take();
    ensure!(state == case, "the state of {name} is {state}");

    let ask = |route: &str| {
        thread::sleep(PAUSE);
        let start = Instant::now();
        reader.get(&format!("/api/v1/{}", route.replace("NAME", &name))).map(|_| start.elapsed())
    };
    let (start, mut updates) = (Instant::now(), 0);
    let times = thread::scope(|scope| {
        let asking = scope.spawn(|| routes.map(|route| (0..ROUNDS).map(|_| ask(route)).collect::<Result<Vec<_>>>()));
        while !asking.is_finished() {
            feed.write(|log| update(log, updates))?;
            updates += 1;
            thread::sleep(Duration::from_micros(updates * 200).saturating_sub(start.elapsed()));
        }
        anyhow::Ok(asking.join().expect("the reader panicked"))
    })?;
    let (rate, end) = (updates as f64 / start.elapsed().as_secs_f64(), Instant::now());
    feed.flush()?;
    feed.connection.settle(feed.log.now)?;
    let backlog_ms = end.elapsed().as_secs_f64() * 1e3;

    show(&format!("150,000 Workloads, {case}"), format_args!("{rate:.0} records a second taken meanwhile"));
    for (route, times) in routes.into_iter().zip(times) {
        verdicts.at_most(&format!("slowest {route}"), percentile(&mut times?, 100), 1000.0, "ms");
    }
    verdicts.at_most("slowest acknowledgement meanwhile", percentile(&mut feed.acknowledgements, 100), 250.0, "ms");
    verdicts.at_most("time to apply what was left", backlog_ms, 1000.0, "ms");
    Ok(())
}

/// A Job starts every ten seconds and is deleted an hour later.
pub fn week(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    const EACH_DAY: u64 = 8640;
    const LIVE: u64 = 360;
    let daemon = Daemon::start(folder, &[])?;
    let mut feed = Feed::new(&daemon, TimeDelta::days(8), TimeDelta::milliseconds(100))?;
    let (start, job) = (feed.log.now, |number| Job { number, team: number % 20, pods: 1 });
    let mut memory = vec![];
    for day in 0..7 {
        for number in day * EACH_DAY..(day + 1) * EACH_DAY {
            feed.write(|log| {
                log.now = start + TimeDelta::seconds(10 * number as i64);
                log.start(job(number));
                number.checked_sub(LIVE).into_iter().for_each(|old| log.end(job(old)));
            })?;
        }
        let (objects, mib) = (feed.settle()?, daemon.memory("VmRSS")?);
        show(&format!("after day {}", day + 1), format_args!("{mib:.0} MiB, {objects} objects"));
        memory.push(mib);
    }
    let highest = |days: &[f64]| days.iter().copied().fold(0.0, f64::max);
    verdicts.at_most(
        "memory on days 6 and 7 / on days 2 and 3",
        highest(&memory[5..]) / highest(&memory[1..3]),
        FLAT,
        "x",
    );
    Ok(())
}
