//! The log of a long-running command, on standard error.
//!
//! Lines go through a queue to a thread of their own. If nobody reads standard error, the queue fills and further lines
//! are dropped and counted, so that logging never holds up an engine or an alert.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

const QUEUED_LINES: usize = 16_384;

/// How long the end of the process waits for the queue to be written.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

static QUEUE: Mutex<Option<(NonBlocking, WorkerGuard)>> = Mutex::new(None);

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
    let (queue, guard) = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(io::stderr());
    *QUEUE.lock().unwrap() = Some((queue.clone(), guard));
    let layer = tracing_subscriber::fmt::layer().with_writer(queue).with_target(false).log_internal_errors(false);
    let layer = match args.log_format {
        Format::Text => layer.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    // This fails only if the embedding program has its own subscriber.
    let _ = tracing_subscriber::registry().with(layer.with_filter(ours)).try_init();
}

pub fn dropped_lines() -> usize {
    QUEUE.lock().unwrap().as_ref().map_or(0, |(queue, _)| queue.error_counter().dropped_lines())
}

/// Writes what is queued and then `last_words` to standard error. If there is a log, this waits only briefly.
pub fn finish(last_words: &str) {
    let Some((mut queue, guard)) = QUEUE.lock().unwrap().take() else { return eprint!("{last_words}") };
    let _ = queue.write_all(last_words.as_bytes());
    // A guard that cannot flush complains on standard output, which may be just as blocked.
    let (flushed, done) = mpsc::channel::<()>();
    if thread::Builder::new().spawn(move || drop((guard, flushed))).is_ok() {
        let _ = done.recv_timeout(FLUSH_PATIENCE);
    }
}
