//! Who hears what: routes, ignore rules, escalation and outages.

use super::*;

fn outage() -> Finding {
    Finding {
        kind: FindingKind::Stalled,
        cause: Cause::Controller,
        namespace: None,
        cluster_queue: None,
        ..critical("outage")
    }
}

fn explained(id: &str) -> Finding {
    Finding { explained_by: Some("outage".into()), ..critical(id) }
}

#[test]
fn every_condition_of_a_route_must_hold_and_any_route_is_enough() {
    let routes = "[{cluster: pro*, namespace: [ml, data], queue: gpu, kind: quota-leak}, {confidence: suspected}]";
    let mut story =
        Story::new(&[&format!("{{name: team, webhook: {{url: 'http://127.0.0.1/'}}, routes: {routes}}}"), HOOK], "");
    story.live([
        leak("fits"),
        Finding { namespace: Some("web".into()), ..leak("namespace") },
        Finding { cluster_queue: None, ..leak("queue") },
        Finding { kind: FindingKind::Churn, ..leak("kind") },
        Finding { confidence: Confidence::Suspected, ..leak("suspected") },
    ]);
    let elsewhere = Finding { cluster: "test".into(), ..leak("cluster") };
    story.tracker.submit("test", Some(story.now), Timeliness::Live, vec![elsewhere], story.now);
    assert_eq!(story.sent("team"), ["firing fits warning", "firing suspected warning"]);
    let unrouted = story.sent("hook");
    assert!(unrouted.len() == 5 && !unrouted.concat().contains("suspected"), "{unrouted:?}");
}

#[test]
fn pagerduty_waits_for_critical_and_a_rising_count_is_no_news() {
    let mut story = Story::new(&[PAGER, CHAT], "");
    story.live([leak("a"), leak("b")]);
    assert_eq!(story.sent("pager"), NOTHING);
    story.sent("chat");
    story.live([critical("a"), Finding { count: 2, ..leak("b") }]);
    assert_eq!(story.sent("pager"), ["firing a critical"]);
    assert_eq!(story.sent("chat"), ["firing a critical"]);
    story.resolve([leak("a"), leak("b")]);
    assert_eq!(story.sent("pager"), ["resolved a"]);
}

#[test]
fn ignore_rules_match_owners_namespaces_and_actors_until_their_end() {
    let rules = "ignore: [{owner: Job/nightly-*, until: 2027-01-10}, {namespace: sandbox}, {actor: '*:chaos'}]";
    let mut story = Story::new(&[HOOK], rules);
    story.live([
        leak("nightly-1"),
        Finding { namespace: Some("sandbox".into()), ..leak("toy") },
        Finding { actor: Some("system:serviceaccount:test:chaos".into()), ..leak("victim") },
        leak("real"),
    ]);
    story.pass(minutes(11 * 60));
    assert_eq!(story.sent("hook"), ["firing real warning"]);
    story.pass(minutes(60));
    assert_eq!(story.sent("hook"), ["firing nightly-1 warning"]);
}

#[test]
fn an_outage_silences_what_it_explains_but_what_was_announced_is_resolved() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("earlier")]);
    story.sent("hook");
    story.live([outage(), explained("earlier"), explained("brief"), explained("lasting")]);
    assert_eq!(story.sent("hook"), ["firing outage critical"]);
    story.resolve([outage()]);
    assert_eq!(story.sent("hook"), ["resolved outage"]);
    story.resolve([explained("earlier"), explained("brief")]);
    assert_eq!(story.sent("hook"), ["resolved earlier"]);
    story.live([critical("lasting")]);
    assert_eq!(story.sent("hook"), ["firing lasting critical"]);
}

#[test]
fn a_reload_tells_a_new_receiver_what_fires_and_ends_what_is_now_ignored() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a"), leak("b"), leak("over")]);
    story.resolve([leak("over")]);
    story.sent("hook");
    story.tracker.reconfigure(plan(&format!("receivers: [{HOOK}, {CHAT}]\nignore: [{{owner: '*/a'}}]")), story.now);
    assert_eq!(story.sent("chat"), ["firing b warning"]);
    assert_eq!(story.sent("hook"), ["resolved a"]);
    story.resolve([leak("a")]);
    assert_eq!(story.sent("hook"), NOTHING);
    assert_eq!(story.sent("chat"), NOTHING);
}

