//! Many findings at once.

use super::*;

fn many(range: std::ops::Range<u32>, make: fn(&str) -> Finding) -> Vec<Finding> {
    range.map(|number| make(&number.to_string())).collect()
}

#[test]
fn a_summary_survives_a_crash_escalates_and_resolves_with_its_last_member() {
    let mut story = Story::new(&[CHAT, HOOK], "");
    story.live(many(0..500, leak));
    assert_eq!(story.sent("chat"), ["firing summary of 500 warning"]);
    assert_eq!(story.sent("hook").len(), 500);
    story.crash(many(0..500, leak));
    assert_eq!(story.sent("chat"), NOTHING);
    story.live(many(0..100, critical));
    assert_eq!(story.sent("chat"), ["firing summary of 500 critical"]);
    story.resolve(many(1..500, leak));
    assert_eq!(story.sent("chat"), NOTHING);
    story.resolve([leak("0")]);
    assert_eq!(story.sent("chat"), ["resolved summary"]);
}

#[test]
fn a_flood_that_trickles_in_takes_few_messages_and_ends_with_its_size() {
    let mut story = Story::new(&[PAGER], "");
    let mut sent = vec![];
    for finding in many(0..500, critical) {
        story.live([finding]);
        story.pass(Duration::from_millis(100));
        sent.extend(story.sent("pager"));
    }
    story.pass(minutes(5));
    sent.extend(story.sent("pager"));
    assert!(sent.len() <= 11, "{sent:?}");
    assert_eq!(sent.last().unwrap(), "firing summary of 495 critical");
}

#[test]
fn a_summary_hides_neither_another_cause_nor_a_later_finding_nor_a_second_flood() {
    let mut story = Story::new(&[CHAT], "");
    story.live(many(0..100, leak).into_iter().chain([Finding { cause: Cause::OwnerGone, ..critical("other") }]));
    assert_eq!(story.sent("chat"), ["firing other critical", "firing summary of 100 warning"]);
    story.resolve(many(1..100, leak));
    story.pass(minutes(10));
    story.live([leak("later")]);
    assert_eq!(story.sent("chat"), ["firing later warning"]);
    story.live(many(100..120, leak));
    assert_eq!(story.sent("chat"), ["firing summary of 21 warning"]);
}

#[test]
fn slack_gets_many_resolutions_as_one_message() {
    let mut story = Story::new(&[CHAT], "");
    for finding in many(0..20, leak) {
        story.live([finding]);
        assert_eq!(story.sent("chat").len(), 1);
        story.pass(minutes(2));
    }
    story.resolve(many(0..20, leak));
    let sent = story.sent("chat");
    assert_eq!((sent.len(), sent[0].matches("resolved").count()), (1, 20));
}

#[test]
fn after_a_takeover_both_a_summary_and_single_alerts_of_the_old_analyzer_get_resolved() {
    let mut ebbed = Story::new(&[PAGER], "");
    let over = many(1..20, critical).into_iter().map(|finding| resolved(finding, ebbed.now - minutes(90)));
    ebbed.tracker.sync("prod", over.chain([critical("0")]).collect(), Some(ebbed.now - minutes(60)), ebbed.now);
    ebbed.live([]);
    assert_eq!(ebbed.sent("pager"), ["firing 0 critical", "resolved summary"]);

    let mut flooded = Story::new(&[PAGER], "");
    flooded.tracker.sync("prod", many(0..20, critical), Some(flooded.now), flooded.now);
    flooded.live([]);
    assert_eq!(flooded.sent("pager"), ["firing summary of 20 critical"]);
    flooded.resolve([critical("0")]);
    assert_eq!(flooded.sent("pager"), ["resolved 0"]);
}

#[test]
fn one_actors_sweep_is_one_incident_also_when_its_first_alert_went_alone() {
    let swept = |id: &str| Finding {
        kind: FindingKind::Churn,
        cause: Cause::Recreated,
        actor: Some("pruner".into()),
        ..leak(id)
    };
    let mut story = Story::new(&[CHAT], "");
    story.live([swept("first")]);
    story.sent("chat");
    story.live(many(1..30, swept));
    let summary = story.attempt("chat", Ok(())).remove(0).alert.summary;
    assert!(summary.starts_with("One incident: pruner did this to 30 owners."), "{summary}");
    assert_eq!(story.sent("chat"), NOTHING);
}

#[test]
fn a_slow_receiver_gets_the_worst_first_and_a_flood_hides_no_other_cause() {
    let mut story = Story::new(&[HOOK], "");
    let next = |story: &mut Story| {
        story.pass(Duration::from_secs(1));
        story.attempt("hook", Ok(())).remove(0).alert.id
    };
    story.live(many(0..1000, leak));
    assert_eq!(next(&mut story), "0");
    story.live(many(1000..2000, critical));
    assert_eq!([(); 10].map(|()| next(&mut story))[9], "1009");
    let churn = |id| Finding { kind: FindingKind::Churn, cause: Cause::Recreated, ..leak(id) };
    story.live([churn("news"), churn("more of it"), Finding { cause: Cause::OwnerGone, ..critical("worst") }]);
    assert_eq!([(); 3].map(|()| next(&mut story)), ["worst", "news", "1010"]);
}

#[test]
fn everyone_hears_of_a_receiver_that_stays_behind() {
    let mut story = Story::new(&[HOOK, CHAT], "");
    story.live(many(0..100, leak));
    story.sent("chat");
    for _ in 0..5 {
        assert_eq!(story.sent("chat"), NOTHING);
        story.attempt("hook", Ok(()));
        story.pass(minutes(1));
    }
    assert!(story.tracker.status(story.now)[0].behind);
    assert_eq!(story.sent("chat"), ["firing receiver-behind warning"]);
    assert_eq!(story.sent("hook")[0], "firing receiver-behind warning");
    story.pass(Duration::from_secs(1));
    assert_eq!([story.sent("chat"), story.sent("hook")], [["resolved receiver-behind"]; 2]);
}
