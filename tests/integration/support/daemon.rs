//! A running `kueuewatch serve`.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    path::{Path, PathBuf},
    process::ExitStatus,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use reqwest::blocking::{Client, Response};
use serde_json::Value;
use tempfile::TempDir;

use super::{PROGRAM, Process, eventually, http_client, isolated};

/// How to start a daemon.
pub struct Launch {
    program: PathBuf,
    command: &'static str,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    folder: TempDir,
}

impl Launch {
    /// Runs another build of kueuewatch.
    pub fn program(self, program: &Path) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Runs another command than `serve`.
    pub fn command(self, command: &'static str) -> Self {
        Self { command, ..self }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Gives it this configuration file, at `Daemon::config_path`.
    pub fn config(self, yaml: &str) -> Self {
        let path = self.folder.path().join("config.yaml");
        fs::write(&path, yaml).unwrap();
        self.args([OsStr::new("--config"), path.as_os_str()])
    }

    /// Gives it a state folder, at `Daemon::state_dir`.
    pub fn durable(self) -> Self {
        let path = self.folder.path().join("state");
        self.args([OsStr::new("--state-dir"), path.as_os_str()])
    }

    /// Starts it, on a free port unless `--listen` was given, and waits until it listens.
    #[track_caller]
    pub fn start(self) -> Daemon {
        self.try_start().unwrap_or_else(|(status, logs)| panic!("the daemon ended with {status}:\n{logs}"))
    }

    /// Gives the exit status and the output if it ends before it listens.
    pub fn try_start(self) -> Result<Daemon, (ExitStatus, String)> {
        let (process, url) = self.spawn("127.0.0.1:0")?;
        Ok(Daemon { url, client: http_client().build().unwrap(), process, launch: self })
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("output.log")
    }

    fn spawn(&self, address: &str) -> Result<(Process, String), (ExitStatus, String)> {
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let earlier = log.metadata().unwrap().len() as usize;
        let output = || String::from_utf8_lossy(&fs::read(self.log_path()).unwrap()[earlier..]).into_owned();
        let mut command = isolated(&self.program);
        command.arg(self.command).args(&self.args).envs(self.env.iter().cloned());
        if !self.args.iter().any(|arg| arg.to_string_lossy().starts_with("--listen")) {
            command.args(["--listen", address]);
        }
        let mut process = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
        let url = eventually("the daemon to listen", || {
            let ended = process.0.try_wait().unwrap();
            let output = output();
            match output.split_once("listening on ").and_then(|(_, rest)| rest.split_once([' ', '"', '\n'])) {
                Some((url, _)) => Some(Ok(url.to_owned())),
                None => ended.map(|status| Err((status, output))),
            }
        })?;
        Ok((process, url))
    }
}

/// The process is killed when this is dropped, and its output is printed if the test has failed.
pub struct Daemon {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    /// Replace it to use TLS or credentials.
    pub client: Client,
    process: Process,
    launch: Launch,
}

impl Daemon {
    pub fn launch() -> Launch {
        Launch { program: PROGRAM.into(), command: "serve", args: vec![], env: vec![], folder: TempDir::new().unwrap() }
    }

    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        Self::launch().args(args).start()
    }

    pub fn folder(&self) -> &Path {
        self.launch.folder.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder().join("config.yaml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder().join("state")
    }

    /// All that it has written to standard output and error, also before restarts.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.launch.log_path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log to say {text:?}"), || self.logs().contains(text).then_some(()));
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.client.get(format!("{}{path}", self.url)).send().unwrap()
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        let response = self.get(path);
        let (status, text) = (response.status(), response.text().unwrap());
        assert!(status.is_success(), "GET {path}: {status} {text}");
        text
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// On a slow machine, the daemon may answer with an earlier report and say so. This waits for the present one.
    #[track_caller]
    pub fn report(&self) -> Value {
        let is_current = |report: &Value| !report["blindSpots"].to_string().contains("has not kept up");
        eventually("the engines to catch up", || Some(self.json("/api/v1/findings")).filter(is_current))
    }

    /// The sum of the metric's series whose line holds all these pieces, such as `cause="recreated"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.text("/metrics");
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let series = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl Into<reqwest::blocking::Body>) -> Response {
        let request = self.client.post(format!("{}{path}", self.url)).header("content-type", "application/json");
        request.body(body).send().unwrap()
    }

    /// Posts audit records as an API server does, in EventLists of 400, and expects each to be acknowledged.
    #[track_caller]
    pub fn post_lines(&self, path: &str, lines: &[impl AsRef<str>]) {
        for batch in lines.chunks(400) {
            let body = event_list(batch);
            let not_busy = || Some(self.post(path, body.clone())).filter(|response| response.status() != 429);
            let response = eventually("the daemon to have room", not_busy);
            assert_eq!(response.status(), 200, "POST {path}: {}", response.text().unwrap());
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.0.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the daemon to end", || self.process.0.try_wait().unwrap())
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        let _ = self.process.0.kill();
        self.process.0.wait().unwrap();
    }

    /// Kills it if it still runs, and starts it again with the same arguments and address.
    #[track_caller]
    pub fn restart(&mut self) {
        self.try_restart().unwrap_or_else(|(status, logs)| panic!("the daemon ended with {status}:\n{logs}"));
    }

    pub fn try_restart(&mut self) -> Result<(), (ExitStatus, String)> {
        self.kill();
        (self.process, self.url) = self.launch.spawn(self.url.split_once("://").unwrap().1)?;
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- the daemon's last output\n{}", lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}

/// Audit records as the body of a webhook request.
pub fn event_list(lines: &[impl AsRef<str>]) -> String {
    let items: Vec<_> = lines.iter().map(AsRef::as_ref).collect();
    format!(r#"{{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{{}},"items":[{}]}}"#, items.join(","))
}
