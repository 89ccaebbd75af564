//! Nothing is lost or said twice: failures, crashes, old logs and a change of analyzer.

use super::*;

#[test]
fn a_restart_repeats_nothing_and_a_relapse_is_a_new_message() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a"), leak("b")]);
    let first = story.attempt("hook", Ok(())).remove(0);
    story.resolve([leak("a")]);
    assert_eq!(story.sent("hook"), ["firing b warning", "resolved a"]);
    story.crash([resolved(leak("a"), story.now), leak("b")]);
    assert_eq!(story.sent("hook"), NOTHING);
    story.live([Finding { count: 2, ..leak("a") }]);
    let relapse = story.attempt("hook", Ok(())).remove(0);
    assert!(relapse.alert.is_firing() && relapse.id != first.id);
}

#[test]
fn a_request_that_a_crash_cut_off_is_repeated_with_its_id() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a")]);
    let cut_off = story.begin("hook").remove(0);
    story.crash([leak("a")]);
    assert_eq!(story.attempt("hook", Ok(()))[0].id, cut_off.id);
    story.resolve([leak("a")]);
    let cut_off = story.begin("hook").remove(0);
    story.crash([resolved(leak("a"), story.now)]);
    assert_eq!(story.attempt("hook", Ok(()))[0].id, cut_off.id);
    assert_eq!(story.sent("hook"), NOTHING);
}

#[test]
fn what_may_have_been_announced_is_resolved_even_if_its_finding_is_gone() {
    let mut story = Story::new(&[PAGER], "");
    story.live([critical("a")]);
    story.begin("pager");
    story.crash([]);
    assert_eq!(story.sent("pager"), ["resolved a"]);
}

#[test]
fn a_receiver_that_was_down_hears_all_but_people_are_not_paged_for_what_is_long_over() {
    let mut story = Story::new(&[HOOK, CHAT], "");
    story.live([leak("old"), leak("new")]);
    story.resolve([leak("old")]);
    story.now = story.now + minutes(60);
    story.resolve([leak("new")]);
    assert_eq!(story.sent("hook"), ["firing old warning", "firing new warning", "resolved old", "resolved new"]);
    assert_eq!(story.sent("chat"), ["firing new warning", "resolved old", "resolved new"]);
    assert!(story.tracker.entries.is_empty());
}

#[test]
fn a_message_that_fails_or_is_refused_holds_up_no_other() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("fails"), leak("refused"), leak("fine")]);
    story.attempt("hook", Err(Failure::default()));
    story.attempt("hook", Err(Failure { refused: true, ..Failure::default() }));
    story.pass(minutes(1));
    assert_eq!(story.sent("hook"), ["firing fine warning", "firing fails warning"]);
    let status = story.tracker.status(story.now).remove(0);
    assert_eq!((status.delivered, status.failed, status.dropped, status.pending), (2, 1, 1, 0));
    story.tracker.reconfigure(plan(&story.yaml), story.now);
    assert_eq!(story.sent("hook"), ["firing refused warning"]);
}

#[test]
fn the_others_hear_of_a_receiver_that_keeps_failing() {
    let mut story = Story::new(&[HOOK, CHAT], "");
    story.live([critical("a")]);
    story.sent("hook");
    story.attempt("chat", Err(Failure::default()));
    story.pass(minutes(4));
    assert_eq!(story.sent("hook"), NOTHING);
    story.pass(minutes(1));
    assert_eq!(story.sent("hook"), ["firing receiver-failing critical"]);
    assert_eq!(story.sent("chat"), ["firing a critical"]);
    assert_eq!(story.sent("hook"), ["resolved receiver-failing"]);
}

#[test]
fn a_stored_fault_is_not_repeated_and_ends_if_nobody_raises_it_again() {
    let mut story = Story::new(&[CHAT], "");
    let alert = |fault, now| Alert::of_fault(fault, "prod", "audit", "text", now);
    for fault in [Fault::SourceSilent, Fault::SourceBehind] {
        story.tracker.raise(alert(fault, story.now), story.now);
    }
    assert_eq!(story.sent("chat"), ["firing source-silent critical", "firing source-behind warning"]);
    story.crash([]);
    story.tracker.raise(alert(Fault::SourceSilent, story.now), story.now);
    story.pass(minutes(15));
    assert_eq!(story.sent("chat"), ["resolved source-behind"]);
}

