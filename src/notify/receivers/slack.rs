//! Slack's incoming webhooks.
//!
//! Text from a cluster is escaped and goes into `plain_text`, so that it can neither mention, link nor format.

use serde_json::{Value, json};

use super::{Alert, Message, Receiver, Request};
use crate::{
    model::{Confidence, Severity},
    notify::alert::shorten,
};

/// The most that one text object may hold.
const TEXT_LIMIT: usize = 3000;
const LISTED: usize = 10;

pub(super) fn render(receiver: &Receiver, messages: &[Message]) -> Request {
    let alert = &messages[0].alert;
    let (title, text, mut blocks, link) = if messages.len() == 1 {
        let title = format!("{}: {} ({})", state(alert), alert.kind, alert.shape.cause);
        (title, alert.summary.clone(), details(alert), receiver.link(alert))
    } else {
        let title = format!("{}: {} alerts", if alert.is_firing() { "Changed" } else { "Resolved" }, messages.len());
        (title, list(messages), vec![], receiver.page.clone())
    };
    let mut heading = format!("*{}*", escape(&title));
    if let Some(link) = link {
        heading += &format!("  <{}|Open in kueuewatch>", escape(&link).replace('|', "%7C"));
    }
    blocks.splice(0..0, [section(markup(&heading)), section(plain(&text))]);
    json!({
        "text": fit(&format!("{title}. {text}")),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": blocks,
    })
    .into()
}

fn state(alert: &Alert) -> String {
    match (alert.is_firing(), alert.outcome, alert.shape.confidence, alert.shape.severity) {
        (false, Some(outcome), ..) if outcome.is_failure() => format!("Failed, {outcome}"),
        (false, Some(outcome), ..) => format!("Resolved, {outcome}"),
        (false, None, ..) => "Resolved".into(),
        (true, _, Confidence::Suspected, _) => "Suspected".into(),
        (true, _, _, Severity::Critical) => "Critical".into(),
        (true, _, _, Severity::Warning) => "Warning".into(),
        (true, _, _, Severity::Info) => "Info".into(),
    }
}

fn details(alert: &Alert) -> Vec<Value> {
    let mut blocks = vec![];
    if alert.is_firing() {
        blocks.extend(first_facts(alert).map(|facts| section(plain(&facts))));
        blocks.extend((!alert.examples.is_empty()).then(|| section(plain(&alert.examples))));
        blocks.extend(code(&alert.remedy).map(|remedy| section(markup(&remedy))));
    }
    let facts = [("Cluster", &alert.cluster), ("Queue", &alert.queue), ("By", &alert.actor), ("ID", &alert.id)];
    let facts = facts.iter().filter(|(_, value)| !value.is_empty());
    let facts: Vec<_> = facts.map(|(name, value)| plain(&format!("{name}: {}", shorten(value, 300)))).collect();
    blocks.push(json!({"type": "context", "elements": facts}));
    blocks
}

fn first_facts(Alert { facts, known_issue, .. }: &Alert) -> Option<String> {
    let rows = [
        ("Reason", &facts.reason),
        ("Flavor", &facts.flavor),
        ("Submitted by", &facts.submitter),
        ("Cost so far", &facts.cost),
        ("Blocks", &facts.blocked),
        ("Preempted by", &facts.preemptor),
        ("Known bug", known_issue),
    ];
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    let lines: Vec<_> = rows.map(|(name, value)| format!("{name}: {}", shorten(value, 400))).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn list(messages: &[Message]) -> String {
    let line = |Message { alert, .. }: &Message| {
        format!("{}: {} ({}), {}", state(alert), alert.kind, alert.shape.cause, shorten(&alert.topic(), 200))
    };
    let rest = (messages.len() > LISTED).then(|| format!("and {} more", messages.len() - LISTED));
    messages.iter().take(LISTED).map(line).chain(rest).collect::<Vec<_>>().join("\n")
}

/// A remedy as a code block. It is shown whole or not at all, since part of a command can do something else.
fn code(remedy: &str) -> Option<String> {
    let block = format!("```\n{}\n```", escape(remedy));
    (!remedy.is_empty() && !remedy.contains("```") && block.len() <= TEXT_LIMIT).then_some(block)
}

fn section(text: Value) -> Value {
    json!({"type": "section", "text": text})
}

fn markup(text: &str) -> Value {
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": fit(text), "emoji": false})
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Escapes and shortens, without cutting an entity in two.
fn fit(text: &str) -> String {
    let fitted = shorten(&escape(text), TEXT_LIMIT);
    match fitted.rsplit_once('&') {
        Some((before, after)) if !after.contains(';') => format!("{before}…"),
        _ => fitted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_fits_after_escaping_and_ends_on_a_whole_entity() {
        for padding in 0..5 {
            let fitted = fit(&("x".repeat(padding) + &"<é&".repeat(2000)));
            assert!(fitted.len() <= TEXT_LIMIT && fitted.len() > TEXT_LIMIT - 10);
            assert!(!fitted.replace("&lt;", "").replace("&amp;", "").contains(['&', '<']), "{fitted}");
        }
    }

    #[test]
    fn a_remedy_that_would_be_cut_or_leave_its_block_is_left_out() {
        assert_eq!(code("kubectl get pods > pods").unwrap(), "```\nkubectl get pods &gt; pods\n```");
        assert_eq!(code("kubectl get '``` *bold*'"), None);
        assert_eq!(code(&"kubectl get pods\n".repeat(200)), None);
    }
}
