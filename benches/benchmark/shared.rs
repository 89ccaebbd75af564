//! `serve` on a large shared cluster, in real time: three API servers post their audit logs beside a watch.

use std::{
    collections::BTreeMap,
    mem,
    path::Path,
    sync::mpsc,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};

use crate::{
    analyze::count_findings,
    api_server::ApiServer,
    daemon::{BATCH, Connection, Daemon, event_list},
    intake::CEILING,
    jobs::Log,
    measure::{Verdicts, percentile, show},
    receiver::Receiver,
    tenants::{LEAKS, RECREATIONS, RESOURCES, Tenants},
};

const SERVERS: usize = 3;

/// The cluster moves on in steps of this length, and the other times are numbers of steps.
const STEP: Duration = Duration::from_millis(10);
const STEPS: usize = 6000;
const BATCH_WAIT: usize = 500;
const LEASE_RENEWAL: usize = 200;
const PREEMPTION: usize = 2;
const SCRAPE: usize = 1500;

const RECORDS_EACH_STEP: usize = CEILING * STEP.as_millis() as usize / 1000;

pub fn run(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let (few, many) = (measure(folder, 100)?, measure(folder, 1000)?);
    verdicts.at_most("share of one core with 1,000 queues", many.share * 100.0, 50.0, "%");
    verdicts.at_most("detection delay at p99", many.delay_ms, 1000.0, "ms");
    verdicts.at_most("cost of a record, 1,000 queues / 100", many.share / few.share, 2.0, "x");
    Ok(())
}

struct Figures {
    /// Of one core.
    share: f64,
    delay_ms: f64,
}

