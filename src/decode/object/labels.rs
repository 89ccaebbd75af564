//! Labels, selectors and tolerations, as digests.

use super::Json;
use crate::model::{Digest, Label, Operator, Requirement, TaintEffect, Toleration};

fn digest(text: Json) -> Digest {
    Digest::of(text.bytes())
}

pub(super) fn labels(map: Json) -> Vec<Label> {
    let mut labels = vec![];
    map.members(|key, value| labels.push(Label::new(key, value.bytes())));
    labels
}

fn requirement(expression: Json) -> Requirement {
    let [key, operator, values] = expression.pick(["key", "operator", "values"]);
    let operator = match &*operator.bytes() {
        b"In" => Operator::In,
        b"NotIn" => Operator::NotIn,
        b"Exists" => Operator::Exists,
        b"DoesNotExist" => Operator::DoesNotExist,
        _ => Operator::Other,
    };
    Requirement { key: digest(key), operator, values: values.elements().map(digest).collect() }
}

/// A label selector. `None` if there is none, which selects nothing.
pub(super) fn selector(selector: Json) -> Option<Vec<Requirement>> {
    let [exact, expressions] = selector.pick(["matchLabels", "matchExpressions"]);
    let equals = |label: Label| Requirement { key: label.key, operator: Operator::In, values: vec![label.value] };
    let all = labels(exact).into_iter().map(equals).chain(expressions.elements().map(requirement));
    selector.is_object().then(|| all.collect())
}

/// The terms of a node affinity. Kueue ignores their `matchFields`.
pub(super) fn node_terms(terms: Json) -> Vec<Vec<Requirement>> {
    terms.elements().map(|term| term.get("matchExpressions").elements().map(requirement).collect()).collect()
}

pub(super) fn effect(effect: Json) -> Option<TaintEffect> {
    match &*effect.bytes() {
        b"NoSchedule" => Some(TaintEffect::NoSchedule),
        b"PreferNoSchedule" => Some(TaintEffect::PreferNoSchedule),
        b"NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    }
}

pub(super) fn tolerations(list: Json) -> Vec<Toleration> {
    let read = |toleration: Json| {
        let [key, operator, value, applies_to] = toleration.pick(["key", "operator", "value", "effect"]);
        let exact = !operator.is_filled() || operator.is("Equal");
        Toleration { key: digest(key), value: exact.then(|| digest(value)), effect: effect(applies_to) }
    };
    list.elements().map(read).collect()
}
