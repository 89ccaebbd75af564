//! Finds the names in sentences and commands.
//!
//! A name can be a plain word, such as a Job called `waiting`. Replacing that word everywhere would garble the text
//! and give the name away, so it goes only where the engine's wording puts names. Any other known name goes everywhere.

use std::{cmp::Reverse, collections::HashMap};

use super::names::Names;
use crate::model::{ACTION_PREFIX, built_in_owner_kinds};

/// The phrases that a name follows, even one that no field holds, and what joins further names to it.
const LEAD_INS: [(&str, Option<&str>); 9] = [
    (" in queue ", None),
    ("admitted to ", None),
    ("quota reserved in ", None),
    ("vanished pod ", None),
    ("only by pod ", None),
    ("label changed from ", Some(" to ")),
    ("moved from queue ", Some(" to ")),
    ("in PodSet ", Some(", ")),
    ("by the finalizer ", Some(" and ")),
];

/// The domains of Kubernetes' and Kueue's gates, finalizers and webhooks.
const PUBLIC_DOMAINS: [&str; 4] = ["k8s.io", "x-k8s.io", "kubernetes.io", "kb.io"];

pub struct Prose<'a> {
    names: &'a Names,
    /// Names with their pseudonyms, by their first token, the longest first.
    known: HashMap<&'a str, Vec<(&'a str, &'a str)>>,
}

impl<'a> Prose<'a> {
    pub fn new(names: &'a Names) -> Self {
        let mut known = HashMap::<_, Vec<_>>::new();
        for (name, pseudonym) in names.replaced.iter().filter(|(name, _)| !name.is_empty()) {
            known.entry(token(name)).or_default().push((name.as_str(), pseudonym.as_str()));
        }
        known.values_mut().for_each(|names| names.sort_by_key(|(name, _)| Reverse(name.len())));
        Self { names, known }
    }

    pub fn sentence(&self, text: &str) -> String {
        let mut out = String::new();
        let mut at = 0;
        // Where the next name starts, if the last one announced it, and what joins the list that is being read.
        let (mut announced, mut joiner) = (None, None);
        while at < text.len() {
            let (before, rest) = text.split_at(at);
            if let Some((_, joins)) = LEAD_INS.iter().find(|(phrase, _)| before.ends_with(phrase)) {
                (announced, joiner) = (Some(at), *joins);
            }
            if is_namespace_after_kind(before, rest) {
                announced = Some(at);
            }
            let (length, replacement) = self.next(before, rest, announced == Some(at));
            out += replacement.as_deref().unwrap_or(&rest[..length]);
            let after = &rest[length..];
            let is_kind = rest.starts_with(char::is_uppercase);
            if after.starts_with('/') && (replacement.is_some() || is_kind) {
                announced = Some(at + length + 1);
            } else if announced == Some(at) {
                announced = joiner.filter(|joiner| after.starts_with(joiner)).map(|joiner| at + length + joiner.len());
                joiner = joiner.filter(|_| announced.is_some());
            }
            at += length;
        }
        out
    }

    /// The length of the piece that `rest` starts with, and its pseudonym if it is a name.
    fn next(&self, before: &str, rest: &str, announced: bool) -> (usize, Option<String>) {
        let word = token(rest);
        let ends_cleanly = |name: &str| rest.strip_prefix(name).is_some_and(|after| !starts_with_word(after));
        let known = self.known.get(word).and_then(|names| names.iter().find(|(name, _)| ends_cleanly(name)));
        if let Some((name, pseudonym)) = known {
            let is_plain =
                name.chars().all(char::is_alphabetic) || name.starts_with(char::is_numeric) && name.len() < 7;
            let placed = rest[name.len()..].starts_with('/') && !before.ends_with('/')
                || before.ends_with("by ")
                || before.ends_with("last from ");
            if announced || placed || !is_plain {
                return (name.len(), Some((*pseudonym).to_owned()));
            }
        }
        let qualified =
            rest[word.len()..].strip_prefix('/').map_or(word, |after| &rest[..=word.len() + token(after).len()]);
        if self.names.resources.contains(qualified) && !announced || is_public_domain(word) {
            return (qualified.len(), None);
        }
        let is_name = announced && starts_with_word(word) || is_host(word);
        (word.len(), is_name.then(|| self.names.pseudonym(word)))
    }

