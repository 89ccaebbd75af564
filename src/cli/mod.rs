//! The command line. Each command has a file with its `Args` and its `run`.

mod analyze;
mod check;
mod demo;
mod explain;
mod forward;
mod generate;
mod input;
mod page;
mod serve;
mod setup;
mod top;
mod usage;
mod waste;
mod why;
mod workloads;

use std::{env, io, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::telemetry::logging;

/// Finds Kueue Workload churn, quota leaks and stuck scheduling gates.
#[derive(Debug, Parser)]
#[command(name = "kueuewatch", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Print the findings in audit logs, Events and snapshots, or in a live cluster
    Analyze(analyze::Args),
    /// Say what a job is doing, what it waits for, and what would help
    Why(why::Args),
    /// List the unfinished Workloads
    Workloads(workloads::Args),
    /// Rank owners, actors and namespaces by creates, evictions, preemptions, deletes and refusals
    Top(top::Args),
    /// Print where the quota time went
    Usage(usage::Args),
    /// Print one owner's timeline
    Explain(explain::Args),
    /// Run the daemon
    Serve(Box<serve::Args>),
    /// Run the daemon on a recorded cluster, to try it without one of your own
    Demo(Box<demo::Args>),
    /// Run the sidecar that passes what matters to an analyzer or to Kafka
    Forward(Box<forward::Args>),
    /// Print what to install or run
    Setup(setup::Args),
    /// Print the resource time lost to leaks and churn
    Waste(waste::Args),
    /// Validate the configuration, and send a test alert
    Check(check::Args),
    /// Write shell completions and man pages
    Generate(generate::Args),
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum TableFormat {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

/// Whether the program was started as `kubectl kueuewatch`. It then reads the live cluster unless it is told otherwise.
fn is_kubectl_plugin() -> bool {
    env::args_os()
        .next()
        .is_some_and(|path| Path::new(&path).file_stem().is_some_and(|name| name == "kubectl-kueuewatch"))
}

fn parse() -> Cli {
    let command = if is_kubectl_plugin() { Cli::command().bin_name("kubectl kueuewatch") } else { Cli::command() };
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// A daemon runs under a memory limit, so it gives freed memory back at once. The other commands soon end, and save the
/// CPU that this costs.
fn set_purge_delay(command: &Command) {
    const NEVER: std::ffi::c_long = -1;
    let is_daemon = matches!(command, Command::Serve(_) | Command::Demo(_) | Command::Forward(_));
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, if is_daemon { 0 } else { NEVER });
}

/// Runs the command that the process was started with. An error is printed, and gives exit status 2.
pub fn run() -> ExitCode {
    crate::access::crypto::install();
    let command = parse().command;
    set_purge_delay(&command);
    let result = match command {
        Command::Analyze(args) => analyze::run(args),
        Command::Why(args) => why::run(args),
        Command::Workloads(args) => workloads::run(args),
        Command::Top(args) => top::run(args),
        Command::Usage(args) => usage::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Demo(args) => demo::run(*args),
        Command::Forward(args) => forward::run(*args),
        Command::Setup(args) => setup::run(args),
        Command::Waste(args) => waste::run(args),
        Command::Check(args) => check::run(args),
        Command::Generate(args) => generate::run(args),
    };
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    let (status, last_words) = match result {
        Ok(status) => (status, String::new()),
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => (ExitCode::SUCCESS, String::new()),
        Err(error) => (ExitCode::from(2), format!("error: {error:#}\n")),
    };
    logging::finish(&last_words);
    status
}
