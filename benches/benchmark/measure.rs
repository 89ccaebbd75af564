//! Times commands, and prints figures beside their targets.

use std::{
    env,
    fmt::Display,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

/// The argument that makes the benchmark a wrapper around one command.
pub const WRAPPER: &str = "--measure";

pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub output: Vec<u8>,
}

/// Runs a command from a fresh process, whose children's peak memory is then that command's alone.
pub fn run(command: &[&str]) -> Result<Usage> {
    let output = Command::new(env::current_exe()?).arg(WRAPPER).args(command).stdin(Stdio::null()).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed: {errors}", command[0]);
    let (seconds, cpu_seconds, peak_mib) = serde_json::from_str(errors.lines().last().unwrap_or_default())?;
    Ok(Usage { seconds, cpu_seconds, peak_mib, output: output.stdout })
}

pub fn wrap(command: &[String]) -> Result<ExitCode> {
    let (program, args) = command.split_first().context("no command")?;
    let start = Instant::now();
    let status = Command::new(program).args(args).status().with_context(|| format!("cannot run {program}"))?;
    let seconds = start.elapsed().as_secs_f64();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    eprintln!("\n[{seconds},{cpu_seconds},{}]", usage.max_rss() as f64 / 1024.0);
    // `analyze` exits with 1 when it has found something.
    let fine = status.success() || (status.code() == Some(1) && program == crate::PROGRAM);
    Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The run whose time is the median.
pub fn median(mut runs: Vec<Usage>) -> Usage {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs.swap_remove(runs.len() / 2)
}

/// In milliseconds.
pub fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort_unstable();
    let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
    times.get(rank).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}

pub fn show(name: &str, figure: impl Display) {
    println!("  {name:<52} {figure}");
}

#[derive(Default)]
pub struct Verdicts {
    pub met: u32,
    pub missed: u32,
}

impl Verdicts {
    pub fn at_most(&mut self, name: &str, figure: f64, target: f64, unit: &str) {
        let met = figure <= target;
        *if met { &mut self.met } else { &mut self.missed } += 1;
        let digits = if figure < 20.0 { 2 } else { 0 };
        let verdict = if met { "met" } else { "MISSED" };
        show(name, format_args!("{figure:.digits$} {unit} (at most {target}: {verdict})"));
    }
}
