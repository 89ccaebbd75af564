//! The state folders and the forwarded messages of each version of the format.

use std::{env, process::Stdio, sync::Once};

use super::{fixture::*, *};
use crate::support::{PROGRAM, Process, kueuewatch};

/// These may be reworded in any release. What a report cannot see is not stored.
const NOT_COMPARED: [&str; 6] = ["summary", "remedy", "what", "title", "text", "blindSpots"];

fn versions() -> std::ops::RangeInclusive<u32> {
    static UPDATE: Once = Once::new();
    if env::var_os("UPDATE_STORED_FORMAT").is_some() {
        let program = env::var_os("STORED_FORMAT_PROGRAM").unwrap_or(PROGRAM.into());
        UPDATE.call_once(|| write_with(Path::new(&program)));
    }
    1..=version_of(&Daemon::launch().durable().start().state_dir())
}

/// The findings of a cluster that has no checkpoint in the folder get their IDs from the program that reads it.
fn stored_part(finding: &Value) -> Value {
    let mut fields = finding.as_object().unwrap().clone();
    if finding["cluster"] == "forwarded" || finding["cluster"] == "logged" {
        fields.retain(|name, _| !["id", "related", "explainedBy"].contains(&name.as_str()));
    }
    // The first release fired the one late, and resolved the other while the refusals only paused.
    if finding["cluster"] == "forwarded"
        && (finding["cause"] == "pods-not-running" || finding["cause"] == "writes-refused")
    {
        fields.retain(|name, _| !["firedAt", "state", "outcome", "resolvedAt"].contains(&name.as_str()));
    }
    fields.into()
}

/// Lists where `found` lacks something that `expected` has. It may have more fields, but no more items.
fn compare(found: &Value, expected: &Value, place: &str, differences: &mut Vec<String>) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields.iter().filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str())) {
                compare(&found[name], value, &format!("{place}.{name}"), differences);
            }
        }
        (Value::Array(found), Value::Array(expected)) if place.ends_with(".findings") => {
            let name = |one: &Value| {
                format!("{place}[{} {} {} {}]", one["cluster"], one["owner"]["name"], one["cause"], one["since"])
                    .replace('"', "")
            };
            let added = found.iter().filter(|one| !expected.iter().any(|other| name(other) == name(one)));
            differences.extend(added.map(|one| format!("{} is new", name(one))));
            for one in expected {
                match found.iter().find(|other| name(other) == name(one)) {
                    Some(other) => compare(other, &stored_part(one), &name(one), differences),
                    None => differences.push(format!("{} is missing", name(one))),
                }
            }
        }
        // A later release may end the evidence with a line on the present state.
        (Value::Array(found), Value::Array(expected))
            if found.len() == expected.len() || place.ends_with(".evidence") && found.len() == expected.len() + 1 =>
        {
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                compare(found, expected, &format!("{place}[{index}]"), differences);
            }
        }
        (Value::Array(found), Value::Array(expected)) => {
            differences.push(format!("{place} has {} items, not {}", found.len(), expected.len()));
        }
        (Value::Number(a), Value::Number(b)) if (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-6 => {}
        _ if found == expected => {}
        _ => differences.push(format!("{place} is {found}, not {expected}")),
    }
}

#[track_caller]
pub fn assert_answers(found: &Answers, expected: &Answers, context: &str) {
    let mut differences = vec![];
    expected.iter().for_each(|(route, document)| compare(&found[route], document, route, &mut differences));
    assert!(differences.is_empty(), "{context}:\n{}", differences.join("\n"));
}

#[test]
fn each_stored_format_gives_the_answers_of_the_program_that_wrote_it() {
    for version in versions() {
        let companion = companion(version);
        let at_start = answers_after(Path::new(PROGRAM), &companion, &[], || unpack(version));
        assert_answers(&at_start, &companion.at_start, &format!("v{version} at the start"));
        let in_the_end = answers_after(Path::new(PROGRAM), &companion, &companion.later, || unpack(version));
        assert_answers(&in_the_end, &companion.in_the_end, &format!("v{version} after more input"));
    }
}

#[test]
fn each_stored_format_keeps_its_position_and_which_alerts_were_delivered() {
    for version in versions() {
        let (companion, folder) = (companion(version), unpack(version));
        let surroundings = Surroundings::new(&companion.tailed, Receiver::start());
        let daemon = surroundings.launch(folder.path()).start();
        let sent = eventually("the alerts that were not delivered", || {
            Some(notices(surroundings.webhook.requests())).filter(|sent| sent.is_superset(&companion.undelivered))
        });
        assert!(companion.undelivered.len() >= 5 && companion.delivered.len() >= 2);
        assert!(sent.is_disjoint(&companion.delivered), "v{version} repeats an alert");
        let records = &daemon.json("/api/v1/findings?cluster=tailed")["input"]["records"];
        assert_eq!(*records, companion.tailed.lines().count(), "v{version} reads its log again");
    }
}

#[test]
fn a_migration_that_is_killed_again_and_again_loses_nothing() {
    let companion = companion(1);
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, "retention: {age: 100y}").unwrap();
    let killed = |seed: u64| {
        let (folder, mut random) = (unpack(1), fastrand::Rng::with_seed(seed));
        let mut patience = 0;
        while version_of(folder.path()) == 1 {
            let mut serve = kueuewatch();
            serve.args(["serve", "--listen", "127.0.0.1:0", "--state-dir"]).arg(folder.path());
            serve.arg("--config").arg(config.path()).stderr(Stdio::null());
            let _killed_when_dropped = Process::spawn(&mut serve);
            patience += random.u64(1..20) + patience / 8;
            assert!(patience < 60_000, "the migration does not end");
            thread::sleep(std::time::Duration::from_millis(patience));
        }
        folder
    };
    for seed in 0..3 {
        let answers = answers_after(Path::new(PROGRAM), &companion, &[], || killed(seed));
        assert_answers(&answers, &companion.at_start, "after a killed migration");
    }
}
