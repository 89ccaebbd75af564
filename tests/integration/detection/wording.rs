//! What people read: the text report, `explain`, remedies and the runbook.

use serde_json::json;

use super::lab::*;
use crate::support::{daemon::Daemon, kueuewatch, recordings};

fn run(arguments: &[&str]) -> (Option<i32>, String) {
    let output = kueuewatch().args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn race() -> String {
    recordings::path("kueue-0.14-race", "audit.jsonl.zst").to_str().unwrap().to_owned()
}

#[test]
fn the_text_report_reads_as_sentence_evidence_and_remedy() {
    let (status, text) = run(&["analyze", &race()]);
    assert_eq!(status, Some(1));
    insta::assert_snapshot!(text);
}

#[test]
fn explain_settles_the_stateful_set_race_from_a_file_and_from_the_daemon() {
    let (status, text) = run(&["explain", "StatefulSet/db", "-n", "sts-race-lost", &race()]);
    assert_eq!(status, Some(0));
    insta::assert_snapshot!(text);

    let daemon = Daemon::start(&[]);
    daemon.post_lines("/audit", &recordings::lines("kueue-0.14-race"));
    let (_, served) = run(&["explain", "sts/db", "-n", "sts-race-lost", "--server", &daemon.url]);
    let story =
        |text: &str| text.lines().filter(|line| line.starts_with("08:08:")).map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(story(&served), story(&text));
}

#[test]
fn explain_names_the_owners_that_there_are() {
    let (status, text) = run(&["explain", "Job/db", "-n", "sts-race-lost", &race()]);
    assert_eq!(status, Some(2));
    assert!(text.contains("the nearest names are StatefulSet/db"), "{text}");
}

#[test]
fn hostile_names_stay_text_in_the_terminal_and_in_commands() {
    let (name, mut lab) = ("x'; touch made #\n$(touch made)\u{1b}[2J", Lab::new());
    let (job, _, pod) = lab.running_job(name);
    lab.complete(job, pod);
    lab.wait(130);
    let report = lab.analyze(&[lab.log()], "contexts: {default: 'my context'}");
    let remedy = report["findings"][0]["remedy"].as_str().unwrap();

    let folder = tempfile::tempdir().unwrap();
    let steps = report["findings"][0]["steps"].as_array().unwrap().iter();
    let commands: Vec<_> = steps.filter_map(|step| step["command"].as_str()).collect();
    let script = format!("kubectl() {{ printf '<%s>' \"$@\"; echo; }}\n{remedy}\n{}", commands.join("\n"));
    let output = std::process::Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
    let calls = String::from_utf8(output.stdout).unwrap();
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0, "{remedy}");
    assert!(calls.lines().all(|call| call.starts_with("<--context=my context>")), "{calls}");
    assert!(calls.contains("<patch><workloads.kueue.x-k8s.io/job-x'; touch made #"), "{calls}");
    assert!(calls.contains("/namespaces/team/workloads/job-x%27%3B%20touch%20made%20%23%0A"), "{calls}");

    let log = folder.path().join("audit.jsonl");
    std::fs::write(&log, lab.log()).unwrap();
    for command in [&["analyze"][..], &["explain", &format!("Job/{name}"), "-n", "team"]] {
        let output =
            kueuewatch().args(command).arg(&log).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.contains("\u{1b}[1m") && !text.contains("\u{1b}[2J") && !text.contains("\n$(touch"), "{text}");
    }
}

#[test]
fn a_known_bug_is_named_only_for_versions_that_have_it() {
    let known = |version: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = recordings::unpack("kueue-0.14-race", "audit.jsonl.zst");
        std::fs::write(&file, log.replace("kueue/v0.14.3", &format!("kueue/{version}"))).unwrap();
        let findings = recordings::fired(&recordings::analyze([file.path()]));
        findings.iter().find(|found| found["cause"] == "recreated").unwrap()["knownIssue"]["fixedIn"].clone()
    };
    assert_eq!(
        ["v0.14.3", "v0.14.6", "v0.15.0", "v0.19.2"].map(known),
        [json!("v0.14.6"), json!(null), json!("v0.15.1"), json!(null)]
    );
}
