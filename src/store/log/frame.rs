//! The log's unit of writing: a payload behind a header with checksums.

use xxhash_rust::xxh3::xxh3_64;

use crate::stored::{self, Stored};

/// The payload's length, its checksum, and a checksum of those two: each a little-endian `u64`.
const HEADER: usize = 24;

pub struct LogFrame(pub(super) Vec<u8>);

impl LogFrame {
    pub fn new(value: &impl Stored) -> Self {
        let mut bytes = vec![0; HEADER];
        stored::encode_into(&mut bytes, value);
        let (header, payload) = bytes.split_at_mut(HEADER);
        header[..8].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        header[8..16].copy_from_slice(&xxh3_64(payload).to_le_bytes());
        let checksum = xxh3_64(&header[..16]);
        header[16..].copy_from_slice(&checksum.to_le_bytes());
        Self(bytes)
    }
}

/// What some bytes begin with.
pub(super) enum Parsed<'a> {
    Frame {
        payload: &'a [u8],
        length: usize,
    },
    /// The beginning of a frame, as a crash during its write leaves it.
    CutShort,
    Bad,
}

pub(super) fn parse(bytes: &[u8]) -> Parsed<'_> {
    let Some((header, rest)) = bytes.split_first_chunk::<HEADER>() else { return Parsed::CutShort };
    let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
    if field(2) != xxh3_64(&header[..16]) {
        return Parsed::Bad;
    }
    match usize::try_from(field(0)).ok().and_then(|length| rest.get(..length)) {
        Some(payload) if field(1) == xxh3_64(payload) => Parsed::Frame { payload, length: HEADER + payload.len() },
        Some(_) => Parsed::Bad,
        None => Parsed::CutShort,
    }
}

/// The offset and the payload of each sound frame. After a bad one, the next is found by its header's checksum.
pub(super) fn scan(bytes: &[u8]) -> impl Iterator<Item = (std::ops::Range<usize>, &[u8])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (range, payload) = (next..bytes.len()).find_map(|start| match parse(&bytes[start..]) {
            Parsed::Frame { payload, length } => Some((start..start + length, payload)),
            Parsed::CutShort | Parsed::Bad => None,
        })?;
        next = range.end;
        Some((range, payload))
    })
}
