//! A running `kueuewatch forward`.

use std::{fs, process::ExitStatus};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use reqwest::blocking::Client;
use tempfile::NamedTempFile;

use crate::support::{Process, daemon::event_list, eventually, http_client, kueuewatch};

pub struct Sidecar {
    pub url: String,
    pub client: Client,
    process: Process,
    log: NamedTempFile,
}

impl Sidecar {
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = kueuewatch();
        command.args(["forward", "--listen", "127.0.0.1:0"]).args(args).stderr(log.reopen().unwrap());
        let process = Process::spawn(&mut command);
        let mut sidecar = Self { url: String::new(), client: http_client().build().unwrap(), process, log };
        sidecar.url = eventually("the forwarder to listen", || {
            assert!(sidecar.process.0.try_wait().unwrap().is_none(), "it ended: {}", sidecar.logs());
            Some(sidecar.logs().split_once("listening on ")?.1.split_once([' ', '\n'])?.0.to_owned())
        });
        sidecar
    }

    pub fn logs(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The status of the answer.
    pub fn post(&self, path: &str, body: String) -> u16 {
        let request = self.client.post(format!("{}{path}?timeout=30s", self.url)).body(body);
        request.header("content-type", "application/json").send().unwrap().status().as_u16()
    }

    #[track_caller]
    pub fn post_lines(&self, lines: &[&str]) {
        for batch in lines.chunks(400) {
            assert_eq!(self.post("/audit", event_list(batch)), 200, "{}", self.logs());
        }
    }

    /// The counter `kueuewatch_forward_NAME_total`.
    pub fn counter(&self, name: &str) -> u64 {
        let text = self.client.get(format!("{}/metrics", self.url)).send().unwrap().text().unwrap();
        let prefix = format!("kueuewatch_forward_{name}_total ");
        text.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    pub fn stop(mut self) -> ExitStatus {
        kill(Pid::from_raw(self.process.0.id() as i32), Signal::SIGTERM).unwrap();
        eventually("the forwarder to end", || self.process.0.try_wait().unwrap())
    }
}

/// Gives each of three forwarders a third of the lines, a batch in turn, as three API servers would.
pub fn forward_in_thirds(log: &super::log::Log, args: &[&str]) {
    let sidecars: Vec<_> = (0..3).map(|_| Sidecar::start(args)).collect();
    let shares: Vec<_> = (0..3).map(|part| log.share(part, 3)).collect();
    for start in (0..shares[0].len()).step_by(100) {
        for (sidecar, share) in sidecars.iter().zip(&shares) {
            sidecar.post_lines(&share[start.min(share.len())..share.len().min(start + 100)]);
        }
    }
    assert_eq!(sidecars.iter().map(|sidecar| sidecar.counter("records")).sum::<u64>(), log.lines.len() as u64);
}
