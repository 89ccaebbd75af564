//! Which alerts a receiver wants, and which nobody does.

use std::{fmt, marker::PhantomData};

use chrono::{NaiveDate, NaiveTime};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, value::SeqAccessDeserializer},
};
use wildmatch::WildMatch;

use super::alert::{Alert, MONITOR};
use crate::model::{CAUSES, Cause, Confidence, Finding, Severity, Time};

/// A condition that is written as one value or a list of them. It is empty if it was left out.
#[derive(Clone, Debug)]
struct AnyOf<T>(Vec<T>);

impl<T> Default for AnyOf<T> {
    fn default() -> Self {
        Self(vec![])
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Values<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Values<T> {
            type Value = Vec<T>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or a list of texts (quote a name that looks like a number)")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|value| vec![value])
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                let values = Vec::deserialize(SeqAccessDeserializer::new(items))?;
                if values.is_empty() { Err(de::Error::custom("an empty list matches nothing")) } else { Ok(values) }
            }
        }
        deserializer.deserialize_any(Values(PhantomData)).map(Self)
    }
}

impl<T: PartialEq> AnyOf<T> {
    /// `None` if the condition was left out.
    fn holds(&self, value: &T) -> Option<bool> {
        (!self.0.is_empty()).then(|| self.0.contains(value))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
struct Pattern(WildMatch);

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(WildMatch::new(&text))
    }
}

impl AnyOf<Pattern> {
    /// What an alert lacks matches no pattern, not even `*`.
    fn allows(&self, text: &str) -> bool {
        self.0.is_empty() || !text.is_empty() && self.0.iter().any(|pattern| pattern.0.matches(text))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct KindName(String);

impl TryFrom<String> for KindName {
    type Error = String;
    fn try_from(name: String) -> Result<Self, String> {
        let mut known: Vec<_> = CAUSES.iter().map(|(kind, _)| kind.as_str()).chain([MONITOR]).collect();
        known.dedup();
        if known.contains(&name.as_str()) {
            Ok(Self(name))
        } else {
            Err(format!("unknown kind `{name}`, expected one of {}", known.join(", ")))
        }
    }
}

impl AnyOf<KindName> {
    fn allows(&self, kind: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|name| name.0 == kind)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Route {
    cluster: AnyOf<Pattern>,
    namespace: AnyOf<Pattern>,
    queue: AnyOf<Pattern>,
    kind: AnyOf<KindName>,
    severity: AnyOf<Severity>,
    confidence: AnyOf<Confidence>,
}

impl Route {
    /// `least` is the lowest severity that passes a route which names none.
    pub fn matches(&self, alert: &Alert, least: Severity) -> bool {
        let shape = &alert.shape;
        // A fault of the whole daemon concerns every cluster.
        (alert.cluster.is_empty() || self.cluster.allows(&alert.cluster))
            && self.namespace.allows(&alert.namespace)
            && self.queue.allows(&alert.queue)
            && self.kind.allows(&alert.kind)
            && self.severity.holds(&shape.severity).unwrap_or(shape.severity >= least)
            && self.confidence.holds(&shape.confidence).unwrap_or(shape.confidence == Confidence::Confirmed)
    }
}

/// The moment at which an ignore rule stops. A date alone includes that whole day, in UTC.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct End(Time);

impl TryFrom<String> for End {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let next_day = text.parse::<NaiveDate>().ok().and_then(|day| day.succ_opt()).filter(|_| text.len() == 10);
        let end = next_day.map(|day| day.and_time(NaiveTime::MIN).and_utc().into()).or_else(|| text.parse().ok());
        end.map(Self).ok_or_else(|| format!("`{text}` is neither a date such as 2027-01-31 nor an RFC 3339 time"))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ignore {
    cluster: AnyOf<Pattern>,
    namespace: AnyOf<Pattern>,
    owner: AnyOf<Pattern>,
    actor: AnyOf<Pattern>,
    kind: AnyOf<KindName>,
    cause: AnyOf<Cause>,
    id: AnyOf<Pattern>,
    until: Option<End>,
}

/// What an ignore rule looks at. It is the same for a finding and for its alert.
pub(super) struct IgnoreTarget<'a> {
    id: &'a str,
    kind: &'a str,
    cause: &'a str,
    cluster: &'a str,
    namespace: &'a str,
    actor: &'a str,
    owner_kind: &'a str,
    owner: &'a str,
}

impl<'a> From<&'a Alert> for IgnoreTarget<'a> {
    fn from(alert: &'a Alert) -> Self {
        let Alert { id, kind, shape, cluster, namespace, actor, owner_kind, owner, .. } = alert;
        Self { id, kind, cause: &shape.cause, cluster, namespace, actor, owner_kind, owner }
    }
}

impl<'a> From<&'a Finding> for IgnoreTarget<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            id: &finding.id,
            kind: finding.kind.as_str(),
            cause: finding.cause.as_str(),
            cluster: &finding.cluster,
            namespace: finding.namespace.as_deref().unwrap_or_default(),
            actor: finding.actor.as_deref().unwrap_or_default(),
            owner_kind: &finding.owner.kind,
            owner: &finding.owner.name,
        }
    }
}

impl Ignore {
    pub fn validate(&self) -> anyhow::Result<()> {
        let named =
            [&self.owner, &self.namespace, &self.actor, &self.id].iter().any(|condition| !condition.0.is_empty());
        anyhow::ensure!(
            named || !self.cause.0.is_empty(),
            "needs an `owner`, a `namespace`, an `actor`, a `cause` or an `id`"
        );
        let whole = self.owner.0.iter().all(|pattern| pattern.0.pattern_chars().contains(&'/'));
        anyhow::ensure!(whole, "write `owner` as KIND/NAME, such as Job/nightly-* or */etl");
        Ok(())
    }

    pub fn until(&self) -> Option<Time> {
        self.until.map(|end| end.0)
    }

    pub fn has_ended(&self, now: Time) -> bool {
        self.until.is_some_and(|end| now >= end.0)
    }

    pub fn matches(&self, target: &IgnoreTarget, now: Time) -> bool {
        target.kind != MONITOR
            && !self.has_ended(now)
            && self.id.allows(target.id)
            && self.cluster.allows(target.cluster)
            && self.namespace.allows(target.namespace)
            && self.actor.allows(target.actor)
            && self.kind.allows(target.kind)
            && (self.cause.0.is_empty() || self.cause.0.iter().any(|cause| cause.as_str() == target.cause))
            && [target.owner_kind.to_owned(), target.owner_kind.to_ascii_lowercase()]
                .iter()
                .any(|kind| self.owner.allows(&format!("{kind}/{}", target.owner)))
    }
}
