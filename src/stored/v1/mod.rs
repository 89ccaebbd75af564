//! Format 1: the model's types as release 0.1.0 stored them in MessagePack and forwarded them in JSON.
//!
//! The definitions are frozen, and are only read. Each converts into the present model with `From`, which is the one
//! part that follows the model: it says what a field becomes that format 1 does not have.

mod object;
mod observation;
mod scalars;
mod timeline;

pub use object::*;
pub use observation::*;
pub use scalars::*;
use serde::de::DeserializeOwned;
pub use timeline::*;

/// Reads one value of format 1 from MessagePack.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    super::from_message_pack(bytes)
}

/// Converts each item of a list.
pub fn each<Old: Into<New>, New, List: FromIterator<New>>(items: Vec<Old>) -> List {
    items.into_iter().map(Into::into).collect()
}

/// Declares an enum without fields, whose variants convert to the model's variants of the same names.
macro_rules! same_variants {
    ($(#[$attribute:meta])* $name:ident { $($variant:ident),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $($variant),+
        }

        impl From<$name> for crate::model::$name {
            fn from(old: $name) -> Self {
                match old {
                    $($name::$variant => Self::$variant),+
                }
            }
        }
    };
}
use same_variants;
