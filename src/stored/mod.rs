//! The stored and forwarded formats, apart from the program's own types.
//!
//! `form` has the means to declare format 2, and each module declares the forms of its own types with them. The forms
//! of the model's types are here. `v1` reads what format 1 holds.

mod form;
mod object;
mod observation;
mod scalars;
#[cfg(test)]
mod tests;
mod timeline;
mod usage;
pub mod v1;

use anyhow::ensure;
pub use form::Stored;
#[cfg(test)]
pub use form::{Schema, define};
pub(crate) use form::{choice, plain, record};
use serde::{Deserialize, de::DeserializeOwned};

/// The format of the state folder. `fixtures/state` has the schema and a folder of each.
pub const VERSION: u32 = 2;

/// The value's form, as MessagePack. A record is a list of its fields, in the order that the schema gives.
pub fn encode<T: Stored>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(&mut bytes, value);
    bytes
}

pub fn encode_into<T: Stored>(bytes: &mut Vec<u8>, value: &T) {
    rmp_serde::encode::write(bytes, &value.store()).expect("forms are plain data");
}

/// Reads what [`encode`] wrote.
pub fn decode<T: Stored>(bytes: &[u8]) -> anyhow::Result<T> {
    from_message_pack(bytes).map(T::load)
}

/// Reads one value, which must take all of `bytes`.
fn from_message_pack<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    let value = T::deserialize(&mut reader)?;
    let has_ended = matches!(bool::deserialize(&mut reader), Err(rmp_serde::decode::Error::InvalidMarkerRead(_)));
    ensure!(has_ended, "more bytes follow the stored value");
    Ok(value)
}
