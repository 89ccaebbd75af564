//! `kueuewatch serve`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;

use crate::{
    access::AccessArgs,
    config::{Config, check_cluster_name, kafka::KafkaArgs},
    notify::AlertArgs,
    serve::{self, Replay},
    source::{
        replay::{Playback, Speed},
        watch::ClusterArgs,
    },
    telemetry::logging,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The configuration file, which flags and variables override
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1:9797]
    #[arg(long, value_name = "ADDR", env = "KUEUEWATCH_LISTEN", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Keep the state in this folder, so that it outlasts a restart
    #[arg(long, value_name = "DIR", env = "KUEUEWATCH_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// At the start, drop this cluster from the state folder and resolve its alerts
    #[arg(long, value_name = "NAME", env = "KUEUEWATCH_FORGET_CLUSTER")]
    forget_cluster: Vec<String>,
    /// The cluster of --watch, --tail and of records that name none [default: default]
    #[arg(long, value_name = "NAME", env = "KUEUEWATCH_CLUSTER")]
    cluster: Option<String>,
    #[command(flatten)]
    alerts: AlertArgs,
    /// Follow this audit log, through its rotations
    #[arg(long, value_name = "PATH", env = "KUEUEWATCH_TAIL")]
    tail: Option<PathBuf>,
    /// List and watch the objects through the API server
    #[arg(
        long,
        env = "KUEUEWATCH_WATCH",
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        hide_possible_values = true,
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    watch: Option<bool>,
    #[command(flatten)]
    api_server: ClusterArgs,
    /// Play this log (a file, a folder or -), and keep serving afterwards
    #[arg(long, value_name = "PATH", env = "KUEUEWATCH_REPLAY")]
    replay: Vec<PathBuf>,
    /// How many times faster than it happened to play it, or `max`
    #[arg(long, value_name = "FACTOR", env = "KUEUEWATCH_REPLAY_SPEED", default_value = "60")]
    replay_speed: Speed,
    /// Shift the log's times so that it ends when its replay does
    #[arg(long, env = "KUEUEWATCH_REPLAY_NOW", value_parser = clap::builder::BoolishValueParser::new())]
    replay_now: bool,
    #[command(flatten)]
    log: logging::LogArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// Takes `localhost:9797` and `:9797` too.
pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let spelled_out = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.into(),
    };
    spelled_out.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:9797")
}

impl Args {
    fn configure(&self) -> anyhow::Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.listen = self.listen.unwrap_or(config.listen);
        config.state_dir = self.state_dir.clone().or(config.state_dir);
        config.tail = self.tail.clone().or(config.tail);
        config.watch.enabled = self.watch.unwrap_or(config.watch.enabled);
        if let Some(name) = &self.cluster {
            check_cluster_name(name).context("--cluster")?;
            config.cluster = name.as_str().into();
        }
        self.api_server.apply(&mut config.watch);
        self.kafka.apply(&mut config.kafka);
        Ok(config)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::init(&args.log);
    for path in args.replay.iter().filter(|path| *path != Path::new("-")) {
        path.metadata().with_context(|| format!("cannot replay {}", path.display()))?;
    }
    let pace = Playback { speed: args.replay_speed, shift: args.replay_now };
    serve::run(serve::Options {
        replay: (!args.replay.is_empty()).then(|| Replay { paths: args.replay.clone(), pace }),
        forget: args.forget_cluster.clone(),
        alerts: args.alerts.clone(),
        access: args.access.clone(),
        configure: Box::new(move || args.configure()),
    })?;
    Ok(ExitCode::SUCCESS)
}