#[test]
fn what_is_retracted_before_it_was_sent_is_never_sent() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a")]);
    story.live([Finding { outcome: Some(Outcome::Retracted), ..resolved(leak("a"), story.now) }]);
    assert_eq!(story.sent("hook"), NOTHING);
}

#[test]
fn info_reaches_only_a_route_that_names_it() {
    let asks = "{name: asks, webhook: {url: 'http://127.0.0.1/'}, routes: [{severity: info}]}";
    let mut story = Story::new(&[HOOK, CHAT, PAGER, MANAGER, asks], "");
    story.live([Finding { severity: Severity::Info, ..leak("a") }]);
    assert_eq!(story.sent("asks"), ["firing a info"]);
    for name in ["hook", "chat", "pager", "manager"] {
        assert_eq!(story.sent(name), NOTHING);
    }
}

#[test]
fn an_outage_hides_nothing_from_a_receiver_that_does_not_hear_of_it() {
    let team = "{name: team, webhook: {url: 'http://127.0.0.1/'}, routes: [{namespace: data}]}";
    let mut story = Story::new(&[HOOK, team], "");
    story.live([outage(), explained("a")]);
    assert_eq!(story.sent("hook"), ["firing outage critical"]);
    assert_eq!(story.sent("team"), ["firing a critical"]);
    story.crash([explained("a"), outage()]);
    assert_eq!(story.sent("hook"), NOTHING);

    let mut ignoring = Story::new(&[HOOK], "ignore: [{cause: controller}]");
    ignoring.live([outage(), explained("a")]);
    assert_eq!(ignoring.sent("hook"), ["firing a critical"]);

    let mut refusing = Story::new(&[HOOK], "");
    refusing.live([outage(), explained("a")]);
    refusing.attempt("hook", Err(Failure { refused: true, ..Failure::default() }));
    refusing.pass(minutes(1));
    assert_eq!(refusing.sent("hook"), ["firing a critical"]);
}

#[test]
fn an_ignore_rule_ends_a_firing_alert_everywhere_and_its_end_announces_it_anew() {
    let mut story = Story::new(&[HOOK, CHAT, PAGER, MANAGER], "");
    story.live([critical("a")]);
    let first = story.attempt("hook", Ok(())).remove(0);
    for name in ["chat", "pager", "manager"] {
        story.sent(name);
    }
    story.yaml += "ignore: [{id: a, until: 2027-01-10}]";
    story.tracker.reconfigure(plan(&story.yaml), story.now);
    for name in ["hook", "chat", "pager", "manager"] {
        assert_eq!(story.sent(name), ["resolved a"], "{name}");
    }
    story.crash([critical("a")]);
    story.pass(minutes(60));
    assert_eq!([story.sent("hook"), story.sent("manager")], [NOTHING; 2]);
    story.pass(minutes(11 * 60));
    let again = story.attempt("hook", Ok(())).remove(0);
    assert!(again.alert.is_firing() && again.id != first.id);
    assert_eq!(story.sent("pager"), ["firing a critical"]);
}

#[test]
fn ignoring_a_cause_ends_its_summary_and_leaves_other_causes() {
    let mut story = Story::new(&[PAGER], "");
    story.live((0..20).map(|number| critical(&number.to_string())));
    story.live([Finding { cause: Cause::OwnerGone, ..critical("other") }]);
    story.sent("pager");
    story.tracker.reconfigure(plan(&format!("{}ignore: [{{cause: no-pods}}]", story.yaml)), story.now);
    assert_eq!(story.sent("pager"), ["resolved summary"]);
}

#[test]
fn an_alert_gives_what_the_first_minute_needs() {
    let alert = Alert::from(Finding {
        reason: Some(Reason { r#type: "image-pull".into(), text: "an image cannot be pulled".into() }),
        flavors: vec!["h100".into()],
        submitter: Some("jo".into()),
        preemptors: vec!["Job nlp/eval".into()],
        wasted_seconds: [("nvidia.com/gpu".into(), 5400.0)].into(),
        blocked: (1..=7).map(|number| format!("w/{number}")).collect(),
        blocked_count: 40,
        ..leak("a")
    });
    let facts =
        ["reason", "flavor", "submitter", "cost", "blocked", "preemptor"].map(|name| alert.annotations()[name].clone());
    let blocked = "w/1, w/2, w/3, w/4, w/5 and 35 more";
    assert_eq!(facts, ["an image cannot be pulled", "h100", "jo", "1.50 GPU-hours", blocked, "Job nlp/eval"]);
}
