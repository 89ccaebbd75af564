//! What the tests share.

pub mod control_plane;
pub mod daemon;
pub mod pki;
pub mod receiver;
pub mod recordings;

use std::{
    net::TcpListener,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

pub const CANARY: &str = "canary-must-never-be-shown";

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_kueuewatch");

/// The program under test, with no `KUEUEWATCH_*` variable or kubeconfig from outside.
pub fn kueuewatch() -> Command {
    isolated(Path::new(PROGRAM))
}

/// Like `kueuewatch`, for any build of it.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("KUEUEWATCH_") || name.starts_with("KUBE")) {
        command.env_remove(name);
    }
    command.env("KUBECONFIG", "/dev/null");
    command
}

/// A blocking HTTP client builder that ignores proxy settings.
pub fn http_client() -> reqwest::blocking::ClientBuilder {
    #[expect(deprecated, reason = "the program uses the same provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::blocking::Client::builder().no_proxy().timeout(Duration::from_secs(120))
}

/// A loopback port that was free a moment ago, for servers that cannot report the one they were given.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Polls until `probe` gives a value. The limit only ends a hung test; it measures nothing.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A child process that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let program = command.get_program().to_owned();
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {program:?}, which must be on PATH: {error}")))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
