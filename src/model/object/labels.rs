//! Labels, selectors and tolerations. They are users' own text, so only digests of them are kept.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Stands for a text that only needs to be compared. It is the same in every process and release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(pub u64);

impl Digest {
    /// The digest of the empty text.
    pub const EMPTY: Self = Self(0);

    pub fn of(text: impl AsRef<[u8]>) -> Self {
        match text.as_ref() {
            [] => Self::EMPTY,
            bytes => Self(xxh3_64(bytes)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub key: Digest,
    pub value: Digest,
}

impl Label {
    pub fn new(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { key: Digest::of(key), value: Digest::of(value) }
    }
}

/// One expression of a label selector or a node selector. An entry of `matchLabels` is `In` with one value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub key: Digest,
    pub operator: Operator,
    pub values: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// `Gt`, `Lt` or an unknown operator, which digests cannot answer.
    Other,
}

impl Requirement {
    /// Whether an object satisfies it, given the object's value for the key. `None` if that cannot be told.
    pub fn admits(&self, value: Option<Digest>) -> Option<bool> {
        let listed = value.is_some_and(|value| self.values.contains(&value));
        match self.operator {
            Operator::In => Some(listed),
            Operator::NotIn => Some(!listed),
            Operator::Exists => Some(value.is_some()),
            Operator::DoesNotExist => Some(value.is_none()),
            Operator::Other => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// An empty key matches every taint.
    pub key: Digest,
    /// `None` matches every value: the operator is `Exists`, or one that compares numbers.
    pub value: Option<Digest>,
    /// `None` matches every effect.
    pub effect: Option<TaintEffect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TaintEffect {
    #[default]
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
