//! Adds needs to a policy without lowering anything that it logs.
//!
//! The first rule that matches a request decides. So before each rule that logs too little of a need, this puts one
//! that matches only the requests that both match, and logs the more of the two. Needs that no rule matches go last.

use std::collections::BTreeSet;

use super::{
    Need,
    document::{GroupResources, Level, Policy, Rule, Stage},
};
use crate::setup::qualified;

pub struct Merged {
    pub policy: Policy,
    /// The resources of which request or response bodies are logged that were not before.
    pub new_bodies: BTreeSet<String>,
}

pub fn merge(mut policy: Policy, needs: &[Need]) -> Merged {
    // A rule cannot take back a stage that the whole policy omits, so that omission moves into the policy's rules.
    if policy.omit_stages.contains(&Stage::ResponseComplete) {
        policy.omit_stages.retain(|stage| *stage != Stage::ResponseComplete);
        for rule in policy.rules.iter_mut().filter(|rule| !rule.omit_stages.contains(&Stage::ResponseComplete)) {
            rule.omit_stages.push(Stage::ResponseComplete);
        }
    }

    let (mut rules, mut new_bodies) = (Vec::<Rule>::new(), BTreeSet::new());
    // A request that no rule matches is treated as by this one.
    let unmatched = Rule::default();
    for theirs in policy.rules.iter().chain([&unmatched]) {
        let mut added = vec![];
        for need in needs.iter().filter(|need| !is_enough(theirs, need)).filter_map(|need| narrow(need, theirs)) {
            if rules.iter().any(|earlier| covers(earlier, &need)) {
                continue;
            }
            if need.level >= Level::Request && theirs.level < need.level {
                new_bodies.insert(qualified(&need.group, split(&need.resource).0));
            }
            added.push(raise(theirs, need));
        }
        rules.extend(combine(added));
        rules.push(theirs.clone());
    }
    rules.pop();
    policy.rules = rules;
    Merged { policy, new_bodies }
}

fn is_enough(rule: &Rule, need: &Need) -> bool {
    rule.level >= need.level && !rule.omit_stages.contains(&Stage::ResponseComplete)
}

/// The part of the need that the rule matches.
fn narrow(need: &Need, rule: &Rule) -> Option<Need> {
    let names = names_matched(rule, need)?;
    Some(Need {
        users: common(&need.users, &rule.users)?,
        // A need names no groups of its own, since a rule cannot ask for membership of two.
        user_groups: rule.user_groups.clone(),
        namespaces: common(&need.namespaces, &rule.namespaces)?,
        names: common(&need.names, &names)?,
        ..need.clone()
    })
}

/// Whether the rule matches all of the need.
fn covers(rule: &Rule, need: &Need) -> bool {
    let includes = |wide: &[String], narrow: &[String]| {
        wide.is_empty() || !narrow.is_empty() && narrow.iter().all(|item| wide.contains(item))
    };
    names_matched(rule, need).is_some_and(|names| includes(&names, &need.names))
        && includes(&rule.users, &need.users)
        && includes(&rule.user_groups, &need.user_groups)
        && includes(&rule.namespaces, &need.namespaces)
}

/// The object names for which the rule matches the need's verb and resource: `None` for none, empty for all.
fn names_matched(rule: &Rule, need: &Need) -> Option<Vec<String>> {
    if !rule.non_resource_urls.is_empty() || !rule.verbs.is_empty() && !rule.verbs.iter().any(|verb| verb == need.verb)
    {
        return None;
    }
    if rule.resources.is_empty() {
        return Some(vec![]);
    }
    let (resource, subresource) = split(&need.resource);
    let fits = |pattern: &String| {
        *pattern == need.resource
            || pattern == "*"
            || pattern.strip_suffix("/*") == Some(resource)
            || !subresource.is_empty() && pattern.strip_prefix("*/") == Some(subresource)
    };
    let mut names = vec![];
    for entry in rule.resources.iter().filter(|entry| entry.group == need.group || entry.group == "*") {
        if entry.resources.is_empty() || entry.resources.iter().any(fits) {
            if entry.resource_names.is_empty() {
                return Some(vec![]);
            }
            names.extend(entry.resource_names.iter().cloned());
        }
    }
    (!names.is_empty()).then_some(names)
}

fn split(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

/// What both lists match, where an empty one matches everything.
fn common(one: &[String], other: &[String]) -> Option<Vec<String>> {
    if one.is_empty() || other.is_empty() {
        return Some([one, other].concat());
    }
    Some(one.iter().filter(|item| other.contains(item)).cloned().collect::<Vec<_>>()).filter(|both| !both.is_empty())
}

/// A rule for the need that also logs all that `theirs` would have.
fn raise(theirs: &Rule, need: Need) -> Rule {
    let level = need.level.max(theirs.level);
    Rule {
        level,
        users: need.users,
        user_groups: need.user_groups,
        verbs: vec![need.verb.into()],
        namespaces: need.namespaces,
        resources: vec![GroupResources {
            group: need.group,
            resources: vec![need.resource],
            resource_names: need.names,
        }],
        non_resource_urls: vec![],
        omit_stages: match theirs.level {
            Level::None => vec![Stage::RequestReceived],
            _ => theirs.omit_stages.iter().copied().filter(|stage| *stage != Stage::ResponseComplete).collect(),
        },
        omit_managed_fields: match theirs.level {
            Level::None | Level::Metadata => (level >= Level::Request).then_some(true),
            _ => theirs.omit_managed_fields,
        },
        added: true,
    }
}

/// Joins rules that differ only in their verb, and then those that differ only in their resource.
fn combine(rules: Vec<Rule>) -> Vec<Rule> {
    let rules = join(rules, |rule| &mut rule.verbs);
    let mut rules = join(rules, |rule| &mut rule.resources);
    for rule in &mut rules {
        rule.resources = join(std::mem::take(&mut rule.resources), |entry| &mut entry.resources);
    }
    rules
}

/// Joins the items that are equal apart from one list.
fn join<T: PartialEq, U>(items: Vec<T>, list: fn(&mut T) -> &mut Vec<U>) -> Vec<T> {
    let mut joined: Vec<(T, Vec<U>)> = vec![];
    for mut item in items {
        let entries = std::mem::take(list(&mut item));
        match joined.iter_mut().find(|(other, _)| *other == item) {
            Some((_, all)) => all.extend(entries),
            None => joined.push((item, entries)),
        }
    }
    let restore = |(mut item, entries)| {
        *list(&mut item) = entries;
        item
    };
    joined.into_iter().map(restore).collect()
}
