//! The benchmark: `cargo bench [-- SCENARIO...]`. It drives the release binary; `docs/performance.md` has the method.

mod amplify;
mod analyze;
mod api_server;
mod build;
mod daemon;
mod forms;
mod forward;
mod intake;
mod jobs;
mod lossy;
mod measure;
mod receiver;
mod scale;
mod shared;
mod simulation;
mod tenants;

use std::{env, path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use measure::Verdicts;

const PROGRAM: &str = env!("CARGO_BIN_EXE_kueuewatch");

/// Takes a folder for its files, which is emptied afterwards.
type Scenario = fn(&Path, &mut Verdicts) -> Result<()>;

const SCENARIOS: [(&str, Scenario); 14] = [
    ("dense", analyze::dense),
    ("typical", analyze::typical),
    ("rotated", analyze::rotated),
    ("stdin", analyze::standard_input),
    ("exports", analyze::exports),
    ("intake", intake::run),
    ("forward", forward::run),
    ("scale", scale::live_objects),
    ("shared", shared::run),
    ("questions", scale::questions),
    ("week", scale::week),
    ("lossy", lossy::run),
    ("build", build::run),
    // Last, since the disk is slow to sync for a while after its files are deleted.
    ("long", analyze::long),
];

fn main() -> Result<ExitCode> {
    let args: Vec<_> = env::args().skip(1).collect();
    if let Some((first, command)) = args.split_first()
        && first == measure::WRAPPER
    {
        return measure::wrap(command);
    }
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !args.iter().any(|arg| arg == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let wanted: Vec<_> = args.iter().filter(|arg| !arg.starts_with('-')).map(String::as_str).collect();
    let names = SCENARIOS.map(|(name, _)| name);
    ensure!(wanted.iter().all(|name| names.contains(name)), "the scenarios are {}", names.join(", "));

    println!("{} cores", std::thread::available_parallelism()?);
    let mut verdicts = Verdicts::default();
    for (name, scenario) in SCENARIOS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        println!("\n{name}");
        scenario(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.path(), &mut verdicts)?;
    }
    println!("\n{} of {} targets met", verdicts.met, verdicts.met + verdicts.missed);
    Ok(if verdicts.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