fn measure(folder: &Path, queues: u64) -> Result<Figures> {
    let (api, receiver) = (ApiServer::start(folder, &RESOURCES)?, Receiver::start()?);
    // The daemon finds all this in its lists.
    let mut log = Log::new(Utc::now() - TimeDelta::minutes(30), TimeDelta::microseconds(100));
    log.store = Some(api.store.clone());
    let mut tenants = Tenants::new(log, queues);
    let kubeconfig = format!("--kubeconfig={}", api.kubeconfig.display());
    let daemon = Daemon::start(folder, &["--watch", &kubeconfig, "--alert-webhook", &receiver.url])?;
    let connection = daemon.connect()?;
    let mut expected = BTreeMap::from([(r#""owner-finished" "firing""#.to_owned(), LEAKS as usize)]);
    await_findings(&connection, &mut tenants, &expected)?;

    let (start, before) = (Instant::now(), daemon.cpu_seconds()?);
    let Planted { written, sent: planted } = play(&daemon, &mut tenants)?;
    let mut delays = receiver.delays(&planted)?;
    let waits = written.iter().zip(&planted).map(|(written, (_, sent))| *sent - *written);
    let mut from_write: Vec<_> = waits.zip(&delays).map(|(wait, delay)| wait + *delay).collect();
    expected.insert(r#""recreated" "firing""#.to_owned(), planted.len());
    connection.settle(tenants.log.now)?;
    // All of the cost counts against the scheduled time, so a daemon that falls behind gains nothing.
    let share = (daemon.cpu_seconds()? - before) / (STEP * STEPS as u32).as_secs_f64();
    let seconds = start.elapsed().as_secs_f64();
    await_findings(&connection, &mut tenants, &expected)?;

    let (p50, p99, microseconds) =
        (percentile(&mut delays, 50), percentile(&mut delays, 99), share * 1e6 / CEILING as f64);
    let peak_mib = daemon.memory("VmHWM")?;
    show(
        &format!("{queues} queues"),
        format_args!("{microseconds:.0} µs of CPU a record, {peak_mib:.0} MiB, {seconds:.0} s"),
    );
    show("  detection delay", format_args!("p50 {p50:.0} ms, p99 {p99:.0} ms"));
    show("  with the API servers' own wait", format_args!("p99 {:.0} ms", percentile(&mut from_write, 99)));
    show("  findings", format_args!("{LEAKS} leaks and {} recreations, as planted", planted.len()));
    Ok(Figures { share, delay_ms: p99 })
}

/// Nothing happens meanwhile but the renewal of leases.
fn await_findings(connection: &Connection, tenants: &mut Tenants, expected: &BTreeMap<String, usize>) -> Result<()> {
    let start = Instant::now();
    loop {
        (tenants.log.now, tenants.log.records) = (Utc::now(), vec![]);
        (0..SERVERS).for_each(|server| tenants.renew_leases(server));
        connection.post(event_list(&mem::take(&mut tenants.log.records)))?;
        let found = count_findings(&connection.get("/api/v1/findings")?)?;
        if found == *expected {
            return Ok(());
        }
        ensure!(start.elapsed().as_secs() < 200, "the findings are {found:?}, not {expected:?}");
        sleep(Duration::from_secs(2));
    }
}

/// The recreations, in their order.
#[derive(Default)]
struct Planted {
    /// When each happened.
    written: Vec<Instant>,
    /// Its namespace, and when the batch with the record of its delete was due. Only that record names the deleter.
    sent: Vec<(String, Instant)>,
}

fn play(daemon: &Daemon, tenants: &mut Tenants) -> Result<Planted> {
    thread::scope(|scope| {
        let (mut servers, mut helpers) = (vec![], vec![]);
        for _ in 0..SERVERS {
            let ((sender, batches), connection) = (mpsc::channel::<Vec<Vec<u8>>>(), daemon.connect()?);
            let post =
                move |records: Vec<_>| records.chunks(BATCH).try_for_each(|part| connection.post(event_list(part)));
            helpers.push(scope.spawn(move || batches.into_iter().try_for_each(post)));
            servers.push((sender, vec![]));
        }
        let ((scrape, scrapes), connection) = (mpsc::channel::<()>(), daemon.connect()?);
        helpers.push(scope.spawn(move || scrapes.into_iter().try_for_each(|()| connection.get("/metrics").map(drop))));

        let (start, mut planted) = (Instant::now(), Planted::default());
        tenants.log.step = TimeDelta::microseconds(1);
        for step in 1..=STEPS {
            let due = start + STEP * step as u32;
            sleep(due.saturating_duration_since(Instant::now()));
            tenants.log.now = Utc::now().max(tenants.log.now);
            if step.is_multiple_of(STEPS / RECREATIONS as usize) {
                // The delete is this step's first record, and goes to the server whose turn it is.
                let own_step = step + step % SERVERS * BATCH_WAIT / SERVERS;
                let sent = (step + BATCH_WAIT - own_step % BATCH_WAIT).min(STEPS);
                planted.sent.push((tenants.recreate(planted.written.len() as u64), start + STEP * sent as u32));
                planted.written.push(due);
            }
            if step.is_multiple_of(PREEMPTION) {
                tenants.preempt();
            }
            for (n, (sender, records)) in servers.iter_mut().enumerate() {
                let own_step = step + n * BATCH_WAIT / SERVERS;
                if own_step.is_multiple_of(LEASE_RENEWAL) {
                    let written = mem::take(&mut tenants.log.records);
                    tenants.renew_leases(n);
                    records.append(&mut mem::replace(&mut tenants.log.records, written));
                }
                if own_step.is_multiple_of(BATCH_WAIT) {
                    sender.send(mem::take(records))?;
                }
            }
            // Half of the records are writes that matter, as in the recordings.
            (tenants.log.records.len()..RECORDS_EACH_STEP / 2).for_each(|_| tenants.update());
            (tenants.log.records.len()..RECORDS_EACH_STEP).for_each(|_| tenants.read());
            tenants
                .log
                .records
                .drain(..)
                .enumerate()
                .for_each(|(n, record)| servers[(step + n) % SERVERS].1.push(record));
            if step.is_multiple_of(SCRAPE) {
                scrape.send(())?;
            }
        }
        drop(scrape);
        servers.into_iter().try_for_each(|(sender, records)| sender.send(records))?;
        helpers.into_iter().try_for_each(|helper| helper.join().expect("a sender panicked"))?;
        Ok(planted)
    })
}
