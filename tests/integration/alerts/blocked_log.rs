//! Nobody reads the daemon's standard error.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::audit::Audit;
use crate::support::{Process, daemon::event_list, eventually, http_client, kueuewatch, receiver::Receiver};

#[test]
fn alerts_go_on_and_sigterm_stops_the_daemon() {
    /// Their lines in the log are several times what a pipe holds.
    const FINDINGS: usize = 600;
    let hook = Receiver::start();
    let mut command = kueuewatch();
    command.args(["serve", "--listen", "127.0.0.1:0", "--alert-webhook", &hook.url()]);
    let mut daemon = Process::spawn(command.stderr(Stdio::piped()));
    let mut log = BufReader::new(daemon.0.stderr.take().unwrap()).lines();
    let url = log.find_map(|line| Some(line.unwrap().split_once("listening on ")?.1.split(' ').next()?.to_owned()));
    let (url, client) = (url.unwrap(), http_client().build().unwrap());

    let mut audit = Audit::starting(1);
    for number in 0..FINDINGS {
        audit.churn(&format!("job-{number}"), "pruner");
    }
    assert_eq!(client.post(format!("{url}/audit")).body(event_list(&audit.take())).send().unwrap().status(), 200);
    eventually("every alert", || (hook.requests().len() >= FINDINGS).then_some(()));
    assert!(client.get(format!("{url}/metrics")).send().unwrap().text().unwrap().contains("log_lines_dropped_total"));

    kill(Pid::from_raw(daemon.0.id() as i32), Signal::SIGTERM).unwrap();
    assert!(eventually("the daemon to end", || daemon.0.try_wait().unwrap()).success());
}
