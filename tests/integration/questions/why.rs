//! `why`, and the names that it and `explain` take.

use serde_json::json;

use super::*;
use crate::detection::lab::Lab;

#[test]
fn it_says_why_each_job_of_the_shared_cohort_waits() {
    for (name, time) in [
        ("typo-queue", "17:02:00"),
        ("never-fits", "17:02:00"),
        ("wrong-ns", "17:02:00"),
        ("grasp", "17:18:00"),
        ("half-gang", "17:25:00"),
        ("my-finetune", "17:01:00"),
        ("backlog-1", "17:05:30"),
    ] {
        let sentences = json(&["why", name, &at(time), &log()])["answers"][0]["sentences"].take();
        let sentences: Vec<_> = items(&sentences).iter().map(|sentence| sentence.as_str().unwrap()).collect();
        insta::assert_snapshot!(name, sentences.join("\n"));
    }
}

#[test]
fn any_name_of_a_job_leads_to_it_and_a_wrong_one_to_the_nearest() {
    let snapshot = recordings::unpack(COHORT, "snapshot.json.zst");
    let objects: Value = serde_json::from_str(&snapshot).unwrap();
    let named = |kind: &str, part: &str| {
        let names = items(&objects["items"]).iter().filter(|object| object["kind"] == kind);
        names.map(|object| object["metadata"]["name"].as_str().unwrap()).find(|name| name.contains(part)).unwrap()
    };
    let daemon = daemon_after_recording();
    let (pod, workload, child) = (named("Pod", "half-gang"), named("Workload", "half-gang"), named("Job", "tts-"));
    let names = ["half-gang", "Job/half-gang", "jobs.batch/half-gang", "nlp/half-gang", pod, workload];
    for (name, owner) in names.map(|name| (name, "half-gang")).into_iter().chain([(child, "tts")]) {
        let answers = json(&["why", name, "--server", &daemon.url])["answers"].take();
        assert_eq!((items(&answers).len(), &answers[0]["owner"]["name"]), (1, &json!(owner)), "{name}");
    }
    for (command, name) in [("why", "finetune"), ("explain", "my-fintune"), ("why", "Deployment/my-finetune")] {
        let (status, _, errors) = run(&[command, name, "-n", "nlp", "--server", &daemon.url]);
        assert!(status == 2 && errors.contains("the nearest names are Job/my-finetune"), "{errors}");
    }
    let refusal = |flags: &[&str]| run(&[&["why", "my-finetune", "--server", &daemon.url], flags].concat()).2;
    let errors = refusal(&["-n", "vision"]);
    assert!(errors.ends_with("in namespace vision; the nearest names are nlp/Job/my-finetune\n"), "{errors}");
    let errors = refusal(&["--queue", "vision-cq"]);
    assert!(errors.contains("no job named my-finetune with an unfinished Workload in queue vision-cq"), "{errors}");
    let ended = text(&["why", "backlog-1", "--server", &daemon.url]);
    assert!(ended.starts_with("Job vision/backlog-1 ended ") && ended.contains("s ago, and neither"), "{ended}");
    assert_eq!(daemon.json("/api/v1/search?q=nlp/fine")["matches"][0]["name"], "my-finetune");
}

#[test]
fn explain_opens_with_the_answer_and_shows_the_reason_for_a_wait() {
    let ask = |command: &str, format: &str| text(&[command, "typo-queue", format, &at("17:02:00"), &log()]);
    let story = ask("explain", "--format=text");
    let timeline = story.strip_prefix(&ask("why", "--format=text")).unwrap();
    assert!(timeline.contains("LocalQueue") && timeline.contains("does not exist"), "{timeline}");
    insta::assert_snapshot!(ask("explain", "--format=markdown"));
    assert!(ask("explain", "--format=html").contains("job-typo-queue-c6f0b"));
}

#[test]
fn explain_tells_of_an_outage_and_of_a_broken_queue_too() {
    let daemon = daemon_after_recording();
    let outage = text(&["explain", "Controller/kueue", "--format=markdown", &log()]);
    assert!(
        outage.starts_with("# Controller kueue in") && outage.contains("| last write or lease renewal |"),
        "{outage}"
    );
    let queue = text(&["explain", "robotics-cq", "--server", &daemon.url]);
    assert!(queue.starts_with("ClusterQueue robotics-cq in") && queue.contains("a100-80g"), "{queue}");
}

#[test]
fn a_job_that_is_long_gone_is_still_answered_for() {
    let mut lab = Lab::new();
    let job = lab.owner("batch/v1", "Job", "brief", json!({"spec": {"suspend": true}}));
    let workload = lab.workload(job, 1, json!({}));
    lab.delete("alice", job);
    lab.discard("alice", workload);
    lab.wait(2 * 3600);
    let (log, mut daemon) = (file(&lab.log()), Daemon::launch().durable().start());
    daemon.post_lines("/audit", &lab.log().lines().collect::<Vec<_>>());
    daemon.stop();
    daemon.restart();
    for input in [path(&log), &format!("--server={}", daemon.url)] {
        let answer = text(&["why", "brief", input]);
        assert!(answer.starts_with("Job team/brief was deleted "), "{answer}");
    }
}

#[test]
fn a_wait_is_estimated_only_from_enough_like_it() {
    let mut lab = Lab::new();
    let submit = |lab: &mut Lab, name: &str| {
        let job = lab.owner("batch/v1", "Job", name, json!({"spec": {"suspend": true}}));
        lab.workload(job, 8, json!({}))
    };
    let mut holder = submit(&mut lab, "first");
    lab.admit(holder);
    let mut estimates = vec![];
    for round in 0..9 {
        let (name, next) = (format!("next-{round}"), submit(&mut lab, &format!("next-{round}")));
        lab.wait(40);
        let answer = json(&["why", &name, path(&file(&lab.log()))])["answers"][0].take();
        estimates.push(answer["queue"]["expectedWait"]["medianSeconds"].as_f64());
        lab.wait(60);
        lab.finish(holder, "Succeeded");
        lab.admit(next);
        holder = next;
    }
    assert_eq!(estimates[..8], [None; 8]);
    assert!(estimates[8].is_some_and(|seconds| (55.0..=75.0).contains(&seconds)), "{estimates:?}");
}
