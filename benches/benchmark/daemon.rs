//! A running `serve` with durable state, or `forward`, and what the kernel says that it uses.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use reqwest::{StatusCode, blocking::Client};
use serde_json::Value;

/// An API server's largest batch.
pub const BATCH: usize = 400;

const PATIENCE: Duration = Duration::from_secs(120);

pub fn event_list(records: &[Vec<u8>]) -> Vec<u8> {
    [br#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":["#, &records.join(&b',')[..], b"]}"]
        .concat()
}

pub struct Daemon {
    process: Child,
    url: String,
    command: Command,
    log: PathBuf,
    _state: tempfile::TempDir,
}

/// One connection to the daemon.
pub struct Connection {
    client: Client,
    url: String,
}

impl Daemon {
    pub fn start(folder: &Path, args: &[&str]) -> Result<Self> {
        Self::spawn(folder, "serve", args)
    }

    pub fn forward_to(folder: &Path, analyzer: &Self) -> Result<Self> {
        Self::spawn(folder, "forward", &["--to", &analyzer.url])
    }

    fn spawn(folder: &Path, name: &str, args: &[&str]) -> Result<Self> {
        // This fails only if an earlier daemon has done it.
        #[expect(deprecated, reason = "the client needs a provider, though it makes no TLS connection")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (state, log) = (tempfile::tempdir_in(folder)?, folder.join(name));
        let output = File::create(&log)?;
        let mut command = Command::new(crate::PROGRAM);
        command.args([name, "--listen=127.0.0.1:0"]).args(args);
        if name == "serve" {
            command.arg("--state-dir").arg(state.path());
        }
        let process = command.stdout(output.try_clone()?).stderr(output).spawn()?;
        let mut daemon = Self { process, url: String::new(), command, log, _state: state };
        daemon.find_url(0).map(|()| daemon)
    }

    /// Waits for the daemon to name its address, after the first `skipped` bytes of its log.
    fn find_url(&mut self, skipped: usize) -> Result<()> {
        loop {
            let logged = self.log()?.split_off(skipped);
            if let Some((url, _)) =
                logged.split_once("listening on ").and_then(|(_, rest)| rest.split_once([' ', '\n']))
            {
                self.url = url.into();
                return Ok(());
            }
            ensure!(self.process.try_wait()?.is_none(), "the daemon ended: {logged}");
            sleep(Duration::from_millis(20));
        }
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Kills it, and starts it again on its state folder. Earlier connections are then of no use.
    pub fn restart(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        let logged = self.log()?.len();
        self.process = self.command.spawn()?;
        self.find_url(logged)
    }

    /// Stops it for long enough that its clock runs on by itself afterwards.
    pub fn pause(&self) -> Result<()> {
        let pid = Pid::from_raw(self.process.id().try_into()?);
        kill(pid, Signal::SIGSTOP)?;
        sleep(Duration::from_secs(6));
        Ok(kill(pid, Signal::SIGCONT)?)
    }

    pub fn connect(&self) -> Result<Connection> {
        Ok(Connection { client: Client::builder().no_proxy().timeout(PATIENCE).build()?, url: self.url.clone() })
    }

    /// `VmRSS` or `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let user_and_system = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Connection {
    /// Posts a batch until it is accepted.
    pub fn post(&self, batch: impl Into<Bytes>) -> Result<()> {
        let (batch, start) = (batch.into(), Instant::now());
        loop {
            match self.client.post(format!("{}/audit", self.url)).body(batch.clone()).send()?.status() {
                StatusCode::OK => return Ok(()),
                StatusCode::TOO_MANY_REQUESTS if start.elapsed() < PATIENCE => sleep(Duration::from_millis(10)),
                status => bail!("serve answered {status}"),
            }
        }
    }

    pub fn get(&self, path: &str) -> Result<Bytes> {
        Ok(self.client.get(format!("{}{path}", self.url)).send()?.error_for_status()?.bytes()?)
    }

    /// Waits until what was acknowledged has been applied, which the cluster's clock shows. Gives the number of objects.
    pub fn settle(&self, last: DateTime<Utc>) -> Result<u64> {
        // Records give their times in microseconds.
        let (start, last) = (Instant::now(), last.trunc_subsecs(6));
        loop {
            let cluster = serde_json::from_slice::<Value>(&self.get("/api/v1/status")?)?["clusters"][0].take();
            if cluster["clock"].as_str().and_then(|clock| clock.parse().ok()) >= Some(last) {
                return cluster["objects"].as_u64().context("no count of objects");
            }
            ensure!(start.elapsed() < PATIENCE, "serve's clock is stuck: {cluster}");
            sleep(Duration::from_millis(10));
        }
    }
}
