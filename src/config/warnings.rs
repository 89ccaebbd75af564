//! Finds settings that are valid, but probably do not mean what their author thought.

use serde_json::Value;

/// The keys whose values are names or patterns. Wherever they appear, a list is never written with commas.
const NAME_KEYS: [&str; 9] =
    ["cluster", "namespace", "clusterQueue", "ownerKind", "priorityClass", "queue", "owner", "actor", "topics"];

/// The keys that take no duration, though their values can look like one.
const SIZE_KEYS: [&str; 4] = ["size", "requestSize", "recordSize", "inFlightSize"];

/// The sections whose keys are the user's or librdkafka's.
const FREE_SECTIONS: [&str; 4] = ["contexts", "properties", "labels", "headers"];

/// Each warning names its setting, as in `detection.overrides[0].namespace`.
pub fn find(file: &Value) -> Vec<String> {
    let mut warnings = vec![];
    visit(file, "", "", &mut warnings);
    warnings
}

fn visit(value: &Value, path: &str, key: &str, warnings: &mut Vec<String>) {
    match value {
        Value::Object(members) if !FREE_SECTIONS.contains(&key) => {
            for (key, value) in members {
                visit(value, format!("{path}.{key}").trim_start_matches('.'), key, warnings);
            }
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, item)| visit(item, &format!("{path}[{n}]"), key, warnings));
        }
        Value::String(text) => {
            let warning = match key {
                _ if NAME_KEYS.contains(&key) => several_names(text, path, key).or_else(|| regex(text, key)),
                _ if SIZE_KEYS.contains(&key) || key == "name" => None,
                _ => months(text),
            };
            warnings.extend(warning.map(|warning| format!("{path}: {warning}")));
        }
        _ => {}
    }
}

fn months(text: &str) -> Option<String> {
    let has_unit = text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M");
    (has_unit && humantime::parse_duration(text).is_ok()).then(|| {
        let (minutes, months) = (text.replace('M', "m"), text.replace('M', "months"));
        format!("`M` means months, so `{text}` is not minutes. Write `{minutes}` for minutes, or else `{months}`")
    })
}

fn several_names(text: &str, path: &str, key: &str) -> Option<String> {
    // A user's name may hold spaces, and commas too if it comes from a certificate. A topic may be a regular expression.
    if key == "actor" && (!text.contains(',') || text.contains('=')) || text.starts_with('^') {
        return None;
    }
    let names: Vec<_> = text.split([',', ';', '|', ' ']).filter(|name| !name.is_empty()).collect();
    (names.len() > 1).then(|| {
        let takes_list = path.starts_with("alerts") || path.starts_with("kafka");
        let advice =
            if takes_list { format!("write `[{}]`", names.join(", ")) } else { "give each an entry of its own".into() };
        format!("`{text}` is one pattern, which matches nothing. If you mean {} names, {advice}", names.len())
    })
}

fn regex(text: &str, key: &str) -> Option<String> {
    let looks_like_one = text.starts_with('^') || text.ends_with('$') || text.contains("-.*") || text == ".*";
    (looks_like_one && key != "topics").then(|| {
        let pattern = text.trim_matches(['^', '$']).replace(".*", "*");
        format!("`{text}` is not read as a regular expression, since patterns know only `*` and `?`. Try `{pattern}`")
    })
}
