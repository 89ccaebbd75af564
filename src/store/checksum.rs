//! Values that carry a checksum of their own.
//!
//! redb can only say that a file is damaged somewhere. These checksums say which of its values are still sound.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Error, Result};
use crate::stored::{self, Stored};

/// It covers the key too, so that a value cannot turn up under another.
pub fn of(key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64(key))
}

pub fn prepend(key: &[u8], value: &[u8]) -> Vec<u8> {
    [&of(key, value).to_le_bytes(), value].concat()
}

/// Gives the value that was passed to [`prepend`].
pub fn verify<'a>(key: &[u8], bytes: &'a [u8]) -> Result<&'a [u8]> {
    match bytes.split_first_chunk() {
        Some((checksum, value)) if u64::from_le_bytes(*checksum) == of(key, value) => Ok(value),
        _ => Err(Error::damaged("a checksum does not match")),
    }
}

pub fn encode(key: &[u8], value: &impl Stored) -> Vec<u8> {
    prepend(key, &stored::encode(value))
}

pub fn decode<T: Stored>(key: &[u8], bytes: &[u8]) -> Result<T> {
    stored::decode(verify(key, bytes)?).map_err(Error::damaged)
}