    /// Comments are fixed text, except for the actions that are commented out.
    pub fn remedy(&self, remedy: &str) -> String {
        let line = |line: &str| match line.strip_prefix(ACTION_PREFIX) {
            Some(action) => format!("{ACTION_PREFIX}{}", self.command(action)),
            None if line.starts_with('#') => line.to_owned(),
            None => self.command(line),
        };
        remedy.lines().map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn command(&self, line: &str) -> String {
        match shlex::split(line) {
            Some(words) => words.iter().map(|word| self.argument(word)).collect::<Vec<_>>().join(" "),
            None => "# A command was left out.".to_owned(),
        }
    }

    fn argument(&self, word: &str) -> String {
        let quoted = |text: &str| shlex::try_quote(text).map(String::from).unwrap_or_default();
        match (word.split_once('='), word.split_once('/')) {
            _ if word == "&&" => word.to_owned(),
            (Some((flag @ ("--context" | "--namespace"), name)), _) => format!("{flag}={}", self.names.pseudonym(name)),
            (Some(("--as", actor)), _) => format!("--as={}", self.names.actor_pseudonym(actor)),
            (Some((flag, value)), _) if flag.starts_with("--") => {
                format!("{flag}={}", quoted(&self.value(flag, value)))
            }
            (_, Some((resource, name))) => quoted(&format!("{resource}/{}", self.names.pseudonym(name))),
            _ => quoted(&self.sentence(word)),
        }
    }

    /// Selectors, paths and filters have their names in fixed places.
    fn value(&self, flag: &str, value: &str) -> String {
        let hidden = |name: &str| self.names.pseudonym(name);
        let placed = || match flag {
            "--selector" | "--field-selector" => {
                value.split_once('=').map(|(key, name)| format!("{key}={}", hidden(name)))
            }
            // A finalizer without a domain does not look like a name.
            "--patch" => {
                let operations: Vec<serde_json::Value> = serde_json::from_str(value).ok()?;
                let lists = operations.iter().filter(|operation| operation["path"] == "/metadata/finalizers");
                let names = lists.filter_map(|operation| operation["value"].as_array()).flatten();
                let bare = names.filter_map(|name| name.as_str()).filter(|name| !name.contains('.'));
                let hide =
                    |text: String, name: &str| text.replace(&format!("\"{name}\""), &format!("\"{}\"", hidden(name)));
                Some(bare.fold(self.sentence(value), hide))
            }
            "--raw" => {
                let (api, path) = value.split_once("/namespaces/")?;
                let [namespace, resource, rest] = path.splitn(3, '/').collect::<Vec<_>>()[..] else { return None };
                let (name, query) = rest.split_once('?')?;
                Some(format!("{api}/namespaces/{}/{resource}/{}?{query}", hidden(namespace), hidden(name)))
            }
            "--output" => {
                let (filter, rest) = value.split_once("==\"")?;
                let (name, row) = rest.rsplit_once("\")]")?;
                Some(format!("{filter}==\"{}\")]{row}", hidden(name)))
            }
            _ => None,
        };
        placed().unwrap_or_else(|| self.sentence(value))
    }
}

/// Whether this is the middle of `Kind namespace/name`.
fn is_namespace_after_kind(before: &str, rest: &str) -> bool {
    let kind = before.strip_suffix(' ').and_then(|before| before.rsplit(' ').next()).unwrap_or_default();
    let namespace = token(rest);
    kind.starts_with(char::is_uppercase)
        && kind.chars().all(char::is_alphanumeric)
        && !namespace.contains(|letter: char| letter.is_uppercase() || letter == '.')
        && rest[namespace.len()..].starts_with('/')
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '-' || character == '_'
}

fn starts_with_word(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(is_word_character)
}

/// The word that the text starts with, with any dots inside it, or else its first character.
fn token(text: &str) -> &str {
    let end = match text.chars().next() {
        Some(first) if !is_word_character(first) => Some(first.len_utf8()),
        _ => text.char_indices().map(|(at, _)| at).find(|at| !starts_with_word(&text[*at..])),
    };
    &text[..end.unwrap_or(text.len())]
}

/// A webhook's or a finalizer's domain names its company.
fn is_host(word: &str) -> bool {
    let is_field = ["spec.", "status.", "metadata."].iter().any(|root| word.starts_with(root));
    let ends_in_letters =
        |(_, last): (&str, &str)| last.bytes().all(|byte| byte.is_ascii_lowercase()) && last.len() > 1;
    let is_domain = word.rsplit_once('.').is_some_and(ends_in_letters) && !word.contains(char::is_uppercase);
    // A webhook's name has three parts or more, and may end in anything.
    let is_version = word.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric) && !is_domain);
    !is_field && (is_domain || word.matches('.').count() >= 2 && !is_version)
}

fn is_public_domain(word: &str) -> bool {
    let groups = built_in_owner_kinds().iter().map(|row| row.group.as_str()).filter(|group| group.contains('.'));
    let mut domains = PUBLIC_DOMAINS.into_iter().chain(groups);
    word.contains('.')
        && domains.any(|domain| word.strip_suffix(domain).is_some_and(|host| host.is_empty() || host.ends_with('.')))
}
