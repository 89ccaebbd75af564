//! Turns YAML, as kubectl and gcloud print it, into JSON for the other readers.

use serde_json::Value;

use super::{
    envelope,
    sink::{Flaw, Sink},
};

/// Above this size a list is converted item by item, which needs far less memory.
const WHOLE_UP_TO: usize = 1 << 20;

/// The key that starts this line, if one does.
fn key(line: &str) -> Option<&str> {
    let (key, rest) = line.split_once(':')?;
    let is_key = key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(|c| c.is_ascii_alphanumeric());
    (is_key && rest.chars().next().is_none_or(char::is_whitespace)).then_some(key)
}

/// Whether a file that starts so is YAML. A banner above JSON can look like it too, so this asks for known keys.
pub fn recognise(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&start[..start.len().min(16 << 10)]);
    let lines = start.trim_start_matches('\u{feff}').lines().take_while(|line| !line.starts_with(['{', '[']));
    let mut keys = lines.filter_map(|line| key(line.strip_prefix("- ").unwrap_or(line)));
    keys.any(|key| matches!(key, "apiVersion" | "kind" | "items" | "auditID" | "insertId" | "protoPayload" | "object"))
}

pub fn read(sink: &mut Sink, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    // The open document's offset and first key. Files that were joined with no `---` show by that key's return.
    let mut open: Option<(usize, Option<&str>)> = None;
    let mut offset = 0;
    for (n, line) in text.split_inclusive('\n').enumerate() {
        let key = key(line);
        let ends = |first: &Option<&str>| {
            line.starts_with("---") || line.starts_with("...") || (key.is_some() && key == *first)
        };
        if let Some((start, _)) = open.take_if(|(_, first)| ends(first)) {
            document(sink, &text[start..offset]);
        }
        // A banner's words are capitalised; these keys are not.
        if open.is_none() && (key.is_some_and(|key| key.starts_with(char::is_lowercase)) || line.starts_with("- ")) {
            (open, sink.line) = (Some((offset, key)), n as u64 + 1);
        }
        offset += line.len();
    }
    if let Some((start, _)) = open {
        document(sink, &text[start..]);
    }
}

/// The parser's own errors quote the text, so they are dropped.
fn parse(text: &str) -> Option<Value> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).ok()
}

fn document(sink: &mut Sink, text: &str) {
    // kubectl prints a list's kind after its items, and nothing else shows that YAML was cut off.
    let is_cut =
        text.lines().any(|line| line.trim_end() == "items:") && !text.lines().any(|line| key(line) == Some("kind"));
    let whole = (text.len() <= WHOLE_UP_TO && !is_cut).then(|| parse(text)).flatten();
    match whole
        .map(|value| value.to_string())
        .or_else(|| by_item(text, is_cut))
        .or_else(|| Some(parse(text)?.to_string()))
    {
        Some(json) => envelope::text(sink, json.as_bytes()),
        None => {
            sink.snapshot.iter_mut().for_each(|snapshot| snapshot.damaged = true);
            sink.flaw(Flaw::Invalid("YAML that is broken or cut off"));
        }
    }
}

/// Converts a list whose items start in the first column. A broken item becomes null, which is then reported.
fn by_item(text: &str, is_cut: bool) -> Option<String> {
    let (mut items, mut rest) = (Vec::<String>::new(), String::new());
    let mut in_items = text.starts_with("- ");
    for line in text.split_inclusive('\n') {
        if let Some(key) = key(line) {
            in_items = key == "items";
        } else if in_items && line.starts_with("- ") {
            items.push(String::new());
        }
        items.last_mut().filter(|_| in_items).unwrap_or(&mut rest).push_str(line);
    }
    let last = items.last_mut()?;
    if is_cut {
        last.clear();
    }
    let items: Vec<_> = items.into_iter().map(|item| parse(&item).unwrap_or_default()[0].to_string()).collect();
    let mut list = parse(&rest).unwrap_or_default();
    let [version, kind, metadata] =
        ["apiVersion", "kind", "metadata"].map(|key| list.get_mut(key).map(Value::take).unwrap_or_default());
    Some(format!(r#"{{"apiVersion":{version},"kind":{kind},"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
}
