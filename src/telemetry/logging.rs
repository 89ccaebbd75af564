//! The log of a long-running command, on standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Clone, Debug, clap::Args)]
pub struct LogArgs {
    /// The form of the log on standard error
    #[arg(long, value_name = "FORMAT", env = "KUEUEWATCH_LOG_FORMAT", default_value = "text")]
    log_format: Format,
    /// The least important messages to log
    #[arg(long, value_name = "LEVEL", env = "KUEUEWATCH_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

pub fn init(args: &LogArgs) {
    let level = match args.log_level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Libraries stay out: their messages can hold URLs and parts of objects.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = match args.log_format {
        Format::Text => layer.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    // This fails only if the embedding program has its own subscriber.
    let _ = tracing_subscriber::registry().with(layer.with_filter(ours)).try_init();
}
