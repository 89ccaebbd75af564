//! `kueuewatch forward`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{Signal, SignalKind};
use tokio_util::sync::CancellationToken;

use crate::{
    access::{Access, AccessArgs},
    config::{Config, check_cluster_name, kafka::KafkaArgs},
    forward::{Forwarder, files, webhook},
    serve::signals,
    source::replay::{Playback, Speed},
    telemetry::logging,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration file, which flags and variables override
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:9797]
    #[arg(long, value_name = "ADDR", env = "KUEUEWATCH_LISTEN", value_parser = super::serve::address)]
    listen: Option<SocketAddr>,
    /// The cluster of records that name none [default: default]
    #[arg(long, value_name = "NAME", env = "KUEUEWATCH_CLUSTER")]
    cluster: Option<String>,
    /// Follow this audit log, through its rotations
    #[arg(long, value_name = "PATH", env = "KUEUEWATCH_TAIL")]
    tail: Option<PathBuf>,
    /// Note here how much of --tail was acknowledged, and go on from there after a restart
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_POSITION_FILE")]
    position_file: Option<PathBuf>,
    /// Send this log (a file, a folder or -) and end, without listening
    #[arg(long, value_name = "PATH", env = "KUEUEWATCH_REPLAY", conflicts_with = "tail")]
    replay: Vec<PathBuf>,
    /// The pace of --replay as a multiple of the log's own, or `max`
    #[arg(long, value_name = "FACTOR", env = "KUEUEWATCH_REPLAY_SPEED", default_value = "60")]
    replay_speed: Speed,
    /// Shift the times of --replay so that the log ends when its replay does
    #[arg(long, env = "KUEUEWATCH_REPLAY_NOW", value_parser = clap::builder::BoolishValueParser::new())]
    replay_now: bool,
    /// Pass each batch unchanged to this audit webhook backend too
    #[arg(long, value_name = "URL", env = "KUEUEWATCH_ALSO", hide_env_values = true)]
    also: Option<String>,
    #[command(flatten)]
    log: logging::LogArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    analyzer: AnalyzerArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Analyzer")]
struct AnalyzerArgs {
    /// The address of the `kueuewatch serve` to send to
    #[arg(long, value_name = "URL", env = "KUEUEWATCH_TO", hide_env_values = true)]
    to: Option<String>,
    /// A writer's bearer token for it
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TO_TOKEN_FILE")]
    to_token_file: Option<PathBuf>,
    /// The authorities to trust for it, instead of the system's (PEM)
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TO_CA_FILE")]
    to_ca_file: Option<PathBuf>,
    /// A client certificate for it (PEM)
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TO_CERT_FILE")]
    to_cert_file: Option<PathBuf>,
    /// That certificate's key (PEM)
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_TO_KEY_FILE")]
    to_key_file: Option<PathBuf>,
}

impl Args {
    fn configure(&self) -> Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.listen = self.listen.unwrap_or(config.listen);
        config.tail = self.tail.clone().or(config.tail);
        config.cluster = self.cluster.as_deref().map_or(config.cluster, Into::into);
        check_cluster_name(&config.cluster).context("--cluster")?;
        self.kafka.apply(&mut config.kafka);
        let (forward, flags) = (&mut config.forward, self.analyzer.clone());
        forward.position_file = self.position_file.clone().or(forward.position_file.take());
        forward.also.url = self.also.clone().or(forward.also.url.take());
        let to = &mut forward.to;
        to.url = flags.to.or(to.url.take());
        to.token_file = flags.to_token_file.or(to.token_file.take());
        to.ca_file = flags.to_ca_file.or(to.ca_file.take());
        to.cert_file = flags.to_cert_file.or(to.cert_file.take());
        to.key_file = flags.to_key_file.or(to.key_file.take());
        ensure!(
            forward.also.url.is_none() || (config.tail.is_none() && self.replay.is_empty()),
            "--also passes on the webhook's batches, and cannot go with --tail or --replay"
        );
        Ok(config)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    logging::init(&args.log);
    let config = args.configure()?;
    // One thread is plenty, and a thread for each core of a control plane node would cost memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(forward(args, config));
    // A replay may be stuck in a read of a pipe.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

async fn reload_on_hangup(mut hangups: Signal, path: Option<PathBuf>, access: Access) {
    while hangups.recv().await.is_some() {
        match Config::load(path.as_deref()).and_then(|config| access.reload(&config.access)) {
            Ok(()) => tracing::info!("reloaded the credentials"),
            Err(error) => tracing::error!("kept the old credentials: {error:#}"),
        }
    }
}

async fn forward(args: Args, config: Config) -> Result<()> {
    let forwarder = Arc::new(Forwarder::new(&config)?);
    let (stop, terminated) = (CancellationToken::new(), signals::terminated()?);
    let hangups = tokio::signal::unix::signal(SignalKind::hangup())?;
    let signal = stop.clone();
    tokio::spawn(async move {
        terminated.await;
        signal.cancel();
    });
    let (reader, reader_stop) = (forwarder.clone(), stop.clone());
    if !args.replay.is_empty() {
        let pace = Playback { speed: args.replay_speed, shift: args.replay_now };
        let replay = tokio::task::spawn_blocking(move || files::replay(&reader, &args.replay, pace, &reader_stop));
        return stop.run_until_cancelled(replay).await.unwrap_or(Ok(Ok(())))?.context("--replay");
    }
    let access = Access::new(&config.access, &args.access.for_cluster(&config.cluster), config.listen)?;
    tokio::spawn(reload_on_hangup(hangups, args.config.clone(), access.clone()));
    let (path, position_file) = (config.tail.clone(), config.forward.position_file.clone());
    let tail = async {
        let Some(path) = path else { return Ok(()) };
        tokio::task::spawn_blocking(move || files::tail(&reader, &path, position_file.as_deref(), &reader_stop)).await?
    };
    tokio::try_join!(webhook::serve(forwarder, &config, access, stop), tail).map(drop)
}
