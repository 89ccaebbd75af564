//! `forward` under the typical log, at an API server's highest rate.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    amplify::{self, TYPICAL},
    daemon::{BATCH, Daemon, event_list},
    intake::{CEILING, post_all},
    measure::{Verdicts, percentile, show},
};

const SECONDS: usize = 20;

pub fn run(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    // Stretches from all over the log, whose start is only the cluster's set-up.
    let (mut records, mut seen) = (vec![], 0);
    amplify::generate(TYPICAL, |line| {
        if (seen / BATCH).is_multiple_of(12) && records.len() < SECONDS * CEILING {
            records.push(line.to_vec());
        }
        seen += 1;
        Ok(())
    })?;
    let batches = records.chunks(BATCH).map(|batch| event_list(batch).into()).collect();

    let analyzer = Daemon::start(folder, &[])?;
    let sidecar = Daemon::forward_to(folder, &analyzer)?;
    let (start, interval) = (Instant::now(), Duration::from_secs_f64(BATCH as f64 / CEILING as f64));
    let mut times = post_all(&sidecar, batches, |n| start + interval * (n as u32 + 1))?;

    let (p50, p99) = (percentile(&mut times, 50), percentile(&mut times, 99));
    show(&format!("at {CEILING} records/s: acknowledgement"), format_args!("p50 {p50:.1} ms, p99 {p99:.1} ms"));
    show("share of one core", format_args!("{:.1} %", 100.0 * sidecar.cpu_seconds()? / start.elapsed().as_secs_f64()));
    let metrics = String::from_utf8(sidecar.connect()?.get("/metrics")?.into())?;
    let bytes = |direction: &str| -> Result<f64> {
        let name = format!("kueuewatch_forward_{direction}_bytes_total ");
        Ok(metrics.lines().find_map(|line| line.strip_prefix(&name)).context("no such metric")?.parse()?)
    };
    verdicts.at_most("bytes sent / bytes received", 100.0 * bytes("sent")? / bytes("received")?, 5.0, "%");
    verdicts.at_most("forward's peak memory", sidecar.memory("VmHWM")?, 32.0, "MiB");
    Ok(())
}
