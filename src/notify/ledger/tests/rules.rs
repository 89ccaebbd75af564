//! Who hears what: routes, ignore rules, escalation and outages.

use super::*;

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
    story.ledger.submit("test", Some(story.now), Timeliness::Live, vec![elsewhere], story.now);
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
    let explained = |id| Finding { explained_by: Some("outage".into()), ..critical(id) };
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("earlier")]);
    story.sent("hook");
    story.live([explained("earlier"), explained("brief"), explained("lasting")]);
    story.resolve([explained("earlier"), explained("brief")]);
    assert_eq!(story.sent("hook"), ["resolved earlier"]);
    story.live([critical("lasting")]);
    assert_eq!(story.sent("hook"), ["firing lasting critical"]);
}

#[test]
fn a_reload_tells_a_new_receiver_what_fires_and_still_resolves_what_is_now_ignored() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a"), leak("b"), leak("over")]);
    story.resolve([leak("over")]);
    story.sent("hook");
    story.ledger.reconfigure(plan(&format!("receivers: [{HOOK}, {CHAT}]\nignore: [{{owner: '*/a'}}]")), story.now);
    assert_eq!(story.sent("chat"), ["firing b warning"]);
    story.resolve([leak("a")]);
    assert_eq!(story.sent("hook"), ["resolved a"]);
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