#[test]
fn catching_up_announces_only_what_still_fires_at_its_end() {
    let mut story = Story::new(&[HOOK, CHAT, PAGER], "");
    story.behind(minutes(600), [critical("over"), critical("open")]);
    story.pass(Duration::from_secs(4));
    story.behind(minutes(400), []);
    story.pass(Duration::from_secs(4));
    assert_eq!(story.sent("hook"), NOTHING);
    story.behind(minutes(300), [resolved(critical("over"), story.now - minutes(350))]);
    story.pass(Duration::from_secs(5));
    assert_eq!(story.sent("pager"), ["firing open critical"]);
    assert_eq!(story.sent("chat"), ["firing open critical"]);
    assert_eq!(story.sent("hook"), ["firing open critical", "resolved over"]);
}

#[test]
fn a_source_that_stays_late_alerts_at_once() {
    let mut story = Story::new(&[CHAT], "");
    for _ in 0..6 {
        story.behind(minutes(30), []);
        story.pass(Duration::from_secs(1));
    }
    story.behind(minutes(30), [leak("a")]);
    assert_eq!(story.sent("chat"), ["firing a warning"]);
}

#[test]
fn a_cluster_changes_hands_without_false_or_missing_resolutions() {
    let mut old = Story::new(&[MANAGER], "");
    old.live([critical("open")]);
    old.sent("manager");
    old.tracker.forget("prod", old.now);
    old.pass(minutes(2));
    assert_eq!(old.sent("manager"), NOTHING);

    let mut new = Story::new(&[PAGER], "");
    let [before, meanwhile] =
        [("before", 90), ("meanwhile", 30)].map(|(id, ago)| resolved(critical(id), new.now - minutes(ago)));
    new.tracker.sync("prod", vec![before, meanwhile, critical("open")], Some(new.now - minutes(60)), new.now);
    new.live([]);
    assert_eq!(new.sent("pager"), ["firing open critical", "resolved meanwhile"]);
}

#[test]
fn alertmanager_hears_repeats_and_the_end_of_labels_that_changed() {
    let mut story = Story::new(&[MANAGER], "");
    story.live([leak("a")]);
    story.sent("manager");
    story.live([critical("a")]);
    assert_eq!(story.attempt("manager", Ok(()))[0].replaces[0].severity, Severity::Warning);
    story.pass(minutes(1));
    assert_eq!(story.sent("manager"), ["firing a critical"]);
    story.resolve([critical("a")]);
    for expected in [&["resolved a"][..], &["resolved a"], &["resolved a"], &[]] {
        assert_eq!(story.sent("manager"), expected);
        story.pass(minutes(3));
    }
}

#[test]
fn the_ledger_empties_after_a_receiver_stays_dead() {
    let mut story = Story::new(&[HOOK], "");
    story.live([leak("a")]);
    story.resolve([leak("a")]);
    story.pass(minutes(7 * 24 * 60));
    assert_eq!(story.tracker.status(story.now)[0].dropped, 1);
    story.pass(minutes(35 * 24 * 60));
    story.save();
    assert!(story.disk.is_empty());
}

#[test]
fn a_repeat_has_the_present_text_and_new_text_alone_is_no_message() {
    let saying = |text: &str| Finding { summary: text.into(), ..leak("a") };
    let mut story = Story::new(&[MANAGER, HOOK], "");
    story.live([saying("for 2m")]);
    assert_eq!([story.sent("manager"), story.sent("hook")], [["firing a warning"]; 2]);
    story.tracker.refresh("prod", vec![saying("for 3h"), leak("not released yet")], story.now);
    story.pass(minutes(1));
    let repeated: Vec<_> = story.attempt("manager", Ok(())).into_iter().map(|sent| sent.alert.summary).collect();
    assert_eq!(repeated, ["for 3h"]);
    assert_eq!(story.sent("hook"), NOTHING);
}

#[test]
fn an_alert_is_resolved_when_the_engine_loses_its_finding_or_nobody_has_its_cluster_any_more() {
    let mut story = Story::new(&[PAGER], "");
    story.live([critical("lost"), critical("abandoned")]);
    story.sent("pager");
    story.tracker.refresh("prod", vec![critical("abandoned")], story.now);
    assert_eq!(story.sent("pager"), ["resolved lost"]);
    story.tracker.forget("prod", story.now);
    story.pass(minutes(34 * 24 * 60));
    assert_eq!(story.sent("pager"), NOTHING);
    story.pass(minutes(24 * 60));
    assert_eq!(story.sent("pager"), ["resolved abandoned"]);
}
