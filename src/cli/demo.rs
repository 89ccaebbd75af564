//! `kueuewatch demo`.

use std::{io::Write, net::SocketAddr, process::ExitCode};

use anyhow::Context;

use crate::{
    access::AccessArgs,
    config::Config,
    notify::AlertArgs,
    serve::{self, Replay},
    source::replay::{Playback, Speed},
    telemetry::logging,
};

/// The audit log of a real cluster with Kueue 0.14, in which each kind of fault was brought about.
const RECORDING: &[u8] = include_bytes!("../../fixtures/recordings/kueue-0.14-main/audit.jsonl.zst");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address to listen on [default: 127.0.0.1:9797]
    #[arg(long, value_name = "ADDR", value_parser = super::serve::address)]
    listen: Option<SocketAddr>,
    /// How many times faster than it happened to play it, or `max`
    #[arg(long, value_name = "FACTOR", default_value = "60")]
    speed: Speed,
    #[command(flatten)]
    log: logging::LogArgs,
    #[command(flatten)]
    access: AccessArgs,
}

/// It reads no configuration, so it cannot alert anyone or touch a state folder that is set up for `serve`.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::init(&args.log);
    let mut file = tempfile::NamedTempFile::new().context("cannot make a temporary file; set TMPDIR")?;
    file.write_all(RECORDING).context("cannot write a temporary file; set TMPDIR")?;
    let configure = move || {
        let mut config = Config::load(None)?;
        config.listen = args.listen.unwrap_or(config.listen);
        config.cluster = "demo".into();
        Ok(config)
    };
    tracing::info!("playing a recorded cluster; open the address below in a browser, and press Ctrl-C to stop");
    serve::run(serve::Options {
        replay: Some(Replay { paths: vec![file.path().into()], pace: Playback { speed: args.speed, shift: false } }),
        forget: vec![],
        alerts: AlertArgs::default(),
        access: args.access,
        configure: Box::new(configure),
    })?;
    Ok(ExitCode::SUCCESS)
}
