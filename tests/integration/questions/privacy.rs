//! Readers who are limited to namespaces, and `--redact` on the answers.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::support::{CANARY, http_client};

const TOKEN: &str = "token-of-the-limited-reader-0123456789";

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-').collect()
}

/// The recording's namespaces, Jobs, Workloads and ClusterQueues, less those of one namespace.
fn names_outside(own: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in recordings::lines(COHORT).iter().filter(|line| line.contains(r#""verb":"create""#)) {
        let object = serde_json::from_str::<Value>(line).unwrap()["responseObject"].take();
        let is_named = ["Job", "JobSet", "Workload", "ClusterQueue"].iter().any(|kind| object["kind"] == *kind);
        let metadata = &object["metadata"];
        if is_named && metadata["namespace"] != own && metadata["name"] != format!("{own}-cq") {
            names.extend(["namespace", "name"].iter().filter_map(|field| Some(metadata[field].as_str()?.to_owned())));
        }
    }
    assert!(names.len() > 50, "{names:?}");
    names
}

#[track_caller]
fn assert_names_none(text: &str, names: &BTreeSet<String>, place: &str) {
    let shown: Vec<_> = words(text).into_iter().filter(|word| names.contains(*word) || *word == CANARY).collect();
    assert!(shown.is_empty(), "{place} shows {shown:?}: {text}");
}

#[test]
fn a_limited_reader_learns_no_other_teams_names_from_any_route() {
    let (token, writer) = (file(TOKEN), file("token-of-the-writer-0123456789"));
    let config = json!({"access": {
        "readers": [{"tokenFile": token.path(), "namespaces": ["nlp"]}],
        "writers": [{"cluster": "default", "tokenFile": writer.path()}],
    }});
    let (daemon, client) = (Daemon::launch().config(&config.to_string()).start(), http_client().build().unwrap());
    let get = |route: &str| client.get(format!("{}{route}", daemon.url)).bearer_auth(TOKEN).send().unwrap();
    let (lines, foreign) = (recordings::lines(COHORT), names_outside("nlp"));
    let mut all = String::new();
    for part in lines.chunks(lines.len().div_ceil(6)) {
        let post = client.post(format!("{}/audit", daemon.url)).bearer_auth("token-of-the-writer-0123456789");
        assert_eq!(post.body(part.join("\n")).send().unwrap().status(), 200);
        let mut routes =
            ["findings", "queues", "workloads", "waste", "top?limit=1000", "status", "search?q=a&limit=1000"]
                .map(String::from)
                .to_vec();
        routes.push("usage?since=2026-12-25&by=cohort,queue,owner,submitter".into());
        routes.extend(["why?name=backlog-1", "why?name=whispr&namespace=nlp"].map(String::from));
        for row in items(&get("/api/v1/workloads").json::<Value>().unwrap()["workloads"]) {
            let name = row["owner"]["name"].as_str().unwrap();
            routes.extend([format!("why?name={name}"), format!("timeline?namespace=nlp&kind=Job&name={name}")]);
        }
        for route in routes {
            let body = get(&format!("/api/v1/{route}")).error_for_status().unwrap().text().unwrap();
            assert_names_none(&body, &foreign, &route);
            all += &body;
        }
    }
    assert!(all.contains("Job nlp/my-finetune has been waiting") && all.contains("a job in another namespace"));
    assert!(all.contains("Finding (churn/evicted-repeatedly): Job nlp/bert-sweep"));
    for route in
        ["/metrics", "/api/v1/findings?namespace=vision", "/api/v1/timeline?namespace=vision&kind=Job&name=backlog-1"]
    {
        assert_eq!(get(route).status(), 403, "{route}");
    }
}

#[test]
fn an_empty_list_of_namespaces_is_an_error_and_no_licence() {
    for namespaces in ["[]", ""] {
        let config = file(&format!("access:\n  readers:\n  - anonymous: true\n    namespaces: {namespaces}\n"));
        let (status, _, errors) = run(&["check", "--config", path(&config)]);
        assert!(status == 2 && errors.contains("at least one namespace"), "{errors}");
    }
}

#[test]
fn no_name_survives_redaction() {
    let mut names = names_outside("none");
    names.extend(["h100", "a100", "research", "gpuu", "janitor", "researcher"].map(String::from));
    let daemon = daemon_after_recording();
    let mut commands = vec![vec!["workloads"], vec!["top", "--limit=1000"]];
    commands.push(vec!["usage", "--since=2026-12-25", "--by=cohort,queue,flavor,owner,submitter"]);
    for job in ["typo-queue", "never-fits", "wrong-ns", "grasp", "half-gang", "my-finetune", "backlog-1", "bert-sweep"]
    {
        commands.push(vec!["explain", job]);
    }
    commands.push(vec!["why", "my-finetune"]);
    for command in commands {
        let redacted = json(&[&command[..], &["--redact", "--server", &daemon.url]].concat());
        assert_names_none(&redacted.to_string(), &names, &command.join(" "));
    }
}
