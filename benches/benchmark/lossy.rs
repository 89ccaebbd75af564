//! Whether the daemon stays right over a million Workloads while batches are lost, a clock is wrong and it is restarted.

use std::{path::Path, time::Instant};

use anyhow::Result;
use serde_json::Value;

use crate::{
    daemon::Daemon,
    measure::{Verdicts, show},
    simulation::{Plan, Simulation, Step, score},
};

const LEAKS: u64 = 50;

pub fn run(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let mut day = Simulation::new(Plan {
        seed: 1,
        hours: 24,
        queues: 239,
        leaks: LEAKS,
        wrong_clock: (2, 300),
        longest_outage: 90,
    });
    let (mut daemon, start) = (Daemon::start(folder, &[])?, Instant::now());
    let mut connection = daemon.connect()?;
    for step in day.by_ref().flatten() {
        match step {
            Step::Batch(batch) => connection.post(batch)?,
            Step::Pause => daemon.pause()?,
            Step::Restart => {
                daemon.restart()?;
                connection = daemon.connect()?;
            }
        }
    }
    let get = |path: &str| anyhow::Ok(serde_json::from_slice::<Value>(&connection.get(path)?)?);
    let (waste, report) = (get("/api/v1/waste")?, get("/api/v1/findings")?);
    // The log is written in the background.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let score = score(&daemon.log()?, &waste, &report);
    let (jobs, lost, seconds) = (day.jobs, day.lost_batches, start.elapsed().as_secs());
    show("the day", format_args!("{jobs} Workloads, {lost} batches lost, {seconds} s"));
    score.false_alerts.iter().take(10).for_each(|line| show("false alert", line));
    verdicts.at_most("false alerts", score.false_alerts.len() as f64, 0.0, "");
    verdicts.at_most("false waste", score.false_waste, 0.0, "GPU s");
    verdicts.at_most("planted leaks that did not alert", (LEAKS - score.leaks_alerted) as f64, 0.0, "");
    Ok(())
}
