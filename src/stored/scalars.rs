//! The forms of names, times, IDs and other small values of the model.
//!
//! They are spelt out here, so that a change to how the API shows one of them changes nothing on disk.

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, value::StrDeserializer},
};

#[cfg(test)]
use super::{Schema, define};
use super::{Stored, choice, plain, record};
use crate::model::{
    Actor, ActorClass, Cause, Confidence, FindingKind, Gates, Id, Kind, Outcome, Owner, Severity, SortKey, State, Sym,
    Time, Version,
};

plain!(Version => "(u16, u16, u16)", serde_bytes::ByteBuf => "bytes");

/// A string. It holds a `Sym` so that storing one copies no text.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Text(Sym);

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl Stored for Sym {
    type Form = Text;

    fn store(&self) -> Text {
        Text(self.clone())
    }

    fn load(form: Text) -> Self {
        form.0
    }

    #[cfg(test)]
    fn describe(_: &mut Schema) -> String {
        "text".into()
    }
}

impl Stored for Time {
    type Form = i64;

    fn store(&self) -> i64 {
        self.micros()
    }

    fn load(micros: i64) -> Self {
        Self::from_micros(micros)
    }

    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String {
        define(schema, "Time", "i64, microseconds since 1970".into())
    }
}

// An ID is stored as the text that the cluster gave.
plain!(Id => "text");

/// The group, the name, and whether the name is that of a resource whose kind is not known.
impl Stored for Kind {
    type Form = (Text, Text, bool);

    fn store(&self) -> Self::Form {
        (self.group().store(), self.name().store(), self.name() == self.resource())
    }

    fn load((Text(group), Text(name), is_resource): Self::Form) -> Self {
        if is_resource { Self::from_resource(&group, &name) } else { Self::new(&group, &name) }
    }

    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String {
        define(schema, "Kind", "(text, text, bool), the group, the name, and whether that names a resource".into())
    }
}

#[derive(Clone, Copy)]
enum Gate {
    Admission,
    Topology,
    Elastic,
    Foreign,
}

choice!(Gate as GateForm { "admission" Admission, "topology" Topology, "elastic" Elastic, "foreign" Foreign });

impl Gate {
    const ALL: [Self; 4] = [Self::Admission, Self::Topology, Self::Elastic, Self::Foreign];

    fn flag(self) -> Gates {
        match self {
            Self::Admission => Gates::ADMISSION,
            Self::Topology => Gates::TOPOLOGY,
            Self::Elastic => Gates::ELASTIC,
            Self::Foreign => Gates::FOREIGN,
        }
    }
}

impl Stored for Gates {
    type Form = Vec<GateForm>;

    fn store(&self) -> Self::Form {
        Gate::ALL.iter().filter(|gate| self.contains(gate.flag())).map(Gate::store).collect()
    }

    fn load(form: Self::Form) -> Self {
        form.into_iter().map(|gate| Gate::load(gate).flag()).collect()
    }

    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String {
        Vec::<Gate>::describe(schema)
    }
}

/// A value that has a fixed name in reports. It is stored as that name, and an unknown name is an error.
#[derive(Clone)]
pub struct Named<T>(T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(StrDeserializer::new(&Sym::deserialize(deserializer)?)).map(Self)
    }
}

macro_rules! by_report_name {
    ($($type:ident => $name:literal),+ $(,)?) => {$(
        impl Serialize for Named<$type> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.0.as_str())
            }
        }

        impl Stored for $type {
            type Form = Named<Self>;

            fn store(&self) -> Self::Form {
                Named(*self)
            }

            fn load(form: Self::Form) -> Self {
                form.0
            }

            #[cfg(test)]
            fn describe(schema: &mut Schema) -> String {
                define(schema, $name, format!("one of {}", Self::NAMES.join(", ")))
            }
        }
    )+};
}

by_report_name! {
    Cause => "Cause",
    Confidence => "Confidence",
    FindingKind => "FindingKind",
    Outcome => "Outcome",
    Severity => "Severity",
    State => "FindingState",
}

record!(SortKey as SortKeyForm { "time" time: Time, "rank" rank: u8, "version" version: u64, "identity" identity: u64 });

record!(Actor as ActorForm { "name" name: Sym, "class" class: ActorClass });

choice!(ActorClass as ActorClassForm {
    "kueue" Kueue,
    "garbageCollector" GarbageCollector,
    "kubernetes" Kubernetes,
    "controller" Controller,
    "user" User,
    "unknown" Unknown,
});

record!(Owner as OwnerForm { "group" api_group: Sym, "kind" kind: Sym, "name" name: Sym, "uid" uid: Option<Id> });

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::CAUSES,
        stored::{decode, encode},
    };

    fn again<T: Stored>(value: &T) -> T {
        decode(&encode(value)).unwrap()
    }

    #[test]
    fn small_values_come_back_as_they_were() {
        assert_eq!(again(&Gates::all()), Gates::all());
        assert_eq!(again(&CAUSES.to_vec()), CAUSES);
        let ids = vec![Id::new("0b6e4a52-7f0c-4d5e-9a57-3c1f0d2e8b44"), Id::new("request-1")];
        assert_eq!(again(&ids), ids);
        let kinds =
            vec![Kind::pod(), Kind::from_resource("example.com", "widgets"), Kind::new("example.com", "widget")];
        assert_eq!(format!("{:?}", again(&kinds)), format!("{kinds:?}"));
        assert_eq!(again(&kinds), kinds);
    }

    /// The schema gives these in words, so only their bytes can show a change.
    #[test]
    fn small_values_keep_their_encoding() {
        let value = ((Time::from_micros(7), Id::new("a")), (Kind::pod(), Gates::TOPOLOGY), Cause::NoPods);
        let json = serde_json::to_string(&value.store()).unwrap();
        assert_eq!(json, r#"[[7,"a"],[["","Pod",false],["topology"]],"no-pods"]"#);
    }

    #[test]
    fn what_cannot_be_read_is_an_error() {
        let owner = |json: &str| serde_json::from_str::<OwnerForm>(json).map(drop).map_err(|error| error.to_string());
        assert_eq!(owner(r#"{"group":"","kind":"Pod","name":"a","uid":null}"#), Ok(()));
        assert!(owner(r#"{"group":"","kind":"Pod","name":"a"}"#).unwrap_err().contains("missing field `uid`"));
        assert!(owner(r#"{"group":"","kind":"Pod","name":"a","uid":null,"x":1}"#).unwrap_err().contains("unknown"));
        assert!(decode::<Cause>(&encode(&String::from("no-such-cause"))).is_err());
        assert!(decode::<u8>(&[1, 2]).is_err());
    }
}
