//! Turns YAML, as kubectl and gcloud print it, into JSON for the other readers.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use serde_json::{Value, value::RawValue};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{
    envelope, json,
    sink::{Flaw, Sink},
};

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
    // A snapshot is one large document. The limits on depth and on aliases stay.
    let budget = serde_saphyr::budget! {
        max_reader_input_bytes: None,
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        with_snippet: false,
    };
    let text = json::lossy(bytes);
    for document in serde_saphyr::read_with_options::<_, Spanned<Document>>(&mut text.as_bytes(), options) {
        match document {
            Ok(document) => {
                sink.line = document.referenced.line();
                document.value.0.iter().for_each(|json| envelope::text(sink, json.as_bytes()));
            }
            // The parser's message may quote the text, so only its place is kept.
            Err(error) => {
                sink.line = error.location().map_or(sink.line, |place| place.line());
                sink.snapshot.iter_mut().for_each(|snapshot| snapshot.damaged = true);
                sink.flaw(Flaw::Invalid("a YAML document that is broken, cut off or nested too deeply"));
            }
        }
    }
}

/// A value as JSON text, which takes far less memory than a tree.
#[derive(serde::Serialize)]
struct Converted(Box<RawValue>);

impl<'de> Deserialize<'de> for Converted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::value::to_raw_value(&Value::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// The top level of an object or a list. Only one of a list's items is a tree at a time.
#[derive(Default, serde::Serialize)]
struct TopLevel {
    #[serde(flatten)]
    members: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Option<Converted>>>,
}

impl TopLevel {
    fn has(&self, key: &str) -> bool {
        self.members.contains_key(key) || key == "items" && self.items.is_some()
    }

    fn into_json(mut self) -> String {
        // YAML that is cut off is usually still valid. But kubectl prints a list's kind after its items, so a list
        // without one may end in half an item. That item becomes null, which is reported.
        if let Some(items) = self.items.as_mut().filter(|_| !self.members.contains_key("kind")) {
            items.pop();
            items.push(None);
        }
        to_json(&self)
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("all keys are strings")
}

/// One YAML document as JSON texts. It gives several if the outputs of several commands were joined without `---`.
struct Document(Vec<String>);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(vec![]))
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping or a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Ok(Self(vec![to_json(&Vec::<Converted>::deserialize(SeqAccessDeserializer::new(items))?)]))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut top = TopLevel::default();
        while let Some(key) = map.next_key::<String>()? {
            if top.has(&key) {
                self.0.push(std::mem::take(&mut top).into_json());
            }
            match key.as_str() {
                "items" => top.items = Some(map.next_value::<Option<_>>()?.unwrap_or_default()),
                // kubectl's warnings read as this key when standard error was saved too.
                "Warning" => _ = map.next_value::<IgnoredAny>()?,
                _ => _ = top.members.insert(key, map.next_value()?),
            }
        }
        self.0.push(top.into_json());
        Ok(self)
    }
}
