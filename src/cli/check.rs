//! `kueuewatch check`: validates what `serve` would be given, and tries its receivers.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use crate::{
    access::{Access, AccessArgs},
    config::Config,
    forward, kafka,
    notify::{self, AlertArgs, Plan},
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 if all is well, 1 if a test alert was not delivered, 2 if the settings are wrong."
)]
pub struct Args {
    /// The configuration file
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,

    /// Send a test alert and its resolution to every receiver, or to the named ones. PagerDuty may page for it
    #[arg(long, value_name = "RECEIVER", num_args = 0..)]
    send_test: Option<Vec<String>>,

    /// The address that `serve` is given, if it is not in the file. Nothing listens on it
    #[arg(long, value_name = "ADDR", env = "KUEUEWATCH_LISTEN", value_parser = super::serve::address)]
    listen: Option<SocketAddr>,

    #[command(flatten)]
    alerts: AlertArgs,

    #[command(flatten)]
    access: AccessArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(args.config.as_deref())?;
    let subject = args.config.as_ref().map_or("the default configuration".into(), |path| path.display().to_string());
    let plan = validate(&config, &args).context(subject.clone())?;
    let mut out = io::stdout().lock();
    writeln!(out, "{subject} is valid")?;
    for warning in config.warnings.iter().cloned().chain(plan.warnings()) {
        eprintln!("warning: {warning}");
    }
    let Some(names) = args.send_test else {
        for (name, protocol) in plan.receivers() {
            writeln!(out, "receiver {name}: {protocol}")?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let known: Vec<_> = plan.receivers().map(|(name, _)| name).collect();
    ensure!(!known.is_empty(), "there is no receiver to test: give --config or --alert-webhook");
    let named = |receiver: &str, name: &str| receiver == name || receiver.split('/').next() == Some(name);
    let all_known = names.iter().all(|name| known.iter().any(|receiver| named(receiver, name)));
    ensure!(all_known, "--send-test: no such receiver; there are {}", known.join(", "));
    let chosen = |receiver: &str| names.is_empty() || names.iter().any(|name| named(receiver, name));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let results = runtime.block_on(notify::send_test(&plan, chosen));
    for (name, result) in &results {
        match result {
            Ok(()) => writeln!(out, "receiver {name}: accepted the test alert and its resolution")?,
            Err(reason) => writeln!(out, "receiver {name}: FAILED, {reason}")?,
        }
    }
    Ok(if results.iter().all(|(_, result)| result.is_ok()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn validate(config: &Config, args: &Args) -> Result<Plan> {
    Access::new(&config.access, &args.access.for_cluster(&config.cluster), args.listen.unwrap_or(config.listen))?;
    if config.kafka.enabled() {
        kafka::check(&config.kafka)?;
    }
    forward::check(&config.forward)?;
    if let Some(path) = &config.state_dir {
        ensure!(!path.exists() || path.is_dir(), "stateDir: {} is not a folder", path.display());
    }
    if let Some(path) = &config.watch.kubeconfig {
        ensure!(path.is_file(), "watch.kubeconfig: there is no file {}", path.display());
    }
    Plan::new(&config.alerts, &args.alerts)
}
