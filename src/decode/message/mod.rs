//! Reads the messages of conditions and Events into types, names and amounts. The text itself is never kept.

mod kubernetes;
mod kueue;

pub use kubernetes::{create_failure, unschedulable};
pub use kueue::{inactive_names, migration, preemption, statement, victim};

use crate::model::Sym;

fn name_of(text: &str, allowed: impl Fn(u8) -> bool) -> Sym {
    if text.len() <= 253 && text.bytes().all(allowed) { Sym::new(text) } else { Sym::default() }
}

/// The text if it can be the name of an object, else empty.
pub fn object_name(text: &str) -> Sym {
    name_of(text, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

/// The text if it can be the name of a resource, such as `nvidia.com/gpu`, else empty.
fn resource_name(text: &str) -> Sym {
    name_of(text, |byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
}

/// What follows the opening words, up to a space, a quote or punctuation that no name holds.
fn word_after<'a>(message: &'a str, opening: &str) -> Option<&'a str> {
    // For so short a text, preparing a search would take longer than this does.
    let mut starts = memchr::memchr_iter(*opening.as_bytes().first()?, message.as_bytes());
    let rest = starts.find_map(|start| message.get(start..)?.strip_prefix(opening))?;
    rest.split([' ', ',', ':', ';', '"', '\'', ')']).next().map(|word| word.trim_end_matches('.'))
}

pub fn name_after(message: &str, opening: &str) -> Option<Sym> {
    word_after(message, opening).map(object_name)
}
