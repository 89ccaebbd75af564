//! UIDs and audit IDs.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::{Sym, sym::FromText};

/// An identifier that is nearly always a UUID, and then needs no allocation. Clients may choose other audit IDs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Id {
    Uuid([u8; 16]),
    Text(Sym),
}

impl Id {
    pub fn new(text: &str) -> Self {
        let canonical = text.len() == 36 && !text.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase());
        match canonical.then(|| Uuid::try_parse(text)) {
            Some(Ok(uuid)) => Self::Uuid(uuid.into_bytes()),
            _ => Self::Text(Sym::new(text)),
        }
    }

    /// A hash that is the same in every process and release.
    pub fn digest(&self) -> u64 {
        match self {
            Self::Uuid(bytes) => xxh3_64(bytes),
            Self::Text(text) => xxh3_64(text.as_bytes()),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(bytes) => Uuid::from_bytes(*bytes).hyphenated().fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Uuid(bytes) => {
                serializer.serialize_str(Uuid::from_bytes(*bytes).hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(Self::new))
    }
}
